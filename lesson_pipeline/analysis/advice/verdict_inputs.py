"""Everything that is known about one lesson in one week, gathered for the verdict rules."""

from datetime import datetime
from typing import Any, NamedTuple

import polars as pl

from lesson_pipeline.config import Settings
from lesson_pipeline.metrics import REWARD, Metric

_KEY = ("week", "metric", "lesson")
_TEXT = ("week", "lesson", "version")
_OF_LESSONS = ("lesson", "file", "status", "policy", "is_ghost", "graduated_to", "target_grade")
_OF_OTHERS = (
    *("metric", "delta", "is_shown", "worst_low", "worst_high", "is_inverted", "relative_delta"),
    *("uncapped_delta", "uncapped_relative_delta", "over_cap_kept", "over_cap_withheld", "is_over_cap_unevenly"),
)
_ACCOUNTED_FOR = 0.6
"""If twins cover for each other, withholding one shows only a small part of their joint effect."""
OWN_FAULTS = ("is_coin_broken", "is_missing_unevenly", "is_prediction_uneven")
"""What may bias one estimate although the experiment as a whole is healthy."""

Row = dict[str, Any]


class Case(NamedTuple):
    """Names are those of the tables. Estimates are of that week's text, on `metric`, and None below their floors."""

    metric: Metric
    target_grade: str
    status: str | None
    policy: str | None
    is_ghost: bool
    graduated_to: str | None
    rewritten_at: datetime | None
    still_matches: bool
    match_rate: float | None
    n_sessions: int
    n_recent: int
    n_flipped: int
    trigger_acc: float | None
    keyword_to_drop: str | None
    sole_share: float | None
    confounds: list[str]
    observational_delta: float | None
    version_delta: float | None
    version_q_value: float | None
    n_kept: int
    n_withheld: int
    n_delivered_anyway: int
    delta: float | None
    ci_low: float | None
    ci_high: float | None
    seq_low: float | None
    seq_high: float | None
    q_value: float | None
    is_shown: bool
    shrunk_delta: float | None
    weeks_to_answer: float | None
    skip_reason: str | None
    recent_effect: float | None
    has_faded: bool
    worst_delta: float | None
    worst_low: float | None
    worst_high: float | None
    missing_kept: float | None
    missing_withheld: float | None
    is_missing_unevenly: bool
    is_coin_broken: bool
    is_prediction_uneven: bool
    is_inverted: bool
    is_healthy: bool
    is_balanced: bool
    has_holdout: bool
    has_grades: bool
    others: list[Row] | None
    """Its decisive effects on other metrics, the largest first."""
    differs_by: str | None
    """A dimension whose segments differ."""
    segments: list[Row] | None
    """Its decisive effects within segments, the largest first."""
    together: Row | None
    """Its row of `holdout_by_twins`, unless its twins' own effects account for that."""
    gate_observational: bool
    gate_recent: bool
    gate_causal: bool


def direction(metrics: pl.Series, settings: Settings) -> pl.Expr:
    """Over rows with one of these as their `metric`: what to multiply a delta by so that a positive one is good."""
    return pl.col("metric").is_in([name for name in metrics.unique() if settings.metric(name).direction < 0]) * -2 + 1


def is_shown() -> pl.Expr:
    """Over a table of effects. An e-value has no direction, so the interval must show which way the mean has moved."""
    return (pl.col("is_decisive") & (pl.col("ci_low") * pl.col("ci_high") > 0)).fill_null(False)


def own_evidence(
    lessons: pl.DataFrame, diagnostics: pl.DataFrame, by_version: pl.DataFrame, health: pl.DataFrame, settings: Settings
) -> pl.DataFrame:
    """A row per week and lesson, with the estimate of that week's text on the metric that it is judged on.

    That is its target, if the target is a score and has data, and else the reward.
    """
    scores = [name for name in health["metric"].unique() if settings.metric(name).kind == "score"]
    available = health.filter(pl.col("metric").is_in(scores)).select("week", "metric", target_grade="metric")
    facts = health.select(
        "week",
        "metric",
        "is_healthy",
        "is_balanced",
        "is_inverted",
        has_holdout=pl.col("n_pairs") > 0,
        has_grades=(pl.min_horizontal("missing_kept", "missing_withheld") < 1).fill_null(True),
    )
    return (
        diagnostics.rename({"judged_version": "version"})
        .join(lessons.select(_OF_LESSONS), on="lesson")
        .join(available, on=("week", "target_grade"), how="left")
        .with_columns(pl.col("metric").fill_null(REWARD))
        .join(facts, on=("week", "metric"))
        .join(by_version, on=(*_KEY, "version"), how="left")
        .with_columns(
            pl.col("n_kept", "n_withheld", "n_delivered_anyway").fill_null(0),
            pl.col(*OWN_FAULTS, "has_faded").fill_null(False),
            is_shown=is_shown() & ~pl.col("is_inverted"),
            direction=direction(health["metric"], settings),
        )
        .with_columns(is_sound=pl.col("is_healthy") & ~pl.any_horizontal("is_inverted", *OWN_FAULTS))
        .sort("week", "lesson")
    )


def gather_cases(
    own: pl.DataFrame,
    keywords: pl.DataFrame,
    observational: pl.DataFrame,
    by_version: pl.DataFrame,
    by_segment: pl.DataFrame,
    by_twins: pl.DataFrame,
    health: pl.DataFrame,
    settings: Settings,
) -> pl.DataFrame:
    """`own_evidence` with the other columns of `Case`."""
    limits, sign = settings.verdicts, pl.col("direction")
    blamed = keywords.select("week", "lesson", "sole_share", keyword_to_drop="keyword")
    associations = observational.select(*_KEY, "recent_delta", "^version_.*$", observational_delta="delta")
    others = (
        by_version.with_columns(is_shown=is_shown())
        .filter(pl.col("is_shown") | pl.col("is_over_cap_unevenly"), ~pl.any_horizontal(OWN_FAULTS))
        .join(own.select(_KEY), on=_KEY, how="anti")
        .join(health.select("week", "metric", "is_inverted"), on=("week", "metric"))
        .sort(-pl.coalesce("relative_delta", "delta").abs(), "metric")
        .group_by(_TEXT)
        .agg(others=pl.struct(_OF_OTHERS))
    )
    segments = (
        by_segment.filter("differs")
        .sort(-pl.col("delta").abs(), "dimension", "segment")
        .group_by(*_KEY, "version")
        .agg(
            differs_by=pl.col("dimension").first(),
            segments=pl.struct("dimension", "segment", "delta").filter(is_shown(), pl.col("n_recent") > 0),
        )
    )
    looks_bad = (sign * pl.col("version_delta") < limits.archive_delta) & (pl.col("version_p_value") < limits.archive_p)
    return (
        own.join(blamed, on=("week", "lesson", "keyword_to_drop"), how="left")
        .join(associations, on=_KEY, how="left")
        .join(others, on=_TEXT, how="left")
        .join(segments, on=(*_KEY, "version"), how="left")
        .join(_together(by_twins, own), on=(*_KEY, "version"), how="left")
        .with_columns(
            gate_observational=looks_bad.fill_null(False),
            gate_recent=(sign * pl.col("recent_delta") < 0).fill_null(False),
            gate_causal=pl.col("is_shown") & (sign * pl.col("delta") < 0).fill_null(False),
        )
        .sort("week", "lesson")
    )


def _together(by_twins: pl.DataFrame, own: pl.DataFrame) -> pl.DataFrame:
    """A lesson that merely travels with one that has an effect is judged like any other."""
    theirs = (
        by_twins.select(*_KEY, twin="twins")
        .explode("twin")
        .join(own.select("week", "metric", "delta", twin="lesson"), on=("week", "metric", "twin"))
        .group_by(_KEY)
        .agg(theirs=pl.col("delta").sum())
    )
    is_accounted_for = is_shown() & (pl.col("theirs") / pl.col("delta") >= _ACCOUNTED_FOR).fill_null(False)
    together = pl.struct("twins", "delta", "seq_low", "seq_high", "worst_low", "worst_high", is_shown=is_shown())
    return (
        by_twins.join(theirs, on=_KEY, how="left").remove(is_accounted_for).select(*_KEY, "version", together=together)
    )
