"""The durable store's format version, and the way from each older one to the next."""

import ast
import os
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from lesson_pipeline.errors import PipelineError
from lesson_pipeline.store.database import Database
from lesson_pipeline.tables.stored import STORED_TABLES

FORMAT_VERSION = 2


def _from_format_1(store: Database) -> None:
    """Format 2 only adds tables and columns. Files that are still there are read again, which fills them."""
    for table in STORED_TABLES:
        if not store.has(table):
            store.create(table)
        for name, (kind, _) in table.columns.items():
            store.execute(f'ALTER TABLE {table.name} ADD COLUMN IF NOT EXISTS "{name}" {kind.sql}')
    reward_scale, grade_scale = ast.literal_eval(get_meta(store, "scales") or "(0, 1), (0, 1)")
    for log in ("outcome", "record"):
        store.execute(f"UPDATE raw_{log}s SET reward_low = ?, reward_high = ?", *reward_scale)
        store.execute(f"UPDATE raw_{log}_grades SET low = ?, high = ?", *grade_scale)
    store.execute("DELETE FROM meta WHERE key = 'scales'")


MIGRATIONS: dict[int, Callable[[Database], None]] = {1: _from_format_1}
"""For each older version, what turns it into the next. All that are needed run in one transaction."""


def open_store(path: Path) -> Database:
    """Open the durable store, creating or migrating it. One from a newer release is refused untouched."""
    if not path.exists():
        _create(path)
    with closing(Database(path, read_only=True)) as unchanged:
        stored = get_meta(unchanged, "format_version") or ""
    if not stored.isdecimal() or int(stored) not in (*MIGRATIONS, FORMAT_VERSION):
        raise PipelineError(
            f"{path} has format version {stored}, and this release reads versions up to {FORMAT_VERSION}. "
            "It was left untouched. Upgrade lesson-pipeline, or choose another --out."
        )
    store = Database(path)
    try:
        with store.transaction():
            for version in range(int(stored), FORMAT_VERSION):
                MIGRATIONS[version](store)
            set_meta(store, "format_version", str(FORMAT_VERSION))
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


def _create(path: Path) -> None:
    """Built under another name, so that a crash leaves no half-made store."""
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
