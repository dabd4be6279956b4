"""Internal. The one place that turns a user's file into text."""

import codecs
from collections.abc import Iterable, Iterator
from itertools import chain

MARK = "\ufeff"
"""The byte-order mark."""
NO_BREAK_SPACE = "\u00a0"
_ENCODING_BY_MARK = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32-le",  # Before UTF-16, whose mark it begins with.
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
_CANDIDATES = ["cp1252"]
"""With more, Western text is often taken for Central European."""
_MAX_DISORDER = 1.0
"""The library's default refuses a Markdown table. Russian or Greek that is read as Windows-1252 scores above this."""


def encoding_of(data: bytes) -> str:
    """The name of the file's codec. It is `utf-8` too where no codec fits, and decoding then says where it fails."""
    if marked := _marked_encoding(data):
        return marked
    # One sound line with an accent shows UTF-8, which damage elsewhere must not turn into another encoding.
    if _is_utf_8(data) or any(not line.isascii() and _is_utf_8(line) for line in data.splitlines()):
        return "utf-8"
    from charset_normalizer import from_bytes  # It takes longer to import than the hook takes to answer.

    found = from_bytes(data, cp_isolation=_CANDIDATES, threshold=_MAX_DISORDER, enable_fallback=False).best()
    return found.encoding if found else "utf-8"


def decode(data: bytes, errors: str = "strict") -> str:
    """A whole file's text, without its byte-order mark. Raises `UnicodeDecodeError`, or follows `errors`."""
    return data.decode(encoding_of(data), errors).removeprefix(MARK)


def decode_log(chunks: Iterable[bytes]) -> Iterator[str]:
    """The text of a JSON log that may be damaged, and too large to hold. JSON is never in Windows-1252.

    What is no character becomes a lone surrogate, so that it costs only its own line. Byte-order marks stay.
    """
    rest = iter(chunks)
    head = next(rest, b"")
    encoding = _marked_encoding(head) or "utf-8"
    errors = "surrogateescape" if encoding == "utf-8" else "surrogatepass"
    yield from codecs.iterdecode(chain([head], rest), encoding, errors)


def with_plain_spaces(name: str) -> str:
    """A name that was typed or pasted, with each run of spaces, no-break ones too, as one plain space."""
    return " ".join(name.split())


def _marked_encoding(data: bytes) -> str | None:
    return next((encoding for mark, encoding in _ENCODING_BY_MARK.items() if data.startswith(mark)), None)


def _is_utf_8(data: bytes) -> bool:
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True
