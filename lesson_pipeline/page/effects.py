"""An estimate as the reader meets it: its size in the metric's own unit, its range, how sure it is, and its bar."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import median
from typing import NamedTuple

from lesson_pipeline.core.metrics import REWARD, Metric
from lesson_pipeline.core.wording import counted
from lesson_pipeline.page.effect_words import effect_words, noun, on_metric, size_of, with_and_without

_MARGIN = 1.1
_STANDINGS = {
    "strong": "Strong evidence",
    "early_sign": "An early sign, which may be chance",
    "faded": "An effect that has not held lately",
    "capped": "An effect that is not there once the most extreme values count in full",
    "graded_only": "An effect that is not shown if missing scores count as failures",
    "unsure": "Not enough evidence",
    "untrusted": "Not to be trusted",
}
_MAY_BE_TINY = "Evidence of an effect, which may be close to 0"


class Effect(NamedTuple):
    """A difference in one metric, with a range that holds however often one looks."""

    metric: Metric
    delta: float
    low: float
    high: float
    standing: str
    """A key of `_STANDINGS`."""
    n: int | None = None
    """The number of sessions behind it."""
    session: str = "session"
    mean_with: float | None = None
    relative: float | None = None
    is_capped: bool = False
    """Whether extreme values were cut down before the means were taken."""

    @property
    def sample(self) -> str:
        """`412 sessions`, if that is known."""
        return counted(self.n, self.session) if self.n else ""

    @property
    def is_strong(self) -> bool:
        """Whether it may be claimed."""
        return self.standing == "strong"

    @property
    def excludes_zero(self) -> bool:
        """Whether its whole range lies on one side."""
        return self.low * self.high > 0

    @property
    def tone(self) -> str:
        """How it is drawn: `helps` or `hurts` if it is strong, and otherwise its standing."""
        if not self.is_strong:
            return self.standing
        return "helps" if self.delta * self.metric.direction > 0 else "hurts"

    @property
    def size(self) -> str:
        """`+0.12`, `+$0.21`."""
        return size_of(self.metric, self.delta, self.high - self.low)

    @property
    def range(self) -> str:
        """`+0.05 to +0.19`."""
        width, ends = self.high - self.low, (self.low, self.high)
        low, high = (size_of(self.metric, end, width, never_zero=self.excludes_zero) for end in ends)
        if self.metric.is_fault:
            fault = f" {noun(self.metric)}"
            low = low.removesuffix(high[-len(f" less{fault}") :]).removesuffix(fault)
        return f"{low.removesuffix(f' {self.metric.unit}')} to {high}"

    @property
    def against(self) -> str:
        """`0.46 with, 0.61 without`; empty where that is unknown, or would read as the opposite of "less harm"."""
        if self.standing == "untrusted" or self.metric.is_fault:
            return ""
        levels = with_and_without(self.metric, self.mean_with, self.delta)
        capped = ", with extreme values capped" if self.is_capped else ""
        return f"{levels[0]} with, {levels[1]} without{capped}" if levels else ""

    @property
    def words(self) -> str:
        """To follow "It"."""
        return effect_words(self.metric, self.delta, self.relative, self.session)

    @property
    def strength(self) -> str:
        """`Strong evidence, from 412 sessions.` It never says so beside a range that holds 0."""
        words = _MAY_BE_TINY if self.is_strong and not self.excludes_zero else _STANDINGS[self.standing]
        return f"{words}, from {self.sample}." if self.sample else f"{words}."

    @property
    def figures(self) -> str:
        """`-0.15 on the reward (range -0.19 to -0.11; 904 sessions)`."""
        name = " on the reward" if self.metric.name == REWARD else on_metric(self.metric)
        return f"{self.size}{name} (range {self.range}; {self.sample})"

    def __str__(self) -> str:
        return f"{self.size} ({self.range})"


class Row(NamedTuple):
    """A line of a list, on the page and in the terminal alike."""

    label: str
    text: str = ""
    effect: Effect | None = None

    @property
    def line(self) -> str:
        """Its effect and its text, where no bar can be drawn."""
        if self.effect is None:
            return self.text
        return f"{', '.join(filter(None, (str(self.effect), self.effect.against)))}. {self.text}"


class Section(NamedTuple):
    """A heading, rows, and a remark on them."""

    heading: str
    rows: Sequence[Row]
    remark: str = ""


def drawn(rows: Sequence[Row]) -> list[Effect]:
    """The effects among rows."""
    return [row.effect for row in rows if row.effect]


class Bar(NamedTuple):
    """Places on an axis from 0 (worse) to 100 (better), and the classes that style it."""

    low: int
    point: int
    high: int
    classes: str


class Axes:
    """One axis for all scores and one for each amount, wide enough for these effects.

    In a long list a few wide ranges would shrink all the others. With `most_only`, they may be drawn open.
    """

    def __init__(self, effects: Iterable[Effect | None], *, most_only: bool = False) -> None:
        by_axis: dict[str, list[Effect]] = defaultdict(list)
        for effect in filter(None, effects):
            by_axis[_axis_of(effect.metric)].append(effect)
        self._reaches = {}
        for axis, found in by_axis.items():
            needs = (abs(each.delta) if most_only and not each.is_strong else _extent(each) for each in found)
            self._reaches[axis] = _MARGIN * max(median(map(_extent, found)), *needs) or 1

    def bar(self, effect: Effect) -> Bar:
        """Better is always to the right."""
        reach, ends = self._reaches[_axis_of(effect.metric)], (effect.low, effect.delta, effect.high)
        low, point, high = sorted(50 + 50 * value * effect.metric.direction / reach for value in ends)
        classes = {effect.tone: True, "open-low": low < 0, "open-high": high > 100}
        low, point, high = (round(min(max(place, 0), 100)) for place in (low, point, high))
        return Bar(low, point, high, " ".join(name for name, applies in classes.items() if applies))


def _axis_of(metric: Metric) -> str:
    return metric.name if metric.kind == "amount" else ""


def _extent(effect: Effect) -> float:
    return max(-effect.low, effect.high)
