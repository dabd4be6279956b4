"""Internal. A session, and what its dropout log says has happened in it so far."""

from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from lesson_pipeline.harness.storage import Row, read_rows
from lesson_pipeline.harness.workspace import dropout_log

MIN_UNIQUE_ID_LENGTH = 8
SHORT_ID_REUSE_SECONDS = 2 * 24 * 3600
_MAX_EPOCH_SECONDS = 1e11


class Session(NamedTuple):
    """What is fixed before a session's first coin."""

    session_id: str
    category: str | None = None
    model: str | None = None
    harness: str | None = None

    def as_row(self) -> Row:
        """The fields that are known. Raises `TypeError` for one that the pipeline would quarantine."""
        row = {name: value for name, value in self._asdict().items() if value is not None}
        for name, value in row.items():
            if not isinstance(value, str):
                raise TypeError(f"{name} must be a string, not {value!r}")
        return row


class History(NamedTuple):
    """A session's logged events."""

    events: list[Row]
    generation: int
    """How many earlier sessions had the same short id."""

    def arms(self) -> Iterator[tuple[str, bool]]:
        """Each logged lesson and whether it was kept, oldest first."""
        for event in self.events:
            for key, kept in (("withheld", False), ("matched", True)):
                entries = event.get(key)
                for entry in entries if isinstance(entries, list) else []:
                    if isinstance(entry, dict) and isinstance(entry.get("path"), str):
                        yield entry["path"], kept


def is_real_id(session_id: object) -> bool:
    """Whether this names one session. Other programs log `unknown` for every session that has no id."""
    return isinstance(session_id, str) and session_id.isprintable() and session_id.strip() not in ("", "unknown")


def is_reused(session_id: str, earlier: float, later: float) -> bool:
    """Whether two times under one id belong to different sessions, by the rule that the pipeline applies."""
    return len(session_id) < MIN_UNIQUE_ID_LENGTH and later - earlier > SHORT_ID_REUSE_SECONDS


def read_events(workspace: Path, session_id: str) -> list[Row]:
    """Every dropout row under this id, oldest first."""
    rows = read_rows(dropout_log(workspace, session_id))
    events = [row for row in rows if row.get("session_id") == session_id and _is_time(row.get("ts"))]
    return sorted(events, key=lambda event: event["ts"])


def read_history(workspace: Path, session_id: str, now: float) -> History:
    """The events of the session that goes by this id now."""
    events = read_events(workspace, session_id)
    times = [event["ts"] for event in events] + [now]
    starts = [position for position, gap in enumerate(pairwise(times), start=1) if is_reused(session_id, *gap)]
    return History(events[max(starts, default=0) :], generation=len(starts))


def _is_time(value: object) -> bool:
    return isinstance(value, int | float) and 0 < value < _MAX_EPOCH_SECONDS
