"""Differences of means from sums that add up.

Assumes independent observations. Welch (1947) for two groups; Satterthwaite's (1946) degrees of freedom for a
weighted sum of such differences.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from lesson_pipeline.stats.estimate import Estimate, Flags, Floats, Integers, ratio, without_rounding


@dataclass(frozen=True)
class Moments:
    """The count, sum and sum of squares of a group."""

    n: Floats
    total: Floats
    squares: Floats

    @classmethod
    def of(cls, total: Callable[[Floats | None], Floats], values: Floats) -> "Moments":
        """Reduce observations with `total`, which sums them into the wanted groups and counts them when given None."""
        return cls(total(None), total(values), total(values**2))

    def __add__(self, other: "Moments") -> "Moments":
        return Moments(self.n + other.n, self.total + other.total, self.squares + other.squares)

    def __sub__(self, other: "Moments") -> "Moments":
        return Moments(self.n - other.n, self.total - other.total, self.squares - other.squares)

    def map(self, change: Callable[[Floats], Floats]) -> "Moments":
        """Select or regroup all three sums alike."""
        return Moments(change(self.n), change(self.total), change(self.squares))

    @property
    def mean(self) -> Floats:
        """Undefined for an empty group."""
        return ratio(self.total, self.n)

    @property
    def variance(self) -> Floats:
        """The sample variance; undefined below two observations."""
        return without_rounding(ratio(self.squares - self.total * self.mean, self.n - 1))


def welch(first: Moments, second: Moments) -> Estimate:
    """The mean of `first` minus the mean of `second`, with unequal variances."""
    parts = ratio(first.variance, first.n), ratio(second.variance, second.n)
    return Estimate(first.mean - second.mean, np.sqrt(sum(parts)), welch_df(*parts, first.n, second.n))


def welch_df(first: Floats, second: Floats, n_first: Floats, n_second: Floats) -> Floats:
    """Degrees of freedom of the sum of two estimated variances of a mean."""
    return ratio((first + second) ** 2, ratio(first**2, n_first - 1) + ratio(second**2, n_second - 1))


def stratified(
    first: Moments, second: Moments, usable: Flags, comparison: Integers, size: int
) -> tuple[Estimate, Floats]:
    """Differences within strata, averaged with the sizes of `first` as weights; and the sum of those sizes.

    Each element is one stratum of the comparison that `comparison` numbers. A lone observation in `first` borrows the
    variance of its stratum's `second`. The error is the larger of Welch's and the one from each stratum's pooled
    variance, since a few pass-or-fail scores are often all alike.
    """
    usable = usable & (first.n > 0)

    def summed(values: Floats) -> Floats:
        return np.bincount(comparison, np.where(usable, values, 0.0), size).astype(np.float64)

    is_lone = first.n < 2
    own = np.where(is_lone, 0.0, first.n * first.variance)
    other = (ratio(first.n**2, second.n) + is_lone) * second.variance
    n, variance = summed(first.n), summed(own + other)
    df = ratio(variance**2, summed(own**2 / np.maximum(first.n - 1, 1) + ratio(other**2, second.n - 1)))
    spare = first.n + second.n - 2
    scatter = np.where(is_lone, 0.0, (first.n - 1) * first.variance) + (second.n - 1) * second.variance
    parts = ratio(scatter, spare) * (first.n + ratio(first.n**2, second.n))
    pooled = summed(parts)
    df = np.where(variance >= pooled, df, ratio(pooled**2, summed(ratio(parts**2, spare))))
    se = ratio(np.sqrt(np.maximum(variance, pooled)), n)
    return Estimate(ratio(summed(first.n * (first.mean - second.mean)), n), se, df), n
