"""Which stored rows stay when files change.

A file that is rewritten replaces its rows. The rows of a file that has gone stay, until the same rows turn up in a
file that is there, or the user asks to forget them.
"""

from collections.abc import Collection, Sequence

import polars as pl

from lesson_pipeline.sources.reading import FileRead
from lesson_pipeline.tables.declaration import Table
from lesson_pipeline.tables.stored import LOG_TABLES, RAW_FILES, ROW_TABLES
from lesson_pipeline.warehouse.database import Database

_MISSING = "(SELECT file_id FROM raw_files WHERE is_missing)"
LOG_ROWS = " UNION ALL ".join(f"SELECT row_id, file_id, digest, session_id, ts FROM {t.name}" for t in LOG_TABLES)


def record_files(store: Database, read: pl.DataFrame, gone: Collection[int]) -> None:
    """Restate the files that were read, and mark those that have gone."""
    with store.viewing("looked_at", read.select("file_id")):
        store.execute("DELETE FROM raw_files WHERE file_id IN (FROM looked_at)")
    store.append(RAW_FILES, read)
    with store.viewing("gone", pl.DataFrame({"file_id": list(gone)}, schema={"file_id": pl.Int64})):
        store.execute("UPDATE raw_files SET is_missing = true WHERE file_id IN (FROM gone)")


def drop_replaced(store: Database, reads: Sequence[FileRead], first_row: int) -> int:
    """Drop the older rows that were read again, and return by how many rows the rewritten files shrank."""
    if not reads:
        return 0
    cuts = pl.DataFrame(
        [(read.file_id, read.from_line, read.is_rewritten, read.is_truncated) for read in reads],
        schema=["file_id", "from_line", "is_rewritten", "is_truncated"],
        orient="row",
    )
    with store.viewing("cuts", cuts):
        _keep_restarted(store, first_row)
        shrunk = store.value(
            f"""SELECT coalesce(sum(CASE WHEN row_id < ? THEN 1 ELSE -1 END), 0)
            FROM ({LOG_ROWS}) WHERE file_id IN (SELECT file_id FROM cuts WHERE is_rewritten)""",
            first_row,
        )
        for table in ROW_TABLES:
            replaced = f"JOIN cuts USING (file_id) WHERE row_id < {first_row} AND line >= from_line"
            _delete(store, table, f"SELECT row_id FROM {table.name} {replaced}")
    return max(int(shrunk), 0)


def drop_moved(store: Database) -> None:
    """Drop the rows of missing files that a present file now holds, as after archiving, renaming or compressing."""
    if not store.rows(f"{_MISSING} LIMIT 1"):
        return
    for table in ROW_TABLES:
        present = f"SELECT digest FROM {table.name} WHERE file_id NOT IN {_MISSING}"
        _delete(store, table, f"SELECT row_id FROM {table.name} WHERE file_id IN {_MISSING} AND digest IN ({present})")
    holding = " UNION ".join(f"SELECT file_id FROM {table.name}" for table in ROW_TABLES)
    store.execute(f"DELETE FROM raw_files WHERE is_missing AND file_id NOT IN ({holding})")


def forget_missing(store: Database) -> int:
    """Drop everything that was read from files that have gone, and return how many files that was."""
    forgotten = int(store.value(f"SELECT count(*) FROM {_MISSING}"))
    for table in ROW_TABLES:
        _delete(store, table, f"SELECT row_id FROM {table.name} WHERE file_id IN {_MISSING}")
    store.execute("DELETE FROM raw_files WHERE is_missing")
    return forgotten


def _keep_restarted(store: Database, first_row: int) -> None:
    """Treat as gone the earlier self of a file that was cut off, emptied, or started anew with later sessions."""
    restarted = store.rows(
        f"""WITH seen AS (
            SELECT file_id, is_truncated, session_id, bool_or(row_id < $1) AS is_old, bool_or(row_id >= $1) AS is_new,
                min(ts) AS first, max(ts) AS last
            FROM ({LOG_ROWS}) JOIN cuts USING (file_id) WHERE is_rewritten GROUP BY ALL)
        SELECT file_id FROM seen GROUP BY file_id, is_truncated
        HAVING bool_or(is_old) AND (is_truncated OR NOT bool_or(is_old AND is_new)
            AND coalesce(min(first) FILTER (is_new) > max(last) FILTER (is_old), true))
        ORDER BY file_id""",
        first_row,
    )
    for (file_id,) in restarted:
        earlier = store.value("SELECT max(file_id) + 1 FROM raw_files")
        store.execute(
            "INSERT INTO raw_files SELECT * REPLACE (? AS file_id, true AS is_missing) FROM raw_files WHERE file_id = ?",
            earlier,
            file_id,
        )
        for table in LOG_TABLES:
            store.execute(
                f"UPDATE {table.name} SET file_id = ? WHERE file_id = ? AND row_id < ?", earlier, file_id, first_row
            )


def _delete(store: Database, table: Table, row_ids: str) -> None:
    if store.rows(f"{row_ids} LIMIT 1"):
        for part in (*ROW_TABLES[table], table):
            store.execute(f"DELETE FROM {part.name} WHERE row_id IN ({row_ids})")
