"""Internal. Codex. Its hook events have Claude Code's form, and its transcripts are called rollouts."""

import re
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from lesson_pipeline.catalog.documents import section
from lesson_pipeline.harness.agents import hook_events
from lesson_pipeline.harness.agents.events import Options
from lesson_pipeline.harness.holdout.rendering import UTF_8
from lesson_pipeline.harness.log_files import Row, parse_row, rows_of, text_in
from lesson_pipeline.harness.places import Workspace
from lesson_pipeline.harness.transcripts.reader import Reader, Step, Transcript
from lesson_pipeline.harness.transcripts.rows import amount_of, text_of

NAME, TITLE = "codex", "Codex"
# A tool's failure comes as PostToolUse, and Codex allows SessionEnd no more than 3 s.
EVENTS: Mapping[str, int] = {
    **dict.fromkeys((*hook_events.MAX_TRIGGERED_BY_EVENT, "PostToolUse"), hook_events.TIMEOUT_SECONDS),
    "SessionEnd": 3,
}
MATCH_OPTIONS: Sequence[str] = ("--agent", NAME)
LOCAL_SETTINGS = TEAM_SETTINGS = ".codex/hooks.json"
AFTER_SETUP = "Codex skips these hooks in silence until each user has trusted them, with /hooks."
TRANSCRIPTS = "~/.codex/sessions"

_ROLLOUTS = "rollout-*.jsonl"
_PATCH = r"(?s)\*\*\* Begin Patch\n.*?(?:\*\*\* End Patch|\Z)"
_TOOL_ITEMS = ("CommandExecution", "FileChange", "McpToolCall")
_MISUSE = ("unsupported call", "failed to parse", "apply_patch verification failed")


def default_workspace() -> Path:
    """Codex runs a hook in the folder where it was started, and names no project."""
    here = Path.cwd()
    folders = (folder for folder in (here, *here.parents) if folder != Path.home())
    return next((one for one in folders if (one / TEAM_SETTINGS).exists() or (one / ".git").exists()), here)


def respond(payload: Row, root: Path, options: Options) -> Row | None:
    if not (event := hook_events.parse_event(payload)):
        return None
    path = Path(event.transcript or "")
    event = event._replace(
        text=_without_file_contents(event.text) if event.name == "PreToolUse" else event.text,
        context=event.context._replace(parents=lambda _: [text_in(_opening_of(path), "forked_from_id")]),
        harness=NAME,
        encoding=UTF_8,
    )
    return hook_events.respond(event, root, options)


def find_sessions(files: Sequence[Path], workspace: Workspace) -> Iterator[Transcript]:
    for file in files:
        if file.match(_ROLLOUTS) and (opening := _opening_of(file)) and not _is_subagent(opening):
            yield Transcript(text_in(opening, "id"), file, NAME)


def read(transcript: Transcript, workspace: Workspace) -> Reader:
    return _CodexReader(transcript, workspace)


class _CodexReader(Reader):
    """Codex logs no cost. A fork's file points to its parent's, and copies none of it."""

    def __init__(self, transcript: Transcript, workspace: Workspace) -> None:
        super().__init__(transcript, workspace)
        self.version = text_in(_opening_of(transcript.path), "cli_version")
        self._failed_by_call: dict[str, bool] = {}
        self._logs_status = False
        self._interventions = 0

    def rows(self) -> Iterator[Row]:
        yield from self.rows_in(self.transcript.path)
        for path in self._subagent_files():
            yield from ({**row, "subagent": text_in(_opening_of(path), "id")} for row in self.rows_in(path))

    def count(self, row: Row) -> bool:
        payload = section(row, "payload")
        match row.get("type"), payload.get("type"):
            case "token_usage_record", _:
                # Cached and reasoning tokens are inside these two.
                counts = (amount_of(section(payload, "usage").get(key)) for key in ("input_tokens", "output_tokens"))
                call = text_in(payload, "response_id") or str(len(self.tokens_by_call))
                self.tokens_by_call[call] = sum(filter(None, counts))
                self.first_model = self.first_model or text_in(payload, "model") or None
            case "response_item", "function_call_output" | "custom_tool_call_output":
                is_misuse = text_of(payload.get("output")).startswith(_MISUSE)
                self._failed_by_call.setdefault(text_in(payload, "call_id"), is_misuse)
            case "event_msg", "item_completed":
                self._logs_status = True
                if (item := section(payload, "item")).get("type") in _TOOL_ITEMS:
                    self._failed_by_call[text_in(item, "id")] = item.get("status") == "failed"
                    self._interventions += item.get("status") == "declined"
            case "event_msg", "turn_aborted":
                self._interventions += payload.get("reason") == "interrupted" and "subagent" not in row
        return row.get("type") == "response_item"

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

    def steps(self, row: Row) -> Iterator[Step]:
        payload, subagent = section(row, "payload"), text_in(row, "subagent")
        if row.get("type") == "compacted":
            yield Step("SessionStart", "", subagent, is_compaction=True)
        elif (item := section(payload, "item")).get("type") == "UserMessage":
            yield Step("UserPromptSubmit", text_of(item.get("content")), subagent)
        elif payload.get("type") in ("function_call", "custom_tool_call"):
            arguments = parse_row(text_in(payload, "arguments").encode(errors="replace")) or {}
            text = text_in(payload, "input") or text_in(arguments, "cmd") or hook_events.tool_call_text(arguments)
            yield Step("PreToolUse", _without_file_contents(text), subagent)

    def _subagent_files(self) -> list[Path]:
        """Each is in the folder of the day on which it began, such as `sessions/2026/03/05`."""
        path, days = self.transcript.path, {self.transcript.path.parent}
        if path.match("[0-9][0-9][0-9][0-9]/[0-9][0-9]/[0-9][0-9]/*"):
            last_day = path.parents[3] / time.strftime("%Y/%m/%d", time.localtime(path.stat().st_mtime))
            days.update(day for day in path.parents[3].glob("*/*/*") if path.parent < day <= last_day)
        openings = ((file, _opening_of(file)) for day in sorted(days) for file in sorted(day.glob(_ROLLOUTS)))
        own = self.transcript.session_id
        return [file for file, opening in openings if _is_subagent(opening) and opening.get("session_id") == own]


@lru_cache(maxsize=4096)
def _opening_of(path: Path) -> Row:
    """What a rollout's first row says of it. Every session of a day looks at the day's other files."""
    with suppress(OSError):
        if (first := next(rows_of(path), {})).get("type") == "session_meta":
            keys = ("id", "session_id", "forked_from_id", "cli_version")
            return {key: section(first, "payload").get(key) for key in keys}
    return {}


def _is_subagent(opening: Row) -> bool:
    return opening.get("session_id") not in (None, opening.get("id"))


def _without_file_contents(command: str) -> str:
    """Of a patch, only the lines that name its files are matched."""
    if "*** Begin Patch" not in command:
        return command
    return re.sub(_PATCH, lambda patch: "\n".join(re.findall(r"(?m)^\*\*\* \w+ File: (.*)", patch[0])), command)
