"""After any fault the results are the old or the new ones, no raw row is lost, and the next run needs no help."""

import json
import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from threading import Timer

import dagster as dg
import duckdb
import pytest

from lesson_pipeline.core.errors import InterruptedRunError, PipelineError
from lesson_pipeline.weekly.orchestration.home import prepare_home
from lesson_pipeline.weekly.orchestration.run_status import killed_runs
from lesson_pipeline.weekly.store import publishing
from lesson_pipeline.weekly.store.folder import OutputFolder
from lesson_pipeline_tests.agent import OUTCOMES, Agent
from lesson_pipeline_tests.weekly.analysis.stories import add

OLD, NEW = 40, 70

# The real command, but for a signal to itself once a chosen function has returned.
_SIGNALLED = """
import importlib, os, sys
from lesson_pipeline.cli import main
module, name, number = sys.argv.pop(1).split(":")
module = importlib.import_module(f"lesson_pipeline.weekly.{module}")
original = getattr(module, name)
def signalled(*arguments, **options):
    result = original(*arguments, **options)
    os.kill(os.getpid(), int(number))
    return result
setattr(module, name, signalled)
main()
"""


@pytest.fixture
def running(pruned, agent):
    """A published history whose log has since been pruned, so that its rows exist only in the store; and new rows."""
    agent.path = pruned.path
    shutil.copytree(pruned.out, agent.out)
    yield agent
    (agent.path / "lesson-pipeline.toml").unlink(missing_ok=True)


@pytest.fixture(scope="module")
def pruned(tmp_path_factory):
    agent = Agent(tmp_path_factory.mktemp("pruned"))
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
    ],
)
def test_kill_9(running, after, expected):
    assert signalled(running, after, signal.SIGKILL).returncode == -signal.SIGKILL
    assert (published_sessions(running), running.status()["outcome"]) == (expected, "running")
    killed = running.status()["run_id"]
    with dg.DagsterInstance.local_temp(str(OutputFolder(running.out).dagster_home)) as instance:
        assert not instance.telemetry_enabled
    assert_recovers(running)
    assert [marker.name for marker in killed_runs(OutputFolder(running.out)).iterdir()] == [killed]


@pytest.mark.parametrize("name", ["history/runs.db", "history/runs/index.db"])
def test_a_damaged_database_of_dagsters_is_set_aside_with_a_note(tmp_path, name):
    folder, notes = OutputFolder(tmp_path), []
    folder.internal.mkdir()
    prepare_home(folder, notes.append)
    whole = (folder.dagster_home / name).read_bytes()
    damaged = whole[:9000] if "index" in name else b"not a database" * 500
    (folder.dagster_home / name).write_bytes(damaged)
    prepare_home(folder, notes.append)
    with dg.DagsterInstance.local_temp(str(folder.dagster_home)) as instance:
        assert (instance.get_runs_count(), list(instance.get_asset_keys())) == (0, [])
    assert [name in note and "set aside" in note for note in notes] == [True]
    assert (folder.internal / "dagster-damaged" / name).read_bytes() == damaged


@pytest.mark.parametrize(
    ("after", "number"),
    [
        ("store.ingestion:set_meta", signal.SIGINT),
        ("store.derived:replace_file", signal.SIGTERM),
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


def test_ctrl_c_inside_a_query_is_not_called_a_defect(agent, monkeypatch):
    def write_slowly(*_):
        Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
        with closing(duckdb.connect(config={"threads": 1})) as database:
            database.execute("SELECT sum(hash(range)) FROM range(5_000_000_000)").fetchall()

    add(agent, 3, 0.5)
    monkeypatch.setattr(publishing, "_write_database", write_slowly)
    with pytest.raises(InterruptedRunError):
        agent.run(published=True)
    assert agent.status()["outcome"] == "interrupted"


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
    running.out = running.out / "results.json" / "out"
    result = running.command("run", running.path)
    assert (result.returncode, "Cannot write to the output folder" in result.stderr, "--out" in result.stderr) == (
        1,
        True,
        True,
    )


def test_a_second_run_waits_for_the_first_or_leaves_when_told_to(running, caplog):
    with ThreadPoolExecutor(2) as threads, OutputFolder(running.out).locked(0, print):
        second = threads.submit(running.run, published=True)
        while "Waiting for another run" not in caplog.text:
            assert not second.done()
            time.sleep(0.05)
        running.settings("[schedule]\nlock_wait_seconds = 0")
        third = threads.submit(running.command, "run", running.path).result()
        assert (third.returncode, "Another run is still using" in third.stderr) == (1, True)
        assert running.status()["outcome"] == "success"
    assert (second.exception(), published_sessions(running)) == (None, NEW)


def test_a_notebook_keeps_reading_the_old_database_and_does_not_block_a_run(running):
    with closing(duckdb.connect(running.out / "lessons.duckdb")) as notebook:
        notebook.execute("CREATE TABLE scratch AS FROM sessions")
        running.run(published=True)
        assert notebook.sql("SELECT count(*) FROM sessions").fetchall() == [(OLD,)]
    assert published_sessions(running) == NEW


def test_more_runs_on_unchanged_input_do_not_make_the_databases_grow(running):
    sizes = []
    for _ in range(3):
        running.run(published=True)
        sizes.append({path.name: path.stat().st_size for path in running.out.rglob("*.duckdb*")})
    assert sizes[0].keys() == {"lessons.duckdb", "store.duckdb"}
    assert sizes[-1] == sizes[0]
