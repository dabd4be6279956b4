"""Empirical-Bayes shrinkage under a zero-centred mixture of normals (Stephens, 2017).

Assumes that each estimate is normal around its true value with the stated error, and that the true values are drawn
from one symmetric distribution with its peak at zero.
"""

import numpy as np

from lesson_pipeline.stats.estimate import Flags, Floats

PRIOR_SDS = np.array([0.0, 0.01, 0.02, 0.04, 0.08, 0.16, 0.32, 0.64])
_TOLERANCE = 1e-6
_MAX_STEPS = 500


def shrink(value: Floats, se: Floats) -> tuple[Floats, Floats]:
    """The posterior mean and standard deviation of each defined estimate. Each row is a family with its own prior."""
    known = ~np.isnan(value) & (se > 0)
    x, noise = np.where(known, value, 0.0)[..., None], np.where(known, se, 1.0)[..., None] ** 2
    spread = PRIOR_SDS**2 + noise
    log_density = -0.5 * (x**2 / spread + np.log(spread))
    density = np.exp(log_density - log_density.max(axis=-1, keepdims=True))
    posterior = density * _mixture_weights(density, known)[..., None, :]
    posterior /= posterior.sum(axis=-1, keepdims=True)
    pull = PRIOR_SDS**2 / spread
    mean = (posterior * pull * x).sum(axis=-1)
    sd = np.sqrt((posterior * (pull * noise + (pull * x - mean[..., None]) ** 2)).sum(axis=-1))
    return np.where(known, mean, np.nan), np.where(known, sd, np.nan)


def _mixture_weights(density: Floats, known: Flags) -> Floats:
    """EM, with one imaginary estimate spread over the components so that a few values cannot rule any out.

    All families step together, but each stops when it has settled, so none depends on another.
    """
    n, k = known.sum(axis=-1, keepdims=True), density.shape[-1]
    weights = np.full((*known.shape[:-1], k), 1 / k)
    is_moving = np.ones(n.shape, dtype=bool)
    for _ in range(_MAX_STEPS):
        shares = weights * np.vecmat(known / np.matvec(density, weights), density)
        before, weights = weights, np.where(is_moving, (shares + 1 / k) / (n + 1), weights)
        is_moving &= np.abs(weights - before).max(axis=-1, keepdims=True) >= _TOLERANCE
        if not is_moving.any():
            break
    return weights
