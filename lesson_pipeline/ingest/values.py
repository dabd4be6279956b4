"""Times and scores as logs spell them."""

import math
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from lesson_pipeline.metrics import USUAL_AMOUNTS, Metric
from lesson_pipeline.weeks import DAY

Number = float | str | None
Parsed = tuple[tuple[Any, ...], *tuple[list[tuple[Any, ...]], ...]]
"""A row's own columns from `session_id` on, then the rows of each table of what it lists."""

_EARLIEST = datetime(2020, 1, 1, tzinfo=UTC).timestamp()
_MILLISECONDS_FROM = 1e11


class BadRowError(ValueError):
    """A row that goes to quarantine, with the reason."""


class FutureTimeError(BadRowError):
    """A reason that may not hold at a later run."""


@dataclass(frozen=True)
class Bounds:
    """What values a run accepts."""

    now: float
    reward_scale: tuple[float, float] = (0.0, 1.0)
    grade_scale: tuple[float, float] = (0.0, 1.0)
    declared: dict[str, Metric] = field(default_factory=dict)

    def time(self, value: Number, key: str) -> float:
        """Epoch seconds, from ISO 8601 text or epoch seconds or milliseconds."""
        if value is None or value == "":
            raise BadRowError(f"`{key}` is missing")
        seconds = _read_time(value, key) if isinstance(value, str) else value
        while _MILLISECONDS_FROM <= seconds < _MILLISECONDS_FROM * 1e9:  # Or microseconds, or nanoseconds.
            seconds /= 1000
        if not seconds >= _EARLIEST:
            raise BadRowError(f"`{key}` {_shown(value)} is before 2020")
        if seconds > self.now + DAY:
            raise FutureTimeError(f"`{key}` {_shown(value)} is more than a day ahead of the clock")
        return seconds

    def reward(self, value: Number, key: str) -> float | None:
        """A reward on the configured scale, or None if it is missing."""
        return _within(value, key, self.reward_scale, "; if that is your scale, set inputs.reward_scale")

    def grade(self, value: Number, metric: str, key: str) -> tuple[float, float | None, float | None] | None:
        """A grade with the ends of its scale, or None if it is missing."""
        known = self.declared.get(metric.strip().lower()) or USUAL_AMOUNTS.get(metric.strip().lower())
        if known and known.kind == "amount":
            amount = _within(value, key, (0, 1e100), "")
            return None if amount is None else (amount, None, None)
        scale = known.scale if known else self.grade_scale
        score = _within(value, key, scale, "; if that is your scale, set inputs.grade_scale")
        return None if score is None else (score, *scale)


def label(value: object) -> str | None:
    """Text or a whole number as text. Anything else is some other program's key of the same name."""
    return str(value).strip() or None if type(value) in (str, int) else None


def count(value: object) -> int | None:
    """A number of things, or None for anything else."""
    if value is None:
        return None
    try:
        size = float(str(value))
    except ValueError:
        return None
    return round(size) if 0 <= size < 1e15 else None


def share(value: Number, key: str) -> float | None:
    """A number from 0 to 1, or None if it is missing."""
    if isinstance(value, float) and 0 <= value <= 1:
        return value
    return _within(value, key, (0.0, 1.0), "")


def number(value: Number, key: str) -> float | None:
    """A number, or None for null, NaN and empty text."""
    if isinstance(value, str):
        try:
            value = float(value.strip() or "nan")
        except ValueError:
            raise BadRowError(f"`{key}` {_shown(value)} is not a number") from None
    return None if value is None or math.isnan(value) else value


def name(value: str, key: str) -> str:
    """An id or a path, which cannot be empty."""
    if stripped := value.strip():
        return stripped
    raise BadRowError(f"`{key}` is empty")


def optional_name(value: str | None) -> str | None:
    """An id or a label, for which empty text means none."""
    return (value.strip() or None) if value else None


def _within(value: Number, key: str, scale: tuple[float, float], advice: str) -> float | None:
    score = number(value, key)
    if score is not None and not scale[0] <= score <= scale[1]:
        raise BadRowError(f"`{key}` {score:g} is outside {scale[0]:g} to {scale[1]:g}{advice}")
    return score


def _read_time(value: str, key: str) -> float:
    text = value.strip().upper().removesuffix("UTC").rstrip()
    if text[11:14] == "24:":
        text = f"{text[:11]}23{text[13:]}"
    try:
        if text[4:5] != "-" and "T" not in text:
            return float(text)
        moment = datetime.fromisoformat(text)
        return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    except (ValueError, OverflowError):
        raise BadRowError(
            f"`{key}` {_shown(value)} is not a time; write it as 2026-03-05T16:30:00Z or as epoch seconds"
        ) from None


def _shown(value: Number) -> str:
    return repr(value)[:60]
