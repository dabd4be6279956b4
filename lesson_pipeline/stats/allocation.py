"""Sharing out a budget of withholding among lessons."""

from bisect import bisect_right

import numpy as np

from lesson_pipeline.stats.estimate import Floats


def share_out(priority: Floats, volume: Floats, budget: float, lowest: float, highest: float) -> Floats:
    """Rates in proportion to `priority`, kept within their limits, for which Σ rate × volume is at most `budget`.

    A priority of 0 gets the lowest rate. So does everything, if even that is over the budget.
    """

    def rates(scale: float) -> Floats:
        return np.asarray(np.clip(scale * priority, lowest, highest))

    def excess(scale: float) -> float:
        return float(rates(scale) @ volume - budget)

    # The excess grows in a straight line between the scales at which some rate meets one of its limits.
    bends = np.unique(np.r_[0.0, lowest / priority[priority > 0], highest / priority[priority > 0]])
    first_over = bisect_right(bends, 0.0, key=excess)
    around = bends[max(first_over - 1, 0) : first_over + 1]
    return rates(float(np.interp(0.0, [excess(scale) for scale in around], around)))
