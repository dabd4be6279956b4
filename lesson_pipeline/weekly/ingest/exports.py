"""CSV, TSV and Parquet files. DuckDB splits them into cells, and each row is then parsed as an outcome row."""

import csv
import json
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import duckdb
import polars as pl

from lesson_pipeline.core.connection import connect
from lesson_pipeline.core.errors import PipelineError
from lesson_pipeline.core.text import decode
from lesson_pipeline.weekly.ingest.cells import Cells, as_records
from lesson_pipeline.weekly.ingest.chunks import DAMAGE, read_unzipped
from lesson_pipeline.weekly.ingest.columns import find_nested, match_columns, plain_name
from lesson_pipeline.weekly.ingest.csv_text import split_csv
from lesson_pipeline.weekly.ingest.discovery import LogFile
from lesson_pipeline.weekly.ingest.rows import FileSink
from lesson_pipeline.weekly.ingest.values import ParseOptions

MAX_TEXT = 1 << 30


def read_table(
    file: LogFile, opened: BinaryIO, size: int, sink: FileSink, parsing: ParseOptions, limit: int | None = None
) -> None:
    """Hand every row to the sink; or with a `limit`, the first few."""
    cells = read_cells(file, opened, size, parsing, limit)
    found = match_columns(cells.names, parsing.declared, parsing.columns)
    plain = [plain_name(name) for name in cells.names]
    if repeated := [name for name in found.values() if plain.count(plain_name(name)) > 1]:
        raise PipelineError(f"{file.path} has two columns named {repeated[0]}. Rename or remove one.")
    for line, text, reason in cells.rejects:
        sink.reject(line, text, reason)
    if cells.rows.height:
        records = as_records(cells, found, file, parsing)
        del cells
        sink.load_table(*records)


def read_cells(file: LogFile, opened: BinaryIO, size: int, parsing: ParseOptions, limit: int | None = None) -> Cells:
    """The table's cells; or with a `limit`, its first few."""
    with tempfile.TemporaryDirectory() as folder, connect(Path(folder, "scratch.duckdb")) as database:
        copy = Path(folder, "table")  # Also because DuckDB takes `*` and `[` in a name for a pattern.
        try:
            opened.seek(0)
            if opened.read(4) == b"PAR1" or ".parquet" in Path(file.file).name.lower():
                copy.symlink_to(Path(file.path).absolute())
                return _with_nested(_parquet_cells(database, copy, limit), parsing)
            errors = "replace" if limit else "surrogateescape"  # A sample may end inside a character.
            text = decode(b"".join(_within_limit(read_unzipped(opened, size), limit)), errors)
            return _with_nested(split_csv(database, copy, text, parsing, is_whole=not limit), parsing)
        except (duckdb.Error, csv.Error, ValueError, *DAMAGE) as error:
            cause = str(error).replace(str(copy), file.file).splitlines()[0]
            raise PipelineError(
                f"Cannot read the table {file.path}: {cause}. Correct it, or export it again."
            ) from error


def _within_limit(chunks: Iterator[bytes], limit: int | None) -> Iterator[bytes]:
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
    typed = [name for name, kind in zip(table.columns, table.types, strict=True) if kind.id not in ("varchar", "enum")]
    return Cells(table.columns, pl.DataFrame(rows.pl()).with_row_index("line", 1), [], typed)


def _with_nested(cells: Cells, parsing: ParseOptions) -> Cells:
    """With a column for each dotted path in the settings that leads into cells that hold JSON."""
    for path in dict.fromkeys(parsing.columns.values()):
        holders = [name for name in cells.names if plain_name(path).startswith(f"{plain_name(name)}.")]
        if holders and plain_name(path) not in map(plain_name, cells.names):
            holder = max(holders, key=len)
            values = [find_nested({holder: cell}, path) for cell in cells.rows[f"c{cells.names.index(holder)}"]]
            texts = [value if value is None or isinstance(value, str) else json.dumps(value) for value in values]
            if any(text is not None for text in texts):
                rows = cells.rows.with_columns(pl.Series(f"nested{len(cells.names)}", texts, pl.String))
                cells = cells._replace(names=[*cells.names, path], rows=rows, typed=[*cells.typed, path])
    return cells
