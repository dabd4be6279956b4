"""The one-file format, and the pair log, which is the same with fewer keys."""

import re
import zlib
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Struct, field

from lesson_pipeline.weekly.ingest.values import (
    DECLARED_KEY,
    NO_VALUE,
    OTHER_CELLS_KEY,
    BadRowError,
    Number,
    Parsed,
    ParseOptions,
    Score,
    flag,
    from_json,
    number,
    refuse_empty,
    row_type,
    share,
)
from lesson_pipeline.weekly.tables.stored import RAW_OUTCOME_GRADES, RAW_OUTCOME_LESSONS, RAW_OUTCOMES

LISTS = ("lessons", "withheld", "delivered_anyway", "matched_at_start")
NO_LIST = r"""^(#[^a-z]+|Err:\d+|0|(?i:true|false|undefined)|\w+\(.*\)|\((['"].*)?\)|\[object .*|[\w.]+\[\])$"""
"""What a formula or a program leaves in place of a list, such as `#REF!`, `FALSE`, `set()` or `[object Object]`."""

_Row, _LessonRow, _GradeRow = map(row_type, (RAW_OUTCOMES, RAW_OUTCOME_LESSONS, RAW_OUTCOME_GRADES))
_NO_LIST = re.compile(NO_LIST)
_SEPARATOR = re.compile(r"[,|;\n]|' '")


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
    """One session, or a later word on one. Exports have text in place of a list or of `grades`."""

    session_id: str
    timestamp: Number
    base_reward: Score = None
    reward: Score = None
    outcome: Any = None
    category: str | None = None
    all_off: Score = None
    all_off_rate: Number = None
    transcript_path: Any = None
    grades: dict[str, Score] | str | None = None
    epsilon: Number = None
    lessons: list[str | Entry] | str | None = None
    withheld: list[str | Entry] | str | None = None
    delivered_anyway: list[str | Entry] | str | None = None
    matched_at_start: list[str | Entry] | str | None = None
    declared: dict[str, Any] | None = field(default=None, name=DECLARED_KEY)
    other_cells: str | None = field(default=None, name=OTHER_CELLS_KEY)


_decode_list = msgspec.json.Decoder(list[str | Entry]).decode


def parse_outcome(record: Outcome, row_id: int, parsing: ParseOptions) -> Parsed:
    """The row, its lessons and its grades."""
    lists = {key: entries for key in LISTS if (entries := getattr(record, key)) is not None}
    lessons = [
        _LessonRow(row_id=row_id, list=key, path=entry.strip() or refuse_empty("path"))
        if isinstance(entry, str)
        else _described_lesson(entry, row_id, key)
        for key, entries in lists.items()
        if entries
        for entry in (_list_in(entries, key) if isinstance(entries, str) else entries)
    ]
    row = _Row(
        session_id=record.session_id.strip() or refuse_empty("session_id"),
        ts=parsing.time(record.timestamp, "timestamp"),
        reward=_reward(record, parsing),
        reward_low=parsing.reward_scale[0],
        reward_high=parsing.reward_scale[1],
        category=record.category,
        logged=record,
        all_off=flag(record.all_off, "all_off"),
        all_off_rate=share(record.all_off_rate, "all_off_rate"),
        epsilon=share(record.epsilon, "epsilon"),
        lists=" ".join(lists),
        transcript_path=record.transcript_path,
        other_cells=zlib.crc32(record.other_cells.encode()) if record.other_cells else None,
    )
    return Parsed(row, lessons, parsing.grades(_grades(record), row_id, _GradeRow, strict=True))


def _reward(record: Outcome, parsing: ParseOptions) -> float | None:
    outcome = None
    if type(record.outcome) in (int, float, str):
        with suppress(BadRowError):  # A word such as "productive" is no reward, and no error.
            outcome = number(record.outcome, "outcome")
    for key, value in (("base_reward", record.base_reward), ("reward", record.reward), ("outcome", outcome)):
        if value is not None and (reward := parsing.reward(value, key)) is not None:
            return reward
    return None


def _grades(record: Outcome) -> dict[str, Any]:
    grades = from_json(record.grades or "{}") if isinstance(record.grades, str) else record.grades or {}
    if not isinstance(grades, dict):
        raise BadRowError('`grades` is not a JSON object of numbers, such as {"cost_usd": 0.4}')
    return (record.declared or {}) | {key: value for key, value in grades.items() if value is not None}


def _list_in(text: str, key: str) -> list[str | Entry]:
    """A JSON array, or paths with commas or bars between them, perhaps in Python's or SQL's brackets and quotes."""
    text = text.strip()
    if _NO_LIST.match(text):
        raise BadRowError(f'`{key}` is not a list of lessons; write ["a", "b"], or [] for none')
    if text.startswith(("[", "{")):
        with suppress(msgspec.DecodeError, RecursionError):
            return _decode_list(text)
        with suppress(msgspec.ValidationError):  # The quick decoder refuses NaN.
            return msgspec.convert(from_json(text), list[str | Entry])
        if not text.endswith(("]", "}")) or "{" in text[1:] or '":' in text:
            raise BadRowError(f"`{key}` is neither a JSON array of lessons nor paths separated by commas or bars")
        text = text[1:-1]
    return [path for part in _SEPARATOR.split(text) if (path := part.strip(" \t\r'\"")).lower() not in NO_VALUE]


def _described_lesson(entry: Entry, row_id: int, key: str) -> Any:
    accuracy = share(entry.trigger_accuracy, "trigger_accuracy")
    if accuracy is None:
        accuracy = share(entry.trigger_acc, "trigger_acc")
    if accuracy is None and (salience := number(entry.salience, "salience")) is not None and 0 <= salience <= 1:
        accuracy = salience  # It has no stated scale, so another value is no score rather than an error.
    return _LessonRow(
        row_id=row_id,
        list=key,
        path=entry.path.strip() or refuse_empty("path"),
        epsilon=share(entry.epsilon, f"{key}[].epsilon"),
        trigger_acc=accuracy,
        version=entry.version,
        tokens=entry.tokens,
    )
