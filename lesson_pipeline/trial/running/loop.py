"""Doing the runs that a trial still lacks: several at once, within its budget, and again after a setback."""

import secrets
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace as replace_fields

from lesson_pipeline.core.errors import PipelineError, UsageError
from lesson_pipeline.core.wording import counted
from lesson_pipeline.trial.design import Design
from lesson_pipeline.trial.designs.planning import next_round, runs_used, still_wanted
from lesson_pipeline.trial.ledger.entries import Draw, Ledger
from lesson_pipeline.trial.ledger.record import Note, Record
from lesson_pipeline.trial.running import setbacks
from lesson_pipeline.trial.running.alarms import Watch
from lesson_pipeline.trial.running.enclosure import WAYS_OUT
from lesson_pipeline.trial.running.orders import Order, Outcome, Pool
from lesson_pipeline.trial.running.progress import Progress
from lesson_pipeline.trial.running.recording import record_loss, record_score
from lesson_pipeline.trial.running.rehearsal import first_finished
from lesson_pipeline.trial.running.spending import Budget, duration

_SLEEP_SECONDS = 0.1
_KEPT = "The finished runs are kept, and the trial goes on when you start it again."


class Limits(NamedTuple):
    runs: int
    budget: float | None = None
    jobs: int | None = None
    """By default one, or as many as a cluster has room for."""


class _Attempt(NamedTuple):
    draw: Draw
    order: Order
    started: float
    """By this machine's monotonic clock."""
    in_question: Outcome | None = None
    """The run's last loss, while another run is done in its place to see whether the agent still works."""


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
        self._under_way: dict[Future[Outcome], _Attempt] = {}
        self._losses = setbacks.Losses({lost.draw.number for lost in ledger.lost}, has_scores=bool(ledger.runs))
        self._watch = Watch(ledger.runs, len(design.subject.tasks))
        self._budget = Budget(record, limits.budget)
        self._progress = Progress(record, design, limits.runs, pool.jobs, say)
        self._failure: Exception | None = None
        """It is raised once the runs under way, which are already paid for, have finished."""

    def finish(self, seed: int) -> None:
        try:
            self._settle_cut_off_runs()
            while self._advance(seed):
                pass
        except KeyboardInterrupt:
            self._keep_finished_runs()
            raise
        finally:
            if alarm := self._watch.alarm:  # Mending its cause may change nothing that we can see.
                self._record.set_aside(alarm.runs, alarm.cause)
        if self._failure or alarm:
            raise self._failure or PipelineError(alarm and alarm.message)
        self._progress.sum_up(is_out_of_money=self._budget.is_used_up)

    def _advance(self, seed: int) -> bool:
        """Start what can start, and wait for a run to finish. False once nothing is left to wait for."""
        is_halted = bool(self._failure or self._watch.alarm)
        is_paused = not is_halted and time.monotonic() < self._losses.resume_at
        while not (is_halted or is_paused) and (draw := self._next_draw(seed)):
            order = replace(self._order_for(draw), key=f"{secrets.token_hex(8)}-{self._design.subject.version}")
            self._record.add_start(draw.number, str(order.key))
            self._under_way[self._pool.submit(order)] = _Attempt(draw, order, time.monotonic())
        if not self._under_way:
            time.sleep(_SLEEP_SECONDS * is_paused)
            return is_paused
        for future in first_finished(self._under_way, only_once=is_paused):
            attempt = self._under_way.pop(future)
            if isinstance(error := future.exception(), Exception):
                self._failure = self._failure or error
            else:
                self._take(attempt, future.result())
        self._progress.show()
        return True

    def _next_draw(self, seed: int) -> Draw | None:
        """After a usage limit, and until a run has told its cost, runs go one at a time."""
        is_careful = self._losses.limited_since is not None or self._budget.awaits_a_cost
        if len(self._under_way) >= (1 if is_careful else self._pool.jobs):
            return None
        ledger = self._record.ledger()
        used = runs_used(ledger, self._design)
        if used + len(self._under_way) >= self._limits.runs:
            return None
        waiting = self._waiting(ledger)
        if all(draw.number in self._losses.resting for draw in waiting):
            planned = next_round(ledger, self._design, self._budget.runs_to_plan(used, self._limits.runs), seed)
            if planned.draws or planned.proof:
                self._record.add_round(planned.draws, planned.proof, seed)
                waiting = self._waiting(self._record.ledger())
            if planned.note:
                self._progress.say_once(planned.note)
        draw = min(waiting, key=lambda one: one.number in self._losses.resting, default=None)
        tasks = [attempt.draw.task for attempt in self._under_way.values()]
        return draw if draw and self._budget.allows([draw.task, *tasks]) else None

    def _waiting(self, ledger: Ledger) -> list[Draw]:
        started = {attempt.draw.number for attempt in self._under_way.values()}
        return [draw for draw in still_wanted(ledger, self._design) if draw.number not in started]

    def _take(self, attempt: _Attempt, outcome: Outcome) -> None:
        now, response, latest = time.monotonic(), None, outcome
        if attempt.in_question:
            self._record.add_loss(Note(grades=outcome.grades, cause="a test of the agent"))
            response = self._losses.lost(None, outcome.loss, attempt.started, now) if outcome.loss else "fail"
            outcome = attempt.in_question
        elif outcome.loss:
            response = self._losses.lost(attempt.draw.number, outcome.loss, attempt.started, now)
        if response == "test" and self._test_agent(attempt._replace(started=now, in_question=outcome)):
            return
        if response == "fail":
            outcome.cause = setbacks.CAUSE_OF_FAILURE[str(outcome.loss)]
            outcome.loss, outcome.reward = None, attempt.order.project.scale[0]
        output = self._record.folder.keep_output(f"{attempt.draw.number:05}", outcome.outputs)
        self._progress.warn(attempt.draw, outcome)
        if response and outcome.loss:
            self._announce(response, attempt.draw, latest, output)
        else:
            self._require_same_model(attempt.draw, outcome)
        if outcome.loss:
            record_loss(self._record, attempt.draw, outcome)
            return
        row = record_score(self._record, attempt.draw, attempt.order.project, outcome, output)
        self._losses.scored(attempt.started, now)
        self._watch.add(row.scored(self._design.settings.metric), attempt.started, outcome, output)

    def _test_agent(self, attempt: _Attempt) -> bool:
        """Start a run again that has worked, if there is one. Only its cost will be kept."""
        worked = [run.draw for run in self._record.ledger().runs if not run.cause]
        if self._failure or not worked:
            return False
        self._say("Doing a finished run again, to see whether the agent still works.")
        coins = {lesson: is_kept for lesson, is_kept in worked[-1].coins.items() if lesson in self._record.coins}
        self._under_way[self._pool.submit(self._order_for(replace_fields(worked[-1], coins=coins)))] = attempt
        return True

    def _announce(self, response: setbacks.Response, draw: Draw, outcome: Outcome, output: Path) -> None:
        name = f"Run {draw.number} ({draw.task})"
        if response == "pause":
            pause = duration(self._losses.resume_at - time.monotonic())
            self._say(f"A usage limit: {outcome.cause}\nAll jobs pause for {pause}.")
        elif response == "repeat":
            self._say(f"{name} has no score, and will be repeated with the same coins: {outcome.cause}")
        else:
            advice = {
                "crash": " If that is the agent's own failure, have it exit with 124.",
                "limit": f" The limit has not lifted in {duration(setbacks.LONGEST_LIMIT)}.",
            }.get(str(outcome.loss), "")
            self._failure = self._failure or PipelineError(
                f"Attempts keep getting no score. {name}: {outcome.cause}\n"
                f"Its output is in {output}.{advice} {_KEPT}\n{WAYS_OUT}."
            )

    def _require_same_model(self, draw: Draw, outcome: Outcome) -> None:
        if (model := self._record.model) and outcome.model not in (None, model):
            outcome.loss, outcome.cause = "other_model", f"the model has changed from {model} to {outcome.model}"
            self._failure = self._failure or UsageError(
                f"Run {draw.number} ({draw.task}) shows that {outcome.cause}, and runs of two models are never pooled. "
                "Add --restart to start again with the new one, which keeps the earlier runs on disk. "
                f"With {model}, the trial goes on."
            )

    def _keep_finished_runs(self) -> None:
        """On Ctrl-C, those that have their score and were waiting to be written down."""
        for future, attempt in list(self._under_way.items()):
            if future.done() and not (future.exception() or future.result().loss):
                self._take(attempt, future.result())

    def _settle_cut_off_runs(self) -> None:
        """Those that were under way when an earlier command was stopped. A worker may still have their outcomes."""
        unscored, n_lost = {draw.number: draw for draw in self._record.ledger().unscored}, 0
        for number, key in self._record.cut_off().items():
            is_same = number in unscored and key.endswith(self._design.subject.version)
            if is_same and (outcome := self._pool.left_behind(key)):
                self._take(_Attempt(unscored[number], self._order_for(unscored[number]), time.monotonic()), outcome)
            else:
                self._record.add_loss(Note(run=number, kind="worker", cause="the trial was stopped while it ran"))
                n_lost += 1
        if n_lost:
            self._say(f"The last command cut off {counted(n_lost, 'run')}. Each is done again, with the same coins.")
