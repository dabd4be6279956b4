"""The list of every lesson: its rows, and the filters that choose among them."""

from collections import Counter
from typing import NamedTuple

from lesson_pipeline.weekly.report import reading
from lesson_pipeline.weekly.report.document import Lesson, Results
from lesson_pipeline.weekly.report.effects import Effect, lesson_effect, side_effects
from lesson_pipeline.weekly.report.outlook import Progress, progress_of

_FILTERS = {"to-do": "To do", "helps": "Helping", "hurts": "Hurting", "early_sign": "Early signs"}


class Entry(NamedTuple):
    """One lesson's row."""

    lesson: Lesson
    effect: Effect | None
    others: list[Effect]
    """Its strong effects on other metrics."""
    tokens: float | None
    progress: Progress
    filters: dict[str, str]
    """The filters that show it, with their labels."""


def entries(results: Results) -> list[Entry]:
    """In the document's order."""
    found, to_dos = [], set(results["actions"])
    for lesson in results["lessons"]:
        effect, badge = lesson_effect(lesson, results), reading.badge_of(lesson, results)
        others = [each for each in side_effects(lesson, results)[:2] if each != effect]
        keys = filter(
            None, ("to-do" if lesson["lesson"] in to_dos else None, reading.way_of(lesson) or lesson["finding"])
        )
        filters = {key: _FILTERS[key] for key in keys} | {
            "unknown" if badge.kind == "wait" else badge.kind: badge.label
        }
        tokens = lesson["tokens"] if results["trial"] else lesson["tokens_per_session"]
        found.append(Entry(lesson, effect, others, tokens, progress_of(lesson, results), filters))
    return found


def filters(rows: list[Entry]) -> dict[str, str]:
    """Those that show anything, with their labels and counts. The tiles link to some even if they are empty."""
    labels = _FILTERS | {"unknown": "Unknown"} | {key: label for row in rows for key, label in row.filters.items()}
    counts = Counter(key for row in rows for key in row.filters)
    return {key: f"{label} ({counts[key]:,})" if counts[key] else label for key, label in labels.items()}
