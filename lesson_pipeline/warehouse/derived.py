"""The derived tables: a working database that each ingestion starts anew, and that is copied when published."""

from pathlib import Path

import polars as pl

from lesson_pipeline.errors import PipelineError
from lesson_pipeline.tables.declaration import Table
from lesson_pipeline.warehouse.database import Database
from lesson_pipeline.warehouse.migrations import remove_database


class Derived:
    """Starting empty means that tables of different ingestions never meet, and that the file cannot grow."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._opened: Database | None = None
        self._frames: dict[Table, pl.DataFrame] = {}

    @property
    def _database(self) -> Database:
        self._opened = self._opened or Database(self._path)
        return self._opened

    def clear(self) -> None:
        """Drop every table."""
        self.close()
        self._frames.clear()
        remove_database(self._path)

    def has(self, table: Table) -> bool:
        """Whether it was computed since the last ingestion."""
        return table in self._frames or self._database.has(table)

    def require(self, table: Table) -> None:
        """Refuse to go on without it."""
        if not self.has(table):
            raise PipelineError(
                f"The table {table.name} has not been computed from the latest logs. "
                "Materialize the upstream assets too, or the whole job."
            )

    def read(self, table: Table) -> pl.DataFrame:
        """Its rows, from memory if this run made them."""
        if table not in self._frames:
            self.require(table)
            self._frames[table] = self._database.read(table)
        return self._frames[table]

    def replace(self, table: Table, frame: pl.DataFrame) -> None:
        """Restate a table in one transaction."""
        frame = table.conform(frame)
        with self._database.transaction():
            self._database.create(table)
            self._database.append(table, frame)
        self._frames[table] = frame

    def finish(self) -> Path:
        """Write everything into the one file, close it, and return its path."""
        self._database.execute("CHECKPOINT")
        self.close()
        return self._path

    def close(self) -> None:
        """Release the file."""
        if self._opened:
            self._opened.close()
            self._opened = None
