"""Internal. A session, and what its dropout log says has happened in it so far."""

import os
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from itertools import islice, pairwise
from typing import NamedTuple

from lesson_pipeline.harness.log_files import Log, Row, is_writable, open_log, read_rows, text_in
from lesson_pipeline.harness.places import Workspace, clone_id

MIN_UNIQUE_ID_LENGTH = 8
SHORT_ID_REUSE_SECONDS = 2 * 24 * 3600
_MAX_EPOCH_SECONDS = 1e11
_RECENT_LOGS = 200
_CATEGORY_VARIABLES = ("LESSON_SESSION_CATEGORY", "CASCADE_CATEGORY")
_TURNS = ("withheld", "matched", "again")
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
                for spelling in _listed(event, key):
                    arms.setdefault(resolve(spelling), is_kept)
        return arms

    def offered_in(self, context: str, undone: Collection[str] = ()) -> set[str]:
        """The lessons that have had their turn in a context since it was last emptied, whether kept or withheld.

        A turn does not count if it came under a prompt that was taken back: one logged so, or one in `undone`.
        """
        gone = {*undone, *(prompt for event in self.events for prompt in _listed(event, "undone"))}
        offered: set[str] = set()
        for event in self.events:
            if event.get("context", "") == context:
                offered = set() if event.get("emptied") else offered
                if text_in(event, "prompt_id") not in gone:
                    offered.update(*(_listed(event, key) for key in _TURNS))
        return offered

    def prompts_with_lessons(self) -> set[str]:
        """The prompts under which a lesson has had a turn."""
        return {text_in(event, "prompt_id") for event in self.events if any(map(event.get, _TURNS))} - {""}

    def read_to(self) -> int:
        """How many bytes of the transcript the earlier events have read."""
        return next((end for event in reversed(self.events) if isinstance(end := event.get("read_to"), int)), 0)

    def all_off_arm(self) -> Row:
        """`all_off` and `all_off_rate` as the first row has fixed them, if it has."""
        first = self.events[0] if self.events else {}
        return {key: first[key] for key in ("all_off", "all_off_rate") if key in first}

    def seen(self) -> set[str]:
        """The lessons that the model got by itself."""
        return {lesson for event in self.events for lesson in _listed(event, "seen")}

    def is_inherited(self) -> bool:
        return any(event.get("inherited") for event in self.events)

    def transcript(self) -> str | None:
        return next((path for event in self.events if isinstance(path := event.get("transcript_path"), str)), None)

    def next_row(self, session: Session, **notes: object) -> Row:
        """The start of the next dropout row. It names the transcript only once, and leaves out empty notes."""
        fixed = session._replace(transcript_path=None) if self.transcript() else session
        return {"ts": self.next_time, **fixed.as_row(), **{key: note for key, note in notes.items() if note}}


def session_category() -> str | None:
    return next(filter(None, (os.environ.get(name, "").strip() for name in _CATEGORY_VARIABLES)), None)


def is_real_id(session_id: object) -> bool:
    """Whether this names one session. Other programs log `unknown` for every session that has no id."""
    return isinstance(session_id, str) and session_id.isprintable() and session_id.strip() not in ("", "unknown")


def is_reused(session_id: str, earlier: float, later: float) -> bool:
    """Whether two times under one id belong to different sessions, by the rule that the pipeline applies."""
    return len(session_id) < MIN_UNIQUE_ID_LENGTH and later - earlier > SHORT_ID_REUSE_SECONDS


def read_events(workspace: Workspace, session_id: str) -> list[Row]:
    """Every dropout row under this id, oldest first."""
    if not is_real_id(session_id):
        return []
    rows = read_rows(workspace.dropout_log(session_id)) or read_rows(workspace.for_openings().dropout_log(session_id))
    events = [row for row in rows if row.get("session_id") == session_id and _is_time(row.get("ts"))]
    return sorted(events, key=lambda event: event["ts"])


@contextmanager
def open_dropout_log(workspace: Workspace, session_id: str) -> Iterator[Log]:
    """Lock the session's log. What was logged when the client opened moves here, now that it is a session."""
    openings = workspace.for_openings()
    with open_log(workspace.dropout_log(session_id)) as log:
        if openings != workspace and (rows := read_rows(openings.dropout_log(session_id))):
            for row in read_rows(openings.injection_log(session_id)):
                with open_log(workspace.injection_log(session_id)) as injections:
                    injections.append(row)
            for row in rows:
                log.append(row)
            discard_opening(workspace, session_id)
        yield log


def can_wait_for_a_prompt(workspace: Workspace, session_id: str) -> bool:
    """Whether the session is new, and its opening could be moved to the logs later."""
    dropout, injections = workspace.dropout_log(session_id), workspace.injection_log(session_id)
    return is_writable(dropout) and is_writable(injections) and not dropout.exists()


def discard_opening(workspace: Workspace, session_id: str) -> None:
    openings = workspace.for_openings()
    openings.dropout_log(session_id).unlink(missing_ok=True)
    openings.injection_log(session_id).unlink(missing_ok=True)


def ran_here(workspace: Workspace, events: list[Row]) -> bool:
    """Whether this clone logged a session's events, or they were copied from a teammate's."""
    return bool(events) and events[0].get("clone") in (None, clone_id(workspace.root))


def latest_session_id(workspace: Workspace) -> str:
    """This clone's session with the latest event, else anyone's. Raises `ValueError` if there is none."""
    folder = workspace.locate(workspace.dropout_dir)
    newest_first = sorted(folder.glob("*.jsonl"), key=lambda path: path.lstat().st_mtime, reverse=True)
    own = (rows for rows in map(read_rows, newest_first) if ran_here(workspace, rows))
    recent = list(islice(own, _RECENT_LOGS)) or map(read_rows, newest_first[:_RECENT_LOGS])
    events = [row for rows in recent for row in rows if _is_time(row.get("ts")) and is_real_id(row.get("session_id"))]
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


def _listed(event: Row, key: str) -> Iterator[str]:
    entries = event.get(key)
    for entry in entries if isinstance(entries, list) else []:
        if isinstance(lesson := entry.get("path") if isinstance(entry, dict) else entry, str):
            yield lesson


def _is_time(value: object) -> bool:
    return isinstance(value, int | float) and 0 < value < _MAX_EPOCH_SECONDS
