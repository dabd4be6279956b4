"""`explain`: what a lesson's view on the page shows, in the terminal."""

import duckdb

from lesson_pipeline.page.effects import Section
from lesson_pipeline.page.terminal import Screen
from lesson_pipeline.weekly.report import actions, charts, decisions, lesson_view, lookups, trust
from lesson_pipeline.weekly.report.document import Explained, Lesson, Results

_MOST_WEEKS = 26
_HISTORY = """
    SELECT week, v.metric, verdict, action, n_with, o.delta AS observational_delta, n_kept, n_withheld,
        c.delta AS causal_delta, c.ci_low, c.ci_high, c.q_value, c.e_value
    FROM lesson_verdicts AS v
    LEFT JOIN observational_loo AS o USING (week, metric, lesson)
    LEFT JOIN holdout_causal AS c USING (week, metric, lesson)
    WHERE lesson = ? ORDER BY week"""


def explanation(connection: duckdb.DuckDBPyConnection, results: Results, lesson: str) -> Explained:
    """The results narrowed to one lesson, with its `history`."""
    weekly = connection.sql(_HISTORY, params=[lesson])
    history = [dict(zip(weekly.columns, row, strict=True)) for row in weekly.fetchall()]
    return {
        **results,
        "lessons": [entry for entry in results["lessons"] if entry["lesson"] == lesson],
        "history": history,
    }


def print_explanation(results: Explained) -> None:
    """Print the one lesson in `results`, with its `history`."""
    screen = Screen()
    if not results["lessons"]:
        screen.heading(f"It had not matched by the week of {results['week']}, so it has no verdict there.")
        return
    [lesson] = results["lessons"]
    _advice(screen, lesson, results)
    for heading, body in [("Its text", lesson["body"] or ""), *lesson_view.earlier_texts(lesson)]:
        if body:
            screen.section(heading)
            for line in body.strip().expandtabs(4).splitlines():
                screen.line(f"  {line}")
    screen.line()
    screen.rows(lesson_view.facts(lesson, results))
    for section in (
        *lesson_view.sections(lesson, results, with_paths=True),
        Section("The statistics", lesson_view.statistics(lesson, results)),
    ):
        if section.rows:
            screen.section(section.heading, section.remark)
            screen.rows(section.rows)
    _weeks(screen, lesson, results)


def _advice(screen: Screen, lesson: Lesson, results: Explained) -> None:
    step = actions.step_of(lesson, results)
    screen.heading(f"{lesson['lesson']}: {decisions.LABELS[step.kind].lower()}, {lookups.title(results)}")
    warning = None if results["is_healthy"] else trust.UNHEALTHY
    for text in filter(None, (lesson["title"], warning, step.reason, f"Next: {step.words}")):
        screen.paragraph(text)
    if command := actions.command_for(lesson, results):
        screen.line(f"  {command.purpose}: {command.line}")
        screen.paragraph(actions.PREVIEW)


def _weeks(screen: Screen, lesson: Lesson, results: Explained) -> None:
    points = charts.lesson_points(lesson, results)
    decided = {str(row["week"]): decisions.decision_in(row["verdict"], row["action"]) for row in results["history"]}
    decided[str(results["week"])] = decisions.decision_of(lesson, results)
    labels = {week: decisions.LABELS[decision].lower() for week, decision in decided.items()}
    if points[1:]:
        earlier = f" These are the last {_MOST_WEEKS} weeks; --json has all." if points[_MOST_WEEKS:] else ""
        screen.section("Its estimate by week", charts.lesson_caption(lesson, results) + earlier)
        screen.columns(
            [
                (str(week), f"{n:,}", str(effect), ", ".join(filter(None, (labels[str(week)], remark))))
                for week, effect, n, remark in points[-_MOST_WEEKS:]
            ],
            header=("week", "sessions", "effect", "decision"),
        )
