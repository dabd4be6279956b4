"""From a file's bytes to its text."""

import codecs
import gzip
import json
import zlib
from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import BinaryIO

CHUNK_BYTES = 1 << 20
DAMAGE = (EOFError, gzip.BadGzipFile, zlib.error, UnicodeError)
"""What `read_text` raises where the rest of a file cannot be read."""


def read_bytes(file: BinaryIO, size: int) -> Iterator[bytes]:
    """The first `size` bytes, in chunks."""
    file.seek(0)
    while size > 0 and (chunk := file.read(min(CHUNK_BYTES, size))):
        size -= len(chunk)
        yield chunk


def read_text(file: BinaryIO, size: int) -> Iterator[str]:
    """The text in chunks. What is no character becomes a lone surrogate, so that it costs only its own line."""
    chunks = read_bytes(file, size)
    head = next(chunks, b"")
    if head.startswith(b"\x1f\x8b"):
        file.seek(0)
        chunks = iter(partial(gzip.GzipFile(fileobj=file).read1, CHUNK_BYTES), b"")
        head = next(chunks, b"")
    # Only a byte-order mark counts, because a crash can leave zero bytes at the start of a log.
    if (encoding := json.detect_encoding(head)) in ("utf-16", "utf-32"):
        yield from codecs.iterdecode(chain([head], chunks), encoding, "surrogatepass")
    else:
        yield from codecs.iterdecode(chain([head], chunks), "utf-8", "surrogateescape")
