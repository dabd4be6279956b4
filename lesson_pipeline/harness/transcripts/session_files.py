"""Internal. Finding transcripts, and the rows that are a session's own."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from lesson_pipeline.harness.holdout.session_log import is_real_id, read_events
from lesson_pipeline.harness.log_files import Row, read_rows, rows_of, text_in
from lesson_pipeline.harness.matching.index import CLAUDE_CODE, GPTME
from lesson_pipeline.harness.places import Workspace
from lesson_pipeline.harness.transcripts.kinship import copied_uuids, read_head, subagent_files
from lesson_pipeline.harness.transcripts.rows import time_of

_GPTME_NAME = "conversation.jsonl"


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
        elif (head := read_head(file)) and not head.is_subagent:
            session_id = head.session_id
        else:
            continue
        if is_real_id(session_id):
            found[session_id] = Transcript(session_id, file)
    return sorted(found.values())


class OwnRows:
    """The rows of a session and then of its subagents, without those that a fork has copied from its parent."""

    def __init__(self, transcript: Transcript, workspace: Workspace) -> None:
        self.transcript = transcript
        self.n_unreadable = 0
        self._copied = copied_uuids(transcript.path, workspace) if transcript.harness == CLAUDE_CODE else set()
        # Without the parent's file, the hook's log still tells when the fork was made.
        events = [] if self._copied else read_events(workspace, transcript.session_id)
        self._forked = next((event["ts"] for event in events if event.get("inherited") == "fork"), None)
        if self._forked and transcript.harness == GPTME:  # The plugin first runs after the fork's first prompt.
            prompts = (time_of(row) or 0 for row in rows_of(transcript.whole) if row.get("role") == "user")
            self._forked = max((time for time in prompts if time <= self._forked), default=self._forked)
        self.is_fork = bool(self._copied or self._forked)

    def __iter__(self) -> Iterator[Row]:
        for row in rows_of(self.transcript.whole, self._count_unreadable):
            is_before_fork = self._forked and (time_of(row) or self._forked) < self._forked
            if text_in(row, "uuid") not in self._copied and not is_before_fork:
                yield row
        for path in subagent_files(self.transcript.path, self.transcript.session_id):
            for row in rows_of(path, self._count_unreadable):
                yield {"agentId": path.stem, **row, "isSidechain": True}

    def _count_unreadable(self) -> None:
        self.n_unreadable += 1


def _logged_ids(workspace: Workspace) -> dict[str, str]:
    """A gptme session may have been logged under `GPTME_SESSION_ID`, which its conversation does not hold."""
    ids = {}
    for log in workspace.locate(workspace.dropout_dir).glob("*.jsonl"):
        with suppress(IndexError):
            first = read_rows(log)[0]
            ids[text_in(first, "transcript_path")] = text_in(first, "session_id")
    return ids
