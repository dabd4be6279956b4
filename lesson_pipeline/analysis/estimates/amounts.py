"""What is particular to an amount: its change as a share, and the runaway sessions that the cap hides."""

from dataclasses import replace

import numpy as np

from lesson_pipeline.analysis.estimates.estimator import Estimator
from lesson_pipeline.analysis.estimates.health import stands_out, uneven_p_value
from lesson_pipeline.config import Checks
from lesson_pipeline.stats.estimate import Flags, Floats, ratio

_NUMBERS = (
    *("relative_delta", "relative_low", "relative_high"),
    *("over_cap_kept", "over_cap_withheld", "uncapped_delta", "uncapped_relative_delta"),
)
_MAX_LOG = 20.0  # An interval this wide says nothing, and a wider one would overflow.


def amount_columns(estimator: Estimator, settings: Checks) -> dict[str, Floats | Flags]:
    """Undefined for a score. An amount's spread grows with its mean, so the ratio's interval is on its logarithm."""
    scores, shape = estimator.scores, estimator.is_scored.shape
    if not scores.is_amount:
        return {**dict.fromkeys(_NUMBERS, np.full(shape, np.nan)), "is_over_cap_unevenly": np.zeros(shape, dtype=bool)}
    values, uncapped = (each[estimator.session] for each in (scores.values, scores.uncapped))
    times = ratio(estimator.mean_with, estimator.mean_with - estimator.effect.value)
    error = ratio(estimator.effect.se, ratio(estimator.total(values), estimator.total()))
    spread = np.exp(np.minimum(replace(estimator.effect, value=np.zeros(shape), se=error).interval()[1], _MAX_LOG))
    over_cap = map(ratio, estimator.arms.sums(uncapped > values), (estimator.n_kept, estimator.n_withheld))
    cut_kept, cut_withheld = estimator.arms.means(uncapped - values)
    whole = estimator.effect.value + ratio(cut_kept - cut_withheld, estimator.wald.uptake)
    numbers = (
        times - 1,
        times / spread - 1,
        times * spread - 1,
        *over_cap,
        whole,
        ratio(whole, estimator.mean_with + cut_kept - whole),
    )
    p_value = estimator.scored(uneven_p_value(scores.history, estimator.coins, scores.uncapped > scores.values))
    return {**dict(zip(_NUMBERS, numbers, strict=True)), "is_over_cap_unevenly": stands_out(p_value, settings)}
