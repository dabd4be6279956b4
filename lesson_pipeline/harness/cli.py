"""Internal. The entry point of `lesson-hook`, which imports only the command that is asked for."""

import atexit
import gc
import sys
from collections.abc import Sequence

_COMMANDS = ("match", "record", "setup", "measure", "import", "restore", "replay")


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    words = list(sys.argv[1:] if argv is None else argv)
    is_match = next((word for word in words if word in _COMMANDS), None) == "match"
    if sys.platform == "win32":
        print("lesson-hook needs Linux, macOS or WSL. It does not run on Windows itself.", file=sys.stderr)
        return 0 if is_match else 1  # A hook that fails could block the user's prompt.
    try:
        return _match(words, is_whole_process=argv is None) if is_match else _typed_command(words)
    except KeyboardInterrupt:
        print("lesson-hook: interrupted. No file is half written; run the command again when ready.", file=sys.stderr)
        return 0 if is_match else 1


def _typed_command(words: list[str]) -> int:
    from lesson_pipeline.harness import commands

    return commands.run(words)


def _match(words: list[str], *, is_whole_process: bool) -> int:
    if is_whole_process:  # It is about to end, and looking for garbage would take a tenth of its time.
        gc.disable()
        atexit.register(gc.freeze)
    from lesson_pipeline.harness import match_command

    match_command.run(words)
    return 0
