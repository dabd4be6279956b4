"""How a client's output is read. `agent_tests/test_trial.py` runs the real clients."""

import json

import pytest

from lesson_pipeline.trial.clients.presets import PRESETS

USAGE = {"inputTokens": 1, "cacheCreationInputTokens": 20, "cacheReadInputTokens": 300, "outputTokens": 4000}
REPLY = {"type": "assistant", "message": {"id": "m1", "usage": {"input_tokens": 700, "output_tokens": 30}}}
RESULT = {"type": "result", "subtype": "success", "result": "Done."}


def ending(agent, status, *rows):
    return PRESETS[agent].read_ending(status, "\n".join(["Not JSON", *map(json.dumps, rows)]), "")


def test_claude_codes_tokens_are_those_of_every_model():
    read = ending("claude-code", 0, RESULT | {"modelUsage": {"a": USAGE, "b": USAGE}, "total_cost_usd": 0.25})
    assert (read.answer, read.amounts, read.outage) == ("Done.", {"tokens": 8642, "cost_usd": 0.25}, None)


def test_a_run_that_was_stopped_has_its_tokens_so_far_and_no_cost():
    read = ending("claude-code", None, REPLY, REPLY)
    assert (read.amounts, read.outage) == ({"tokens": 730}, None)


@pytest.mark.parametrize(
    ("agent", "status", "row", "cause"),
    [
        ("claude-code", 1, RESULT | {"is_error": True, "result": "Usage limit reached"}, "Usage limit reached"),
        ("claude-code", 0, REPLY, "assistant"),
        ("claude-code", None, {"type": "system", "subtype": "api_retry"}, "still waiting for the API"),
        ("codex", 1, {"type": "turn.failed", "error": {"message": "Too many requests"}}, "Too many requests"),
        ("codex", None, {"type": "error", "message": "Reconnecting"}, "Reconnecting"),
        ("gptme", 75, {"type": "error", "message": "Quota"}, "Quota"),
    ],
)
def test_an_outage_is_told_from_a_failure(agent, status, row, cause):
    read = ending(agent, status, row)
    assert cause in (read.usage_limit or read.outage or read.crash)


@pytest.mark.parametrize(
    "said",
    [
        [("assistant", "42\n\n```complete\n```")],
        [("assistant", "42"), ("user", "<system>No tool call detected."), ("assistant", "Done.\n```complete\n```")],
    ],
)
def test_gptmes_answer_is_without_its_way_of_ending(said):
    rows = [{"role": role, "content": content} for role, content in [("user", "What is it?"), *said]]
    assert ending("gptme", 0, *rows).answer == "42"
