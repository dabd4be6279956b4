"""The versions that each lesson has had, and which of them each pair met."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise, takewhile
from typing import Any

import numpy as np
import polars as pl

from lesson_pipeline.settings.declarations import Lessons
from lesson_pipeline.weekly.ingest.file_history import FileState
from lesson_pipeline.weekly.linking.timeline import Calendar, Point, Stretch, all_stretches, find_stretches
from lesson_pipeline.weekly.tables.linked import UNKNOWN

_OWN_VERSION = re.compile(r"[0-9a-f]{12}")
_TIME_BITS = 34


def text_stretches(
    file_history: Sequence[FileState], logged: Sequence[Point], groups: Iterable[Sequence[str]], calendar: Calendar
) -> tuple[list[Stretch], dict[str, str]]:
    """One lesson's stretches of one text, and the version that stands for each of those declared the same."""
    if labels := [point for point in logged if not _OWN_VERSION.fullmatch(point.value)]:
        file_history = list(_unlabelled(file_history, labels, calendar.now))
    last_used = {point.value: point.time for point in logged}
    for row in file_history:
        if row.version:
            last_used[row.version] = max(last_used.get(row.version, 0), row.since if row.commit else row.last_seen)
    merged: dict[str, str] = {}
    for group in filter(None, groups):
        members = {*group, *(version for version, name in merged.items() if name in map(merged.get, group))}
        merged |= dict.fromkeys(members, max(members, key=lambda version: (last_used.get(version, 0), version)))
    points = [point._replace(value=merged.get(point.value, point.value)) for point in logged]
    return find_stretches(
        file_history, lambda row: merged.get(row.version or "", row.version), calendar, points
    ), merged


def version_rows(
    stretches: list[Stretch], merged: dict[str, str], logged: Sequence[Point], first_seen: float | None, start: float
) -> list[dict[str, Any]]:
    """A lesson's rows of `lesson_versions`, but for what its text tells. One replaced by `start` has none."""
    replaced = sum(stretch.since <= start for stretch in stretches[1:])
    rows: list[dict[str, Any]] = [
        {
            "version": stretch.value,
            "since": stretch.since if index or replaced else min(stretch.since, first_seen or math.inf),
            "until": stretch.until if math.isfinite(stretch.until) else None,
            "certain_from": stretch.certain_from,
            "source": stretch.source,
            "is_alongside": False,
        }
        for index, stretch in enumerate(stretches[replaced:])
    ] or [{"version": UNKNOWN, "since": first_seen or start, "is_alongside": False}]
    listed, others = {row["version"] for row in rows}, defaultdict(list)
    for point in logged:
        if (version := merged.get(point.value, point.value)) not in listed:
            others[version].append(point.time)
    rows[-1:-1] = [
        {"version": version, "since": times[0], "until": times[-1], "source": "log", "is_alongside": True}
        for version, times in others.items()
    ]
    return [
        row | {"same_as": sorted(version for version, name in merged.items() if name == row["version"] != version)}
        for row in rows
    ]


def with_versions(
    assignments: pl.DataFrame, sessions: pl.DataFrame, versions: pl.DataFrame, settings: Lessons
) -> pl.DataFrame:
    """Each pair's `version`: as logged; else that which was in use for all the time in which its flip may lie."""
    ended = _ends(assignments, sessions)
    flipped = assignments["flipped_at"].replace(0.0, None)
    timeline = versions.remove("is_alongside")
    earliest = flipped.fill_null(ended - settings.session_minutes * 60)
    stretch = _stretch_at(assignments["lesson"], earliest, timeline)
    is_known = flipped.fill_null(ended) <= _seconds(timeline["until"]).fill_null(math.inf).gather(stretch)
    is_known &= earliest >= _seconds(timeline["certain_from"]).fill_null(-math.inf).gather(stretch)
    dated = timeline["version"].cast(pl.Categorical).gather(stretch)
    same = versions.select(
        pl.col("lesson").cast(assignments.schema["lesson"]), merged="version", version="same_as"
    ).filter(pl.col("version").list.len() > 0)
    found = assignments.with_columns(
        pl.coalesce("version", pl.when(is_known).then(dated), pl.lit(UNKNOWN, pl.Categorical))
    )
    if same.is_empty():
        return found
    same = same.explode("version").unique().cast({pl.String: pl.Categorical})
    return found.join(same, on=("lesson", "version"), how="left").with_columns(version=pl.coalesce("merged", "version"))


def with_tokens(exposures: pl.DataFrame, sessions: pl.DataFrame, versions: pl.DataFrame) -> pl.DataFrame:
    """Each delivery's `tokens`: as logged, else those of the text of that time."""
    versions = versions.remove("is_alongside")
    stretch = _stretch_at(exposures["lesson"], exposures["injected_at"].fill_null(_ends(exposures, sessions)), versions)
    return exposures.with_columns(pl.coalesce("tokens", versions["tokens"].gather(stretch)))


def _unlabelled(file_history: Sequence[FileState], labels: Sequence[Point], now: float) -> Iterator[FileState]:
    """Logs may have their own names for versions, such as `v2`. A file's texts of those times get no second name.

    Where past sessions are added between runs, the last name belongs to the text of the first run that read it.
    """
    first, last = labels[0].time, labels[-1].time
    named_at = min(point.time for point in takewhile(lambda point: point.value == labels[-1].value, reversed(labels)))
    for earlier, later in pairwise(row for row in file_history if row.logged_until is not None):
        if earlier.known_until < named_at <= min(earlier.last_seen, later.known_until):
            last = max(last, later.since)
    starts = [stretch.since for stretch in all_stretches(file_history, lambda row: row.version, now)[1:]]
    named_from = max((since for since in starts if since <= first), default=-math.inf)
    named_until = min((since for since in starts if since > last), default=math.inf)
    return (row for row in file_history if not named_from <= row.since < named_until)


def _seconds(times: pl.Series) -> pl.Series:
    return times.dt.epoch("us") / 1e6


def _ends(pairs: pl.DataFrame, sessions: pl.DataFrame) -> pl.Series:
    """When each pair's session ended. Looking it up is quicker than a join."""
    ends = np.zeros(int(max(rows["session"].to_numpy().max(initial=0) for rows in (pairs, sessions))) + 1)
    ends[sessions["session"].to_numpy()] = _seconds(sessions["ended_at"]).to_numpy()
    return pl.Series(ends[pairs["session"].to_numpy()])


def _stretch_at(lessons: pl.Series, times: pl.Series, versions: pl.DataFrame) -> pl.Series:
    """The last row of `versions` that began by each time, or else the lesson's first row. They are sorted."""

    def keys(ids: pl.Series, seconds: pl.Series) -> pl.Series:
        return pl.Series(ids.to_physical().cast(pl.Int64) * 2**_TIME_BITS + seconds.cast(pl.Int64))

    starts = _seconds(versions["since"]).ceil().set(versions["lesson"].is_first_distinct(), 0)
    known = keys(versions["lesson"].cast(lessons.dtype), starts)
    return known.search_sorted(keys(lessons, times.clip(0)), side="right") - 1
