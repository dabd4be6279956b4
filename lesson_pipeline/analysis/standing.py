"""May we believe this effect? Decided here, once, as the `standing` column of each table of effects.

Verdicts, the plan, changes, groups and the report only read that column.
"""

import polars as pl

from lesson_pipeline.config import Settings

OWN_FAULTS = ("is_coin_broken", "is_missing_unevenly", "is_prediction_uneven")
"""What may bias one lesson's estimate although the experiment as a whole is healthy."""
_TEXT = ("week", "metric", "lesson", "version")
_UNDECIDED = ("early_sign", "unsure")


def with_standing(
    effects: pl.DataFrame, health: pl.DataFrame, settings: Settings, by_version: pl.DataFrame | None = None
) -> pl.DataFrame:
    """Add `standing` to rows that have `week`, `metric`, `delta` and `is_decisive`. It is null with no estimate.

    A test is skipped if the rows lack its columns. Rows about part of a text's sessions, such as one segment, take
    that text's own faults from `by_version`.
    """
    rows = effects.fill_nan(None).join(
        health.select("week", "metric", "is_healthy", "is_inverted"),
        on=("week", "metric"),
        how="left",
        maintain_order="left",
    )
    if by_version is not None:
        rows = rows.join(by_version.select(*_TEXT, *OWN_FAULTS), on=_TEXT, how="left", maintain_order="left")

    def column(name: str) -> pl.Expr:
        return pl.col(name) if name in rows.columns else pl.lit(None, pl.Float64)

    def flag(name: str) -> pl.Expr:
        return column(name).cast(pl.Boolean).fill_null(False)

    delta = pl.col("delta")
    is_gain = direction(effects["metric"], settings) * delta > 0
    # An e-value has no direction, so the interval must show which way the mean has moved.
    is_shown = flag("is_decisive") & (column("ci_low") * column("ci_high") > 0).fill_null(True)
    # A gain must stay clear with missing scores at their worst. For a harm it is enough that it does not reverse.
    fails_at_worst = (
        pl.when(is_gain)
        .then((column("worst_low") * delta <= 0) | (column("worst_high") * delta <= 0))
        .otherwise(column("worst_delta") * delta < 0)
    )
    first_that_holds = {
        "untrusted": pl.any_horizontal(~pl.col("is_healthy"), *map(flag, ("is_inverted", *OWN_FAULTS))),
        "early_sign": ~is_shown & (column("q_value") <= settings.holdout.q_level) & ~flag("has_faded"),
        "unsure": ~is_shown,
        "faded": flag("has_faded"),
        "graded_only": fails_at_worst,
        "capped": column("uncapped_delta") * delta <= 0,
        "strong": pl.lit(True),
    }
    standing = pl.coalesce(pl.when(holds).then(pl.lit(name)) for name, holds in first_that_holds.items())
    return effects.with_columns(rows.select(standing=pl.when(delta.is_not_null()).then(standing)))


def direction(metrics: pl.Series, settings: Settings) -> pl.Expr:
    """Over rows with one of these as their `metric`: what to multiply a delta by so that a positive one is good."""
    lower_is_better = [name for name in metrics.unique() if settings.metric(name).direction < 0]
    return pl.when(pl.col("metric").is_in(lower_is_better)).then(-1).otherwise(1)


def stated_range(standing: str | None, seq_low: float, seq_high: float) -> tuple[float, float]:
    """The one range that sentences and charts give: the confidence sequence, widened to 0 while it may be chance.

    The sequence allows for weekly looks, but not for the number of lessons, so it can exclude 0 before the evidence
    is decisive.
    """
    return (min(seq_low, 0.0), max(seq_high, 0.0)) if standing in _UNDECIDED else (seq_low, seq_high)
