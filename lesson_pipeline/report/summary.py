"""The summary that ends a run: the page's first screen and its lists in short. No sentence is ever cut off."""

from collections.abc import Sequence
from pathlib import Path

from lesson_pipeline.report import actions, overview, reading, trend, trust
from lesson_pipeline.report.document import Results
from lesson_pipeline.report.effects import clear_effects, flip_sentence, settled, tokens_text
from lesson_pipeline.report.rows import Check
from lesson_pipeline.report.terminal import Screen
from lesson_pipeline.store.folder import DATABASE, REPORT, RESULTS
from lesson_pipeline.wording import counted, some

_MOST_TO_DOS, _MOST_OTHERS = 8, 3


def print_summary(results: Results, out: Path) -> None:
    """Print it."""
    screen = Screen()
    screen.heading(f"Lessons: {reading.title(results)}")
    screen.paragraph(results["headline"])
    screen.paragraph(f"{trust.TRUST_LABELS[results['trust']['level']]} {results['trust']['reason']}")
    for part in (_warnings, _first_steps, _to_dos, _changes, _what_can_go, _trend, _flips, _data):
        part(screen, results)
    screen.line()
    screen.line(f"Open {out / REPORT} for the rest. Beside it are {DATABASE} and {RESULTS}.")


def _warnings(screen: Screen, results: Results) -> None:
    if warnings := trust.other_warnings(results):
        screen.section("To mend")
        for check in warnings[:_MOST_OTHERS]:
            screen.paragraph(f"{check['title']}. {check['detail']} ({check['name']})")
        if rest := warnings[_MOST_OTHERS:]:
            screen.paragraph(f"Also, in the report: {_titles(rest)}")


def _first_steps(screen: Screen, results: Results) -> None:
    if steps := overview.first_steps(results):
        screen.section(f"What would help most: {steps.heading.lower()}")
        screen.paragraph(steps.advice)
        screen.columns((label, progress.text) for label, progress in steps.meters.items())


def _to_dos(screen: Screen, results: Results) -> None:
    lessons = reading.to_dos(results)
    if lessons:
        screen.section(f"To do{_first(lessons, _MOST_TO_DOS)}")
    for lesson in lessons[:_MOST_TO_DOS]:
        screen.paragraph(f"{reading.verdict_label(lesson['verdict'])}: {lesson['lesson']}", style="bold")
        screen.paragraph(f"{clear_effects(lesson, results)} {lesson['next_step']}".strip(), indent=4)
    if any(actions.command_for(lesson, results) for lesson in lessons):
        screen.line(f"  For a patch: {actions.apply_line(results)}")
    if others := [(each["lesson"], clear_effects(each, results)) for each in settled(results)]:
        screen.section(f"Other clear effects{_first(others, _MOST_OTHERS)}")
        screen.columns(others[:_MOST_OTHERS])
    if early := reading.early_signs(results):
        screen.section("Early signs, which may still be chance")
        screen.paragraph(some([lesson["lesson"] for lesson in early]))


def _changes(screen: Screen, results: Results) -> None:
    if changes := results["lesson_changes"]:
        screen.section(f"Your changes{_first(changes, _MOST_OTHERS)}")
        screen.columns((change["lesson"], change["summary"]) for change in changes[:_MOST_OTHERS])


def _what_can_go(screen: Screen, results: Results) -> None:
    if sentence := actions.prune_sentence(results):
        candidates = results["prune_candidates"]
        screen.section(f"What can go{_first(candidates, _MOST_OTHERS)}")
        screen.paragraph(sentence)
        rows = (
            (
                row["lesson"],
                tokens_text(row["tokens_per_session"]),
                f"{row['detail']} {actions.largest_benefit(row, results)}",
            )
            for row in candidates[:_MOST_OTHERS]
        )
        screen.columns(rows, header=("lesson", "tokens a session", "why"))


def _trend(screen: Screen, results: Results) -> None:
    screen.section("Is it getting better?")
    screen.paragraph(" ".join(trend.trend_sentences(results)))
    if results["tokens"]["per_session"] is not None:
        screen.paragraph(f"Lessons add an estimated {tokens_text(results['tokens']['per_session'])} tokens a session.")


def _flips(screen: Screen, results: Results) -> None:
    if flips := reading.flips(results):
        screen.section(f"Where the association points the wrong way{_first(flips, _MOST_OTHERS)}")
        screen.columns((lesson["lesson"], flip_sentence(lesson, results)) for lesson in flips[:_MOST_OTHERS])


def _data(screen: Screen, results: Results) -> None:
    n = {row["step"]: row["count"] for row in results["funnel"]}

    def parts(*steps: str) -> str:
        return ", ".join(f"{n[step]:,} {step.replace('_', ' ')}" for step in steps if n[step]) or "none"

    def below(parent: str) -> list[str]:
        return [row["step"] for row in results["funnel"] if row["parent"] == parent][::-1]

    ingested = results["run"]["ingested"]
    screen.section(f"Data: {counted(ingested['lines_read'], 'line')} read in this run" if ingested else "Data")
    left_out = parts("no_reward", "never_answered", "stray_time", "not_instrumented")
    screen.columns(
        [
            (counted(n["lines_read"], "line"), parts(*below("lines_read"))),
            (counted(n["sessions"], "session"), f"{n['graded']:,} graded; left out: {left_out}"),
            (counted(n["pairs"], "coin flip"), parts(*below("pairs"))),
        ]
    )
    for note in results["notes"]:
        screen.paragraph(f"Note: {note}")
    if noted := trust.noted_checks(results):
        screen.paragraph(f"Nothing to mend: {_titles(noted)}")


def _first(items: Sequence[object], most: int) -> str:
    return f" (first {most} of {len(items):,})" if len(items) > most else ""


def _titles(checks: list[Check]) -> str:
    return " ".join(f"{check['title']}." for check in checks)
