"""Internal. What is asked of a transcript. Each agent's module has a subclass of `Reader`."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from lesson_pipeline.harness.log_files import Row, rows_of
from lesson_pipeline.harness.places import Workspace
from lesson_pipeline.harness.session_log import read_events


class Transcript(NamedTuple):
    """A session's main file."""

    session_id: str
    path: Path
    harness: str


class ReplayedEvent(NamedTuple):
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
    def steps(self, row: Row) -> Iterator[ReplayedEvent]:
        """What the hook would have been sent."""

    def rows_in(self, path: Path) -> Iterator[Row]:
        return rows_of(path, self._count_unreadable)

    def logged_fork_time(self) -> float | None:
        events = read_events(self.workspace, self.transcript.session_id)
        return next((event["ts"] for event in events if event.get("inherited") == "fork"), None)

    def _count_unreadable(self) -> None:
        self.n_unreadable += 1
