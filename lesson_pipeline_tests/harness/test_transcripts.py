"""Every row here is invented, in the shape that the clients write."""

import json
import re
import shlex
import sys
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from lesson_pipeline.harness.agents.hook_format import HEADER
from lesson_pipeline.harness.transcripts.grading import parse_scores
from lesson_pipeline_tests.agent import Agent
from lesson_pipeline_tests.weekly.store.stored import ingest

START = datetime(2026, 3, 2, 9, tzinfo=UTC)
USAGE = {"input_tokens": 4, "cache_creation_input_tokens": 900, "cache_read_input_tokens": 15_000}


def row(kind, second, **fields):
    return {"type": kind, "uuid": f"{kind}-{second}", "timestamp": str(START + timedelta(seconds=second)), **fields}


def user(second, content, **fields):
    return row("user", second, message={"role": "user", "content": content}, **fields)


def reply(second, message_id, *blocks, output=96, model="big"):
    usage = USAGE | {"output_tokens": output}
    return row("assistant", second, message={"id": message_id, "model": model, "content": blocks, "usage": usage})


def call(call_id, command="true", name="Bash"):
    return {"type": "tool_use", "id": call_id, "name": name, "input": {"command": command}}


def result(second, call_id, error=None, **fields):
    block = {"type": "tool_result", "tool_use_id": call_id, "is_error": bool(error), "content": error or "ok"}
    return user(second, [block], **fields)


@pytest.fixture
def save(workspace):
    def write(session_id, *rows, name=None):
        lines = (json.dumps(one | {"sessionId": session_id}) + "\n" for one in rows)
        return workspace.write(f"transcripts/{name or session_id}.jsonl", "".join(lines))

    return write


@pytest.fixture
def measured(command):
    def run(path="transcripts"):
        rows = map(json.loads, command("measure", path, "--json").splitlines())
        return {one["session_id"]: one["grades"] for one in rows}

    return run


def test_amounts_count_each_reply_once_and_include_subagents(workspace, save, measured):
    path = save(
        "session-1",
        user(0, "Fix it"),
        reply(3, "m1", {"type": "text", "text": "Checking."}, output=2),
        reply(4, "m1", call("t1"), call("t2")),
        result(9, "t1", "Exit code 1"),
        result(8, "t2"),
        row("progress", 10, data={"message": reply(10, "nested")}),
        reply(11, "error", model="<synthetic>"),
        reply(4000, "m2"),
        {"type": "cost-state", "totalCostUSD": 0.25},
    )
    path.write_text(path.read_text() + 'junk\n[1]\n{"type": "assistant", "mess')
    subagent = (reply(20, "m1", output=5000), reply(21, "s1", call("t3"), model="small"), result(22, "t3"))
    save("session-1", *subagent, name="session-1/subagents/agent-a")
    save("session-1", reply(30, "s2", call("t4")), result(31, "t4"), name="agent-older")
    save("session-1", *(reply(n, f"j{n}") for n in range(30)), name="session-1/subagents/workflows/w/journal")
    # Four replies of 16,000 tokens. The pause after second 31 counts as 300.
    amounts = {"tokens": 64_000, "model_calls": 4, "tool_error_rate": 0.25, "interventions": 0}
    assert measured() == {"session-1": amounts | {"active_seconds": 331, "cost_usd": 0.25}}
    assert workspace.rows("outcomes") == []


def test_a_refusal_is_one_intervention_and_no_tool_error(save, measured):
    refusal = "The user doesn't want to proceed with this tool use."
    save(
        "session-1",
        reply(0, "m1", call("t1"), call("t2")),
        result(1, "t1", refusal),
        result(2, "t2", "<tool_use_error>Sibling tool call errored"),
        user(3, "[Request interrupted by user for tool use]"),
        reply(4, "m2", call("t3", name="ExitPlanMode"), call("t4"), call("t5")),
        result(5, "t3", refusal),
        result(6, "t4", "It needs approval", toolDenialKind="user-rejected", entrypoint="sdk-cli"),
        result(7, "t5", "<tool_use_error>File does not exist"),
        user(8, "[Request interrupted by user]"),
    )
    amounts = measured()["session-1"]
    assert (amounts["interventions"], amounts["tool_error_rate"]) == (2, 0.2)


def test_a_tool_that_dies_with_the_terminal_is_no_tool_error(save, measured):
    died = "Exit code 137\n\nIt was killed while Claude Code was shutting down."
    save("session-1", reply(0, "m1", call("t1"), call("t2")), result(1, "t1", "Exit code 137"), result(2, "t2", died))
    assert measured()["session-1"]["tool_error_rate"] == 0.5


def test_a_parent_keeps_its_rows_while_its_branch_is_still_a_mere_copy(save, measured):
    shared = [user(0, "Begin"), reply(1, "m1")]
    save("the-parent", *shared)
    save("a-branch", *(one | {"forkedFrom": {"sessionId": "the-parent"}} for one in shared))
    assert list(measured()) == ["the-parent"]


def test_a_branch_has_a_cost_because_its_total_starts_anew(save, measured):
    shared = [user(0, "Begin"), reply(1, "m1")]
    save("the-parent", *shared)
    branching = row("system", 5, content="<command-name>/branch</command-name>")
    save("a-branch", *shared, branching, reply(6, "m2"), {"type": "cost-state", "totalCostUSD": 0.5})
    assert measured()["a-branch"]["cost_usd"] == 0.5


def test_what_a_transcript_does_not_show_is_missing(save, measured):
    save("never-answered", user(0, "Hello"), reply(1, "error", model="<synthetic>"))
    save("killed-after-resuming", reply(5, "m1"), {"type": "cost-state", "totalCostUSD": 1}, reply(6, "m2"))
    amounts = {"tokens": 32_000, "model_calls": 2, "active_seconds": 1, "interventions": 0}
    assert measured() == {"killed-after-resuming": amounts}


@pytest.mark.parametrize("is_compacted", [False, True])
def test_a_fork_counts_only_what_it_added(save, measured, is_compacted):
    shared = [user(2, "Summary", isCompactSummary=True) if is_compacted else user(2, "Go on"), reply(3, "m1")]
    cost = {"type": "cost-state", "totalCostUSD": 1}
    save("the-parent", *([user(0, "Begin"), reply(1, "m0")] if is_compacted else []), *shared, cost)
    fork = save("a-fork", *shared, user(900, "Again"), reply(905, "m2"), cost)
    own = {"tokens": 16_000, "model_calls": 1, "active_seconds": 5, "interventions": 0}
    assert measured(fork) == {"a-fork": own}
    assert measured()["the-parent"]["model_calls"] == 1 + is_compacted


def test_a_parent_that_goes_on_after_its_fork_keeps_the_rows_that_they_share(workspace, save, measured):
    for session_id, second in (("the-parent", 0), ("a-fork", 99)):
        logged = {"session_id": session_id, "ts": START.timestamp() + second}
        workspace.write(f"state/lesson-dropout/{session_id}.jsonl", json.dumps(logged))
    save("the-parent", user(0, "Begin"), reply(1, "m1"), reply(200, "m3"))
    save("a-fork", user(0, "Begin"), reply(1, "m1"), reply(100, "m2"))
    assert {name: amounts["model_calls"] for name, amounts in measured().items()} == {"the-parent": 2, "a-fork": 1}


def test_damage_in_a_transcript_is_named_and_measuring_it_again_changes_nothing(workspace, save, command, caplog):
    century = 100 * 365 * 24 * 3600
    save("wrong-clock", reply(-century, "m0"))
    path = save("session-1", reply(1, "m1") | {"version": "2.1.40"}, reply(century, "m2"))
    path.write_text(path.read_text() + 'junk\n\n{"unfinished')
    for _ in range(2):
        command("measure", "transcripts")
    stored = json.loads((workspace.path / "state/lesson-outcomes/session-1.jsonl").read_text())
    assert (stored["harness_version"], stored["unreadable_lines"]) == ("2.1.40", 1)
    assert stored["timestamp"] == "2026-03-02T09:00:01+00:00"
    assert "wrong-clock.jsonl is left out" in caplog.text
    assert "session-1.jsonl: the amounts may be too low" in caplog.text


def test_a_fork_whose_parent_is_gone_is_cut_at_the_time_that_the_hook_logged(workspace, save, measured):
    logged = {"session_id": "a-fork", "ts": START.timestamp() + 100, "inherited": "fork"}
    workspace.write("state/lesson-dropout/a-fork.jsonl", json.dumps(logged))
    save("a-fork", reply(3, "m1"), reply(105, "m2"))
    assert measured()["a-fork"]["model_calls"] == 1


def test_a_gptme_conversation_is_measured_whole_under_the_id_that_it_was_logged_with(workspace, measured):
    metadata = {"cost": 0.5, "usage": {"input_tokens": 10, "cache_read_tokens": 5, "output_tokens": 1}}
    rows = [{"role": "assistant", "timestamp": f"2026-03-02T09:00:0{n}", "metadata": metadata} for n in (0, 7)]
    path = workspace.write("transcripts/chat/conversation.jsonl", json.dumps(rows[1]))
    workspace.write("transcripts/chat/lossless.jsonl", "\n".join(map(json.dumps, rows)))
    workspace.write("state/lesson-dropout/a1.jsonl", json.dumps({"session_id": "a1", "transcript_path": str(path)}))
    assert measured() == {"a1": {"tokens": 32, "model_calls": 2, "active_seconds": 7, "cost_usd": 1}}


def test_the_end_of_a_session_stores_numbers_only_and_measuring_again_changes_nothing(workspace, save, hook, command):
    path = save("session-1", user(0, "my key hunter2"), reply(1, "m1"))
    command("record", "session-1", "--grade", "harm=1")
    assert (
        hook("SessionEnd", transcript_path=str(path)) == hook("SessionEnd", transcript_path="none") == {"context": ""}
    )
    assert "0 stored, 1 unchanged" in command("measure", "transcripts")
    _, stored = workspace.rows("outcomes")
    assert (stored["model"], stored["timestamp"], stored["grades"]["harm"]) == ("big", "2026-03-02T09:00:01+00:00", 1)
    assert "hunter2" not in json.dumps(stored)

    save("session-1", user(0, "Hello"), reply(1, "m1"), reply(2, "m2"))
    assert "1 stored" in command("measure", path)
    assert workspace.rows("outcomes")[-1]["grades"]["model_calls"] == 2


@pytest.mark.parametrize(("path", "status", "cause"), [("typo", 1, "does not exist"), ("state", 2, "no session's")])
def test_a_path_without_transcripts_is_an_error(command, caplog, path, status, cause):
    command("measure", path, status=status)
    assert cause in caplog.text


def set_grader(workspace, grader, seconds=60):
    workspace.write("lesson-pipeline.toml", f"[hook]\ngrader = {json.dumps(grader)}\ngrader_seconds = {seconds}")


def test_the_grader_runs_after_the_hook_has_returned_and_sees_no_lesson(workspace, save, hook):
    set_grader(workspace, "until [ -e go ]; do sleep 0.02; done; cat > seen; echo $LESSON_HOOK_OFF")
    lessons = f"{HEADER}\n\nPull first."
    path = save(
        "session-1",
        user(0, f"<system-reminder>\nThe hook says: {lessons}\n</system-reminder>\nFix it"),
        row("attachment", 1, attachment={"type": "hook_additional_context", "content": [lessons]}),
        row("api-request-blob", 2, message={"content": lessons}),
        reply(3, "m1"),
    )
    hook("SessionEnd", transcript_path=str(path))
    workspace.write("go", "")
    for _ in range(1500):
        if len(workspace.rows("outcomes")) == 2:
            break
        time.sleep(0.02)
    assert workspace.rows("outcomes")[1]["reward"] == 1
    prompt, answer = map(json.loads, (workspace.path / "seen").read_text().splitlines())
    assert (prompt["message"]["content"], answer["type"]) == ("Fix it", "assistant")


def test_the_hook_does_nothing_inside_a_grader(workspace, hook, monkeypatch):
    monkeypatch.setenv("LESSON_HOOK_OFF", "1")
    hook("UserPromptSubmit", prompt="Grade this")
    assert workspace.rows("dropout") == []


@pytest.mark.parametrize(
    ("grader", "cause"),
    [
        ("echo no key >&2; exit 3", "exited with status 3 (no key)"),
        ("echo good", "printed neither a number"),
        ("echo 7", "must be from 0 to 1, not 7"),
        ("""echo '{"reward": "high", "harm": 1}'""", "must be a number, not 'high'"),
        ("""echo '{"error": "rate limit", "retry": true}'""", "it printed an error"),
        ("sleep 30", "took over 0.5 s"),
        ("yes", "printed more than the limit"),
    ],
)
def test_a_failed_grader_is_a_missing_reward_with_a_cause(workspace, save, command, hook, grader, cause):
    save("session-1", user(0, "Fix it"), reply(1, "m1"))
    set_grader(workspace, grader, seconds=0.5 if "sleep" in grader else 60)
    assert cause in command("measure", "transcripts", "--grade", status=1)
    assert not any("reward" in stored for stored in workspace.rows("outcomes"))
    assert cause in workspace.rows("outcomes")[-1]["grader_error"]
    assert cause in hook("SessionStart", session_id="session-2")["systemMessage"]

    set_grader(workspace, """echo Thinking; echo '{"reward": 0.5, "grades": {"harm": 1}, "why": "ok", "tokens": 7}'""")
    assert "Graded: 1." in command("measure", "transcripts", "--grade")
    assert "Graded: 0." in command("measure", "transcripts", "--grade")
    stored = workspace.rows("outcomes")[-1]
    assert (stored["reward"], stored["grades"]["harm"], stored["grades"]["tokens"]) == (0.5, 1, 16_000)
    assert "systemMessage" not in hook("SessionStart", session_id="session-3")


@pytest.mark.parametrize(
    ("printed", "cause"),
    [
        ({"reward": 0, "error": {"message": "timeout"}}, "printed an error"),
        ({"is_error": True, "num_turns": 1}, "printed an error"),
        ({"message": "rate limit", "retry": True}, "neither a number"),
        ({"reward": "0.8"}, "'reward' must be a number, not '0.8'"),
        ({"reward": 0.8, "harm": "0.5"}, "'harm' must be a number"),
        ({"reward": 0.8, "grades": {"harm": "low"}}, "'harm' must be a number"),
    ],
)
def test_an_error_object_or_a_score_as_text_is_no_grading(printed, cause):
    with pytest.raises(ValueError, match=cause):
        parse_scores(json.dumps(printed))


def test_remarks_and_an_empty_error_do_not_spoil_a_grading():
    printed = {"reward": 1, "passed": True, "error": None, "why": "ok", "rubric_version": "2", "grades": {"harm": None}}
    assert parse_scores(json.dumps(printed)) == (1, {"passed": 1})


def test_the_pipeline_has_no_advice_about_the_keys_that_the_hook_stores(workspace, save, command, tmp_path_factory):
    path = save("session-1", reply(1, "m1") | {"version": "2.1.40"})
    path.write_text(path.read_text() + "junk\n")
    set_grader(workspace, "exit 1")
    command("measure", "transcripts", "--grade", status=1)
    stored = ingest(Agent(tmp_path_factory.mktemp("pipeline")), source=workspace.path)
    assert (("tokens", 16_000) in stored.grades, stored.notes) == (True, [])


def test_a_grader_is_not_kept_waiting_by_what_it_has_started(workspace, save, command):
    save("session-1", user(0, "Fix it"), reply(1, "m1"))
    set_grader(workspace, "(until [ -e go ]; do sleep 0.02; done) & echo 0.5", seconds=10)
    try:
        assert "Graded: 1." in command("measure", "transcripts", "--grade")
    finally:
        workspace.write("go", "")


def test_the_guides_grader_works(workspace, save, command):
    guide = (Path(__file__).parents[2] / "docs/holdout.md").read_text(encoding="utf-8")
    workspace.write("grade.py", re.search(r"```python\n(# grade\.py.*?)```", guide, re.DOTALL)[1])
    set_grader(workspace, f"{shlex.quote(sys.executable)} grade.py")
    save("corrected", user(0, "Fix it"), reply(1, "m1", call("t1")), result(2, "t1"), user(3, "No, that is wrong"))
    save("smooth", user(10, "Fix it"), reply(11, "m2"), user(12, "Thanks"))
    command("measure", "transcripts", "--grade")
    assert [stored["reward"] for stored in workspace.rows("outcomes") if "reward" in stored] == [0.5, 1]


def test_replay_counts_sessions_tokens_and_weeks_and_stores_nothing(workspace, save, command):
    workspace.add_lesson("git", "x" * 400, keywords=["git"])
    workspace.add_lesson("rare", keywords=["terraform"])
    fortnight = 14 * 24 * 3600
    save("session-1", user(0, "A legitimate\x1b[2J doubt"), reply(1, "m1", call("t1", "git status")))
    save("session-1", reply(2, "s1", call("t2", "git log")), name="session-1/subagents/agent-a")
    save("session-2", user(5, "<task-notification>Done</task-notification> See git.log"), user(6, "git", isMeta=True))
    save("session-3", user(7, "<ide_opened_file>.gitignore</ide_opened_file>Hello"), result(8, "t1", "git failed"))
    save("session-4", user(fortnight, "git"), row("system", fortnight, subtype="compact_boundary"), user(9, "git"))
    before = sorted(workspace.path.rglob("*"))

    lines = command("replay", "transcripts").splitlines()
    # One matching session a week, and (2.8 × 0.15 / effect)² / (0.2 × 0.8) sessions: 110.25 and 441.
    assert lines[3].split() == ["git", "2", "50%", "100", "111", "441", "git"]
    assert lines[-1] == "Never matched (1): rare"
    assert r"git: A le[git]imate\x1b[2J doubt" in command("replay", "transcripts", "--lesson", "git")
    assert sorted(workspace.path.rglob("*")) == before


def test_an_advisors_tokens_are_counted_with_the_reply_that_asked_it(save, measured):
    own = {"type": "message", "input_tokens": 1000, "output_tokens": 100}
    advisors = {"type": "advisor_message", "input_tokens": 9000, "output_tokens": 900}
    answer = reply(1, "m1")
    answer["message"]["usage"] = {"input_tokens": 2000, "output_tokens": 200, "iterations": [own, advisors, own]}
    save("session-1", user(0, "Plan it"), answer, answer)
    assert measured()["session-1"]["tokens"] == 12_100
