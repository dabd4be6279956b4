"""What the page draws: interval bars on common axes, and the data of the charts that its script draws."""

import re
from collections import defaultdict
from collections.abc import Iterable
from datetime import date
from typing import NamedTuple
from urllib.parse import quote

from lesson_pipeline.core.metrics import Metric
from lesson_pipeline.core.wording import counted, escape_controls
from lesson_pipeline.page.effect_words import in_unit, noun, size_of, stated_range
from lesson_pipeline.page.effects import Axes, Effect
from lesson_pipeline.weekly.report import lookups
from lesson_pipeline.weekly.report.changes import KINDS
from lesson_pipeline.weekly.report.document import Lesson, Results
from lesson_pipeline.weekly.report.lookups import lesson_effect, main_effects, not_none
from lesson_pipeline.weekly.report.rows import When
from lesson_pipeline.weekly.weeks import monday_of

_DIGITS = 2
"""How many the script prints."""
_ALWAYS = 0.99
"""A lesson that matches this often has no sessions of a special kind, so its association is its effect."""

Chart = dict[str, object]
"""What the page's script needs to draw one."""
Point = tuple[When, Effect, int, str]
"""A week; an estimate; the sessions behind it; and a remark."""


class Mark(NamedTuple):
    """What happened in one week: sentences, each with the lesson that it is about, if any."""

    week: date
    events: list[tuple[str, str | None]]


def card_axes(lessons: Iterable[Lesson], results: Results) -> Axes:
    """For the effects on these lessons' cards."""
    return Axes(effect for lesson in lessons for effect in main_effects(lesson, results))


def address_of(lesson: str) -> str:
    """The link to a lesson's view."""
    return f"#lesson/{quote(lesson)}"


def trend_chart(results: Results) -> Chart | None:
    """The average lesson's effect in each week, within as many errors as looking every week calls for."""
    metric, errors = lookups.metric_of(results, results["main_metric"]), results["settings"]["plateau"]["bound_errors"]
    points = [
        (
            row["week"],
            Effect(metric, delta, delta - errors * se, delta + errors * se, "unsure"),
            row["n_sessions"],
            "" if row["is_complete"] else "provisional",
        )
        for row in lookups.weeks_on(results, metric.name)
        if row["basis"] == "causal" and (delta := row["lesson_delta"]) is not None and (se := row["se"]) is not None
    ]
    return _weekly(metric, points, trend_marks(results))


def trend_caption(results: Results) -> str:
    """What that chart shows."""
    metric = lookups.metric_of(results, results["main_metric"])
    return f"What the average lesson does to {noun(metric)} in each week, with its range. {_which_way(metric)}"


def lesson_caption(lesson: Lesson, results: Results) -> str:
    """What a lesson's chart shows."""
    metric = lookups.metric_of(results, lookups.shown_metric(lesson, results))
    return f"Its effect on {noun(metric)} as known at each week's end, with its range. {_which_way(metric)}"


def _which_way(metric: Metric) -> str:
    return f"{'Higher' if _factor(metric) * metric.direction > 0 else 'Lower'} is better."


def trend_marks(results: Results) -> list[Mark]:
    """The user's changes, and those of the judge and the holdout."""
    edits = [(each["at"], KINDS[each["kind"]], each["lesson"]) for each in results["lesson_changes"]]
    others = [
        (week["week"], words, None)
        for week in results["weekly_context"]
        for key, words in lookups.CHANGES.items()
        if week.get(key)
    ]
    return _by_week([*edits, *others], results)


def lesson_points(lesson: Lesson, results: Results) -> list[Point]:
    """A lesson's estimate as of each week, as the points of a chart."""
    columns, metric = lesson["by_week"], lookups.metric_of(results, lookups.shown_metric(lesson, results))
    if columns is None:
        return []
    estimates = zip(columns["delta"], columns["seq_low"], columns["seq_high"], columns["standing"], strict=True)
    effects = (Effect(metric, delta, *stated_range(standing, *ends), standing) for delta, *ends, standing in estimates)
    remarks = ("" if version == lesson["judged_version"] else "earlier text" for version in columns["version"])
    return list(zip(columns["week"], effects, columns["n_sessions"], remarks, strict=True))


def lesson_chart(lesson: Lesson, results: Results) -> tuple[Chart | None, list[Mark]]:
    """The chart of a lesson's view, and its changes."""
    changes = (each for each in results["lesson_changes"] if each["lesson"] == lesson["lesson"])
    marks = _by_week(((each["at"], KINDS[each["kind"]], None) for each in changes), results)
    metric = lookups.metric_of(results, lookups.shown_metric(lesson, results))
    return _weekly(metric, lesson_points(lesson, results), marks), marks


def _by_week(events: Iterable[tuple[When, str, str | None]], results: Results) -> list[Mark]:
    weeks: dict[date, list[tuple[str, str | None]]] = defaultdict(list)
    for moment, words, lesson in events:
        if not lookups.is_later(moment, results):
            weeks[monday_of(lookups.day(moment))].append((words, lesson))
    return [Mark(week, weeks[week]) for week in sorted(weeks)]


def _weekly(metric: Metric, points: list[Point], marks: list[Mark]) -> Chart | None:
    """Weeks are counted from the first. A gap, or a change of remark, breaks the line. One point is no chart."""
    if not points[1:]:
        return None
    first, factor = lookups.day(points[0][0]), _factor(metric)
    first = min([first, *(mark.week for mark in marks)])
    return {
        "kind": "weeks",
        "unit": _unit(metric),
        "first": str(first),
        "points": [
            [
                (lookups.day(week) - first).days // 7,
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
    metric = lookups.metric_of(results, results["main_metric"])
    points = []
    for lesson in results["lessons"]:
        bias, effect = lookups.bias_of(lesson, metric.name), lesson_effect(lesson, results, metric.name)
        is_comparable = not lesson["rewritten_at"] and lesson["match_rate"] < _ALWAYS
        if effect and bias and bias["selection_bias_gap"] is not None and is_comparable:
            place = (
                _rounded(not_none(delta) * _factor(metric))
                for delta in (bias["observational_delta"], bias["causal_delta"])
            )
            classes = f"{effect.tone} flipped" if lookups.is_flipped(lesson, metric.name) else effect.tone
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
    """Short, and with the same first digits when the script rounds it again: 0.18496 must not become 0.185."""
    short = float(f"{value:.{_DIGITS + 1}g}")
    is_a_tie = f"{short:.{_DIGITS}e}".partition("e")[0].endswith("5")
    return float(f"{value:.7g}") if is_a_tie else short
