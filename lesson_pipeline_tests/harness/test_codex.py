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


def save(workspace, thread, *rows, session="session-1", part="", **more):
    opening = ("session_meta", {"id": thread, "session_id": session, "cli_version": "0.177.3", **more})
    lines = (
        json.dumps({"timestamp": f"2026-03-02T09:00:0{second}Z", "type": kind, "payload": payload}) + "\n"
        for second, (kind, payload) in enumerate([opening, *rows])
    )
    day = "02" if thread == session and not part else "03"
    return workspace.write(f"sessions/2026/03/{day}/rollout-{thread}{part}.jsonl", "".join(lines))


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


@pytest.mark.parametrize(("n_kept", "again"), [(2, []), (1, ["git"]), (0, ["manners", "git"])])
def test_after_a_rewind_the_dropped_lessons_come_again_and_every_reply_counts(workspace, hook, n_kept, again):
    workspace.add_lesson("git", keywords=["git"])
    workspace.add_lesson("manners", match={"always": True})
    first = save(workspace, "session-1", *(("token_usage_record", {"turn_id": turn, "usage": USAGE}) for turn in "ab"))
    hook("SessionStart", *CODEX, transcript_path=str(first))
    for turn, prompt in (("a", "Hello"), ("b", "git")):
        hook("UserPromptSubmit", *CODEX, prompt=prompt, turn_id=turn, transcript_path=str(first))
    kept = b"".join(first.read_bytes().splitlines(keepends=True)[: 1 + n_kept])
    base = {"thread_id": "session-1", "end_byte_offset": len(kept)}
    resumed = {"transcript_path": str(save(workspace, "session-1", reply("r3"), part="_2", history_base=base))}
    hook("SessionStart", *CODEX, source="resume", **resumed)
    hook("UserPromptSubmit", *CODEX, prompt="git", turn_id="c", **resumed)
    hook("SessionEnd", *CODEX, **resumed)
    delivered = [entry["path"] for row in workspace.rows("trajectories") for entry in row["lessons"]]
    assert (delivered, workspace.rows("outcomes")[-1]["grades"]["model_calls"]) == (["manners", "git", *again], 3)


def test_a_command_of_the_users_can_show_a_lesson_and_is_no_tool_call(workspace, hook):
    workspace.add_lesson("git", "Pull before you push, or you will lose work.")
    output = said("user", "<user_shell_command>\nPull before you push, or you will lose work.\n</user_shell_command>")
    kind, ended = command_ended("c1", "failed")
    ended["item"]["source"] = "user_shell"
    hook("SessionEnd", *CODEX, transcript_path=str(save(workspace, "session-1", (kind, ended), output, reply("r1"))))
    assert workspace.rows("trajectories")[0]["lessons"][0]["path"] == "git"
    assert "tool_error_rate" not in workspace.rows("outcomes")[0]["grades"]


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


def counted(n_replies):
    total = {key: n_replies * count for key, count in USAGE.items()}
    return "event_msg", {"type": "token_count", "info": {"last_token_usage": USAGE, "total_token_usage": total}}


def test_an_older_rollout_is_measured_by_its_token_counts_each_once(workspace, command):
    start = [("turn_context", {"model": "old"}), said("user", "Hi"), ("event_msg", {"type": "token_count"})]
    rows = [*start, counted(1), counted(1), counted(2)]
    save(workspace, "session-1", *rows)
    save(workspace, "its-fork", *rows, counted(3), session="its-fork", forked_from_id="session-1")
    save(workspace, "upgraded", *start, counted(1), reply("r2"), counted(2), session="upgraded")
    found = map(json.loads, command("measure", "sessions", "--json").splitlines())
    assert {row["session_id"]: (row["model"], row["grades"]["tokens"]) for row in found} == {
        "session-1": ("old", 2100),
        "its-fork": ("old", 1050),
        "upgraded": ("old", 2100),
    }
