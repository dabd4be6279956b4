"""The hook's two logs: coin flips, and what was injected."""

from typing import Any

from msgspec import Struct

from lesson_pipeline.ingest.values import Bounds, Number, Parsed, count, label, name, optional_name, share


class Flip(Struct, gc=False):
    """One lesson at one coin."""

    path: str
    title: str | None = None
    effective_epsilon: Number = None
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
    model: str | None = None
    harness: str | None = None
    agent: Any = None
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


def parse_dropout(row: Dropout, row_id: int, bounds: Bounds) -> Parsed:
    """The row and its flips."""
    flips = [
        (row_id, is_kept, name(flip, "path"), None, None, None, None)
        if isinstance(flip, str)
        else (
            row_id,
            is_kept,
            name(flip.path, "path"),
            flip.title,
            share(flip.effective_epsilon, "effective_epsilon"),
            label(flip.version),
            count(flip.tokens),
        )
        for is_kept, arm in ((False, row.withheld), (True, row.matched))
        for flip in arm or ()
    ]
    own = (
        name(row.session_id, "session_id"),
        bounds.time(row.ts, "ts"),
        share(row.epsilon, "epsilon"),
        row.matched is not None,
        optional_name(row.category),
        optional_name(row.model),
        optional_name(row.harness),
        label(row.agent),
        label(row.transcript_path),
    )
    return own, flips


def parse_injection(row: Injection, row_id: int, bounds: Bounds) -> Parsed:
    """The row and its lessons."""
    lessons = [
        (row_id, name(entry, "path"), None, None, None, None)
        if isinstance(entry, str)
        else (
            row_id,
            name(entry.path, "path"),
            entry.title,
            _causes(entry.matched_by),
            label(entry.version),
            count(entry.tokens),
        )
        for entry in row.lessons
    ]
    return (name(row.session_id, "session_id"), bounds.time(row.ts, "ts")), lessons


def _causes(matched_by: list[str] | str | None) -> str | None:
    return ("\n".join(matched_by) if isinstance(matched_by, list) else matched_by) or None
