"""Sharing out a budget: of withholding among lessons, and of a trial's runs among tasks."""

from bisect import bisect_right

import numpy as np
from numpy.typing import NDArray

from lesson_pipeline.stats.estimate import Floats

EVEN_ROUNDS = 4
EVEN_SHARE = 0.1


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


def share_runs(runs: Floats, sums: Floats, squares: Floats, offset: float) -> NDArray[np.int64]:
    """How many runs each task gets in a trial's next round. A round has as many runs as there are tasks.

    The arrays describe each task's earlier rounds: its number of runs, and the sums of its rewards and their squares.
    Until every task has `EVEN_ROUNDS` runs, the tasks with the fewest get one each. After that, most runs go to the
    tasks whose rewards vary, since a task that always passes or always fails says little about any lesson. Each task
    starts from half a pass and half a fail, so for pass-or-fail rewards its variance is m(1 - m), with
    m = (passes + 1/2) / (runs + 1).

    `offset`, drawn uniformly from [0, 1), rounds the shares to whole runs so that each is right on average.
    """
    tasks = len(runs)
    if runs.min() < EVEN_ROUNDS:
        return np.asarray(runs == runs.min(), dtype=np.int64)
    mean = (sums + 0.5) / (runs + 1)
    variance = (squares + 0.5) / (runs + 1) - mean**2
    shares = EVEN_SHARE / tasks + (1 - EVEN_SHARE) * variance / variance.sum()
    ends = np.floor(tasks * np.cumsum(shares[:-1]) + offset)
    return np.asarray(np.diff(ends, prepend=0, append=tasks), dtype=np.int64)
