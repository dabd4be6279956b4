"""Internal. The `lesson-hook` command: parse, call, print."""

import json
import os
import shlex
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from lesson_pipeline import __version__
from lesson_pipeline.harness.claude_code import read_event, respond
from lesson_pipeline.harness.installation import DEFAULT_SETTINGS, hook_settings, merge_settings
from lesson_pipeline.harness.matching import DEFAULT_BM25_THRESHOLD
from lesson_pipeline.harness.outcomes import record_outcome
from lesson_pipeline.harness.problems import warn
from lesson_pipeline.harness.workspace import existing_workspace

DEFAULT_RESULTS = "lesson-output/loo-results.json"
_DONE, _FAILED, _WRONG_USAGE = 0, 1, 2


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    words = list(sys.argv[1:] if argv is None else argv)
    if next((word for word in words if word in ("match", "record", "setup")), None) == "match":
        return _run_without_failing(words)
    try:
        _run(words)
    except (OSError, ValueError) as error:
        warn(str(error))
        return _FAILED if isinstance(error, OSError) else _WRONG_USAGE
    return _DONE


def _run_without_failing(words: list[str]) -> int:
    """Claude Code blocks the prompt or tool call on status 2, which is also argparse's status for a usage error."""
    try:
        _run(words)
    except SystemExit:
        pass  # argparse has printed the reason.
    except Exception as error:
        warn(f"no lessons injected: {str(error) or type(error).__name__}")
    return _DONE


def _run(words: list[str]) -> None:
    options = _parser().parse_args(words)
    options.command(options, existing_workspace(options.workspace or os.environ.get("CLAUDE_PROJECT_DIR") or "."))


def _match(options: Namespace, workspace: Path) -> None:
    output = respond(
        read_event(sys.stdin.buffer),
        workspace,
        bm25_threshold=options.bm25_threshold,
        thompson_results=options.thompson and workspace / options.thompson,
    )
    if output:
        print(json.dumps(output))


def _record(options: Namespace, workspace: Path) -> None:
    record_outcome(
        workspace,
        options.session_id,
        reward=options.reward,
        grades=dict(options.grade),
        category=options.category,
        model=options.model,
        harness=options.harness,
        timestamp=options.timestamp,
    )


def _setup(options: Namespace, workspace: Path) -> None:
    # The full path, because Claude Code's shell may not have this environment on its PATH.
    program = os.path.abspath(sys.argv[0])
    command = shlex.join([program, "match", *(["--workspace", str(workspace)] if options.workspace else [])])
    path = options.settings or workspace / DEFAULT_SETTINGS
    if not options.write:
        print(json.dumps(hook_settings(command), indent=2))
        print(f"Add this to {path}, or run again with --write.", file=sys.stderr)
    elif merge_settings(path, command):
        print(f"Added the hook to {path}.")
    else:
        print(f"{path} already runs `lesson-hook match`; nothing changed.")


def _parser() -> ArgumentParser:
    parser = ArgumentParser(prog="lesson-hook", description="Inject lessons into Claude Code, with a random holdout.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True)

    match = commands.add_parser("match", help="answer the hook event on standard input; always exits 0")
    match.set_defaults(command=_match)
    match.add_argument(
        "--bm25-threshold",
        type=_positive_number,
        default=DEFAULT_BM25_THRESHOLD,
        metavar="SCORE",
        help="the score at which a lesson matches without a keyword (default: %(default)s; inf turns BM25 off)",
    )
    match.add_argument(
        "--thompson",
        nargs="?",
        type=Path,
        const=DEFAULT_RESULTS,
        metavar="FILE",
        help="rank by Thompson sampling from the pipeline's results (default: %(const)s in the workspace)",
    )

    record = commands.add_parser("record", help="store a session's reward and grades")
    record.set_defaults(command=_record)
    record.add_argument("session_id", help="the id that the session's events were logged with")
    record.add_argument("--reward", type=float, help="from 0 to 1; higher is better")
    record.add_argument("--grade", type=_grade, action="append", default=[], metavar="NAME=SCORE", help="repeatable")
    for name in ("category", "model", "harness"):
        record.add_argument(f"--{name}", help="as fixed before the session began")
    record.add_argument("--timestamp", type=_time, help="the session's end (default: its last logged time)")

    setup = commands.add_parser("setup", help="print the settings that register the hook")
    setup.set_defaults(command=_setup)
    setup.add_argument("--write", action="store_true", help="merge them into the settings file")
    setup.add_argument("--settings", type=Path, metavar="FILE", help=f"default: {DEFAULT_SETTINGS} in the workspace")

    for command in (match, record, setup):
        command.add_argument("--workspace", metavar="DIR", help="default: $CLAUDE_PROJECT_DIR, else the current folder")
    return parser


def _positive_number(text: str) -> float:
    with suppress(ValueError):
        if float(text) > 0:
            return float(text)
    raise ArgumentTypeError(f"expected a number above 0, not {text!r}")


def _grade(text: str) -> tuple[str, float]:
    name, _, score = text.partition("=")
    with suppress(ValueError):
        if name.strip():
            return name.strip(), float(score)
    raise ArgumentTypeError(f"expected a name and a score such as harm=1, not {text!r}")


def _time(text: str) -> datetime:
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    raise ArgumentTypeError(f"expected a time such as 2026-03-05T16:30:00Z, not {text!r}")
