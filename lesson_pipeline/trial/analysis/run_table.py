"""Some runs of a ledger as arrays, with a coin for each text of each lesson."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain

import numpy as np

from lesson_pipeline.core.metrics import REWARD
from lesson_pipeline.stats.by_task import ALONE, Flips
from lesson_pipeline.stats.estimate import Flags, Floats, Integers
from lesson_pipeline.trial.design import Design
from lesson_pipeline.trial.ledger.entries import RATE, ScoredRun
from lesson_pipeline.trial.subject import TriedLesson

Text = tuple[str, str]
"""A lesson and a version."""


class RunTable:
    """`lessons` are those to be judged. One that has no version is judged on the last one that the runs name."""

    def __init__(self, runs: Sequence[ScoredRun], lessons: Sequence[TriedLesson], design: Design) -> None:
        self.runs, self.lessons, self.design = runs, lessons, design
        names = [run.draw.task for run in runs]
        self.tasks = list(dict.fromkeys(chain((task.id for task in design.subject.tasks), names)))
        places = {name: place for place, name in enumerate(self.tasks)}
        self.task: Integers = np.array([places[name] for name in names], dtype=np.int64)
        self._today = {lesson.lesson: lesson.version for lesson in lessons}
        self._coins: dict[Text, int] = {}
        self._last_versions: dict[str, str] = {}
        self.flips = self._read_flips()
        last = self._last_versions
        today = [self._text(name, version or last.get(name, "")) for name, version in self._today.items()]
        self.current: Integers = np.array([self._coin(text) for text in today], dtype=np.int64)
        """The coin of each of `lessons`."""
        self.texts = list(self._coins)
        """What each coin stands for, in the order in which they were first flipped."""
        self.flips = replace(self.flips, shape=(len(self.texts), len(self.tasks)))

    def values(self, metric: str) -> Floats:
        """One for each run; NaN where it is missing."""
        return np.array([run.scores.get(metric, np.nan) for run in self.runs], dtype=np.float64)

    @cached_property
    def metrics(self) -> list[str]:
        return [REWARD, *sorted(set(chain.from_iterable(run.scores for run in self.runs)) - {REWARD})]

    @cached_property
    def partner(self) -> Integers:
        """For the first run of a pair, the second. For the second, or one whose other half is missing, itself."""
        partner = np.full(len(self.runs), ALONE)
        first: dict[tuple[int | None, int], int] = {}
        for place, run in enumerate(self.runs):
            if run.draw.pair is not None:
                partner[place] = partner[first.setdefault((run.draw.proof, run.draw.pair), place)] = place
        return partner

    @cached_property
    def favour(self) -> Floats:
        """For each run, how much likelier its task was to be chosen than in an even draw."""
        even = 1 / max(len(self.tasks), 1)
        return np.array([(run.draw.share or even) / even for run in self.runs], dtype=np.float64)

    @cached_property
    def lacking(self) -> Flags:
        """By coin and task: the task's older tree lacks a path that the lesson names."""
        grid = np.zeros(self.flips.shape, dtype=bool)
        coins = dict(zip(self._today, self.current, strict=True))
        for place, task in enumerate(self.design.subject.tasks):
            grid[[coins[name] for name, paths in task.lacks.items() if paths and name in coins], place] = True
        return grid

    def _read_flips(self) -> Flips:
        coins: list[list[int]] = []
        known: tuple[tuple[str, ...], Mapping[str, str]] | None = None
        for run in self.runs:
            names = (tuple(run.draw.coins), run.versions)
            if names != known:  # Nearly every run has the same texts as the one before it.
                known, own = names, [self._coin(self._text(name, run.versions.get(name, ""))) for name in names[0]]
                self._last_versions.update(run.versions)
            coins.append(own)
        place = np.repeat(np.arange(len(coins)), [len(own) for own in coins])
        coin = np.fromiter(chain.from_iterable(coins), np.int64, len(place))
        kept = np.fromiter(chain.from_iterable(run.draw.coins.values() for run in self.runs), bool, len(place))
        rate = np.full(len(place), RATE)
        if any(run.rates for run in self.runs):
            rate = np.array([(run.rates or {}).get(name, RATE) for run in self.runs for name in run.draw.coins])
        return Flips(place, coin, self.task[place], kept, 1 - rate, (0, 0)).where((rate > 0) & (rate < 1))

    def _coin(self, text: Text) -> int:
        return self._coins.setdefault(text, len(self._coins))

    def _text(self, lesson: str, version: str) -> Text:
        """Versions that the settings call the same are one text. A run that names no version had today's."""
        version = version or self._today.get(lesson, "")
        groups = self.design.settings.lessons.same_versions.get(lesson, ())
        return lesson, next((group[0] for group in groups if version in group), version)
