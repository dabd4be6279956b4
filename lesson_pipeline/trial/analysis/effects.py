"""May we believe this effect? Decided here, once, for every coin and metric."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lesson_pipeline.core.metrics import REWARD
from lesson_pipeline.stats.by_task import Flips
from lesson_pipeline.stats.estimate import Flags, Floats, ratio
from lesson_pipeline.stats.multiplicity import e_bh
from lesson_pipeline.trial.analysis import fairness
from lesson_pipeline.trial.analysis.checks import Health
from lesson_pipeline.trial.analysis.estimates import Columns, Measured, measure
from lesson_pipeline.trial.analysis.evidence import Evidence, weigh
from lesson_pipeline.trial.analysis.findings import Effect, TaskEffect
from lesson_pipeline.trial.analysis.run_table import RunTable

_SIGNS = np.array([1, -1])
_LIKELY_E = 3.0
_MOST_LIKELY_TASKS = 3


def effects_of(table: RunTable, health: Health) -> list[dict[str, Effect]]:
    """For each of the table's coins, by metric."""
    settings, flips = table.design.settings, table.flips
    measured = [measure(table, flips, settings.metric(name)) for name in table.metrics]
    evidence = [weigh(table, each) for each in measured]
    e = np.array(
        [np.where(m.columns["skip_reason"] == "", ev.overall, np.nan) for m, ev in zip(measured, evidence, strict=True)]
    )
    is_lost_unevenly = np.zeros(len(table.texts), dtype=bool)
    is_lost_unevenly[table.current] = [counts.follows_coin for counts in health.lost]
    by_metric = []
    for each, own_evidence, own_e, is_selected in zip(measured, evidence, e, _select(table, e), strict=True):
        columns = each.columns | _faults(table, flips, each)
        is_untrusted = columns["is_coin_broken"] | columns["is_missing_unevenly"] | is_lost_unevenly
        is_untrusted |= not health.is_healthy or each.metric.name in health.inverted
        columns |= {"e_value": own_e.mean(axis=0), "is_decisive": is_selected.any(axis=0)}
        columns["standing"] = _standing(table, each, is_selected, is_untrusted)
        columns |= _on_tasks(table, each, own_evidence, is_selected, columns["standing"])
        rows = zip(*map(_with_nulls, columns.values()), strict=True)
        by_metric.append([Effect(metric=each.metric.name, **dict(zip(columns, row, strict=True))) for row in rows])
    return [dict(zip(table.metrics, row, strict=True)) for row in zip(*by_metric, strict=True)]


def _select(table: RunTable, e: Floats) -> Flags:
    """e-BH over metrics, directions and coins, in two families: the reward with each lesson's target, and the rest.

    Each text of a lesson is one more test. Its k-th must also have k times the evidence, so that the chance of an error
    stays bounded however often lessons are rewritten.
    """
    targets = {lesson.lesson: lesson.target_grade for lesson in table.lessons}
    is_primary = np.array(
        [[name in (REWARD, targets.get(lesson)) for lesson, _ in table.texts] for name in table.metrics], dtype=bool
    )
    attempts, tried = np.ones(len(table.texts)), Counter[str]()
    for coin, is_tested in enumerate(np.isfinite(e).sum(axis=(0, 1)) > 0):
        tried[table.texts[coin][0]] += int(is_tested)
        attempts[coin] = max(tried[table.texts[coin][0]], 1)
    level = table.design.settings.holdout.e_level
    families = (np.where(is_primary[:, None] == family, e / attempts, np.nan) for family in (True, False))
    return np.asarray(np.any([e_bh(family.ravel(), level).reshape(e.shape) for family in families], axis=0))


def _faults(table: RunTable, flips: Flips, measured: Measured) -> Columns:
    """What may bias one lesson's estimate although the trial as a whole is healthy."""
    checks = table.design.settings.checks
    balance_p, is_broken = fairness.broken_coins(flips, checks)
    missing_p = fairness.split_p_values(flips, np.isnan(measured.values)[flips.run])
    missing = 1 - ratio(measured.task_counts.sum(axis=-1), flips.by_arm().sum(axis=-1))
    return {
        "balance_p_value": balance_p,
        "is_coin_broken": is_broken,
        "missing_kept": missing[0],
        "missing_withheld": missing[1],
        "missing_p_value": missing_p,
        "is_missing_unevenly": fairness.stands_out(missing_p, checks),
    }


def _standing(table: RunTable, measured: Measured, is_selected: Flags, is_untrusted: Flags) -> NDArray[np.str_]:
    """Of the average effect. The e-value speaks of some task, so the interval must show that the mean moved too."""
    delta = measured.columns["delta"]
    is_gain = measured.metric.direction * delta > 0

    def agreement(name: str) -> Floats:
        return np.asarray(measured.columns.get(name, np.nan) * delta)

    is_shown = np.where(is_gain, *is_selected) & (agreement("ci_low") > 0) & (agreement("ci_high") > 0)
    # A gain must stay clear with missing scores at their worst. For a harm it is enough that it does not reverse.
    fails_at_worst = np.where(
        is_gain, (agreement("worst_low") <= 0) | (agreement("worst_high") <= 0), agreement("worst_delta") < 0
    )
    first_that_holds = {
        "": np.isnan(delta),
        "untrusted": is_untrusted,
        "early_sign": ~is_shown & (measured.columns["q_value"] <= table.design.settings.holdout.q_level),
        "unsure": ~is_shown,
        "graded_only": fails_at_worst,
        "capped": agreement("uncapped_delta") <= 0,
    }
    return np.select(list(first_that_holds.values()), list(first_that_holds), "strong")


def _on_tasks(
    table: RunTable, measured: Measured, evidence: Evidence, is_selected: Flags, standing: NDArray[np.str_]
) -> dict[str, Any]:
    """Whether each coin helps or harms anywhere, and where. Tasks are named by e-BH over the coin's own tasks.

    Each direction is selected apart, or a few tasks where it helps would lower the bar for one where it "hurts".
    """
    level, direction = table.design.settings.holdout.e_level, measured.metric.direction
    delta, e = measured.task_means[0] - measured.task_means[1], evidence.by_task.mean(axis=0)
    gain, was_tried = _SIGNS[:, None, None] * direction * delta, measured.task_counts.sum(axis=0) > 0
    gain[1, table.lacking] = np.nan
    is_named = np.zeros(gain.shape, dtype=bool)
    for side, coin in np.argwhere(is_selected):
        is_named[side, coin] = e_bh(np.where(was_tried[coin], e[coin] * (gain[side, coin] > 0), np.nan), level)
    on_average = (standing == "strong") & (_SIGNS[:, None] * direction * measured.columns["delta"] > 0)
    # Most of the tests temper large differences, so the means of the tasks that gave the evidence must agree.
    agrees = np.nansum(np.log(np.maximum(evidence.by_task, 1)) * gain, axis=-1) > 0
    is_somewhere = is_named.any(axis=-1) | (is_selected & agrees & (measured.metric.kind == "score"))
    is_shown = np.asarray(on_average | (is_somewhere & ~np.isin(standing, ["untrusted", "graded_only", "capped"])))
    is_likely = (gain > 0) & (evidence.by_task > _LIKELY_E) & ~is_named.any(axis=-1, keepdims=True)

    def tasks(side: int, are: Flags, size: Floats, most: int | None = None) -> list[tuple[str, ...]]:
        return [
            tuple(table.tasks[task] for task in sorted(np.flatnonzero(row), key=lambda task: -sizes[task])[:most])
            for row, sizes in zip(are[side] & is_shown[side, :, None], size[side], strict=True)
        ]

    is_decisive = np.asarray(is_named.any(axis=0))
    task_standing = np.select(
        [np.isnan(delta), (standing == "untrusted")[:, None], (is_named & is_shown[..., None]).any(axis=0)],
        ["", "untrusted", "strong"],
        "unsure",
    )
    names = np.broadcast_to(np.array(table.tasks, dtype=object), delta.shape)
    grids = (names, *measured.task_counts.astype(int), *measured.task_means, delta, e, is_decisive, task_standing)
    cells = list(map(TaskEffect, *(_with_nulls(grid[was_tried]) for grid in grids)))
    counts = was_tried.sum(axis=-1)
    return {
        "helps": is_shown[0],
        "harms": is_shown[1],
        "helps_on": tasks(0, is_named, gain),
        "harms_on": tasks(1, is_named, gain),
        "likely_helps_on": tasks(0, is_likely, evidence.by_task, _MOST_LIKELY_TASKS),
        "likely_harms_on": tasks(1, is_likely, evidence.by_task, _MOST_LIKELY_TASKS),
        "by_task": [tuple(cells[end - n : end]) for n, end in zip(counts, counts.cumsum(), strict=True)],
    }


def _with_nulls(column: NDArray[Any] | Sequence[Any]) -> Sequence[Any]:
    """As plain values, with None for NaN and for an empty string."""
    if not isinstance(column, np.ndarray):
        return column
    values = column.astype(object)
    if column.dtype.kind in "fU":
        values[np.isnan(column) if column.dtype.kind == "f" else column == ""] = None
    return list(values.tolist())
