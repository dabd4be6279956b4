"""What the assets of one run share: its databases, its clock and its checks."""

from collections.abc import Collection, Sequence
from contextlib import closing
from datetime import date
from functools import cached_property
from typing import Any, Protocol

import polars as pl

from lesson_pipeline.analysis.checks.check import Evidence
from lesson_pipeline.analysis.checks.registry import CHECKS
from lesson_pipeline.analysis.history import History
from lesson_pipeline.errors import BlockedError, UsageError
from lesson_pipeline.ingest.lesson_catalog import Catalog, read_catalog
from lesson_pipeline.report.renderer import Renderer
from lesson_pipeline.running.attempt import Attempt
from lesson_pipeline.store.database import Database
from lesson_pipeline.store.derived import Derived
from lesson_pipeline.store.ingestion import Ingested, Ingestion, IngestOptions
from lesson_pipeline.store.migrations import open_store
from lesson_pipeline.tables.declaration import Table
from lesson_pipeline.tables.linked import ASSIGNMENTS, CHECK_RESULTS, EXPOSURES, LESSONS, SESSIONS
from lesson_pipeline.weeks import last_finished_week, monday_of


class Watcher(Protocol):
    """Follows a run's progress."""

    def step(self, name: str, total: int) -> None:
        """The next of `total` steps has begun."""

    def reading(self, done: int, total: int) -> None:
        """So many bytes of the logs have been read."""


class Run:
    """Open databases for one attempt."""

    def __init__(self, attempt: Attempt, watcher: Watcher | None = None) -> None:
        self.attempt, self.watcher = attempt, watcher
        self.request, self.settings = attempt.request, attempt.settings
        self.last_finished = last_finished_week(attempt.now)
        self.store: Database = open_store(attempt.folder.store)
        self.derived = Derived(attempt.folder.internal / "derived.duckdb")
        self.read = self.derived.read
        self.renderer = Renderer()
        self.ingested: Ingested | None = None
        self._ingestion: Ingestion | None = None

    def close(self) -> None:
        """Stop any reading or rendering, and release both databases."""
        with closing(self.store), closing(self.derived), closing(self.renderer):
            if self._ingestion:
                self._ingestion.close()

    def begin_reading(self) -> Ingestion:
        """Set workers reading the logs, if they are not yet. A caller with other work to do calls this first."""
        if self._ingestion is None:
            request, now = self.request, self.attempt.now.timestamp()
            options = IngestOptions(request.rebuild, request.forget_missing, request.moved)
            self._ingestion = Ingestion(self.store, request.source, self.settings, now, options)
        return self._ingestion

    def ingest(self) -> Ingested:
        """Bring the raw tables up to date, and drop every derived one."""
        self.ingested = self.begin_reading().finish(self.watcher.reading if self.watcher else None)
        self._ingestion = None
        self.derived.clear()
        return self.ingested

    @cached_property
    def catalog(self) -> Catalog:
        """Today's lesson files."""
        return read_catalog(self.request.source, self.settings.inputs)

    @cached_property
    def history(self) -> History:
        """The linked tables."""
        return History(*map(self.read, (SESSIONS, LESSONS, EXPOSURES, ASSIGNMENTS)))

    def report_week(self) -> date | None:
        """The week asked for; else the last finished week that has sessions; else the open one."""
        weeks = self.read(SESSIONS)["week"].unique().sort().to_list() if self.derived.has(SESSIONS) else []
        if self.request.week is None or not weeks:
            return max((week for week in weeks if week <= self.last_finished), default=next(iter(weeks), None))
        if not weeks[0] <= monday_of(self.request.week) <= weeks[-1]:
            raise UsageError(
                f"--week {self.request.week} is outside the history: its weeks are {weeks[0]} to {weeks[-1]}."
            )
        return monday_of(self.request.week)

    def check(self, tables: Collection[Table]) -> list[dict[str, Any]]:
        """Evaluate and store the checks of some tables. A blocking one that fails is the run's failure."""
        checks = [check for check in CHECKS if check.table in tables]
        if not checks:
            return []
        evidence = Evidence(self.read, self.settings, self.attempt.now, self.report_week())
        results = [check.result(check.evaluate(evidence)) for check in checks]
        earlier = self.read(CHECK_RESULTS).to_dicts() if self.derived.has(CHECK_RESULTS) else []
        latest = {row["name"]: row for row in earlier + results}
        self.derived.replace(
            CHECK_RESULTS, CHECK_RESULTS.from_dicts(latest[c.name] for c in CHECKS if c.name in latest)
        )
        if blocked := blocking_failure(results):
            self.attempt.fail(blocked)
        return results

    def store_all(self, frames: dict[Table, pl.DataFrame]) -> None:
        """Restate derived tables."""
        for table, frame in frames.items():
            self.derived.replace(table, frame)


def blocking_failure(results: Sequence[dict[str, Any]]) -> BlockedError | None:
    """The error for the first blocking check that failed, if one did."""
    failed = (row for row in results if row["severity"] == "error" and not row["passed"])
    return next((BlockedError(f"The check {row['name']} stopped the run: {row['detail']}") for row in failed), None)
