"""What a trial's coins stand for: a lesson each in a screening, or two whole set-ups in a comparison."""

import hashlib
import os
import tempfile
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from lesson_pipeline.catalog.files import LessonFile
from lesson_pipeline.catalog.ids import COMPARISON
from lesson_pipeline.catalog.instructions import instruction_sources
from lesson_pipeline.catalog.saved_text import SavedText
from lesson_pipeline.catalog.sections import Section, without_sections
from lesson_pipeline.catalog.versions import estimate_tokens, version_of
from lesson_pipeline.core.errors import UsageError
from lesson_pipeline.core.git import GitError, git
from lesson_pipeline.core.paths import realpath, shown
from lesson_pipeline.core.wording import first_few
from lesson_pipeline.settings.declarations import Inputs
from lesson_pipeline.trial.file_sets import File, Files, files_at, is_among, read_files, working_tree
from lesson_pipeline.trial.lessons.finding import Lesson, find_lessons
from lesson_pipeline.trial.subject import Edit, Subject, TriedLesson
from lesson_pipeline.trial.trial_file import TRIAL_FILE

NO_LESSONS = "none"


@dataclass(frozen=True)
class Places:
    """Where instruction files, rules, skills and lesson files are, or could be."""

    known: frozenset[Path]

    def holds_instructions(self, name: Path) -> bool:
        return is_among(name, self.known)


class Removal(NamedTuple):
    """The edits that take some lessons out of the user's files. Paths are real and absolute."""

    rewritten: dict[Path, bytes]
    deleted: tuple[Path, ...]
    archived: tuple[LessonFile, ...]
    """Lesson files, which get `status: archived`."""
    sentences: dict[str, str]
    """By lesson, what is done: `remove "Style" from CLAUDE.md`."""


@dataclass(frozen=True)
class SetUps:
    workspace: Path
    subject: Subject
    places: Places
    lessons: Sequence[Lesson]
    today: Files
    other: Files | None
    needs_hook: bool
    unmeasured: tuple[str, ...] = ()
    """In a comparison, a sentence about each edit that both sides get, or that the agent does not load."""

    @property
    def has_differences(self) -> bool:
        return self.other is not None and self.other != self.today

    def files(self, withheld: Collection[str], *, as_applied: bool = False) -> Files:
        if self.other is not None:
            return self.other if COMPARISON in withheld else self.today
        return _without(self.workspace, self.today, [one for one in self.lessons if one.id in withheld])

    def holds_instructions(self, name: Path) -> bool:
        return self.places.holds_instructions(name)

    def resolve(self, pattern: str) -> list[str]:
        return [one.id for one in self.lessons if one.is_named_by(pattern)]

    def removal(self, ids: Collection[str]) -> Removal:
        gone = [one for one in self.lessons if one.id in ids]
        after = self.files(ids)
        whole = _whole(self.workspace, [one for one in gone if not one.needs_hook])
        return Removal(
            {self.workspace / name: file.data for name, file in after.items() if file != self.today[name]},
            tuple(self.workspace / name for name in whole if (self.workspace / name).is_file()),
            tuple(one.file for one in gone if one.needs_hook),
            {one.id: f"take it out of {shown(one.file.path, self.workspace)}" for one in gone},
        )


def read_setups(
    workspace: Path, inputs: Inputs, agent: str | None, patterns: Sequence[str], against: str | None
) -> SetUps:
    lessons = find_lessons(workspace, inputs)
    today, other, edit = _lesson_files(workspace, lessons), None, None
    if against in (None, NO_LESSONS):
        varied = screening(lessons, patterns)
        if against:
            other, edit = _without(workspace, today, varied), Edit(title="Today's lessons against none")
    elif against:
        title, today, other = comparison(workspace, lessons, patterns, against, inputs)
        edit = Edit(title=title)
    if edit and other is not None:
        both = repr([sorted(files.items()) for files in (today, other)])
        edit = Edit(title=edit.title, version=version_of(hashlib.sha256(both.encode()).hexdigest()))
    tried = tuple(
        TriedLesson(
            lesson=one.id,
            file=shown(one.file.path, workspace),
            title=one.file.title,
            body=one.file.body,
            version=version_of(one.file.body),
            tokens=estimate_tokens(one.file.body),
            stays_because=None if one.is_varied_by(patterns) else one.stays_because or "`lessons` does not name it",
        )
        for one in lessons
    )
    subject = Subject(lessons=tried, total_tokens=sum(one.tokens or 0 for one in tried), edit=edit)
    places = Places(frozenset({*today, *(other or ())}))
    return SetUps(workspace, subject, places, lessons, today, other, any(one.needs_hook for one in lessons))


def screening(lessons: Sequence[Lesson], patterns: Sequence[str]) -> list[Lesson]:
    _require_matches(patterns, lessons)
    varied = [lesson for lesson in lessons if lesson.is_varied_by(patterns)]
    if not varied:
        reasons = [f"{lesson.id} stays because {lesson.stays_because}" for lesson in lessons if lesson.stays_because]
        raise UsageError(f"There is nothing to vary: {first_few(reasons)}.")
    return varied


def comparison(
    workspace: Path, lessons: Sequence[Lesson], patterns: Sequence[str], against: str, inputs: Inputs
) -> tuple[str, Files, Files]:
    """Only the lessons differ. Both sides get today's code, and today's text of each lesson that is not varied."""
    with tempfile.TemporaryDirectory() as folder:
        root = realpath(Path(folder, "tree"))
        commit = _check_out(workspace, against, root)
        earlier = find_lessons(root, inputs)
        other = _lesson_files(root, earlier)
    _require_matches(patterns, [*lessons, *earlier])
    today = _lesson_files(workspace, lessons)
    # A file that is a lesson on one side only, as when it was archived, is on the other side as it was there.
    today |= read_files(workspace, (name for name in other.keys() - today.keys() if (workspace / name).is_file()))
    fixed = [lesson for lesson in lessons if not lesson.is_varied_by(patterns)]
    fixed_ids = {lesson.id for lesson in fixed}
    fixed_earlier = [lesson for lesson in earlier if lesson.id in fixed_ids or not lesson.is_varied_by(patterns)]

    # What git ignores is in no commit, so its absence there is not an edit.
    shared = _whole(workspace, fixed) | (today.keys() - set(working_tree(workspace)) - other.keys())
    replaced = _whole(root, fixed_earlier)
    other = {name: file for name, file in other.items() if not is_among(name, replaced)}
    old, new = _sections(root, fixed_earlier), _sections(workspace, fixed)
    for name in old.keys() | new.keys():
        other[name] = _with_sections(other.get(name, File()), old[name], new[name])
    other |= {name: file for name, file in today.items() if is_among(name, shared)}
    title = f"Today's lessons against those of {against} ({commit[:7]})"
    return title, today, other


def _require_matches(patterns: Sequence[str], lessons: Sequence[Lesson]) -> None:
    if not lessons:
        raise UsageError("There is nothing to vary: no lesson file, skill, rule, CLAUDE.md or AGENTS.md was found.")
    if idle := [repr(one) for one in patterns if not any(lesson.is_named_by(one) for lesson in lessons)]:
        found = first_few(list(dict.fromkeys(lesson.id for lesson in lessons)), 30)
        raise UsageError(
            f"`lessons` in {TRIAL_FILE} has {first_few(idle)}, which matches no lesson. There are: {found}."
        )


def _lesson_files(root: Path, lessons: Sequence[Lesson]) -> Files:
    places = [*instruction_sources(root), *(path for one in lessons for path in (one.file.path, *one.paths))]
    return read_files(root, files_at(root, places))


def _without(root: Path, files: Files, lessons: Sequence[Lesson]) -> Files:
    """An instruction file stays even when it is empty, since Claude Code would load `AGENTS.md` in its place."""
    gone = _whole(root, lessons)
    kept = {name: file for name, file in files.items() if not is_among(name, gone)}
    for name, sections in _sections(root, lessons).items():
        if name in kept:
            kept[name] = kept[name]._replace(data=without_sections(kept[name].data, sections))
    return kept


def _whole(root: Path, lessons: Iterable[Lesson]) -> set[Path]:
    return {path.relative_to(root) for lesson in lessons for path in lesson.paths if path.is_relative_to(root)}


def _sections(root: Path, lessons: Iterable[Lesson]) -> defaultdict[Path, list[Section]]:
    by_file = defaultdict(list)
    for lesson in lessons:
        for section in lesson.sections:
            by_file[section.path.relative_to(root)].append(section)
    return by_file


def _with_sections(file: File, old: Sequence[Section], new: Sequence[Section]) -> File:
    """With each new section in the place of the old one of its id, or else at the end. The other old ones go."""
    saved, waiting = SavedText.of(file.data), {section.lesson: section for section in new}
    lines = list(saved.lines)
    for section in old:
        successor = waiting.pop(section.lesson, None)
        if section.lines and not (successor and successor.body == section.body):
            text = f"{successor.text.rstrip()}\n\n" if successor else ""
            lines[section.lines.start : section.lines.stop] = [text] + [""] * (len(section.lines) - 1)
    lines += [f"\n\n{section.text.rstrip()}\n" for section in waiting.values()]
    return file._replace(data=saved._replace(lines=tuple(lines)).as_bytes())


def _check_out(workspace: Path, ref: str, folder: Path) -> str:
    """Write the workspace as it was at `ref` into `folder`, through an index of our own. Returns the commit."""
    try:
        commit = git(workspace, "rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}").decode().strip()
        top = Path(os.fsdecode(git(workspace, "rev-parse", "--show-toplevel").rstrip(b"\n")))
        tree = git(workspace, "rev-parse", "--verify", f"{commit}:./").decode().strip()
    except GitError as error:
        raise UsageError(
            f"--against {ref}: {workspace} is in no such commit. Give a commit, branch or tag of its git repository, "
            f"or `{NO_LESSONS}`. In a shallow clone, fetch it first."
        ) from error
    folder.mkdir()
    variables = {"GIT_INDEX_FILE": str(folder.with_name("index")), "GIT_LFS_SKIP_SMUDGE": "1"}
    own_index = ("-c", "core.splitIndex=false", "-c", f"core.hooksPath={os.devnull}")
    git(top, *own_index, "read-tree", "--no-sparse-checkout", tree, variables=variables)
    git(top, *own_index, "checkout-index", "--all", f"--prefix={folder}/", variables=variables)
    return commit
