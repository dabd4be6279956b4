"""Internal. What the harness knows about a workspace's lessons. It holds no lesson's text, because it is cached."""

import os
from contextlib import suppress
from typing import NamedTuple

from lesson_pipeline.catalog.documents import DocumentError, read_text, split_front_matter
from lesson_pipeline.catalog.ids import LessonIds
from lesson_pipeline.catalog.policy import Policy
from lesson_pipeline.harness.matching.pattern_filter import Requirements
from lesson_pipeline.harness.places import Workspace


class IndexedLesson(NamedTuple):
    """An active lesson, prepared for matching."""

    id: str
    path: str
    always: bool
    categories: list[str]
    harnesses: list[str]
    keywords: list[str]
    patterns: dict[str, Requirements]
    skill_name: str | None
    clues: list[str]
    """A text that has none of these sets off no trigger. That rules most lessons out quickly."""
    n_words: int
    """Of those that BM25 scores."""
    fingerprint: list[int]


class Index(NamedTuple):
    workspace: Workspace
    ids: LessonIds
    lessons: list[IndexedLesson]
    words: dict[str, str]
    """Their titles, descriptions and keywords, inverted for BM25."""
    files: dict[str, str]
    """The real path of each lesson, active or not."""
    inactive: dict[str, str]
    """The status of each lesson that is not active."""
    origins: dict[str, tuple[str, int]]
    """The file and the position that each imported lesson was taken from."""
    self_loaded: dict[str, list[str]]
    """The lessons that each harness loads without the hook."""
    policy: Policy
    lesson_problems: list[str]
    unreadable: list[str]
    """The lessons that no session gets, because their files are invalid."""
    obstacle: str | None
    """Why nothing may be withheld: it is not known which lessons are exempt."""

    def body_of(self, lesson: str) -> str | None:
        """The text as it is in the file now."""
        with suppress(KeyError, DocumentError):
            return split_front_matter(read_text(self.files[lesson]))[1]
        return None

    def lesson_at(self, path: str) -> str | None:
        with suppress(ValueError):
            real = os.path.realpath(self.workspace.root / path)
            return next((lesson for lesson, file in self.files.items() if file == real), None)
        return None


def stamp(path: str) -> list[int] | None:
    """Differs after any change to a file, or to a folder's list of files. Starts with the time of that change."""
    for follow_symlinks in (True, False):  # A dangling link is not the same as no file.
        try:
            status = os.stat(path, follow_symlinks=follow_symlinks)
        except (OSError, ValueError):
            continue
        return [status.st_ctime_ns, status.st_mtime_ns, status.st_size, status.st_ino]
    return None
