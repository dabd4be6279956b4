"""The unproven lessons as a whole: ordinary sessions against those in which a coin switched all of them off.

This assumes nothing about how effects combine. Every session that met that coin counts, even if nothing matched in it,
so the effect is that on the average session, and no choice of sessions can depend on the arm. Lessons change, so
it is also estimated on the recent weeks alone.
"""

from functools import partial

import numpy as np
import polars as pl

from lesson_pipeline.core.metrics import REWARD
from lesson_pipeline.settings.declarations import Settings
from lesson_pipeline.stats.estimate import Estimate
from lesson_pipeline.stats.multiplicity import e_bh
from lesson_pipeline.stats.sequences import within_errors
from lesson_pipeline.weekly.analysis.estimates.coin_patterns import withheld_streaks
from lesson_pipeline.weekly.analysis.estimates.holdout import Grids, measure_coins
from lesson_pipeline.weekly.analysis.history import Coins, History, Pairs, each_family
from lesson_pipeline.weekly.analysis.scores import Scores, each_metric
from lesson_pipeline.weekly.analysis.standing import OWN_FAULTS, with_standing
from lesson_pipeline.weekly.tables.estimates import ALL_OFF_EFFECT, ALL_OFF_WINDOW
from lesson_pipeline.weekly.weeks import WEEK


def estimate_all_off(
    history: History, adjusted: pl.DataFrame, health: pl.DataFrame, settings: Settings
) -> pl.DataFrame:
    """The `all_off_effect` table, from the first week with such a coin."""
    coins = _coins(history)
    if not len(coins.kept):
        return ALL_OFF_EFFECT.empty()
    has_begun = history.totals(coins.pairs)() > 0
    batch_p_value, _ = withheld_streaks(history, coins)
    first, length = int(has_begun.argmax()), settings.plateau.window_weeks
    windows = _in_windows(history, coins, first, length)
    of_all_weeks, of_windows = [], []
    for scores in each_metric(history, adjusted, settings):
        grids = measure_coins(scores, coins, settings)
        grids["is_coin_broken"] = np.fmin(grids["balance_p_value"], batch_p_value) < settings.checks.health_p
        of_all_weeks.append(scores.rows(has_begun, grids))
        if windows.pairs.size:
            own_week = np.eye(len(history.weeks), windows.pairs.size, -(first + length), dtype=bool)
            of_windows.append(scores.rows(own_week, _measure_windows(scores, windows, grids, settings)))
    rows = _judged(of_all_weeks, health, settings).with_columns(start=history.weeks[first])
    recent = (_judged(of_windows, health, settings) if of_windows else rows.clear()).select(
        "week",
        "metric",
        pl.col(ALL_OFF_WINDOW).name.prefix("window_"),
        window_start=pl.col("week") - (length - 1) * WEEK,
    )
    return ALL_OFF_EFFECT.conform(rows.join(recent, on=("week", "metric"), how="left", maintain_order="left"))


def _judged(parts: list[pl.DataFrame], health: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    rows = pl.concat(parts).fill_nan(None)
    is_selected = each_family(
        partial(e_bh, level=settings.holdout.e_level), rows, pl.col("e_value"), "week", pl.col("metric") == REWARD
    )
    rows = rows.with_columns(
        # This answer leads the report, so the interval beside it must exclude 0 too.
        is_decisive=pl.lit(is_selected) & (pl.col("seq_low") * pl.col("seq_high") > 0).fill_null(False),
        n_on="n_kept",
        n_off="n_withheld",
        mean_on="mean_with",
        mean_off=pl.col("mean_with") - pl.col("delta"),
        missing_on="missing_kept",
        missing_off="missing_withheld",
    )
    return with_standing(rows, health, settings)


def _in_windows(history: History, coins: Coins, first: int, length: int) -> Coins:
    """A column for each stretch of `length` weeks that starts after the week `first`, with the coins of those weeks."""
    n_windows = max(len(history.weeks) - first - length, 0)
    column = history.week_of[coins.pairs.session][:, None] - first - 1 - np.arange(length)
    is_window = (column >= 0) & (column < n_windows)
    coin = np.nonzero(is_window)[0]
    pairs = Pairs(coins.pairs.session[coin], column[is_window], n_windows)
    return Coins(pairs, coins.kept[coin], coins.epsilon[coin], coins.delivered[coin])


def _measure_windows(scores: Scores, windows: Coins, whole: Grids, settings: Settings) -> Grids:
    """Each week brings a new window, so its range is as wide as the trend's or wider. It inherits any fault."""
    grids = measure_coins(scores, windows, settings)
    estimate = Estimate(grids["delta"], grids["se"], grids["n_withheld"] - 1)
    low, high = within_errors(estimate, settings.plateau.bound_errors)
    return grids | {
        "seq_low": np.minimum(low, grids["seq_low"]),
        "seq_high": np.maximum(high, grids["seq_high"]),
        **{fault: grids[fault] | whole[fault] for fault in OWN_FAULTS},
    }


def _coins(history: History) -> Coins:
    """One coin for each session that could have fallen either way. Kept means an ordinary session."""
    rate = history.sessions["all_off_rate"]
    was_drawn = rate.is_between(0, 1, closed="none") & history.sessions["all_off"].is_not_null()
    session = np.flatnonzero(was_drawn.fill_null(False).to_numpy())
    is_on = ~history.is_all_off[session]
    return Coins(Pairs(session, np.zeros_like(session), 1), is_on, rate.to_numpy()[session], is_on)
