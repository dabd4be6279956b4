"""Everything that is known about one lesson in one week, gathered for the verdict rules."""

from collections.abc import Callable
from typing import NamedTuple

import polars as pl

from lesson_pipeline.analysis.holdout import is_effect_shown
from lesson_pipeline.config import Settings
from lesson_pipeline.tables import estimates
from lesson_pipeline.tables.declaration import Table
from lesson_pipeline.tables.linked import LESSONS, REWARD

CASE_TABLES = (
    LESSONS,
    estimates.LESSON_DIAGNOSTICS,
    estimates.KEYWORD_DIAGNOSTICS,
    estimates.OBSERVATIONAL_LOO,
    estimates.HOLDOUT_CAUSAL,
    estimates.EXPERIMENT_HEALTH,
)
_KEY = ("week", "metric", "lesson")


class Case(NamedTuple):
    """Names are those of the tables. Estimates are on `metric`, and None below their floors."""

    metric: str
    target_grade: str
    status: str | None
    policy: str | None
    is_ghost: bool
    graduated_to: str | None
    n_sessions: int
    n_recent: int
    n_flipped: int
    trigger_acc: float | None
    keyword_to_drop: str | None
    sole_share: float | None
    confounds: list[str]
    observational_delta: float | None
    controlled_delta: float | None
    controlled_p_value: float | None
    controlled_q_value: float | None
    recent_delta: float | None
    n_kept: int | None
    n_withheld: int | None
    n_delivered_anyway: int | None
    delta: float | None
    ci_low: float | None
    ci_high: float | None
    q_value: float | None
    e_value: float | None
    is_decisive: bool | None
    is_effect_shown: bool
    shrunk_delta: float | None
    detectable_delta: float | None
    weeks_to_answer: float | None
    skip_reason: str | None
    recent_effect: float | None
    recent_ci_low: float | None
    recent_ci_high: float | None
    balance_p_value: float | None
    missing_p_value: float | None
    is_healthy: bool
    has_holdout: bool
    helped_metric: str | None
    helped_delta: float | None
    harmed_metric: str | None
    harmed_delta: float | None
    gate_observational: bool
    gate_recent: bool
    gate_causal: bool


def gather_cases(read: Callable[[Table], pl.DataFrame], settings: Settings) -> pl.DataFrame:
    """A row per week and lesson, with the columns of `Case`. A target that has no data yet gives way to the reward."""
    lessons, diagnostics, keywords, observational, causal, health = map(read, CASE_TABLES)
    available = health.select("week", target_grade="metric", metric="metric")
    blamed = keywords.select("week", "lesson", "sole_share", keyword_to_drop="keyword")
    associations = observational.select(*_KEY, "recent_delta", "^controlled_.*$", observational_delta="delta")
    is_harmed = pl.col("is_decisive") & (pl.col("delta") < 0)
    limits = settings.verdicts
    cases = (
        diagnostics.join(lessons.drop("keywords", "spellings"), on="lesson")
        .join(available, on=("week", "target_grade"), how="left")
        .with_columns(pl.col("metric").fill_null(REWARD))
        .join(health.select("week", "metric", "is_healthy", has_holdout=pl.col("n_pairs") > 0), on=("week", "metric"))
        .join(blamed, on=("week", "lesson", "keyword_to_drop"), how="left")
        .join(associations, on=_KEY, how="left")
        .join(causal, on=_KEY, how="left")
    )
    others = causal.filter("is_decisive").join(cases.select(_KEY), on=_KEY, how="anti")
    for name, sign in (("harmed", -1), ("helped", 1)):
        largest = (
            others.filter(pl.col("delta") * sign > 0)
            .sort(pl.col("delta").abs(), "metric")
            .unique(("week", "lesson"), keep="last")
            .select("week", "lesson", pl.col("metric", "delta").name.prefix(f"{name}_"))
        )
        cases = cases.join(largest, on=("week", "lesson"), how="left")
    looks_bad = (pl.col("controlled_delta") < limits.archive_delta) & (pl.col("controlled_p_value") < limits.archive_p)
    return cases.with_columns(
        is_effect_shown=is_effect_shown(settings.holdout).fill_null(False),
        gate_observational=looks_bad.fill_null(False),
        gate_recent=(pl.col("recent_delta") < 0).fill_null(False),
        gate_causal=is_harmed.fill_null(False),
    ).sort("week", "lesson")
