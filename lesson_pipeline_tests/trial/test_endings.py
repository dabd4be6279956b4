"""How an agent's output is read. `agent_tests/test_trial.py` runs the real clients."""

import json

import pytest

from lesson_pipeline.trial.clients.headless import LOGS_FOLLOW, reads_as_usage_limit
from lesson_pipeline.trial.clients.presets import client_for

USAGE = {"inputTokens": 1, "cacheCreationInputTokens": 20, "cacheReadInputTokens": 300, "outputTokens": 4000}
START = {"type": "system", "subtype": "init", "model": "m-1", "claude_code_version": "2"}
REPLY = {"type": "assistant", "message": {"id": "m1", "usage": {"input_tokens": 700, "output_tokens": 30}}}
RESULT = {"type": "result", "subtype": "success", "result": "Done."}
ERROR = RESULT | {"is_error": True, "terminal_reason": "api_error"}
FATAL = "· ERROR    Fatal error occurred\n· ERROR    {}\n· ERROR      at context_window.py:429\n"


def ending(agent, status, *rows, errors="", logs=()):
    lines = ["Not JSON", *map(json.dumps, rows), *([LOGS_FOLLOW, *map(json.dumps, logs)] if logs else [])]
    return client_for(agent, "agent").read_ending(status, "\n".join(lines), errors)


def kinds(read):
    return [kind for kind in ("failure", "usage_limit", "outage", "crash") if getattr(read, kind)]


def bash(command, **more):
    call = {"type": "tool_use", "name": "Bash", "input": {"command": command}}
    return {"type": "assistant", "message": {"content": [call]}, **more}


def failed_turn(message):
    return {"type": "turn.failed", "error": {"message": message}}


def message(role, content):
    return {"type": "message", "role": role, "content": content, "timestamp": ""}


def test_claude_codes_tokens_are_those_of_every_model():
    read = ending("claude-code", 0, RESULT | {"modelUsage": {"a": USAGE, "b": USAGE}, "total_cost_usd": 0.25})
    assert (read.answer, read.amounts, kinds(read)) == ("Done.", {"tokens": 8642, "cost_usd": 0.25}, [])


def test_a_run_that_was_stopped_has_its_tokens_so_far_and_no_cost():
    read = ending("claude-code", None, REPLY, REPLY)
    assert (read.amounts, kinds(read)) == ({"tokens": 730}, [])


@pytest.mark.parametrize(
    ("agent", "status", "row", "kind"),
    [
        ("claude-code", 1, RESULT | {"subtype": "error_max_turns"}, "failure"),
        ("claude-code", 1, ERROR | {"terminal_reason": "prompt_too_long"}, "failure"),
        ("claude-code", 1, ERROR | {"terminal_reason": "rapid_refill_breaker"}, "failure"),
        ("claude-code", 1, ERROR | {"terminal_reason": "malformed_tool_use_exhausted"}, "failure"),
        ("claude-code", 1, ERROR | {"api_error_status": 429}, "usage_limit"),
        ("claude-code", 1, ERROR | {"result": "You've hit your session limit · resets 3am"}, "usage_limit"),
        ("claude-code", 1, ERROR, "outage"),
        ("claude-code", 139, bash("grep 'context window' notes"), "crash"),
        ("claude-code", None, {"subtype": "api_retry", "error_status": 529}, "outage"),
        ("claude-code", None, {"subtype": "api_retry", "error_status": 429}, "usage_limit"),
        ("codex", 1, failed_turn("Codex ran out of room in the model's context window."), "failure"),
        ("codex", 1, failed_turn("You've hit your usage limit.\nTry again later."), "usage_limit"),
        ("codex", 1, failed_turn("unexpected status 401 Unauthorized"), "outage"),
        ("codex", 101, {"type": "turn.started"}, "crash"),
        ("codex", None, {"type": "error", "message": "Reconnecting... 2/5"}, "outage"),
    ],
)
def test_the_agents_own_failure_is_told_from_a_limit_an_outage_and_a_crash(agent, status, row, kind):
    assert kinds(ending(agent, status, row)) == [kind]


@pytest.mark.parametrize(
    ("status", "cause", "kind"),
    [
        (76, "prompt is too\n           long: 240100 tokens", "failure"),  # gptme sees a 401 in the number.
        (75, "Slow down", "usage_limit"),
        (77, "No such model", "outage"),
        (1, "KeyError", "crash"),
    ],
)
def test_gptmes_ending_goes_by_its_error_and_then_by_its_status(status, cause, kind):
    assert kinds(ending("gptme", status, errors=FATAL.format(cause))) == [kind]


@pytest.mark.parametrize(
    ("status", "last_words", "kind"),
    [
        (124, "", "failure"),
        (75, "", "usage_limit"),
        (1, "The conversation no longer fits in the context window.", "failure"),
        (1, "openai.BadRequestError: context_length_exceeded", "failure"),
        (1, "Error: Reached max turns (30)", "failure"),
        (1, "Error code: 429", "usage_limit"),
        (1, "You exceeded your current quota", "usage_limit"),
        (7, "curl: Failed to connect to the server", "outage"),
        (1, "Invalid API key", "outage"),
        (127, "agent.sh: line 429: llm: not found", "crash"),
        (1, "cp: Disk quota exceeded", "crash"),
        (1, "", "crash"),
    ],
)
def test_a_commands_ending_goes_by_its_status_and_then_by_its_last_words(status, last_words, kind):
    read = client_for(None, "agent").read_ending(status, "", last_words and f"Usage limit reached\n{last_words}\n")
    assert (kinds(read), read.commands) == ([kind], None)


def test_a_command_that_prints_a_clients_stream_is_read_as_that_client():
    read = ending(None, 0, START, bash("ls"), bash("pwd", parent_tool_use_id="t"), ERROR | {"api_error_status": 429})
    assert (read.model, read.commands, kinds(read)) == ("m-1", ["ls", "pwd"], ["usage_limit"])
    assert ending(None, 0, {"type": "result", "command": "ls"}).commands is None


@pytest.mark.parametrize(
    ("answer", "is_limit"),
    [
        ("Usage limit reached. Try again tomorrow.", True),
        ("Your credit balance is too low", True),
        ("I could not add the rate limit, nor the quota.", False),
        ("The tests expect 'Rate limit exceeded'. " + "I looked further. " * 30, False),
    ],
)
def test_only_a_short_notice_reads_as_a_usage_limit(answer, is_limit):
    assert reads_as_usage_limit(answer) == is_limit


def test_codexs_subagents_and_model_come_from_its_session_files():
    def ran(thread, script):
        item = {"type": "CommandExecution", "command": ["/bin/bash", "-lc", script]}
        return {"type": "event_msg", "payload": {"thread_id": thread, "item": item}}

    item = {"id": "1", "type": "command_execution", "command": "/bin/bash -lc \"echo 'a b'\""}
    usage = {"input_tokens": 700, "output_tokens": 30}
    stream = [
        {"type": "thread.started", "thread_id": "main"},
        *({"type": kind, "item": item} for kind in ("item.started", "item.completed")),
        {"type": "turn.completed", "usage": usage},
    ]
    sessions = [
        {"type": "turn_context", "timestamp": "2", "payload": {"model": "small"}},
        {"type": "turn_context", "timestamp": "1", "payload": {"model": "large"}},
        *({"type": "token_usage_record", "payload": {"response_id": reply, "usage": usage}} for reply in "ab"),
        *(ran("main", "echo 'a b'"), ran("sub", "ls | wc")),
    ]
    read = ending("codex", 0, *stream, logs=sessions)
    assert (read.commands, read.model, read.amounts) == (["echo 'a b'", "ls | wc"], "large", {"tokens": 1460})


@pytest.mark.parametrize(
    "call",
    [
        "```shell\nls\npwd\n```",
        "<tool-use>\n<shell>\nls\npwd\n</shell>\n</tool-use>",
        '@shell(call_1): {"command": "ls\\npwd"}',
    ],
)
def test_gptmes_commands_are_read_in_each_of_its_formats(call):
    reply = f"<think>\n```shell\nrm a\n```\n</think>\n```bash\nrm b\n```\n{call}\nThat is all."
    printed_by_a_command = {"role": "assistant", "content": "```shell\nrm c\n```"}
    assert ending("gptme", 0, printed_by_a_command, message("assistant", reply)).commands == ["ls\npwd"]


@pytest.mark.parametrize(
    "said",
    [
        [("assistant", "42\n\n```complete\n```")],
        [("assistant", "42"), ("user", "<system>No tool call detected."), ("assistant", "Done.\n```complete\n```")],
    ],
)
def test_gptmes_answer_is_without_its_way_of_ending(said):
    assert ending("gptme", 0, *(message(*one) for one in [("user", "What is it?"), *said])).answer == "42"
