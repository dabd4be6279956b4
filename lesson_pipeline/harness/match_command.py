"""Internal. `lesson-hook match`. It runs at every step of an agent, so it imports only what it needs."""

import json
import os
import sys
from pathlib import Path

from lesson_pipeline.harness.agents.claude_code import parse_event, respond
from lesson_pipeline.harness.agents.events import OFF_VARIABLE, HookError, Options, read_payload
from lesson_pipeline.harness.log_files import Row, text_in
from lesson_pipeline.harness.matching.matcher import DEFAULT_BM25_THRESHOLD
from lesson_pipeline.harness.notices import alert, collecting_alerts, is_news, warn
from lesson_pipeline.harness.places import existing_folder, workspace_root


def run(words: list[str]) -> None:
    """Never fails: Claude Code blocks the prompt or tool call on status 2, which is also argparse's for wrong usage."""
    try:
        root, options = _read_arguments(words)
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


def _read_arguments(words: list[str]) -> tuple[Path, Options]:
    """What `setup` writes is read without argparse, which takes nearly as long as a bare Python start."""
    given = {option: value for option, value in zip(words[1::2], words[2::2], strict=False) if value[:1] != "-"}
    if len(words) == 1 + 2 * len(given.keys() & {"--workspace", "--plan"}):
        folder, plan, thompson, threshold = given.get("--workspace"), given.get("--plan"), None, DEFAULT_BM25_THRESHOLD
    else:
        from lesson_pipeline.harness.arguments import build_parser

        parsed = build_parser().parse_args(words)
        folder, plan, thompson, threshold = parsed.workspace, parsed.plan, parsed.thompson, parsed.bm25_threshold
    root = workspace_root(folder)
    return root, Options(threshold, root / thompson if thompson else None, root / plan if plan else None)


def _answer(payload: Row, root: Path, options: Options) -> Row | None:
    if _is_from_gptme(payload):
        from lesson_pipeline.harness.agents import gptme

        return gptme.respond(payload, root, options)
    event = parse_event(payload)
    return event and respond(event, root, options)


def _is_from_gptme(payload: Row) -> bool:
    return payload.get("hook_event_name") in ("GptmeStep", "GptmeEnd")
