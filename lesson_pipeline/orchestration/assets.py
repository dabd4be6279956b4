"""The assets from the logs to the verdicts. Each loads, calls one function and stores."""

import dagster as dg
import polars as pl

from lesson_pipeline.analysis import (
    baseline,
    context,
    diagnostics,
    health,
    holdout,
    keywords,
    kpi,
    verdict_inputs,
    verdicts,
)
from lesson_pipeline.analysis.observational import leave_one_out
from lesson_pipeline.analysis.plateau import detect_plateau
from lesson_pipeline.analysis.selection_bias import compare_estimates
from lesson_pipeline.ingest.logs import LOGS
from lesson_pipeline.linking.lessons import identify_lessons
from lesson_pipeline.linking.link import link
from lesson_pipeline.orchestration.steps import table_asset, tables
from lesson_pipeline.running.intake import take_in
from lesson_pipeline.running.run import Run
from lesson_pipeline.store.raw_logs import read_raw_logs, read_spellings
from lesson_pipeline.tables.declaration import Table
from lesson_pipeline.tables.estimates import (
    ADJUSTED_GRADES,
    EXPERIMENT_HEALTH,
    HOLDOUT_CAUSAL,
    KEYWORD_DIAGNOSTICS,
    KPI_BY_SEGMENT,
    LESSON_DIAGNOSTICS,
    LESSON_VERDICTS,
    OBSERVATIONAL_LOO,
    PLATEAU,
    SELECTION_BIAS,
    WEEKLY_CONTEXT,
    WEEKLY_KPI,
)
from lesson_pipeline.tables.linked import (
    ASSIGNMENTS,
    EXPOSURES,
    FUNNEL,
    GRADES,
    LESSONS,
    QUARANTINE,
    SESSION_PROBLEMS,
    SESSIONS,
    START_MATCHES,
)
from lesson_pipeline.tables.stored import LOG_TABLES, RAW_DROPOUT, RAW_INJECTIONS, RAW_OUTCOMES

SOURCE_LOGS = {
    name: dg.AssetSpec(["source", name], description=f"The agent's {log.title}.", group_name="source", kinds={"json"})
    for name, log in LOGS.items()
}
LESSON_FILES = dg.AssetSpec(
    ["source", "lesson_files"],
    description="Today's lesson files, the policy manifest and the always-loaded files.",
    group_name="source",
    kinds={"markdown"},
)
_RAW = list(LOG_TABLES)
_COIN_LOGS = [RAW_OUTCOMES, RAW_DROPOUT, RAW_INJECTIONS]


@tables(
    "ingestion",
    {table: [SOURCE_LOGS[name] for name, log in LOGS.items() if log.table is table] for table in _RAW}
    | {QUARANTINE: list(SOURCE_LOGS.values())},
)
def ingestion(run: Run) -> dict[Table, pl.DataFrame]:
    """Takes in what is new in the logs, in one transaction."""
    return take_in(run)


@table_asset(LESSONS, "linking", [LESSON_FILES, *_RAW, QUARANTINE])
def lessons(run: Run) -> pl.DataFrame:
    return identify_lessons(read_spellings(run.store, transcripts=run.settings.inputs.transcripts), run.catalog)


@tables(
    "linking",
    {
        SESSIONS: _RAW,
        SESSION_PROBLEMS: _RAW,
        GRADES: [SESSIONS],
        EXPOSURES: [SESSIONS, LESSONS, *_RAW],
        ASSIGNMENTS: [EXPOSURES, QUARANTINE, *_COIN_LOGS],
        START_MATCHES: [ASSIGNMENTS],
        FUNNEL: [QUARANTINE, SESSIONS, ASSIGNMENTS],
    },
)
def linking(run: Run) -> dict[Table, pl.DataFrame]:
    """Joins the logs into sessions, and finds each pair's first coin flip."""
    linked = link(
        read_raw_logs(run.store, transcripts=run.settings.inputs.transcripts), run.read(LESSONS), run.settings
    )
    if linked[SESSIONS].height:
        run.attempt.folder.extend_back_to(linked[SESSIONS]["week"][0])
    return linked


@table_asset(ADJUSTED_GRADES, "estimates", [SESSIONS, GRADES, START_MATCHES])
def adjusted_grades(run: Run) -> pl.DataFrame:
    return baseline.adjust_grades(run.history, run.read(GRADES), run.read(START_MATCHES), run.settings.baseline)


@table_asset(OBSERVATIONAL_LOO, "estimates", [SESSIONS, GRADES, EXPOSURES])
def observational_loo(run: Run) -> pl.DataFrame:
    return leave_one_out(run.history, run.read(GRADES), run.settings.observational)


@table_asset(HOLDOUT_CAUSAL, "estimates", [ADJUSTED_GRADES, ASSIGNMENTS])
def holdout_causal(run: Run) -> pl.DataFrame:
    return holdout.estimate_effects(run.history, run.read(ADJUSTED_GRADES), run.settings)


@table_asset(SELECTION_BIAS, "estimates", [OBSERVATIONAL_LOO, HOLDOUT_CAUSAL])
def selection_bias(run: Run) -> pl.DataFrame:
    return compare_estimates(run.read(OBSERVATIONAL_LOO), run.read(HOLDOUT_CAUSAL), run.settings)


@table_asset(EXPERIMENT_HEALTH, "estimates", [GRADES, ASSIGNMENTS])
def experiment_health(run: Run) -> pl.DataFrame:
    return health.experiment_health(run.history, run.read(GRADES), run.settings.checks)


@tables("trend", {table: [ADJUSTED_GRADES, ASSIGNMENTS, EXPOSURES] for table in (WEEKLY_KPI, KPI_BY_SEGMENT)})
def weekly_kpi(run: Run) -> dict[Table, pl.DataFrame]:
    """Pools each week's pairs, overall and by segment."""
    return kpi.weekly_kpis(run.history, run.read(ADJUSTED_GRADES), run.last_finished, run.settings)


@table_asset(WEEKLY_CONTEXT, "trend", [SESSIONS, ASSIGNMENTS])
def weekly_context(run: Run) -> pl.DataFrame:
    return context.weekly_context(run.history, run.settings.plateau)


_TREND_INPUTS = (GRADES, WEEKLY_KPI, WEEKLY_CONTEXT, HOLDOUT_CAUSAL)


@table_asset(PLATEAU, "trend", _TREND_INPUTS)
def plateau(run: Run) -> pl.DataFrame:
    grades, weekly, changes, causal = map(run.read, _TREND_INPUTS)
    return detect_plateau(run.history, grades, weekly, changes, causal, run.settings)


@tables(
    "decisions",
    {KEYWORD_DIAGNOSTICS: [LESSONS, EXPOSURES], LESSON_DIAGNOSTICS: [KEYWORD_DIAGNOSTICS, GRADES, ASSIGNMENTS]},
)
def lesson_diagnostics(run: Run) -> dict[Table, pl.DataFrame]:
    """Looks at how each lesson and keyword fires."""
    fires = keywords.diagnose_keywords(run.history)
    flags = diagnostics.diagnose_lessons(run.history, run.read(GRADES), fires, run.settings)
    return {KEYWORD_DIAGNOSTICS: fires, LESSON_DIAGNOSTICS: flags}


@table_asset(LESSON_VERDICTS, "decisions", verdict_inputs.CASE_TABLES)
def lesson_verdicts(run: Run) -> pl.DataFrame:
    return verdicts.decide(verdict_inputs.gather_cases(run.read, run.settings), run.settings)


STEPS = (
    ingestion,
    lessons,
    linking,
    adjusted_grades,
    observational_loo,
    holdout_causal,
    selection_bias,
    experiment_health,
    weekly_kpi,
    weekly_context,
    plateau,
    lesson_diagnostics,
    lesson_verdicts,
)
