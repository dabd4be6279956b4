"""Finding the records in a stream of UTF-8, whatever their layout, in bounded memory.

A line that holds one good record takes the quick way. Any other is taken apart by its brackets, which finds
pretty-printed objects, an enclosing array and objects that share a line, and limits damage to the record it is in.
"""

import re
from collections.abc import Iterator
from typing import Protocol

MAX_RECORD_BYTES = 16 << 20
MAX_DEPTH = 100
KEPT_OF_OVERSIZED = 64 << 10

_TOO_LARGE = "the record is larger than the limit of 16 MiB"
_TOO_DEEP = f"nested deeper than the limit of {MAX_DEPTH}"
_TORN = "not valid JSON: the record is cut off, or its quotes or brackets do not match"
_NO_OBJECT = "not a JSON object"
_ELEMENT = re.compile(rb'(?:[\w.+-]++|"(?:[^"\\\n]++|\\.)*+")(?=\s*[,\]])')
_NULS = re.compile(rb"\0++(?=\{)")  # What a crash can leave before the next append.
_BLANK = re.compile(rb"(?:\s++|\xef\xbb\xbf)*+")
_ARRAY = re.compile(rb"\[\s*[{\]]")
_BARE_OPENING = re.compile(rb"\{[ \t\r]*\n")
_TOKEN = re.compile(rb'"(?:[^"\\\n]++|\\.)*+"|["{}\[\]]|\n[ \t]*+(?=\{)')


class Sink(Protocol):
    """Receives the records."""

    def load_quickly(self, line: int, text: bytes) -> bool:
        """Load `text` if it is one good record, and say whether it was."""

    def load(self, line: int, text: bytes) -> None:
        """Load or quarantine one bracketed record."""

    def reject(self, line: int, text: bytes, reason: str) -> None:
        """Quarantine `text`."""


class Framer:
    """One pass over one file's chunks, from byte `offset`, which is the start of `line`."""

    def __init__(self, chunks: Iterator[bytes], sink: Sink, offset: int = 0, line: int = 1) -> None:
        self.line = line
        self.resume = (offset, line)
        """The byte and line up to which nothing would be read differently if the file grew."""
        self.ends_torn = False
        self._chunks, self._sink = chunks, sink
        self._buffer, self._position, self._offset = b"", 0, offset
        self._may_open_array, self._in_array = offset == 0, False

    def run(self) -> None:
        """Hand every record to the sink."""
        tried = 0
        while self._position < len(self._buffer) or self._read_ahead():
            if self.line != tried and not self._in_array:
                self._take_good_lines()
                tried = self.line if self._position < len(self._buffer) else 0
            else:
                self._take_apart()

    def _take_good_lines(self) -> None:
        """Consume the buffer up to the first line that is not one good record."""
        buffer, position, line, load_quickly = self._buffer, self._position, self.line, self._sink.load_quickly
        while (end := buffer.find(b"\n", position, position + MAX_RECORD_BYTES)) >= 0:
            text = buffer[position:end].strip()
            # A line with few opening brackets cannot be too deep. Removing them is quicker than `count`.
            n_opening = len(text) - len(text.replace(b"{", b"").replace(b"[", b""))
            if not (text and n_opening <= MAX_DEPTH and load_quickly(line, text)):
                break
            position, line = end + 1, line + 1
        if line > self.line:
            self._position, self.line, self.resume = position, line, (self._offset + position, line)
            self._may_open_array = self.ends_torn = False

    def _read_ahead(self) -> bool:
        """Make sure that the buffer holds more than the largest record, if the file does."""
        ahead = len(self._buffer) - self._position
        if ahead <= MAX_RECORD_BYTES and (chunk := next(self._chunks, None)) is not None:
            parts = [self._buffer[self._position :], chunk]
            ahead += len(chunk)
            while ahead < MAX_RECORD_BYTES * 1.25 and (chunk := next(self._chunks, None)) is not None:
                parts.append(chunk)
                ahead += len(chunk)
            self._buffer, self._offset, self._position = b"".join(parts), self._offset + self._position, 0
        return ahead > 0

    def _move_to(self, position: int) -> None:
        self.line += self._buffer.count(b"\n", self._position, position)
        self._position = position

    def _take_apart(self) -> None:
        """Consume the next piece: blanks, an array's punctuation, one object, or a line that is none of these."""
        self._read_ahead()
        buffer, start = self._buffer, self._position
        if (blank := _BLANK.match(buffer, start)) and blank.end() > start:
            self._move_to(blank.end())
            return
        first = buffer[start : start + 1]
        if self._may_open_array and _ARRAY.match(buffer, start):
            self._in_array = True
            self._position += 1
        elif (self._in_array and first in b",]") or (first == b"," and buffer[start - 1 : start] == b"}"):
            self._in_array &= first != b"]"
            self._position += 1
        elif first == b"{":
            self._take_object()
        elif stray := (_ELEMENT if self._in_array else _NULS).match(buffer, start):
            self._sink.reject(self.line, stray[0][:KEPT_OF_OVERSIZED], _NO_OBJECT)
            self._position = stray.end()
        else:
            self._reject_line(_NO_OBJECT)
        self._may_open_array = False

    def _take_object(self) -> None:
        buffer, start = self._buffer, self._position
        end, problem = _end_of_object(buffer, start)
        self.ends_torn = problem == _TORN
        if problem is None:
            self._sink.load(self.line, buffer[start:end])
            self._move_to(end)
        elif problem == _TORN and _BARE_OPENING.match(buffer, start):
            self._sink.reject(self.line, buffer[start:end].strip(), problem)
            self._move_to(end)
        else:
            self._reject_line(problem)

    def _reject_line(self, reason: str) -> None:
        start = self._position
        end = self._buffer.find(b"\n", start, start + MAX_RECORD_BYTES + 1)
        if end < 0 and len(self._buffer) - start > MAX_RECORD_BYTES:
            self._sink.reject(self.line, self._buffer[start : start + KEPT_OF_OVERSIZED], _TOO_LARGE)
        else:
            self._sink.reject(self.line, self._buffer[start : end if end >= 0 else None].strip(), reason)
        while (end := self._buffer.find(b"\n", self._position)) < 0:
            self._position = len(self._buffer)
            if not self._read_ahead():
                return
        self._move_to(end + 1)


def _end_of_object(buffer: bytes, start: int) -> tuple[int, str | None]:
    """Where the object at `start` closes; or where it stops making sense, and why."""
    limit = min(len(buffer), start + MAX_RECORD_BYTES)
    indent = start - buffer.rfind(b"\n", max(start - MAX_DEPTH, 0), start) - 1
    is_pretty = _BARE_OPENING.match(buffer, start)
    is_unindented = is_pretty and buffer[is_pretty.end() : is_pretty.end() + 1] == b'"'
    depth, is_torn = 0, False
    for token in _TOKEN.finditer(buffer, start, limit):
        text = token[0]
        if text in (b"{", b"["):
            depth += 1
            if depth > MAX_DEPTH:
                return token.end(), _TOO_DEEP
        elif text in (b"}", b"]"):
            depth -= 1
            if depth == 0:
                return token.end(), _TORN if is_torn else None
        elif text == b'"':  # A string that its line does not close.
            is_torn = True
            if not is_pretty:
                return token.end(), _TORN
        elif text[:1] == b"\n" and not is_unindented and (len(text) == 1 or len(text) - 1 <= indent < MAX_DEPTH):
            return token.start(), _TORN  # An object that starts no further in than this one is the next record.
    return limit, _TORN if limit == len(buffer) else _TOO_LARGE
