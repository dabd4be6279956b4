"""Only runs that were made under today's conditions count, and no run is ever deleted."""

import json
import os
import re
import tarfile
from pathlib import Path

import pytest
from typer.testing import CliRunner

from lesson_pipeline import api
from lesson_pipeline.cli import app
from lesson_pipeline.core.errors import UsageError
from lesson_pipeline_tests.trial.conftest import RULES, failed, passed, withheld


def test_a_changed_task_loses_its_own_runs_and_an_edited_lesson_its_evidence(project, stand_in):
    stand_in(lambda *_: passed())
    project.describe({}, {})
    project.trial(4)
    first = project.rows()
    project.describe({}, {"prompt": "Do it well."})
    project.write("CLAUDE.md", RULES.replace("tabs", "spaces"))
    result = project.trial(4).result
    assert (project.rows()[:4], len(project.rows()), result.n_runs, result.n_set_aside) == (first, 6, 4, 2)
    assert [one.effect.n_kept + one.effect.n_withheld for one in result.lessons] == [2, 4]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda project: project.write("check.sh", "false"), r"the code has changed \(check.sh\)"),
        (lambda project: project.describe(timeout_seconds=900), "`timeout_seconds` has changed from 600 to 900"),
        (lambda project: project.describe(command="cat -"), "`command` has changed"),
    ],
)
def test_a_wider_change_stops_the_trial_before_it_spends_until_it_is_restarted(project, stand_in, change, message):
    stand_in(lambda *_: passed())
    project.write("check.sh", "true")
    project.describe()
    project.trial(2)
    change(project)
    with pytest.raises(UsageError, match=f"{message}.*--restart"):
        project.trial(2)
    assert len(project.rows()) == 2
    assert not api.run(project.path, project.out).results["is_healthy"]
    result = project.trial(1, restart=True).result
    assert (result.n_runs, result.n_set_aside, result.changes, len(project.rows())) == (1, 2, (), 3)


def test_a_script_outside_the_project_is_a_condition_and_a_log_there_is_not(project, stand_in):
    stand_in(lambda *_: passed())
    script, log = Path.home() / "my check.sh", Path.home() / "checks.txt"
    project.describe({"check": 'sh "$HOME/my check.sh"|tee -a ~/checks.txt'})
    for runs in (1, 2):
        script.write_text("grep -q bad")
        log.write_text("line\n" * runs)
        project.trial(runs)
    script.write_text("grep -q good")
    with pytest.raises(UsageError, match=r"a script has changed \(\$HOME/my check.sh\)"):
        project.trial(3)


def test_untracked_logs_and_backups_are_no_part_of_the_code(project, capsys):
    project.write("access.log", "")
    project.describe(command="ls -A . data")
    project.commit()
    for name in ("trial.log", ".CLAUDE.md.swp", "data/CLAUDE.md~", "data/sample.log"):
        project.write(name, RULES)
    project.trial(1)
    assert sorted(project.printed().split()) == [".:", ".git", "CLAUDE.md", "access.log", "data", "data:", "sample.log"]
    assert "lacks untracked logs and backups: .CLAUDE.md.swp" in capsys.readouterr().out
    project.write("trial.log", "It has grown.")
    project.write("nohup.out", "")
    assert project.trial(1).result.changes == ()


def test_a_trial_can_go_on_with_the_code_as_it_was(project):
    project.write("code.txt", "old")
    project.describe(command="cat code.txt")
    project.commit()
    project.trial(1)
    project.write("code.txt", "new")
    project.commit()
    with pytest.raises(UsageError) as stop:
        project.trial(2)
    project.describe(command="cat code.txt", base=re.search(r'base = "(\w+)"', str(stop.value))[1])
    assert (project.trial(2).result.n_runs, project.printed(2)) == (2, "old")


def test_runs_of_two_models_are_never_pooled(project, monkeypatch):
    lines = [
        {"type": "system", "subtype": "init", "model": "$MODEL"},
        {"type": "result", "subtype": "success", "result": "ok"},
    ]
    program = Path.home() / "claude"
    program.write_text("#!/bin/sh\ncat <<END\n" + "".join(f"{json.dumps(line)}\n" for line in lines) + "END\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{program.parent}:{os.environ['PATH']}")
    project.describe(command=None, agent="claude-code")
    monkeypatch.setenv("MODEL", "one")
    project.trial(2)
    monkeypatch.setenv("MODEL", "two")
    with pytest.raises(UsageError, match="the model has changed from one to two"):
        project.trial(10)
    assert not api.load(project.out).results["is_healthy"]
    assert project.trial(1, restart=True).result.changes == ()
    assert [row["model"] for row in project.rows()] == ["one", "one", "two"]


def test_a_comparison_counts_only_the_runs_of_this_edit_and_this_code(project, stand_in):
    stand_in(lambda _, rules: passed() if "spaces" in rules else failed())
    project.commit()
    assert project.trial(4, against="HEAD") is None
    project.write("CLAUDE.md", RULES.replace("tabs", "spaces"))
    project.trial(4, against="HEAD")
    assert {(row["reward"], *withheld(row)) for row in project.rows()} == {(1,), (0, "(all lessons)")}
    project.write("CLAUDE.md", RULES.replace("tabs", "four spaces"))
    assert (project.trial(4, against="HEAD").result.n_runs, len(project.rows())) == (4, 8)
    project.write("code.py", "")
    with pytest.raises(UsageError, match="the code has changed"):
        project.trial(4, against="HEAD")
    with pytest.raises(UsageError, match="holds a trial that was run with --against"):
        project.trial(10)


@pytest.mark.parametrize(
    ("needed", "runs", "status"), [("twice", "40", 0), ("twice", "8", 3), ("tabs", "40", 3), ("in no rule", "8", 3)]
)
def test_the_gate_fails_on_harm_on_too_few_runs_and_where_nothing_passes(project, stand_in, needed, runs, status):
    stand_in(lambda _, rules: passed() if needed in rules else failed())
    project.commit()
    project.write("CLAUDE.md", RULES.replace("tabs", "spaces"))
    options = ["--against", "HEAD", "--runs", runs, "--seed", "1", "--fail-on", "harm", "--out", str(project.out)]
    assert CliRunner().invoke(app, ["trial", str(project.path), *options]).exit_code == status


def test_the_weekly_folder_is_refused(project):
    (project.out / "internal").mkdir(parents=True)
    (project.out / "internal/store.duckdb").touch()
    with pytest.raises(UsageError, match="is for the weekly results"):
        project.trial(1)


def test_a_trial_begun_with_the_first_format_opens_with_the_same_counts_and_goes_on(project, stand_in):
    stand_in(lambda *_: passed())
    with tarfile.open(Path(__file__).with_name("begun-with-0.3.0.tar.xz")) as archive:
        archive.extractall(project.path, filter="data")
    project.out = project.path / "lesson-trial"
    for folder in (project.out, *project.out.glob("against-*")):
        released = json.loads((folder / "results.json").read_text())
        today = api.run(project.path, folder).results
        assert {key: today["trial"][key] for key in released["trial"]} == released["trial"]
        assert counts_in(today) == counts_in(released)
    assert project.trial(62).result.n_runs == 62
    assert [row["run"] for row in project.rows()] == list(range(1, 63))


def counts_in(results):
    causal = {lesson["lesson"]: lesson["estimates"]["reward"]["causal"] for lesson in results["lessons"]}
    return {lesson: (row["n_kept"], row["n_withheld"], round(row["delta"], 9)) for lesson, row in causal.items()}
