"""Saying how many rows, from which file and of which dates."""

import posixpath
import shlex
from datetime import UTC, datetime
from typing import NamedTuple

from lesson_pipeline.core.wording import counted
from lesson_pipeline.weekly.store.database import Database

_MOST_FILES_NAMED = 3


class Span(NamedTuple):
    """Some rows of one file, or of the files in one folder."""

    place: str
    n_files: int
    n_rows: int
    first: float | None
    last: float | None

    def __str__(self) -> str:
        place = self.place if self.n_files == 1 else f"{self.n_files:,} files in {self.place}"
        days = [f"{datetime.fromtimestamp(ts, UTC):%Y-%m-%d}" for ts in (self.first, self.last) if ts is not None]
        return f"{counted(self.n_rows, 'row')} of {place}" + f" ({' to '.join(dict.fromkeys(days))})" * bool(days)


def spans(store: Database, rows: str) -> list[Span]:
    """A span for each file among the `file_id`, `digest` and `ts` of a query; or one for a folder of many."""
    folders: dict[tuple[str, str], list[Span]] = {}
    for log, file, *extent in store.rows(
        f"""SELECT log, file, count(DISTINCT digest), min(ts), max(ts)
        FROM (SELECT file_id, digest, ts FROM ({rows})) JOIN raw_files USING (file_id) GROUP BY ALL ORDER BY ALL"""
    ):
        folder = "." if log == "transcripts" else posixpath.dirname(file) or "."
        folders.setdefault((log, folder), []).append(Span(file, 1, *extent))
    found = []
    for files in folders.values():
        found += files if len(files) <= _MOST_FILES_NAMED else [_together(files)]
    return found


def forget_command(store: Database, *options: object) -> str:
    """The command to paste."""
    return f"`{shlex.join(map(str, ['lesson-pipeline', 'forget', *options, '--out', store.path.parent.parent]))}`"


def _together(files: list[Span]) -> Span:
    times = [ts for span in files for ts in (span.first, span.last) if ts is not None]
    folder = posixpath.dirname(posixpath.commonprefix([span.place for span in files])) or "."
    n_rows = sum(span.n_rows for span in files)
    return Span(folder, len(files), n_rows, min(times, default=None), max(times, default=None))
