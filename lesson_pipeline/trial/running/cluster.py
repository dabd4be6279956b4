"""Sending runs to a Dask cluster. Workers share no disk with the driver, which alone writes the ledger."""

import ipaddress
import pkgutil
import secrets
import tarfile
import tempfile
import threading
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import lru_cache, partial
from io import BytesIO
from itertools import count
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import dask.config
from distributed import Client, KilledWorker, Security

from lesson_pipeline import __version__
from lesson_pipeline.core.errors import PipelineError, UsageError
from lesson_pipeline.core.wording import counted, first_few
from lesson_pipeline.trial.running import worker
from lesson_pipeline.trial.running.orders import Order, Outcome, Pool, Project
from lesson_pipeline.trial.running.scratch import Scratch, StoppedError
from lesson_pipeline.trial.running.templates import WriteCode

_CONNECT_SECONDS = 10
_ENDING_SECONDS = 10.0
_POLL_SECONDS = 0.2


@contextmanager
def cluster_pool(
    address: str,
    project: Project,
    write_code: WriteCode,
    scratch: Scratch,
    jobs: int | None,
    say: Callable[[str], None],
) -> Iterator[Pool]:
    """By default there is a job for each thread of each worker. On leaving, the workers end this trial's runs."""
    with ExitStack() as stack:
        client = stack.enter_context(_connect(address))
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", "Sending large graph")  # That is the project's code, once for each worker.
        threads = _usable_workers(client, address)
        session = worker.Session(secrets.token_hex(8), __version__, project)
        driver = _Driver(client, session, partial(_archive, write_code, scratch.path))
        stack.enter_context(driver.alive(say))
        found = [driver.call(worker.introduce, name) for name in threads]
        if len(versions := {one.client_version for one in found}) > 1:
            hosts = first_few([f"{one.client_version} on {one.host}" for one in found], 6)
            raise UsageError(f"The workers have different versions of {project.options.agent}: {hosts}. Install one.")
        driver.session = replace(session, client_version=versions.pop())
        jobs = jobs or sum(threads.values())
        say(f"The cluster has {counted(len(threads), 'worker')}, and will do {counted(jobs, 'run')} at a time.")
        executor = stack.enter_context(ThreadPoolExecutor(jobs))
        stack.callback(driver.stop)
        yield Pool(executor, driver.attempt, jobs, partial(driver.left_behind, list(threads)))


class _Driver:
    """Its threads each wait for one run."""

    def __init__(self, client: Client, session: worker.Session, archive: Callable[[str], bytes]) -> None:
        self.session, self._client, self._archive = session, client, lru_cache(maxsize=4)(archive)
        self._stopping, self._beat_lock = threading.Event(), threading.Lock()

    @contextmanager
    def alive(self, say: Callable[[str], None]) -> Iterator[None]:
        """Keep telling the workers that the driver is there. A driver that is killed can tell them nothing else."""

        def beat() -> None:
            had_workers = True
            for number in count(1):
                if self._stopping.wait(worker.BEAT_SECONDS):
                    return
                with suppress(Exception):  # A run that needs the scheduler reports its loss.
                    self._tell(number)
                    if (has_workers := bool(self._client.nthreads())) < had_workers:
                        say("The cluster has no worker left. The trial waits for one.")
                    had_workers = has_workers

        self._tell(0)
        threading.Thread(target=beat, daemon=True).start()
        try:
            yield
        finally:
            self.stop()

    def stop(self) -> None:
        self._stopping.set()
        with suppress(Exception):
            self._tell(worker.ENDED)

    def attempt(self, order: Order) -> Outcome:
        """The code is sent only to a worker that turns out to lack it."""
        try:
            answer: Outcome | worker.LacksCode = self.call(worker.attempt, None, order, None)
            while isinstance(answer, worker.LacksCode):
                answer = self.call(worker.attempt, answer.address, order, self._archive(order.files.code))
            return answer
        except KilledWorker:
            return Outcome(loss="worker", cause=worker.LOST)

    def left_behind(self, workers: list[str], key: str) -> Outcome | None:
        return next(filter(None, self._client.run(worker.finished, key, workers=workers).values()), None)

    def call(self, function: Callable[..., Any], on: str | None, *arguments: object) -> Any:
        # A run is one opaque value. Dask would otherwise search it for futures, and build its parts anew.
        task = partial(function, self.session, secrets.token_hex(8), *arguments)
        place = {"workers": [on], "allow_other_workers": True} if on else {}
        try:
            future = self._client.submit(task, key=f"lesson-trial-{task.args[1]}", pure=False, **place)
            done = threading.Event()
            future.add_done_callback(lambda _: done.set())
            while not done.wait(_POLL_SECONDS):
                if self._stopping.is_set() and not done.wait(_ENDING_SECONDS):
                    raise StoppedError
            return future.result()
        except (CancelledError, OSError) as error:
            raise PipelineError(
                f"The cluster is no longer there ({error}). The finished runs are kept, and the trial goes on when "
                "you start it again."
            ) from error

    def _tell(self, beat: int) -> None:
        with self._beat_lock:
            if beat == worker.ENDED or not self._stopping.is_set():
                self._client.set_metadata([self.session.key, "beat"], beat)


def _connect(address: str) -> Client:
    """Dask has no authentication without TLS, and runs whatever it is sent."""
    is_secure = address.startswith("tls://")
    if not (is_secure or _is_here(address)):
        raise UsageError(
            f"The cluster {address} is beyond this machine, so it needs TLS. Give tls://HOST:PORT, and name your "
            "certificates in Dask's settings under distributed.comm.tls."
        )
    if is_secure and not all(
        dask.config.get(f"distributed.comm.tls.{key}", None) for key in ("ca-file", "client.cert")
    ):
        raise UsageError(
            "A tls:// address needs your certificates. Set DASK_DISTRIBUTED__COMM__TLS__CA_FILE, "
            "DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT and DASK_DISTRIBUTED__COMM__TLS__CLIENT__KEY."
        )
    try:
        security = Security(require_encryption=is_secure)
        return Client(
            address, timeout=_CONNECT_SECONDS, security=security, set_as_default=False, direct_to_workers=False
        )
    except (OSError, ValueError) as error:
        raise PipelineError(
            f"Cannot reach a Dask scheduler at {address}: {error}. Start one with `dask scheduler`."
        ) from error


def _usable_workers(client: Client, address: str) -> dict[str, int]:
    """Each one's threads, by its address."""
    if not (threads := dict(client.nthreads())):
        raise PipelineError(f"The cluster has no worker. Start one with `dask worker {address}`.")
    if exposed := [name for name in threads if not (name.startswith("tls://") or _is_here(name))]:
        raise UsageError(f"The worker {exposed[0]} listens beyond its machine, so the cluster needs TLS.")
    for name, version in client.run(pkgutil.resolve_name, "lesson_pipeline:__version__", on_error="return").items():
        if version != __version__:
            has = f"lesson-pipeline {version}" if isinstance(version, str) else "no lesson-pipeline"
            raise UsageError(f"The worker {name} has {has}. Install version {__version__} there, as it is here.")
    return threads


def _is_here(address: str) -> bool:
    with suppress(ValueError):
        host = urlsplit(address if "://" in address else f"tcp://{address}").hostname or ""
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    return False


def _archive(write_code: WriteCode, scratch: Path, code: str) -> bytes:
    packed = BytesIO()
    with tempfile.TemporaryDirectory(dir=scratch) as folder, tarfile.open(None, "w:gz", packed, compresslevel=1) as tar:
        write_code(code, Path(folder))
        tar.add(folder, ".")
    return packed.getvalue()
