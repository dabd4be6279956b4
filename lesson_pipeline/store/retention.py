"""Which stored rows stay when files change.

A file that is edited replaces its rows. What was pruned stays: the rows of a file that has gone, and those that a file
lost from its head or in bulk. They go when they turn up in a file that is there, or when the user asks.
"""

from collections.abc import Collection, Sequence

import polars as pl

from lesson_pipeline.config import Linking
from lesson_pipeline.ingest.reading import FileRead
from lesson_pipeline.store.database import Database
from lesson_pipeline.tables.declaration import Table
from lesson_pipeline.tables.stored import LOG_TABLES, RAW_FILES, RAW_RECORDS, ROW_TABLES
from lesson_pipeline.weeks import HOUR

_MOST_EDITED = 10
"""Up to this many rows taken from the middle of a file are an edit. More may be an accident."""
_MISSING = "(SELECT file_id FROM raw_files WHERE is_missing)"
LOG_ROWS = " UNION ALL ".join(f"SELECT row_id, file_id, digest, session_id, ts FROM {t.name}" for t in LOG_TABLES)


def record_files(store: Database, read: pl.DataFrame, gone: Collection[int]) -> None:
    """Restate the files that were read, and mark those that have gone."""
    with store.viewing("looked_at", read.select("file_id")):
        store.execute("DELETE FROM raw_files WHERE file_id IN (FROM looked_at)")
    store.append(RAW_FILES, read)
    with store.viewing("gone", pl.DataFrame({"file_id": list(gone)}, schema={"file_id": pl.Int64})):
        store.execute("UPDATE raw_files SET is_missing = true WHERE file_id IN (FROM gone)")


def drop_replaced(store: Database, reads: Sequence[FileRead], first_row: int, settings: Linking) -> int:
    """Drop the older rows that were read again, and return how many session ids went with them."""
    if not reads:
        return 0
    cuts = pl.DataFrame(
        [(read.file_id, read.from_line, read.is_rewritten, read.is_truncated) for read in reads],
        schema=["file_id", "from_line", "is_rewritten", "is_truncated"],
        orient="row",
    )
    with store.viewing("cuts", cuts):
        for table in LOG_TABLES:
            _keep_pruned(store, table, first_row, settings)
        removed = 0
        for table in ROW_TABLES:
            replaced = f"""SELECT row_id FROM {table.name} JOIN cuts USING (file_id)
                WHERE row_id < {first_row} AND line >= from_line"""
            if table in LOG_TABLES and store.rows(f"{replaced} LIMIT 1"):
                removed += store.value(
                    f"""SELECT count(*) FROM (SELECT 1 FROM {table.name} GROUP BY session_id
                    HAVING bool_and(row_id IN ({replaced})))"""
                )
            _delete(store, table, replaced)
    return removed


def drop_moved(store: Database) -> None:
    """Drop the rows of missing files that a present file now holds, as after archiving, renaming or compressing."""
    if not store.rows(f"{_MISSING} LIMIT 1"):
        return
    for table in ROW_TABLES:
        # A record that was regraded on its way into an archive is still the same record.
        sameness = "coalesce(session_id || ' ' || ts, digest::VARCHAR)" if table is RAW_RECORDS else "digest"
        present = f"SELECT {sameness} FROM {table.name} WHERE file_id NOT IN {_MISSING}"
        missing = f"SELECT row_id FROM {table.name} WHERE file_id IN {_MISSING}"
        _delete(store, table, f"{missing} AND {sameness} IN ({present})")
    holding = " UNION ".join(f"SELECT file_id FROM {table.name}" for table in ROW_TABLES)
    store.execute(f"DELETE FROM raw_files WHERE is_missing AND file_id NOT IN ({holding})")


def forget_missing(store: Database) -> int:
    """Drop everything that was read from files that have gone, and return how many files that was."""
    forgotten = int(store.value(f"SELECT count(*) FROM {_MISSING}"))
    for table in ROW_TABLES:
        _delete(store, table, f"SELECT row_id FROM {table.name} WHERE file_id IN {_MISSING}")
    store.execute("DELETE FROM raw_files WHERE is_missing")
    return forgotten


def _keep_pruned(store: Database, table: Table, first_row: int, settings: Linking) -> None:
    """Move the rows that stay to a missing file of their own."""
    # A record is replaced by any later version of it, but the other logs have many rows for one session.
    may_be_head = "is_lost" if table is RAW_RECORDS else "true"
    pruned = store.frame(
        f"""WITH rewritten AS MATERIALIZED (
            SELECT row_id, file_id, is_truncated, row_id >= {first_row} AS is_new, digest, ts,
                coalesce(session_id, '') AS id
            FROM {table.name} JOIN cuts USING (file_id) WHERE is_rewritten),
        new AS (FROM rewritten WHERE is_new),
        old AS (
            SELECT *, NOT EXISTS (
                FROM new WHERE new.file_id = old.file_id AND new.id = old.id AND (
                    length(id) > {settings.short_id_length}
                    OR abs(new.ts - old.ts) <= {settings.id_hours_before * HOUR})
            ) AS is_lost
            FROM rewritten AS old ANTI JOIN new USING (file_id, digest) WHERE NOT old.is_new)
        SELECT row_id, file_id FROM old
        LEFT JOIN (SELECT file_id, min(ts) AS first FROM new GROUP BY ALL) USING (file_id)
        QUALIFY is_truncated OR ({may_be_head} AND coalesce(ts < first, true))
            OR (is_lost AND count(*) FILTER (is_lost) OVER (PARTITION BY file_id) > {_MOST_EDITED})"""
    )
    if pruned.is_empty():
        return
    last_file = store.value("SELECT max(file_id) FROM raw_files")
    with store.viewing("pruned", pruned.with_columns(earlier=last_file + pl.col("file_id").rank("dense"))):
        store.execute(
            """INSERT INTO raw_files SELECT DISTINCT raw_files.* REPLACE (earlier AS file_id, true AS is_missing)
            FROM raw_files JOIN pruned USING (file_id)"""
        )
        store.execute(
            f"UPDATE {table.name} SET file_id = earlier FROM pruned WHERE {table.name}.row_id = pruned.row_id"
        )


def _delete(store: Database, table: Table, row_ids: str) -> None:
    if store.rows(f"{row_ids} LIMIT 1"):
        for part in (*ROW_TABLES[table], table):
            store.execute(f"DELETE FROM {part.name} WHERE row_id IN ({row_ids})")
