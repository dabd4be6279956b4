"""Internal. Turning the rules that a client always loads into always-on lessons, which can be measured."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from lesson_pipeline.catalog.documents import DocumentError, split_front_matter
from lesson_pipeline.catalog.files import LessonFile, Origin, parse_lesson, read_lessons
from lesson_pipeline.catalog.ids import name_of
from lesson_pipeline.catalog.instructions import AGENTS_FILE, CLAUDE_FILES, imports_in, rule_files
from lesson_pipeline.catalog.inventory import GPTME_LESSON_FOLDERS, take_inventory
from lesson_pipeline.catalog.origins import Imported, WholeFile, imported_lessons, put_back, title_of, with_origin
from lesson_pipeline.catalog.safety import safety_topic
from lesson_pipeline.catalog.saved_text import SavedText, split_lines, with_line_end
from lesson_pipeline.catalog.sections import Section, read_sections, without_sections
from lesson_pipeline.core.paths import realpath
from lesson_pipeline.harness.adoption.file_changes import FileChange
from lesson_pipeline.harness.agents.codex import OVERRIDE_FILE
from lesson_pipeline.harness.holdout.rendering import MAX_CHARACTERS, ROOM, room_for
from lesson_pipeline.harness.matching.index import Index
from lesson_pipeline.harness.places import Workspace

KEEP_OUT_OF_GIT = b"# These lessons came from a private file.\n*\n"
_FRONT_MATTER = "---\nmatch:\n  always: true\n---\n"


class Rule(NamedTuple):
    """A section, and what `import` does with it."""

    section: Section
    path: Path
    """Of its lesson."""
    is_known: bool
    """Whether that lesson exists, with this text."""
    stays_because: str | None

    @property
    def safety_word(self) -> str | None:
        return safety_topic(f"{self.section.title}\n{self.section.body}")


class ImportPlan(NamedTuple):
    source: Path
    """As the user named it."""
    rules: list[Rule]
    changes: list[FileChange]
    """The source comes last, so that a failure on the way loses no text."""


def plan_import(index: Index, source: Path, only: Sequence[str] = ()) -> ImportPlan:
    """Raises `ValueError`."""
    if index.obstacle:
        raise ValueError(f"{index.obstacle}; mend it and try again")
    root = realpath(index.workspace.root)
    if root.is_relative_to(realpath(source)):
        raise ValueError(f"{source} holds the whole workspace; give a file such as CLAUDE.md, or a folder of rules")
    lessons = lessons_of(index.workspace)
    earlier = imported_lessons(root, lessons)
    sections = read_sections(root, source, lessons)
    gone = [one.file for path, own in earlier.items() if path.is_relative_to(realpath(source)) for one in own]
    if not sections and not gone:
        raise ValueError(f"{source} holds no rules; give a Markdown file such as CLAUDE.md, or a folder of them")
    named = _named(sections, gone, only, source)
    existing = {file.lesson: file for file in lessons}
    room = ROOM - sum(room_for(one.path, index.body_of(one.id) or "") for one in index.lessons if one.always)
    rules = []
    for section in sections:
        known = existing.get(section.lesson)
        path = known.path if known else lesson_folder(index.workspace) / f"{section.lesson}.md"
        rule, own = Rule(section, path, bool(known), None), earlier.get(section.path, [])
        length = 0 if known else room_for(str(path), section.body)
        reason = (
            _why_it_cannot_move(section, source, root)
            or (known and _why_a_known_rule_stays(known, own))
            or _why_it_is_not_chosen(rule, named, own)
            or (_no_room(length, room) if length > max(room, 0) else None)
        )
        rules.append(rule._replace(stays_because=reason))
        room -= 0 if reason else length
    return ImportPlan(source, rules, list(_changes(root, source, rules, earlier)))


def lessons_of(workspace: Workspace) -> list[LessonFile]:
    inventory = take_inventory(workspace.root, workspace.gptme_config, workspace.lesson_dirs, workspace.skill_dirs)
    return read_lessons(map(workspace.locate, inventory.lesson_folders), map(workspace.locate, inventory.skill_folders))


def lesson_folder(workspace: Workspace) -> Path:
    """Where `import` writes."""
    return workspace.locate((workspace.lesson_dirs or GPTME_LESSON_FOLDERS)[0])


def is_private(source: Path) -> bool:
    return source.name.endswith(".local.md")


def replaced_origins(whole: WholeFile, imported: Sequence[Imported]) -> Iterator[FileChange]:
    """Brings up to date the places that these lessons record, since their neighbours have come or gone."""
    places = whole.places() if imported else {}
    for one in imported:
        if one.origin.position and one.file.lesson in places:
            position, after = places[one.file.lesson]
            origin = one.origin._replace(position=position, after=after)
            yield FileChange(one.file.path, _with_origin(one.file.path, one.saved, origin).as_bytes())


def _named(sections: list[Section], gone: list[LessonFile], only: Sequence[str], source: Path) -> set[str]:
    """The lessons that `--only` means, by name, id or title. It may name again one that was imported before."""
    titles = {file.lesson: title_of(file) or "" for file in gone} | {one.lesson: one.title for one in sections}
    named: set[str] = set()
    for given in only:
        word = given.strip().lower()
        meant = [lesson for lesson in titles if word in (lesson.lower(), name_of(lesson).lower())]
        meant = meant or [lesson for lesson, title in titles.items() if word == title.lower()]
        if not meant:
            names = ", ".join(name_of(one.lesson) for one in sections) or "none; all have been imported"
            raise ValueError(f"{source} has no section named {given!r}. Its sections are: {names}")
        named.update(meant)
    return named


def _why_it_cannot_move(section: Section, source: Path, root: Path) -> str | None:
    if section.path.suffix == ".mdc":
        return "Cursor, which reads .mdc files, cannot run the hook and would lose it"
    if split_front_matter(section.text)[0] is not None:
        return "its front matter may limit where it applies"
    if not section.path.is_relative_to(root):
        return "it is outside the workspace, so other projects may use it"
    if source.name in (*CLAUDE_FILES, AGENTS_FILE, OVERRIDE_FILE) and realpath(source.parent) not in (
        root,
        root / ".claude",
    ):
        return "it applies only to work in its own folder"
    if section.lines is None and any(
        file.is_symlink() and realpath(file) == section.path for file in rule_files(source)
    ):
        return "it is a link to a file that may have other uses"
    if any(map(os.path.exists, imports_in(section.text, section.path.parent))):
        return "it loads another file with @, which a lesson cannot"
    return section.fixed_because


def _why_a_known_rule_stays(known: LessonFile, own: Sequence[Imported]) -> str | None:
    if known.status != "active":
        return f"its lesson is {known.status}, so no session would get it"
    if known.lesson not in (one.file.lesson for one in own):
        return "its lesson did not come from this file; delete one of the two by hand"
    return None


def _why_it_is_not_chosen(rule: Rule, named: set[str], own: Sequence[Imported]) -> str | None:
    if named:
        return None if rule.section.lesson in named else "--only does not name it"
    for one in () if rule.is_known else own:
        if rule.section.lines is None or rule.section.title == title_of(one.file):
            return f"it was imported as {one.file.lesson}, whose text now differs; merge the two, or use --only"
    return None


def _no_room(length: int, room: int) -> str:
    return (
        f"it does not fit: it takes {length:,} characters, and {max(room, 0):,} are left "
        f"of Claude Code's limit of {MAX_CHARACTERS:,} for a hook"
    )


def _changes(root: Path, source: Path, rules: list[Rule], earlier: dict[Path, list[Imported]]) -> Iterator[FileChange]:
    moving = [rule for rule in rules if not rule.stays_because]
    new = [rule.path for rule in moving if not rule.is_known]
    if new and is_private(source) and not (ignore := new[0].with_name(".gitignore")).exists():
        yield FileChange(ignore, KEEP_OUT_OF_GIT)
    for path in dict.fromkeys(rule.section.path for rule in moving):
        own = [rule for rule in moving if rule.section.path == path]
        yield from _changes_to(path, path.relative_to(root).as_posix(), own, earlier.get(path, []))


def _changes_to(path: Path, name: str, rules: list[Rule], earlier: list[Imported]) -> Iterator[FileChange]:
    """The lessons of one file, and then the file."""
    saved = SavedText.read(path)
    spans = {rule.section.lesson: rule.section.lines or range(len(saved.lines)) for rule in rules}
    others = [one for one in earlier if one.file.lesson not in spans]
    whole = put_back(saved, others)
    own_lines = [at for at, owner in enumerate(whole.owners) if owner is None]
    moved = {own_lines[line]: lesson for lesson, span in spans.items() for line in span}
    whole = whole._replace(owners=[moved.get(at, owner) for at, owner in enumerate(whole.owners)])
    places, is_mixed, made = whole.places(), len(saved.line_ends) > 1, []
    for rule in rules:
        span = spans[rule.section.lesson]
        text = "".join(saved.lines[span.start : span.stop])
        ending = text[len(text.rstrip()) :]
        origin = Origin(name, *places[rule.section.lesson], ending if is_mixed else with_line_end(ending, "\n"))
        origin = origin._replace(mixed_line_ends=is_mixed, encoding=saved.encoding)
        lesson = _with_origin(rule.path, SavedText.read(rule.path) if rule.is_known else _lesson(text, saved), origin)
        made.append(Imported(parse_lesson(rule.section.lesson, rule.path, lesson.text), origin, lesson))
        yield FileChange(rule.path, lesson.as_bytes(), like=path)
    rest = without_sections(saved.as_bytes(), [rule.section for rule in rules])
    if not earlier and put_back(SavedText.of(rest), made).saved.as_bytes() != saved.as_bytes():
        raise ValueError(f"`restore` could not put these sections back in {path} as they are; choose fewer with --only")
    yield from replaced_origins(whole, others)
    yield FileChange(path, None if rules[0].section.lines is None else rest)


def _lesson(text: str, source: SavedText) -> SavedText:
    line_end = next(iter(source.line_ends), "\n")
    return SavedText(split_lines(with_line_end(_FRONT_MATTER, line_end) + text.rstrip() + line_end))


def _with_origin(path: Path, lesson: SavedText, origin: Origin) -> SavedText:
    try:
        return with_origin(lesson, origin)
    except DocumentError as error:
        raise ValueError(f"{path}: {error}") from error
