"""Whether the holdout so far behaves like a fair experiment.

The tests rest on the logged coins alone. One of them is that a session's coins are independent, so that the others need
no clustering.
"""

import numpy as np
import polars as pl

from lesson_pipeline.analysis.history import History, Scores, Totals
from lesson_pipeline.config import Checks
from lesson_pipeline.stats.counts import binomial_p_value, shared_coin_p_value, split_p_value
from lesson_pipeline.stats.estimate import Floats, Integers, ratio
from lesson_pipeline.tables.estimates import EXPERIMENT_HEALTH
from lesson_pipeline.tables.linked import UNKNOWN


def experiment_health(history: History, grades: pl.DataFrame, settings: Checks) -> pl.DataFrame:
    """The `experiment_health` table."""
    if not history.weeks:
        return EXPERIMENT_HEALTH.empty()
    harness, harnesses = history.codes("harness")
    by_harness = _withholding(history, harness, len(harnesses))
    harness_p = binomial_p_value(*by_harness)
    worst = np.nan_to_num(harness_p, nan=np.inf).argmin(axis=1, keepdims=True)
    harness_p = np.take_along_axis(harness_p, worst, axis=1)
    withheld, n, expected = (sums.sum(axis=1, keepdims=True) for sums in by_harness)
    balance_p = binomial_p_value(withheld, n, expected)
    coins, independence_p = history.coins, _independence(history)
    anyway = ratio(history.session_totals(coins.pairs.session)(coins.delivered & ~coins.kept), withheld)
    balance = {
        "n_pairs": n,
        "withheld_share": ratio(withheld, n),
        "expected_share": ratio(expected, n),
        "balance_p_value": balance_p,
        "worst_harness": harnesses.fill_null(UNKNOWN).to_numpy().astype(str)[worst],
        "harness_p_value": harness_p,
        "is_balanced": ~(np.fmin(balance_p, harness_p) < settings.health_p),
        "independence_p_value": independence_p,
        "is_independent": ~(independence_p < settings.health_p),
        "delivered_anyway_share": anyway,
        "efficiency": (1 - anyway) ** 2,
    }
    rows = pl.concat(
        history.rows(np.ones(n.shape, dtype=bool), balance | _missingness(history, scores), scores)
        for scores in history.scores(grades)
    )
    is_missing_evenly = pl.col("missing_p_value").fill_nan(1) >= settings.health_p
    return EXPERIMENT_HEALTH.conform(
        rows.with_columns(
            is_missing_evenly=is_missing_evenly,
            is_healthy=pl.col("is_balanced") & pl.col("is_independent") & is_missing_evenly.all().over("week"),
            worst_harness=pl.when(pl.col("n_pairs") > 0).then("worst_harness"),
        )
    )


def lesson_health(history: History, scores: Scores) -> dict[str, Floats]:
    """The tests of balance and of missing scores on each lesson's own pairs, where one fault is not diluted."""
    coins, (n_weeks, n_lessons) = history.coins, history.shape
    column = 2 * coins.pairs.lesson + ~scores.known[coins.pairs.session]
    total = Totals(history.week_of[coins.pairs.session], column, (n_weeks, 2 * n_lessons))
    counts = [total(values).reshape(n_weeks, n_lessons, 2) for values in (~coins.kept, None, coins.epsilon)]
    return {
        "balance_p_value": binomial_p_value(*(sums.sum(axis=-1) for sums in counts)),
        "missing_p_value": split_p_value(*counts),
    }


def _independence(history: History) -> Floats:
    coins = history.coins
    n, withheld, chances, log_likelihood = (
        np.bincount(coins.pairs.session, values, history.sessions.height).astype(np.float64)
        for values in (None, ~coins.kept, coins.epsilon, -np.log(coins.inverse_chance()))
    )
    several = n > 1
    sessions = (n, withheld, ratio(chances, n), log_likelihood)
    return shared_coin_p_value(history.session_totals(several), *(values[several] for values in sessions))


def _withholding(history: History, group: Integers, size: int) -> tuple[Floats, Floats, Floats]:
    """Running counts per group of sessions: pairs withheld, pairs, and pairs that the rates would withhold."""
    coins, sessions = history.coins, history.coins.pairs.session
    total = Totals(history.week_of[sessions], group[sessions], (len(history.weeks), size))
    return total(~coins.kept), total(), total(coins.epsilon)


def _missingness(history: History, scores: Scores) -> dict[str, Floats]:
    """The test is against the rate at which pairs were in fact withheld, so an imbalance is not reported twice."""
    withheld, n, expected = _withholding(history, (~scores.known).astype(np.int64), 2)
    kept = n - withheld
    return {
        "missing_kept": ratio(kept[:, 1:], kept.sum(axis=1, keepdims=True)),
        "missing_withheld": ratio(withheld[:, 1:], withheld.sum(axis=1, keepdims=True)),
        "missing_p_value": split_p_value(withheld, n, expected)[:, None],
    }
