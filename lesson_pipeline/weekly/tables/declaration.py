"""How a table is declared."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from typing import Any

import polars as pl


class Kind(Enum):
    """A column's type in DuckDB and in polars."""

    TEXT = ("VARCHAR", pl.String())
    LABEL = ("VARCHAR", pl.Categorical())  # Text that repeats in a long table, held once in memory.
    TEXTS = ("VARCHAR[]", pl.List(pl.String))
    INTEGER = ("BIGINT", pl.Int64())
    NUMBER = ("DOUBLE", pl.Float64())
    FLAG = ("BOOLEAN", pl.Boolean())
    DATE = ("DATE", pl.Date())
    TIME = ("TIMESTAMP", pl.Datetime("us"))

    def __init__(self, sql: str, dtype: pl.DataType) -> None:
        self.sql = sql
        self.dtype = dtype


TEXT, LABEL, TEXTS, INTEGER, NUMBER, FLAG, DATE, TIME = Kind

Column = tuple[Kind, str]
"""A column's kind and description."""


@dataclass(frozen=True, eq=False)
class Table:
    """A table's name, meaning and columns."""

    name: str
    description: str
    columns: dict[str, Column]

    @cached_property
    def schema(self) -> dict[str, pl.DataType]:
        """The polars types."""
        return {name: kind.dtype for name, (kind, _) in self.columns.items()}

    def empty(self) -> pl.DataFrame:
        """A frame with no rows."""
        return pl.DataFrame(schema=self.schema)

    def from_tuples(self, rows: Sequence[Sequence[Any]]) -> pl.DataFrame:
        """A frame from rows whose values stand in the order of the columns."""
        if not rows:
            return self.empty()
        return pl.DataFrame(dict(zip(self.columns, zip(*rows, strict=True), strict=True)), schema=self.schema)

    def from_dicts(self, rows: Iterable[dict[str, Any]]) -> pl.DataFrame:
        """A frame from rows that may leave columns out, which are then null."""
        return self.conform(pl.DataFrame(list(rows), schema=self.schema))

    def stack(self, frames: Iterable[pl.DataFrame]) -> pl.DataFrame:
        """The frames one below the other, each conformed."""
        return pl.concat([self.conform(frame) for frame in frames] or [self.empty()])

    def conform(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Exactly the declared columns and types, with NaN as null. A label that is an `Enum` stays one."""
        enums = {name for name, dtype in frame.schema.items() if isinstance(dtype, pl.Enum)}
        casts = {name: kind.dtype for name, (kind, _) in self.columns.items() if kind is not LABEL or name not in enums}
        return frame[list(self.columns)].cast(pl.Schema(casts)).fill_nan(None)


def table(name: str, description: str, /, **columns: Column) -> Table:
    """Declare a table."""
    return Table(name, description, columns)


def with_plain_text(frame: pl.DataFrame) -> pl.DataFrame:
    """With labels as ordinary strings, which join with any others."""
    return frame.cast({name: pl.String for name, dtype in frame.schema.items() if dtype in (pl.Categorical, pl.Enum)})
