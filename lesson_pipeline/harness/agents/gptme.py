"""Internal. gptme, which runs the hook through a plugin."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from lesson_pipeline.catalog.documents import section
from lesson_pipeline.harness.agents import GPTME
from lesson_pipeline.harness.agents.reader import Reader, ReplayedEvent, Transcript
from lesson_pipeline.harness.log_files import Row, amount_of, rows_of, text_in, time_of
from lesson_pipeline.harness.places import Workspace

if TYPE_CHECKING:  # `match` imports this module at every step.
    from lesson_pipeline.harness.agents.interface import FileSearch, Loaded

NAME, TITLE = GPTME, "gptme"
EVENTS: Mapping[str, int] = {}
MATCH_OPTIONS: Sequence[str] = ()
LOCAL_SETTINGS, TEAM_SETTINGS = "gptme.local.toml", "gptme.toml"
AFTER_SETUP = ""
TRANSCRIPTS = "~/.local/share/gptme/logs"

HEADER = "# Relevant Lessons\n"
_INSTRUCTION_FILES = ("AGENTS.md", "CLAUDE.md", "GEMINI.md", ".github/copilot-instructions.md", ".cursorrules")
CONVERSATION = "conversation.jsonl"
TOKEN_KEYS = ("input_tokens", "cache_creation_tokens", "cache_read_tokens", "output_tokens")


def loads_by_itself(search: "FileSearch") -> "Loaded":
    files = [folder / name for folder in search.folders() for name in _INSTRUCTION_FILES]
    for name in search.prompt_files:
        files.append(search.workspace.locate(name))
        with suppress(NotImplementedError, ValueError):  # Only a relative name can be a wildcard.
            files += search.workspace.root.glob(name)
    return search.read(files), []


def find_sessions(files: Sequence[Path], workspace: Workspace) -> list[Transcript]:
    conversations = [file for file in files if file.name == CONVERSATION]
    logged_ids = _logged_ids(workspace) if conversations else {}
    return [Transcript(logged_ids.get(str(file), file.parent.name), file, NAME) for file in conversations]


def read(transcript: Transcript, workspace: Workspace) -> Reader:
    return _GptmeReader(transcript, workspace)


class _GptmeReader(Reader):
    """gptme marks neither a tool's failure nor a refusal."""

    scores_by_bm25 = False
    _cost = 0.0

    def rows(self) -> Iterator[Row]:
        path = _whole(self.transcript.path)
        if forked := self.logged_fork_time():  # The plugin first runs after the fork's first prompt.
            prompts = (time_of(row) or 0 for row in rows_of(path) if row.get("role") == "user")
            forked = max((time for time in prompts if time <= forked), default=forked)
        return (row for row in self.rows_in(path) if not forked or (time_of(row) or forked) >= forked)

    def count(self, row: Row) -> bool:
        if row.get("role") == "assistant":
            metadata = section(row, "metadata")
            usage = section(metadata, "usage") or metadata
            tokens = sum(amount_of(usage.get(key)) or 0 for key in TOKEN_KEYS)
            self.tokens_by_call[str(len(self.tokens_by_call))] = tokens
            self.first_model = self.first_model or text_in(metadata, "model") or None
            self._cost += amount_of(metadata.get("cost")) or 0
        return "role" in row

    def further_amounts(self) -> dict[str, float | None]:
        return {"cost_usd": self._cost or None}  # It logs 0 for a model whose price it does not know.

    def for_grader(self, row: Row) -> Row | None:
        return None if is_lesson_message(row) else row

    def steps(self, row: Row) -> Iterator[ReplayedEvent]:
        if row.get("role") in ("user", "assistant"):
            yield ReplayedEvent("UserPromptSubmit", text_in(row, "content"))


def _whole(conversation: Path) -> Path:
    """Compacting a conversation by hand rewrites its file, and keeps every message in another."""
    lossless = conversation.with_name("lossless.jsonl")
    return lossless if lossless.is_file() else conversation


def _logged_ids(workspace: Workspace) -> dict[str, str]:
    """A session may have been logged under `GPTME_SESSION_ID`, which its conversation does not hold."""
    firsts = map(_first_row, workspace.locate(workspace.dropout_dir).glob("*.jsonl"))
    return {text_in(first, "transcript_path"): text_in(first, "session_id") for first in firsts}


def forked_from(path: Path, workspace: Workspace) -> list[str]:
    """A fork is a copy, so its first prompt has the same time as its parent's."""
    if not (began := _first_row(_whole(path), role="user").get("timestamp")):
        return []
    others = (other for other in path.parent.parent.glob(f"*/{CONVERSATION}") if other != path)
    parents = [other for other in others if _first_row(_whole(other), role="user").get("timestamp") == began]
    return [parent.session_id for parent in find_sessions(parents, workspace)]


def _first_row(path: Path, **wanted: str) -> Row:
    with suppress(OSError):
        return next((row for row in rows_of(path) if wanted.items() <= row.items()), {})
    return {}


def is_lesson_message(message: Row) -> bool:
    return message.get("role") == "system" and text_in(message, "content").startswith(HEADER)
