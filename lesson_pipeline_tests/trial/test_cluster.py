"""Runs on a Dask cluster, with worker processes and drivers that are killed."""

import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from lesson_pipeline.core.errors import UsageError
from lesson_pipeline_tests.trial.cluster import cluster_in, wait_until
from lesson_pipeline_tests.trial.conftest import withheld


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with cluster_in(tmp_path_factory.mktemp("cluster")) as cluster:
        cluster.add_workers(2, OPENAI_API_KEY="the worker's")
        yield cluster


def waiting_agent(project):
    """Each attempt is counted, and then waits for the file `go`."""
    shared = Path(project.counter())
    command = f"cksum CLAUDE.md >> {shared}/paid; until [ -e {shared}/go ]; do sleep 0.1; done; cat"
    project.describe(command=command, writable=[str(shared)])
    (shared / "paid").touch()
    return shared / "go", lambda: (shared / "paid").read_text().splitlines()


def agents_of(worker):
    return psutil.Process(worker.pid).children(recursive=True)


def is_busy(worker):
    with suppress(psutil.NoSuchProcess):
        return any("supervisor.py" in " ".join(one.cmdline()) for one in agents_of(worker))
    return worker.poll() is None  # One of its processes has just ended, so others may be left.


def busy_workers(cluster):
    return [worker for worker in cluster.processes[1:] if worker.poll() is None and is_busy(worker)]


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_cluster_draws_the_same_coins_and_uses_its_own_logins(project, cluster, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "the driver's")
    project.write("code.txt", "code\n")
    project.describe({"check": "grep -q twice"}, command='cat code.txt; echo "$OPENAI_API_KEY"; cat CLAUDE.md')
    project.trial(6)
    here, project.out = project.rows(), project.outside / "other"
    project.trial(6, cluster=cluster.address, jobs=None)
    assert [(withheld(row), row["reward"]) for row in project.rows()] == [
        (withheld(row), row["reward"]) for row in here
    ]
    assert project.printed(6).startswith("code\nthe worker's\n")
    assert all(row["host"] for row in project.rows())


@pytest.mark.parametrize(
    ("ending", "finishes"), [(signal.SIGINT, False), (signal.SIGKILL, False), (signal.SIGKILL, True)]
)
def test_a_stopped_driver_leaves_no_agent_and_loses_no_finished_run(project, cluster, ending, finishes):
    go, paid = waiting_agent(project)
    words = ["trial", project.path, "--runs", "1", "--out", project.out, "--cluster", cluster.address]
    with subprocess.Popen([sys.executable, "-m", "lesson_pipeline", *words]) as driver:
        wait_until(paid)
        assert busy_workers(cluster)
        driver.send_signal(ending)
    if finishes:
        go.touch()
    wait_until(lambda: not busy_workers(cluster))
    go.touch()
    result = project.trial(1, cluster=cluster.address).result
    assert (result.n_runs, len(paid()), result.n_lost.get("worker", 0)) == ((1, 1, 0) if finishes else (1, 2, 1))


def test_a_lost_workers_run_is_recorded_as_lost_and_done_again_with_its_coins(project, cluster):
    go, paid = waiting_agent(project)
    with ThreadPoolExecutor() as background:
        reading = background.submit(project.trial, 1, cluster=cluster.address)
        try:
            wait_until(lambda: paid() or reading.done())
            wait_until(lambda: len(busy_workers(cluster)) == 1)
            worker = busy_workers(cluster)[0]
            agents = agents_of(worker)
            worker.kill()
            wait_until(lambda: all(map(is_gone, agents)))
        finally:
            go.touch()
    assert (reading.result().result.n_runs, reading.result().result.n_lost) == (1, {"worker": 1})
    assert len(paid()) == 2
    assert len(set(paid())) == 1
    cluster.add_workers(1, OPENAI_API_KEY="the worker's")


@pytest.mark.parametrize(
    ("address", "message"),
    [("tcp://cluster.invalid:8786", "needs TLS"), ("tls://127.0.0.1:1", "needs your certificates")],
)
def test_an_address_beyond_this_machine_needs_tls(project, address, message):
    with pytest.raises(UsageError, match=message):
        project.trial(1, cluster=address)
