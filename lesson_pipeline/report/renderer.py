"""Rendering `report.html` in a process of its own.

The chart libraries take seconds to start and hold Python's lock meanwhile. A process can do that on another core while
the run is still reading logs.
"""

import gc
import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress

from lesson_pipeline.report.json_text import Document


class Renderer:
    """For one page. If its process was not started, or fails, the page is rendered here, where errors can be seen."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        """Start the process. Ctrl-C does not reach it; it ends when its input does, so also if the run is killed."""
        with suppress(OSError):
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
                start_new_session=True,
            )

    def begin(self, results: Document) -> Callable[[], str]:
        """Hand over the results, and return a function that waits for the page."""
        process = self._process
        if process and process.stdin:
            with suppress(BrokenPipeError), process.stdin:
                pickle.dump(results, process.stdin)

        def page() -> str:
            if process and process.stdout:
                with suppress(EOFError, pickle.UnpicklingError):  # Unlike text, a pickle shows that it was cut off.
                    return str(pickle.load(process.stdout))
            return _render(results)

        return page

    def close(self) -> None:
        """End the process, if it is still there."""
        if self._process:
            with suppress(BrokenPipeError), self._process:
                self._process.kill()


def _render(results: Document) -> str:
    from lesson_pipeline.report.html import render_report

    return render_report(results)


def _serve() -> None:
    gc.disable()  # It lives for one page.
    from lesson_pipeline.report import charts

    charts.warm_up()
    pickle.dump(_render(pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
    sys.stdout.buffer.flush()


if __name__ == "__main__":
    _serve()
