"""The linked tables as arrays, and the running totals per (week, lesson) from which every estimate follows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import polars as pl
from numpy.typing import NDArray

from lesson_pipeline.stats.estimate import Estimate, Flags, Floats, Integers
from lesson_pipeline.weekly.tables.linked import UNKNOWN
from lesson_pipeline.weekly.weeks import weeks_between


@dataclass(frozen=True, eq=False)
class Pairs:
    """Pairs of a session and one of `size` columns. A column is a lesson, or a part of one, or several together."""

    session: Integers
    column: Integers
    size: int

    def where(self, keep: Flags) -> "Pairs":
        """Some of them."""
        return self if keep.all() else Pairs(self.session[keep], self.column[keep], self.size)


@dataclass(frozen=True)
class Coins:
    """The pairs that had a real flip of known order."""

    pairs: Pairs
    kept: Flags
    epsilon: Floats
    delivered: Flags

    def where(self, keep: Flags) -> "Coins":
        """Some of them."""
        if keep.all():
            return self
        return Coins(self.pairs.where(keep), self.kept[keep], self.epsilon[keep], self.delivered[keep])

    def regroup(self, column: Integers, size: int) -> "Coins":
        """The same coins in other columns."""
        return replace(self, pairs=Pairs(self.pairs.session, column, size))

    def inverse_chance(self) -> Floats:
        """1 / P(the pair's own arm)."""
        return 1 / np.where(self.kept, 1 - self.epsilon, self.epsilon)

    @cached_property
    def surprise(self) -> Floats:
        """1 if kept, less the chance of that. Its mean is 0 whatever came before the coin."""
        return np.asarray(self.kept - (1 - self.epsilon))

    @cached_property
    def information(self) -> Floats:
        """The variance of the coin, ε(1 − ε)."""
        return self.epsilon * (1 - self.epsilon)

    @cached_property
    def by_arm(self) -> Pairs:
        """In twice as many columns: the kept arm's, and then the withheld arm's."""
        return Pairs(self.pairs.session, self.pairs.column + self.pairs.size * ~self.kept, 2 * self.pairs.size)


@dataclass(frozen=True)
class Versions:
    """The texts that have met a coin: the columns are sorted by lesson, and within it by their first flip."""

    names: pl.DataFrame
    """`lesson` and `version`."""
    lesson: Integers
    """Each one's position in `lessons`."""
    assigned: Pairs
    """The rows of `assignments`."""
    coins: Coins
    """The same coins, in the same order, as the lessons'."""
    is_latest: Flags
    """By week: it is the one that its lesson's latest flip had."""


class Totals:
    """Sums observations into a grid of weeks by columns. Calling it gives each week's running total."""

    def __init__(self, week: Integers, column: Integers, shape: tuple[int, int]) -> None:
        self.cell = np.multiply(week, shape[1], dtype=np.int64)
        self.cell += column
        self._shape = shape

    def __call__(self, values: NDArray[Any] | None = None) -> Floats:
        return self.weekly(values).cumsum(axis=0)

    def weekly(self, values: NDArray[Any] | None = None) -> Floats:
        """Each week alone. With no values, counts."""
        sums = self._counts if values is None else np.bincount(self.cell, values, self._shape[0] * self._shape[1])
        return sums.astype(np.float64).reshape(self._shape)

    @cached_property
    def _counts(self) -> Integers:
        return np.bincount(self.cell, minlength=self._shape[0] * self._shape[1])


@dataclass(frozen=True)
class History:
    """Everything that happened. `sessions` is in time order."""

    sessions: pl.DataFrame
    lessons: pl.DataFrame
    exposures: pl.DataFrame
    assignments: pl.DataFrame

    @cached_property
    def is_all_off(self) -> Flags:
        """Which sessions got no unproven lesson at all."""
        return self.sessions["all_off"].fill_null(False).to_numpy()

    @cached_property
    def weeks(self) -> list[date]:
        """Every week from the first session's to the last one's."""
        weeks = self.sessions["week"]
        return weeks_between(weeks[0], weeks[-1]) if len(weeks) else []

    @cached_property
    def week_of(self) -> Integers:
        """Each session's position in `weeks`."""
        days = self.sessions["week"].to_physical().to_numpy()
        return np.asarray((days - days[:1]) // 7, dtype=np.int64)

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
    def counts(self) -> Flags:
        """Which rows of `assignments` enter the estimates."""
        return self.assignments["left_out"].is_null().to_numpy()

    @cached_property
    def is_unordered(self) -> Flags:
        """Which are left out because their order is unknown."""
        return self.assignments["left_out"].eq_missing("order_unknown").to_numpy()

    @cached_property
    def coins(self) -> Coins:
        """The assignments that count."""
        rows = self.assignments.select("epsilon", "delivered", kept=(pl.col("arm") == "kept").fill_null(False))
        everything = Coins(self.assigned, *(rows[name].to_numpy() for name in ("kept", "epsilon", "delivered")))
        return everything.where(self.counts)

    @cached_property
    def unordered(self) -> Pairs:
        """The assignments that are left out because their order is unknown."""
        return self.assigned.where(self.is_unordered)

    @cached_property
    def versions(self) -> Versions:
        """The assignments by the text that the lesson had."""
        flips = self.assignments.select(pl.col("version").fill_null(UNKNOWN), position=pl.Series(self.assigned.column))
        text = self.assigned.column << 32 | flips["version"].to_physical().to_numpy()
        firsts = pl.Series(text).arg_unique()
        texts = flips[firsts].with_columns(text=text[firsts]).sort("position", maintain_order=True)
        column = pl.Series(text).replace_strict(texts["text"], np.arange(texts.height)).to_numpy()
        assigned, lesson = Pairs(self.assigned.session, column, texts.height), texts["position"].to_numpy()

        last = np.full((len(self.weeks), texts.height), -1, dtype=np.int64)
        np.maximum.at(last.ravel(), self.totals(assigned).cell, assigned.session)
        last = np.maximum.accumulate(last, axis=0)
        last_of_lesson = np.zeros(self.shape, dtype=np.int64)
        np.maximum.at(last_of_lesson.T, lesson, last.T)
        names = texts.select(lesson=self.lessons["lesson"].gather(lesson), version=pl.col("version").cast(pl.String))
        coins = self.coins.regroup(column[self.counts], texts.height)
        return Versions(names, lesson, assigned, coins, last == last_of_lesson[:, lesson])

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
        return Pairs(self.session_positions(rows), self.lesson_positions(rows), self.lessons.height)

    def session_positions(self, rows: pl.DataFrame) -> Integers:
        """The position of each row's `session_key`."""
        return _positions(rows["session_key"], self._key_type)

    def lesson_positions(self, rows: pl.DataFrame) -> Integers:
        """The position of each row's `lesson`."""
        return _positions(rows["lesson"], pl.Enum(self.lessons["lesson"]))

    def codes(self, column: str) -> tuple[Integers, pl.Series]:
        """A number for each session's value of a column, by first appearance; and the values. Null is a value."""
        if column not in self._codes:
            labels = self.sessions[column]
            values = labels.unique(maintain_order=True)
            self._codes[column] = labels.replace_strict(values, np.arange(len(values))).to_numpy(), values
        return self._codes[column]

    def totals(self, pairs: Pairs) -> Totals:
        """Sums over `pairs`, by week and column."""
        if pairs not in self._totals:
            self._totals[pairs] = Totals(self.week_of[pairs.session], pairs.column, (len(self.weeks), pairs.size))
        return self._totals[pairs]

    @cached_property
    def _codes(self) -> dict[str, tuple[Integers, pl.Series]]:
        return {}

    @cached_property
    def _totals(self) -> WeakKeyDictionary[Pairs, Totals]:
        return WeakKeyDictionary()

    def session_totals(self, sessions: Integers | Flags) -> Totals:
        """Sums over some sessions, by week, as one column."""
        weeks = self.week_of[sessions]
        return Totals(weeks, np.zeros_like(weeks), (len(self.weeks), 1))

    def rows(self, keep: Flags, columns: dict[str, Any]) -> pl.DataFrame:
        """A row with its `week` for each true cell of a grid. The other columns are grids, or broadcast to one."""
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
        return frame


def recently(running: Floats, weeks: int) -> Floats:
    """From running totals, the totals of the last `weeks` weeks."""
    recent = running.copy()
    recent[weeks:] -= running[:-weeks]
    return recent


def last_week(running: NDArray[Any]) -> NDArray[Any]:
    """In each week, the values of the week before; zeros in the first."""
    return np.concatenate([np.zeros_like(running[:1]), running[:-1]])


def since(running: Floats, first_week: Integers) -> Floats:
    """From running totals, the totals from each cell's `first_week` on; 0 if that is still to come."""
    start = np.minimum(first_week, np.arange(1, len(running) + 1)[:, None])
    before: Floats = np.take_along_axis(np.concatenate([np.zeros_like(running[:1]), running]), start, axis=0)
    return running - before


def each_week(method: Callable[[Floats], NDArray[Any]], grid: Floats) -> NDArray[Any]:
    """Apply a method that treats one week's lessons as a family."""
    return np.array([method(week) for week in grid])


def each_family(
    method: Callable[[Floats], NDArray[Any]], rows: pl.DataFrame, values: pl.Expr, *by: str | pl.Expr
) -> pl.Series:
    """Apply such a method to the `values` of each group of rows."""
    numbers = rows.select(values.cast(pl.Float64)).to_series().to_numpy()
    results = np.zeros(rows.height, dtype=method(numbers[:0]).dtype)
    for indices in rows.with_row_index().group_by(*by).agg("index")["index"]:
        family = indices.to_numpy()
        results[family] = method(numbers[family])
    return pl.Series(results)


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
    return coded.to_physical().to_numpy().astype(np.int64)
