"""From a table's cells, as spreadsheets and warehouses write them, to records with our keys.

`05/03/2026` and `1,234` can each be read in several ways. A setting decides, else the rest of the file; never a guess.
"""

from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from lesson_pipeline.core.errors import PipelineError
from lesson_pipeline.weekly.ingest.columns import telling_traces_apart
from lesson_pipeline.weekly.ingest.discovery import LogFile
from lesson_pipeline.weekly.ingest.outcome_rows import LISTS, NO_LIST
from lesson_pipeline.weekly.ingest.values import DECLARED_KEY, EARLIEST, NO_VALUE, OTHER_CELLS_KEY, ParseOptions
from lesson_pipeline.weekly.weeks import DAY

_NUMBERS = ("reward", "base_reward", "outcome", "epsilon", "all_off_rate")
_WITH_POINT = r"^[-+]?([1-9]\d{0,2}(,\d{3})+|\d*)(\.\d*)?([eE][-+]?\d+)?%?$"
_WITH_COMMA = r"^[-+]?([1-9]\d{0,2}(\.\d{3})+|\d*)(,\d*)?([eE][-+]?\d+)?%?$"
_ORNAMENTS = r"[\s$€£'’]"
_PATH = r"[A-Za-z0-9_./:@+~-]+"
_ONLY_PATHS = rf'^(\[("{_PATH}"(, ?"{_PATH}")*)?\]|{_PATH}([,|] ?{_PATH})*)$'
_DATE_AND_TIME = r"^(?<date>.*?\d)(?:[,T ]+(?<time>\d{1,2}:\d\d.*))?$"
_PLAIN_DATES = ("%Y/%m/%d", "%d %b %y", "%d %b %Y", "%d/%b/%y", "%d/%b/%Y", "%d %B %Y", "%B %d, %Y")
_ORDERS = {
    "day-first": ("%d/%m/%y", "%d/%m/%Y"),
    "month-first": ("%m/%d/%y", "%m/%d/%Y"),
    "year-first": ("%y/%m/%d",),
}
"""Dots and hyphens in a date are read as slashes."""
_DAYS_BEFORE_1970 = 25_569
"""Spreadsheets count days from the end of 1899."""


class Cells(NamedTuple):
    """A table as text."""

    names: list[str]
    rows: pl.DataFrame
    """Each one's `line`, then a column for each name: the file's own as `c0`, `c1` and so on, then any nested ones."""
    rejects: list[tuple[int, str, str]]
    """The line, text and fault of the other rows."""
    typed: Sequence[str] = ()
    """The names of columns that were not text in the file, so that no local way of writing numbers applies."""
    suggests_decimal_comma: bool = False


class Records(NamedTuple):
    """The rows of a table that hold anything."""

    rows: pl.DataFrame
    """Each one's `line`, its `text` as written, and its cells as a JSON `record`."""
    lessons: pl.DataFrame
    """`line`, `list` and `path` of the lists that hold only simple paths. The records have those lists empty."""


def as_records(table: Cells, found: dict[str, str], file: LogFile, parsing: ParseOptions) -> Records:
    """`found` gives the column of each of our keys."""
    rows, every_cell = table.rows, pl.col(r"^c\d+$")
    columns = dict(zip(rows.columns[1:], table.names, strict=True))
    is_header = pl.all_horizontal(pl.col(own).eq_missing(columns[own]) for own in rows.select(every_cell).columns)
    ids = telling_traces_apart(table.names, parsing.declared, parsing.columns)
    others = [pl.col(own).fill_null("") for own, name in columns.items() if name in ids]
    other_cells = (
        [pl.concat_str(others, separator=",").alias(OTHER_CELLS_KEY)] if parsing.adds_rows_up and others else []
    )
    cells = (
        rows.remove(is_header | pl.all_horizontal(every_cell.str.strip_chars().fill_null("") == ""))
        .select(
            "line",
            pl.concat_str(every_cell.fill_null(""), separator=",").alias("text"),
            *other_cells,
            *(_filled(rows.columns[1 + table.names.index(name)], ours).alias(ours) for ours, name in found.items()),
        )
        .with_columns(pl.lit(None, pl.String).alias(key) for key in ("session_id", "timestamp") if key not in found)
    )
    grades, lists = [key for key in found if key.startswith("grades.")], [key for key in LISTS if key in found]
    numbers = [key for key in found if key in _NUMBERS] + grades
    written = [key for key in numbers if found[key] not in table.typed]
    cells = cells.with_columns(_numbers(cells, written, file, parsing, doubts_point=table.suggests_decimal_comma))
    cells = cells.with_columns(
        pl.col("session_id").fill_null(""),
        _typed(_times(cells, file, parsing)),
        *(_typed(cells[key]) for key in numbers),
        *_lists(lists, has_rate="epsilon" in found),
    )
    cells, lessons = _take_out_paths(cells, lists)
    record = [pl.col(key) for key in cells.columns if key not in ("line", "text", *grades)]
    if grades:
        record.append(pl.struct(pl.col(key).alias(key.removeprefix("grades.")) for key in grades).alias(DECLARED_KEY))
    return Records(cells.select("line", "text", record=pl.struct(record).struct.json_encode().cast(pl.Binary)), lessons)


def _take_out_paths(cells: pl.DataFrame, lists: list[str]) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Most of a table is lesson paths. Splitting them a column at a time takes a third off the time to read it."""
    lessons = [pl.DataFrame(schema={"line": cells.schema["line"], "list": pl.String, "path": pl.String})]
    for key in lists:
        is_simple = (cells[key].str.contains(_ONLY_PATHS) & ~cells[key].str.contains(NO_LIST)).fill_null(False)
        paths = cells.select("line", list=pl.lit(key), path=pl.col(key)).filter(is_simple)
        bare = pl.col("path").str.replace_many(["[", "]", '"', " ", "|"], ["", "", "", "", ","])
        lessons.append(paths.with_columns(bare.str.split(",")).explode("path").filter(pl.col("path") != ""))
        cells = cells.with_columns(pl.when(is_simple).then(pl.lit("")).otherwise(key).alias(key))
    return cells, pl.concat(lessons)


def _filled(column: str, key: str) -> pl.Expr:
    text = pl.col(column).str.strip_chars()
    missing = [spelling for word in NO_VALUE for spelling in (word, word.upper(), word.title())]
    return pl.when(~text.is_in([""] if key == "session_id" else [*missing, "NaN", "NaT"])).then(text)


def _typed(text: pl.Series) -> pl.Series:
    """As numbers if all are, which the parser reads faster."""
    numbers = text.cast(pl.Float64, strict=False)
    return numbers if numbers.is_finite().sum() == text.count() else text


def _lists(keys: list[str], *, has_rate: bool) -> list[pl.Expr]:
    """An empty cell is an empty list, unless its row has no list and no rate: an earlier export may have had them."""
    says_nothing = pl.all_horizontal(True, *(pl.col(key).is_null() for key in (*keys, *["epsilon"] * has_rate)))
    return [pl.when(~says_nothing).then(pl.col(key).fill_null("")).alias(key) for key in keys]


def _numbers(
    cells: pl.DataFrame, keys: list[str], file: LogFile, parsing: ParseOptions, *, doubts_point: bool
) -> list[pl.Series]:
    """The columns with decimal points, and without currency signs or separators of thousands."""
    columns = [cells[key] for key in keys]
    doubts_point |= parsing.decimal_mark == ","
    if not doubts_point and not any(column.str.contains(r"[,\s$€£'’]|\..*\.").any() for column in columns):
        return columns
    bare = [column.str.replace_all(_ORNAMENTS, "") for column in columns]
    fits = [(column.str.contains(_WITH_POINT), column.str.contains(_WITH_COMMA)) for column in bare]
    marks = [{mark for mark, only in ((".", a & ~b), (",", b & ~a)) if only.any()} for a, b in fits]
    numbers = []
    for column, text, (point, comma), own in zip(columns, bare, fits, marks, strict=True):
        shown = {parsing.decimal_mark} if parsing.decimal_mark else own or set().union(*marks)
        unclear = point & comma & text.str.contains("[.,]" if doubts_point or "," in shown else ",")
        if len(shown) != 1 and unclear.any():
            raise _ambiguous(cells, column, unclear, file, "a decimal or a thousands mark", 'decimal_mark = "," or "."')
        reads_comma = comma & (~point | (shown == {","}))
        with_point = text.str.replace_all(".", "", literal=True).str.replace(",", ".", literal=True)
        plain = text.str.replace_all(",", "", literal=True).zip_with(point, column)
        numbers.append(with_point.zip_with(reads_comma, plain))
    return numbers


def _times(cells: pl.DataFrame, file: LogFile, parsing: ParseOptions) -> pl.Series:
    """The column in ISO 8601 or epoch seconds. A cell in no known form stays, for the parser to refuse."""
    text = cells["timestamp"]
    if text.str.contains(r"^(\d{4}-\d\d-\d\d($|[T ]\d\d:[^M]*$)|\d{10,}(\.\d*)?$)").all():
        return text
    parts = text.str.replace_all(r"\s+", " ").str.extract_groups(_DATE_AND_TIME).struct.unnest()

    day, is_unclear = _days(parts["date"], parsing)
    if is_unclear.any():
        setting = 'date_order = "day-first", "month-first" or "year-first"'
        raise _ambiguous(cells, text, is_unclear, file, "the day, the month or the year first", setting)
    clock = pl.col("time").str.to_uppercase()
    of_twelve = (clock.str.to_time(form, strict=False) for form in ("%I:%M %p", "%I:%M:%S%.f %p"))
    clock = pl.coalesce(pl.coalesce(of_twelve).cast(pl.String), clock.str.replace(r"^(\d):", "0$1:"), pl.lit("00:00"))
    serial = pl.lit(text).str.extract(r"^(\d{5}([.,]\d+)?)$").str.replace(",", ".").cast(pl.Float64)
    return parts.select(
        timestamp=pl.coalesce(
            pl.lit(day).cast(pl.String) + "T" + clock,
            ((serial - _DAYS_BEFORE_1970) * DAY).round().cast(pl.String),
            pl.lit(text),
        )
    ).to_series()


def _days(written: pl.Series, parsing: ParseOptions) -> tuple[pl.Series, pl.Series]:
    """The dates, and which of them differ between the orders that fit the whole column."""
    dates = written.str.replace_all(r"[.-]", "/").to_frame("date")

    def read(forms: tuple[str, ...]) -> pl.Expr:
        parsed = pl.coalesce(pl.col("date").str.to_date(form, strict=False) for form in forms)
        return pl.when(parsed.dt.year() >= 1970).then(parsed)

    readings = dates.select(**{order: read(forms) for order, forms in _ORDERS.items()})
    if parsing.date_order:
        orders = [parsing.date_order]
    else:
        is_possible = pl.col("year-first").dt.epoch("s").is_between(EARLIEST, parsing.now + DAY)
        readings = readings.with_columns(pl.when(is_possible).then("year-first"))
        n_dates = readings.select(pl.coalesce(pl.all())).to_series().count()
        orders = [order for order in _ORDERS if readings[order].count() == n_dates] or list(_ORDERS)
        if "day-first" in orders and not written.filter(readings["day-first"].is_not_null()).str.contains("[/-]").any():
            orders = ["day-first"]  # That is how dots are used, wherever they are the custom.
    day, is_unclear = readings.select(
        day=pl.coalesce(orders), is_unclear=(pl.min_horizontal(orders) != pl.max_horizontal(orders)).fill_null(False)
    )
    return day.fill_null(dates.select(read(_PLAIN_DATES)).to_series()), is_unclear


def _ambiguous(
    cells: pl.DataFrame, column: pl.Series, unclear: pl.Series, file: LogFile, choice: str, setting: str
) -> PipelineError:
    line, value = cells["line"].filter(unclear)[0], column.filter(unclear)[0]
    return PipelineError(
        f"{file.path}, line {line}: `{column.name}` {value!r} is ambiguous. It can be read with {choice}, and the rest "
        f"of the file does not settle which. Nothing was stored. Under [inputs] in the settings, set {setting}."
    )
