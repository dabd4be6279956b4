"""What a report is made from: a result, its subject, and where and how the trial was run."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from lesson_pipeline.core.metrics import REWARD, Metric
from lesson_pipeline.trial.analysis.result import Held, Result
from lesson_pipeline.trial.subject import Subject


@dataclass(frozen=True)
class About:
    """Where a trial is, and the commands that go on with it."""

    source: Path
    out: Path
    command: tuple[str, ...] | None
    """The user's trial command without `--runs` and `--slim`. None for a trial that another program logged."""
    apply: tuple[str, ...]
    patch: Path | None = None
    """The file of the proved cut."""
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Report:
    """All that the words are taken from."""

    result: Result
    subject: Subject
    about: About

    @property
    def reward(self) -> Metric:
        return self.result.metrics.get(REWARD, Metric(REWARD))

    @property
    def main_metric(self) -> Metric:
        return self.result.metrics.get(self.result.main_metric, self.reward)

    @cached_property
    def prompts(self) -> dict[str, str]:
        return {each.task.id: each.task.prompt for each in self.result.tasks}

    @cached_property
    def held(self) -> dict[str, Held]:
        return {each.lesson: each for each in self.result.slim.held} if self.result.slim else {}

    @property
    def cut(self) -> tuple[str, ...]:
        return self.result.slim.cut if self.result.slim else ()
