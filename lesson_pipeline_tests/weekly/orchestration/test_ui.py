"""`ui`, with a real web server, a real daemon, a real backfill and a real tick. See `make test-daemon`."""

import json
import signal
import socket
import subprocess
import time
from contextlib import closing, contextmanager
from http.client import HTTPConnection

import psutil
import pytest

from lesson_pipeline import api
from lesson_pipeline.weekly import weeks
from lesson_pipeline_tests.agent import PROGRAM, START
from lesson_pipeline_tests.weekly.analysis.stories import add

_BACKFILL = """mutation ($params: LaunchBackfillParams!) {
    launchPartitionBackfill(backfillParams: $params) {
        ... on LaunchBackfillSuccess { backfillId }
        ... on PythonError { message }
    }
}"""
_BACKFILL_STATUS = """query ($id: String!) {
    partitionBackfillOrError(backfillId: $id) { ... on PartitionBackfill { status } }
}"""
_RUNS = "{ runsOrError { ... on Runs { results { id status tags { key value } } } } }"
_ASSETS = "{ assetNodes { assetKey { path } isMaterializable } }"
_PARTITIONS = """{
    assetNodeOrError(assetKey: {path: ["weekly_snapshot"]}) {
        ... on AssetNode { partitionKeys partitionStats { numMaterialized numFailed } }
    }
}"""
_START = "mutation ($schedule: ScheduleSelector!) { startSchedule(scheduleSelector: $schedule) { __typename } }"


def eventually(condition):
    deadline = time.monotonic() + 480
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.5)


def ask(port, query, **variables):
    with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        body = json.dumps({"query": query, "variables": variables})
        connection.request("POST", "/graphql", body, {"Content-Type": "application/json"})
        return json.load(connection.getresponse())["data"]


def test_a_port_in_use_gets_a_clear_message(agent):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = agent.command("ui", agent.path, "--port", taken.getsockname()[1])
    assert (result.returncode, "Choose another with --port" in result.stderr) == (2, True)


@contextmanager
def serving(agent):
    """The port of a running `ui`, which must listen on loopback alone, and leave no process after Ctrl-C."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    ui = subprocess.Popen(
        [PROGRAM, "ui", agent.path, "--out", agent.out, "--port", str(port)], stderr=subprocess.PIPE, text=True
    )
    try:
        assert any(f"http://127.0.0.1:{port}" in line for line in ui.stderr)
        yield port
        started = psutil.Process(ui.pid).children(recursive=True)
        listening = [c.laddr for each in started for c in each.net_connections() if c.status == psutil.CONN_LISTEN]
        assert {address.ip for address in listening} == {"127.0.0.1"}
    finally:
        ui.send_signal(signal.SIGINT)
        ui.communicate(timeout=60)
    assert ui.returncode == 0
    _, alive = psutil.wait_procs(started, timeout=5)
    assert [each for each in alive if each.status() != psutil.STATUS_ZOMBIE] == []


def runs(port):
    return {run["id"]: run for run in ask(port, _RUNS)["runsOrError"]["results"]}


def snapshot_partitions(port):
    return ask(port, _PARTITIONS)["assetNodeOrError"]


def materialize_all(port):
    """What Lineage > Materialize all > All does. Returns the backfill's last status."""
    assets = [node["assetKey"] for node in ask(port, _ASSETS)["assetNodes"] if node["isMaterializable"]]
    params = {"assetSelection": assets, "partitionNames": snapshot_partitions(port)["partitionKeys"]}
    backfill = ask(port, _BACKFILL, params=params)["launchPartitionBackfill"]["backfillId"]

    def status():
        return ask(port, _BACKFILL_STATUS, id=backfill)["partitionBackfillOrError"]["status"]

    eventually(lambda: status() != "REQUESTED")
    return status()


def start_schedule(port):
    """Under the names that released versions have stored its state with."""
    place = {"repositoryName": "__repository__", "repositoryLocationName": "lesson_pipeline.definitions"}
    ask(port, _START, schedule=place | {"scheduleName": "weekly"})


def kill_a_run(agent):
    with subprocess.Popen([PROGRAM, "run", agent.path, "--out", agent.out]) as run:
        while agent.status()["outcome"] != "running":
            assert run.poll() is None
            time.sleep(0.02)
        run.kill()
    return agent.status()["run_id"]


@pytest.mark.daemon
def test_a_backfill_over_empty_weeks_succeeds_and_then_one_tick_fills_the_weeks_whose_logs_came_late(agent):
    first = (weeks.clock() - START).days // 7 - 6  # So that there are six partitions.

    def monday(offset):
        return START.date() + (first + offset) * weeks.WEEK

    def issued_by(run_id):
        return api.load(agent.out).table("weekly_snapshot").filter(run_id=run_id)["week"].sort().to_list()

    add(agent, 40, 0.5, weeks=[first])
    agent.settings('[schedule]\ncron = "* * * * *"\nenabled = false')
    with serving(agent) as port:
        assert ask(port, "{ shouldShowNux }") == {"shouldShowNux": False}
        assert materialize_all(port) == "COMPLETED_SUCCESS"
        assert {run["status"] for run in runs(port).values()} == {"SUCCESS"}
        assert snapshot_partitions(port)["partitionStats"] == {"numMaterialized": 6, "numFailed": 0}
        assert (agent.status()["outcome"], (agent.out / "report.html").exists()) == ("success", True)
        assert api.load(agent.out).table("weekly_snapshot")["week"].to_list() == [monday(0)]

        killed = kill_a_run(agent)
        assert agent.process("run", agent.path).returncode == 0
        eventually(lambda: runs(port)[killed]["status"] == "CANCELED")
        from_command_line = agent.status()["run_id"]
        assert "Materialize all" in json.dumps(runs(port)[from_command_line]["tags"])

        add(agent, 120, 0.5, weeks=[first + 1, first + 2, first + 3])
        add(agent, 1, 0.5, weeks=[first - 1])
        start_schedule(port)
        eventually(lambda: agent.status()["last_success"]["run_id"] != from_command_line)
        tick = agent.status()["last_success"]["run_id"]
        eventually(lambda: runs(port)[tick]["status"] != "STARTED")
        assert runs(port)[tick]["status"] == "SUCCESS"
        assert {"key": "dagster/schedule_name", "value": "weekly"} in runs(port)[tick]["tags"]
        eventually(lambda: str(monday(-1)) in snapshot_partitions(port)["partitionKeys"])
    assert issued_by(tick) == [monday(offset) for offset in (-1, 1, 2, 3)]
