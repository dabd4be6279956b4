"""What is meant to be passed on holds no home folder and no command, and still serves its owner."""

import json
import subprocess

import pytest

from lesson_pipeline.api import load
from lesson_pipeline.weekly.report import actions
from lesson_pipeline_tests.agent import Agent
from lesson_pipeline_tests.weekly.analysis.stories import add
from lesson_pipeline_tests.weekly.report.views import lesson_views


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    """A workspace in one home folder, with sessions from a teammate's too. Its one lesson helps, and has no file."""
    home = tmp_path_factory.mktemp("ada")
    agent = Agent(home)
    agent.settings(f"[hook]\ngrader = 'judge --key made-up-key'\n[inputs]\nlesson_dirs = ['{home}/rules']")
    (home / "rules").mkdir()
    agent.transcript = home / ".claude/projects" / "".join(c if c.isalnum() else "-" for c in f"{home}/app") / "1.jsonl"
    agent.transcript.parent.mkdir(parents=True)
    agent.transcript.touch()
    add(agent, 320, 0.6, kept=["x"], transcript_path=str(agent.transcript), model="/home/bob/models/m.gguf")
    add(agent, 80, 0.5, withheld=["x"], transcript_path="/Users/bob/.claude/projects/-Users-bob-app/2.jsonl")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(home))
        agent.results = agent.run(published=True).results
        yield agent


def test_no_shared_file_holds_a_home_folder_or_the_grader(team):
    files = [path for path in team.out.rglob("*") if path.suffix in (".json", ".html", ".md")]
    texts = {path: path.read_text() for path in files if "internal" not in path.parts and path.name != "status.json"}
    assert {"results.json", "loo-results.json", "report.html", "report.md"} <= {path.name for path in texts}
    assert any("reports" in path.parts for path in texts)
    texts |= lesson_views(texts[team.out / "report.html"]) | {"database": json.dumps(load(team.out).results)}
    for secret in (team.path.parent.name, "/bob", "-bob", "made-up-key"):
        assert [name for name, text in texts.items() if secret in text] == [], secret


def test_explain_leads_the_owner_to_a_transcript(team):
    explained = "".join(team.command("explain", "x").stdout.split())
    assert str(team.transcript) in explained
    assert "~/.claude/projects/*-app/2.jsonl" in explained


def test_the_reports_command_finds_the_workspace_and_apply_knows_it(team):
    line = actions.apply_line(team.results, "x")
    words = subprocess.run(["sh", "-c", f"printf '%s\\n' {line}"], capture_output=True, text=True).stdout.splitlines()
    assert words[2:5] == [str(team.path), "--out", str(team.out)]
    assert "validated_core" in team.command("apply", team.path, "x").stdout
