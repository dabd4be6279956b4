"""The plateau detector: a precision-weighted trend through the recent weekly KPIs.

Weeks are independent experiments, so the slope's error comes from their own errors and not from their scatter. The
weights come from the design errors: an error that depends on how the coins fell would favour weeks that err one way.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from lesson_pipeline.analysis.history import History, Scores
from lesson_pipeline.analysis.holdout import is_effect_shown
from lesson_pipeline.config import Plateau, Settings
from lesson_pipeline.stats.estimate import Floats, Integers
from lesson_pipeline.stats.means import Moments
from lesson_pipeline.stats.regression import weighted_mean, weighted_trend
from lesson_pipeline.tables.estimates import PLATEAU

_EQUIVALENCE_LEVEL = 0.90  # Two one-sided tests at 5%.


def detect_plateau(
    history: History,
    grades: pl.DataFrame,
    kpi: pl.DataFrame,
    context: pl.DataFrame,
    causal: pl.DataFrame,
    settings: Settings,
) -> pl.DataFrame:
    """The `plateau` table."""
    helps = (pl.col("delta") > 0) & is_effect_shown(settings.holdout)
    helped = set(causal.filter(helps).select("week", "metric").iter_rows())
    calendar = context.with_row_index("position").select(
        "week",
        "position",
        pl.col("judge").forward_fill(),
        era=(pl.col("judge_changed") | pl.col("exempt_changed")).cum_sum(),
    )
    return PLATEAU.from_dicts(
        row | {"metric": scores.metric, "no_lesson_helps": (row["week"], scores.metric) not in helped}
        for scores in history.scores(grades)
        for row in _of_metric(
            history, scores, kpi.filter(metric=scores.metric).join(calendar, on="week"), settings.plateau
        )
    )


def read_trend(x: Floats, y: Floats, se: Floats, weight: Floats, era: Integers, settings: Plateau) -> dict[str, Any]:
    """The state, slope and level of one window of weekly estimates.

    A rise counts as `improving` only if it also holds within eras, so that a new judge or a change of the exempt
    lessons is never called progress.
    """
    slope, level = weighted_trend(x, y, se, weight), weighted_mean(y, se, weight)
    (low, high), (level_low, level_high) = slope.interval(), level.interval()
    largest_change = max(map(abs, slope.interval(_EQUIVALENCE_LEVEL))) * settings.window_weeks
    if low > 0:
        state = "improving" if weighted_trend(x, y, se, weight, era).interval()[0] > 0 else "inconclusive"
    elif high < 0:
        state = "declining"
    else:
        state = "plateau" if largest_change <= settings.flat_change else "inconclusive"
    numbers = {"slope": slope.value, "se": slope.se, "ci_low": low, "ci_high": high}
    numbers |= {"level": level.value, "level_ci_low": level_low, "level_ci_high": level_high}
    return {name: float(value) for name, value in numbers.items()} | {
        "state": state,
        "level_differs": bool(level_low > 0 or level_high < 0),
        "spans_change": bool(era.min() != era.max()),
    }


def _of_metric(history: History, scores: Scores, weeks: pl.DataFrame, settings: Plateau) -> Iterator[dict[str, Any]]:
    weeks = weeks.sort("week")
    means = {judge: _weekly_scores(history, scores, judge) for judge in weeks["judge"].unique()}
    state, held = None, 0
    for index, week in enumerate(weeks.iter_rows(named=True)):
        window = weeks.head(index + 1).filter("is_complete").tail(settings.window_weeks)
        basis, used = _one_basis(window.drop_nulls("lesson_delta"), settings)
        row: dict[str, Any] = {
            "week": week["week"],
            "state": "insufficient_data",
            "n_weeks": used.height,
            "basis": basis,
        }
        if used.height >= settings.min_weeks:
            columns = ("position", "lesson_delta", "se", "design_se", "era")
            x, y, se, design_se, era = (used[name].to_numpy() for name in columns)
            row |= read_trend(x.astype(np.float64), y, se, design_se**-2, era, settings)
        held = (held if row["state"] == state else 0) + week["is_complete"]
        state = row["state"]
        stalled = _is_stalled(means[week["judge"]], window["position"].to_numpy(), settings)
        yield row | {"weeks_in_state": held, "reward_stalled": stalled}


def _one_basis(window: pl.DataFrame, settings: Plateau) -> tuple[str | None, pl.DataFrame]:
    """Causal weeks if there are enough, else observational ones if there are enough; never both."""
    choices = [(basis, window.filter(basis=basis)) for basis in ("causal", "observational")]
    enough = [choice for choice in choices if choice[1].height >= settings.min_weeks]
    return next(iter(enough or [choice for choice in choices if choice[1].height]), (None, window))


def _weekly_scores(history: History, scores: Scores, judge: str | None) -> Moments:
    judged = scores.known & history.sessions["judge"].eq_missing(pl.Series([judge], dtype=pl.String)).to_numpy()
    return Moments.of(history.session_totals(judged).weekly, scores.centred[judged]).map(np.ravel)


def _is_stalled(weekly: Moments, positions: Integers, settings: Plateau) -> bool | None:
    positions = positions[weekly.n[positions] >= 2]
    if len(positions) < settings.min_weeks:
        return None
    weeks = weekly.map(lambda sums: sums[positions])
    pooled = np.average(weeks.variance, weights=weeks.n - 1)
    if pooled == 0:
        return bool(weeks.mean[-1] <= weeks.mean[0])
    x = positions.astype(np.float64)
    return not weighted_trend(x, weeks.mean, np.sqrt(pooled / weeks.n), weeks.n).interval()[0] > 0
