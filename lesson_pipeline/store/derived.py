"""The derived tables: a working database that each ingestion starts anew, and that is copied when published."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

import polars as pl

from lesson_pipeline.errors import PipelineError
from lesson_pipeline.store.database import Database
from lesson_pipeline.store.migrations import remove_database
from lesson_pipeline.tables.declaration import Table

T = TypeVar("T")


class Derived:
    """Starting empty means that tables of different ingestions never meet, and that the file cannot grow.

    One thread does all work on the file, in order, while the run goes on with the frames in memory. Once a write has
    failed nothing more is written, so the file never holds a table without those that were stored before it.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._opened: Database | None = None
        self._frames: dict[Table, pl.DataFrame] = {}
        self._thread = ThreadPoolExecutor(1, "derived")
        self._failure: Exception | None = None

    def clear(self) -> None:
        """Drop every table."""
        self.flush()
        self._release()
        self._frames.clear()
        remove_database(self._path)

    def has(self, table: Table) -> bool:
        """Whether it was computed since the last ingestion."""
        return table in self._frames or self._queue(lambda database: database.has(table)).result()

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
            self._frames[table] = self._queue(lambda database: database.read(table)).result()
        return self._frames[table]

    def replace(self, table: Table, frame: pl.DataFrame) -> None:
        """Restate a table in one transaction, without waiting for it. If it fails, a later call raises the error."""
        self._raise_failure()
        self._frames[table] = frame = table.conform(frame)
        own = frame.clone()  # Polars objects are not for sharing between threads; their data is.

        def write(database: Database) -> None:
            with database.transaction():
                database.create(table)
                database.append(table, own)

        self._queue(write)

    def flush(self) -> None:
        """Wait until every table is in the file."""
        self._thread.submit(self._raise_failure).result()

    def finish(self) -> Path:
        """Write everything into the one file, close it, and return its path."""
        self._queue(lambda database: database.execute("CHECKPOINT")).result()
        self._release()
        return self._path

    def close(self) -> None:
        """Let the writes end, and release the file."""
        self._thread.shutdown()
        self._release()

    def _queue(self, work: Callable[[Database], T]) -> Future[T]:
        def in_turn() -> T:
            self._raise_failure()
            try:
                self._opened = self._opened or Database(self._path)
                return work(self._opened)
            except Exception as error:
                self._failure = error
                raise

        return self._thread.submit(in_turn)

    def _raise_failure(self) -> None:
        if self._failure:
            raise self._failure

    def _release(self) -> None:
        if self._opened:
            self._opened.close()
            self._opened = None
