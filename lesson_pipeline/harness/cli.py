"""Internal. The `lesson-hook` command. `match` runs at every step of an agent, so it imports only what it needs."""

import atexit
import gc
import json
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from lesson_pipeline.harness.claude_code import parse_event, respond
from lesson_pipeline.harness.events import OFF_VARIABLE, HookError, Options, read_payload
from lesson_pipeline.harness.log_files import Row, text_in
from lesson_pipeline.harness.matcher import DEFAULT_BM25_THRESHOLD
from lesson_pipeline.harness.notices import alert, collecting_alerts, is_news, warn
from lesson_pipeline.harness.places import existing_folder

_COMMANDS = ("match", "record", "setup", "measure", "import", "replay")
_DONE, _FAILED, _WRONG_USAGE = 0, 1, 2


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    words = list(sys.argv[1:] if argv is None else argv)
    if next((word for word in words if word in _COMMANDS), None) == "match":
        if argv is None:  # The process is about to end, and looking for garbage would take a tenth of its time.
            gc.disable()
            atexit.register(gc.freeze)
        _match(words)
        return _DONE
    from lesson_pipeline.harness import commands
    from lesson_pipeline.harness.arguments import build_parser

    options = build_parser().parse_args(words)
    try:
        getattr(commands, f"run_{options.command}")(options, existing_folder(_root(options.workspace)))
    except (OSError, ValueError) as error:
        warn(str(error))
        return _FAILED if isinstance(error, OSError) else _WRONG_USAGE
    return _DONE


def _root(given: str | None) -> Path:
    return Path(given or os.environ.get("CLAUDE_PROJECT_DIR") or ".").absolute()


def _match(words: list[str]) -> None:
    """Never fails: Claude Code blocks the prompt or tool call on status 2, which is also argparse's for wrong usage."""
    try:
        root, options = _match_arguments(words)
        payload = read_payload(sys.stdin.buffer)
    except SystemExit:
        return  # argparse has printed the reason.
    except (HookError, OSError) as error:
        warn(f"no lessons injected: {error}")
        return
    if os.environ.get(OFF_VARIABLE):
        return
    output: Row = {}
    with collecting_alerts() as alerts:
        try:
            output = _answer(payload, existing_folder(root), options) or {}
        except Exception as error:
            alert(f"the hook failed, so nothing was randomized or logged: {str(error) or type(error).__name__}")
    if news := [message for message in alerts if is_news(message, root, text_in(payload, "session_id"))]:
        output["systemMessage"] = "\n".join(f"lesson-hook: {message}" for message in news)
    if output or (alerts and _is_from_gptme(payload)):
        print(json.dumps(output))


def _match_arguments(words: list[str]) -> tuple[Path, Options]:
    """What `setup` writes is read without argparse, which takes nearly as long as a bare Python start."""
    given: Row = {option: value for option, value in zip(words[1::2], words[2::2], strict=False) if value[:1] != "-"}
    if len(words) != 1 + 2 * len(given.keys() & {"--workspace", "--plan"}):
        from lesson_pipeline.harness.arguments import build_parser

        given = {f"--{name}": value for name, value in vars(build_parser().parse_args(words)).items()}
    root = _root(given.get("--workspace"))
    thompson, plan = (root / given[option] if given.get(option) else None for option in ("--thompson", "--plan"))
    return root, Options(given.get("--bm25_threshold", DEFAULT_BM25_THRESHOLD), thompson, plan)


def _answer(payload: Row, root: Path, options: Options) -> Row | None:
    if _is_from_gptme(payload):
        from lesson_pipeline.harness import gptme

        return gptme.respond(payload, root, options)
    event = parse_event(payload)
    return event and respond(event, root, options)


def _is_from_gptme(payload: Row) -> bool:
    return payload.get("hook_event_name") in ("GptmeStep", "GptmeEnd")
