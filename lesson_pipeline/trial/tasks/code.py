"""The code that a task starts from, the working tree's or a commit's, without lessons, logs or results."""

import hashlib
import json
import os
import shutil
import sys
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import Path

from lesson_pipeline.catalog.settings_file import CONFIG_NAME, locate
from lesson_pipeline.core.errors import UsageError
from lesson_pipeline.core.git import GitError, git, listed
from lesson_pipeline.core.output import ALWAYS_WRITTEN, DATABASE, INTERNAL, RESULTS, TRIAL
from lesson_pipeline.core.paths import printable, realpath
from lesson_pipeline.harness.places import OWN_FOLDER
from lesson_pipeline.settings.declarations import Inputs
from lesson_pipeline.trial.file_sets import File, is_among, read_files, working_tree
from lesson_pipeline.trial.running.orders import InstructionPlaces, Solution, TaskFiles
from lesson_pipeline.trial.running.protection import is_like, matches
from lesson_pipeline.trial.tasks.commits import EXECUTABLE, LINK, REGULAR, Entry, Tree, read_tree, tree_of
from lesson_pipeline.trial.trial_file import TRIAL_FILE, Task

_OUTPUTS = (*ALWAYS_WRITTEN, TRIAL, "loo-results.json", "holdout-plan.json", "reports", "runs", "sessions")
_RECENT_COMMITS = 50
_LOGS = ("*.log", "nohup.out")
_BACKUPS = ("*~", ".*.sw?", "#*#", ".#*", "*.bak", "*.orig", ".DS_Store")


class Code:
    """`base` stands for the working tree, in tasks that have no base of their own. Commits are given by whole ids."""

    def __init__(self, workspace: Path, places: InstructionPlaces, inputs: Inputs, out: Path, base: str | None) -> None:
        self.workspace, self._places, self._base = workspace, places, base
        logs = (inputs.outcomes_dir, inputs.dropout_dir, inputs.injections_dir, inputs.pair_log, OWN_FOLDER)
        ours = [out, *(realpath(locate(workspace, setting)) for setting in logs)]
        self._left_out = {place.relative_to(workspace) for place in ours if workspace in place.parents}
        self._snapshot = workspace
        self.tree_at: Callable[[str], Tree] = lru_cache(maxsize=8)(self._tree_at)

    @cached_property
    def names(self) -> list[Path]:
        """Of the working tree's files. The file that this command prints to is none of them."""
        printed_to = set()
        for stream in (sys.stdout, sys.stderr):
            with suppress(OSError, ValueError):
                printed_to.add(os.fstat(stream.fileno())[1:3])
        names = (name for name in self._in_working_tree if name not in self.litter)
        return [name for name in names if (self.workspace / name).lstat()[1:3] not in printed_to]

    @cached_property
    def litter(self) -> set[Path]:
        """Untracked backups, and logs at the top. They come and go by themselves, and may quote the lessons."""
        found = {
            name for name in self._in_working_tree if is_like(name, _BACKUPS if name.parent.parts else _BACKUPS + _LOGS)
        }
        with suppress(GitError):
            found -= set(listed(self.workspace, "ls-files") if found else ())
        return found

    @cached_property
    def usual(self) -> Tree:
        """What a task without a base starts from."""
        return self.tree_at(self._base) if self._base else {name: _entry(self.workspace / name) for name in self.names}

    def tree_for(self, task: Task) -> Tree:
        return self.tree_at(task.base) if task.base else self.usual

    def freeze(self, folder: Path) -> None:
        """Keep the working tree as it is now, so that the user can go on working while the trial runs."""
        if not self._base:
            self.write(self._usual_name, folder)
            self._snapshot = folder

    def write(self, code: str, folder: Path) -> None:
        """Write the code that `files_for` has named into an empty folder."""
        if code != self._usual_name or self._base:
            return _write(folder, read_tree(self.workspace, self.tree_at(code)))
        links = [name for name, entry in self.usual.items() if entry.mode == LINK]
        for parent in {name.parent for name in self.usual}:
            (folder / parent).mkdir(parents=True, exist_ok=True)
        for name in self.usual.keys() - set(links):
            shutil.copy2(self._snapshot / name, folder / name)
        return _write(folder, read_files(self._snapshot, links).items())

    def files_for(self, task: Task) -> TaskFiles:
        code = task.base or self._usual_name
        if not task.solution:
            return TaskFiles(code)
        before, after = self.tree_for(task), self.tree_at(task.solution)
        for pattern in task.hidden:
            if not any(matches(name, pattern) for name in after):
                raise UsageError(f"The task {task.id} hides {pattern}, which its solution {task.solution:.7} lacks.")
        hidden = {name: after[name] for name in after if any(matches(name, pattern) for pattern in task.hidden)}
        # A task's own base may have an older version. The working tree's may be a later one.
        too_early = tuple(name for name in hidden if name in before and (before[name] == hidden[name] or not task.base))
        to_change = frozenset(name for name in before if before[name] != after.get(name)) if task.base else frozenset()
        return TaskFiles(code, dict(read_tree(self.workspace, hidden)), too_early, to_change)

    def solution_of(self, task: Task) -> Solution:
        """`setup` may change any file, so after one the solution is the whole of its commit."""
        before, after = self.tree_for(task), self.tree_at(str(task.solution))
        needed = {name: entry for name, entry in after.items() if task.setup or before.get(name) != entry}
        return Solution(
            dict(read_tree(self.workspace, needed)), tuple(before.keys() - after.keys()) if task.base else ()
        )

    def commit_with(self, contents: Mapping[str, str]) -> str | None:
        """A recent commit whose code is just that."""
        with suppress(GitError):
            recent = git(self.workspace, "rev-list", f"--max-count={_RECENT_COMMITS}", "--all", "--reflog").split()
            return next((one for one in map(bytes.decode, recent) if contents_of(self.tree_at(one)) == contents), None)
        return None

    @cached_property
    def _in_working_tree(self) -> list[Path]:
        return self._kept(list(working_tree(self.workspace)))

    @cached_property
    def _usual_name(self) -> str:
        return self._base or f"tree-{digest_of(contents_of(self.usual))}"

    def _tree_at(self, commit: str) -> Tree:
        tree = tree_of(self.workspace, commit)
        return {name: tree[name] for name in self._kept(tree)}

    def _kept(self, names: Collection[Path]) -> list[Path]:
        """Logs and results quote lessons, and show their coins. A folder of results is known by two of its files."""
        marks = {name.parent for name in names if name.name in (RESULTS, TRIAL)}
        folders = [
            one for one in marks if one / DATABASE in names or (self.workspace / one / INTERNAL / "lock").exists()
        ]
        left_out = self._left_out | {one / name for one in folders for name in _OUTPUTS}
        code = (name for name in names if name.name != TRIAL_FILE and not self._places.holds_instructions(name))
        return [name for name in code if not is_among(name, left_out)]


def contents_of(tree: Tree) -> dict[str, str]:
    """What tells one state of the code from another. Our own settings say how runs are read, and are no part of it."""
    return {printable(str(name)): " ".join(entry) for name, entry in tree.items() if name != Path(CONFIG_NAME)}


def digest_of(contents: Mapping[str, str]) -> str:
    return hashlib.sha256(json.dumps(contents, sort_keys=True).encode()).hexdigest()[:12]


def _entry(path: Path) -> Entry:
    """As git would list the file."""
    is_link = path.is_symlink()
    data = os.fsencode(os.readlink(path)) if is_link else path.read_bytes()
    mode = LINK if is_link else EXECUTABLE if path.stat().st_mode & 0o100 else REGULAR
    return Entry(mode, hashlib.sha1(b"blob %d\0%b" % (len(data), data), usedforsecurity=False).hexdigest())


def _write(folder: Path, files: Iterable[tuple[Path, File]]) -> None:
    for name, file in files:
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if file.link is not None:
            path.symlink_to(file.link)
        else:
            path.write_bytes(file.data)
            path.chmod(0o755 if file.is_executable else 0o644)
