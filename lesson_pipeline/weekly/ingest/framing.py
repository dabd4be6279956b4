"""Finding the JSON records in a text, whatever their layout, in bounded memory.

A line that holds one good record takes the quick way. For anything else the JSON decoder says where a value ends,
which finds pretty-printed objects, an enclosing array and objects that share a line.
"""

import json
import re
from collections.abc import Iterator
from typing import NamedTuple, Protocol

from lesson_pipeline.weekly.ingest.chunks import DAMAGE

MAX_RECORD = 16 << 20
KEPT_OF_OVERSIZED = 64 << 10

_WINDOWS = (4 << 10, 256 << 10, MAX_RECORD)
"""The decoder gets a window of the text, since each of its errors counts the lines of all that it was given."""
_DECODER = json.JSONDecoder(parse_int=str)
_BLANK = re.compile(r"[\s\ufeff]+")
_ARRAY = re.compile(r"\[\s*[{\]]")
_NULS = re.compile(r"\0+(?=\{)")  # What a crash can leave before the next append.
_PRETTY = re.compile(r"\{[ \t\r]*\n")
_FIRST_KEY = re.compile(r'\{\s*"(\w{1,50})"')


class Place(NamedTuple):
    """The start of a line: how many characters come before it, and its number."""

    offset: int = 0
    line: int = 1


class Sink(Protocol):
    """Receives the records."""

    def load_quickly(self, line: int, text: str) -> bool:
        """Load `text` if it is one good record, and say whether it was."""

    def load(self, line: int, text: str) -> None:
        """Load or quarantine what looks like one record."""

    def reject(self, line: int, text: str, reason: str) -> None:
        """Quarantine `text`."""


class Framer:
    """One pass over the chunks of one file's text, which skips all before `start`."""

    def __init__(self, chunks: Iterator[str], sink: Sink, start: Place) -> None:
        self._chunks, self._sink, self._resume = self._readable(chunks, start.offset), sink, start
        self._buffer, self._offset, self._position, self._line = "", start.offset, 0, start.line
        self._may_open_array, self._in_array = start.offset == 0, False
        self._damage: Exception | None = None

    def run(self) -> Place:
        """Hand every record to the sink. Return the place before which nothing would differ if the file grew."""
        tried = 0
        while self._read_ahead():
            if self._line != tried and not self._in_array:
                self._take_good_lines()
                tried = self._line
            else:
                self._take_piece()
        if self._damage:
            self._sink.reject(self._line, "", f"the rest of the file is damaged: {self._damage}")
        return self._resume

    def _read_ahead(self) -> bool:
        """Make the buffer hold more than the largest record, if the file does. Say whether any text is left."""
        ahead = len(self._buffer) - self._position
        if ahead <= MAX_RECORD and (chunk := next(self._chunks, "")):
            parts, ahead = [self._buffer[self._position :], chunk], ahead + len(chunk)
            while ahead < MAX_RECORD * 1.25 and (chunk := next(self._chunks, "")):
                parts.append(chunk)
                ahead += len(chunk)
            self._buffer, self._offset, self._position = "".join(parts), self._offset + self._position, 0
        return ahead > 0

    def _readable(self, chunks: Iterator[str], skip: int) -> Iterator[str]:
        try:
            for chunk in chunks:
                if skip < len(chunk):
                    yield chunk[skip:]
                skip = max(skip - len(chunk), 0)
        except DAMAGE as error:
            self._damage = error

    def _take_good_lines(self) -> None:
        """Consume the buffer up to the first line that is not one good record."""
        buffer, position, line, load_quickly = self._buffer, self._position, self._line, self._sink.load_quickly
        while (end := buffer.find("\n", position, position + MAX_RECORD)) >= 0:
            if not load_quickly(line, buffer[position:end].strip()):
                break
            position, line = end + 1, line + 1
        if line > self._line:
            self._position, self._line, self._resume = position, line, Place(self._offset + position, line)
            self._may_open_array = False

    def _take_piece(self) -> None:
        """Consume blanks, an array's punctuation, one value, or text that is none of these."""
        buffer, start = self._buffer, self._position
        first = buffer[start]
        if blank := _BLANK.match(buffer, start):
            self._move_to(blank.end())
            return
        if self._may_open_array and _ARRAY.match(buffer, start):
            self._in_array = True
            self._position += 1
        elif (self._in_array and first in ",]") or (first == "," and buffer[start - 1 : start] == "}"):
            self._in_array &= first != "]"
            self._position += 1
        else:
            self._take_value()
        self._may_open_array = False

    def _take_value(self) -> None:
        buffer, start = self._buffer, self._position
        is_object = buffer[start] == "{"
        end = _end_of_value(buffer, start) if is_object or self._in_array else None
        end = end or _end_of_damage(buffer, start)
        if end - start > MAX_RECORD:
            oversized = buffer[start : start + KEPT_OF_OVERSIZED]
            self._sink.reject(self._line, oversized, "the record is larger than the limit of 16 MiB")
            while (end := self._buffer.find("\n", self._position)) < 0:
                self._position = len(self._buffer)
                if not self._read_ahead():
                    return
        elif is_object:
            self._sink.load(self._line, buffer[start:end].strip())
        else:
            self._sink.reject(self._line, buffer[start:end].strip(), "not a JSON object")
        self._move_to(end)

    def _move_to(self, position: int) -> None:
        self._line += self._buffer.count("\n", self._position, position)
        self._position = position


def _end_of_value(buffer: str, start: int) -> int | None:
    """Where the JSON value at `start` ends, if it is one."""
    for size in _WINDOWS:
        window = buffer[start : start + size]
        try:
            return start + _DECODER.raw_decode(window)[1]
        except RecursionError:
            break
        except json.JSONDecodeError as error:
            if window.find("\n", error.pos) >= 0:  # No token spans lines, so the window's end is not to blame.
                break
    return None


def _end_of_damage(buffer: str, start: int) -> int:
    """Where the next record may begin, after text at `start` that is none."""
    if nuls := _NULS.match(buffer, start):
        return nuls.end()
    if _PRETTY.match(buffer, start):  # The next object that is indented no further than this one.
        indent = start - buffer.rfind("\n", max(start - 100, 0), start) - 1
        if following := re.compile(rf"\n[ \t]{{0,{min(indent, 100)}}}\{{").search(buffer, start):
            return following.start()
        return len(buffer)
    end = buffer.find("\n", start) if buffer.find("\n", start) >= 0 else len(buffer)
    # The next object on the line that opens with a record's key. One in a list of lessons does not.
    own_key = opening[1] if (opening := _FIRST_KEY.match(buffer, start)) else "session_id"
    following = re.compile(rf'\}}(?=[\s,]*\{{\s*"(?:{own_key}|session_id|timestamp|ts)")').search(buffer, start, end)
    return following.end() if following else end
