"""The one-screen summary that ends a run. It leads with what to do."""

from pathlib import Path

from lesson_pipeline.report import reading
from lesson_pipeline.report.json_text import Document
from lesson_pipeline.report.reading import effect_text, estimates_of
from lesson_pipeline.report.terminal import Screen, title
from lesson_pipeline.store.folder import DATABASE, LOO_RESULTS, REPORT, RESULTS
from lesson_pipeline.wording import counted, metric_name, signed

_MOST_ACTIONS = 6
_MOST_EFFECTS = 3
_MOST_CHECKS = 3
_MOST_NOTES = 2


def print_summary(results: Document, out: Path) -> None:
    """Print it."""
    screen = Screen()
    screen.heading(f"Lessons: {title(results)}")
    _actions(screen, results)
    _checks(screen, results)
    _kpi(screen, results)
    _effects(screen, results)
    _data(screen, results)
    screen.line(f"Files: {out / REPORT}, and beside it {DATABASE}, {RESULTS}, {LOO_RESULTS}")


def _actions(screen: Screen, results: Document) -> None:
    counts = ", ".join(f"{n:,} {verdict}" for verdict, n in results["verdict_counts"].items())
    actions = results["lessons"][: len(results["actions"])]
    screen.heading(
        f"To do{_of(len(actions), _MOST_ACTIONS)}" if actions else "To do: nothing that the evidence supports yet"
    )
    screen.columns(
        [(each["verdict"], each["lesson"], each["next_step"]) for each in actions[:_MOST_ACTIONS]], brief=True
    )
    if counts:
        screen.paragraph(f"All verdicts: {counts}")


def _checks(screen: Screen, results: Document) -> None:
    failed = [check for check in results["checks"] if not check["passed"]]
    screen.heading(f"Checks: {len(failed)} of {len(results['checks'])} failed" if failed else "Checks: all passed")
    for check in failed[:_MOST_CHECKS]:
        held = f" Holds back {' and '.join(check['holds_back'])}." if check["holds_back"] else ""
        screen.paragraph(f"{check['name']}: {check['detail']}{held}")
    if rest := failed[_MOST_CHECKS:]:
        screen.paragraph(f"Also, in the report: {', '.join(check['name'] for check in rest)}")


def _kpi(screen: Screen, results: Document) -> None:
    weeks = reading.of_reward(results, "weekly_kpi")
    if not results["is_healthy"]:
        screen.heading(reading.UNHEALTHY)
    for week in weeks:
        if week["week"] == results["week"]:
            screen.heading(f"lesson_delta: {reading.kpi_sentence(week)}")
    for trend in reading.of_reward(results, "plateau"):
        screen.paragraph(f"Trend: {reading.trend_sentence(trend, results)}.")
        if worth := reading.worth_sentence(trend):
            screen.paragraph(" ".join([worth, *reading.side_signals(trend, results)]))
    if weeks and weeks[-1]["week"] != results["week"]:
        screen.paragraph(f"Open week of {weeks[-1]['week']} (provisional): {reading.kpi_sentence(weeks[-1])}")


def _effects(screen: Screen, results: Document) -> None:
    helps, hurts = (reading.shown_effects(results, sign) for sign in (1, -1))
    if not helps and not hurts:
        screen.heading("Effects: no lesson is yet shown to help or hurt")
        return
    screen.heading(f"Effects, with 95% intervals: {len(helps)} help, {len(hurts)} hurt")
    screen.columns(
        [
            (verb, lesson["lesson"], f"{effect_text(estimates_of(lesson)[1])} on {metric_name(lesson['metric'])}")
            for verb, lessons in (("helps", helps), ("hurts", hurts))
            for lesson in lessons[:_MOST_EFFECTS]
        ],
        brief=True,
    )
    if flips := reading.confirmed_flips(results):
        screen.heading(f"Confirmed sign flips{_of(len(flips), _MOST_EFFECTS)}")
        biases = [(lesson["lesson"], estimates_of(lesson)[2]) for lesson in flips[:_MOST_EFFECTS]]
        screen.columns(
            [
                (name, f"looks {signed(b['observational_delta'])}, but causes {signed(b['causal_delta'])}")
                for name, b in biases
            ],
            brief=True,
        )


def _data(screen: Screen, results: Document) -> None:
    n = {row["step"]: row["count"] for row in results["funnel"]}

    def parts(*steps: str) -> str:
        return ", ".join(f"{n[step]:,} {step.replace('_', ' ')}" for step in steps if n[step]) or "none"

    def below(parent: str) -> list[str]:
        return [row["step"] for row in results["funnel"] if row["parent"] == parent][::-1]

    ingested = results["run"]["ingested"]
    screen.heading(f"Data: {counted(ingested['lines_read'], 'line')} read in this run" if ingested else "Data")
    left_out = parts("no_reward", "never_answered", "stray_time", "not_instrumented")
    joins = f" ({parts(*below('graded')[::-1])})" if n["graded"] > n["not_joined"] else ""
    screen.columns(
        [
            (counted(n["lines_read"], "line"), parts(*below("lines_read"))),
            (
                counted(n["sessions"], "session"),
                f"{n['graded']:,} graded{joins}; left out: {left_out}",
            ),
            (counted(n["pairs"], "pair"), parts(*below("pairs"))),
        ]
    )
    for note in results["notes"][:_MOST_NOTES]:
        screen.paragraph(f"Note: {note}")
    if len(results["notes"]) > _MOST_NOTES:
        screen.paragraph(f"The report has {counted(len(results['notes']) - _MOST_NOTES, 'more note')}.")


def _of(n: int, most: int) -> str:
    return f" (first {most} of {n:,})" if n > most else ""
