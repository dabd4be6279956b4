"""Times, scores and names as logs spell them, and the rows that they are parsed into."""

import json
import math
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache
from typing import Annotated, Any, NoReturn

from msgspec import Meta, Struct, defstruct

from lesson_pipeline.core.metrics import REWARD, USUAL_AMOUNTS, Metric
from lesson_pipeline.weekly.tables.declaration import Table
from lesson_pipeline.weekly.tables.keys import LABELS
from lesson_pipeline.weekly.weeks import DAY

Number = float | str | None
Share = Annotated[float, Meta(ge=0, le=1)] | str | None
"""The decoder checks a number. One that it refuses comes back as text, for `share` to say what is wrong."""
Score = float | bool | str | list[Any] | None

NO_VALUE = frozenset({"", "-", "n/a", "#n/a", "na", "<na>", "nan", "null", "none", "\\n"})
"""How exports spell a missing value, in lower case."""
KNOWN_GRADES = ("productivity", "alignment", "harm")
"""Scores on `inputs.grade_scale` by their very names."""
MAX_AMOUNT = 1e30
DECLARED_KEY = "lesson-pipeline:declared"
"""Under this key a reader hands a parser the metrics that it found in top-level keys or columns."""
OTHER_CELLS_KEY = "lesson-pipeline:other"
"""And under this one, where rows are added up, the text of the cells that tell traces apart."""

EARLIEST = datetime(2020, 1, 1, tzinfo=UTC).timestamp()
_MILLISECONDS_FROM = 1e11
_TRUTH = {"true": True, "false": False}
_FLAGS = _TRUTH | {"yes": True, "no": False, "t": True, "f": False, "1": True, "0": False, "1.0": True, "0.0": False}


class BadRowError(ValueError):
    """A row that goes to quarantine. The reason is published, so it quotes no text, which could be a secret."""


class FutureTimeError(BadRowError):
    """A reason that may not hold at a later run."""


class Parsed(Struct, gc=False):
    """One record as rows of the raw tables. The caller fills in where it came from."""

    row: Any
    lessons: Sequence[Any]
    grades: Sequence[Any] = ()


@cache
def row_type(table: Table) -> Callable[..., Any]:
    """Makes a row of `table` from named values. Those left out are null.

    The row's `LABELS` are not given one by one, but taken from `logged`, a record made `with_labels`.
    """
    names = [name for name in table.columns if name not in LABELS]
    names += ["logged"] if len(names) < len(table.columns) else []
    return defstruct(table.name, [(name, Any, None) for name in names], kw_only=True, gc=False)


def with_labels(record: type[Struct], table: Table) -> type[Struct]:
    """The type of record, with a field for each of the table's `LABELS`."""
    fields = [(name, Any, None) for name in LABELS if name in table.columns]
    return defstruct(record.__name__, fields, bases=(record,), gc=False)


@dataclass(frozen=True)
class ParseOptions:
    """How a run reads values, and which it accepts."""

    now: float
    reward_scale: tuple[float, float] = (0.0, 1.0)
    grade_scale: tuple[float, float] = (0.0, 1.0)
    declared: dict[str, Metric] = field(default_factory=dict)
    columns: dict[str, str] = field(default_factory=dict)
    date_order: str | None = None
    decimal_mark: str | None = None
    adds_rows_up: bool = False
    """Some metric is the sum of a session's rows."""

    def time(self, value: Number, key: str) -> float:
        """Epoch seconds, from ISO 8601 text or epoch seconds or milliseconds."""
        if type(value) is float and EARLIEST <= value <= self.now:
            return value
        if value is None or value == "":
            raise BadRowError(f"`{key}` is missing")
        seconds = _read_time(value, key) if isinstance(value, str) else value
        while _MILLISECONDS_FROM <= seconds < _MILLISECONDS_FROM * 1e9:  # Or microseconds, or nanoseconds.
            seconds /= 1000
        if not seconds >= EARLIEST:
            raise BadRowError(f"`{key}` {value} is before 2020")
        if seconds > self.now + DAY:
            raise FutureTimeError(f"`{key}` {value} is more than a day ahead of the clock")
        return seconds

    def reward(self, value: Score, key: str) -> float | None:
        """A reward on the configured scale, or None if it is missing."""
        scale = self.reward_scale
        if type(value) is float and scale[0] <= value <= scale[1]:
            return value
        return _within(_score(value, key, scale), key, scale, "; if that is your scale, set inputs.reward_scale")

    def grades(self, values: dict[str, Any], row_id: int, make: Callable[..., Any], *, strict: bool) -> list[Any]:
        """A row for each grade that has a value. Unless `strict`, an undeclared one that is no number is no grade."""
        rows = []
        for key, logged in values.items():
            metric = key.strip().lower()
            known = self.declared.get(metric) or USUAL_AMOUNTS.get(metric)
            scale = self.grade_scale if known is None else known.scale if known.kind == "score" else None
            is_checked = metric in self.declared or metric in KNOWN_GRADES
            try:
                value = _score(logged, key, scale)
            except BadRowError:
                if is_checked or strict:
                    raise
                continue
            # An undeclared grade is stored even off its scale. Dropping its high values alone would bias it.
            if value is None:
                continue
            low, high = scale or (None, None)
            if is_checked and not (low or 0) <= value <= (MAX_AMOUNT if high is None else high):
                setting = f"metrics.{metric}.scale" if known else "inputs.grade_scale"
                _within(value, key, scale or (0, MAX_AMOUNT), f"; if that is your scale, set {setting}" * bool(scale))
            metric = f"grades.{REWARD}" if metric == REWARD else metric
            rows.append(make(row_id=row_id, metric=metric, value=value, low=low, high=high))
        return rows


def share(value: Number, key: str) -> float | None:
    """A number from 0 to 1, or None if it is missing."""
    if value is None or (type(value) is float and 0 <= value <= 1):
        return value
    return _within(_score(value, key, (0, 1)), key, (0, 1), "")


def number(value: Any, key: str) -> float | None:
    """A number, or None for null, NaN, empty text and the likes of `n/a`."""
    try:
        parsed = None if value is None else float(value)
    except (ValueError, TypeError, OverflowError):
        if str(value).strip().lower() in NO_VALUE:
            return None
        raise BadRowError(f"`{key}` is not a number") from None
    return None if parsed is None or math.isnan(parsed) else parsed


def flag(value: object, key: str) -> bool | None:
    """True or false, or None if it is missing."""
    if value is None or type(value) is bool:
        return value
    text = str(value).strip().lower()
    if text not in _FLAGS and text not in NO_VALUE:
        raise BadRowError(f"`{key}` is neither true nor false")
    return _FLAGS.get(text)


def from_json(text: str, otherwise: object = None) -> Any:
    """The JSON that a cell or a string holds, NaN included."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return otherwise


def refuse_empty(key: str) -> NoReturn:
    """An id or a path cannot be empty."""
    raise BadRowError(f"`{key}` is empty")


def label(value: object) -> str | None:
    """An optional id or label. Anything but text or a whole number is some other program's key of the same name."""
    if type(value) is str:
        return value.strip() or None
    return str(value) if type(value) is int else None


def segment(value: object) -> str | None:
    """A label that groups sessions, such as the model `4.5`. An accent is the same however it was typed."""
    return (text := label(str(value) if type(value) is float else value)) and unicodedata.normalize("NFC", text)


def count(value: Any) -> int | None:
    """A number of things, or None for anything else."""
    try:
        return None if value is None or not 0 <= float(value) < 1e15 else round(float(value))
    except (ValueError, TypeError, OverflowError):
        return None


def _score(value: Any, key: str, scale: tuple[float, float] | None) -> float | None:
    """True and false are the ends of the scale. Tracing tools export a score as a list of one."""
    if isinstance(value, str) and value.startswith("["):
        value = from_json(value, value)
    if isinstance(value, list):
        if len(value) > 1:
            raise BadRowError(f"`{key}` is not a number, but a list of several")
        value = value[0] if value else None
    if isinstance(value, str) and not value[-1:].isdigit():
        text = value.strip().lower()
        if text.endswith("%") and scale in (None, (0, 1), (0, 100)):
            percent = number(text[:-1], key)
            return percent if percent is None or scale == (0, 100) else percent / 100
        value = _TRUTH.get(text, value)
    return (scale or (0.0, 1.0))[value] if isinstance(value, bool) else number(value, key)


def _within(value: float | None, key: str, scale: tuple[float, float], advice: str) -> float | None:
    if value is not None and not scale[0] <= value <= scale[1]:
        raise BadRowError(f"`{key}` {value:g} is outside {scale[0]:g} to {scale[1]:g}{advice}")
    return value


def _read_time(value: str, key: str) -> float:
    text = value.strip().upper().removesuffix("UTC").rstrip().replace(" +", "+").replace(" -", "-")
    if text[11:14] == "24:":
        text = f"{text[:11]}23{text[13:]}"
    try:
        if text[4:5] != "-" and "T" not in text:
            return float(text)
        moment = datetime.fromisoformat(text)
        return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    except (ValueError, OverflowError):
        raise BadRowError(f"`{key}` is not a time; write it as 2026-03-05T16:30:00Z or as epoch seconds") from None
