"""The parts of a report that the page, the Markdown and the terminal all have, in the same words."""

from collections.abc import Sequence

from lesson_pipeline.core.metrics import REWARD
from lesson_pipeline.core.paths import shell_path
from lesson_pipeline.core.wording import counted, percent
from lesson_pipeline.page.blocks import Item, Part
from lesson_pipeline.page.effect_words import level_words, metric_label, size_of, tokens_text, tokens_words
from lesson_pipeline.page.effects import Row
from lesson_pipeline.trial.analysis.findings import Bound
from lesson_pipeline.trial.analysis.proofs import ALPHA
from lesson_pipeline.trial.analysis.result import Comparison, SlimResult
from lesson_pipeline.trial.ledger.entries import Loss
from lesson_pipeline.trial.report import lesson_words, phrases
from lesson_pipeline.trial.report.about import Report
from lesson_pipeline.trial.report.phrases import CUT, EDIT, listed, loss_words

_MOST_LOSING_TASKS = 5
LOSSES: dict[Loss, str] = {
    "crash": "the agent crashed",
    "outage": "its service failed",
    "limit": "its usage limit was reached",
    "command": "`setup` or `grader` failed",
    "worker": "it was cut off, or its machine was lost",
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
        + " That ends this proof, so apply its cut first."
        * bool(report.result.slim and report.result.slim.is_proved)
    )


def metric_rows(comparison: Comparison, report: Report) -> list[Row]:
    """Each score and amount, before the edit and after it."""
    rows = []
    for name, effect in comparison.coin.effects.items():
        metric = report.result.metrics[name]
        size, levels = phrases.drawn(effect, metric), phrases.levels(effect, metric)
        if levels:
            text = f"{EDIT.both(*levels)}."
            rows.append(Row(metric_label(metric), f"{text} {size.strength}" if size else text, size))
    return rows


def estimate_words(comparison: Comparison) -> str | None:
    if comparison.bound.loss_at_most is None:
        return None
    return "These are estimates from all the runs. The upper limit is proved from the pairs alone, so they can differ."


def edit_words(comparison: Comparison) -> str | None:
    title = comparison.edit.title if comparison.edit else "Two set-ups are compared"
    is_known = comparison.edit and (comparison.edit.added or comparison.edit.removed or comparison.edit.reworded)
    unknown = "" if is_known else " These runs did not record a lesson that differs."
    return f"{phrases.sentence(title)} “After your edit” means today's lessons.{unknown}"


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
        causes = [f"{LOSSES[kind]} ({n:,})" for kind in LOSSES if (n := result.n_lost.get(kind))]
        notes.append(f"{counted(n_lost, 'attempt')} ended with no score: {', '.join(causes)}.")
    if result.comparison:
        notes += lesson_words.mishaps(result.comparison.coin, EDIT, only_uneven=False)
    if result.n_set_aside:
        runs = counted(result.n_set_aside, "stored run")
        notes.append(
            f"This result leaves out {runs}, such as those from before a restart, or of tasks that have changed."
        )
    return [*notes, *report.about.notes]


def _comparison_parts(comparison: Comparison, report: Report) -> list[Part]:
    coin = comparison.coin
    conduct = [Item(rule.check.lesson, phrases.obedience_words(rule, EDIT)) for rule in coin.rules]
    conduct += [Item("", phrases.behaviour_words(each, EDIT)) for each in coin.behaviours]
    reward, worse, lead = coin.effects[REWARD], comparison.worse_on, None
    if reward.harms and not worse:
        worse, lead = reward.likely_harms_on, "It is worse on at least one task, but the runs cannot yet say on which."
        lead += " Most of the evidence comes from these:" * bool(worse)
    elif not worse and comparison.answer != "untrusted":
        lead = "No task's reward is shown to fall."
    return [
        Part("What counts as harm", [[Item("", f"The runs show that {harm}.") for harm in report.result.harms]]),
        Part("Tasks on which it is worse", [lead, _task_items(worse, comparison, report)]),
        Part("Tasks on which it is better", [_task_items(comparison.better_on, comparison, report)]),
        Part("What it costs at most", [_bound_words(comparison.bound, "your edit", report)]),
        Part("What the agent does differently", [conduct]),
    ]


def _task_items(tasks: Sequence[str], comparison: Comparison, report: Report) -> list[Item]:
    cells = {cell.task: cell for cell in comparison.coin.effects[REWARD].by_task}
    return [
        _task_item(task, f"Reward: {phrases.task_words(cells[task], report.reward, EDIT)}", report) for task in tasks
    ]


def _task_item(task: str, text: str, report: Report) -> Item:
    prompt = phrases.opening(report.prompts.get(task, ""))
    return Item(task, f"{text} “{prompt}”".strip() if prompt else text)


def _bound_words(bound: Bound, change: str, report: Report) -> str:
    result, pairs = report.result, counted(bound.n_pairs, "pair")
    if bound.loss_at_most is None:
        cause = "a check has failed" if bound.n_pairs else "no pair of runs, one on each side, has finished"
        return f"Nothing is proved about what {change} costs, because {cause}."
    margin = f"your margin of {phrases.loss_figure(result, bound.margin)[0]}"
    return (
        f"Averaged over these tasks, {change} costs at most {loss_words(result, bound.loss_at_most)}, "
        f"with {percent(1 - ALPHA)} confidence, from {pairs} of runs. That is an upper limit, not an estimate. "
        + (f"It is within {margin}." if bound.is_within_margin else f"It is too high to prove {margin}.")
        + " It leaves out crashes after which a repeat of the run got a score." * ("crash" in result.n_lost)
    )


def _slim_parts(slim: SlimResult, report: Report) -> list[Part]:
    bound, reward = slim.bound, report.reward
    scores = []
    if bound and bound.score_before is not None and bound.score_after is not None:
        scores += [f"{level_words(reward, bound.score_after)} after the cut"]
        scores += [f"{level_words(reward, bound.score_before)} before"]
    if slim.score_bare is not None:
        some_stay = any(held.kind == "not_varied" for held in slim.held)
        rules = "no rules but those that are not varied" if some_stay else "no rules at all"
        scores += [f"{level_words(reward, slim.score_bare)} with {rules} (from {counted(slim.n_bare, 'run')})"]
    progress = None
    if bound and slim.state == "proving":
        progress = f"{bound.n_pairs:,} of the proof's {counted(bound.n_pairs_planned, 'pair')} of runs have finished."
    losses = dict(bound.lost_on if bound else ())
    is_suspect = slim.is_worse_somewhere or slim.state in ("not_proved", "failed")
    suspects = [task for task in losses if task not in slim.worse_on and is_suspect]

    def loss_item(task: str, sureness: str) -> Item:
        change = f"The reward changes by {size_of(reward, -losses[task])} after the cut. " if task in losses else ""
        return _task_item(task, change + sureness, report)

    lost = [loss_item(task, "It is shown to be worse.") for task in slim.worse_on]
    lost += [loss_item(task, "That alone may be chance.") for task in suspects[:_MOST_LOSING_TASKS]]
    changed = [Item("", f"The runs show that {fall}.") for fall in slim.falls]
    changed += [Item("", phrases.behaviour_words(each, CUT)) for each in slim.behaviours]
    proof = [
        progress,
        _bound_words(bound, "the cut", report) if bound else "No cut has been put to the proof.",
        f"The reward is {listed(scores, ', and ')}." if scores else None,
    ]
    return [Part("What is proved", proof), Part("Tasks that lost", [lost]), Part("What the cut changes", [changed])]
