"""The job, its schedule, and the definitions that hold them."""

import os
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import Any

import dagster as dg

from lesson_pipeline.core.errors import PipelineError
from lesson_pipeline.core.paths import printable
from lesson_pipeline.weekly import weeks
from lesson_pipeline.weekly.ingest.discovery import locate, places
from lesson_pipeline.weekly.ingest.logs import LOGS
from lesson_pipeline.weekly.ingest.samples import guess_first_day
from lesson_pipeline.weekly.orchestration import assets
from lesson_pipeline.weekly.orchestration.chain import describe_chain
from lesson_pipeline.weekly.orchestration.io_manager import table_manager
from lesson_pipeline.weekly.orchestration.names import JOB, Names
from lesson_pipeline.weekly.orchestration.project import Project
from lesson_pipeline.weekly.orchestration.publishing_assets import publishing_resource, report_asset, snapshot_asset
from lesson_pipeline.weekly.orchestration.schedule import weekly_schedule
from lesson_pipeline.weekly.orchestration.steps import LESSON_FILES, AssetStep

SOURCE_VARIABLE, OUT_VARIABLE, CONFIG_VARIABLE = (f"LESSON_PIPELINE_{name}" for name in ("SOURCE", "OUT", "CONFIG"))
STEPS = [value for value in vars(assets).values() if isinstance(value, AssetStep)]


def definitions_for(project: Project, names: Names) -> dg.Definitions:
    """The job and its schedule. They load whatever the state of the source; a run then says what is wrong."""
    settings, now = project.settings_or_defaults(), weeks.clock()
    first_day = project.folder().first_week()
    with suppress(OSError, PipelineError):
        first_day = first_day or guess_first_day(Path(project.source), settings.inputs, now)
    first_week = min(weeks.monday_of(first_day or now.date()), weeks.last_finished_week(now))
    schedule = weekly_schedule(settings.schedule, names)
    return dg.Definitions(**_assets_and_job(project, names, first_week, JOB), schedules=[schedule])


def executable_job(project: Project, first_week: date, name: str) -> dg.JobDefinition:
    """The job alone, to run in this process."""
    parts = _assets_and_job(project, Names(), first_week, name)
    return dg.create_repository_using_definitions_args(name=f"of_{name}", **parts).get_job(name)


def _assets_and_job(project: Project, names: Names, first_week: date, name: str) -> dict[str, Any]:
    """The assets, their resources and a job of them alone, which sets nothing for the definitions around it."""
    n_steps = len(STEPS) + 2
    computed = [step.definition(names, n_steps) for step in STEPS]
    computed += [snapshot_asset(first_week, names, n_steps), report_asset(names, n_steps)]
    job = dg.define_asset_job(
        names.prefixed(name),
        selection=dg.AssetSelection.assets(*computed),
        description=f"From the logs to the published results:\n\n{describe_chain()}",
        executor_def=dg.in_process_executor,  # A process for each step costs seconds a step, and gains nothing.
    )
    resources = {
        names.project: project,
        names.tables: table_manager(names),
        names.publishing: publishing_resource(names),
    }
    return {"assets": [*_sources(project, names), *computed], "jobs": [job], "resources": resources}


def project_from_environment() -> Project:
    """The source, output folder and settings that the environment names. They default to the sample."""
    source, out, config = (os.environ.get(name) for name in (SOURCE_VARIABLE, OUT_VARIABLE, CONFIG_VARIABLE))
    default_out = "lesson-output" if source else "data/sample-output"
    return Project.at(source or "data/sample", out or default_out, config or None)


def _sources(project: Project, names: Names) -> list[dg.AssetSpec]:
    source, inputs = Path(project.source), project.settings_or_defaults().inputs
    if source.is_file():
        paths = {"outcomes": [source]}
    else:
        paths = {log: [locate(source, place)] for log, place in places(inputs).items()}
    if inputs.lesson_dirs or not source.is_file():
        paths[LESSON_FILES] = [locate(source, folder) for folder in inputs.lesson_dirs or ["lessons"]]

    def spec(name: str, description: str, kind: str) -> dg.AssetSpec:
        found = ", ".join(printable(str(path)) for path in paths.get(name, ()))
        elsewhere = "Wherever each record's trajectory_path leads." if name == "transcripts" else "None in this source."
        return dg.AssetSpec(
            names.key("source", name),
            description=description,
            group_name=names.prefixed("source"),
            kinds={kind},
            metadata={"path": dg.MetadataValue.path(found) if found else elsewhere},
        )

    lesson_files = "Today's lesson files, the policy manifest and the always-loaded files."
    if not inputs.lesson_dirs and not source.is_file():
        lesson_files += " Lessons are also read from `.gptme/lessons`, and from any folder that gptme is told of."
    logs = [spec(name, f"The agent's {log.title}.", "json") for name, log in LOGS.items()]
    return [*logs, spec(LESSON_FILES, lesson_files, "markdown")]
