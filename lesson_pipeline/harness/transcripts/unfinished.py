"""Internal. Ending the sessions of a client that died without saying so, when the next one starts."""

import json
import os
from contextlib import suppress
from pathlib import Path

from lesson_pipeline.core.atomic import replace_file
from lesson_pipeline.harness.log_files import read_rows, text_in
from lesson_pipeline.harness.notices import warn
from lesson_pipeline.harness.places import OWN_FOLDER, clone_id, file_name, state_root
from lesson_pipeline.harness.session_log import Session


def note_running(root: Path, session: Session, pid: int) -> None:
    """Remember which process runs the session. The first time, end the sessions whose process is gone."""
    note, row = _note_of(root, session.session_id), session.as_row() | {"pid": pid}
    if [earlier.get("pid") for earlier in read_rows(note)] == [pid]:
        return
    with suppress(OSError):  # The dropout log has the same trouble then, and tells the user.
        replace_file(note, json.dumps(row).encode())
    for other in note.parent.glob("*.jsonl"):
        for noted in read_rows(other):
            if not _is_alive(noted.get("pid")):
                _end(root, other, *(text_in(noted, key) for key in ("harness", "session_id", "transcript_path")))


def forget_running(root: Path, session_id: str, transcript: str) -> None:
    """A subagent may end under its parent's id, so the transcript must be the session's too."""
    note = _note_of(root, session_id)
    if any(noted.get("transcript_path") == transcript for noted in read_rows(note)):
        note.unlink(missing_ok=True)


def _end(root: Path, note: Path, harness: str, session_id: str, transcript: str) -> None:
    from lesson_pipeline.harness.transcripts.ending import end_session  # Most starts need none of that.

    try:
        end_session(root, harness, session_id, transcript)
        note.unlink(missing_ok=True)
    except (OSError, ValueError) as error:
        warn(f"session {session_id} has no outcome yet: {error}")


def _note_of(root: Path, session_id: str) -> Path:
    """Each clone has a folder of its own, since a teammate's process ids mean nothing here."""
    return state_root(root) / OWN_FOLDER / f"running-{clone_id(root)}" / file_name(session_id)


def _is_alive(pid: object) -> bool:
    if not isinstance(pid, int) or pid <= 0:
        return False
    try:
        os.kill(pid, 0)  # Signal 0 only asks.
    except OSError as error:
        return isinstance(error, PermissionError)
    return True
