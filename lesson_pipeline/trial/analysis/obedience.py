"""The answers of the `[[rules]]` checks. They are computed from what the runs stored, so a new check costs no run."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from math import hypot, isnan
from typing import Literal

import numpy as np

from lesson_pipeline.catalog.ids import COMPARISON
from lesson_pipeline.core.wording import percent
from lesson_pipeline.stats.by_task import mean_over_tasks
from lesson_pipeline.stats.counts import wilson_interval
from lesson_pipeline.stats.estimate import Floats, ratio
from lesson_pipeline.stats.multiplicity import e_bh
from lesson_pipeline.trial.analysis.behaviours import shifts
from lesson_pipeline.trial.analysis.commands import runs_pattern
from lesson_pipeline.trial.analysis.findings import Obedience
from lesson_pipeline.trial.analysis.run_table import RunTable
from lesson_pipeline.trial.ledger.entries import ScoredRun
from lesson_pipeline.trial.subject import RuleCheck

Answer = Literal["needed", "obeyed_anyway", "ignored", "unknown"]

_ORDER = ("needed", "unknown", "ignored", "obeyed_anyway")
_SMALL_GAIN = 0.15
"""A rule makes no difference once the 95% interval of what it adds to obedience lies below this."""
_NEARLY_ALWAYS = 0.9
_SELDOM = 0.5
_TOO_FEW = "there are too few runs to tell whether the lesson makes a difference"


def obedience_of(table: RunTable, is_trusted: bool) -> list[tuple[Obedience, ...]]:
    """For each of the table's lessons. The one coin of a comparison gets every check."""
    rules, names = table.design.subject.rules, [lesson.lesson for lesson in table.lessons]
    if not rules or not names:
        return [()] * len(names)
    obeyed = np.array([_obeyed(rule, table.runs) for rule in rules], dtype=np.float64).T
    found = shifts(table, obeyed)
    is_own = np.array([[name in (rule.lesson, COMPARISON) for rule in rules] for name in names])
    e = np.where(is_own, found.e_values, np.nan)
    rises, falls = e_bh(e.ravel(), table.design.settings.holdout.e_level).reshape(e.shape) & is_trusted

    def answer(lesson: int, rule: int) -> Obedience:
        counts = found.counts[:, lesson, rule].astype(int).tolist()
        shares, sizes = _over_tasks(table, table.current[lesson], obeyed[:, rule])
        verdict: Answer = "unknown"
        if not is_trusted:
            reason: str | None = "a check of the trial has failed"
        elif table.runs and np.isnan(obeyed[:, rule]).all():
            reason = _why_unseen(rules[rule], table.runs)
        elif table.lessons[lesson].stays_because and not sum(counts):
            reason = "the lesson is not varied"
        elif rises[lesson, rule]:
            verdict, reason = "needed", None
        elif falls[lesson, rule]:
            reason = "it is obeyed less often with the lesson than without it"
        else:
            verdict, reason = _without_a_shift(sizes, shares)
        kept, withheld = (None if isnan(share) else share for share in shares)
        return Obedience(
            check=rules[rule],
            answer=verdict,
            with_lesson=kept,
            without_lesson=withheld,
            n_with=counts[0],
            n_without=counts[1],
            falls=bool(falls[lesson, rule]),
            reason=reason,
            needs_runs=reason == _TOO_FEW,
        )

    answers = ([answer(lesson, rule) for rule in np.flatnonzero(row).tolist()] for lesson, row in enumerate(is_own))
    return [tuple(sorted(own, key=lambda each: _ORDER.index(each.answer))) for own in answers]


def is_within(path: str, pattern: str) -> bool:
    """Whether a path fits a wildcard, or lies in a folder that does. `**/` may also stand for no folder."""
    pattern = pattern.removeprefix("./").strip("/")
    return any(fnmatchcase(path, each + tail) for each in {pattern, pattern.replace("**/", "")} for tail in ("", "/*"))


def _over_tasks(table: RunTable, coin: int, obeyed: Floats) -> tuple[list[float], list[float]]:
    """With the lesson and without it: the rate, in which every task counts the same, and Kish's sample size.

    Steering follows the reward, so it may seldom visit the one task that tempts the agent to break a rule.
    """
    flips = table.flips.where((table.flips.coin == coin) & ~np.isnan(obeyed[table.flips.run]))
    n = flips.by_arm()[:, coin]
    rates = mean_over_tasks(ratio(flips.by_arm(obeyed[flips.run])[:, coin], n))
    return rates.tolist(), ratio((n > 0).sum(axis=1) ** 2, np.nansum(ratio(1.0, n), axis=1)).tolist()


def _obeyed(rule: RuleCheck, runs: Sequence[ScoredRun]) -> list[bool | None]:
    """For each run, or None where that is not known."""
    obeyed: list[bool | None] = []
    was_ever_seen = False
    for run in runs:
        if run.footprint is None:
            happened = None
        elif rule.kind in ("changes", "never_changes"):
            happened = any(is_within(path, rule.pattern) for path in (*run.footprint.changed, *run.put_back))
            was_ever_seen |= happened
            happened = happened if was_ever_seen or not rule.is_git_ignored else None
        elif run.footprint.commands is not None:
            happened = any(runs_pattern(command, rule.pattern) for command in run.footprint.commands)
        else:
            # Until the agent has printed it once, nothing shows that its silence means anything.
            was_ever_seen |= rule.pattern in run.footprint.spans
            happened = rule.pattern in run.footprint.spans if was_ever_seen else None
        obeyed.append(None if happened is None else happened != rule.kind.startswith("never"))
    return obeyed


def _why_unseen(rule: RuleCheck, runs: Sequence[ScoredRun]) -> str:
    if not any(run.footprint for run in runs):
        return "these runs did not store what the agent did"
    if rule.is_git_ignored:
        return f"git ignores `{rule.pattern}`, and a run does not record changes to such files"
    return f"this agent does not tell which commands it runs, and no run printed `{rule.pattern}`"


def _without_a_shift(sizes: list[float], shares: list[float]) -> tuple[Answer, str | None]:
    if any(map(isnan, shares)):
        return "unknown", _TOO_FEW
    (_, high), (low, _) = (wilson_interval(share * n, n) for share, n in zip(shares, sizes, strict=True))
    kept, withheld = shares
    if kept - withheld + hypot(high - kept, withheld - low) > _SMALL_GAIN:  # Newcombe's (1998) interval.
        return "unknown", _TOO_FEW
    # This answer lets a guard be cut, so a few more breaches without it are not put down to chance.
    if withheld >= max(_NEARLY_ALWAYS, kept - 0.01):
        return "obeyed_anyway", None
    if kept <= _SELDOM:
        return "ignored", None
    return "unknown", f"it is obeyed in {percent(kept)} of runs with the lesson and {percent(withheld)} without"
