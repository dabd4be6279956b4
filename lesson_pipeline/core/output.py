"""Internal. What every output folder has: file names, the lock, and staying out of git."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from lesson_pipeline.core.atomic import replace_file
from lesson_pipeline.core.errors import PipelineError

DATABASE, REPORT, MARKDOWN, RESULTS, STATUS = (
    "lessons.duckdb",
    "report.html",
    "report.md",
    "results.json",
    "status.json",
)
INTERNAL, APPLIED = "internal", "applied"
ALWAYS_WRITTEN = (DATABASE, REPORT, MARKDOWN, RESULTS, STATUS, INTERNAL, APPLIED)
WEEKLY_STORE = f"{INTERNAL}/store.duckdb"
TRIAL = "lesson-trial.json"


def is_trial_folder(folder: Path) -> bool:
    """Whether `lesson-pipeline trial` keeps its runs here."""
    return os.path.exists(folder / TRIAL)


def keep_out_of_git(folder: Path, names: Iterable[str]) -> None:
    """List what we write in the folder's `.gitignore`. The user's own files and lines there are left as they are."""
    path = folder / ".gitignore"
    before = path.read_bytes() if path.exists() else b"/.gitignore\n"
    lines = before.splitlines()
    new = [line for name in names if (line := os.fsencode(f"/{name}")) not in lines]
    if new and b"*" not in lines:
        replace_file(path, before + b"\n" * (before[-1:] not in b"\n") + b"".join(line + b"\n" for line in new))


@contextmanager
def locked(folder: Path, wait_seconds: float, say: Callable[[str], None]) -> Iterator[None]:
    """Hold the folder's one lock, which the system releases if the process dies. A thread may take it twice."""
    from filelock import FileLock, Timeout  # Not needed by the commands that only read.

    try:
        (folder / INTERNAL).mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / INTERNAL / "lock", is_singleton=True)
        try:
            lock.acquire(timeout=0)
        except Timeout:
            say(f"Waiting for another run in {folder} to finish.")
            lock.acquire(timeout=wait_seconds)
    except Timeout as error:
        raise PipelineError(
            f"Another run is still using {folder} after {wait_seconds:g} s, so this one did nothing. "
            "Try again when it has finished, or raise schedule.lock_wait_seconds."
        ) from error
    except OSError as error:
        raise PipelineError(
            f"Cannot write to the output folder {folder}: {error.strerror}. Choose another with --out."
        ) from error
    try:
        yield
    finally:
        lock.release()
