"""Evidence against "the coin changes no outcome" that stays valid however often it is looked at.

With the scores r fixed and z a coin that shows 1 with known chance p, exp(θ·r·z) / (1 − p + p·exp(θ·r)) has mean 1.
So has a product over independent coins, and an average of such products over θ: a test martingale, to which Ville's
inequality applies. Nothing is assumed about the distribution of the scores.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import logsumexp

from lesson_pipeline.stats.estimate import Flags, Floats

THETAS = tuple(sign * size for size in (0.1, 0.2, 0.4, 0.8, 1.6) for sign in (1, -1))
_MAX_SCORE = 100.0
_MAX_LOG = 690.0  # Larger e-values overflow a double.


def e_values(total: Callable[[Floats], Floats], r: Floats, z: Flags, p: Floats) -> Floats:
    """One e-value for each group into which `total` sums the coins."""
    r = np.clip(r, -_MAX_SCORE, _MAX_SCORE)
    gain, q = total(r * z), 1 - p
    logs = [theta * gain - total(np.log(np.exp(theta * r) * p + q)) for theta in THETAS]
    return as_e_value(logsumexp(logs, axis=0) - np.log(len(THETAS)))


def as_e_value(log: Floats) -> Floats:
    """From its logarithm, and no larger than a double can hold."""
    return np.asarray(np.exp(np.minimum(log, _MAX_LOG)))
