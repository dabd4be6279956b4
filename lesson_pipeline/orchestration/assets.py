"""The assets from the logs to the verdicts. Each takes its inputs by name, as `steps.asset` explains."""

from collections.abc import Callable
from datetime import datetime

import msgspec
import polars as pl

from lesson_pipeline import weeks
from lesson_pipeline.analysis import baseline, context, diagnostics, health, holdout, keywords, kpi, verdicts
from lesson_pipeline.analysis.history import History
from lesson_pipeline.analysis.observational import leave_one_out
from lesson_pipeline.analysis.plateau import detect_plateau
from lesson_pipeline.analysis.selection_bias import compare_estimates
from lesson_pipeline.analysis.verdict_inputs import CASE_TABLES, gather_cases
from lesson_pipeline.config import Settings
from lesson_pipeline.ingest.lesson_catalog import Catalog
from lesson_pipeline.linking.lessons import identify_lessons
from lesson_pipeline.linking.link import link
from lesson_pipeline.orchestration.project import Run
from lesson_pipeline.orchestration.steps import PROGRESS, Frames, asset
from lesson_pipeline.store.database import Database
from lesson_pipeline.store.derived import LastIngestion, Stamp
from lesson_pipeline.store.ingestion import Ingestion, IngestOptions
from lesson_pipeline.store.lesson_history import look_at_lessons, read_logged_lessons
from lesson_pipeline.store.notes import write_notes
from lesson_pipeline.store.raw_logs import read_quarantine, read_raw_logs
from lesson_pipeline.tables import estimates, linked
from lesson_pipeline.tables.declaration import Table
from lesson_pipeline.tables.stored import LOG_TABLES
from lesson_pipeline.weeks import last_finished_week


@asset(*LOG_TABLES, linked.QUARANTINE, linked.NOTES, group="ingestion")
def ingestion(run: Run, settings: Settings, now: datetime) -> Frames:
    """Takes in what is new in the logs, in one transaction."""
    options = IngestOptions(run.project.rebuild, run.project.forget_missing, run.project.moved)
    run.tables.outdate()
    reading = Ingestion(run.store, run.source, settings, now.timestamp(), options)
    ingested = reading.finish(lambda done, total: PROGRESS.debug("%s: %d of %d", "reading logs", done, total))
    run.tables.record_ingestion(LastIngestion(Stamp(run.run_id, now, run.fingerprint), msgspec.to_builtins(ingested)))
    return {
        linked.QUARANTINE: read_quarantine(run.store, transcripts=settings.inputs.transcripts),
        linked.NOTES: write_notes(run.store, run.source, settings, run.catalog),
    }


@asset(linked.LESSONS, linked.LESSON_VERSIONS, linked.LESSON_EDITS, linked.HISTORY_PROBLEMS, group="linking")
def lessons(store: Database, catalog: Catalog, settings: Settings) -> Frames:
    """Looks at the lesson files and their history, and gives every lesson one id."""
    seen = look_at_lessons(store, catalog, settings.lessons, weeks.clock())  # The ingestion's clock may be days old.
    return identify_lessons(
        read_logged_lessons(store, transcripts=settings.inputs.transcripts), seen, catalog, settings
    )


@asset(
    linked.SESSIONS,
    linked.GRADES,
    linked.EXPOSURES,
    linked.ASSIGNMENTS,
    linked.START_MATCHES,
    linked.FUNNEL,
    linked.SESSION_PROBLEMS,
    group="linking",
    reads=[linked.QUARANTINE],
)
def linking(store: Database, lessons: pl.DataFrame, lesson_versions: pl.DataFrame, settings: Settings) -> Frames:
    """Joins the logs into sessions, and finds each pair's first coin flip."""
    return link(read_raw_logs(store, settings), lessons, lesson_versions, settings)


@asset(estimates.ADJUSTED_GRADES, group="estimates")
def adjusted_grades(
    history: History, grades: pl.DataFrame, start_matches: pl.DataFrame, settings: Settings
) -> pl.DataFrame:
    return baseline.adjust_grades(history, grades, start_matches, settings.baseline)


@asset(estimates.OBSERVATIONAL_LOO, group="estimates")
def observational_loo(history: History, grades: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    return leave_one_out(history, grades, settings.observational)


@asset(estimates.HOLDOUT_CAUSAL, group="estimates")
def holdout_causal(history: History, adjusted_grades: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    return holdout.estimate_effects(history, adjusted_grades, settings)


@asset(estimates.SELECTION_BIAS, group="estimates")
def selection_bias(observational_loo: pl.DataFrame, holdout_causal: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    return compare_estimates(observational_loo, holdout_causal, settings)


@asset(estimates.EXPERIMENT_HEALTH, group="estimates")
def experiment_health(history: History, grades: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    return health.experiment_health(history, grades, settings.checks)


@asset(estimates.WEEKLY_KPI, estimates.KPI_BY_SEGMENT, group="trend")
def weekly_kpi(history: History, adjusted_grades: pl.DataFrame, now: datetime, settings: Settings) -> Frames:
    """Pools each week's pairs, overall and by segment."""
    return kpi.weekly_kpis(history, adjusted_grades, last_finished_week(now), settings)


@asset(estimates.WEEKLY_CONTEXT, group="trend")
def weekly_context(history: History, settings: Settings) -> pl.DataFrame:
    return context.weekly_context(history, settings.plateau)


@asset(estimates.PLATEAU, group="trend")
def plateau(
    history: History,
    grades: pl.DataFrame,
    weekly_kpi: pl.DataFrame,
    weekly_context: pl.DataFrame,
    holdout_causal: pl.DataFrame,
    settings: Settings,
) -> pl.DataFrame:
    return detect_plateau(history, grades, weekly_kpi, weekly_context, holdout_causal, settings)


@asset(estimates.KEYWORD_DIAGNOSTICS, estimates.LESSON_DIAGNOSTICS, group="decisions")
def lesson_diagnostics(history: History, grades: pl.DataFrame, settings: Settings) -> Frames:
    """Looks at how each lesson and keyword fires."""
    fires = keywords.diagnose_keywords(history)
    flags = diagnostics.diagnose_lessons(history, grades, fires, settings)
    return {estimates.KEYWORD_DIAGNOSTICS: fires, estimates.LESSON_DIAGNOSTICS: flags}


@asset(estimates.LESSON_VERDICTS, group="decisions", reads=CASE_TABLES)
def lesson_verdicts(read: Callable[[Table], pl.DataFrame], settings: Settings) -> pl.DataFrame:
    return verdicts.decide(gather_cases(read, settings), settings)
