"""An estimate as the reader meets it: its size in the metric's own unit, its range, and how sure it is."""

from collections.abc import Sequence
from typing import NamedTuple

from lesson_pipeline.core.metrics import REWARD, Metric
from lesson_pipeline.core.wording import counted
from lesson_pipeline.page.effect_words import effect_words, in_unit, noun, stated_range, with_and_without
from lesson_pipeline.weekly.report.document import Lesson, Results
from lesson_pipeline.weekly.report.reading import causal_of, is_in_use, known, metric_of, shown_metric, unit
from lesson_pipeline.weekly.report.rows import Arms, Estimate

_STANDINGS = {
    "strong": "Strong evidence",
    "early_sign": "An early sign, which may be chance",
    "faded": "An effect that has not held lately",
    "capped": "An effect that is not there once the most extreme values count in full",
    "graded_only": "An effect that is not shown if missing scores count as failures",
    "unsure": "Not enough evidence",
    "untrusted": "Not to be trusted",
}


class Effect(NamedTuple):
    """A difference in one metric, with a range that holds however often one looks."""

    metric: Metric
    delta: float
    low: float
    high: float
    standing: str
    n: int | None = None
    """The number of sessions behind it."""
    session: str = "session"
    mean_with: float | None = None
    relative: float | None = None

    @property
    def sample(self) -> str:
        """`412 sessions`, if that is known."""
        return counted(self.n, self.session) if self.n else ""

    @property
    def is_strong(self) -> bool:
        """Whether it may be claimed."""
        return self.standing == "strong"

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
        low, high = (size_of(self.metric, end, self.high - self.low) for end in (self.low, self.high))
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
        return f"{levels[0]} with, {levels[1]} without" if levels else ""

    @property
    def words(self) -> str:
        """To follow "It"."""
        return effect_words(self.metric, self.delta, self.relative, self.session)

    @property
    def strength(self) -> str:
        """`Strong evidence, from 412 sessions.`"""
        return f"{_STANDINGS[self.standing]}, from {self.sample}." if self.sample else f"{_STANDINGS[self.standing]}."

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


def size_of(metric: Metric, delta: float, width: float = 0) -> str:
    """A difference with its direction. A sign would mislead for `harm`, where a higher grade is less harm."""
    if not metric.is_fault:
        return in_unit(metric, delta, signed=True, width=width)
    if not delta:
        return "0"
    return f"{in_unit(metric, delta, width=width)} {'less' if delta * metric.direction > 0 else 'more'} {noun(metric)}"


def metric_label(metric: Metric) -> str:
    """A metric at the start of a line."""
    name = noun(metric).removeprefix("the ")
    return name[:1].upper() + name[1:]


def on_metric(metric: Metric) -> str:
    """What must follow a size for it to be understood, among sizes that are mostly on the reward."""
    is_plain = metric.name in (REWARD, metric.unit) or metric.is_fault
    return "" if is_plain else f" on {noun(metric)}"


def effect_in(row: Estimate, metric: Metric, n: int | None = None, session: str = "session") -> Effect | None:
    """A row's estimate, if it has one."""
    delta, low, high, standing = row["delta"], row["seq_low"], row["seq_high"], row["standing"]
    if delta is None or low is None or high is None or standing is None:
        return None
    return Effect(metric, delta, *stated_range(standing, low, high), standing, n, session)


def effect_of_arms(row: Arms, metric: str, results: Results) -> Effect | None:
    """The same, with the number of sessions behind it."""
    return effect_in(row, metric_of(results, metric), row["n_kept"] + row["n_withheld"], unit(results))


def lesson_effect(lesson: Lesson, results: Results, metric: str | None = None) -> Effect | None:
    """The effect of its current text, by default on the metric that it is shown on."""
    metric = metric or shown_metric(lesson, results)
    causal = causal_of(lesson, metric)
    if causal is None or (effect := effect_of_arms(causal, metric, results)) is None:
        return None
    return effect._replace(mean_with=causal["mean_with"], relative=causal["relative_delta"])


def side_effects(lesson: Lesson, results: Results) -> list[Effect]:
    """Its strong effects on the metrics on which it is not judged."""
    names = (name for name in lesson["estimates"] if name != lesson["metric"] and _is_strong(lesson, name))
    return list(filter(None, (lesson_effect(lesson, results, name) for name in names)))


def main_effects(lesson: Lesson, results: Results) -> list[Effect]:
    """What a to-do shows: the effect on its own metric, whatever its standing, and two strong ones on others."""
    return [*filter(None, [lesson_effect(lesson, results, lesson["metric"])]), *side_effects(lesson, results)[:2]]


def settled(results: Results) -> list[Lesson]:
    """The lessons in use that have a clear effect and ask for no change."""
    quiet = (each for each in results["lessons"] if is_in_use(each) and not each["dismissed"])
    clear = (each for each in quiet if each["verdict"] == "keep" or side_effects(each, results))
    return [each for each in clear if each["lesson"] not in results["actions"]]


def flip_sentence(lesson: Lesson, results: Results) -> str:
    """For a lesson whose association and effect have opposite signs."""
    effect = known(lesson_effect(lesson, results, lesson["metric"]))
    looks, kind = ("harmful", "hard") if effect.tone == "helps" else ("helpful", "easy")
    return f"It looks {looks} in a plain comparison, because it fires in {kind} sessions. In fact it {effect.words}."


def tokens_text(tokens: float | None) -> str:
    """An estimate, so never with more than three digits that count."""
    if tokens is None:
        return "unknown"
    return "under 1" if 0 < tokens < 1 else f"{float(f'{tokens:.3g}'):,.0f}"


def tokens_words(tokens: float) -> str:
    """`1 token`, `1,160 tokens`."""
    number = tokens_text(tokens)
    return f"{number} token" if number in ("1", "under 1") else f"{number} tokens"


def _is_strong(lesson: Lesson, metric: str) -> bool:
    causal = causal_of(lesson, metric)
    return causal is not None and causal["standing"] == "strong"
