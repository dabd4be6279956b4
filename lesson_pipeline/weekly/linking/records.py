"""One record per session, from rows that are archived, regraded, repeated or split over controller and worker."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from lesson_pipeline.settings.declarations import Linking
from lesson_pipeline.weekly.ingest.gptme_transcripts import CONVERSATION
from lesson_pipeline.weekly.linking.matching import is_short, match_by_id
from lesson_pipeline.weekly.tables.keys import SETUP
from lesson_pipeline.weekly.weeks import HOUR

POOLED_ID = "unknown"
"""What loggers write when they have no id. It names no one session."""
TRANSCRIPT = "transcript:"
"""Put before the folder of a transcript to make it an id."""

_VALUES = ("session_id", "reward", "category", "recommended_category", *SETUP, "trigger", "judge", "trajectory_path")


@dataclass(frozen=True)
class Records:
    """Records, numbered from 0 by `record`."""

    merged: pl.DataFrame
    """Each record's time, values and `file`, and `n_ends`: at how many different times it was said to end."""
    rows: pl.DataFrame
    """The `row_id` values that count for each record, the one whose values win first."""
    aliases: pl.DataFrame
    """Each `id` by which a log may know a record. `is_own` marks its `session_id`."""


def merge_records(raw: pl.DataFrame, settings: Linking, *, with_transcripts: bool) -> Records:
    """Reduce the raw rows to records."""
    rows = _latest_versions(raw, settings).with_row_index("record")
    rows = (
        rows.with_columns(
            record=_groups(rows, settings),
            yields=pl.col("duplicate_of").is_not_null().cast(pl.Int8)
            + 2 * (pl.col("workers").list.len() > 0).fill_null(False),
        )
    ).sort("record", "yields", maintain_order=True)
    merged = rows.group_by("record", maintain_order=True).agg(
        pl.col("ts", "is_placeholder", "failure_reason", "attempt_kind", "token_count", "file", "n_ends").first(),
        pl.col(_VALUES).first(ignore_nulls=True),
    )
    timed = rows.drop("ts", "is_placeholder").join(merged.select("record", "ts", "is_placeholder"), on="record")
    return Records(merged, rows.select("row_id", "record"), _aliases(timed, with_transcripts=with_transcripts))


def _latest_versions(raw: pl.DataFrame, settings: Linking) -> pl.DataFrame:
    """Rows with one id at about one time are versions of one record: the live file's wins, then a graded one."""
    session_id = pl.col("session_id").replace(POOLED_ID, None)
    identity = pl.coalesce("id:" + session_id, "path:" + pl.col("trajectory_path"), pl.lit(""))

    def differs(column: str) -> pl.Expr:
        return (pl.col(column) != pl.col(column).shift()).fill_null(False)

    is_long, pause = ~is_short(pl.col("session_id"), settings).fill_null(True), pl.col("ts").diff()
    is_unnamed = pl.col("identity") == ""
    is_another = (
        pl.col("identity").ne_missing(pl.col("identity").shift())
        | (pause > pl.when(is_long).then(settings.id_hours_before * HOUR).otherwise(settings.time_match_seconds))
        | (~is_long & (differs("cc_session_uuid") | differs("trajectory_path")))
        | (is_unnamed & ((pause > 0) | (differs("digest") & (pl.col("is_placeholder") | ~differs("file")))))
    )
    is_graded, is_missing = pl.col("reward").is_not_null(), pl.col("is_missing")
    precedence = (
        # A grade outlives its row, as when an older copy of the file comes back.
        is_missing & is_graded & ~(is_graded & ~is_missing).any().over("version_of"),
        ~is_missing,
        ~pl.col("file").str.contains("session-records-archive-", literal=True),
        "file_order",
        is_graded,
        pl.when(~is_missing).then("line"),
        "row_id",
    )
    return (
        raw.with_columns(session_id=session_id, identity=identity)
        .sort("identity", "ts", "trajectory_path", "digest")
        .with_columns(version_of=is_another.cum_sum())
        .sort("version_of", *precedence)
        .with_columns(n_ends=pl.col("ts").n_unique().over("version_of"))
        .filter(pl.col("version_of").is_last_distinct())
    )


def _groups(rows: pl.DataFrame, settings: Linking) -> pl.Series:
    """Number the rows so that a repeat shares its original's number, and a controller that of its nearest worker."""
    named = pl.concat(
        [
            rows.select("record", "ts", id="duplicate_of", is_worker=False),
            rows.select("record", "ts", id="workers", is_worker=True).explode("id"),
        ]
    ).drop_nulls("id")
    if named.is_empty():
        return rows["record"]
    links = (
        named.with_columns(other=match_by_id(named, _aliases(rows, with_transcripts=False), settings))
        .drop_nulls("other")
        .sort((pl.col("ts") - pl.lit(rows["ts"]).gather("other")).abs(), "other")
        .unique(("record", "is_worker"), keep="first")
    )
    edges = (np.ones(links.height), (links["record"].to_numpy(), links["other"].to_numpy()))
    _, groups = connected_components(sparse.coo_array(edges, shape=(rows.height, rows.height)), directed=False)
    return pl.Series(groups, dtype=pl.UInt32)


def _aliases(rows: pl.DataFrame, *, with_transcripts: bool) -> pl.DataFrame:
    """A transcript's stem counts only for an id that no record states, since paths are shared by mistake."""
    stem = (
        pl.col("trajectory_path")
        .str.replace(CONVERSATION, "")
        .str.replace(r"\.jsonl?(\.gz)?$", "")
        .str.extract(r"[^/\\]*$", 0)
    )

    def named(ids: pl.Expr, *, is_own: bool = False) -> pl.LazyFrame:
        return rows.lazy().select("record", "ts", "is_placeholder", id=ids, is_own=is_own).drop_nulls("id")

    stated = pl.concat(
        [named(pl.col("session_id"), is_own=True), named(pl.col("cc_session_uuid")), named(pl.col("session_label"))]
    )
    parts = [stated, named(stem).join(stated, on="id", how="anti")]
    if with_transcripts:
        parts.append(named(TRANSCRIPT + pl.col("trajectory_path").str.replace(CONVERSATION, "")))
    return pl.concat(parts).filter(pl.col("id") != POOLED_ID).unique(("id", "record"), keep="first").collect()
