"""What to run next."""

from collections.abc import Sequence
from math import ceil
from typing import Literal

from lesson_pipeline.core.metrics import REWARD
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
from lesson_pipeline.trial.design import MARGIN

_FIRST_RUNS = 200


def after_checks(checks: Sequence[Check]) -> NextStep | None:
    """If the trial is unhealthy, more runs will not help."""
    for check in checks:
        if check.severity == "broken" and not check.passed:
            if check.name == SAME_CONDITIONS:
                return NextStep(kind="restart", why="Start again, since the runs were made under other conditions.")
            return NextStep(kind="mend", why="Mend what the failed check names. Until then, more runs will not help.")
    return None


def after_screen(screen: Judged) -> NextStep:
    n, holds = len(screen.table.runs), holds_of(screen)
    varied = [each for each in screen.lessons if not each.lesson.stays_because]
    if any(each.lost.follows_coin for each in varied):
        return NextStep(kind="mend", why="Find out why attempts are lost more often in one arm.")
    if young := [each for each in varied if each.ruling in ("too_few", "new_text")]:
        why = f"Add runs: there are too few to judge {counted(len(young), 'lesson')}."
        return NextStep(kind="more_runs", why=why, n_runs=_rounded(n + _FIRST_RUNS))
    kinds = [holds[name].kind if (name := each.lesson.lesson) in holds else None for each in varied]
    if n_open := sum(kind in (None, "too_few_runs") for kind in kinds):
        proof = runs_to_prove(MARGIN, pair_variance(screen.table), alpha_of_attempt(1))
        why = f"To see whether {counted(n_open, 'lesson')} can go, slim the rules. That reuses these runs."
        return NextStep(kind="slim", why=why, n_runs=_rounded(max(n, proof) + proof))
    return _with_all_held(screen, "more_runs", 2 * n)


def _with_all_held(screen: Judged, kind: Literal["more_runs", "slim"], n_runs: int) -> NextStep:
    if n_open := sum(rule.needs_runs for each in screen.lessons for rule in each.rules):
        why = f"Add runs: there are too few to answer {counted(n_open, 'check')} of `[[rules]]`."
        return NextStep(kind=kind, why=why, n_runs=_rounded(n_runs))
    return NextStep(kind="nothing", why="Leave the lessons as they are: each has a reason to stay.")


def after_comparison(comparison: Comparison, pairs: Pairs | None, n_runs: int) -> NextStep:
    if comparison.answer in ("worse", "mixed"):
        return NextStep(kind="undo", why="Take back the edit, or mend it and compare again.")
    if comparison.answer == "costs":
        return NextStep(kind="nothing", why="Decide whether the edit is worth what it costs.")
    if comparison.answer in ("better", "within_margin"):
        return NextStep(kind="nothing", why="Keep the edit.")
    margin = comparison.bound.margin
    more = 4 * pairs.more_needed if pairs else 2 * runs_to_prove(margin, USUAL_VARIANCE, ALPHA)
    why = "Add runs, to prove that the edit's cost is within your margin or to find where it does harm."
    return NextStep(kind="more_runs", why=why, n_runs=_rounded(n_runs + more))


def after_slimming(slimming: Slimming) -> NextStep:
    n, pairs, margin = len(slimming.runs), slimming.pairs, slimming.design.margin
    proof = runs_to_prove(margin, pair_variance(slimming.table), slimming.next_alpha)
    if slimming.state == "proved":
        coin = slimming.paired.lessons[0] if slimming.paired else None
        if coin and (coin.behaviours or coin.effects[REWARD].harms):
            return NextStep(kind="apply", why="Read what the cut changes, and apply it only if you accept that.")
        return NextStep(kind="apply", why="Apply the cut.")
    if slimming.state == "nothing_to_cut" and len(slimming.holds) == len(slimming.screen.lessons):
        return _with_all_held(slimming.screen, "slim", 4 * n)  # Half of them screen.
    if slimming.state == "nothing_to_cut":
        why, more = "Screen for longer: so far, each lesson may still help.", max(3 * n, proof)
    elif pairs is None:
        why, more = "Add runs, to put a cut to the proof.", max(n, proof) + proof - n
    elif slimming.state != "failed":
        why, more = "Add runs, to prove that this cut's cost is within your margin.", 2 * pairs.more_needed
        more = max(more, 2 * (pairs.n_planned - len(pairs.task)))
    elif not slimming.next_cut:
        return NextStep(kind="nothing", why="Leave the lessons as they are: no smaller cut is left to try.")
    elif slimming.held_since:
        reasons = first_few([f"{held.lesson} stays because {held.reason}" for held in slimming.held_since], 1)
        why, more = f"Add runs, to prove a smaller cut: {reasons}.", proof
    else:
        why = "Add runs, to find what to put back and to prove a smaller cut."
        more = REPAIR_RUNS + proof
    return NextStep(kind="slim", why=why, n_runs=_rounded(n + more))


def _rounded(n_runs: float) -> int:
    step = 50 if n_runs < 500 else 100
    return step * ceil(n_runs / step)
