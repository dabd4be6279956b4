"""The derived tables: a Parquet file each, stamped with what it was computed from."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec
import polars as pl

from lesson_pipeline.atomic import replace_file, replacing
from lesson_pipeline.errors import BlockedError
from lesson_pipeline.tables.declaration import Table
from lesson_pipeline.wording import some

MIXED = "mixed"
_LABEL = "lesson_pipeline"


class Stamp(msgspec.Struct, frozen=True):
    """What a table was computed from. Tables with one stamp belong together."""

    ingestion: str
    """The id of the run that read the logs."""
    now: datetime
    """That run's clock, which decides what weeks have ended."""
    settings: str
    """A fingerprint of the settings, or `MIXED` if they changed on the way from the logs to this table."""
    lessons: str | None = None
    """A fingerprint of the `lessons` table, for the tables that descend from it."""

    def has_inputs_of(self, other: "Stamp") -> bool:
        """Whether both come from the same logs and lesson files."""
        same_lessons = None in (self.lessons, other.lessons) or self.lessons == other.lessons
        return self.ingestion == other.ingestion and same_lessons


class Label(msgspec.Struct, frozen=True):
    """What is stored in a table's file beside its rows, so that the two change together."""

    stamp: Stamp
    checks: list[dict[str, Any]] = []
    """The results of the table's checks, as rows of `check_results`."""


class LastIngestion(msgspec.Struct, frozen=True):
    """The stamp of the raw tables, and what their latest ingestion did."""

    stamp: Stamp
    ingested: dict[str, Any]


class TableFiles:
    """A folder of tables. One instance serves one run, and keeps the frames that it has seen."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._ingestion = folder / "ingestion.json"
        self._frames: dict[Table, pl.DataFrame] = {}
        self._labels: dict[Table, Label] = {}

    def path(self, table: Table) -> Path:
        """The table's file."""
        return self._folder / f"{table.name}.parquet"

    def write(self, table: Table, frame: pl.DataFrame, label: Label) -> None:
        """Replace a table with exactly its declared columns and types."""
        frame, metadata = table.conform(frame), {_LABEL: msgspec.json.encode(label).decode()}
        with replacing(self.path(table)) as draft:  # In one row group, since each would repeat all the sessions' keys.
            frame.write_parquet(draft, compression="lz4", row_group_size=max(frame.height, 1), metadata=metadata)
        self._frames[table], self._labels[table] = frame, label

    def read(self, table: Table) -> pl.DataFrame:
        """Its rows."""
        if table not in self._frames:
            if self.label(table) is None:
                raise to_materialize({table.name: "has not been computed"})
            with self.path(table).open("rb") as file:
                self._frames[table] = pl.read_parquet(file).rechunk()
        return self._frames[table]

    def label(self, table: Table) -> Label | None:
        """None if the table's file is absent or damaged."""
        if table in self._labels:
            return self._labels[table]
        try:
            with self.path(table).open("rb") as file:
                return msgspec.json.decode(pl.read_parquet_metadata(file)[_LABEL], type=Label)
        except (FileNotFoundError, KeyError, pl.exceptions.PolarsError, msgspec.DecodeError):
            return None

    def last_ingestion(self) -> LastIngestion:
        """Refuses to go on if the latest attempt to read the logs did not finish."""
        try:
            return msgspec.json.decode(self._ingestion.read_bytes(), type=LastIngestion)
        except (FileNotFoundError, msgspec.DecodeError):
            raise BlockedError(
                "The logs have not been read yet, or the latest attempt was blocked or did not finish. "
                "Materialize the whole job, or use `lesson-pipeline run`."
            ) from None

    def record_ingestion(self, ingestion: LastIngestion) -> None:
        """Call this after the raw tables have changed."""
        replace_file(self._ingestion, msgspec.json.encode(ingestion))

    def outdate(self) -> None:
        """Call this before the raw tables change. No table then counts as current, though each stays readable."""
        self._ingestion.unlink(missing_ok=True)
        self._folder.with_name("derived.duckdb").unlink(missing_ok=True)  # Where release 0.1 kept these tables.

    def stamps(self, tables: Iterable[Table]) -> dict[str, Stamp | None]:
        """The stamp of each table by its name; None for one that is missing."""
        return {table.name: label.stamp if (label := self.label(table)) else None for table in tables}

    def check_results(self, tables: Iterable[Table]) -> dict[str, dict[str, Any]]:
        """The stored results of the tables' checks, by name."""
        return {row["name"]: row for label in map(self.label, tables) if label for row in label.checks}


def require_stamp(stamps: Mapping[str, Stamp | None], wanted: Stamp) -> None:
    """Refuse tables that are missing, or that come from other logs, lesson files or settings than `wanted`."""
    faults = {}
    for name, stamp in stamps.items():
        if stamp is None:
            faults[name] = "has not been computed"
        elif not stamp.has_inputs_of(wanted):
            faults[name] = "comes from an earlier reading of the logs or lesson files"
        elif wanted.settings not in (MIXED, stamp.settings):
            faults[name] = "was computed with other settings, or by another release"
    if faults:
        raise to_materialize(faults)


def to_materialize(faults: Mapping[str, str]) -> BlockedError:
    """The error for tables that cannot be used, given what is wrong with each."""
    first, fault = next(iter(faults.items()))
    return BlockedError(
        f"The table {first} {fault}. Materialize {some(list(faults), 8)} first; materializing the whole job does that."
    )
