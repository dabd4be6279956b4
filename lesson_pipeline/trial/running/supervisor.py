"""The process inside a run's sandbox. It does all that touches the copy, and ends all that it started when its
standard input closes.

The system closes that pipe however the trial ends, even by SIGKILL. So a finished run, Ctrl-C and a kill all take the
same way out. This file is run as a script for every run, so it imports nothing of the package.
"""

import ctypes
import json
import os
import pickle
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress

MAX_OUTPUT_BYTES = 256 << 20
_PR_SET_CHILD_SUBREAPER = 36
_GRACE_SECONDS = 2.0
_POLL_SECONDS = 0.1

Answer = tuple[dict[str, object], bytes, bytes]
_groups: list[int] = []


def supervise() -> None:
    """Each request is a pickled call of `run` or `put`. Each answer is a line of JSON, and then what was printed."""
    if sys.platform == "linux":  # A process that detaches itself then stays a descendant of this one.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    signal.signal(signal.SIGTERM, lambda *_: None)  # An agent may stop its own server with `pkill python`.
    try:
        with suppress(EOFError, pickle.UnpicklingError):
            while True:
                threading.Thread(target=_serve, args=pickle.load(sys.stdin.buffer), daemon=True).start()
    finally:
        _end_descendants()
        os._exit(0)  # A thread may still be waiting for its command.


def run(words: list[str], folder: str, variables: dict[str, str], given: bytes, seconds: float) -> Answer:
    """What the command leaves running stays until the run ends, since the check may need it."""
    with tempfile.TemporaryFile() as stdin, tempfile.TemporaryFile("a+b") as out, tempfile.TemporaryFile("a+b") as err:
        stdin.write(given)
        stdin.seek(0)
        process = subprocess.Popen(
            words, cwd=folder, env=os.environ | variables, stdin=stdin, stdout=out, stderr=err, start_new_session=True
        )
        _groups.append(process.pid)
        waiter, deadline, limit = threading.Thread(target=process.wait, daemon=True), time.monotonic() + seconds, None
        waiter.start()
        while not limit and (waiter.join(_POLL_SECONDS) or waiter.is_alive()):  # type: ignore[func-returns-value]
            _reap_orphans(process.pid)
            if time.monotonic() > deadline:
                limit = f"took over {seconds:g} s"
            elif max(os.fstat(file.fileno()).st_size for file in (out, err)) > MAX_OUTPUT_BYTES:
                limit = f"printed over {MAX_OUTPUT_BYTES >> 20} MiB"
        for ending in (signal.SIGTERM, signal.SIGKILL) if limit else ():
            with suppress(OSError):
                os.killpg(process.pid, ending)
            waiter.join(_GRACE_SECONDS)
        out.seek(0)
        err.seek(0)
        status = None if limit else process.returncode
        return {"status": status, "limit": limit}, out.read(MAX_OUTPUT_BYTES), err.read(MAX_OUTPUT_BYTES)


def put(folder: str, remove: list[str], files: dict[str, tuple[bytes, bool, str | None]]) -> Answer:
    """Whatever is in a file's way goes. A link whose target is not there is left out: it would show what was taken."""
    for name in (*remove, *files):
        _clear_way(folder, name)
    for name, (data, is_executable, link) in sorted(files.items(), key=lambda item: item[1][2] is not None):
        path = os.path.normpath(os.path.join(folder, name))
        if link is None or os.path.exists(os.path.normpath(os.path.join(os.path.dirname(path), link))):
            os.makedirs(os.path.dirname(path), exist_ok=True)
            if link is not None:
                os.symlink(link, path)
                continue
            with open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o755 if is_executable else 0o644), "wb") as file:
                file.write(data)
    for name in remove:
        with suppress(OSError):  # Only empty folders go, and the copy has `.git`.
            os.removedirs(os.path.dirname(os.path.join(folder, name)))
    return {"status": 0, "limit": None}, b"", b""


def _clear_way(folder: str, name: str) -> None:
    path = folder
    for part in name.split("/"):
        path = os.path.normpath(os.path.join(path, part))
        if os.path.islink(path) or os.path.isfile(path):
            return os.unlink(path)
    shutil.rmtree(path, ignore_errors=True)
    return None


def _serve(name: str, arguments: tuple[object, ...]) -> None:
    try:
        head, output, errors = {"run": run, "put": put}[name](*arguments)  # type: ignore[operator]
    except (OSError, ValueError) as error:
        head, output, errors = {"error": str(error)}, b"", b""
    with suppress(OSError):  # The trial may be gone.
        sys.stdout.buffer.write(json.dumps(head | {"sizes": [len(output), len(errors)]}).encode() + b"\n")
        sys.stdout.buffer.write(output + errors)
        sys.stdout.buffer.flush()


def _reap_orphans(command: int) -> None:
    """A server that was stopped would otherwise seem to be there still, to whatever waits for it to go."""
    if sys.platform == "linux":
        with suppress(ChildProcessError):
            while (ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)) and ended.si_pid != command:
                os.waitpid(ended.si_pid, 0)


def _end_descendants() -> None:
    """Ask first, so that a client can stop a container or a server that it has started."""
    deadline, asked = time.monotonic() + _GRACE_SECONDS, set()
    while _has_children():
        import psutil  # It is slow to import, and most runs leave nothing behind.

        is_late = time.monotonic() > deadline
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                if is_late or process not in asked:
                    process.send_signal(signal.SIGKILL if is_late else signal.SIGTERM)
                asked.add(process)
        time.sleep(_POLL_SECONDS / 5)
    for group in _groups if sys.platform != "linux" else ():  # Elsewhere, only its group shows whose an orphan is.
        with suppress(OSError):
            os.killpg(group, signal.SIGKILL)


def _has_children() -> bool:
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return False
    return True


if __name__ == "__main__":
    supervise()
