"""`selftest`: how the method did on this history's own sessions."""

from typing import Any

import duckdb

from lesson_pipeline.core.metrics import REWARD, Metric
from lesson_pipeline.core.wording import counted, percent
from lesson_pipeline.page.effect_words import in_unit, noun
from lesson_pipeline.settings.declarations import Settings
from lesson_pipeline.weekly.analysis.selftest import selftest
from lesson_pipeline.weekly.report.document import Results
from lesson_pipeline.weekly.report.published_history import read_history
from lesson_pipeline.weekly.report.terminal import Screen
from lesson_pipeline.weekly.store.database import read_table
from lesson_pipeline.weekly.tables.estimates import ADJUSTED_GRADES


class Tested(Results):
    """`selftest --json`."""

    selftest: dict[str, Any]


def tested(connection: duckdb.DuckDBPyConnection, results: Results, seed: int) -> Tested:
    """The results without their lessons, and with a `selftest` on the published tables."""
    history = read_history(connection)
    settings = Settings.model_validate(results["settings"])
    test = selftest(history, read_table(connection, ADJUSTED_GRADES), settings, seed)
    return {**results, "lessons": [], "selftest": test | {"summary": summary(test, settings)}}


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


def summary(test: dict[str, Any], settings: Settings) -> str:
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
