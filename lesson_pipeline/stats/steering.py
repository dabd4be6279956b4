"""Where a lesson probably matters: a model that chooses a trial's tasks, and bets on its coins.

A task's pass rate is one of seven levels. A lesson either leaves it alone, or splits it into two levels that lie more
than a quarter apart. The model can cost power, but never validity: each bet is fixed before its coin is seen, and has
a mean of at most 1 unless the lesson moves that task's mean in the direction of the bet. That holds for any reward
from 0 to 1. The first axis of every result is the direction: helps, and then hurts.
"""

from dataclasses import dataclass

import numpy as np

from lesson_pipeline.stats.by_task import ALONE, Flips, earlier_sums, mean_over_tasks
from lesson_pipeline.stats.estimate import Floats, Integers

LEVELS = np.array([0.02, 0.15, 0.32, 0.5, 0.68, 0.85, 0.98])
LEVEL_PRIOR = np.array([0.3, 0.08, 0.08, 0.08, 0.08, 0.08, 0.3])
HERE_PRIOR = 0.1
"""The share of tasks on which a lesson matters, if it matters at all."""
PRIOR_ODDS = np.array([0.15, 0.05]) / 0.8
"""That a lesson helps, and that it hurts, against that it does neither."""

_GAP = LEVELS[:, None] - LEVELS
_SPLITS = (_GAP > 0.25) / (_GAP > 0.25).sum()
_LOG_CHANCES = np.log([LEVELS, 1 - LEVELS]).T
_LEAST_LOG = -300.0  # Two such likelihoods still have a product above 0.
_BLOCK = 4096  # Flips at a time, so that a large trial needs little memory.


@dataclass(frozen=True)
class Beliefs:
    """What the runs so far say of each lesson."""

    effect: Floats
    """By direction, lesson and task: the size to expect, if the lesson acts in that direction at all."""
    active: Floats
    """By direction and lesson: the chance that it does."""

    @property
    def worth(self) -> Floats:
        """What each lesson is expected to add to the mean reward."""
        helps, hurts = self.active * mean_over_tasks(self.effect)
        return np.asarray(helps - hurts)


def beliefs(counts: Floats) -> Beliefs:
    """From `passes_and_failures`."""
    log_ratio, effect, _ = (part.reshape(2, *counts.shape[1:]) for part in _posterior(counts.reshape(4, -1)))
    log_odds = np.log(PRIOR_ODDS)[:, None] + log_ratio.sum(axis=-1)
    return Beliefs(effect, np.exp(log_odds - np.logaddexp(0, np.logaddexp(*log_odds))))


def passes_and_failures(flips: Flips, y: Floats) -> Floats:
    """Four grids: the passes and the failures with each lesson, and those without it. `y` has one value a run."""
    passes, runs = flips.by_arm(y[flips.run]), flips.by_arm()
    return np.array([passes[0], runs[0] - passes[0], passes[1], runs[1] - passes[1]])


def log_winnings(flips: Flips, y: Floats, partner: Integers) -> Floats:
    """By direction, lesson and task, the logarithm of the product of the bets. Its sum over tasks is an e-process.

    See `by_task.surprises` for the partners.
    """
    value, z = y[flips.run], flips.kept
    counts = earlier_sums(np.column_stack([value * z, (1 - value) * z, value * ~z, (1 - value) * ~z]), flips.cell)
    blocks = [_posterior(counts[start : start + _BLOCK].T)[1:] for start in range(0, len(z) + 1, _BLOCK)]
    effect, centre = np.concatenate(blocks, axis=-1)
    spread = centre * (1 - centre)
    # The centre is further than half the effect from 0 and from 1, so neither kind of bet can lose all.
    gain = effect / spread * (value - centre) * (z - flips.chance) / (2 * np.maximum(flips.chance, 1 - flips.chance))
    if (is_paired := partner[flips.run] != ALONE).any():
        difference = np.nan_to_num(y - y[partner])[flips.run] * (2 * z - 1)
        gain = np.where(is_paired, effect / (2 * spread + effect**2 / 2) * difference, gain)
    return np.array([flips.by_task(np.log1p(gain[0])), flips.by_task(np.log1p(-gain[1]))])


def _posterior(counts: Floats) -> tuple[Floats, Floats, Floats]:
    """For each column of counts, by direction: the log of the Bayes factor, the effect, and the task's level."""
    with_it, without = (_likelihoods(arm) for arm in (counts[:2], counts[2:]))
    alike = with_it * without
    unsplit = (1 - HERE_PRIOR) * LEVEL_PRIOR @ alike
    level = (1 - HERE_PRIOR) * (LEVEL_PRIOR * LEVELS) @ alike
    parts = []
    for high, low in ((with_it, without), (without, with_it)):
        by_high = high * (HERE_PRIOR * _SPLITS @ low)
        size = (high * (HERE_PRIOR * _SPLITS * _GAP @ low)).sum(axis=0)
        total = unsplit + by_high.sum(axis=0)
        log_ratio = np.log(total) - np.log(unsplit / (1 - HERE_PRIOR))
        parts.append((log_ratio, size / total, (level + LEVELS @ by_high - size / 2) / total))
    log_ratios, effects, centres = map(np.array, zip(*parts, strict=True))
    return log_ratios, effects, centres


def _likelihoods(passes_and_failures: Floats) -> Floats:
    logs = _LOG_CHANCES @ passes_and_failures
    return np.asarray(np.exp(np.maximum(logs - logs.max(axis=0), _LEAST_LOG)))
