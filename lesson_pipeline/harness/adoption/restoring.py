"""Internal. Putting imported rules back in the files that they came from, with the edits made to them since."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from lesson_pipeline.catalog.documents import DocumentError
from lesson_pipeline.catalog.files import LessonFile
from lesson_pipeline.catalog.instructions import AGENTS_FILE, CLAUDE_FILES, claude_code_files
from lesson_pipeline.catalog.origins import SOURCES_BY_FOLDER, Imported, WholeFile, imported_lessons, put_back, title_of
from lesson_pipeline.catalog.outline import headings_of
from lesson_pipeline.catalog.saved_text import SavedText
from lesson_pipeline.core.paths import realpath
from lesson_pipeline.core.wording import first_few
from lesson_pipeline.harness.adoption.file_changes import FileChange
from lesson_pipeline.harness.adoption.rule_import import KEEP_OUT_OF_GIT, lesson_folder, lessons_of, replaced_origins
from lesson_pipeline.harness.places import Workspace

_MAX_NAMED = 10


class RestorePlan(NamedTuple):
    lines: list[str]
    """What happens to each lesson."""
    changes: list[FileChange]
    """A lesson is removed after its source is written, so that a failure on the way loses no text."""


def plan_restore(workspace: Workspace) -> RestorePlan:
    """Raises `ValueError`. Lessons of a collection outside the workspace came from another project's files."""
    root, plan = realpath(workspace.root), RestorePlan([], [])
    homes = (root, realpath(lesson_folder(workspace)))
    lessons = [file for file in lessons_of(workspace) if any(map(realpath(file.path).is_relative_to, homes))]
    by_source = imported_lessons(root, lessons)
    for source, imported in by_source.items():
        if reason := _why_it_cannot_be_written(root, source):
            plan.lines.extend(f"{one.file.lesson} stays, because {reason}" for one in imported)
        else:
            _restore(source, source.relative_to(root).as_posix(), imported, plan)
    known = {one.file.lesson for imported in by_source.values() for one in imported}
    plan.lines.extend(_doubts([file for file in lessons if file.lesson not in known]))
    plan.changes.extend(list(_needless_ignore_files({path for path, content, _ in plan.changes if content is None})))
    return plan


def _why_it_cannot_be_written(root: Path, source: Path) -> str | None:
    if not source.is_relative_to(root):
        return f"{source} is outside the workspace"
    agents_file = root / AGENTS_FILE
    is_replaced = source in (root / name for name in CLAUDE_FILES[:2]) and agents_file in claude_code_files(root)
    if is_replaced and agents_file.exists():
        return (
            f"{source.name} is gone, and a new one would stop Claude Code from loading {AGENTS_FILE}. "
            f"Change `file` under `imported` in the lesson to {AGENTS_FILE}, or create {source.name} first"
        )
    return None


def _restore(source: Path, name: str, imported: list[Imported], plan: RestorePlan) -> None:
    saved = SavedText.read(source) if source.exists() else SavedText(encoding=imported[0].origin.encoding)
    whole = put_back(saved, imported)
    plan.lines.extend(_fate(one, name, whole) for one in imported)
    active = [one for one in imported if one.file.status == "active"]
    if not active:
        return
    if not source.exists():
        plan.lines.append(f"{name} is a new file then, which `git commit -a` would miss; `git add` it")
    inactive = [one for one in imported if one.file.status != "active"]
    left_out = {one.file.lesson for one in inactive}
    try:
        plan.changes.append(FileChange(source, whole.without(left_out).as_bytes(), like=active[0].file.path))
    except DocumentError as error:
        raise ValueError(f"{source}: {error}") from error
    restored = whole._replace(owners=[owner if owner in left_out else None for owner in whole.owners])
    plan.changes.extend(replaced_origins(restored, inactive))
    plan.changes.extend(FileChange(one.file.path, None) for one in active)


def _fate(one: Imported, name: str, whole: WholeFile) -> str:
    lesson = one.file.lesson
    if one.file.status != "active":
        return f"{lesson} is {one.file.status}, so it is not put back. To have it too, make it active and restore again"
    if lesson not in whole.owners:
        return f"{lesson} is in {name} already, so only the lesson is removed"
    notes = []
    if not one.origin.position and set(whole.owners) != {lesson}:
        notes.append("at the end, because its place was not recorded")
    headings = headings_of(whole.saved.text)
    if one.origin.after and one.origin.after not in (heading.title for heading in headings):
        notes.append(f'at a guessed place, because "{one.origin.after}" above it is gone')
    if not one.file.always or one.file.harnesses or one.file.session_categories:
        notes.append("where every session gets it, whatever limited the lesson")
    if title_of(one.file) in [heading.title for heading in headings if not whole.owners[heading.line]]:
        notes.append("which has another section with that heading")
    return ", ".join([f"{lesson} -> {name}", *notes])


def _doubts(others: list[LessonFile]) -> Iterator[str]:
    """The lessons that may have been imported, though nothing says from where."""
    yield from (f"{file.lesson} stays, because it cannot be read: {file.problem}" for file in others if file.problem)
    active = [file for file in others if file.status == "active" and not file.problem]
    if unknown := [file.lesson for file in active if file.always or os.path.dirname(file.lesson) in SOURCES_BY_FOLDER]:
        yield (
            f"These record no source, so they stay lessons: {first_few(unknown, _MAX_NAMED)}. "
            "To move one to a file, add `imported: {file: CLAUDE.md}` to its front matter."
        )


def _needless_ignore_files(removed: set[Path]) -> Iterator[FileChange]:
    for folder in {path.parent for path in removed}:
        ignore = folder / ".gitignore"
        if set(folder.iterdir()) - removed == {ignore} and ignore.read_bytes() == KEEP_OUT_OF_GIT:
            yield FileChange(ignore, None)
