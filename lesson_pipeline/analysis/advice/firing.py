"""How often and how well a lesson fired before and after an edit."""

import numpy as np
import polars as pl

from lesson_pipeline.analysis.history import History
from lesson_pipeline.config import Settings
from lesson_pipeline.stats.estimate import ratio
from lesson_pipeline.weeks import WEEK


def firing_around(history: History, edits: pl.DataFrame) -> pl.DataFrame:
    """By edit and week, running sums on each side, as far as the lesson's next such edit or its first match."""
    ended = history.sessions["ended_at"]
    cuts = edits.select(
        "edit", column=history.lesson_positions(edits), cut=ended.search_sorted(edits["at"]).cast(pl.Int64)
    )
    pairs = (history.exposed, history.assigned.where(~history.assignments["delivered"].to_numpy()))
    accuracies: tuple[pl.Series | pl.Expr, ...] = (history.exposures["trigger_acc"], pl.lit(None, pl.Float64))
    matches = pl.concat(
        pl.DataFrame({"column": each.column, "session": each.session.astype(np.int64)}).with_columns(accuracy=accuracy)
        for each, accuracy in zip(pairs, accuracies, strict=True)
    ).join(cuts, on="column", how="semi")
    cut = pl.col("cut")
    spans = (
        cuts.join(matches.group_by("column").agg(first=pl.col("session").min()), on="column")
        .sort("edit")
        .with_columns(
            start=pl.max_horizontal(
                pl.when(cut != cut.shift()).then(cut.shift()).forward_fill().over("column"), "first"
            ),
            end=pl.when(cut != cut.shift(-1)).then(cut.shift(-1)).backward_fill().over("column").fill_null(len(ended)),
        )
    )
    weeks = pl.DataFrame({"week": history.weeks, "week_end": np.bincount(history.week_of).cumsum()})
    rows = spans.join(weeks, how="cross").with_columns(pl.col("start", "cut", "end").clip(upper_bound="week_end"))
    accuracy = pl.col("accuracy")
    sums = {
        "matches": pl.col("session").is_not_null(),
        "scores": accuracy.is_not_null(),
        "total": accuracy.fill_null(0),
        "squares": accuracy.fill_null(0) ** 2,
    }
    running = matches.sort("session").select(
        "column", "session", **{name: value.cast(pl.Float64).cum_sum().over("column") for name, value in sums.items()}
    )

    def before(limit: str) -> pl.DataFrame:
        """The sums over each row's lesson in the sessions before its `limit`."""
        found = (
            rows.with_row_index()
            .sort(limit)
            .join_asof(
                running,
                left_on=limit,
                right_on="session",
                by="column",
                allow_exact_matches=False,
                check_sortedness=False,
            )
        )
        return found.sort("index").select(*sums, sessions=pl.col(limit).cast(pl.Float64)).fill_null(0)

    start, middle, end = map(before, ("start", "cut", "end"))
    sides = (
        (middle - start).select(pl.all().name.suffix("_before")),
        (end - middle).select(pl.all().name.suffix("_after")),
    )
    return pl.concat([rows.select("edit", "week"), *sides], how="horizontal")


def delivery_rates_before(rows: pl.DataFrame, history: History, settings: Settings) -> pl.DataFrame:
    """For each edit, the share of sessions that had the lesson in the weeks before."""
    edits, ended = rows.select("edit", "lesson", "at").unique(), history.sessions["ended_at"]
    end = ended.search_sorted(edits["at"]).to_numpy().astype(np.int64)
    last = ended.gather(np.maximum(end - 1, 0))
    start = ended.search_sorted(last - settings.observational.recent_weeks * WEEK).to_numpy().astype(np.int64)
    deliveries = np.sort(history.exposed.column.astype(np.int64) * len(ended) + history.exposed.session)
    first = history.lesson_positions(edits).astype(np.int64) * len(ended)
    n = np.searchsorted(deliveries, first + end) - np.searchsorted(deliveries, first + start)
    return edits.select("edit", delivery_rate=pl.Series(ratio(n, end - start)).fill_nan(None))
