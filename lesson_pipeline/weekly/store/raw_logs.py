"""What later steps read from the raw tables."""

from dataclasses import dataclass

import polars as pl

from lesson_pipeline.settings.declarations import Settings
from lesson_pipeline.weekly.store.database import Database
from lesson_pipeline.weekly.store.newer_rows import order_of_files
from lesson_pipeline.weekly.store.scales import on_0_to_1, read_grades
from lesson_pipeline.weekly.tables import stored
from lesson_pipeline.weekly.tables.declaration import Table


@dataclass(frozen=True)
class RawLogs:
    """One frame for each raw table. Outcomes and records also have their file's `log`, `file` and `is_missing`,
    and its `file_order`, which puts a log after its rotated siblings.

    Rewards and scores are on 0 to 1, each from the scale that it was read under. Amounts are as logged.
    """

    outcomes: pl.DataFrame
    outcome_lessons: pl.DataFrame
    outcome_grades: pl.DataFrame
    records: pl.DataFrame
    record_lessons: pl.DataFrame
    record_grades: pl.DataFrame
    dropout: pl.DataFrame
    dropout_lessons: pl.DataFrame
    injections: pl.DataFrame
    injection_lessons: pl.DataFrame
    transcripts: pl.DataFrame
    transcript_lessons: pl.DataFrame
    quarantine: pl.DataFrame


def read_raw_logs(store: Database, settings: Settings) -> RawLogs:
    """Every raw row. Stored transcripts count only while they are switched on."""
    files = store.frame("SELECT file_id, log, file, is_missing FROM raw_files WHERE log <> 'dropout'")
    files = files.with_columns(file_order=order_of_files(files["file"]))
    transcripts, (grades, _) = settings.inputs.transcripts, read_grades(store, settings)

    def with_file(table: Table) -> pl.DataFrame:
        rows = without(table, "inherited").join(files, on="file_id").with_columns(pl.col("session_id").cast(pl.String))
        return rows.with_columns(on_0_to_1("reward", "reward_low", "reward_high")).drop("reward_low", "reward_high")

    def without(table: Table, *unneeded: str, clause: str = "") -> pl.DataFrame:
        return store.read(table, [name for name in table.columns if name not in unneeded], clause)

    only_if_on = "" if transcripts else "LIMIT 0"
    return RawLogs(
        outcomes=with_file(stored.RAW_OUTCOMES),
        outcome_lessons=store.read(stored.RAW_OUTCOME_LESSONS),
        outcome_grades=grades.remove("is_of_record").drop("is_of_record"),
        records=with_file(stored.RAW_RECORDS),
        record_lessons=store.read(stored.RAW_RECORD_LESSONS),
        record_grades=grades.filter("is_of_record").drop("is_of_record"),
        dropout=without(stored.RAW_DROPOUT, "file_id", "line"),
        dropout_lessons=without(stored.RAW_DROPOUT_LESSONS, "title"),
        injections=without(stored.RAW_INJECTIONS, "file_id", "line"),
        injection_lessons=without(stored.RAW_INJECTION_LESSONS, "title"),
        transcripts=without(stored.RAW_TRANSCRIPTS, "file_id", "line", clause=only_if_on),
        transcript_lessons=without(stored.RAW_TRANSCRIPT_LESSONS, clause=only_if_on),
        quarantine=store.frame(f"SELECT log, session_id {_quarantined(transcripts)}"),
    )


def read_quarantine(store: Database, *, transcripts: bool) -> pl.DataFrame:
    """The `quarantine` table."""
    return store.frame(f"SELECT file, line, reason, log {_quarantined(transcripts)} ORDER BY file, line, row_id")


def _quarantined(transcripts: bool) -> str:
    return "FROM raw_quarantine JOIN raw_files USING (file_id)" + ("" if transcripts else " WHERE log <> 'transcripts'")
