"""Internal. Errors that are shown to the user as a plain message, never as a traceback."""

from collections.abc import Iterator

_QUERY_INTERRUPTED = ("Query interrupted", "INTERRUPT Error")
"""When a signal stops a query, DuckDB raises an error that begins with one of these, and may drop its cause."""


class PipelineError(Exception):
    """The run failed. The message says what happened, where, and what to do next."""

    exit_status = 1
    outcome = "failed"


class UsageError(PipelineError):
    """The command line or the settings are wrong."""

    exit_status = 2


class BlockedError(PipelineError):
    """A blocking check stopped the run, or its tables do not belong together."""

    outcome = "blocked"

    def __init__(self, message: str, check: str | None = None) -> None:
        super().__init__(f"The check {check} stopped the run: {message}" if check else message)
        self.check = check


class InterruptedRunError(PipelineError):
    """Ctrl-C, or a request to terminate."""

    outcome = "interrupted"

    def __str__(self) -> str:
        return "The run was interrupted. The published results are whole; run again when ready."


def causes_of(error: BaseException | None) -> Iterator[BaseException]:
    """The error, then what led to it, and so on."""
    while error:
        yield error
        error = error.__cause__ or error.__context__


def is_interruption(error: BaseException) -> bool:
    """Whether Ctrl-C caused it. Libraries turn one that lands inside them into errors of their own."""
    return any(
        isinstance(cause, KeyboardInterrupt) or str(cause).startswith(_QUERY_INTERRUPTED) for cause in causes_of(error)
    )
