"""A Dask scheduler and workers on loopback, started as a user would start them."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

DASK = Path(sys.executable).with_name("dask")


class Cluster:
    def __init__(self, folder, *options):
        self.folder, self.options, self.processes = folder, options, []
        file = folder / "scheduler.json"
        self._start("scheduler", "--port", "0", "--no-dashboard", "--scheduler-file", file)
        wait_until(lambda: file.exists() and file.read_text().endswith("}"))
        self.address = json.loads(file.read_text())["address"]

    def add_workers(self, n, **variables):
        """Each has one thread, and a temporary folder of its own."""
        started = []
        for _ in range(n):
            (own := self.folder / f"worker-{len(self.processes)}").mkdir()
            words = ("worker", self.address, "--nthreads", "1", "--no-nanny", "--no-dashboard")
            started.append((self._start(*words, TMPDIR=str(own), **variables), own.with_suffix(".log")))
        wait_until(lambda: all("Registered to" in log.read_text() for _, log in started))
        return [process for process, _ in started]

    def _start(self, *words, **variables):
        with open(self.folder / f"{words[0]}-{len(self.processes)}.log", "w") as log:
            local = ("--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", *self.options)
            process = subprocess.Popen([DASK, *words, *local], env=os.environ | variables, stdout=log, stderr=log)
        self.processes.append(process)
        return process


@contextmanager
def cluster_in(folder, *options):
    cluster = Cluster(folder, *options)
    try:
        yield cluster
    finally:
        for process in cluster.processes:
            process.kill()
            process.wait()


def wait_until(condition):
    for _ in range(2400):
        if condition():
            return
        time.sleep(0.05)
    raise AssertionError("It did not happen in two minutes.")
