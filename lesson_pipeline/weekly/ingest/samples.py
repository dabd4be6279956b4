"""A look at the head of a file, without parsing all of it."""

import json
from contextlib import suppress
from datetime import UTC, date, datetime
from itertools import groupby, islice
from pathlib import Path
from typing import NamedTuple

from lesson_pipeline.core.errors import PipelineError
from lesson_pipeline.settings.declarations import Inputs
from lesson_pipeline.weekly.ingest.chunks import read_text
from lesson_pipeline.weekly.ingest.columns import OTHER_NAMES, find_nested, match_columns, plain_name
from lesson_pipeline.weekly.ingest.discovery import LogFile, find_logs, is_table
from lesson_pipeline.weekly.ingest.exports import read_cells, read_table
from lesson_pipeline.weekly.ingest.framing import Framer, Place
from lesson_pipeline.weekly.ingest.rows import FileSink, Rows
from lesson_pipeline.weekly.ingest.values import ParseOptions

_HEAD_BYTES = 256 << 10
_HEAD_ROWS = 500
_FILES_PER_LOG = 20
_HOOK_REMARKS = ("harness_version", "unreadable_lines", "grader_error")
"""`lesson-hook` writes these for people to read, so nobody need map them."""


def guess_first_day(source: Path, inputs: Inputs, now: datetime) -> date:
    """The earliest time in the heads of a few files of each log, else today."""
    anything = (-1e300, 1e300)
    rows, parsing = (
        Rows(),
        ParseOptions(now.timestamp(), anything, anything, {}, inputs.columns, inputs.date_order, "."),
    )
    for _, files in groupby(find_logs(source, inputs).files, key=lambda file: file.log):
        for file in islice(files, _FILES_PER_LOG):
            sink = FileSink(rows, file, 0, parsing, {})
            with suppress(OSError, PipelineError), open(file.path, "rb") as opened:  # The run will say what is wrong.
                if is_table(file.file):
                    read_table(file, opened, file.size, sink, parsing, _HEAD_ROWS)
                else:
                    Framer(islice(read_text(opened, _HEAD_BYTES), 1), sink, Place()).run()
    times = [ts for frame in rows.frames().values() if "ts" in frame.columns for ts in frame["ts"].drop_nulls()]
    return datetime.fromtimestamp(min(times, default=now.timestamp()), UTC).date()


class Comparison(NamedTuple):
    """How a file's keys differ from ours."""

    missing: list[str]
    """Ours that an analysis needs."""
    unused: list[str]
    not_found: list[str]
    """Theirs that the settings map."""


def compare_keys(file: LogFile, parsing: ParseOptions) -> Comparison:
    """By the head of a file of outcome rows."""
    keys = _Keys([theirs for theirs in parsing.columns.values() if "." in theirs])
    with suppress(OSError), open(file.path, "rb") as opened:
        if is_table(file.file):
            keys.names = dict.fromkeys(read_cells(file, opened, file.size, parsing, _HEAD_ROWS).names)
        else:
            Framer(islice(read_text(opened, _HEAD_BYTES), 1), keys, Place()).run()
    if not keys.names:
        return Comparison([], [], [])
    found = match_columns(keys.names, parsing.declared, parsing.columns)
    if not is_table(file.file):  # In JSON, our own keys count only as we spell them.
        mapped = {plain_name(theirs) for theirs in parsing.columns.values()}
        metrics = {key for key, name in found.items() if key.startswith("grades.") and "." not in name}
        found = {key: name for key, name in found.items() if key in (name, *metrics) or plain_name(name) in mapped}
    missing = [key for key in OTHER_NAMES if key not in found and not (key == "reward" and "base_reward" in found)]
    used = {*found.values(), *_HOOK_REMARKS, *(name.partition(".")[0] for name in found.values())}
    unused = [name for name in keys.names if name and name not in used]
    theirs = {"", *map(plain_name, keys.names)}
    return Comparison(missing, unused, [name for name in parsing.columns.values() if plain_name(name) not in theirs])


class _Keys:
    """Collects the keys of the records that it is handed, and those of some dotted `paths` that lead somewhere."""

    def __init__(self, paths: list[str]) -> None:
        self._paths = paths
        self.names: dict[str, None] = {}

    def load_quickly(self, line: int, text: str) -> bool:
        return False

    def load(self, line: int, text: str) -> None:
        with suppress(ValueError, RecursionError):
            self.names |= dict.fromkeys(key.encode(errors="replace").decode() for key in json.loads(text))
            self.names |= dict.fromkeys(path for path in self._paths if find_nested(text, path) is not None)

    def reject(self, line: int, text: str, reason: str) -> None:
        """A line that is no record has no keys."""
