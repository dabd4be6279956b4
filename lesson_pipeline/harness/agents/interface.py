"""Internal. What an agent's module provides. `match` imports that module at every step, so it must import little."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from lesson_pipeline.harness.agents.events import Options
from lesson_pipeline.harness.log_files import Row
from lesson_pipeline.harness.matching.self_loaded import Loaded, Search
from lesson_pipeline.harness.places import Workspace
from lesson_pipeline.harness.transcripts.reader import Reader, Transcript


class Agent(Protocol):
    NAME: str
    """As it is logged under `harness`."""
    TITLE: str
    EVENTS: Mapping[str, int]
    """The hook events that `setup` registers, each with its timeout in seconds. A plugin needs none."""
    MATCH_OPTIONS: Sequence[str]
    """What `lesson-hook match` needs to know that an event is this agent's."""
    LOCAL_SETTINGS: str
    """The file in which `setup` registers the hook for one person."""
    TEAM_SETTINGS: str
    """The file for that which a team commits. It may be the same."""
    AFTER_SETUP: str
    """What the user must know before the hook runs."""
    TRANSCRIPTS: str
    """Where the client usually keeps them."""

    def default_workspace(self) -> Path:
        """The workspace of an event, if the command names none."""

    def respond(self, payload: Row, root: Path, options: Options) -> Row | None:
        """Match, flip and log. Returns what the client is to be told."""

    def loads_by_itself(self, search: Search) -> Loaded:
        """What the client gives the model without the hook."""

    def find_sessions(self, files: Sequence[Path], workspace: Workspace) -> Iterable[Transcript]:
        """Those of the files that are the main transcript of one of this agent's sessions."""

    def read(self, transcript: Transcript, workspace: Workspace) -> Reader: ...


if TYPE_CHECKING:
    from lesson_pipeline.harness.agents import claude_code, codex, gptme

    _CHECKED_BY_MYPY: tuple[Agent, ...] = (claude_code, codex, gptme)
