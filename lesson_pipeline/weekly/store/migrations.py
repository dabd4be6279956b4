"""The durable store's format version, and the way from each older one to the next."""

import ast
import json
import os
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

import duckdb

from lesson_pipeline.core.errors import PipelineError
from lesson_pipeline.core.output import DATABASE, RESULTS
from lesson_pipeline.weekly.store.backups import back_up, how_to_restore
from lesson_pipeline.weekly.store.database import Database, damaged
from lesson_pipeline.weekly.store.pending_notes import add_notes
from lesson_pipeline.weekly.store.spans import spans
from lesson_pipeline.weekly.tables.stored import STORED_TABLES

FORMAT_VERSION = 4


def _add_columns(store: Database) -> None:
    """Later formats add tables and columns. Files that are still there are read again, which fills them."""
    store.execute("ALTER TABLE IF EXISTS lesson_sightings RENAME TO file_history")
    for table in STORED_TABLES:
        if not store.has(table):
            store.create(table)
        for name, (kind, _) in table.columns.items():
            store.execute(f'ALTER TABLE {table.name} ADD COLUMN IF NOT EXISTS "{name}" {kind.sql}')
    store.execute("UPDATE raw_files SET stamp = NULL, checksum = NULL")


def _from_format_1(store: Database) -> None:
    _add_columns(store)
    reward_scale, grade_scale = ast.literal_eval(get_meta(store, "scales") or "(0, 1), (0, 1)")
    for log in ("outcome", "record"):
        store.execute(f"UPDATE raw_{log}s SET reward_low = ?, reward_high = ?", *reward_scale)
        store.execute(f"UPDATE raw_{log}_grades SET low = ?, high = ?, metric = lower(trim(metric))", *grade_scale)
        store.execute(f"UPDATE raw_{log}_grades SET metric = 'grades.reward' WHERE metric = 'reward'")
        # Format 1 knew only the latest scale. A kept file with rewards off it was read under one that is now unknown.
        unknown = f"file_id IN (SELECT file_id FROM raw_{log}s WHERE reward NOT BETWEEN reward_low AND reward_high)"
        add_notes(
            store,
            [
                f"Counting {span} as ungraded, because their rewards are on an earlier scale that was not recorded. "
                "To count them, put the file back for one run with that scale in the settings."
                for span in spans(store, f"FROM raw_{log}s WHERE {unknown}")
            ],
        )
        store.execute(f"UPDATE raw_{log}s SET reward_low = NULL, reward_high = NULL WHERE {unknown}")
    store.execute("UPDATE raw_files SET batch = CASE WHEN is_missing THEN 0 END")
    store.execute("DELETE FROM meta WHERE key = 'scales'")


MIGRATIONS: dict[int, Callable[[Database], None]] = {1: _from_format_1, 2: _add_columns, 3: _add_columns}
"""For each older version, what turns it into the next. All that are needed run in one transaction."""


def open_store(path: Path) -> Database:
    """Open the durable store, creating or migrating it. One from a newer release is refused untouched."""
    if not path.exists():
        _create(path)
    try:
        with closing(Database(path, read_only=True)) as unchanged:
            stored = get_meta(unchanged, "format_version") or ""
    except duckdb.CatalogException as error:
        raise damaged(path, "it is some other database") from error
    if not stored.isdecimal() or int(stored) not in (*MIGRATIONS, FORMAT_VERSION):
        raise PipelineError(
            f"{path} has format version {stored}, and this release reads versions up to {FORMAT_VERSION}. "
            "It was left untouched. Upgrade lesson-pipeline, or choose another --out."
        )
    store = Database(path)
    try:
        store.execute("CHECKPOINT")  # After a crash, so that the one file is the whole store for a backup.
        if int(stored) < FORMAT_VERSION:
            _migrate(store, int(stored))
    except BaseException:
        store.close()
        raise
    return store


def get_meta(store: Database, key: str) -> str | None:
    """One fact about the store itself."""
    return next((value for (value,) in store.rows("SELECT value FROM meta WHERE key = ?", key)), None)


def set_meta(store: Database, key: str, value: str) -> None:
    """Record one. An unchanged value writes nothing."""
    if get_meta(store, key) != value:
        store.execute("INSERT OR REPLACE INTO meta VALUES (?, ?)", key, value)


def remove_database(path: Path) -> None:
    """Delete a DuckDB file and its write-ahead log."""
    for file in (path.with_name(f"{path.name}.wal"), path):
        file.unlink(missing_ok=True)


def _migrate(store: Database, stored: int) -> None:
    backup = back_up(store.path, f"format-{FORMAT_VERSION}")
    try:
        with store.transaction():
            for version in range(stored, FORMAT_VERSION):
                MIGRATIONS[version](store)
            set_meta(store, "format_version", str(FORMAT_VERSION))
            add_notes(store, [f"Upgraded the store to format {FORMAT_VERSION}. The earlier one is at {backup}."])
    except Exception:
        backup.unlink()  # The store is as it was, and each further try would leave another copy.
        raise
    store.execute("CHECKPOINT")


def _holds_weekly_results(out: Path) -> bool:
    """Those of a logged trial come from its logs alone, and have no store behind them."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        if json.loads((out / RESULTS).read_bytes())["trial"]:
            return False
    return (out / DATABASE).exists()


def _create(path: Path) -> None:
    """Built under another name, so that a crash leaves no half-made store."""
    if _holds_weekly_results(path.parent.parent):
        raise PipelineError(
            f"{path} is missing, but its folder holds results. Going on would overwrite them with a history that "
            f"lacks the rows of rotated logs and all snapshots, so nothing was changed. {how_to_restore(path)}"
        )
    unfinished = path.with_suffix(".new")
    remove_database(unfinished)
    with closing(Database(unfinished)) as store:
        with store.transaction():
            store.execute("CREATE TABLE meta (key VARCHAR PRIMARY KEY, value VARCHAR)")
            set_meta(store, "format_version", str(FORMAT_VERSION))
            for table in STORED_TABLES:
                store.create(table)
        store.execute("CHECKPOINT")
    os.replace(unfinished, path)
