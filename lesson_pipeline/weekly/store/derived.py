"""The derived tables: a Parquet file each, with a label that says what it was computed from."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import polars as pl
from msgspec.structs import replace

from lesson_pipeline.core.atomic import replace_file, replacing
from lesson_pipeline.core.errors import BlockedError
from lesson_pipeline.core.wording import first_few
from lesson_pipeline.weekly.tables.declaration import Table
from lesson_pipeline.weekly.weeks import last_finished_week

MIXED = "mixed"
_Stored = TypeVar("_Stored")


class Stamp(msgspec.Struct, frozen=True):
    """What a table was computed from. Tables with one stamp belong together."""

    ingestion: str
    """The id of the run that last found something new: in the logs, or that a week had ended."""
    now: datetime
    """When the logs were read, which decides what weeks have ended."""
    settings: str
    """A fingerprint of the settings, or `MIXED` if they changed on the way from the logs to this table."""
    lessons: str | None = None
    """A fingerprint of the lessons and their history, for the tables that descend from them."""

    def has_inputs_of(self, other: "Stamp") -> bool:
        """Whether both come from the same logs and lesson files."""
        same_lessons = None in (self.lessons, other.lessons) or self.lessons == other.lessons
        return self.ingestion == other.ingestion and same_lessons

    def continuing(self, earlier: "Stamp | None") -> "Stamp":
        """For a reading that found nothing new in the logs. It outdates no table, unless a week has ended since."""
        is_same_week = earlier and last_finished_week(earlier.now) == last_finished_week(self.now)
        return replace(self, ingestion=earlier.ingestion) if earlier and is_same_week else self


class Label(msgspec.Struct, frozen=True):
    """What is stored beside a table's file."""

    stamp: Stamp
    checks: list[dict[str, Any]] = []
    """The results of the table's checks, as rows of `check_results`."""


class LastIngestion(msgspec.Struct, frozen=True):
    """The stamp of the raw tables, and what their latest ingestion did."""

    stamp: Stamp
    ingested: dict[str, Any]
    run_id: str = ""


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
        """Replace a table with a frame that conforms to it. Until that is done, the table has no label."""
        self._label_path(table).unlink(missing_ok=True)
        with replacing(self.path(table)) as draft:  # In one row group, since each would repeat all the sessions' keys.
            frame.write_parquet(draft, compression="lz4", statistics=False, row_group_size=max(frame.height, 1))
        replace_file(self._label_path(table), msgspec.json.encode(label))
        self._frames[table], self._labels[table] = frame, label

    def read(self, table: Table) -> pl.DataFrame:
        """Its rows."""
        if table not in self._frames:
            try:
                with self.path(table).open("rb") as file:
                    self._frames[table] = pl.read_parquet(file).rechunk()
            except (FileNotFoundError, pl.exceptions.PolarsError):
                raise to_materialize({table.name: "has not been computed"}) from None
        return self._frames[table]

    def label(self, table: Table) -> Label | None:
        """None if the table was never written to the end."""
        return self._labels.get(table) or _decoded(self._label_path(table), Label)

    def last_ingestion(self) -> LastIngestion:
        """Refuses to go on if the latest attempt to read the logs did not finish."""
        if last := _decoded(self._ingestion, LastIngestion):
            return last
        raise BlockedError(
            "The logs have not been read yet, or the latest attempt was blocked or did not finish. "
            "Materialize the whole job, or use `lesson-pipeline run`."
        )

    def record_ingestion(self, ingestion: LastIngestion) -> None:
        """Call this after the raw tables have changed."""
        replace_file(self._ingestion, msgspec.json.encode(ingestion))

    def outdate(self) -> Stamp | None:
        """Call this before the raw tables change. No table then counts as current, though each stays readable.

        Returns the stamp that was current, if one was.
        """
        last = _decoded(self._ingestion, LastIngestion)
        self._ingestion.unlink(missing_ok=True)
        return last.stamp if last else None

    def stamps(self, tables: Iterable[Table]) -> dict[str, Stamp | None]:
        """The stamp of each table by its name; None for one that is missing."""
        return {table.name: label.stamp if (label := self.label(table)) else None for table in tables}

    def check_results(self, tables: Iterable[Table]) -> dict[str, dict[str, Any]]:
        """The stored results of the tables' checks, by name."""
        return {row["name"]: row for label in map(self.label, tables) if label for row in label.checks}

    def _label_path(self, table: Table) -> Path:
        return self._folder / f"{table.name}.label.json"


def _decoded(path: Path, kind: type[_Stored]) -> _Stored | None:
    """None if the file is absent or damaged."""
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind)
    except (FileNotFoundError, msgspec.DecodeError):
        return None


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
        f"The table {first} {fault}. Materialize {first_few(list(faults), 8)} first; "
        "materializing the whole job does that."
    )
