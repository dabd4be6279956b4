"""Internal. The index, kept until one of its files changes. The cache never affects a result."""

import json
import os
import time
import zlib
from contextlib import ExitStack, suppress
from pathlib import Path

from lesson_pipeline import __version__
from lesson_pipeline.atomic import replace_file
from lesson_pipeline.catalog.ids import LessonIds
from lesson_pipeline.catalog.policy import Policy
from lesson_pipeline.catalog.settings_file import EXTRA_FOLDERS_VARIABLE, SETTING_BY_VARIABLE
from lesson_pipeline.harness.index import Index, Lesson, stamp
from lesson_pipeline.harness.log_files import Row, open_log
from lesson_pipeline.harness.places import INDEX_CACHE, Workspace

CACHE_FORMAT = 3
# File times advance in ticks, so a file that changed this recently could change again and keep its stamp.
SETTLE_NANOSECONDS = 20_000_000
REBUILD_WAIT_SECONDS = 15.0
_VARIABLES = (EXTRA_FOLDERS_VARIABLE, *SETTING_BY_VARIABLE, "CLAUDE_CONFIG_DIR", "HOME")


def load_index(root: Path, *, may_write: bool = True) -> Index:
    """From the cache if that is whole and current, else from the files."""
    contents = _read_cache(root) or (_rebuild(root) if may_write else _build(root))
    return Index(
        workspace=Workspace(root, *contents["settings"]),
        ids=LessonIds(contents["files"], contents["folders"]),
        lessons=[Lesson(*fields) for fields in contents["lessons"]],
        words=contents["words"],
        files=contents["files"],
        inactive=contents["inactive"],
        self_loaded=contents["self_loaded"],
        policy=Policy(*contents["policy"]),
        lesson_problems=contents["lesson_problems"],
        obstacle=contents["obstacle"],
    )


def discard_cache(root: Path) -> None:
    """An earlier release's cache holds the lessons' text, so a stale one is never left lying."""
    with suppress(OSError):
        (root / INDEX_CACHE).unlink()


def _rebuild(root: Path) -> Row:
    """Of parallel calls, one reads the files and the others wait for its cache."""
    with ExitStack() as lock:
        with suppress(OSError):
            lock.enter_context(open_log((root / INDEX_CACHE).with_suffix(".lock"), REBUILD_WAIT_SECONDS))
        if contents := _read_cache(root):
            return contents
        discard_cache(root)
        started = time.time_ns()
        contents = _build(root)
        if all(abs(started - found[0]) > SETTLE_NANOSECONDS for found in contents["stamps"].values() if found):
            # Compressed for the checksum, and so that an agent's `grep` finds no keyword in it.
            packed = zlib.compress(json.dumps(contents, separators=(",", ":")).encode(), level=1)
            with suppress(OSError):
                replace_file(root / INDEX_CACHE, _header(root) + b"\n" + packed)
        return contents


def _build(root: Path) -> Row:
    from lesson_pipeline.harness.index_builder import build_index  # Imports PyYAML, too slow for every call.

    return build_index(root)


def _read_cache(root: Path) -> Row | None:
    try:
        header, _, packed = (root / INDEX_CACHE).read_bytes().partition(b"\n")
        if header != _header(root):
            return None
        contents: Row = json.loads(zlib.decompress(packed))
    except (OSError, zlib.error):
        return None
    return contents if all(stamp(path) == before for path, before in contents["stamps"].items()) else None


def _header(root: Path) -> bytes:
    """Tells another version's cache, one that was copied with its workspace, and one for other folders."""
    return json.dumps([CACHE_FORMAT, __version__, str(root), *map(os.environ.get, _VARIABLES)]).encode()
