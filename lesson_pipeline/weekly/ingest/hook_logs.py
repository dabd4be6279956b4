"""The hook's two logs: coin flips, and what was injected."""

from typing import Any

from msgspec import Struct

from lesson_pipeline.weekly.ingest.values import (
    Number,
    Parsed,
    ParseOptions,
    Score,
    Share,
    flag,
    refuse_empty,
    row_type,
    share,
)
from lesson_pipeline.weekly.tables.stored import RAW_DROPOUT, RAW_DROPOUT_LESSONS, RAW_INJECTION_LESSONS, RAW_INJECTIONS

_DropoutRow, _FlipRow = row_type(RAW_DROPOUT), row_type(RAW_DROPOUT_LESSONS)
_InjectionRow, _InjectedRow = row_type(RAW_INJECTIONS), row_type(RAW_INJECTION_LESSONS)


class Flip(Struct, gc=False):
    """One lesson at one coin."""

    path: str
    title: str | None = None
    effective_epsilon: Share = None
    version: Any = None
    tokens: Any = None


class Dropout(Struct, gc=False):
    """One run of the matcher. `matched` lists only the kept lessons, and a missing one is not an empty one."""

    session_id: str
    ts: Number
    epsilon: Number = None
    withheld: list[str | Flip] | None = None
    matched: list[str | Flip] | None = None
    category: str | None = None
    all_off: Score = None
    all_off_rate: Number = None
    transcript_path: Any = None


class Injected(Struct, gc=False):
    """One lesson, and what triggered it."""

    path: str
    title: str | None = None
    matched_by: list[str] | str | None = None
    version: Any = None
    tokens: Any = None


class Injection(Struct, gc=False):
    """What one run of the matcher newly injected."""

    session_id: str
    ts: Number
    lessons: list[str | Injected]


def parse_dropout(record: Dropout, row_id: int, parsing: ParseOptions) -> Parsed:
    """The row and its flips."""
    flips = [
        _FlipRow(row_id=row_id, is_kept=is_kept, path=flip.strip() or refuse_empty("path"))
        if isinstance(flip, str)
        else _FlipRow(
            row_id=row_id,
            is_kept=is_kept,
            path=flip.path.strip() or refuse_empty("path"),
            title=flip.title,
            epsilon=share(rate, "effective_epsilon") if isinstance(rate := flip.effective_epsilon, str) else rate,
            version=flip.version,
            tokens=flip.tokens,
        )
        for is_kept, arm in ((False, record.withheld), (True, record.matched))
        for flip in arm or ()
    ]
    row = _DropoutRow(
        session_id=record.session_id.strip() or refuse_empty("session_id"),
        ts=parsing.time(record.ts, "ts"),
        epsilon=share(record.epsilon, "epsilon"),
        lists_kept=record.matched is not None,
        category=record.category,
        logged=record,
        all_off=flag(record.all_off, "all_off"),
        all_off_rate=share(record.all_off_rate, "all_off_rate"),
        transcript_path=record.transcript_path,
    )
    return Parsed(row, flips)


def parse_injection(record: Injection, row_id: int, parsing: ParseOptions) -> Parsed:
    """The row and its lessons."""
    lessons = [
        _InjectedRow(row_id=row_id, path=entry.strip() or refuse_empty("path"))
        if isinstance(entry, str)
        else _InjectedRow(
            row_id=row_id,
            path=entry.path.strip() or refuse_empty("path"),
            title=entry.title,
            matched_by=("\n".join(causes) if isinstance(causes := entry.matched_by, list) else causes) or None,
            version=entry.version,
            tokens=entry.tokens,
        )
        for entry in record.lessons
    ]
    return Parsed(
        _InjectionRow(
            session_id=record.session_id.strip() or refuse_empty("session_id"), ts=parsing.time(record.ts, "ts")
        ),
        lessons,
    )
