"""From a table's cells, as spreadsheets and warehouses write them, to records with our keys.

`05/03/2026` and `1,234` can each be read in two ways. The rest of the file decides, else a setting; never a guess.
"""

from typing import NamedTuple

import polars as pl

from lesson_pipeline.errors import PipelineError
from lesson_pipeline.ingest.discovery import LogFile
from lesson_pipeline.ingest.outcome_rows import LISTS
from lesson_pipeline.ingest.values import DECLARED_KEY, NO_VALUE, Bounds
from lesson_pipeline.weeks import DAY

_NUMBERS = ("reward", "base_reward", "outcome", "epsilon")
_WITH_POINT = r"^[-+]?([1-9]\d{0,2}(,\d{3})+|\d*)(\.\d*)?([eE][-+]?\d+)?%?$"
_WITH_COMMA = r"^[-+]?([1-9]\d{0,2}(\.\d{3})+|\d*)(,\d*)?([eE][-+]?\d+)?%?$"
_ORNAMENTS = r"[\s$€£'’]"
_PATH = r"[A-Za-z0-9_./:@+~-]+"
_ONLY_PATHS = rf'^(\[("{_PATH}"(, ?"{_PATH}")*)?\]|{_PATH}([,|] ?{_PATH})*)$'
_DATE_AND_TIME = r"^(?<date>.*?\d)(?:[,T ]+(?<time>\d{1,2}:\d\d.*))?$"
_PLAIN_DATES = ("%d.%m.%y", "%d.%m.%Y", "%d %b %y", "%d %b %Y", "%d-%b-%y", "%d-%b-%Y", "%d %B %Y", "%B %d, %Y")
_YEAR_FIRST = ("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d")
_ORDERS = {
    "day-first": ("%d/%m/%y", "%d/%m/%Y", "%d-%m-%y", "%d-%m-%Y"),
    "month-first": ("%m/%d/%y", "%m/%d/%Y", "%m-%d-%y", "%m-%d-%Y"),
}
_DAYS_BEFORE_1970 = 25_569
"""Spreadsheets count days from the end of 1899."""


class Records(NamedTuple):
    """The rows of a table that hold anything."""

    rows: pl.DataFrame
    """Each one's `line`, its `text` as written, and its cells as a JSON `record`."""
    lessons: pl.DataFrame
    """`line`, `list` and `path` of the lists that hold only simple paths. The records have those lists empty."""


def as_records(rows: pl.DataFrame, found: dict[str, str], names: list[str], file: LogFile, bounds: Bounds) -> Records:
    """`found` gives the column of each of our keys."""
    every_cell = pl.exclude("line")
    is_header = pl.all_horizontal(pl.col(f"c{index}").eq_missing(name) for index, name in enumerate(names))
    cells = (
        rows.remove(is_header | pl.all_horizontal(every_cell.str.strip_chars().fill_null("") == ""))
        .select(
            "line",
            pl.concat_str(every_cell.fill_null(""), separator=",").alias("text"),
            *(_filled(column, ours).alias(ours) for ours, column in found.items()),
        )
        .with_columns(pl.lit(None, pl.String).alias(key) for key in ("session_id", "timestamp") if key not in found)
    )
    grades, lists = [key for key in found if key.startswith("grades.")], [key for key in LISTS if key in found]
    cells = cells.with_columns(
        pl.col("session_id").fill_null(""),
        _typed(_times(cells, file, bounds)),
        *map(_typed, _numbers(cells, [key for key in found if key in _NUMBERS] + grades, file, bounds)),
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
        is_simple = cells[key].str.contains(_ONLY_PATHS).fill_null(False)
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
    """An empty cell is an empty list, unless its row only adds a grade to a session that another row describes."""
    says_nothing = pl.all_horizontal(True, *(pl.col(key).is_null() for key in (*keys, *["epsilon"] * has_rate)))
    is_late_grade = says_nothing & (~says_nothing).any().over("session_id")
    return [pl.when(~is_late_grade).then(pl.col(key).fill_null("")).alias(key) for key in keys]


def _numbers(cells: pl.DataFrame, keys: list[str], file: LogFile, bounds: Bounds) -> list[pl.Series]:
    """The columns with decimal points, and without currency signs or separators of thousands."""
    columns = [cells[key] for key in keys]
    if not any(column.str.contains(r"[,\s$€£'’]").any() for column in columns) and bounds.decimal_mark != ",":
        return columns
    bare = [column.str.replace_all(_ORNAMENTS, "") for column in columns]
    fits = [(column.str.contains(_WITH_POINT), column.str.contains(_WITH_COMMA)) for column in bare]
    marks = [{mark for mark, only in ((".", a & ~b), (",", b & ~a)) if only.any()} for a, b in fits]
    numbers = []
    for column, text, (point, comma), own in zip(columns, bare, fits, marks, strict=True):
        shown = {bounds.decimal_mark} if bounds.decimal_mark else own or set().union(*marks)
        unclear = point & comma & text.str.contains("[.,]" if "," in shown else ",")
        if len(shown) != 1 and unclear.any():
            raise _ambiguous(cells, column, unclear, file, "a decimal or a thousands mark", 'decimal_mark = "," or "."')
        reads_comma = comma & (~point | (shown == {","}))
        with_point = text.str.replace_all(".", "", literal=True).str.replace(",", ".", literal=True)
        plain = text.str.replace_all(",", "", literal=True).zip_with(point, column)
        numbers.append(with_point.zip_with(reads_comma, plain))
    return numbers


def _times(cells: pl.DataFrame, file: LogFile, bounds: Bounds) -> pl.Series:
    """The column in ISO 8601 or epoch seconds. A cell in no known form stays, for the parser to refuse."""
    text = cells["timestamp"]
    if text.str.contains(r"^(\d{4}-\d\d-\d\d($|[T ]\d\d:[^M]*$)|\d{10,}(\.\d*)?$)").all():
        return text
    parts = text.str.replace_all(r"\s+", " ").str.extract_groups(_DATE_AND_TIME).struct.unnest()

    def dates(forms: tuple[str, ...]) -> pl.Series:
        parsed = pl.coalesce(pl.col("date").str.to_date(form, strict=False) for form in forms)
        return parts.select(pl.when(parsed.dt.year() >= 1970).then(parsed)).to_series()

    readings = {order: dates(forms) for order, forms in _ORDERS.items()}
    day_first, month_first = readings.values()
    fitting = [order for order, days in readings.items() if days.count() == day_first.fill_null(month_first).count()]
    unclear = (day_first != month_first).fill_null(False)
    if not bounds.date_order and len(fitting) != 1 and unclear.any():
        raise _ambiguous(
            cells, text, unclear, file, "the day or the month first", 'date_order = "day-first" or "month-first"'
        )
    order = bounds.date_order or (fitting[0] if fitting else None)
    day = (readings[order] if order else day_first.fill_null(month_first)).fill_null(dates(_PLAIN_DATES))
    clock = pl.col("time").str.to_uppercase()
    of_twelve = (clock.str.to_time(form, strict=False) for form in ("%I:%M %p", "%I:%M:%S%.f %p"))
    clock = pl.coalesce(pl.coalesce(of_twelve).cast(pl.String), clock.str.replace(r"^(\d):", "0$1:"), pl.lit("00:00"))
    serial = pl.lit(text).str.extract(r"^(\d{5}([.,]\d+)?)$").str.replace(",", ".").cast(pl.Float64)
    return parts.select(
        timestamp=pl.coalesce(
            pl.lit(day.fill_null(dates(_YEAR_FIRST))).cast(pl.String) + "T" + clock,
            ((serial - _DAYS_BEFORE_1970) * DAY).round().cast(pl.String),
            pl.lit(text),
        )
    ).to_series()


def _ambiguous(
    cells: pl.DataFrame, column: pl.Series, unclear: pl.Series, file: LogFile, choice: str, setting: str
) -> PipelineError:
    line, value = cells["line"].filter(unclear)[0], column.filter(unclear)[0]
    return PipelineError(
        f"{file.path}, line {line}: `{column.name}` {value!r} is ambiguous. It can be read with {choice}, and the rest "
        f"of the file does not settle which. Nothing was stored. Under [inputs] in the settings, set {setting}."
    )
