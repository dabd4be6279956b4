"""`compare`, on the published tables and with the settings of the run that published them."""

from datetime import date
from typing import Any

import duckdb

from lesson_pipeline.analysis.comparison import compare_periods
from lesson_pipeline.analysis.history import History
from lesson_pipeline.config import Settings
from lesson_pipeline.errors import UsageError
from lesson_pipeline.store.database import read_table
from lesson_pipeline.tables.estimates import ADJUSTED_GRADES, WEEKLY_CONTEXT
from lesson_pipeline.tables.linked import ASSIGNMENTS, EXPOSURES, LESSONS, SESSIONS


def comparison(
    connection: duckdb.DuckDBPyConnection, results: dict[str, Any], at: date, lesson: str | None
) -> dict[str, Any]:
    """The results narrowed to `lesson`, or to none, with a `comparison`."""
    history = History(*(read_table(connection, table) for table in (SESSIONS, LESSONS, EXPOSURES, ASSIGNMENTS)))
    days = history.sessions["ended_at"].dt.date()
    if days.is_empty() or not days[0] < at <= days[-1]:
        span = f"they run from {days[0]} to {days[-1]}" if len(days) else "there are none"
        raise UsageError(f"--at {at} needs sessions before it and after it, and {span}.")
    settings = Settings.model_validate(results["settings"])
    changes = ("judge_changed", "rates_changed", "exempt_changed")
    weeks = read_table(connection, WEEKLY_CONTEXT).select("week", *changes).to_dicts()
    return results | {
        "lessons": [entry for entry in results["lessons"] if entry["lesson"] == lesson],
        "comparison": {
            "at": at,
            "lesson": lesson,
            "quantities": compare_periods(history, read_table(connection, ADJUSTED_GRADES), at, lesson, settings),
            "other_changes": [
                {"week": week["week"], "change": name} for week in weeks for name in changes if week[name]
            ],
        },
    }
