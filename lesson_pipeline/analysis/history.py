"""The linked tables as arrays, and the running totals per (week, lesson) from which every estimate follows."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from lesson_pipeline.stats.estimate import Estimate, Flags, Floats, Integers
from lesson_pipeline.tables.linked import REWARD
from lesson_pipeline.weeks import weeks_between

_METRICS_AT_ONCE = 2  # Each holds several arrays as long as the pairs.


@dataclass(frozen=True)
class Pairs:
    """(session, lesson) pairs, as positions in `sessions` and `lessons`."""

    session: Integers
    lesson: Integers

    def where(self, keep: Flags) -> "Pairs":
        """Some of them."""
        return Pairs(self.session[keep], self.lesson[keep])


@dataclass(frozen=True)
class Coins:
    """The pairs that had a real flip of known order."""

    pairs: Pairs
    kept: Flags
    epsilon: Floats
    delivered: Flags

    def where(self, keep: Flags) -> "Coins":
        """Some of them."""
        return Coins(self.pairs.where(keep), self.kept[keep], self.epsilon[keep], self.delivered[keep])

    def inverse_chance(self) -> Floats:
        """1 / P(the pair's own arm)."""
        return 1 / np.where(self.kept, 1 - self.epsilon, self.epsilon)


@dataclass(frozen=True)
class Scores:
    """One metric's value for each session, NaN where it is missing."""

    metric: str
    first_week: int
    values: Floats
    adjusted: Floats
    """All NaN unless these came from `adjusted_grades`."""

    @cached_property
    def known(self) -> Flags:
        """Which sessions have one."""
        return ~np.isnan(self.values)

    @cached_property
    def centred(self) -> Floats:
        """Less the first value, which keeps sums of squares small and makes those of a constant exactly zero."""
        return self.values - (self.values[self.known.argmax()] if self.known.any() else 0.0)


class Totals:
    """Sums observations into a grid of weeks by columns. Calling it gives each week's running total."""

    def __init__(self, week: Integers, column: Integers, shape: tuple[int, int]) -> None:
        self.cell = week.astype(np.int64) * shape[1] + column
        self._shape = shape

    def __call__(self, values: NDArray[Any] | None = None) -> Floats:
        return self.weekly(values).cumsum(axis=0)

    def weekly(self, values: NDArray[Any] | None = None) -> Floats:
        """Each week alone. With no values, counts."""
        sums = np.bincount(self.cell, values, self._shape[0] * self._shape[1])
        return sums.astype(np.float64).reshape(self._shape)


@dataclass(frozen=True)
class History:
    """Everything that happened. `sessions` is in time order."""

    sessions: pl.DataFrame
    lessons: pl.DataFrame
    exposures: pl.DataFrame
    assignments: pl.DataFrame

    @cached_property
    def weeks(self) -> list[date]:
        """Every week from the first session's to the last one's."""
        weeks = self.sessions["week"]
        return weeks_between(weeks[0], weeks[-1]) if len(weeks) else []

    @cached_property
    def week_of(self) -> Integers:
        """Each session's position in `weeks`."""
        days = self.sessions["week"].to_physical().to_numpy()
        return np.asarray((days - days[:1]) // 7)

    @cached_property
    def shape(self) -> tuple[int, int]:
        """Weeks by lessons."""
        return len(self.weeks), self.lessons.height

    @cached_property
    def exposed(self) -> Pairs:
        """The rows of `exposures`."""
        return self.pairs(self.exposures)

    @cached_property
    def assigned(self) -> Pairs:
        """The rows of `assignments`."""
        return self.pairs(self.assignments)

    @cached_property
    def coins(self) -> Coins:
        """The assignments that count."""
        rows = self.assignments.select("epsilon", "delivered", kept=(pl.col("arm") == "kept").fill_null(False))
        everything = Coins(self.assigned, *(rows[name].to_numpy() for name in ("kept", "epsilon", "delivered")))
        return everything.where(self.assignments["left_out"].is_null().to_numpy())

    @cached_property
    def unordered(self) -> Pairs:
        """The assignments that are left out because their order is unknown."""
        return self.assigned.where(self.assignments["left_out"].eq_missing("order_unknown").to_numpy())

    @cached_property
    def n_matched(self) -> Floats:
        """In how many sessions each lesson had matched by each week's end, delivered or not."""
        return self.totals(self.exposed)() + self.totals(self.assigned)(~self.assignments["delivered"].to_numpy())

    @cached_property
    def seen(self) -> Flags:
        """Whether each lesson had matched by each week's end."""
        return self.n_matched > 0

    @cached_property
    def keys(self) -> pl.Series:
        """Each session's key, as a label."""
        return self.sessions["session_key"].cast(self._key_type)

    @cached_property
    def _key_type(self) -> pl.Enum:
        return pl.Enum(self.sessions["session_key"])

    def pairs(self, rows: pl.DataFrame) -> Pairs:
        """The positions of each row's `session_key` and `lesson`."""
        lessons = pl.Enum(self.lessons["lesson"])
        return Pairs(_positions(rows["session_key"], self._key_type), _positions(rows["lesson"], lessons))

    def codes(self, column: str) -> tuple[Integers, pl.Series]:
        """A number for each session's value of a column, by first appearance; and the values. Null is a value."""
        values = self.sessions[column].unique(maintain_order=True).to_frame()
        coded = self.sessions.select(column).join(
            values.with_row_index("code"), on=column, how="left", nulls_equal=True, maintain_order="left"
        )
        return coded["code"].to_numpy().astype(np.int64), values[column]

    def scores(self, grades: pl.DataFrame) -> Iterator[Scores]:
        """The reward, then each other metric in `grades` from the week of its first value."""
        positions = _positions(grades["session_key"], self._key_type)
        for metric in [REWARD, *sorted(set(grades["metric"].unique()) - {REWARD})] if self.weeks else []:
            is_of_metric = (grades["metric"] == metric).to_numpy()
            sessions = positions[is_of_metric]
            values = np.full((2, self.sessions.height), np.nan)
            for row, column in zip(values, ("value", "adjusted"), strict=True):
                if column in grades.columns:
                    row[sessions] = grades[column].to_numpy()[is_of_metric]
            yield Scores(metric, 0 if metric == REWARD else int(self.week_of[sessions].min()), *values)

    def each_metric(self, grades: pl.DataFrame, rows: Callable[[Scores], pl.DataFrame]) -> list[pl.DataFrame]:
        """The `rows` of each of those metrics. They are worked out in threads, since NumPy lets go of Python's lock."""
        with ThreadPoolExecutor(_METRICS_AT_ONCE) as threads:
            return list(threads.map(rows, self.scores(grades)))

    def totals(self, pairs: Pairs) -> Totals:
        """Sums over `pairs`, by week and lesson."""
        return Totals(self.week_of[pairs.session], pairs.lesson, self.shape)

    def session_totals(self, sessions: Integers | Flags) -> Totals:
        """Sums over some sessions, by week, as one column."""
        weeks = self.week_of[sessions]
        return Totals(weeks, np.zeros_like(weeks), (len(self.weeks), 1))

    def rows(self, keep: Flags, columns: dict[str, Any], scores: Scores | None = None) -> pl.DataFrame:
        """A row with its `week` for each true cell of a grid. The other columns are grids, or broadcast to one."""
        if scores:
            keep = keep & (np.arange(len(self.weeks)) >= scores.first_week)[:, None]
        week, column = np.nonzero(keep)
        frame = pl.DataFrame(
            {"week": pl.Series(self.weeks, dtype=pl.Date).gather(week)}
            | {
                name: grid.gather(column) if isinstance(grid, pl.Series) else np.broadcast_to(grid, keep.shape)[keep]
                for name, grid in columns.items()
            }
        )
        if "skip_reason" in columns:
            frame = frame.with_columns(pl.col("skip_reason").cast(pl.String).replace("", None))
        return frame.with_columns(metric=pl.lit(scores.metric)) if scores else frame


def recently(running: Floats, weeks: int) -> Floats:
    """From running totals, the totals of the last `weeks` weeks."""
    recent = running.copy()
    recent[weeks:] -= running[:-weeks]
    return recent


def each_week(method: Callable[[Floats], NDArray[Any]], grid: Floats) -> NDArray[Any]:
    """Apply a method that treats one week's lessons as a family."""
    return np.array([method(week) for week in grid])


def first_reason(**reasons: Flags) -> NDArray[np.str_]:
    """The name of the first reason that holds in each cell, or empty text."""
    return np.select(list(reasons.values()), list(reasons), "")


def with_interval(estimate: Estimate, name: str) -> dict[str, Floats]:
    """The columns of an estimate. An error of zero says that the data did not vary, not that the value is certain."""
    uncertain = estimate.where(estimate.se > 0)
    low, high = uncertain.interval()
    return {name: estimate.value, "se": uncertain.se, "ci_low": low, "ci_high": high}


def _positions(labels: pl.Series, among: pl.DataType) -> Integers:
    coded = labels if labels.dtype == among else labels.cast(among)  # A cast to the same labels is not free.
    return coded.to_physical().to_numpy().astype(np.int32)
