"""Internal. What an agent's module provides."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Protocol

from lesson_pipeline.catalog.documents import DocumentError, read_text
from lesson_pipeline.core.paths import realpath
from lesson_pipeline.harness.agents.reader import Reader, Transcript
from lesson_pipeline.harness.places import Workspace

Loaded = tuple[dict[Path, str], list[Path]]
"""The text of each of a client's instructions files, and its skills."""


class FileSearch(NamedTuple):
    """How an agent's module looks for its client's files, so that a change to one renews the index."""

    workspace: Workspace
    prompt_files: Iterable[str]
    """Those that `gptme.toml` names."""
    lesson_files: Sequence[Path]
    watch: Callable[[Path], object]
    files_below: Callable[[Iterable[Path]], list[Path]]

    def folders(self) -> list[Path]:
        """The workspace's folder, and then its parents."""
        root = realpath(self.workspace.root)
        return [root, *root.parents]

    def read(self, paths: Iterable[Path]) -> dict[Path, str]:
        texts = {}
        for path in paths:
            self.watch(path)
            with suppress(DocumentError):
                texts[realpath(path)] = read_text(path)
        return texts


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

    def loads_by_itself(self, search: FileSearch) -> Loaded:
        """What the client gives the model without the hook."""

    def find_sessions(self, files: Sequence[Path], workspace: Workspace) -> Iterable[Transcript]:
        """Those of the files that are the main transcript of one of this agent's sessions."""

    def read(self, transcript: Transcript, workspace: Workspace) -> Reader: ...
