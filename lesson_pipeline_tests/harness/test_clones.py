"""Copies of a workspace: teammates' clones, whose logs are pooled, and the copy in which a trial runs."""

import json
import shutil
import time
from datetime import UTC, datetime, timedelta

from lesson_pipeline.catalog.policy import MANIFEST
from lesson_pipeline.harness import record_outcome, select_lessons
from lesson_pipeline.harness.places import TRIAL_COPY_VARIABLE, read_workspace
from lesson_pipeline_tests.agent import Agent
from lesson_pipeline_tests.harness.conftest import Workspace


def pool(source, target):
    shutil.copytree(source.path / "state", target.path / "state", dirs_exist_ok=True)


def test_a_plain_copy_of_state_loses_no_row_even_of_a_session_graded_elsewhere(workspace, tmp_path):
    theirs, last_week = Workspace(tmp_path / "theirs"), datetime.now(UTC) - timedelta(days=7)
    for clone, session_id in ((workspace, "session-1"), (theirs, "session-2"), (theirs, "session-3")):
        clone.write(MANIFEST, "exempt: [git]")
        clone.add_lesson("git", keywords=["git"])
        clone.send("git", session_id, clock=last_week.timestamp)
        record_outcome(clone.path, session_id, reward=0.1, grades={"tokens": 7})
    record_outcome(workspace.path, "session-3", grades={"harm": 1})
    pool(theirs, workspace)
    record_outcome(workspace.path, "session-2", reward=0.9)
    record_outcome(theirs.path, "session-2", grades={"tokens": 8})
    pool(theirs, workspace)
    by_date = {"ts": time.time(), "session_id": "session-0", "lessons": ["git"]}
    workspace.write("state/lesson-trajectories/2026-03-05.jsonl", json.dumps(by_date) + "\n")

    tables = Agent(tmp_path / "pipeline").link(source=workspace.path, now=datetime.now(UTC))
    sessions = tables["sessions"].sort("session_id")
    assert sessions.join(tables["exposures"], on="session_key").height == sessions.height == 4
    grades = sessions.join(tables["grades"], on="session_key").sort("session_id", "metric")
    assert grades.select("session_id", "metric", "value").rows() == [
        ("session-1", "reward", 0.1),
        ("session-1", "tokens", 7),
        ("session-2", "reward", 0.9),
        ("session-2", "tokens", 8),
        ("session-3", "harm", 1),
        ("session-3", "reward", 0.1),
        ("session-3", "tokens", 7),
    ]


def test_a_teammates_session_is_not_the_last_one_nor_is_their_grader_ours(workspace, tmp_path, command, hook):
    theirs = Workspace(tmp_path / "theirs")
    select_lessons(workspace.path, "session-1", [])
    select_lessons(theirs.path, "session-2", [])
    read_workspace(theirs.path).grader_failure().write_text("Their grader fails.")
    pool(theirs, workspace)
    assert command("record", "last", "--reward", "1") == "Recorded for session session-1.\n"
    workspace.write("lesson-pipeline.toml", '[hook]\ngrader = "echo 1"')
    assert "systemMessage" not in hook("SessionStart")


def test_a_trials_run_gets_the_copys_lessons_and_leaves_no_trace(workspace, tmp_path, hook, set_epsilon, monkeypatch):
    copy = Workspace(tmp_path / "run/copy")
    copy.write("lesson-pipeline.toml", '[hook]\nall_off_rate = 1\ngrader = "touch graded"')
    for clone, lesson in ((workspace, "withheld"), (workspace, "kept"), (copy, "kept")):
        clone.add_lesson(lesson, keywords=["git"])
    reply = {"type": "assistant", "timestamp": "2026-03-02T09:00:00Z", "message": {"id": "m"}}
    transcript = copy.write("session-1.jsonl", json.dumps(reply))
    before = [sorted(clone.path.rglob("*")) for clone in (workspace, copy)]
    set_epsilon(1)
    monkeypatch.setenv(TRIAL_COPY_VARIABLE, str(copy.path))
    monkeypatch.setenv("LESSON_DROPOUT_LOG_DIR", str(workspace.path / "live"))

    contexts = [hook("UserPromptSubmit", prompt="git")["context"] for _ in range(2)]
    assert ["Body of kept" in context for context in contexts] == [True, False]
    assert "withheld" not in contexts[0]
    assert select_lessons(workspace.path, "session-2", ["kept"]) == ["kept"]
    record_outcome(workspace.path, "session-2", reward=1)
    hook("SessionEnd", transcript_path=str(transcript))
    assert [sorted(clone.path.rglob("*")) for clone in (workspace, copy)] == before
