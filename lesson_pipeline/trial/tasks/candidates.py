"""Which commits could be tasks, as far as git can tell without running anything."""

import glob
import hashlib
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from enum import Enum
from functools import partial
from pathlib import Path
from typing import NamedTuple

from lesson_pipeline.core.git import GitError
from lesson_pipeline.trial.running.orders import InstructionPlaces, Outcome
from lesson_pipeline.trial.tasks.checks import FILES, check_for, tests_to_run
from lesson_pipeline.trial.tasks.commits import Tree, read_tree, tree_of
from lesson_pipeline.trial.tasks.history import (
    Commit,
    changed_files,
    changed_lines,
    files_with_words,
    is_code,
    is_test_material,
)
from lesson_pipeline.trial.tasks.messages import People, cleaned, has_gap
from lesson_pipeline.trial.tasks.prompts import Change, prompt_for
from lesson_pipeline.trial.trial_file import TRIAL_FILE, Task

_GAP = "A name, address or link was taken from the middle of a sentence. See that it still makes sense."
_MOST_FILES, _MOST_COMMITS_TO_A_REPAIR = 100, 3


class Reason(Enum):
    """Why a commit is no task."""

    NO_TEST = "it changes no test"
    NO_CODE = "it changes tests, but no code"
    ONLY_DELETES = "it deletes tests, and adds or changes none"
    NO_PARENT = "there is no earlier code to start from"
    TOO_LARGE = f"it changes over {_MOST_FILES} files"
    ONLY_DATA = f"it changes only tests' data or helpers, so {FILES} has nothing to stand for"
    BAD_NAME = "the name of one of its tests is not plain text"
    NOT_IN_CLONE = "this clone lacks its files"
    ADDED_BEFORE = f"it was added to {TRIAL_FILE} before"
    REPEATED = "it makes the same change as another task"
    CANNOT_START = "`prepare` or `setup` fails on its parent"
    PASSES_BEFORE = "its tests pass without its change"
    FAILS_AFTER = "its tests fail even with its change"
    TOO_SLOW = "its tests do not finish within the limits"
    NEW_PROGRAM = "its tests call a program that its parent lacks"
    FLAKY = "its tests gave another result the second time"


class Dropped(NamedTuple):
    commit: Commit
    reason: Reason
    outcome: Outcome | None = None
    """The run that shows it."""


class Candidate(NamedTuple):
    commit: Commit
    task: Task
    """Its id is that of the commit, until it is saved."""
    doubts: tuple[str, ...]
    fingerprint: str
    """The same for a commit and its cherry-picks."""


@dataclass(frozen=True)
class Sieve:
    workspace: Path
    places: InstructionPlaces
    test_command: str
    people: People

    def examine(self, commit: Commit) -> Candidate | Dropped:
        try:
            found = self._examine(commit) if commit.parent else Reason.NO_PARENT
        except GitError:
            found = Reason.NOT_IN_CLONE
        return Dropped(commit, found) if isinstance(found, Reason) else found

    def with_repair(self, candidate: Candidate, commits: Iterable[Commit]) -> Candidate | None:
        """A commit may be broken until a next one mends its code and leaves its tests alone. That is its solution."""
        children, commit = {one.parent: one for one in commits}, candidate.commit
        own = set(changed_files(self.workspace, commit))
        for _ in range(_MOST_COMMITS_TO_A_REPAIR):
            if commit.id not in children:
                break
            changed = changed_files(self.workspace, commit := children[commit.id])
            if any(map(is_test_material, changed)):
                break
            if any(map(is_code, own.intersection(changed))):
                doubt = f"Its tests pass only with the later commit {commit.id:.7}. See that the prompt covers it."
                task = candidate.task.model_copy(update={"solution": commit.id})
                return candidate._replace(task=task, doubts=(*candidate.doubts, doubt))
        return None

    def _examine(self, commit: Commit) -> Candidate | Reason:
        changed = [name for name in changed_files(self.workspace, commit) if self._is_given(name)]
        tests, code = list(filter(is_test_material, changed)), list(filter(is_code, changed))
        if not (tests and code):
            return Reason.NO_CODE if tests else Reason.NO_TEST
        before, after = (tree_of(self.workspace, str(one)) for one in (commit.parent, commit.id))
        hidden = [name for name in tests if name in after]
        to_run = tests_to_run(hidden, list(filter(self._is_given, after)))
        obstacles = {
            Reason.NO_PARENT: not before,
            Reason.ONLY_DELETES: not hidden,
            Reason.TOO_LARGE: len(changed) > _MOST_FILES,
            Reason.ONLY_DATA: FILES in self.test_command and not to_run,
            Reason.BAD_NAME: not all(str(name).isprintable() for name in (*tests, *to_run)),
        }
        if reason := next(filter(obstacles.get, obstacles), None):
            return reason
        change = Change(
            code=changed_lines(self.workspace, commit, code),
            tests=changed_lines(self.workspace, commit, hidden),
            new_files=[name for name in code if name not in before],
            old_code=self._text_of(code, before),
        )
        words = set(re.findall(r"\w+", _without_notices(self._text_of([*code, *hidden], after) + change.old_code)))
        message = cleaned(commit.message, self.people, words)
        prompt = prompt_for(message, change, partial(files_with_words, self.workspace, str(commit.parent)))
        task = Task(
            id=commit.id,
            prompt=prompt.text,
            base=commit.parent,
            solution=commit.id,
            hidden=tuple(glob.escape(str(name)) for name in hidden),
            check=check_for(self.test_command, to_run, [name for name in tests if name not in after]),
        )
        gap = [_GAP] * has_gap(commit.message, self.people, words)
        return Candidate(commit, task, (*prompt.doubts, *gap), _fingerprint(change, code, after))

    def _is_given(self, name: Path) -> bool:
        """A run gets today's lessons, and never those of a commit."""
        return name.name != TRIAL_FILE and not self.places.holds_instructions(name)

    def _text_of(self, names: Collection[Path], tree: Tree) -> str:
        files = read_tree(self.workspace, {name: tree[name] for name in names if name in tree})
        return "\n".join(file.data.decode(errors="replace") for _, file in files)


def _without_notices(code: str) -> str:
    """Comments, and lines about authors or copyright, name people."""
    return re.sub(r"(?im)^.*(?:author|copyright|translator|maintainer).*|(?<!\S)(?:#|//).*", "", code)


def _fingerprint(change: Change, code: Collection[Path], after: Tree) -> str:
    """A change to a binary file has no lines, and is told by its result."""
    edits = change.code if any(change.code) else [after.get(name) for name in code]
    return hashlib.sha256(ascii([code, edits]).encode()).hexdigest()
