"""Lessons that could go although no verdict says so, with the tokens that would save and the benefit at stake."""

import polars as pl

from lesson_pipeline.analysis.history import History
from lesson_pipeline.config import Settings
from lesson_pipeline.tables.advice import PRUNE_CANDIDATES, PRUNE_REASONS
from lesson_pipeline.weeks import WEEK

_HAS_TWINS = " Lessons that match with it may cover for it, so remove only one of them at a time."


def prune_candidates(history: History, cases: pl.DataFrame, verdicts: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    """The `prune_candidates` table."""
    limits, sign = settings.pruning, pl.col("direction")
    rows = (
        cases.sort("week")
        .with_columns(
            weeks_measured=(pl.col("n_kept") + pl.col("n_withheld") > 0).cum_sum().over("lesson", "version"),
            weeks_of_holdout=pl.col("has_holdout").cum_sum().over("lesson"),
        )
        .join(verdicts.select("week", "lesson", "verdict", "dismissed"), on=("week", "lesson"))
        .join(_of_files(history), on="lesson")
        .filter(
            pl.col("verdict").is_in(["wait", "negligible"]),
            pl.all_horizontal(pl.col("policy", "others", "differs_by", "dismissed").is_null()),
        )
    )
    ends = (pl.col("week") + WEEK).cast(pl.Datetime("us"))
    age = ends - pl.max_horizontal(
        "first_seen", "rewritten_at", pl.lit(history.sessions["ended_at"].min(), pl.Datetime("us"))
    )
    has_had_time = age >= settings.observational.recent_weeks * WEEK
    has_matched = pl.col("match_rate") > 0
    is_measured = (
        pl.all_horizontal("is_sound", "has_grades", pl.col("n_flipped") > 0, pl.col("metric") == pl.col("target_grade"))
        & pl.col("skip_reason").fill_null("too_few").str.starts_with("too_few")
        & (pl.min_horizontal(sign * pl.col("ci_low"), sign * pl.col("ci_high")) <= 0).fill_null(True)
    )
    # An answer is also far off when grades have stopped, but then not for want of matches.
    is_rare = (pl.col("weeks_of_holdout") >= settings.observational.recent_weeks) & (
        pl.col("weeks_to_answer") > limits.too_rare_weeks
    ).fill_null(pl.col("recent_match_rate") == 0)
    reasons = {
        "category_never_seen": ~has_matched & (pl.col("category_first_seen") >= ends).fill_null(pl.col("is_gated")),
        "never_matched": ~has_matched & has_had_time,
        "too_rare": is_measured & has_had_time & is_rare,
        "no_benefit_shown": is_measured & (7 * pl.col("weeks_measured") >= limits.no_benefit_days),
    }
    reason = pl.coalesce(pl.when(holds).then(pl.lit(name)) for name, holds in reasons.items())
    caution = pl.when(pl.col("together").is_null()).then(pl.lit("")).otherwise(pl.lit(_HAS_TWINS))
    return PRUNE_CANDIDATES.conform(
        rows.with_columns(
            reason=reason, largest_benefit=pl.max_horizontal(sign * pl.col("seq_low"), sign * pl.col("seq_high"))
        )
        .drop_nulls("reason")
        .with_columns(detail=pl.col("reason").replace_strict(PRUNE_REASONS, return_dtype=pl.String) + caution)
        .sort("week", -pl.col("tokens_per_session"), -pl.col("tokens"), "lesson", nulls_last=True)
    )


def _of_files(history: History) -> pl.DataFrame:
    """Each lesson's size and age; whether it needs a category, and when a session first had one of those."""
    categories = history.sessions.unpivot(["category", "planned_category"], index="ended_at", value_name="needed")
    first_seen = (
        history.lessons.select("lesson", needed="session_categories")
        .explode("needed")
        .join(categories.group_by("needed").agg(pl.col("ended_at").min()), on="needed")
        .group_by("lesson")
        .agg(category_first_seen=pl.col("ended_at").min())
    )
    is_gated = (pl.col("session_categories").list.len() > 0).fill_null(False)
    return history.lessons.select("lesson", "tokens", "first_seen", is_gated=is_gated).join(
        first_seen, on="lesson", how="left"
    )
