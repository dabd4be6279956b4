"""`compare`: before and after a date."""

from datetime import date
from typing import Any, TypedDict

import duckdb

from lesson_pipeline.core.errors import UsageError
from lesson_pipeline.core.wording import first_few, interval
from lesson_pipeline.settings.declarations import Settings
from lesson_pipeline.weekly.analysis.trend.comparison import Side, compare_periods
from lesson_pipeline.weekly.report import reading
from lesson_pipeline.weekly.report.document import Results
from lesson_pipeline.weekly.report.published_history import read_history
from lesson_pipeline.weekly.report.terminal import Screen
from lesson_pipeline.weekly.store.database import read_table
from lesson_pipeline.weekly.tables.estimates import ADJUSTED_GRADES, WEEKLY_CONTEXT

_CONCLUSIONS = {
    "rose": "it rose, beyond noise",
    "fell": "it fell, beyond noise",
    "within_noise": "within noise: no change is shown",
    "not_enough_data": "not enough data to say",
    "different_bases": "cannot be compared: only one side had a holdout",
}


class Comparison(TypedDict):
    """The sessions before a date against those from it on."""

    at: date
    lesson: str | None
    quantities: list[dict[str, Any]]
    other_changes: list[dict[str, Any]]


class Compared(Results):
    """`compare --json`."""

    comparison: Comparison


def comparison(connection: duckdb.DuckDBPyConnection, results: Results, at: date, lesson: str | None) -> Compared:
    """The results narrowed to `lesson`, or to none, with a `comparison`."""
    history = read_history(connection)
    days = history.sessions["ended_at"].dt.date()
    if days.is_empty() or not days[0] < at <= days[-1]:
        span = f"they run from {days[0]} to {days[-1]}" if len(days) else "there are none"
        raise UsageError(f"--at {at} needs sessions before it and after it, and {span}.")
    settings = Settings.model_validate(results["settings"])
    changes = ("judge_changed", "rates_changed", "exempt_changed")
    weeks = read_table(connection, WEEKLY_CONTEXT).select("week", *changes).to_dicts()
    return {
        **results,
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


def print_comparison(results: Compared) -> None:
    """Print the `comparison` in `results`."""
    screen, compared = Screen(), results["comparison"]
    simulated = " (SIMULATED DATA)" if results["run"]["simulated"] else ""
    screen.heading(f"{compared['lesson'] or 'All lessons'}, before and from {compared['at']}{simulated}")
    for row in compared["quantities"]:
        name = row["quantity"] + (f" on {row['metric']}" if row["metric"] else "")
        screen.heading(f"{name}: {_CONCLUSIONS[row['conclusion']]}")
        lines = [(side, _side(row[side], is_delta=row["metric"] is not None)) for side in ("before", "after")]
        if row["difference"] is not None:
            lines.append(("change", interval(row["difference"], row["ci_low"], row["ci_high"])))
        screen.columns(lines)
    screen.line("Intervals are 95%. The split is not randomized: whatever else changed is in the difference too.")
    if others := [
        f"{reading.CHANGES[each['change']]} in the week of {each['week']}" for each in compared["other_changes"]
    ]:
        screen.line(f"The logs also show: {first_few(others, 5)}.")


def _side(side: Side, *, is_delta: bool) -> str:
    text = interval(side["value"], side["ci_low"], side["ci_high"])
    if side["value"] is None:
        text = f"no estimate: {reading.why_none(side['skip_reason'])}"
    basis = (
        ", an association (no holdout)" if side.get("basis") == "observational" and side["value"] is not None else ""
    )
    return f"{text if is_delta else text.replace('+', '')}{basis}, n = {side['n']:,}"
