import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from lesson_pipeline import api
from lesson_pipeline.core.errors import PipelineError, UsageError
from lesson_pipeline_tests.trial.conftest import RULES, withheld

COMMAND = [sys.executable, "-m", "lesson_pipeline"]
COSTLY = {"check": None, "grader": """echo '{"reward": 0.5, "grades": {"cost_usd": 0.4}}'"""}


def test_a_whole_trial_finds_the_planted_rule_and_leaves_the_project_alone(project):
    project.describe({"check": "grep -q twice"}, {"check": "grep -q twice"}, command="cat CLAUDE.md")
    live = '{"session_id": "a-live-session", "timestamp": "2026-03-02T09:00:00Z", "reward": 1}\n'
    project.write("state/lesson-outcomes/live.jsonl", live)
    project.write("lesson-pipeline.toml", "[export]\nto_gptme = true")
    project.commit()
    words = [*COMMAND, "trial", ".", "--runs", "40", "--jobs", "2", "--seed", "1"]
    done = subprocess.run(words, cwd=project.path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert project.git("status", "--short", "--ignored") == b"!! lesson-trial/\n"

    published = api.load(project.path / "lesson-trial")
    assert published.table("sessions").height == 40
    effects = published.latest("holdout_causal").filter(metric="reward").sort("lesson")
    assert effects["is_decisive"].to_list() == [False, True]
    assert effects["delta"][1] == pytest.approx(1, abs=0.1)
    assert published.table("lessons").select("lesson", "title", "file", "body").rows()[1:] == [
        ("claude/tests", "Tests", "CLAUDE.md", "## Tests\n\nRun the tests twice.")
    ]


def test_a_larger_total_continues_and_changes_start_new_tasks_and_versions(project):
    project.describe({}, {})
    project.trial(2)
    first = project.rows()
    project.describe({}, {"prompt": "Do it well."})
    project.write("CLAUDE.md", RULES.replace("tabs", "spaces"))
    project.trial(2)
    assert "The results say nothing of t1 as they are now" in project.said[-1]
    project.trial(4)
    rows = project.rows()
    assert (rows[:2], [row["run"] for row in rows]) == (first, [1, 2, 3, 4])
    assert {row["task"] for row in rows[:2]} == {"t0", "t1"}
    assert rows[2]["task"].startswith("t1@")
    versions = {(one["path"], one["version"]) for row in rows for one in row["lessons"] + row["withheld"]}
    assert sorted(lesson for lesson, _ in versions) == ["claude/style", "claude/style", "claude/tests"]


def test_an_outage_is_no_score_and_the_run_comes_back_with_its_coins(project):
    seen, mended = project.outside / "seen", project.outside / "mended"
    project.describe(command=f"cksum CLAUDE.md >> {seen}; [ -e {mended} ] || {{ echo Usage limit >&2; exit 1; }}; cat")
    with pytest.raises(PipelineError, match=r"3 times in a row.*Usage limit"):
        project.trial(1, seed=None)
    assert project.rows() == []
    mended.touch()
    project.trial(1, seed=None)
    assert [row["reward"] for row in project.rows()] == [1]
    assert len(seen.read_text().splitlines()) == 4
    assert len(set(seen.read_text().splitlines())) == 1
    assert (project.out / "runs/00001-attempt-3/agent.err").read_text() == "Usage limit\n"


@pytest.mark.parametrize(
    ("task", "message"),
    [({"setup": "echo No lock file; exit 2"}, "status 2: No lock file"), ({"check": "pytset"}, "the program pytset")],
)
def test_a_task_that_cannot_run_stops_the_trial_before_any_agent(project, task, message):
    project.describe(task, command=f"touch {project.outside}/started")
    with pytest.raises(PipelineError, match=message):
        project.trial(5)
    assert not (project.outside / "started").exists()


def test_a_timeout_or_a_limit_is_a_failure_whatever_the_check_would_say(project):
    tasks = [{"prompt": prompt, "check": "true"} for prompt in ("echo x > new.txt; sleep 60", "exit 124")]
    project.describe(*tasks, command="sh", timeout_seconds=3)
    project.trial(2, jobs=2)
    rows = sorted(project.rows(), key=lambda row: row["task"])
    assert [(row["reward"], row["cause"]) for row in rows] == [
        (0, "the agent took over 3 s"),
        (0, "the agent reached a limit of its own"),
    ]
    assert "+x" in Path(rows[0]["transcript_path"]).with_name("changes.diff").read_text()
    assert "The check of t0 passes before the agent has run" in project.said[0]


def test_the_budget_stops_before_a_run_that_would_pass_it(project):
    with pytest.raises(UsageError, match="does not tell what a run costs"):
        project.trial(10, budget=1.5)
    project.describe(COSTLY)
    project.trial(10, budget=1.5, jobs=4)
    assert [row["reward"] for row in project.rows()] == [0.5] * 3
    assert "Stopped at 3 runs and $1.20" in project.said[-1]


def test_a_comparison_has_one_coin_and_a_new_edit_needs_its_own_runs(project):
    project.describe({"check": "grep -q spaces"}, command="cat CLAUDE.md")
    project.commit()
    project.write("CLAUDE.md", RULES.replace("tabs", "spaces"))
    project.trial(4, against="HEAD")
    assert {(row["reward"], *withheld(row)) for row in project.rows()} == {(1,), (0, "(all lessons)")}
    project.write("CLAUDE.md", RULES.replace("tabs", "four spaces"))
    project.trial(1, against="HEAD")
    assert len(project.rows()) == 5
    with pytest.raises(UsageError, match="holds a trial that was run with --against"):
        project.trial(10)


def test_a_commands_own_holdout_keeps_all_that_is_in_the_copy_and_logs_nothing(project, monkeypatch):
    monkeypatch.setenv("LESSON_DROPOUT_EPSILON", "1")
    monkeypatch.setenv("GIT_DIR", str(project.path / ".git"))  # As in a git hook.
    project.write("lessons/git.md", "---\nmatch: {keywords: [git]}\n---\nRebase.")
    call = f"select_lessons({str(project.path)!r}, 'a-live-session', ['git'])"
    project.write("agent.py", f"from lesson_pipeline.harness import select_lessons\nprint({call})")
    command = f"{sys.executable} agent.py; git commit -q --allow-empty -m Work"
    project.describe({"check": "grep -q git"}, command=command, lessons=["claude/*"])
    project.trial(1)
    assert [row["reward"] for row in project.rows()] == [1]
    assert not (project.path / "state").exists()
    assert project.git("rev-list", "--all") == b""


def test_the_weekly_folder_is_refused(project):
    (project.out / "internal").mkdir(parents=True)
    (project.out / "internal/store.duckdb").touch()
    with pytest.raises(UsageError, match="is for the weekly results"):
        project.trial(1)


def eventually(condition):
    for _ in range(1200):
        if condition():
            return True
        time.sleep(0.05)
    return False


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_no_process_or_copy_outlives_the_trial(project, ending):
    pids, scratch = project.outside / "pids", project.outside / "tmp"
    scratch.mkdir()
    pids.touch()
    detach = "setsid" if sys.platform == "linux" else ""
    project.describe(command=f"({detach} sleep 600 & echo $! >> {pids}); echo $$ >> {pids}; sleep 600")
    words = [*COMMAND, "trial", project.path, "--runs", "1", "--out", project.out]
    environment = os.environ | {"TMPDIR": str(scratch)}
    with subprocess.Popen(words, env=environment, start_new_session=True, stderr=subprocess.PIPE) as trial:
        assert eventually(lambda: len(pids.read_text().split()) == 2)
        agents = [psutil.Process(int(pid)) for pid in pids.read_text().split()]
        os.killpg(trial.pid, ending)
        said = trial.communicate()[1]
    assert eventually(lambda: not os.listdir(scratch))
    assert eventually(lambda: not any(one.is_running() and one.status() != psutil.STATUS_ZOMBIE for one in agents))
    assert project.rows() == []
    assert (b"the same command continues it" in said) == (ending == signal.SIGINT)
