"""The raw tables as linking sees them."""

from dataclasses import dataclass

import polars as pl

POOLED_ID = "unknown"
"""What loggers write when they have no id. It names no one session."""


@dataclass(frozen=True)
class RawLogs:
    """One frame for each raw table. Outcomes and records also have their file's `log`, `file` and `is_missing`."""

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
