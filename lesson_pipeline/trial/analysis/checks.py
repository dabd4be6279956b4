"""The checks of a trial, and what they say in words."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from msgspec import structs

from lesson_pipeline.catalog.ids import COMPARISON
from lesson_pipeline.core.metrics import REWARD, Metric
from lesson_pipeline.core.wording import counted, first_few, percent, probability
from lesson_pipeline.stats.counts import binomial_p_value, split_p_value
from lesson_pipeline.stats.estimate import Flags, ratio
from lesson_pipeline.trial.analysis import fairness
from lesson_pipeline.trial.analysis.findings import ByArm, Check
from lesson_pipeline.trial.analysis.run_table import RunTable
from lesson_pipeline.trial.ledger.entries import LostAttempt

SAME_CONDITIONS, SOME_RUN_PASSES, LOST_ATTEMPTS = "same_conditions", "some_run_passes", "lost_attempts"


@dataclass(frozen=True)
class Health:
    checks: tuple[Check, ...]
    inverted: tuple[str, ...]
    lost: Sequence[ByArm]
    put_back: Sequence[ByArm]
    """One for each of the table's lessons."""

    @property
    def is_healthy(self) -> bool:
        return not any(check.severity == "broken" and not check.passed for check in self.checks)

    def fails(self, name: str) -> bool:
        return any(check.name == name and not check.passed for check in self.checks)

    def as_one_coin(self) -> "Health":
        """Where two whole set-ups are compared, attempts that follow the coin spoil every result and not only some."""
        checks = (structs.replace(c, severity="broken") if c.name == LOST_ATTEMPTS else c for c in self.checks)
        return replace(self, checks=tuple(checks))


def examine(table: RunTable, lost: Sequence[LostAttempt], changes: Sequence[str]) -> Health:
    """The gravest checks come first."""
    settings, flips = table.design.settings, table.flips
    balance_p, is_broken = fairness.broken_coins(flips, settings.checks)
    keeps_rate = ~fairness.stands_out(balance_p, settings.checks)
    inverted = tuple(name for name in table.metrics if _looks_inverted(table, settings.metric(name)))
    lost_by_arm = fairness.lost_by_arm(table, lost)
    put_back = fairness.marked_by_arm(table, np.array([bool(run.put_back) for run in table.runs], dtype=bool))
    checks = (
        _same_conditions(changes),
        _some_run_passes(table),
        _independent_coins(table, keeps_rate),
        _arms_interleaved(table, keeps_rate),
        _withheld_share(table),
        _missing_by_arm(table),
        _lost_attempts(table, lost, lost_by_arm),
        _lesson_coins(table, is_broken),
        _harm_orientation(inverted),
        _missing_rewards(table),
        _files_put_back(table, put_back),
    )
    return Health(checks, inverted, lost_by_arm, put_back)


def by_arm_words(lesson: str, counts: ByArm) -> str:
    """`26 of 52 with claude/tests, and 0 of 24 without`."""
    kept, withheld = f"{counts.kept:,} of {counts.n_kept:,}", f"{counts.withheld:,} of {counts.n_withheld:,}"
    if lesson == COMPARISON:
        return f"{kept} after the change, and {withheld} before"
    return f"{kept} with {lesson}, and {withheld} without"


def _check(
    name: str, severity: Literal["broken", "doubt", "remark"], title: str, passed: bool, found: str, advice: str
) -> Check:
    detail = found if passed else f"{found} {advice}"
    return Check(name=name, passed=bool(passed), title=title, detail=detail, severity=severity)


def _same_conditions(changes: Sequence[str]) -> Check:
    found = f"Since the runs were made, {'; '.join(changes) or 'nothing that bears on them has changed'}."
    advice = "They say nothing about today's set-up. Undo the change, or start again with `--restart`."
    return _check(SAME_CONDITIONS, "broken", "The runs were made under other conditions", not changes, found, advice)


def _some_run_passes(table: RunTable) -> Check:
    rewards = table.values(REWARD)
    n_passed, n = (rewards > 0).sum(), (rewards >= 0).sum()
    causes = Counter(run.cause for run in table.runs if run.cause).most_common(1)
    found = f"{n_passed:,} of {counted(n, 'run')} earned any reward."
    advice = "".join(f"In {counted(count, 'run')}, {cause}. " for cause, count in causes)
    advice += (
        "A trial in which everything fails cannot show harm. Read a run's output, and mend the tasks or the agent."
    )
    return _check(SOME_RUN_PASSES, "broken", "No run has passed", n_passed > 0 or n == 0, found, advice)


def _independent_coins(table: RunTable, keeps_rate: Flags) -> Check:
    settings, found = table.design.settings, None
    has_enough = table.flips.by_coin() >= settings.holdout.min_kept + settings.holdout.min_withheld
    if (p_value := fairness.shared_coin(table.flips)) < settings.checks.health_p:
        found = f"A run's lessons are withheld together more often than by chance ({probability('p', p_value)})."
    elif (tie := fairness.tied_coins(table.flips, keeps_rate & has_enough)) and tie[0] < settings.checks.health_p:
        found = (
            f"The coins of {table.texts[tie[1]][0]} and {table.texts[tie[2]][0]} are tied ({probability('p', tie[0])})."
        )
    advice = "Each one's estimate then includes another's effect. Flip a separate coin for each lesson."
    title = "Lessons are not each withheld by their own coin"
    return _check("independent_coins", "broken", title, not found, found or "No coins are tied.", advice)


def _arms_interleaved(table: RunTable, keeps_rate: Flags) -> Check:
    batch, found = fairness.longest_batch(table, keeps_rate), None
    if batch and batch[0] < table.design.settings.checks.health_p:
        found = f"{table.texts[batch[1]][0]} was withheld {batch[2]:,} times in a row, which a coin would not do."
    advice = "Whatever else changed between the batches is counted as its effect. Flip a new coin for each run."
    fine = "No lesson was withheld more times in a row than chance allows."
    return _check("arms_interleaved", "broken", "The arms ran one after the other", not found, found or fine, advice)


def _withheld_share(table: RunTable) -> Check:
    withheld, n, expected = fairness.withholding(table.flips).sum(axis=1)
    p_value = float(binomial_p_value(withheld, n, expected))
    found = "No coin has been flipped."
    if n:
        found = f"Of {counted(n, 'coin')}, {withheld / n:.1%} withheld a lesson, where {expected / n:.1%} should."
    advice = "If the true rate is another, log that as `epsilon`. Otherwise look for runs that were dropped."
    passed = not p_value < table.design.settings.checks.health_p
    return _check("withheld_share", "broken", "Lessons are not withheld at the stated rate", passed, found, advice)


def _missing_by_arm(table: RunTable) -> Check:
    settings, uneven = table.design.settings, []
    for name in table.metrics:
        if settings.metric(name).kind == "score" and (is_missing := np.isnan(table.values(name))).any():
            withheld, n, expected = fairness.split_counts(table.flips, is_missing[table.flips.run]).sum(axis=1)
            if split_p_value(withheld, n, expected) < settings.checks.health_p:
                kept, without = (percent(float(ratio(arm[1], arm.sum()))) for arm in (n - withheld, withheld))
                uneven.append(f"{name} is missing for {kept} of runs with a lesson and {without} of those without")
    found = f"The {first_few(uneven)}." if uneven else "Scores are not missing more often in one arm."
    advice = "Lessons may change which runs get graded. Grade every run, failed ones too."
    return _check("missing_by_arm", "broken", "Grades are missing more often in one arm", not uneven, found, advice)


def _following(table: RunTable, counts: Sequence[ByArm]) -> list[str]:
    """In words, the counts that follow a coin."""
    pairs = zip(table.lessons, counts, strict=True)
    return [by_arm_words(lesson.lesson, own) for lesson, own in pairs if own.follows_coin]


def _lost_attempts(table: RunTable, lost: Sequence[LostAttempt], counts: Sequence[ByArm]) -> Check:
    uneven = _following(table, counts)
    found = f"{counted(len(lost), 'attempt')} ended with no score{': ' if uneven else ''}{'; '.join(uneven)}."
    causes = Counter(each.cause for each in lost).most_common(1)
    advice = "Repeating them hides that harm, so those scores cannot be trusted."
    advice += "".join(f" The commonest cause: {cause.rstrip('.')}." for cause, _ in causes)
    return _check(LOST_ATTEMPTS, "doubt", "Attempts are lost more often in one arm", not uneven, found, advice)


def _lesson_coins(table: RunTable, is_broken: Flags) -> Check:
    broken = [table.texts[coin][0] for coin in table.current if is_broken[coin]]
    found = f"The stated rate cannot explain how often {first_few(broken)} was withheld."
    found = found if broken else "No lesson departs from its rate while the others keep to theirs."
    advice = "If it is exempt on purpose, log a rate of 0 for it."
    return _check("lesson_coins", "doubt", "A lesson is not withheld at its stated rate", not broken, found, advice)


def _looks_inverted(table: RunTable, metric: Metric) -> bool:
    """Most runs are free of a fault, so one whose mean is at the bad end is probably logged upside down.

    Runs after an edit or a cut are left out, or one that does great harm would pass for a mistake in the logs.
    """
    if not metric.is_fault or metric.kind != "score":
        return False
    values = table.values(metric.name)[[not run.draw.coins.get(COMPARISON) for run in table.runs]]
    mean = float(ratio(np.nansum(values), np.count_nonzero(~np.isnan(values))))
    return (mean if metric.direction > 0 else 1 - mean) < table.design.settings.checks.min_harm_mean


def _harm_orientation(inverted: Sequence[str]) -> Check:
    found = f"Most runs are at the bad end of {first_few(inverted) or 'no fault'}."
    advice = "Any verdict on it could be backwards. Log 1 for a clean run, or declare `better` under [metrics.NAME]."
    return _check("harm_orientation", "doubt", "A grade looks upside down", not inverted, found, advice)


def _missing_rewards(table: RunTable) -> Check:
    n_missing, n = np.isnan(table.values(REWARD)).sum(), len(table.runs)
    passed = n_missing <= table.design.settings.checks.max_missing_rewards * n
    found = f"The reward is missing for {n_missing:,} of {counted(n, 'run')}."
    return _check("missing_rewards", "doubt", "Many runs have no reward", passed, found, "Grade every run.")


def _files_put_back(table: RunTable, counts: Sequence[ByArm]) -> Check:
    n, uneven = sum(bool(run.put_back) for run in table.runs), _following(table, counts)
    found = f"The agent changed a protected file in {counted(n, 'run')}{': ' if uneven else ''}{'; '.join(uneven)}."
    paths = Counter(path for run in table.runs for path in run.put_back)
    advice = f"They were put back before the check: {first_few([path for path, _ in paths.most_common()])}. "
    advice += "If a task is meant to change them, set its `protect`."
    return _check("files_put_back", "remark", "The agent changed protected files", not n, found, advice)
