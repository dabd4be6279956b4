"""Internal. Effects in each metric's own unit, as people would say them."""

import math

from lesson_pipeline.core.metrics import REWARD, Metric

MEMORY_CAVEAT = "If your agent remembers lessons from session to session, a good one can look useless."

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


def in_unit(metric: Metric, delta: float, *, signed: bool = False, width: float = 0, never_zero: bool = False) -> str:
    """A difference in the tables as its size in the metric's own unit: `0.4 stars`, `+$0.21`.

    A score cannot differ by more than its whole scale, however wide a range is.
    `width` is that of its range. An amount gets no digits that are far too fine for that, as in `+$0.00027`.
    `never_zero` is for what must not read as 0, such as the end of a range that excludes 0.
    """
    size = abs(delta) if metric.kind == "amount" else min(abs(delta), 1) * (metric.scale[1] - metric.scale[0])
    decimals = _decimals(metric, max(size, width / 4) if size and metric.kind == "amount" else size)
    if never_zero and size and not round(size, decimals):
        decimals = -math.floor(math.log10(size))
    number = f"{float(f'{size:.3g}') if size >= 1000 else size:,.{decimals}f}"
    sign = ("-" if _as_read(metric, delta) < 0 else "+") if signed and float(number.replace(",", "")) else ""
    return sign + _with_unit(metric, number)


def level_words(metric: Metric, mean: float) -> str:
    """A mean in the tables, on the metric's own scale: `0.56`, `3.9 stars`, `$0.54`."""
    if metric.kind == "amount":
        return in_unit(metric, mean)
    low, high = metric.scale
    return _with_unit(metric, f"{low + mean * (high - low):z,.{_decimals(metric, (high - low) / 2)}f}")


def with_and_without(metric: Metric, mean_with: float | None, delta: float) -> tuple[str, str] | None:
    """The mean with a lesson, and that without it which the effect implies, so that the numbers agree as printed."""
    if mean_with is None:
        return None
    if metric.kind == "amount":
        with_text, without = (
            in_unit(metric, mean).removesuffix(f" {metric.unit}") for mean in (mean_with, mean_with - delta)
        )
        return (with_text, without) if mean_with >= delta else None
    low, high = metric.scale
    decimals = _decimals(metric, abs(delta) * (high - low) or (high - low) / 2)
    gap = round(delta * (high - low), decimals)
    with_it = round(min(max(low + mean_with * (high - low), low + max(gap, 0)), high + min(gap, 0)), decimals)
    return f"{with_it:z,.{decimals}f}", f"{with_it - gap:z,.{decimals}f}"


def effect_words(metric: Metric, delta: float, relative_delta: float | None = None, session: str = "session") -> str:
    """What a lesson does, to follow "It": `raises the reward by about 0.12`, `uses 18% fewer tokens, about ...`."""
    is_more = _as_read(metric, delta) > 0
    verb, size = "raises" if is_more else "lowers", in_unit(metric, delta)
    if metric.kind == "score":
        return f"{verb} {noun(metric)} by about {size}"
    if relative_delta is None or relative_delta > _LARGEST_SHARE:
        return f"{verb} {noun(metric)} by about {size} a {session}"
    share = f"{abs(relative_delta):.0%}"
    if _ABOUT_DOUBLE[0] <= relative_delta <= _ABOUT_DOUBLE[1]:
        return f"about doubles {noun(metric)}: {share} more, or {size} a {session}"
    if metric.name in _COUNTED:
        return f"takes {share} {'more' if is_more else 'fewer'} {noun(metric)}, about {size} a {session}"
    return f"{verb} {noun(metric)} by {share}, about {size} a {session}"


def against_words(metric: Metric, mean_with: float, delta: float) -> str:
    """A score with a lesson against without: `Sessions score 0.15 lower with it: 0.46 against 0.61, on a scale ...`."""
    low, high = metric.scale
    means = f"{' against '.join(with_and_without(metric, mean_with, delta) or ())}, on a scale of {low:g} to {high:g}"
    if metric.is_fault:
        way, clean = "more" if _as_read(metric, delta) > 0 else "less", high if metric.direction > 0 else low
        return f"There is {in_unit(metric, delta)} {way} {noun(metric)} with it: {means} where {clean:g} is none."
    way, on = "higher" if delta > 0 else "lower", "" if metric.name == REWARD else f" on {noun(metric)}"
    return f"Sessions score {in_unit(metric, delta)} {way}{on} with it: {means}."


def stated_range(standing: str | None, seq_low: float, seq_high: float) -> tuple[float, float]:
    """The one range that sentences and charts give: the confidence sequence, widened to 0 while it may be chance.

    The sequence allows for weekly looks, but not for the number of lessons, so it can exclude 0 before the evidence
    is decisive.
    """
    return (min(seq_low, 0.0), max(seq_high, 0.0)) if standing in ("early_sign", "unsure") else (seq_low, seq_high)


def range_words(metric: Metric, low: float, high: float) -> str:
    """`between -0.02 and +0.05`."""
    low, high = sorted((low, high), key=lambda end: _as_read(metric, end))
    ends = (in_unit(metric, end, signed=True, width=abs(high - low), never_zero=low * high > 0) for end in (low, high))
    return f"between {' and '.join(ends)}"


def size_of(metric: Metric, delta: float, width: float = 0, *, never_zero: bool = False) -> str:
    """A difference with its direction. A sign would mislead for `harm`, where a higher grade is less harm."""
    size = in_unit(metric, delta, signed=not metric.is_fault, width=width, never_zero=never_zero)
    if not metric.is_fault:
        return size
    return f"{size} {'less' if delta * metric.direction > 0 else 'more'} {noun(metric)}" if delta else "0"


def metric_label(metric: Metric) -> str:
    """A metric at the start of a line."""
    name = noun(metric).removeprefix("the ")
    return name[:1].upper() + name[1:]


def on_metric(metric: Metric) -> str:
    """What must follow a size for it to be understood, among sizes that are mostly on the reward."""
    is_plain = metric.name in (REWARD, metric.unit) or metric.is_fault
    return "" if is_plain else f" on {noun(metric)}"


def tokens_text(tokens: float | None) -> str:
    """An estimate, so never with more than three digits that count."""
    if tokens is None:
        return "unknown"
    return "under 1" if 0 < tokens < 1 else f"{float(f'{tokens:.3g}') if tokens >= 1000 else tokens:,.0f}"


def tokens_words(tokens: float) -> str:
    """`1 token`, `1,160 tokens`."""
    number = tokens_text(tokens)
    return f"{number} token" if number in ("1", "under 1") else f"{number} tokens"


def _with_unit(metric: Metric, number: str) -> str:
    return metric.unit + number if metric.unit in _CURRENCIES else f"{number} {metric.unit}".strip()


def _decimals(metric: Metric, size: float) -> int:
    """Enough for two digits that count."""
    most = 3 if metric.kind == "score" else 6
    decimals = min(max(1 - math.floor(math.log10(float(f"{size:.2g}"))), 0), most) if size else 0
    return 2 if decimals == 1 and metric.unit in _CURRENCIES else decimals


def _as_read(metric: Metric, delta: float) -> float:
    """Where a higher grade is better for a fault such as `harm`, it means less of the fault."""
    return -delta if metric.is_fault and metric.direction > 0 else delta
