"""The kinds of log, and how the text of one record becomes a row of its table."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import msgspec

from lesson_pipeline.weekly.ingest.columns import (
    find_nested,
    keys_in_other_use,
    metrics_at_top_level,
    plain_name,
    telling_traces_apart,
)
from lesson_pipeline.weekly.ingest.gptme_transcripts import Message, parse_message
from lesson_pipeline.weekly.ingest.hook_logs import Dropout, Injection, parse_dropout, parse_injection
from lesson_pipeline.weekly.ingest.outcome_rows import Outcome, parse_outcome
from lesson_pipeline.weekly.ingest.session_records import Record, parse_record
from lesson_pipeline.weekly.ingest.values import (
    DECLARED_KEY,
    OTHER_CELLS_KEY,
    BadRowError,
    Parsed,
    ParseOptions,
    with_labels,
)
from lesson_pipeline.weekly.tables.declaration import Table
from lesson_pipeline.weekly.tables.stored import RAW_DROPOUT, RAW_INJECTIONS, RAW_OUTCOMES, RAW_RECORDS, RAW_TRANSCRIPTS

MAX_DEPTH = 100

_SURROGATE = re.compile("[\ud800-\udfff]")
_decode_object = msgspec.json.Decoder(dict[str, Any]).decode


@dataclass(frozen=True)
class Log:
    """One kind of log."""

    title: str
    table: Table
    decode: Callable[[bytes], Any]
    parse: Callable[[Any, int, ParseOptions], Parsed]


_Outcome, _Record = with_labels(Outcome, RAW_OUTCOMES), with_labels(Record, RAW_RECORDS)
_Dropout = with_labels(Dropout, RAW_DROPOUT)
LOGS = {
    "outcomes": Log("outcome rows", RAW_OUTCOMES, msgspec.json.Decoder(_Outcome).decode, parse_outcome),
    "pair_log": Log("pair log", RAW_OUTCOMES, msgspec.json.Decoder(_Outcome).decode, parse_outcome),
    "records": Log("session records", RAW_RECORDS, msgspec.json.Decoder(_Record).decode, parse_record),
    "dropout": Log("dropout log", RAW_DROPOUT, msgspec.json.Decoder(_Dropout).decode, parse_dropout),
    "injections": Log("injection log", RAW_INJECTIONS, msgspec.json.Decoder(Injection).decode, parse_injection),
    "transcripts": Log("transcripts", RAW_TRANSCRIPTS, msgspec.json.Decoder(Message).decode, parse_message),
}
GRADED_LOGS = {"outcomes": _Outcome, "pair_log": _Outcome, "records": _Record}
"""The logs that hold rewards and grades. Only their reading depends on the settings."""


def decoder_for(log: str, parsing: ParseOptions) -> Callable[[bytes], Any]:
    """Decodes a record, with the keys that the settings map and the metrics that they declare."""
    columns = parsing.columns if log == "outcomes" else {}
    if log not in GRADED_LOGS or not (columns or parsing.declared):
        return LOGS[log].decode
    metrics = metrics_at_top_level(parsing.declared, columns)
    paths = {ours: theirs for ours, theirs in columns.items() if "." in theirs}
    unread = dict.fromkeys(keys_in_other_use(parsing.declared, columns))

    def decode(data: bytes) -> Any:
        keys = _decode_object(data)
        plain = {plain_name(key): value for key, value in keys.items()}
        mapped = {ours: plain[plain_name(theirs)] for ours, theirs in columns.items() if plain_name(theirs) in plain}
        mapped |= {ours: value for ours, path in paths.items() if (value := find_nested(keys, path)) is not None}
        if "reward" in mapped:
            mapped.setdefault("base_reward", None)  # It would go before the reward that the settings name.
        declared = {metric: mapped.get(metric, plain.get(plain_name(metric))) for metric in metrics}
        if parsing.adds_rows_up and log != "records":
            others = {key: keys[key] for key in telling_traces_apart(keys, parsing.declared, columns)}
            mapped[OTHER_CELLS_KEY] = json.dumps(others, sort_keys=True)
        return msgspec.convert(keys | mapped | unread | {DECLARED_KEY: declared}, GRADED_LOGS[log])

    return decode


def respell(text: str) -> bytes:
    """A record as the fast decoder takes it, which refuses NaN, ids written as numbers and half a surrogate pair."""
    too_deep = BadRowError(f"nested deeper than the limit of {MAX_DEPTH}")
    try:
        text.encode()
        # Numbers stay text until their field reads them, so that the id 5e74 keeps its spelling.
        value = json.loads(text, parse_float=str, parse_int=str, parse_constant=_constant)
    except UnicodeEncodeError as error:
        raise BadRowError(f"not valid UTF-8 at character {error.start + 1}") from None
    except RecursionError:
        raise too_deep from None
    except json.JSONDecodeError as error:
        if error.pos >= len(text) or error.msg.startswith("Unterminated"):
            raise BadRowError("not valid JSON: the record is cut off") from None
        raise BadRowError(f"not valid JSON at column {error.colno}: {error.msg}") from None
    level = [value]
    for _ in range(MAX_DEPTH):
        inner = (item for outer in level for item in (outer.values() if isinstance(outer, dict) else outer))
        if not (level := [item for item in inner if isinstance(item, dict | list)]):
            return _SURROGATE.sub("\ufffd", json.dumps(value, ensure_ascii=False)).encode()
    raise too_deep


def _constant(name: str) -> str | None:
    return None if name == "NaN" else name
