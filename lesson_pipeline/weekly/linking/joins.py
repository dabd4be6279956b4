"""Which session each log row belongs to.

Rows are first grouped into *visits*: the rows of one kind of log that one session left under one id. Visits then join
a record by id, each other by id, or a record by time. A session is numbered by its record if it has one.
"""

import math
from dataclasses import dataclass

import polars as pl

from lesson_pipeline.settings.declarations import Linking
from lesson_pipeline.weekly.linking.matching import is_short, match_by_id, match_by_time
from lesson_pipeline.weekly.linking.records import POOLED_ID, TRANSCRIPT, Records
from lesson_pipeline.weekly.store.newer_rows import moment_of, precision_of_times
from lesson_pipeline.weekly.store.raw_logs import RawLogs
from lesson_pipeline.weekly.weeks import HOUR

HAS_LESSONS = pl.col("lists").cast(pl.String).str.starts_with("lessons")


@dataclass(frozen=True)
class Joined:
    """Log rows without their duplicates, each with its `session`."""

    outcomes: pl.DataFrame
    """Also `by_time`; the row whose values win comes last."""
    dropout: pl.DataFrame
    injections: pl.DataFrame
    transcripts: pl.DataFrame
    hook_visits: pl.DataFrame
    """`session`, `id`, `first_ts` and `ts` of each visit to the hook logs, and the `record` that its id names."""
    n_duplicates: int
    n_set_aside: int


def join_logs(raw: RawLogs, records: Records, settings: Linking) -> Joined:
    """Join every log to the records and to the others."""
    outcomes = (
        _with_corrected_times(raw.outcomes, settings)
        .sort("ts", ~pl.col("is_missing"), "file_order", "row_id")
        .filter(pl.col("digest").is_last_distinct())
    )
    dropout, injections, transcripts = (
        rows.filter(pl.col("digest").is_first_distinct()).drop("digest")
        for rows in (raw.dropout, raw.injections, raw.transcripts)
    )
    n_distinct = outcomes.height + dropout.height + injections.height + transcripts.height
    n_read = raw.outcomes.height + raw.dropout.height + raw.injections.height + raw.transcripts.height
    events = pl.concat([rows.select("row_id", "session_id", "ts") for rows in (dropout, injections)])
    named = events.filter(pl.col("session_id") != POOLED_ID)

    outcomes, outcome_visits = _outcome_visits(outcomes, records, settings)
    named, hook_visits = _hook_visits(named, records, settings)
    outcome_visits, hook_visits = _number_sessions(outcome_visits, hook_visits, records, settings)
    session_of = named.select("row_id", session=pl.lit(hook_visits["session"]).gather("visit"))
    messages = _join_transcripts(transcripts, records, settings)
    return Joined(
        outcomes=outcomes.join(outcome_visits.select("visit", "session", "by_time"), on="visit", maintain_order="left"),
        dropout=dropout.drop("session_id").join(session_of, on="row_id"),
        injections=injections.drop("session_id").join(session_of, on="row_id"),
        transcripts=messages,
        hook_visits=hook_visits.select("session", "record", "id", "first_ts", "ts"),
        n_duplicates=n_read - n_distinct + raw.records.height - records.merged.height,
        n_set_aside=events.height - named.height + transcripts.height - messages.height,
    )


def _with_corrected_times(outcomes: pl.DataFrame, settings: Linking) -> pl.DataFrame:
    """A file of one session's grades is a list of calls to `record`. The last call wins, with its time.

    A short id may have been used again, so only the calls that are dated after a later one are taken for mistakes.
    """
    is_of_calls = ((pl.col("session_id").n_unique() == 1) & ~HAS_LESSONS.any()).over("file_id")
    corrected = (
        pl.when(is_short(pl.col("session_id"), settings))
        .then(pl.col("ts").cum_min(reverse=True).over("file_id"))
        .otherwise(pl.col("ts").last().over("file_id"))
    )
    is_own = is_of_calls & (pl.col("log") == "outcomes") & (pl.col("session_id") != POOLED_ID)
    return outcomes.sort("row_id").with_columns(ts=pl.when(is_own).then(corrected).otherwise("ts"))


def _starts_visit(longest_pause: pl.Expr | float, settings: Linking) -> pl.Expr:
    """Over rows sorted by id and time: a new id, another record than before, or a short id after a pause."""
    last_record = pl.col("record").shift().forward_fill().over("id")
    return (
        pl.col("id").ne_missing(pl.col("id").shift())
        | (pl.col("record") != last_record).fill_null(False)
        | ((pl.col("ts").diff() > longest_pause) & is_short(pl.col("id"), settings))
    )


def _outcome_visits(rows: pl.DataFrame, records: Records, settings: Linking) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The pair log has a row a session. Elsewhere a row with no `lessons` is a late word on one that had them."""
    rows = rows.with_columns(id="session_id").with_row_index("position")
    longest_pause = (
        pl.when(log="pair_log")
        .then(settings.time_match_seconds)
        .when(~HAS_LESSONS & HAS_LESSONS.cum_max().over("id"))
        .then(math.inf)
        .otherwise(settings.id_hours_before * HOUR)
    )
    starts = _starts_visit(longest_pause, settings) | (pl.col("id") == POOLED_ID)
    rows = (
        rows.with_columns(record=match_by_id(rows, records.aliases, settings))
        .sort("id", "position")
        .with_columns(visit=starts.cum_sum() - 1)
    )
    visits = rows.group_by("visit", maintain_order=True).agg(
        pl.col("id", "log", "ts").first(), pl.col("record").first(ignore_nulls=True)
    )
    return _winners_last(rows).drop("id", "position", "record"), visits


def _winners_last(rows: pl.DataFrame) -> pl.DataFrame:
    """In time order, as far as all of a visit's files give the time; and then the newer export's rows."""
    file, is_current = pl.col("file_order"), pl.col("is_outdated").is_null()
    shared = rows.select("visit", file, "ts").filter((file.min() < file.max()).over("visit"))
    if shared.is_empty():
        return rows.sort(is_current, "position")
    steps = shared.select("visit", step=precision_of_times().over(file)).group_by("visit").max()
    moment = moment_of(pl.col("step").fill_null(1e-6))
    rows = rows.join(steps, on="visit", how="left")
    return rows.sort(is_current, moment, ~pl.col("is_missing"), file, "position").drop("step")


def _hook_visits(events: pl.DataFrame, records: Records, settings: Linking) -> tuple[pl.DataFrame, pl.DataFrame]:
    """All rows with one id are one visit, unless the id is short or is the `session_id` of several records."""
    repeated = records.aliases.filter("is_own").filter(pl.col("id").is_duplicated())["id"]
    ids = (
        events.lazy()
        .group_by("session_id")
        .agg(first_ts=pl.col("ts").min(), ts=pl.col("ts").max())
        .with_columns(id=pl.col("session_id").cast(pl.String))
        .collect()
    )
    whole = ids.remove(is_short(pl.col("id"), settings) | pl.col("id").is_in(repeated.implode()))
    whole = whole.sort("id").with_row_index("visit")
    whole = whole.with_columns(record=match_by_id(whole, records.aliases, settings))
    events = events.join(whole.select("session_id", "visit"), on="session_id", how="left")

    shared = events.filter(pl.col("visit").is_null()).select("row_id", "ts", id=pl.col("session_id").cast(pl.String))
    shared = (
        shared.with_columns(record=match_by_id(shared, records.aliases, settings))
        .sort("id", "ts")
        .with_columns(visit=whole.height + _starts_visit(settings.id_hours_before * HOUR, settings).cum_sum() - 1)
    )
    split = shared.group_by("visit", maintain_order=True).agg(
        pl.col("id", "record").first(ignore_nulls=True), first_ts=pl.col("ts").min(), ts=pl.col("ts").max()
    )
    rows = pl.concat([part.select("row_id", "visit") for part in (events.drop_nulls("visit"), shared)])
    return rows, pl.concat([whole.select(split.columns), split])


def _number_sessions(
    outcomes: pl.DataFrame, hooks: pl.DataFrame, records: Records, settings: Linking
) -> tuple[pl.DataFrame, pl.DataFrame]:
    as_records = outcomes.select("id", "ts", record="visit", is_placeholder=False, is_own=True)
    hooks = hooks.with_columns(outcome=match_by_id(hooks.select("id", "ts"), as_records, settings))
    through_hook = hooks.group_by(visit="outcome").agg(hook_record=pl.col("record").min(), has_hook=True)
    outcomes = outcomes.join(through_hook, on="visit", how="left", maintain_order="left").with_columns(
        pl.col("has_hook").fill_null(False), record=pl.coalesce("record", "hook_record")
    )
    timed = _match_times(outcomes, hooks, records, settings)
    n_records = records.merged.height
    outcomes = outcomes.with_columns(
        session=pl.coalesce("record", pl.lit(timed), n_records + pl.col("visit")), by_time=timed.is_not_null()
    )
    of_outcome = pl.lit(outcomes["session"]).gather("outcome") if outcomes.height else None
    alone = n_records + outcomes.height + pl.col("visit")
    return outcomes, hooks.with_columns(session=pl.coalesce("record", of_outcome, alone))


def _match_times(outcomes: pl.DataFrame, hooks: pl.DataFrame, records: Records, settings: Linking) -> pl.Series:
    """Each kind of log claims a record separately. A visit and a record that each have hook logs are two sessions."""
    matched = pl.repeat(None, outcomes.height, dtype=pl.UInt32, eager=True)
    timed = records.merged.remove("is_placeholder").select("record", "ts")
    for visits in outcomes.partition_by("log"):
        free = timed.join(visits, on="record", how="anti")
        for has_hook in (True, False):
            logs = visits.filter(pl.col("record").is_null(), has_hook=has_hook)
            candidates = free.join(hooks, on="record", how="anti") if has_hook else free
            found = match_by_time(logs["ts"].to_numpy(), candidates["ts"].to_numpy(), settings.time_match_seconds)
            claimed = candidates["record"].gather(found[found >= 0])
            matched = matched.scatter(logs["visit"].filter(found >= 0), claimed)
            free = free.remove(pl.col("record").is_in(claimed.implode()))
    return matched


def _join_transcripts(messages: pl.DataFrame, records: Records, settings: Linking) -> pl.DataFrame:
    visits = messages.group_by("session_id").agg(pl.col("ts").max())
    visits = visits.with_columns(id=TRANSCRIPT + pl.col("session_id").cast(pl.String))
    visits = visits.select("session_id", session=match_by_id(visits, records.aliases, settings)).drop_nulls()
    return messages.join(visits, on="session_id").select("row_id", "session")
