"""What else changed from week to week: the judge, the rates, the exempt lessons and the mix of categories."""

import numpy as np
import polars as pl

from lesson_pipeline.settings.declarations import Plateau
from lesson_pipeline.stats.estimate import Flags, ratio
from lesson_pipeline.weekly.analysis.history import History, Totals
from lesson_pipeline.weekly.tables.estimates import WEEKLY_CONTEXT
from lesson_pipeline.weekly.tables.linked import UNKNOWN


def weekly_context(history: History, settings: Plateau) -> pl.DataFrame:
    """The `weekly_context` table."""
    if not history.weeks:
        return WEEKLY_CONTEXT.empty()
    weeks = pl.DataFrame(
        {
            "week": history.weeks,
            "n_sessions": np.bincount(history.week_of),
            "exempt_changed": _exempt_changed(history),
            "starved_categories": pl.Series(_starved(history, settings), dtype=pl.List(pl.String)),
        }
    )
    rates = history.assignments.filter(pl.col("left_out").is_null())
    return WEEKLY_CONTEXT.conform(
        weeks.join(_most_frequent(history.sessions, "judge"), on="week", how="left", maintain_order="left")
        .join(_most_frequent(rates, "epsilon"), on="week", how="left", maintain_order="left")
        .join(
            _flat_rates(history.sessions.filter(~history.is_all_off), rates),
            on="week",
            how="left",
            maintain_order="left",
        )
        .with_columns(judge_changed=_changes("judge"), rates_changed=_changes("flat_rate"))
    )


def _flat_rates(sessions: pl.DataFrame, flips: pl.DataFrame) -> pl.DataFrame:
    """The rate that was set for all lessons, which a plan's rates for single lessons leave as it is.

    Where the logs give rates for single lessons only, a week has a flat rate if they are all the same.
    """
    logged = _most_frequent(sessions.filter(pl.col("logged_epsilon") > 0), "logged_epsilon")
    shared = flips.group_by("week").agg(shared=pl.when(pl.col("epsilon").n_unique() == 1).then(pl.col("epsilon").min()))
    return shared.join(logged, on="week", how="left").select("week", flat_rate=pl.coalesce("logged_epsilon", "shared"))


def _most_frequent(rows: pl.DataFrame, column: str) -> pl.DataFrame:
    counts = rows.group_by("week", column).len().drop_nulls()
    return counts.sort("len", column).unique("week", keep="last").drop("len")


def _changes(column: str) -> pl.Expr:
    return (pl.col(column) != pl.col(column).forward_fill().shift()).fill_null(False)


def _exempt_changed(history: History) -> Flags:
    """A lesson is exempt in a week if it was logged with a rate of 0 and met no coin, while other lessons did."""
    flipped = history.totals(history.coins.pairs).weekly() > 0
    is_spared = history.assignments["epsilon"].eq_missing(0.0).to_numpy()
    spared = history.totals(history.assigned).weekly(is_spared & ~history.is_all_off[history.assigned.session]) > 0
    spared &= flipped.any(axis=1, keepdims=True)
    changed = np.zeros(len(history.weeks), dtype=bool)
    last = np.zeros(history.lessons.height)
    for week, status in enumerate(np.where(flipped, 1.0, -1.0 * spared)):
        changed[week] = (status * last < 0).any()
        last = np.where(status != 0, status, last)
    return changed


def _starved(history: History, settings: Plateau) -> list[list[str]]:
    category, names = history.codes("category")
    weekly = Totals(history.week_of, category, (len(history.weeks), len(names))).weekly()
    before = weekly.cumsum(axis=0) - weekly
    share, earlier = (ratio(counts, counts.sum(axis=1, keepdims=True)) for counts in (weekly, before))
    starved = (share < settings.starved_share) & (earlier > settings.starved_share)
    return [sorted(set(names.filter(week)) - {UNKNOWN}) for week in starved]
