"""Internal. Registering the hook in Claude Code's settings."""

import json
import re
from pathlib import Path

from lesson_pipeline.atomic import replace_file
from lesson_pipeline.harness.claude_code import MAX_LESSONS_BY_EVENT
from lesson_pipeline.harness.storage import Row

# The command holds this machine's path to the program, so it belongs in the file that is not shared.
DEFAULT_SETTINGS = ".claude/settings.local.json"
# Longer than the hook's own limits together: Claude Code would discard output whose coins are already logged.
TIMEOUT_SECONDS = 30


def hook_settings(command: str) -> Row:
    """Settings that run `command` on each event. A group without a `matcher` applies to every tool."""
    group = {"hooks": [{"type": "command", "command": command, "timeout": TIMEOUT_SECONDS}]}
    return {"hooks": {event: [group] for event in MAX_LESSONS_BY_EVENT}}


def merge_settings(path: Path, command: str) -> bool:
    """Add the hook to each event that lacks it, and say whether any did. Raises `ValueError` or `OSError`."""
    try:
        settings = json.loads((path.read_bytes().strip() if path.exists() else b"") or b"{}")
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is not valid JSON: {error}; mend it and try again") from error
    hooks = settings.setdefault("hooks", {}) if isinstance(settings, dict) else None
    if not isinstance(hooks, dict) or not all(isinstance(hooks.get(event, []), list) for event in MAX_LESSONS_BY_EVENT):
        raise ValueError(f"{path} must be an object whose `hooks` maps each event to a list; mend it and try again")
    missing = {
        event: [*hooks.get(event, []), *groups]
        for event, groups in hook_settings(command)["hooks"].items()
        if not re.search(r"lesson-hook\W* match\b", json.dumps(hooks.get(event)))
    }
    if missing:
        hooks.update(missing)
        replace_file(path, (json.dumps(settings, indent=2, ensure_ascii=False) + "\n").encode())
    return bool(missing)
