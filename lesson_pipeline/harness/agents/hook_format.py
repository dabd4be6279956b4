"""Internal. The form of hook that Claude Code and Codex share."""

from lesson_pipeline.harness.log_files import Row

MAX_TRIGGERED_BY_EVENT = {"UserPromptSubmit": 5, "PreToolUse": 3, "SessionStart": 0, "SubagentStart": 0}
"""The events that can deliver lessons, and how many beside those that are always on."""
EVENTS = (*MAX_TRIGGERED_BY_EVENT, "PostToolUse", "PostToolUseFailure", "SessionEnd")
TIMEOUT_SECONDS = 30
"""Longer than the hook's own limits together: a client would discard output whose coins are already logged."""
HEADER = "Lessons from this workspace that match the current task:"
"""Begins what the hook injects."""

# What a tool writes into a file mentions many things that the agent is not about to do.
_FILE_CONTENT_KEYS = frozenset({"content", "old_string", "new_string", "new_source"})


def tool_call_text(arguments: Row) -> str:
    described = (value for key, value in arguments.items() if key not in _FILE_CONTENT_KEYS)
    return "\n".join(value for value in described if isinstance(value, str))
