"""`report.md`: the week in a few lines, for a chat message or a pull request."""

import re
from collections.abc import Sequence

from lesson_pipeline.report import actions, overview, reading, trend, trust
from lesson_pipeline.report.document import Lesson, Results
from lesson_pipeline.report.effects import clear_effects
from lesson_pipeline.wording import inert

CODE = re.compile(r"`([^`]+)`")
"""The names and commands that our messages set as code."""

_MOST_TO_DOS, _MOST_OTHERS = 5, 3
_MARKUP = re.compile(r"[\\`*_\[\]<>|~&#$]|(?<=\w):(?=\S)|:(?=\w+:)|(?<=www)\.", re.IGNORECASE)


def render_markdown(results: Results) -> str:
    """The first screen, what to do, and every note."""
    level, steps = results["trust"]["level"], overview.first_steps(results)
    blocks = [
        f"# Lessons: {reading.title(results)}",
        f"**{_text(results['headline'])}**",
        f"{trust.TRUST_LABELS[level]} {_text(results['trust']['reason'])}",
    ]
    doubts = trust.doubts(results)
    warnings = [f"{check['title']}. {check['detail']}" for check in doubts]
    blocks += _section("To mend", [_text(warning) for warning in warnings], _MOST_OTHERS)
    if steps:
        blocks += [f"## {steps.heading}", _text(steps.advice)]
    blocks += _section("To do", [_to_do(lesson, results) for lesson in reading.to_dos(results)], _MOST_TO_DOS)
    changes = [f"{_code(change['lesson'])}: {_text(change['summary'])}" for change in results["lesson_changes"]]
    blocks += _section("Your changes", changes, _MOST_OTHERS)
    if sentence := actions.prune_sentence(results):
        first = ", ".join(_code(row["lesson"]) for row in results["prune_candidates"][:_MOST_OTHERS])
        blocks += ["## What can go", f"{_text(sentence)} First on the list: {first}."]
    if not steps:
        blocks += ["## Is it getting better?", _text(" ".join(trend.trend_sentences(results)))]
    remarks = [f"{check['title']}." for check in trust.other_warnings(results) if check not in doubts]
    notes = [f"Note: {_text(note)}" for note in results["notes"]] + remarks
    return "\n\n".join(blocks + _section("About the data", notes, len(notes))) + "\n"


def _to_do(lesson: Lesson, results: Results) -> str:
    words = f"{clear_effects(lesson, results)} {lesson['next_step']}".strip()
    return f"**{reading.verdict_label(lesson['verdict'])}** {_code(lesson['lesson'])}: {_text(words)}"


def _section(heading: str, items: Sequence[str], most: int) -> list[str]:
    rest = [f"The full report has {len(items) - most:,} more."] * (len(items) > most)
    return [f"## {heading}", "\n".join(f"- {item}" for item in [*items[:most], *rest])] if items else []


def _text(text: str) -> str:
    """A backslash does not stop a mention, so an invisible space follows each `@`."""
    pieces = CODE.split(inert(text))
    return "".join(
        f"`{piece}`" if index % 2 else _MARKUP.sub(r"\\\g<0>", piece).replace("@", "@\u200b")
        for index, piece in enumerate(pieces)
    )


def _code(name: str) -> str:
    fence = "`" * (1 + max(map(len, re.findall("`+", name)), default=0))
    padding = " " * ("`" in name)
    return f"{fence}{padding}{inert(name)}{padding}{fence}"
