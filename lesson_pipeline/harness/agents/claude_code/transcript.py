"""Internal. Reading one of Claude Code's transcripts."""

import re
from collections.abc import Iterator

from lesson_pipeline.catalog.documents import section
from lesson_pipeline.harness.agents.claude_code.related_files import copied_uuids, subagent_files
from lesson_pipeline.harness.agents.hook_format import HEADER, tool_call_text
from lesson_pipeline.harness.agents.reader import Reader, ReplayedEvent, Transcript
from lesson_pipeline.harness.log_files import Row, amount_of, blocks_of, text_in, text_of, time_of
from lesson_pipeline.harness.places import Workspace

TOKEN_KEYS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens", "output_tokens")
_REFUSAL = "The user doesn't want to"
_INTERRUPT = "[Request interrupted by user"
_NOT_THE_TOOLS_FAULT = (_REFUSAL, _INTERRUPT, "Permission to use", "<tool_use_error>Sibling tool call errored")
_DIED_WITH_THE_CLIENT = "killed while Claude Code was shutting down"
_NOT_PROMPTS = ("<local-command-", "<command-name>", "<bash-", _INTERRUPT)
# The client may also write a hook's text into a message, inside a reminder.
_INJECTED = re.compile(rf"(?:<system-reminder>[^<]*)?{re.escape(HEADER)}.*?(?:</system-reminder>\s*|\Z)", re.DOTALL)


class ClaudeCodeReader(Reader):
    def __init__(self, transcript: Transcript, workspace: Workspace) -> None:
        super().__init__(transcript, workspace)
        self._copied = copied_uuids(transcript.path, workspace)
        # Without the parent's file, the hook's log still tells when the fork was made.
        self._forked = None if self._copied else self.logged_fork_time()
        # A fork's running total starts at its parent's, which is not in the file. After `/branch` it starts at 0.
        self._has_own_total = not self._copied and not self._forked
        self._cost: float | None = None
        self._main_calls: set[str] = set()
        self._plan_reviews: set[str] = set()
        self._failed_by_result: dict[str, bool] = {}
        self._interventions: set[str] = set()
        self._follows_refusal = False

    def rows(self) -> Iterator[Row]:
        for row in self.rows_in(self.transcript.path):
            is_before_fork = self._forked and (time_of(row) or self._forked) < self._forked
            if text_in(row, "uuid") not in self._copied and not is_before_fork:
                yield row
        for path in subagent_files(self.transcript.path, self.transcript.session_id):
            yield from ({"agentId": path.stem, **row, "isSidechain": True} for row in self.rows_in(path))

    def count(self, row: Row) -> bool:
        match row.get("type"):
            case "assistant":
                self._add_reply(row, section(row, "message"))
            case "user":
                self._add_input(row, section(row, "message").get("content"))
            case "system" if text_in(row, "content").startswith("<command-name>/branch<") and not self._main_calls:
                self._has_own_total = True
            case "cost-state":
                is_known = self._has_own_total and not row.get("hasUnknownModelCost")
                self._cost = amount_of(row.get("totalCostUSD")) if is_known else None
        if is_said := row.get("type") in ("assistant", "user"):
            self.version = self.version or text_in(row, "version")
        return is_said

    def further_amounts(self) -> dict[str, float | None]:
        results = self._failed_by_result.values()
        return {
            "tool_error_rate": sum(results) / len(results) if results else None,
            "interventions": len(self._interventions),
            "cost_usd": self._cost,
        }

    def for_grader(self, row: Row) -> Row | None:
        """Rows of the other types repeat what hooks have said."""
        if row.get("type") == "user":
            return row | {"message": _without_lessons(section(row, "message"))}
        is_said = row.get("type") == "assistant" or section(row, "attachment").get("type") == "queued_command"
        return row if is_said else None

    def steps(self, row: Row) -> Iterator[ReplayedEvent]:
        subagent = (text_in(row, "agentId") or "subagent") if row.get("isSidechain") else ""
        content = section(row, "message").get("content")
        if row.get("subtype") == "compact_boundary":
            yield ReplayedEvent("SessionStart", "", subagent, is_compaction=True)
        elif row.get("type") == "assistant":
            calls = (block for block in blocks_of(content) if block.get("type") == "tool_use")
            yield from (ReplayedEvent("PreToolUse", tool_call_text(section(call, "input")), subagent) for call in calls)
        elif section(row, "attachment").get("type") == "queued_command":
            yield ReplayedEvent("UserPromptSubmit", text_of(row["attachment"].get("prompt")), subagent)
        elif row.get("type") == "user" and not any(map(row.get, ("isMeta", "isCompactSummary"))):
            is_result = any(block.get("type") == "tool_result" for block in blocks_of(content))
            if not is_result and not (text := text_of(content)).startswith(_NOT_PROMPTS):
                yield (
                    ReplayedEvent("SubagentStart", "", subagent)
                    if subagent
                    else ReplayedEvent("UserPromptSubmit", text)
                )

    def _add_reply(self, row: Row, message: Row) -> None:
        """A reply has a row for each of its blocks. All repeat its usage, in which only the output grows."""
        if message.get("model") == "<synthetic>" or row.get("isApiErrorMessage"):
            return
        call = text_in(message, "id") or text_in(row, "requestId") or text_in(row, "uuid")
        tokens = _tokens_in(section(message, "usage"))
        if row.get("isSidechain") and call in self._main_calls:
            return  # A side question replays the session's replies, with a usage of its own.
        if not row.get("isSidechain"):
            self._main_calls.add(call)
            self.first_model = self.first_model or text_in(message, "model") or None
            self._cost = None  # A total that was written before this reply is out of date.
            self._follows_refusal = False
        self.tokens_by_call[call] = max(tokens, self.tokens_by_call.get(call, 0))
        blocks = blocks_of(message.get("content"))
        self._plan_reviews.update(text_in(block, "id") for block in blocks if block.get("name") == "ExitPlanMode")

    def _add_input(self, row: Row, content: object) -> None:
        for block in blocks_of(content):
            if block.get("type") == "tool_result":
                self._add_result(row, block)
            # A refusal is followed by an interrupt "for tool use", which is the same act.
            text = text_in(block, "text")
            is_same_act = self._follows_refusal and "for tool use" in text
            if text.startswith(_INTERRUPT) and not is_same_act and not row.get("isSidechain"):
                self._interventions.add(text_in(row, "uuid") or text_in(row, "timestamp"))

    def _add_result(self, row: Row, block: Row) -> None:
        call, is_error = text_in(block, "tool_use_id"), block.get("is_error") is True
        text, denial = text_of(block.get("content")) if is_error else "", row.get("toolDenialKind")
        is_excused = denial or text.startswith(_NOT_THE_TOOLS_FAULT) or _DIED_WITH_THE_CLIENT in text
        self._failed_by_result[call] = is_error and not is_excused
        # Without a terminal, a call that lacks permission is marked as rejected though nobody was asked.
        is_attended = not text_in(row, "entrypoint").startswith("sdk")
        if text.startswith(_REFUSAL) or (is_error and denial == "user-rejected" and is_attended):
            self._follows_refusal = True
            if call not in self._plan_reviews:
                self._interventions.add(call)


def _tokens_in(usage: Row) -> float:
    """`iterations` lists all the work behind a reply. The totals leave some of it out, such as an advisor's."""
    totals, *iterations = (
        sum(amount_of(part.get(key)) or 0 for key in TOKEN_KEYS)
        for part in (usage, *blocks_of(usage.get("iterations")))
    )
    return max(totals, sum(iterations))


def _without_lessons(value: object) -> object:
    if isinstance(value, dict):
        return {key: _without_lessons(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_without_lessons, value))
    return _INJECTED.sub("", value) if isinstance(value, str) and HEADER in value else value
