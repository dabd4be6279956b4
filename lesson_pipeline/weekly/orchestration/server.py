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
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory

from lesson_pipeline.core.errors import PipelineError, UsageError
from lesson_pipeline.weekly.orchestration.home import prepare_home
from lesson_pipeline.weekly.orchestration.job import CONFIG_VARIABLE, OUT_VARIABLE, SOURCE_VARIABLE
from lesson_pipeline.weekly.orchestration.names import JOB, Names
from lesson_pipeline.weekly.orchestration.project import Project
from lesson_pipeline.weekly.orchestration.run_status import killed_runs
from lesson_pipeline.weekly.orchestration.schedule import weekly_schedule
from lesson_pipeline.weekly.store.folder import OutputFolder

HOST = "127.0.0.1"
LOCATION = "lesson_pipeline.definitions"
"""Dagster keeps the schedule's on or off state under this name, so it must never change."""
_POLL_SECONDS = 0.5
_GRACE_SECONDS = 15
_CLOSE_RUN = """mutation ($id: String!) {
    terminateRun(runId: $id, terminatePolicy: MARK_AS_CANCELED_IMMEDIATELY) { __typename }
}"""
# Dagster's commands need not be on PATH, nor beside this Python. Their declared entry points are found anywhere.
_RUN_COMMAND = (
    "import sys; from importlib.metadata import entry_points; del sys.argv[0]; "
    "entry_points(group='console_scripts')[sys.argv[0]].load()()"
)


def serve(project: Project, port: int, say: Callable[[str], None]) -> None:
    """Serve until interrupted, then end every process that was started."""
    settings, folder = project.settings(), project.folder()
    weekly_schedule(settings.schedule, Names())
    _require_free(port)
    with folder.locked(settings.schedule.lock_wait_seconds, say):
        prepare_home(folder, say)
    with TemporaryDirectory() as scratch, closing(_Services(project)) as services:
        try:
            say("Starting Dagster.")
            first_week = folder.first_week()
            _start(services, scratch, port)
            address = f"http://{HOST}:{port}/locations/{LOCATION}/jobs/{JOB}"
            say(f"Dagster is running the schedule, until Ctrl-C. Its UI is at {address}")
            _keep_up_to_date(services, folder, port, first_week)
        except KeyboardInterrupt:
            say("Stopping Dagster.")


def _start(services: "_Services", scratch: str, port: int) -> None:
    # One server of our definitions for both, so that a reload in the UI also reaches the daemon.
    code = Path(scratch, "code")
    services.start("dagster", "code-server", "start", "--socket", str(code), "-m", f"{__package__}.standalone")
    while not code.exists():
        services.pause()
    workspace = Path(scratch, "workspace.yaml")
    workspace.write_text(json.dumps({"load_from": [{"grpc_server": {"socket": str(code), "location_name": LOCATION}}]}))
    services.start("dagster-webserver", "-w", str(workspace), "-h", HOST, "-p", str(port))
    services.start("dagster-daemon", "run", "-w", str(workspace))
    while not _ask(port, "{ version }"):
        services.pause()


def _keep_up_to_date(services: "_Services", folder: OutputFolder, port: int, first_week: date | None) -> None:
    while True:
        # Partitions are fixed when the definitions load, so older logs need a reload to show.
        latest = folder.first_week()
        if latest != first_week and _ask(port, "mutation { reloadWorkspace { __typename } }"):
            first_week = latest
        # A killed run would show as started for ever, and keep its place in Dagster's queue.
        for marker in killed_runs(folder).glob("*"):
            if _ask(port, _CLOSE_RUN, id=marker.name):
                marker.unlink(missing_ok=True)
        services.pause()


class _Services:
    """Dagster's processes. Each has a process group of its own, which can be ended as a whole."""

    def __init__(self, project: Project) -> None:
        self._home, self._log = project.folder().dagster_home, project.folder().internal / "ui.log"
        self._environment = os.environ | {
            "DAGSTER_HOME": str(self._home),
            SOURCE_VARIABLE: project.source,
            OUT_VARIABLE: project.out,
            CONFIG_VARIABLE: project.config or "",
        }
        self._processes: dict[str, subprocess.Popen[bytes]] = {}
        self._log.write_bytes(b"")

    def start(self, command: str, *arguments: str) -> None:
        with self._log.open("ab") as output:
            self._processes[command] = subprocess.Popen(
                [sys.executable, "-c", _RUN_COMMAND, command, *arguments, "--log-level", "warning"],
                cwd=self._home,
                env=self._environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

    def pause(self) -> None:
        """Wait a moment, and fail if one of the processes has ended."""
        time.sleep(_POLL_SECONDS)
        for command, process in self._processes.items():
            if (status := process.poll()) is not None:
                raise PipelineError(
                    f"`{command}` stopped by itself, with status {status}. Its messages are in {self._log}."
                )

    def close(self) -> None:
        """Interrupt them, the latest first, and kill whatever is left."""
        deadline = time.monotonic() + _GRACE_SECONDS
        try:
            for process in reversed(self._processes.values()):
                process.send_signal(signal.SIGINT)
                with suppress(subprocess.TimeoutExpired):
                    process.wait(deadline - time.monotonic())
        finally:
            for process in self._processes.values():
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()


def _require_free(port: int) -> None:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((HOST, port))
        except OSError as error:
            raise UsageError(f"Cannot serve on port {port}: {error.strerror}. Choose another with --port.") from error


def _ask(port: int, query: str, **variables: str) -> bool:
    """Whether our own server answered a GraphQL request."""
    body = json.dumps({"query": query, "variables": variables})
    try:
        with closing(http.client.HTTPConnection(HOST, port, timeout=60)) as connection:
            connection.request("POST", "/graphql", body, {"Content-Type": "application/json"})
            return connection.getresponse().status == http.client.OK
    except (OSError, http.client.HTTPException):
        return False
