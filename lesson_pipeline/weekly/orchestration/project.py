"""The one resource: where the logs, the settings and the results are, and the lock that a run holds on them."""

import logging
import os
import shlex
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import date, datetime
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from time import perf_counter
from typing import Any

import dagster as dg
from pydantic import Field

from lesson_pipeline import __version__
from lesson_pipeline.core.errors import InterruptedRunError, PipelineError, UsageError
from lesson_pipeline.settings.declarations import Settings
from lesson_pipeline.settings.lesson_catalog import Catalog, read_catalog
from lesson_pipeline.settings.loading import load_settings
from lesson_pipeline.weekly import weeks
from lesson_pipeline.weekly.analysis.history import History
from lesson_pipeline.weekly.ingest.discovery import require_source
from lesson_pipeline.weekly.orchestration.run_status import Status, explained
from lesson_pipeline.weekly.store.database import Database
from lesson_pipeline.weekly.store.derived import Label, TableFiles
from lesson_pipeline.weekly.store.folder import OutputFolder
from lesson_pipeline.weekly.store.migrations import open_store
from lesson_pipeline.weekly.store.snapshots import require_clock_not_behind
from lesson_pipeline.weekly.tables.declaration import Table

NOTICES = logging.getLogger("lesson_pipeline")
"""Warnings for whoever started the run. Those of a step also go to Dagster's log."""
HINT_TAG = "lesson-pipeline/hint"
"""A run's tag whose text is repeated at the end of its log, where the UI shows it at once."""


class Project(dg.ConfigurableResource["Run"]):
    """An agent's logs, its settings and its output folder. The other fields are the command line's flags."""

    source: str = Field(description="A workspace folder, or one file of sessions.")
    out: str = Field(description="The folder of results and history.")
    config: str | None = Field(None, description="The settings file, if not lesson-pipeline.toml in the source.")
    transcripts: bool = Field(False, description="Also read lessons from gptme transcripts.")
    rebuild: bool = Field(False, description="Reread every log.")
    forget_missing: bool = Field(False, description="Drop the rows of files that have gone.")
    moved: bool = Field(False, description="This is the output folder's workspace, however changed.")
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
    def yield_for_execution(self, context: dg.InitResourceContext) -> Iterator["Run"]:
        """Dagster does this once in each process of a run."""
        with ExitStack() as held:
            if context.run and context.log and HINT_TAG in context.run.tags:
                held.callback(context.log.info, context.run.tags[HINT_TAG])
            yield Run(self, context.run.run_id if context.run else "", held, context.instance, context.log)


class Run:
    """A project as the steps in one process see it. The first step takes the lock; reading a table does not."""

    def __init__(
        self,
        project: Project,
        run_id: str,
        held: ExitStack,
        instance: dg.DagsterInstance | None = None,
        log: logging.Logger | None = None,
    ) -> None:
        self.project, self.run_id = project, run_id
        self.source, self.folder = Path(project.source), project.folder()
        self.tables = TableFiles(self.folder.tables)
        self.labels: dict[Table, Label] = {}
        """What the I/O manager is to store with each table."""
        self.history: History | None = None
        """Shared by the steps that take it, since it keeps the arrays that it derives."""
        self._held, self._instance, self._log = held, instance, log
        self._status: Status | None = None

    @property
    def status(self) -> Status:
        """Only within a step."""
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
        """Read once."""
        settings = self.project.settings()
        if settings.inputs.design == "trial":
            raise UsageError(
                'The weekly job analyses live sessions, and the settings say inputs.design = "trial". '
                f"Analyse those runs with `lesson-pipeline run {shlex.quote(self.project.source)}`."
            )
        return settings

    @cached_property
    def fingerprint(self) -> str:
        """Of the release, and of the settings that can change a table."""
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
            failure = explained(error, self.folder)
            if self._status:
                self._status.fail(failure)
            if not isinstance(error, Exception):
                raise
            if failure is not error:
                failure.__cause__ = failure.__cause__ or error
            raise dg.Failure(str(failure)) from failure

    def _begin(self) -> Status:
        wait_seconds = self.project.settings_or_defaults().schedule.lock_wait_seconds
        self._held.enter_context(self.folder.locked(wait_seconds, self.say))
        status = Status(self.folder, self.run_id, weeks.clock())
        if status.is_new and self._has_stored_tables():  # With a process a step, the lock is free between steps.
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
        """A killed run leaves drafts behind, and would show as started for ever."""
        for draft in self.folder.tables.glob(".*.tmp"):
            draft.unlink()
        instance = self._instance
        with suppress(Exception):  # Its own events may be damaged, which is no reason to fail this run.
            if instance and (abandoned := instance.get_run_by_id(run_id)) and not abandoned.is_finished:
                instance.report_run_failed(abandoned, "Its process ended before the run did, or a later run took over.")

    def _conclude(self, status: Status) -> None:
        if status.outcome != "running":
            return
        if self._events(dg.DagsterEventType.STEP_FAILURE):  # Dagster stopped a step outside our code.
            status.fail(InterruptedRunError())
        elif status.will_publish:
            status.write()
        else:
            status.end("incomplete", "The run did not reach the asset `report`, so it published nothing.")

    def _has_stored_tables(self) -> bool:
        events = self._events(dg.DagsterEventType.ASSET_MATERIALIZATION)
        paths = (event.asset_materialization.metadata.get("path") for event in events if event.asset_materialization)
        return any(path and Path(str(path.value)).parent == self.folder.tables for path in paths)

    def _events(self, kind: dg.DagsterEventType) -> Sequence[dg.EventLogRecord]:
        return self._instance.get_records_for_run(self.run_id, of_type=kind).records if self._instance else []
