"""How far each observational delta is from the causal one, and where the sign flips.

The gap's test adds the two variances. The estimates share their kept sessions, so that errs on the cautious side.
"""

import numpy as np
import polars as pl

from lesson_pipeline.settings.declarations import Settings
from lesson_pipeline.stats.estimate import Estimate
from lesson_pipeline.stats.multiplicity import q_values
from lesson_pipeline.weekly.analysis.history import each_family
from lesson_pipeline.weekly.tables.estimates import SELECTION_BIAS


def compare_estimates(observational: pl.DataFrame, causal: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    """The `selection_bias` table."""
    key = ("week", "metric", "lesson")
    seen, caused, level = pl.col("observational_delta"), pl.col("causal_delta"), settings.holdout.q_level
    both = observational.select(*key, observational_delta="delta", observational_se="se").join(
        causal.select(*key, "n_kept", "n_withheld", "q_value", "se", "is_decisive", causal_delta="delta"),
        on=key,
        maintain_order="left",
    )
    gap, se = both.select(gap=(seen - caused).abs(), se=(pl.col("observational_se") ** 2 + pl.col("se") ** 2).sqrt())
    p_value = Estimate(gap.to_numpy(), se.to_numpy(), np.asarray(np.inf)).p_value()
    q_value = each_family(q_values, both, pl.lit(pl.Series(p_value)), "week", "metric").fill_nan(None)
    amounts = [name for name in both["metric"].unique() if settings.metric(name).kind == "amount"]
    flips = (seen * caused < 0) & (pl.min_horizontal("n_kept", "n_withheld") >= settings.bias.min_flip_pairs)
    return SELECTION_BIAS.conform(
        both.with_columns(
            selection_bias_gap=gap,
            high_gap=(gap > settings.bias.high_gap).fill_null(False) & ~both["metric"].is_in(amounts),
            gap_q_value=q_value,
            gap_confirmed=(q_value <= level).fill_null(False),
            sign_flip=flips.fill_null(False),
            sign_flip_confirmed=(flips & (pl.col("q_value") <= level)).fill_null(False),
            sign_flip_decisive=(flips & pl.col("is_decisive")).fill_null(False),
            skip_reason=pl.when(caused.is_null())
            .then(pl.lit("no_causal_estimate"))
            .when(seen.is_null())
            .then(pl.lit("no_observational_estimate")),
        )
    )
