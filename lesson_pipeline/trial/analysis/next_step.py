"""What to run next."""

from collections.abc import Sequence
from math import ceil

from lesson_pipeline.core.wording import counted, first_few
from lesson_pipeline.trial.analysis.checks import SAME_CONDITIONS
from lesson_pipeline.trial.analysis.findings import Check
from lesson_pipeline.trial.analysis.holds import holds_of
from lesson_pipeline.trial.analysis.proofs import (
    ALPHA,
    USUAL_VARIANCE,
    Pairs,
    alpha_of_attempt,
    pair_variance,
    runs_to_prove,
)
from lesson_pipeline.trial.analysis.result import Comparison, NextStep
from lesson_pipeline.trial.analysis.slimming import REPAIR_RUNS, Slimming
from lesson_pipeline.trial.analysis.verdicts import Judged
from lesson_pipeline.trial.designs.design import MARGIN

_FIRST_RUNS = 200


def after_checks(checks: Sequence[Check]) -> NextStep | None:
    """If the trial is unhealthy, more runs will not help."""
    for check in checks:
        if check.severity == "broken" and not check.passed:
            return NextStep(kind="restart" if check.name == SAME_CONDITIONS else "mend", why=f"{check.title}.")
    return None


def after_screen(screen: Judged) -> NextStep:
    n, holds = len(screen.table.runs), holds_of(screen)
    varied = [each for each in screen.lessons if not each.lesson.stays_because]
    if any(each.lost.follows_coin for each in varied):
        return NextStep(kind="mend", why="Attempts are lost more often in one arm.")
    if young := [each for each in varied if each.ruling in ("too_few", "new_text")]:
        why = f"There are too few runs to judge {counted(len(young), 'lesson')}."
        return NextStep(kind="more_runs", why=why, n_runs=_rounded(n + _FIRST_RUNS))
    kinds = [holds[name].kind if (name := each.lesson.lesson) in holds else None for each in varied]
    if n_open := sum(kind in (None, "too_few_runs") for kind in kinds):
        proof = runs_to_prove(MARGIN, pair_variance(screen.table), alpha_of_attempt(1))
        why = f"Slimming would show whether {counted(n_open, 'lesson')} can go. It uses these runs as its screen."
        return NextStep(kind="slim", why=why, n_runs=_rounded(max(n, proof) + proof))
    return NextStep(kind="nothing", why="Every lesson has a reason to stay.")


def after_comparison(comparison: Comparison, pairs: Pairs | None, n_runs: int) -> NextStep:
    if comparison.answer in ("worse", "mixed"):
        return NextStep(kind="undo", why="The edit is shown to do harm.")
    if comparison.answer == "costs":
        return NextStep(kind="nothing", why="Decide whether the edit is worth what it costs.")
    if comparison.answer in ("better", "within_margin"):
        return NextStep(kind="nothing", why="The edit can stay.")
    margin = comparison.bound.margin
    more = 4 * pairs.more_needed if pairs else 2 * runs_to_prove(margin, USUAL_VARIANCE, ALPHA)
    why = f"More runs may prove that the edit costs at most {margin:g}, or show where it does harm."
    return NextStep(kind="more_runs", why=why, n_runs=_rounded(n_runs + more))


def after_slimming(slimming: Slimming) -> NextStep:
    n, pairs, margin = len(slimming.runs), slimming.pairs, slimming.design.margin
    proof = runs_to_prove(margin, pair_variance(slimming.table), slimming.next_alpha)
    if slimming.state == "proved":
        return NextStep(kind="apply", why=f"The cut is proved to cost at most {margin:g}.")
    if slimming.state == "nothing_to_cut" and len(slimming.holds) == len(slimming.screen.lessons):
        return NextStep(kind="nothing", why="Every lesson has a reason to stay.")
    if slimming.state == "nothing_to_cut":
        why, more = "Each lesson may still help. A longer screen can rule that out.", max(3 * n, proof)
    elif pairs is None:
        why, more = "No cut has been put to the proof yet.", max(n, proof) + proof - n
    elif slimming.state != "failed":
        why, more = f"More pairs may prove that this cut costs at most {margin:g}.", 2 * pairs.more_needed
        more = max(more, 2 * (pairs.n_planned - len(pairs.task)))
    elif not slimming.next_cut:
        return NextStep(kind="nothing", why="The cut could not be proved, and no smaller one is left to try.")
    elif slimming.held_since:
        reasons = first_few([f"{held.lesson} stays because {held.reason}" for held in slimming.held_since], 1)
        why, more = f"The cut no longer stands: {reasons}. More runs would prove a smaller one.", proof
    else:
        why = "The cut loses too much. More runs would find what to put back, and prove a smaller one."
        more = REPAIR_RUNS + proof
    return NextStep(kind="slim", why=why, n_runs=_rounded(n + more))


def _rounded(n_runs: float) -> int:
    step = 50 if n_runs < 500 else 100
    return step * ceil(n_runs / step)
