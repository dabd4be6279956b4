"""The two arms of some coins, as running sums from which their contrasts follow. Every grid is weeks by columns."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lesson_pipeline.stats.estimate import Flags, Floats, ratio
from lesson_pipeline.stats.evalues import e_values
from lesson_pipeline.stats.means import Moments
from lesson_pipeline.stats.wald import Arm, Wald, wald_ratio
from lesson_pipeline.weekly.analysis.history import Coins
from lesson_pipeline.weekly.analysis.scores import Scores


class Arms:
    """Running sums over some coins, the kept arm's apart from the withheld arm's."""

    def __init__(self, scores: Scores, coins: Coins) -> None:
        self._scores, self._coins, size = scores, coins, coins.pairs.size
        self._total = scores.history.totals(coins.by_arm)
        self._sides: tuple[Callable[[Floats], Floats], ...] = (lambda sums: sums[:, :size], lambda sums: sums[:, size:])
        # Weighting by P(the other arm) balances the arms as 1 / P(own arm) does, but no rare flip can dominate.
        self._overlap = np.abs(coins.surprise)

    def sums(self, values: NDArray[Any] | None = None) -> list[Floats]:
        """Of one value for each coin. With none, the counts."""
        sums = self._total(values)
        return [side(sums) for side in self._sides]

    def means(self, values: NDArray[Any], weight: Floats | None = None) -> list[Floats]:
        """With the estimator's weights, unless others are given."""
        weight = self._overlap if weight is None else weight
        return list(map(ratio, self.sums(weight * values), self.sums(weight)))

    def overall_mean(self, values: Floats) -> Floats:
        """Of both arms together."""
        total = self._scores.history.totals(self._coins.pairs)
        return ratio(total(values), total())

    def of(self, y: Floats) -> list[Arm]:
        """What the Wald ratio needs."""
        both = Arm.of(self._total, self._overlap, y, self._coins.delivered)
        return [both.map(side) for side in self._sides]

    def effect_on(self, y: Floats) -> Wald:
        """The effect of delivery."""
        return wald_ratio(*self.of(y))

    def e_values(self, y: Floats, wanted: Flags | None = None) -> Floats:
        """Of all columns, or of the `wanted` ones, while the others get 1.

        Each score is standardised by both arms of its column up to its own week's end, which no coin can move.
        """
        some = np.ones(len(y), dtype=bool) if wanted is None else wanted[self._coins.pairs.column]
        coins, y = self._coins.where(some), y[some]
        total = self._scores.history.totals(coins.pairs)
        so_far = Moments.of(total, y)
        mean, scale = (np.nan_to_num(grid).ravel() for grid in (so_far.mean, ratio(1, np.sqrt(so_far.variance))))
        r = (y - mean[total.cell]) * scale[total.cell]
        return e_values(total, r, coins.kept, 1 - coins.epsilon)
