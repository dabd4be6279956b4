"""A run as a plain description, and its plain result. Both can be sent to another machine."""

from collections.abc import Callable
from concurrent.futures import Executor, Future
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from lesson_pipeline.trial.file_sets import Files
from lesson_pipeline.trial.ledger.entries import Footprint, Loss
from lesson_pipeline.trial.trial_file import Options, Task


class InstructionPlaces(Protocol):
    def holds_instructions(self, name: Path) -> bool:
        """Whether a file there is one that a trial supplies itself, from today's lessons."""


@dataclass(frozen=True)
class Project:
    """What all the runs of a trial share."""

    options: Options
    folder: Path
    """The last parts of the workspace's path: its name, or in a monorepo the way from the root's name down to it."""
    places: InstructionPlaces
    lesson_files: tuple[Path, ...] = ()
    """All that any run gets at those places. git may ignore some."""
    hidden: tuple[Path, ...] = ()
    """The original, its history and the results."""
    client_settings: dict[str, Any] = field(default_factory=dict)
    """What the client takes from the user's settings for this project."""
    lesson_folders: tuple[str, ...] = ()
    """Those that the hook would not find in a copy by itself."""
    needs_hook: bool = False
    spans: tuple[str, ...] = ()
    """The texts to look for in what the agent does."""
    scale: tuple[float, float] = (0.0, 1.0)


@dataclass(frozen=True)
class TaskFiles:
    """What a task takes from git."""

    code: str
    """The name of the code that it starts from."""
    hidden: Files = field(default_factory=dict)
    too_early: tuple[Path, ...] = ()
    """The hidden files that the code has already, and that the agent must not see."""
    to_change: frozenset[Path] = frozenset()
    """The files that its solution changes."""


class Solution(NamedTuple):
    files: Files
    removed: tuple[Path, ...] = ()


@dataclass(frozen=True)
class Order:
    project: Project
    task: Task
    files: TaskFiles
    lessons: Files
    instead_of_agent: Solution | None = None
    """In a rehearsal, the edit that is made in the agent's place. It may be empty."""
    key: str | None = None
    """Names this attempt, so that its outcome can be found again."""


@dataclass
class Outcome:
    """It has a `reward` or a `loss`. `cause` says why it was lost, or why it failed with no check."""

    started: datetime = field(default_factory=lambda: datetime.now(UTC))
    seconds: float = 0.0
    reward: float | None = None
    grades: dict[str, float] = field(default_factory=dict)
    model: str | None = None
    loss: Loss | None = None
    cause: str | None = None
    check: str | None = None
    """How the check or the grader ended: `exited with status 1: 2 failed`."""
    check_status: int | None = None
    answer: str = ""
    """Its first words."""
    footprint: Footprint | None = None
    put_back: tuple[str, ...] = ()
    warnings: list[str] = field(default_factory=list)
    outputs: dict[str, bytes] = field(default_factory=dict)
    """By file name, such as `agent.out`."""
    host: str | None = None
    """In a cluster, the machine that did it."""


class Pool(NamedTuple):
    """Where runs are done: on this machine, or on a cluster."""

    executor: Executor
    attempt: Callable[[Order], Outcome]
    jobs: int
    left_behind: Callable[[str], Outcome | None] = lambda key: None
    """The outcome of an attempt that had finished when an earlier command was stopped."""

    def submit(self, order: Order) -> Future[Outcome]:
        return self.executor.submit(self.attempt, order)
