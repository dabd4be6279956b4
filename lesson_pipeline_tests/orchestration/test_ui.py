"""`ui`, with a real web server, a real daemon and a real tick."""

import json
import signal
import socket
import subprocess
import time
from contextlib import closing
from http.client import HTTPConnection

import duckdb
import psutil

from lesson_pipeline_tests.agent import PROGRAM
from lesson_pipeline_tests.analysis.stories import add


def eventually(condition):
    deadline = time.monotonic() + 240
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.5)


def ask(port, query):
    with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        connection.request("POST", "/graphql", json.dumps({"query": query}), {"Content-Type": "application/json"})
        return json.load(connection.getresponse())["data"]


def test_a_port_in_use_gets_a_clear_message(agent):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = agent.command("ui", agent.path, "--port", taken.getsockname()[1])
    assert (result.returncode, "Choose another with --port" in result.stderr) == (2, True)


def test_one_tick_fills_three_missed_weeks_and_ctrl_c_leaves_no_process(agent):
    add(agent, 40, 0.5)
    agent.settings('[schedule]\ncron = "* * * * *"')
    assert agent.process("run", agent.path).returncode == 0
    first_run = agent.status()["run_id"]
    add(agent, 120, 0.5, weeks=[1, 2, 3])
    add(agent, 1, 0.5, weeks=[-1])
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    ui = subprocess.Popen(
        [PROGRAM, "ui", agent.path, "--out", agent.out, "--port", str(port)], stderr=subprocess.PIPE, text=True
    )
    try:
        assert any(f"http://127.0.0.1:{port}" in line for line in ui.stderr)
        eventually(lambda: agent.status()["last_success"]["run_id"] != first_run)
        tick = agent.status()["last_success"]["run_id"]
        runs = ask(port, "{ runsOrError { ... on Runs { results { id tags { key value } } } } }")["runsOrError"][
            "results"
        ]
        tags = {run["id"]: run["tags"] for run in runs}
        assert "Materialize all" in json.dumps(tags[first_run])
        assert ask(port, "{ shouldShowNux }") == {"shouldShowNux": False}
        assert {"key": "dagster/schedule_name", "value": "weekly"} in tags[tick]
        keys = '{ assetNodeOrError(assetKey: {path: ["weekly_snapshot"]}) { ... on AssetNode { partitionKeys } } }'
        eventually(lambda: "2026-02-23" in json.dumps(ask(port, keys)))
        started = psutil.Process(ui.pid).children(recursive=True)
        listening = [c.laddr for each in started for c in each.net_connections() if c.status == psutil.CONN_LISTEN]
        assert {address.ip for address in listening} == {"127.0.0.1"}
    finally:
        ui.send_signal(signal.SIGINT)
        ui.communicate(timeout=60)
    assert ui.returncode == 0
    _, alive = psutil.wait_procs(started, timeout=5)
    assert [each for each in alive if each.status() != psutil.STATUS_ZOMBIE] == []
    with duckdb.connect(agent.out / "lessons.duckdb", read_only=True) as database:
        issued = database.sql(
            "SELECT day(week) FROM weekly_snapshot WHERE run_id = ? ORDER BY week", params=[tick]
        ).fetchall()
    assert issued == [(23,), (9,), (16,), (23,)]
