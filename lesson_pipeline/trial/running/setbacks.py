"""What to do when an attempt gets no score."""

import math
from collections import Counter
from dataclasses import dataclass, field
from typing import Literal

from lesson_pipeline.trial.ledger.entries import Loss

FIRST_LIMIT_PAUSE, LONGEST_LIMIT_PAUSE, LONGEST_LIMIT = 5.0, 600.0, 24 * 3600.0
PAUSE_FOR_EACH_LOSS = 0.5
ATTEMPTS, MOST_LOSSES_IN_A_ROW = 3, 10
_MOST_OUTAGES_OF_A_RUN = 10
"""An error can read like an outage and be the run's own, such as a request that is too large to be answered in time."""
CAUSE_OF_FAILURE = {
    "crash": f"the agent crashed {ATTEMPTS} times while other runs worked",
    "outage": f"the agent's service failed {_MOST_OUTAGES_OF_A_RUN} times while other runs worked",
}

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
    _last_counted_at: float = -math.inf
    _worked_at: float = -math.inf
    """When the latest run with a score started. One that was already under way says nothing of a later crash."""
    _lost_at: dict[int, float] = field(default_factory=dict)
    _limit_pause: float = 0.0
    _strikes: Counter[tuple[int, Loss]] = field(default_factory=Counter)

    def scored(self, started: float, now: float) -> None:
        self._worked_at = max(self._worked_at, started)
        self.resting.clear()
        self.has_scores, self.in_a_row = True, 0
        if now >= self.resume_at:  # One that was under way when the limit came does not show that it has lifted.
            self.limited_since, self._limit_pause = None, 0.0

    def lost(self, number: int | None, kind: Loss, started: float, now: float) -> Response:
        """`test` asks the caller to see whether the agent still works: the run has failed if it does.

        Such a test has no `number`.
        """
        self.resting.update(filter(None, [number]))
        if kind == "limit":
            return self._limited(now)
        if kind in ("outage", "worker") and started < self._last_counted_at:
            return "repeat"  # One break in the network, or one lost machine, ends all of its runs at once.
        self.in_a_row, self._last_counted_at = self.in_a_row + 1, now
        if number and (response := self._strike(number, kind, now)):
            return response
        self.resume_at = max(self.resume_at, now + PAUSE_FOR_EACH_LOSS * (self.in_a_row - 1))
        return "stop" if self.in_a_row >= MOST_LOSSES_IN_A_ROW else "repeat"

    def _strike(self, number: int, kind: Loss, now: float) -> Response | None:
        has_worked_between = self.in_a_row == 1 and self._worked_at >= self._lost_at.get(number, now)
        self._lost_at[number] = now
        self._strikes[number, kind] += 1
        most = _MOST_OUTAGES_OF_A_RUN if kind == "outage" else ATTEMPTS
        if kind == "worker" or self._strikes[number, kind] < most or not self.has_scores:
            return None
        if kind == "command":
            return "stop"
        return "fail" if kind == "crash" and has_worked_between else "test"

    def _limited(self, now: float) -> Response:
        if now < self.resume_at and self.limited_since is not None:
            return "repeat"
        self.limited_since = now if self.limited_since is None else self.limited_since
        self._limit_pause = min(2 * self._limit_pause or FIRST_LIMIT_PAUSE, LONGEST_LIMIT_PAUSE)
        self.resume_at = now + self._limit_pause
        return "stop" if now - self.limited_since > LONGEST_LIMIT else "pause"
