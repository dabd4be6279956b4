"""Internal. The entry point of `lesson-hook`, which imports only the command that is asked for."""

import atexit
import gc
import sys
from collections.abc import Sequence

_COMMANDS = ("match", "record", "setup", "measure", "import", "replay")


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    words = list(sys.argv[1:] if argv is None else argv)
    if next((word for word in words if word in _COMMANDS), None) != "match":
        from lesson_pipeline.harness import commands

        return commands.run(words)
    if argv is None:  # The process is about to end, and looking for garbage would take a tenth of its time.
        gc.disable()
        atexit.register(gc.freeze)
    from lesson_pipeline.harness import match_command

    match_command.run(words)
    return 0
