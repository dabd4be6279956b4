"""Internal. What the harness knows about a workspace's lessons, cached until one of its files changes."""

import json
import os
import time
import zlib
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from lesson_pipeline import __version__
from lesson_pipeline.atomic import replace_file
from lesson_pipeline.catalog.ids import LessonIds
from lesson_pipeline.harness.literals import Requirements
from lesson_pipeline.harness.storage import Row
from lesson_pipeline.harness.workspace import INDEX_CACHE

CACHE_FORMAT = 1
# File times advance in ticks, so a file that changed this recently could change again and keep its stamp.
SETTLE_NANOSECONDS = 20_000_000


class Lesson(NamedTuple):
    """An active lesson, prepared for matching."""

    id: str
    path: str
    title: str | None
    body: str
    categories: list[str]
    keywords: list[str]
    patterns: dict[str, Requirements]
    words: str
    """What BM25 scores, separated by spaces."""


class Index(NamedTuple):
    workspace: Path
    ids: LessonIds
    lessons: list[Lesson]
    lesson_problems: list[str]
    policy: dict[str, list[str]]
    """The lesson ids in each class of the manifest."""
    policy_problem: str | None


def load_index(workspace: Path) -> Index:
    """From the cache if that is whole and current, else from the files. The cache never affects the result."""
    contents = _read_cache(workspace)
    if contents is None:
        from lesson_pipeline.harness.indexing import read_workspace  # Imports PyYAML, too slow for every call.

        started = time.time_ns()
        contents = read_workspace(workspace)
        if all(abs(started - found[0]) > SETTLE_NANOSECONDS for found in contents["stamps"].values() if found):
            _write_cache(workspace, contents)
    return Index(
        workspace=workspace,
        ids=LessonIds(contents["ids"], contents["folders"]),
        lessons=[Lesson(*fields) for fields in contents["lessons"]],
        lesson_problems=contents["lesson_problems"],
        policy=contents["policy"],
        policy_problem=contents["policy_problem"],
    )


def stamp(path: str) -> list[int] | None:
    """Differs after any change to a file, or to a folder's list of files. Starts with the time of that change."""
    for follow_symlinks in (True, False):  # A dangling link is not the same as no file.
        with suppress(OSError, ValueError):
            status = os.stat(path, follow_symlinks=follow_symlinks)
            return [status.st_ctime_ns, status.st_mtime_ns, status.st_size, status.st_ino]
    return None


def _read_cache(workspace: Path) -> Row | None:
    try:
        header, _, body = (workspace / INDEX_CACHE).read_bytes().partition(b"\n")
    except OSError:
        return None
    if header != _header(workspace, body):
        return None
    contents: Row = json.loads(body)
    return contents if all(stamp(path) == before for path, before in contents["stamps"].items()) else None


def _write_cache(workspace: Path, contents: Row) -> None:
    body = json.dumps(contents, separators=(",", ":")).encode()
    with suppress(OSError):
        replace_file(workspace / INDEX_CACHE, _header(workspace, body) + b"\n" + body)


def _header(workspace: Path, body: bytes) -> bytes:
    """Tells a damaged cache, another version's, and one that was copied along with its workspace."""
    return json.dumps([CACHE_FORMAT, __version__, str(workspace), zlib.crc32(body)]).encode()
