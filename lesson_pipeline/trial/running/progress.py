"""What the user is told while runs are under way, and when they are done."""

import time
from collections import Counter
from collections.abc import Callable
from statistics import fmean

from lesson_pipeline.core.wording import counted, first_few
from lesson_pipeline.trial.design import Design
from lesson_pipeline.trial.designs.planning import runs_used
from lesson_pipeline.trial.ledger.entries import Draw
from lesson_pipeline.trial.ledger.record import Record
from lesson_pipeline.trial.ledger.rows import score_of
from lesson_pipeline.trial.running.orders import Outcome
from lesson_pipeline.trial.running.spending import Spending, dollars, duration

_PROGRESS_SECONDS = 10.0
_MOST_WARNINGS = 10


class Progress:
    def __init__(self, record: Record, design: Design, n_runs: int, jobs: int, say: Callable[[str], None]) -> None:
        self._record, self._design, self._n_runs, self._jobs, self._say = record, design, n_runs, jobs, say
        self._earlier_runs, self._shown_at = record.n_runs, 0.0
        self._notes: set[str] = set()
        self._warnings: set[str] = set()

    def say_once(self, note: str) -> None:
        if note not in self._notes:
            self._notes.add(note)
            self._say(note)

    def warn(self, draw: Draw, outcome: Outcome) -> None:
        metric = self._design.settings.metric
        strays = [name for name, value in outcome.grades.items() if score_of(metric(name), value) is None]
        off_scale = [f"the grade {name} was off its scale. Declare it under [metrics.{name}]" for name in strays]
        for warning in (*outcome.warnings, *off_scale):
            if warning not in self._warnings and len(self._warnings) < _MOST_WARNINGS:
                self._warnings.add(warning)
                self._say(f"Warning: In run {draw.number}, {warning}.")

    def show(self) -> None:
        if self._record.n_runs == self._earlier_runs or time.monotonic() - self._shown_at < _PROGRESS_SECONDS:
            return
        ledger, spending = self._record.ledger(), Spending(self._record)
        done = runs_used(ledger, self._design)
        self._shown_at, parts = time.monotonic(), [f"{done:,} of {counted(self._n_runs, 'run')}"]
        if spending.is_known:
            parts.append(f"{dollars(spending.so_far)} so far")
        if (left := self._n_runs - done) > 0:
            seconds = fmean(run.seconds or 0 for run in ledger.runs) * left / min(self._jobs, left)
            parts.append(f"about {duration(seconds)} left")
        self._say(", ".join(parts))

    def sum_up(self, *, is_out_of_money: bool) -> None:
        ledger = self._record.ledger()
        if is_out_of_money and (used := runs_used(ledger, self._design)) < self._n_runs:
            spent = f"{counted(used, 'run')} and {dollars(Spending(self._record).so_far)}"
            self._say(f"Stopped at {spent}, because another run would probably pass the budget.")
        if limited := Counter(run.cause for run in ledger.runs if run.cause):
            causes = [f"{cause} in {counted(count, 'run')}" for cause, count in limited.most_common()]
            self._say(f"Counted as failed: {first_few(causes)}.")
        if put_back := Counter(name for run in ledger.runs for name in run.put_back):
            names = [f"{name} in {counted(count, 'run')}" for name, count in put_back.most_common()]
            self._say(
                f"Put back before the check: {first_few(names)}. If a task is to change such a file, set `protect`."
            )
