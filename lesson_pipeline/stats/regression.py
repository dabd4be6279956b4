"""Ridge residuals for variance reduction, and straight lines."""

from collections.abc import Iterable

import numpy as np
from scipy import linalg, sparse

from lesson_pipeline.stats.estimate import Estimate, Flags, Floats, Integers, ratio, without_rounding

_BLOCK = 512


def expanding_residuals(
    features: sparse.csr_array,
    y: Floats,
    ends: Iterable[int],
    penalty: float,
    max_features: int,
    is_usable: Flags | None = None,
) -> Floats:
    """Leave-one-out residuals of each period's rows, from a ridge fit to all rows up to that period's end.

    Rows are in time order, `y` has a column for each outcome, and `ends` gives the row at which each period stops. The
    intercept is not penalised. A row's own outcome never enters its prediction, and later periods never revise it.
    `is_usable` has a row for each period, with the features that its fit may use.
    """
    x = sparse.hstack([sparse.csr_array(np.ones((len(y), 1))), features], format="csr")
    gram = sparse.csr_array((x.shape[1], x.shape[1]))
    moment = np.zeros((x.shape[1], y.shape[1]))
    residuals = np.zeros(y.shape)
    start = 0
    for period, end in enumerate(ends):
        rows = x[start:end]
        gram, moment = gram + rows.T @ rows, moment + rows.T @ y[start:end]
        if end > max(start, 1):  # A lone first row has nothing to be compared with.
            counts = gram.diagonal()
            counts[1:] *= 1 if is_usable is None else is_usable[period]
            used = np.sort(np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts), max_features + 1)])
            root = _root_of_inverse(gram[used][:, used].toarray(), penalty)
            rows = rows[:, used]
            error = y[start:end] - rows @ (root @ (root.T @ moment[used]))
            residuals[start:end] = error / (1 - _leverage(rows, root)[:, None])
        start = end
    return residuals


def _root_of_inverse(gram: Floats, penalty: float) -> Floats:
    """R, such that R Rᵀ is the inverse of the penalised matrix."""
    penalised = np.arange(1, len(gram))
    gram[penalised, penalised] += penalty
    inverse, _ = linalg.lapack.dtrtri(linalg.cholesky(gram, lower=True, check_finite=False), lower=True)
    return np.ascontiguousarray(inverse.T)


def _leverage(rows: sparse.csr_array, root: Floats) -> Floats:
    blocks = (rows[start : start + _BLOCK] @ root for start in range(0, rows.shape[0], _BLOCK))
    return np.concatenate([np.vecdot(block, block) for block in blocks])


def weighted_mean(y: Floats, se: Floats, weight: Floats) -> Estimate:
    """The weighted mean of independent estimates whose errors are taken as known."""
    return _combined(weight / weight.sum(), y, se)


def weighted_trend(x: Floats, y: Floats, se: Floats, weight: Floats, era: Integers | None = None) -> Estimate:
    """The weighted least-squares slope through such estimates. With `era`, each era has a level of its own."""
    x = _centred(x, weight, np.zeros(len(x), dtype=np.int64) if era is None else era)
    return _combined(ratio(weight * x, np.where(np.abs(x).max() > 1e-9, weight @ x**2, 0.0)), y, se)


def _combined(shares: Floats, y: Floats, se: Floats) -> Estimate:
    return Estimate(np.asarray(shares @ y), np.asarray(np.linalg.norm(shares * se)), np.asarray(np.inf))


def within_slopes(x: Floats, y: Floats, stratum: Integers, group: Integers, size: int) -> tuple[Estimate, Floats]:
    """Per group, the least-squares slope of y on x with a level for each stratum. No stratum may span two groups.

    Also returns the error that it would have if x had no bearing on y. Its own is the larger of that and HC1.
    """

    def total(values: Floats) -> Floats:
        return np.bincount(group, values, size).astype(np.float64)

    ones = np.ones(len(x))
    x, y = _centred(x, ones, stratum), _centred(y, ones, stratum)
    spread = without_rounding(total(x * x))
    slope = ratio(total(x * y), spread)
    n = total(ones)
    df = n - np.rint(total(1 / np.bincount(stratum)[stratum])) - 1
    scatter = without_rounding(total((x * (y - slope[group] * x)) ** 2))
    null_se = np.sqrt(ratio(without_rounding(total(y * y)), spread * (df + 1)))
    return Estimate(slope, np.maximum(ratio(np.sqrt(scatter * ratio(n, df)), spread), null_se), df), null_se


def _centred(values: Floats, weight: Floats, stratum: Integers) -> Floats:
    return values - ratio(np.bincount(stratum, weight * values), np.bincount(stratum, weight))[stratum]
