"""`lesson_delta`: what one more delivered lesson does to a session's score.

The Wald ratio over all randomized pairs of a group of sessions. Weights of 1 / P(arm) keep a change of rates from
moving it, and errors are clustered by session because a session's pairs share its score. With no holdout at all, it
falls back to an association: the slope of the score on the number of lessons, within categories.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from lesson_pipeline.settings.declarations import Settings
from lesson_pipeline.stats.estimate import Flags, Floats, Integers, ratio
from lesson_pipeline.stats.means import Moments
from lesson_pipeline.stats.regression import weighted_mean, within_slopes
from lesson_pipeline.stats.wald import Clusters, clustered_wald_ratio
from lesson_pipeline.weekly.analysis.estimates.holdout import is_mostly_unordered
from lesson_pipeline.weekly.analysis.history import History, first_reason, with_interval
from lesson_pipeline.weekly.analysis.scores import Scores, each_metric
from lesson_pipeline.weekly.analysis.setup import DIMENSIONS
from lesson_pipeline.weekly.tables.declaration import Table
from lesson_pipeline.weekly.tables.estimates import KPI_BY_SEGMENT, WEEKLY_KPI
from lesson_pipeline.weekly.tables.linked import UNKNOWN


@dataclass(frozen=True)
class Pooling:
    """Each session's pairs reduced to sums, from which the KPI of any group of sessions follows."""

    weights: Clusters
    n_withheld: Floats
    n_unknown: Floats
    n_lessons: Floats
    category: Integers

    @classmethod
    def of(cls, history: History, lessons: Flags | None = None) -> "Pooling":
        """Reduce a history, or the pairs of some of its lessons."""
        coins, exposed = history.coins, history.exposed
        if lessons is not None:
            coins, exposed = coins.where(lessons[coins.pairs.column]), exposed.where(lessons[exposed.column])
        weight = coins.inverse_chance()

        def total(sessions: Integers, values: NDArray[Any] | None = None) -> Floats:
            return np.bincount(sessions, values, history.sessions.height).astype(np.float64)

        arms = (coins.kept, coins.kept & coins.delivered, ~coins.kept, ~coins.kept & coins.delivered)
        sums = (*(weight * arm for arm in arms), None, 1 / coins.information)
        return cls(
            Clusters(*(total(coins.pairs.session, values) for values in sums)),
            n_withheld=total(coins.pairs.session, ~coins.kept),
            n_unknown=total(history.unordered.session),
            n_lessons=total(exposed.session),
            category=history.codes("category")[0],
        )

    def kpi(self, scores: Scores, group: Integers, size: int, settings: Settings) -> dict[str, Any]:
        """The KPI's columns for each of `size` groups, given each session's group."""
        has_holdout = np.bincount(group, self.weights.n + self.n_unknown, size) > 0
        known = scores.ordinary.known
        group, y, weights = group[known], scores.centred[known], self.weights.where(known)

        def total(values: NDArray[Any] | None) -> Floats:
            return np.bincount(group, values, size).astype(np.float64)

        n_pairs, n_withheld, n_unknown = (total(n[known]) for n in (self.weights.n, self.n_withheld, self.n_unknown))
        n_sessions = np.where(has_holdout, total(self.weights.n[known] > 0), total(None))
        effect, uptake, design_se = clustered_wald_ratio(scores.adjusted[known], weights, group, size)
        strata = np.unique(group * (self.category.max() + 1) + self.category[known], return_inverse=True)[1]
        slope, null_se = within_slopes(self.n_lessons[known], y, strata, group, size)
        estimate = effect.where(has_holdout, otherwise=slope)
        skip_reason = first_reason(
            no_graded_sessions=total(None) == 0,
            order_unknown=is_mostly_unordered(n_unknown, n_withheld, settings.holdout),
            too_few_sessions=n_sessions < settings.kpi.min_sessions,
            too_few_withheld=has_holdout & (n_withheld < settings.kpi.min_withheld),
            no_delivery_contrast=has_holdout & ~(uptake >= settings.holdout.min_delivery_contrast),
            no_variation=~((Moments.of(total, y).variance > 0) & (np.where(has_holdout, design_se, null_se) > 0)),
        )
        kept_mean, withheld_mean = (ratio(total(w * y), total(w)) for w in (weights.offered, weights.control))
        return {
            **with_interval(estimate.where(skip_reason == ""), "lesson_delta"),
            "design_se": np.where(skip_reason == "", np.where(has_holdout, design_se, null_se), np.nan),
            "itt_delta": np.where(skip_reason == "", kept_mean - withheld_mean, np.nan),
            "basis": np.where(has_holdout, "causal", "observational"),
            "n_sessions": n_sessions,
            "n_pairs": n_pairs,
            "n_withheld": n_withheld,
            "n_order_unknown": n_unknown,
            "skip_reason": skip_reason,
        }


def weekly_kpis(
    history: History, adjusted: pl.DataFrame, last_finished: date, settings: Settings
) -> dict[Table, pl.DataFrame]:
    """`weekly_kpi` and `kpi_by_segment`. Segments are fixed before the coin, so each is an experiment of its own."""
    by_week = partial(
        _by_week, history, Pooling.of(history), list(each_metric(history, adjusted, settings)), last_finished, settings
    )
    everyone = np.zeros(history.sessions.height, dtype=np.int64)
    return {
        WEEKLY_KPI: WEEKLY_KPI.stack(by_week(everyone, pl.Series([""]))),
        KPI_BY_SEGMENT: KPI_BY_SEGMENT.stack(
            rows.remove(skip_reason="no_graded_sessions").with_columns(dimension=pl.lit(dimension))
            for dimension in DIMENSIONS
            if dimension != "agent" or history.sessions["agent"].count()
            for rows in by_week(*history.codes(dimension))
        ),
    }


def _by_week(
    history: History,
    pooling: Pooling,
    metrics: list[Scores],
    last_finished: date,
    settings: Settings,
    segment: Integers,
    names: pl.Series,
) -> Iterator[pl.DataFrame]:
    shape = len(history.weeks), len(names)
    group = history.week_of * shape[1] + segment
    for scores in metrics:
        kpi = pooling.kpi(scores, group, shape[0] * shape[1], settings)
        columns = {name: values.reshape(shape) for name, values in kpi.items()} | {"segment": names.fill_null(UNKNOWN)}
        rows = scores.rows(np.ones(shape, dtype=bool), columns)
        yield rows.with_columns(is_complete=pl.col("week") <= last_finished)


def pool_segments(segments: pl.DataFrame, n_weeks: int) -> pl.DataFrame:
    """Each segment's precision-weighted causal KPI over the last complete weeks: one week's alone is mostly noise."""
    complete = segments.filter("is_complete")
    recent = complete.filter(pl.col("week") > pl.col("week").max() - pl.duration(weeks=n_weeks), basis="causal")
    rows = []
    for key, weeks in recent.drop_nulls("lesson_delta").group_by("metric", "dimension", "segment", maintain_order=True):
        mean = weighted_mean(
            weeks["lesson_delta"].to_numpy(), weeks["se"].to_numpy(), weeks["design_se"].to_numpy() ** -2
        )
        rows.append((*key, *map(float, (mean.value, *mean.interval())), weeks.height, weeks["n_sessions"].sum()))
    names = ["metric", "dimension", "segment", "lesson_delta", "ci_low", "ci_high", "n_weeks", "n_sessions"]
    return pl.DataFrame(rows, schema=names, orient="row").sort("metric", "dimension", "segment")
