"""From a file's bytes to its text."""

import gzip
import zlib
from collections.abc import Iterator
from functools import partial
from typing import BinaryIO

from lesson_pipeline.core.text import decode_log

CHUNK_BYTES = 1 << 20
DAMAGE = (EOFError, gzip.BadGzipFile, zlib.error, UnicodeError)
"""What `read_text` raises where the rest of a file cannot be read."""


def read_bytes(file: BinaryIO, size: int) -> Iterator[bytes]:
    """The first `size` bytes, in chunks."""
    file.seek(0)
    while size > 0 and (chunk := file.read(min(CHUNK_BYTES, size))):
        size -= len(chunk)
        yield chunk


def read_unzipped(file: BinaryIO, size: int) -> Iterator[bytes]:
    """The same, or what they hold if they are gzip."""
    file.seek(0)
    is_zipped = file.read(2) == b"\x1f\x8b"
    file.seek(0)
    return iter(partial(gzip.GzipFile(fileobj=file).read1, CHUNK_BYTES), b"") if is_zipped else read_bytes(file, size)


def read_text(file: BinaryIO, size: int) -> Iterator[str]:
    """A JSON log's text, in chunks."""
    return decode_log(read_unzipped(file, size))
