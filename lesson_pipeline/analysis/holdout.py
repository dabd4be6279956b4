"""The holdout's causal estimate for each lesson.

A pair's arm is its first coin flip. `itt_delta` needs nothing but that coin. `delta` scales the contrast up to the
effect of delivery, and so also assumes that a late delivery works like a timely one.
"""

from functools import partial

import numpy as np
import polars as pl

from lesson_pipeline.analysis.health import lesson_health
from lesson_pipeline.analysis.history import Coins, History, Scores, each_week, first_reason, recently, with_interval
from lesson_pipeline.config import Holdout, Settings
from lesson_pipeline.stats.estimate import Estimate, Flags, Floats, ratio, without_rounding
from lesson_pipeline.stats.evalues import e_values
from lesson_pipeline.stats.means import Moments, welch
from lesson_pipeline.stats.multiplicity import e_bh, q_values
from lesson_pipeline.stats.shrinkage import shrink
from lesson_pipeline.stats.wald import Arm, wald_ratio
from lesson_pipeline.tables.estimates import HOLDOUT_CAUSAL


def estimate_effects(history: History, adjusted: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    """The `holdout_causal` table."""
    return HOLDOUT_CAUSAL.stack(history.each_metric(adjusted, lambda scores: _of_metric(history, scores, settings)))


def is_effect_shown(settings: Holdout) -> pl.Expr:
    """Over `holdout_causal`: the effect holds across the week's lessons, or is decisive."""
    return pl.col("is_decisive") | (pl.col("q_value") <= settings.q_level)


def is_mostly_unordered(n_unknown: Floats, n_withheld: Floats, settings: Holdout) -> Flags:
    """Pairs of unknown order are the long sessions' pairs, so leaving many of them out would bias an arm."""
    return n_unknown > settings.max_unknown_share * (n_withheld + n_unknown)


def _of_metric(history: History, scores: Scores, settings: Settings) -> pl.DataFrame:
    limits, adjusted = settings.holdout, scores.adjusted
    coins = history.coins.where(scores.known[history.coins.pairs.session])
    n_unknown = history.totals(history.unordered.where(scores.known[history.unordered.session]))()
    (kept, kept_raw, kept_mean, _), (withheld, withheld_raw, withheld_mean, n_anyway) = (
        _arm(history, coins.where(coins.kept == arm), scores.centred, adjusted) for arm in (True, False)
    )
    wald = wald_ratio(kept, withheld)
    floors = {
        "no_holdout": history.totals(history.coins.pairs)() + n_unknown == 0,
        "order_unknown": is_mostly_unordered(n_unknown, withheld_raw.n, limits),
        "too_few_kept": kept_raw.n < limits.min_kept,
        "too_few_withheld": withheld_raw.n - n_anyway < limits.min_withheld,
    }
    skip_reason = first_reason(
        **floors,
        no_delivery_contrast=~(wald.uptake >= limits.min_delivery_contrast),
        no_variation=~(((kept_raw + withheld_raw).variance > 0) & (wald.contrast.se > 0)),
    )
    is_scored = skip_reason == ""
    effect, p_value = wald.effect.where(is_scored), wald.contrast.where(is_scored).p_value()
    e_value = np.where(is_scored, _e_values(history, coins, adjusted), np.nan)
    shrunk_delta, shrunk_sd = shrink(effect.value, effect.se)
    recent = _recent_effect(kept, withheld, kept_raw.n, withheld_raw.n - n_anyway, settings)
    detectable = effect.detectable(limits.power)
    weeks = _weeks_to_answer(history, coins, scores, detectable, settings)
    columns = {
        "lesson": history.lessons["lesson"],
        "n_kept": kept_raw.n,
        "n_withheld": withheld_raw.n,
        "n_delivered_anyway": n_anyway,
        "n_order_unknown": n_unknown,
        "itt_delta": np.where(np.any(list(floors.values()), axis=0), np.nan, kept_mean - withheld_mean),
        **with_interval(effect, "delta"),
        "p_value": p_value,
        "q_value": each_week(q_values, p_value),
        "e_value": e_value,
        "is_decisive": each_week(lambda week: e_bh(week, limits.e_level), e_value),
        "shrunk_delta": shrunk_delta,
        "shrunk_sd": shrunk_sd,
        "detectable_delta": detectable,
        "weeks_to_answer": np.where(is_scored | np.strings.startswith(skip_reason, "too_few"), weeks, np.nan),
        **{f"recent_{name}": grid for name, grid in with_interval(recent.where(is_scored), "effect").items()},
        "plain_p_value": np.where(is_scored, _plain_p_value(history, coins, scores), np.nan),
        **lesson_health(history, scores),
        "skip_reason": skip_reason,
    }
    return history.rows(history.seen, columns, scores)


def _arm(history: History, coins: Coins, raw: Floats, adjusted: Floats) -> tuple[Arm, Moments, Floats, Floats]:
    """Running sums of one arm: for the Wald ratio, of the raw scores, their 1 / P(arm) mean, and the deliveries."""
    total, y, weight = history.totals(coins.pairs), raw[coins.pairs.session], coins.inverse_chance()
    # Weighting by P(the other arm) balances the arms as 1 / P(own arm) does, but no rare flip can dominate.
    overlap = np.where(coins.kept, coins.epsilon, 1 - coins.epsilon)
    return (
        Arm.of(total, overlap, adjusted[coins.pairs.session], coins.delivered.astype(np.float64)),
        Moments.of(total, y),
        ratio(total(weight * y), total(weight)),
        total(coins.delivered),
    )


def _recent_effect(kept: Arm, withheld: Arm, n_kept: Floats, n_never: Floats, settings: Settings) -> Estimate:
    """The same estimate on the recent weeks alone, under the same floors."""
    lately, limits = partial(recently, weeks=settings.observational.recent_weeks), settings.holdout
    wald = wald_ratio(*(Arm(*map(lately, vars(arm).values())) for arm in (kept, withheld)))
    has_enough = (lately(n_kept) >= limits.min_kept) & (lately(n_never) >= limits.min_withheld)
    return wald.effect.where(has_enough & (wald.uptake >= limits.min_delivery_contrast))


def _plain_p_value(history: History, coins: Coins, scores: Scores) -> Floats:
    """The shortcut that the report warns of: never-delivered sessions are the short, easy ones."""
    groups = (coins.pairs.where(coins.delivered == side) for side in (True, False))
    return welch(*(Moments.of(history.totals(pairs), scores.centred[pairs.session]) for pairs in groups)).p_value()


def _e_values(history: History, coins: Coins, adjusted: Floats) -> Floats:
    """Each score is standardised by both arms of its lesson up to its own week's end, which no coin can move."""
    total, y = history.totals(coins.pairs), adjusted[coins.pairs.session]
    so_far = Moments.of(total, y)
    scores = ratio(y - so_far.mean.ravel()[total.cell], np.sqrt(so_far.variance).ravel()[total.cell])
    return e_values(total, np.nan_to_num(scores), coins.kept.astype(np.float64), 1 - coins.epsilon)


def _weeks_to_answer(history: History, coins: Coins, scores: Scores, detectable: Floats, settings: Settings) -> Floats:
    """A flip carries information in proportion to ε(1 − ε), and the detectable effect falls with its square root.

    A lesson below its floors is taken to have the noise and the late deliveries of all lessons together.
    """
    window, target = settings.observational.recent_weeks, settings.holdout.target_delta
    information = history.totals(coins.pairs)(coins.epsilon * (1 - coins.epsilon))
    n_weeks = np.minimum(np.arange(len(history.weeks)) + 1, window)[:, None]
    weekly = without_rounding(recently(information, window)) / n_weeks

    sessions, y = history.session_totals(scores.known), scores.adjusted[scores.known]
    pairs = history.session_totals(coins.pairs.session)
    late = np.nan_to_num(ratio(pairs(coins.delivered & ~coins.kept), pairs(~coins.kept)))
    typical_error = ratio(np.sqrt(Moments.of(sessions, y).variance), 1 - late)
    typical = Estimate(typical_error, typical_error, np.asarray(np.inf)).detectable(settings.holdout.power)
    planned = np.maximum((typical / target) ** 2, ratio(settings.holdout.min_withheld, 1 - late))

    is_scored = ~np.isnan(detectable)
    needed = np.where(is_scored, information * (detectable / target) ** 2, planned)
    weeks = np.maximum(np.ceil(ratio(needed - information, weekly)), 1)
    return np.where(detectable <= target, 0.0, weeks)
