"""How sure it is that each coin makes one metric better somewhere, and worse. It may be read after every run.

An e-value is a weighted mean of several tests, so that it is nearly as quick as the one that suits the effect.
"""

from dataclasses import dataclass

import numpy as np

from lesson_pipeline.stats import by_task
from lesson_pipeline.stats.estimate import Floats, Integers
from lesson_pipeline.stats.evalues import as_e_value
from lesson_pipeline.stats.steering import log_winnings
from lesson_pipeline.trial.analysis.estimates import Measured
from lesson_pipeline.trial.analysis.run_table import RunTable

MODEL_SHARE = 0.7
"""Of a score's e-value, for the bets of the model that steers. They suit large effects on a few tasks."""
_SOME_TASKS, _ALL_TASKS, _ACROSS_TASKS = 0.5, 0.35, 0.15
"""Of the rest, and of an amount's. These tests adapt to any spread. The last needs no task to be run twice."""


@dataclass(frozen=True)
class Evidence:
    """E-values. The first axis is: helps, and harms."""

    overall: Floats
    """By coin."""
    by_task: Floats
    """By coin and task."""


def weigh(table: RunTable, measured: Measured) -> Evidence:
    flips, metric, y = measured.flips, measured.metric, measured.values
    is_amount = metric.kind == "amount"
    # A lesson may well harm a task that lacks the paths it names. That says nothing about today's project.
    counts = np.array([np.ones_like(table.lacking), ~table.lacking])

    def log_products(task: Integers, thetas: tuple[float, ...]) -> Floats:
        surprise = metric.direction * by_task.surprises(y, task, table.partner, is_relative=is_amount)
        return np.asarray(by_task.log_products(flips, surprise, thetas) * counts[:, None])

    def pooled(task: Integers) -> Floats:
        return as_e_value(by_task.log_mean(log_products(task, by_task.POOLED_THETAS).sum(axis=-1), axis=1))

    tasks = by_task.log_mean(log_products(table.task, by_task.TASK_THETAS), axis=1)
    e = _SOME_TASKS * as_e_value(by_task.log_on_some_tasks(tasks)) + _ALL_TASKS * pooled(table.task)
    e += _ACROSS_TASKS * pooled(np.zeros_like(table.task))
    if not is_amount:
        winnings = log_winnings(flips, np.clip(y if metric.direction > 0 else 1 - y, 0, 1), table.partner) * counts
        e = MODEL_SHARE * as_e_value(winnings.sum(axis=-1)) + (1 - MODEL_SHARE) * e
    return Evidence(e, as_e_value(tasks))
