"""Doing the runs that a trial still lacks: several at once, within its budget, and again after an outage."""

import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from pathlib import Path
from threading import Event
from typing import NamedTuple, TypeVar

from lesson_pipeline.core.errors import PipelineError, UsageError
from lesson_pipeline.core.wording import counted, first_few
from lesson_pipeline.harness.log_files import Row
from lesson_pipeline.trial.lessons.setups import Arms
from lesson_pipeline.trial.record import Record
from lesson_pipeline.trial.running.attempt import AGENT_OUTPUT, Result, Runner
from lesson_pipeline.trial.running.scratch import NoScoreError, StoppedError
from lesson_pipeline.trial.running.spending import Spending, dollars, duration
from lesson_pipeline.trial.schedule import RATE, Run, coming_runs, runs_that_count, task_names
from lesson_pipeline.trial.tasks.trial_file import Task, TrialFile

PAUSE_SECONDS = (0.0, 1.0, 5.0)
"""Before each attempt at a run. After the last of them, the trial stops."""
_PROGRESS_SECONDS = 10.0
_WAKING_SECONDS = 0.1
T = TypeVar("T")


class Limits(NamedTuple):
    runs: int
    budget: float | None = None
    jobs: int = 1


def rehearse(runner: Runner, tasks: Sequence[Task], arms: Arms, record: Record, jobs: int) -> list[str]:
    """Try each task's `setup` and `check` with no agent. Returns the ids of those that pass all the same."""

    def passes(place: int, task: Task) -> bool:
        for pause in PAUSE_SECONDS:
            _pause(runner.stopping, pause)
            output = record.output_of(f"without-agent-{place}")
            try:
                return runner.rehearse(task, arms.files(()), output)
            except NoScoreError as error:
                cause = str(error)
        raise PipelineError(f"The task {task.id} cannot run, so no agent was started: {cause}\nSee {output}.")

    with _workers(jobs, runner.stopping) as pool:
        futures = {task.id: pool.submit(passes, place, task) for place, task in enumerate(tasks, 1)}
        return [name for name, future in futures.items() if _first_finished([future]).pop().result()]


class Running:
    """The workers only run the agent. All that is decided or written down happens in the thread that calls `finish`."""

    def __init__(
        self, runner: Runner, file: TrialFile, arms: Arms, record: Record, limits: Limits, say: Callable[[str], None]
    ) -> None:
        self._runner, self._file, self._arms, self._record = runner, file, arms, record
        self._limits, self._say = limits, say
        self._coins, self._names = arms.coins, task_names(file, record.runs)
        self._runs = runs_that_count(record.runs, self._coins)
        self._spending = Spending(self._runs, [note for note in record.notes if "cause" in note])
        self._under_way: dict[Future[tuple[Result, Path]], Run] = {}
        self._attempts: Counter[int] = Counter()
        self._warnings: set[str] = set()
        self._failure: PipelineError | None = None
        self._earlier_runs, self._shown_at = len(self._runs), 0.0

    def finish(self, seed: int | None) -> None:
        coming = coming_runs(self._record, self._file, seed, self._runner.scale)
        waiting: list[Run] = []
        with _workers(self._limits.jobs, self._runner.stopping) as pool:
            while True:
                while self._has_room():
                    waiting = waiting or [next(coming)]
                    if not self._can_afford(waiting[0]):
                        break
                    run = waiting.pop(0)
                    self._under_way[pool.submit(self._attempt, run, self._attempts[run.number])] = run
                if not self._under_way:
                    break
                for future in _first_finished(self._under_way):
                    run = self._under_way.pop(future)
                    if not self._write_down(run, *future.result()):
                        waiting.insert(0, run)
                self._show_progress()
        if self._failure:
            raise self._failure
        if len(self._runs) < self._limits.runs:
            spent = f"{counted(len(self._runs), 'run')} and {dollars(self._spending.so_far())}"
            self._say(f"Stopped at {spent}, because another run would probably pass the budget.")
        if limited := Counter(row["cause"] for row in self._runs if "cause" in row):
            causes = [f"{cause} in {counted(count, 'run')}" for cause, count in limited.most_common()]
            self._say(f"Counted as failed: {first_few(causes)}.")

    def _has_room(self) -> bool:
        flying = len(self._under_way)
        return not self._failure and flying < self._limits.jobs and len(self._runs) + flying < self._limits.runs

    def _can_afford(self, run: Run) -> bool:
        """Runs go one at a time until one has told its cost."""
        if self._limits.budget is None:
            return True
        if not self._spending.is_known:
            if len(self._runs) - self._earlier_runs >= len(PAUSE_SECONDS):
                self._failure = UsageError("--budget cannot be kept, since the runs tell no cost. Use --runs alone.")
            return not (self._under_way or self._failure) and self._spending.so_far() < self._limits.budget
        tasks = (self._names[one.task.id] for one in (*self._under_way.values(), run))
        return round(self._spending.so_far() + sum(map(self._spending.expected, tasks)), 9) <= self._limits.budget

    def _attempt(self, run: Run, earlier_attempts: int) -> tuple[Result, Path]:
        _pause(self._runner.stopping, PAUSE_SECONDS[earlier_attempts])
        output = self._record.output_of(f"{run.number:05}")
        withheld = {coin.path for coin in self._coins if run.withholds(coin.path)}
        return self._runner.run(run.task, self._arms.files(withheld), output), output

    def _write_down(self, run: Run, result: Result, output: Path) -> bool:
        """Whether the run has a score."""
        if result.warning and result.warning not in self._warnings:
            self._warnings.add(result.warning)
            self._say(f"Warning: In run {run.number}, {result.warning}.")
        if result.reward is not None:
            row = self._row(run, result, output)
            self._record.add_run(row)
            self._runs.append(row)
            return True
        note = {"run": run.number, "cause": result.cause, "grades": result.grades}
        self._record.add_note(note)
        self._spending = Spending(self._runs, [*self._spending.unscored, note])
        self._attempts[run.number] += 1
        if self._attempts[run.number] < len(PAUSE_SECONDS):
            self._say(f"Run {run.number} ({run.task.id}) has no score, and will be repeated: {result.cause}")
        else:
            self._failure = self._failure or PipelineError(
                f"Run {run.number} ({run.task.id}) got no score {len(PAUSE_SECONDS)} times in a row: {result.cause}\n"
                f"Its output is in {output}. The finished runs are kept, and the same command continues the trial."
            )
        return False

    def _row(self, run: Run, result: Result, output: Path) -> Row:
        row = {
            "session_id": f"run-{run.number:05}",
            "timestamp": result.started.isoformat(),  # Its end could depend on its coins.
            "run": run.number,
            "task": self._names[run.task.id],
            "task_version": self._file.version_of(run.task),
            "reward": result.reward,
            "grades": result.grades,
            "cause": result.cause,
            "seconds": round(result.seconds, 3),
            "harness": self._file.trial.agent,
            "model": result.model,
            "transcript_path": str(output / AGENT_OUTPUT),
            "epsilon": RATE,
            "lessons": [coin._asdict() for coin in self._coins if not run.withholds(coin.path)],
            "withheld": [coin._asdict() for coin in self._coins if run.withholds(coin.path)],
        }
        return {key: value for key, value in row.items() if value is not None}

    def _show_progress(self) -> None:
        now, done, left = time.monotonic(), len(self._runs), self._limits.runs - len(self._runs)
        if done == self._earlier_runs or (left and now - self._shown_at < _PROGRESS_SECONDS):
            return
        self._shown_at, parts = now, [f"{done:,} of {counted(self._limits.runs, 'run')}"]
        if self._spending.is_known:
            parts.append(f"{dollars(self._spending.so_far())} so far")
        if left:
            seconds = sum(row["seconds"] for row in self._runs) / done * left / min(self._limits.jobs, left)
            parts.append(f"about {duration(seconds)} left")
        self._say(", ".join(parts))


@contextmanager
def _workers(jobs: int, stopping: Event) -> Iterator[ThreadPoolExecutor]:
    """On Ctrl-C or an error, each worker ends its run's processes before this returns."""
    with ThreadPoolExecutor(jobs) as pool:
        try:
            yield pool
        except BaseException:
            stopping.set()
            raise


def _first_finished(futures: Collection[Future[T]]) -> set[Future[T]]:
    """In short waits. Ctrl-C does not end a long one if another thread gets it, or once polars has been imported."""
    while not (finished := wait(futures, _WAKING_SECONDS, FIRST_COMPLETED).done):
        pass
    return finished


def _pause(stopping: Event, seconds: float) -> None:
    if stopping.wait(seconds):
        raise StoppedError
