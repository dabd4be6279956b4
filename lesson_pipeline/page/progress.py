"""Progress on standard error: a bar on a terminal, and nothing in a log."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn


@contextmanager
def showing_progress(logger: logging.Logger) -> Iterator[None]:
    """Follow the records of `logger`, whose arguments are what is being done, how much is done, and the total."""
    console = Console(stderr=True)
    if not console.is_terminal:
        yield
        return
    columns = (TextColumn("{task.description:<20}"), BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bars:
        bar = bars.add_task("starting", total=None)

        def show(record: logging.LogRecord) -> bool:
            bars.update(bar, **dict(zip(("description", "completed", "total"), record.args or (), strict=True)))  # type: ignore[arg-type]
            return False

        logger.setLevel(logging.DEBUG)
        logger.addFilter(show)
        yield
