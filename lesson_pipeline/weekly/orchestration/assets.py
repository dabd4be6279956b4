"""The assets from the logs to the verdicts. Each takes its inputs by name, as `steps.asset` explains."""

from datetime import datetime

import msgspec
import polars as pl

from lesson_pipeline.settings.declarations import Settings
from lesson_pipeline.settings.lesson_catalog import Catalog
from lesson_pipeline.weekly import weeks
from lesson_pipeline.weekly.analysis.advice import diagnostics, keywords, verdicts
from lesson_pipeline.weekly.analysis.advice.changes import follow_changes
from lesson_pipeline.weekly.analysis.advice.groups import estimate_groups
from lesson_pipeline.weekly.analysis.advice.holdout_rates import plan_rates
from lesson_pipeline.weekly.analysis.advice.verdict_inputs import Effects, as_it_was, gather_cases, own_evidence
from lesson_pipeline.weekly.analysis.estimates import baseline, health, holdout
from lesson_pipeline.weekly.analysis.estimates.all_off import estimate_all_off
from lesson_pipeline.weekly.analysis.estimates.observational import leave_one_out
from lesson_pipeline.weekly.analysis.estimates.segments import estimate_segments
from lesson_pipeline.weekly.analysis.estimates.selection_bias import compare_estimates
from lesson_pipeline.weekly.analysis.estimates.twins import estimate_twins
from lesson_pipeline.weekly.analysis.history import History
from lesson_pipeline.weekly.analysis.trend import context, kpi
from lesson_pipeline.weekly.analysis.trend.plateau import detect_plateau
from lesson_pipeline.weekly.linking.lessons import identify_lessons
from lesson_pipeline.weekly.linking.link import link
from lesson_pipeline.weekly.orchestration import chain
from lesson_pipeline.weekly.orchestration.project import ProjectRun
from lesson_pipeline.weekly.orchestration.steps import PROGRESS, Frames, asset
from lesson_pipeline.weekly.store.database import Database
from lesson_pipeline.weekly.store.derived import LastIngestion, Stamp
from lesson_pipeline.weekly.store.ingestion import Ingested, Ingestion, IngestOptions
from lesson_pipeline.weekly.store.lesson_history import look_at_lessons, read_logged_lessons
from lesson_pipeline.weekly.store.notes import write_notes
from lesson_pipeline.weekly.store.pending_notes import read_notes
from lesson_pipeline.weekly.store.raw_logs import read_quarantine, read_raw_logs
from lesson_pipeline.weekly.store.scales import read_grades
from lesson_pipeline.weekly.tables import advice, estimates, linked
from lesson_pipeline.weekly.tables.stored import LOG_TABLES
from lesson_pipeline.weekly.weeks import last_finished_week


@asset(*LOG_TABLES, linked.QUARANTINE, linked.LEFT_OUT_GRADES, linked.NOTES, group=chain.INGESTION)
def ingestion(run: ProjectRun, settings: Settings, now: datetime) -> Frames:
    """Takes in what is new in the logs, in one transaction."""
    options = IngestOptions(run.project.rebuild, run.project.forget_missing, run.project.moved)
    earlier, waiting_notes = run.tables.outdate(), read_notes(run.store)
    reading = Ingestion(run.store, run.source, settings, now.timestamp(), options)
    ingested = reading.finish(lambda done, total: PROGRESS.debug("%s: %d of %d", "reading logs", done, total))
    stamp = Stamp(run.run_id, now, run.fingerprint)
    if ingested == Ingested() and read_notes(run.store) == waiting_notes:
        stamp = stamp.continuing(earlier)
    run.tables.record_ingestion(LastIngestion(stamp, msgspec.to_builtins(ingested), run.run_id))
    return {
        linked.QUARANTINE: read_quarantine(run.store, transcripts=settings.inputs.transcripts),
        linked.LEFT_OUT_GRADES: read_grades(run.store, settings)[1],
        linked.NOTES: write_notes(run.store, run.source, settings, run.catalog),
    }


@asset(linked.LESSONS, linked.LESSON_VERSIONS, linked.LESSON_EDITS, linked.HISTORY_PROBLEMS, group=chain.LINKING)
def lessons(store: Database, catalog: Catalog, settings: Settings) -> Frames:
    """Looks at the lesson files and their history, and gives every lesson one id."""
    seen = look_at_lessons(store, catalog, settings.lessons, weeks.clock())  # The ingestion's clock may be days old.
    return identify_lessons(
        read_logged_lessons(store, transcripts=settings.inputs.transcripts), seen, catalog, settings
    )


@asset(
    linked.SESSIONS,
    linked.CATEGORY_MATCH,
    linked.GRADES,
    linked.EXPOSURES,
    linked.ASSIGNMENTS,
    linked.START_MATCHES,
    linked.FUNNEL,
    linked.SESSION_PROBLEMS,
    group=chain.LINKING,
    reads=[linked.QUARANTINE],
)
def linking(store: Database, lessons: pl.DataFrame, lesson_versions: pl.DataFrame, settings: Settings) -> Frames:
    """Joins the logs into sessions, matches each to a category, and finds each pair's first coin flip."""
    return link(read_raw_logs(store, settings), lessons, lesson_versions, settings)


@asset(estimates.ADJUSTED_GRADES, group=chain.HOLDOUT)
def adjusted_grades(
    history: History, grades: pl.DataFrame, start_matches: pl.DataFrame, settings: Settings
) -> pl.DataFrame:
    return baseline.adjust_grades(history, grades, start_matches, settings)


@asset(estimates.OBSERVATIONAL_LOO, group=chain.OBSERVATIONAL)
def observational_loo(
    history: History, grades: pl.DataFrame, lesson_edits: pl.DataFrame, now: datetime, settings: Settings
) -> pl.DataFrame:
    return leave_one_out(history, grades, lesson_edits, last_finished_week(now), settings)


@asset(estimates.EXPERIMENT_HEALTH, group=chain.HOLDOUT)
def experiment_health(history: History, grades: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    return health.experiment_health(history, grades, settings)


@asset(
    estimates.HOLDOUT_CAUSAL,
    estimates.HOLDOUT_BY_VERSION,
    estimates.HOLDOUT_BY_SEGMENT,
    estimates.HOLDOUT_BY_TWINS,
    estimates.ALL_OFF_EFFECT,
    group=chain.HOLDOUT,
)
def holdout_causal(
    history: History, adjusted_grades: pl.DataFrame, experiment_health: pl.DataFrame, settings: Settings
) -> Frames:
    """Estimates the effect of each lesson and text: overall, by segment, with twins, and all together."""
    metrics = baseline.with_noise(history, adjusted_grades, settings)
    causal, by_version = holdout.estimate_effects(history, metrics, experiment_health, settings)
    return {
        estimates.HOLDOUT_CAUSAL: causal,
        estimates.HOLDOUT_BY_VERSION: by_version,
        estimates.HOLDOUT_BY_SEGMENT: estimate_segments(history, metrics, by_version, experiment_health, settings),
        estimates.HOLDOUT_BY_TWINS: estimate_twins(history, adjusted_grades, by_version, experiment_health, settings),
        estimates.ALL_OFF_EFFECT: estimate_all_off(history, adjusted_grades, experiment_health, settings),
    }


@asset(estimates.SELECTION_BIAS, group=chain.BIAS)
def selection_bias(observational_loo: pl.DataFrame, holdout_causal: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    return compare_estimates(observational_loo, holdout_causal, settings)


@asset(estimates.WEEKLY_KPI, estimates.KPI_BY_SEGMENT, group=chain.KPI)
def weekly_kpi(history: History, adjusted_grades: pl.DataFrame, now: datetime, settings: Settings) -> Frames:
    """Pools each week's pairs, overall and by segment."""
    return kpi.weekly_kpis(history, adjusted_grades, last_finished_week(now), settings)


@asset(estimates.WEEKLY_CONTEXT, group=chain.KPI)
def weekly_context(history: History, settings: Settings) -> pl.DataFrame:
    return context.weekly_context(history, settings.plateau)


@asset(estimates.PLATEAU, group=chain.KPI)
def plateau(
    history: History,
    adjusted_grades: pl.DataFrame,
    weekly_kpi: pl.DataFrame,
    weekly_context: pl.DataFrame,
    holdout_by_version: pl.DataFrame,
    settings: Settings,
) -> pl.DataFrame:
    return detect_plateau(history, adjusted_grades, weekly_kpi, weekly_context, holdout_by_version, settings)


@asset(estimates.KEYWORD_DIAGNOSTICS, estimates.LESSON_DIAGNOSTICS, group=chain.DECISIONS)
def lesson_diagnostics(
    history: History,
    grades: pl.DataFrame,
    lesson_versions: pl.DataFrame,
    lesson_edits: pl.DataFrame,
    now: datetime,
    settings: Settings,
) -> Frames:
    """Looks at how each lesson and keyword fires."""
    fires = keywords.diagnose_keywords(history)
    flags = diagnostics.diagnose_lessons(
        history, grades, fires, lesson_versions, lesson_edits, last_finished_week(now), settings
    )
    return {estimates.KEYWORD_DIAGNOSTICS: fires, estimates.LESSON_DIAGNOSTICS: flags}


@asset(estimates.LESSON_VERDICTS, advice.PRUNE_CANDIDATES, advice.HOLDOUT_PLAN, group=chain.DECISIONS)
def lesson_verdicts(
    history: History,
    lesson_diagnostics: pl.DataFrame,
    keyword_diagnostics: pl.DataFrame,
    lesson_edits: pl.DataFrame,
    observational_loo: pl.DataFrame,
    holdout_causal: pl.DataFrame,
    holdout_by_version: pl.DataFrame,
    holdout_by_segment: pl.DataFrame,
    holdout_by_twins: pl.DataFrame,
    experiment_health: pl.DataFrame,
    now: datetime,
    settings: Settings,
) -> Frames:
    """Says what to do about each lesson, which can go, and how often to withhold each from now on."""
    own = own_evidence(history.lessons, lesson_diagnostics, holdout_by_version, experiment_health, settings)
    own = as_it_was(own, history, lesson_edits, last_finished_week(now))
    effects = Effects(holdout_causal, holdout_by_version, holdout_by_segment, holdout_by_twins)
    cases = gather_cases(own, keyword_diagnostics, observational_loo, effects, experiment_health, settings)
    decided, candidates = verdicts.decide(history, cases, lesson_edits, settings)
    return {
        estimates.LESSON_VERDICTS: decided,
        advice.PRUNE_CANDIDATES: candidates,
        advice.HOLDOUT_PLAN: plan_rates(cases, decided, history.lessons, settings),
    }


@asset(advice.LESSON_GROUPS, group=chain.DECISIONS)
def lesson_groups(
    history: History,
    adjusted_grades: pl.DataFrame,
    holdout_by_version: pl.DataFrame,
    lesson_diagnostics: pl.DataFrame,
    lesson_verdicts: pl.DataFrame,
    experiment_health: pl.DataFrame,
    settings: Settings,
) -> pl.DataFrame:
    return estimate_groups(
        history, adjusted_grades, holdout_by_version, lesson_diagnostics, lesson_verdicts, experiment_health, settings
    )


@asset(advice.LESSON_CHANGES, group=chain.DECISIONS)
def lesson_changes(
    history: History,
    adjusted_grades: pl.DataFrame,
    lesson_edits: pl.DataFrame,
    lesson_diagnostics: pl.DataFrame,
    lesson_verdicts: pl.DataFrame,
    holdout_by_version: pl.DataFrame,
    experiment_health: pl.DataFrame,
    now: datetime,
    settings: Settings,
) -> pl.DataFrame:
    finished = last_finished_week(now)
    own = own_evidence(history.lessons, lesson_diagnostics, holdout_by_version, experiment_health, settings)
    own = as_it_was(own, history, lesson_edits, finished)
    return follow_changes(
        history, adjusted_grades, lesson_edits, own, holdout_by_version, lesson_verdicts, finished, settings
    )
