"""What a git repository says about some of its files. Git is only read."""

import os
import re
from collections.abc import Collection, Iterable, Iterator
from io import BytesIO
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from lesson_pipeline.core.git import git

COMMITTED = "git"
CHECKED_OUT, AUTHORED = "checkout", "authored"
"""How git knows of a text: a commit of the branch has it; the working folder had it off the branch's own line, by the
reflog; or it had been written, and git cannot say whether the working folder had it before the branch did."""

_TIMEOUT_SECONDS = 120
_REGULAR_FILE = b"100"
_ENTRY = re.compile(
    rb"(?P<commit>\w+)\0"
    rb"|:\d+ (?P<mode>\d+) \w+ (?P<blob>\w+) (?:R\d+\0(?P<old_path>[^\0]+)|(?P<added>A)|[A-Z])\0(?P<path>[^\0]+)\0"
)


class Change(NamedTuple):
    """What one commit did to one file."""

    time: float
    """From when the working folder is known to have had the commit."""
    commit: str
    path: Path
    blob: str | None
    """Null if no regular file is left."""
    old_path: Path | None
    source: str
    is_added: bool
    """The commit before it, as far as the clone has one, had no such file."""
    arrived_by: float | None = None
    """If the working folder may have had another text for some while after `time`: the end of that while."""


def find_repository(folder: Path) -> Path | None:
    """The top folder of the working tree that holds `folder`."""
    return next((parent for parent in (folder, *folder.parents) if os.path.exists(parent / ".git")), None)


def branch_of(top: Path) -> str:
    """The branch that is checked out, else `HEAD`."""
    return _git(top, "branch", "--show-current").decode(errors="replace").strip() or "HEAD"


def is_shallow(top: Path) -> bool:
    """Whether the repository was cloned without its older commits."""
    return _git(top, "rev-parse", "--is-shallow-repository").strip() == b"true"


def read_changes(
    top: Path, paths: Iterable[Path], known: Collection[str], last_look: float, now: float
) -> list[Change]:
    """The changes at or below `paths`. Those of the branch come first, oldest first, each from when it reached it.

    `known` are the commits that an earlier run found, at `last_look` or before.
    """
    dated, authored, merged = _history(top)
    if not dated:
        return []
    moves, below = _moves(top), sorted({str(path.relative_to(top)) for path in paths})
    arrivals, detours = _follow(moves, list(dated))
    times = dict(_times_in_use(dated, arrivals, known, last_look, now))
    steps = [(times[commit], commit, parent) for parent, commit in pairwise(["", *dated])]
    first_move = min((time for commit, time in moves if commit in dated), default=now)
    latest = _latest_arrivals({commit: times[commit] for commit in dated if commit not in arrivals}, merged, first_move)
    cut_off = next(iter(dated)) if is_shallow(top) else None
    changes = [
        change
        if change.is_added and change.commit != cut_off
        else change._replace(arrived_by=latest.get(change.commit))
        for change in _changes(top, below, steps, COMMITTED)
    ]
    doubts = []
    last_changed: dict[Path, float] = {}
    for change in changes:
        written = max(authored[change.commit], last_changed.get(change.path, now))
        if change.commit not in arrivals and written < min(dated[change.commit], change.time):
            doubts.append(change._replace(time=written, source=AUTHORED))
        last_changed[change.path] = change.time
    steps = [(min(time, now), new, old) for (old, _), (new, time) in pairwise(moves) if time in detours]
    return changes + doubts + _changes(top, below, steps, CHECKED_OUT)


def read_blobs(top: Path, blobs: Collection[str]) -> dict[str, bytes]:
    """The content of each. One that a partial clone lacks is left out."""
    stream, contents = BytesIO(_git(top, "cat-file", "--batch", stdin="".join(f"{blob}\n" for blob in blobs))), {}
    while header := stream.readline().split():
        if header[1] == b"blob":
            contents[header[0].decode()] = stream.read(int(header[2]) + 1)[:-1]
    return contents


def _history(top: Path) -> tuple[dict[str, float], dict[str, float], set[str]]:
    """The dates of the branch's own commits, oldest first; when the first work that each brought was written; and
    those whose date is that of their merge, since they have two parents or were committed for their author.
    """
    lines = _git(top, "rev-list", "--ignore-missing", "--format=%ct %at %P%x00%ce%x00%ae", "HEAD", "--").split(b"\n")
    listed = {
        header.split()[1].decode(): line.split(b"\0") for header, line in zip(lines[:-1:2], lines[1::2], strict=True)
    }
    facts = {commit: times_and_parents.decode().split() for commit, (times_and_parents, _, _) in listed.items()}
    merged = {commit for commit, (_, committer, author) in listed.items() if facts[commit][3:] or committer != author}
    own, commit = [], next(iter(facts), None)
    while commit in facts:
        own.append(commit)
        commit = next(iter(facts[commit][2:]), None)
    dated, authored = {commit: float(facts[commit][0]) for commit in reversed(own)}, {}
    for commit, date in dated.items():
        authored[commit], brought = date, [commit]
        while brought:
            if found := facts.pop(brought.pop(), None):
                authored[commit] = min(authored[commit], float(found[1]))
                brought += found[2:]
    return dated, authored, merged


def _latest_arrivals(times: dict[str, float], merged: set[str], first_move: float) -> dict[str, float]:
    """For commits from before the reflog, oldest first. Each came before any later merge, and before the clone."""
    latest, limit = {}, first_move
    for commit, time in reversed(times.items()):
        limit = min(limit, time) if commit in merged else limit
        latest[commit] = max(time, limit)
    return latest


def _changes(top: Path, below: list[str], steps: list[tuple[float, str, str]], source: str) -> list[Change]:
    """What changed in each step, which is a time, a commit and the commit before it."""
    if not steps:
        return []
    pairs = "".join(f"{commit} {before}".strip() + "\n" for _, commit, before in steps)
    entries = _git(top, "diff-tree", "--stdin", "--always", "--root", "-r", "-z", "-M", "--", *below, stdin=pairs)
    changes, remaining = [], iter(steps)
    for entry in _ENTRY.finditer(entries):
        if entry["commit"]:
            time, commit, _ = next(remaining)
            continue
        blob = entry["blob"].decode() if entry["mode"].startswith(_REGULAR_FILE) else None
        old_path = top / os.fsdecode(entry["old_path"]) if entry["old_path"] else None
        changes.append(
            Change(time, commit, top / os.fsdecode(entry["path"]), blob, old_path, source, bool(entry["added"]))
        )
    return changes


def _moves(top: Path) -> list[tuple[str, float]]:
    """The reflog: each commit that the working folder was moved to, and when, oldest first."""
    moves = _git(top, "log", "--walk-reflogs", "--no-show-signature", "--date=unix", "--format=%H %gd", "HEAD", "--")
    found = re.findall(r"^(\w+) .*@\{(\d+)\}$", moves.decode(errors="replace"), re.MULTILINE)
    return [(commit, float(time)) for commit, time in reversed(found)]


def _follow(moves: list[tuple[str, float]], commits: list[str]) -> tuple[dict[str, float], set[float]]:
    """When each of the branch's commits was made here or pulled, and the times of moves that did not just advance it.

    The reflog cannot tell for the commits up to its first entry.
    """
    position = {commit: index for index, commit in enumerate(commits)}
    arrivals: dict[str, float] = {}
    detours, n_arrived, was_at_the_tip = set(), 0, True
    for commit, time in moves:
        is_at_the_tip = position.get(commit, -2) >= n_arrived - 1
        if not (was_at_the_tip and is_at_the_tip):
            detours.add(time)
        if is_at_the_tip:
            arrivals |= dict.fromkeys(commits[n_arrived : position[commit] + 1] if n_arrived else (), time)
            n_arrived = position[commit] + 1
        was_at_the_tip = is_at_the_tip
    return arrivals, detours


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
    return git(
        top, *arguments, given=stdin.encode(), variables={"GIT_LITERAL_PATHSPECS": "1"}, seconds=_TIMEOUT_SECONDS
    )
