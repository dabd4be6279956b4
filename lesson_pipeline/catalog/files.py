"""Lesson files: finding them, and reading their front matter."""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from lesson_pipeline.catalog.documents import DocumentError, as_texts, read_text, section, split_front_matter
from lesson_pipeline.catalog.ids import ARCHIVE_FOLDERS, COMPARISON, SKILL_PREFIX, name_of
from lesson_pipeline.catalog.yaml_text import load_mapping
from lesson_pipeline.core.paths import printable
from lesson_pipeline.core.text import NO_BREAK_SPACE, with_plain_spaces

SKIPPED_FOLDERS = frozenset({"node_modules", ".git", ".venv"})
SKIPPED_FILES = frozenset({"readme.md", "todo.md", "template.md", f"{COMPARISON}.md"})
_ENCODING = r"utf-(8|(16|32)-[lb]e)( with mark)?|cp1252"
_HEADING = re.compile(r"^# +(\S.*)", re.MULTILINE)


class Origin(NamedTuple):
    """Where `import` took a lesson from. It is kept under `imported` in the front matter, so every clone has it."""

    file: str
    """From the workspace."""
    position: int = 0
    """Which of the file's headings, of any level, was its own: from 1, or 0 if that is not known."""
    after: str = ""
    """The title of the last section above it that stayed in the file."""
    ending: str = "\n"
    """The white space that closed it."""
    encoding: str = "utf-8"
    """As in `SavedText`. It matters for a rule that was a whole file, which `import` removed."""
    mixed_line_ends: bool = False
    """Whether its line ends must come back as they are, and not as those of the rest of the file."""


@dataclass(frozen=True)
class LessonFile:
    """One lesson as its file describes it. With a `problem`, the fields that could not be read keep their defaults."""

    lesson: str
    path: Path
    status: str = "active"
    """As the file says; `manual` for a skill that only the user may call; or `archived`, `template` or `shadowed` if
    its place or name keeps it from being delivered."""
    title: str | None = None
    description: str | None = None
    body: str = ""
    keywords: tuple[str, ...] = ()
    patterns: tuple[str, ...] = ()
    session_categories: tuple[str, ...] = ()
    target_grades: tuple[str, ...] = ()
    confound_note: str | None = None
    problem: str | None = None
    always: bool = False
    """Whether it is delivered at the start of every context."""
    skill_name: str | None = None
    """A skill also matches a text that holds its name."""
    harnesses: tuple[str, ...] = ()
    """The only harnesses that it is for, if it names any."""
    origin: Origin | None = None
    checksum: str | None = field(default=None, compare=False)
    """A hash of the whole text, front matter included."""


def read_lessons(folders: Iterable[Path], skill_folders: Iterable[Path] = ()) -> list[LessonFile]:
    """Every lesson below `folders`, and every skill below those or `skill_folders`.

    The first file with an id wins. A lesson is shadowed by any file of its name in an earlier folder, even an archived
    one: that is how a workspace overrides or retires a lesson of a shared collection.
    """
    lessons: dict[str, LessonFile] = {}
    visited: set[str] = set()
    places = [(folder, False) for folder in folders] + [(folder, True) for folder in skill_folders]
    for folder, skills_only in places:
        earlier_names = {name_of(lesson) for lesson, file in lessons.items() if not file.skill_name}
        for path in _markdown_files(folder, visited):
            below = path.relative_to(folder)
            is_skill = path.name == "SKILL.md"
            lesson = lesson_id(path, folder)
            if lesson in lessons or (skills_only and not is_skill):
                continue
            file = _read_lesson(lesson, path)
            if not ARCHIVE_FOLDERS.isdisjoint(below.parts):
                file = replace(file, status="archived")
            elif file.status == "active" and "template" in path.name.lower():
                file = replace(file, status="template")
            elif file.status == "active" and not is_skill and name_of(lesson) in earlier_names:
                file = replace(file, status="shadowed")
            lessons[lesson] = file
    return list(lessons.values())


def lesson_id(path: Path, folder: Path) -> str:
    """The id of the file at `path`, below a lesson folder."""
    if path.name == "SKILL.md":
        return printable(SKILL_PREFIX + path.parent.name)
    return printable(path.relative_to(folder).with_suffix("").as_posix())


def is_lesson_file(name: str) -> bool:
    """Whether a file of this name can be a lesson."""
    return name.lower().endswith(".md") and name.lower() not in SKIPPED_FILES


def walk_lessons(folder: Path, visited: set[str]) -> Iterator[tuple[Path, list[str]]]:
    """Each folder that is searched, with the names of the files that count. `visited` keeps one from coming twice.

    Below a folder named `skills`, the other files of a skill are its material, not lessons.
    """
    for parent, children, names in os.walk(folder, followlinks=True):
        if (real := os.path.realpath(parent)) in visited:
            children.clear()
            continue
        visited.add(real)
        is_skill = "SKILL.md" in names and "skills" in Path(parent).relative_to(folder.parent).parts[:-1]
        children[:] = [] if is_skill else sorted(set(children) - SKIPPED_FOLDERS)
        yield Path(parent), ["SKILL.md"] if is_skill else sorted(names)


def parse_lesson(lesson: str, path: Path, text: str) -> LessonFile:
    """The lesson that a file with this text describes."""
    front_matter, body = split_front_matter(text)
    front: dict[str, Any] = {}
    problem = "no front matter between two `---` lines" if front_matter is None else None
    try:
        front = load_mapping(front_matter or "")
    except DocumentError as error:
        problem = str(error)

    def texts(parent: str, key: str) -> tuple[str, ...]:
        return tuple(dict.fromkeys(as_texts(front.get(key)) + as_texts(section(front, parent).get(key))))

    def lowered(parent: str, key: str) -> tuple[str, ...]:
        return tuple(text.lower() for text in texts(parent, key))

    def first(key: str) -> str | None:
        return next(iter(texts("metadata", key)), None)

    def is_set(parent: str, key: str) -> bool:
        return not {"true", "yes", "on"}.isdisjoint(lowered(parent, key))

    heading, status = _HEADING.search(body), (first("status") or "active").lower()
    is_for_the_user_only = is_set("metadata", "disable-model-invocation")
    return LessonFile(
        lesson=lesson,
        path=path,
        status="manual" if status == "active" and is_for_the_user_only else status,
        title=heading[1].strip() if heading else first("name"),
        description=first("description"),
        body=body,
        keywords=tuple(keyword.replace(NO_BREAK_SPACE, " ") for keyword in texts("match", "keywords")),
        patterns=texts("match", "patterns"),
        session_categories=tuple(map(with_plain_spaces, lowered("match", "session_categories"))),
        target_grades=lowered("metadata", "target_grade"),
        confound_note=first("confound_note"),
        problem=problem,
        always=is_set("match", "always"),
        skill_name=(first("name") or name_of(lesson)) if path.name == "SKILL.md" else None,
        harnesses=lowered("metadata", "harness"),
        origin=_origin(section(front, "imported")),
        checksum=hashlib.sha256(text.encode(errors="replace")).hexdigest(),
    )


def _origin(record: dict[str, Any]) -> Origin | None:
    texts = {key: value for key, value in record.items() if isinstance(value, str)}
    if not texts.get("file"):
        return None
    return Origin(
        file=texts["file"],
        position=int(texts["position"]) if re.fullmatch("[0-9]{1,9}", texts.get("position", "")) else 0,
        after=texts.get("after", ""),
        ending=texts.get("ending", "\n"),
        encoding=texts["encoding"] if re.fullmatch(_ENCODING, texts.get("encoding", "")) else "utf-8",
        mixed_line_ends=texts.get("mixed_line_ends") == "true",
    )


def _markdown_files(folder: Path, visited: set[str]) -> Iterator[Path]:
    for parent, names in walk_lessons(folder, visited):
        yield from (parent / name for name in names if is_lesson_file(name))


def _read_lesson(lesson: str, path: Path) -> LessonFile:
    try:
        return parse_lesson(lesson, path, read_text(path))
    except DocumentError as error:
        return LessonFile(lesson, path, problem=str(error))
