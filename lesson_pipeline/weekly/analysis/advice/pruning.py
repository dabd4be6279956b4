"""What can go: one set of lessons that is safe to remove as a whole, week after week.

Not knowing a lesson's effect is no reason to remove it. A lesson is listed if it never fires, or if evidence shows it
to be worth little. Small effects add up, and lessons that overlap each look useless while the others are there, so the
list and the last year's removals share two limits: on the score at risk, and on their share of all matches.
"""

from collections import defaultdict
from collections.abc import Iterator
from datetime import date

import numpy as np
import polars as pl

from lesson_pipeline.settings.declarations import Settings
from lesson_pipeline.weekly.analysis.advice.verdict_texts import OUT_OF_USE
from lesson_pipeline.weekly.analysis.history import History
from lesson_pipeline.weekly.tables.advice import PRUNE_CANDIDATES, PRUNE_REASONS
from lesson_pipeline.weekly.weeks import WEEK

_YEAR = 52
_LARGEST_SHARE = 0.25
"""Of all matches. Each lesson was measured with the others present, which says little once many of them are gone."""
_SILENT_SESSIONS = 100
"""The fewest sessions without a match that show that a lesson does not fire."""
_ERRORS = 2.0
_FAMILY = ("week", "metric")
_SIGN = pl.col("direction")
_GAIN = _SIGN * pl.col("delta")


def plan_pruning(history: History, ruled: pl.DataFrame, edits: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    """From the cases with their verdicts: the columns of `prune_candidates` and `prune_status`, for each lesson that
    never matches or is worth little, whether it is listed or not.
    """
    if ruled.is_empty():
        return PRUNE_CANDIDATES.empty().with_columns(prune_status=pl.lit(None, pl.String))
    rows = ruled.join(_of_files(history), on="lesson", maintain_order="left").with_columns(
        largest_benefit=_upper_end("seq_low", "seq_high"),
        may_go=pl.col("verdict").is_in(["wait", "negligible"])
        & pl.all_horizontal(pl.col("policy", "dismissed", "problem").is_null()),
    )
    return (
        pl.concat([_silent(rows, history, edits, settings), _worth_little(rows, settings)], how="diagonal_relaxed")
        .with_columns(detail=pl.col("reason").replace_strict(PRUNE_REASONS, return_dtype=pl.String))
        .sort("week", -pl.col("tokens_per_session"), -pl.col("tokens"), "lesson", nulls_last=True)
        .select(*PRUNE_CANDIDATES.columns, "prune_status")
    )


def _silent(rows: pl.DataFrame, history: History, edits: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    """The lessons that have had weeks to match since they were written or last edited, and never have."""
    times, ends = history.sessions["ended_at"], (pl.col("week") + WEEK).cast(pl.Datetime("us"))
    rows = (
        rows.filter("may_go", pl.col("match_rate") == 0)
        .with_columns(ends=ends)
        .join_asof(
            edits.select("lesson", "at").sort("at"), left_on="ends", right_on="at", by="lesson", check_sortedness=False
        )
        .with_columns(since=pl.max_horizontal("first_seen", "rewritten_at", "at", pl.lit(times.min())))
    )
    before, by_now = (np.searchsorted(times.to_numpy(), rows[name].to_numpy()) for name in ("since", "ends"))
    is_gated_out = (pl.col("category_first_seen") >= ends).fill_null(pl.col("is_gated"))
    return rows.filter(
        pl.Series(by_now - before >= _SILENT_SESSIONS),
        ends - pl.col("since") >= settings.observational.recent_weeks * WEEK,
    ).with_columns(
        reason=pl.when(is_gated_out).then(pl.lit("category_never_seen")).otherwise(pl.lit("never_matched")),
        risk_per_session=0.0,
        prune_status=pl.lit("listed"),
    )


def _worth_little(rows: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    """The lessons with little to give. Those already gone count first, then those that save most for the risk."""
    limits, target = settings.pruning, settings.holdout.target_delta
    weeks_measured = (pl.col("n_kept") + pl.col("n_withheld") > 0).cum_sum().over("lesson", "version")
    is_little = (
        (pl.col("standing") != "untrusted")
        & (pl.col("metric") == pl.col("target_grade"))
        & ~pl.col("may_help_elsewhere")
        & (pl.max_horizontal("largest_benefit", _upper_end("worst_low", "worst_high")) < target)
        & ((pl.col("verdict") == "negligible") | (7 * weeks_measured >= limits.no_benefit_days))
    )
    helps_lately = (pl.col("recent_ci_low") * _SIGN > 0) & (pl.col("recent_ci_high") * _SIGN > 0)
    # A removed lesson keeps its match rate for a year.
    volume = pl.col("recent_match_rate").fill_null(0).rolling_max(_YEAR, min_samples=1).over("lesson")
    is_gone = pl.col("verdict").is_in(OUT_OF_USE) | ~pl.col("still_matches")
    did_harm = (pl.col("standing") == "strong") & (_GAIN < 0)
    is_candidate = pl.col("may_go") & ~helps_lately.fill_null(False)
    saving = (pl.col("tokens_per_session") / pl.col("risk_per_session")).fill_nan(0)
    counted = (
        rows.with_columns(volume=volume, is_little=is_little, is_gone=is_gone, is_candidate=is_candidate)
        .with_columns(
            risk_per_session=pl.col("volume") * _cautious_gain(),
            share=pl.col("volume") / pl.col("volume").sum().over("week"),
        )
        .filter(
            "is_little", pl.col("is_candidate") | (pl.col("is_gone") & ~did_harm & pl.col("graduated_to").is_null())
        )
        .sort("week", ~pl.col("is_gone"), -saving, "risk_per_session", "lesson", nulls_last=True)
    )
    fits = pl.Series(_within_limits(counted, limits.max_risk), dtype=pl.Boolean)
    status = pl.when(fits).then(pl.lit("listed")).otherwise(pl.lit("over_budget"))
    return counted.with_columns(reason=pl.lit("worth_little"), prune_status=pl.when("is_candidate").then(status))


def _within_limits(rows: pl.DataFrame, max_risk: float) -> Iterator[bool]:
    """Whether each row still fits. One that does not leaves room for a later one, unless it is gone already."""
    risks: defaultdict[tuple[date, str], float] = defaultdict(float)
    shares: defaultdict[date, float] = defaultdict(float)
    for week, metric, risk, share, is_gone in rows.select(*_FAMILY, "risk_per_session", "share", "is_gone").iter_rows():
        # The first lesson may have any share, since removing one alone is just what the holdout has measured.
        fits = risks[week, metric] + risk <= max_risk and shares[week] < _LARGEST_SHARE
        if fits or is_gone:
            risks[week, metric] += risk
            shares[week] += share
        yield fits


def _cautious_gain() -> pl.Expr:
    """What a delivery may be worth: the lesson's estimate or, if larger, a bound on the undecided lessons' mean.

    Candidates are picked for their low estimates, which are partly bad luck. The truth about such a lesson is expected
    between its own estimate and the mean of the lessons among which it was picked.
    """
    is_undecided = pl.col("standing").is_in(["unsure", "early_sign", "graded_only"])
    weight = pl.when(is_undecided | pl.col("is_candidate") & pl.col("is_little")).then(pl.col("se") ** -2)
    precision = weight.sum().over(_FAMILY)
    mean = (weight * _GAIN).sum().over(_FAMILY) / precision
    return pl.max_horizontal(_GAIN, (mean.clip(0) + _ERRORS / precision.sqrt()).fill_nan(None), 0.0)


def _upper_end(low: str, high: str) -> pl.Expr:
    return pl.max_horizontal(_SIGN * pl.col(low), _SIGN * pl.col(high))


def _of_files(history: History) -> pl.DataFrame:
    """Each lesson's size, age and problem; whether it needs a category, and when a session first had one of those."""
    categories = history.sessions.unpivot(["category", "planned_category"], index="ended_at", value_name="needed")
    first_seen = (
        history.lessons.select("lesson", needed="session_categories")
        .explode("needed")
        .join(categories.group_by("needed").agg(pl.col("ended_at").min()), on="needed")
        .group_by("lesson")
        .agg(category_first_seen=pl.col("ended_at").min())
    )
    is_gated = (pl.col("session_categories").list.len() > 0).fill_null(False)
    return history.lessons.select("lesson", "tokens", "first_seen", "problem", is_gated=is_gated).join(
        first_seen, on="lesson", how="left"
    )
