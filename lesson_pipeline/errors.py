"""Internal. Errors that are shown to the user as a plain message, never as a traceback."""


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
