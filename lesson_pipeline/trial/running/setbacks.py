"""What to do when attempts get no score, or when failures stop saying anything about the lessons."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from lesson_pipeline.trial.ledger.entries import Loss

FIRST_LIMIT_PAUSE, LONGEST_LIMIT_PAUSE, LONGEST_LIMIT = 5.0, 600.0, 24 * 3600.0
PAUSE_FOR_EACH_LOSS = 0.5
ATTEMPTS, MOST_LOSSES_IN_A_ROW = 3, 10
_SHORTEST_ROW, _UNLIKELY = 5, 1e-6
_FEWEST_TO_GIVE_UP, _MOST_TO_GIVE_UP = 20, 60

Response = Literal["repeat", "pause", "test", "fail", "stop"]


@dataclass
class Losses:
    """Tells a run's own trouble from an outage: only the first lets other runs go on getting scores."""

    resting: set[int]
    """Runs that have been lost since the last score. Others go first."""
    has_scores: bool
    resume_at: float = 0.0
    limited_since: float | None = None
    in_a_row: int = 0
    _limit_pause: float = 0.0
    _strikes: Counter[int] = field(default_factory=Counter)

    def scored(self, now: float) -> None:
        self.resting.clear()
        self.has_scores, self.in_a_row = True, 0
        if now >= self.resume_at:  # One that was under way when the limit came does not show that it has lifted.
            self.limited_since, self._limit_pause = None, 0.0

    def lost(self, number: int, kind: Loss, now: float) -> Response:
        """`test` asks the caller to see whether the agent still works: the run has failed if it does."""
        self.resting.add(number)
        if kind == "limit":
            return self._limited(now)
        self._strikes[number] += kind in ("crash", "command")
        self.in_a_row += 1
        if self._strikes[number] >= ATTEMPTS and self.has_scores:
            return "stop" if kind != "crash" else "fail" if self.in_a_row == 1 else "test"
        self.resume_at = max(self.resume_at, now + PAUSE_FOR_EACH_LOSS * (self.in_a_row - 1))
        return "stop" if self.in_a_row >= MOST_LOSSES_IN_A_ROW else "repeat"

    def _limited(self, now: float) -> Response:
        if now < self.resume_at and self.limited_since is not None:
            return "repeat"
        self.limited_since = now if self.limited_since is None else self.limited_since
        self._limit_pause = min(2 * self._limit_pause or FIRST_LIMIT_PAUSE, LONGEST_LIMIT_PAUSE)
        self.resume_at = now + self._limit_pause
        return "stop" if now - self.limited_since > LONGEST_LIMIT else "pause"


class Seen(NamedTuple):
    """A scored run, as far as it shows whether the agent works at all."""

    number: int
    task: str
    is_failure: bool
    changed_nothing: bool
    answer: str | None = None
    """Null for a run of an earlier command."""


def sudden_empty_failures(runs: Sequence[Seen]) -> Sequence[Seen]:
    """The last runs, if they failed with one answer and no change, in a row that earlier runs make unlikely."""

    def wording(run: Seen) -> str:
        return re.sub(r"\d+", "", run.answer or "")

    def is_alike(run: Seen) -> bool:
        return run.is_failure and run.changed_nothing and (run.answer is None or wording(run) == wording(runs[-1]))

    length = next((place for place, run in enumerate(reversed(runs)) if not is_alike(run)), 0)
    if length < _SHORTEST_ROW:
        return ()
    earlier, row = runs[:-length], runs[-length:]

    def rate(among: Sequence[Seen]) -> float:
        return (sum(map(is_alike, among)) + 0.5) / (len(among) + 1)

    usual = rate(earlier)
    by_task = {task: rate([run for run in earlier if run.task == task]) for task in {run.task for run in row}}
    return row if math.prod(max(usual, by_task[run.task]) for run in row) < _UNLIKELY else ()


def nothing_passes(runs: Sequence[Seen], n_tasks: int) -> bool:
    """Whether enough runs have failed, with no pass at all, to stop paying for more."""
    enough = min(max(2 * n_tasks, _FEWEST_TO_GIVE_UP), _MOST_TO_GIVE_UP)
    return len(runs) >= enough and all(run.is_failure for run in runs)
