"""`ui`: Dagster's web server and daemon on loopback, for as long as the command runs."""

import http.client
import json
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

from lesson_pipeline.core.errors import PipelineError, UsageError
from lesson_pipeline.weekly.orchestration.home import prepare_home
from lesson_pipeline.weekly.orchestration.job import CONFIG_VARIABLE, OUT_VARIABLE, SOURCE_VARIABLE
from lesson_pipeline.weekly.orchestration.names import Names
from lesson_pipeline.weekly.orchestration.project import Project
from lesson_pipeline.weekly.orchestration.schedule import weekly_schedule
from lesson_pipeline.weekly.store.folder import OutputFolder

HOST = "127.0.0.1"
_WORKSPACE = Path(__file__).with_name("workspace.yaml")
_GRAPH = "/locations/lesson_pipeline.definitions/jobs/lesson_pipeline"
_POLL_SECONDS = 0.5
_GRACE_SECONDS = 15


def serve(project: Project, port: int, say: Callable[[str], None]) -> None:
    """Serve until interrupted, then end every process that was started."""
    settings, folder = project.settings(), project.folder()
    weekly_schedule(settings.schedule, Names())
    _require_free(port)
    with folder.locked(settings.schedule.lock_wait_seconds, say):
        prepare_home(folder, say)
    log = folder.internal / "ui.log"
    server = _start(project, folder, port, log)
    try:
        say("Starting Dagster.")
        first_week, is_up = folder.first_week(), False
        while server.poll() is None:
            if not is_up and (is_up := _ask(port, "{ version }")):
                say(f"Dagster is running the schedule, until Ctrl-C. Its UI is at http://{HOST}:{port}{_GRAPH}")
            # Partitions are fixed when the definitions load, so older logs need a reload to show.
            latest = folder.first_week()
            if is_up and latest != first_week and _ask(port, "mutation { reloadWorkspace { __typename } }"):
                first_week = latest
            time.sleep(_POLL_SECONDS)
        raise PipelineError(f"Dagster stopped by itself, with status {server.returncode}. Its messages are in {log}.")
    except KeyboardInterrupt:
        say("Stopping Dagster.")
    finally:
        _stop(server)


def _require_free(port: int) -> None:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((HOST, port))
        except OSError as error:
            raise UsageError(f"Cannot serve on port {port}: {error.strerror}. Choose another with --port.") from error


def _start(project: Project, folder: OutputFolder, port: int, log: Path) -> subprocess.Popen[bytes]:
    """In a process group of its own, which can be ended as a whole."""
    environment = os.environ | {
        "DAGSTER_HOME": str(folder.dagster_home),
        SOURCE_VARIABLE: project.source,
        OUT_VARIABLE: project.out,
        CONFIG_VARIABLE: project.config or "",
    }
    command = [sys.executable, "-m", "dagster", "dev", "-w", str(_WORKSPACE), "-h", HOST, "-p", str(port)]
    with log.open("wb") as output:
        return subprocess.Popen(
            [*command, "--log-level", "warning"],
            cwd=folder.dagster_home,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )


def _ask(port: int, query: str) -> bool:
    """Whether our own server answered a GraphQL request."""
    try:
        with closing(http.client.HTTPConnection(HOST, port, timeout=60)) as connection:
            connection.request("POST", "/graphql", json.dumps({"query": query}), {"Content-Type": "application/json"})
            return connection.getresponse().status == http.client.OK
    except (OSError, http.client.HTTPException):
        return False


def _stop(server: subprocess.Popen[bytes]) -> None:
    try:
        server.send_signal(signal.SIGINT)
        with suppress(subprocess.TimeoutExpired):
            server.wait(_GRACE_SECONDS)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()
