"""How large each coin's effect on one metric is. The names of the columns are those of `Effect`."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from lesson_pipeline.core.metrics import Metric
from lesson_pipeline.stats.by_task import Contrast, Flips, mean_over_tasks, stratified_contrast
from lesson_pipeline.stats.estimate import Estimate, Floats, ratio
from lesson_pipeline.stats.multiplicity import q_values
from lesson_pipeline.stats.sequences import confidence_sequence
from lesson_pipeline.stats.shrinkage import shrink
from lesson_pipeline.trial.analysis.fairness import split_p_values, stands_out
from lesson_pipeline.trial.analysis.run_table import RunTable

Columns = dict[str, NDArray[Any]]

_PRIOR_INFORMATION = 10.0
"""The confidence sequence is tightest near 8 times this much Σ p(1 − p): 320 runs."""
_UNSEEN = 3.0
"""The rule of three: what has not happened in n tries may still have a chance of 3 / n."""
_DECISIVE_ERRORS = 3.0
"""About how many errors from 0 an effect must be for its e-value to be decisive."""
_STEERING_POWER = 0.75
"""A run's weight is its task's favour to minus this power. More leaves less bias, but gives a wider range."""
_MAX_LOG = 20.0  # An interval this wide says nothing, and a wider one would overflow.


@dataclass(frozen=True)
class Measured:
    metric: Metric
    values: Floats
    """One for each run. An amount is capped."""
    flips: Flips
    """Those of the runs that have a value."""
    columns: Columns
    task_counts: Floats
    task_means: Floats
    """By arm, coin and task."""


def measure(table: RunTable, all_flips: Flips, metric: Metric) -> Measured:
    settings, uncapped = table.design.settings, table.values(metric.name)
    values = _capped(uncapped, settings.amounts.cap_quantile) if metric.kind == "amount" else uncapped
    flips = all_flips.where(~np.isnan(values[all_flips.run]))
    counts, contrast = flips.by_arm(), _contrast(table, flips, values)
    n_kept, n_withheld = counts.sum(axis=-1)
    n_tasks = (counts > 0).all(axis=0).sum(axis=-1)
    reasons = {
        "no_holdout": all_flips.by_coin() == 0,
        "too_few_kept": n_kept < settings.holdout.min_kept,
        "too_few_withheld": n_withheld < settings.holdout.min_withheld,
        "no_variation": ~(contrast.estimate.se > 0),
    }
    skip_reason = np.select(list(reasons.values()), list(reasons), "")
    effect = contrast.estimate.where(skip_reason == "")
    task_means = ratio(flips.by_arm(flips.overlap * values[flips.run]), flips.by_arm(flips.overlap))
    mean_with, mean_without = np.where(np.isnan(contrast.means), mean_over_tasks(task_means), contrast.means)

    size = float(np.nanmean(values)) if metric.kind == "amount" and (values > 0).any() else 1.0
    shrunk_delta, shrunk_sd = shrink(effect.value / size, effect.se / size)
    target = size * (settings.amounts.target_share if metric.kind == "amount" else settings.holdout.target_delta)
    growth = ((_DECISIVE_ERRORS + ndtri(settings.holdout.power)) * effect.se / target) ** 2
    columns: Columns = {
        "n_kept": n_kept.astype(int),
        "n_withheld": n_withheld.astype(int),
        "n_tasks": n_tasks,
        "mean_with": mean_with,
        "mean_without": mean_without,
        "delta": effect.value,
        "itt_delta": np.where(np.isin(skip_reason, ["", "no_variation"]), contrast.estimate.value, np.nan),
        "se": effect.se,
        "p_value": effect.p_value(),
        "q_value": q_values(effect.p_value()),
        "shrunk_delta": shrunk_delta * size,
        "shrunk_sd": shrunk_sd * size,
        "detectable_delta": effect.detectable(settings.holdout.power),
        "runs_to_answer": np.ceil((n_kept + n_withheld) * np.maximum(growth - 1, 0)),
        "skip_reason": skip_reason,
    }
    measured = Measured(metric, values, flips, columns, counts, task_means)
    columns |= _ranges(measured, effect)
    if metric.kind == "amount":
        columns |= _of_amount(table, measured, effect, uncapped)
    else:
        columns |= _worst_case(table, all_flips, measured, effect)
    return measured


def _capped(values: Floats, quantile: float) -> Floats:
    """Zeros are left out of the cap, or an amount that is mostly 0 would be capped away."""
    positive = values[values > 0]
    return np.minimum(values, np.quantile(positive, quantile)) if len(positive) else values


def _contrast(table: RunTable, flips: Flips, values: Floats) -> Contrast:
    """Within tasks. While most tasks lack one of a coin's arms, across them, which is noisier but just as fair.

    Steering leaves a task while its effect looks small, and stays while it looks large, so a plain mean is too small.
    A run therefore counts less the more its task was favoured, which was fixed before its coins.
    """
    y, has_runs = values[flips.run], flips.by_arm() > 0
    weights = flips.overlap * (table.favour**-_STEERING_POWER)[flips.run]
    within = stratified_contrast(flips, y, weights)
    repeats = 2 * has_runs.all(axis=0).sum(axis=-1) >= has_runs.any(axis=0).sum(axis=-1)
    if repeats.all():
        return within
    across = stratified_contrast(flips.as_one_task(), y, weights / flips.by_task(weights).ravel()[flips.cell])
    return Contrast(within.estimate.where(repeats, across.estimate), np.where(repeats, within.means, across.means))


def _ranges(measured: Measured, effect: Estimate) -> Columns:
    flips, columns = measured.flips, measured.columns
    low, high = confidence_sequence(effect, flips.by_coin(flips.chance * (1 - flips.chance)) / _PRIOR_INFORMATION)
    if measured.metric.kind == "score":
        # An outcome at either end of the scale may be too rare to have turned up among the withheld yet.
        unseen = ratio(_UNSEEN, columns["n_withheld"])
        low = np.maximum(np.minimum(low, effect.value - unseen * (1 - columns["mean_with"])), -1)
        high = np.minimum(np.maximum(high, effect.value + unseen * columns["mean_with"]), 1)
    ci_low, ci_high = effect.interval()
    return {"ci_low": ci_low, "ci_high": ci_high, "seq_low": low, "seq_high": high}


def _worst_case(table: RunTable, all_flips: Flips, measured: Measured, effect: Estimate) -> Columns:
    """The effect with every missing score set to the worst. Dividing by the graded share undoes the dilution."""
    if measured.flips is not all_flips:
        filled = np.nan_to_num(measured.values, nan=0.0 if measured.metric.direction > 0 else 1.0)
        diluted = _contrast(table, all_flips, filled).estimate
        graded = ratio(*(each.by_coin(each.chance * (1 - each.chance)) for each in (measured.flips, all_flips)))
        worst = Estimate(ratio(diluted.value, graded), ratio(diluted.se, graded), diluted.df)
        effect = worst.where(~np.isnan(effect.value))
    low, high = effect.interval(table.design.settings.holdout.worst_case_level)
    return {"worst_delta": effect.value, "worst_low": low, "worst_high": high}


def _of_amount(table: RunTable, measured: Measured, effect: Estimate, uncapped: Floats) -> Columns:
    """An amount's spread grows with its mean, so the ratio's interval is on its logarithm."""
    flips, values, columns = measured.flips, measured.values, measured.columns
    times = ratio(columns["mean_with"], columns["mean_with"] - effect.value)
    error = ratio(effect.se, mean_over_tasks(ratio(flips.by_task(values[flips.run]), flips.by_task())))
    spread = np.exp(np.minimum(replace(effect, value=np.zeros_like(error), se=error).interval()[1], _MAX_LOG))
    is_over_cap = (uncapped > values)[flips.run]
    over_kept, over_withheld = flips.by_arm(is_over_cap).sum(axis=-1)
    cut_kept, cut_withheld = _contrast(table, flips, uncapped - values).means
    whole = effect.value + cut_kept - cut_withheld
    over_cap_p = np.where(np.isnan(effect.value), np.nan, split_p_values(flips, is_over_cap))
    return {
        "relative_delta": times - 1,
        "relative_low": times / spread - 1,
        "relative_high": times * spread - 1,
        "over_cap_kept": ratio(over_kept, columns["n_kept"]),
        "over_cap_withheld": ratio(over_withheld, columns["n_withheld"]),
        "uncapped_delta": whole,
        "uncapped_relative_delta": ratio(whole, columns["mean_with"] + cut_kept - whole),
        "is_over_cap_unevenly": stands_out(over_cap_p, table.design.settings.checks),
    }
