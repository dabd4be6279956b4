"""Next week's withholding rates: few flips for the lessons that are settled, and the rest where they may find most.

The rates depend on earlier sessions only, and are logged with each flip, so every estimate stays valid under them.
"""

from typing import Any

import numpy as np
import polars as pl

from lesson_pipeline.settings.declarations import Settings
from lesson_pipeline.stats.allocation import share_out
from lesson_pipeline.weekly.tables.advice import HOLDOUT_PLAN

_RAREST = 1e-9
"""Stands for the match rate of a lesson that has not matched, which costs nothing of the budget."""


def plan_rates(cases: pl.DataFrame, verdicts: pl.DataFrame, lessons: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    """The `holdout_plan` table, from the last week, whichever week is being reported."""
    limits, target = settings.plan, settings.holdout.target_delta
    is_trusted = pl.col("standing") != "untrusted"
    is_promoted = (pl.col("policy") == "validated_core") & pl.col("rewritten_at").is_null()
    is_open = (pl.col("is_to_do") & (pl.col("verdict") == "review")) | pl.col("leaning").is_not_null()
    first_that_holds = {
        "exempt": pl.col("policy") == "exempt",
        "harmful": pl.col("does_harm") & pl.col("is_to_do"),
        "proven": is_promoted | ((pl.col("standing") == "strong") & ~is_open),
        "small": is_trusted & ~is_open & (pl.max_horizontal(-pl.col("seq_low"), "seq_high") <= target),
        "undecided": pl.lit(True),
    }
    rows = (
        cases.filter(
            pl.col("week") == pl.col("week").max(),
            pl.col("status").fill_null("active") == "active",
            ~pl.col("is_ghost") | pl.col("still_matches"),
        )
        .join(
            verdicts.select("week", "lesson", "verdict", "does_harm", "is_to_do"),
            on=("week", "lesson"),
            maintain_order="left",
        )
        .with_columns(
            reason=pl.coalesce(pl.when(holds).then(pl.lit(name)) for name, holds in first_that_holds.items()),
            volume=pl.max_horizontal("match_rate", "recent_match_rate", _RAREST),
        )
    )

    # The effect's expected square, by the week's prior where it has no estimate. A new text is given a fresh chance.
    expected = pl.when(is_trusted).then(pl.col("shrunk_delta") ** 2 + pl.col("shrunk_sd") ** 2)
    fresh = pl.when(pl.col("rewritten_at").is_not_null()).then(target**2)
    promise = pl.max_horizontal(pl.coalesce(expected, expected.mean(), target**2), fresh)
    priority = pl.when(reason="undecided").then(promise / pl.col("volume").sqrt()).otherwise(0.0)
    # Withholding a harmful lesson costs nothing, so it is outside the budget.
    in_budget, volume = ~rows["reason"].is_in(["exempt", "harmful"]).to_numpy(), rows["volume"].to_numpy()
    shares = share_out(
        rows.select(priority).to_series().to_numpy()[in_budget],
        volume[in_budget],
        limits.budget * volume[in_budget].sum(),
        limits.lowest_rate,
        limits.highest_rate,
    )
    rates = np.where((rows["reason"] == "harmful").to_numpy(), limits.highest_rate, 0.0)
    # Rounded down, to stay within the budget.
    rates[in_budget] = np.maximum(np.floor(shares * 1000 + 1e-6) / 1000, limits.lowest_rate)
    planned = rows.select("lesson", "reason", rate=pl.Series(rates))
    return HOLDOUT_PLAN.conform(planned.join(lessons.select("lesson", "version"), on="lesson", maintain_order="left"))


def plan_entries(plan: pl.DataFrame, settings: Settings) -> dict[str, Any]:
    """What the hook reads of it. A text that changes before the next run gets `undecided_rate`."""
    return {
        "rates": dict(plan.select("lesson", "rate").iter_rows()),
        "versions": dict(plan.select("lesson", "version").drop_nulls().iter_rows()),
        "undecided_rate": min(settings.plan.budget, settings.plan.highest_rate),
    }
