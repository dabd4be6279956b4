"""Splitting the text of a CSV or TSV file into cells, and refusing one whose rows cannot be told apart."""

import csv
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import duckdb
import polars as pl

from lesson_pipeline.weekly.ingest.cells import Cells
from lesson_pipeline.weekly.ingest.columns import OTHER_NAMES, guess_mapping, match_columns, plain_name
from lesson_pipeline.weekly.ingest.framing import MAX_RECORD
from lesson_pipeline.weekly.ingest.values import ParseOptions

MAX_COLUMNS = 5000
_HEADER_WITHIN_LINES = 50
_SEPARATORS = ",;\t|"
_LIKE_A_TIME = re.compile(r"\d[-/.:]\d|\d{4}")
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


def split_csv(
    database: duckdb.DuckDBPyConnection, path: Path, text: str, parsing: ParseOptions, *, is_whole: bool
) -> Cells:
    """The cells below the header. `path` is a scratch file. Raises `ValueError` with the cause."""
    if text.startswith("PK\x03\x04"):
        raise ValueError("it is a workbook or a zip archive, not text")
    text = text.replace("\ufeff", "").replace("\r\n", "\n").replace("\r", "\n")
    header = _find_header(text, parsing)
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
        if is_whole and why == "UNQUOTED VALUE" and "\n" in raw:  # In quarantine, many lost rows would count as one.
            raise ValueError(f"a quote on line {line} is not closed, so the rows after it cannot be told apart")
    lines = pl.int_range(rows.height + len(rejects), eager=True) + header.line + 1
    lines = lines.filter(~lines.is_in([line for line, _, _ in rejects])).head(rows.height)
    faults = [(line, raw, _REASONS.get(why, why.lower())) for line, raw, why in rejects if raw.strip(header.separator)]
    frame = pl.DataFrame(rows).insert_column(0, lines.alias("line"))
    cells = Cells(header.names, frame, faults, suggests_decimal_comma=header.separator == ";")
    _refuse_mixed_rows(cells, header, parsing)
    return cells


def _refuse_mixed_rows(cells: Cells, header: Header, parsing: ParseOptions) -> None:
    """Quarantining such a row would not do: it hides other rows, or changes what their cells mean."""
    time_column = match_columns(header.names, parsing.declared, parsing.columns).get("timestamp")
    if time_column is None:
        return
    at, every_cell = header.names.index(time_column), pl.exclude("line")
    has_lines = every_cell.str.contains("\n", literal=True)
    is_odd = pl.any_horizontal(has_lines) | ~pl.col(f"c{at}").fill_null("").str.contains(r"\d")
    # Only in a cell of several lines may a separator stand between what were meant as cells.
    parts = (
        pl.when(has_lines).then(every_cell).otherwise(every_cell.str.replace_all(header.separator, " ", literal=True))
    )
    odd = cells.rows.filter(is_odd).select("line", pl.concat_str(parts.fill_null(""), separator=header.separator))
    own_names = _plain_names(header.names)
    for line, text in sorted([*odd.iter_rows(), *((line, text) for line, text, _ in cells.rejects)]):
        first, *others = (part.split(header.separator) for part in text.split("\n"))
        if sum(len(row) == len(header.names) and bool(_LIKE_A_TIME.search(row[at])) for row in (first, *others)) > 1:
            raise ValueError(f"a quote on line {line} is not closed on that line, so it takes in the rows after it")
        names = [] if others else _plain_names(re.split(f"[{_SEPARATORS}]", text))
        if names != own_names and _shares_names(names, own_names):
            raise ValueError(
                f"line {line} is another row of column names, which differs from the one on line {header.line}. "
                "Exports that are joined must have the same columns in the same order"
            )


def _shares_names(names: list[str], others: list[str]) -> bool:
    return len(set(names) & set(others)) > 1


def _plain_names(cells: Iterable[str]) -> list[str]:
    return [name for cell in cells if (name := plain_name(cell.strip(' "')))]


def _find_header(text: str, parsing: ParseOptions) -> Header:
    """Of the first lines, the one that names most of what we read. Titles and notes may stand above it."""

    def merit(header: Header) -> tuple[int, int]:
        known = match_columns(header.names, parsing.declared, parsing.columns) | guess_mapping(
            OTHER_NAMES, header.names
        )
        return len(known), len(header.names)

    candidates = []
    for number, line in enumerate(text[: 1 << 17].split("\n")[:_HEADER_WITHIN_LINES], 1):
        for separator in _SEPARATORS:
            cells = next(csv.reader([line.rstrip(separator + " ")], delimiter=separator, skipinitialspace=True))
            names = [name.encode(errors="replace").decode().strip() for name in cells]
            candidates.append(Header(number, separator, names))
    best = max(candidates, key=merit)
    # A line above it with its names is the header of another export, whose rows must not pass for notes.
    alike = (header for header in candidates if _shares_names(_plain_names(header.names), _plain_names(best.names)))
    return next((header for header in alike if header.line < best.line), best)
