"""Reading the files of a commit, with no checkout. Paths are from the workspace."""

import os
from collections.abc import Iterator, Mapping
from io import BytesIO
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from lesson_pipeline.core.errors import UsageError
from lesson_pipeline.core.git import GitError, git
from lesson_pipeline.trial.file_sets import File

REGULAR, EXECUTABLE, LINK, SUBMODULE = "100644", "100755", "120000", "160000"
_FILES_AT_ONCE = 500


class Entry(NamedTuple):
    mode: str
    blob: str


Tree = dict[Path, Entry]


def commit_named(workspace: Path, name: str, place: str) -> str:
    """The whole id. `place` says where the user named it."""
    try:
        return git(workspace, "rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}").decode().strip()
    except GitError as error:
        raise UsageError(
            f"{place} is {name}, which is no commit in {workspace}. In a shallow clone, fetch it first."
        ) from error


def tree_of(workspace: Path, commit: str) -> Tree:
    """With an entry for each submodule, whose files are in no commit of this repository."""
    tree = {}
    for line in filter(None, git(workspace, "ls-tree", "-r", "-z", commit).split(b"\0")):
        about, _, name = line.partition(b"\t")
        mode, _, blob = about.decode().split()
        tree[Path(os.fsdecode(name))] = Entry(mode, blob)
    return tree


def read_tree(workspace: Path, tree: Mapping[Path, Entry]) -> Iterator[tuple[Path, File]]:
    entries = iter([(name, entry) for name, entry in tree.items() if entry.mode != SUBMODULE])
    while batch := list(islice(entries, _FILES_AT_ONCE)):
        asked = "".join(f"{entry.blob}\n" for _, entry in batch).encode()
        answers = BytesIO(git(workspace, "cat-file", "--batch", given=asked))
        for name, entry in batch:
            size = answers.readline().split()[-1]
            if not size.isdigit():
                raise GitError(workspace, f"this clone lacks an old version of {name}; fetch the whole history")
            data = answers.read(int(size) + 1)[:-1]
            yield name, File(link=os.fsdecode(data)) if entry.mode == LINK else File(data, entry.mode == EXECUTABLE)
