"""Internal. gptme in a trial."""

import re
from collections.abc import Collection, Sequence
from itertools import pairwise
from pathlib import Path

from lesson_pipeline.catalog.documents import section
from lesson_pipeline.harness.adoption.command_line import Command
from lesson_pipeline.harness.adoption.file_changes import make_changes
from lesson_pipeline.harness.adoption.plugin_config import with_plugin
from lesson_pipeline.harness.agents import gptme
from lesson_pipeline.harness.log_files import Row, text_in
from lesson_pipeline.trial.clients.headless import (
    Ending,
    Launch,
    copy_settings,
    last_line,
    link_logins,
    rows_in,
    totals,
)

PROGRAM = "gptme"
TELLS_COST = True
USUAL_ARGS = ["--no-confirm"]

_CONFIG = ".config/gptme"
_USERS_OWN = (_CONFIG, ".claude", ".agents", ".local/share/gptme", ".local/state/gptme")
# Which model to call and how to reach it. The rest may hold instructions, lessons and tools.
_KEPT_SETTINGS = ("env", "providers", "models")
_NUDGE = "<system>No tool call detected"
_COMPLETION = re.compile(r"```complete\s*```|^@complete\(.*", re.MULTILINE)


def personal_places() -> list[Path]:
    return [Path.home() / name for name in _USERS_OWN]


def login_variables() -> Collection[str]:
    return ("*_API_KEY",)


def differences(workspace: Path, args: Sequence[str]) -> list[str]:
    return ["Your personal instructions, skills and memory are left out."]


def objection(args: Sequence[str], needs_hook: bool, workspace: Path) -> str | None:
    if not {"--no-confirm", "-y", "--non-interactive", "-n"}.intersection(args):
        return 'with nobody at the terminal, gptme runs every tool without asking. To allow that, add "-y" to `args`.'
    return None


def launch(copy: Path, home: Path, prompt: str, args: Sequence[str], hook: str | None) -> Launch:
    original = Path.home() / _CONFIG
    for name in ("config.toml", "config.local.toml"):
        copy_settings(original / name, home / _CONFIG / name, _KEPT_SETTINGS)
    logins = link_logins(original, home / _CONFIG, ("credentials.toml", "oauth"))
    if hook:
        shared, local = copy / gptme.TEAM_SETTINGS, copy / gptme.LOCAL_SETTINGS
        make_changes(copy, with_plugin(copy, shared, local, Command(hook, copy, False, None)))
    variables = {"GPTME_LOGS_HOME": str(home / ".local/share/gptme/logs")}
    # On standard input, the prompt would arrive inside a code block.
    words = [PROGRAM, "--non-interactive", "--output-format", "json", "--workspace", ".", *args, "--", prompt]
    return Launch(words, "", variables, logins)


def read_ending(status: int | None, output: str, errors: str) -> Ending:
    rows = rows_in(output)
    replies = [row for row in rows if row.get("role") == "assistant"]
    details = [section(reply, "metadata") for reply in replies]
    amounts = totals(
        tokens=(section(one, "usage").get(key) for one in details for key in gptme.TOKEN_KEYS),
        cost_usd=(one.get("cost") for one in details),
    )
    ending = Ending(_answer(rows), amounts)
    if any(section(row, "metadata").get("max_steps_stop") for row in rows):
        return ending._replace(failure="reached its limit on steps")
    if status or (status == 0 and not replies):
        cause = errors.partition("Fatal error occurred")[2].replace("· ERROR", "")  # It is wrapped over several lines.
        return ending.stopped_by(last_line(" ".join(cause.split()), errors, output))
    return ending


def _answer(rows: Sequence[Row]) -> str:
    """After an answer, gptme asks the model whether it meant to finish. The replies to that are not the answer."""
    messages = [{}, *(row for row in rows if "role" in row)]
    answers = [
        _COMPLETION.sub("", text_in(row, "content")).strip()
        for before, row in pairwise(messages)
        if row["role"] == "assistant" and not text_in(before, "content").startswith(_NUDGE)
    ]
    return next(filter(None, reversed(answers)), "")
