"""The commands that estimate anew from the published tables: `compare` and `selftest`."""

from datetime import date
from typing import Any, TypedDict

import duckdb

from lesson_pipeline.core.errors import UsageError
from lesson_pipeline.core.metrics import REWARD, Metric
from lesson_pipeline.core.wording import counted, first_few, percent
from lesson_pipeline.page.effect_words import in_unit, noun
from lesson_pipeline.page.effects import Effect
from lesson_pipeline.page.terminal import Screen
from lesson_pipeline.settings.declarations import Settings
from lesson_pipeline.weekly.analysis.history import History
from lesson_pipeline.weekly.analysis.selftest import selftest
from lesson_pipeline.weekly.analysis.trend.comparison import Side, compare_periods
from lesson_pipeline.weekly.report import lookups
from lesson_pipeline.weekly.report.document import Results
from lesson_pipeline.weekly.store.database import read_table
from lesson_pipeline.weekly.tables.estimates import ADJUSTED_GRADES, WEEKLY_CONTEXT
from lesson_pipeline.weekly.tables.linked import ASSIGNMENTS, EXPOSURES, LESSONS, SESSIONS

_QUANTITIES = {
    "lesson_delta": "The average lesson's effect on {metric}",
    "delta": "Its effect on {metric}",
    "match_rate": "The share of sessions in which it matches",
    "trigger_acc": "Its relevance where it fires, from 0 to 1",
}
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
    history = _read_history(connection)
    days = history.sessions["ended_at"].dt.date()
    if days.is_empty() or not days[0] < at <= days[-1]:
        span = f"they run from {days[0]} to {days[-1]}" if len(days) else "there are none"
        raise UsageError(f"--at {at} needs sessions before it and after it, and {span}.")
    settings = Settings.model_validate(results["settings"])
    changes = list(lookups.CHANGES)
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
        metric = lookups.metric_of(results, row["metric"]) if row["metric"] else None
        name = _QUANTITIES[row["quantity"]].format(metric=metric and noun(metric))
        screen.heading(f"{name}: {_conclusion(row, metric)}")
        lines = [(side, _side(row[side], row["quantity"], metric)) for side in ("before", "after")]
        if row["difference"] is not None:
            ends = (row["difference"], row["ci_low"], row["ci_high"])
            lines.append(("change", _with_interval(ends, row["quantity"], metric, is_change=True)))
        screen.columns(lines)
    screen.line("Intervals are 95%. The split is not randomized: whatever else changed is in the difference too.")
    if others := [
        f"{lookups.CHANGES[each['change']]} in the week of {each['week']}" for each in compared["other_changes"]
    ]:
        screen.line(f"The logs also show: {first_few(others, 5)}.")


def _conclusion(row: dict[str, Any], metric: Metric | None) -> str:
    """An effect gets better or worse: to say that it rose would mislead for a cost, or for `harm`."""
    if metric and row["conclusion"] in ("rose", "fell"):
        return f"it got {'better' if row['difference'] * metric.direction > 0 else 'worse'}, beyond noise"
    return _CONCLUSIONS[row["conclusion"]]


def _side(side: Side, quantity: str, metric: Metric | None) -> str:
    sample = counted(side["n"], "rating" if quantity == "trigger_acc" else "session")
    if side["value"] is None:
        return f"no estimate: {lookups.why_none(side['skip_reason'])} ({sample})"
    basis = ", an association (no holdout)" if side.get("basis") == "observational" else ""
    return f"{_with_interval((side['value'], side['ci_low'], side['ci_high']), quantity, metric)}{basis}, from {sample}"


def _with_interval(
    numbers: tuple[float, float, float], quantity: str, metric: Metric | None, *, is_change: bool = False
) -> str:
    if metric:
        return str(Effect(metric, *numbers, "unsure"))
    form = ("+" if is_change else "") + ("z.1%" if quantity == "match_rate" else "z.2f")
    return "{} ({} to {})".format(*(format(number, form) for number in numbers))


class Tested(Results):
    """`selftest --json`."""

    selftest: dict[str, Any]


def tested(connection: duckdb.DuckDBPyConnection, results: Results, seed: int) -> Tested:
    """The results without their lessons, and with a `selftest` on the published tables."""
    history = _read_history(connection)
    settings = Settings.model_validate(results["settings"])
    test = selftest(history, read_table(connection, ADJUSTED_GRADES), settings, seed)
    return {**results, "lessons": [], "selftest": test | {"summary": selftest_summary(test, settings)}}


def print_selftest(results: Tested) -> None:
    """Print the `selftest` in `results`, ending in its summary."""
    screen, test, settings = Screen(), results["selftest"], Settings.model_validate(results["settings"])
    screen.heading(f"Self-test on {counted(test['n_sessions'], 'session')} and {counted(test['n_pairs'], 'coin flip')}")
    if errors := test["no_effects"]:
        screen.heading(f"With no effects, in {errors['n_draws']} new draws of every coin")
        alarms = f"{percent(errors['false_alarm_low'])} to {percent(errors['false_alarm_high'])}"
        screen.columns(
            [
                (f"{errors['n_false_alarms']} ({alarms})", "draws in which anything was ever called decisive"),
                (percent(errors["coverage"]), "of the last week's 95% intervals held the truth"),
                (percent(errors["sequence_miss_share"]), "of the confidence sequences missed it in any week"),
            ]
        )
        screen.heading("With planted effects, the share found decisively")
        rows = [
            (
                row["metric"],
                _size(settings.metric(row["metric"]), row["size"]),
                f"{percent(row['found_share_frequent'])} of {row['n_planted_frequent']:,}",
                f"{percent(row['found_share'])} of {row['n_planted']:,}",
            )
            for row in sorted(test["planted"], key=lambda row: (row["metric"] != REWARD, row["metric"]))
        ]
        screen.columns(rows, header=("metric", "effect", "in the most frequent tenth of lessons", "in any lesson"))
    screen.line(test["summary"])


def selftest_summary(test: dict[str, Any], settings: Settings) -> str:
    """The result in one sentence, with the power on the reward, or else on the cost."""
    if test["outcome"] == "not_enough_data":
        return "Nothing can be tested yet, because no lesson has enough graded sessions that were kept and withheld."
    if test["outcome"] == "failed":
        return "On this history the method errs more often than it promises, so do not rely on its verdicts."
    names = [row["metric"] for row in test["planted"]]
    metric = settings.metric(next((name for name in (REWARD, "cost_usd", "tokens") if name in names), names[0]))
    power = settings.holdout.power
    rows = [row for row in test["planted"] if row["metric"] == metric.name]
    frequent, usual = (
        next((_size(metric, row["size"]) for row in rows if row[share] >= power), None)
        for share in ("found_share_frequent", "found_share")
    )
    kept = (
        f"In {test['no_effects']['n_draws']} draws on this history the method erred no more than chance and its "
        "promises allow"
    )
    if frequent is None:
        return (
            f"{kept}, but even an effect of {_size(metric, rows[-1]['size'])} on {noun(metric)} would often be missed."
        )
    others = f"and of {usual} in most lessons" if usual else "but little in a rare one"
    return f"{kept}, and it can find an effect of {frequent} on {noun(metric)} in a frequent lesson, {others}."


def _size(metric: Metric, size: float) -> str:
    return f"{size:.0%}" if metric.kind == "amount" else in_unit(metric, size)


def _read_history(connection: duckdb.DuckDBPyConnection) -> History:
    return History(*(read_table(connection, table) for table in (SESSIONS, LESSONS, EXPOSURES, ASSIGNMENTS)))
