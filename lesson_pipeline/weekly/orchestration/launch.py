"""Running the job in this process, with its history where the UI finds it."""

import json
import uuid
from contextlib import suppress

from lesson_pipeline.core.output import RESULTS
from lesson_pipeline.weekly import weeks
from lesson_pipeline.weekly.orchestration.home import open_instance
from lesson_pipeline.weekly.orchestration.job import executable_job
from lesson_pipeline.weekly.orchestration.names import JOB
from lesson_pipeline.weekly.orchestration.project import HINT_TAG, NOTICES, Project
from lesson_pipeline.weekly.orchestration.run_status import Status, as_pipeline_error
from lesson_pipeline.weekly.report.document import Results

QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
# Dagster can re-execute only what it launched itself. Under a name of its own, the UI does not offer to try.
_JOB = f"{JOB}_from_command_line"
_TAGS = {
    "lesson-pipeline/from": "command line",
    HINT_TAG: "This run came from the command line. To repeat it here, use Jobs > lesson_pipeline > Materialize all.",
}


def launch(project: Project) -> Results:
    """Run the job and return its results. Raises only `PipelineError`."""
    folder, run_id, now = project.folder(), str(uuid.uuid4()), weeks.clock()
    # The steps take the lock too. Here it also covers Dagster's own files, and the results until they are read.
    with folder.locked(project.settings_or_defaults().schedule.lock_wait_seconds, NOTICES.warning):
        try:
            first_week = folder.first_week() or weeks.last_finished_week(now)
            job = executable_job(project, first_week, _JOB)
            with open_instance(folder, NOTICES.warning, run_id) as instance:
                job.execute_in_process(QUIET, instance, run_id=run_id, tags=_TAGS)
            results: Results = json.loads((folder.path / RESULTS).read_bytes())
        except BaseException as error:
            failure = as_pipeline_error(error, folder)
            with suppress(OSError):
                Status(folder, run_id, now).end_in(failure)
            raise failure from failure.__cause__
    return results
