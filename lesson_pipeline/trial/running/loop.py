"""Doing the runs that a trial still lacks: several at once, within its budget, and again after a setback."""

import secrets
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from msgspec.structs import replace as replace_fields

from lesson_pipeline.core.errors import PipelineError, UsageError
from lesson_pipeline.core.metrics import REWARD
from lesson_pipeline.core.wording import counted, first_few
from lesson_pipeline.trial.design import Design
from lesson_pipeline.trial.designs.planning import next_round, runs_used, still_wanted
from lesson_pipeline.trial.ledger.entries import Draw, Ledger, ScoredRun
from lesson_pipeline.trial.ledger.record import Note, Record
from lesson_pipeline.trial.ledger.rows import RunRow, keys_of_draw, score_of
from lesson_pipeline.trial.running import setbacks
from lesson_pipeline.trial.running.attempt import AGENT_OUTPUT
from lesson_pipeline.trial.running.enclosure import WAYS_OUT
from lesson_pipeline.trial.running.orders import Order, Outcome, Pool
from lesson_pipeline.trial.running.rehearsal import first_finished
from lesson_pipeline.trial.running.spending import Spending, dollars, duration

_PROGRESS_SECONDS = 10.0
_SLEEP_SECONDS = 0.1
_MOST_WARNINGS = 10
_KEPT = "The finished runs are kept, and the trial goes on when you start it again."


class Limits(NamedTuple):
    runs: int
    budget: float | None = None
    jobs: int | None = None
    """By default one, or as many as a cluster has room for."""


class Loop:
    """The pool only does runs. All that is decided or written down happens in the thread that calls `finish`."""

    def __init__(
        self,
        pool: Pool,
        order_for: Callable[[Draw], Order],
        design: Design,
        record: Record,
        limits: Limits,
        say: Callable[[str], None],
    ) -> None:
        self._pool, self._order_for, self._design, self._record = pool, order_for, design, record
        self._limits, self._say, ledger = limits, say, record.ledger()
        self._under_way: dict[Future[Outcome], tuple[Draw, Order]] = {}
        self._losses = setbacks.Losses({lost.draw.number for lost in ledger.lost}, has_scores=bool(ledger.runs))
        self._seen = [_as_seen(run) for run in ledger.runs]
        self._warnings: set[str] = set()
        self._failure: PipelineError | None = None
        self._after_failure: Callable[[], None] = lambda: None
        self._earlier_runs, self._shown_at, self._is_out_of_money = len(ledger.runs), 0.0, False

    def finish(self, seed: int) -> None:
        self._settle_cut_off_runs()
        while True:
            is_paused = time.monotonic() < self._losses.resume_at and not self._failure
            while not is_paused and (draw := self._next_draw(seed)):
                order = replace(self._order_for(draw), key=f"{secrets.token_hex(8)}-{self._design.subject.version}")
                self._record.add_start(draw.number, str(order.key))
                self._under_way[self._pool.submit(order)] = draw, order
            if self._under_way:
                for future in first_finished(self._under_way, only_once=is_paused):
                    self._write_down(*self._under_way.pop(future), future.result())
                    self._show_progress()
            elif is_paused:
                time.sleep(_SLEEP_SECONDS)
            else:
                break
        if self._failure:
            self._after_failure()
            raise self._failure
        self._sum_up()

    def _next_draw(self, seed: int) -> Draw | None:
        """After a usage limit, and until a run has told its cost, runs go one at a time."""
        spending = Spending(self._record) if self._limits.budget is not None else None
        is_careful = self._losses.limited_since is not None or (spending and not spending.is_known)
        if self._failure or len(self._under_way) >= (1 if is_careful else self._pool.jobs):
            return None
        ledger = self._record.ledger()
        used = runs_used(ledger, self._design)
        if used + len(self._under_way) >= self._limits.runs:
            return None
        waiting = self._waiting(ledger)
        if all(draw.number in self._losses.resting for draw in waiting):
            planned = next_round(ledger, self._design, self._affordable_runs(used, spending), seed)
            if planned.draws or planned.proof:
                self._record.add_round(planned.draws, planned.proof, seed)
                waiting = self._waiting(self._record.ledger())
            if planned.note and planned.note not in self._warnings:
                self._warnings.add(planned.note)
                self._say(planned.note)
        draw = min(waiting, key=lambda one: one.number in self._losses.resting, default=None)
        return draw if draw and (not spending or self._can_afford(draw, spending)) else None

    def _waiting(self, ledger: Ledger) -> list[Draw]:
        started = {draw.number for draw, _ in self._under_way.values()}
        return [draw for draw in still_wanted(ledger, self._design) if draw.number not in started]

    def _affordable_runs(self, used: int, spending: Spending | None) -> int:
        """The total that the design should plan for."""
        if not (spending and self._limits.budget is not None and spending.expected()):
            return self._limits.runs
        total = used + int(round(max(self._limits.budget - spending.so_far, 0) / spending.expected(), 9))
        self._is_out_of_money = total < self._limits.runs
        return min(total, self._limits.runs)

    def _can_afford(self, draw: Draw, spending: Spending) -> bool:
        if not spending.is_known and len(self._seen) - self._earlier_runs >= setbacks.ATTEMPTS:
            self._failure = UsageError("--budget cannot be kept, since the runs tell no cost. Use --runs alone.")
            return False
        tasks = (draw.task, *(one.task for one, _ in self._under_way.values()))
        total = round(spending.so_far + sum(map(spending.expected, tasks)), 9)
        is_affordable = total <= (self._limits.budget or 0)
        self._is_out_of_money |= not is_affordable
        return is_affordable

    def _write_down(self, draw: Draw, order: Order, outcome: Outcome) -> None:
        output = self._record.folder.keep_output(f"{draw.number:05}", outcome.outputs)
        name, model = f"Run {draw.number} ({draw.task})", self._record.model
        self._warn(draw, outcome)
        if model and outcome.model not in (None, model) and not outcome.loss:
            outcome.loss, outcome.cause = "other_model", f"the model has changed from {model} to {outcome.model}"
            self._failure = self._failure or UsageError(
                f"{name} shows that {outcome.cause}, and runs of two models are never pooled. Add --restart to start "
                f"again with the new one, which keeps the earlier runs on disk. With {model}, the trial goes on."
            )
        elif outcome.loss:
            self._respond(draw, outcome, name, output, order.project.scale[0])
        version = next(task.version for task in self._design.subject.tasks if task.id == draw.task)
        known: dict[str, Any] = {
            "grades": outcome.grades,
            "task_version": version,
            "model": outcome.model,
            "host": outcome.host,
        }
        if outcome.loss:
            cause = str(outcome.cause)
            self._record.add_loss(
                Note(run=draw.number, kind=outcome.loss, cause=cause, started=outcome.started, **known)
            )
            return
        assert outcome.reward is not None
        row = RunRow(
            **keys_of_draw(draw, self._record.coins),
            **known,
            timestamp=outcome.started,
            reward=outcome.reward,
            reward_scale=order.project.scale,
            cause=outcome.cause,
            seconds=round(outcome.seconds, 3),
            harness=order.project.options.agent,
            transcript_path=str((output / AGENT_OUTPUT).relative_to(self._record.folder.path)),
            footprint=outcome.footprint,
            put_back=outcome.put_back,
        )
        self._record.add_run(row)
        self._losses.scored(time.monotonic())
        self._seen.append(_as_seen(row.scored(self._design.settings.metric), outcome.answer))
        if not self._failure:
            self._stop_if_pointless(outcome, output)

    def _respond(self, draw: Draw, outcome: Outcome, name: str, output: Path, worst: float) -> None:
        assert outcome.loss
        now = time.monotonic()
        response = self._losses.lost(draw.number, outcome.loss, now)
        if response == "test":
            response = "fail" if self._agent_still_works() else "stop"
        if response == "fail":
            outcome.loss, outcome.reward = None, worst
            outcome.cause = f"the agent crashed {setbacks.ATTEMPTS} times while other runs worked"
        elif response == "pause":
            self._say(f"A usage limit: {outcome.cause}\nAll jobs pause for {duration(self._losses.resume_at - now)}.")
        elif response == "repeat":
            self._say(f"{name} has no score, and will be repeated with the same coins: {outcome.cause}")
        else:
            advice = {
                "crash": " If that is the agent's own failure, have it exit with 124.",
                "limit": f" The limit has not lifted in {duration(setbacks.LONGEST_LIMIT)}.",
            }.get(outcome.loss, "")
            self._failure = self._failure or PipelineError(
                f"Attempts keep getting no score. {name}: {outcome.cause}\n"
                f"Its output is in {output}.{advice} {_KEPT}\n{WAYS_OUT}."
            )

    def _agent_still_works(self) -> bool:
        """Do a run again that has worked, and keep only its cost."""
        worked = [run.draw for run in self._record.ledger().runs if not run.cause]
        if self._failure or not worked:
            return False
        self._say("Doing a finished run again, to see whether the agent still works.")
        lessons_today = {
            lesson: is_kept for lesson, is_kept in worked[-1].coins.items() if lesson in self._record.coins
        }
        future = self._pool.submit(self._order_for(replace_fields(worked[-1], coins=lessons_today)))
        outcome = first_finished([future]).pop().result()
        self._record.add_loss(Note(grades=outcome.grades, cause="a test of the agent"))
        return not outcome.loss

    def _settle_cut_off_runs(self) -> None:
        """Those that were under way when an earlier command was stopped. A worker may still have their outcomes."""
        unscored, n_lost = {draw.number: draw for draw in self._record.ledger().unscored}, 0
        for number, key in self._record.cut_off().items():
            is_same = number in unscored and key.endswith(self._design.subject.version)
            if is_same and (outcome := self._pool.left_behind(key)):
                self._write_down(unscored[number], self._order_for(unscored[number]), outcome)
            else:
                self._record.add_loss(Note(run=number, kind="worker", cause="the trial was stopped while it ran"))
                n_lost += 1
        if n_lost:
            self._say(f"The last command cut off {counted(n_lost, 'run')}. Each is done again, with the same coins.")

    def _stop_if_pointless(self, last: Outcome, output: Path) -> None:
        """Such runs are set aside, since mending their cause may change nothing that we can see."""
        n_runs, said = len(self._seen), last.cause or f"the check {last.check}"
        if setbacks.nothing_passes(self._seen, len(self._design.subject.tasks)):
            first, cause = 0, "no run passed"
            put_back = f" The agent had changed {first_few(last.put_back)}, which was put back; see `protect`."
            message = f"None of {n_runs} runs has passed. In the last, {said}\n{put_back.strip() * bool(last.put_back)}"
        elif row := setbacks.sudden_empty_failures(self._seen):
            first, cause = n_runs - len(row), "a sudden row of empty failures"
            message = (
                f"The last {len(row)} runs all failed, changed no file and answered {last.answer!r}, unlike those "
                "before them. The agent may have met a limit or lost its login.\n"
            )
        else:
            return
        self._after_failure = lambda: self._record.set_aside(
            [run.number for run in self._seen[first:] if run.is_failure], cause
        )
        self._failure = PipelineError(
            f"{message.rstrip()}\nSee {output}. These failures do not count, and the runs are repeated when you start "
            "the trial again."
        )

    def _warn(self, draw: Draw, outcome: Outcome) -> None:
        metric = self._design.settings.metric
        strays = [name for name, value in outcome.grades.items() if score_of(metric(name), value) is None]
        off_scale = [f"the grade {name} was off its scale. Declare it under [metrics.{name}]" for name in strays]
        for warning in (*outcome.warnings, *off_scale):
            if warning not in self._warnings and len(self._warnings) < _MOST_WARNINGS:
                self._warnings.add(warning)
                self._say(f"Warning: In run {draw.number}, {warning}.")

    def _show_progress(self) -> None:
        if len(self._seen) == self._earlier_runs or time.monotonic() - self._shown_at < _PROGRESS_SECONDS:
            return
        ledger, spending = self._record.ledger(), Spending(self._record)
        done = runs_used(ledger, self._design)
        self._shown_at, parts = time.monotonic(), [f"{done:,} of {counted(self._limits.runs, 'run')}"]
        if spending.is_known:
            parts.append(f"{dollars(spending.so_far)} so far")
        if (left := self._limits.runs - done) > 0:
            seconds = fmean(run.seconds or 0 for run in ledger.runs) * left / min(self._pool.jobs, left)
            parts.append(f"about {duration(seconds)} left")
        self._say(", ".join(parts))

    def _sum_up(self) -> None:
        ledger = self._record.ledger()
        if self._is_out_of_money and (used := runs_used(ledger, self._design)) < self._limits.runs:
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


def _as_seen(run: ScoredRun, answer: str | None = None) -> setbacks.Seen:
    changed_nothing = not run.cause and not (run.footprint and run.footprint.changed)
    return setbacks.Seen(run.draw.number, run.draw.task, not run.scores[REWARD], changed_nothing, answer)
