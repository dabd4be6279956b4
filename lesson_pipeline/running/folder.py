"""The layout of an output folder, and its lock."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from lesson_pipeline.errors import PipelineError

DATABASE, REPORT, RESULTS, LOO_RESULTS = "lessons.duckdb", "report.html", "results.json", "loo-results.json"
STATUS = "status.json"


@dataclass(frozen=True)
class OutputFolder:
    """Published files at the top; everything private in `internal`."""

    path: Path

    @property
    def internal(self) -> Path:
        """The private subfolder."""
        return self.path / "internal"

    @property
    def store(self) -> Path:
        """Raw rows and snapshots: the one file that cannot be made again."""
        return self.internal / "store.duckdb"

    @property
    def dagster_home(self) -> Path:
        """Dagster's run history."""
        return self.internal / "dagster"

    def first_week(self) -> date | None:
        """The first partition. It has its own file, as definitions load in processes that must not open DuckDB."""
        try:
            return date.fromisoformat((self.internal / "first-week").read_text().strip())
        except (OSError, ValueError):
            return None

    def extend_back_to(self, week: date) -> None:
        """Move the first partition earlier, never later."""
        if week < (self.first_week() or date.max):
            write_atomically(self.internal / "first-week", f"{week}\n")

    @contextmanager
    def locked(self, wait_seconds: float, say: Callable[[str], None]) -> Iterator[None]:
        """Hold the folder's one lock, which the system releases if the process dies."""
        from filelock import FileLock, Timeout  # Not needed by the commands that only read.

        try:
            self.internal.mkdir(parents=True, exist_ok=True)
            lock = FileLock(self.internal / "lock")
            try:
                lock.acquire(timeout=0)
            except Timeout:
                say(f"Waiting for another run in {self.path} to finish.")
                lock.acquire(timeout=wait_seconds)
        except Timeout as error:
            raise PipelineError(
                f"Another run is still using {self.path} after {wait_seconds:g} s, so this one did nothing. "
                "Try again when it has finished, or raise schedule.lock_wait_seconds."
            ) from error
        except OSError as error:
            raise PipelineError(
                f"Cannot write to the output folder {self.path}: {error.strerror}. Choose another with --out."
            ) from error
        try:
            yield
        finally:
            lock.release()


def write_atomically(path: Path, text: str) -> None:
    """Readers see the old text or the new."""
    unfinished = path.with_name(f".{path.name}.new")
    try:
        unfinished.write_text(text, encoding="utf-8")
        flush(unfinished)
        os.replace(unfinished, path)
    finally:
        unfinished.unlink(missing_ok=True)


def flush(path: Path) -> None:
    """Have a file, or a folder's list of names, reach the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
