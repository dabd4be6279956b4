"""gptme transcripts, which show what was injected but never a coin."""

import re
from contextlib import suppress
from typing import Any

from msgspec import Struct

from lesson_pipeline.weekly.ingest.values import BadRowError, Parsed, ParseOptions, row_type
from lesson_pipeline.weekly.tables.stored import RAW_TRANSCRIPT_LESSONS, RAW_TRANSCRIPTS

CONVERSATION = r"(^|[/\\])(conversation\.jsonl(\.gz)?)?$"
"""What to take off a `trajectory_path` to be left with the transcript's folder."""
_LESSON_PATH = re.compile(r"^\*Path: (\S.*)\*[ \r]*$", re.MULTILINE)
_Row, _LessonRow = row_type(RAW_TRANSCRIPTS), row_type(RAW_TRANSCRIPT_LESSONS)


class Message(Struct, gc=False):
    """One message of a conversation."""

    role: str
    content: Any = None
    timestamp: Any = None


def parse_message(row: Message, row_id: int, parsing: ParseOptions) -> Parsed:
    """The message's time and the lessons that it injects. Output that quotes an injection does not start as one."""
    injects = row.role == "system" and isinstance(row.content, str) and row.content.startswith("# Relevant Lessons")
    ts = None
    with suppress(BadRowError):  # The time only tells apart records that share a transcript.
        ts = parsing.time(str(row.timestamp), "timestamp")
    paths = _LESSON_PATH.findall(row.content) if injects else ()
    return Parsed(_Row(ts=ts), [_LessonRow(row_id=row_id, path=path) for path in paths])
