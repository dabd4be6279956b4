"""Did a change work? The KPI, or one lesson's match rate, trigger accuracy and effect, before and after a date.

Each side's causal estimate is randomized, but the split is not: whatever else changed is in the difference too.
"""

from datetime import date
from typing import Any

import numpy as np
import polars as pl

from lesson_pipeline.settings.declarations import Settings
from lesson_pipeline.stats.counts import wilson_interval
from lesson_pipeline.stats.estimate import Estimate
from lesson_pipeline.stats.means import Moments
from lesson_pipeline.weekly.analysis.estimates.baseline import with_noise
from lesson_pipeline.weekly.analysis.estimates.health import experiment_health
from lesson_pipeline.weekly.analysis.estimates.holdout import estimate_effects
from lesson_pipeline.weekly.analysis.history import History
from lesson_pipeline.weekly.analysis.scores import each_metric
from lesson_pipeline.weekly.analysis.trend.kpi import Pooling

Side = dict[str, Any]
"""`value`, `ci_low`, `ci_high`, `n` and `skip_reason`."""


def compare_periods(
    history: History, adjusted: pl.DataFrame, at: date, lesson: str | None, settings: Settings
) -> list[dict[str, Any]]:
    """One comparison per quantity. A session that ended on `at` or later is after."""
    is_after = history.sessions["ended_at"].dt.date() >= at
    periods = [_period(history, adjusted, keep, lesson) for keep in (~is_after, is_after)]
    measure = _lesson_sides if lesson else _kpi_sides
    before, after = (measure(*period, settings) for period in periods)
    return [
        _compared(quantity, metric, before.get((quantity, metric)), after.get((quantity, metric)))
        for quantity, metric in before | after
    ]


def _period(
    history: History, adjusted: pl.DataFrame, keep: pl.Series, lesson: str | None
) -> tuple[History, pl.DataFrame]:
    sessions = history.sessions.filter(keep)

    def within(rows: pl.DataFrame) -> pl.DataFrame:
        rows = rows.filter(lesson=lesson) if lesson and "lesson" in rows.columns else rows
        if "session_key" not in rows.columns:
            return rows
        return rows.cast({"session_key": pl.String}).join(sessions, on="session_key", how="semi")

    return History(sessions, *map(within, (history.lessons, history.exposures, history.assignments))), within(adjusted)


def _kpi_sides(history: History, adjusted: pl.DataFrame, settings: Settings) -> dict[tuple[str, str | None], Side]:
    pooling, everyone = Pooling.of(history), np.zeros(history.sessions.height, dtype=np.int64)
    sides: dict[tuple[str, str | None], Side] = {}
    for scores in each_metric(history, adjusted, settings):
        kpi = {name: values[0].item() for name, values in pooling.kpi(scores, everyone, 1, settings).items()}
        side = _side(kpi["lesson_delta"], kpi["ci_low"], kpi["ci_high"], kpi["n_sessions"], kpi["skip_reason"])
        sides["lesson_delta", scores.metric.name] = side | {"basis": kpi["basis"]}
    return sides


def _lesson_sides(history: History, adjusted: pl.DataFrame, settings: Settings) -> dict[tuple[str, str | None], Side]:
    n, n_sessions = int(history.n_matched[-1, 0]), history.sessions.height
    scores = history.exposures["trigger_acc"].drop_nulls().to_numpy()
    accuracy = _side(None, None, None, len(scores), "too_few_scores")
    if len(scores) >= max(settings.diagnostics.min_trigger_scores, 2):
        moments = Moments(*map(np.asarray, (float(len(scores)), scores.sum(), scores @ scores)))
        low, high = Estimate(moments.mean, np.sqrt(moments.variance / moments.n), moments.n - 1).interval()
        accuracy = _side(float(moments.mean), float(low), float(high), len(scores))
    sides: dict[tuple[str, str | None], Side] = {
        ("match_rate", None): _side(n / n_sessions, *wilson_interval(n, n_sessions), n_sessions),
        ("trigger_acc", None): accuracy,
    }
    metrics = with_noise(history, adjusted, settings)
    health = experiment_health(history, adjusted.with_columns(is_one_of_several=False), settings)
    effects, _ = estimate_effects(history, metrics, health, settings)
    for row in effects.filter(week=history.weeks[-1]).iter_rows(named=True):
        n_pairs = row["n_kept"] + row["n_withheld"]
        sides["delta", row["metric"]] = _side(row["delta"], row["ci_low"], row["ci_high"], n_pairs, row["skip_reason"])
    return sides


def _side(value: float | None, low: float | None, high: float | None, n: float, skip_reason: str | None = None) -> Side:
    numbers = {"value": value, "ci_low": low, "ci_high": high}
    return (dict.fromkeys(numbers) if skip_reason else numbers) | {"n": int(n), "skip_reason": skip_reason or None}


def _compared(quantity: str, metric: str | None, before: Side | None, after: Side | None) -> dict[str, Any]:
    """The difference's interval combines each side's distance to its own limits (Newcombe, 1998)."""
    before, after = (side or _side(None, None, None, 0, "no_data") for side in (before, after))
    row = {"quantity": quantity, "metric": metric, "before": before, "after": after}
    unknown = dict.fromkeys(("difference", "ci_low", "ci_high"))
    if before["skip_reason"] or after["skip_reason"]:
        return row | unknown | {"conclusion": "not_enough_data"}
    if before.get("basis") != after.get("basis"):
        return row | unknown | {"conclusion": "different_bases"}
    difference = after["value"] - before["value"]
    low = difference - float(np.hypot(after["value"] - after["ci_low"], before["ci_high"] - before["value"]))
    high = difference + float(np.hypot(after["ci_high"] - after["value"], before["value"] - before["ci_low"]))
    conclusion = "rose" if low > 1e-9 else "fell" if high < -1e-9 else "within_noise"
    return row | {"difference": difference, "ci_low": low, "ci_high": high, "conclusion": conclusion}
