"""The parts of a report that the page, the Markdown and the terminal all have, in the same words."""

from collections.abc import Sequence

from lesson_pipeline.core.paths import shell_path
from lesson_pipeline.core.wording import counted, percent
from lesson_pipeline.page.blocks import Item, Part
from lesson_pipeline.page.effect_words import level_words, metric_label, size_of, tokens_text, tokens_words
from lesson_pipeline.page.effects import Row
from lesson_pipeline.trial.analysis.findings import Bound
from lesson_pipeline.trial.analysis.result import Comparison, SlimResult
from lesson_pipeline.trial.ledger.entries import Loss
from lesson_pipeline.trial.report import lesson_words, phrases
from lesson_pipeline.trial.report.about import Report
from lesson_pipeline.trial.report.phrases import CUT, EDIT, listed, loss_words

_MOST_LOSING_TASKS = 5
_LOSSES: dict[Loss, str] = {
    "crash": "the agent crashed",
    "outage": "its service failed",
    "limit": "its usage limit was reached",
    "command": "`setup` or `grader` failed",
    "worker": "a machine was lost",
    "other_model": "the client used another model",
    "set_aside": "a row of failures stopped the trial",
}


def answer_parts(report: Report) -> list[Part]:
    """What stands behind the headline of a comparison or a slim."""
    result = report.result
    if result.comparison:
        return _comparison_parts(result.comparison, report)
    return _slim_parts(result.slim, report) if result.slim else []


def patch_words(report: Report) -> str | None:
    patch, slim = report.about.patch, report.result.slim
    return (
        f"To read the edit first, open {phrases.code(shell_path(str(patch)))}."
        if patch and slim and slim.is_proved
        else None
    )


def may_cut_words(report: Report) -> str | None:
    liftable = [held.lesson for held in report.held.values() if held.may_be_lifted]
    if not liftable:
        return None
    return (
        "A proof speaks only of these tasks' rewards, so it could delete a rule that you need. "
        f"If you can do without {phrases.names(liftable, 5)}, list {'them' if liftable[1:] else 'it'} under `may_cut`."
    )


def metric_rows(comparison: Comparison, report: Report) -> list[Row]:
    """Each score and amount, before the edit and after it."""
    rows = []
    for name, effect in comparison.coin.effects.items():
        metric = report.result.metrics[name]
        size, levels = phrases.drawn(effect, metric), phrases.levels(effect, metric)
        if levels:
            text = f"{levels[1]} before your edit, and {levels[0]} after."
            rows.append(Row(metric_label(metric), f"{text} {size.strength}" if size else text, size))
    return rows


def edit_items(comparison: Comparison, report: Report) -> list[Item]:
    """The lessons that differ."""
    if comparison.edit is None:
        return []
    edit = comparison.edit
    before, after = ({one.lesson: one.tokens for one in side} for side in (edit.earlier, report.subject.lessons))

    def item(verb: str, lesson: str) -> Item:
        old, new = before.get(lesson), after.get(lesson)
        if verb == "Reworded" and old is not None and new is not None:
            return Item(lesson, f"Reworded, from {tokens_text(old)} to {tokens_words(new)}.")
        size = {"Removed": old, "Added": new}.get(verb)
        return Item(lesson, f"{verb}." if size is None else f"{verb}, {tokens_words(size)}.")

    kinds = (("Removed", edit.removed), ("Reworded", edit.reworded), ("Added", edit.added))
    return [item(verb, lesson) for verb, lessons in kinds for lesson in lessons]


def run_notes(report: Report) -> list[str]:
    """What became of the attempts that do not simply count, and the caller's notes."""
    result, notes = report.result, []
    if n_lost := sum(result.n_lost.values()):
        causes = [f"in {n:,}, {_LOSSES[kind]}" for kind in _LOSSES if (n := result.n_lost.get(kind))]
        notes.append(f"{counted(n_lost, 'attempt')} ended with no score: {'; '.join(causes)}.")
    if result.n_put_back:
        runs = counted(result.n_put_back, "run")
        notes.append(f"In {runs} the agent changed a protected file, which was put back before the check.")
    if result.comparison:
        notes += lesson_words.mishaps(result.comparison.coin, EDIT, only_uneven=False)
    else:
        for lesson in result.lessons:
            uneven = lesson_words.mishaps(lesson, phrases.LESSON, only_uneven=True)
            notes += [f"{phrases.code(lesson.lesson.lesson)}: {text}" for text in uneven]
    if result.n_set_aside:
        runs = counted(result.n_set_aside, "stored run")
        notes.append(f"This result leaves out {runs}, from before a restart or from tasks that have changed.")
    return [*notes, *report.about.notes]


def _comparison_parts(comparison: Comparison, report: Report) -> list[Part]:
    coin = comparison.coin
    conduct = [Item(rule.check.lesson, phrases.obedience_words(rule, EDIT)) for rule in coin.rules]
    conduct += [Item("", phrases.behaviour_words(each, EDIT)) for each in coin.behaviours]
    likely = () if comparison.worse_on or not coin.effects else coin.effect.likely_harms_on
    unnamed = "It is worse on at least one task. Most of the evidence comes from these, but none is proved alone."
    return [
        Part("The harm", [[Item("", f"The runs show that {harm}.") for harm in report.result.harms]]),
        Part(
            "Tasks on which it is worse",
            [unnamed if likely else None, _task_items(comparison.worse_on or likely, comparison, report)],
        ),
        Part("Tasks on which it is better", [_task_items(comparison.better_on, comparison, report)]),
        Part("What it costs at most", [_bound_words(comparison.bound, "your edit", report)]),
        Part("What the agent does differently", [conduct]),
    ]


def _task_items(tasks: Sequence[str], comparison: Comparison, report: Report) -> list[Item]:
    """Each task on the metric for which it was named."""
    scores: dict[str, str] = {}
    for name, effect in reversed(list(comparison.coin.effects.items())):
        named = {*effect.harms_on, *effect.helps_on, *effect.likely_harms_on}
        metric, cells = report.result.metrics[name], (cell for cell in effect.by_task if cell.task in named)
        scores |= {cell.task: f"{metric_label(metric)}: {phrases.task_words(cell, metric, EDIT)}" for cell in cells}
    return [_task_item(task, scores.get(task, ""), report) for task in tasks]


def _task_item(task: str, text: str, report: Report) -> Item:
    prompt = phrases.opening(report.prompts.get(task, ""))
    return Item(task, f"{text} “{prompt}”".strip() if prompt else text)


def _bound_words(bound: Bound, change: str, report: Report) -> str:
    result, pairs = report.result, counted(bound.n_pairs, "pair")
    if bound.loss_at_most is None:
        return f"Nothing is proved about what {change} costs, " + (
            "because a check has failed."
            if bound.n_pairs
            else "because no pair of runs, one on each side, has finished."
        )
    place = "within" if bound.is_within_margin else "more than"
    return (
        f"Averaged over these tasks, {change} costs at most {loss_words(result, bound.loss_at_most)}. "
        f"That is {place} your margin of {phrases.loss_figure(result, bound.margin)[0]}. "
        f"It is proved with {percent(1 - bound.alpha)} confidence by {pairs} of fresh runs, one before and one after. "
        "The true cost may be far less."
    )


def _slim_parts(slim: SlimResult, report: Report) -> list[Part]:
    bound, reward = slim.bound, report.reward
    scores = []
    if bound and bound.score_before is not None and bound.score_after is not None:
        scores += [f"{level_words(reward, bound.score_before)} before the cut"]
        scores += [f"{level_words(reward, bound.score_after)} after it"]
    if slim.score_bare is not None:
        scores += [f"{level_words(reward, slim.score_bare)} with no rules at all (from {counted(slim.n_bare, 'run')})"]
    progress = None
    if bound and slim.state == "proving":
        progress = f"{bound.n_pairs:,} of the proof's {counted(bound.n_pairs_planned, 'pair')} of runs have finished."
    losses = dict(bound.lost_on if bound else ())
    suspects = [] if slim.is_proved else [task for task in losses if task not in slim.worse_on][:_MOST_LOSING_TASKS]

    def loss_item(task: str, sureness: str) -> Item:
        change = f"Reward {size_of(reward, -losses[task])} after the cut. " if task in losses else ""
        return _task_item(task, change + sureness, report)

    lost = [loss_item(task, "It is shown to be worse.") for task in slim.worse_on]
    lost += [loss_item(task, "That may be chance.") for task in suspects]
    changed = [Item("", f"The runs show that {fall}.") for fall in slim.falls]
    changed += [Item("", phrases.behaviour_words(each, CUT)) for each in slim.behaviours]
    proof = [
        progress,
        _bound_words(bound, "the cut", report) if bound else "No cut has been put to the proof.",
        f"The reward is {listed(scores, ', and ')}." if scores else None,
    ]
    return [Part("What is proved", proof), Part("Tasks that lost", [lost]), Part("What the cut changes", [changed])]
