"""Tests and intervals for counts."""

from collections.abc import Callable

import numpy as np
from scipy.special import bdtr, bdtrc, logsumexp, ndtri

from lesson_pipeline.stats.estimate import Floats, ratio

_SHARING = (0.03, 0.1, 0.3, 0.9)


def binomial_p_value(observed: Floats, n: Floats, expected: Floats) -> Floats:
    """Twice the smaller exact tail of `observed` successes in n coins.

    Coins with unequal chances are tested at their mean chance, which is conservative (Hoeffding, 1956).
    """
    k, trials = np.rint(observed).astype(np.int64), np.rint(n).astype(np.int64)
    chance = np.clip(ratio(expected, n), 0, 1)
    return np.asarray(np.minimum(1.0, 2 * np.minimum(bdtr(k, trials, chance), bdtrc(k - 1, trials, chance))))


def split_p_value(observed: Floats, n: Floats, expected: Floats) -> Floats:
    """Whether two groups, along the last axis, hit at the same multiple of what was `expected` of them.

    The smaller group is tested against the multiple of both together, which is conservative.
    """
    scaled = expected * ratio(observed.sum(axis=-1, keepdims=True), expected.sum(axis=-1, keepdims=True))
    return np.take_along_axis(binomial_p_value(observed, n, scaled), n.argmin(axis=-1, keepdims=True), axis=-1)[..., 0]


def wilson_interval(successes: float, n: float) -> tuple[float, float]:
    """The 95% score interval of a share (Wilson, 1927). Needs n above zero."""
    z = float(ndtri(0.975))
    centre = (successes + z**2 / 2) / (n + z**2)
    half = z * (successes * (n - successes) / n + z**2 / 4) ** 0.5 / (n + z**2)
    return max(centre - half, 0.0), min(centre + half, 1.0)


def shared_coin_p_value(
    total: Callable[[Floats], Floats], n: Floats, hits: Floats, chance: Floats, log_likelihood: Floats
) -> Floats:
    """Evidence that the coins of a cluster fall together, as if they were one. `total` sums the clusters into groups.

    Each cluster has n coins with a mean `chance`, of which `hits` hit, and the `log_likelihood` of that if they are
    independent. The p-value is 1 over the likelihood ratio of "some clusters share a coin", so it is exact.
    """
    together = np.select([hits == n, hits == 0], [chance, 1 - chance], 0.0)
    log_ratio = np.log(np.maximum(together, np.finfo(np.float64).tiny)) - log_likelihood
    logs = [total(np.logaddexp(np.log1p(-share), np.log(share) + log_ratio)) for share in _SHARING]
    return np.asarray(np.exp(-np.maximum(logsumexp(logs, axis=0) - np.log(len(_SHARING)), 0)))
