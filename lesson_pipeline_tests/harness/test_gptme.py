"""Invented events of the plugin's shape. `make test-agents` runs the plugin in the real gptme."""

import json
import os
import subprocess

import pytest

ELSEWHERE = "\n## Theirs\n\n*Path: /home/me/lessons/x.md*\n\nFrom the home folder.\n"
HEADER = "# Relevant Lessons\n"
PROMPT = {"role": "user", "content": "git push"}
REPLY = {"role": "assistant", "content": "Done."}


@pytest.fixture
def section(workspace):
    path = workspace.add_lesson("git", "Pull before you push.", keywords=["git push"])
    return f"\n## Git\n\n*Path: {path}*\n\n*Category: lessons*\n\nPull before you push.\n"


@pytest.fixture
def step(hook):
    def send(proposed, *messages, **fields):
        fields = {"transcript_path": "/logs/main/conversation.jsonl", **fields}
        return hook("GptmeStep", proposed=proposed and HEADER + proposed, messages=messages, **fields)["message"]

    return send


@pytest.mark.parametrize("epsilon", [0, 1])
def test_only_the_workspaces_lessons_go_through_the_coin(workspace, step, section, set_epsilon, epsilon):
    set_epsilon(epsilon)
    assert step(section + ELSEWHERE, PROMPT, model="m") == HEADER + ELSEWHERE + ("" if epsilon else section)
    [row] = workspace.rows("dropout")
    [entry] = row["withheld" if epsilon else "matched"]
    assert (row["harness"], row["model"], entry["path"], entry["matched_by"]) == ("gptme", "m", "git", ["git push"])


def test_a_kept_lesson_comes_again_only_when_it_has_left_the_conversation(workspace, step, section, set_epsilon):
    set_epsilon(0)
    added = {"role": "system", "content": step(section, PROMPT)}
    assert step("", PROMPT, added, REPLY, PROMPT) == ""
    assert step("", REPLY) == ""
    assert "Pull before you push." in step("", REPLY, PROMPT)
    assert step(section, PROMPT, transcript_path="/logs/subagent/conversation.jsonl") == HEADER + section
    assert sum(len(kept) for kept, _ in workspace.arms()) == 1


def test_nothing_is_randomized_in_a_conversation_that_began_elsewhere(step, section, set_epsilon):
    set_epsilon(1)
    assert step(section, PROMPT, REPLY, PROMPT) == HEADER + section


def test_a_withheld_lesson_in_a_tools_output_is_logged_as_delivered(workspace, step, section, set_epsilon):
    set_epsilon(1)
    step(section, PROMPT)
    assert step("", PROMPT, REPLY, {"role": "system", "content": "```stdout\nPull before you push.\n```"}) == ""
    assert workspace.rows("trajectories")[0]["lessons"][0]["path"] == "git"


def test_always_on_lessons_are_added_unless_gptme_is_told_to_leave_them_out(workspace, step, set_epsilon):
    set_epsilon(0)
    for name in ("rules/a", "rules/b"):
        workspace.add_lesson(name, match={"always": True})
    message = step("", PROMPT, left_out="b")
    assert ("Body of rules/a." in message, "Body of rules/b." in message) == (True, False)


def save_conversation(workspace, name):
    row = REPLY | {"timestamp": "2026-03-02T09:00:00"}
    return str(workspace.write(f"logs/{name}/conversation.jsonl", json.dumps(row)))


def test_the_next_start_ends_a_session_whose_process_has_died(workspace, step):
    with subprocess.Popen(["true"]) as dead:
        pass
    for name, pid in (("running", os.getpid()), ("died", dead.pid), ("next", os.getpid())):
        step("", PROMPT, session_id=name, transcript_path=save_conversation(workspace, name), pid=pid)
    assert [(row["session_id"], row["grades"]["model_calls"]) for row in workspace.rows("outcomes")] == [("died", 1)]
