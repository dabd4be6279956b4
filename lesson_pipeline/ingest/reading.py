"""Reading what is new in log files, while their writers may be at work."""

import gc
import hashlib
import io
import os
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import BinaryIO, NamedTuple

import polars as pl
from msgspec import Struct
from msgspec.structs import replace

from lesson_pipeline.errors import PipelineError
from lesson_pipeline.ingest.discovery import LogFile, stamp_of, unreadable
from lesson_pipeline.ingest.encodings import CHUNK_BYTES, decoded_chunks, is_plain, plain_chunks
from lesson_pipeline.ingest.framing import Framer
from lesson_pipeline.ingest.rows import FileSink, Rows
from lesson_pipeline.ingest.values import Bounds

_SETTLE_SECONDS = 1.0
_ATTEMPTS = 5


class Progress(Struct, frozen=True, gc=False):
    """How far a file has been read: the last columns of `raw_files`."""

    stamp: str | None = None
    size: int = 0
    checksum: str | None = None
    resume_offset: int = 0
    resume_line: int = 1


class Task(Struct, frozen=True, gc=False):
    """A file that may have changed."""

    file_id: int
    file: LogFile
    before: Progress
    reread: bool = False
    """Parse all of it, even if its bytes are the same."""
    known: pl.DataFrame | None = None
    """The `digest` and `row_id` of stored rows that it may hold."""


class FileRead(Struct, frozen=True, gc=False):
    """The outcome for one file."""

    file_id: int
    progress: Progress
    from_line: int | None
    """The stored rows from this line on are replaced; None if the file's bytes are the same."""
    is_rewritten: bool = False
    """Bytes that were read before have changed."""
    is_truncated: bool = False
    """It has shrunk and stops inside a record, as when a rewrite is cut short."""


class Batch(NamedTuple):
    """The rows of some files. A file that vanished before it was opened is not among `files`."""

    files: list[FileRead]
    frames: dict[str, pl.DataFrame]
    n_rows: int
    n_bytes: int


def read_batch(tasks: Sequence[Task], bounds: Bounds) -> Batch:
    """Read the files in this process."""
    _ask_disk_for(tasks)
    rows = Rows()
    gc.disable()  # Millions of fresh tuples, none in a cycle, would set off collection after collection.
    try:
        files = [read for task in tasks if (read := _read_steadily(task, rows, bounds))]
        return Batch(files, rows.frames(), rows.count, sum(task.file.size for task in tasks))
    finally:
        gc.enable()


def _ask_disk_for(tasks: Sequence[Task]) -> None:
    """Let the system fetch the files' heads while the first are parsed, rather than wait for each small file."""
    if sys.platform == "linux":
        for task in tasks:
            with suppress(OSError):  # Reading it will say what is wrong.
                descriptor = os.open(task.file.path, os.O_RDONLY)
                try:
                    os.posix_fadvise(descriptor, 0, CHUNK_BYTES, os.POSIX_FADV_WILLNEED)
                finally:
                    os.close(descriptor)


def _read_steadily(task: Task, rows: Rows, bounds: Bounds) -> FileRead | None:
    """Read until the bytes that were parsed are still the file's bytes afterwards."""
    for _ in range(_ATTEMPTS):
        first_row = rows.count
        try:
            with open(task.file.path, "rb", buffering=0) as opened:
                status = os.fstat(opened.fileno())
                age = time.time() - status.st_ctime
                # A small file is copied at once, which saves system calls and narrows the window for a writer.
                file = io.BytesIO(opened.read(status.st_size)) if status.st_size <= CHUNK_BYTES else opened
                stamp = stamp_of(status)
                checksum = _checksum(file, status.st_size)
                read = _read(task, file, Progress(stamp, status.st_size, checksum), rows, bounds)
                has_shrunk = status.st_size < task.before.size
                if has_shrunk and 0 <= age < _SETTLE_SECONDS:  # It may be a rewrite that has only begun.
                    time.sleep(_SETTLE_SECONDS - age)
                is_same = stamp_of(os.fstat(opened.fileno())) == stamp
                if is_same or (not has_shrunk and _checksum(opened, status.st_size) == checksum):
                    # A write within the clock's tick would leave the stamp as it is, so a fresh one proves nothing.
                    is_fresh = abs(age) < _SETTLE_SECONDS
                    return replace(read, progress=replace(read.progress, stamp=None)) if is_fresh else read
        except FileNotFoundError:
            return None
        except OSError as error:
            raise unreadable(task.file.path, error) from error
        rows.discard_from(first_row)
    raise PipelineError(
        f"{task.file.path} was rewritten during each of {_ATTEMPTS} tries to read it. Run again when it is at rest."
    )


def _read(task: Task, file: BinaryIO, now: Progress, rows: Rows, bounds: Bounds) -> FileRead:
    before = task.before
    is_same = before.checksum == now.checksum
    if is_same and not task.reread:
        return FileRead(task.file_id, replace(before, stamp=now.stamp), None)
    has_grown = before.checksum is not None and now.size > before.size
    is_appended = has_grown and _checksum(file, before.size) == before.checksum
    offset, line = (before.resume_offset, before.resume_line) if is_appended and not task.reread else (0, 1)
    file.seek(0)
    resumable = is_plain(file.read(4))
    damage: list[str] = []
    sink = FileSink(rows, bounds, task.file.log, task.file_id, task.file.owner, task.known)
    chunks = plain_chunks(file, offset, now.size) if resumable else decoded_chunks(file, now.size, damage)
    framer = Framer(chunks, sink, offset, line)
    framer.run()
    for reason in damage:
        sink.reject(framer.line, b"", reason)
    if sink.depends_on_clock:
        now = Progress(size=now.size)
    elif resumable:
        now = Progress(now.stamp, now.size, now.checksum, *framer.resume)
    is_truncated = now.size < before.size and (framer.ends_torn or bool(damage))
    return FileRead(task.file_id, now, line, not (is_same or is_appended), is_truncated)


def _checksum(file: BinaryIO, size: int) -> str:
    digest = hashlib.sha1(usedforsecurity=False)
    for chunk in plain_chunks(file, 0, size):
        digest.update(chunk)
    return digest.hexdigest()
