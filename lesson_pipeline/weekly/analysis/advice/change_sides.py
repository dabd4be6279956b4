"""What is known of a lesson on each side of an edit. Rows are one for each edit and week."""

import numpy as np
import polars as pl

from lesson_pipeline.settings.declarations import Settings
from lesson_pipeline.stats.estimate import Estimate, ratio
from lesson_pipeline.stats.wald import CoinSums
from lesson_pipeline.weekly.analysis.advice.firing import firing_around, rates_before
from lesson_pipeline.weekly.analysis.history import History
from lesson_pipeline.weekly.analysis.standing import direction
from lesson_pipeline.weekly.weeks import WEEK

_SIDES = ("before", "after")
_TEXT = ("metric", "lesson", "version")
_LEAST_VARIANCE = 1e-4
"""Of a trigger accuracy: scores that happen to be all alike are not known exactly."""


def last_measured(by_version: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    """Each text's evidence in the weeks that added to it.

    A text that is out of use has no recent weeks, so its later rows no longer show that its effect had faded. A text
    `helps` only if it does no clear harm on another metric, which may be why it was put away.
    """
    n, gain = pl.col("n_kept") + pl.col("n_withheld"), direction(by_version["metric"], settings) * pl.col("delta")
    is_strong = pl.col("standing").eq_missing("strong")
    hurts = is_strong & (gain < 0)
    return (
        by_version.sort("week")
        .with_columns(has_grown=n.ne_missing(n.shift().over(_TEXT)), hurts=hurts)
        .with_columns(helps=is_strong & ~pl.col("hurts").any().over("week", "lesson", "version"))
        .filter("has_grown")
        .select(
            *_TEXT,
            *("standing", "helps", "hurts", "se", "ci_low", "ci_high", "seq_low", "seq_high", "shrunk_delta"),
            measured="week",
            value=pl.when(pl.col("standing") != "untrusted").then("delta"),
            n="n_withheld",
            wait="weeks_to_answer",
            worst="worst_delta",
        )
    )


def with_text(rows: pl.DataFrame, texts: pl.DataFrame, version: str, side: str, as_of: str = "week") -> pl.DataFrame:
    """Add the evidence about the text in the column `version`, in columns whose names end in `side`."""
    renamed = texts.select(
        "metric", "lesson", pl.col("version").alias(version), pl.exclude(_TEXT).name.suffix(f"_{side}")
    )
    return (
        rows.sort(as_of, "edit")
        .join_asof(
            renamed,
            left_on=as_of,
            right_on=f"measured_{side}",
            by=("metric", "lesson", version),
            check_sortedness=False,
        )
        .with_columns(pl.col(f"helps_{side}", f"hurts_{side}").fill_null(False) & pl.col("is_sound"))
    )


def of_rewrites(rows: pl.DataFrame, texts: pl.DataFrame) -> pl.DataFrame:
    """The two texts' effects. The difference `holds` if it keeps its sign with missing scores at their worst."""
    for side in _SIDES:
        rows = with_text(rows, texts, side, side)
    holds = (pl.col("worst_after") - pl.col("worst_before")) * (pl.col("value_after") - pl.col("value_before")) > 0
    return rows.with_columns(
        pl.when("is_sound").then(pl.col("value_before", "value_after")), quantity=pl.lit("delta"), holds=holds
    )


def of_keywords(rows: pl.DataFrame, history: History, adjusted: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    """The trigger accuracy where the logs record one, and else the match rate; and the benefit per session."""
    edits = rows.sort("week").unique("edit", keep="last")
    rows = rows.join(firing_around(history, adjusted, edits, settings), on=("edit", "week"), how="left")
    floor = max(settings.diagnostics.min_trigger_scores, 2)
    has_accuracy = (pl.col("scores_before") >= floor).fill_null(False)
    share = (pl.col("matches_before") + pl.col("matches_after")) / (
        pl.col("sessions_before") + pl.col("sessions_after")
    )
    scatter = sum(pl.col(f"squares_{s}") - pl.col(f"total_{s}") ** 2 / pl.col(f"scores_{s}") for s in _SIDES)
    pooled = scatter / (pl.col("scores_before") + pl.col("scores_after") - 2)
    for side in _SIDES:
        n, matches, scores, total = (pl.col(f"{name}_{side}") for name in ("sessions", "matches", "scores", "total"))
        rate, accuracy = pl.when(n > 0).then(matches / n), pl.when(scores >= floor).then(total / scores)
        expects_enough = n * pl.col("matches_before") / pl.col("sessions_before") >= floor
        rows = rows.with_columns(
            rate.alias(f"match_rate_{side}"),
            accuracy.alias(f"trigger_acc_{side}"),
            pl.when(has_accuracy).then(accuracy).when(expects_enough).then(rate).alias(f"value_{side}"),
            pl.when(has_accuracy)
            .then(pooled.clip(_LEAST_VARIANCE) / scores)
            .otherwise(share * (1 - share) / n)
            .sqrt()
            .alias(f"se_{side}"),
            pl.when(has_accuracy).then(scores).otherwise(n).alias(f"n_{side}"),
        )
    before, after = (_benefit(rows, side, settings) for side in _SIDES)
    # Per match before the edit, a change in benefit is on the scale of an effect.
    scale = ratio(rows["is_sound"].to_numpy(), rows["match_rate_before"].to_numpy())
    return rows.with_columns(
        quantity=pl.when(has_accuracy).then(pl.lit("trigger_acc")).otherwise(pl.lit("match_rate")),
        holds=True,
        benefit_before=before.value,
        benefit_after=after.value,
        benefit_change=(after.value - before.value) * scale,
        benefit_se=np.hypot(before.se, after.se) * scale,
    ).fill_nan(None)


def _benefit(rows: pl.DataFrame, side: str, settings: Settings) -> Estimate:
    """What the lesson gives the average session: its effect on that side, times its match rate."""
    sums = CoinSums(**{name: rows[f"coins_{name}_{side}"].to_numpy() for name in CoinSums.__annotations__})
    rate, n = (rows[f"{name}_{side}"].to_numpy() for name in ("match_rate", "sessions"))
    limits = settings.holdout
    effect = sums.effect.where((sums.n - sums.n_control >= limits.min_kept) & (sums.n_control >= limits.min_withheld))
    se = np.sqrt((rate * effect.se) ** 2 + effect.value**2 * ratio(rate * (1 - rate), n))
    return Estimate(rows["direction"].to_numpy() * rate * effect.value, se, effect.df)


def of_removals(rows: pl.DataFrame, texts: pl.DataFrame, history: History, settings: Settings) -> pl.DataFrame:
    """The effect of the text as it was known at the edit, and the gain from delivering it never, or nearly always."""
    rows = with_text(rows, texts, "text_then", "then", as_of="first_week")
    is_archival, is_known = pl.col("kind") == "archival", pl.col("is_sound") & pl.col("value_then").is_not_null()
    sign = pl.when(is_known).then(pl.when(is_archival).then(-1).otherwise(1))
    still_withheld = pl.when(after="validated_core").then(settings.linking.validated_core_epsilon).otherwise(0)
    newly_reached = (pl.col("match_rate") * (1 - still_withheld) - pl.col("delivery_rate")).clip(0)
    sessions = pl.when(is_archival).then("delivery_rate").otherwise(newly_reached)
    return rows.join(rates_before(rows, history, settings), on="edit", how="left").with_columns(
        quantity=pl.lit("delta"),
        value_before=pl.when(is_known).then("value_then"),
        difference=sign * pl.col("value_then"),
        **{
            f"{interval}_{end}": pick(sign * pl.col(f"{interval}_low_then"), sign * pl.col(f"{interval}_high_then"))
            for interval in ("ci", "seq")
            for end, pick in (("low", pl.min_horizontal), ("high", pl.max_horizontal))
        },
        standing=pl.when(is_known).then("standing_then"),
        gain_per_session=pl.when(standing_then="strong").then(sign)
        * pl.col("direction")
        * pl.col("shrunk_delta_then")
        * sessions,
    )


def with_price(rows: pl.DataFrame, evidence: pl.DataFrame, verdicts: pl.DataFrame) -> pl.DataFrame:
    """What an archival saves and risks, as the prune list gave it in the last week that had ended by then."""
    prices = evidence.select("week", "lesson", tokens_saved="tokens_per_session").join(
        verdicts.select("week", "lesson", "risk_per_session"), on=("week", "lesson")
    )
    return (
        rows.sort("at")
        .join_asof(
            prices.with_columns(at=(pl.col("week") + WEEK).cast(pl.Datetime("us"))).drop("week").sort("at"),
            on="at",
            by="lesson",
            check_sortedness=False,
        )
        .with_columns(
            pl.when(pl.col("reason") != "undone", kind="archival").then(pl.col("tokens_saved", "risk_per_session"))
        )
    )
