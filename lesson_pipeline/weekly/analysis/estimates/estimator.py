"""The holdout's estimator, for any columns: lessons, their versions, their segments, or twins together.

A pair's arm is its first coin flip. The effect is the Wald ratio of the contrast in the adjusted score to the contrast
in delivery, so it also assumes that a late delivery works like a timely one. Every grid is weeks by columns.
"""

from functools import cached_property
from typing import Any

import numpy as np

from lesson_pipeline.settings.declarations import Holdout
from lesson_pipeline.stats.estimate import Estimate, Flags, Floats, ratio
from lesson_pipeline.stats.means import Moments
from lesson_pipeline.stats.sequences import confidence_sequence
from lesson_pipeline.stats.wald import wald_ratio
from lesson_pipeline.weekly.analysis.estimates.arms import Arms
from lesson_pipeline.weekly.analysis.history import Coins, first_reason, with_interval
from lesson_pipeline.weekly.analysis.scores import Scores

_PRIOR_INFORMATION = 10.0
"""The confidence sequence is tightest near 8 times this much Σ ε(1 − ε): 500 pairs at a rate of 0.2."""
_UNSEEN = 3.0
"""The rule of three: what has not happened in n tries may still have a chance of 3 / n."""


class Estimator:
    """One metric's effects in the columns of `coins`. `noise` is taken out of each coin's score."""

    def __init__(self, scores: Scores, coins: Coins, noise: Floats, limits: Holdout, **refusals: Flags) -> None:
        """Each of the `refusals` is a reason, before the floors, to give no estimate."""
        is_graded = scores.known[coins.pairs.session]
        self.scores, self.coins = scores, coins.where(is_graded)
        self.session, self.total = self.coins.pairs.session, scores.history.totals(self.coins.pairs)
        self.y = scores.adjusted[self.session] - noise[is_graded]
        self.arms = Arms(scores, self.coins)
        self.n_kept, self.n_withheld = self.arms.sums()
        self.n_anyway = self.arms.sums(self.coins.delivered)[1]
        self.information = self.total(self.coins.information)
        self.kept, self.withheld = self.arms.of(self.y)
        self.wald = wald_ratio(self.kept, self.withheld)

        floors = refusals | {
            "too_few_kept": self.n_kept < limits.min_kept,
            "too_few_withheld": self.n_withheld - self.n_anyway < limits.min_withheld,
        }
        varies = Moments.of(self.total, scores.centred[self.session]).variance > 0
        self.is_below_floor = np.any(np.broadcast_arrays(*floors.values()), axis=0)
        self.skip_reason = first_reason(
            **floors,
            no_delivery_contrast=~(self.wald.uptake >= limits.min_delivery_contrast),
            no_variation=~(varies & (self.wald.contrast.se > 0)),
        )
        self.is_scored = self.skip_reason == ""
        self.effect: Estimate = self.wald.effect.where(self.is_scored)

    def columns(self) -> dict[str, Any]:
        """What every table of effects has."""
        low, high = confidence_sequence(self.effect, self.information / _PRIOR_INFORMATION)
        if not self.scores.is_amount:
            # An outcome at either end of the scale may be too rare to have turned up among the withheld yet.
            unseen, mean = ratio(_UNSEEN, self.n_withheld - self.n_anyway), self.mean_with
            low = np.minimum(low, self.effect.value - unseen * (1 - mean))
            high = np.maximum(high, self.effect.value + unseen * mean)
            # No effect is larger than the whole scale. The range still holds the estimate itself.
            most = np.maximum(np.abs(self.effect.value), 1)
            low, high = np.maximum(low, -most), np.minimum(high, most)
        counts = {"n_kept": self.n_kept, "n_withheld": self.n_withheld}
        return counts | with_interval(self.effect, "delta") | {"seq_low": low, "seq_high": high}

    def e_values(self, wanted: Flags | None = None) -> Floats:
        """Of all columns. Given the `wanted` ones, the others may get 1."""
        return self.scored(self.arms.e_values(self.y, wanted))

    @cached_property
    def mean_with(self) -> Floats:
        """The mean value where the lesson was kept, before adjustment."""
        return self.arms.means(self.scores.values[self.session])[0]

    def scored(self, grid: Floats) -> Floats:
        """Undefined where there is no estimate."""
        return np.where(self.is_scored, grid, np.nan)
