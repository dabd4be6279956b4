"""Lessons that mostly match together. One may cover for another, so that withholding either alone shows nothing."""

from collections import defaultdict

import numpy as np
import polars as pl
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from lesson_pipeline.settings.declarations import Settings
from lesson_pipeline.stats.estimate import Flags
from lesson_pipeline.weekly.analysis.estimates.estimator import Estimator
from lesson_pipeline.weekly.analysis.estimates.robustness import worst_case
from lesson_pipeline.weekly.analysis.history import Coins, History, Pairs
from lesson_pipeline.weekly.analysis.scores import each_metric
from lesson_pipeline.weekly.analysis.standing import with_standing
from lesson_pipeline.weekly.tables.estimates import HOLDOUT_BY_TWINS

Texts = tuple[int, ...]
"""Columns of `History.versions`."""


def estimate_twins(
    history: History, adjusted: pl.DataFrame, by_version: pl.DataFrame, health: pl.DataFrame, settings: Settings
) -> pl.DataFrame:
    """The `holdout_by_twins` table: any of a set kept against all withheld, with a row for each of its lessons."""
    sets = _find_sets(history, settings) if history.weeks else {}
    if not sets:
        return HOLDOUT_BY_TWINS.empty()
    coins, names = _as_one_coin(history, list(sets)), history.versions.names
    members = pl.concat(
        names[list(each)].with_columns(set=position, twins=pl.col("lesson").implode())
        for position, each in enumerate(sets)
    ).with_columns(pl.col("twins").list.set_difference(pl.concat_list("lesson")).list.sort())
    # A set is one more test beside the lessons, so it must stand out among as many as they are.
    least_evidence = history.seen.sum(axis=1, keepdims=True) / settings.holdout.e_level
    parts, no_noise = [], np.zeros(len(coins.kept))
    for scores in each_metric(history, adjusted, settings):
        estimator = Estimator(scores, coins, no_noise, settings.holdout)
        e_value = estimator.e_values()
        columns = estimator.columns() | worst_case(estimator, coins, no_noise, settings.holdout)
        columns |= {"e_value": e_value, "is_decisive": e_value >= least_evidence}
        columns |= {"skip_reason": estimator.skip_reason, "set": np.arange(len(sets), dtype=np.int32)}
        rows = scores.rows(np.column_stack(list(sets.values())), columns)
        parts.append(rows.join(members, on="set", maintain_order="left_right"))
    return HOLDOUT_BY_TWINS.conform(with_standing(pl.concat(parts), health, settings, by_version))


def _find_sets(history: History, settings: Settings) -> dict[Texts, Flags]:
    """The latest texts of each set of lessons that are linked as twins, and the weeks as of which they are."""
    pairs, versions, floor = history.coins.pairs, history.versions, settings.verdicts.negligible_withheld
    pairs = pairs.where(np.bincount(pairs.column, minlength=pairs.size)[pairs.column] >= floor)
    matches = sparse.csr_array(
        (np.ones(len(pairs.session)), (pairs.session, pairs.column)), (len(history.week_of), pairs.size)
    )
    together = sparse.csr_array((pairs.size, pairs.size))
    starts = np.searchsorted(history.week_of, np.arange(len(history.weeks) + 1))
    sets: dict[Texts, Flags] = defaultdict(lambda: np.zeros(len(history.weeks), dtype=bool))
    for week in range(len(history.weeks)):
        new = matches[starts[week] : starts[week + 1]]
        together = together + new.T @ new
        n, both = together.diagonal(), together.tocoo()
        least = np.maximum(settings.holdout.twin_share * np.maximum(n[both.row], n[both.col]), floor)
        is_twin = (both.data >= least) & (both.row != both.col)
        if is_twin.any():
            links = sparse.coo_array((both.data[is_twin], (both.row[is_twin], both.col[is_twin])), both.shape)
            _, component = connected_components(links, directed=False)
            for label in np.flatnonzero(np.bincount(component) > 1):
                texts = np.flatnonzero((component[versions.lesson] == label) & versions.is_latest[week])
                sets[tuple(texts.tolist())][week] = True
    return sets


def _as_one_coin(history: History, sets: list[Texts]) -> Coins:
    """The coins of a set as one, which withholds when they all do, in the sessions that had no other of its texts."""
    coins, lesson_of, parts = history.versions.coins, history.versions.lesson, []
    for position, texts in enumerate(sets):
        own = coins.where(np.isin(lesson_of, lesson_of[list(texts)])[coins.pairs.column])
        own = own.where(~np.isin(own.pairs.session, own.pairs.session[~np.isin(own.pairs.column, texts)]))
        session, unit = np.unique(own.pairs.session, return_inverse=True)
        kept, delivered = (np.bincount(unit, flags) > 0 for flags in (own.kept, own.delivered))
        epsilon = np.exp(np.bincount(unit, np.log(own.epsilon)))
        parts.append((session, np.full(len(session), position), kept, epsilon, delivered))
    session, column, kept, epsilon, delivered = map(np.concatenate, zip(*parts, strict=True))
    return Coins(Pairs(session, column, len(sets)), kept, epsilon, delivered)
