"""Evidence that coins with the right chances were nevertheless not flipped independently."""

import numpy as np
from scipy import sparse

from lesson_pipeline.stats.estimate import Flags, Floats

_PRIOR_VARIANCE = 0.25
"""Of the normal mixture. The test is quickest for coins that are tied closely."""


class PairSums:
    """For every two columns of coins, sums over the rows that have both.

    With u a coin less its chance, over its deviation, and x = u₁u₂, exp(λΣx − λ²V) has a mean of at most 1 for every
    λ, where V = Σ x²/6 + (u₁² + u₂²)/3 (Delyon, 2009). That needs only one of the two coins to be fair given the
    other, so it holds even if one coin decides whether the other is flipped. A normal mixture over λ is an e-value
    that stays valid however often it is looked at.
    """

    def __init__(self, size: int) -> None:
        self._products = self._half_spread = sparse.csr_array((size, size))

    def add(self, u: sparse.csr_array) -> None:
        """Take in more rows of standardised coins."""
        squares, weights = u.power(2), u.copy()
        weights.data = weights.data**2 / 12 + 1 / 3
        self._products = self._products + u.T @ u
        self._half_spread = self._half_spread + squares.T @ weights

    def closest(self, among: Flags, least_log_e: float) -> tuple[float, int, int, bool] | None:
        """Of the pair with most evidence: its log e-value, its columns, and whether they tend to fall alike.

        Pairs that cannot reach `least_log_e` are skipped: V is at least ⅔ |Σx|, so log e is at most ⅜ |Σx|.
        """
        pairs = self._products.tocoo()
        could = (
            (pairs.row < pairs.col) & (3 / 8 * np.abs(pairs.data) > least_log_e) & among[pairs.row] & among[pairs.col]
        )
        if not could.any():
            return None
        first, second, total = pairs.row[could], pairs.col[could], pairs.data[could]
        growth = 1 + 2 * _PRIOR_VARIANCE * (self._half_spread[first, second] + self._half_spread[second, first])
        log_e = (_PRIOR_VARIANCE * total**2 / growth - np.log(growth)) / 2
        best = log_e.argmax()
        return float(log_e[best]), int(first[best]), int(second[best]), bool(total[best] > 0)


def streak_totals(values: Floats, hits: Flags, is_first: Flags) -> Floats:
    """For each element, the sum of `values` over the unbroken hits that end with it. `is_first` starts a new series."""
    counted = np.where(hits, values, 0.0)
    running = counted.cumsum()
    start = np.maximum.accumulate(np.where(~hits | is_first, np.arange(len(hits)), 0))
    return np.asarray(running - (running - counted)[start])
