"""Internal. Answering hook events in the form that Claude Code and Codex share."""

import time
from collections.abc import Callable, Container, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from lesson_pipeline.harness.agents import CLAUDE_CODE
from lesson_pipeline.harness.agents.hook_format import EVENTS, MAX_TRIGGERED_BY_EVENT, tool_call_text
from lesson_pipeline.harness.events.payload import (
    DEFAULT_OPTIONS,
    MatchOptions,
    alert_of_faults,
    matching_time_limit,
)
from lesson_pipeline.harness.holdout.delivery import Clock, Context, decide, log_seen
from lesson_pipeline.harness.holdout.rendering import UTF_16, fit, render
from lesson_pipeline.harness.log_files import Row, text_in
from lesson_pipeline.harness.matching.index import Index
from lesson_pipeline.harness.matching.index_cache import load_index
from lesson_pipeline.harness.matching.matcher import Match, always_on, match_lessons
from lesson_pipeline.harness.notices import warn
from lesson_pipeline.harness.session_log import History, Session, read_history, session_category


class Event(NamedTuple):
    name: str
    session_id: str
    text: str = ""
    """What is matched."""
    context: Context = Context()
    model: str | None = None
    transcript: str | None = None
    output: str = ""
    """What a tool or the user has shown the model."""
    opened: Sequence[str] = ()
    """The files that the model reads. A read that a rule denies sends no event."""
    harness: str = CLAUDE_CODE
    encoding: str = UTF_16
    """The one in whose units the client limits a hook's text."""
    takes_imported_rules: bool = True
    """False in a context that the client gives no instructions file."""
    cost_follows: bool = False
    """Whether the client writes the session's cost only after this end."""
    started_in: str = ""
    """The client's folder, at the start of a session."""


CatchUp = Callable[[Event, History], Event]
"""Adds to an event what the client has done without sending one."""


def parse_event(payload: Row) -> Event | None:
    """`None`, with a warning, for what is not one of `EVENTS`."""
    name, source = text_in(payload, "hook_event_name"), text_in(payload, "source")
    subagent, transcript = text_in(payload, "agent_id"), text_in(payload, "transcript_path") or None
    event = Event(
        name=name,
        session_id=text_in(payload, "session_id"),
        context=Context(
            name=subagent,
            was_emptied=source == "compact",
            continues=source if source in ("fork", "resume") else None,
            # Without a transcript, the end could not tell whether the model was ever asked.
            is_opening=name == "SessionStart" and bool(transcript),
        ),
        # A subagent's model is not the session's, and in Codex neither is its transcript.
        model=None if subagent else text_in(payload, "model") or None,
        transcript=None if subagent else transcript,
    )
    match payload:
        case {"hook_event_name": "UserPromptSubmit", "prompt": str(prompt)}:
            return event._replace(text=prompt)
        case {"hook_event_name": "PreToolUse", "tool_input": dict(arguments)}:
            opened = [text_in(arguments, "file_path")] if payload.get("tool_name") == "Read" else ()
            return event._replace(text=tool_call_text(arguments), opened=opened)
        case {"hook_event_name": "PostToolUse" | "PostToolUseFailure"}:
            return event._replace(output="\n".join(_strings([payload.get("tool_response"), payload.get("error")])))
        case {"hook_event_name": "SessionStart", "cwd": str(folder)}:
            return event._replace(started_in=folder)
        case {"hook_event_name": "SessionStart" | "SubagentStart" | "SessionEnd"}:
            return event
    warn(f"standard input is not one of {', '.join(EVENTS)}, or it lacks its `prompt` or `tool_input`")
    return None


def respond(
    event: Event,
    root: Path,
    options: MatchOptions = DEFAULT_OPTIONS,
    clock: Clock = time.time,
    catch_up: CatchUp | None = None,
) -> Row | None:
    """Match, cap, flip and log. Returns the hook's output, or `None` if there is nothing to inject."""
    if event.name == "SessionEnd" and not _end(event, root):
        return None
    session = Session(event.session_id, session_category(), event.model, event.harness, event.transcript)
    with matching_time_limit(root):
        index = load_index(root)
        if index.origins and event.started_in not in ("", str(root)):
            from lesson_pipeline.harness.matching.self_loaded import with_copies_in  # Few events need it.

            index = with_copies_in(index, Path(event.started_in), event.harness)
        if catch_up:
            event = catch_up(event, read_history(index.workspace, event.session_id, clock()))
        matches = _matches(index, event, session.category, options)
    log_seen(index, session, event.output, event.opened, clock)
    if event.name == "SessionEnd":
        return None
    for problem in index.lesson_problems:
        warn(problem)
    alert_of_faults(index)
    if event.name not in MAX_TRIGGERED_BY_EVENT:
        return None
    has_news = event.context.was_emptied or event.context.continues
    if event.name in ("SessionStart", "SubagentStart") and not matches and not has_news:
        return None  # The first row is then the first prompt's, whose matches the pipeline adjusts for.

    def choose(offered: Container[str]) -> list[Match]:
        fresh = (match for match in matches if match.lesson not in offered)
        return fit(index, fresh, MAX_TRIGGERED_BY_EVENT[event.name], event.encoding)

    if not (lessons := decide(index, session, event.context, choose, options.plan, clock).to_deliver):
        return None
    # No `permissionDecision`: "allow" would skip the user's own permission rules.
    text = render(index, lessons, event.encoding)
    return {"hookSpecificOutput": {"hookEventName": event.name, "additionalContext": text}}


def _end(event: Event, root: Path) -> bool:
    from lesson_pipeline.harness.transcripts.ending import end_session  # Other events need none of that.

    return end_session(root, event.harness, event.session_id, event.transcript, cost_follows=event.cost_follows)


def _matches(index: Index, event: Event, category: str | None, options: MatchOptions) -> list[Match]:
    matches = match_lessons(index, event.text, category, options.bm25_threshold, event.harness)
    if options.thompson_results and matches:
        from lesson_pipeline.harness.matching.thompson import rank_by_thompson  # Other calls need not import `random`.

        matches = rank_by_thompson(matches, options.thompson_results, index.workspace.root)
    matches += always_on(index, category, event.harness)
    return [match for match in matches if event.takes_imported_rules or match.lesson not in index.origins]


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)
