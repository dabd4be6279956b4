"""When to recommend all-off sessions: where they would answer much sooner than the lessons can one by one."""

import math
from datetime import date
from typing import TypedDict

import numpy as np
import polars as pl

from lesson_pipeline.core.metrics import REWARD
from lesson_pipeline.settings.declarations import Settings
from lesson_pipeline.stats.estimate import Estimate
from lesson_pipeline.weekly.weeks import WEEK

RATE = 0.2
_LEAST_LESSONS = 3
_LEAST_WEEKS = 8
"""A shorter wait for the lessons' own answers is not worth a second experiment."""


class AllOffAdvice(TypedDict):
    """A value for `hook.all_off_rate`, and what it would bring."""

    rate: float
    n_lessons: int
    """The lessons in the holdout whose effect is still open."""
    weeks_to_answer: int
    """Until they could be seen to be worth `holdout.target_delta` together."""
    weeks_one_by_one: int
    """Until the same holds for half of them alone."""


def recommend_all_off(
    sessions: pl.DataFrame, causal: pl.DataFrame, week: date | None, settings: Settings
) -> AllOffAdvice | None:
    """From the tables `sessions` and `holdout_causal`. There is no advice while such sessions are being drawn."""
    if week is None:
        return None
    recent = sessions.filter(pl.col("week") > week - settings.observational.recent_weeks * WEEK, pl.col("week") <= week)
    rewards = recent[REWARD].drop_nulls().to_numpy()
    is_open = pl.col("standing").fill_null("unsure").is_in(["unsure", "early_sign"]) & (pl.col("weeks_to_answer") > 0)
    waits = causal.filter(is_open, week=week, metric=REWARD)["weeks_to_answer"].to_numpy()
    if (recent["all_off_rate"] > 0).any() or len(waits) < _LEAST_LESSONS or len(rewards) < settings.kpi.min_sessions:
        return None
    error = np.asarray(rewards.std(ddof=1) / math.sqrt(RATE * (1 - RATE)))
    detectable_by_one = Estimate(error, error, np.asarray(np.inf)).detectable(settings.holdout.power)
    needed = max(float(detectable_by_one / settings.holdout.target_delta) ** 2, settings.holdout.min_withheld / RATE)
    together = math.ceil(needed / (len(rewards) / recent["week"].n_unique()))
    one_by_one = math.ceil(np.median(waits))
    if one_by_one < max(2 * together, _LEAST_WEEKS):
        return None
    return AllOffAdvice(rate=RATE, n_lessons=len(waits), weeks_to_answer=together, weeks_one_by_one=one_by_one)
