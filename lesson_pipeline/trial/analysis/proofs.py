"""What the pairs of one proof show. They count in the order of their numbers, and none is ever dropped."""

from dataclasses import dataclass
from functools import cached_property
from math import isnan

import numpy as np

from lesson_pipeline.catalog.ids import COMPARISON
from lesson_pipeline.core.metrics import REWARD
from lesson_pipeline.stats.by_task import mean_over_tasks
from lesson_pipeline.stats.estimate import Floats, Integers, ratio
from lesson_pipeline.stats.loss_bound import UNKNOWN_TASK, loss_bound, pairs_to_prove
from lesson_pipeline.trial.analysis.findings import Bound
from lesson_pipeline.trial.analysis.holds import beliefs_about
from lesson_pipeline.trial.analysis.run_table import RunTable
from lesson_pipeline.trial.design import Compare, Slim
from lesson_pipeline.trial.ledger.entries import Draw, Ledger, Proof

ALPHA = 0.05
USUAL_VARIANCE = 0.18
"""Of the difference within a pair, in a pass-or-fail suite of which a third of the tasks can go either way."""
_LEAST_PAIRS = 30
_HOPELESS_SHARE = 0.7
"""A loss of this share of the margin takes about ten times the pairs that no loss takes."""


def alpha_of_attempt(attempt: int) -> float:
    """For the cuts that are tried one after another, from 1. They add up to `ALPHA`."""
    return (0.04, 0.007)[attempt - 1] if attempt < 3 else 0.003 / ((attempt - 2) * (attempt - 1))


def is_after(draw: Draw) -> bool:
    """Whether a run of a pair has the new set-up: today's lessons in a comparison, or the cut."""
    return draw.coins[COMPARISON] if COMPARISON in draw.coins else not all(draw.coins.values())


@dataclass(frozen=True)
class Pairs:
    """The arrays end before the first pair that is unfinished. A later one may have finished because it was quick."""

    design: Compare | Slim
    proof: Proof
    n_drawn: int
    n_planned: int
    task: Integers
    rewards: Floats
    """Before, and after; NaN where there is none."""
    horizon: Integers

    @cached_property
    def loss(self) -> Floats:
        """A missing reward counts against the change."""
        return np.asarray(np.nan_to_num(self.rewards[0], nan=1.0) - np.nan_to_num(self.rewards[1]))

    @cached_property
    def loss_at_most(self) -> float | None:
        if not len(self.task):
            return None
        n_tasks = len(self.design.subject.tasks)
        return loss_bound(self.task, self.loss, self.horizon, n_tasks, self.proof.alpha, self.design.margin)

    @property
    def is_within_margin(self) -> bool:
        return self.loss_at_most is not None and self.loss_at_most <= self.design.margin

    @property
    def is_hopeless(self) -> bool:
        """More pairs are unlikely to prove the margin. Giving up is always valid."""
        n, margin = len(self.loss), self.design.margin
        if n < _LEAST_PAIRS or self.is_within_margin:
            return False
        mean, error = self.loss.mean(), self.loss.std() / np.sqrt(n)
        is_clear = mean > max(_HOPELESS_SHARE * margin, error)
        return bool(mean - 2 * error > margin or (n >= self.n_planned and is_clear))

    @property
    def variance(self) -> float:
        """Of the difference within a pair."""
        return (USUAL_VARIANCE + float((self.loss**2).sum())) / (len(self.loss) + 1)

    @property
    def more_needed(self) -> int:
        """About how many more pairs would prove the margin."""
        n, margin = len(self.loss), self.design.margin
        gap = margin - min(max(float(self.loss.sum()) / (n + _LEAST_PAIRS), 0), _HOPELESS_SHARE * margin)
        return round(max(runs_to_prove(gap, self.variance, self.proof.alpha) / 2 - n, n / 2))

    def total_by_task(self, values: Floats) -> Floats:
        """Sums of one value for each pair."""
        known = self.task != UNKNOWN_TASK
        return np.bincount(self.task[known], values[known], len(self.design.subject.tasks)).astype(np.float64)

    def bound(self, is_trusted: bool) -> Bound:
        before, after = (
            float(
                mean_over_tasks(
                    ratio(self.total_by_task(np.nan_to_num(side)), self.total_by_task(~np.isnan(side) * 1.0))
                )
            )
            for side in self.rewards
        )
        lost, n = self.total_by_task(self.loss), self.total_by_task(np.ones(len(self.loss)))
        losers = sorted(np.flatnonzero(lost > 0), key=lambda task: -(lost[task] ** 2) / n[task])
        return Bound(
            loss_at_most=self.loss_at_most if is_trusted else None,
            margin=self.design.margin,
            is_within_margin=is_trusted and self.is_within_margin,
            alpha=self.proof.alpha,
            n_pairs=len(self.task),
            n_pairs_planned=self.n_planned,
            score_before=None if isnan(before) else before,
            score_after=None if isnan(after) else after,
            lost_on=tuple((self.design.subject.tasks[task].id, float(lost[task] / n[task])) for task in losers),
        )


def pairs_of(ledger: Ledger, design: Compare | Slim, proof: Proof) -> Pairs:
    scored = [run for run in ledger.runs if run.draw.proof == proof.first_run and run.draw.pair is not None]
    waiting = [draw for draw in ledger.unscored if draw.proof == proof.first_run and draw.pair is not None]
    draws = {draw.pair or 0: draw for draw in (*waiting, *(run.draw for run in scored))}
    n_drawn = max(draws, default=-1) + 1
    places = {task.id: place for place, task in enumerate(design.subject.tasks)}
    task, horizon = np.full(n_drawn, UNKNOWN_TASK), np.full(n_drawn, proof.n_pairs)
    rewards = np.full((2, n_drawn), np.nan)
    for pair, draw in draws.items():
        task[pair], horizon[pair] = places[draw.task], draw.horizon or proof.n_pairs
    for run in scored:
        rewards[int(is_after(run.draw)), run.draw.pair] = run.scores.get(REWARD, np.nan)
    end = min((draw.pair or 0 for draw in waiting), default=n_drawn)
    n_planned = int(horizon[-1]) if n_drawn else proof.n_pairs
    return Pairs(design, proof, n_drawn, n_planned, task[:end], rewards[:, :end], horizon[:end])


def runs_to_prove(gap: float, variance: float, alpha: float) -> float:
    """The runs that prove a margin `gap` above the true loss in most trials, and not only in half."""
    return 2 * 1.5 * pairs_to_prove(max(gap, 0.001), variance, alpha)


def pair_variance(table: RunTable) -> float:
    """What to expect of the difference within a pair, from how much each task's rewards have varied.

    The part that the coins explain is left out, since both runs of a pair have the lessons that matter.
    """
    y = table.values(REWARD)
    task, y = table.task[~np.isnan(y)], y[~np.isnan(y)]
    n, total, squares = (np.bincount(task, values, len(table.tasks)) for values in (None, y, y**2))
    variances = ratio(squares - ratio(total**2, n), n - 1)
    if (n > 1).sum() < len(table.tasks) / 2 or len(y) < 2 * _LEAST_PAIRS:
        return USUAL_VARIANCE
    found = beliefs_about(table)
    explained = (found.active[..., None] * found.effect**2 / 4).sum(axis=(0, 1))
    return 2 * float(np.nanmean(np.maximum(variances - explained, 0)))
