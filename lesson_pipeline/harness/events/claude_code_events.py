"""Internal. Answering Claude Code."""

import os
from pathlib import Path

from lesson_pipeline.harness.events import hook_events
from lesson_pipeline.harness.events.payload import MatchOptions
from lesson_pipeline.harness.log_files import Row, text_in
from lesson_pipeline.harness.places import enclosing_workspace

_SUBAGENTS_WITHOUT_INSTRUCTIONS = ("Explore", "Plan")
_STEPS = ("UserPromptSubmit", "PreToolUse")


def default_workspace() -> Path:
    return enclosing_workspace()


def respond(payload: Row, root: Path, options: MatchOptions) -> Row | None:
    if not (event := hook_events.parse_event(payload)):
        return None
    path, context = event.transcript, event.context
    if event.name in _STEPS and not context.name:
        context = context._replace(prompt_id=text_in(payload, "prompt_id"))
    if context.continues and path:
        from lesson_pipeline.harness.agents.claude_code.related_files import forked_from

        idle_seconds = payload.get("seconds_since_last_response")
        context = context._replace(parents=lambda workspace: forked_from(Path(path), idle_seconds, workspace))
    event = event._replace(
        context=context,
        takes_imported_rules=not (context.name and payload.get("agent_type") in _SUBAGENTS_WITHOUT_INSTRUCTIONS),
        cost_follows=payload.get("reason") in ("clear", "resume"),  # The second is also the reason after `/branch`.
    )
    if event.name not in (*_STEPS, "SessionEnd") or not path or not os.path.isfile(path):
        return hook_events.respond(event, root, options)
    from lesson_pipeline.harness.events.claude_code_catch_up import catch_up

    return hook_events.respond(event, root, options, catch_up=catch_up)
