"""The effect of a treatment that a coin offers but does not force: the Wald ratio.

The contrast of the outcome between the coin's arms is divided by the contrast of the treatment. It assumes that the
coin acts on the outcome only through the treatment, and never makes treatment less likely (Imbens and Angrist, 1994).
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from lesson_pipeline.stats.estimate import Estimate, Flags, Floats, Integers, ratio, without_rounding
from lesson_pipeline.stats.means import welch_df


@dataclass(frozen=True)
class Arm:
    """Weighted sums over one arm, of an outcome y and a treatment d that is 0 or 1."""

    w: Floats
    ww: Floats
    wy: Floats
    wyy: Floats
    wd: Floats
    wyd: Floats

    @classmethod
    def of(cls, total: Callable[[Floats], Floats], w: Floats, y: Floats, d: Flags) -> "Arm":
        """Reduce observations with `total`, which sums them into the wanted groups."""
        wy = w * y
        return cls(total(w), total(w * w), total(wy), total(wy * y), total(w * d), total(wy * d))

    def map(self, change: Callable[[Floats], Floats]) -> "Arm":
        """Select or regroup all sums alike."""
        return Arm(*map(change, vars(self).values()))

    @property
    def mean(self) -> Floats:
        """The weighted mean of y."""
        return ratio(self.wy, self.w)

    @property
    def size(self) -> Floats:
        """Kish's effective sample size."""
        return ratio(self.w**2, self.ww)

    def variance(self, effect: Floats | float) -> Floats:
        """The weighted sample variance of y − effect × d."""
        mean = ratio(self.wy - effect * self.wd, self.w)
        square = ratio(self.wyy - 2 * effect * self.wyd + effect**2 * self.wd, self.w)
        return without_rounding(square - mean**2) * ratio(self.size, self.size - 1)


@dataclass(frozen=True)
class Wald:
    """The two contrasts and their ratio. Test with `contrast`; take the interval from `effect`."""

    contrast: Estimate
    uptake: Floats
    effect: Estimate


def wald_ratio(offered: Arm, control: Arm) -> Wald:
    """For independent observations.

    The ratio's error is the delta method's, but never below the contrast's own, so that the interval cannot exclude
    zero unless the test rejects it.
    """
    difference = offered.mean - control.mean
    uptake = ratio(offered.wd, offered.w) - ratio(control.wd, control.w)
    effect = ratio(difference, uptake)
    se, df = _cautious_error(offered, control, 0.0)
    residual_se, _ = _cautious_error(offered, control, effect)
    return Wald(Estimate(difference, se, df), uptake, Estimate(effect, ratio(np.maximum(se, residual_se), uptake), df))


def _cautious_error(offered: Arm, control: Arm, effect: Floats | float) -> tuple[Floats, Floats]:
    """The larger of Welch's and the pooled error, with its degrees of freedom.

    A small arm of a skewed outcome often shows no spread at all, which Welch's error alone takes for precision.
    """
    n1, n0 = offered.size, control.size
    v1, v0 = offered.variance(effect), control.variance(effect)
    unpooled = v1 / n1 + v0 / n0
    pooled = ratio((n1 - 1) * v1 + (n0 - 1) * v0, n1 + n0 - 2) * (1 / n1 + 1 / n0)
    df = np.where(unpooled >= pooled, welch_df(v1 / n1, v0 / n0, n1, n0), n1 + n0 - 2)
    return np.sqrt(np.maximum(unpooled, pooled)), df


@dataclass(frozen=True)
class Clusters:
    """Sums over each cluster's observations."""

    offered: Floats
    """The weights of those in the offered arm."""
    offered_treated: Floats
    control: Floats
    control_treated: Floats
    n: Floats
    coin_variance: Floats
    """Σ 1 / (p × (1 − p)), where p is the chance of either arm."""

    def where(self, keep: Flags) -> "Clusters":
        """Some of them."""
        return Clusters(*(sums[keep] for sums in vars(self).values()))


def clustered_wald_ratio(y: Floats, clusters: Clusters, group: Integers, size: int) -> tuple[Estimate, Floats, Floats]:
    """One ratio per group, for observations that share their cluster's `y` and are weighted by 1 / P(arm).

    Also returns the contrast of the treatment, and the design error: the error that the coins' chances imply for these
    outcomes, however the coins fell. The ratio's error is the larger of that and the cluster-robust one, which is far
    too small when rare outcomes happen to miss the small arm.
    """

    def total(values: Floats) -> Floats:
        return np.bincount(group, values, size).astype(np.float64)

    w1, w0 = total(clusters.offered), total(clusters.control)
    n = total(((clusters.offered + clusters.control) > 0).astype(np.float64))

    difference = ratio(total(clusters.offered * y), w1) - ratio(total(clusters.control * y), w0)
    uptake = ratio(total(clusters.offered_treated), w1) - ratio(total(clusters.control_treated), w0)
    effect = ratio(difference, uptake)
    influence = np.zeros_like(y)
    for sign, weight, treated, arm in (
        (1, clusters.offered, clusters.offered_treated, w1),
        (-1, clusters.control, clusters.control_treated, w0),
    ):
        residual = weight * y - effect[group] * treated
        influence += sign * ratio(residual - weight * ratio(total(residual), arm)[group], arm[group])
    robust = total(influence**2) * ratio(n, n - 1)
    deviation = y - ratio(total(clusters.n * y), total(clusters.n))[group]
    design = ratio(without_rounding(total(deviation**2 * clusters.coin_variance)), total(clusters.n) ** 2)
    se, design_se = (ratio(np.sqrt(variance), uptake) for variance in (np.maximum(robust, design), design))
    return Estimate(effect, se, n - 1), uptake, design_se


@dataclass(frozen=True)
class CoinSums:
    """Sums over independent coins that add up, so that any set of weeks and columns has a ratio.

    With u = (z − p) / (p × (1 − p)) for a coin z with chance p, Σ u·y estimates the total effect of the offers and
    Σ u·d the treatments that they caused (Horvitz and Thompson, 1952). Coins may share an outcome y: the terms u·y
    are still nearly uncorrelated, because the coins are independent. It is precise only if y has a mean near 0.
    """

    n: Floats
    n_control: Floats
    outcome: Floats
    treatment: Floats
    observed_variance: Floats
    design_variance: Floats

    @classmethod
    def of(cls, total: Callable[[Floats], Floats], y: Floats, z: Flags, p: Floats, d: Flags) -> "CoinSums":
        """Reduce coins with `total`, which sums them into the wanted groups."""
        variance = 1 / (p * (1 - p))
        u = (z - p) * variance
        terms = (np.ones(len(y)), ~z, u * y, u * d, (u * y) ** 2, variance * y**2)
        return cls(*(total(np.asarray(term, dtype=np.float64)) for term in terms))

    def map(self, change: Callable[[Floats], Floats]) -> "CoinSums":
        """Select or regroup all sums alike."""
        return CoinSums(*map(change, vars(self).values()))

    @property
    def effect(self) -> Estimate:
        """Its error is the larger of the one that is seen and the one that the coins' chances imply."""
        se = ratio(np.sqrt(without_rounding(np.maximum(self.observed_variance, self.design_variance))), self.treatment)
        return Estimate(ratio(self.outcome, self.treatment), se, np.full(se.shape, np.inf))
