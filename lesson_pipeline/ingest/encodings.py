"""From a file's bytes to UTF-8: gzip, and UTF-16 or UTF-32 with a byte-order mark."""

import codecs
import gzip
import zlib
from collections.abc import Iterator
from itertools import chain
from typing import BinaryIO

CHUNK_BYTES = 1 << 20
_GZIP = b"\x1f\x8b"
_WIDE = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


def is_plain(head: bytes) -> bool:
    """Whether a file that starts so is read byte for byte, which lets a later run resume in it."""
    return not head.startswith((_GZIP, *_WIDE))


def plain_chunks(file: BinaryIO, start: int, end: int) -> Iterator[bytes]:
    """The bytes from `start` to `end`."""
    file.seek(start)
    while start < end and (chunk := file.read(min(CHUNK_BYTES, end - start))):
        start += len(chunk)
        yield chunk


def decoded_chunks(file: BinaryIO, size: int, damage: list[str]) -> Iterator[bytes]:
    """The text of a compressed or wide file as UTF-8. What keeps the rest from being read is added to `damage`."""
    file.seek(0)
    chunks = _unzipped(file, damage) if file.read(2) == _GZIP else plain_chunks(file, 0, size)
    head = next(chunks, b"")
    encoding = next((encoding for mark, encoding in _WIDE.items() if head.startswith(mark)), None)
    if encoding is None:
        yield from chain([head], chunks)
        return
    try:
        # A lone surrogate passes as bytes that are not UTF-8, so that only its own line is quarantined.
        for text in codecs.iterdecode(chain([head], chunks), encoding, errors="surrogatepass"):
            yield text.encode(errors="surrogatepass")
    except UnicodeError as error:
        damage.append(f"the rest of the file is not valid {encoding.upper()}: {error}")


def _unzipped(file: BinaryIO, damage: list[str]) -> Iterator[bytes]:
    file.seek(0)
    try:
        with gzip.GzipFile(fileobj=file) as unzipped:
            while chunk := unzipped.read1(CHUNK_BYTES):
                yield chunk
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        damage.append(f"the rest of the file is damaged gzip: {error}")
