"""Progress on standard error: bars on a terminal, and nothing in a log."""

from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn


class ProgressBars:
    """One bar for the job's steps, and one for the bytes of the logs."""

    def __init__(self) -> None:
        console = Console(stderr=True)
        columns = (TextColumn("{task.description:<20}"), BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
        self._bars = Progress(
            *columns, console=console, transient=True, disable=not console.is_terminal, redirect_stdout=False
        )
        self._steps = self._bars.add_task("starting", total=None)
        self._bytes = self._bars.add_task("reading logs", visible=False)
        self._begun = 0

    def __enter__(self) -> Self:
        self._bars.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._bars.disable:
            self._bars.stop()

    def step(self, name: str, total: int) -> None:
        """The next of `total` steps has begun."""
        self._bars.update(self._steps, description=name, completed=self._begun, total=total)
        self._begun += 1

    def reading(self, done: int, total: int) -> None:
        """So many bytes of the logs have been read."""
        self._bars.update(self._bytes, completed=done, total=total, visible=True)
