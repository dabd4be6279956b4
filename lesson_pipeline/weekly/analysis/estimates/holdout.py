"""The holdout's causal estimates: for each lesson over its whole history, and for each of its texts."""

from functools import partial
from typing import Any

import numpy as np
import polars as pl

from lesson_pipeline.core.metrics import REWARD
from lesson_pipeline.settings.declarations import Holdout, Settings
from lesson_pipeline.stats.estimate import Flags, Floats
from lesson_pipeline.stats.means import Moments, welch
from lesson_pipeline.stats.multiplicity import e_bh, q_values
from lesson_pipeline.stats.shrinkage import shrink
from lesson_pipeline.weekly.analysis.estimates import over_time, robustness
from lesson_pipeline.weekly.analysis.estimates.amounts import amount_columns
from lesson_pipeline.weekly.analysis.estimates.baseline import Noises
from lesson_pipeline.weekly.analysis.estimates.estimator import Estimator
from lesson_pipeline.weekly.analysis.estimates.health import lesson_health, stands_out
from lesson_pipeline.weekly.analysis.history import Coins, History, Pairs, each_family, each_week
from lesson_pipeline.weekly.analysis.scores import Scores
from lesson_pipeline.weekly.analysis.standing import with_standing
from lesson_pipeline.weekly.tables.estimates import HOLDOUT_BY_VERSION, HOLDOUT_CAUSAL

Grids = dict[str, Any]


def estimate_effects(
    history: History, metrics: Noises, health: pl.DataFrame, settings: Settings
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """`holdout_causal` and `holdout_by_version`."""
    if not history.weeks:
        return HOLDOUT_CAUSAL.empty(), HOLDOUT_BY_VERSION.empty()
    versions, of_lessons, of_versions = history.versions, [], []
    for scores, noise in metrics:
        whole = _measure(scores, history.coins, history.unordered, noise, np.asarray(False), settings)
        tested = _test_together(whole, scores, history.coins, settings)
        of_lessons.append(scores.rows(history.seen, tested | {"lesson": history.lessons["lesson"]}))
        if versions.names["lesson"].is_duplicated().any():
            tested = _test_together(_measure_texts(whole, scores, noise, settings), scores, versions.coins, settings)
        else:
            tested = {name: grid[:, versions.lesson] for name, grid in tested.items()}
        of_versions.append(scores.rows(history.totals(versions.assigned)() > 0, tested | versions.names.to_dict()))
    lessons, texts = (
        with_standing(_with_decisions(pl.concat(rows), history, settings.holdout), health, settings)
        for rows in (of_lessons, of_versions)
    )
    return HOLDOUT_CAUSAL.conform(lessons), HOLDOUT_BY_VERSION.conform(texts)


def measure_coins(scores: Scores, coins: Coins, settings: Settings) -> Grids:
    """The same figures for coins that are not the lessons' own, and whose first flip is never in doubt."""
    none = coins.pairs.where(np.zeros(len(coins.kept), dtype=bool))
    own = _measure(scores, coins, none, np.zeros(len(coins.kept)), np.asarray(True), settings)
    return _test_together(own, scores, coins, settings)


def is_mostly_unordered(n_unknown: Floats, n_withheld: Floats, settings: Holdout) -> Flags:
    """Pairs of unknown order are the long sessions' pairs, so leaving many of them out would bias an arm."""
    return n_unknown > settings.max_unknown_share * (n_withheld + n_unknown)


def is_primary(lessons: pl.DataFrame) -> pl.Expr:
    """Over a table of effects: whether the metric is the reward or its lesson's target."""
    target = pl.col("lesson").replace_strict(lessons["lesson"], lessons["target_grade"], return_dtype=pl.String)
    return ((pl.col("metric") == REWARD) | (pl.col("metric") == target)).alias("is_primary")


def decisive(rows: pl.DataFrame, lessons: pl.DataFrame, settings: Holdout) -> pl.Series:
    """e-BH over each week's rows, in two families: the reward and each lesson's target, and all other metrics together.

    Each text of a lesson is one more test. Its k-th must also have k times the evidence, so that the chance of an
    error stays bounded however often lessons are rewritten.
    """
    evidence = pl.col("e_value").fill_nan(None)
    attempt = evidence.is_not_null().cum_sum().over("week", "metric", "lesson")
    return each_family(partial(e_bh, level=settings.e_level), rows, evidence / attempt, "week", is_primary(lessons))


def _with_decisions(rows: pl.DataFrame, history: History, settings: Holdout) -> pl.DataFrame:
    return rows.with_columns(is_decisive=decisive(rows, history.lessons, settings))


def _measure_texts(whole: Grids, scores: Scores, noise: Floats, settings: Settings) -> Grids:
    """A lesson with one text has the figures of its `whole` history, so only the rewritten ones are measured again."""
    history, versions = scores.history, scores.history.versions
    is_one_of_several = versions.names["lesson"].is_duplicated().to_numpy()
    is_rewrite = ~versions.names["lesson"].is_first_distinct().to_numpy()
    some = is_one_of_several[versions.coins.pairs.column]
    unordered = versions.assigned.where(history.is_unordered)
    apart = _measure(scores, versions.coins.where(some), unordered, noise[some], is_rewrite, settings)
    return {name: np.where(is_one_of_several, apart[name], grid[:, versions.lesson]) for name, grid in whole.items()}


def _measure(
    scores: Scores, coins: Coins, unordered: Pairs, noise: Floats, is_rewrite: Flags, settings: Settings
) -> Grids:
    """What each column's own coins show."""
    history, limits = scores.history, settings.holdout
    n_unknown = history.totals(unordered.where(scores.known[unordered.session]))()
    n_withheld = history.totals(coins.pairs)(~coins.kept & scores.known[coins.pairs.session])
    estimator = Estimator(
        scores,
        coins,
        noise,
        limits,
        no_holdout=history.totals(coins.pairs)() + n_unknown == 0,
        order_unknown=is_mostly_unordered(n_unknown, n_withheld, limits),
    )
    kept_mean, withheld_mean = estimator.arms.means(scores.centred[estimator.session], estimator.coins.inverse_chance())
    return {
        **estimator.columns(),
        "mean_with": estimator.scored(estimator.mean_with),
        "n_delivered_anyway": estimator.n_anyway,
        "n_order_unknown": n_unknown,
        "itt_delta": np.where(estimator.is_below_floor, np.nan, kept_mean - withheld_mean),
        "p_value": estimator.wald.contrast.where(estimator.is_scored).p_value(),
        "e_value": estimator.e_values(),
        "plain_p_value": estimator.scored(_plain_p_value(estimator)),
        "prediction_p_value": robustness.prediction_p_value(estimator),
        **robustness.worst_case(estimator, coins, noise, limits),
        **over_time.time_to_answer(estimator, is_rewrite, settings),
        **over_time.lately(estimator, settings),
        **amount_columns(estimator),
        "skip_reason": estimator.skip_reason,
    }


def _test_together(own: Grids, scores: Scores, coins: Coins, settings: Settings) -> Grids:
    """Add what depends on the other columns too: shrinkage, and the tests that allow for their number."""
    shrunk_delta, shrunk_sd = shrink(own["delta"] / scores.size, own["se"] / scores.size)
    health, is_fair = lesson_health(scores, coins, settings.checks)
    return {
        **own,
        **health,
        "q_value": each_week(q_values, own["p_value"]),
        "shrunk_delta": shrunk_delta * scores.size,
        "shrunk_sd": shrunk_sd * scores.size,
        "is_prediction_uneven": stands_out(own["prediction_p_value"], settings.checks),
        "is_over_cap_unevenly": stands_out(own["over_cap_p_value"], settings.checks),
        "weeks_to_answer": np.where(is_fair, own["weeks_to_answer"], np.nan),
    }


def _plain_p_value(estimator: Estimator) -> Floats:
    """The shortcut that the report warns of: never-delivered sessions are the short, easy ones."""
    scores = estimator.scores
    groups = (estimator.coins.pairs.where(estimator.coins.delivered == side) for side in (True, False))
    return welch(*(Moments.of(scores.history.totals(g), scores.centred[g.session]) for g in groups)).p_value()
