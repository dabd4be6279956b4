"""The lessons that are whole files or folders: lesson files, which the hook delivers, and skills."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from lesson_pipeline.catalog.files import LessonFile, read_lessons
from lesson_pipeline.catalog.ids import name_of
from lesson_pipeline.core.paths import realpath
from lesson_pipeline.trial.lessons.loading import SKILL_FOLDERS, Tree


@dataclass(frozen=True)
class FileLesson:
    file: LessonFile
    paths: tuple[Path, ...]
    """The real files and folders that go when it is withheld."""
    needs_hook: bool
    is_loaded: bool


def file_lessons(
    tree: Tree, files: Sequence[LessonFile], folders: Sequence[Path], agent: str | None
) -> list[FileLesson]:
    """`files` are the hook's, from `folders`. A skill that has a copy for each client is one lesson."""
    lessons: dict[str, FileLesson] = {}
    for lesson in (*_lesson_files(files, agent), *_skills(tree, files, folders, agent)):
        if first := lessons.get(lesson.file.lesson):
            loaded = first if first.is_loaded or not lesson.is_loaded else lesson
            lessons[lesson.file.lesson] = replace(loaded, paths=first.paths + lesson.paths)
        else:
            lessons[lesson.file.lesson] = lesson
    return list(lessons.values())


def _is_for(file: LessonFile, agent: str | None) -> bool:
    return not (agent and file.harnesses) or agent in file.harnesses


def _lesson_files(files: Sequence[LessonFile], agent: str | None) -> Iterator[FileLesson]:
    """A file that a lesson shadows goes with it, or it would be delivered in its place."""
    shadowed = [file for file in files if file.status == "shadowed"]
    for file in files:
        if file.status == "active" and file.body and not file.skill_name:
            behind = [other for other in shadowed if name_of(other.lesson) == name_of(file.lesson)]
            yield FileLesson(file, tuple(realpath(one.path) for one in (file, *behind)), True, _is_for(file, agent))


def _skills(
    tree: Tree, files: Sequence[LessonFile], folders: Sequence[Path], agent: str | None
) -> Iterator[FileLesson]:
    """A skill goes with its material."""
    lesson_folders = {parent for file in files if not file.skill_name for parent in realpath(file.path).parents}
    readers: list[tuple[Path, str | None]] = [
        (folder / name, client)
        for folder in (*tree.outer_folders, *tree.inner_folders)
        for name, client in SKILL_FOLDERS.items()
    ]
    for folder, client in (*readers, *((folder, None) for folder in folders)):
        for file in read_lessons((), [folder]):
            if file.skill_name and (client or file.status == "active"):
                own = realpath(file.path.parent)
                paths = (realpath(file.path), *(() if own in lesson_folders else (own,)))
                is_loaded = agent in (client, None) if client else _is_for(file, agent)
                yield FileLesson(replace(file, status="active"), paths, not client, is_loaded)
