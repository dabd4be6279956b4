"""A quick guess at when a source's history begins, for the time before any run has read it."""

from datetime import UTC, date, datetime
from itertools import groupby
from pathlib import Path

from lesson_pipeline.config import Inputs
from lesson_pipeline.ingest.discovery import find_logs
from lesson_pipeline.ingest.framing import Framer
from lesson_pipeline.ingest.rows import FileSink, Rows
from lesson_pipeline.ingest.values import Bounds

_HEAD_BYTES = 256 << 10
_FILES_PER_LOG = 20


def guess_first_day(source: Path, inputs: Inputs, now: datetime) -> date:
    """The earliest time in the heads of a few files of each log, else today."""
    rows, bounds = Rows(), Bounds(now.timestamp(), inputs.reward_scale, inputs.grade_scale)
    for log, files in groupby(find_logs(source, inputs), key=lambda file: file.log):
        for file in list(files)[:_FILES_PER_LOG]:
            with open(file.path, "rb") as opened:
                Framer(iter([opened.read(_HEAD_BYTES)]), FileSink(rows, bounds, log, 0, None)).run()
    times = [ts for frame in rows.frames().values() if "ts" in frame.columns for ts in frame["ts"].drop_nulls()]
    return datetime.fromtimestamp(min(times, default=now.timestamp()), UTC).date()
