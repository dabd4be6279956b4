"""What a trial's coins stand for: a lesson each in a screen, or two whole set-ups in a comparison."""

import hashlib
import tempfile
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import msgspec

from lesson_pipeline.catalog.files import LessonFile
from lesson_pipeline.catalog.ids import COMPARISON
from lesson_pipeline.catalog.instructions import instruction_sources
from lesson_pipeline.catalog.versions import version_of
from lesson_pipeline.core.errors import UsageError
from lesson_pipeline.core.paths import realpath
from lesson_pipeline.core.wording import first_few
from lesson_pipeline.settings.declarations import Inputs
from lesson_pipeline.trial.file_sets import Files, files_at, is_among
from lesson_pipeline.trial.lessons.comparing import NO_LESSONS, Side, both_sides, check_out
from lesson_pipeline.trial.lessons.describing import describe, describe_edit, name_in, unmeasured_edits
from lesson_pipeline.trial.lessons.finding import NOT_NAMED, FoundLesson, find_lessons, is_named
from lesson_pipeline.trial.lessons.instruction_file import InstructionFile
from lesson_pipeline.trial.lessons.loading import CODEX, CODEX_CAP, Places, Tree, codex_cap
from lesson_pipeline.trial.lessons.reading import Instructions, as_given, read_instructions
from lesson_pipeline.trial.subject import Edit, Subject
from lesson_pipeline.trial.trial_file import TRIAL_FILE


class Removal(NamedTuple):
    """The edits that take some lessons out of the user's files. Paths are real and absolute."""

    rewritten: dict[Path, bytes]
    deleted: tuple[Path, ...]
    """Rule files, and the `SKILL.md` of a client's skill. Its other files stay, since other things may use them."""
    archived: tuple[LessonFile, ...]
    """Lesson files, which get `status: archived`."""
    sentences: dict[str, str]
    """By lesson, what is done: `remove "Style" from CLAUDE.md`."""


@dataclass(frozen=True)
class SetUps:
    found: Instructions
    lessons: Sequence[FoundLesson]
    subject: Subject
    places: Places
    needs_hook: bool
    sides: tuple[Files, Files] | None = None
    """In a comparison: today's files, and the others."""
    differences: tuple[Path, ...] = ()
    """The files in which the sides differ, of those that the agent can load."""
    unmeasured: tuple[str, ...] = ()
    """A sentence about each edit that the comparison leaves out."""

    @property
    def workspace(self) -> Path:
        return self.found.tree.workspace

    @property
    def has_differences(self) -> bool:
        return bool(self.differences)

    def files(self, withheld: Collection[str], *, as_applied: bool = False) -> Files:
        """Every instruction file, rule, skill and lesson file of a run.

        Text past Codex's cap is left out, or withholding one lesson would let another in. With `as_applied` it stays,
        as it would in the user's file.
        """
        if self.sides:
            return self.sides[COMPARISON in withheld]
        return as_given(_without(self.found, self._lessons(withheld), cuts_at_cap=not as_applied))

    def holds_instructions(self, name: Path) -> bool:
        return self.places.holds_instructions(name)

    def resolve(self, pattern: str) -> list[str]:
        """The id of a section that is divided means all of its parts."""
        exact = [one.id for one in self.lessons if pattern in one.own_ids]
        return exact or [one.id for one in self.lessons if is_named(one.ids, [pattern])]

    def removal(self, ids: Collection[str]) -> Removal:
        found, lessons = self.found, self._lessons(ids)
        after = _without(found, lessons)
        documents = {file.path: found.tree.name(file.path) for file in found.documents}
        edited = {path: after.get(name) for path, name in documents.items() if after.get(name) != found.files[name]}
        wholes = [lesson.whole for lesson in lessons if lesson.whole]
        loaded = {realpath(source.path) for source in found.sources}
        # A client loads its own skills and rules whatever their status.
        deleted = [path for one in wholes for path in one.paths if path in loaded or not one.needs_hook]
        deleted += [path for path, file in edited.items() if file is None]
        return Removal(
            rewritten={path: file.data for path, file in edited.items() if file},
            deleted=tuple(dict.fromkeys(path for path in deleted if path.is_file())),
            archived=tuple(one.file for one in wholes if one.needs_hook),
            sentences={one.id: ", and ".join(_removal_steps(found, one, deleted)) for one in lessons},
        )

    def _lessons(self, ids: Collection[str]) -> list[FoundLesson]:
        return [lesson for lesson in self.lessons if lesson.id in ids]


def read_setups(
    workspace: Path,
    inputs: Inputs,
    agent: str | None,
    patterns: Sequence[str],
    against: str | None,
    *,
    known: Collection[str] = (),
    args: Sequence[str] = (),
) -> SetUps:
    """`workspace` is a real path, and `agent` is null for a shell command. `args` are the agent's.

    `patterns` name the lessons to vary. With none, all are varied, and it is no error that there is nothing to vary.
    `known` are ids that are in use, as in earlier runs. Each stays one lesson, however its file has changed.
    """
    cap = codex_cap(workspace, args) if agent == CODEX else CODEX_CAP
    found = read_instructions(Tree.of(workspace), inputs, agent, cap)
    if against not in (None, NO_LESSONS):
        with tempfile.TemporaryDirectory() as folder:
            commit, tree = check_out(found.tree, str(against), realpath(Path(folder, "tree")))
            title = f"Today's lessons against those of {against} ({commit[:7]})"
            return _against_commit(found, read_instructions(tree, inputs, agent, cap), patterns, known, title)
    lessons = find_lessons(found, patterns or ["*"], known)
    varied = [lesson for lesson in lessons if not lesson.stays_because]
    if patterns:
        _require_matches(patterns, lessons)
        _require_varied(lessons)
    setups = SetUps(found, lessons, describe(found, lessons), found.places, _needs_hook(lessons))
    if against is None:
        return setups
    edit = Edit(title="Today's lessons against none", added=tuple(lesson.id for lesson in varied))
    return _compared(setups, found, edit, found.files, _without(found, varied))


def _against_commit(
    found: Instructions, old: Instructions, patterns: Sequence[str], known: Collection[str], title: str
) -> SetUps:
    said_today, said_then = set(found.wordings.values()), set(old.wordings.values())
    lessons = find_lessons(found, patterns or ["*"], known, lambda leaf: found.wordings[leaf] not in said_then)
    old = replace(old, policy=found.policy)
    ids = [*known, *(lesson.id for lesson in lessons)]
    earlier = find_lessons(old, patterns or ["*"], ids, lambda leaf: old.wordings[leaf] not in said_today)
    if patterns:
        _require_matches(patterns, [*lessons, *earlier])
    today, then = Side(found, lessons), Side(old, earlier)
    ours, theirs = both_sides(today, then)
    places = Places(found.places.known | old.places.known, found.places.lesson_folders | old.places.lesson_folders)
    setups = SetUps(found, lessons, describe(found, lessons), places, _needs_hook([*lessons, *earlier]))
    setups = _compared(setups, old, describe_edit(today, then, title), ours, theirs)
    return replace(setups, unmeasured=tuple(unmeasured_edits(today, then)))


def _compared(setups: SetUps, old: Instructions, edit: Edit, today: Files, other: Files) -> SetUps:
    found, today, other = setups.found, as_given(today), as_given(other)
    differing = {name for name, _ in today.items() ^ other.items()}
    # The version names a comparison's folder. So it covers only the files that it always has, and any that differ.
    names = differing | _top_level_names(found) | _top_level_names(old)
    both = repr([sorted(item for item in files.items() if item[0] in names) for files in (today, other)])
    # The other side also gets today's ignored and held files.
    shared = {name: file for name, file in other.items() if name not in old.files}
    edit = msgspec.structs.replace(
        edit,
        version=version_of(hashlib.sha256(both.encode()).hexdigest()),
        tokens_before=old.tokens_in(other) + found.tokens_in(shared) - found.tokens_in({}),
        tokens_after=found.tokens_in(today),
    )
    differences = tuple(sorted(differing & (found.loaded_names | old.loaded_names)))
    subject = msgspec.structs.replace(setups.subject, edit=edit)
    return replace(setups, subject=subject, sides=(today, other), differences=differences)


def _top_level_names(found: Instructions) -> set[Path]:
    """The workspace's own `CLAUDE.md`, `AGENTS.md`, rules, skills and active lesson files."""
    lessons = [path for one in found.file_lessons for path in (one.file.path, *one.paths)]
    return files_at(found.tree.workspace, [*instruction_sources(found.tree.workspace), *lessons])


def _needs_hook(lessons: Sequence[FoundLesson]) -> bool:
    return any(lesson.whole and lesson.whole.needs_hook and lesson.is_loaded for lesson in lessons)


def _without(found: Instructions, lessons: Sequence[FoundLesson], *, cuts_at_cap: bool = False) -> Files:
    """An instruction file stays even when it is empty, since a client would load another in its place."""
    gone = {found.tree.name(path) for one in lessons if one.whole for path in one.whole.paths}
    files = {name: file for name, file in found.files.items() if not is_among(name, gone)}
    leaves = {leaf for lesson in lessons for leaf in lesson.leaves}
    for document in found.documents:
        name, unread = found.tree.name(document.path), _past_the_cap(found, document) if cuts_at_cap else set()
        if name not in files or (leaves.isdisjoint(document.wordings) and not unread):
            continue
        if document.source.is_rule and leaves.issuperset(document.wordings):
            del files[name]
        else:
            files[name] = files[name]._replace(data=document.without(leaves, unread).as_bytes())
    return files


def _past_the_cap(found: Instructions, file: InstructionFile) -> set[int]:
    """The lines that Codex does not get to, but for safety rules, which no run goes without."""
    if file.cut_at is None:
        return set()
    guards = [part for part in file.root.walk() if any(found.marks[leaf].safety_word for leaf in part.leaves)]
    return set(range(file.cut_at, len(file.lines))) - {line for part in guards for line in part.frame}


def _removal_steps(found: Instructions, lesson: FoundLesson, deleted: Collection[Path]) -> Iterator[str]:
    if lesson.whole and lesson.whole.needs_hook:
        yield f"set `status: archived` in {name_in(found, lesson.path)}"
    holders = [file.path for file in found.documents if not lesson.leaves.isdisjoint(file.wordings)]
    for path in dict.fromkeys([*(lesson.whole.paths if lesson.whole else ()), *holders]):
        if path in deleted and path.is_file():
            yield f"remove {name_in(found, path)}"
        elif path in holders:
            yield f'remove "{lesson.title}" from {name_in(found, path)}'


def _require_matches(patterns: Sequence[str], lessons: Sequence[FoundLesson]) -> None:
    if not lessons:
        raise UsageError("There is nothing to vary: no lesson file, skill, rule, CLAUDE.md or AGENTS.md has any text.")
    if idle := [repr(one) for one in patterns if not any(is_named(lesson.ids, [one]) for lesson in lessons)]:
        found = first_few(list(dict.fromkeys(lesson.id for lesson in lessons)), 30)
        raise UsageError(
            f"`lessons` in {TRIAL_FILE} has {first_few(idle)}, which matches no lesson. There are: {found}."
        )


def _require_varied(lessons: Sequence[FoundLesson]) -> None:
    if all(lesson.stays_because for lesson in lessons):
        named = [lesson for lesson in lessons if lesson.held_because != NOT_NAMED]
        reasons = first_few([f"{lesson.id} stays because {lesson.stays_because}" for lesson in named])
        has_guard = any(lesson.safety_word and not lesson.fixed_because for lesson in named)
        remedy = " To vary a safety rule, give its exact id in `lessons`." if has_guard else ""
        raise UsageError(f"There is nothing to vary: {reasons}.{remedy}")
