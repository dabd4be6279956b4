"""Spreading the reading of many files over processes."""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from itertools import islice

from lesson_pipeline.errors import PipelineError
from lesson_pipeline.ingest.reading import Batch, Task, read_batch
from lesson_pipeline.ingest.values import Bounds

PARALLEL_FROM_BYTES = 32 << 20
"""Below this, starting workers costs about what they save."""
_BATCH_BYTES = 24 << 20
_MAX_WORKERS = 4
_BATCHES_AHEAD = 12


class Reader:
    """The batches of some files, in order. If there is much to read, workers begin as soon as this is made."""

    def __init__(self, tasks: Sequence[Task], bounds: Bounds) -> None:
        self.n_bytes = sum(task.file.size for task in tasks)
        self._batches, self._bounds = _batched(tasks), bounds
        self._begun: deque[Future[Batch]] = deque()
        self._pool = None
        if self.n_bytes >= PARALLEL_FROM_BYTES:
            workers = min(os.cpu_count() or 1, _MAX_WORKERS)
            self._pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _serve_parent_only)
            # Batches are taken in order, so the other workers need enough to do while one reads the largest file.
            largest = max((task.file.size for task in tasks), default=0)
            self._begin(_BATCHES_AHEAD + (workers - 1) * largest // _BATCH_BYTES)

    def __iter__(self) -> Iterator[Batch]:
        try:
            while self._begun:
                self._begin(1)
                yield self._begun.popleft().result()
        except BrokenProcessPool as error:
            raise PipelineError(
                "A process that was reading logs died, perhaps for lack of memory. Run again."
            ) from error
        yield from (read_batch(batch, self._bounds) for batch in self._batches)
        self.close()

    def close(self) -> None:
        """End the workers."""
        if self._pool:
            self._pool.shutdown(cancel_futures=True)

    def _begin(self, n: int) -> None:
        if self._pool:
            self._begun.extend(self._pool.submit(read_batch, batch, self._bounds) for batch in islice(self._batches, n))


def _batched(tasks: Sequence[Task]) -> Iterator[Sequence[Task]]:
    start = size = 0
    for end, task in enumerate(tasks, 1):
        size += task.file.size
        if size >= _BATCH_BYTES or end == len(tasks):
            yield tasks[start:end]
            start, size = end, 0


def _serve_parent_only() -> None:
    """Leave Ctrl-C to the parent, and go when it goes, even if it was killed."""

    def follow() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=follow, daemon=True).start()
