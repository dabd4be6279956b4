"""Which task each run does, and which lessons it gets.

A round is written down before any of its runs starts, and a run's coins follow from its seed and its number. So a run
that met an outage or was cut off comes back with the same coins. Drawing new ones would lose the slow runs, which may
be slow because of their lessons.
"""

import random
import secrets
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from lesson_pipeline.catalog.ids import COMPARISON
from lesson_pipeline.harness.log_files import Row
from lesson_pipeline.stats.allocation import share_runs
from lesson_pipeline.trial.lessons.setups import Coin
from lesson_pipeline.trial.record import Record
from lesson_pipeline.trial.tasks.trial_file import Task, TrialFile

RATE = 0.5


class Run(NamedTuple):
    number: int
    task: Task
    seed: int

    def withholds(self, lesson: str) -> bool:
        return random.Random(f"{self.seed} {self.number} {lesson}").random() < RATE


def task_names(file: TrialFile, rows: Sequence[Row]) -> dict[str, str]:
    """What the rows call each task: its id, and once it has changed, its id and its version."""
    first_versions = {row.get("task"): row.get("task_version") for row in reversed(rows)}
    versions = {task.id: file.version_of(task) for task in file.tasks}
    return {name: name if first_versions.get(name, now) == now else f"{name}@{now}" for name, now in versions.items()}


def runs_that_count(rows: Sequence[Row], coins: Sequence[Coin]) -> list[Row]:
    """Towards `--runs` and `--budget`: all, but in a comparison only those since either set-up last changed."""
    if coins[0].path != COMPARISON:
        return list(rows)

    def is_current(row: Row) -> bool:
        return all(entry["version"] == coins[0].version for entry in row["lessons"] + row["withheld"])

    return list(takewhile(is_current, reversed(rows)))[::-1]


def coming_runs(record: Record, file: TrialFile, seed: int | None, scale: tuple[float, float]) -> Iterator[Run]:
    """Without end: first those that were drawn and have no score. A round is drawn when its first run is wanted."""
    tasks, names = {task.id: task for task in file.tasks}, task_names(file, record.runs)
    rounds = [note for note in record.notes if "tasks" in note]
    if seed is None:
        seed = rounds[-1]["seed"] if rounds else secrets.randbits(32)
    drawn = [
        Run(note["first_run"] + place, tasks[name], note["seed"])
        for note in rounds
        for place, name in enumerate(note["tasks"])
        if name in tasks
    ]
    scored = {row["run"] for row in record.runs}
    number = max([1, *(one + 1 for one in scored), *(note["first_run"] + len(note["tasks"]) for note in rounds)])
    yield from [run for run in drawn if run.number not in scored]
    while True:
        scored = {row["run"] for row in record.runs}
        drawn = [run for run in drawn if run.number not in scored]
        totals = _totals(record.runs, [names[run.task.id] for run in drawn], list(names.values()), scale)
        chance = random.Random(f"{seed} {number}")
        counts = share_runs(totals[:, 0], totals[:, 1], totals[:, 2], chance.random())
        order = [name for name, count in zip(tasks, counts, strict=True) for _ in range(count)]
        chance.shuffle(order)
        record.add_note({"first_run": number, "seed": seed, "tasks": order})
        runs = [Run(number + place, tasks[name], seed) for place, name in enumerate(order)]
        drawn, number = drawn + runs, number + len(runs)
        yield from runs


def _totals(rows: Sequence[Row], under_way: list[str], names: list[str], scale: tuple[float, float]) -> np.ndarray:
    """For each task: its runs, and the sums of its rewards and their squares.

    No job waits for the end of a round. A run that is under way counts as half a pass and half a fail.
    """
    totals = {name: np.array([1, 0.5, 0.5]) * under_way.count(name) for name in names}
    for row in rows:
        if row["task"] in totals:
            reward = (row["reward"] - scale[0]) / (scale[1] - scale[0])
            totals[row["task"]] += (1, reward, reward**2)
    return np.array(list(totals.values()))
