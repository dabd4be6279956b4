"""What the page draws: interval bars on common axes, and the data of the charts that its script draws."""

import re
from collections import defaultdict
from collections.abc import Iterable
from datetime import date
from statistics import median
from typing import NamedTuple
from urllib.parse import quote

from lesson_pipeline.effect_words import in_unit, noun
from lesson_pipeline.metrics import Metric
from lesson_pipeline.report import reading
from lesson_pipeline.report.actions import CHANGE_KINDS
from lesson_pipeline.report.document import Lesson, Results
from lesson_pipeline.report.effects import Effect, lesson_effect, size_of
from lesson_pipeline.report.rows import Kpi, When
from lesson_pipeline.weeks import monday_of
from lesson_pipeline.wording import counted, inert

_MARGIN = 1.1
_DIGITS = 3

Chart = dict[str, object]
"""What the page's script needs to draw one."""
Point = tuple[When, tuple[float, float, float], int, str]
"""A week; an estimate and the ends of its range; the sessions behind it; and a remark."""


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
    """One axis for all scores and one for each amount, wide enough for every strong effect and most others."""

    def __init__(self, results: Results) -> None:
        effects: dict[str, list[Effect]] = defaultdict(list)
        for lesson in results["lessons"]:
            for name in lesson["estimates"]:
                if effect := lesson_effect(lesson, results, name):
                    effects[_axis_of(effect.metric)].append(effect)
        self._reaches = {
            axis: _MARGIN * max([median(map(_extent, found)), *(_extent(each) for each in found if each.is_strong)])
            for axis, found in effects.items()
        }

    def reach(self, metric: Metric) -> float | None:
        """How far the axis goes on either side of 0."""
        return self._reaches.get(_axis_of(metric))

    def bar(self, effect: Effect) -> Bar:
        """Better is always to the right. An end that lies beyond the axis is drawn open."""
        reach = self.reach(effect.metric) or _MARGIN * _extent(effect) or 1
        ends = (effect.low, effect.delta, effect.high)
        low, point, high = sorted(50 + 50 * value * effect.metric.direction / reach for value in ends)
        classes = effect.tone + " open-low" * (low < 0) + " open-high" * (high > 100)
        low, point, high = (round(min(max(place, 0), 100)) for place in (low, point, high))
        return Bar(low, point, high, classes)


def _axis_of(metric: Metric) -> str:
    return metric.name if metric.kind == "amount" else ""


def _extent(effect: Effect) -> float:
    return max(-effect.low, effect.high)


def address_of(lesson: str) -> str:
    """The link to a lesson's view."""
    return f"#lesson/{quote(lesson)}"


def trend_chart(results: Results) -> Chart | None:
    """The average lesson's effect in each week."""
    metric = reading.metric_of(results, results["main_metric"])
    weeks = _estimated_weeks(results)
    points = [
        (
            row["week"],
            (reading.known(row["lesson_delta"]), reading.known(row["ci_low"]), reading.known(row["ci_high"])),
            row["n_sessions"],
            "only an association" * (row["basis"] != "causal") or "provisional" * (not row["is_complete"]),
        )
        for row in weeks
    ]
    return _weekly(metric, points, trend_marks(results))


def _estimated_weeks(results: Results) -> list[Kpi]:
    return [row for row in reading.weeks_on(results, results["main_metric"]) if row["ci_low"] is not None]


def trend_caption(results: Results) -> str:
    """What that chart shows."""
    metric = reading.metric_of(results, results["main_metric"])
    weeks = _estimated_weeks(results)
    if all(row["basis"] != "causal" for row in weeks):
        return f"How {noun(metric)} goes with one more lesson, each week: an association, with its 95% interval."
    hollow = " A hollow point is provisional, or only an association." * any(
        row["basis"] != "causal" or not row["is_complete"] for row in weeks
    )
    return (
        f"What one more lesson does to {noun(metric)}, each week, with its 95% interval. {_which_way(metric)}{hollow}"
    )


def lesson_caption(lesson: Lesson, results: Results) -> str:
    """What a lesson's chart shows."""
    metric = reading.metric_of(results, reading.shown_metric(lesson, results))
    return f"Its effect on {noun(metric)} as known at each week's end, with its range. {_which_way(metric)}"


def _which_way(metric: Metric) -> str:
    return f"{'Higher' if _factor(metric) * metric.direction > 0 else 'Lower'} is better."


def trend_marks(results: Results) -> list[Mark]:
    """The user's changes, and those of the judge and the holdout."""
    edits = [(each["at"], CHANGE_KINDS[each["kind"]], each["lesson"]) for each in results["lesson_changes"]]
    others = [
        (week["week"], words, None)
        for week in results["weekly_context"]
        for key, words in reading.CHANGES.items()
        if week.get(key)
    ]
    return _by_week([*edits, *others])


def lesson_points(lesson: Lesson) -> list[Point]:
    """A lesson's estimate as of each week, as the points of a chart."""
    if (columns := lesson["by_week"]) is None:
        return []
    estimates = zip(columns["delta"], columns["seq_low"], columns["seq_high"], strict=True)
    texts = ("" if version == lesson["judged_version"] else f"earlier text {version}" for version in columns["version"])
    return list(zip(columns["week"], estimates, columns["n_sessions"], texts, strict=True))


def lesson_chart(lesson: Lesson, results: Results) -> tuple[Chart | None, list[Mark]]:
    """The chart of a lesson's view, and its changes."""
    changes = (each for each in results["lesson_changes"] if each["lesson"] == lesson["lesson"])
    marks = _by_week((each["at"], CHANGE_KINDS[each["kind"]], None) for each in changes)
    metric = reading.metric_of(results, reading.shown_metric(lesson, results))
    return _weekly(metric, lesson_points(lesson), marks), marks


def _by_week(events: Iterable[tuple[When, str, str | None]]) -> list[Mark]:
    weeks: dict[date, list[tuple[str, str | None]]] = defaultdict(list)
    for moment, words, lesson in events:
        weeks[monday_of(reading.day(moment))].append((words, lesson))
    return [Mark(week, weeks[week]) for week in sorted(weeks)]


def _weekly(metric: Metric, points: list[Point], marks: list[Mark]) -> Chart | None:
    """Weeks are counted from the first. A gap, or a change of remark, breaks the line."""
    if not points:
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
                _rounded(value * factor),
                *sorted(_rounded(end * factor) for end in ends),
                n,
                inert(remark),
            ]
            for week, (value, *ends), n, remark in points
        ],
        "marks": [[(mark.week - first).days // 7, _mark_text(mark)] for mark in marks],
    }


def _mark_text(mark: Mark) -> str:
    texts = [inert(f"{lesson}: {words}" if lesson else words.capitalize()) for words, lesson in mark.events]
    return "\n".join(texts[:3] + [counted(len(texts) - 3, "more change")] * (len(texts) > 3))


def scatter_chart(results: Results) -> Chart | None:
    """Each lesson's association against its effect. A rewritten lesson is left out, since both would mix its texts."""
    metric = reading.metric_of(results, results["main_metric"])
    points = []
    for lesson in results["lessons"]:
        bias, effect = reading.bias_of(lesson, metric.name), lesson_effect(lesson, results, metric.name)
        if effect and bias and bias["selection_bias_gap"] is not None and not lesson["rewritten_at"]:
            place = (
                _rounded(reading.known(delta) * _factor(metric))
                for delta in (bias["observational_delta"], bias["causal_delta"])
            )
            classes = effect.tone + " flipped" * reading.is_flipped(lesson, metric.name)
            points.append([*place, inert(lesson["lesson"]), address_of(lesson["lesson"]), classes])
    return {"kind": "scatter", "unit": _unit(metric), "points": points[::-1]} if points else None


def _factor(metric: Metric) -> float:
    """From the tables' numbers to a chart's: in the metric's own unit, and rising where people would say "more"."""
    width = metric.scale[1] - metric.scale[0] if metric.kind == "score" else 1
    return -width if in_unit(metric, 1, signed=True).startswith("-") else width


def _unit(metric: Metric) -> list[str]:
    """How a rise and a fall are written, with `#` for the digits."""
    sizes = (size_of(metric, sign / _factor(metric)) for sign in (1, -1))
    return [inert(re.sub(r"\d[\d.,]*", "#", size, count=1)) for size in sizes]


def _rounded(value: float) -> float:
    return float(f"{value:.{_DIGITS}g}")
