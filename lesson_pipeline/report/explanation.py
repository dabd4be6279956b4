"""`explain`: what a lesson's view on the page shows, in the terminal."""

from collections.abc import Iterable

from lesson_pipeline.report import actions, charts, lesson_view, reading, trust
from lesson_pipeline.report.document import Explained, Lesson
from lesson_pipeline.report.effects import Effect, Row
from lesson_pipeline.report.published import is_from_earlier_release
from lesson_pipeline.report.terminal import Screen

_MOST_WEEKS = 26


def print_explanation(results: Explained) -> None:
    """Print the one lesson in `results`, with its `history`."""
    screen = Screen()
    if not results["lessons"]:
        screen.heading(f"It had not matched by the {reading.title(results)}, so it has no verdict there.")
        return
    [lesson] = results["lessons"]
    screen.heading(f"{lesson['lesson']}: {reading.verdict_label(lesson['verdict']).lower()}, {reading.title(results)}")
    for text in (lesson["title"], None if results["is_healthy"] else trust.UNHEALTHY, lesson["reason"]):
        if text:
            screen.paragraph(text)
    screen.paragraph(f"Next: {lesson['next_step']}")
    if is_from_earlier_release(results):
        screen.paragraph(
            "An earlier release published these results. Run once to see the evidence here; --json has it."
        )
        return
    if command := actions.command_for(lesson, results):
        screen.line(f"  {command.purpose}: {command.line}")
    screen.line()
    _rows(screen, lesson_view.facts(lesson, results))
    _weeks(screen, lesson, results)
    statistics = lesson_view.Section("The statistics", lesson_view.statistics(lesson, results))
    for section in (*lesson_view.sections(lesson, results), statistics):
        if section.rows:
            screen.section(section.heading, section.remark)
            _rows(screen, section.rows)
    if lesson["body"]:
        screen.section("Its text")
        for line in lesson["body"].strip().expandtabs(4).splitlines():
            screen.line(f"  {line}")


def _rows(screen: Screen, rows: Iterable[Row]) -> None:
    screen.columns((row.label, f"{row.effect}. {row.text}" if row.effect else row.text) for row in rows)


def _weeks(screen: Screen, lesson: Lesson, results: Explained) -> None:
    metric, points = reading.metric_of(results, reading.shown_metric(lesson, results)), charts.lesson_points(lesson)
    verdicts = {str(row["week"]): reading.verdict_label(row["verdict"]).lower() for row in results["history"]}
    if points:
        earlier = f" These are the last {_MOST_WEEKS} weeks; --json has all." * (len(points) > _MOST_WEEKS)
        screen.section("Its estimate by week", charts.lesson_caption(lesson, results) + earlier)
        screen.columns(
            [
                (
                    str(week),
                    f"{n:,}",
                    str(Effect(metric, *values)),
                    ", ".join(filter(None, (verdicts[str(week)], text))),
                )
                for week, values, n, text in points[-_MOST_WEEKS:]
            ],
            header=("week", "sessions", "effect", "verdict"),
        )
