"""What each log says about each (session, lesson) pair, with lessons under their ids."""

from dataclasses import dataclass

import polars as pl

from lesson_pipeline.weekly.ingest.outcome_rows import LISTS
from lesson_pipeline.weekly.linking.joins import Joined
from lesson_pipeline.weekly.linking.records import Records
from lesson_pipeline.weekly.store.raw_logs import RawLogs

PAIR = ("session", "lesson")


@dataclass(frozen=True)
class Mentions:
    """Frames with `session`, `lesson` and the logged `tokens`. All but `recorded` have the logged `version` too."""

    flipped: pl.DataFrame
    """Dropout entries: `row_id`, `is_kept` and their own `epsilon`."""
    injected: pl.DataFrame
    """Injection entries: `ts`, `matched_by` and their `position` in the logs."""
    listed: pl.DataFrame
    """Entries of each session's last outcome `list` of each name: `epsilon`, `trigger_acc` and `by_time`."""
    recorded: pl.DataFrame
    """Entries of records and transcripts."""
    lists_lessons: pl.DataFrame
    """`session` and `by_time` of the sessions whose outcome has a `lessons` list, even an empty one."""


def collect_mentions(raw: RawLogs, records: Records, joined: Joined, lessons: pl.DataFrame) -> Mentions:
    """Attach every entry to its session and lesson. Entries of rows that were dropped as duplicates go with them."""
    ids = lessons.select(pl.col("lesson").cast(pl.Enum(lessons["lesson"])), path="spellings").explode("path")
    ids = ids.cast({"path": pl.Categorical})

    def attach(entries: pl.DataFrame, rows: pl.DataFrame, *on: str) -> pl.DataFrame:
        return entries.lazy().join(ids.lazy(), on="path").drop("path").join(rows.lazy(), on=("row_id", *on)).collect()

    by_trust = joined.outcomes.sort(~pl.col("by_time"), maintain_order=True)
    last_lists = pl.concat(
        by_trust.filter(pl.col("lists").cast(pl.String).str.contains(name, literal=True))
        .filter(pl.col("session").is_last_distinct())
        .select("row_id", "session", "by_time", list=pl.lit(name, pl.Categorical))
        for name in LISTS
    )
    recorded = [
        attach(raw.record_lessons, records.rows.rename({"record": "session"})),
        attach(raw.transcript_lessons, joined.transcripts),
    ]
    return Mentions(
        flipped=attach(raw.dropout_lessons, joined.dropout.select("row_id", "session")),
        injected=attach(raw.injection_lessons.with_row_index("position"), joined.injections).drop("row_id"),
        listed=attach(raw.outcome_lessons, last_lists, "list").drop("row_id"),
        recorded=pl.concat(recorded, how="diagonal_relaxed").select(*PAIR, "tokens"),
        lists_lessons=last_lists.filter(list="lessons").select("session", "by_time"),
    )
