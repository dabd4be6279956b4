"""What a git repository says about some of its files. Git is only read."""

import os
import re
import subprocess
from collections.abc import Collection, Iterable, Iterator
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

_TIMEOUT_SECONDS = 120
_REGULAR_FILE = b"100"
_ENTRY = re.compile(
    rb"(?P<commit>\w+)\0"
    rb"|:\d+ (?P<mode>\d+) \w+ (?P<blob>\w+) (?:R\d+\0(?P<old_path>[^\0]+)|[A-Z])\0(?P<path>[^\0]+)\0"
)


class GitError(Exception):
    """Git is there, and could not answer. The message is git's own."""


class Change(NamedTuple):
    """What one commit did to one file."""

    time: float
    """From when the working folder is known to have had the commit."""
    commit: str
    path: Path
    blob: str | None
    """Null if no regular file is left."""
    old_path: Path | None


def find_repository(folder: Path) -> Path | None:
    """The top folder of the working tree that holds `folder`."""
    return next((parent for parent in (folder, *folder.parents) if os.path.exists(parent / ".git")), None)


def is_shallow(top: Path) -> bool:
    """Whether the repository was cloned without its older commits."""
    return _git(top, "rev-parse", "--is-shallow-repository").strip() == b"true"


def read_changes(
    top: Path, paths: Iterable[Path], known: Collection[str], last_look: float, now: float
) -> list[Change]:
    """The changes at or below `paths`, oldest first. A branch's changes count from the commit that merged them.

    `known` are the commits that an earlier run found, at `last_look` or before.
    """
    listed = _git(top, "rev-list", "--ignore-missing", "--first-parent", "--reverse", "--timestamp", "HEAD", "--")
    dated = {commit: float(time) for time, commit in map(str.split, listed.decode().splitlines())}
    if not dated:
        return []
    times = dict(_times_in_use(dated, _arrivals(top, list(dated)), known, last_look, now))
    with_parents = "".join(f"{commit} {parent}".strip() + "\n" for parent, commit in zip(["", *dated], dated))  # noqa: B905
    below = sorted({str(path.relative_to(top)) for path in paths})
    entries = _git(top, "diff-tree", "--stdin", "--root", "-r", "-z", "-M", "--", *below, stdin=with_parents)
    changes, commit = [], ""
    for entry in _ENTRY.finditer(entries):
        if entry["commit"]:
            commit = entry["commit"].decode()
            continue
        blob = entry["blob"].decode() if entry["mode"].startswith(_REGULAR_FILE) else None
        old_path = top / os.fsdecode(entry["old_path"]) if entry["old_path"] else None
        changes.append(Change(times[commit], commit, top / os.fsdecode(entry["path"]), blob, old_path))
    return changes


def read_blobs(top: Path, blobs: Collection[str]) -> dict[str, bytes]:
    """The content of each. One that a partial clone lacks is left out."""
    stream, contents = BytesIO(_git(top, "cat-file", "--batch", stdin="".join(f"{blob}\n" for blob in blobs))), {}
    while header := stream.readline().split():
        if header[1] == b"blob":
            contents[header[0].decode()] = stream.read(int(header[2]) + 1)[:-1]
    return contents


def _arrivals(top: Path, commits: list[str]) -> dict[str, float]:
    """When each commit was made here or pulled, by the reflog. It cannot tell for those up to its first entry."""
    moves = _git(top, "log", "--walk-reflogs", "--no-show-signature", "--date=unix", "--format=%H %gd", "HEAD", "--")
    position = {commit: index for index, commit in enumerate(commits)}
    arrivals: dict[str, float] = {}
    n_arrived = 0
    for commit, time in reversed(re.findall(r"^(\w+) .*@\{(\d+)\}$", moves.decode(errors="replace"), re.MULTILINE)):
        if position.get(commit, -1) >= n_arrived:
            if n_arrived:
                arrivals |= dict.fromkeys(commits[n_arrived : position[commit] + 1], float(time))
            n_arrived = position[commit] + 1
    return arrivals


def _times_in_use(
    dated: dict[str, float], arrivals: dict[str, float], known: Collection[str], last_look: float, now: float
) -> Iterator[tuple[str, float]]:
    """No commit is in use before its date, its arrival or its parent, or before a run that did not find it."""
    last_known = max((index for index, commit in enumerate(dated) if commit in known), default=len(dated))
    latest = 0.0
    for index, (commit, time) in enumerate(dated.items()):
        came_late = index > last_known and time < last_look
        latest = max(latest, time, arrivals.get(commit, now if came_late else time))
        yield commit, min(latest, now)


def _git(top: Path, *arguments: str, stdin: str = "") -> bytes:
    # A caller's GIT_DIR would name another repository, and a partial clone would fetch what it lacks.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    environment |= {name: value for name, value in os.environ.items() if name.startswith("GIT_CONFIG")}
    environment |= {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": "", "GIT_LITERAL_PATHSPECS": "1"}
    try:
        done = subprocess.run(
            ["git", "-c", "core.fsmonitor=false", *arguments],
            cwd=top,
            env=environment,
            input=stdin.encode(),
            capture_output=True,
            timeout=_TIMEOUT_SECONDS,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise GitError(str(error)) from error
    if done.returncode:
        raise GitError(" ".join(done.stderr.decode(errors="replace").split()))
    return done.stdout
