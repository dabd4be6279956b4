"""Reading what is new in log files, while their writers may be at work."""

import hashlib
import io
import os
import time
from collections.abc import Sequence
from typing import BinaryIO, NamedTuple

import polars as pl
from msgspec import Struct
from msgspec.structs import replace

from lesson_pipeline.core.errors import PipelineError
from lesson_pipeline.weekly.ingest.chunks import CHUNK_BYTES, read_bytes, read_text
from lesson_pipeline.weekly.ingest.discovery import LogFile, is_table, stamp_of, unreadable
from lesson_pipeline.weekly.ingest.exports import read_table
from lesson_pipeline.weekly.ingest.framing import Framer, Place
from lesson_pipeline.weekly.ingest.rows import Exceptions, FileSink, Rows
from lesson_pipeline.weekly.ingest.values import ParseOptions

_SETTLE_SECONDS = 1.0
_ATTEMPTS = 5


class Progress(Struct, frozen=True, gc=False):
    """How far a file has been read: the last columns of `raw_files`."""

    stamp: str | None = None
    size: int = 0
    checksum: str | None = None
    resume_offset: int = 0
    resume_line: int = 1


class FileToRead(Struct, frozen=True, gc=False):
    """A file that may have changed."""

    file_id: int
    file: LogFile
    before: Progress
    reread: bool = False
    """Parse all of it, even if its bytes are the same."""
    stored: pl.DataFrame | None = None
    """The `digest` and `row_id` of its stored rows, whose lines need no parsing wherever they now stand in it."""


class FileRead(Struct, frozen=True, gc=False):
    """The outcome for one file."""

    file_id: int
    progress: Progress
    from_line: int | None
    """The stored rows from this line on are replaced; None if the file's bytes are the same."""
    unchanged: dict[int, int] = {}
    """But for these, by their `row_id`, which now start on the given line."""


class Batch(NamedTuple):
    """The rows of some files. A file that vanished before it was opened is not among `files`."""

    files: list[FileRead]
    frames: dict[str, pl.DataFrame]
    n_rows: int
    n_bytes: int


def read_batch(to_read: Sequence[FileToRead], parsing: ParseOptions, exceptions: Exceptions | None = None) -> Batch:
    """Read the files in this process."""
    rows = Rows()
    files = [read for job in to_read if (read := _read_steadily(job, rows, parsing, exceptions or {}))]
    return Batch(files, rows.frames(), rows.count, sum(job.file.size for job in to_read))


def _read_steadily(job: FileToRead, rows: Rows, parsing: ParseOptions, exceptions: Exceptions) -> FileRead | None:
    """Read until the bytes that were parsed are still the file's bytes afterwards."""
    for _ in range(_ATTEMPTS):
        first_row = rows.count
        try:
            with open(job.file.path, "rb", buffering=0) as opened:
                status = os.fstat(opened.fileno())
                age = time.time() - status.st_ctime
                # A small file is copied at once, which saves system calls and narrows the window for a writer.
                file = io.BytesIO(opened.read(status.st_size)) if status.st_size <= CHUNK_BYTES else opened
                stamp = stamp_of(status)
                checksum = _checksum(file, status.st_size)
                sink = FileSink(rows, job.file, job.file_id, parsing, exceptions)
                read = _read(job, file, Progress(stamp, status.st_size, checksum), sink, parsing)
                has_shrunk = status.st_size < job.before.size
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
            raise unreadable(job.file.path, error) from error
        rows.discard_from(first_row)
    raise PipelineError(
        f"{job.file.path} was rewritten during each of {_ATTEMPTS} tries to read it. Run again when it is at rest."
    )


def _read(job: FileToRead, file: BinaryIO, now: Progress, sink: FileSink, parsing: ParseOptions) -> FileRead:
    before = job.before
    if before.checksum == now.checksum and not job.reread:
        return FileRead(job.file_id, replace(before, stamp=now.stamp), None)
    start = resume = Place()
    if is_table(job.file.file):
        read_table(job.file, file, now.size, sink, parsing)
    else:
        has_grown = before.checksum is not None and now.size > before.size
        if has_grown and not job.reread and _checksum(file, before.size) == before.checksum:
            start = Place(before.resume_offset, before.resume_line)
        elif job.stored is not None:
            sink.stored = dict(job.stored.iter_rows())
        resume = Framer(read_text(file, now.size), sink, start).run()
    now = Progress(size=now.size) if sink.depends_on_clock else Progress(now.stamp, now.size, now.checksum, *resume)
    return FileRead(job.file_id, now, start.line, sink.unchanged)


def _checksum(file: BinaryIO, size: int) -> str:
    digest = hashlib.sha1(usedforsecurity=False)
    for chunk in read_bytes(file, size):
        digest.update(chunk)
    return digest.hexdigest()
