"""The lessons that a trial can vary, where they are: lesson files, sections of instruction files, rules and skills."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path

from lesson_pipeline.catalog.documents import DocumentError
from lesson_pipeline.catalog.files import LessonFile, read_lessons
from lesson_pipeline.catalog.ids import LessonIds, name_of
from lesson_pipeline.catalog.sections import Section, find_sections, wording_of
from lesson_pipeline.core.errors import UsageError
from lesson_pipeline.core.paths import realpath
from lesson_pipeline.settings.declarations import Inputs
from lesson_pipeline.settings.lesson_catalog import read_catalog

CLIENTS_SKILL_FOLDERS = (".claude/skills", ".agents/skills", ".codex/skills")
"""Where the clients find skills by themselves."""


@dataclass(frozen=True)
class Lesson:
    """A lesson with every place that holds it. A rule that is in both `CLAUDE.md` and `AGENTS.md` is one lesson."""

    file: LessonFile
    """For a section, `path` is its instruction file and `body` is the section."""
    ids: tuple[str, ...]
    """Its own id first, then those of its copies."""
    paths: tuple[Path, ...] = ()
    """The real files and folders that go when it is withheld."""
    sections: tuple[Section, ...] = ()
    """What goes from files that stay."""
    needs_hook: bool = False
    stays_because: str | None = None

    @property
    def id(self) -> str:
        return self.file.lesson

    def is_named_by(self, pattern: str) -> bool:
        return any(name == pattern or fnmatchcase(name, pattern) for name in self.ids)

    def is_varied_by(self, patterns: Sequence[str]) -> bool:
        return not self.stays_because and any(map(self.is_named_by, patterns))

    def joined_with(self, copy: "Lesson") -> "Lesson":
        return replace(
            self, ids=self.ids + copy.ids, paths=self.paths + copy.paths, sections=self.sections + copy.sections
        )


def find_lessons(workspace: Path, inputs: Inputs) -> list[Lesson]:
    """Every lesson that an agent can be given in `workspace`, which is a real path."""
    catalog = read_catalog(workspace, inputs)
    files = list(catalog.files.values())
    try:
        sections = find_sections(workspace, files)
    except DocumentError as error:
        raise UsageError(f"An instruction file cannot be used: {error}.") from error
    skill_folders = [*(workspace / name for name in CLIENTS_SKILL_FOLDERS), *catalog.places.values()]
    lessons: dict[str, Lesson] = {}
    for lesson in (*_lesson_files(files), *_skills(skill_folders, files)):
        lessons[lesson.id] = lessons[lesson.id].joined_with(lesson) if lesson.id in lessons else lesson
    by_wording = {wording_of(lesson.file.body): name for name, lesson in lessons.items()}
    for section in sections:
        name, lesson = by_wording.setdefault(wording_of(section.body), section.lesson), _from_section(section)
        lessons[name] = lessons[name].joined_with(lesson) if name in lessons else lesson
    policy = catalog.policy.resolved(LessonIds(name for one in lessons.values() for name in one.ids).resolve)

    def reason_to_stay(lesson: Lesson) -> str | None:
        if any(policy.class_of(name) == "exempt" for name in lesson.ids):
            return "it is exempt"
        if not all(path.is_relative_to(workspace) for path in lesson.paths):
            return "it is outside the workspace"
        return None

    return [replace(lesson, stays_because=reason_to_stay(lesson)) for lesson in lessons.values()]


def _lesson_files(files: Sequence[LessonFile]) -> Iterator[Lesson]:
    """A file that a lesson shadows goes with it, or it would be delivered in its place."""
    shadowed = [file for file in files if file.status == "shadowed"]
    for file in files:
        if file.status == "active" and file.body and not file.skill_name:
            behind = [other for other in shadowed if name_of(other.lesson) == name_of(file.lesson)]
            yield Lesson(file, (file.lesson,), tuple(realpath(one.path) for one in (file, *behind)), needs_hook=True)


def _skills(folders: Sequence[Path], files: Sequence[LessonFile]) -> Iterator[Lesson]:
    """Each folder is read apart, since a skill may have a copy for each client. A skill goes with its material."""
    lesson_folders = {parent for file in files if not file.skill_name for parent in realpath(file.path).parents}
    for place, folder in enumerate(folders):
        is_clients = place < len(CLIENTS_SKILL_FOLDERS)
        for file in read_lessons((), [folder]):
            if file.skill_name and (is_clients or file.status == "active"):
                own = realpath(file.path.parent)
                paths = (realpath(file.path), *(() if own in lesson_folders else (own,)))
                yield Lesson(replace(file, status="active"), (file.lesson,), paths, needs_hook=not is_clients)


def _from_section(section: Section) -> Lesson:
    file = LessonFile(section.lesson, section.path, title=section.title, body=section.body, always=True)
    if section.lines is None:
        return Lesson(file, (section.lesson,), paths=(section.path,))
    return Lesson(file, (section.lesson,), sections=(section,))
