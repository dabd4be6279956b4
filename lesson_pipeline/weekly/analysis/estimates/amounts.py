"""What is particular to an amount: its change as a share, and the runaway sessions that the cap hides."""

from dataclasses import replace

import numpy as np

from lesson_pipeline.stats.estimate import Floats, ratio
from lesson_pipeline.weekly.analysis.estimates.estimator import Estimator
from lesson_pipeline.weekly.analysis.estimates.health import uneven_p_value

_COLUMNS = (
    *("relative_delta", "relative_low", "relative_high", "over_cap_kept", "over_cap_withheld"),
    *("over_cap_p_value", "uncapped_delta", "uncapped_relative_delta"),
)
_MAX_LOG = 20.0  # An interval this wide says nothing, and a wider one would overflow.


def amount_columns(estimator: Estimator) -> dict[str, Floats]:
    """Undefined for a score. An amount's spread grows with its mean, so the ratio's interval is on its logarithm."""
    scores, shape = estimator.scores, estimator.is_scored.shape
    if not scores.is_amount:
        return dict.fromkeys(_COLUMNS, np.full(shape, np.nan))
    values, uncapped = (each[estimator.session] for each in (scores.values, scores.uncapped))
    times = ratio(estimator.mean_with, estimator.mean_with - estimator.effect.value)
    error = ratio(estimator.effect.se, estimator.arms.overall_mean(values))
    spread = np.exp(np.minimum(replace(estimator.effect, value=np.zeros(shape), se=error).interval()[1], _MAX_LOG))
    over_kept, over_withheld = estimator.arms.sums(uncapped > values)
    cut_kept, cut_withheld = estimator.arms.means(uncapped - values)
    whole = estimator.effect.value + ratio(cut_kept - cut_withheld, estimator.wald.uptake)
    is_over_cap = scores.uncapped > scores.values
    return {
        "relative_delta": times - 1,
        "relative_low": times / spread - 1,
        "relative_high": times * spread - 1,
        "over_cap_kept": ratio(over_kept, estimator.n_kept),
        "over_cap_withheld": ratio(over_withheld, estimator.n_withheld),
        "over_cap_p_value": estimator.scored(uneven_p_value(scores.history, estimator.coins, is_over_cap)),
        "uncapped_delta": whole,
        "uncapped_relative_delta": ratio(whole, estimator.mean_with + cut_kept - whole),
    }
