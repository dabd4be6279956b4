"""Records that are stored already. The recorder rewrites its whole file for each grade, but few of its lines change.

A reader that knows a line's hash reports a repeat and does not parse it. Here the repeats become the rows that parsing
would have given, so nothing later can tell the difference.
"""

import polars as pl

from lesson_pipeline.ingest.rows import REPEATS
from lesson_pipeline.store.database import Database
from lesson_pipeline.tables.stored import LOG_TABLES, RAW_RECORDS


def known_records(store: Database) -> pl.DataFrame:
    """Their `digest` and `row_id`. Those of missing files are left out: they may have been read on another scale."""
    return store.frame(
        "SELECT digest, row_id FROM raw_records WHERE file_id IN (SELECT file_id FROM raw_files WHERE NOT is_missing)"
    )


def fill_in_repeats(store: Database, frames: dict[str, pl.DataFrame]) -> dict[str, pl.DataFrame]:
    """A batch's frames, with copies of the stored rows in place of its repeats."""
    if REPEATS.name not in frames:
        return frames
    filled = dict(frames)
    repeats = filled.pop(REPEATS.name)
    with store.viewing("repeats", repeats):
        for table in (RAW_RECORDS, *LOG_TABLES[RAW_RECORDS]):
            stored = store.read(table, clause="WHERE row_id IN (SELECT original FROM repeats) ORDER BY rowid")
            copies = repeats.join(stored, left_on="original", right_on="row_id", maintain_order="left_right")
            rows = table.stack([filled.get(table.name, table.empty()), copies])
            filled[table.name] = rows.sort("row_id", maintain_order=True)
    return filled
