"""A temporary folder in which commands run. Neither it nor they outlive the trial, even if the trial is killed."""

import json
import os
import select
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from threading import Event

MAX_OUTPUT_BYTES = 256 << 20
_POLL_SECONDS = 0.1


class NoScoreError(Exception):
    """A run that says nothing about the agent, such as one that met an outage. The message gives the cause."""


class LimitError(Exception):
    """A command went past a limit. The message follows its name: "took over 600 s"."""


class StoppedError(Exception):
    """The trial is ending, and no longer wants this run."""


@dataclass(frozen=True)
class Scratch:
    path: Path
    home: Path
    """A place for a client's settings, if it needs one. Codex lets its commands write in the temporary folder, and so
    refuses to keep its own programs there."""
    _supervisor: subprocess.Popen[bytes]
    _stopping: Event

    def run(
        self,
        words: Sequence[str],
        folder: Path,
        environment: Mapping[str, str],
        *,
        given: str,
        output: Path,
        errors: Path,
        seconds: float,
    ) -> int:
        """The exit status. What the command leaves running stays until the folder goes, since a check may need it."""
        requests, answers = self._supervisor.stdin, self._supervisor.stdout
        assert requests
        assert answers
        stdin = self.path / "input"
        stdin.unlink(missing_ok=True)  # An earlier command may still have it open.
        stdin.write_bytes(given.encode(errors="replace"))
        for file in (output, errors):
            file.touch()
        request = {"words": words, "folder": folder, "environment": dict(environment)}
        request |= {"given": stdin, "output": output, "errors": errors}
        requests.write(json.dumps(request, default=str).encode() + b"\n")
        requests.flush()
        deadline = time.monotonic() + seconds
        while not select.select([answers], [], [], _POLL_SECONDS)[0]:
            if self._stopping.is_set():
                raise StoppedError
            if time.monotonic() > deadline:
                raise LimitError(f"took over {seconds:g} s")
            if max(output.stat().st_size, errors.stat().st_size) > MAX_OUTPUT_BYTES:
                raise LimitError(f"printed over {MAX_OUTPUT_BYTES >> 20} MiB")
        ending = json.loads(answers.readline() or b'"the process that supervises it was ended"')
        if not isinstance(ending, int):
            raise NoScoreError(f"a command could not run: {ending}")
        return ending


@contextmanager
def scratch_folder(stopping: Event) -> Iterator[Scratch]:
    """On leaving, the folder and every process that was started in it are gone."""
    path = Path(os.path.realpath(tempfile.mkdtemp()))
    home = Path.home() / ".cache" / f"home-{path.name}"
    words = [sys.executable, "-P", str(Path(__file__).with_name("supervisor.py")), str(path), str(home)]
    # In a session of its own, so that a signal to the trial's process group does not end it before it has cleared up.
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True) as supervisor:
        yield Scratch(path, home, supervisor, stopping)
