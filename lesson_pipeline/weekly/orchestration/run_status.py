"""`status.json`: how the latest run ended, so that nobody takes last week's results for this week's."""

import os
import re
import sqlite3
import traceback
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import dagster as dg
import duckdb

from lesson_pipeline.core.atomic import replace_file
from lesson_pipeline.core.errors import InterruptedRunError, PipelineError, causes_of, is_interruption
from lesson_pipeline.core.output import INTERNAL, STATUS
from lesson_pipeline.core.paths import hide_home
from lesson_pipeline.page.json_text import SCHEMA_VERSION, to_json
from lesson_pipeline.weekly.store.folder import OutputFolder

_PARTIAL_RUN = "partial_run"
_LAST_ERROR = f"{INTERNAL}/last-error.txt"
_INDENTED_LINES = re.compile(r"(\n  .*)+")
"""Where a message quotes the user's data, which a file that is shared must not hold."""
_RUNS_REMEMBERED = 100
_STORAGE_FAULTS = (
    OSError,
    duckdb.IOException,
    duckdb.FatalException,
    duckdb.TransactionException,
    sqlite3.OperationalError,
)


class Status:
    """One run's entries, which carry on from the file if an earlier step of the run wrote it. Needs the lock.

    A run that is not meant to publish leaves an earlier success standing, since the published files are still that
    run's. Unless it fails, its own entries go under `partial_run`.
    """

    def __init__(self, folder: OutputFolder, run_id: str, now: datetime, *, will_publish: bool = True) -> None:
        self._folder, self._run_id = folder, run_id
        before = folder.status()
        latest = before.pop(_PARTIAL_RUN, before)
        own = latest if latest.get("run_id") == run_id else {}
        self.is_new = not own
        self.abandoned_run: str | None = None
        """The run before this one, if it never finished. Only the lock's holder can know that it is dead."""
        if self.is_new and latest.get("outcome") == "running":
            self.abandoned_run = latest.get("run_id")
        self.started_at = datetime.fromisoformat(own["started_at"]) if own else now
        self.outcome: str = own.get("outcome", "running")
        self._cause: str | None = own.get("cause")
        if self.outcome == "incomplete":  # With a process a step, each but the last takes itself for the run's end.
            self.outcome, self._cause = "running", None
        self.step_seconds: dict[str, float] = own.get("step_seconds", {})
        self.will_publish = will_publish
        self._last_success = before.get("last_success")
        self._success = before if before.get("outcome") == "success" else None

    def end(self, outcome: str, cause: str | None = None, **more: object) -> None:
        """Record how the run ended."""
        self.outcome, self._cause = outcome, cause
        self.write(**more)

    def end_in(self, failure: PipelineError) -> None:
        """Record a failure: all of it in private, and in `status.json` what may be shared."""
        with suppress(OSError):
            details = f"{failure}\n\n{''.join(traceback.format_exception(failure))}"
            (self._folder.path / _LAST_ERROR).write_text(details, encoding="utf-8", errors="backslashreplace")
        self.end(failure.outcome, hide_home(_INDENTED_LINES.sub(f" (see {_LAST_ERROR})", str(failure))))

    def fail(self, failure: PipelineError) -> None:
        """Record the run's first failure, as far as the disk allows."""
        if self.outcome in ("running", "incomplete", "success"):
            with suppress(OSError):
                self.end_in(failure)

    def write(self, **more: object) -> None:
        """Replace the file. If that fails, remove it: no status is better than an earlier run's success."""
        finished_at = None if self.outcome == "running" else datetime.now(UTC).isoformat(timespec="seconds")
        if self.outcome == "success":
            self._last_success = {"run_id": self._run_id, "finished_at": finished_at}
        entries: dict[str, object] = {
            "outcome": self.outcome,
            "cause": self._cause,
            "schema_version": SCHEMA_VERSION,
            "run_id": self._run_id,
            "pid": os.getpid(),
            "started_at": self.started_at.isoformat(timespec="seconds"),
            "last_success": self._last_success,
            "finished_at": finished_at,
            "step_seconds": self.step_seconds,
            **more,
        }
        if self._success and not self.will_publish and self.outcome in ("running", "incomplete"):
            entries = self._success | {_PARTIAL_RUN: entries}
        path = self._folder.path / STATUS
        try:
            replace_file(path, to_json(entries).encode())
        except OSError:
            with suppress(OSError):
                path.unlink()
            raise


def killed_runs(folder: OutputFolder) -> Path:
    """A folder with an empty file for each run that never finished, and that `ui` has not yet closed in Dagster."""
    return folder.internal / "killed-runs"


def remember_run(folder: OutputFolder, run_id: str) -> bool:
    """Add the run to the latest that have begun in this folder. False if it is among them already. Needs the lock."""
    path = folder.internal / "latest-runs"
    earlier = path.read_bytes().split() if path.exists() else []
    if run_id.encode() in earlier:
        return False
    replace_file(path, b"\n".join([*earlier[-_RUNS_REMEMBERED:], run_id.encode()]))
    return True


def as_pipeline_error(error: BaseException, folder: OutputFolder) -> PipelineError:
    """Any error in words for the user."""
    causes = list(causes_of(error))
    if ours := next((cause for cause in causes if isinstance(cause, PipelineError)), None):
        return ours
    failure: PipelineError
    if is_interruption(error) or any(isinstance(cause, dg.DagsterExecutionInterruptedError) for cause in causes):
        failure = InterruptedRunError()
    elif fault := next((cause for cause in causes if isinstance(cause, _STORAGE_FAULTS)), None):
        first_line = str(fault).partition("\n")[0]
        failure = PipelineError(
            f"Cannot use the output folder {folder.path}: {first_line}\nThe earlier results stay. Check that the "
            f"disk has room, that the folder is writable, and that no program has a file in {folder.internal} open."
        )
    else:
        quoted = str(error)[:500].replace("\n", "\n  ")
        failure = PipelineError(
            f"An unexpected error stopped the run: {type(error).__name__}:\n  {quoted}\nThe earlier results stay. "
            f"This is a defect in lesson-pipeline; please report it with {folder.path / _LAST_ERROR}."
        )
    failure.__cause__ = error
    return failure
