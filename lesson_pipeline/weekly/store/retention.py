"""Which stored rows stay when files change.

A stored row that is no longer where it was read has one of three outcomes:

- *moved*: a file that is there holds the same text;
- *replaced*: a file now holds a newer version of it;
- *kept*: anything else, since rotation, pruning and a sliding window must lose nothing. Only `forget` removes a row.
"""

from collections.abc import Collection
from dataclasses import dataclass, field

import polars as pl

from lesson_pipeline.weekly.ingest.logs import LOGS
from lesson_pipeline.weekly.store.database import Database
from lesson_pipeline.weekly.store.newer_rows import drop_repeated_grades, inherit, pair_rows, precision_of_times
from lesson_pipeline.weekly.store.spans import Span, spans
from lesson_pipeline.weekly.tables.declaration import Table
from lesson_pipeline.weekly.tables.stored import LOG_TABLES, RAW_OUTCOMES, RAW_RECORDS, ROW_TABLES

KEPT_FILES = "(SELECT file_id FROM raw_files WHERE is_missing)"
LOG_ROWS = " UNION ALL ".join(f"SELECT row_id, file_id, digest, session_id, ts FROM {t.name}" for t in LOG_TABLES)


@dataclass
class RowOutcomes:
    """The rows that did not simply move."""

    kept: list[Span] = field(default_factory=list)
    replaced: list[Span] = field(default_factory=list)
    inherited: list[str] = field(default_factory=list)
    """The keys that the newer versions lack, and whose stored values stay."""


@dataclass(frozen=True)
class Reading:
    """The reading of the logs that has just ended."""

    first_row: int
    """The rows from here on are its own."""
    batch: int
    """Marks the entries of `raw_files` that hold the rows which it keeps."""
    adds_rows_up: bool
    """Some metric is the sum of a session's rows."""
    rereads_table: bool
    """A table was read again, under the same settings as before."""


def reconcile_rows(
    store: Database, from_lines: dict[int, int], gone: Collection[int], unchanged: pl.DataFrame, reading: Reading
) -> RowOutcomes:
    """Decide on the rows of files that have `gone`, and of files that were read again from some line on.

    `unchanged` has the `row_id` and new `line` of stored rows that were found again in their file, and not parsed.
    """
    first_row, batch = reading.first_row, reading.batch
    cuts = from_lines | dict.fromkeys(gone, 1)
    frame = pl.DataFrame({"file_id": list(cuts), "line": list(cuts.values())}, {"file_id": pl.Int64, "line": pl.Int64})
    outcomes = RowOutcomes()
    with (
        store.viewing("cuts", frame),
        store.viewing("gone", frame.filter(pl.col("file_id").is_in(list(gone)))),
        store.viewing("unchanged", unchanged),
    ):
        logs = store.rows(
            "SELECT DISTINCT log FROM raw_files WHERE is_missing OR file_id IN (SELECT file_id FROM cuts)"
        )
        for table in (table for table in LOG_TABLES if any(LOGS[log].table is table for (log,) in logs)):
            _reconcile_table(store, table, reading, outcomes)
        store.execute(
            "UPDATE raw_records SET line = found.line FROM unchanged AS found WHERE raw_records.row_id = found.row_id"
        )
        store.execute(
            "UPDATE raw_files SET is_missing = true, batch = ? WHERE file_id IN (SELECT file_id FROM gone)", batch
        )
        # An unreadable line stays only as long as its file was neither rewritten nor found under another name.
        store.execute(
            f"""DELETE FROM raw_quarantine AS old WHERE row_id < $1 AND CASE WHEN file_id IN {KEPT_FILES}
                THEN raw IN (SELECT raw FROM raw_quarantine WHERE row_id >= $1)
                    OR digest IN (SELECT digest FROM ({LOG_ROWS}) WHERE row_id >= $1)
                ELSE EXISTS (FROM cuts WHERE cuts.file_id = old.file_id AND cuts.line <= old.line) END""",
            first_row,
        )
    drop_empty_files(store)
    return outcomes


def delete_rows(store: Database, table: Table, row_ids: pl.DataFrame) -> None:
    """Delete some of a table's rows, with all that they list."""
    if row_ids.height:
        with store.viewing("unwanted", row_ids.select("row_id")):
            for part in (*ROW_TABLES[table], table):
                store.execute(f"DELETE FROM {part.name} WHERE row_id IN (FROM unwanted)")


def drop_empty_files(store: Database) -> None:
    """Forget the missing files of which no row is left."""
    if store.rows(f"{KEPT_FILES} LIMIT 1"):
        holding = " UNION ".join(f"SELECT file_id FROM {table.name}" for table in ROW_TABLES)
        store.execute(f"DELETE FROM raw_files WHERE is_missing AND file_id NOT IN ({holding})")


def _reconcile_table(store: Database, table: Table, reading: Reading, outcomes: RowOutcomes) -> None:
    first_row = reading.first_row
    old = _displaced(store, table, first_row)
    fresh = pairs = pl.DataFrame(schema=dict.fromkeys(("digest", "digest_new"), pl.Int64))
    if not old["is_moved"].all():
        if table is RAW_OUTCOMES and reading.adds_rows_up:
            drop_repeated_grades(store, old.remove("is_moved"), first_row)
        lost, fresh = _lost_and_fresh(store, table, old, first_row)
        pairs = pair_rows(lost, fresh, store.value(f"SELECT max(ts) FROM {table.name} WHERE row_id < {first_row}"))
    if table is RAW_OUTCOMES:
        outcomes.inherited = inherit(store, pairs, first_row, rereads_table=reading.rereads_table)
    elif pairs.height:  # A record inherits nothing, so it stays beside a version that would undo its grade.
        pairs = pairs.filter(pl.col("is_graded_new") | ~pl.col("is_graded"))
    old = old.with_columns(is_replaced=pl.col("digest").is_in(pairs["digest"].implode())).sort(
        ~pl.col("was_kept"), "row_id"
    )
    # Copies of a row, as in a log and its rotated sibling, are one row.
    is_copy = ~pl.col("digest").is_first_distinct()
    stays = ~(pl.col("is_moved") | pl.col("is_replaced") | is_copy)
    kept = old.filter(stays, ~pl.col("was_kept"))
    for rows, found in ((kept, outcomes.kept), (old.filter("is_replaced", ~is_copy), outcomes.replaced)):
        with store.viewing("affected", rows):
            found += spans(store, "FROM affected")
    delete_rows(store, table, old.remove(stays))
    _set_apart(store, table, kept.remove("is_gone"), reading.batch)
    if table is RAW_OUTCOMES and fresh.height:
        _outdate(store, old.filter(stays), fresh)


def _traits(table: Table) -> str:
    """What tells a newer version of a row from another row of its session."""
    describes = {RAW_OUTCOMES: "starts_with(lists, 'lessons')", RAW_RECORDS: "true"}.get(table, "false")
    is_graded = "reward IS NOT NULL" if "reward" in table.columns else "false"
    return f"""row_id, file_id, line, digest, ts, coalesce(session_id, '') AS id,
        {describes} AS describes_session, {is_graded} AS is_graded"""


def _displaced(store: Database, table: Table, first_row: int) -> pl.DataFrame:
    """The stored rows whose place is gone or was read again, and the kept ones that a new row may stand for."""
    return store.frame(
        f"""WITH new AS (SELECT digest, coalesce(session_id, '') AS id FROM {table.name} WHERE row_id >= {first_row}),
        old AS (
            SELECT {_traits(table)}, file_id IN {KEPT_FILES} AS was_kept,
                file_id IN (SELECT file_id FROM gone) AS is_gone
            FROM {table.name} WHERE row_id < {first_row}),
        displaced AS MATERIALIZED (
            FROM old SEMI JOIN cuts ON cuts.file_id = old.file_id AND cuts.line <= old.line
                ANTI JOIN unchanged USING (row_id)
            UNION ALL FROM old WHERE was_kept AND (id IN (SELECT id FROM new) OR digest IN (SELECT digest FROM new)))
        SELECT *, digest IN (
            SELECT digest FROM {table.name} ANTI JOIN displaced USING (row_id) WHERE file_id NOT IN {KEPT_FILES}
            UNION ALL SELECT digest FROM raw_quarantine WHERE row_id >= {first_row}) AS is_moved
        FROM displaced"""
    )


def _lost_and_fresh(store: Database, table: Table, old: pl.DataFrame, first_row: int) -> list[pl.DataFrame]:
    """The rows whose text is in no file any more, and their sessions' rows with a new text; see `pair_rows`."""
    edited = f"""SELECT file_id FROM {table.name} WHERE row_id < {first_row} AND file_id IN (SELECT file_id FROM cuts)
        GROUP BY file_id HAVING 0.5 <= mean(((row_id, line) IN (SELECT (row_id, line) FROM unchanged)
            OR (file_id, line, digest) IN (
                SELECT (file_id, line, digest) FROM {table.name} WHERE row_id >= {first_row}))::INTEGER)"""
    with store.viewing("old", old):
        fresh = store.frame(
            f"""SELECT {_traits(table)}, file_id IN ({edited}) AS is_edited FROM {table.name}
            WHERE row_id >= {first_row} AND digest NOT IN (SELECT digest FROM old)
                AND id IN (SELECT id FROM old WHERE NOT is_moved)"""
        )
    lost = old.with_columns(n_in_session=pl.col("digest").n_unique().over("id")).remove("is_moved")
    sides = [
        rows.sort("row_id").unique("digest", keep="first") for rows in (lost.join(fresh, on="id", how="semi"), fresh)
    ]
    if table is not RAW_OUTCOMES or fresh.is_empty():  # Only outcome rows are exported, and so written in other ways.
        return [rows.with_columns(precision=0.001, grades=0) for rows in sides]
    precisions = store.frame("SELECT row_id, file_id, ts FROM raw_outcomes").select(
        "row_id", precision=precision_of_times().over("file_id", pl.col("row_id") >= first_row)
    )
    with store.viewing("both_sides", pl.concat(rows.select("row_id") for rows in sides)):
        grades = store.frame(
            f"""SELECT row_id, bit_xor(hash(metric, value)) AS grades FROM (
                FROM raw_outcome_grades SEMI JOIN both_sides USING (row_id)
                QUALIFY count(DISTINCT row_id >= {first_row}) OVER (PARTITION BY metric) = 2)
            GROUP BY row_id"""
        )
    described = precisions.join(grades, on="row_id", how="left").with_columns(pl.col("grades").fill_null(0))
    return [rows.join(described, on="row_id") for rows in sides]


def _outdate(store: Database, kept: pl.DataFrame, fresh: pl.DataFrame) -> None:
    """A newer export wins for its sessions, even over a kept row with a later time."""
    rows = kept.join(fresh.group_by("id").agg(newer=pl.col("ts").min()), on="id").filter(pl.col("ts") > pl.col("newer"))
    with store.viewing("outdated", rows.select("row_id")):
        store.execute("UPDATE raw_outcomes SET is_outdated = true WHERE row_id IN (FROM outdated)")


def _set_apart(store: Database, table: Table, rows: pl.DataFrame, batch: int) -> None:
    """Move rows that a file has lost to a missing file of the same name."""
    if rows.is_empty():
        return
    last_file = store.value("SELECT max(file_id) FROM raw_files")
    with store.viewing("kept", rows.select("row_id", "file_id", earlier=last_file + pl.col("file_id").rank("dense"))):
        store.execute(
            """INSERT INTO raw_files BY NAME
            SELECT DISTINCT earlier AS file_id, log, file, true AS is_missing, ? AS batch
            FROM raw_files JOIN kept USING (file_id)""",
            batch,
        )
        store.execute(f"UPDATE {table.name} SET file_id = earlier FROM kept WHERE {table.name}.row_id = kept.row_id")
