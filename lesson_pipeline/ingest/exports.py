"""CSV, TSV and Parquet files. DuckDB splits them into cells, and each row is then parsed as an outcome row."""

import csv
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

import duckdb
import polars as pl

from lesson_pipeline.connection import connect
from lesson_pipeline.errors import PipelineError
from lesson_pipeline.ingest.cells import as_records
from lesson_pipeline.ingest.columns import OTHER_NAMES, guess_mapping, match_columns, plain_name
from lesson_pipeline.ingest.discovery import LogFile
from lesson_pipeline.ingest.framing import MAX_RECORD
from lesson_pipeline.ingest.rows import FileSink
from lesson_pipeline.ingest.text import DAMAGE, read_text
from lesson_pipeline.ingest.values import Bounds

MAX_TEXT = 1 << 30
MAX_COLUMNS = 5000
_HEADER_WITHIN_LINES = 50
_SEPARATORS = ",;\t|"
_REASONS = {
    "MISSING COLUMNS": "the row has fewer cells than the header; it may be cut off",
    "TOO MANY COLUMNS": "the row has more cells than the header; put quotes around a cell that holds the separator",
    "UNQUOTED VALUE": "a quote is not closed; the row may be cut off",
    "INVALID ENCODING": "not valid UTF-8; save the file as CSV UTF-8",
    "LINE SIZE OVER MAXIMUM": "the row is larger than the limit of 16 MiB",
}


class Header(NamedTuple):
    """A CSV file's row of column names."""

    line: int
    separator: str
    names: list[str]


class Cells(NamedTuple):
    """A table as text: its column names, its rows with their `line`, and the line, text and fault of the others."""

    names: list[str]
    rows: pl.DataFrame
    rejects: list[tuple[int, str, str]]


def read_table(
    file: LogFile, opened: BinaryIO, size: int, sink: FileSink, bounds: Bounds, limit: int | None = None
) -> None:
    """Hand every row to the sink; or with a `limit`, the first few."""
    names, rows, rejects = read_cells(file, opened, size, bounds, limit)
    found = match_columns(names, bounds.declared, bounds.columns)
    plain = [plain_name(name) for name in names]
    if repeated := [name for name in found.values() if plain.count(plain_name(name)) > 1]:
        raise PipelineError(f"{file.path} has two columns named {repeated[0]}. Rename or remove one.")
    for line, text, reason in rejects:
        sink.reject(line, text, reason)
    if rows.height:
        records = as_records(rows, {ours: f"c{names.index(name)}" for ours, name in found.items()}, names, file, bounds)
        del rows
        sink.load_table(*records)


def read_cells(file: LogFile, opened: BinaryIO, size: int, bounds: Bounds, limit: int | None = None) -> Cells:
    """The table's cells, in columns named `c0`, `c1` and so on; or with a `limit`, its first few."""
    with tempfile.TemporaryDirectory() as folder, connect(Path(folder, "scratch.duckdb")) as database:
        copy = Path(folder, "table")  # Also because DuckDB takes `*` and `[` in a name for a pattern.
        try:
            opened.seek(0)
            if opened.read(4) == b"PAR1" or ".parquet" in Path(file.file).name.lower():
                copy.symlink_to(Path(file.path).absolute())
                return _parquet_cells(database, copy, limit)
            return _csv_cells(database, copy, "".join(_within_limit(read_text(opened, size), limit)), bounds)
        except (duckdb.Error, csv.Error, ValueError, *DAMAGE) as error:
            cause = str(error).replace(str(copy), file.file).splitlines()[0]
            raise PipelineError(f"Cannot read the table {file.path}: {cause}. Mend it, or export it again.") from error


def _within_limit(chunks: Iterator[str], limit: int | None) -> Iterator[str]:
    total = 0
    for chunk in chunks:
        if (total := total + len(chunk)) > MAX_TEXT:
            raise ValueError("it holds more text than the limit of 1 GiB; Parquet and JSON Lines have no such limit")
        yield chunk
        if limit:
            return


def _parquet_cells(database: duckdb.DuckDBPyConnection, path: Path, limit: int | None) -> Cells:
    table = database.read_parquet(str(path))
    cells = []
    for index, kind in enumerate(table.types):
        if kind.id in ("list", "array", "struct", "map"):
            value = f"to_json(#{index + 1})"
        else:
            value = f"epoch(#{index + 1})" if kind.id.startswith("timestamp") else f"#{index + 1}"
        cells.append(f"{value}::VARCHAR AS c{index}")
    rows = (table.limit(limit) if limit else table).select(", ".join(cells))
    return Cells(table.columns, pl.DataFrame(rows.pl()).with_row_index("line", 1), [])


def _csv_cells(database: duckdb.DuckDBPyConnection, path: Path, text: str, bounds: Bounds) -> Cells:
    if text.startswith("PK\x03\x04"):
        raise ValueError("it is a workbook or a zip archive, not text")
    text = text.replace("\ufeff", "").replace("\r\n", "\n").replace("\r", "\n")
    header = _find_header(text, bounds)
    if not header.names:
        return Cells([], pl.DataFrame(), [])
    if len(header.names) > MAX_COLUMNS:
        raise ValueError(f"it has more columns than the limit of {MAX_COLUMNS:,}")
    # DuckDB skips empty lines but lists short ones. Listed, they keep the numbers of the other rows right.
    body = text.split("\n", header.line)[-1] if text.count("\n") >= header.line else ""
    body = f"\n{body}".replace("\n\n", "\n \n").replace("\n\n", "\n \n")[1:]
    path.write_bytes(body.encode(errors="surrogateescape"))
    del text, body
    rows = database.sql(
        """FROM read_csv($path, auto_detect = false, header = false, delim = $separator, quote = '"', escape = '"',
        columns = $columns, store_rejects = true, max_line_size = $longest, buffer_size = $longest * 2)""",
        params={
            "path": str(path),
            "separator": header.separator,
            "columns": {f"c{index}": "VARCHAR" for index in range(len(header.names))},
            "longest": MAX_RECORD,
        },
    ).pl()
    rejects = database.sql(
        "SELECT line + ?, trim(min(csv_line), ? || chr(10)), min(error_type)::VARCHAR FROM reject_errors GROUP BY line "
        "ORDER BY line",
        params=[header.line, " \t"],
    ).fetchall()
    for line, raw, why in rejects:
        if why == "UNQUOTED VALUE" and "\n" in raw:  # Quarantining it would count many lost rows as one.
            raise ValueError(f"a quote on line {line} is not closed, so the rows after it cannot be told apart")
    lines = pl.int_range(rows.height + len(rejects), eager=True) + header.line + 1
    lines = lines.filter(~lines.is_in([line for line, _, _ in rejects])).head(rows.height)
    faults = [(line, raw, _REASONS.get(why, why.lower())) for line, raw, why in rejects if raw.strip(header.separator)]
    return Cells(header.names, pl.DataFrame(rows).insert_column(0, lines.alias("line")), faults)


def _find_header(text: str, bounds: Bounds) -> Header:
    """Of the first lines, the one that names most of what we read. Titles and notes may stand above it."""

    def merit(header: Header) -> tuple[int, int]:
        known = match_columns(header.names, bounds.declared, bounds.columns) | guess_mapping(OTHER_NAMES, header.names)
        return len(known), len(header.names)

    candidates = []
    for number, line in enumerate(text[: 1 << 17].split("\n")[:_HEADER_WITHIN_LINES], 1):
        for separator in _SEPARATORS:
            cells = next(csv.reader([line.rstrip(separator + " ")], delimiter=separator, skipinitialspace=True))
            names = [name.encode(errors="replace").decode().strip() for name in cells]
            candidates.append(Header(number, separator, names))
    return max(candidates, key=merit)
