"""What an output folder lets out: to git, and to whoever reads `status.json`."""

import subprocess

import pytest

from lesson_pipeline.core.errors import PipelineError
from lesson_pipeline.simulation import demo
from lesson_pipeline.weekly.orchestration import assets
from lesson_pipeline_tests.agent import OUTCOMES, outcome
from lesson_pipeline_tests.weekly.analysis.stories import add


def seen_by_git(folder):
    subprocess.run(["git", "init", "-q"], cwd=folder, check=True)
    listing = ["git", "ls-files", "--others", "--exclude-standard"]
    return subprocess.run(listing, cwd=folder, check=True, capture_output=True, text=True).stdout.splitlines()


def test_git_ignores_all_that_a_run_writes_and_none_of_the_users_own_files(agent):
    (agent.out / "reports").mkdir(parents=True)
    for name in ("README.md", "reports/mine.md", "notes.log"):
        (agent.out / name).touch()
    (agent.out / ".gitignore").write_text("*.log")
    add(agent, 3, 0.5)
    agent.run(published=True)
    assert (agent.out / "reports/2026-03-02/results.json").exists()
    assert seen_by_git(agent.out) == [".gitignore", "README.md", "reports/mine.md"]


def test_git_ignores_what_a_failed_first_run_wrote(agent):
    with pytest.raises(PipelineError, match="Found no logs"):
        agent.run()
    assert (agent.status()["outcome"], seen_by_git(agent.out)) == ("failed", [])


def test_git_ignores_the_demos_workspace_before_it_is_written(tmp_path, monkeypatch):
    def cut_short(_, workspace, **__):
        workspace.mkdir()
        (workspace / "gptme.toml").touch()
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(demo, "simulate", lambda _: None)
    monkeypatch.setattr(demo, "write_workspace", cut_short)
    with pytest.raises(PipelineError, match="No space"):
        demo.prepare_demo(tmp_path, print)
    assert seen_by_git(tmp_path) == []


def test_a_read_only_gitignore_stops_the_run_before_it_writes_results(agent):
    agent.out.mkdir()
    (agent.out / ".gitignore").touch(0o444)
    with pytest.raises(PipelineError, match=r"\.gitignore, which keeps the results out of git"):
        agent.run()
    assert not (agent.out / "status.json").exists()


def assert_private(agent, secret):
    """It is in the error and in the private file, but not in the status."""
    with pytest.raises(PipelineError, match=secret):
        agent.run()
    assert secret in (agent.out / "internal/last-error.txt").read_text()
    assert secret not in (agent.out / "status.json").read_text()
    assert "(see internal/last-error.txt)" in agent.status()["cause"]


def test_the_status_holds_no_home_folder_and_nothing_of_a_bad_line(agent, monkeypatch):
    monkeypatch.setenv("HOME", str(agent.path.parent))
    agent.write(OUTCOMES, [outcome("a", reward="made-up-key")])
    assert_private(agent, "`reward` is not a number")
    assert "made-up-key" not in (agent.out / "status.json").read_text()
    assert "~/my agent" in agent.status()["cause"]
    assert str(agent.path.parent) not in (agent.out / "status.json").read_text()


def test_the_status_holds_nothing_that_an_unexpected_error_quotes(agent, monkeypatch):
    def failing(*_):
        raise ValueError("in the row\nmade-up-key")

    monkeypatch.setattr(assets, "link", failing)
    add(agent, 1, 0.5)
    assert_private(agent, "made-up-key")
    assert "ValueError" in agent.status()["cause"]
