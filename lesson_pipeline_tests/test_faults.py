"""After any fault the results are the old or the new ones, no raw row is lost, and the next run needs no help."""

import json
import os
import resource
import signal
import subprocess
import sys
from contextlib import closing

import dagster as dg
import duckdb
import pytest

from lesson_pipeline.errors import PipelineError
from lesson_pipeline.report import files
from lesson_pipeline.store import publishing
from lesson_pipeline.store.folder import OutputFolder
from lesson_pipeline_tests.agent import OUTCOMES, PROGRAM
from lesson_pipeline_tests.analysis.stories import add

OLD, NEW = 40, 70

# The real command, but for a signal to itself once a chosen function has returned.
_SIGNALLED = """
import importlib, os, sys
from lesson_pipeline.cli import main
module, name, number = sys.argv.pop(1).split(":")
module = importlib.import_module(f"lesson_pipeline.{module}")
original = getattr(module, name)
def signalled(*arguments, **options):
    result = original(*arguments, **options)
    os.kill(os.getpid(), int(number))
    return result
setattr(module, name, signalled)
main()
"""


@pytest.fixture
def running(agent):
    """A published history whose log has since been pruned, so that its rows exist only in the store; and new rows."""
    add(agent, OLD, 0.5, lessons=["x"])
    agent.run(published=True)
    (agent.path / OUTCOMES).unlink()
    add(agent, NEW - OLD, 0.5, lessons=["x"], weeks=[1])
    (agent.path / OUTCOMES).rename((agent.path / OUTCOMES).with_name("later.jsonl"))
    return agent


def published_sessions(agent):
    """Having checked that all four files are of one run."""
    run_id = json.loads((agent.out / "results.json").read_text())["run"]["run_id"]
    assert json.loads((agent.out / "loo-results.json").read_text())["meta"]["run_id"] == run_id
    assert run_id in (agent.out / "report.html").read_text()
    with duckdb.connect(agent.out / "lessons.duckdb", read_only=True) as database:
        assert run_id in database.sql("FROM results").fetchall()[0][0]
        return database.sql("SELECT count(*) FROM sessions").fetchall()[0][0]


def assert_recovers(agent):
    agent.run(published=True)
    assert (published_sessions(agent), agent.status()["outcome"]) == (NEW, "success")


def signalled(agent, after, number):
    command = [sys.executable, "-c", _SIGNALLED, f"{after}:{int(number)}", "run", agent.path, "--out", agent.out]
    return subprocess.run(command, capture_output=True, text=True, timeout=240)


@pytest.mark.parametrize(
    ("after", "expected"),
    [
        ("store.ingestion:set_meta", OLD),
        ("store.publishing:_flush", OLD),
        ("store.publishing:_swap_in", NEW),
    ],
)
def test_kill_9(running, after, expected):
    assert signalled(running, after, signal.SIGKILL).returncode == -signal.SIGKILL
    assert (published_sessions(running), running.status()["outcome"]) == (expected, "running")
    assert_recovers(running)


def test_the_next_run_closes_a_killed_run_in_dagsters_history(running):
    signalled(running, "analysis.holdout:estimate_effects", signal.SIGKILL)
    assert running.command("run", running.path).returncode == 0
    with dg.DagsterInstance.from_config(str(running.out / "internal/dagster")) as instance:
        assert [run.status.value for run in instance.get_runs()] == ["SUCCESS", "FAILURE"]
        assert not instance.telemetry_enabled


@pytest.mark.parametrize(
    ("after", "number"),
    [
        ("store.ingestion:set_meta", signal.SIGINT),
        ("analysis.holdout:estimate_effects", signal.SIGTERM),
    ],
)
def test_ctrl_c(running, after, number):
    result = signalled(running, after, number)
    assert (result.returncode, result.stderr.splitlines()[0][:12], len(result.stderr.splitlines())) == (
        1,
        "Interrupted:",
        1,
    )
    assert (published_sessions(running), running.status()["outcome"]) == (OLD, "interrupted")
    assert_recovers(running)


@pytest.mark.parametrize("room", [0, 1_500_000])
def test_a_write_that_fails_as_on_a_full_disk(running, room):
    result = running.command(
        "run", running.path, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
    )
    assert (result.returncode, "Check that the disk has room" in result.stderr, "Traceback" in result.stderr) == (
        1,
        True,
        False,
    ), result.stderr
    assert published_sessions(running) == OLD
    assert running.status()["outcome"] == "failed" if room else not (running.out / "status.json").exists()
    assert_recovers(running)


def test_a_rename_that_fails_halfway_is_undone(running, monkeypatch):
    replace = os.replace

    def failing(old, new):
        if old.name == "report.html":
            raise OSError(5, "Input/output error")
        replace(old, new)

    with monkeypatch.context() as patch:
        patch.setattr(publishing.os, "replace", failing)
        with pytest.raises(PipelineError, match="Input/output error"):
            running.run(published=True)
    assert (published_sessions(running), running.status()["outcome"]) == (OLD, "failed")
    assert_recovers(running)


def test_an_output_folder_that_cannot_be_written(running):
    running.out = running.write("a file", "") / "out"
    result = running.command("run", running.path)
    assert (result.returncode, "Cannot write to the output folder" in result.stderr, "--out" in result.stderr) == (
        1,
        True,
        True,
    )


def test_a_second_run_waits_for_the_first_or_leaves_when_told_to(running):
    with OutputFolder(running.out).locked(0, print):
        second = subprocess.Popen(
            [PROGRAM, "run", running.path, "--out", running.out],
            stderr=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            text=True,
        )
        assert "Waiting for another run" in second.stderr.readline()
        running.settings("[schedule]\nlock_wait_seconds = 0")
        third = running.command("run", running.path)
        assert (third.returncode, "Another run is still using" in third.stderr) == (1, True)
        assert running.status()["outcome"] == "success"
    second.communicate(timeout=240)
    assert (second.returncode, published_sessions(running)) == (0, NEW)


def test_a_notebook_keeps_reading_the_old_database_and_does_not_block_a_run(running):
    with closing(duckdb.connect(running.out / "lessons.duckdb")) as notebook:
        notebook.execute("CREATE TABLE scratch AS FROM sessions")
        assert running.command("run", running.path).returncode == 0
        assert notebook.sql("SELECT count(*) FROM sessions").fetchall() == [(OLD,)]
    assert published_sessions(running) == NEW


def test_five_runs_on_unchanged_input_do_not_make_the_databases_grow(running, monkeypatch):
    monkeypatch.setattr(files, "render_report", lambda _: "The charts take most of the time.")
    sizes = []
    for _ in range(5):
        running.run(published=True)
        sizes.append({path.name: path.stat().st_size for path in running.out.rglob("*.duckdb*")})
    assert sizes[0].keys() == {"lessons.duckdb", "store.duckdb"}
    assert sizes[-1] == sizes[0]
