"""Lesson files: finding them, and reading their front matter."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lesson_pipeline.catalog.documents import DocumentError, as_texts, load_mapping, read_text
from lesson_pipeline.catalog.ids import ARCHIVE_FOLDERS, SKILL_PREFIX
from lesson_pipeline.catalog.layout import section

SKIPPED_FOLDERS = frozenset({"node_modules", ".git", ".venv"})
_FRONT_MATTER = re.compile(r"\s*---[ \t]*(\n.*?)??\n(?:---|\.\.\.)[ \t]*(?:\n|\Z)", re.DOTALL)
_HEADING = re.compile(r"^# +(\S.*)", re.MULTILINE)


@dataclass(frozen=True)
class LessonFile:
    """One lesson as its file describes it. With a `problem`, the fields that could not be read keep their defaults."""

    lesson: str
    path: Path
    status: str = "active"
    title: str | None = None
    description: str | None = None
    body: str = ""
    keywords: tuple[str, ...] = ()
    patterns: tuple[str, ...] = ()
    session_categories: tuple[str, ...] = ()
    target_grades: tuple[str, ...] = ()
    confound_note: str | None = None
    problem: str | None = None


def read_lessons(folders: Iterable[Path], skill_folders: Iterable[Path] = ()) -> list[LessonFile]:
    """Every lesson below `folders`, and every skill below those or `skill_folders`. The first file with an id wins."""
    lessons: dict[str, LessonFile] = {}
    places = [(folder, False) for folder in folders] + [(folder, True) for folder in skill_folders]
    for folder, skills_only in places:
        for path in _markdown_files(folder):
            below = path.relative_to(folder)
            is_skill = path.name == "SKILL.md"
            lesson = printable(SKILL_PREFIX + path.parent.name if is_skill else below.with_suffix("").as_posix())
            if lesson not in lessons and (is_skill or not skills_only):
                lessons[lesson] = _read_lesson(lesson, path, archived=not ARCHIVE_FOLDERS.isdisjoint(below.parts))
    return list(lessons.values())


def printable(name: str) -> str:
    """A file name as valid Unicode: bytes that are not UTF-8 become escapes."""
    return name if name.isascii() else os.fsencode(name).decode(errors="backslashreplace")


def walk_lessons(folder: Path) -> Iterator[tuple[Path, list[str]]]:
    """Each folder that is searched, once even if links lead back to it, with the names of the files that count.

    Below a folder named `skills`, the other files of a skill are its material, not lessons.
    """
    visited = set()
    for parent, children, names in os.walk(folder, followlinks=True):
        if (real := os.path.realpath(parent)) in visited:
            children.clear()
            continue
        visited.add(real)
        is_skill = "SKILL.md" in names and "skills" in Path(parent).relative_to(folder.parent).parts[:-1]
        children[:] = [] if is_skill else sorted(set(children) - SKIPPED_FOLDERS)
        yield Path(parent), ["SKILL.md"] if is_skill else sorted(names)


def _markdown_files(folder: Path) -> Iterator[Path]:
    for parent, names in walk_lessons(folder):
        yield from (parent / name for name in names if name.lower().endswith(".md") and name.lower() != "readme.md")


def _read_lesson(lesson: str, path: Path, *, archived: bool) -> LessonFile:
    front: dict[Any, Any] = {}
    body, problem = "", None
    try:
        body = read_text(path)
        if not (found := _FRONT_MATTER.match(body)):
            raise DocumentError("no front matter between two `---` lines")
        body = body[found.end() :]
        front = load_mapping(found[1] or "")
    except DocumentError as error:
        problem = str(error)

    def texts(parent: str, key: str) -> tuple[str, ...]:
        return tuple(dict.fromkeys(as_texts(front.get(key)) + as_texts(section(front, parent).get(key))))

    def first(key: str) -> str | None:
        return next(iter(texts("metadata", key)), None)

    heading = _HEADING.search(body)
    return LessonFile(
        lesson=lesson,
        path=path,
        status="archived" if archived else (first("status") or "active").lower(),
        title=heading[1].strip() if heading else first("name"),
        description=first("description"),
        body=body.strip(),
        keywords=texts("match", "keywords"),
        patterns=texts("match", "patterns"),
        session_categories=tuple(category.lower() for category in texts("match", "session_categories")),
        target_grades=tuple(grade.lower() for grade in texts("metadata", "target_grade")),
        confound_note=first("confound_note"),
        problem=problem,
    )
