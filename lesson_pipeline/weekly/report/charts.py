"""What the page draws: interval bars on common axes, and the data of the charts that its script draws."""

import re
from collections import defaultdict
from collections.abc import Iterable
from datetime import date
from statistics import median
from typing import NamedTuple
from urllib.parse import quote

from lesson_pipeline.core.metrics import Metric
from lesson_pipeline.core.wording import counted, escape_controls
from lesson_pipeline.page.effect_words import in_unit, noun, stated_range
from lesson_pipeline.weekly.report import reading
from lesson_pipeline.weekly.report.changes import KINDS
from lesson_pipeline.weekly.report.document import Lesson, Results
from lesson_pipeline.weekly.report.effects import Effect, lesson_effect, main_effects, size_of
from lesson_pipeline.weekly.report.rows import When
from lesson_pipeline.weekly.weeks import monday_of

_MARGIN = 1.1
_DIGITS = 3
_ALWAYS = 0.99
"""A lesson that matches this often has no sessions of a special kind, so its association is its effect."""

Chart = dict[str, object]
"""What the page's script needs to draw one."""
Point = tuple[When, Effect, int, str]
"""A week; an estimate; the sessions behind it; and a remark."""


class Bar(NamedTuple):
    """Places on an axis from 0 (worse) to 100 (better), and the classes that style it."""

    low: int
    point: int
    high: int
    classes: str


class Mark(NamedTuple):
    """What happened in one week: sentences, each with the lesson that it is about, if any."""

    week: date
    events: list[tuple[str, str | None]]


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


def card_axes(lessons: Iterable[Lesson], results: Results) -> Axes:
    """For the effects on these lessons' cards."""
    return Axes(effect for lesson in lessons for effect in main_effects(lesson, results))


def _axis_of(metric: Metric) -> str:
    return metric.name if metric.kind == "amount" else ""


def _extent(effect: Effect) -> float:
    return max(-effect.low, effect.high)


def address_of(lesson: str) -> str:
    """The link to a lesson's view."""
    return f"#lesson/{quote(lesson)}"


def trend_chart(results: Results) -> Chart | None:
    """The average lesson's effect in each week, within as many errors as looking every week calls for."""
    metric, errors = reading.metric_of(results, results["main_metric"]), results["settings"]["plateau"]["bound_errors"]
    points = [
        (
            row["week"],
            Effect(metric, delta, delta - errors * se, delta + errors * se, "unsure"),
            row["n_sessions"],
            "" if row["is_complete"] else "provisional",
        )
        for row in reading.weeks_on(results, metric.name)
        if row["basis"] == "causal" and (delta := row["lesson_delta"]) is not None and (se := row["se"]) is not None
    ]
    return _weekly(metric, points, trend_marks(results))


def trend_caption(results: Results) -> str:
    """What that chart shows."""
    metric = reading.metric_of(results, results["main_metric"])
    return f"What the average lesson does to {noun(metric)} in each week, with its range. {_which_way(metric)}"


def lesson_caption(lesson: Lesson, results: Results) -> str:
    """What a lesson's chart shows."""
    metric = reading.metric_of(results, reading.shown_metric(lesson, results))
    return f"Its effect on {noun(metric)} as known at each week's end, with its range. {_which_way(metric)}"


def _which_way(metric: Metric) -> str:
    return f"{'Higher' if _factor(metric) * metric.direction > 0 else 'Lower'} is better."


def trend_marks(results: Results) -> list[Mark]:
    """The user's changes, and those of the judge and the holdout."""
    edits = [(each["at"], KINDS[each["kind"]], each["lesson"]) for each in results["lesson_changes"]]
    others = [
        (week["week"], words, None)
        for week in results["weekly_context"]
        for key, words in reading.CHANGES.items()
        if week.get(key)
    ]
    return _by_week([*edits, *others], results)


def lesson_points(lesson: Lesson, results: Results) -> list[Point]:
    """A lesson's estimate as of each week, as the points of a chart. A trial has no weeks."""
    columns, metric = lesson["by_week"], reading.metric_of(results, reading.shown_metric(lesson, results))
    if columns is None or results["trial"]:
        return []
    estimates = zip(columns["delta"], columns["seq_low"], columns["seq_high"], columns["standing"], strict=True)
    effects = (Effect(metric, delta, *stated_range(standing, *ends), standing) for delta, *ends, standing in estimates)
    remarks = ("" if version == lesson["judged_version"] else "earlier text" for version in columns["version"])
    return list(zip(columns["week"], effects, columns["n_sessions"], remarks, strict=True))


def lesson_chart(lesson: Lesson, results: Results) -> tuple[Chart | None, list[Mark]]:
    """The chart of a lesson's view, and its changes."""
    changes = (each for each in results["lesson_changes"] if each["lesson"] == lesson["lesson"])
    marks = _by_week(((each["at"], KINDS[each["kind"]], None) for each in changes), results)
    metric = reading.metric_of(results, reading.shown_metric(lesson, results))
    return _weekly(metric, lesson_points(lesson, results), marks), marks


def _by_week(events: Iterable[tuple[When, str, str | None]], results: Results) -> list[Mark]:
    weeks: dict[date, list[tuple[str, str | None]]] = defaultdict(list)
    for moment, words, lesson in events:
        if not reading.is_later(moment, results):
            weeks[monday_of(reading.day(moment))].append((words, lesson))
    return [Mark(week, weeks[week]) for week in sorted(weeks)]


def _weekly(metric: Metric, points: list[Point], marks: list[Mark]) -> Chart | None:
    """Weeks are counted from the first. A gap, or a change of remark, breaks the line. One point is no chart."""
    if not points[1:]:
        return None
    first, factor = reading.day(points[0][0]), _factor(metric)
    first = min([first, *(mark.week for mark in marks)])
    return {
        "kind": "weeks",
        "unit": _unit(metric),
        "first": str(first),
        "points": [
            [
                (reading.day(week) - first).days // 7,
                _rounded(effect.delta * factor),
                *sorted(_rounded(end * factor) for end in (effect.low, effect.high)),
                n,
                escape_controls(remark),
            ]
            for week, effect, n, remark in points
        ],
        "marks": [[(mark.week - first).days // 7, _mark_text(mark)] for mark in marks],
    }


def _mark_text(mark: Mark) -> str:
    texts = [escape_controls(f"{lesson}: {words}" if lesson else words.capitalize()) for words, lesson in mark.events]
    return "\n".join([*texts[:3], counted(len(texts) - 3, "more change")] if texts[3:] else texts)


def scatter_chart(results: Results) -> Chart | None:
    """Each lesson's association against its effect. A rewritten lesson is left out, since both would mix its texts."""
    metric = reading.metric_of(results, results["main_metric"])
    points = []
    for lesson in results["lessons"]:
        bias, effect = reading.bias_of(lesson, metric.name), lesson_effect(lesson, results, metric.name)
        is_comparable = not lesson["rewritten_at"] and lesson["match_rate"] < _ALWAYS
        if effect and bias and bias["selection_bias_gap"] is not None and is_comparable:
            place = (
                _rounded(reading.known(delta) * _factor(metric))
                for delta in (bias["observational_delta"], bias["causal_delta"])
            )
            classes = f"{effect.tone} flipped" if reading.is_flipped(lesson, metric.name) else effect.tone
            points.append([*place, escape_controls(lesson["lesson"]), address_of(lesson["lesson"]), classes])
    return {"kind": "scatter", "unit": _unit(metric), "points": points[::-1]} if points[1:] else None


def _factor(metric: Metric) -> float:
    """From the tables' numbers to a chart's: in the metric's own unit, and rising where people would say "more"."""
    width = metric.scale[1] - metric.scale[0] if metric.kind == "score" else 1
    return -width if in_unit(metric, 1, signed=True).startswith("-") else width


def _unit(metric: Metric) -> list[str]:
    """How a rise and a fall are written, with `#` for the digits."""
    sizes = (size_of(metric, sign / _factor(metric)) for sign in (1, -1))
    return [escape_controls(re.sub(r"\d[\d.,]*", "#", size, count=1)) for size in sizes]


def _rounded(value: float) -> float:
    return float(f"{value:.{_DIGITS}g}")
