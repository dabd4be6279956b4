"""Internal. Finding transcripts, and what is asked of one. Each agent's module has a subclass of `Reader`."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from lesson_pipeline.harness.agents import NAMES, agent_named
from lesson_pipeline.harness.holdout.session_log import is_real_id, read_events
from lesson_pipeline.harness.log_files import Row, rows_of
from lesson_pipeline.harness.places import Workspace


class Transcript(NamedTuple):
    """A session's main file."""

    session_id: str
    path: Path
    harness: str


class Step(NamedTuple):
    """A hook event that a row of a transcript stands for."""

    event: str
    text: str = ""
    subagent: str = ""
    is_compaction: bool = False


class Reader(ABC):
    """One reading of a session's transcript."""

    scores_by_bm25 = True
    """Whether a lesson can match without a keyword in this agent."""

    def __init__(self, transcript: Transcript, workspace: Workspace) -> None:
        self.transcript = transcript
        self.workspace = workspace
        self.n_unreadable = 0
        self.tokens_by_call: dict[str, float] = {}
        self.first_model: str | None = None
        self.version = ""

    @abstractmethod
    def rows(self) -> Iterator[Row]:
        """The session's rows and then its subagents', without those that a fork has copied from its parent."""

    @abstractmethod
    def count(self, row: Row) -> bool:
        """Add a row to the amounts, and say whether it is part of the conversation."""

    @abstractmethod
    def further_amounts(self) -> dict[str, float | None]:
        """What the counted rows show besides tokens, calls and time."""

    @abstractmethod
    def for_grader(self, row: Row) -> Row | None:
        """A row of the conversation without the lessons that were injected. `None` for any other row."""

    @abstractmethod
    def steps(self, row: Row) -> Iterator[Step]:
        """What the hook would have been sent."""

    def rows_in(self, path: Path) -> Iterator[Row]:
        return rows_of(path, self._count_unreadable)

    def logged_fork_time(self) -> float | None:
        events = read_events(self.workspace, self.transcript.session_id)
        return next((event["ts"] for event in events if event.get("inherited") == "fork"), None)

    def _count_unreadable(self) -> None:
        self.n_unreadable += 1


def find_transcripts(paths: list[Path], workspace: Workspace) -> list[Transcript]:
    """The sessions in these files and folders. Of two copies of one, the longer. Raises `OSError` or `ValueError`."""
    agents, files = list(map(agent_named, NAMES)), _files_in(paths)
    transcripts: list[Transcript] = []
    for agent in reversed(agents):  # Claude Code's files have no name of their own, so it gets those that are left.
        taken = {transcript.path for transcript in transcripts}
        transcripts += agent.find_sessions(sorted(files - taken), workspace)
    transcripts.sort(key=lambda transcript: (transcript.path.stat().st_size, transcript.path))
    if found := {one.session_id: one for one in transcripts if is_real_id(one.session_id)}:
        return sorted(found.values())
    usual = ", ".join(f"{agent.TITLE} below {agent.TRANSCRIPTS}" for agent in agents)
    raise ValueError(f"no session's transcript is in {', '.join(map(str, paths))}; they are usually kept by {usual}")


def read_transcript(transcript: Transcript, workspace: Workspace) -> Reader:
    return agent_named(transcript.harness).read(transcript, workspace)


def _files_in(paths: Iterable[Path]) -> set[Path]:
    files: set[Path] = set()
    for path in (Path(os.path.abspath(path)) for path in paths):
        if not path.exists():
            raise FileNotFoundError(f"{path} does not exist; give transcripts, or folders that hold them")
        files.update(file for file in (path.rglob("*.jsonl") if path.is_dir() else [path]) if file.is_file())
    return files
