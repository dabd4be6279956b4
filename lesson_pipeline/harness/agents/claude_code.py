"""Internal. Answering Claude Code's hook events."""

import time
from collections.abc import Container, Iterator
from pathlib import Path
from typing import NamedTuple

from lesson_pipeline.harness.agents.events import (
    DEFAULT_OPTIONS,
    Options,
    alert_if_grader_fails,
    matching_time_limit,
    session_category,
)
from lesson_pipeline.harness.holdout.delivery import Clock, Context, decide, log_seen
from lesson_pipeline.harness.holdout.rendering import fit, render
from lesson_pipeline.harness.holdout.session_log import Session
from lesson_pipeline.harness.log_files import Row, text_in
from lesson_pipeline.harness.matching.index import CLAUDE_CODE
from lesson_pipeline.harness.matching.index_cache import load_index
from lesson_pipeline.harness.matching.matcher import Match, always_on, match_lessons
from lesson_pipeline.harness.notices import warn

MAX_TRIGGERED_BY_EVENT = {"UserPromptSubmit": 5, "PreToolUse": 3, "SessionStart": 0, "SubagentStart": 0}
"""The events that can deliver lessons, and how many beside those that are always on."""
EVENTS = (*MAX_TRIGGERED_BY_EVENT, "PostToolUse", "PostToolUseFailure", "SessionEnd")

# What a tool writes into a file mentions many things that the agent is not about to do.
_FILE_CONTENT_KEYS = frozenset({"content", "old_string", "new_string", "new_source"})


class Event(NamedTuple):
    name: str
    session_id: str
    text: str = ""
    """What is matched."""
    context: Context = Context()
    model: str | None = None
    transcript: str | None = None
    output: str = ""
    """What a tool has shown the model."""
    opened: str | None = None
    """The file that the model is about to read. A read that a rule denies sends no event."""


def parse_event(payload: Row) -> Event | None:
    """`None`, with a warning, for what is not one of `EVENTS`."""
    source = text_in(payload, "source")
    event = Event(
        name=text_in(payload, "hook_event_name"),
        session_id=text_in(payload, "session_id"),
        context=Context(
            name=text_in(payload, "agent_id"),
            was_emptied=source == "compact",
            continues=source if source in ("fork", "resume") else None,
        ),
        model=text_in(payload, "model") or None,
        transcript=text_in(payload, "transcript_path") or None,
    )
    match payload:
        case {"hook_event_name": "UserPromptSubmit", "prompt": str(prompt)}:
            return event._replace(text=prompt)
        case {"hook_event_name": "PreToolUse", "tool_input": dict(arguments)}:
            opened = text_in(arguments, "file_path") if payload.get("tool_name") == "Read" else None
            return event._replace(text=tool_call_text(arguments), opened=opened)
        case {"hook_event_name": "PostToolUse" | "PostToolUseFailure"}:
            return event._replace(output="\n".join(_strings([payload.get("tool_response"), payload.get("error")])))
        case {"hook_event_name": "SessionStart" | "SubagentStart" | "SessionEnd"}:
            return event
    warn(f"standard input is not one of {', '.join(EVENTS)}, or it lacks its `prompt` or `tool_input`")
    return None


def tool_call_text(arguments: Row) -> str:
    described = (value for key, value in arguments.items() if key not in _FILE_CONTENT_KEYS)
    return "\n".join(value for value in described if isinstance(value, str))


def respond(event: Event, root: Path, options: Options = DEFAULT_OPTIONS, clock: Clock = time.time) -> Row | None:
    """Match, cap, flip and log. Returns the hook's output, or `None` if there is nothing to inject."""
    if event.name == "SessionEnd":
        from lesson_pipeline.harness.transcripts.ending import end_session  # Other events need none of that.

        end_session(root, event.session_id, event.transcript)
        return None
    category = session_category()
    with matching_time_limit(root):
        index = load_index(root)
        matches = match_lessons(index, event.text, category, options.bm25_threshold)
        if options.thompson_results and matches:
            from lesson_pipeline.harness.matching.thompson import (
                rank_by_thompson,  # Other calls need not import `random`.
            )

            matches = rank_by_thompson(matches, options.thompson_results)
    for problem in index.lesson_problems:
        warn(problem)
    alert_if_grader_fails(index.workspace)
    # A subagent's model is not the session's.
    session = Session(
        event.session_id, category, None if event.context.name else event.model, CLAUDE_CODE, event.transcript
    )
    log_seen(index, session, event.output, event.opened, clock)
    if event.name not in MAX_TRIGGERED_BY_EVENT:
        return None
    matches += always_on(index, category, CLAUDE_CODE)
    has_news = event.context.was_emptied or event.context.continues
    if event.name in ("SessionStart", "SubagentStart") and not matches and not has_news:
        return None  # The first row is then the first prompt's, whose matches the pipeline adjusts for.

    def choose(offered: Container[str]) -> list[Match]:
        return fit(
            index, (match for match in matches if match.lesson not in offered), MAX_TRIGGERED_BY_EVENT[event.name]
        )

    if not (lessons := decide(index, session, event.context, choose, options.plan, clock).to_deliver):
        return None
    # No `permissionDecision`: "allow" would skip the user's own permission rules.
    return {"hookSpecificOutput": {"hookEventName": event.name, "additionalContext": render(index, lessons)}}


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)
