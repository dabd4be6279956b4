"""The weekly snapshot and the published report. Both refuse tables that do not belong together."""

from collections.abc import Iterator
from datetime import date
from typing import Any

import dagster as dg
import polars as pl

from lesson_pipeline import __version__
from lesson_pipeline.catalog.settings_file import folder_of
from lesson_pipeline.core.errors import UsageError
from lesson_pipeline.core.output import DATABASE, RESULTS
from lesson_pipeline.core.paths import printable
from lesson_pipeline.weekly.analysis.checks.registry import CHECKS
from lesson_pipeline.weekly.orchestration.chain import PUBLISHING
from lesson_pipeline.weekly.orchestration.io_manager import STEP_TAG, preview_metadata, share_shown, table_output
from lesson_pipeline.weekly.orchestration.names import REPORT_STEP, Names
from lesson_pipeline.weekly.orchestration.project import COMPUTED_TABLES, ProjectRun
from lesson_pipeline.weekly.orchestration.steps import ONE_RUN, running_step, week_to_report
from lesson_pipeline.weekly.report.document import About, Results
from lesson_pipeline.weekly.report.exports import export_to_gptme, published_texts
from lesson_pipeline.weekly.report.gathering import gather_results
from lesson_pipeline.weekly.store.derived import Label, Stamp
from lesson_pipeline.weekly.store.notes import coin_logs
from lesson_pipeline.weekly.store.pending_notes import clear_notes
from lesson_pipeline.weekly.store.publishing import publish
from lesson_pipeline.weekly.store.snapshots import issue_snapshots, last_issues
from lesson_pipeline.weekly.tables.estimates import LESSON_VERDICTS, PLATEAU, WEEKLY_KPI
from lesson_pipeline.weekly.tables.linked import CHECK_RESULTS, PUBLISHED_RESULTS, REWARD
from lesson_pipeline.weekly.tables.stored import SNAPSHOT_VERDICTS, WEEKLY_SNAPSHOT
from lesson_pipeline.weekly.weeks import weeks_between

_MONDAY = 1
_ISSUED_FROM = (WEEKLY_KPI, PLATEAU, LESSON_VERDICTS)
_ISSUED = (WEEKLY_SNAPSHOT, SNAPSHOT_VERDICTS)
_PLOTTED = ("lesson_delta", "ci_low", "ci_high", "n_sessions", "state", "issue")


def snapshot_asset(first_week: date, names: Names, n_steps: int) -> dg.AssetsDefinition:
    """The one partitioned asset. A run with partitions issues them anew; one without issues each that has none."""
    weeks = dg.WeeklyPartitionsDefinition(start_date=first_week.isoformat(), day_offset=_MONDAY)

    @dg.multi_asset(
        name=names.prefixed(WEEKLY_SNAPSHOT.name),
        deps=[names.key(table.name) for table in _ISSUED_FROM],
        outs={WEEKLY_SNAPSHOT.name: table_output(WEEKLY_SNAPSHOT, PUBLISHING, names, weeks)},
        required_resource_keys={names.project},
        backfill_policy=ONE_RUN,
        op_tags={STEP_TAG: WEEKLY_SNAPSHOT.name},
    )
    def snapshot(context: dg.AssetExecutionContext) -> Iterator[Any]:
        with running_step(context, names, n_steps) as run:
            stamp, _ = run.require_current([*_ISSUED_FROM, *(check.table for check in CHECKS if check.blocks)])
            partitions = _partitions(context)
            issued = _issue(run, _weeks_to_issue(run, partitions))
            everything, run.labels[WEEKLY_SNAPSHOT] = run.store.read(WEEKLY_SNAPSHOT), Label(stamp)
        if partitions:
            # Dagster fails a backfill that leaves a partition out, so a week with no sessions is materialized too.
            for week in weeks_between(*partitions):
                context.add_asset_metadata(_about_week(issued, week, everything), partition_key=str(week))
        else:  # Which weeks lack a snapshot is only known once the logs are read.
            yield from _materializations(issued, everything, names)
        yield dg.Output(everything, WEEKLY_SNAPSHOT.name)

    return snapshot


def report_asset(names: Names, n_steps: int) -> dg.AssetsDefinition:
    """The last step. Whatever else the run did, no finished week lacks a snapshot once it has published."""

    @dg.asset(
        key=names.key(REPORT_STEP),
        deps=[names.key(table.name) for table in (*COMPUTED_TABLES, WEEKLY_SNAPSHOT)],
        description="The published files: the database, the report and the exports.",
        group_name=names.prefixed(PUBLISHING.name),
        kinds={"duckdb", "html"},
        required_resource_keys={names.project, names.publishing},
        backfill_policy=ONE_RUN,
        op_tags={STEP_TAG: REPORT_STEP},
    )
    def report(context: dg.AssetExecutionContext) -> dg.MaterializeResult[Any]:
        with running_step(context, names, n_steps) as run:
            stamp, checks = run.require_current(COMPUTED_TABLES)
            if missing := _weeks_without_snapshot(run):
                issued, everything = _issue(run, missing), run.store.read(WEEKLY_SNAPSHOT)
                run.tables.write(WEEKLY_SNAPSHOT, everything, Label(stamp))
                for event in _materializations(issued, everything, names):
                    context.log_event(event)
            results, files = _publish(run, stamp, checks)
        with run.working_on(REPORT_STEP):
            failed = [check["name"] for check in results["checks"] if not check["passed"]]
            run.status.end("success", week=results["week"], failed_checks=failed)
        counts = pl.DataFrame(list(results["verdict_counts"].items()), schema=["verdict", "lessons"], orient="row")
        caption = f"{share_shown(counts.height, 'verdict')}, and how many lessons have each."
        metadata = preview_metadata(counts, len(results["lessons"]), caption)
        paths = {name: dg.MetadataValue.path(run.folder.path / name) for name in files}
        return dg.MaterializeResult(metadata=metadata | paths | {"week": str(results["week"])})

    return report


def publishing_resource(names: Names) -> dg.ResourceDefinition:
    """Dagster sets up only the resources that a run's steps need. So this one tells a run that `report` is to come."""

    @dg.resource(required_resource_keys={names.project}, description="Marks the runs that are meant to publish.")
    def publishing(context: dg.InitResourceContext) -> None:
        getattr(context.resources, names.project).will_publish = True

    return publishing


def _publish(run: ProjectRun, stamp: Stamp, checks: list[dict[str, Any]]) -> tuple[Results, list[str]]:
    ingestion = run.tables.last_ingestion()
    tables = {table: run.tables.read(table) for table in COMPUTED_TABLES}
    tables |= {CHECK_RESULTS: CHECK_RESULTS.from_dicts(checks)} | {table: run.store.read(table) for table in _ISSUED}
    about: About = {
        "run_id": run.run_id,
        "started_at": run.started_at.isoformat(timespec="seconds"),
        "version": __version__,
        "source": printable(str(run.source)),
        "out": printable(str(run.folder.path)),
        "simulated": run.settings.inputs.simulated,
        "ingested": ingestion.ingested if ingestion.run_id == run.run_id else None,
        "coin_logs": coin_logs(run.store),
    }
    week = week_to_report(run, run.tables.read, stamp)
    results = gather_results(tables.__getitem__, week, about, run.settings)
    texts = published_texts(results, run.settings)
    tables[PUBLISHED_RESULTS] = PUBLISHED_RESULTS.from_tuples([(texts[RESULTS],)])
    is_restated = run.asked_week is not None
    publish(run.folder, tables, texts, week if results["is_complete"] and not is_restated else None)
    clear_notes(run.store)
    if run.settings.export.to_gptme and not is_restated:
        export_to_gptme(results, run.settings, folder_of(run.source))
    return results, [DATABASE, *texts]


def _finished_weeks(run: ProjectRun) -> list[date]:
    """The history's. A week after the last session is not one, so that it is issued when its logs arrive."""
    return run.tables.read(WEEKLY_KPI).filter("is_complete")["week"].unique().sort().to_list()


def _weeks_without_snapshot(run: ProjectRun) -> list[date]:
    return sorted(set(_finished_weeks(run)) - last_issues(run.store).keys())


def _weeks_to_issue(run: ProjectRun, partitions: tuple[date, date] | None) -> list[date]:
    asked = partitions or [date.fromisoformat(week) for week in run.project.backfill or ()]
    if not asked:
        return _weeks_without_snapshot(run)
    finished = _finished_weeks(run)
    weeks = [week for week in finished if asked[0] <= week <= asked[-1]]
    if not weeks and not partitions:
        history = f"finished weeks are {finished[0]} to {finished[-1]}" if finished else "weeks have not ended yet"
        raise UsageError(f"There is nothing to backfill from {asked[0]} to {asked[-1]}: the history's {history}.")
    return weeks


def _issue(run: ProjectRun, weeks: list[date]) -> pl.DataFrame:
    kpi, plateau, verdicts = map(run.tables.read, _ISSUED_FROM)
    if kpi.height:
        run.folder.set_first_week(kpi["week"].sort()[0])
    return issue_snapshots(run.store, weeks, kpi, plateau, verdicts, run_id=run.run_id, now=run.started_at)


def _materializations(
    issued: pl.DataFrame, everything: pl.DataFrame, names: Names
) -> Iterator[dg.AssetMaterialization]:
    key = names.key(WEEKLY_SNAPSHOT.name)
    for week in issued["week"].unique().sort():
        yield dg.AssetMaterialization(key, partition=str(week), metadata=_about_week(issued, week, everything))


def _about_week(issued: pl.DataFrame, week: date, everything: pl.DataFrame) -> dict[str, Any]:
    """What the UI shows and plots for one partition."""
    rows = issued.filter(week=week)
    caption = (
        f"{share_shown(rows.height)} of this issue."
        if rows.height
        else "No rows: this week has no sessions, so nothing was issued."
    )
    plotted = rows.filter(metric=REWARD).select(_PLOTTED).to_dicts()
    known = {name: value for row in plotted for name, value in row.items() if value is not None}
    return preview_metadata(rows, everything.height, caption) | {"dagster/partition_row_count": rows.height} | known


def _partitions(context: dg.AssetExecutionContext) -> tuple[date, date] | None:
    """Dagster itself lets a reversed range succeed."""
    if not (context.has_partition_key or context.has_partition_key_range):
        return None
    first, last = (date.fromisoformat(key) for key in context.partition_key_range)
    if first > last:
        raise UsageError(f"The range {first} to {last} is reversed. Give the earlier week first.")
    return first, last
