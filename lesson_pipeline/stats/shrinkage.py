"""Empirical-Bayes shrinkage under a zero-centred mixture of normals (Stephens, 2017).

Assumes that each estimate is normal around its true value with the stated error, and that the true values are drawn
from one symmetric distribution with its peak at zero.
"""

import numpy as np

from lesson_pipeline.stats.estimate import Floats

PRIOR_SDS = np.array([0.0, 0.01, 0.02, 0.04, 0.08, 0.16, 0.32, 0.64])
_TOLERANCE = 1e-6
_MAX_STEPS = 500


def shrink(value: Floats, se: Floats) -> tuple[Floats, Floats]:
    """The posterior mean and standard deviation of each defined estimate."""
    mean, sd = np.full(len(value), np.nan), np.full(len(value), np.nan)
    known = ~np.isnan(value) & (se > 0)
    if known.any():
        x, noise = value[known, None], se[known, None] ** 2
        spread = PRIOR_SDS**2 + noise
        log_density = -0.5 * (x**2 / spread + np.log(spread))
        density = np.exp(log_density - log_density.max(axis=1, keepdims=True))
        posterior = density * _mixture_weights(density)
        posterior /= posterior.sum(axis=1, keepdims=True)
        pull = PRIOR_SDS**2 / spread
        mean[known] = (posterior * pull * x).sum(axis=1)
        sd[known] = np.sqrt((posterior * (pull * noise + (pull * x - mean[known, None]) ** 2)).sum(axis=1))
    return mean, sd


def _mixture_weights(density: Floats) -> Floats:
    """EM, with one imaginary estimate spread over the components so that a few values cannot rule any out."""
    n, k = density.shape
    weights = np.full(k, 1 / k)
    for _ in range(_MAX_STEPS):
        before, weights = weights, (weights * (density.T @ (1 / (density @ weights))) + 1 / k) / (n + 1)
        if np.abs(weights - before).max() < _TOLERANCE:
            break
    return weights
