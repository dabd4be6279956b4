"""Each lesson's effect within each model, harness, agent and planned category, and whether those effects differ."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import polars as pl

from lesson_pipeline.settings.declarations import Settings
from lesson_pipeline.stats.heterogeneity import q_test_p_value
from lesson_pipeline.stats.multiplicity import e_bh
from lesson_pipeline.weekly.analysis.estimates.baseline import Noises
from lesson_pipeline.weekly.analysis.estimates.estimator import Estimator
from lesson_pipeline.weekly.analysis.estimates.health import uneven_p_value
from lesson_pipeline.weekly.analysis.history import History, each_family, recently
from lesson_pipeline.weekly.analysis.setup import DIMENSIONS, setup_codes
from lesson_pipeline.weekly.analysis.standing import with_standing
from lesson_pipeline.weekly.tables.estimates import HOLDOUT_BY_SEGMENT


def estimate_segments(
    history: History, metrics: Noises, by_version: pl.DataFrame, health: pl.DataFrame, settings: Settings
) -> pl.DataFrame:
    """The `holdout_by_segment` table. All its rows of one week are one family of tests."""
    parts = [rows for dimension in DIMENSIONS for rows in _of_dimension(history, dimension, metrics, settings)]
    if not parts:
        return HOLDOUT_BY_SEGMENT.empty()
    rows = pl.concat(part for position in range(len(metrics)) for part in parts[position :: len(metrics)])
    evidence = pl.when("differs").then("e_value").otherwise(0.0)
    is_decisive = each_family(partial(e_bh, level=settings.holdout.e_level), rows, evidence, "week")
    return HOLDOUT_BY_SEGMENT.conform(
        with_standing(rows.with_columns(is_decisive=is_decisive), health, settings, by_version)
    )


def _of_dimension(history: History, dimension: str, metrics: Noises, settings: Settings) -> Iterator[pl.DataFrame]:
    """The rows of each metric, given its scores and their noise from other coins; none if no session has a value."""
    segment, names, is_missing = setup_codes(history, dimension)
    if is_missing.all():
        return
    limits, versions = settings.holdout, history.versions
    # A column is one text in one segment. Those that never reach the floor are left out, since most are.
    codes = versions.coins.pairs.column * len(names) + segment[versions.coins.pairs.session]
    strata, n_withheld = np.unique(codes[~versions.coins.kept], return_counts=True)
    strata = strata[(n_withheld >= limits.min_withheld) & ~is_missing[strata % len(names)]]
    column = pl.Series(codes).replace_strict(strata, np.arange(len(strata)), default=-1).to_numpy()
    counts = column >= 0
    coins = versions.coins.regroup(column, len(strata)).where(counts)
    version_of, segment_of = np.divmod(strata, len(names))
    _, first_columns, position = np.unique(version_of, return_index=True, return_inverse=True)
    is_wanted = versions.is_latest
    if is_missing.any():  # A text that changes which sessions have the value would show only its survivors.
        is_uneven = uneven_p_value(history, versions.coins, is_missing[segment]) < settings.checks.health_p
        is_wanted = is_wanted & ~is_uneven
    described = versions.names[version_of].to_dict() | {
        "segment": names.gather(segment_of),
        "n_recent": recently(history.totals(coins.pairs)(), settings.observational.recent_weeks),
    }
    for scores, noise in metrics:
        estimator = Estimator(scores, coins, noise[counts], limits)
        p_value = q_test_p_value(partial(np.add.reduceat, indices=first_columns, axis=1), estimator.effect)[:, position]
        differs = p_value < limits.segment_p
        columns = estimator.columns() | described | {"differs_p_value": p_value, "differs": differs}
        columns["e_value"] = estimator.e_values(np.asarray(differs.any(axis=0)))
        rows = scores.rows(estimator.is_scored & is_wanted[:, version_of], columns)
        yield rows.with_columns(dimension=pl.lit(dimension))
