"""Which stored rows stay when files change.

A stored row that is no longer where it was read has one of four fates:

- *moved*: a file that is there holds the same text;
- *replaced*: a file now holds a newer version of it;
- *deleted*: it is one of a few that were taken out by hand;
- *kept*: anything else, since rotation, pruning and restoring an older copy must lose nothing.
"""

from collections.abc import Collection
from dataclasses import dataclass, field

import polars as pl

from lesson_pipeline.config import Linking
from lesson_pipeline.ingest.logs import LOGS
from lesson_pipeline.store.database import Database
from lesson_pipeline.store.spans import Span, spans
from lesson_pipeline.tables.declaration import Table
from lesson_pipeline.tables.stored import LOG_TABLES, RAW_OUTCOMES, RAW_RECORDS, ROW_TABLES
from lesson_pipeline.weeks import DAY, HOUR

_MOST_DELETED = 10
"""Up to this many rows taken from the middle of a file are an edit. More may be an accident."""
_STRAY_SECONDS = 365 * DAY
KEPT_FILES = "(SELECT file_id FROM raw_files WHERE is_missing)"
LOG_ROWS = " UNION ALL ".join(f"SELECT row_id, file_id, digest, session_id, ts FROM {t.name}" for t in LOG_TABLES)


@dataclass
class Fates:
    """The rows that did not simply move."""

    kept: list[Span] = field(default_factory=list)
    replaced: list[Span] = field(default_factory=list)
    deleted: list[Span] = field(default_factory=list)
    sessions_removed: int = 0


def settle(
    store: Database, from_lines: dict[int, int], gone: Collection[int], first_row: int, batch: int, settings: Linking
) -> Fates:
    """Decide on the rows of files that have `gone`, and of files that were read again from some line on.

    The rows from `first_row` on were just read. Those that are kept go to an entry of `raw_files` marked with `batch`.
    """
    cuts = from_lines | dict.fromkeys(gone, 1)
    frame = pl.DataFrame({"file_id": list(cuts), "line": list(cuts.values())}, {"file_id": pl.Int64, "line": pl.Int64})
    fates = Fates()
    with store.viewing("cuts", frame), store.viewing("gone", frame.filter(pl.col("file_id").is_in(list(gone)))):
        logs = store.rows(
            "SELECT DISTINCT log FROM raw_files WHERE is_missing OR file_id IN (SELECT file_id FROM cuts)"
        )
        for table in (table for table in LOG_TABLES if any(LOGS[log].table is table for (log,) in logs)):
            _settle_table(store, table, first_row, batch, settings, fates)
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
    return fates


def delete_rows(store: Database, table: Table, row_ids: pl.DataFrame) -> None:
    """Delete some of a table's rows, with all that they list."""
    if row_ids.height:
        with store.viewing("doomed", row_ids.select("row_id")):
            for part in (*ROW_TABLES[table], table):
                store.execute(f"DELETE FROM {part.name} WHERE row_id IN (FROM doomed)")


def drop_empty_files(store: Database) -> None:
    """Forget the missing files of which no row is left."""
    if store.rows(f"{KEPT_FILES} LIMIT 1"):
        holding = " UNION ".join(f"SELECT file_id FROM {table.name}" for table in ROW_TABLES)
        store.execute(f"DELETE FROM raw_files WHERE is_missing AND file_id NOT IN ({holding})")


def _settle_table(store: Database, table: Table, first_row: int, batch: int, settings: Linking, fates: Fates) -> None:
    old = _displaced(store, table, first_row)
    if old.is_empty():
        return
    lost, successors = old.remove("is_moved"), pl.DataFrame(schema={"row_id": pl.Int64})
    if lost.height:
        with store.viewing("old", old):
            fresh = store.frame(
                f"""SELECT {_traits(table)} FROM {table.name} WHERE row_id >= {first_row}
                AND digest NOT IN (SELECT digest FROM old) AND id IN (SELECT id FROM old WHERE NOT is_moved)"""
            )
        successors = _replaced(old, fresh, settings)
    fated = old.with_columns(is_replaced=pl.col("row_id").is_in(successors["row_id"].implode()))
    fated = fated.with_columns(fate=_fate()).sort(~pl.col("fate").str.starts_with("kept"), "row_id")
    # Copies of a row, as in a log and its rotated sibling, are one row with one fate.
    fated = fated.with_columns(
        fate=pl.when(pl.col("digest").is_first_distinct()).then("fate").otherwise(pl.lit("moved"))
    )
    for fate, found in (("kept", fates.kept), ("replaced", fates.replaced), ("deleted", fates.deleted)):
        with store.viewing("fated", fated.filter(fate=fate)):
            found += spans(store, "FROM fated")
    delete_rows(store, table, fated.filter(pl.col("fate").is_in(("moved", "replaced", "deleted"))))
    if (deleted := fated.filter(fate="deleted").select("id").unique()).height:
        left = store.frame(f"SELECT DISTINCT session_id AS id FROM {table.name}")
        fates.sessions_removed += deleted.join(left, on="id", how="anti").height
    _set_apart(store, table, fated.filter(fate="kept").remove("is_gone"), batch)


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
            UNION ALL FROM old WHERE was_kept AND (id IN (SELECT id FROM new) OR digest IN (SELECT digest FROM new)))
        SELECT *, digest IN (
            SELECT digest FROM {table.name} ANTI JOIN displaced USING (row_id) WHERE file_id NOT IN {KEPT_FILES}
            UNION ALL SELECT digest FROM raw_quarantine WHERE row_id >= {first_row}) AS is_moved
        FROM displaced"""
    )


def _replaced(old: pl.DataFrame, fresh: pl.DataFrame, settings: Linking) -> pl.DataFrame:
    """A newer version has the row's id, and its time or its place. It never says less: a grade is not undone."""
    lost = old.with_columns(is_edited=pl.col("is_moved").any().over("file_id")).remove("is_moved")
    is_near = (pl.col("ts") - pl.col("ts_right")).abs() <= settings.id_hours_before * HOUR
    in_place = lost.remove(pl.col("id").is_in(("", "unknown"))).join(fresh, on=("id", "file_id", "line"))
    says_as_much = [pl.col(f"{trait}_right") | ~pl.col(trait) for trait in ("describes_session", "is_graded")]
    offered = fresh.select("id", "ts", "describes_session", "is_graded").unique()
    versions = [
        lost.join(offered, on=("id", "ts")),
        in_place.filter(pl.col("is_edited") | (is_near & pl.col("describes_session"))),
    ]
    return pl.concat(pairs.filter(says_as_much).select("row_id") for pairs in versions)


def _fate() -> pl.Expr:
    is_accounted = pl.col("is_moved") | pl.col("is_replaced")
    line, ts = pl.col("line"), pl.col("ts")

    def of_the_rest(summary: pl.Expr) -> pl.Expr:
        return summary.over("file_id")

    earliest = of_the_rest(ts.filter(is_accounted).min())
    rest = line.filter(is_accounted)
    is_in_the_middle = line.is_between(of_the_rest(rest.min()), of_the_rest(rest.max())) & (ts >= earliest)
    is_one_of_few = of_the_rest((~is_accounted).sum()) <= _MOST_DELETED
    is_deleted = is_one_of_few & ~pl.col("is_gone") & (is_in_the_middle | (ts < earliest - _STRAY_SECONDS))
    return (
        pl.when("is_moved")
        .then(pl.lit("moved"))
        .when("is_replaced")
        .then(pl.lit("replaced"))
        .when("was_kept")
        .then(pl.lit("kept before"))
        .when(is_deleted)
        .then(pl.lit("deleted"))
        .otherwise(pl.lit("kept"))
    )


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
