"""Internal. Answering Claude Code's `UserPromptSubmit` and `PreToolUse` hook events."""

import json
import os
import time
from collections.abc import Callable, Container
from pathlib import Path
from typing import BinaryIO, NamedTuple

from lesson_pipeline.harness.context import fit, render
from lesson_pipeline.harness.holdout import Match, decide
from lesson_pipeline.harness.index import load_index
from lesson_pipeline.harness.matching import DEFAULT_BM25_THRESHOLD, match_lessons
from lesson_pipeline.harness.problems import warn
from lesson_pipeline.harness.sessions import Session
from lesson_pipeline.harness.storage import Row
from lesson_pipeline.harness.timeouts import WALL_CLOCK, time_limit

MAX_LESSONS_BY_EVENT = {"UserPromptSubmit": 5, "PreToolUse": 3}
MAX_INPUT_BYTES = 16 << 20
INPUT_SECONDS = 2.0
MATCH_SECONDS = 5.0

_CATEGORY_VARIABLES = ("LESSON_SESSION_CATEGORY", "CASCADE_CATEGORY")
# What a tool writes into a file mentions many things that the agent is not about to do.
_FILE_CONTENT_KEYS = frozenset({"content", "old_string", "new_string", "new_source"})


class HookError(Exception):
    """An event that cannot be answered. Not an `OSError`, so that no handler for a file swallows a timeout."""


class Event(NamedTuple):
    name: str
    session_id: str
    text: str


def read_event(stream: BinaryIO) -> Event:
    """Read the JSON object that Claude Code sends. Errors never quote it, because it holds the prompt."""
    with time_limit(INPUT_SECONDS, WALL_CLOCK, HookError(f"standard input was still open after {INPUT_SECONDS:g} s")):
        data = stream.read(MAX_INPUT_BYTES + 1)
    if len(data) > MAX_INPUT_BYTES:
        raise HookError(f"standard input is larger than the limit of {MAX_INPUT_BYTES >> 20} MiB")
    try:
        payload = json.loads(data.decode("utf-8-sig", errors="replace"))
    except (ValueError, RecursionError) as error:
        raise HookError(f"standard input is not JSON: {error}") from error
    match payload:
        case {"hook_event_name": "UserPromptSubmit", "prompt": str(prompt)}:
            text = prompt
        case {"hook_event_name": "PreToolUse", "tool_input": dict(arguments)}:
            described = (value for key, value in arguments.items() if key not in _FILE_CONTENT_KEYS)
            text = "\n".join(value for value in described if isinstance(value, str))
        case _:
            raise HookError("standard input is neither UserPromptSubmit with `prompt` nor PreToolUse with `tool_input`")
    session_id = payload.get("session_id")
    return Event(payload["hook_event_name"], session_id if isinstance(session_id, str) else "", text)


def respond(
    event: Event,
    workspace: Path,
    *,
    bm25_threshold: float = DEFAULT_BM25_THRESHOLD,
    thompson_results: Path | None = None,
    clock: Callable[[], float] = time.time,
) -> Row | None:
    """Match, cap, flip and log. Returns the hook's output, or `None` if there is nothing to inject."""
    category = next(filter(None, (os.environ.get(name, "").strip() for name in _CATEGORY_VARIABLES)), None)
    # The limit ends before the coin: an interruption after it would log lessons that were never delivered.
    with time_limit(MATCH_SECONDS, WALL_CLOCK, HookError(f"matching in {workspace} took over {MATCH_SECONDS:g} s")):
        index = load_index(workspace)
        matches = match_lessons(index.lessons, event.text, category, bm25_threshold)
        if thompson_results and matches:
            from lesson_pipeline.harness.thompson import rank_by_thompson  # Other calls need not import `random`.

            matches = rank_by_thompson(matches, thompson_results)
    for problem in index.lesson_problems:
        warn(problem)
    lessons = {lesson.id: lesson for lesson in index.lessons}

    def choose(assigned: Container[str]) -> list[Match]:
        fresh = {match.lesson: match for match in matches if match.lesson not in assigned}
        return [fresh[lesson.id] for lesson in fit((lessons[key] for key in fresh), MAX_LESSONS_BY_EVENT[event.name])]

    kept = decide(index, Session(event.session_id, category, harness="claude-code"), choose, clock).kept_now
    if not kept:
        return None
    # No `permissionDecision`: "allow" would skip the user's own permission rules.
    context = render(lessons[match.lesson] for match in kept)
    return {"hookSpecificOutput": {"hookEventName": event.name, "additionalContext": context}}
