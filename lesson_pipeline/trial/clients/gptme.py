"""Internal. gptme in a trial."""

import hashlib
import json
import os
import re
import sys
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from lesson_pipeline.catalog.documents import section
from lesson_pipeline.core.errors import UsageError
from lesson_pipeline.core.wording import first_few
from lesson_pipeline.harness.adoption.command_line import Command
from lesson_pipeline.harness.adoption.file_changes import FileChange, make_changes
from lesson_pipeline.harness.adoption.plugin_config import PLUGIN, with_plugin
from lesson_pipeline.harness.agents import gptme
from lesson_pipeline.harness.log_files import Row, text_in
from lesson_pipeline.trial.clients.headless import (
    PROVIDER_KEYS,
    Ending,
    Launch,
    flag_objection,
    is_on,
    last_line,
    stream_and_logs,
    then_printing,
    totals,
    values_of,
)
from lesson_pipeline.trial.clients.user_settings import (
    folder_named,
    link_to,
    only,
    own_folder,
    read_settings,
    write_settings,
)

PROGRAM = "gptme"
TELLS_COST = True
USUAL_ARGS = ["--no-confirm"]

_CONFIG, _DATA, _LOGS = ".config/gptme", ".local/share/gptme", ".local/share/gptme/logs"
_FOLDER_BY_VARIABLE = {"XDG_CONFIG_HOME": ".config", "XDG_DATA_HOME": ".local/share", "XDG_STATE_HOME": ".local/state"}
_SETTINGS_FILES = ("config.toml", "config.local.toml")
# Which model to call and how to reach it. The rest may hold instructions, lessons and tools.
_KEPT_SETTINGS = ("env", "providers", "models")
_LOGINS = ("credentials.toml", "oauth", "auth")
_NAME_OTHER_FOLDERS = ("GPTME_MEMORY_DIRS", "GPTME_AGENT_WORKSPACE", "GPTME_WORKSPACE")
_OTHER_RULES = "gptme would load other rules than those that the trial varies"
_REASON_BY_FLAG = {
    "--no-workspace": "gptme does not load the project's rules, so the runs would not differ",
    **dict.fromkeys(("--workspace", "-w", "--agent-path"), _OTHER_RULES),
}
_USAGE_LIMIT_STATUS, _OUTAGE_STATUSES = 75, (76, 77)
_NUDGE = "<system>No tool call detected"
_COMPLETION = re.compile(r"```complete\s*```|^@complete\(.*", re.MULTILINE)
_THOUGHT = re.compile(r"<(think|thinking)>.*?</\1>", re.DOTALL)
# One for each of its tool formats.
_SHELL_CALL = re.compile(
    r"^(?P<fence>`{3,})shell[ \t]*\n(?P<markdown>.*?)^(?P=fence)[ \t]*$"
    r"""|(?:<shell>|<invoke name="shell">)(?P<xml>.*?)</(?:shell|invoke)>"""
    r"|^@shell\([^)\n]*\): (?=\{)",
    re.MULTILINE | re.DOTALL,
)


def personal_places() -> list[Path]:
    usual = (Path.home() / folder for folder in _FOLDER_BY_VARIABLE.values())
    named = (folder_named(*pair) for pair in _FOLDER_BY_VARIABLE.items())
    on_macos = [Path.home() / "Library/Application Support"] if sys.platform == "darwin" else []
    return [*(folder / "gptme" for folder in (*usual, *named, *on_macos)), folder_named("GPTME_LOGS_HOME", _LOGS)]


def login_variables() -> Collection[str]:
    listed = (provider for settings in _personal_settings().values() for provider in settings.get("providers", ()))
    names = [
        text_in(one, "api_key_env") or f"{text_in(one, 'name').upper().replace('-', '_')}_API_KEY" for one in listed
    ]
    return (*PROVIDER_KEYS, *names, "GPTME_*_API_KEY", "LLM_PROXY_*", "GPTME_*_TOKENS", "GPTME_TIKTOKEN_TIMEOUT")


def _personal_settings() -> dict[str, Row]:
    return {name: only(read_settings(Path.home() / _CONFIG / name), _KEPT_SETTINGS) for name in _SETTINGS_FILES}


def _state_folder() -> Path:
    """Unlike its settings, gptme's logins and its record of trust follow the XDG variable."""
    return folder_named("XDG_CONFIG_HOME", ".config") / "gptme"


def objection(args: Sequence[str], needs_hook: bool, workspace: Path) -> str | None:
    return flag_objection(args, _REASON_BY_FLAG) or next(_objections(args, needs_hook, workspace), None)


def _objections(args: Sequence[str], needs_hook: bool, workspace: Path) -> Iterator[str]:
    if not {"--no-confirm", "-y", "--non-interactive", "-n"}.intersection(args):
        yield 'with nobody at the terminal, gptme runs every tool without asking. To allow that, add "-y" to `args`.'
    context, tools = _listed(args, "--context"), _listed(args, "--tools", "-t")
    if context and not {"all", "files"}.intersection(context):
        yield "with this --context, gptme does not load the project's rules. Add `files` to it."
    is_whole_list = any(not tool.startswith(("+", "-")) for tool in tools[:1])
    if needs_hook and ("-lessons" in tools or (is_whole_list and "lessons" not in tools)):
        yield "with these --tools, gptme matches no lessons. Allow the tool `lessons`."
    sources = {f"~/{_CONFIG}/{name}": settings for name, settings in _personal_settings().items()}
    sources |= {gptme.TEAM_SETTINGS: read_settings(workspace / gptme.TEAM_SETTINGS)}
    for place, settings in {"the environment": {"env": dict(os.environ)}, **sources}.items():
        for name, value in section(settings, "env").items():
            key = name.removeprefix("GPTME_")
            if value and (key == "LESSONS_HOLDOUT" or (key == "LESSONS_AUTO_INCLUDE" and not is_on(value))):
                yield f"with {name} set in {place}, gptme leaves out lessons that a run is to have. Unset it."


def _listed(args: Sequence[str], *flags: str) -> list[str]:
    return [name.strip() for value in values_of(args, *flags) for name in value.split(",")]


def project_settings(workspace: Path) -> Row:
    """gptme runs a project's shell commands once the user has approved them, which it records by their hash."""
    if not any((commands := _shell_commands(workspace)).values()):
        return {}
    digest = hashlib.sha256(json.dumps(commands, sort_keys=True).encode()).hexdigest()
    approvals = section(read_settings(_state_folder() / "project-trust.toml"), "workspaces")
    is_approved = section(section(approvals, str(workspace.resolve())), f"sha256:{digest}").get("approved")
    return {"is_trusted": bool(is_approved) or is_on(os.environ.get("GPTME_TRUST_PROJECT_SHELL"))}


def _shell_commands(workspace: Path) -> Row:
    settings = read_settings(workspace / gptme.TEAM_SETTINGS)
    hooks = sorted(text_in(hook, "command") for hook in section(settings, "hooks").get("scripts", ()))
    return {"context_cmd": (section(settings, "prompt") | settings).get("context_cmd"), "hooks": hooks}


def differences(workspace: Path, args: Sequence[str]) -> list[str]:
    said = [
        "The runs use your gptme keys, providers and model. They lack your personal prompt, lessons, skills, plugins "
        "and memory, and have no MCP servers."
    ]
    if project := project_settings(workspace):
        said.append(
            "You have approved this project's `context_cmd` and script hooks, so they run."
            if project["is_trusted"]
            else "They lack this project's `context_cmd` and script hooks, which you have not approved in gptme."
        )
    if lost := sorted(read_settings(workspace / gptme.LOCAL_SETTINGS).keys() - {"plugins", "mcp"}):
        said.append(f"If git ignores {gptme.LOCAL_SETTINGS}, they lack its {first_few(lost, 6)}.")
    return said


def log_in(home: Path) -> Launch:
    for name, settings in _personal_settings().items():
        write_settings(own_folder(home, _CONFIG) / name, settings)
    logins = [path for name in _LOGINS for path in link_to(_state_folder() / name, home, f"{_CONFIG}/{name}")]
    own_folder(home, _DATA)
    variables = {name: str(home / folder) for name, folder in _FOLDER_BY_VARIABLE.items()}
    return Launch([], "", variables | {"GPTME_LOGS_HOME": str(home / _LOGS)}, logins)


def launch(
    copy: Path, home: Path, prompt: str, args: Sequence[str], hook: str | None, project: Row | None = None
) -> Launch:
    logged_in, shared, local = log_in(home), copy / gptme.TEAM_SETTINGS, copy / gptme.LOCAL_SETTINGS
    if any(section(read_settings(path), "mcp") for path in (shared, local)):
        write_settings(local, read_settings(local) | {"mcp": {"enabled": False}})
    if hook:
        _add_plugin(copy, hook)
    variables = logged_in.variables | dict.fromkeys(_NAME_OTHER_FOLDERS, "")
    if project and project["is_trusted"]:
        variables["GPTME_TRUST_PROJECT_SHELL"] = "1"
    # On standard input, the prompt would arrive inside a code block.
    words = [PROGRAM, "--non-interactive", "--output-format", "json", "--workspace", ".", *args, "--", prompt]
    words = then_printing(words, home / _LOGS, "*/subagent-*/conversation.jsonl", '"role": ?"assistant"')
    return logged_in._replace(words=words, variables=variables)


def _add_plugin(copy: Path, hook: str) -> None:
    shared, local = copy / gptme.TEAM_SETTINGS, copy / gptme.LOCAL_SETTINGS
    changes = list(with_plugin(copy, shared, local, Command(hook, None, False, None)))
    changes.append(FileChange(copy / PLUGIN / ".gitignore", b"__pycache__\n"))  # That is not the agent's work.
    for path in (change.path for change in changes):
        if not path.resolve().is_relative_to(copy.resolve()):
            raise UsageError(
                f"A run needs our plugin in {path.relative_to(copy)}, but a link on that path leads out of the "
                "project. Replace the link with a copy of what it leads to."
            )
    make_changes(copy, changes)


def wrote(rows: Sequence[Row]) -> bool:
    return any(row.get("type") == "message" and {"role", "content", "timestamp"} <= row.keys() for row in rows)


def read_ending(status: int | None, output: str, errors: str) -> Ending:
    stream, of_subagents = stream_and_logs(output)
    own = [row for row in stream if row.get("type") == "message"]  # What its commands print is in the stream too.
    replies = [row for row in (*own, *of_subagents) if row.get("role") == "assistant"]
    details = [section(reply, "metadata") for reply in replies]
    amounts = totals(
        tokens=(section(one, "usage").get(key) for one in details for key in gptme.TOKEN_KEYS),
        cost_usd=(one.get("cost") for one in details),
    )
    model = next(filter(None, (text_in(one, "model") for one in details)), None)
    commands = [command for reply in replies for command in _commands_in(text_in(reply, "content"))]
    ending = Ending(_answer(own), amounts, model, commands)
    if any(section(row, "metadata").get("max_steps_stop") for row in own):
        return ending._replace(failure="reached its limit on steps")
    if status is None:
        last = _messages_in(errors)[-1]
        return ending.stopped_by(last, is_from_service=True) if "retrying" in last.lower() else ending
    if status == 0 and replies:
        return ending
    cause = _messages_in(errors.partition("Fatal error occurred")[2])[0] or last_line(errors)
    ending = ending.stopped_by(cause, is_from_service=status in _OUTAGE_STATUSES)
    if status == _USAGE_LIMIT_STATUS and not ending.failure:
        return ending._replace(usage_limit=last_line(cause), outage=None, crash=None)
    return ending


def _messages_in(errors: str) -> list[str]:
    """gptme wraps each message of its log over several lines."""
    messages = (" ".join(message.split()) for message in re.split(r"(?m)^· (?:ERROR|WARNING)?", errors))
    return list(filter(None, messages)) or [""]


def _commands_in(reply: str) -> Iterator[str]:
    """gptme's own report of a command is cut at 100 characters, so this reads the model's call."""
    reply = _THOUGHT.sub("", reply)
    for call in _SHELL_CALL.finditer(reply):
        command = call["markdown"] or call["xml"] or ""
        if call[0].startswith("@"):
            with suppress(ValueError):
                command = text_in(json.JSONDecoder().raw_decode(reply, call.end())[0], "command")
        if command.strip():
            yield command.strip()


def _answer(rows: Sequence[Row]) -> str:
    """After an answer, gptme asks the model whether it meant to finish. The replies to that are not the answer."""
    messages = [{}, *(row for row in rows if "role" in row)]
    answers = [
        _COMPLETION.sub("", text_in(row, "content")).strip()
        for before, row in pairwise(messages)
        if row["role"] == "assistant" and not text_in(before, "content").startswith(_NUDGE)
    ]
    return next(filter(None, reversed(answers)), "")
