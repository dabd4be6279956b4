"""Temporary folders, and commands in them. Neither outlives the trial, even if the trial is killed."""

import json
import os
import pickle
import select
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, NamedTuple

from lesson_pipeline.core.paths import realpath
from lesson_pipeline.trial.clients.headless import last_line
from lesson_pipeline.trial.file_sets import Files

_POLL_SECONDS = 0.1
_PATIENCE_SECONDS = 60.0
"""How much longer than its command's limit the supervisor may take to answer."""
# Some tools leave folders that are read-only. The shell is outside the sandbox, and outlives the trial if need be.
_THEN_REMOVE = '"$@"; rm -rf "$0" 2>/dev/null || { chmod -R u+rwx "$0"; rm -rf "$0"; }'
_SUPERVISOR = (sys.executable, "-P", str(Path(__file__).with_name("supervisor.py")))


class SupervisorError(Exception):
    """A command could not start, or the supervisor is gone. The message gives the cause."""


class StoppedError(Exception):
    """The trial is ending, and no longer wants this run."""


class Finished(NamedTuple):
    """How a command ended."""

    status: int | None
    """Null if it met a limit."""
    limit: str | None
    """To follow the command's name: `took over 600 s`."""
    output: bytes
    errors: bytes

    @property
    def texts(self) -> tuple[str, str]:
        return self.output.decode(errors="replace"), self.errors.decode(errors="replace")

    def __str__(self) -> str:
        return self.limit or f"exited with status {self.status}: {last_line(*reversed(self.texts))}"


class Scratch(NamedTuple):
    """A temporary folder. It goes once this process, and each that inherits `lifeline`, has ended or let go of it."""

    path: Path
    lifeline: int


@contextmanager
def scratch_folder() -> Iterator[Scratch]:
    path = realpath(Path(tempfile.mkdtemp()))
    # In a session of its own, so that a signal to the trial's process group does not end it before it has cleared up.
    words = ["sh", "-c", _THEN_REMOVE, str(path), "cat"]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, start_new_session=True) as keeper:
        assert keeper.stdin
        yield Scratch(path, keeper.stdin.fileno())


@dataclass(frozen=True)
class Supervisor:
    """Our end of the pipes to `supervisor.py`."""

    _process: subprocess.Popen[bytes]
    _complaints: IO[bytes]
    _is_stopping: Callable[[], bool]

    def run(
        self, words: Sequence[str], folder: Path, seconds: float, variables: Mapping[str, str], given: bytes = b""
    ) -> Finished:
        return self._ask("run", (list(words), str(folder), dict(variables), given, seconds), seconds)

    def put(self, folder: Path, files: Files, remove: Iterable[Path] = ()) -> None:
        plain = {str(name): tuple(file) for name, file in files.items()}
        self._ask("put", (str(folder), list(map(str, remove)), plain), _PATIENCE_SECONDS)

    def _ask(self, name: str, arguments: tuple[object, ...], seconds: float) -> Finished:
        requests, answers = self._process.stdin, self._process.stdout
        assert requests
        assert answers
        with suppress(BrokenPipeError):
            requests.write(pickle.dumps((name, arguments)))
            requests.flush()
        deadline = time.monotonic() + seconds + _PATIENCE_SECONDS
        while not select.select([answers], [], [], _POLL_SECONDS)[0]:
            if self._is_stopping():
                raise StoppedError
            if time.monotonic() > deadline:
                raise SupervisorError("the process that supervises the run does not answer")
        while (line := answers.readline()) and not line.startswith(b'{"'):
            pass  # A wrapper may print something of its own.
        if not line:
            self._complaints.seek(0)
            raise SupervisorError(last_line(self._complaints.read().decode(errors="replace"), "the run was killed"))
        head = json.loads(line)
        if "error" in head:
            raise SupervisorError(head["error"])
        output, errors = map(answers.read, head["sizes"])
        return Finished(head["status"], head["limit"], output, errors)


@contextmanager
def supervising(
    folder: Path, sandbox: Sequence[str], environment: Mapping[str, str], lifeline: int, is_stopping: Callable[[], bool]
) -> Iterator[Supervisor]:
    """On leaving, `folder` and every process that was started through the supervisor are gone."""
    with tempfile.TemporaryFile() as complaints:
        process = subprocess.Popen(
            ["sh", "-c", _THEN_REMOVE, os.fspath(folder), *sandbox, *_SUPERVISOR],
            cwd=folder,
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=complaints,
            pass_fds=[lifeline],
            start_new_session=True,
        )
        try:
            yield Supervisor(process, complaints, is_stopping)
        finally:
            with suppress(BrokenPipeError), process:
                pass
