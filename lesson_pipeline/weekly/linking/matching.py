"""Matching a log to a record: by id, else by time."""

import numpy as np
import polars as pl

from lesson_pipeline.settings.declarations import Linking
from lesson_pipeline.stats.estimate import Flags, Floats, Integers
from lesson_pipeline.weekly.weeks import DAY, HOUR


def is_short(ids: pl.Expr, settings: Linking) -> pl.Expr:
    """Whether an id is short enough to be used again by another session."""
    return ids.str.len_chars() <= settings.short_id_length


def match_by_id(logs: pl.DataFrame, aliases: pl.DataFrame, settings: Linking) -> pl.Series:
    """For each log's `id` and `ts`, the `record` that has that `id` among `aliases`, or null.

    `aliases` also gives each record's `ts`, `is_placeholder` and whether the id `is_own`. A short or repeated id needs
    a record near the log's time and takes the nearest; a tie that ownership does not break is no match. A log's own
    `record`, if it has that column, is never its match.
    """
    own = pl.col("record") if "record" in logs.columns else pl.lit(None, pl.UInt32)
    lead = pl.col("ts") - pl.col("log_ts")
    is_near = lead.is_between(-settings.id_hours_before * HOUR, settings.id_hours_after * HOUR) | (
        pl.col("is_placeholder") & (lead.abs() <= DAY / 2)
    )
    nearest = (
        logs.select("id", log_ts="ts", own=own)
        .with_row_index("log")
        .join(aliases, on="id")
        .filter(pl.col("record").ne_missing(pl.col("own")))
        .with_columns(distance=lead.abs().fill_null(0))
        .filter(is_near | (pl.col("log").is_unique() & ~is_short(pl.col("id"), settings)))
        .filter(pl.col("distance") == pl.col("distance").min().over("log"))
        .filter(pl.col("is_own") == pl.col("is_own").any().over("log"))
        .filter(pl.col("log").is_unique())
    )
    return pl.repeat(None, logs.height, dtype=pl.UInt32, eager=True).scatter(nearest["log"], nearest["record"])


def match_by_time(logs: Floats, records: Floats, tolerance: float) -> Integers:
    """For each log's time, the position of its record's time, or −1: nearest first, and one to one.

    Each round settles the pairs that are each other's nearest. Where that is a tie, neither side gets a match.
    """
    matches = np.full(len(logs), -1)
    open_logs, open_records = np.argsort(logs, kind="stable"), np.argsort(records, kind="stable")
    while len(open_logs) and len(open_records):
        log_times, record_times = logs[open_logs], records[open_records]
        record, log_gap, log_tied = _nearest(log_times, record_times)
        log, record_gap, record_tied = _nearest(record_times, log_times)
        log_settled = (log_gap <= tolerance) & (log_gap == record_gap[record])
        record_settled = (record_gap <= tolerance) & (record_gap == log_gap[log])
        matched = log_settled & ~log_tied & ~record_tied[record]
        matches[open_logs[matched]] = open_records[record[matched]]
        open_logs = open_logs[(log_gap <= tolerance) & ~log_settled]
        open_records = open_records[(record_gap <= tolerance) & ~record_settled]
    return matches


def _nearest(times: Floats, others: Floats) -> tuple[Integers, Floats, Flags]:
    """For each time: the nearest of the sorted `others`, how far it is, and whether a second is just as far."""
    padded = np.concatenate([[-np.inf] * 2, others, [np.inf] * 2])
    candidates = np.searchsorted(others, times)[:, None] + np.arange(4)
    gaps = np.abs(padded[candidates] - times[:, None])
    best = gaps.min(axis=1)
    return candidates[:, 0] + gaps.argmin(axis=1) - 2, best, (gaps == best[:, None]).sum(axis=1) > 1
