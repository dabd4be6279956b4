"""Baseline adjustment: each grade less a prediction from what was fixed before the coin.

The prediction is independent of the session's own coins, so subtracting it removes noise and adds no bias, however
poor the model is.
"""

from collections import defaultdict

import numpy as np
import polars as pl
from scipy import sparse

from lesson_pipeline.analysis.history import History, Scores
from lesson_pipeline.config import Baseline
from lesson_pipeline.stats.estimate import Floats
from lesson_pipeline.stats.regression import expanding_residuals
from lesson_pipeline.tables.estimates import ADJUSTED_GRADES

FIXED_BEFORE_THE_COIN = ("planned_category", "model", "harness", "judge", "week")


def adjust_grades(
    history: History, grades: pl.DataFrame, start_matches: pl.DataFrame, settings: Baseline
) -> pl.DataFrame:
    """The `adjusted_grades` table."""
    features = _features(history, start_matches, settings)
    alike = defaultdict(list)  # Metrics that the same sessions have can share the costly part of a fit.
    for scores in history.scores(grades):
        alike[scores.known.tobytes()].append(scores)
    return ADJUSTED_GRADES.stack(
        pl.DataFrame(
            {
                "session_key": history.keys.filter(scores.known),
                "value": scores.values[scores.known],
                "adjusted": adjusted,
            }
        ).with_columns(metric=pl.lit(scores.metric))
        for metrics in alike.values()
        for scores, adjusted in zip(metrics, _residuals(history, features, metrics, settings).T, strict=True)
    )


def _features(history: History, start_matches: pl.DataFrame, settings: Baseline) -> sparse.csr_array:
    """Indicators of each session's setup and week, and of the lessons that matched at its first event."""
    n = history.sessions.height
    blocks = []
    for column in (*FIXED_BEFORE_THE_COIN, *(["category"] if settings.use_inferred_category else [])):
        codes, values = history.codes(column)
        blocks.append(sparse.csr_array((np.ones(n), (np.arange(n), codes)), shape=(n, len(values))))
    matched = history.pairs(start_matches)
    ones = np.ones(len(matched.session))
    blocks.append(sparse.csr_array((ones, (matched.session, matched.lesson)), shape=(n, history.lessons.height)))
    return sparse.hstack(blocks, format="csr")


def _residuals(history: History, features: sparse.csr_array, metrics: list[Scores], settings: Baseline) -> Floats:
    known = metrics[0].known
    y = np.column_stack([scores.centred[known] for scores in metrics])
    if not settings.enabled:
        return y
    ends = history.session_totals(known)().ravel().astype(int)
    return expanding_residuals(features[known], y, ends, settings.ridge_penalty, settings.max_features)
