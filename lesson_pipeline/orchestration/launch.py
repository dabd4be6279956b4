"""Running the job from the command line, in this process and with its history where the UI finds it."""

import dagster as dg

from lesson_pipeline.errors import InterruptedRunError
from lesson_pipeline.orchestration.home import open_instance, prepare_home
from lesson_pipeline.orchestration.job import JOB, build_definitions, close_abandoned_run
from lesson_pipeline.report.json_text import Document
from lesson_pipeline.running.run import Run

_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


def launch(run: Run) -> Document:
    """Run the job and return its results, or raise its failure."""
    current = run.attempt
    with open_instance(prepare_home(current.folder)) as instance:
        close_abandoned_run(instance, current)
        first_week = current.folder.first_week() or run.last_finished
        job = build_definitions(dg.ResourceDefinition.hardcoded_resource(run), first_week).resolve_job_def(JOB)
        job.execute_in_process(_QUIET, instance, run_id=current.run_id, tags={"lesson-pipeline/from": "command line"})
    if current.failure or not current.results:
        raise current.failure or InterruptedRunError("The run was stopped before it published anything.")
    return current.results
