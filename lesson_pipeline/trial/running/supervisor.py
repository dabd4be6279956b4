"""A process that runs one run's commands, and clears up after them when its standard input closes.

The system closes that pipe however the trial ends, even by SIGKILL. So a finished run, a timeout, Ctrl-C and a kill all
take the same way out. This file is run as a script for every run, so it imports nothing of the package.
"""

import ctypes
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress

import psutil

_PR_SET_CHILD_SUBREAPER = 36
_GRACE_SECONDS = 2.0
_POLL_SECONDS = 0.02


def supervise(folders: list[str]) -> None:
    """Each line of input is a command, and each line of output is its exit status, or why it did not start."""
    if sys.platform == "linux":  # A process that detaches itself then stays a descendant of this one.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    groups = []
    try:
        for line in sys.stdin:
            try:
                process = _start(**json.loads(line))
            except OSError as error:
                _answer(f"{error.filename}: {error.strerror}")
            else:
                groups.append(process.pid)
                threading.Thread(target=lambda ending=process: _answer(ending.wait()), daemon=True).start()
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        _end_descendants()
        for group in groups if sys.platform != "linux" else ():  # Elsewhere, only its group shows whose an orphan is.
            with suppress(OSError):
                os.killpg(group, signal.SIGKILL)
        for folder in folders:
            _remove(folder)


def _start(
    words: list[str], folder: str, environment: dict[str, str], given: str, output: str, errors: str
) -> subprocess.Popen[bytes]:
    with open(given, "rb") as stdin, open(output, "ab") as stdout, open(errors, "ab") as stderr:
        return subprocess.Popen(
            words, cwd=folder, env=environment, stdin=stdin, stdout=stdout, stderr=stderr, start_new_session=True
        )


def _answer(ending: int | str) -> None:
    with suppress(OSError):  # The trial may be gone.
        os.write(sys.stdout.fileno(), json.dumps(ending).encode() + b"\n")


def _end_descendants() -> None:
    """Ask first, so that a client can stop a container or a server that it has started."""
    deadline, asked = time.monotonic() + _GRACE_SECONDS, set()
    while True:
        any_left, is_late = False, time.monotonic() > deadline
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                if process.status() != psutil.STATUS_ZOMBIE:
                    if is_late or process not in asked:
                        process.send_signal(signal.SIGKILL if is_late else signal.SIGTERM)
                    asked.add(process)
                    any_left = True
        if not any_left:
            return
        time.sleep(_POLL_SECONDS)


def _remove(folder: str) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    if os.path.exists(folder):  # Some tools leave folders that are read-only.
        subprocess.run(["chmod", "-R", "u+rwx", folder], capture_output=True)
        shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    supervise(sys.argv[1:])
