"""An upper bound on the mean loss of paired runs that holds whenever it is read.

Each pair runs a task, drawn uniformly with replacement, once with each of two set-ups. For each margin m we bet that
the loss is below m. If it is not, the winnings are a supermartingale, which reaches 1/α with a chance of at most α
(Ville's inequality; Waudby-Smith and Ramdas, 2024). Nothing is assumed but rewards from 0 to 1.
"""

import numpy as np

from lesson_pipeline.stats.estimate import Floats, Integers

STEP = 0.005
UNKNOWN_TASK = -1
"""A pair on this task counts as the worst that could have come."""
_TASK_PRIOR_PAIRS = 6
_LARGEST_STAKE = 0.95
_RESERVE = 0.1
"""Bets are sized for this share more pairs than are planned. Bets that spend all by the last planned pair would leave
nothing to continue with."""
_NOISE_COST = 1.3
"""Measured in simulation. Bets that never change would have 2."""


def loss_bound(task: Integers, loss: Floats, horizon: Integers, n_tasks: int, alpha: float, margin: float) -> float:
    """The least margin that is proved along with all larger ones, among `margin` and the multiples of `STEP`.

    `horizon` is the number of pairs that were planned when each pair was drawn.
    """
    margins = np.union1d(np.round(np.arange(0, 1 + STEP / 2, STEP), 3), margin)
    x, top = _without_task_means(task, loss, n_tasks)
    place = np.arange(len(x))
    variance = (1 + np.cumsum(x**2) - x**2) / (place + 4)
    pace = 2 / (variance * (np.maximum(horizon - place, 1) + _RESERVE * horizon))
    most = _LARGEST_STAKE / np.maximum(top[:, None] - margins, STEP)
    to_go = np.full(len(margins), -np.log(alpha))
    for speed, limit, gain in zip(pace, most, margins - x[:, None], strict=True):
        # A margin that is proved has nothing to go, so it bets no more and stays proved.
        to_go -= np.log1p(np.minimum(np.sqrt(speed * np.maximum(to_go, 0)), limit) * gain)
    still_open = np.flatnonzero((to_go > 0) & (margins < 1))
    return float(margins[still_open[-1] + 1]) if len(still_open) else 0.0


def _without_task_means(task: Integers, loss: Floats, n_tasks: int) -> tuple[Floats, Floats]:
    """Each loss less what earlier pairs expect of its task, plus the mean of that; and the largest it could have been.

    Tasks are drawn uniformly, so the mean is still the loss, however wrong the expectation is.
    """
    sums, counts, expected = np.zeros(n_tasks), np.full(n_tasks, _TASK_PRIOR_PAIRS), np.zeros(n_tasks)
    x, top, mean, least = np.empty(len(loss)), np.empty(len(loss)), 0.0, 0.0
    for place, (one, lost) in enumerate(zip(task.tolist(), loss.tolist(), strict=True)):
        top[place] = x[place] = 1 - least + mean
        if one != UNKNOWN_TASK:
            before = expected[one]
            x[place] = lost - before + mean
            sums[one] += lost
            counts[one] += 1
            expected[one] = sums[one] / counts[one]
            if expected[one] != before:
                mean, least = expected.mean(), expected.min()
    return x, top


def pairs_to_prove(gap: float, variance: float, alpha: float) -> float:
    """About how many pairs prove a margin that lies `gap` above the true loss, in half of all trials."""
    return float(-np.log(alpha) * (_NOISE_COST * variance / gap**2 + 1 / gap))


def bound_to_hope_for(n_pairs: int, variance: float, alpha: float) -> float:
    """The inverse of `pairs_to_prove`: about the median bound, if nothing is lost."""
    a = -np.log(alpha) / max(n_pairs, 1)
    return float(min((a + np.sqrt(a**2 + 4 * a * _NOISE_COST * variance)) / 2, 1.0))
