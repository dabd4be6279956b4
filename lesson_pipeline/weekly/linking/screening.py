"""Sessions that would mislead the analysis, and which of them are left out."""

import polars as pl

from lesson_pipeline.settings.declarations import Linking, Settings
from lesson_pipeline.weekly.tables.linked import SESSION_PROBLEMS
from lesson_pipeline.weekly.weeks import DAY

LEFT_OUT = {
    "stray_time": "are dated long before all the others",
    "never_answered": "failed before the model answered, for a reason that no lesson can cause",
}
"""Why a session with a lesson log may still be left out."""


def start_of_history(times: pl.Series, settings: Linking) -> float:
    """The earliest of the sessions' `times`, in epoch seconds, that is not one of a few strays before a long pause."""
    early = times.drop_nulls().bottom_k(settings.max_stray_sessions + 1).sort().to_list()
    starts = [
        time
        for n_before, time in enumerate(early)
        if n_before == 0 or (time - early[n_before - 1] > settings.stray_days * DAY and 2 * n_before < times.count())
    ]
    return float(starts[-1]) if starts else 0.0


def screen_sessions(sessions: pl.DataFrame, settings: Settings) -> tuple[pl.DataFrame, pl.DataFrame]:
    """`sessions` with the reason why each is `left_out`, if it is; and the `session_problems` table."""
    linking, limits = settings.linking, settings.checks
    ended, is_instrumented = pl.col("ended_at").dt.epoch("us") / 1e6, pl.col("is_instrumented")
    start = start_of_history(sessions.filter(is_instrumented).select(ended).to_series(), linking)
    began_early = is_instrumented & (pl.min_horizontal(ended, "first_ts") < start - linking.stray_days * DAY)
    is_retry = pl.col("attempt_kind").eq_missing("infra_retry")
    has_failed = (pl.col("token_count") == 0) & pl.col("failure_reason").is_not_null()
    is_dead = is_instrumented & (pl.col("match_method") == "id") & (has_failed | is_retry)
    left_out = (
        pl.when(is_instrumented & (ended < start))
        .then(pl.lit("stray_time"))
        .when(is_dead & (is_retry | pl.col("failure_reason").is_in(linking.infrastructure_failures)))
        .then(pl.lit("never_answered"))
    )
    sessions = sessions.with_columns(left_out=left_out)
    earliest = pl.from_epoch(pl.min_horizontal(ended, "first_ts").cast(pl.Int64)).dt.date()
    problems = {
        "stray_time": (began_early, earliest),
        "never_answered": (is_dead, pl.coalesce("failure_reason", pl.col("attempt_kind").cast(pl.String))),
        "no_hook_log": (pl.col("lacks_hook_log"), pl.lit(None)),
        "shared_id": (
            (pl.col("n_ends") > limits.max_ends_per_session) | (pl.col("n_days") > limits.max_days_per_session),
            pl.when(pl.col("n_ends") > limits.max_ends_per_session)
            .then(pl.format("{} rows that each end a session", "n_ends"))
            .otherwise(pl.format("coin flips on {} days", "n_days")),
        ),
    }
    is_left_out = ~is_instrumented | pl.col("left_out").is_not_null()
    found = SESSION_PROBLEMS.stack(
        sessions.filter(has).with_columns(problem=pl.lit(name), detail=detail, is_left_out=is_left_out)
        for name, (has, detail) in problems.items()
    )
    return sessions, found
