"""Simulated suites of tasks with a planted truth, and a loop that drives the product's own planning through them."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

import numpy as np

from lesson_pipeline.catalog.ids import COMPARISON
from lesson_pipeline.core.metrics import REWARD
from lesson_pipeline.stats.estimate import Flags, Floats
from lesson_pipeline.trial.design import Design
from lesson_pipeline.trial.designs.planning import next_round
from lesson_pipeline.trial.ledger.entries import Draw, Footprint, Ledger, ScoredRun
from lesson_pipeline.trial.subject import Edit, Subject, TriedLesson, TriedTask

N_TASKS, N_LESSONS = 30, 20
_START = datetime(2025, 1, 6, tzinfo=UTC)
_GRADED_PRECISION = 4.0
"""A graded reward is a beta variable with a fifth of the variance of a pass or a fail."""

Conduct = Callable[[Flags, int, np.random.Generator], Footprint]
"""What the agent does, given the lessons that it has and its task."""


@dataclass(frozen=True)
class World:
    """Each task's mean reward with no lesson, and what the lessons add to it."""

    base: Floats
    effects: Floats
    """Lessons by tasks."""
    lessons: tuple[TriedLesson, ...]
    joint: Mapping[tuple[int, int], Floats] = field(default_factory=dict)
    """What two lessons add to each task when both are there, beyond their own effects."""
    is_graded: bool = False
    flipped: float = 0.0
    """The share of results that are turned round."""
    drift: float = 0.0
    """How far all rewards sink and recover, every 300 runs, as a share of themselves."""
    conduct: Conduct | None = None

    @property
    def subject(self) -> Subject:
        tasks = tuple(TriedTask(id=f"task-{index:02}") for index in range(len(self.base)))
        if self.lessons[0].lesson == COMPARISON:
            return Subject(tasks=tasks, edit=Edit(title="An edit", version="1"))
        return Subject(tasks=tasks, lessons=self.lessons)

    def means(self, kept: Flags) -> Floats:
        """Of each task, for one set-up or for each row of several."""
        means = self.base + kept @ self.effects
        for (one, other), more in self.joint.items():
            means = means + (kept[..., one] & kept[..., other])[..., None] * more
        return self.flipped + (1 - 2 * self.flipped) * means.clip(0, 1)

    def level(self, number: Floats) -> Floats:
        """What drift leaves of the rewards of the runs with these numbers."""
        return 1 - self.drift * np.sin(np.pi * number / 300) ** 2

    def score(self, draws: list[Draw], random: np.random.Generator) -> list[ScoredRun]:
        names = [lesson.lesson for lesson in self.lessons]
        kept = np.array([[draw.coins.get(name, True) for name in names] for draw in draws])
        task = [int(draw.task.removeprefix("task-")) for draw in draws]
        mean = self.means(kept)[range(len(draws)), task] * self.level(np.array([draw.number for draw in draws]))
        if self.is_graded:
            rewards = random.beta(*(_GRADED_PRECISION * np.array([mean, 1 - mean]) + 1e-9))
        else:
            rewards = 1.0 * (random.random(len(draws)) < mean)
        versions = dict.fromkeys(names, "1")
        return [
            ScoredRun(
                draw=draw,
                started=_START + timedelta(seconds=draw.number),
                scores={REWARD: reward},
                versions=versions,
                footprint=self.conduct(has, place, random) if self.conduct else Footprint(),
            )
            for draw, reward, has, place in zip(draws, rewards.tolist(), kept, task, strict=True)
        ]


class Habits:
    """An agent that runs each of 150 programs in some share of its runs, and one more for each convention.

    A convention is a lesson, the shares of runs without it and with it, and the number of tasks to which it applies.
    """

    def __init__(self, seed: int, conventions: Mapping[int, tuple[float, float, int]]) -> None:
        self._conventions, random = conventions, np.random.default_rng([seed, 9])
        self._shares, self._rank = random.beta(0.5, 4, 150), random.permutation(N_TASKS)

    def __call__(self, kept: Flags, task: int, random: np.random.Generator) -> Footprint:
        commands = [f"habit-{index}" for index in np.flatnonzero(random.random(150) < self._shares)]
        for lesson, (without, with_it, n_tasks) in self._conventions.items():
            if random.random() < (with_it if kept[lesson] and self._rank[task] < n_tasks else without):
                commands.append(f"tool-{lesson}")
        return Footprint(commands=tuple(commands))


def rules(n: int) -> tuple[TriedLesson, ...]:
    return tuple(TriedLesson(lesson=f"rule-{index:02}", version="1", tokens=100) for index in range(n))


def suite(seed: int, n_real: int, n_lessons: int = N_LESSONS, *, is_graded: bool = False) -> World:
    """A third of the tasks nearly always fail, and a third nearly always pass.

    Each real lesson moves three tasks of its own by 30 to 60 points. The fourth hurts, and the others help.
    """
    random = np.random.default_rng([seed, 5])
    base = np.choose(np.arange(N_TASKS) % 3, [0.03, 0.97, random.uniform(0.2, 0.8, N_TASKS)])
    effects = np.zeros((n_lessons, N_TASKS))
    for lesson, tasks in enumerate(random.permutation(N_TASKS)[: 3 * n_real].reshape(n_real, 3)):
        size = random.uniform(0.3, 0.6, 3)
        low = random.uniform(0, 1 - size)
        base[tasks], effects[lesson, tasks] = (low + size, -size) if lesson == 3 else (low, size)
    return World(base, effects, rules(n_lessons), is_graded=is_graded)


def edit(seed: int, *, breaks: bool, is_graded: bool = False) -> World:
    """An edit that changes nothing, or that takes away a lesson which helped on three tasks."""
    world = suite(seed, int(breaks), 1)
    coin = TriedLesson(lesson=COMPARISON, version="1")
    return World(world.base + world.effects[0], -world.effects, (coin,), is_graded=is_graded)


def play(world: World, design: Design, n_runs: int, seed: int, ledger: Ledger | None = None) -> Iterator[Ledger]:
    """The ledger after each round."""
    ledger = ledger or Ledger()
    random = np.random.default_rng([seed, 6, ledger.next_number])
    while (coming := next_round(ledger, design, n_runs, seed)).draws:
        ledger = Ledger(
            runs=[*ledger.runs, *world.score(list(coming.draws), random)],
            proofs=[*ledger.proofs, *filter(None, [coming.proof])],
            next_number=coming.draws[-1].number + 1,
        )
        yield ledger


def finish(world: World, design: Design, n_runs: int, seed: int, ledger: Ledger | None = None) -> Ledger:
    """The ledger at the end."""
    return [ledger or Ledger(), *play(world, design, n_runs, seed, ledger)][-1]
