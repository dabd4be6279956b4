"""Whether an estimate is owed to the sessions that have no score, or to the adjustment."""

from dataclasses import replace

import numpy as np

from lesson_pipeline.settings.declarations import Holdout
from lesson_pipeline.stats.estimate import Estimate, Floats, ratio
from lesson_pipeline.weekly.analysis.estimates.arms import Arms
from lesson_pipeline.weekly.analysis.estimates.estimator import Estimator
from lesson_pipeline.weekly.analysis.history import Coins

_HARMLESS_GAP = 0.25
"""Of the effect's error. Leaving a score out of its own prediction always leaves a gap, far smaller than this."""


def worst_case(estimator: Estimator, coins: Coins, noise: Floats, limits: Holdout) -> dict[str, Floats]:
    """The effect with every missing score set to the worst, per graded pair.

    Dividing by the graded share undoes the dilution, so scores that are missing at random only add noise. An amount has
    no worst value.
    """
    scores, history = estimator.scores, estimator.scores.history
    effect = estimator.effect.where(np.asarray(not scores.is_amount))
    if not scores.is_amount and len(estimator.y) < len(noise):
        # A week in which nothing was graded would only add noise.
        counts = (np.bincount(history.week_of, scores.known) > 0)[history.week_of[coins.pairs.session]]
        coins, noise = coins.where(counts), noise[counts]
        session, total = coins.pairs.session, history.totals(coins.pairs)
        # An ungraded session has no prediction of its own, so it takes the mean of its column's graded ones.
        typical = ratio(estimator.total((scores.values - scores.adjusted)[estimator.session]), estimator.total())
        typical = np.where(np.isnan(typical), scores.mean, typical).ravel()[total.cell]
        worst = 0.0 if scores.metric.direction > 0 else 1.0
        y = np.where(scores.known[session], scores.adjusted[session], worst - typical)
        diluted = Arms(scores, coins).effect_on(y - noise).effect
        graded = ratio(estimator.information, total(coins.information))
        filled = Estimate(ratio(diluted.value, graded), ratio(diluted.se, graded), diluted.df)
        effect = effect.where(estimator.n_kept + estimator.n_withheld == total(), otherwise=filled)
    effect = effect.where(estimator.is_scored)
    low, high = effect.interval(limits.worst_case_level)
    return {"worst_delta": effect.value, "worst_low": low, "worst_high": high}


def prediction_p_value(estimator: Estimator) -> Floats:
    """A prediction from what was fixed before the coin is the same in both arms, but for chance."""
    prediction = (estimator.scores.centred - estimator.scores.adjusted)[estimator.session]
    gap = estimator.arms.effect_on(prediction).contrast
    gap = replace(gap, se=np.hypot(gap.se, _HARMLESS_GAP * estimator.wald.contrast.se), df=estimator.wald.contrast.df)
    return gap.where(estimator.is_scored).p_value()
