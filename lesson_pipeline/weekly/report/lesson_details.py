"""The parts of a lesson's object in `results.json` that reach back before the report week."""

from datetime import date
from typing import Any

import polars as pl

_OF_WEEKS = ("week", "version", "n_sessions", "delta", "seq_low", "seq_high", "standing")
_DIGITS = 4


def effects_by_week(by_version: pl.DataFrame, diagnostics: pl.DataFrame, shown: pl.DataFrame) -> dict[str, Any]:
    """Each week's estimate for that week's text, as a list for each column. `shown` has each lesson's `metric`."""
    judged = diagnostics.select("week", "lesson", version="judged_version")
    weeks = (
        by_version.select("lesson", "metric", "n_kept", "n_withheld", *set(_OF_WEEKS) - {"n_sessions"})
        .drop_nulls(["delta", "seq_low", "seq_high"])
        .join(shown, on=("lesson", "metric"), how="semi")
        .join(judged, on=("week", "lesson", "version"), how="semi")
        .sort("week")
        .with_columns(
            pl.col("week").cast(pl.String),
            pl.col("delta", "seq_low", "seq_high").round_sig_figs(_DIGITS),
            n_sessions=pl.col("n_kept") + pl.col("n_withheld"),
        )
        .group_by("lesson", "metric")
        .agg(*_OF_WEEKS)
    )
    return {row.pop("lesson"): row for row in weeks.to_dicts()}


def recent_sessions(assignments: pl.DataFrame, sessions: pl.DataFrame, week: date | None, most: int) -> pl.DataFrame:
    """Each lesson's latest sessions in each arm up to `week`, the newest first. `sessions` is in time order."""
    numbered = sessions.with_row_index("position")
    keys = numbered.select(pl.col("session_key").cast(assignments.schema["session_key"]), "position")
    return (
        assignments.lazy()
        .filter(pl.col("week") <= pl.lit(week, pl.Date), pl.col("left_out").is_null())
        .join(keys.lazy(), on="session_key")
        .group_by("lesson", "arm")
        .agg(pl.col("position", "delivered").top_k_by("position", most))
        .explode("position", "delivered")
        .join(numbered.lazy().select("position", "session_id", "ended_at", "reward", "transcript"), on="position")
        .sort(pl.col("arm").cast(pl.String), -pl.col("position").cast(pl.Int64))
        .drop("position")
        .collect()
    )
