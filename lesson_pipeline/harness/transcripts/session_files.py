"""Internal. Finding transcripts, and the rows that are a session's own.

The formats are no promised interface, so unknown rows and keys, and lines that are not JSON, are passed over.
"""

import json
import mmap
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from lesson_pipeline.harness.events import text_in
from lesson_pipeline.harness.index import CLAUDE_CODE, GPTME
from lesson_pipeline.harness.log_files import Row, read_rows
from lesson_pipeline.harness.places import Workspace
from lesson_pipeline.harness.session_log import is_real_id, read_events

_GPTME_NAME = "conversation.jsonl"
_UUID = r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"


class Transcript(NamedTuple):
    """A session's main file."""

    session_id: str
    path: Path

    @property
    def harness(self) -> str:
        return GPTME if self.path.name == _GPTME_NAME else CLAUDE_CODE

    @property
    def whole(self) -> Path:
        """Compacting a gptme conversation by hand rewrites its file, and keeps every message in another."""
        lossless = self.path.with_name("lossless.jsonl")
        return lossless if self.harness == GPTME and lossless.is_file() else self.path


class _Head(NamedTuple):
    """How a file of Claude Code's begins."""

    session_id: str
    first_uuid: str
    created: float
    follows_compaction: bool
    is_agents: bool
    """Older versions kept a subagent's file beside its session's."""


def find_transcripts(paths: Iterable[Path], workspace: Workspace) -> list[Transcript]:
    """The sessions in these files and folders. Of two copies of one, the longer. Raises `OSError`."""
    files: set[Path] = set()
    for path in (Path(os.path.abspath(path)) for path in paths):
        if not path.exists():
            raise FileNotFoundError(f"{path} does not exist; give transcripts, or folders that hold them")
        files.update(file for file in (path.rglob("*.jsonl") if path.is_dir() else [path]) if file.is_file())
    logged_ids = _logged_ids(workspace) if any(file.name == _GPTME_NAME for file in files) else {}
    found = {}
    for file in sorted(files, key=lambda file: (file.stat().st_size, file)):
        if file.name == _GPTME_NAME:
            session_id = logged_ids.get(str(file), file.parent.name)
        elif (head := _read_head(file)) and not head.is_agents:
            session_id = _session_id(file, head)
        else:
            continue
        if is_real_id(session_id):
            found[session_id] = Transcript(session_id, file)
    return sorted(found.values())


class OwnRows:
    """The rows of a session and then of its subagents, without those that a fork has copied from its parent."""

    def __init__(self, transcript: Transcript, workspace: Workspace) -> None:
        self.transcript = transcript
        self._copied = _copied_uuids(transcript.path) if transcript.harness == CLAUDE_CODE else set()
        # Without the parent's file, the hook's log still tells when the fork was made.
        events = [] if self._copied else read_events(workspace, transcript.session_id)
        self._forked = next((event["ts"] for event in events if event.get("inherited") == "fork"), None)
        if self._forked and transcript.harness == GPTME:  # The plugin first runs after the fork's first prompt.
            prompts = (time_of(row) or 0 for row in rows_of(transcript.whole) if row.get("role") == "user")
            self._forked = max((time for time in prompts if time <= self._forked), default=self._forked)
        self.is_fork = bool(self._copied or self._forked)

    def __iter__(self) -> Iterator[Row]:
        for row in rows_of(self.transcript.whole):
            is_before_fork = self._forked and (time_of(row) or self._forked) < self._forked
            if text_in(row, "uuid") not in self._copied and not is_before_fork:
                yield row
        for path in self._subagent_files():
            yield from ({"agentId": path.stem, **row, "isSidechain": True} for row in rows_of(path))

    def _subagent_files(self) -> list[Path]:
        path, session_id = self.transcript.path, self.transcript.session_id
        older = [
            file for file, head in _heads_in(path.parent).items() if head.is_agents and head.session_id == session_id
        ]
        return sorted([*(path.with_suffix("") / "subagents").rglob("agent-*.jsonl"), *older])


def rows_of(path: Path) -> Iterator[Row]:
    with path.open(encoding="utf-8-sig", errors="replace", newline="\n") as lines:
        for line in lines:
            try:
                row = json.loads(line)
            except (ValueError, RecursionError):
                continue
            if isinstance(row, dict):
                yield row


def time_of(row: Row) -> float | None:
    try:
        return datetime.fromisoformat(row["timestamp"]).timestamp()
    except (KeyError, TypeError, ValueError, OverflowError):
        return None


def message_of(row: Row) -> Row:
    message = row.get("message")
    return message if isinstance(message, dict) else {}


def blocks_of(content: object) -> list[Row]:
    """Content as a list of blocks, which it need not be written as."""
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    return [block for block in content if isinstance(block, dict)] if isinstance(content, list) else []


def text_of(content: object) -> str:
    return "\n".join(text_in(block, "text") for block in blocks_of(content) if block.get("type") == "text")


def _read_head(path: Path) -> _Head | None:
    created = None
    for row in rows_of(path):
        created = created or time_of(row)
        if row.get("type") in ("user", "assistant"):
            session_id, uuid = text_in(row, "sessionId"), text_in(row, "uuid")
            return _Head(
                session_id, uuid, created or 0, bool(row.get("isCompactSummary")), path.name.startswith("agent-")
            )
    return None


def _session_id(path: Path, head: _Head) -> str:
    """The first rows of a fork may still have its parent's id, so a name that is an id counts for more."""
    return path.stem if re.fullmatch(_UUID, path.stem) else head.session_id or path.stem


def _heads_in(folder: Path) -> dict[Path, _Head]:
    return _read_heads(folder, tuple(os.listdir(folder)))


@lru_cache(maxsize=64)
def _read_heads(folder: Path, names: tuple[str, ...]) -> dict[Path, _Head]:
    """Every session of a folder looks at all the others, so they are read once."""
    heads = {}
    for path in (folder / name for name in names if name.endswith(".jsonl")):
        with suppress(OSError):
            if path.is_file() and (head := _read_head(path)):
                heads[path] = head
    return heads


def _copied_uuids(path: Path) -> set[str]:
    """A fork has no marker. Of two files with rows in common, the parent is the one that was written to first."""
    head, copied = _read_head(path), set[str]()
    if not head or not head.first_uuid:
        return copied
    for other, theirs in _heads_in(path.parent).items():
        if theirs.created > head.created or theirs.is_agents:
            continue
        # A fork of a compacted session begins in the middle of its parent.
        is_related = theirs.first_uuid == head.first_uuid or (head.follows_compaction and _has(other, head.first_uuid))
        if is_related and _session_id(other, theirs) != _session_id(path, head):
            own, others = _times_by_uuid(path), _times_by_uuid(other)
            if (theirs.created, _parting(others, own), other) < (head.created, _parting(own, others), path):
                copied |= own.keys() & others.keys()
    return copied


def _has(path: Path, uuid: str) -> bool:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return data.find(json.dumps(uuid).encode()) >= 0


def _times_by_uuid(path: Path) -> dict[str, float]:
    return {uuid: time_of(row) or 0 for row in rows_of(path) if (uuid := text_in(row, "uuid"))}


def _parting(own: dict[str, float], others: dict[str, float]) -> float:
    """When a file first got a row that the other lacks; 0 if it never did."""
    return min((own[uuid] for uuid in own.keys() - others.keys()), default=0)


def _logged_ids(workspace: Workspace) -> dict[str, str]:
    """A gptme session may have been logged under `GPTME_SESSION_ID`, which its conversation does not hold."""
    ids = {}
    for log in workspace.locate(workspace.dropout_dir).glob("*.jsonl"):
        with suppress(IndexError):
            first = read_rows(log)[0]
            ids[text_in(first, "transcript_path")] = text_in(first, "session_id")
    return ids
