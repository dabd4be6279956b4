"""Trying tasks with no agent: each as it is given, and with its solution."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import replace
from typing import NamedTuple, TypeVar

from lesson_pipeline.trial.running.orders import Order, Outcome, Pool, Solution
from lesson_pipeline.trial.running.setbacks import ATTEMPTS
from lesson_pipeline.trial.trial_file import Task

_NOT_FOUND = 127
_MISSING_PROGRAM = re.compile(r": ([^:/]+): (?:command )?not found$")
_WAKING_SECONDS = 0.1
T = TypeVar("T")


class Rehearsed(NamedTuple):
    task: Task
    as_given: Outcome
    solved: Outcome | None

    @property
    def problem(self) -> str | None:
        """Why no agent should be paid to try it."""
        if self.as_given.loss:
            return self.as_given.cause
        if self.as_given.check_status == _NOT_FOUND and (missing := _MISSING_PROGRAM.search(self.as_given.check or "")):
            return f"its `check` needs the program {missing[1]}, which is not on PATH"
        if self.solved and self.solved.check_status != 0:
            return f"it fails with its own solution: {self.solved.cause or f'the check {self.solved.check}'}"
        if self.solved and self.as_given.check_status == 0:
            return "its check passes without its solution"
        return None

    @property
    def warning(self) -> str | None:
        if self.as_given.check_status == 0:
            return f"The check of {self.task.id} passes before the agent has run, so doing nothing passes it."
        if self.as_given.cause and not self.solved:
            return (
                f"The check of {self.task.id} {self.as_given.check} with no agent, so every run may score 0. "
                "Raise `timeout_seconds`, unless the task is to make it quicker."
            )
        return None

    def __str__(self) -> str:
        if not self.task.check:
            return f"{self.task.id}: its grader is not tried, since it may cost money"
        return f"{self.task.id}: the check {self.as_given.check}" + "; it passes with its solution" * bool(self.solved)


def rehearse(
    pool: Pool, tasks: Sequence[Task], order_for: Callable[[Task], Order], solution_of: Callable[[Task], Solution]
) -> Iterator[Rehearsed]:
    """In the tasks' order, with only as many under way as there are jobs."""

    def outcome_of(future: Future[Outcome], order: Order) -> Outcome:
        for _ in range(ATTEMPTS - 1):
            if not first_finished([future]).pop().result().loss:
                break
            future = pool.submit(order)
        return first_finished([future]).pop().result()

    for start in range(0, len(tasks), pool.jobs):
        started = []
        for task in tasks[start : start + pool.jobs]:
            edits, order = (
                [Solution({}), *([solution_of(task)] if task.solution and task.check else ())],
                order_for(task),
            )
            orders = [replace(order, instead_of_agent=edit) for edit in edits]
            started.append((task, [(pool.submit(one), one) for one in orders]))
        for task, attempts in started:
            as_given, *solved = (outcome_of(*attempt) for attempt in attempts)
            yield Rehearsed(task, as_given, next(iter(solved), None))


def first_finished(futures: Collection[Future[T]], *, only_once: bool = False) -> set[Future[T]]:
    """In short waits. Ctrl-C does not end a long one if another thread gets it, or once polars has been imported."""
    while not (finished := wait(futures, _WAKING_SECONDS, FIRST_COMPLETED).done) and not only_once:
        pass
    return finished
