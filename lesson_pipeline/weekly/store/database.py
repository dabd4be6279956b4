"""One DuckDB file, read and written as declared tables."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import duckdb
import polars as pl
import pyarrow as pa

from lesson_pipeline.core.connection import connect
from lesson_pipeline.core.errors import PipelineError
from lesson_pipeline.weekly.store.backups import how_to_restore
from lesson_pipeline.weekly.tables.declaration import Table

_BATCH_ROWS = 500_000
_DAMAGE = re.compile(
    r"checksum|corrupt|not a valid DuckDB|read (enough|all) bytes|replaying WAL|deserializ", re.IGNORECASE
)
"""DuckDB raises the same exception for a damaged file as for a full disk, so only its words tell them apart."""


class Database:
    """A connection. Queries name declared tables only; users' text goes in as parameters or frames."""

    def __init__(self, path: Path, *, read_only: bool = False, storage_version: str | None = None) -> None:
        self.path = path
        with self._naming_damage():
            self._connection = connect(path, read_only=read_only, storage_version=storage_version)

    def close(self) -> None:
        """Release the file. Closing twice is harmless."""
        self._connection.close()

    def execute(self, query: str, *params: object) -> None:
        """Run a statement."""
        with self._naming_damage():
            self._connection.execute(query, params)

    def rows(self, query: str, *params: object) -> list[tuple[Any, ...]]:
        """The result of a query."""
        with self._naming_damage():
            return self._connection.sql(query, params=params).fetchall()

    def value(self, query: str, *params: object) -> Any:
        """The first value of a query's result."""
        return self.rows(query, *params)[0][0]

    def frame(self, query: str) -> pl.DataFrame:
        """The result of a query."""
        with self._naming_damage():
            return pl.DataFrame(self._connection.sql(query).pl())

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All of the block's writes, or none."""
        self._connection.begin()
        try:
            yield
        except BaseException:
            with suppress(duckdb.Error):  # After a failed write there may be nothing left to roll back.
                self._connection.rollback()
            raise
        self.execute("COMMIT")

    @contextmanager
    def viewing(self, name: str, frame: pl.DataFrame) -> Iterator[None]:
        """Let the block's queries read `frame` as `name`."""
        # `to_arrow` would copy all text, and `pa.table` would import pandas if it is installed.
        self._connection.register(name, pa.RecordBatchReader.from_stream(frame).read_all())
        try:
            yield
        finally:
            with suppress(duckdb.Error):
                self._connection.unregister(name)

    def has(self, table: Table) -> bool:
        """Whether the table exists."""
        return bool(self.rows("SELECT 1 FROM duckdb_tables() WHERE table_name = ?", table.name))

    def count(self, table: Table) -> int:
        """Its number of rows."""
        return int(self.value(f"SELECT count(*) FROM {table.name}"))

    def create(self, table: Table) -> None:
        """Make the table, empty, in place of any that exists."""
        columns = ", ".join(f'"{name}" {kind.sql}' for name, (kind, _) in table.columns.items())
        self.execute(f"CREATE OR REPLACE TABLE {table.name} ({columns})")

    def append(self, table: Table, frame: pl.DataFrame) -> None:
        """Add rows."""
        if frame.height:
            with self.viewing("incoming", frame):
                self.execute(f"INSERT INTO {table.name} BY NAME FROM incoming")

    @contextmanager
    def on_one_thread(self) -> Iterator[None]:
        """For many appends. Several threads would each leave a half-filled row group, to be compressed again later."""
        self.execute("SET threads = 1")
        try:
            yield
        finally:
            with suppress(duckdb.Error):
                self._connection.execute("RESET threads")

    def read(self, table: Table, columns: Sequence[str] = (), clause: str = "") -> pl.DataFrame:
        """Its rows."""
        with self._naming_damage():
            return read_table(self._connection, table, columns, clause)

    @contextmanager
    def _naming_damage(self) -> Iterator[None]:
        try:
            yield
        except (duckdb.Error, OSError) as error:  # Arrow passes DuckDB's errors on as `OSError`.
            cause = str(error).partition("\n")[0].replace(str(self.path), self.path.name)
            if _DAMAGE.search(cause):
                raise damaged(self.path, cause) from error
            raise


def damaged(path: Path, cause: str) -> PipelineError:
    """The error for a store that cannot be read."""
    return PipelineError(f"{path} is damaged ({cause}). The earlier results stay.\n{how_to_restore(path)}")


def read_table(
    connection: duckdb.DuckDBPyConnection, table: Table, columns: Sequence[str] = (), clause: str = ""
) -> pl.DataFrame:
    """A table's rows with their declared types. In batches, so that labels are never all in memory as text."""
    schema = pl.Schema({name: table.schema[name] for name in columns or table.columns})
    names = ", ".join(f'"{name}"' for name in schema)
    batches = connection.sql(f"SELECT {names} FROM {table.name} {clause}").to_arrow_reader(_BATCH_ROWS)
    frames = [pl.DataFrame(batch).cast(schema) for batch in batches]
    return pl.concat(frames or [pl.DataFrame(schema=schema)], rechunk=True)
