"""A coin's effect when the same tasks are run again and again, some more often than others.

The estimate is the plain mean of the tasks' own contrasts, so a task that was run more often counts no more than
another. The test is a mixture of test martingales (see `evalues`) for an effect that is large on a few tasks and
absent on the rest. The last axis of every grid is the tasks.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import logsumexp

from lesson_pipeline.stats.estimate import Estimate, Flags, Floats, Integers, ratio, without_rounding
from lesson_pipeline.stats.evalues import as_e_value, log_evidence
from lesson_pipeline.stats.wald import Arm, Wald

THETAS = (0.5, 1.0, 2.0)
"""For residuals with a spread of 1. A pass-or-fail residual has about half that, and for it they are 1, 2 and 4."""
AFFECTED_SHARES = (0.03, 0.1, 0.3)
"""The shares of the tasks on which the mixture expects a lesson to matter."""


def mean_over_tasks(values: Floats) -> Floats:
    """Of the tasks that have a value."""
    return ratio(np.nansum(values, axis=-1), np.count_nonzero(~np.isnan(values), axis=-1))


def stratified_wald_ratio(offered: Arm, control: Arm) -> Wald:
    """The mean contrast of the tasks that have both arms, over their mean contrast of the treatment.

    A task's variance is that of all its runs together. That is exact if the coin does nothing, cautious if it does,
    and defined even where an arm has one run.
    """
    differences = offered.mean - control.mean
    has_both = ~np.isnan(differences)
    together = Arm(*map(np.add, vars(offered).values(), vars(control).values()))
    parts = np.where(has_both, together.variance(0.0) * (ratio(1, offered.size) + ratio(1, control.size)), 0.0)
    variance = parts.sum(axis=-1)
    df = ratio(variance**2, np.nansum(ratio(parts**2, together.size - 1), axis=-1))
    contrast = Estimate(mean_over_tasks(differences), ratio(np.sqrt(variance), has_both.sum(axis=-1)), df)
    uptake = mean_over_tasks(ratio(offered.wd, offered.w) - ratio(control.wd, control.w))
    return Wald(contrast, uptake, Estimate(ratio(contrast.value, uptake), ratio(contrast.se, uptake), df))


def for_new_tasks(effects: Floats) -> Estimate:
    """The same mean with the tasks as the sample, however many runs each had: for claims about tasks like these."""
    n, mean = np.count_nonzero(~np.isnan(effects), axis=-1), mean_over_tasks(effects)
    variance = ratio(np.nansum((effects - mean[..., None]) ** 2, axis=-1), n - 1)
    return Estimate(mean, np.sqrt(ratio(without_rounding(variance), n)), np.where(n > 1, n - 1.0, np.nan))


def surprises(y: Floats, task: Integers, *, is_relative: bool) -> Floats:
    """How far each run was from the mean of its task's earlier runs, in units of the usual such distance so far.

    Runs are in time order. Nothing depends on a later run, so evidence built on these can be read after every run.
    A task's first run has nothing to be compared with and gets 0, as does every run of a task that never varies.
    With `is_relative`, for values of at least 0, the distance is a share of the sum of the two.
    """
    order = np.argsort(task, kind="stable")
    first = np.searchsorted(task[order], task[order])
    before = np.cumsum(y[order]) - y[order]
    earlier = np.empty(len(y))
    earlier[order] = ratio(before - before[first], np.arange(len(y)) - first)
    distance = np.where(np.isclose(y, earlier), 0.0, y - earlier)
    distance = np.nan_to_num(ratio(distance, y + earlier) if is_relative else distance)
    return np.nan_to_num(ratio(distance, np.sqrt(ratio(np.cumsum(distance**2), np.cumsum(distance != 0)))))


def log_task_evidence(total: Callable[[Floats], Floats], r: Floats, z: Flags, p: Floats) -> Floats:
    """The logarithm of each task's e-value: first for a rise, and then for a fall."""
    return np.array([log_evidence(total, r, z, p, [sign * theta for theta in THETAS]) for sign in (1, -1)])


def mixture_e_values(log_by_task: Floats) -> Floats:
    """Evidence that the coin matters on some of the tasks. It says nothing of the effect on balance."""
    logs = [np.logaddexp(np.log1p(-share), np.log(share) + log_by_task).sum(axis=-1) for share in AFFECTED_SHARES]
    return as_e_value(logsumexp(np.concatenate(logs), axis=0) - np.log(2 * len(AFFECTED_SHARES)))
