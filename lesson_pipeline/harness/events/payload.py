"""Internal. What the hook does with any client's event: reading it, and telling the user what went wrong."""

import json
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

from lesson_pipeline.core.text import MARK, decode
from lesson_pipeline.harness.log_files import Row
from lesson_pipeline.harness.matching.index import Index
from lesson_pipeline.harness.matching.matcher import DEFAULT_BM25_THRESHOLD
from lesson_pipeline.harness.notices import alert
from lesson_pipeline.harness.timeouts import WALL_CLOCK, time_limit

MAX_INPUT_BYTES = 16 << 20
INPUT_SECONDS = 2.0
MATCH_SECONDS = 20.0


class HookError(Exception):
    """An event that cannot be answered. Not an `OSError`, so that no handler for a file swallows a timeout."""


class MatchOptions(NamedTuple):
    """Those of `lesson-hook match`."""

    bm25_threshold: float = DEFAULT_BM25_THRESHOLD
    thompson_results: Path | None = None
    plan: Path | None = None


DEFAULT_OPTIONS = MatchOptions()


def read_payload(stream: BinaryIO) -> Row:
    """Read the JSON object that a client sends. Errors never quote it, because it holds the prompt."""
    with time_limit(INPUT_SECONDS, WALL_CLOCK, HookError(f"standard input was still open after {INPUT_SECONDS:g} s")):
        data = stream.read(MAX_INPUT_BYTES + 1)
    if len(data) > MAX_INPUT_BYTES:
        raise HookError(f"standard input is larger than the limit of {MAX_INPUT_BYTES >> 20} MiB")
    try:
        payload = json.loads(data.decode(errors="replace").removeprefix(MARK))
    except (ValueError, RecursionError) as error:
        raise HookError(f"standard input is not JSON: {error}") from error
    if not isinstance(payload, dict):
        raise HookError("standard input is not a JSON object")
    return payload


def matching_time_limit(root: Path) -> AbstractContextManager[None]:
    """It must end before the coin: an interruption after that would log lessons that were never delivered."""
    return time_limit(MATCH_SECONDS, WALL_CLOCK, HookError(f"matching in {root} took over {MATCH_SECONDS:g} s"))


def alert_of_faults(index: Index) -> None:
    """Tell what nobody would see otherwise: a rule that is lost to a typo, and a grader that fails."""
    if index.unreadable:
        others = f" and {len(index.unreadable) - 1:,} more" if index.unreadable[1:] else ""
        alert(f"no session gets the invalid lesson {index.unreadable[0]}{others}; `lesson-hook setup` says why")
    if index.workspace.grader:
        with suppress(OSError):
            alert(decode(index.workspace.grader_failure().read_bytes(), "replace"))
