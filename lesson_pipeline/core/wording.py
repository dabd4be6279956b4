"""Internal. Numbers and users' text, written the same way in every message."""

import re
from collections.abc import Sequence

_SMALLEST_P = 0.001
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def signed(value: float | None) -> str:
    """A delta, always with its sign."""
    return "n/a" if value is None else f"{value:+z.3f}"


def interval(value: float | None, low: float | None, high: float | None) -> str:
    """A delta with its interval, if it has one."""
    return signed(value) if low is None or high is None else f"{signed(value)} [{signed(low)}, {signed(high)}]"


def probability(name: str, value: float | None) -> str:
    """`p = 0.012` or `p < 0.001`, never 0.000."""
    if value is None:
        return "nothing to test"
    return f"{name} < {_SMALLEST_P}" if value < _SMALLEST_P else f"{name} = {value:.3f}"


def percent(share: float | None) -> str:
    """A share, with a decimal where a whole number would read as none or all."""
    if share is None:
        return "n/a"
    return f"{share:.1%}".replace(".0%", "%") if 0.0005 <= share < 0.1 or 0.99 < share < 0.9995 else f"{share:.0%}"


def counted(n: float, noun: str) -> str:
    """`1 week`, `1,200 weeks`."""
    return f"{n:,.0f} {noun}{'' if n == 1 else 's'}"


def last_weeks(n: int) -> str:
    """`the last week`, `the last 12 weeks`."""
    return "the last week" if n == 1 else f"the last {counted(n, 'week')}"


def first_few(items: Sequence[object], most: int = 3) -> str:
    """The first few of a list, and how many more there are."""
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(str, items[:most])) + rest


def escape_controls(text: str) -> str:
    """`text` on one line, with control and direction characters written out, so that no display acts on them."""
    return text if text.isprintable() else _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)
