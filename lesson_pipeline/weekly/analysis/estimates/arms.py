"""The two arms of some coins, as running sums from which their contrasts follow. Every grid is weeks by columns."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import logsumexp

from lesson_pipeline.stats import tasks
from lesson_pipeline.stats.estimate import Flags, Floats, ratio
from lesson_pipeline.stats.evalues import as_e_value, e_values
from lesson_pipeline.stats.means import Moments
from lesson_pipeline.stats.wald import Arm, Wald, wald_ratio
from lesson_pipeline.weekly.analysis.history import Coins
from lesson_pipeline.weekly.analysis.scores import Scores

_POOLED_SHARE = 0.25
"""Of a trial's e-value, for an effect that is spread over all tasks. The rest is for one on a few tasks."""


class Arms:
    """Running sums over some coins, the kept arm's apart from the withheld arm's."""

    def __init__(self, scores: Scores, coins: Coins) -> None:
        self._scores, self._coins, size = scores, coins, coins.pairs.size
        self._total = scores.history.totals(coins.by_arm)
        self._sides: tuple[Callable[[Floats], Floats], ...] = (lambda sums: sums[:, :size], lambda sums: sums[:, size:])
        # Weighting by P(the other arm) balances the arms as 1 / P(own arm) does, but no rare flip can dominate.
        self._overlap = np.abs(coins.surprise)

    def sums(self, values: NDArray[Any] | None = None) -> list[Floats]:
        """Of one value for each coin. With none, the counts."""
        sums = self._total(values)
        return [side(sums) for side in self._sides]

    def means(self, values: NDArray[Any], weight: Floats | None = None) -> list[Floats]:
        """With the estimator's weights, unless others are given."""
        weight = self._overlap if weight is None else weight
        return list(map(ratio, self.sums(weight * values), self.sums(weight)))

    def overall_mean(self, values: Floats) -> Floats:
        """Of both arms together."""
        total = self._scores.history.totals(self._coins.pairs)
        return ratio(total(values), total())

    def of(self, y: Floats) -> list[Arm]:
        """What the Wald ratio needs."""
        both = Arm.of(self._total, self._overlap, y, self._coins.delivered)
        return [both.map(side) for side in self._sides]

    def wald(self, kept: Arm, withheld: Arm) -> Wald:
        """The effect of delivery, from those sums."""
        return wald_ratio(kept, withheld)

    def effect_on(self, y: Floats) -> Wald:
        """Both steps at once."""
        return self.wald(*self.of(y))

    def has_few_repeats(self) -> Flags:
        """Where a trial has run too few of its tasks both with and without the lesson."""
        return np.asarray(False)

    def e_values(self, y: Floats, wanted: Flags | None = None) -> Floats:
        """Of all columns, or of the `wanted` ones, while the others get 1.

        Each score is standardised by both arms of its column up to its own week's end, which no coin can move.
        """
        some = np.ones(len(y), dtype=bool) if wanted is None else wanted[self._coins.pairs.column]
        coins, y = self._coins.where(some), y[some]
        total = self._scores.history.totals(coins.pairs)
        so_far = Moments.of(total, y)
        mean, scale = (np.nan_to_num(grid).ravel() for grid in (so_far.mean, ratio(1, np.sqrt(so_far.variance))))
        r = (y - mean[total.cell]) * scale[total.cell]
        return e_values(total, r, coins.kept, 1 - coins.epsilon)


class TaskArms(Arms):
    """A trial's arms, which are compared within each task. Every task counts the same."""

    def __init__(self, scores: Scores, coins: Coins) -> None:
        super().__init__(scores, coins)
        task, names = scores.history.codes("task")
        self._shape = (len(scores.history.weeks), coins.pairs.size, len(names))
        column = coins.pairs.column * len(names) + task[coins.pairs.session]
        self._by_task = coins.regroup(column, coins.pairs.size * len(names))
        self.within_tasks = Arms(scores, self._by_task)
        """With a column for each task of each of these columns."""

    def apart(self, grid: NDArray[Any]) -> Floats:
        """A grid of `within_tasks` as weeks by columns by tasks."""
        return grid.reshape(self._shape)

    def means(self, values: NDArray[Any], weight: Floats | None = None) -> list[Floats]:
        """Over the tasks that have both arms."""
        kept, withheld = map(self.apart, self.within_tasks.means(values, weight))
        return [tasks.mean_over_tasks(np.where(np.isnan(kept + withheld), np.nan, arm)) for arm in (kept, withheld)]

    def overall_mean(self, values: Floats) -> Floats:
        return tasks.mean_over_tasks(self.apart(self.within_tasks.overall_mean(values)))

    def of(self, y: Floats) -> list[Arm]:
        return [arm.map(self.apart) for arm in self.within_tasks.of(y)]

    def wald(self, kept: Arm, withheld: Arm) -> Wald:
        return tasks.stratified_wald_ratio(kept, withheld)

    @cached_property
    def n_tasks(self) -> Floats:
        """The tasks that have both arms."""
        return np.asarray(self.apart(np.minimum(*self.within_tasks.sums()) > 0).sum(axis=-1))

    def has_few_repeats(self) -> Flags:
        return np.asarray(2 * self.n_tasks < self.apart(np.maximum(*self.within_tasks.sums()) > 0).sum(axis=-1))

    def e_values(self, y: Floats, wanted: Flags | None = None) -> Floats:
        """The mixture over tasks, with a share for the pooled test. Two whole set-ups get the pooled test alone.

        They need neither y nor a choice of columns: each run is set against its task's earlier runs.
        """
        coins, history = self._coins, self._scores.history
        pooled = e_values(history.totals(coins.pairs), self._surprises, coins.kept, 1 - coins.epsilon)
        if history.is_comparison:
            return pooled
        return _POOLED_SHARE * pooled + (1 - _POOLED_SHARE) * tasks.mixture_e_values(self._log_evidence)

    def task_e_values(self) -> Floats:
        """By week, column and task: the evidence of any effect on that task."""
        return as_e_value(logsumexp(self._log_evidence, axis=0) - np.log(2))

    @cached_property
    def _surprises(self) -> Floats:
        scores, of_runs = self._scores, np.zeros(len(self._scores.values))
        task = scores.history.codes("task")[0][scores.known]
        of_runs[scores.known] = tasks.surprises(scores.values[scores.known], task, is_relative=scores.is_amount)
        return of_runs[self._coins.pairs.session]

    @cached_property
    def _log_evidence(self) -> Floats:
        coins, total = self._coins, self._scores.history.totals(self._by_task.pairs)
        return tasks.log_task_evidence(
            lambda values: self.apart(total(values)), self._surprises, coins.kept, 1 - coins.epsilon
        )


def arms_of(scores: Scores, coins: Coins) -> Arms:
    """Those that suit the history."""
    return TaskArms(scores, coins) if scores.history.is_trial else Arms(scores, coins)
