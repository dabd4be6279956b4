"""Invented events and rows of Codex's shape. `make test-agents` runs the real Codex."""

import io
import json

import pytest

from lesson_pipeline.harness.cli import main

CODEX = ("--agent", "codex")
USAGE = {"input_tokens": 1000, "cached_input_tokens": 400, "output_tokens": 50, "reasoning_output_tokens": 10}


@pytest.fixture(autouse=True)
def _nothing_is_withheld(set_epsilon):
    set_epsilon(0)


def save(workspace, thread, *rows, session="session-1"):
    opening = ("session_meta", {"id": thread, "session_id": session, "cli_version": "0.177.3"})
    lines = (
        json.dumps({"timestamp": f"2026-03-02T09:00:0{second}Z", "type": kind, "payload": payload}) + "\n"
        for second, (kind, payload) in enumerate([opening, *rows])
    )
    day = "02" if thread == session else "03"
    return workspace.write(f"sessions/2026/03/{day}/rollout-{thread}.jsonl", "".join(lines))


def reply(name):
    return "token_usage_record", {"response_id": name, "model": "big", "usage": USAGE}


def said(role, text):
    return "response_item", {"type": "message", "role": role, "content": [{"type": "input_text", "text": text}]}


def command_ended(call, status):
    return "event_msg", {"type": "item_completed", "item": {"type": "CommandExecution", "id": call, "status": status}}


def test_a_rollout_is_measured_with_its_subagents_and_graded_without_its_lessons(workspace, hook, command):
    path = save(
        workspace,
        "session-1",
        said("user", "Fix it"),
        said("developer", "Pull first."),
        reply("r1"),
        ("event_msg", {"type": "token_count", "info": {"last_token_usage": USAGE}}),
        command_ended("c1", "failed"),
        ("response_item", {"type": "function_call_output", "call_id": "c1", "output": "Process exited with code 3"}),
        ("response_item", {"type": "function_call_output", "call_id": "c2", "output": "unsupported call: x"}),
        command_ended("c3", "declined"),
        ("event_msg", {"type": "turn_aborted", "reason": "interrupted"}),
    )
    save(workspace, "a-subagent", reply("r2"), command_ended("c4", "completed"))
    save(workspace, "a-strangers-subagent", reply("r3"), session="session-2")
    hook("SessionEnd", *CODEX, transcript_path=str(path))
    [stored] = workspace.rows("outcomes")
    assert (stored["harness"], stored["model"], stored["harness_version"]) == ("codex", "big", "0.177.3")
    amounts = {"tokens": 2100, "model_calls": 2, "active_seconds": 6, "tool_error_rate": 0.5, "interventions": 2}
    assert stored["grades"] == amounts

    workspace.write("lesson-pipeline.toml", '[hook]\ngrader = "cat > seen; echo 1"')
    assert "0 stored, 1 unchanged, 0 without" in command("measure", "sessions", "--grade")
    seen = (workspace.path / "seen").read_text()
    assert ("Fix it" in seen, "Pull first." in seen) == (True, False)


def test_a_patch_is_matched_on_its_file_names_and_not_on_their_contents(workspace, hook):
    for name in ("deploy", "terraform"):
        workspace.add_lesson(name, keywords=[name])
    patch = "*** Begin Patch\n*** Add File: deploy.sh\n+terraform apply\n*** End Patch"
    hook("PreToolUse", *CODEX, tool_name="apply_patch", tool_input={"command": patch})
    assert (workspace.arms(), workspace.rows("dropout")[0]["harness"]) == ([(["deploy"], [])], "codex")


def test_a_lesson_for_codex_only_is_shortened_by_bytes(workspace, hook):
    workspace.add_lesson("long", "é" * 6000, keywords=["git"], metadata={"harness": ["codex"]})
    assert hook("UserPromptSubmit", prompt="git")["context"] == ""
    assert len(hook("UserPromptSubmit", *CODEX, prompt="git")["context"].encode()) in (9999, 10_000)


def test_started_in_a_subfolder_it_finds_the_workspace(workspace, monkeypatch):
    workspace.write(".codex/hooks.json", "{}")
    monkeypatch.chdir(workspace.write("src/main.py", "").parent)
    event = {"hook_event_name": "UserPromptSubmit", "session_id": "session-1", "prompt": "Hello"}
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(json.dumps(event).encode())))
    main(["match", *CODEX])
    assert len(workspace.rows("dropout")) == 1
