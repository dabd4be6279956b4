"""Internal. `lesson-hook match`. It runs at every step of an agent, so it imports only what it needs."""

import json
import os
import sys
from pathlib import Path

from lesson_pipeline.harness.agents import NAMES, agent_named
from lesson_pipeline.harness.agents.events import OFF_VARIABLE, HookError, Options, read_payload
from lesson_pipeline.harness.log_files import Row, text_in
from lesson_pipeline.harness.matching.index import CLAUDE_CODE, GPTME
from lesson_pipeline.harness.matching.matcher import DEFAULT_BM25_THRESHOLD
from lesson_pipeline.harness.notices import alert, collecting_alerts, is_news, warn
from lesson_pipeline.harness.places import existing_folder, trial_copy


def run(words: list[str]) -> None:
    """Never fails: Claude Code blocks the prompt or tool call on status 2, which is also argparse's for wrong usage."""
    try:
        given, threshold = _read_arguments(words)
        payload = read_payload(sys.stdin.buffer)
        agent = agent_named(GPTME if _is_from_gptme(payload) else given.get("--agent") or CLAUDE_CODE)
        root = trial_copy() or Path(given.get("--workspace") or agent.default_workspace()).absolute()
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
            output = agent.respond(payload, existing_folder(root), Options(threshold, thompson, plan)) or {}
        except Exception as error:
            alert(f"the hook failed, so nothing was randomized or logged: {str(error) or type(error).__name__}")
    if news := [message for message in alerts if is_news(message, root, text_in(payload, "session_id"))]:
        output["systemMessage"] = "\n".join(f"lesson-hook: {message}" for message in news)
    if output or (alerts and _is_from_gptme(payload)):
        print(json.dumps(output))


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
