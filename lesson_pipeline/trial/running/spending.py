"""What a trial has cost, and what it will probably cost."""

from collections.abc import Iterable
from statistics import fmean

from lesson_pipeline.core.errors import UsageError
from lesson_pipeline.trial.ledger.record import COST, Record

_MOST_RUNS_WITHOUT_A_COST = 3


class Spending:
    """Since the last restart. Runs that no longer count, and attempts with no score, were paid for all the same."""

    def __init__(self, record: Record) -> None:
        self._costs = [(row.task_id, row.grades[COST]) for row in record.paid_rows if COST in row.grades]
        self.is_known = bool(self._costs)
        # A run that did not tell its cost, as one that timed out or was cut off, is taken for the dearest.
        untold = len(record.paid_rows) - len(self._costs) + sum(note.kind == "worker" for note in record.paid_losses)
        told = [cost for _, cost in self._costs]
        lost = sum(note.grades.get(COST, 0.0) for note in record.paid_losses)
        self.so_far: float = sum(told) + untold * max(told, default=0.0) + lost

    def expected(self, task: str | None = None) -> float:
        """The mean of the task's runs, or of all runs while it has none."""
        own = [cost for name, cost in self._costs if name == task]
        return fmean(own or [cost for _, cost in self._costs] or [0.0])


class Budget:
    """With no `most`, it allows everything."""

    def __init__(self, record: Record, most: float | None) -> None:
        self._record, self._most, self._earlier_runs = record, most, record.n_runs
        self.is_used_up = False

    @property
    def awaits_a_cost(self) -> bool:
        return self._most is not None and not Spending(self._record).is_known

    def runs_to_plan(self, used: int, wanted: int) -> int:
        """The total that the design should plan for."""
        if self._most is None or not (spending := Spending(self._record)).expected():
            return wanted
        total = used + int(round(max(self._most - spending.so_far, 0) / spending.expected(), 9))
        self.is_used_up = total < wanted
        return min(total, wanted)

    def allows(self, tasks: Iterable[str]) -> bool:
        """Whether a run of each will probably fit."""
        if self._most is None:
            return True
        spending = Spending(self._record)
        if not spending.is_known and self._record.n_runs - self._earlier_runs >= _MOST_RUNS_WITHOUT_A_COST:
            raise UsageError("--budget cannot be kept, since the runs tell no cost. Use --runs alone.")
        fits = round(spending.so_far + sum(map(spending.expected, tasks)), 9) <= self._most
        self.is_used_up |= not fits
        return fits


def dollars(amount: float) -> str:
    return f"${amount:,.2f}" if amount >= 0.1 or not amount else f"${amount:.2g}"


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
