"""A Dask worker's part: it does runs in its own sandbox, with its own logins, while their driver is there."""

import os
import shutil
import socket
import subprocess
import tarfile
import threading
import time
from collections import deque
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

from distributed import Client, get_client, get_worker

from lesson_pipeline import __version__
from lesson_pipeline.core.errors import PipelineError
from lesson_pipeline.trial.clients.presets import PRESETS
from lesson_pipeline.trial.running.attempt import Machine
from lesson_pipeline.trial.running.orders import Order, Outcome, Project
from lesson_pipeline.trial.running.scratch import StoppedError, scratch_folder

BEAT_SECONDS, SILENCE_SECONDS = 1.0, 15.0
"""How often the driver says that it is there, and how long without that ends its runs."""
ENDED = -1
LOST = "its worker was lost"
_WATCH_SECONDS = 0.25
_VERSION_SECONDS = 60
_KEPT_OUTCOMES = 64


@dataclass(frozen=True)
class Session:
    """One command of a driver."""

    key: str
    version: str
    project: Project
    client_version: str | None = None


class Introduction(NamedTuple):
    host: str
    client_version: str | None


class LacksCode(NamedTuple):
    """The answer of a worker that has not been sent the code. Nothing was paid for."""

    address: str


class _NoArchiveError(Exception):
    pass


_guests: dict[str, "_Guest"] = {}
_finished: deque[tuple[str | None, Outcome]] = deque(maxlen=_KEPT_OUTCOMES)
_lock = threading.Lock()


def introduce(session: Session, ticket: str) -> Introduction:
    """Raises `PipelineError` unless this worker can do the trial's runs."""
    return Introduction(socket.gethostname(), _guest_of(session).client_version)


def attempt(session: Session, ticket: str, order: Order, archive: bytes | None) -> Outcome | LacksCode:
    """Dask starts a lost worker's task again by itself. The ticket turns that into a loss that the driver records."""
    client = get_client()
    if client.get_metadata([session.key, ticket], False):
        return Outcome(loss="worker", cause=LOST)
    client.set_metadata([session.key, ticket], True)
    guest = _guest_of(session)
    if guest.client_version != session.client_version:
        raise PipelineError(f"The worker on {socket.gethostname()} has {guest.client_version}, and the others do not.")
    guest.sent.archive = archive
    try:
        outcome = guest.machine.attempt(order)
    except _NoArchiveError:
        return LacksCode(get_worker().address)
    except StoppedError:
        outcome = Outcome(loss="worker", cause="its worker did not hear from the driver")
    else:
        _finished.append((order.key, outcome))
    finally:
        guest.sent.archive = None
    outcome.host = socket.gethostname()
    return outcome


def finished(key: str) -> Outcome | None:
    """A recent outcome, for a driver that was stopped before it could write it down."""
    return next((outcome for known, outcome in list(_finished) if known == key), None)


def _guest_of(session: Session) -> "_Guest":
    with _lock:
        if session.key not in _guests:
            try:
                _guests[session.key] = _Guest(session, get_client())
            except PipelineError as error:
                raise PipelineError(f"On the worker on {socket.gethostname()}: {error}") from None
        return _guests[session.key]


class _Guest:
    """A session's templates on this worker. They go when its driver ends or falls silent."""

    def __init__(self, session: Session, client: Client) -> None:
        if session.version != __version__:
            raise PipelineError(f"It has lesson-pipeline {__version__}. Install {session.version}, as the driver has.")
        for folder in session.project.lesson_folders:
            if os.path.isabs(folder) and not os.path.exists(folder):
                raise PipelineError(f"It lacks the lesson folder {folder}, which is outside the workspace.")
        self.client_version, self.sent = _client_version(session.project.options.agent), threading.local()
        self._heard_at, self._is_over = time.monotonic(), False
        with ExitStack() as stack:
            self.machine = Machine(
                session.project, stack.enter_context(scratch_folder()), self._unpack, self._is_stopping
            )
            self._heard_at = time.monotonic()
            threading.Thread(target=self._watch, args=(session.key, client, stack.pop_all()), daemon=True).start()

    def _is_stopping(self) -> bool:
        self._is_over |= time.monotonic() - self._heard_at > SILENCE_SECONDS
        return self._is_over

    def _watch(self, key: str, client: Client, scratch: ExitStack) -> None:
        last = None
        with scratch:
            with suppress(Exception):  # The scheduler is gone, and so the driver cannot be heard.
                while (beat := client.get_metadata([key, "beat"], ENDED)) != ENDED and not self._is_stopping():
                    if beat != last:
                        last, self._heard_at = beat, time.monotonic()
                    time.sleep(_WATCH_SECONDS)
            self._is_over = True
            with _lock:
                del _guests[key]

    def _unpack(self, code: str, folder: Path) -> None:
        if self.sent.archive is None:
            raise _NoArchiveError
        with tarfile.open(fileobj=BytesIO(self.sent.archive)) as tar:
            tar.extractall(
                folder, filter=lambda member, _: member.replace(uid=os.getuid(), gid=os.getgid(), uname="", gname="")
            )


def _client_version(agent: str | None) -> str | None:
    if not agent:
        return None
    if not (program := shutil.which(PRESETS[agent].PROGRAM)):
        raise PipelineError(f"The agent {agent} needs the program `{PRESETS[agent].PROGRAM}` on PATH.")
    try:
        said = subprocess.run([program, "--version"], input=b"", capture_output=True, timeout=_VERSION_SECONDS).stdout
    except subprocess.TimeoutExpired as error:
        raise PipelineError(f"`{program} --version` did not end.") from error
    return said.decode(errors="replace").strip().partition("\n")[0]
