"""Collecting the parsed rows of log files into frames."""

import hashlib
import re
import struct
from collections import defaultdict
from collections.abc import Callable, Mapping
from operator import attrgetter
from typing import Any

import msgspec
import polars as pl

from lesson_pipeline.weekly.ingest.discovery import LogFile
from lesson_pipeline.weekly.ingest.logs import LOGS, MAX_DEPTH, decoder_for, respell
from lesson_pipeline.weekly.ingest.values import (
    BadRowError,
    FutureTimeError,
    ParseOptions,
    count,
    label,
    row_type,
    segment,
)
from lesson_pipeline.weekly.tables.declaration import Table
from lesson_pipeline.weekly.tables.keys import LABELS
from lesson_pipeline.weekly.tables.stored import LOG_TABLES, RAW_OUTCOME_LESSONS, RAW_QUARANTINE

Exceptions = Mapping[int, ParseOptions | None]
"""By their digests, the rows that keep earlier scales, and with None those that were forgotten."""

_BAD = (msgspec.DecodeError, ValueError)
_TIDIED: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(("category", "recommended_category", "trigger", *LABELS), segment),
    **dict.fromkeys(("version", "failure_reason", "attempt_kind", "transcript_path"), label),
    **dict.fromkeys(("tokens", "token_count"), count),
}
"""Parsers pass these columns on as logged. They repeat, so each distinct value is tidied once."""
_ROWS_PER_FRAME = 5_000
_SESSION_ID = re.compile(r'"session_id"\s*:\s*"([ !#-\[\]-~]{1,200})"')
_QuarantinedRow = row_type(RAW_QUARANTINE)
_BLANK_SHA1 = hashlib.sha1(usedforsecurity=False)
_first_integer = struct.Struct(">q").unpack_from


class Rows:
    """The rows of any number of files. `row_id` counts from 0; the caller moves it past the stored rows."""

    def __init__(self) -> None:
        self.count = 0
        self.pending: dict[Table, list[Any]] = defaultdict(list)
        self._frames: dict[str, list[pl.DataFrame]] = defaultdict(list)
        self._discarded: list[tuple[int, int]] = []

    def add(self, pending: list[Any], row: Any) -> None:
        """Add and count a row. Objects take far more memory than frames, so they are converted as they pile up."""
        pending.append(row)
        self.count += 1
        if self.count % _ROWS_PER_FRAME == 0:
            self._convert()

    def add_frame(self, table: Table, frame: pl.DataFrame) -> None:
        """Add what some rows list. The columns that `frame` lacks are null."""
        absent = (pl.lit(None).alias(name) for name in table.columns if name not in frame.columns)
        self._frames[table.name].append(table.conform(frame.with_columns(absent)))

    def discard_from(self, row_id: int) -> None:
        """Take back the rows from `row_id` on."""
        self._discarded.append((row_id, self.count))

    def frames(self) -> dict[str, pl.DataFrame]:
        """The rows, by the name of their table."""
        self._convert()
        frames = {name: pl.concat(parts, rechunk=True) for name, parts in self._frames.items()}
        for start, end in self._discarded:
            frames = {name: frame.remove(pl.col("row_id").is_between(start, end - 1)) for name, frame in frames.items()}
        return frames

    def _convert(self) -> None:
        for table, rows in self.pending.items():
            if rows:
                columns = [_column(rows, name, dtype) for name, dtype in table.schema.items()]
                self._frames[table.name].append(pl.DataFrame(columns))
                rows.clear()


def _column(rows: list[Any], name: str, dtype: pl.DataType) -> pl.Series:
    values = list(map(attrgetter(f"logged.{name}" if name in LABELS else name), rows))
    if values[0] is None and values.count(None) == len(values):
        return pl.repeat(None, len(values), dtype=dtype, eager=True).alias(name)
    if tidy := _TIDIED.get(name):
        try:
            tidied = {value: tidy(value) for value in set(values)}
            values = list(map(tidied.get, values))
        except TypeError:  # A list or an object.
            values = list(map(tidy, values))
    return pl.Series(name, values, dtype)


class FileSink:
    """Parses one file's records into `rows`."""

    def __init__(self, rows: Rows, file: LogFile, file_id: int, parsing: ParseOptions, exceptions: Exceptions) -> None:
        self.depends_on_clock = False
        self.stored: dict[int, int] = {}
        """By their digests, the ids of stored rows that need no parsing. Each that is found moves to `unchanged`."""
        self.unchanged: dict[int, int] = {}
        self._rows, self._file_id, self._parsing, self._exceptions = rows, file_id, parsing, exceptions
        self._log, self._decode, self._owner = LOGS[file.log], decoder_for(file.log, parsing), file.owner
        self._own_rows = rows.pending[self._log.table]
        self._lessons, *self._grades = (rows.pending[part] for part in LOG_TABLES[self._log.table])
        # Messages name no session, and equal ones in two transcripts are no duplicates.
        self._salt = str(file.owner).encode() if file.log == "transcripts" else b""

    def load_quickly(self, line: int, text: str) -> bool:
        """Load `text` if it is one good record, and say whether it was."""
        if not text.startswith("{"):
            return False
        try:
            data = text.encode()
            if self.stored and (row_id := self.stored.pop(self._digest(data), None)):
                self.unchanged[row_id] = line
                return True
            # A line with few opening brackets cannot be too deep. Removing them is quicker than `count`.
            if len(data) - len(data.replace(b"{", b"").replace(b"[", b"")) > MAX_DEPTH:
                respell(text)
            self._add(line, data, self._decode(data))
        except _BAD:
            return False
        return True

    def load(self, line: int, text: str) -> None:
        """Load or quarantine what looks like one record."""
        if not self.load_quickly(line, text):
            try:
                record = self._decode(respell(text))
                self._add(line, text.encode(), record)
            except _BAD as error:
                self._refuse(line, text, error)

    def load_table(self, rows: pl.DataFrame, lessons: pl.DataFrame) -> None:
        """Load or quarantine the rows of a table, and add their lessons; see `cells.Records`."""
        row_ids = {}
        for line, text, record in rows.iter_rows(buffer_size=_ROWS_PER_FRAME):
            row_id = self._rows.count
            try:
                self._add(line, text.encode(), self._log.decode(record))
            except _BAD as error:
                self._refuse(line, text, error)
            else:
                row_ids[line] = row_id if self._rows.count > row_id else None  # A forgotten row gets none.
        loaded = lessons.with_columns(
            row_id=pl.col("line").replace_strict(row_ids, default=None, return_dtype=pl.Int64)
        )
        self._rows.add_frame(RAW_OUTCOME_LESSONS, loaded.drop_nulls("row_id").sort("row_id", maintain_order=True))

    def reject(self, line: int, text: str, reason: str) -> None:
        """Quarantine `text`."""
        try:
            data = text.encode(errors="surrogateescape")
        except UnicodeEncodeError:  # Half a character of UTF-16.
            data = text.encode(errors="surrogatepass")
        digest, named = self._digest(data), _SESSION_ID.search(text)
        if self._exceptions.get(digest, self._parsing):
            row = _QuarantinedRow(
                row_id=self._rows.count,
                file_id=self._file_id,
                line=line,
                digest=digest,
                session_id=named[1] if named else self._owner,
                reason=reason,
                raw=data.decode(errors="backslashreplace"),
            )
            self._rows.add(self._rows.pending[RAW_QUARANTINE], row)

    def _refuse(self, line: int, text: str, error: Exception) -> None:
        self.depends_on_clock |= isinstance(error, FutureTimeError)
        self.reject(line, text, str(error) if isinstance(error, BadRowError) else f"wrong type or missing key: {error}")

    def _add(self, line: int, data: bytes, record: Any) -> None:
        digest, row_id = self._digest(data), self._rows.count
        if parsing := self._exceptions.get(digest, self._parsing):
            parsed = self._log.parse(record, row_id, parsing)
            row = parsed.row
            row.row_id, row.file_id, row.line, row.digest = row_id, self._file_id, line, digest
            if self._salt:
                row.session_id = self._owner
            self._lessons += parsed.lessons
            if parsed.grades:
                self._grades[0] += parsed.grades
            self._rows.add(self._own_rows, row)

    def _digest(self, data: bytes) -> int:
        hashed = _BLANK_SHA1.copy()
        hashed.update(data + self._salt)
        digest: int = _first_integer(hashed.digest())[0]
        return digest
