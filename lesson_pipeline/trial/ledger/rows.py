"""A run as a line of `sessions/runs.jsonl`, which is a session row with a few more keys."""

import re
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from typing import Any

from msgspec import Struct

from lesson_pipeline.core.metrics import REWARD, Metric
from lesson_pipeline.trial.ledger.entries import RATE, Draw, Footprint, ScoredRun, Stage

_OF_DESIGN = tuple(key for key in Draw.__struct_fields__ if key not in ("number", "task", "coins"))


class Coin(Struct, frozen=True):
    """As a session row lists a lesson."""

    path: str
    version: str
    tokens: int | None = None


class RunRow(Struct, frozen=True, kw_only=True, omit_defaults=True):
    session_id: str
    timestamp: datetime
    """Its start. Its end could depend on its coins."""
    run: int
    task: str
    task_version: str
    reward: float
    reward_scale: tuple[float, float] | None = None
    grades: dict[str, float | bool]
    cause: str | None = None
    seconds: float
    harness: str | None = None
    model: str | None = None
    host: str | None = None
    transcript_path: str
    """From the trial's folder."""
    epsilon: float
    lessons: tuple[Coin, ...]
    withheld: tuple[Coin, ...]
    stage: Stage = "screen"
    share: float | None = None
    proof: int | None = None
    pair: int | None = None
    horizon: int | None = None
    footprint: Footprint | None = None
    put_back: tuple[str, ...] = ()

    @property
    def task_id(self) -> str:
        """The first format named a task that had changed `ID@VERSION`."""
        return self.task.removesuffix(f"@{self.task_version}")

    @property
    def versions(self) -> dict[str, str]:
        return {coin.path: coin.version for coin in (*self.lessons, *self.withheld)}

    @property
    def draw(self) -> Draw:
        coins = {coin.path: True for coin in self.lessons} | {coin.path: False for coin in self.withheld}
        return Draw(number=self.run, task=self.task_id, coins=coins, **{key: getattr(self, key) for key in _OF_DESIGN})

    def scored(self, metric: Callable[[str], Metric]) -> ScoredRun:
        low, high = self.reward_scale or metric(REWARD).scale
        grades = {name.strip().lower(): score_of(metric(name), value) for name, value in self.grades.items()}
        scores = {name: score for name, score in grades.items() if score is not None}
        return ScoredRun(
            draw=self.draw,
            started=self.timestamp,
            scores=scores | {REWARD: (self.reward - low) / (high - low)},
            versions=self.versions,
            footprint=self.footprint,
            put_back=self.put_back,
            cause=self.cause,
            seconds=self.seconds,
            model=self.model,
        )


def score_of(metric: Metric, value: float | bool) -> float | None:
    """A score on 0 to 1, where true is the top of any scale, or an amount. Null for a value that is off its scale."""
    if metric.kind == "amount" or isinstance(value, bool):
        return float(value) if value >= 0 else None
    low, high = metric.scale
    return (value - low) / (high - low) if low <= value <= high else None


def spans_in(text: str, spans: Iterable[str]) -> list[str]:
    """Those that are in the text, other than as a part of a longer word."""
    return [span for span in spans if span in text and re.search(rf"(?<!\w){re.escape(span)}(?!\w)", text)]


def keys_of_draw(draw: Draw, coins: Mapping[str, Coin]) -> dict[str, Any]:
    """The keys of a `RunRow` that say how it was drawn."""
    return {
        "session_id": f"run-{draw.number:05}",
        "run": draw.number,
        "task": draw.task,
        "epsilon": RATE,
        "lessons": tuple(coins[lesson] for lesson, is_kept in draw.coins.items() if is_kept),
        "withheld": tuple(coins[lesson] for lesson, is_kept in draw.coins.items() if not is_kept),
        **{key: getattr(draw, key) for key in _OF_DESIGN},
    }
