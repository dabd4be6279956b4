"""Internal. How the files in one of Claude Code's folders are related: which is a subagent's, and which a fork."""

import json
import mmap
import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from lesson_pipeline.catalog.documents import section
from lesson_pipeline.harness.log_files import parse_row, rows_of, text_in, time_of
from lesson_pipeline.harness.places import Workspace
from lesson_pipeline.harness.session_log import read_events

_UUID = r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_SUBAGENTS = "subagents"
_IDLE_TOLERANCE_SECONDS = 3


class Head(NamedTuple):
    """How a file begins."""

    path: Path
    session_id: str
    first_uuid: str
    created: float
    follows_compaction: bool
    branched_from: str
    """The parent's id, which only `/branch` records."""

    @property
    def is_subagent(self) -> bool:
        """A workflow's journal is among the subagents' files too."""
        return self.path.name.startswith("agent-") or self.path.match(f"{_SUBAGENTS}/workflows/*/*")


def read_head(path: Path) -> Head | None:
    """`None` for a file without a message."""
    created = None
    for row in rows_of(path):
        created = created or time_of(row)
        if row.get("type") in ("user", "assistant"):
            # The first rows of a fork may still have its parent's id, so a name that is an id counts for more.
            session_id = path.stem if re.fullmatch(_UUID, path.stem) else text_in(row, "sessionId") or path.stem
            is_summary, parent = bool(row.get("isCompactSummary")), text_in(section(row, "forkedFrom"), "sessionId")
            return Head(path, session_id, text_in(row, "uuid"), created or 0, is_summary, parent)
    return None


def subagent_files(path: Path, session_id: str) -> list[Path]:
    """Older versions of the client kept them beside the session's file."""
    older = [head.path for head in _heads_in(path.parent) if head.is_subagent and head.session_id == session_id]
    return sorted([*(path.with_suffix("") / _SUBAGENTS).rglob("agent-*.jsonl"), *older])


def copied_uuids(path: Path, workspace: Workspace) -> set[str]:
    return {uuid for _, uuids in _ancestors(path, workspace) for uuid in uuids}


def forked_from(path: Path, idle_seconds: object, workspace: Workspace) -> list[str]:
    """The sessions that a fork may have come from.

    Under `--fork-session` its file is not there yet, and all that the client says is how long ago the parent replied.
    """
    with suppress(OSError):
        if path.is_file():
            return [head.session_id for head, _ in _ancestors(path, workspace)]
        if isinstance(idle_seconds, int | float):
            replied = time.time() - idle_seconds
            earliest, latest = replied - _IDLE_TOLERANCE_SECONDS, replied + _IDLE_TOLERANCE_SECONDS
            recent = (file for file in path.parent.glob("*.jsonl") if file.stat().st_mtime >= earliest)
            gaps = {file.stem: abs(at - replied) for file in recent if earliest <= (at := _last_reply(file)) <= latest}
            return sorted(gaps, key=gaps.__getitem__)[:1]
    return []


def _last_reply(path: Path) -> float:
    with suppress(ValueError), path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        data.seek(data.rfind(b"\n", 0, max(data.rfind(b'"type":"assistant"'), 0)) + 1)
        return time_of(parse_row(data.readline()) or {}) or 0
    return 0


def _ancestors(path: Path, workspace: Workspace) -> Iterator[tuple[Head, set[str]]]:
    """Of two files with rows in common and no marker, the parent is the one whose session began first."""
    if not (head := read_head(path)) or not head.first_uuid:
        return
    for other in _heads_in(path.parent):
        if other.created > head.created or other.is_subagent or other.session_id == head.session_id:
            continue
        if other.branched_from == head.session_id:
            continue
        # A fork of a compacted session begins in the middle of its parent.
        if other.first_uuid == head.first_uuid or (head.follows_compaction and _has(other.path, head.first_uuid)):
            own, theirs = _times_by_uuid(path), _times_by_uuid(other.path)
            is_older = _seniority(other, theirs, own, workspace) < _seniority(head, own, theirs, workspace)
            if is_older or head.branched_from == other.session_id:
                yield other, own.keys() & theirs.keys()


def _seniority(
    head: Head, own: dict[str, float], theirs: dict[str, float], workspace: Workspace
) -> tuple[float, float, Path]:
    """A session is known to exist from its first logged event, or from its first row that the other file lacks."""
    parted = min((own[uuid] for uuid in own.keys() - theirs.keys()), default=0)
    logged = (event["ts"] for event in read_events(workspace, head.session_id))
    return head.created, min([parted, *logged]), head.path


def _heads_in(folder: Path) -> list[Head]:
    return _read_heads(folder, tuple(os.listdir(folder)))


@lru_cache(maxsize=64)
def _read_heads(folder: Path, names: tuple[str, ...]) -> list[Head]:
    """Every session of a folder looks at all the others, so they are read once."""
    heads = []
    for path in (folder / name for name in names if name.endswith(".jsonl")):
        with suppress(OSError):
            if path.is_file() and (head := read_head(path)):
                heads.append(head)
    return heads


def _has(path: Path, uuid: str) -> bool:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return data.find(json.dumps(uuid).encode()) >= 0


def _times_by_uuid(path: Path) -> dict[str, float]:
    return {uuid: time_of(row) or 0 for row in rows_of(path) if (uuid := text_in(row, "uuid"))}
