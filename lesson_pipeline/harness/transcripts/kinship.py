"""Internal. How the files in one of Claude Code's folders are related: which is a subagent's, and which a fork."""

import json
import mmap
import os
import re
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from lesson_pipeline.harness.holdout.session_log import read_events
from lesson_pipeline.harness.log_files import rows_of, text_in
from lesson_pipeline.harness.places import Workspace
from lesson_pipeline.harness.transcripts.rows import time_of

_UUID = r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_SUBAGENTS = "subagents"


class Head(NamedTuple):
    """How a file begins."""

    path: Path
    session_id: str
    first_uuid: str
    created: float
    follows_compaction: bool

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
            return Head(path, session_id, text_in(row, "uuid"), created or 0, bool(row.get("isCompactSummary")))
    return None


def subagent_files(path: Path, session_id: str) -> list[Path]:
    """Older versions of the client kept them beside the session's file."""
    older = [head.path for head in _heads_in(path.parent) if head.is_subagent and head.session_id == session_id]
    return sorted([*(path.with_suffix("") / _SUBAGENTS).rglob("agent-*.jsonl"), *older])


def copied_uuids(path: Path, workspace: Workspace) -> set[str]:
    """A fork has no marker. Of two files with rows in common, the parent is the one whose session began first."""
    head, copied = read_head(path), set[str]()
    if not head or not head.first_uuid:
        return copied
    for other in _heads_in(path.parent):
        if other.created > head.created or other.is_subagent or other.session_id == head.session_id:
            continue
        # A fork of a compacted session begins in the middle of its parent.
        if other.first_uuid == head.first_uuid or (head.follows_compaction and _has(other.path, head.first_uuid)):
            own, theirs = _times_by_uuid(path), _times_by_uuid(other.path)
            if _seniority(other, theirs, own, workspace) < _seniority(head, own, theirs, workspace):
                copied |= own.keys() & theirs.keys()
    return copied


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
