"""Internal. The arguments of `lesson-hook`."""

from argparse import ArgumentParser, ArgumentTypeError
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from lesson_pipeline import __version__
from lesson_pipeline.harness.agents import NAMES
from lesson_pipeline.harness.matching.matcher import DEFAULT_BM25_THRESHOLD
from lesson_pipeline.harness.places import DEFAULT_PLAN, DEFAULT_RESULTS


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(prog="lesson-hook", description="Inject lessons into an agent, with a random holdout.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, dest="command")

    setup = commands.add_parser("setup", help="register the hook, and say what it finds")
    setup.add_argument("--write", action="store_true", help="change the settings; without this they are printed")
    client = setup.add_mutually_exclusive_group()
    client.add_argument("--settings", type=Path, metavar="FILE", help="default: .claude/settings.local.json")
    for name in NAMES[1:]:
        client.add_argument(f"--{name}", action="store_true", help=f"set up {name} and not Claude Code")
    setup.add_argument("--team", action="store_true", help="write settings that can be committed")
    setup.add_argument("--remove", action="store_true", help="take out what setup added, and keep the logs")

    match = commands.add_parser("match", help="answer the hook event on standard input; always exits 0")
    match.add_argument("--agent", choices=NAMES, help="the agent that sends the event (default: claude-code)")
    match.add_argument(
        "--thompson",
        nargs="?",
        const=DEFAULT_RESULTS,
        metavar="FILE",
        help="rank by Thompson sampling from the pipeline's results (default: %(const)s in the workspace)",
    )

    record = commands.add_parser("record", help="store a session's reward and grades")
    record.add_argument("session_id", help="the id that the session's events were logged with, or `last`")
    record.add_argument("--reward", type=float, help="higher is better; from 0 to 1 unless the settings give a scale")
    record.add_argument("--grade", type=_grade, action="append", default=[], metavar="NAME=SCORE", help="repeatable")
    for name in ("category", "model", "harness"):
        record.add_argument(f"--{name}", help="as fixed before the session began")
    record.add_argument("--timestamp", type=_time, help="the session's end (default: its last logged time)")

    measure = commands.add_parser("measure", help="store the tokens and other amounts of past sessions")
    purpose = measure.add_mutually_exclusive_group()
    purpose.add_argument("--json", action="store_true", help="print a row for each session, and store nothing")
    purpose.add_argument("--grade", action="store_true", help="also run the grader on the sessions that it has missed")

    importing = commands.add_parser("import", help="turn the rules that you have into lessons")
    importing.add_argument("file", type=Path, metavar="FILE", help="such as CLAUDE.md or AGENTS.md, or a rules folder")
    choice = importing.add_mutually_exclusive_group()
    choice.add_argument(
        "--only", action="extend", nargs="+", default=[], metavar="NAME", help="take these sections, such as style"
    )
    choice.add_argument("--all", action="store_true", help="take every section that can move, safety rules too")
    restore = commands.add_parser("restore", help="put imported rules back in their files")
    for command in (importing, restore):
        command.add_argument("--write", action="store_true", help="do it; without this it is only shown")

    replay = commands.add_parser("replay", help="show how often each lesson would have fired; stores nothing")
    replay.add_argument("--lesson", help="show the text around each of this lesson's matches")

    for command in (measure, replay):
        command.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="transcripts, or folders of them")
    for command in (setup, match):
        command.add_argument(
            "--plan",
            nargs="?",
            const=DEFAULT_PLAN,
            metavar="FILE",
            help="follow the pipeline's rate for each lesson (default: %(const)s in the workspace)",
        )
    for command in (match, replay):
        command.add_argument(
            "--bm25-threshold",
            type=_positive_number,
            default=DEFAULT_BM25_THRESHOLD,
            metavar="SCORE",
            help="the score at which a lesson matches without a keyword (default: %(default)s; inf turns BM25 off)",
        )
    for command in commands.choices.values():
        command.add_argument(
            "--workspace", metavar="DIR", help="default: found from $CLAUDE_PROJECT_DIR, else from here"
        )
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
