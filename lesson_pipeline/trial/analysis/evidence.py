"""How sure it is that each coin makes one metric better, and worse. It may be read after every run."""

from dataclasses import dataclass

from lesson_pipeline.stats import by_task
from lesson_pipeline.stats.estimate import Floats
from lesson_pipeline.stats.evalues import as_e_value
from lesson_pipeline.trial.analysis.estimates import Measured
from lesson_pipeline.trial.analysis.run_table import RunTable
from lesson_pipeline.trial.designs.design import Compare

_POOLED_SHARE = 0.25
"""Of the e-value, for an effect that is spread over all tasks. The rest is for one on a few tasks."""


@dataclass(frozen=True)
class Evidence:
    """E-values. The first axis is: helps, and harms."""

    overall: Floats
    """By coin."""
    by_task: Floats
    """By coin and task."""


def weigh(table: RunTable, measured: Measured) -> Evidence:
    flips, metric = measured.flips, measured.metric
    r = metric.direction * by_task.surprises(
        measured.values, table.task, table.partner, is_relative=metric.kind == "amount"
    )
    tasks = by_task.log_mean(by_task.log_products(flips, r, by_task.TASK_THETAS), axis=1)
    pooled = as_e_value(by_task.log_mean(by_task.log_products(flips, r, by_task.POOLED_THETAS).sum(axis=-1), axis=1))
    share = 1.0 if isinstance(table.design, Compare) else _POOLED_SHARE
    return Evidence(share * pooled + (1 - share) * as_e_value(by_task.log_on_some_tasks(tasks)), as_e_value(tasks))
