"""The holdout's causal estimates: for each lesson over its whole history, and for each of its texts."""

from functools import partial
from typing import Any

import numpy as np
import polars as pl

from lesson_pipeline.analysis.estimates import robustness
from lesson_pipeline.analysis.estimates.amounts import amount_columns
from lesson_pipeline.analysis.estimates.baseline import other_coins
from lesson_pipeline.analysis.estimates.estimator import Estimator
from lesson_pipeline.analysis.estimates.health import lesson_health
from lesson_pipeline.analysis.history import Coins, History, Pairs, each_family, each_week, recently, with_interval
from lesson_pipeline.analysis.scores import Scores, each_metric
from lesson_pipeline.analysis.standing import with_standing
from lesson_pipeline.config import Holdout, Settings
from lesson_pipeline.metrics import REWARD
from lesson_pipeline.stats.estimate import Estimate, Flags, Floats, ratio, without_rounding
from lesson_pipeline.stats.means import Moments, welch
from lesson_pipeline.stats.multiplicity import e_bh, q_values
from lesson_pipeline.stats.shrinkage import shrink
from lesson_pipeline.stats.wald import wald_ratio
from lesson_pipeline.tables.estimates import HOLDOUT_BY_VERSION, HOLDOUT_CAUSAL


def estimate_effects(
    history: History, adjusted: pl.DataFrame, health: pl.DataFrame, settings: Settings
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """`holdout_causal` and `holdout_by_version`."""
    if not history.weeks:
        return HOLDOUT_CAUSAL.empty(), HOLDOUT_BY_VERSION.empty()
    versions, of_lessons, of_versions = history.versions, [], []
    is_rewrite = ~versions.names["lesson"].is_first_distinct().to_numpy()
    for scores in each_metric(history, adjusted, settings):
        noise = other_coins(scores, versions.coins, settings.baseline)
        whole = _grids(scores, history.coins, history.unordered, noise, np.asarray(False), settings)
        if is_rewrite.any():
            unordered = versions.assigned.where(history.is_unordered)
            apart = _grids(scores, versions.coins, unordered, noise, is_rewrite, settings)
        else:
            apart = {name: grid[:, versions.lesson] for name, grid in whole.items()}
        of_lessons.append(scores.rows(history.seen, whole | {"lesson": history.lessons["lesson"]}))
        of_versions.append(scores.rows(history.totals(versions.assigned)() > 0, apart | versions.names.to_dict()))
    lessons, texts = (
        with_standing(_with_decisions(pl.concat(rows), history, settings.holdout), health, settings)
        for rows in (of_lessons, of_versions)
    )
    return HOLDOUT_CAUSAL.conform(lessons), HOLDOUT_BY_VERSION.conform(texts)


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


def _grids(
    scores: Scores, coins: Coins, unordered: Pairs, noise: Floats, is_rewrite: Flags, settings: Settings
) -> dict[str, Any]:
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
    p_value, detectable = (
        estimator.wald.contrast.where(estimator.is_scored).p_value(),
        estimator.effect.detectable(limits.power),
    )
    shrunk_delta, shrunk_sd = shrink(estimator.effect.value / scores.size, estimator.effect.se / scores.size)
    kept_mean, withheld_mean = estimator.arms.means(scores.centred[estimator.session], estimator.coins.inverse_chance())
    health, is_fair = lesson_health(scores, coins, settings.checks)
    can_grow = is_fair & (estimator.is_scored | np.strings.startswith(estimator.skip_reason, "too_few"))
    return {
        **estimator.columns(),
        "mean_with": estimator.scored(estimator.mean_with),
        "n_delivered_anyway": estimator.n_anyway,
        "n_order_unknown": n_unknown,
        "itt_delta": np.where(estimator.is_below_floor, np.nan, kept_mean - withheld_mean),
        "p_value": p_value,
        "q_value": each_week(q_values, p_value),
        "e_value": estimator.e_values(),
        "shrunk_delta": shrunk_delta * scores.size,
        "shrunk_sd": shrunk_sd * scores.size,
        "detectable_delta": detectable,
        "weeks_to_answer": np.where(can_grow, _weeks_to_answer(estimator, detectable, is_rewrite, settings), np.nan),
        **_lately(estimator, settings),
        "plain_p_value": estimator.scored(_plain_p_value(estimator)),
        **amount_columns(estimator, settings.checks),
        **robustness.worst_case(estimator, coins, noise, limits),
        **robustness.prediction_balance(estimator, settings.checks),
        **health,
        "skip_reason": estimator.skip_reason,
    }


def _lately(estimator: Estimator, settings: Settings) -> dict[str, Floats | Flags]:
    """The effect in the recent weeks; and whether it has faded, as after a change of model, over the trend's window."""
    recent = with_interval(_in_window(estimator, settings.observational.recent_weeks, settings.holdout), "effect")
    low, high = _in_window(estimator, settings.plateau.window_weeks, settings.holdout).interval()
    overall = estimator.effect.value
    has_faded = np.where(overall > 0, high < overall / 2, low > overall / 2)
    has_reversed = (recent["ci_low"] * overall < 0) & (recent["ci_high"] * overall < 0)
    return {**{f"recent_{name}": grid for name, grid in recent.items()}, "has_faded": has_faded | has_reversed}


def _in_window(estimator: Estimator, weeks: int, limits: Holdout) -> Estimate:
    """The same estimate on the last weeks alone, under the same floors."""
    lately = partial(recently, weeks=weeks)
    wald = wald_ratio(estimator.kept.map(lately), estimator.withheld.map(lately))
    n_never = estimator.n_withheld - estimator.n_anyway
    has_enough = (lately(estimator.n_kept) >= limits.min_kept) & (lately(n_never) >= limits.min_withheld)
    return wald.effect.where(estimator.is_scored & has_enough & (wald.uptake >= limits.min_delivery_contrast))


def _plain_p_value(estimator: Estimator) -> Floats:
    """The shortcut that the report warns of: never-delivered sessions are the short, easy ones."""
    scores = estimator.scores
    groups = (estimator.coins.pairs.where(estimator.coins.delivered == side) for side in (True, False))
    return welch(*(Moments.of(scores.history.totals(g), scores.centred[g.session]) for g in groups)).p_value()


def _weeks_to_answer(estimator: Estimator, detectable: Floats, is_rewrite: Flags, settings: Settings) -> Floats:
    """A flip carries information in proportion to ε(1 − ε), and the detectable effect falls with its square root.

    A lesson below its floors is taken to have the noise and the late deliveries of all lessons together.
    """
    scores, coins, history = estimator.scores, estimator.coins, estimator.scores.history
    target = scores.size * (settings.amounts.target_share if scores.is_amount else settings.holdout.target_delta)
    window, information = settings.observational.recent_weeks, estimator.information
    n_weeks = np.clip(((information > 0) | ~is_rewrite).cumsum(axis=0), 1, window)  # A new text has had fewer.
    weekly = without_rounding(recently(information, window)) / n_weeks

    sessions, y = history.session_totals(scores.known), scores.adjusted[scores.known]
    pairs = history.session_totals(estimator.session)
    late = np.nan_to_num(ratio(pairs(coins.delivered & ~coins.kept), pairs(~coins.kept)))
    typical_error = ratio(np.sqrt(Moments.of(sessions, y).variance), 1 - late)
    typical = Estimate(typical_error, typical_error, np.asarray(np.inf)).detectable(settings.holdout.power)
    planned = np.maximum((typical / target) ** 2, ratio(settings.holdout.min_withheld, 1 - late))

    needed = np.where(estimator.is_scored, information * (detectable / target) ** 2, planned)
    weeks = np.maximum(np.ceil(ratio(needed - information, weekly)), 1)
    return np.where(detectable <= target, 0.0, weeks)
