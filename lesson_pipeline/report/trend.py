"""Is it getting better? The average effect of a lesson, and its course."""

from lesson_pipeline.effect_words import noun
from lesson_pipeline.report import reading
from lesson_pipeline.report.document import Results
from lesson_pipeline.report.effects import Effect, Row, effect_of, metric_label, segment_text, tone_of
from lesson_pipeline.report.rows import Plateau
from lesson_pipeline.wording import counted, some

STATES = {
    "improving": "improving",
    "declining": "declining",
    "plateau": "steady",
    "inconclusive": "no clear trend",
    "insufficient_data": "no trend yet",
}


def main_trend(results: Results) -> Plateau | None:
    """The row of `plateau` for the main metric."""
    return next((row for row in results["plateau"] if row["metric"] == results["main_metric"]), None)


def level_of(row: Plateau, results: Results) -> Effect | None:
    """The average effect of a lesson over the window, which pools weeks that are too thin alone."""
    if row["level"] is None:
        return None
    metric, tone = reading.metric_of(results, row["metric"]), tone_of(row["metric"], results)
    if tone != "untrusted" and row["level_is_decisive"] and row["basis"] == "causal":
        tone = "helps" if row["level"] * metric.direction > 0 else "hurts"
        tone = tone if metric.kind == "score" else "strong"  # A saving alone is no help: giving up is cheap too.
    return effect_of(metric, row["level"], row["level_ci_low"], row["level_ci_high"], tone)


def trend_sentences(results: Results) -> list[str]:
    """The level and the trend on the main metric."""
    if not reading.is_readable(results, results["main_metric"]):
        return ["Neither the effect of the average lesson nor its trend can be judged until the failed checks pass."]
    row = main_trend(results)
    level = level_of(row, results) if row else None
    if row is None or level is None:
        floors = results["settings"]["kpi"]
        return [
            f"There is no estimate of the average lesson yet. It takes finished weeks with {floors['min_sessions']} "
            f"graded sessions in all, in which lessons were withheld {floors['min_withheld']} times."
        ]
    return [_level_sentence(row, level), _course_sentence(row, results)]


def _level_sentence(row: Plateau, level: Effect) -> str:
    weeks = f"Over the last {counted(n, 'week')}" if (n := row["level_weeks"] or 1) > 1 else "In one week"
    if row["basis"] != "causal":
        return f"{weeks}, one more lesson goes with {level} on {noun(level.metric)}. That is only an association."
    if level.is_strong:
        return f"{weeks}, the average lesson {level.words} ({level.range}). Strong evidence."
    sense = "an early sign, which may still be chance" if level.low * level.high > 0 else "no gain or loss is shown"
    return f"{weeks}, the average lesson's effect on {noun(level.metric)} is {level}: {sense}."


def _course_sentence(row: Plateau, results: Results) -> str:
    state = row["state"]
    if state == "insufficient_data":
        needed = results["settings"]["plateau"]["min_weeks"]
        return f"A trend takes {needed} weeks with an estimate of their own; it has {row['n_weeks']}."
    if state != "inconclusive":
        return f"Within those weeks, it is {STATES[state]}."
    if reading.known(row["ci_low"]) * reading.known(row["ci_high"]) > 0:
        return (
            f"There is an early sign of a {'rise' if reading.known(row['slope']) > 0 else 'fall'}, which may be chance."
        )
    return "There is no clear trend, and too much noise to call it steady."


def side_remarks(results: Results) -> list[str]:
    """What else could be mistaken for progress, or for its lack."""
    row = main_trend(results)
    starved: list[str] = next(
        (week["starved_categories"] for week in results["weekly_context"] if week["week"] == results["week"]), []
    )
    remarks = {
        "Sessions as a whole are not shown to be scoring better.": row and row["reward_stalled"],
        "Grading or the exempt lessons changed within these weeks, which is not progress.": row and row["spans_change"],
        f"These categories have become rare: {some(starved, 5)}.": starved,
    }
    return [remark for remark, applies in remarks.items() if applies]


def other_levels(results: Results) -> list[Row]:
    """The average lesson on each other metric."""
    rows = []
    for row in results["plateau"]:
        if row["metric"] != results["main_metric"] and (level := level_of(row, results)):
            said = f"{_level_sentence(row, level)} {STATES[row['state']].capitalize()}."
            rows.append(
                Row(metric_label(level.metric), "Not to be trusted." if level.tone == "untrusted" else said, level)
            )
    return rows


def segment_levels(results: Results) -> list[Row]:
    """The average lesson in each planned category, model, harness and agent."""
    name = results["main_metric"]
    metric, tone = reading.metric_of(results, name), tone_of(name, results)
    return [
        Row(
            row["segment"],
            segment_text(row["dimension"], row["n_sessions"]),
            effect_of(metric, row["lesson_delta"], row["ci_low"], row["ci_high"], tone),
        )
        for row in results["segments"]
        if row["metric"] == name
    ]
