"""What a trial has cost, and what it will probably cost."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from lesson_pipeline.harness.log_files import Row

COST = "cost_usd"


@dataclass(frozen=True)
class Spending:
    runs: Sequence[Row]
    unscored: Sequence[Row]
    """The attempts that got no score. They may have cost something all the same."""

    @property
    def is_known(self) -> bool:
        return bool(_costs(self.runs))

    def so_far(self) -> float:
        """A run that did not tell its cost, as one that timed out cannot, is taken for the dearest that did."""
        costs = _costs(self.runs)
        return sum(costs) + (len(self.runs) - len(costs)) * max(costs, default=0.0) + sum(_costs(self.unscored))

    def expected(self, task: str | None = None) -> float:
        """The mean of the task's runs, or of all runs while it has none."""
        return fmean(_costs([row for row in self.runs if row["task"] == task]) or _costs(self.runs) or [0.0])


def dollars(amount: float) -> str:
    return f"${amount:,.2f}" if amount >= 0.1 or not amount else f"${amount:.2g}"


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def _costs(rows: Sequence[Row]) -> list[float]:
    return [row["grades"][COST] for row in rows if COST in row["grades"]]
