"""Next week's withholding rates: few flips for the lessons that are settled, and the rest where they may find most.

The rates depend on earlier sessions only, and are logged with each flip, so every estimate stays valid under them.
"""

from typing import Any

import numpy as np
import polars as pl

from lesson_pipeline.config import Settings
from lesson_pipeline.stats.allocation import share_out
from lesson_pipeline.tables.advice import HOLDOUT_PLAN

_RAREST = 1e-9
"""Stands for the match rate of a lesson that has not matched, which costs nothing of the budget."""


def plan_rates(evidence: pl.DataFrame, lessons: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    """The `holdout_plan` table, from the last week of `own_evidence`, whichever week is being reported."""
    limits, target = settings.plan, settings.holdout.target_delta
    is_sound = pl.col("is_sound")
    holds = (pl.col("direction") * pl.col("delta") < 0) | (pl.col("worst_low") * pl.col("worst_high") > 0)
    is_promoted = (pl.col("policy") == "validated_core") & pl.col("rewritten_at").is_null()
    reason = (
        pl.when(policy="exempt")
        .then(pl.lit("exempt"))
        .when(is_promoted | (is_sound & pl.col("is_shown") & holds & ~pl.col("has_faded")))
        .then(pl.lit("proven"))
        .when(is_sound & (pl.max_horizontal(-pl.col("seq_low"), "seq_high") <= target))
        .then(pl.lit("small"))
        .otherwise(pl.lit("undecided"))
    )
    rows = evidence.filter(
        pl.col("week") == pl.col("week").max(),
        pl.col("status").fill_null("active") == "active",
        ~pl.col("is_ghost") | pl.col("still_matches"),
    ).with_columns(reason=reason, volume=pl.max_horizontal("match_rate", "recent_match_rate", _RAREST))

    # The effect's expected square, by the week's prior where it has no estimate. A new text is given a fresh chance.
    expected = pl.when(is_sound).then(pl.col("shrunk_delta") ** 2 + pl.col("shrunk_sd") ** 2)
    fresh = pl.when(pl.col("rewritten_at").is_not_null()).then(target**2)
    promise = pl.max_horizontal(pl.coalesce(expected, expected.mean(), target**2), fresh)
    priority = pl.when(reason="undecided").then(promise / pl.col("volume").sqrt()).otherwise(0.0)
    is_flipped, volume = (rows["reason"] != "exempt").to_numpy(), rows["volume"].to_numpy()
    rates = np.zeros(rows.height)
    rates[is_flipped] = share_out(
        rows.select(priority).to_series().to_numpy()[is_flipped],
        volume[is_flipped],
        limits.budget * volume[is_flipped].sum(),
        limits.lowest_rate,
        limits.highest_rate,
    )
    # Rounded down, to stay within the budget.
    rounded = np.where(is_flipped, np.maximum(np.floor(rates * 1000 + 1e-6) / 1000, limits.lowest_rate), 0.0)
    planned = rows.select("lesson", "reason", rate=pl.Series(rounded))
    return HOLDOUT_PLAN.conform(planned.join(lessons.select("lesson", "version"), on="lesson", maintain_order="left"))


def plan_entries(plan: pl.DataFrame, settings: Settings) -> dict[str, Any]:
    """What the hook reads of it. A text that changes before the next run gets `undecided_rate`."""
    return {
        "rates": dict(plan.select("lesson", "rate").iter_rows()),
        "versions": dict(plan.select("lesson", "version").drop_nulls().iter_rows()),
        "undecided_rate": min(settings.plan.budget, settings.plan.highest_rate),
    }
