"""Noticing failures that say nothing about the lessons: nothing can pass, or the agent has stopped working."""

import math
import re
from bisect import insort
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from lesson_pipeline.core.metrics import REWARD
from lesson_pipeline.core.wording import first_few
from lesson_pipeline.trial.ledger.entries import ScoredRun
from lesson_pipeline.trial.running.orders import Outcome

_SHORTEST_ROW, _UNLIKELY = 5, 1e-6
_FEWEST_TO_GIVE_UP, _MOST_TO_GIVE_UP = 20, 60


class Seen(NamedTuple):
    """A scored run, as far as it shows whether the agent works at all."""

    number: int
    task: str
    is_failure: bool
    changed_nothing: bool
    answer: str | None = None
    """Null for a run of an earlier command."""
    is_bare: bool = False
    """Runs with no lesson at all come in a row, and are expected to fail."""
    started: float = -math.inf


class Alarm(NamedTuple):
    runs: list[int]
    """Those that are not to count."""
    cause: str
    message: str


class Watch:
    """Runs are taken in the order of starting, since quick failures finish together, and so do timeouts.

    So a run that is still under way can lift the alarm, which is final only when all have finished.
    """

    def __init__(self, earlier: Sequence[ScoredRun], n_tasks: int) -> None:
        self._seen, self._n_tasks = list(map(_as_seen, earlier)), n_tasks
        self._last: tuple[Outcome, Path]
        self.alarm: Alarm | None = None

    def add(self, run: ScoredRun, started: float, outcome: Outcome, output: Path) -> None:
        seen = _as_seen(run)._replace(answer=outcome.answer, started=started)
        insort(self._seen, seen, key=lambda one: one.started)
        if self._seen[-1] is seen:
            self._last = outcome, output
        self.alarm = self._alarm(*self._last)

    def _alarm(self, last: Outcome, output: Path) -> Alarm | None:
        row: Sequence[Seen]
        if nothing_passes(self._seen, self._n_tasks):
            row, cause, opening = self._seen, "no run passed", f"None of {len(self._seen)} runs has passed."
        elif row := sudden_empty_failures(self._seen):
            cause = "a sudden row of empty failures"
            opening = (
                f"The last {len(row)} runs all failed, changed no file and answered {last.answer!r}, unlike those "
                "before them. The agent may have met a limit or lost its login."
            )
        else:
            return None
        lines = [f"{opening} In the last, {last.cause or f'the check {last.check}'}"]
        if last.put_back:
            lines.append(f"The agent had changed {first_few(last.put_back)}, which was put back; see `protect`.")
        lines.append(
            f"See {output}. These failures do not count, and the runs are repeated when you start the trial again."
        )
        return Alarm([run.number for run in row], cause, "\n".join(lines))


def sudden_empty_failures(runs: Sequence[Seen]) -> Sequence[Seen]:
    """The last runs, if they failed with one answer and no change, in a row that earlier runs make unlikely."""

    def wording(run: Seen) -> str:
        return re.sub(r"\d+", "", run.answer or "")

    def is_alike(run: Seen) -> bool:
        return run.is_failure and run.changed_nothing and (run.answer is None or wording(run) == wording(runs[-1]))

    length = next((place for place, run in enumerate(reversed(runs)) if not is_alike(run)), 0)
    earlier, row = runs[: len(runs) - length], runs[len(runs) - length :]
    if len(telling := [run for run in row if not run.is_bare]) < _SHORTEST_ROW:
        return ()

    def rate(among: Sequence[Seen]) -> float:
        return (sum(map(is_alike, among)) + 0.5) / (len(among) + 1)

    usual = rate(earlier)
    by_task = {task: rate([run for run in earlier if run.task == task]) for task in {run.task for run in row}}
    return row if math.prod(max(usual, by_task[run.task]) for run in telling) < _UNLIKELY else ()


def nothing_passes(runs: Sequence[Seen], n_tasks: int) -> bool:
    """Whether enough runs have failed, with no pass at all, to stop paying for more."""
    enough = min(max(2 * n_tasks, _FEWEST_TO_GIVE_UP), _MOST_TO_GIVE_UP)
    return len(runs) >= enough and all(run.is_failure for run in runs)


def _as_seen(run: ScoredRun) -> Seen:
    changed_nothing = run.footprint is not None and not run.footprint.changed
    is_bare = run.draw.stage == "bare"
    return Seen(run.draw.number, run.draw.task, not run.scores[REWARD], changed_nothing, is_bare=is_bare)
