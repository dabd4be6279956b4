"""The recent commits of a workspace, and what each one changed. Paths are from the workspace."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from lesson_pipeline.core.errors import UsageError
from lesson_pipeline.core.git import GitError, git, paths_in
from lesson_pipeline.trial.running.protection import is_test

_LOG = ("log", "-z", "--no-show-signature", "--encoding=UTF-8")
_DIFF = ("--literal-pathspecs", "diff-tree", "-r", "--no-renames", "--relative", "--ignore-submodules")
_DOCUMENT_SUFFIXES = (".md", ".markdown", ".rst", ".adoc")
_DOCUMENT_FOLDERS = ("doc", "docs")


class Commit(NamedTuple):
    id: str
    parent: str | None
    """Null for the first commit, and for the oldest one of a shallow clone."""
    message: str


class Lines(NamedTuple):
    """What a commit did to some files."""

    added: list[str]
    removed: list[str]


def recent_commits(workspace: Path, most: int) -> list[Commit]:
    """Newest first. A merge is left out, since the commits that it merged are there themselves."""
    try:
        git(workspace, "rev-parse", "--verify", "HEAD")
    except GitError as error:
        raise UsageError(f"Cannot read a git history in {workspace}, so it has no tasks ({error.cause}).") from error
    return _log(workspace, "--no-merges", "--full-history", "--no-follow", f"--max-count={most}", "HEAD", "--", ".")


def commits_named(workspace: Path, ids: Collection[str]) -> list[Commit]:
    return _log(workspace, "--no-walk", "--no-merges", *ids, "--") if ids else []


def _log(workspace: Path, *chosen: str) -> list[Commit]:
    records = git(workspace, *_LOG, "--format=%H%n%P%n%B", *chosen).decode(errors="replace").split("\0")
    fields = (record.split("\n", 2) for record in records if record)
    return [Commit(name, parent or None, message) for name, parent, message in fields]


def is_shallow(workspace: Path) -> bool:
    return git(workspace, "rev-parse", "--is-shallow-repository").strip() == b"true"


def contributors(workspace: Path) -> set[str]:
    """Each as `Name <address>`, from the whole repository."""
    form = "--format=%an <%ae>%n%cn <%ce>%n%(trailers:only,unfold,valueonly)"
    lines = git(workspace, *_LOG, form, "HEAD").decode(errors="replace").replace("\0", "\n").split("\n")
    return {line for line in lines if line.endswith(">")}


def changed_files(workspace: Path, commit: Commit) -> list[Path]:
    return paths_in(git(workspace, *_DIFF, "--name-only", "-z", str(commit.parent), commit.id))


def changed_lines(workspace: Path, commit: Commit, names: Sequence[Path]) -> Lines:
    patch = git(workspace, *_DIFF, "--patch", "--unified=0", str(commit.parent), commit.id, "--", *names)
    lines, is_in_hunk = Lines([], []), False
    for line in patch.decode(errors="replace").split("\n"):
        is_in_hunk = line.startswith("@@") or (is_in_hunk and not line.startswith("diff "))
        if is_in_hunk and line.startswith(("+", "-")):
            (lines.added if line[0] == "+" else lines.removed).append(line[1:])
    return lines


def files_with_words(workspace: Path, commit: str, words: Collection[str]) -> dict[str, set[Path]]:
    """For each of the words, the commit's text files that have it."""
    found: dict[str, set[Path]] = {word: set() for word in words}
    search = ("grep", "--no-color", "--no-line-number", "--no-column", "--no-full-name", "-IFwoz", "-f", "-", commit)
    try:
        printed = git(workspace, *search, given="\n".join(words).encode()) if words else b""
    except GitError as error:
        if error.cause:  # With no match git fails too, and says nothing.
            raise
        return found
    for line in printed.decode(errors="replace").split("\n"):
        name, _, word = line.removeprefix(f"{commit}:").partition("\0")
        found.get(word, set()).add(Path(name))
    return found


def is_code(name: Path) -> bool:
    """Whether it is neither a test, nor documentation, nor a tool's setting such as `.gitignore`."""
    is_document = name.suffix in _DOCUMENT_SUFFIXES or name.parts[0] in _DOCUMENT_FOLDERS
    return not (is_test(name) or is_document or name.parts[0].startswith("."))


def is_test_material(name: Path) -> bool:
    """`.github/workflows/test.yml` only has the name of a test."""
    return is_test(name) and not str(name.parent).startswith(".git")
