"""Internal. Codex. Its transcripts are called rollouts.

A session has several if it has subagents or was rewound. A rewind ends the session and resumes it in a new rollout,
which points to the part of an earlier one that it keeps.
"""

import os
import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from lesson_pipeline.catalog.documents import section
from lesson_pipeline.harness.agents import CODEX, hook_format
from lesson_pipeline.harness.agents.reader import Reader, ReplayedEvent, Transcript
from lesson_pipeline.harness.log_files import Row, amount_of, parse_row, rows_of, text_in, text_of
from lesson_pipeline.harness.places import Workspace

if TYPE_CHECKING:  # `match` imports this module at every step.
    from lesson_pipeline.harness.agents.interface import FileSearch, Loaded

NAME, TITLE = CODEX, "Codex"
# A tool's failure comes as PostToolUse, and Codex allows SessionEnd no more than 3 s.
EVENTS: Mapping[str, int] = {
    **dict.fromkeys((*hook_format.MAX_TRIGGERED_BY_EVENT, "PostToolUse"), hook_format.TIMEOUT_SECONDS),
    "SessionEnd": 3,
}
MATCH_OPTIONS: Sequence[str] = ("--agent", NAME)
LOCAL_SETTINGS = TEAM_SETTINGS = ".codex/hooks.json"
AFTER_SETUP = "Codex skips these hooks in silence until each user has trusted them, with /hooks."
TRANSCRIPTS = "~/.codex/sessions"
OVERRIDE_FILE = "AGENTS.override.md"

_ROLLOUTS = "rollout-*.jsonl"
_PATCH = r"(?s)\*\*\* Begin Patch\n.*?(?:\*\*\* End Patch|\Z)"
_TOOL_ITEMS = ("CommandExecution", "FileChange", "McpToolCall")
_MISUSE = ("unsupported call", "failed to parse", "apply_patch verification failed")


def turns_in(path: Path, parts: list[Path], n_bytes: int | None = None) -> set[str]:
    """The turns of the conversation that ends with this rollout."""
    turns = {turn.decode() for turn in re.findall(rb'"turn_id": ?"([\w-]+)"', path.read_bytes()[:n_bytes])}
    base = section(opening_of(path), "history_base")
    for earlier in parts:
        if earlier < path and base and earlier.stem.endswith(text_in(base, "thread_id")):
            turns |= turns_in(earlier, parts, base.get("end_byte_offset"))
    return turns


def instructions_in(folder: Path, watch: Callable[[Path], object] = str) -> Path:
    """The one file that Codex loads from a project's folder."""
    watch(folder / OVERRIDE_FILE)
    return folder / (OVERRIDE_FILE if os.path.isfile(folder / OVERRIDE_FILE) else "AGENTS.md")


def loads_by_itself(search: "FileSearch") -> "Loaded":
    folders = search.folders()
    top = next((place for place, folder in enumerate(folders) if os.path.exists(folder / ".git")), 0)
    home = Path(os.environ.get("CODEX_HOME") or os.path.expanduser("~/.codex"))
    files = [instructions_in(folder, search.watch) for folder in folders[: top + 1]]
    # Only in its home does Codex pass over an empty override.
    files.append(
        home / (OVERRIDE_FILE if "".join(search.read([home / OVERRIDE_FILE]).values()).strip() else "AGENTS.md")
    )
    return search.read(files), search.files_below([folders[0] / ".agents/skills"])


def find_sessions(files: Sequence[Path], workspace: Workspace) -> Iterator[Transcript]:
    for file in files:
        if file.match(_ROLLOUTS) and (opening := opening_of(file)) and not _is_subagent(opening):
            yield Transcript(text_in(opening, "id"), file, NAME)


def read(transcript: Transcript, workspace: Workspace) -> Reader:
    return _CodexReader(transcript, workspace)


class _CodexReader(Reader):
    """Codex logs no cost. A fork's file points to its parent's, and copies none of it."""

    def __init__(self, transcript: Transcript, workspace: Workspace) -> None:
        super().__init__(transcript, workspace)
        self.version = text_in(opening_of(transcript.path), "cli_version")
        self._failed_by_call: dict[str, bool] = {}
        self._logs_status = self._has_usage_records = False
        self._interventions = 0

    def rows(self) -> Iterator[Row]:
        parts = parts_of(self.transcript.path, self.transcript.session_id)
        for path in parts:
            yield from self.rows_in(path)
        for path in _subagent_files(parts, self.transcript.session_id):
            yield from ({**row, "subagent": text_in(opening_of(path), "id")} for row in self.rows_in(path))

    def count(self, row: Row) -> bool:
        payload = section(row, "payload")
        if row.get("type") in ("turn_context", "token_usage_record"):
            self.first_model = self.first_model or text_in(payload, "model") or None
        match row.get("type"), payload.get("type"):
            case "token_usage_record", _:
                call = text_in(payload, "response_id") or str(len(self.tokens_by_call))
                self.tokens_by_call[call] = _tokens_in(section(payload, "usage"))
                self._has_usage_records = True
            # Older versions write only these. Newer ones write them after each record, which they repeat.
            case "event_msg", "token_count" if not self._has_usage_records:
                tokens = _tokens_in(section(section(payload, "info"), "last_token_usage"))
                if tokens and (total := _running_total(row)) not in self._parents_totals:
                    self.tokens_by_call.setdefault(total, tokens)
            case "response_item", "function_call_output" | "custom_tool_call_output":
                is_misuse = text_of(payload.get("output")).startswith(_MISUSE)
                self._failed_by_call.setdefault(text_in(payload, "call_id"), is_misuse)
            case "event_msg", "item_completed":
                self._logs_status = True
                item = section(payload, "item")
                if item.get("type") in _TOOL_ITEMS and item.get("source") != "user_shell":
                    self._failed_by_call[text_in(item, "id")] = item.get("status") == "failed"
                    self._interventions += item.get("status") == "declined"
            case "event_msg", "turn_aborted":
                self._interventions += payload.get("reason") == "interrupted" and "subagent" not in row
        return row.get("type") in ("response_item", "token_usage_record")

    @cached_property
    def _parents_totals(self) -> set[str]:
        """A fork may begin with its parent's counts."""
        path = self.transcript.path
        parent = text_in(opening_of(path), "forked_from_id")
        files = set(parts_of(path, parent)) - {path} if parent else ()
        return {_running_total(row) for file in files for row in rows_of(file)}

    def further_amounts(self) -> dict[str, float | None]:
        results = self._failed_by_call.values()
        return {
            "tool_error_rate": sum(results) / len(results) if results and self._logs_status else None,
            "interventions": self._interventions,
        }

    def for_grader(self, row: Row) -> Row | None:
        """A hook's text is a message from the developer, as are the client's own instructions."""
        is_said = row.get("type") == "response_item" and section(row, "payload").get("role") != "developer"
        return row if is_said else None

    def steps(self, row: Row) -> Iterator[ReplayedEvent]:
        payload, subagent = section(row, "payload"), text_in(row, "subagent")
        if row.get("type") == "compacted":
            yield ReplayedEvent("SessionStart", "", subagent, is_compaction=True)
        elif (item := section(payload, "item")).get("type") == "UserMessage":
            yield ReplayedEvent("UserPromptSubmit", text_of(item.get("content")), subagent)
        elif payload.get("type") in ("function_call", "custom_tool_call"):
            arguments = parse_row(text_in(payload, "arguments").encode(errors="replace")) or {}
            text = text_in(payload, "input") or text_in(arguments, "cmd") or hook_format.tool_call_text(arguments)
            yield ReplayedEvent("PreToolUse", without_file_contents(text), subagent)


def _tokens_in(usage: Row) -> float:
    """Cached and reasoning tokens are inside these two."""
    return sum(amount_of(usage.get(key)) or 0 for key in ("input_tokens", "output_tokens"))


def _running_total(row: Row) -> str:
    """Tells one reply's `token_count` from another's. Codex repeats one, as when its rate limits change."""
    return str(section(section(section(row, "payload"), "info"), "total_token_usage"))


def parts_of(path: Path, session_id: str) -> list[Path]:
    """The rollouts of the main conversation, oldest first."""
    named = (file for day in _days_around(path) for file in day.glob(_ROLLOUTS) if session_id in file.name)
    return sorted({path, *(file for file in named if opening_of(file).get("id") == session_id)})


def _subagent_files(parts: list[Path], session_id: str) -> list[Path]:
    last_day = time.strftime("%Y/%m/%d", time.localtime(parts[-1].stat().st_mtime))
    days = {day for day in _days_around(parts[0]) if parts[0].parent <= day and "/".join(day.parts[-3:]) <= last_day}
    files = sorted(file for day in {parts[0].parent, *days} for file in day.glob(_ROLLOUTS))
    return [file for file in files if _is_subagent(opening := opening_of(file)) and opening["session_id"] == session_id]


def _days_around(path: Path) -> list[Path]:
    """A rollout is in the folder of the day on which it began, such as `sessions/2026/03/05`."""
    is_in_place = path.match("[0-9][0-9][0-9][0-9]/[0-9][0-9]/[0-9][0-9]/*")
    return list(path.parents[3].glob("*/*/*")) if is_in_place else [path.parent]


@lru_cache(maxsize=4096)
def opening_of(path: Path) -> Row:
    """What a rollout's first row says of it. Every session of a day looks at the day's other files."""
    with suppress(OSError):
        if (first := next(rows_of(path), {})).get("type") == "session_meta":
            keys = ("id", "session_id", "forked_from_id", "history_base", "cli_version")
            return {key: section(first, "payload").get(key) for key in keys}
    return {}


def _is_subagent(opening: Row) -> bool:
    return opening.get("session_id") not in (None, opening.get("id"))


def without_file_contents(command: str) -> str:
    """Of a patch, only the lines that name its files are matched."""
    if "*** Begin Patch" not in command:
        return command
    return re.sub(_PATCH, lambda patch: "\n".join(re.findall(r"(?m)^\*\*\* \w+ File: (.*)", patch[0])), command)
