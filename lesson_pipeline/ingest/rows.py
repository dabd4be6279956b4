"""Collecting the parsed rows of log files into frames."""

import hashlib
import re
import struct
from collections import defaultdict
from typing import Any

import msgspec
import polars as pl

from lesson_pipeline.ingest.logs import LOGS
from lesson_pipeline.ingest.values import BadRowError, Bounds, FutureTimeError
from lesson_pipeline.tables.declaration import INTEGER, Table, table
from lesson_pipeline.tables.stored import LOG_TABLES, RAW_QUARANTINE

_ROWS_PER_FRAME = 20_000
_SESSION_ID = re.compile(rb'"session_id"\s*:\s*"([^"\\]{1,200})"')
_BLANK_SHA1 = hashlib.sha1(usedforsecurity=False)
_first_integer = struct.Struct(">q").unpack_from

REPEATS = table(
    "repeats",
    "Rows whose text is that of a stored row.",
    **{name: RAW_QUARANTINE.columns[name] for name in ("row_id", "file_id", "line")},
    original=(INTEGER, "The stored row."),
)


class Rows:
    """The rows of any number of files. `row_id` counts from 0; the caller moves it past the stored rows."""

    def __init__(self) -> None:
        self.count = 0
        self.pending: dict[Table, list[tuple[Any, ...]]] = defaultdict(list)
        self._frames: dict[str, list[pl.DataFrame]] = defaultdict(list)
        self._discarded: list[tuple[int, int]] = []

    def add(self, pending: list[tuple[Any, ...]], row: tuple[Any, ...]) -> None:
        """Add and count a row. Tuples take far more memory than frames, so they are converted as they pile up."""
        pending.append(row)
        self.count += 1
        if self.count % _ROWS_PER_FRAME == 0:
            self._convert()

    def discard_from(self, row_id: int) -> None:
        """Take back the rows from `row_id` on."""
        self._discarded.append((row_id, self.count))

    def frames(self) -> dict[str, pl.DataFrame]:
        """The rows, by the name of their table."""
        self._convert()
        frames = {name: pl.concat(parts) for name, parts in self._frames.items()}
        for start, end in self._discarded:
            frames = {name: frame.remove(pl.col("row_id").is_between(start, end - 1)) for name, frame in frames.items()}
        return frames

    def _convert(self) -> None:
        for kind, rows in self.pending.items():
            if rows:
                self._frames[kind.name].append(kind.from_tuples(rows))
                rows.clear()


class FileSink:
    """Parses one file's records into `rows`."""

    def __init__(
        self, rows: Rows, bounds: Bounds, log: str, file_id: int, owner: str | None, known: pl.DataFrame | None = None
    ) -> None:
        """`owner` is the session that the whole file is about, if there is one. `known` rows are not parsed again."""
        self.depends_on_clock = False
        self._rows, self._bounds, self._log, self._file_id, self._owner = rows, bounds, LOGS[log], file_id, owner
        self._own_rows = rows.pending[self._log.table]
        self._listed = [rows.pending[part] for part in LOG_TABLES[self._log.table]]
        self._is_transcript = log == "transcripts"
        # Messages name no session, and equal ones in two transcripts are no duplicates.
        self._salt = str(owner).encode() if self._is_transcript else b""
        self._known = {} if known is None else dict(zip(known["digest"], known["row_id"], strict=True))

    def load_quickly(self, line: int, text: bytes) -> bool:
        """Load `text` if it is one good record, and say whether it was."""
        digest = _digest(text + self._salt)
        if digest in self._known:
            self._rows.add(self._rows.pending[REPEATS], (self._rows.count, self._file_id, line, self._known[digest]))
            return True
        try:
            if not text.isascii():
                text.decode()  # The decoder does not look inside the values that it skips.
            self._add(line, digest, self._log.decoder.decode(text))
        except (msgspec.DecodeError, ValueError):
            return False
        return True

    def load(self, line: int, text: bytes) -> None:
        """Load or quarantine one bracketed record."""
        if not self.load_quickly(line, text):
            try:
                self._add(line, _digest(text + self._salt), self._log.decode_leniently(text))
            except BadRowError as error:
                self.depends_on_clock |= isinstance(error, FutureTimeError)
                self.reject(line, text, str(error))

    def reject(self, line: int, text: bytes, reason: str) -> None:
        """Quarantine `text`."""
        named = _SESSION_ID.search(text)
        session_id = named[1].decode() if named and named[1].isascii() else self._owner
        raw = text.decode(errors="backslashreplace")
        # The same torn stump in two sessions' files is two faults.
        digest = _digest(text + (session_id or "").encode())
        row = (self._rows.count, self._file_id, line, digest, session_id, None, reason, raw)
        self._rows.add(self._rows.pending[RAW_QUARANTINE], row)

    def _add(self, line: int, digest: int, record: Any) -> None:
        row_id = self._rows.count
        parsed = self._log.parse(record, row_id, self._bounds)
        for position, rows in enumerate(self._listed, 1):
            rows += parsed[position]
        own = (self._owner, *parsed[0][1:]) if self._is_transcript else parsed[0]
        self._rows.add(self._own_rows, (row_id, self._file_id, line, digest, *own))


def _digest(text: bytes) -> int:
    """The first 8 bytes of its SHA-1. Copying a blank hash is quicker than making one."""
    hashed = _BLANK_SHA1.copy()
    hashed.update(text)
    digest: int = _first_integer(hashed.digest())[0]
    return digest
