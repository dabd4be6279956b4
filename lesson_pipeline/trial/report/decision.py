"""What a report leads with: the answer in a sentence, the next command, and the figures behind them."""

from typing import NamedTuple
from urllib.parse import quote

from lesson_pipeline.core.metrics import REWARD
from lesson_pipeline.core.paths import shell_path
from lesson_pipeline.core.wording import counted
from lesson_pipeline.page.effect_words import level_words, noun, tokens_text
from lesson_pipeline.trial.analysis.findings import Bound
from lesson_pipeline.trial.analysis.result import Comparison, Result, SlimResult
from lesson_pipeline.trial.report import phrases
from lesson_pipeline.trial.report.about import Report
from lesson_pipeline.trial.report.lesson_words import KINDS
from lesson_pipeline.trial.report.phrases import listed, loss_words

TRUST = {
    "yes": "These results can be trusted.",
    "in_part": "Trust these results only in part.",
    "no": "Do not act on these results.",
    "not_yet": "There is no answer yet.",
}
SCOPE = "These results are about these tasks and this agent. Real work may need a lesson that no task here does."

_UNTRUSTED = "These results cannot be trusted"
_DESIGNS = {"screen": "Lesson trial", "compare": "Lesson comparison", "slim": "Slimming trial"}
_UNKNOWN = "–"


class Tile(NamedTuple):
    """A figure at the top of the page, and the section that explains it."""

    label: str
    figure: str
    remark: str
    section: str
    tone: str = ""


def title(result: Result) -> tuple[str, str]:
    """The kind of trial, and its size."""
    return _DESIGNS[result.design], f"{counted(result.n_runs, 'run')} on {counted(len(result.tasks), 'task')}"


def headline(report: Report) -> str:
    result = report.result
    if result.comparison:
        return _comparison_headline(result.comparison, result)
    if result.slim:
        return _slim_headline(result.slim, result)
    if not result.is_healthy:
        return _untrusted(result)
    if not result.n_runs:
        return "No run has a score yet."
    counts = {kind: result.categories[kind] for kind in KINDS if result.categories.get(kind) and kind != "not_varied"}
    if set(counts) <= {"unknown"}:
        return "No lesson is shown to matter on these tasks so far."
    clauses = [
        f"{n if place else counted(n, 'lesson')} {KINDS[kind].of_one if n == 1 else KINDS[kind].of_many}"
        for place, (kind, n) in enumerate(counts.items())
    ]
    return f"On these tasks, {listed(clauses, ', and ')}."


def next_words(report: Report) -> str:
    """What to do. A trial that another program logged has no command, so its numbers are given in words."""
    step = report.result.next_step
    if report.about.command is None and step.kind == "slim":
        return f"{step.why} Only a trial that `lesson-pipeline trial` runs can be slimmed."
    if report.about.command is None and step.n_runs:
        return f"{step.why} Continue to about {counted(step.n_runs, 'run')}."
    return step.why


def next_command(report: Report) -> str | None:
    """To paste into a shell."""
    step, about = report.result.next_step, report.about
    if step.kind == "apply":
        words = (*about.apply, *(() if "--write" in about.apply else ("--write",)))
    elif about.command and step.kind in ("more_runs", "slim", "restart"):
        slim = ("--slim",) if step.kind == "slim" or report.result.slim else ()
        restart = ("--restart",) if step.kind == "restart" else ()
        n_runs = step.n_runs or report.result.n_runs
        words = (*about.command, *slim, *restart, *(("--runs", str(n_runs)) if n_runs else ()))
    else:
        return None
    return " ".join(map(shell_path, words))


def tiles(report: Report) -> list[Tile]:
    """What an edit or a cut saves and costs. Where there is neither, they count the lessons, and add up."""
    result, reward = report.result, report.reward
    if comparison := result.comparison:
        edit, effect = comparison.edit, comparison.coin.effects[REWARD]
        after, before = phrases.levels(effect, reward) or (None, None)
        worse = "1 or more" if effect.harms and not comparison.worse_on else f"{len(comparison.worse_on):,}"
        worse = _UNKNOWN if comparison.answer == "untrusted" or not result.n_runs else worse
        return [
            _tokens_tile(*((edit.tokens_before, edit.tokens_after) if edit else (None, None)), "Tokens saved"),
            _bound_tile(comparison.bound, result),
            _reward_tile(before, after, "your edit"),
            Tile(
                "Tasks shown to be worse",
                worse,
                f"of {len(result.tasks):,}, by their reward",
                "tasks",
                "hurts" * effect.harms,
            ),
        ]
    if (slim := result.slim) and slim.bound:
        scores = (slim.bound.score_before, slim.bound.score_after, slim.score_bare)
        before, after, bare = (None if score is None else level_words(reward, score) for score in scores)
        label = "Tokens saved" if slim.is_proved else "Tokens it would save"
        return [
            _tokens_tile(slim.tokens_before, slim.tokens_after, label)._replace(tone="helps" * slim.is_proved),
            _bound_tile(slim.bound, result),
            _reward_tile(before, after, "the cut"),
            Tile("Reward with no rules", bare or _UNKNOWN, f"from {counted(slim.n_bare, 'run')}", "proof"),
        ]
    first = {each.category: f"lesson/{quote(each.lesson.lesson)}" for each in reversed(result.lessons)}
    return [
        Tile(kind.label, f"{n:,}", "lesson" if n == 1 else "lessons", first[category], kind.tone)
        for category, kind in KINDS.items()
        if (n := result.categories.get(category))
    ]


def _untrusted(result: Result) -> str:
    failed = [check.title for check in result.checks if not check.passed and check.severity != "remark"]
    return f"{_UNTRUSTED}. {failed[0]}." if failed else f"{_UNTRUSTED}."


def _comparison_headline(comparison: Comparison, result: Result) -> str:
    if comparison.answer == "untrusted":
        return _untrusted(result)
    edit, loss, worse = comparison.edit, comparison.bound.loss_at_most, _how_worse(comparison, result)
    answer, it = {
        "worse": (f"Your edit {worse}.", "It"),
        "mixed": (f"Your edit helps on some tasks, but {worse}.", "It"),
        "costs": (f"Your edit {worse}.", "It"),
        "better": ("Your edit helps on these tasks.", "It"),
        "within_margin": ("No harm shown.", "Your edit"),
        "no_harm_shown": ("No harm shown so far.", "Your edit"),
        "too_early": ("It is too early to say.", "Your edit"),
    }[comparison.answer]
    saving = phrases.saving_words(edit.tokens_before, edit.tokens_after) if edit else None
    facts = list(filter(None, (saving, None if loss is None else _costs(result, loss))))
    return f"{answer} {it} {listed(facts, ', and ')}." if facts else answer


def _how_worse(comparison: Comparison, result: Result) -> str:
    """To follow "Your edit": the gravest thing that is shown against it."""
    coin = comparison.coin
    if comparison.worse_on:
        return f"is worse on {counted(len(comparison.worse_on), 'task')}"
    if coin.effects[REWARD].harms:
        return "is worse on at least one task"
    if fallen := list(dict.fromkeys(rule.check.lesson for rule in coin.rules if rule.falls)):
        return f"makes the agent obey {phrases.names(fallen)} less often"
    if coin.lost.follows_coin:
        return "changes how often attempts fail with no score"
    costs = []
    for name in coin.costs:
        size = phrases.drawn(coin.effects[name], result.metrics[name])
        costs.append(size.words if size and size.tone == "hurts" else f"worsens {noun(result.metrics[name])}")
    return listed(costs, ", and ") or "does harm"


def _slim_headline(slim: SlimResult, result: Result) -> str:
    if slim.state == "untrusted":
        return _untrusted(result)
    lessons, saving = counted(len(slim.cut), "lesson"), phrases.saving_words(slim.tokens_before, slim.tokens_after)
    loss = result.loss_at_most
    if slim.state == "proved" and loss is not None:
        facts = listed(list(filter(None, (saving, _costs(result, loss)))), ", and ")
        tasks = counted(len(slim.worse_on), "task") if slim.worse_on else "at least one task"
        buts = [f"is worse on {tasks}"] * bool(slim.worse_on or slim.is_worse_somewhere)
        buts += ["changes what the agent does"] * bool(slim.behaviours or slim.falls)
        but = f" But it {listed(buts, ', and ')}." * bool(buts)
        return f"{len(slim.cut):,} of {counted(len(result.lessons), 'lesson')} can go. That {facts}.{but}"
    proved = "is not proved" if loss is None else f"is only proved to cost at most {loss_words(result, loss)}"
    margin = phrases.loss_figure(result, slim.margin)[0]
    return {
        "screening": "No cut is proved yet. The trial is still finding out which lessons matter.",
        "nothing_to_cut": f"No lesson can be cut{' so far' * (result.next_step.kind != 'nothing')}.",
        "proving": f"No cut is proved yet. A cut of {lessons} is being put to the proof.",
        "not_proved": f"Delete nothing yet. The cut of {lessons} {proved}, and your margin is {margin}.",
        "failed": f"Delete nothing yet. The cut of {lessons} did not hold up.",
    }[slim.state]


def _costs(result: Result, loss: float) -> str:
    return f"costs at most {loss_words(result, loss)}" if loss else "costs no reward"


def _tokens_tile(before: int | None, after: int | None, label: str) -> Tile:
    if before is None or after is None:
        return Tile(label, _UNKNOWN, "the sizes are unknown", "lessons")
    remark = f"{tokens_text(before)} before, {tokens_text(after)} after"
    return Tile(label if after <= before else "Tokens added", tokens_text(abs(before - after)), remark, "lessons")


def _bound_tile(bound: Bound, result: Result) -> Tile:
    if bound.loss_at_most is None:
        return Tile("Costs at most", _UNKNOWN, "nothing is proved", "proof")
    figure, unit = phrases.loss_figure(result, bound.loss_at_most)
    remark = f"{unit}; the margin is {phrases.loss_figure(result, bound.margin)[0]}"
    is_good = result.slim.is_proved if result.slim else bound.is_within_margin and not result.harms
    tone = "helps" * is_good if bound.is_within_margin else "warn"
    return Tile("Costs at most", figure, remark, "proof", tone)


def _reward_tile(before: str | None, after: str | None, change: str) -> Tile:
    return Tile(f"Reward after {change}", after or _UNKNOWN, f"{before} before" if before else "no runs yet", "proof")
