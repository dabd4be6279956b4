"""Arms that have the right sizes but were not drawn by independent coins: tied to another lesson, or run in batches."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy import sparse

from lesson_pipeline.stats.coins import PairSums, streak_totals
from lesson_pipeline.stats.estimate import Flags, Floats
from lesson_pipeline.weekly.analysis.history import Coins, History


def linked_lessons(history: History, keeps_rate: Flags, least_flips: int) -> pl.DataFrame:
    """By week, the two lessons whose coins are most clearly tied, with a p-value that allows for all pairs and looks.

    Only lessons that keep to their rates are tested, so that a wrong rate is not reported twice.
    """
    coins, size = history.coins, history.lessons.height
    n_flips = history.totals(coins.pairs)()
    coins = coins.where(n_flips[-1, coins.pairs.column] >= least_flips)
    standardised = sparse.csr_array(
        (coins.surprise / np.sqrt(coins.information), (coins.pairs.session, coins.pairs.column)),
        shape=(history.sessions.height, size),
    )
    starts = np.searchsorted(history.week_of, np.arange(len(history.weeks) + 1))
    sums, names, rows = PairSums(size), history.lessons["lesson"], []
    for position, week in enumerate(history.weeks):
        sums.add(standardised[starts[position] : starts[position + 1]])
        is_tested = keeps_rate[position] & (n_flips[position] >= least_flips)
        n = is_tested.sum()
        log_pairs = np.log(max(n * (n - 1) / 2, 1))
        closest = sums.closest(is_tested, log_pairs)
        if closest and closest[0] > log_pairs:
            log_e, first, second, fall_alike = closest
            rows.append((week, np.exp(log_pairs - log_e), [names[first], names[second]], fall_alike))
    schema = {
        "week": pl.Date(),
        "linked_p_value": pl.Float64(),
        "linked_lessons": pl.List(pl.String),
        "linked_fall_alike": pl.Boolean(),
    }
    return pl.DataFrame(rows, schema=schema, orient="row")


def batch_columns(history: History, keeps_rate: Flags) -> dict[str, NDArray[Any]]:
    """By week, the lesson with the least likely streak of withheld flips, and the chance of one among so many flips."""
    p_value, length = withheld_streaks(history, history.coins)
    if not p_value.size:
        return {"batch_p_value": np.asarray(1.0), "batch_lesson": np.asarray(""), "batch_length": np.asarray(0.0)}
    p_value = np.where(keeps_rate, p_value, 1.0)
    worst = p_value.argmin(axis=1, keepdims=True)
    return {
        "batch_p_value": np.take_along_axis(p_value, worst, axis=1),
        "batch_lesson": history.lessons["lesson"].to_numpy().astype(str)[worst],
        "batch_length": np.take_along_axis(length, worst, axis=1),
    }


def withheld_streaks(history: History, coins: Coins) -> tuple[Floats, Floats]:
    """By week and column: the p-value of its least likely streak so far, and the length of its longest.

    A streak of kept flips is left to the tests of the rates, since an outage of the holdout makes one too. Sessions
    that ended at the same time are in no order, so a kept flip among them breaks the streak for all.
    """
    order = np.argsort(coins.pairs.column.astype(np.int64) * history.sessions.height + coins.pairs.session)
    session, column, kept = coins.pairs.session[order], coins.pairs.column[order], coins.kept[order]
    is_first = np.diff(column, prepend=-1) != 0
    ended = history.sessions["ended_at"].to_physical().to_numpy()[session]
    moment = (is_first | (np.diff(ended, prepend=0) != 0)).cumsum()
    hits = np.bincount(moment, kept)[moment] == 0
    total = history.totals(coins.pairs)
    n_flips, cells = total(), total.cell[order][hits]

    def largest_streak(values: Floats) -> Floats:
        grid = np.zeros(n_flips.shape)
        np.maximum.at(grid.ravel(), cells, streak_totals(values, hits, is_first)[hits])
        return np.maximum.accumulate(grid, axis=0)

    chance = np.exp(-largest_streak(-np.log(coins.epsilon[order])))
    starts = np.maximum(n_flips.sum(axis=1, keepdims=True), 1)
    return np.minimum(starts * chance, 1.0), largest_streak(np.ones(len(hits)))
