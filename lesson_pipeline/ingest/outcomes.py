"""The one-file format, and the pair log, which is the same with fewer keys."""

from contextlib import suppress
from typing import Any

from msgspec import Struct

from lesson_pipeline.ingest.values import (
    BadRowError,
    Bounds,
    Number,
    Parsed,
    count,
    label,
    name,
    number,
    optional_name,
    share,
)

LISTS = ("lessons", "withheld", "delivered_anyway", "matched_at_start")


class Entry(Struct, gc=False):
    """A lesson with more than its path. Its own `reward` is scaled by salience and is never an outcome."""

    path: str
    epsilon: Number = None
    trigger_accuracy: Number = None
    trigger_acc: Number = None
    salience: Number = None
    version: Any = None
    tokens: Any = None


class Outcome(Struct, gc=False):
    """One session, or a later word on one."""

    session_id: str
    timestamp: Number
    base_reward: Number = None
    reward: Number = None
    outcome: Any = None
    category: str | None = None
    model: str | None = None
    harness: str | None = None
    agent: Any = None
    transcript_path: Any = None
    grades: dict[str, Number] | None = None
    epsilon: Number = None
    lessons: list[str | Entry] | None = None
    withheld: list[str | Entry] | None = None
    delivered_anyway: list[str | Entry] | None = None
    matched_at_start: list[str | Entry] | None = None


def parse_outcome(row: Outcome, row_id: int, bounds: Bounds) -> Parsed:
    """The row, its lessons and its grades."""
    lists = {key: entries for key in LISTS if (entries := getattr(row, key)) is not None}
    lessons = [(row_id, key, *_entry(entry, key)) for key, entries in lists.items() for entry in entries]
    grades = [
        (row_id, metric, *score)
        for metric, value in (row.grades or {}).items()
        if (score := bounds.grade(value, metric, f"grades.{metric}")) is not None
    ]
    own = (
        name(row.session_id, "session_id"),
        bounds.time(row.timestamp, "timestamp"),
        _reward(row, bounds),
        *bounds.reward_scale,
        optional_name(row.category),
        optional_name(row.model),
        optional_name(row.harness),
        label(row.agent),
        share(row.epsilon, "epsilon"),
        " ".join(lists),
        label(row.transcript_path),
    )
    return own, lessons, grades


def _reward(row: Outcome, bounds: Bounds) -> float | None:
    outcome = None
    if isinstance(row.outcome, int | float | str) and not isinstance(row.outcome, bool):
        with suppress(BadRowError):  # A word such as "productive" is no reward, and no error.
            outcome = number(str(row.outcome), "outcome")
    for key, value in (("base_reward", row.base_reward), ("reward", row.reward), ("outcome", outcome)):
        if (reward := bounds.reward(value, key)) is not None:
            return reward
    return None


def _entry(entry: str | Entry, key: str) -> tuple[Any, ...]:
    if isinstance(entry, str):
        return name(entry, f"{key}[]"), None, None, None, None
    accuracy = share(entry.trigger_accuracy, "trigger_accuracy")
    if accuracy is None:
        accuracy = share(entry.trigger_acc, "trigger_acc")
    if accuracy is None and (salience := number(entry.salience, "salience")) is not None and 0 <= salience <= 1:
        accuracy = salience  # It has no stated scale, so another value is no score rather than an error.
    return (
        name(entry.path, f"{key}[].path"),
        share(entry.epsilon, f"{key}[].epsilon"),
        accuracy,
        label(entry.version),
        count(entry.tokens),
    )
