"""Whether the holdout so far behaves like a fair experiment.

Both tests rest on the logged coin alone. Coins are independent even within a session, so neither needs clustering.
"""

import numpy as np
import polars as pl

from lesson_pipeline.analysis.history import History, Scores, Totals
from lesson_pipeline.config import Checks
from lesson_pipeline.stats.counts import binomial_p_value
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
    coins = history.coins
    anyway = ratio(history.session_totals(coins.pairs.session)(coins.delivered & ~coins.kept), withheld)
    balance = {
        "n_pairs": n,
        "withheld_share": ratio(withheld, n),
        "expected_share": ratio(expected, n),
        "balance_p_value": balance_p,
        "worst_harness": harnesses.fill_null(UNKNOWN).to_numpy().astype(str)[worst],
        "harness_p_value": harness_p,
        "is_balanced": ~(np.fmin(balance_p, harness_p) < settings.health_p),
        "delivered_anyway_share": anyway,
        "efficiency": (1 - anyway) ** 2,
    }
    return EXPERIMENT_HEALTH.stack(
        history.rows(np.ones(n.shape, dtype=bool), balance | _missingness(history, scores), scores)
        .with_columns(is_missing_evenly=~(pl.col("missing_p_value").fill_nan(1) < settings.health_p))
        .with_columns(
            is_healthy=pl.col("is_balanced") & pl.col("is_missing_evenly"),
            worst_harness=pl.when(pl.col("n_pairs") > 0).then("worst_harness"),
        )
        for scores in history.scores(grades)
    )


def _withholding(history: History, group: Integers, size: int) -> tuple[Floats, Floats, Floats]:
    """Running counts per group of sessions: pairs withheld, pairs, and pairs that the rates would withhold."""
    coins, sessions = history.coins, history.coins.pairs.session
    total = Totals(history.week_of[sessions], group[sessions], (len(history.weeks), size))
    return total(~coins.kept), total(), total(coins.epsilon)


def _missingness(history: History, scores: Scores) -> dict[str, Floats]:
    """Does the smaller of the two groups, graded or not, hold its share of the withheld pairs?

    The logged rates are scaled to the number withheld overall, so that an imbalance is not reported twice.
    """
    withheld, n, expected = _withholding(history, (~scores.known).astype(np.int64), 2)
    expected *= ratio(withheld.sum(axis=1, keepdims=True), expected.sum(axis=1, keepdims=True))
    smaller = n.argmin(axis=1, keepdims=True)
    kept = n - withheld
    return {
        "missing_kept": ratio(kept[:, 1:], kept.sum(axis=1, keepdims=True)),
        "missing_withheld": ratio(withheld[:, 1:], withheld.sum(axis=1, keepdims=True)),
        "missing_p_value": np.take_along_axis(binomial_p_value(withheld, n, expected), smaller, axis=1),
    }
