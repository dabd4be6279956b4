"""A report leaves the output folder: printed, kept as it was issued, copied for gptme, or as an exit status."""

import json
import os
import subprocess
from datetime import timedelta

import pytest

from lesson_pipeline.core.errors import PipelineError
from lesson_pipeline_tests.agent import PROGRAM, START, Agent
from lesson_pipeline_tests.weekly.analysis.stories import add, experiment

FORMS = {"markdown": "report.md", "html": "report.html", "json": "results.json"}


@pytest.fixture(scope="module")
def two_mondays(tmp_path_factory):
    """A report of the first week; then a second week, with late sessions for the first."""
    agent = Agent(tmp_path_factory.mktemp("two_mondays"))
    add(agent, 40, 0.5, lessons=["x"])
    agent.run(published=True)
    agent.first = {form: (agent.out / name).read_text() for form, name in FORMS.items()}
    add(agent, 80, 0.5, kept=["x"], weeks=[0, 1])
    agent.run(published=True)
    return agent


@pytest.mark.parametrize("form", FORMS)
def test_report_prints_the_latest_or_a_week_as_it_was_issued(two_mondays, form):
    latest = two_mondays.command("report", "--format", form)
    assert (latest.returncode, latest.stdout) == (0, (two_mondays.out / FORMS[form]).read_text())
    earlier = two_mondays.command("report", "--format", form, "--week", "2026-03-05").stdout
    assert earlier == two_mondays.first[form] != latest.stdout


def test_a_week_with_no_report_names_those_that_have_one(two_mondays, agent):
    result = two_mondays.command("report", "--week", "2026-02-01")
    assert (result.returncode, "Kept: 2026-03-09, 2026-03-02." in result.stderr) == (2, True)
    assert "lesson-pipeline run" in agent.command("report").stderr


def test_restating_a_week_says_that_it_replaces_the_live_files_and_rewrites_no_issued_report(two_mondays):
    kept = {path: path.read_bytes() for path in (two_mondays.out / "reports").glob("*/*")}
    result = two_mondays.command("run", two_mondays.path, "--week", "2026-03-05")
    assert "now show the week of 2026-03-02" in result.stderr
    assert two_mondays.status()["week"] == "2026-03-02"
    two_mondays.run(published=True)
    assert {path: path.read_bytes() for path in (two_mondays.out / "reports").glob("*/*")} == kept


def test_a_clock_that_is_behind_the_issued_weeks_is_refused(two_mondays):
    published = (two_mondays.out / "results.json").read_bytes()
    with pytest.raises(PipelineError, match=r"clock says 2026-03-12.*week of 2026-03-09"):
        two_mondays.run(published=True, now=START + timedelta(days=10))
    assert (two_mondays.out / "results.json").read_bytes() == published


def test_a_provisional_report_is_not_kept(agent):
    add(agent, 3, 0.5)
    agent.run(published=True, now=START + timedelta(days=2))
    assert not (agent.out / "reports").exists()


def test_standard_output_on_a_full_disk_gets_a_plain_message(two_mondays):
    with open("/dev/full", "w") as full:
        result = subprocess.run([PROGRAM, "report", "--out", two_mondays.out], stdout=full, stderr=subprocess.PIPE)
    assert (result.returncode, result.stderr.splitlines()[-1]) == (
        1,
        b"Failed: Cannot use standard output: No space left on device.",
    )


def test_a_loop_of_links_as_the_source_or_the_output_folder_gets_a_plain_message(agent, tmp_path):
    os.symlink("loop", tmp_path / "loop")
    result = agent.command("run", tmp_path / "loop")
    assert (result.returncode, "loop of symbolic links" in result.stderr) == (2, True)
    agent.out = tmp_path / "loop"
    for command in (["run", agent.path], ["demo"]):
        result = agent.command(*command)
        assert (result.returncode, "Cannot write to the output folder" in result.stderr) == (1, True)


@pytest.mark.parametrize(
    ("withheld", "condition", "status"),
    [
        (40, "unhealthy", 0),
        (160, "unhealthy", 3),
        (40, "warning", 3),
        (40, "action", 3),
        (0, "action", 0),
        (40, "harm", 3),
    ],
)
def test_fail_on_exits_with_3_after_publishing(agent, withheld, condition, status):
    """The lesson does great harm, the logs are stale, and a fifth of its matches should be withheld."""
    agent.lesson("x")
    add(agent, 160 if withheld else 3, 0.2, kept=["x"])
    add(agent, withheld or 1, 0.5, withheld=["x"])
    add(agent, 400, 0.5)
    result = agent.command("run", agent.path, "--fail-on", condition)
    assert (result.returncode, f"--fail-on {condition}" in result.stderr) == (status, status == 3)
    assert agent.status()["outcome"] == "success"


def test_gptme_finds_the_ranking_under_its_own_keys_and_never_one_lessons_score_under_anothers(agent):
    agent.settings("[export]\nto_gptme = true")
    for lesson in ("tools/py/deep", "top", "a/same/name"):
        agent.lesson(lesson)
        experiment(agent, lesson=lesson, kept=0.6, withheld=0.5, others=0.5, n=100)
    agent.lesson("b/same/name")
    agent.run(published=True)
    ours = json.loads((agent.out / "loo-results.json").read_text())
    theirs = json.loads((agent.path / "state/lesson-thompson/loo-results.json").read_text())
    found = {entry["path"]: entry["delta"] for entry in theirs["results"]}
    assert found == {"py/deep": ours["tools/py/deep"], "lessons/top": ours["top"]}
    assert (theirs["py/deep"], theirs["tools/py/deep"], "same/name" in theirs) == (*[ours["tools/py/deep"]] * 2, False)
