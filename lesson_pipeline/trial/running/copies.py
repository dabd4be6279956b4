"""A run's copy and its repository. Every command and edit here happens inside the sandbox."""

import os
import shutil
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from lesson_pipeline.core.git import NEUTRAL, paths_in
from lesson_pipeline.harness.places import OFF_VARIABLE
from lesson_pipeline.trial.file_sets import File, Files
from lesson_pipeline.trial.running.enclosure import Enclosure
from lesson_pipeline.trial.running.scratch import Finished, SupervisorError

_GIT_SECONDS = 600.0
# A copied file keeps its size and time, so with `checkStat` and `trustctime` git need not read every file again.
_GIT_SETTINGS = b"""[core]
repositoryformatversion = 0
checkStat = minimal
trustctime = false
logAllRefUpdates = false
[user]
name = Developer
email = developer@example.com
[commit]
gpgsign = false
[gc]
auto = 0
"""
_GIT = Path(".git")
_NAMES_FROM_INPUT = ("--pathspec-from-file=-", "--pathspec-file-nul")
_INTO_ONE_PACK = ("-c", "core.bigFileThreshold=1", "-c", "pack.compression=1")
_MOST_OUTPUT_BYTES = 8 << 20


class CommandError(Exception):
    """`prepare`, `setup` or `grader` failed. The message gives the cause."""


class Work(NamedTuple):
    """What the agent did to the files."""

    added: list[Path]
    altered: list[Path]
    """Edited or removed."""
    added_ignored: list[Path]
    diff: bytes


@dataclass
class Copy:
    run: Enclosure
    seconds: float
    outputs: dict[str, bytes]
    _own_git: dict[str, str] = field(default_factory=dict)
    _ignored: Collection[Path] = ()

    def execute(self, step: str, words: list[str], given: str = "", variables: Mapping[str, str] = {}) -> Finished:
        """Run one of the user's commands, and keep what it prints."""
        variables = {"PWD": str(self.run.copy), **variables}
        done = self.run.supervisor.run(words, self.run.copy, self.seconds, variables, given.encode(errors="replace"))
        self.outputs |= {f"{step}.out": capped(done.output), f"{step}.err": capped(done.errors)}
        return done

    def shell(self, step: str, command: str, given: str = "") -> Finished:
        """A check that asks a model of its own must not be given the lessons by a hook."""
        return self.execute(step, ["sh", "-c", command], given, {OFF_VARIABLE: "1"})

    def require_success(self, step: str, command: str, given: str = "") -> Finished:
        if (done := self.shell(step, command, given)).status != 0:
            raise CommandError(f"`{step}` {done}")
        return done

    def put(self, files: Files, remove: Iterable[Path] = ()) -> None:
        self.run.supervisor.put(self.run.copy, files, remove)

    def listed(self, *options: str) -> list[Path]:
        return paths_in(self._git("ls-files", "-z", *options))

    def start_repository(self, excluded: bytes = b"") -> None:
        """Make an empty repository, in the place of any that is there."""
        parts = {
            "HEAD": b"ref: refs/heads/main\n",
            "config": _GIT_SETTINGS,
            "info/exclude": excluded,
            "info/attributes": b"* -text -ident -filter -working-tree-encoding\n",  # What is put back is as it was.
            "objects/info/packs": b"",
            "refs/heads/.keep": b"",
        }
        self.run.supervisor.put(self.run.top, {Path(".git", name): File(data) for name, data in parts.items()}, [_GIT])

    def add(self, tracked: Collection[Path], *, is_first: bool = False) -> None:
        """Stage what git does not ignore, and those of `tracked` that are there."""
        options = _INTO_ONE_PACK if is_first else ()
        self._git(*options, "update-index", "--add", "--remove", "--replace", "-z", "--stdin", given=_joined(tracked))
        self._git(*options, "add", "--all")

    def commit(self) -> None:
        self._git("commit", "--quiet", "--allow-empty", "--no-verify", "--message", "Initial commit")

    def edited(self) -> list[Path]:
        """The files that differ from the last commit, as far as the repository can still tell."""
        try:
            return paths_in(self._git("diff", "--name-only", "--relative", "-z", "HEAD"))
        except SupervisorError:
            return []

    def keep_repository(self, name: str) -> Path:
        """A second one beside the copy, as it is now."""
        return shutil.copytree(self.run.outside / _GIT, self.run.folder / name, True, copy_function=_link_or_copy)

    def return_to(self, kept: Path, excluded: bytes) -> None:
        """Put a kept repository back, with no commit. Unlike a new one, it need not read every file again."""
        self.run.supervisor.put(self.run.top, {}, [_GIT])
        (kept / "refs/heads/main").unlink()
        (kept / "info/exclude").write_bytes(excluded)
        kept.rename(self.run.outside / _GIT)

    def forget_earlier_files(self) -> None:
        """Drop every object that the last commit does not need."""
        self._git("repack", "-a", "-d", "-q", "-n", "--window=0")
        self._git("prune")

    def remember(self) -> None:
        """From here on use a repository of our own, since the agent may do anything to that of the copy."""
        own = self.keep_repository("start")
        self._own_git = {"GIT_DIR": str(own), "GIT_WORK_TREE": str(self.run.top)}
        self._ignored = set(self._ignored_now())

    def work(self) -> Work:
        """All that has changed since `remember`."""
        new = [name for name in self.listed("--others", "--exclude-standard") if not self._is_folder(name)]
        if new:
            self._git("add", "--intent-to-add", *_NAMES_FROM_INPUT, given=_joined(new))
        compare = ("diff", "--no-ext-diff", "--no-renames", "--relative", "--ignore-submodules")
        diff = self._git(*compare, "HEAD")
        altered = paths_in(self._git(*compare, "--name-only", "--diff-filter=a", "-z", "HEAD")) if diff else []
        return Work(new, altered, [name for name in self._ignored_now() if name not in self._ignored], diff)

    def put_back(self, altered: Collection[Path], added: Collection[Path]) -> None:
        if added:
            self.put({}, added)
        if altered:
            self._git("checkout", "HEAD", *_NAMES_FROM_INPUT, given=_joined(altered))

    def _is_folder(self, name: Path) -> bool:
        """git lists a repository inside the copy as one entry, and cannot always add it."""
        path = self.run.outside / self.run.copy.relative_to(self.run.top) / name
        return path.is_dir() and not path.is_symlink()

    def _ignored_now(self) -> list[Path]:
        return self.listed("--others", "--ignored", "--exclude-standard", "--directory")

    def _git(self, *words: str, given: bytes = b"") -> bytes:
        variables = NEUTRAL | {"GIT_LITERAL_PATHSPECS": "1", "XDG_CONFIG_HOME": os.devnull} | self._own_git
        done = self.run.supervisor.run(["git", *words], self.run.copy, _GIT_SECONDS, variables, given)
        if done.status != 0:
            raise SupervisorError(f"git {done}")
        return done.output


def capped(printed: bytes) -> bytes:
    """The start and the end of an output that is too long to keep."""
    half, extra = _MOST_OUTPUT_BYTES // 2, len(printed) - _MOST_OUTPUT_BYTES
    return printed if extra <= 0 else b"%b\n[%d bytes left out]\n%b" % (printed[:half], extra, printed[-half:])


def _joined(names: Iterable[Path]) -> bytes:
    return b"".join(os.fsencode(name) + b"\0" for name in names)


def _link_or_copy(original: str, copy: str) -> None:
    """git never changes an object in place."""
    (os.link if "/objects/" in original else shutil.copy2)(original, copy)
