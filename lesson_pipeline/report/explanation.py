"""`explain`: one lesson's verdict and its evidence."""

from lesson_pipeline.report import reading
from lesson_pipeline.report.json_text import Document
from lesson_pipeline.report.terminal import Screen, title
from lesson_pipeline.wording import evidence, interval, metric_name, signed

_MOST_WEEKS = 26


def print_explanation(results: Document) -> None:
    """Print the one lesson in `results`, with its `history`."""
    screen = Screen()
    for lesson in results["lessons"]:
        screen.heading(f"{lesson['lesson']}: {lesson['verdict']}, {title(results)}")
        screen.paragraph(
            ", ".join(filter(None, (lesson[key] for key in ("title", "file", "policy", "problem")))) or "No file."
        )
        screen.paragraph(lesson["reason"])
        screen.paragraph(f"Next: {lesson['next_step']}")
        if not results["is_healthy"]:
            screen.paragraph(reading.UNHEALTHY)
        _evidence(screen, lesson)
    if not results["lessons"]:
        screen.heading(f"It had not matched by the {title(results)}, so it has no verdict there.")
    _history(screen, results)


def _evidence(screen: Screen, lesson: Document) -> None:
    screen.heading("Archive gates")
    screen.columns(("met" if lesson[gate] else "not met", meaning) for gate, meaning in reading.GATES.items())
    for metric in sorted(lesson["estimates"], key=lambda metric: metric != lesson["metric"]):
        screen.heading(f"On {metric_name(metric)}")
        screen.columns(reading.evidence_lines(lesson, metric).items())
    screen.heading("Why the estimates differ")
    screen.paragraph(reading.why_they_differ(lesson))
    screen.heading("Keywords")
    screen.paragraph(reading.firing_sentence(lesson))
    screen.columns(reading.keyword_lines(lesson).items())


def _history(screen: Screen, results: Document) -> None:
    weeks = [week for week in results["history"] if week["n_with"] is not None]
    if not weeks:
        return
    open_weeks = {row["week"] for row in results["weekly_kpi"] if not row["is_complete"]}
    earlier = f" (the last {_MOST_WEEKS}; --json has all)" if len(weeks) > _MOST_WEEKS else ""
    screen.heading(f"History, as of each week's end{earlier}")
    screen.columns(
        [
            (
                str(week["week"]),
                f"{week['n_kept']:,}/{week['n_withheld']:,}",
                signed(week["observational_delta"]),
                interval(week["causal_delta"], week["ci_low"], week["ci_high"]),
                evidence(week["e_value"]).removeprefix("e ").removeprefix("= "),
                week["verdict"] + (" (provisional)" if str(week["week"]) in open_weeks else ""),
            )
            for week in weeks[-_MOST_WEEKS:]
        ],
        header=("week", "kept/withheld", "association", "effect", "e-value", "verdict"),
    )
