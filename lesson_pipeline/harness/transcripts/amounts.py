"""Internal. What a session used and how smoothly it ran, counted from its transcript. No text is kept."""

import math
from datetime import UTC, datetime
from itertools import pairwise
from typing import NamedTuple

from lesson_pipeline.catalog.documents import section
from lesson_pipeline.harness.holdout.recording import possible_times
from lesson_pipeline.harness.holdout.session_log import Session
from lesson_pipeline.harness.log_files import Row, text_in
from lesson_pipeline.harness.matching.index import GPTME
from lesson_pipeline.harness.notices import warn
from lesson_pipeline.harness.transcripts.rows import blocks_of, text_of, time_of
from lesson_pipeline.harness.transcripts.session_files import OwnRows

MAX_ACTIVE_GAP_SECONDS = 300
_TOKEN_KEYS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens", "output_tokens")
_GPTME_TOKEN_KEYS = ("input_tokens", "cache_creation_tokens", "cache_read_tokens", "output_tokens")
_REFUSAL = "The user doesn't want to"
_INTERRUPT = "[Request interrupted by user"
_NOT_THE_TOOLS_FAULT = (_REFUSAL, _INTERRUPT, "Permission to use", "<tool_use_error>Sibling tool call errored")


class Measurement(NamedTuple):
    session: Session
    ended: datetime
    amounts: dict[str, float]
    """Those that the transcript shows. An amount that it does not show is left out, and is never 0."""
    details: Row
    """What helps to judge the amounts: the client's version, and how many lines could not be read."""

    def as_row(self) -> Row:
        return {**self.session.as_row(), **self.details, "timestamp": self.ended.isoformat(), "grades": self.amounts}


def measure(rows: OwnRows) -> Measurement | None:
    """`None` if the model never answered: such a session has no amounts, and would otherwise look cheap."""
    transcript = rows.transcript
    tally = _GptmeTally() if transcript.harness == GPTME else _ClaudeCodeTally(rows.is_fork)
    times, version = [], ""
    for row in rows:
        if tally.add(row) and (time := time_of(row)):
            times.append(time)
            version = version or text_in(row, "version")
    if not tally.tokens_by_call:
        return None
    earliest, latest = (bound.timestamp() for bound in possible_times())
    if not (times := sorted(time for time in times if earliest <= time <= latest)):
        warn(f"{transcript.path} is left out, because none of its messages has a possible time; check the clock")
        return None
    if rows.n_unreadable:
        warn(f"{transcript.path}: the amounts may be too low; lines that are not JSON rows: {rows.n_unreadable:,}")
    details = {"harness_version": version, "unreadable_lines": rows.n_unreadable}
    amounts = {
        "tokens": sum(tally.tokens_by_call.values()) or None,
        "model_calls": len(tally.tokens_by_call),
        "active_seconds": round(sum(min(end - start, MAX_ACTIVE_GAP_SECONDS) for start, end in pairwise(times)), 3),
        **tally.further_amounts(),
    }
    return Measurement(
        Session(transcript.session_id, None, tally.first_model, transcript.harness, str(transcript.path)),
        datetime.fromtimestamp(times[-1], UTC),
        {name: amount for name, amount in amounts.items() if amount is not None},
        {name: detail for name, detail in details.items() if detail},
    )


class _ClaudeCodeTally:
    def __init__(self, is_fork: bool) -> None:
        self.tokens_by_call: dict[str, float] = {}
        self.first_model: str | None = None
        self._is_fork = is_fork
        self._cost: float | None = None
        self._main_calls: set[str] = set()
        self._plan_reviews: set[str] = set()
        self._failed_by_result: dict[str, bool] = {}
        self._interventions: set[str] = set()
        self._follows_refusal = False

    def add(self, row: Row) -> bool:
        """Count a row, and say whether it is part of the conversation."""
        match row.get("type"):
            case "assistant":
                self._add_reply(row, section(row, "message"))
            case "user":
                self._add_input(row, section(row, "message").get("content"))
            case "cost-state":
                # A fork's running total starts at its parent's, and that is not in the file.
                is_known = not self._is_fork and not row.get("hasUnknownModelCost")
                self._cost = _amount(row.get("totalCostUSD")) if is_known else None
        return row.get("type") in ("assistant", "user")

    def further_amounts(self) -> dict[str, float | None]:
        results = self._failed_by_result.values()
        return {
            "tool_error_rate": sum(results) / len(results) if results else None,
            "interventions": len(self._interventions),
            "cost_usd": self._cost,
        }

    def _add_reply(self, row: Row, message: Row) -> None:
        """A reply has a row for each of its blocks. All repeat its usage, in which only the output grows."""
        if message.get("model") == "<synthetic>" or row.get("isApiErrorMessage"):
            return
        call = text_in(message, "id") or text_in(row, "requestId") or text_in(row, "uuid")
        tokens = sum(_amount(section(message, "usage").get(key)) or 0 for key in _TOKEN_KEYS)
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
        self._failed_by_result[call] = is_error and not denial and not text.startswith(_NOT_THE_TOOLS_FAULT)
        # Without a terminal, a call that lacks permission is marked as rejected though nobody was asked.
        is_attended = not text_in(row, "entrypoint").startswith("sdk")
        if text.startswith(_REFUSAL) or (is_error and denial == "user-rejected" and is_attended):
            self._follows_refusal = True
            if call not in self._plan_reviews:
                self._interventions.add(call)


class _GptmeTally:
    """gptme marks neither a tool's failure nor a refusal."""

    def __init__(self) -> None:
        self.tokens_by_call: dict[str, float] = {}
        self.first_model: str | None = None
        self._cost = 0.0

    def add(self, row: Row) -> bool:
        if row.get("role") == "assistant":
            metadata = section(row, "metadata")
            usage = section(metadata, "usage") or metadata
            tokens = sum(_amount(usage.get(key)) or 0 for key in _GPTME_TOKEN_KEYS)
            self.tokens_by_call[str(len(self.tokens_by_call))] = tokens
            self.first_model = self.first_model or text_in(metadata, "model") or None
            self._cost += _amount(metadata.get("cost")) or 0
        return "role" in row

    def further_amounts(self) -> dict[str, float | None]:
        return {"cost_usd": self._cost or None}  # It logs 0 for a model whose price it does not know.


def _amount(value: object) -> float | None:
    return value if isinstance(value, int | float) and 0 <= value < math.inf else None
