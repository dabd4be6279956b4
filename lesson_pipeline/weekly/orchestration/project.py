"""The one resource: where the logs, the settings and the results are, and the lock that a run holds on them."""

import logging
import os
import shlex
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from datetime import date, datetime
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from time import perf_counter
from typing import Any

import dagster as dg
from msgspec.structs import replace
from pydantic import Field

from lesson_pipeline import __version__
from lesson_pipeline.core.atomic import replace_file
from lesson_pipeline.core.errors import InterruptedRunError, PipelineError, UsageError
from lesson_pipeline.settings.declarations import Settings
from lesson_pipeline.settings.lesson_catalog import Catalog, read_catalog
from lesson_pipeline.settings.loading import load_settings
from lesson_pipeline.weekly import weeks
from lesson_pipeline.weekly.analysis.checks.check import blocking_failure
from lesson_pipeline.weekly.analysis.checks.registry import CHECKS
from lesson_pipeline.weekly.analysis.history import History
from lesson_pipeline.weekly.ingest.discovery import require_source
from lesson_pipeline.weekly.orchestration.run_status import Status, as_pipeline_error, killed_runs, remember_run
from lesson_pipeline.weekly.store.database import Database
from lesson_pipeline.weekly.store.derived import Label, Stamp, TableFiles, require_stamp
from lesson_pipeline.weekly.store.folder import OutputFolder
from lesson_pipeline.weekly.store.migrations import open_store
from lesson_pipeline.weekly.store.snapshots import require_clock_not_behind
from lesson_pipeline.weekly.tables.declaration import Table
from lesson_pipeline.weekly.tables.linked import CHECK_RESULTS, LESSONS
from lesson_pipeline.weekly.tables.published import DERIVED_TABLES

NOTICES = logging.getLogger("lesson_pipeline")
"""Warnings for whoever started the run. Those of a step also go to Dagster's log."""
HINT_TAG = "lesson-pipeline/hint"
"""A run's tag whose text is repeated at the end of its log, where the UI shows it at once."""
COMPUTED_TABLES = [table for table in DERIVED_TABLES if table is not CHECK_RESULTS]
"""The tables that steps compute, all of which `report` needs."""


class Project(dg.ConfigurableResource["ProjectRun"]):
    """An agent's logs, its settings and its output folder. The other fields are the command line's flags."""

    source: str = Field(description="A workspace folder, or one file of sessions.")
    out: str = Field(description="The folder of results and history.")
    config: str | None = Field(None, description="The settings file, if not lesson-pipeline.toml in the source.")
    transcripts: bool = Field(False, description="Also read lessons from gptme transcripts.")
    rebuild: bool = Field(False, description="Reread every log.")
    forget_missing: bool = Field(False, description="Drop the rows of files that have gone.")
    moved: bool = Field(False, description="Accept this source although it has moved.")
    week: str | None = Field(None, description="A date in the week to report on, if not the last finished one.")
    backfill: list[str] | None = Field(None, description="The Mondays of the first and last week to issue anew.")

    @classmethod
    def at(cls, source: str | Path, out: str | Path, config: str | Path | None = None, **flags: Any) -> "Project":
        """With absolute paths, since Dagster's processes may start anywhere."""
        file = os.path.realpath(config) if config else None
        return cls(source=os.path.realpath(source), out=os.path.realpath(out), config=file, **flags)

    def folder(self) -> OutputFolder:
        """The output folder."""
        return OutputFolder(Path(self.out))

    def settings(self) -> Settings:
        """The settings file as it is now, with the flags over it. Also refuses a source that is not there."""
        require_source(Path(self.source))
        settings = load_settings(Path(self.source), Path(self.config) if self.config else None)
        inputs = settings.inputs.model_copy(update={"transcripts": self.transcripts or settings.inputs.transcripts})
        return settings.model_copy(update={"inputs": inputs})

    def settings_or_defaults(self) -> Settings:
        """For what comes before a run. The run itself then fails, and says why in `status.json`."""
        try:
            return self.settings()
        except UsageError:
            return Settings()

    @contextmanager
    def yield_for_execution(self, context: dg.InitResourceContext) -> Iterator["ProjectRun"]:
        """Dagster does this once in each process of a run."""
        with ExitStack() as held:
            if context.run and context.log and HINT_TAG in context.run.tags:
                held.callback(context.log.info, context.run.tags[HINT_TAG])
            yield ProjectRun(self, context.run.run_id if context.run else "", held, context.log)


class ProjectRun:
    """A project as the steps in one process see it. The first step takes the lock; reading a table does not."""

    def __init__(self, project: Project, run_id: str, held: ExitStack, log: logging.Logger | None = None) -> None:
        self.project, self.run_id = project, run_id
        self.source, self.folder = Path(project.source), project.folder()
        self.tables = TableFiles(self.folder.tables)
        self.labels: dict[Table, Label] = {}
        """What the I/O manager is to store with each table."""
        self.history: History | None = None
        """Shared by the steps that take it, since it keeps the arrays that it derives."""
        self.will_publish = False
        """Whether the asset `report` is among this process's steps."""
        self._held, self._log = held, log
        self._status: Status | None = None

    @property
    def status(self) -> Status:
        """The run's entries in `status.json`. Only within a step."""
        assert self._status
        return self._status

    @property
    def started_at(self) -> datetime:
        """When the run's first step began, in whatever process."""
        return self.status.started_at

    @property
    def asked_week(self) -> date | None:
        """The date given as `week`."""
        return date.fromisoformat(self.project.week) if self.project.week else None

    @cached_property
    def settings(self) -> Settings:
        """The settings, read once."""
        settings = self.project.settings()
        if settings.inputs.design == "trial":
            raise UsageError(
                'The weekly job analyses live sessions, and the settings say inputs.design = "trial". '
                f"Analyse those runs with `lesson-pipeline run {shlex.quote(self.project.source)}`."
            )
        return settings

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the release, and of the settings that can change a table."""
        relevant = self.settings.model_dump_json(exclude={"schedule", "export"})
        return sha256(f"{__version__} {relevant}".encode()).hexdigest()[:12]

    @cached_property
    def store(self) -> Database:
        """The raw tables and the snapshots."""
        store = self._held.enter_context(closing(open_store(self.folder.store)))
        require_clock_not_behind(store, self.started_at)
        return store

    @cached_property
    def catalog(self) -> Catalog:
        """Today's lesson files."""
        return read_catalog(self.source, self.settings.inputs)

    def require_current(self, tables: Sequence[Table]) -> tuple[Stamp, list[dict[str, Any]]]:
        """The stamp that the tables share with the latest logs and today's settings, and the results of their checks.

        Dagster's own blocking lasts for one run, and this may be a later run of one asset.
        """
        lessons = self.tables.stamps([LESSONS])[LESSONS.name]
        stamp = self.tables.last_ingestion().stamp
        stamp = replace(stamp, settings=self.fingerprint, lessons=lessons and lessons.lessons)
        require_stamp(self.tables.stamps(tables), stamp)
        checks = self.tables.check_results(tables)
        ordered = [checks[check.name] for check in CHECKS if check.name in checks]
        if blocked := blocking_failure(ordered):
            raise blocked
        return stamp, ordered

    def say(self, message: str) -> None:
        """Warn the user."""
        NOTICES.warning(message)
        if self._log:
            self._log.warning(message)

    @contextmanager
    def working_on(self, step: str) -> Iterator[None]:
        """Do a part of a step under the lock. A failure reaches `status.json`, and the UI in plain words."""
        try:
            seconds = (self._status or self._begin()).step_seconds
            began = perf_counter()
            yield
            seconds[step] = round(seconds.get(step, 0) + perf_counter() - began, 3)
        except BaseException as error:
            failure = as_pipeline_error(error, self.folder)
            if self._status:
                self._status.fail(failure)
            if not isinstance(error, Exception):
                raise
            raise dg.Failure(str(failure)) from failure

    def _begin(self) -> Status:
        wait_seconds = self.project.settings_or_defaults().schedule.lock_wait_seconds
        self._held.enter_context(self.folder.locked(wait_seconds, self.say))
        status = Status(self.folder, self.run_id, weeks.clock(), will_publish=self.will_publish)
        # With a process a step, the lock is free between steps.
        if status.is_new and not remember_run(self.folder, self.run_id):
            raise PipelineError(
                f"Another run began in {self.folder.path} between two steps of this one, and has taken over. "
                "This run stopped so that their tables do not mix."
            )
        self._status = status
        self._held.callback(self._conclude, status)
        status.write()
        if status.abandoned_run:
            self._clear_up_after(status.abandoned_run)
        return status

    def _clear_up_after(self, run_id: str) -> None:
        """A killed run leaves drafts behind, and shows as started until `ui` closes it."""
        for draft in self.folder.tables.glob(".*.tmp"):
            draft.unlink()
        replace_file(killed_runs(self.folder) / Path(run_id).name, b"")

    def _conclude(self, status: Status) -> None:
        if status.outcome != "running":
            return
        if self.will_publish:  # Dagster stopped a step outside our code.
            status.fail(InterruptedRunError())
            return
        try:
            self.require_current(COMPUTED_TABLES)
            remaining = "the asset `report`, which also fills in `weekly_snapshot`"
        except PipelineError:
            remaining = "all assets, since some tables are missing or out of date"
        message = f"This run has published nothing so far. Unless more steps are to follow, materialize {remaining}."
        status.end("incomplete", message)
        if self._log:
            self._log.warning(message)
