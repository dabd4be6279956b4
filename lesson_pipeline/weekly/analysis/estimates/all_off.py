"""The unproven lessons as a whole: ordinary sessions against those in which a coin switched all of them off.

This assumes nothing about how effects combine. Every session that met that coin counts, even if nothing matched in it,
so the effect is that on the average session, and no choice of sessions can depend on the arm.
"""

from functools import partial

import numpy as np
import polars as pl

from lesson_pipeline.core.metrics import REWARD
from lesson_pipeline.settings.declarations import Settings
from lesson_pipeline.stats.multiplicity import e_bh
from lesson_pipeline.weekly.analysis.estimates.coin_patterns import withheld_streaks
from lesson_pipeline.weekly.analysis.estimates.holdout import measure_coins
from lesson_pipeline.weekly.analysis.history import Coins, History, Pairs, each_family
from lesson_pipeline.weekly.analysis.scores import each_metric
from lesson_pipeline.weekly.analysis.standing import with_standing
from lesson_pipeline.weekly.tables.estimates import ALL_OFF_EFFECT


def estimate_all_off(
    history: History, adjusted: pl.DataFrame, health: pl.DataFrame, settings: Settings
) -> pl.DataFrame:
    """The `all_off_effect` table, from the first week with such a coin."""
    coins = _coins(history)
    if not len(coins.kept):
        return ALL_OFF_EFFECT.empty()
    has_begun = history.totals(coins.pairs)() > 0
    batch_p_value, _ = withheld_streaks(history, coins)
    parts = []
    for scores in each_metric(history, adjusted, settings):
        grids = measure_coins(scores, coins, settings)
        grids["is_coin_broken"] = np.fmin(grids["balance_p_value"], batch_p_value) < settings.checks.health_p
        parts.append(scores.rows(has_begun, grids))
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
    return ALL_OFF_EFFECT.conform(with_standing(rows, health, settings))


def _coins(history: History) -> Coins:
    """One coin for each session that could have fallen either way. Kept means an ordinary session."""
    rate = history.sessions["all_off_rate"]
    was_drawn = rate.is_between(0, 1, closed="none") & history.sessions["all_off"].is_not_null()
    session = np.flatnonzero(was_drawn.fill_null(False).to_numpy())
    is_on = ~history.is_all_off[session]
    return Coins(Pairs(session, np.zeros_like(session), 1), is_on, rate.to_numpy()[session], is_on)
