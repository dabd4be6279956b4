"""What a trial is about, as plain values: its tasks, its lessons and the checks of their rules."""

import hashlib
from typing import Literal

import msgspec
from msgspec import Struct

from lesson_pipeline.core.metrics import REWARD


class TriedTask(Struct, frozen=True, kw_only=True, omit_defaults=True):
    id: str
    prompt: str = ""
    version: str = ""
    lacks: dict[str, tuple[str, ...]] = {}
    """By lesson: the paths that it names, which exist today but not in this task's older tree."""


class TriedLesson(Struct, frozen=True, kw_only=True, omit_defaults=True):
    lesson: str
    file: str | None = None
    """From the workspace. The sections of an instruction file share it."""
    title: str | None = None
    body: str = ""
    version: str = ""
    tokens: int | None = None
    stays_because: str | None = None
    """Why it is not varied, to follow "because": `it imports another file`. Null if it is varied."""
    target_grade: str = REWARD
    forbids: bool = False
    """It says never, do not, avoid, or the like."""
    spans: tuple[str, ...] = ()
    """Its code spans."""
    commands: tuple[str, ...] = ()
    """Those of its spans, and the lines of its code blocks, that are commands."""
    paths: tuple[str, ...] = ()
    """The paths that it names, from the workspace."""


class Passage(Struct, frozen=True):
    """A stretch of an instruction file. `lesson` is null for text that is no lesson's, such as a title."""

    text: str
    lesson: str | None = None


class RuleCheck(Struct, frozen=True):
    """A `[[rules]]` table."""

    lesson: str
    kind: Literal["runs", "never_runs", "changes", "never_changes"]
    pattern: str
    is_git_ignored: bool = False
    """Its pattern is of paths that git ignores. A run does not record changes to those."""


class Subject(Struct, frozen=True, kw_only=True, omit_defaults=True):
    tasks: tuple[TriedTask, ...] = ()
    """In the file's order."""
    lessons: tuple[TriedLesson, ...] = ()
    """Today's, varied or not, in the order of their files."""
    documents: dict[str, tuple[Passage, ...]] = {}
    """Each instruction file that the agent can load, by path. Its passages add up to its whole text."""
    total_tokens: int | None = None
    """Of all the instruction text that the agent can load."""
    front_matters: dict[str, str] = {}
    """By lesson, for those that are a file. It says when the lesson is loaded, and is no part of its version."""
    rules: tuple[RuleCheck, ...] = ()
    may_cut: tuple[str, ...] = ()
    """Ids, with wildcards already resolved."""
    edit: "Edit | None" = None
    """In a comparison."""

    @property
    def version(self) -> str:
        """Differs once a task or any text that the agent reads has changed."""
        tasks = sorted((task.id, task.version) for task in self.tasks)
        lessons = [(lesson.lesson, lesson.version) for lesson in self.lessons]
        texts = {path: "".join(part.text for part in passages) for path, passages in self.documents.items()}
        said = self.edit.version if self.edit else (lessons, texts | self.front_matters)
        return hashlib.sha256(msgspec.json.encode([tasks, said], order="deterministic")).hexdigest()[:12]


class Edit(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """How today's lessons differ from those that they are compared with."""

    title: str
    version: str = ""
    """Of both set-ups together. It is the version of the coin `COMPARISON`."""
    added: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()
    reworded: tuple[str, ...] = ()
    earlier: tuple[TriedLesson, ...] = ()
    """The removed and reworded lessons, as they were."""
    tokens_before: int | None = None
    tokens_after: int | None = None
