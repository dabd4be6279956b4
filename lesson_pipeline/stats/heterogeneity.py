"""Whether independent estimates have one true value: Cochran's (1954) Q."""

from collections.abc import Callable

import numpy as np
from scipy.special import chdtrc

from lesson_pipeline.stats.estimate import Estimate, Floats, ratio


def q_test_p_value(total: Callable[[Floats], Floats], estimate: Estimate) -> Floats:
    """One p-value for each group into which `total` sums the estimates. It needs two that are defined."""
    weight = np.nan_to_num(ratio(1, estimate.se**2))
    value = np.nan_to_num(estimate.value)
    q = total(weight * value**2) - ratio(total(weight * value) ** 2, total(weight))
    df = total((weight > 0).astype(np.float64)) - 1
    return np.where(df > 0, chdtrc(np.maximum(df, 1), np.maximum(q, 0)), np.nan)
