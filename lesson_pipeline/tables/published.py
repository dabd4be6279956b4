"""The tables of `lessons.duckdb`."""

from lesson_pipeline.tables import estimates, linked, stored

DERIVED_TABLES = (
    linked.LESSONS,
    linked.LESSON_VERSIONS,
    linked.LESSON_EDITS,
    linked.HISTORY_PROBLEMS,
    linked.SESSIONS,
    linked.SESSION_PROBLEMS,
    linked.GRADES,
    linked.EXPOSURES,
    linked.ASSIGNMENTS,
    linked.START_MATCHES,
    estimates.ADJUSTED_GRADES,
    estimates.OBSERVATIONAL_LOO,
    estimates.HOLDOUT_CAUSAL,
    estimates.SELECTION_BIAS,
    estimates.WEEKLY_KPI,
    estimates.KPI_BY_SEGMENT,
    estimates.WEEKLY_CONTEXT,
    estimates.PLATEAU,
    estimates.EXPERIMENT_HEALTH,
    estimates.KEYWORD_DIAGNOSTICS,
    estimates.LESSON_DIAGNOSTICS,
    estimates.LESSON_VERDICTS,
    linked.QUARANTINE,
    linked.FUNNEL,
    linked.NOTES,
    linked.CHECK_RESULTS,
)
PUBLISHED_TABLES = (*DERIVED_TABLES, stored.WEEKLY_SNAPSHOT, stored.SNAPSHOT_VERDICTS, linked.PUBLISHED_RESULTS)
