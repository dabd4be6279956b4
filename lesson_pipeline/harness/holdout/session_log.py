"""Internal. A session, and what its dropout log says has happened in it so far."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple

from lesson_pipeline.harness.log_files import Row, read_rows
from lesson_pipeline.harness.places import Workspace

MIN_UNIQUE_ID_LENGTH = 8
SHORT_ID_REUSE_SECONDS = 2 * 24 * 3600
_MAX_EPOCH_SECONDS = 1e11
_RECENT_LOGS = 200
_MIN_SECONDS_BETWEEN_ROWS = 0.001


class Session(NamedTuple):
    """What is fixed before a session's first coin."""

    session_id: str
    category: str | None = None
    model: str | None = None
    harness: str | None = None
    transcript_path: str | None = None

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
    next_time: float
    """Now, or just after the last event if the clock has gone back."""

    def first_arms(self, resolve: Callable[[str], str]) -> dict[str, bool]:
        """Whether each lesson that has had its coin was kept."""
        arms: dict[str, bool] = {}
        for event in self.events:
            for key, is_kept in (("withheld", False), ("matched", True)):
                for spelling in _lessons(event, key):
                    arms.setdefault(resolve(spelling), is_kept)
        return arms

    def offered_in(self, context: str) -> set[str]:
        """The lessons that have had their turn in a context since it was last emptied, whether kept or withheld."""
        offered: set[str] = set()
        for event in self.events:
            if event.get("context", "") == context:
                offered = set() if event.get("emptied") else offered
                offered.update(*(_lessons(event, key) for key in ("withheld", "matched", "again")))
        return offered

    def seen(self) -> set[str]:
        """The lessons that the model got by itself."""
        return {lesson for event in self.events for lesson in _lessons(event, "seen")}

    def is_inherited(self) -> bool:
        return any(event.get("inherited") for event in self.events)

    def transcript(self) -> str | None:
        return next((path for event in self.events if isinstance(path := event.get("transcript_path"), str)), None)

    def next_row(self, session: Session, **notes: object) -> Row:
        """The start of the next dropout row. It names the transcript only once, and leaves out empty notes."""
        fixed = session._replace(transcript_path=None) if self.transcript() else session
        return {"ts": self.next_time, **fixed.as_row(), **{key: note for key, note in notes.items() if note}}


def is_real_id(session_id: object) -> bool:
    """Whether this names one session. Other programs log `unknown` for every session that has no id."""
    return isinstance(session_id, str) and session_id.isprintable() and session_id.strip() not in ("", "unknown")


def is_reused(session_id: str, earlier: float, later: float) -> bool:
    """Whether two times under one id belong to different sessions, by the rule that the pipeline applies."""
    return len(session_id) < MIN_UNIQUE_ID_LENGTH and later - earlier > SHORT_ID_REUSE_SECONDS


def read_events(workspace: Workspace, session_id: str) -> list[Row]:
    """Every dropout row under this id, oldest first."""
    rows = read_rows(workspace.dropout_log(session_id)) if is_real_id(session_id) else []
    events = [row for row in rows if row.get("session_id") == session_id and _is_time(row.get("ts"))]
    return sorted(events, key=lambda event: event["ts"])


def latest_session_id(workspace: Workspace) -> str:
    """The session with the latest event. Raises `ValueError` if there is none."""
    folder = workspace.locate(workspace.dropout_dir)
    recent = sorted(folder.glob("*.jsonl"), key=lambda path: path.lstat().st_mtime)[-_RECENT_LOGS:]
    rows = [row for path in recent for row in read_rows(path)]
    events = [row for row in rows if _is_time(row.get("ts")) and is_real_id(row.get("session_id"))]
    if not events:
        raise ValueError(f"no session is logged in {folder}, so there is no last one; check the workspace")
    return str(max(events, key=lambda event: event["ts"])["session_id"])


def read_history(workspace: Workspace, session_id: str, now: float) -> History:
    """The events of the session that goes by this id now."""
    events = read_events(workspace, session_id)
    times = [event["ts"] for event in events] + [now]
    starts = [position for position, gap in enumerate(pairwise(times), start=1) if is_reused(session_id, *gap)]
    events = events[max(starts, default=0) :]
    return History(events, len(starts), max(now, events[-1]["ts"] + _MIN_SECONDS_BETWEEN_ROWS) if events else now)


def _lessons(event: Row, key: str) -> Iterator[str]:
    entries = event.get(key)
    for entry in entries if isinstance(entries, list) else []:
        if isinstance(lesson := entry.get("path") if isinstance(entry, dict) else entry, str):
            yield lesson


def _is_time(value: object) -> bool:
    return isinstance(value, int | float) and 0 < value < _MAX_EPOCH_SECONDS
