"""The linked tables of a published database, for the commands that estimate from them anew."""

import duckdb
import polars as pl

from lesson_pipeline.weekly.analysis.history import History
from lesson_pipeline.weekly.store.database import read_table
from lesson_pipeline.weekly.tables.declaration import Table
from lesson_pipeline.weekly.tables.linked import ASSIGNMENTS, EXPOSURES, LESSONS, SESSIONS


def read_history(connection: duckdb.DuckDBPyConnection) -> History:
    """A column that an earlier release did not publish is null."""

    def read(table: Table) -> pl.DataFrame:
        present = [name for name in connection.table(table.name).columns if name in table.columns]
        return pl.concat([table.empty(), read_table(connection, table, present)], how="diagonal")

    return History(*map(read, (SESSIONS, LESSONS, EXPOSURES, ASSIGNMENTS)))
