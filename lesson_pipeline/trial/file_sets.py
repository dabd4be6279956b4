"""Which of a workspace's files a run gets, and those of them that are held in memory because they differ by run."""

import os
import tempfile
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from lesson_pipeline.catalog.files import SKIPPED_FOLDERS
from lesson_pipeline.core.git import NEUTRAL, GitError, git, listed
from lesson_pipeline.core.paths import realpath


class File(NamedTuple):
    data: bytes = b""
    is_executable: bool = False
    link: str | None = None
    """Where it leads, if it is a symbolic link."""


Files = dict[Path, File]
"""By path from the workspace."""


def working_tree(folder: Path) -> Iterator[Path]:
    """The files and links that git tracks or does not ignore, as they are now, with those of repositories inside."""
    try:
        names = listed(folder, "ls-files", "--cached", "--others", "--exclude-standard")
    except GitError:
        names = []
    if not names:  # It is no repository, or one that is around it ignores it. Its own `.gitignore` still counts.
        with tempfile.TemporaryDirectory() as empty:
            git(Path(empty), "init", "--quiet", "--template=", variables=NEUTRAL)
            names = listed(folder, f"--git-dir={empty}/.git", "--work-tree=.", "ls-files", "-o", "--exclude-standard")
    for name in dict.fromkeys(names):
        path = folder / name
        if path.is_symlink() or path.is_file():
            yield name
        elif os.path.lexists(path / ".git"):
            yield from (name / inner for inner in working_tree(path))


def files_at(root: Path, places: Iterable[Path]) -> set[Path]:
    """The files at or below these places inside `root`, whether git ignores them or not, and the links on the way."""
    found: set[Path] = set()
    for place in places:
        found.update(realpath(step.parent) / step.name for step in (place, *place.parents) if step.is_symlink())
        if realpath(place).is_file():
            found.add(realpath(place))
        for parent, children, names in os.walk(realpath(place)):
            children[:] = set(children) - SKIPPED_FOLDERS - {"__pycache__"}
            inside = (Path(parent, name) for name in (*names, *children))
            found.update(path for path in inside if path.is_file() or path.is_symlink())
    return {path.relative_to(root) for path in found if path.is_relative_to(root)}


def read_files(root: Path, names: Iterable[Path]) -> Files:
    """A link to something inside `root` is made relative, so that it never leads from a copy back to the original."""
    files = {}
    for name in names:
        path = root / name
        if not path.is_symlink():
            files[name] = File(path.read_bytes(), os.access(path, os.X_OK))
        elif realpath(path).is_relative_to(root):
            files[name] = File(link=os.path.relpath(realpath(path), path.parent))
        else:
            files[name] = File(link=str(realpath(path)))
    return files


def is_among(name: Path, places: Collection[Path]) -> bool:
    """Whether it is one of the places, or below one."""
    return name in places or any(parent in places for parent in name.parents)
