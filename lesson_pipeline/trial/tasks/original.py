"""The user's own repository: where a run must not look, and what a copy of it lacks."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from lesson_pipeline.core.git import GitError, git, paths_in
from lesson_pipeline.core.paths import realpath
from lesson_pipeline.core.wording import first_few
from lesson_pipeline.trial.tasks.commits import SUBMODULE

_OFTEN_NEEDED = (".env", ".env.local", ".env.test", ".venv", "venv", "node_modules", "vendor")


def places_of_original(workspace: Path) -> list[Path]:
    """All that holds the lessons or the history: the repository, its other working trees, and remotes on this disk."""
    trees = [line[9:] for line in _lines(workspace, "worktree", "list", "--porcelain") if line.startswith("worktree ")]
    remotes = [line.partition(" ")[2] for line in _lines(workspace, "config", "--get-regexp", r"^remote\..*\.url$")]
    own = _lines(workspace, "rev-parse", "--git-common-dir", "--show-toplevel")
    places = {realpath(workspace / name.removeprefix("file://")) for name in (*own, *trees, *remotes)}
    # A home folder that is kept in git also holds the user's programs.
    return sorted({workspace} | {one for one in places if os.path.exists(one) and not Path.home().is_relative_to(one)})


def what_a_copy_lacks(workspace: Path, names: Iterable[Path], has_bases: bool) -> Iterator[str]:
    """Sentences for the plan. `names` are the working tree's files that a copy has."""
    if ignored := _lines(
        workspace, "check-ignore", "--", *(one for one in _OFTEN_NEEDED if (workspace / one).exists())
    ):
        yield f"A copy lacks what git ignores, such as {first_few(ignored)}. Make those in `prepare` or `setup`."
    if any(_lines(workspace, "rev-parse", "--show-prefix")):
        yield "A copy has only this folder of the repository. If the tasks need more, run the trial from its top."
    if _lines(workspace, "tag", "--list"):
        yield "A copy has one commit and no tags, so a build cannot take its version from git."
    with suppress(GitError):
        entries = [str(path) for path in paths_in(git(workspace, "ls-files", "-t", "--stage", "-z"))]
        if sparse := [
            name for entry in entries if entry[0] == "S" and not (workspace / (name := _name(entry))).exists()
        ]:
            yield f"This is a sparse checkout, so a copy of the working tree lacks {first_few(sparse)}."
        modules = [_name(entry) for entry in entries if entry[2:].startswith(SUBMODULE)]
        if empty := [name for name in modules if not os.path.lexists(workspace / name / ".git")]:
            yield f"A copy lacks the submodules that are not checked out: {first_few(empty)}."
        if modules and has_bases:
            yield f"A task with a `base` lacks all submodules: {first_few(modules)}."
    links = (name for name in names if (workspace / name).is_symlink())
    if outward := [name for name in links if not realpath(workspace / name).is_relative_to(workspace)]:
        yield (
            f"These links lead out of the project: {first_few(outward)}. The sandbox lets no run write through them, "
            "and `readable` shows a target that it hides."
        )


def _name(entry: str) -> str:
    return entry.partition("\t")[2]


def _lines(workspace: Path, *words: str) -> list[str]:
    """None, where there is no repository or nothing to list."""
    with suppress(GitError):
        return os.fsdecode(git(workspace, *words)).splitlines()
    return []
