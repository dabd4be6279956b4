"""When one lesson had which text, keywords or status, from sources that each see only some moments.

Evidence about an old text must never count for a new one. So a stretch begins when its value is first *known* to have
been in use, however much earlier the edit may have been made.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from lesson_pipeline.weekly.ingest.commits import AUTHORED, CHECKED_OUT, COMMITTED
from lesson_pipeline.weekly.ingest.file_history import FileState
from lesson_pipeline.weekly.tables.linked import UNKNOWN
from lesson_pipeline.weekly.weeks import DAY, HOUR

_STRAGGLES_BY = HOUR
_RETURNS_WITHIN = 7 * DAY


class Calendar(NamedTuple):
    """When the files were last looked at, and when sessions took place, in order."""

    now: float
    sessions: Sequence[float]


class Point(NamedTuple):
    """A moment at which a value was in use."""

    time: float
    value: str
    source: str
    arrived_by: float | None = None
    """If `time` is only the earliest that it may have been in use: the latest."""


@dataclass
class Stretch:
    """A time during which one value was in use."""

    value: str
    since: float
    source: str
    until: float
    """The last time at which it is known to have been in use; infinite for the last stretch."""
    certain_from: float | None = None
    """If another value may have been in use at first, or before the first known one: the end of that doubt."""
    sources: set[str] = field(default_factory=set)


def find_stretches(
    file_history: Sequence[FileState],
    value_of: Callable[[FileState], str | None],
    calendar: Calendar,
    logged: Sequence[Point] = (),
) -> list[Stretch]:
    """The stretches of one field of a lesson's `file_history` and of its `logged` values, in time order.

    Where git cannot say which value was in use there is a gap, perhaps between two stretches of one value.
    """
    lived = _lived(all_stretches(file_history, value_of, calendar.now, logged), calendar.sessions)
    return [stretch for stretch in lived if stretch.value != UNKNOWN]


def changes_in(stretches: list[Stretch]) -> list[tuple[Stretch, Stretch]]:
    """The neighbours whose values differ."""
    return [(old, new) for old, new in pairwise(stretches) if old.value != new.value]


def all_stretches(
    file_history: Sequence[FileState],
    value_of: Callable[[FileState], str | None],
    now: float,
    logged: Sequence[Point] = (),
) -> list[Stretch]:
    """The same, with those that no session met, and with the value `UNKNOWN` in the gaps."""
    points = sorted(_believed(file_history, value_of, now, logged), key=lambda point: point.time)
    times: dict[str, list[float]] = {}
    for point in points:
        times.setdefault(point.value, []).append(point.time)
    stretches: list[Stretch] = []
    for point in points:
        time, value, source, arrived_by = point
        if source == AUTHORED:
            if not stretches or stretches[-1].value == value:
                continue
            value, source = UNKNOWN, COMMITTED
        if stretches and stretches[-1].value != value:
            last = stretches[-1]
            if source == "log" and _is_straggler(time, times[value], last, times.get(last.value, [])):
                continue
            if last.since == time:  # Replaced in the same moment, as by a rebase.
                stretches.pop()
        if not stretches or stretches[-1].value != value:
            stretches.append(Stretch(value, time, source, time, arrived_by))
        elif (certain_from := stretches[-1].certain_from) is not None:
            stretches[-1].certain_from = min(certain_from, arrived_by or time)
        stretches[-1].until = time
        stretches[-1].sources.add(source)
    for stretch, following in zip(stretches, [*stretches[1:], None], strict=False):
        if following is None:
            stretch.until = math.inf
        elif "git" in stretch.sources and ("git" in following.sources or stretch.sources == {"git"}):
            stretch.until = following.since  # Git shows no other text in between.
    return stretches


def _believed(
    file_history: Sequence[FileState], value_of: Callable[[FileState], str | None], now: float, logged: Sequence[Point]
) -> Iterator[Point]:
    """While a run knows that a file stood untouched, a commit or a log that says otherwise is of another checkout."""
    valued = [(row, value) for row in file_history if (value := value_of(row)) is not None]
    # A value that never reached this branch is none of its history. The sessions of that time count for no other.
    reached = {value for row, value in valued if row.source != CHECKED_OUT}
    in_git = [
        Point(
            row.since,
            value if value in reached else UNKNOWN,
            AUTHORED if source == AUTHORED else COMMITTED,
            row.arrived_by,
        )
        for source in (COMMITTED, AUTHORED, CHECKED_OUT)
        for row, value in valued
        if row.source == source
    ]
    looks = [(row, value) for row, value in valued if row.source == "run"]
    untouched = [
        (row.unchanged_since, row.last_seen if row.last_seen < now else math.inf, value) for row, value in looks
    ]
    for point in (*in_git, *logged):
        if not any(start <= point.time <= end and value != point.value for start, end, value in untouched):
            yield point
    for row, value in looks:
        yield from (Point(row.since, value, "run"), Point(row.last_seen, value, "run"))


def _lived(stretches: list[Stretch], sessions: Sequence[float]) -> list[Stretch]:
    """A value that came and went with no session in between counts for nothing, and equal neighbours are one."""
    kept = stretches[:1]
    for stretch, following in zip(stretches[1:], [*stretches[2:], None], strict=False):
        is_empty = following and bisect_left(sessions, stretch.since) == bisect_left(sessions, following.since)
        if is_empty and "log" not in stretch.sources:
            continue
        if kept[-1].value == stretch.value:
            kept[-1].until = stretch.until
        else:
            kept.append(stretch)
    return kept


def _is_straggler(time: float, own_times: list[float], current: Stretch, current_times: list[float]) -> bool:
    """An older text in the logs is no revert if the current one soon returns, or if it barely outlasts that one."""
    if own_times[0] >= current.since:
        return False
    following = bisect_left(current_times, time)
    returns = following < len(current_times) and current_times[following] - time <= _RETURNS_WITHIN
    return returns or own_times[-1] - current.until <= _STRAGGLES_BY
