"""`explain`: what a lesson's view on the page shows, in the terminal."""

from collections.abc import Iterable

from lesson_pipeline.weekly.report import actions, charts, lesson_view, reading, trust
from lesson_pipeline.weekly.report.document import Explained, Lesson
from lesson_pipeline.weekly.report.effects import Row, Section
from lesson_pipeline.weekly.report.lesson_statistics import statistics
from lesson_pipeline.weekly.report.published import is_from_earlier_release
from lesson_pipeline.weekly.report.terminal import Screen
from lesson_pipeline.weekly.report.upgrade import upgraded

_MOST_WEEKS = 26


def print_explanation(results: Explained) -> None:
    """Print the one lesson in `results`, with its `history`."""
    screen = Screen()
    if not results["lessons"]:
        screen.heading(f"It had not matched by the week of {results['week']}, so it has no verdict there.")
        return
    if is_from_earlier_release(results):
        [lesson] = results["lessons"]
        screen.heading(f"{lesson['lesson']}: {lesson['verdict']}, week of {results['week']}")
        screen.paragraph(lesson["reason"])
        screen.paragraph(f"Next: {lesson['next_step']}")
        screen.paragraph("An earlier release published these results. Run once to see the evidence; --json has it.")
        return
    results = upgraded(results)
    [lesson] = results["lessons"]
    _advice(screen, lesson, results)
    for heading, body in [("Its text", lesson["body"] or ""), *lesson_view.earlier_texts(lesson)]:
        if body:
            screen.section(heading)
            for line in body.strip().expandtabs(4).splitlines():
                screen.line(f"  {line}")
    screen.line()
    _rows(screen, lesson_view.facts(lesson, results))
    for section in (
        *lesson_view.sections(lesson, results, with_paths=True),
        Section("The statistics", statistics(lesson, results)),
    ):
        if section.rows:
            screen.section(section.heading, section.remark)
            _rows(screen, section.rows)
    _weeks(screen, lesson, results)


def _advice(screen: Screen, lesson: Lesson, results: Explained) -> None:
    step = actions.step_of(lesson, results)
    screen.heading(f"{lesson['lesson']}: {reading.badge_of(lesson, results).label.lower()}, {reading.title(results)}")
    warning = None if results["is_healthy"] else trust.UNHEALTHY
    for text in filter(None, (lesson["title"], warning, step.reason, f"Next: {step.words}")):
        screen.paragraph(text)
    if command := actions.command_for(lesson, results):
        screen.line(f"  {command.purpose}: {command.line}")
        screen.paragraph(actions.PREVIEW)


def _rows(screen: Screen, rows: Iterable[Row]) -> None:
    screen.columns((row.label, row.line) for row in rows)


def _weeks(screen: Screen, lesson: Lesson, results: Explained) -> None:
    points = charts.lesson_points(lesson, results)
    verdicts = {str(row["week"]): reading.verdict_label(row["verdict"]).lower() for row in results["history"]}
    if points[1:]:
        earlier = f" These are the last {_MOST_WEEKS} weeks; --json has all." if points[_MOST_WEEKS:] else ""
        screen.section("Its estimate by week", charts.lesson_caption(lesson, results) + earlier)
        screen.columns(
            [
                (str(week), f"{n:,}", str(effect), ", ".join(filter(None, (verdicts[str(week)], remark))))
                for week, effect, n, remark in points[-_MOST_WEEKS:]
            ],
            header=("week", "sessions", "effect", "verdict"),
        )
