"""Beginning and ending a run. This imports little, so that `status.json` says `running` from the first moment."""

import time
import traceback
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any

from lesson_pipeline.config import Settings, load_settings
from lesson_pipeline.errors import InterruptedRunError, PipelineError, UsageError
from lesson_pipeline.ingest.discovery import require_source
from lesson_pipeline.running.folder import OutputFolder, write_atomically
from lesson_pipeline.running.status import Status


@dataclass(frozen=True)
class Request:
    """What a run is asked to do. Paths are absolute."""

    source: Path
    out: Path
    config: Path | None = None
    transcripts: bool = False
    rebuild: bool = False
    forget_missing: bool = False
    moved: bool = False
    week: date | None = None
    """The week to report on, if not the last finished one."""
    backfill: tuple[date, date] | None = None
    """The first and last week to issue anew."""

    def settings(self) -> Settings:
        """The settings file with the command line's flags over it. Also refuses a source that is not there."""
        require_source(self.source)
        settings = load_settings(self.source, self.config)
        inputs = settings.inputs.model_copy(update={"transcripts": self.transcripts or settings.inputs.transcripts})
        return settings.model_copy(update={"inputs": inputs})


@dataclass
class Attempt:
    """A run that holds the lock. It has succeeded once it has `results`, unless it has a `failure`."""

    request: Request
    folder: OutputFolder
    settings: Settings
    run_id: str
    now: datetime
    abandoned_run: str | None
    results: dict[str, Any] | None = field(default=None, repr=False)
    failure: PipelineError | None = None
    step_seconds: dict[str, float] = field(default_factory=dict)

    @contextmanager
    def timing(self, step: str) -> Iterator[None]:
        """Note how long the block took."""
        began = time.perf_counter()
        yield
        self.step_seconds[step] = round(time.perf_counter() - began, 3)

    def fail(self, error: BaseException) -> PipelineError:
        """Record the run's first failure, in words for the user."""
        self.failure = self.failure or _explained(error, self.folder)
        return self.failure


@contextmanager
def attempt(
    request: Request, run_id: str | None = None, say: Callable[[str], None] = lambda _: None
) -> Iterator[Attempt]:
    """Hold the lock and keep `status.json` true for the length of the block. Raises only `PipelineError`."""
    folder, refusal = OutputFolder(request.out), None
    try:
        settings = request.settings()
    except UsageError as error:  # Wrong settings in a scheduled job are a failed run too.
        settings, refusal = Settings(), error
    with folder.locked(settings.schedule.lock_wait_seconds, say):
        run_id, now = run_id or str(uuid.uuid4()), datetime.now(UTC)
        status = Status(folder, run_id, now)
        current = Attempt(request, folder, settings, run_id, now, status.abandoned_run)
        try:
            status.write("running")
            if refusal:
                raise refusal
            yield current
            _conclude(current, status)
        except BaseException as error:
            failure = current.fail(error)
            with suppress(OSError):
                status.write(failure.outcome, str(failure))
            if isinstance(error, GeneratorExit) or failure is error:
                raise
            raise failure from error


def _conclude(current: Attempt, status: Status) -> None:
    if current.failure:
        status.write(current.failure.outcome, str(current.failure))
    elif current.results:
        failed = [check["name"] for check in current.results["checks"] if not check["passed"]]
        status.write("success", week=current.results["week"], failed_checks=failed, step_seconds=current.step_seconds)
    else:
        status.write("incomplete", "The run did not include the asset `report`, so it published nothing.")


def _explained(error: BaseException, folder: OutputFolder) -> PipelineError:
    if isinstance(error, PipelineError):
        return error
    if _is_interruption(error):
        return InterruptedRunError("The run was interrupted. The published results are whole; run again when ready.")
    if cause := _storage_fault(error):
        return PipelineError(
            f"Cannot use the output folder {folder.path}: {cause}\nThe earlier results stay. Check that the disk has "
            f"room, that the folder is writable, and that no program has a file in {folder.internal} open."
        )
    details = folder.internal / "last-error.txt"
    with suppress(OSError):
        write_atomically(details, "".join(traceback.format_exception(error)))
    return PipelineError(
        f"An unexpected error stopped the run: {type(error).__name__}: {str(error)[:500]}\n"
        f"The earlier results stay. This is a defect in lesson-pipeline; please report it with {details}."
    )


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__


def _is_interruption(error: BaseException) -> bool:
    """Dagster and DuckDB each raise an error of their own for Ctrl-C."""
    return any("Interrupt" in type(cause).__name__ or str(cause) == "Query interrupted" for cause in _causes(error))


def _storage_fault(error: BaseException) -> str | None:
    """By name, since DuckDB, SQLite and SQLAlchemy are not imported here."""
    faults = {"OSError", "IOException", "FatalException", "TransactionException", "OperationalError"}
    for cause in _causes(error):
        if faults & {kind.__name__ for kind in type(cause).__mro__}:
            return str(cause).partition("\n")[0]
    return None
