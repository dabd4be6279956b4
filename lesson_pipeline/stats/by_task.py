"""A coin's effect when the same tasks are run again and again, some more often than others.

The estimate is the plain mean of the tasks' own contrasts, so a task that was run more often counts no more than
another. The tests are mixtures of test martingales (see `evalues`). Runs are in the order in which they were drawn.
A grid is coins by tasks, and evidence has a further first axis: for a rise, and then for a fall.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lesson_pipeline.stats.estimate import Estimate, Flags, Floats, Integers, ratio, without_rounding

TASK_THETAS = (0.5, 1.0, 2.0)
"""For residuals with a spread of 1. A pass-or-fail residual has about half that, and for it they are 1, 2 and 4."""
POOLED_THETAS = (0.1, 0.2, 0.4, 0.8, 1.6)
AFFECTED_SHARES = (0.03, 0.1, 0.3)
"""The shares of the tasks on which the mixture expects a lesson to matter."""
ALONE = -1
"""The `partner` of a run that is in no pair."""
_MAX_SURPRISE = 100.0


@dataclass(frozen=True)
class Flips:
    """One element for each coin of each run, in the order of the runs."""

    run: Integers
    coin: Integers
    task: Integers
    kept: Flags
    chance: Floats
    """Of being kept."""
    shape: tuple[int, int]
    """The numbers of coins and of tasks."""

    @cached_property
    def cell(self) -> Integers:
        return self.coin * self.shape[1] + self.task

    @cached_property
    def overlap(self) -> Floats:
        """The chance of the other arm. As a weight it balances the arms, and no rare flip can dominate."""
        return np.asarray(np.abs(self.kept - self.chance))

    def where(self, keep: Flags) -> "Flips":
        if keep.all():
            return self
        return Flips(self.run[keep], self.coin[keep], self.task[keep], self.kept[keep], self.chance[keep], self.shape)

    def as_one_task(self) -> "Flips":
        return Flips(self.run, self.coin, np.zeros_like(self.task), self.kept, self.chance, (self.shape[0], 1))

    def by_coin(self, values: NDArray[Any] | None = None) -> Floats:
        """Sums of one value for each flip. With none, counts."""
        return np.bincount(self.coin, values, self.shape[0]).astype(np.float64)

    def by_task(self, values: NDArray[Any] | None = None) -> Floats:
        """The same as a grid."""
        return np.bincount(self.cell, values, self.shape[0] * self.shape[1]).astype(np.float64).reshape(self.shape)

    def by_arm(self, values: NDArray[Any] | None = None) -> Floats:
        """Two such grids: of the kept flips, and of the withheld."""
        size = self.shape[0] * self.shape[1]
        return np.bincount(self.cell + size * ~self.kept, values, 2 * size).astype(np.float64).reshape(2, *self.shape)


@dataclass(frozen=True)
class Contrast:
    """For each coin, over the tasks that have both arms."""

    estimate: Estimate
    means: Floats
    """With it, and without it."""


def mean_over_tasks(values: Floats) -> Floats:
    """Of the tasks that have a value."""
    return ratio(np.nansum(values, axis=-1), np.count_nonzero(~np.isnan(values), axis=-1))


def stratified_contrast(flips: Flips, y: Floats, weight: Floats) -> Contrast:
    """The mean of the tasks' weighted contrasts, given a value and a weight for each flip.

    A task's variance is that of all its runs together. That is exact if the coin does nothing, cautious if it does,
    and defined even where an arm has one run. Sample sizes are Kish's, and degrees of freedom Satterthwaite's.
    """
    w, ww, wy = (flips.by_arm(values) for values in (weight, weight**2, weight * y))
    has_both = (w > 0).all(axis=0)
    means = np.where(has_both, ratio(wy, w), np.nan)
    size = ratio(w.sum(axis=0) ** 2, ww.sum(axis=0))
    centred = y - ratio(wy.sum(axis=0), w.sum(axis=0)).ravel()[flips.cell]
    spread = without_rounding(ratio(flips.by_task(weight * centred**2), w.sum(axis=0))) * ratio(size, size - 1)
    parts = np.where(has_both, spread * ratio(ww, w**2).sum(axis=0), 0.0)
    variance = parts.sum(axis=-1)
    df = ratio(variance**2, np.nansum(ratio(parts**2, size - 1), axis=-1))
    se = ratio(np.sqrt(variance), has_both.sum(axis=-1))
    return Contrast(Estimate(mean_over_tasks(means[0] - means[1]), se, df), mean_over_tasks(means))


def earlier_sums(values: Floats, group: Integers) -> Floats:
    """For each element along the first axis, the sum of the earlier ones of its group."""
    order = np.argsort(group, kind="stable")
    in_order = values[order]
    before = np.cumsum(in_order, axis=0) - in_order
    sums = np.empty_like(before)
    sums[order] = before - before[np.searchsorted(group[order], group[order])]
    return sums


def surprises(y: Floats, task: Integers, partner: Integers, *, is_relative: bool) -> Floats:
    """How far each run was from the mean of its task's earlier runs, in units of the usual such distance so far.

    Nothing depends on a later coin, so evidence built on these can be read after every run. A run with no value, or
    with nothing to be compared with, gets 0. With `is_relative`, the distance is a share of the sum of the two.

    A pair of runs has one coin, which decides their order. So its first run is set against its `partner`, the second;
    and the second, whose partner is itself, gets 0.
    """
    earlier = ratio(earlier_sums(np.nan_to_num(y), task), earlier_sums(1.0 * ~np.isnan(y), task))
    other = np.where(partner == ALONE, earlier, y[partner])
    distance = np.where(np.isclose(y, other), 0.0, y - other)
    distance = np.nan_to_num(ratio(distance, y + other) if is_relative else distance)
    return np.nan_to_num(ratio(distance, np.sqrt(ratio(np.cumsum(distance**2), np.cumsum(distance != 0)))))


def log_products(flips: Flips, surprise: Floats, thetas: Sequence[float]) -> Floats:
    """The logarithm of each task's product of exp(θrz) / (1 − p + p·exp(θr)), by direction and θ. Each run has an r."""
    r = np.clip(surprise, -_MAX_SURPRISE, _MAX_SURPRISE)
    flips = flips.where(r[flips.run] != 0)
    gain, logs = flips.by_task(r[flips.run] * flips.kept), np.empty((2, len(thetas), *flips.shape))
    is_fair = bool((flips.chance == 0.5).all())
    for place, theta in enumerate(thetas):
        if is_fair:  # The usual case, in which the costly part is the same for all coins of a run, and both directions.
            cosh = flips.by_task(np.log(np.cosh(theta * r / 2))[flips.run])
            tilt = theta * (gain - flips.by_task(r[flips.run]) / 2)
            logs[:, place] = tilt - cosh, -tilt - cosh
        else:
            for side, signed in enumerate((theta, -theta)):
                expected = 1 - flips.chance + flips.chance * np.exp(signed * r)[flips.run]
                logs[side, place] = signed * gain - flips.by_task(np.log(expected))
    return logs


def log_mean(logs: Floats, axis: int) -> Floats:
    """The logarithm of the mean of some numbers, from theirs."""
    return np.asarray(np.logaddexp.reduce(logs, axis=axis) - np.log(logs.shape[axis]))


def log_on_some_tasks(log_by_task: Floats) -> Floats:
    """Evidence that the coin matters on some of the tasks. It says nothing of the effect on balance."""
    logs = [np.logaddexp(np.log1p(-share), np.log(share) + log_by_task).sum(axis=-1) for share in AFFECTED_SHARES]
    return log_mean(np.array(logs), axis=0)
