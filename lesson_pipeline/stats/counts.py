"""Tests and intervals for counts."""

import numpy as np
from scipy.special import bdtr, bdtrc, ndtri

from lesson_pipeline.stats.estimate import Floats, ratio


def binomial_p_value(observed: Floats, n: Floats, expected: Floats) -> Floats:
    """Twice the smaller exact tail of `observed` successes in n coins.

    Coins with unequal chances are tested at their mean chance, which is conservative (Hoeffding, 1956).
    """
    k, trials = np.rint(observed).astype(np.int64), np.rint(n).astype(np.int64)
    chance = np.clip(ratio(expected, n), 0, 1)
    return np.asarray(np.minimum(1.0, 2 * np.minimum(bdtr(k, trials, chance), bdtrc(k - 1, trials, chance))))


def wilson_interval(successes: int, n: int) -> tuple[float, float]:
    """The 95% score interval of a share (Wilson, 1927). Needs n above zero."""
    z = float(ndtri(0.975))
    centre = (successes + z**2 / 2) / (n + z**2)
    half = z * (successes * (n - successes) / n + z**2 / 4) ** 0.5 / (n + z**2)
    return max(centre - half, 0.0), min(centre + half, 1.0)
