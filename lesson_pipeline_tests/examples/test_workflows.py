"""The workflows in examples/github, with a stand-in agent and a stand-in `gh`."""

import json
import shutil

import duckdb
import pytest

from lesson_pipeline.trial.running import probe
from lesson_pipeline_tests.agent import OUTCOMES, iso, outcome
from lesson_pipeline_tests.examples.actions import REPOSITORY, WORKFLOWS, GitHub, read_workflow
from lesson_pipeline_tests.trial.conftest import RULES, Project

TRIAL, WEEKLY = "lesson-trial.yml", "lesson-weekly.yml"
AGENT = 'test -n "$ANTHROPIC_API_KEY" && cat CLAUDE.md'
GRADER = """grep -q tabs && reward=1 || reward=0; echo '{"grades": {"cost_usd": 0.25}, "reward":' $reward }"""
needs_jq = pytest.mark.skipif(not shutil.which("jq"), reason="jq is not installed, as it is on GitHub's runners")


@pytest.fixture
def project(tmp_path, monkeypatch):
    (tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    project = Project(tmp_path)
    project.git("switch", "-qc", "main")
    project.commit()
    return project


@pytest.fixture
def github(project, tmp_path):
    return GitHub(project.path, tmp_path / "github")


def pull_request(project, github, name, text, *, is_fork=False, runs=4):
    """Its task starts from an old commit. The base has edited a rule since the branch left it."""
    first = project.git("rev-parse", "HEAD").decode().strip()
    project.describe({"base": first, "check": None, "grader": GRADER}, command=AGENT)
    project.commit()
    project.git("switch", "-qc", "edit")
    project.write(name, text)
    project.commit()
    project.git("switch", "-q", "main")
    project.write("AGENTS.md", "## Docs\n\nKeep the pages short.\n")
    project.commit()
    project.git("merge", "-q", "--no-edit", "edit")
    context = {
        "github.event.pull_request.number": "7",
        "github.event.pull_request.head.sha": "1a2b3c4",
        "github.event.pull_request.head.repo.full_name": "stranger/project" if is_fork else REPOSITORY,
        "secrets.ANTHROPIC_API_KEY": "" if is_fork else "a-key",
    }
    return github.run(TRIAL, context, RUNS=runs)


def test_a_harmful_edit_fails_the_gate_and_still_gets_its_comment(project, github):
    jobs = pull_request(project, github, "CLAUDE.md", RULES.replace("tabs", "spaces"), runs=30)

    assert jobs == {"trial": False, "comment": True}, github.log
    assert "Exit status 3, for --fail-on harm: the edit lowers the reward" in github.log
    assert "`claude/style`" in github.summary
    assert "agents/docs" not in github.summary
    assert (github.server / "comments-on-7").read_text() == f"{github.summary}\nMeasured at 1a2b3c4.\n"
    assert sorted(path.name for path in github.server.glob("1/*/*")) == ["report.html", "report.md"]


def test_a_harmless_edit_passes_with_a_comment(project, github):
    jobs = pull_request(project, github, "CLAUDE.md", RULES.replace("twice", "once"), runs=30)

    assert jobs == {"trial": True, "comment": True}, github.log
    assert "`claude/tests`" in (github.server / "comments-on-7").read_text()


def test_a_pull_request_that_edits_no_lesson_passes_in_silence_even_from_a_fork(project, github):
    assert pull_request(project, github, "main.py", "print(1)\n", is_fork=True) == {"trial": True}, github.log
    assert "Nothing to compare" in github.log
    assert not github.artifacts


def test_a_forks_edit_cannot_be_measured_and_does_not_pass(project, github):
    jobs = pull_request(project, github, "CLAUDE.md", RULES.replace("twice", "once"), is_fork=True)

    assert jobs == {"trial": False}
    assert "Attempts keep getting no score" in github.log


def test_the_job_that_runs_a_pull_requests_code_cannot_write_to_the_repository():
    workflow = read_workflow(TRIAL)
    trial, comment = workflow["jobs"].values()

    assert workflow[True] == "pull_request"  # YAML reads the key `on` as true.
    assert trial["permissions"] == {"contents": "read"}
    assert trial["steps"][0]["with"]["persist-credentials"] is False
    assert not [step for step in comment["steps"] if "checkout" in step.get("uses", "")]


def test_the_sandbox_is_allowed_as_the_trial_itself_advises():
    (line,) = [line.strip() for line in (WORKFLOWS / TRIAL).read_text().splitlines() if "sysctl" in line]
    assert f"`{line}`" in probe._ALLOW


@pytest.mark.parametrize("name", [TRIAL, WEEKLY])
def test_no_text_is_pasted_into_a_shell_line(name):
    workflow = read_workflow(name)
    lines = [step["run"] for job in workflow["jobs"].values() for step in job["steps"] if "run" in step]

    assert workflow["defaults"] == {"run": {"shell": "bash"}}
    assert lines
    assert [line for line in lines if "${{" in line] == []


def push_logs(project, session, day):
    """They replace the earlier ones."""
    project.git("switch", "-qC", "lesson-logs")
    project.write(OUTCOMES, json.dumps(outcome(session, iso(days=day), reward=0.5)) + "\n")
    project.commit()
    project.git("switch", "-q", "main")


@needs_jq
def test_the_weekly_report_remembers_sessions_whose_logs_have_gone(project, github):
    push_logs(project, "first", day=0)
    assert github.run(WEEKLY, {"inputs.is_first_run": "true"}) == {"report": True}, github.log
    github.add_artifact(head_repository_id=2)
    github.add_artifact(head_branch="other")
    push_logs(project, "second", day=7)

    assert github.run(WEEKLY, {}) == {"report": True}, github.log

    kept = github.server / "4/lesson-output"
    assert github.summary == (kept / "report.md").read_text()
    with duckdb.connect(kept / "lessons.duckdb", read_only=True) as database:
        assert database.sql("SELECT session_id FROM sessions ORDER BY 1").fetchall() == [("first",), ("second",)]


@needs_jq
@pytest.mark.parametrize("n_expired", [0, 1])
def test_a_lost_store_stops_the_weekly_report(project, github, n_expired):
    push_logs(project, "first", day=0)
    for _ in range(n_expired):
        github.add_artifact(expired=True)

    assert github.run(WEEKLY, {}) == {"report": False}
    assert "No stored history was found" in github.log
    assert len(github.artifacts) == n_expired
