"""Sharing out a budget of withholding."""

import numpy as np
from scipy.optimize import brentq

from lesson_pipeline.stats.estimate import Floats


def share_out(priority: Floats, volume: Floats, budget: float, lowest: float, highest: float) -> Floats:
    """Rates in proportion to `priority`, kept within their limits, for which Σ rate × volume is at most `budget`.

    A priority of 0 gets the lowest rate. So does everything, if even that is over the budget.
    """

    def rates(scale: float) -> Floats:
        return np.asarray(np.clip(scale * priority, lowest, highest))

    def excess(scale: float) -> float:
        return float(rates(scale) @ volume - budget)

    if not (priority > 0).any():
        return rates(0.0)
    enough = highest / priority[priority > 0].min()
    if excess(enough) <= 0:
        return rates(enough)
    return rates(0.0 if excess(0.0) >= 0 else brentq(excess, 0.0, enough))
