"""An estimate as the reader meets it: its size in the metric's own unit, its range, and how sure it is."""

from typing import NamedTuple

from lesson_pipeline.effect_words import effect_words, in_unit, noun
from lesson_pipeline.metrics import REWARD, Metric
from lesson_pipeline.report.document import Lesson, Results
from lesson_pipeline.report.reading import OUT_OF_USE, bias_of, causal_of, is_readable, known, metric_of, shown_metric
from lesson_pipeline.report.rows import Arms, Estimate
from lesson_pipeline.wording import counted

_STRENGTHS = {
    "helps": "Strong evidence",
    "hurts": "Strong evidence",
    "strong": "Strong evidence",
    "early_sign": "An early sign, which may be chance",
    "faded": "An effect that has not held lately",
    "capped": "A saving that is not there without the cap",
    "graded_only": "A gain that is not shown if sessions without a score count as failures",
    "unsure": "Not enough evidence",
    "untrusted": "Not to be trusted",
}


class Effect(NamedTuple):
    """A difference in one metric, with its range."""

    metric: Metric
    delta: float
    low: float
    high: float
    tone: str = "unsure"
    """A key of `_STRENGTHS`. Only a finding of the analysis is `helps` or `hurts`."""
    relative: float | None = None

    @property
    def size(self) -> str:
        """`+0.12`, `+$0.21`."""
        return size_of(self.metric, self.delta)

    @property
    def range(self) -> str:
        """`+0.05 to +0.19`."""
        low, high = (size_of(self.metric, end) for end in (self.low, self.high))
        if self.metric.is_fault:
            fault = f" {noun(self.metric)}"
            low = low.removesuffix(high[-len(f" less{fault}") :]).removesuffix(fault)
        return f"{low} to {high}"

    @property
    def words(self) -> str:
        """To follow "It"."""
        return effect_words(self.metric, self.delta, self.relative)

    @property
    def is_strong(self) -> bool:
        """Whether its evidence holds over weekly looks."""
        return self.tone in ("helps", "hurts", "strong")

    def __str__(self) -> str:
        return f"{self.size} ({self.range})"


class Row(NamedTuple):
    """A line of a list, on the page and in the terminal alike."""

    label: str
    text: str = ""
    effect: Effect | None = None


def size_of(metric: Metric, delta: float) -> str:
    """A difference with its direction. A sign would mislead for `harm`, where a higher grade is less harm."""
    if metric.is_fault:
        return f"{in_unit(metric, delta)} {'less' if delta * metric.direction > 0 else 'more'} {noun(metric)}"
    return in_unit(metric, delta, signed=True)


def metric_label(metric: Metric) -> str:
    """A metric at the start of a line."""
    name = noun(metric).removeprefix("the ")
    return name[:1].upper() + name[1:]


def effect_of(metric: Metric, delta: float | None, low: float | None, high: float | None, tone: str) -> Effect | None:
    """None if a number is missing."""
    return None if delta is None or low is None or high is None else Effect(metric, delta, low, high, tone)


def effect_in(row: Estimate, metric: Metric) -> Effect | None:
    """A row's estimate, with the range that allows for weekly looks."""
    return effect_of(metric, row["delta"], row["seq_low"], row["seq_high"], row["standing"] or "unsure")


def tone_of(metric: str, results: Results) -> str:
    """For an estimate that has no standing of its own."""
    return "unsure" if is_readable(results, metric) else "untrusted"


def lesson_effect(lesson: Lesson, results: Results, metric: str | None = None) -> Effect | None:
    """The effect of its current text, by default on the metric that it is shown on."""
    metric = metric or shown_metric(lesson, results)
    causal = causal_of(lesson, metric)
    if causal is None or (effect := effect_in(causal, metric_of(results, metric))) is None:
        return None
    finding = lesson["finding"] if metric == lesson["metric"] else None
    return effect._replace(tone=finding or effect.tone, relative=causal["relative_delta"])


def side_effects(lesson: Lesson, results: Results) -> list[Effect]:
    """What it decisively does to the metrics on which it is not judged."""
    others = (lesson_effect(lesson, results, name) for name in lesson["estimates"] if name != lesson["metric"])
    return [effect for effect in others if effect and effect.is_strong]


def strong_effects(lesson: Lesson, results: Results) -> list[Effect]:
    """All that it decisively does, its own metric first."""
    own = lesson_effect(lesson, results, lesson["metric"])
    return [*([own] if own and own.is_strong else []), *side_effects(lesson, results)]


def settled(results: Results) -> list[Lesson]:
    """The lessons in use that have a clear effect and ask for no change."""
    quiet = (each for each in results["lessons"] if not (each["is_to_do"] or each["dismissed"]))
    return [each for each in quiet if each["verdict"] not in OUT_OF_USE and strong_effects(each, results)]


def clear_effects(lesson: Lesson, results: Results) -> str:
    """Its strong effects in a sentence, which is empty if there are none."""
    does = " and ".join(effect.words for effect in strong_effects(lesson, results))
    return f"It {does}." if does else ""


def flip_sentence(lesson: Lesson, results: Results) -> str:
    """For a lesson whose association and effect have opposite signs."""
    metric, bias = metric_of(results, lesson["metric"]), known(bias_of(lesson))
    looks, does = size_of(metric, known(bias["observational_delta"])), effect_words(metric, known(bias["causal_delta"]))
    return f"Its sessions score {looks} against the rest, but it {does}."


def strength(effect: Effect, row: Arms) -> str:
    """`Strong evidence, from 412 sessions.`"""
    return f"{_STRENGTHS[effect.tone]}, from {counted(row['n_kept'] + row['n_withheld'], 'session')}."


def segment_text(dimension: str, n_sessions: int) -> str:
    """`Planned category; 412 sessions.`"""
    return f"{dimension.replace('_', ' ').capitalize()}; {counted(n_sessions, 'session')}."


def on_metric(metric: Metric) -> str:
    """What must follow a size for it to be understood, among sizes that are mostly on the reward."""
    return "" if metric.name == REWARD or metric.is_fault else f" on {noun(metric)}"


def tokens_text(tokens: float | None) -> str:
    """An estimate, so never with more than three digits that count."""
    if tokens is None:
        return "unknown"
    return "under 1" if 0 < tokens < 1 else f"{float(f'{tokens:.3g}'):,.0f}"
