"""Spreading the reading of many files over processes."""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from itertools import islice

from lesson_pipeline.core.errors import PipelineError
from lesson_pipeline.weekly.ingest.changed_files import Batch, FileToRead, read_batch
from lesson_pipeline.weekly.ingest.rows import Exceptions
from lesson_pipeline.weekly.ingest.values import ParseOptions

PARALLEL_FROM_BYTES = 32 << 20
"""Below this, starting workers costs about what they save."""
_BATCH_BYTES = 24 << 20
_MAX_WORKERS = 4
_BATCHES_AHEAD = 12


def read_batches(
    to_read: Sequence[FileToRead], parsing: ParseOptions, exceptions: Exceptions
) -> Generator[Batch, None, None]:
    """The batches of some files, in order. Closing the generator ends its workers."""
    batches, sizes = _batched(to_read), [job.file.size for job in to_read]
    if len(to_read) < 2 or sum(sizes) < PARALLEL_FROM_BYTES:
        yield from (read_batch(batch, parsing, exceptions) for batch in batches)
        return
    workers = min(os.cpu_count() or 1, _MAX_WORKERS)
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _serve_parent_only)
    futures = (pool.submit(read_batch, batch, parsing, exceptions) for batch in batches)
    try:
        # Batches are taken in order, so the other workers need enough to do while one reads the largest file.
        begun = deque(islice(futures, _BATCHES_AHEAD + (workers - 1) * max(sizes) // _BATCH_BYTES))
        while begun:
            begun.extend(islice(futures, 1))
            yield begun.popleft().result()
    except BrokenProcessPool as error:
        raise PipelineError("A process that was reading logs died, perhaps for lack of memory. Run again.") from error
    finally:
        pool.shutdown(cancel_futures=True)


def _batched(to_read: Sequence[FileToRead]) -> Iterator[Sequence[FileToRead]]:
    start = size = 0
    for end, job in enumerate(to_read, 1):
        size += job.file.size
        if size >= _BATCH_BYTES or end == len(to_read):
            yield to_read[start:end]
            start, size = end, 0


def _serve_parent_only() -> None:
    """Leave Ctrl-C to the parent, and go when it goes, even if it was killed."""

    def follow() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=follow, daemon=True).start()
