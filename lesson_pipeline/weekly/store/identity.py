"""Telling a workspace that moved from a different one, by what its logs hold."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from lesson_pipeline.core.errors import UsageError
from lesson_pipeline.weekly.ingest.changed_files import FileRead
from lesson_pipeline.weekly.store.database import Database
from lesson_pipeline.weekly.store.migrations import get_meta
from lesson_pipeline.weekly.store.retention import LOG_ROWS

_LEAST_OVERLAP = 0.5


def require_same_workspace(
    store: Database, source: Path, first_row: int, unchanged: int, reads: Sequence[FileRead], found_again: pl.DataFrame
) -> None:
    """Refuse to mix two agents' logs. The rows from `first_row` on were just read from `source`."""
    before = get_meta(store, "source")
    has_moved = before != ascii(str(source))
    intact = [read.file_id for read in reads if read.from_line != 1]
    # A stamp holds the inode's change time, so a file with the same stamp is the very file that was read.
    if before is None or unchanged or (intact and not has_moved):
        return
    # In the same place every row may have been regraded. Elsewhere, ids such as `s1` prove too little.
    sameness = "digest" if has_moved else "session_id"
    files = pl.DataFrame({"file_id": intact}, schema={"file_id": pl.Int64})
    with store.viewing("intact", files), store.viewing("found_again", found_again.select("row_id")):
        # Rows later than all stored ones show nothing either way, and a log that keeps its last lines is mostly those.
        n_old, n_new, n_shared, goes_back = store.rows(
            f"""WITH lines AS (
                SELECT bool_or(row_id < $1) AS is_old, min(ts) AS ts,
                    bool_or(row_id >= $1 OR file_id IN (FROM intact) OR row_id IN (FROM found_again)) AS is_new
                FROM ({LOG_ROWS}) GROUP BY {sameness})
            SELECT count(*) FILTER (is_old), count(*) FILTER (is_new AND ts <= latest),
                count(*) FILTER (is_old AND is_new), bool_or(is_new AND ts < latest)
            FROM lines, (SELECT max(ts) AS latest FROM lines WHERE is_old)""",
            first_row,
        )[0]
    is_familiar = n_shared >= max(_LEAST_OVERLAP * min(n_old, n_new), 1)
    # In the same place, logs that were all pruned and then went on are still the same agent's.
    if not is_familiar and (has_moved or goes_back):
        raise UsageError(
            f"This output folder holds the history of {before}, and the logs now in {source} look like another "
            "agent's: they have little in common. Nothing was changed. Give this source its "
            "own --out folder. If it is the same workspace after all, add --moved once."
        )
