"""What only a trial has: each lesson's effect on each task, and what to expect on other tasks like them."""

from functools import partial

import numpy as np
import polars as pl

from lesson_pipeline.settings.declarations import Settings
from lesson_pipeline.stats.estimate import Floats, ratio
from lesson_pipeline.stats.multiplicity import e_bh
from lesson_pipeline.stats.tasks import for_new_tasks
from lesson_pipeline.weekly.analysis.estimates.arms import TaskArms
from lesson_pipeline.weekly.analysis.estimates.baseline import Noises
from lesson_pipeline.weekly.analysis.estimates.estimator import Estimator
from lesson_pipeline.weekly.analysis.history import History, each_family
from lesson_pipeline.weekly.analysis.scores import Scores
from lesson_pipeline.weekly.analysis.standing import with_standing
from lesson_pipeline.weekly.tables.estimates import HOLDOUT_BY_TASK
from lesson_pipeline.weekly.tables.linked import UNKNOWN

_TEXT = ("week", "metric", "lesson", "version")
_TAIL = 0.025


def estimate_tasks(
    history: History, metrics: Noises, by_version: pl.DataFrame, health: pl.DataFrame, settings: Settings
) -> pl.DataFrame:
    """The `holdout_by_task` table. Tasks are named only for a text that is decisive, by e-BH over its own tasks."""
    if not history.is_trial:
        return HOLDOUT_BY_TASK.empty()
    rows = pl.concat(_of_metric(scores) for scores, _ in metrics).join(
        by_version.select(*_TEXT, matters="is_decisive"), on=_TEXT, maintain_order="left"
    )
    # Each direction is selected apart, or a few tasks where it helps would lower the bar for one where it "hurts".
    select, delta = partial(e_bh, level=settings.holdout.e_level), pl.col("delta").fill_nan(0)
    rises, falls = (
        each_family(select, rows, pl.when(moves).then("e_value").otherwise(0.0), *_TEXT)
        for moves in (delta > 0, delta < 0)
    )
    rows = rows.with_columns(is_decisive=pl.col("matters") & (rises | falls))
    return HOLDOUT_BY_TASK.conform(with_standing(rows, health, settings, by_version))


def beyond_these_tasks(estimator: Estimator) -> dict[str, Floats]:
    """The interval with the tasks as the sample. It is never narrower than the one for these very tasks."""
    if not isinstance(estimator.arms, TaskArms):
        none = np.zeros(estimator.is_scored.shape)
        return {"n_tasks": none, "new_tasks_low": none * np.nan, "new_tasks_high": none * np.nan}
    effects = (estimator.kept.mean - estimator.withheld.mean) / estimator.scored(estimator.wald.uptake)[..., None]
    (low, high), (own_low, own_high) = for_new_tasks(effects).interval(), estimator.effect.interval()
    # A few tasks may agree by chance. This is the effect if it is absent from as many others as could have been missed.
    diluted = estimator.effect.value * _TAIL ** ratio(1, estimator.arms.n_tasks)
    low, high = estimator.within_scale(np.min([low, own_low, diluted], 0), np.max([high, own_high, diluted], 0))
    return {"n_tasks": estimator.arms.n_tasks, "new_tasks_low": low, "new_tasks_high": high}


def _of_metric(scores: Scores) -> pl.DataFrame:
    versions, tasks = scores.history.versions, scores.history.codes("task")[1].fill_null(UNKNOWN)
    coins = versions.coins.where(scores.known[versions.coins.pairs.session])
    arms = TaskArms(scores, coins)
    n_kept, n_withheld = arms.within_tasks.sums()
    mean_with, mean_without = arms.within_tasks.means(scores.values[coins.pairs.session])
    text, task = np.divmod(np.arange(n_kept.shape[1]), len(tasks))
    columns = {
        **versions.names[text].to_dict(),
        "task": tasks.gather(task),
        "n_kept": n_kept,
        "n_withheld": n_withheld,
        "mean_with": mean_with,
        "delta": mean_with - mean_without,
        "e_value": arms.task_e_values().reshape(n_kept.shape),
    }
    return scores.rows((n_kept + n_withheld > 0) & versions.is_latest[:, text], columns)
