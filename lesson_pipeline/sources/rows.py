"""Collecting the parsed rows of log files into frames."""

import hashlib
import re
from collections import defaultdict
from typing import Any

import msgspec
import polars as pl

from lesson_pipeline.sources.logs import LOGS
from lesson_pipeline.sources.values import BadRowError, Bounds, FutureTimeError
from lesson_pipeline.tables.declaration import Table
from lesson_pipeline.tables.stored import LOG_TABLES, RAW_QUARANTINE

_ROWS_PER_FRAME = 20_000
_SESSION_ID = re.compile(rb'"session_id"\s*:\s*"([^"\\]{1,200})"')


class Rows:
    """The rows of any number of files. `row_id` counts from 0; the caller moves it past the stored rows."""

    def __init__(self) -> None:
        self.count = 0
        self.pending: dict[Table, list[tuple[Any, ...]]] = defaultdict(list)
        self._frames: dict[str, list[pl.DataFrame]] = defaultdict(list)
        self._discarded: list[tuple[int, int]] = []

    def advance(self) -> None:
        """Count one row. Tuples take far more memory than frames, so they are converted as they pile up."""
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
        for table, rows in self.pending.items():
            if rows:
                self._frames[table.name].append(table.from_tuples(rows))
                rows.clear()


class FileSink:
    """Parses one file's records into `rows`."""

    def __init__(self, rows: Rows, bounds: Bounds, log: str, file_id: int, owner: str | None) -> None:
        """`owner` is the session that the whole file is about, if there is one."""
        self.depends_on_clock = False
        self._rows, self._bounds, self._log, self._file_id, self._owner = rows, bounds, LOGS[log], file_id, owner
        self._own_rows = rows.pending[self._log.table]
        self._listed = [rows.pending[table] for table in LOG_TABLES[self._log.table]]
        self._is_transcript = log == "transcripts"

    def load_quickly(self, line: int, text: bytes) -> bool:
        """Load `text` if it is one good record, and say whether it was."""
        try:
            if not text.isascii():
                text.decode()  # The decoder does not look inside the values that it skips.
            self._add(line, text, self._log.decoder.decode(text))
        except (msgspec.DecodeError, ValueError):
            return False
        return True

    def load(self, line: int, text: bytes) -> None:
        """Load or quarantine one bracketed record."""
        if not self.load_quickly(line, text):
            try:
                self._add(line, text, self._log.decode_leniently(text))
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
        self._rows.pending[RAW_QUARANTINE].append(
            (self._rows.count, self._file_id, line, digest, session_id, None, reason, raw)
        )
        self._rows.advance()

    def _add(self, line: int, text: bytes, record: Any) -> None:
        row_id = self._rows.count
        own, *listed = self._log.parse(record, row_id, self._bounds)
        if self._is_transcript:  # Messages name no session, and equal ones in two transcripts are no duplicates.
            own, text = (self._owner, *own[1:]), text + str(self._owner).encode()
        self._own_rows.append((row_id, self._file_id, line, _digest(text), *own))
        for rows, entries in zip(self._listed, listed, strict=True):
            rows += entries
        self._rows.advance()


def _digest(text: bytes) -> int:
    return int.from_bytes(hashlib.sha1(text, usedforsecurity=False).digest()[:8], signed=True)
