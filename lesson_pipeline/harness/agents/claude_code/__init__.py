"""Internal. Claude Code. Its transcripts take more reading than the others', so that is in modules beside this one."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from lesson_pipeline.harness.agents import CLAUDE_CODE, hook_format
from lesson_pipeline.harness.agents.claude_code.related_files import read_head
from lesson_pipeline.harness.agents.claude_code.transcript import ClaudeCodeReader
from lesson_pipeline.harness.agents.interface import FileSearch, Loaded
from lesson_pipeline.harness.agents.reader import Reader, Transcript
from lesson_pipeline.harness.places import CLAUDE_TEAM_SETTINGS, Workspace, claude_code_home

NAME, TITLE = CLAUDE_CODE, "Claude Code"
EVENTS: Mapping[str, int] = dict.fromkeys(hook_format.EVENTS, hook_format.TIMEOUT_SECONDS)
MATCH_OPTIONS: Sequence[str] = ()
LOCAL_SETTINGS, TEAM_SETTINGS = ".claude/settings.local.json", CLAUDE_TEAM_SETTINGS
AFTER_SETUP = ""
TRANSCRIPTS = "~/.claude/projects"


def loads_by_itself(search: FileSearch) -> Loaded:
    from lesson_pipeline.catalog.instructions import CLAUDE_RULES, claude_code_files, with_imports  # Slow.

    folders, home = search.folders(), claude_code_home()
    rules = search.files_below([*(folder / CLAUDE_RULES for folder in folders), home / "rules"])
    nested = [path for path in search.lesson_files if re.search(r"/CLAUDE\.md$|/\.claude/(rules|skills)/", str(path))]
    files = [*claude_code_files(folders[0], search.watch), home / "CLAUDE.md", *nested, *rules]
    return with_imports(files, search.watch), search.files_below([folders[0] / ".claude/skills", home / "skills"])


def find_sessions(files: Sequence[Path], workspace: Workspace) -> Iterator[Transcript]:
    heads = filter(None, map(read_head, files))
    return (Transcript(head.session_id, head.path, NAME) for head in heads if not head.is_subagent)


def read(transcript: Transcript, workspace: Workspace) -> Reader:
    return ClaudeCodeReader(transcript, workspace)
