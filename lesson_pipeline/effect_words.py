"""Internal. Effects in each metric's own unit, as people would say them."""

import math

from lesson_pipeline.metrics import REWARD, Metric

_NOUNS = {
    REWARD: "the reward",
    "cost_usd": "the cost",
    "latency_ms": "the latency",
    "model_calls": "model calls",
    "tool_error_rate": "the tool error rate",
    "active_seconds": "the active time",
}
_COUNTED = ("tokens", "model_calls", "interventions")
_CURRENCIES = ("$", "€", "£", "¥")
_ABOUT_DOUBLE = (0.8, 1.2)
_LARGEST_SHARE = 9.0
"""Beyond this the amount is near 0 without the lesson, and a share of it says nothing."""


def noun(metric: Metric) -> str:
    """A metric inside a sentence."""
    return _NOUNS.get(metric.name, metric.name)


def in_unit(metric: Metric, delta: float, *, signed: bool = False) -> str:
    """A difference in the tables as its size in the metric's own unit: `0.4 stars`, `+$0.21`."""
    size = abs(delta) * (1 if metric.kind == "amount" else metric.scale[1] - metric.scale[0])
    most_decimals = 3 if metric.kind == "score" else 6
    decimals = min(max(1 - math.floor(math.log10(float(f"{size:.2g}"))), 0), most_decimals) if size else 0
    number = f"{float(f'{size:.3g}'):,.{decimals}f}"
    sign = ("-" if _as_read(metric, delta) < 0 else "+") if signed and float(number.replace(",", "")) else ""
    return sign + (metric.unit + number if metric.unit in _CURRENCIES else f"{number} {metric.unit}".strip())


def effect_words(metric: Metric, delta: float, relative_delta: float | None = None) -> str:
    """What a lesson does, to follow "It": `raises the reward by about 0.12`, `uses 18% fewer tokens, about ...`."""
    is_more = _as_read(metric, delta) > 0
    verb, size = "raises" if is_more else "lowers", in_unit(metric, delta)
    if metric.kind == "score":
        return f"{verb} {noun(metric)} by about {size}"
    if relative_delta is None or relative_delta > _LARGEST_SHARE:
        return f"{verb} {noun(metric)} by about {size} a session"
    share = f"{abs(relative_delta):.0%}"
    if _ABOUT_DOUBLE[0] <= relative_delta <= _ABOUT_DOUBLE[1]:
        return f"about doubles {noun(metric)}: {share} more, or {size} a session"
    if metric.name in _COUNTED:
        return f"takes {share} {'more' if is_more else 'fewer'} {noun(metric)}, about {size} a session"
    return f"{verb} {noun(metric)} by {share}, about {size} a session"


def range_words(metric: Metric, low: float, high: float) -> str:
    """`between -0.02 and +0.05`."""
    low, high = sorted((low, high), key=lambda end: _as_read(metric, end))
    return f"between {in_unit(metric, low, signed=True)} and {in_unit(metric, high, signed=True)}"


def _as_read(metric: Metric, delta: float) -> float:
    """Where a higher grade is better for a fault such as `harm`, it means less of the fault."""
    return -delta if metric.is_fault and metric.direction > 0 else delta
