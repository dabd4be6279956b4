"""An effect over time: whether it has held lately, and how much more data an answer needs."""

from functools import partial

import numpy as np

from lesson_pipeline.settings.declarations import Holdout, Settings
from lesson_pipeline.stats.estimate import Estimate, Flags, Floats, ratio, without_rounding
from lesson_pipeline.stats.means import Moments
from lesson_pipeline.stats.wald import wald_ratio
from lesson_pipeline.weekly.analysis.estimates.estimator import Estimator
from lesson_pipeline.weekly.analysis.history import recently, with_interval
from lesson_pipeline.weekly.analysis.scores import Scores


def lately(estimator: Estimator, settings: Settings) -> dict[str, Floats | Flags]:
    """The effect in the recent weeks; and whether it has faded, as after a change of model, over the trend's window."""
    recent = with_interval(_in_window(estimator, settings.observational.recent_weeks, settings.holdout), "effect")
    low, high = _in_window(estimator, settings.plateau.window_weeks, settings.holdout).interval()
    overall = estimator.effect.value
    has_faded = np.where(overall > 0, high < overall / 2, low > overall / 2)
    has_reversed = (recent["ci_low"] * overall < 0) & (recent["ci_high"] * overall < 0)
    return {**{f"recent_{name}": grid for name, grid in recent.items()}, "has_faded": has_faded | has_reversed}


def _in_window(estimator: Estimator, weeks: int, limits: Holdout) -> Estimate:
    """The same estimate on the last weeks alone, under the same floors."""
    window = partial(recently, weeks=weeks)
    wald = wald_ratio(estimator.kept.map(window), estimator.withheld.map(window))
    n_never = estimator.n_withheld - estimator.n_anyway
    has_enough = (window(estimator.n_kept) >= limits.min_kept) & (window(n_never) >= limits.min_withheld)
    return wald.effect.where(estimator.is_scored & has_enough & (wald.uptake >= limits.min_delivery_contrast))


def time_to_answer(estimator: Estimator, is_rewrite: Flags, settings: Settings) -> dict[str, Floats]:
    """The smallest effect that can be found now, and the weeks until that is the target."""
    detectable = estimator.effect.detectable(settings.holdout.power)
    return {
        "detectable_delta": detectable,
        "weeks_to_answer": _weeks_to_answer(estimator, detectable, is_rewrite, settings),
    }


def _target(scores: Scores, settings: Settings) -> Floats:
    return scores.size * (settings.amounts.target_share if scores.is_amount else settings.holdout.target_delta)


def _weeks_to_answer(estimator: Estimator, detectable: Floats, is_rewrite: Flags, settings: Settings) -> Floats:
    """A flip carries information in proportion to ε(1 − ε), and the detectable effect falls with its square root.

    A lesson below its floors is taken to have the noise and the late deliveries of all lessons together.
    """
    scores, history, target = estimator.scores, estimator.scores.history, _target(estimator.scores, settings)
    window, information = settings.observational.recent_weeks, estimator.information
    n_weeks = np.clip(((information > 0) | ~is_rewrite).cumsum(axis=0), 1, window)  # A new text has had fewer.
    weekly = without_rounding(recently(information, window)) / n_weeks

    coins = history.coins
    withheld = coins.where(~coins.kept & scores.known[coins.pairs.session])
    pairs = history.session_totals(withheld.pairs.session)
    late = np.nan_to_num(ratio(pairs(withheld.delivered), pairs()))
    sessions, y = history.session_totals(scores.known), scores.adjusted[scores.known]
    typical_error = ratio(np.sqrt(Moments.of(sessions, y).variance), 1 - late)
    typical = Estimate(typical_error, typical_error, np.asarray(np.inf)).detectable(settings.holdout.power)
    planned = np.maximum((typical / target) ** 2, ratio(settings.holdout.min_withheld, 1 - late))

    needed = np.where(estimator.is_scored, information * (detectable / target) ** 2, planned)
    weeks = np.maximum(np.ceil(ratio(needed - information, weekly)), 1)
    can_grow = estimator.is_scored | np.strings.startswith(estimator.skip_reason, "too_few")
    return np.where(can_grow, np.where(detectable <= target, 0.0, weeks), np.nan)
