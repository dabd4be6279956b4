"""Internal. `lesson-hook match`. It runs at every step of an agent, so it imports only what it needs."""

import json
import os
import sys
from collections.abc import Callable
from pathlib import Path

from lesson_pipeline.harness.agents import CLAUDE_CODE, CODEX, GPTME, NAMES
from lesson_pipeline.harness.events.payload import HookError, MatchOptions, read_payload
from lesson_pipeline.harness.log_files import Row, text_in
from lesson_pipeline.harness.matching.matcher import DEFAULT_BM25_THRESHOLD
from lesson_pipeline.harness.notices import alert, collecting_alerts, is_first_showing, warn
from lesson_pipeline.harness.places import OFF_VARIABLE, existing_folder, trial_copy


def run(words: list[str]) -> None:
    """Never fails: Claude Code blocks the prompt or tool call on status 2, which is also argparse's for wrong usage."""
    try:
        given, threshold = _read_arguments(words)
        payload = read_payload(sys.stdin.buffer)
        default_workspace, respond = _responder(GPTME if _is_from_gptme(payload) else given.get("--agent"))
        root = trial_copy() or Path(given.get("--workspace") or default_workspace()).absolute()
    except SystemExit:
        return  # argparse has printed the reason.
    except (HookError, OSError) as error:
        warn(f"no lessons injected: {error}")
        return
    if os.environ.get(OFF_VARIABLE):
        return
    thompson, plan = (root / file if (file := given.get(option)) else None for option in ("--thompson", "--plan"))
    output: Row = {}
    with collecting_alerts() as alerts:
        try:
            output = respond(payload, existing_folder(root), MatchOptions(threshold, thompson, plan)) or {}
        except Exception as error:
            alert(f"the hook failed, so nothing was randomized or logged: {str(error) or type(error).__name__}")
    if news := [message for message in alerts if is_first_showing(message, root, text_in(payload, "session_id"))]:
        output["systemMessage"] = "\n".join(f"lesson-hook: {message}" for message in news)
    if output or (alerts and _is_from_gptme(payload)):
        print(json.dumps(output))


def _responder(agent: str | None) -> tuple[Callable[[], Path], Callable[[Row, Path, MatchOptions], Row | None]]:
    """The client's workspace if the command names none, and what answers its events. No other's module is imported."""
    if agent == GPTME:
        from lesson_pipeline.harness.events import gptme_events

        return gptme_events.default_workspace, gptme_events.respond
    if agent == CODEX:
        from lesson_pipeline.harness.events import codex_events

        return codex_events.default_workspace, codex_events.respond
    from lesson_pipeline.harness.events import claude_code_events

    return claude_code_events.default_workspace, claude_code_events.respond


def _read_arguments(words: list[str]) -> tuple[dict[str, str], float]:
    """What `setup` writes is read without argparse, which takes nearly as long as a bare Python start."""
    given = {option: value for option, value in zip(words[1::2], words[2::2], strict=False) if value[:1] != "-"}
    is_usual = len(words) == 1 + 2 * len(given.keys() & {"--workspace", "--plan", "--agent"})
    if is_usual and given.get("--agent", CLAUDE_CODE) in NAMES:
        return given, DEFAULT_BM25_THRESHOLD
    from lesson_pipeline.harness.arguments import build_parser

    parsed = build_parser().parse_args(words)
    return {f"--{name}": value for name, value in vars(parsed).items() if isinstance(value, str)}, parsed.bm25_threshold


def _is_from_gptme(payload: Row) -> bool:
    return payload.get("hook_event_name") in ("GptmeStep", "GptmeEnd")
