"""Is it getting better? One answer, from the course of the average lesson's effect."""

from typing import NamedTuple

from lesson_pipeline.core.wording import counted, first_few, last_weeks
from lesson_pipeline.page.effect_words import metric_label, noun, size_of
from lesson_pipeline.page.effects import Effect, Row
from lesson_pipeline.weekly.report import lookups
from lesson_pipeline.weekly.report.document import Results
from lesson_pipeline.weekly.report.lookups import not_none
from lesson_pipeline.weekly.report.rows import Plateau


class Answer(NamedTuple):
    """In a word or two, and the reason in a few more."""

    word: str
    remark: str
    tone: str = ""

    def __str__(self) -> str:
        return f"{self.word}: {self.remark}."


_ANSWERS = {
    "improving": Answer("Yes", "the average lesson does better than it did", "helps"),
    "declining": Answer("No", "the average lesson does worse than it did", "hurts"),
    "plateau": Answer("Not lately", "the average lesson's effect is steady"),
    "inconclusive": Answer("Cannot tell", "the weeks are too noisy to show a trend"),
}


def main_trend(results: Results) -> Plateau | None:
    """The row of `plateau` for the main metric."""
    return next((row for row in results["plateau"] if row["metric"] == results["main_metric"]), None)


def answer(results: Results) -> Answer:
    """The one answer that every view gives."""
    row = main_trend(results)
    if not lookups.is_readable(results, results["main_metric"]):
        return Answer("On hold", "mend the failed checks first")
    if results["week"] and results["typical"] is None:
        return Answer("Cannot tell", "that takes grades")
    if row and row["basis"] == "observational":
        return Answer("Cannot tell", "that takes a holdout")
    if row is None or row["state"] not in _ANSWERS:
        return Answer("Too early", f"a trend takes {results['settings']['plateau']['min_weeks']} full weeks of data")
    found, metric = _ANSWERS[row["state"]], lookups.metric_of(results, row["metric"])
    return found._replace(remark=f"on {noun(metric)}, {found.remark}") if metric.kind == "amount" else found


def level_of(row: Plateau, results: Results) -> Effect | None:
    """The average effect of a lesson over the window, which pools weeks that are too thin alone."""
    level, low, high = row["level"], row["level_seq_low"], row["level_seq_high"]
    if level is None or low is None or high is None or row["basis"] != "causal":
        return None
    if not lookups.is_readable(results, row["metric"]):
        return None
    standing = "strong" if row["level_is_decisive"] else "unsure"
    return Effect(lookups.metric_of(results, row["metric"]), level, low, high, standing)


def details(results: Results) -> list[str]:
    """What follows the answer: the average lesson's effect, and what could be mistaken for a trend."""
    row = main_trend(results)
    if row is None or (level := level_of(row, results)) is None:
        return []
    context = (week for week in results["weekly_context"] if week["week"] == results["week"])
    rare, departed = next((week["starved_categories"] for week in context), []), row["departed_lessons"] or []
    sentences = {
        _level_sentence(row, level): True,
        "Grading or the exempt lessons changed within these weeks, which is not counted as progress.": row[
            "spans_change"
        ],
        f"These categories have become rare: {first_few(rare, 5)}.": rare,
        f"Left out of the trend, for being no longer measured: {first_few(departed)}.": departed,
    }
    return [sentence for sentence, applies in sentences.items() if applies]


def _level_sentence(row: Plateau, level: Effect) -> str:
    weeks = f"In {last_weeks(row['level_weeks'] or 1)}"
    if level.is_strong:
        return f"{weeks}, the average lesson {level.words} (range {level.range}). {level.strength}"
    return (
        f"{weeks}, the average lesson had no clear effect on {noun(level.metric)}: it is somewhere from {level.range}."
    )


def other_levels(results: Results) -> list[Row]:
    """The average lesson on each other metric."""
    return [
        Row(metric_label(level.metric), level.strength, level)
        for row in results["plateau"]
        if row["metric"] != results["main_metric"] and (level := level_of(row, results))
    ]


def statistics(results: Results) -> list[Row]:
    """The average lesson overall and in each segment, with intervals that hold for a single look only."""
    metric, rows = lookups.metric_of(results, results["main_metric"]), []

    def interval(value: float | None, low: float | None, high: float | None) -> str:
        ends = [not_none(number) for number in (value, low, high)]
        return "{} ({} to {})".format(*(size_of(metric, end, ends[2] - ends[1]) for end in ends))

    if (row := main_trend(results)) and row["level"] is not None:
        basis = "" if row["basis"] == "causal" else " That is only an association."
        rows.append(Row("All sessions", f"{interval(row['level'], row['level_ci_low'], row['level_ci_high'])}.{basis}"))
    return rows + [
        Row(
            each["segment"],
            f"{interval(each['lesson_delta'], each['ci_low'], each['ci_high'])}, from "
            f"{counted(each['n_sessions'], 'session')} of this {each['dimension'].replace('_', ' ')}.",
        )
        for each in results["segments"]
        if each["metric"] == metric.name
    ]
