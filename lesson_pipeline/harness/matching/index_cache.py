"""Internal. The index, kept until one of its files changes."""

import json
import os
import time
import zlib
from contextlib import ExitStack, suppress
from pathlib import Path

from lesson_pipeline import __version__
from lesson_pipeline.catalog.ids import LessonIds
from lesson_pipeline.catalog.policy import Policy
from lesson_pipeline.catalog.settings_file import CONFIG_NAME, EXTRA_FOLDERS_VARIABLE, SETTING_BY_VARIABLE
from lesson_pipeline.harness.log_files import Row, open_log
from lesson_pipeline.harness.matching.index import Index, IndexedLesson, stamp
from lesson_pipeline.harness.places import INDEX_CACHE, INDEX_LOCK, Workspace, state_root

CACHE_FORMAT = 6
# File times advance in ticks, so a file that changed this recently could change again and keep its stamp.
SETTLE_NANOSECONDS = 20_000_000
# How long a call waits for another's rebuild, before it uses the outdated cache or, without one, reads the files too.
WAIT_SECONDS_WITH_CACHE = 3.0
WAIT_SECONDS_WITHOUT_CACHE = 20.0
_VARIABLES = (EXTRA_FOLDERS_VARIABLE, *SETTING_BY_VARIABLE, "CLAUDE_CONFIG_DIR", "CODEX_HOME", "HOME")


def load_index(root: Path, *, may_write: bool = True) -> Index:
    """From the cache if that is whole and current, else from the files."""
    contents = _read_cache(root)
    if not contents or _changed(contents):
        contents = _rebuild(root, contents) if may_write else _build(root)
    return Index(
        workspace=Workspace(root, *contents["settings"]).apart_in_a_trial(),
        ids=LessonIds(contents["files"], contents["folders"]),
        lessons=[IndexedLesson(*fields) for fields in contents["lessons"]],
        words=contents["words"],
        files=contents["files"],
        inactive=contents["inactive"],
        origins=contents["origins"],
        self_loaded=contents["self_loaded"],
        policy=Policy(*contents["policy"]),
        lesson_problems=contents["lesson_problems"],
        unreadable=contents["unreadable"],
        obstacle=contents["obstacle"],
    )


def _rebuild(root: Path, outdated: Row | None) -> Row:
    """Of parallel calls, one reads the files and the others wait for its cache."""
    from lesson_pipeline.core.atomic import replace_file  # Most calls write no cache.

    fallback = outdated if outdated and _has_current_policy(root, outdated) else None
    wait_seconds = WAIT_SECONDS_WITH_CACHE if fallback else WAIT_SECONDS_WITHOUT_CACHE
    with ExitStack() as lock:
        try:
            lock.enter_context(open_log(state_root(root) / INDEX_LOCK, wait_seconds))
        except OSError as error:
            if fallback and isinstance(error, TimeoutError):
                return fallback
        if (contents := _read_cache(root)) and not _changed(contents):
            return contents
        started = time.time_ns()
        contents = _build(root)
        if all(abs(started - found[0]) > SETTLE_NANOSECONDS for found in contents["stamps"].values() if found):
            # Compressed for the checksum, and so that an agent's `grep` finds no keyword in it.
            packed = zlib.compress(json.dumps(contents, separators=(",", ":")).encode(), level=1)
            with suppress(OSError):
                replace_file(state_root(root) / INDEX_CACHE, _header(root) + b"\n" + packed)
        return contents


def _build(root: Path) -> Row:
    from lesson_pipeline.harness.matching.index_builder import build_index  # Imports PyYAML, too slow for every call.

    return build_index(root)


def _read_cache(root: Path) -> Row | None:
    try:
        header, _, packed = (state_root(root) / INDEX_CACHE).read_bytes().partition(b"\n")
        if header != _header(root):
            return None
        contents: Row = json.loads(zlib.decompress(packed))
    except (OSError, zlib.error):
        return None
    return contents


def _changed(contents: Row) -> set[str]:
    return {path for path, before in contents["stamps"].items() if stamp(path) != before}


def _has_current_policy(root: Path, contents: Row) -> bool:
    """A lesson that has just been exempted must not be withheld."""
    workspace = Workspace(root, *contents["settings"])
    return _changed(contents).isdisjoint(map(str, [root / CONFIG_NAME, workspace.locate(workspace.policy_manifest)]))


def _header(root: Path) -> bytes:
    """Tells another version's cache, one that was copied with its workspace, and one for other folders."""
    return json.dumps([CACHE_FORMAT, __version__, str(root), *map(os.environ.get, _VARIABLES)]).encode()
