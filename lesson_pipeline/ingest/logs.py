"""The kinds of log, and how the text of one record becomes a row of its table."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import msgspec

from lesson_pipeline.ingest.hook_logs import Dropout, Injection, parse_dropout, parse_injection
from lesson_pipeline.ingest.outcomes import Outcome, parse_outcome
from lesson_pipeline.ingest.records import Record, parse_record
from lesson_pipeline.ingest.transcripts import Message, parse_message
from lesson_pipeline.ingest.values import BadRowError, Bounds, Parsed
from lesson_pipeline.tables.declaration import Table
from lesson_pipeline.tables.stored import RAW_DROPOUT, RAW_INJECTIONS, RAW_OUTCOMES, RAW_RECORDS, RAW_TRANSCRIPTS

_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True)
class Log:
    """One kind of log."""

    title: str
    table: Table
    decoder: msgspec.json.Decoder[Any]
    parse: Callable[[Any, int, Bounds], Parsed]

    def decode_leniently(self, data: bytes) -> Any:
        """The second try, for what the fast decoder refuses: NaN, ids written as numbers, half a surrogate pair."""
        try:
            # Numbers stay text until their field reads them, so that the id 5e74 keeps its spelling.
            value = json.loads(data.decode(), parse_float=str, parse_int=str, parse_constant=_constant)
            text = _SURROGATE.sub("\ufffd", json.dumps(value, ensure_ascii=False))
            return self.decoder.decode(text)
        except UnicodeDecodeError as error:
            raise BadRowError(f"not valid UTF-8 at byte {error.start + 1}") from None
        except json.JSONDecodeError as error:
            raise BadRowError(f"not valid JSON at column {error.colno}: {error.msg}") from None
        except msgspec.ValidationError as error:
            raise BadRowError(f"wrong type or missing key: {error}") from None


def _constant(name: str) -> str | None:
    return None if name == "NaN" else name


LOGS = {
    "outcomes": Log("outcome rows", RAW_OUTCOMES, msgspec.json.Decoder(Outcome), parse_outcome),
    "pair_log": Log("pair log", RAW_OUTCOMES, msgspec.json.Decoder(Outcome), parse_outcome),
    "records": Log("session records", RAW_RECORDS, msgspec.json.Decoder(Record), parse_record),
    "dropout": Log("dropout log", RAW_DROPOUT, msgspec.json.Decoder(Dropout), parse_dropout),
    "injections": Log("injection log", RAW_INJECTIONS, msgspec.json.Decoder(Injection), parse_injection),
    "transcripts": Log("transcripts", RAW_TRANSCRIPTS, msgspec.json.Decoder(Message), parse_message),
}
