"""False discovery control over one family of tests. Undefined elements are not part of the family.

Benjamini and Hochberg (1995) for p-values, which assumes independent or positively dependent tests; Wang and
Ramdas (2022) for e-values, which assumes nothing about their dependence.
"""

import numpy as np

from lesson_pipeline.stats.estimate import Flags, Floats


def q_values(p: Floats) -> Floats:
    """The smallest false discovery rate at which each test is rejected."""
    order = np.argsort(p)[: np.count_nonzero(~np.isnan(p))]
    scaled = p[order] * len(order) / np.arange(1, len(order) + 1)
    q = np.full(len(p), np.nan)
    q[order] = np.minimum.accumulate(scaled[::-1])[::-1]
    return q


def e_bh(e: Floats, level: float) -> Flags:
    """The k largest of m e-values, for the largest k at which the k-th is at least m / (level × k)."""
    return q_values(1 / np.maximum(e, np.finfo(np.float64).tiny ** 0.5)) <= level
