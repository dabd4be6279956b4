"""May we believe this effect? Decided here, once, as the `standing` column of each table of effects.

Verdicts, the plan, changes, groups and the report only read that column.
"""

import polars as pl

from lesson_pipeline.settings.declarations import Settings

OWN_FAULTS = ("is_coin_broken", "is_missing_unevenly", "is_prediction_uneven")
"""What may bias one lesson's estimate although the experiment as a whole is healthy."""
_METRIC_FAULTS = ("is_inverted", "is_combined_unclearly")
_TEXT = ("week", "metric", "lesson", "version")
_IF_LACKING = {
    **dict.fromkeys(("q_value", "worst_delta", "worst_low", "worst_high", "uncapped_delta")),
    **dict.fromkeys(("ci_low", "ci_high", "seq_low", "seq_high")),
    **dict.fromkeys(("has_faded", *OWN_FAULTS), False),
}


def with_standing(
    effects: pl.DataFrame, health: pl.DataFrame, settings: Settings, by_version: pl.DataFrame | None = None
) -> pl.DataFrame:
    """Add `standing` to rows that have `week`, `metric`, `delta` and `is_decisive`. It is null with no estimate.

    A test is skipped if the rows lack its columns. Rows about part of a text's sessions, such as one segment, take
    that text's own faults from `by_version`.
    """
    rows = effects.fill_nan(None).join(
        health.select("week", "metric", "is_healthy", *_METRIC_FAULTS),
        on=("week", "metric"),
        how="left",
        maintain_order="left",
    )
    if by_version is not None:
        rows = rows.join(by_version.select(*_TEXT, *OWN_FAULTS), on=_TEXT, how="left", maintain_order="left")
    rows = rows.with_columns(pl.lit(empty).alias(name) for name, empty in _IF_LACKING.items() if name not in rows)

    delta = pl.col("delta")
    is_gain = direction(effects["metric"], settings) * delta > 0
    # A gain must stay clear with missing scores at their worst. For a harm it is enough that it does not reverse.
    fails_at_worst = (
        pl.when(is_gain)
        .then((pl.col("worst_low") * delta <= 0) | (pl.col("worst_high") * delta <= 0))
        .otherwise(pl.col("worst_delta") * delta < 0)
    )
    first_that_holds = {
        "untrusted": pl.any_horizontal(~pl.col("is_healthy"), *_METRIC_FAULTS, *OWN_FAULTS),
        "early_sign": ~is_shown() & (pl.col("q_value") <= settings.holdout.q_level) & ~pl.col("has_faded"),
        "unsure": ~is_shown(),
        "faded": pl.col("has_faded"),
        "graded_only": fails_at_worst,
        "capped": pl.col("uncapped_delta") * delta <= 0,
        "strong": pl.lit(True),
    }
    standing = pl.coalesce(pl.when(holds).then(pl.lit(name)) for name, holds in first_that_holds.items())
    return effects.with_columns(rows.select(standing=pl.when(delta.is_not_null()).then(standing)))


def is_shown() -> pl.Expr:
    """Whether chance is ruled out. An e-value has no direction, so the range that readers see must exclude 0 too."""
    excludes_0 = (pl.col("ci_low") * pl.col("ci_high") > 0) & (pl.col("seq_low") * pl.col("seq_high") > 0)
    return pl.col("is_decisive").fill_null(False) & excludes_0.fill_null(True)


def direction(metrics: pl.Series, settings: Settings) -> pl.Expr:
    """Over rows with one of these as their `metric`: what to multiply a delta by so that a positive one is good."""
    lower_is_better = [name for name in metrics.unique() if settings.metric(name).direction < 0]
    return pl.when(pl.col("metric").is_in(lower_is_better)).then(-1).otherwise(1)
