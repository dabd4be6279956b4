"""The installed command, as a user runs it."""

import json
import os
import signal
import subprocess
import sys
from contextlib import closing
from threading import Timer

import duckdb
import pytest

from lesson_pipeline_tests.agent import OUTCOMES, PROGRAM, outcome
from lesson_pipeline_tests.weekly.analysis.stories import add
from lesson_pipeline_tests.weekly.report.decisions import assert_one_decision_for_each_lesson


def refused(result, status, *phrases):
    assert (result.returncode, result.stdout) == (status, "")
    assert "Traceback" not in result.stderr
    for phrase in phrases:
        assert phrase in result.stderr


def test_the_demo_tells_each_of_its_stories(agent):
    result = agent.command("demo")
    assert result.returncode == 0, result.stderr
    assert len(result.stderr.splitlines()) == 1
    stories = ("Your rewrite worked", "What can go", "points the wrong way", 'keyword "git"', "Grading has changed")
    for phrase in ("SIMULATED DATA", *stories, "planted truth"):
        assert phrase in result.stdout
    results = json.loads((agent.out / "results.json").read_text())
    biases = [lesson["estimates"]["reward"]["selection_bias"] for lesson in results["lessons"] if lesson["estimates"]]
    assert sorted(bias["causal_delta"] > 0 for bias in biases if bias["sign_flip_decisive"]) == [False, True]
    assert results["verdict_counts"]["ghost"] == 1
    assert_one_decision_for_each_lesson(agent.out)
    assert agent.status()["outcome"] == "success"


def test_the_demo_never_replaces_a_real_history(agent):
    add(agent, 3, 0.5)
    agent.link()
    refused(agent.command("demo"), 2, "holds the history of", "--out")
    assert agent.link().ingested.lines_read == 0


def test_a_missing_source(agent):
    refused(agent.command("run", "nowhere"), 2, "nowhere does not exist", "JSON Lines")
    assert agent.status()["outcome"] == "failed"


def test_an_empty_folder(agent):
    refused(agent.command("run", agent.path), 2, "Found no logs", "state/lesson-dropout/*.jsonl", "[inputs]")


def test_a_file_with_no_usable_row(agent):
    refused(
        agent.command("run", agent.write("log.jsonl", "not JSON\n")),
        1,
        "no usable row",
        "log.jsonl, line 1",
        "session_id",
    )


def test_a_log_with_no_rewards_is_a_result_with_reasons(agent):
    result = agent.command("run", agent.write("log.jsonl", [outcome("a", lessons=["x"])]), "--json")
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout == (agent.out / "results.json").read_text()
    details = {check["name"]: check["detail"] for check in json.loads(result.stdout)["checks"] if not check["passed"]}
    assert "Looked for `reward`" in details["enough_sessions"]


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        ("[holdout]\nmin_witheld = 5", "Did you mean holdout.min_withheld?"),
        ("records_dir = 'x'", "Did you mean inputs.records_dir?"),
        ("[holdout]\nq_level = 5", "holdout.q_level = 5"),
        ("[holdout]\nq_level = ", "line 2"),
    ],
)
def test_a_wrong_setting(agent, text, phrase):
    agent.settings(text + "\n")
    refused(agent.command("run", agent.path), 2, "lesson-pipeline.toml", phrase)


def test_a_blocked_run_leaves_the_earlier_results_and_says_so(agent):
    add(agent, 3, 0.5, lessons=["x"])
    agent.run(published=True)
    earlier = (agent.out / "results.json").read_bytes()
    agent.append(OUTCOMES, "".join(f"junk {n}\n" for n in range(11)))
    refused(agent.command("run", agent.path), 1, "Blocked", "line 4: not a JSON object")
    assert (agent.out / "results.json").read_bytes() == earlier
    assert (agent.status()["outcome"], agent.status()["last_success"]["run_id"]) == (
        "blocked",
        json.loads(earlier)["run"]["run_id"],
    )
    assert "`blocked`" in agent.command("explain", "x").stderr


@pytest.mark.parametrize(
    ("dates", "phrase"),
    [
        (("2026-04-01", "2026-03-01"), "reversed"),
        (("2999-01-01", "2999-02-01"), "empty"),
        (("2021-01-01", "2021-03-01"), "nothing to backfill"),
        (("soon", "later"), "not a date"),
    ],
)
def test_a_reversed_or_empty_backfill_is_refused(agent, dates, phrase):
    add(agent, 3, 0.5)
    refused(agent.command("backfill", agent.path, "--from", dates[0], "--to", dates[1]), 2, phrase)


def test_a_backfill_issues_its_range_anew_and_keeps_earlier_issues(agent):
    add(agent, 120, 0.5, weeks=range(3))
    agent.run(published=True)
    add(agent, 3, 0.5, weeks=range(3))
    assert agent.command("backfill", agent.path, "--from", "2026-03-11").returncode == 0
    with duckdb.connect(agent.out / "lessons.duckdb", read_only=True) as database:
        issues = database.sql("SELECT day(week), issue, n_sessions FROM weekly_snapshot ORDER BY ALL").fetchall()
    assert issues == [(2, 1, 40), (9, 1, 40), (9, 2, 41), (16, 1, 40), (16, 2, 41)]


def test_explain_before_any_run(agent):
    refused(agent.command("explain", "x"), 2, "lesson-pipeline run")


def test_help_imports_nothing_heavy():
    result = subprocess.run([sys.executable, "-X", "importtime", PROGRAM, "--help"], capture_output=True, text=True)
    assert "backfill" in result.stdout
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert imported.isdisjoint({"dagster", "polars", "duckdb", "numpy", "pydantic"})


def ctrl_c(*_, **__):
    signal.raise_signal(signal.SIGINT)


def ctrl_c_inside_a_query(*_, **__):
    with closing(duckdb.connect(config={"threads": 1})) as database:
        Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
        database.execute("SELECT sum(hash(range)) FROM range(50_000_000_000)").fetchall()


@pytest.mark.parametrize("stop", [ctrl_c, ctrl_c_inside_a_query])
@pytest.mark.parametrize(
    ("arguments", "work"),
    [
        (["explain", "x"], "page.database.connect"),
        (["compare", "--at", "2026-03-02"], "page.database.connect"),
        (["selftest"], "page.database.connect"),
        (["report"], "weekly.report.published.issued_report"),
        (["apply", "source"], "page.database.connect"),
        (["forget"], "weekly.store.forgetting.forget_rows"),
        (["demo"], "simulation.demo.prepare_demo"),
        (["ui", "source"], "weekly.orchestration.server.serve"),
        (["run", "source"], "weekly.orchestration.launch.launch"),
    ],
)
def test_ctrl_c_gives_one_plain_line(agent, monkeypatch, arguments, work, stop):
    agent.out.mkdir()
    (agent.out / "lessons.duckdb").touch()
    monkeypatch.setattr(f"lesson_pipeline.{work}", stop)
    result = agent.command(*arguments)
    refused(result, 1, "Interrupted: ")
    assert len(result.stderr.splitlines()) == 1


# Windows lacks these, so a refusal that came after their use would be a traceback.
_ON_WINDOWS = """
import importlib, signal, sys
import typer
sys.platform, sys.modules["fcntl"] = "win32", None
del signal.SIGHUP, signal.SIGALRM
sys.exit(importlib.import_module(sys.argv.pop(1)).main())
"""


@pytest.mark.parametrize(
    ("program", "command", "status"), [("cli", "demo", 1), ("harness.cli", "setup", 1), ("harness.cli", "match", 0)]
)
def test_on_windows_both_programs_say_what_they_need_and_the_hook_blocks_no_prompt(tmp_path, program, command, status):
    line = [sys.executable, "-c", _ON_WINDOWS, f"lesson_pipeline.{program}", command]
    result = subprocess.run(line, capture_output=True, text=True, input="{}", cwd=tmp_path)
    refused(result, status, "needs Linux, macOS or WSL")
    assert len(result.stderr.splitlines()) == 1
