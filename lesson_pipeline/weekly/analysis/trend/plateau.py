"""The plateau detector: a precision-weighted trend through the recent weekly KPIs.

Weeks are independent experiments, so the slope's error comes from their own errors and not from their scatter. The
weights come from the design errors: an error that depends on how the coins fell would favour weeks that err one way.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from lesson_pipeline.core.metrics import REWARD
from lesson_pipeline.settings.declarations import Plateau, Settings
from lesson_pipeline.stats.estimate import Estimate, Floats, Integers
from lesson_pipeline.stats.means import Moments
from lesson_pipeline.stats.regression import weighted_mean, weighted_trend
from lesson_pipeline.stats.sequences import within_errors
from lesson_pipeline.weekly.analysis.history import History
from lesson_pipeline.weekly.analysis.scores import Scores, each_metric
from lesson_pipeline.weekly.analysis.trend.departures import Departures
from lesson_pipeline.weekly.analysis.trend.kpi import Pooling
from lesson_pipeline.weekly.tables.estimates import PLATEAU

_EQUIVALENCE_LEVEL = 0.90  # Two one-sided tests at 5%.


def detect_plateau(
    history: History,
    adjusted: pl.DataFrame,
    kpi: pl.DataFrame,
    context: pl.DataFrame,
    by_version: pl.DataFrame,
    settings: Settings,
) -> pl.DataFrame:
    """The `plateau` table. The metrics other than the reward are one family of tests."""
    calendar = context.with_row_index("position").select(
        "week",
        "position",
        pl.col("judge").forward_fill(),
        era=(pl.col("judge_changed") | pl.col("exempt_changed")).cum_sum(),
    )
    n_tests = pl.when(metric=REWARD).then(1).otherwise(pl.len().over("week") - 1)
    weeks = kpi.with_columns(n_tests=n_tests).join(calendar, on="week").sort("week")
    pooling, departures, rows = Pooling.of(history), Departures(history, settings), []
    for scores in each_metric(history, adjusted, settings):
        name = scores.metric.name
        helped = set(
            by_version.filter(pl.col("delta") * scores.metric.direction > 0, standing="strong", metric=name)["week"]
        )
        for row in _of_metric(scores, pooling, departures, weeks.filter(metric=name), settings):
            rows.append(row | {"metric": name, "no_lesson_helps": row["week"] not in helped})
    return PLATEAU.from_dicts(rows)


def read_trend(
    x: Floats,
    y: Floats,
    se: Floats,
    weight: Floats,
    era: Integers,
    settings: Plateau,
    direction: int = 1,
    n_tests: int = 1,
) -> dict[str, Any]:
    """The state and slope of one window of weekly estimates.

    A gain counts as `improving` only if it also holds within eras, so that a new judge or a change of the exempt
    lessons is never called progress.
    """

    def gain(slope: Estimate) -> tuple[Floats, Floats]:
        return within_errors(replace(slope, value=direction * slope.value), settings.bound_errors, n_tests)

    slope = weighted_trend(x, y, se, weight)
    least, most = gain(slope)
    largest_change = max(map(abs, slope.interval(_EQUIVALENCE_LEVEL))) * settings.window_weeks
    if least > 0:
        state = "improving" if gain(weighted_trend(x, y, se, weight, era))[0] > 0 else "inconclusive"
    elif most < 0:
        state = "declining"
    else:
        state = "plateau" if largest_change <= settings.flat_change else "inconclusive"
    numbers = zip(
        ("slope", "se", "ci_low", "ci_high"), map(float, (slope.value, slope.se, *slope.interval())), strict=True
    )
    return dict(numbers) | {"state": state, "spans_change": bool(era.min() != era.max())}


def _of_metric(
    scores: Scores, pooling: Pooling, departures: Departures, weeks: pl.DataFrame, settings: Settings
) -> Iterator[dict[str, Any]]:
    means = {judge: _weekly_scores(scores.history, scores, judge) for judge in weeks["judge"].unique()}
    limits, state, held = settings.plateau, None, 0
    for index, week in enumerate(weeks.iter_rows(named=True)):
        window = weeks.head(index + 1).filter("is_complete").tail(limits.window_weeks)
        basis, used = _one_basis(window.drop_nulls("lesson_delta"), limits)
        trend = _trend(scores, used, week, settings)
        if basis and _leans_worse(trend, scores):
            positions = used["position"].to_numpy()
            departed = departures.lessons(positions[0], positions[-1], basis)
            if departed.any():
                others = used.with_columns(departures.kpi_without(departed, scores, positions))
                trend = _trend(scores, others.filter(basis=basis).drop_nulls("lesson_delta"), week, settings)
                trend["departed_lessons"] = scores.history.lessons["lesson"].filter(departed).to_list()
        held = (held if trend["state"] == state else 0) + week["is_complete"]
        state = trend["state"]
        yield {
            "week": week["week"],
            "departed_lessons": [],
            **trend,
            # Until a week has ended, the level is that of the sessions so far.
            **_level_of(scores, pooling, window if window.height else weeks[index], week["n_tests"], settings),
            "weeks_in_state": held,
            "reward_stalled": _is_stalled(means[week["judge"]], window["position"].to_numpy(), limits),
        }


def _trend(scores: Scores, used: pl.DataFrame, week: dict[str, Any], settings: Settings) -> dict[str, Any]:
    limits = settings.plateau
    if used.height < limits.min_weeks:
        return {"state": "insufficient_data", "n_weeks": used.height}
    x, y, se, design_se, era = (
        used[name].to_numpy() for name in ("position", "lesson_delta", "se", "design_se", "era")
    )
    if scores.is_amount:
        flat_change = settings.amounts.max_worsening * scores.size[week["position"], 0]
        limits = limits.model_copy(update={"flat_change": flat_change})
    points = (x.astype(np.float64), y, se, design_se**-2, era)
    return read_trend(*points, limits, scores.metric.direction, week["n_tests"]) | {"n_weeks": used.height}


def _leans_worse(trend: dict[str, Any], scores: Scores) -> bool:
    """It is declining, or shows an early sign of that."""
    return "slope" in trend and max(scores.metric.direction * trend[end] for end in ("ci_low", "ci_high")) < 0


def _level_of(
    scores: Scores, pooling: Pooling, window: pl.DataFrame, n_tests: int, settings: Settings
) -> dict[str, Any]:
    """The level and its `basis`. Unlike a trend, it needs no more than one week."""
    basis, used = _one_basis(window.drop_nulls("lesson_delta"), settings.plateau)
    is_an_association = basis == "observational" and used.height >= settings.plateau.min_weeks
    causal = window.filter(basis="causal")
    if not is_an_association and (pooled := _pooled_level(scores, pooling, causal, n_tests, settings)):
        return pooled
    if basis is None:
        return {}
    y, se, design_se = (used[name].to_numpy() for name in ("lesson_delta", "se", "design_se"))
    return _level(weighted_mean(y, se, design_se**-2), used.height, n_tests, settings.plateau) | {"basis": basis}


def _level(level: Estimate, n_weeks: int, n_tests: int, settings: Plateau) -> dict[str, Any]:
    (low, high), (least, most) = level.interval(), within_errors(level, settings.bound_errors, n_tests)
    return {
        "level": float(level.value),
        "level_ci_low": float(low),
        "level_ci_high": float(high),
        "level_seq_low": float(least),
        "level_seq_high": float(most),
        "level_weeks": n_weeks,
        "level_differs": bool(low > 0 or high < 0),
        "level_is_decisive": bool(least > 0 or most < 0),
    }


def _pooled_level(
    scores: Scores, pooling: Pooling, weeks: pl.DataFrame, n_tests: int, settings: Settings
) -> dict[str, Any]:
    """The KPI of the window's sessions together, if some of its weeks are too thin to have one of their own."""
    if not weeks["skip_reason"].str.contains("too_few|no_variation").any():
        return {}
    is_inside = np.isin(scores.history.week_of, weeks["position"].to_numpy())
    kpi = {name: values[1] for name, values in pooling.kpi(scores, is_inside.astype(np.int64), 2, settings).items()}
    if kpi["skip_reason"]:
        return {}
    level = Estimate(kpi["lesson_delta"], kpi["se"], kpi["n_sessions"] - 1)
    return _level(level, weeks.height, n_tests, settings.plateau) | {"basis": "causal"}


def _one_basis(window: pl.DataFrame, settings: Plateau) -> tuple[str | None, pl.DataFrame]:
    """Causal weeks if there are enough, else observational ones if there are enough; never both."""
    choices = [(basis, window.filter(basis=basis)) for basis in ("causal", "observational")]
    enough = [choice for choice in choices if choice[1].height >= settings.min_weeks]
    return next(iter(enough or [choice for choice in choices if choice[1].height]), (None, window))


def _weekly_scores(history: History, scores: Scores, judge: str | None) -> Moments:
    judged = (
        scores.ordinary.known & history.sessions["judge"].eq_missing(pl.Series([judge], dtype=pl.String)).to_numpy()
    )
    return Moments.of(history.session_totals(judged).weekly, scores.metric.direction * scores.centred[judged]).map(
        np.ravel
    )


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
