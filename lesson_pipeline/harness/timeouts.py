"""Internal. Interrupting work that takes too long, a regular expression included. Main thread only."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

WALL_CLOCK = (signal.ITIMER_REAL, signal.SIGALRM)
CPU_CLOCK = (signal.ITIMER_VIRTUAL, signal.SIGVTALRM)


@contextmanager
def time_limit(seconds: float, clock: tuple[int, signal.Signals], error: Exception) -> Iterator[None]:
    """Raise `error` inside the block once it has run for `seconds`. Limits on different clocks can be nested."""

    def interrupt(*_: object) -> NoReturn:
        raise error

    timer, signal_number = clock
    previous = signal.signal(signal_number, interrupt)
    signal.setitimer(timer, seconds)
    try:
        yield
    finally:
        signal.setitimer(timer, 0)
        signal.signal(signal_number, previous)
