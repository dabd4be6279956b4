"""The job, its schedule, and the definitions that hold them."""

import os
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, date, datetime
from pathlib import Path

import dagster as dg

from lesson_pipeline.config import Schedule
from lesson_pipeline.errors import UsageError
from lesson_pipeline.ingest.first_week import guess_first_day
from lesson_pipeline.orchestration.assets import LESSON_FILES, SOURCE_LOGS, STEPS
from lesson_pipeline.orchestration.issue_assets import report, weekly_snapshot
from lesson_pipeline.orchestration.steps import RUN
from lesson_pipeline.running.attempt import Attempt, Request, attempt
from lesson_pipeline.running.folder import OutputFolder
from lesson_pipeline.running.run import Run
from lesson_pipeline.weeks import last_finished_week, monday_of

JOB = "lesson_pipeline"
SOURCE_VARIABLE, OUT_VARIABLE, CONFIG_VARIABLE = (f"LESSON_PIPELINE_{name}" for name in ("SOURCE", "OUT", "CONFIG"))


def build_definitions(run: dg.ResourceDefinition, first_week: date, schedule: Schedule | None = None) -> dg.Definitions:
    """The whole graph around one `run` resource. Steps share a process, since they share its lock and databases."""
    job = dg.define_asset_job(JOB, description="From the logs to the published results.")
    return dg.Definitions(
        assets=[
            *SOURCE_LOGS.values(),
            LESSON_FILES,
            *(step.assets() for step in STEPS),
            weekly_snapshot(first_week),
            report,
        ],
        jobs=[job],
        schedules=[weekly_schedule(schedule)] if schedule else [],
        resources={RUN: run},
        executor=dg.in_process_executor,
    )


def weekly_schedule(settings: Schedule) -> dg.ScheduleDefinition:
    """A tick names no partition, so its run issues every week still owed: after downtime only one tick fires."""
    try:
        return dg.ScheduleDefinition(
            name="weekly",
            job_name=JOB,
            cron_schedule=settings.cron,
            execution_timezone=settings.timezone,
            default_status=dg.DefaultScheduleStatus.RUNNING if settings.enabled else dg.DefaultScheduleStatus.STOPPED,
            description="Reads the new logs, issues every finished week that lacks a snapshot, and publishes.",
        )
    except dg.DagsterInvalidDefinitionError as error:
        raise UsageError(f"schedule.cron = {settings.cron!r} is not a cron expression such as '0 6 * * 1'.") from error


def definitions_for(request: Request) -> dg.Definitions:
    """For the UI and the daemon, where each run takes the lock when Dagster starts it."""

    @dg.resource(description="The lock, settings, clock and databases of one run.")
    def run(context: dg.InitResourceContext) -> Iterator[Run]:
        def say(message: str) -> None:
            if context.log:
                context.log.info(message)

        run_id = context.run.run_id if context.run else None
        with attempt(request, run_id, say) as current, closing(Run(current)) as opened:
            if context.instance:
                close_abandoned_run(context.instance, current)
            yield opened

    settings, now = request.settings(), datetime.now(UTC)
    first_day = OutputFolder(request.out).first_week() or guess_first_day(request.source, settings.inputs, now)
    return build_definitions(run, min(monday_of(first_day), last_finished_week(now)), settings.schedule)


def request_from_environment() -> Request:
    """The source, output folder and settings of a bare `dagster dev`, which default to the sample."""
    source, out, config = (os.environ.get(name) for name in (SOURCE_VARIABLE, OUT_VARIABLE, CONFIG_VARIABLE))
    return Request(
        source=Path(source or "data/sample").resolve(),
        out=Path(out or ("lesson-output" if source else "data/sample-output")).resolve(),
        config=Path(config).resolve() if config else None,
    )


def close_abandoned_run(instance: dg.DagsterInstance, current: Attempt) -> None:
    """A killed run would show as started for ever, and would keep its place in the queue."""
    abandoned = instance.get_run_by_id(current.abandoned_run) if current.abandoned_run else None
    if abandoned and not abandoned.is_finished:
        instance.report_run_failed(abandoned, "The process ended before the run did.")
