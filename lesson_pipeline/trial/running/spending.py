"""What a trial has cost, and what it will probably cost."""

from statistics import fmean

from lesson_pipeline.trial.ledger.record import COST, Record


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


def dollars(amount: float) -> str:
    return f"${amount:,.2f}" if amount >= 0.1 or not amount else f"${amount:.2g}"


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
