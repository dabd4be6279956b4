"""Internal. JSON Lines files, which many processes may write at once, and the parts of their rows.

The clients' transcripts are no promised interface, so any part of a row may be missing.
"""

import errno
import fcntl
import json
import os
import time
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

Row = dict[str, Any]

LOCK_WAIT_SECONDS = 2.0
_LOCK_POLL_SECONDS = 0.002


class Log:
    """A JSON Lines file whose lock is held."""

    def __init__(self, path: Path, descriptor: int) -> None:
        self._path = path
        self._descriptor = descriptor

    def append(self, row: Row) -> None:
        """Add one whole line, or raise `OSError` and leave the file as it was."""
        line = json.dumps(row, allow_nan=False).encode() + b"\n"
        size = os.fstat(self._descriptor).st_size
        if size and os.pread(self._descriptor, 1, size - 1) != b"\n":
            line = b"\n" + line  # Another writer died in mid-line; its remains must not swallow this row.
        try:
            while line:
                line = line[os.write(self._descriptor, line) :]
        except OSError as error:
            os.ftruncate(self._descriptor, size)
            raise OSError(error.errno, error.strerror, str(self._path)) from error


@contextmanager
def open_log(path: Path, wait_seconds: float | None = None) -> Iterator[Log]:
    """Create the file if need be, and keep other writers out until the block ends. Raises `OSError`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(path, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o666)
    try:
        if not path.is_file():
            raise OSError(errno.EINVAL, "Not a regular file", str(path))
        _lock(path, descriptor, wait_seconds or LOCK_WAIT_SECONDS)
        yield Log(path, descriptor)
    finally:
        os.close(descriptor)


def is_writable(path: Path) -> bool:
    """Whether a log could be written there, as far as that shows without creating it."""
    nearest = next(place for place in (path, *path.parents) if os.path.lexists(place))
    return (nearest.is_file() if nearest == path else nearest.is_dir()) and os.access(nearest, os.W_OK)


def read_rows(path: Path) -> list[Row]:
    """The rows that can be read. Reporting the other lines is left to the pipeline, which quarantines them."""
    with suppress(OSError):
        return list(_rows_in(path.read_bytes())) if path.is_file() else []
    return []


@lru_cache(maxsize=2)
def _rows_in(data: bytes) -> list[Row]:
    """One event may read a long session's log several times. Nobody changes the rows."""
    return [row for line in data.split(b"\n") if line and (row := parse_row(line)) is not None]


def rows_of(path: Path, on_unreadable: Callable[[], object] = lambda: None) -> Iterator[Row]:
    """The JSON objects of a file, one at a time. An unfinished last line is still being written, and is no fault."""
    with path.open("rb") as lines:
        for line in lines:
            if (row := parse_row(line)) is not None:
                yield row
            elif line.strip() and line.endswith(b"\n"):
                on_unreadable()


def parse_row(line: bytes) -> Row | None:
    """`None` unless the line is a JSON object."""
    try:
        row = json.loads(line.removeprefix(BOM_UTF8).decode(errors="replace"))
    except (ValueError, RecursionError):
        return None
    return row if isinstance(row, dict) else None


def text_in(row: Row, key: str) -> str:
    """Empty unless `key` holds a string."""
    value = row.get(key)
    return value if isinstance(value, str) else ""


def time_of(row: Row) -> float | None:
    from datetime import datetime  # `match` reads no time.

    try:
        return datetime.fromisoformat(row["timestamp"]).timestamp()
    except (KeyError, TypeError, ValueError, OverflowError):
        return None


def amount_of(value: object) -> float | None:
    return value if isinstance(value, int | float) and 0 <= value < float("inf") else None


def blocks_of(content: object) -> list[Row]:
    """Content as a list of blocks, which it need not be written as."""
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    return [block for block in content if isinstance(block, dict)] if isinstance(content, list) else []


def text_of(content: object) -> str:
    return "\n".join(text_in(block, "text") for block in blocks_of(content) if "text" in block)


def _lock(path: Path, descriptor: int, seconds: float) -> None:
    """Polls, because a blocking `flock` cannot time out and a stopped process would then hang every agent."""
    start = time.monotonic()
    while (waited := time.monotonic() - start) < seconds:
        try:
            return fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            time.sleep(_LOCK_POLL_SECONDS + waited / 50)  # A long wait leaves the processor to the holder.
    raise OSError(errno.ETIMEDOUT, f"Locked by another process for {seconds:g} s", str(path))
