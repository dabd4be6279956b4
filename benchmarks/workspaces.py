"""The simulated hook workspace that the speed benchmark runs on, before and after its last week."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from benchmarks.calibration.estimates import scenario
from lesson_pipeline.simulation.model import simulate
from lesson_pipeline.simulation.scenario import REPEATED_FLIPS, Scenario
from lesson_pipeline.simulation.workspace import write_workspace

SMALL = 16_000
EARLIER, LATER = "earlier", "later"
_EDITED_EVERY = 20
_RECORDS = Path("state/sessions/session-records.jsonl")
_STATE = "state-of-the-logs"


def prepare(folder: Path, n_sessions: int) -> None:
    """Write both states of the workspace, unless an earlier call left them in `folder`."""
    finished = folder / "finished"
    if finished.exists():
        return
    shutil.rmtree(folder, ignore_errors=True)
    design = _with_edits(n_sessions, n_weeks=26 if n_sessions <= SMALL else 52)
    simulation, last = simulate(design), design.n_weeks - 1
    write_workspace(simulation, folder / EARLIER, range(last))
    write_workspace(simulation, folder / LATER, range(last, last + 1))
    _add_earlier_logs(folder / EARLIER, folder / LATER)
    _reorder(folder / LATER / _RECORDS)
    for state in (EARLIER, LATER):
        (folder / state / _STATE).write_text(state)
    finished.touch()
    os.sync()


@contextmanager
def in_state(folder: Path, state: str) -> Iterator[Path]:
    """Each state takes its turn at one path, so that a run sees its own workspace a week later."""
    workspace = folder / "workspace"
    if workspace.exists():  # A benchmark was killed.
        workspace.rename(folder / (workspace / _STATE).read_text())
    (folder / state).rename(workspace)
    try:
        yield workspace
    finally:
        workspace.rename(folder / state)


def _with_edits(n_sessions: int, n_weeks: int) -> Scenario:
    """Some lessons are rewritten once, in weeks spread over the history, and keep their effect."""
    design = scenario(0, 0.1, n_sessions=n_sessions, n_weeks=n_weeks, rematch=REPEATED_FLIPS)
    lessons = list(design.lessons)
    for count, index in enumerate(range(0, len(lessons), _EDITED_EVERY)):
        week = 1 + count % (n_weeks - 2)
        lessons[index] = replace(lessons[index], rewrites=((week, lessons[index].effect),))
    return replace(design, lessons=tuple(lessons))


def _add_earlier_logs(earlier: Path, later: Path) -> None:
    """A log that the last week leaves alone is one file in both states, so that it looks unchanged."""
    for old in earlier.rglob("*.jsonl"):
        new = later / old.relative_to(earlier)
        if new.exists():
            new.write_bytes(old.read_bytes() + new.read_bytes())
        else:
            new.hardlink_to(old)


def _reorder(records: Path) -> None:
    """As the recorder does, so that the file no longer begins as it did."""
    first, _, rest = records.read_bytes().partition(b"\n")
    records.write_bytes(rest + first + b"\n")
