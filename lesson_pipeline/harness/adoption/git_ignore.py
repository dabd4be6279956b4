"""Internal. Keeping what belongs to one machine out of git, in lines of `.gitignore` under a comment of ours."""

import os
import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from lesson_pipeline.core.git import GitError, git
from lesson_pipeline.harness.adoption.file_changes import FileChange
from lesson_pipeline.harness.places import OUTPUT_FOLDER, OWN_FOLDER, Workspace

_COMMENT = "# lesson-hook"
_OUR_LINES = re.compile(rf"(\r?\n)?({_COMMENT}\r?\n)((?:/.*\n)+)")


def state_folders(workspace: Workspace) -> list[str]:
    """The logs and results that are in the workspace, by their names in git."""
    logs = (workspace.dropout_dir, workspace.injections_dir, workspace.outcomes_dir)
    places = (Path(os.path.normpath(workspace.locate(name))) for name in (OWN_FOLDER, *logs, OUTPUT_FOLDER))
    return [place.relative_to(workspace.root).as_posix() for place in places if workspace.root in place.parents]


def edit_ignored(root: Path, add: Iterable[str], drop: Collection[str]) -> tuple[FileChange, list[str]]:
    """The change, and the names that it adds. What is in git already is there on purpose, and is not added."""

    def without_dropped(found: re.Match[str]) -> str:
        kept = "".join(line for line in found[3].splitlines(keepends=True) if line.strip()[1:] not in drop)
        return f"{found[1] or ''}{found[2]}{kept}" if kept else ""

    path = root / ".gitignore"
    before = os.fsdecode(path.read_bytes()) if path.exists() else ""
    text, line_end = _OUR_LINES.sub(without_dropped, before), "\r\n" if "\r\n" in before else "\n"
    listed = {line.strip().strip("/") for line in text.splitlines()}
    new = [name for name in add if name not in listed and (name == OWN_FOLDER or not is_tracked(root, name))]
    if new:
        text += line_end.join([*([""] if text else []), _COMMENT, *(f"/{name}" for name in new), ""])
    is_gone = not text and (bool(before) or not path.exists())
    return FileChange(path, None if is_gone else os.fsencode(text)), new


def is_tracked(root: Path, name: str) -> bool:
    return bool(_printed_by_git(root, "ls-files", "--", name))


def is_committed(root: Path) -> bool:
    """Whether our lines have been committed, so that other clones may rely on them."""
    return _COMMENT in _printed_by_git(root, "show", "HEAD:./.gitignore")


def ignored_among(root: Path, names: Iterable[str]) -> list[str]:
    return _printed_by_git(root, "check-ignore", "--", *names).splitlines()


def _printed_by_git(root: Path, *words: str) -> str:
    """Nothing, where there is no git or no repository, or where git finds no match."""
    with suppress(GitError):
        return os.fsdecode(git(root, *words))
    return ""
