"""Noise that can be taken out of a grade without bias, because the coin of the lesson in question cannot move it.

That is a prediction from what was fixed before the coin, and the luck of the other lessons' coins. Subtracting either
adds no bias, however poor the model is.
"""

from collections import defaultdict

import numpy as np
import polars as pl
from scipy import sparse

from lesson_pipeline.settings.declarations import Baseline, Settings
from lesson_pipeline.stats.estimate import Flags, Floats, Integers, ratio
from lesson_pipeline.stats.regression import expanding_residuals
from lesson_pipeline.weekly.analysis.history import Coins, History, last_week
from lesson_pipeline.weekly.analysis.scores import Scores, each_metric
from lesson_pipeline.weekly.analysis.setup import DIMENSIONS, has_gaps, setup_codes
from lesson_pipeline.weekly.tables.estimates import ADJUSTED_GRADES

Noises = list[tuple[Scores, Floats]]
"""Each metric's adjusted scores, and for each coin the luck of its session's other coins."""


def adjust_grades(
    history: History, grades: pl.DataFrame, start_matches: pl.DataFrame, settings: Settings
) -> pl.DataFrame:
    """The `adjusted_grades` table."""
    alike = defaultdict(list)  # Metrics that the same sessions have can share the costly part of a fit.
    for scores in each_metric(history, grades, settings):
        alike[scores.known.tobytes()].append(scores)
    return ADJUSTED_GRADES.stack(
        pl.DataFrame(
            {"session_key": history.keys.filter(scores.known), "value": scores.uncapped[scores.known], "adjusted": y}
        ).with_columns(metric=pl.lit(scores.metric.name))
        for metrics in alike.values()
        for scores, y in zip(metrics, _residuals(history, metrics, start_matches, settings.baseline).T, strict=True)
    )


def with_noise(history: History, adjusted: pl.DataFrame, settings: Settings) -> Noises:
    """What the estimates of lessons, texts and segments start from."""
    metrics = each_metric(history, adjusted, settings)
    return [(scores, other_coins(scores, history.versions.coins, settings.baseline)) for scores in metrics]


def other_coins(scores: Scores, coins: Coins, settings: Baseline) -> Floats:
    """For each coin, how far the session's other coins moved its score, by their effects in earlier weeks."""
    history, session, surprise = scores.history, coins.pairs.session, coins.surprise
    if not settings.enabled:
        return np.zeros(len(session))
    total, y = history.totals(coins.pairs), np.nan_to_num(scores.adjusted)[session]
    information = coins.information * scores.known[session]
    gains = surprise * y
    gain, variance = total(gains), np.maximum(total(information * y**2), total(gains**2))
    effect = np.where(gain**2 > settings.other_coins_errors**2 * variance, ratio(gain, total(information)), 0.0)
    own = last_week(effect).ravel()[total.cell] * surprise
    return np.asarray(np.bincount(session, own, history.sessions.height)[session] - own)


def _residuals(history: History, metrics: list[Scores], start_matches: pl.DataFrame, settings: Baseline) -> Floats:
    known = metrics[0].known
    y = np.column_stack([scores.centred[known] for scores in metrics])
    if not settings.enabled:
        return y
    features, is_usable = _features(history, known, start_matches, settings)
    ends = history.session_totals(known)().ravel().astype(int)
    return expanding_residuals(features[known], y, ends, settings.ridge_penalty, settings.max_features, is_usable)


def _features(
    history: History, known: Flags, start_matches: pl.DataFrame, settings: Baseline
) -> tuple[sparse.csr_array, Flags]:
    """Indicators of each session's setup and week and of its first event's lessons; and which each week may use."""
    n, n_weeks = history.sessions.height, len(history.weeks)
    blocks, is_usable = [], []

    def add(session: Integers, column: Integers, size: int, weeks: Flags) -> None:
        blocks.append(sparse.csr_array((np.ones(len(session)), (session, column)), shape=(n, size)))
        is_usable.append(np.broadcast_to(weeks[:, None], (n_weeks, size)))

    for column in (*DIMENSIONS, *(["category"] if settings.use_inferred_category else [])):
        codes, values, is_missing = setup_codes(history, column)
        add(np.arange(n), codes, len(values), ~has_gaps(history, is_missing[codes], known))
    always, matched = np.ones(n_weeks, dtype=bool), history.pairs(start_matches)
    add(np.arange(n), history.week_of, n_weeks, always)
    add(matched.session, matched.column, matched.size, always)
    return sparse.hstack(blocks, format="csr"), np.hstack(is_usable)
