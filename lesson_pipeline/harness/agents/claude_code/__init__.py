"""Internal. Claude Code. Its transcripts take more reading than the others', so that is in modules beside this one."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from lesson_pipeline.harness.agents import hook_events
from lesson_pipeline.harness.agents.events import Options
from lesson_pipeline.harness.log_files import Row, text_in
from lesson_pipeline.harness.matching.index import CLAUDE_CODE
from lesson_pipeline.harness.places import Workspace, claude_code_home, workspace_root

if TYPE_CHECKING:
    from lesson_pipeline.harness.matching.self_loaded import Loaded, Search
    from lesson_pipeline.harness.transcripts.reader import Reader, Transcript

NAME, TITLE = CLAUDE_CODE, "Claude Code"
EVENTS: Mapping[str, int] = dict.fromkeys(hook_events.EVENTS, hook_events.TIMEOUT_SECONDS)
MATCH_OPTIONS: Sequence[str] = ()
LOCAL_SETTINGS, TEAM_SETTINGS = ".claude/settings.local.json", ".claude/settings.json"
AFTER_SETUP = ""
TRANSCRIPTS = "~/.claude/projects"

_SUBAGENTS_WITHOUT_INSTRUCTIONS = ("Explore", "Plan")
_STEPS = ("UserPromptSubmit", "PreToolUse")


def default_workspace() -> Path:
    return workspace_root(None)


def respond(payload: Row, root: Path, options: Options) -> Row | None:
    if not (event := hook_events.parse_event(payload)):
        return None
    path, context = event.transcript, event.context
    if event.name in _STEPS and not context.name:
        context = context._replace(prompt_id=text_in(payload, "prompt_id"))
    if context.continues and path:
        from lesson_pipeline.harness.agents.claude_code.kinship import forked_from

        idle_seconds = payload.get("seconds_since_last_response")
        context = context._replace(parents=lambda workspace: forked_from(Path(path), idle_seconds, workspace))
    event = event._replace(
        context=context,
        takes_imported_rules=not (context.name and payload.get("agent_type") in _SUBAGENTS_WITHOUT_INSTRUCTIONS),
        cost_follows=payload.get("reason") in ("clear", "resume"),  # The second is also the reason after `/branch`.
    )
    if event.name not in (*_STEPS, "SessionEnd") or not path or not os.path.isfile(path):
        return hook_events.respond(event, root, options)
    from lesson_pipeline.harness.agents.claude_code.unannounced import catch_up

    return hook_events.respond(event, root, options, catch_up=catch_up)


def loads_by_itself(search: "Search") -> "Loaded":
    from lesson_pipeline.catalog.instructions import CLAUDE_RULES, claude_code_files, with_imports

    folders, home = search.folders(), claude_code_home()
    rules = search.files_below([*(folder / CLAUDE_RULES for folder in folders), home / "rules"])
    nested = [path for path in search.lesson_files if re.search(r"/CLAUDE\.md$|/\.claude/(rules|skills)/", str(path))]
    files = [*claude_code_files(folders[0], search.watch), home / "CLAUDE.md", *nested, *rules]
    return with_imports(files, search.watch), search.files_below([folders[0] / ".claude/skills", home / "skills"])


def find_sessions(files: Sequence[Path], workspace: Workspace) -> Iterator["Transcript"]:
    from lesson_pipeline.harness.agents.claude_code.kinship import read_head
    from lesson_pipeline.harness.transcripts.reader import Transcript

    heads = filter(None, map(read_head, files))
    return (Transcript(head.session_id, head.path, NAME) for head in heads if not head.is_subagent)


def read(transcript: "Transcript", workspace: Workspace) -> "Reader":
    from lesson_pipeline.harness.agents.claude_code.transcript import ClaudeCodeReader

    return ClaudeCodeReader(transcript, workspace)
