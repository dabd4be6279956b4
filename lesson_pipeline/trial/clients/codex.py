"""Internal. Codex in a trial."""

import shlex
import sys
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path, PurePath

import tomlkit

from lesson_pipeline.catalog.documents import as_texts, section
from lesson_pipeline.core.wording import first_few
from lesson_pipeline.harness.agents import codex
from lesson_pipeline.harness.log_files import Row, text_in
from lesson_pipeline.trial.clients.headless import (
    Ending,
    Launch,
    flag_objection,
    hooks_for,
    last_line,
    stream_and_logs,
    then_printing,
    totals,
    values_of,
)
from lesson_pipeline.trial.clients.user_settings import (
    all_beside,
    folder_named,
    helpers_in,
    installed_in,
    is_renewable,
    link_to,
    only,
    own_folder,
    read_settings,
    write_settings,
)

PROGRAM = "codex"
TELLS_COST = False
USUAL_ARGS = ["--sandbox", "workspace-write"]

_PROJECT_SETTINGS, _LOGIN = ".codex/config.toml", "auth.json"
_TRUST_HOOKS = "--dangerously-bypass-hook-trust"
# Which model to call and how to reach it. The rest may hold instructions, tools and permissions.
_KEPT_SETTINGS = (
    *("model", "model_provider", "model_providers", "model_reasoning_*", "model_verbosity", "model_context_window"),
    *("model_auto_compact_token_limit", "oss_provider", "openai_base_url", "chatgpt_base_url", "forced_*", "analytics"),
)
_NO_CONNECTORS = {"features": {"apps": False, "plugins": False}}
_CHOOSE_THE_RULES = ("project_doc_fallback_filenames", "project_root_markers", "skills", "skills.*")
_OTHER_RULES = "Codex would load other rules than those that the trial varies"
_REASON_BY_FLAG = {
    **dict.fromkeys(("--cd", "-C"), _OTHER_RULES),
    **dict.fromkeys(("--worktree", "--cloud", "--remote"), "the work is not done in the run's copy"),
    "--ignore-user-config": "Codex skips the settings that keep your connectors out of the runs",
    "--ephemeral": "Codex keeps no record of its model, nor of its subagents' tokens and commands",
}
# Its JSON stream lacks the model and all that subagents do. These rows of its session files have them.
_OF_SESSIONS = '"type":"(turn_context|token_usage_record|CommandExecution)"'


def personal_places() -> list[Path]:
    return [Path.home() / ".codex", Path.home() / ".agents", _folder()]


def login_variables() -> Collection[str]:
    providers = _providers()
    keys = (text_in(provider, "env_key") for provider in providers)
    headers = (name for provider in providers for name in section(provider, "env_http_headers").values())
    of_cloud = ["AWS_*"] if _uses_bedrock() else []
    return ("OPENAI_*", "CODEX_API_KEY", "CODEX_*_TOKEN*", *filter(None, keys), *headers, *of_cloud)


def _folder() -> Path:
    return folder_named("CODEX_HOME", ".codex")


def _personal_settings() -> Row:
    return read_settings(_folder() / "config.toml")


def _kept_settings() -> dict[str, Row]:
    """By the file's name. `--profile NAME` chooses `NAME.config.toml`."""
    paths = {_folder() / "config.toml", *_folder().glob("*.config.toml")}
    return {path.name: only(read_settings(path), _KEPT_SETTINGS) for path in sorted(paths)}


def _providers() -> list[Row]:
    tables = [section(settings, "model_providers") for settings in _kept_settings().values()]
    return [section(table, name) for table in tables for name in table]


def _uses_bedrock() -> bool:
    return text_in(_personal_settings(), "model_provider").startswith("amazon-bedrock")


def objection(args: Sequence[str], needs_hook: bool, workspace: Path) -> str | None:
    return flag_objection(args, _REASON_BY_FLAG) or next(_objections(args, needs_hook, workspace), None)


def _objections(args: Sequence[str], needs_hook: bool, workspace: Path) -> Iterator[str]:
    pairs = (setting.partition("=") for setting in values_of(args, "-c", "--config"))
    given = {key.strip(): value.strip() for key, _, value in pairs}
    is_trusted = "--trust" in args or project_settings(workspace).get("is_trusted")
    project = read_settings(workspace / _PROJECT_SETTINGS) if is_trusted else {}
    for place, settings in {"`args`": given, _PROJECT_SETTINGS: project}.items():
        for key in only(settings, _CHOOSE_THE_RULES):
            yield f"with `{key}` in {place}, {_OTHER_RULES}. Take it out for the trial."
    is_off = given.get("features.hooks") == "false" or section(project, "features").get("hooks") is False
    if needs_hook and (is_off or "hooks" in values_of(args, "--disable")):
        yield f"Codex gets lesson files from a hook, and `args` or {_PROJECT_SETTINGS} turns hooks off. Turn them on."
    if needs_hook and _TRUST_HOOKS not in args:
        yield (
            "Codex gets lesson files from a hook, and it skips a hook in a new folder unless it is told to trust all "
            f'hooks there. If you trust those of this project, add "{_TRUST_HOOKS}" to `args`.'
        )


def project_settings(workspace: Path) -> Row:
    """Codex reads a project's `.codex` only if the user has trusted the folder or its git repository."""
    if not (workspace / ".codex").is_dir():
        return {}
    folders, projects = (workspace.resolve(), *workspace.resolve().parents), section(_personal_settings(), "projects")
    root = next((folder for folder in folders if (folder / ".git").exists()), folders[0])
    levels = (text_in(section(projects, str(folder)), "trust_level") for folder in (folders[0], root))
    return {"is_trusted": next(filter(None, levels), None) == "trusted"}


def differences(workspace: Path, args: Sequence[str]) -> list[str]:
    personal = _personal_settings()
    said = [
        "The runs use your Codex model and provider. They lack your personal instructions, skills, hooks and memory, "
        "and have no connectors, plugins or MCP servers."
    ]
    if personal.get("cli_auth_credentials_store") in ("keyring", "auto") and not (_folder() / _LOGIN).exists():
        said.append(
            "They lack your login, which is in the keyring. Set CODEX_API_KEY, or set "
            'cli_auth_credentials_store = "file" and log in again.'
        )
    if lost := sorted(only(personal, ("sandbox_*", "approval*", "permissions", "features", "project_doc_*"))):
        said.append(f"They lack {first_few(lost, 6)} from your config.toml.")
    if sys.platform == "darwin" and "danger-full-access" not in values_of(args, "--sandbox", "-s"):
        said.append(
            "On macOS, Codex's own sandbox cannot start inside the trial's. Put --sandbox danger-full-access in "
            "`args`, or keep Codex's with `sandbox = false`."
        )
    if any(_folder().glob("rules/*.rules")):
        said.append("They lack your personal rules on which commands are allowed or forbidden.")
    if project := project_settings(workspace):
        said.append(
            f"They have this project's {_PROJECT_SETTINGS}, and its hooks only with {_TRUST_HOOKS}."
            if project["is_trusted"] or "--trust" in args
            else "They lack this project's .codex settings and hooks, because you have not trusted its folder in Codex."
        )
    return said


def log_in(home: Path) -> Launch:
    folder, login = own_folder(home, ".codex"), _folder() / _LOGIN
    for name, settings in _kept_settings().items():
        write_settings(folder / name, settings | _NO_CONNECTORS)
    logins = link_to(Path.home() / ".aws", home, ".aws") if _uses_bedrock() else []
    hidden: list[Path] = []
    if is_renewable(login):  # Codex follows the link, and shares its lock with the user's own sessions.
        (real,) = link_to(login, home, f".codex/{_LOGIN}")
        logins, hidden = [*logins, real.parent], all_beside(real)
    elif login.exists():
        write_settings(folder / _LOGIN, read_settings(login))
    helpers = (part for provider in _providers() for part in section(provider, "auth").values())
    readable = [*installed_in(_folder(), PROGRAM), *helpers_in(_folder(), helpers, home)]
    variables = dict.fromkeys(("CODEX_HOME", "CODEX_SQLITE_HOME"), str(folder))
    return Launch([], "", variables, logins, hidden, readable)


def launch(
    copy: Path, home: Path, prompt: str, args: Sequence[str], hook: str | None, project: Row | None = None
) -> Launch:
    logged_in = log_in(home)
    if hook:
        write_settings(home / ".codex/hooks.json", hooks_for(codex, hook))
    trust = ["--trust"] if project and project["is_trusted"] and "--trust" not in args else []
    servers = _without_servers(copy) if "--trust" in (*trust, *args) else []
    words = [PROGRAM, "exec", "--json", *trust, *servers, *args]
    words = then_printing(words, home / ".codex/sessions", "*/rollout-*.jsonl", _OF_SESSIONS)
    return logged_in._replace(words=words, given=prompt)


def _without_servers(copy: Path) -> list[str]:
    """The arguments that turn off the project's MCP servers. Codex wants a command or an address even so."""
    listed, servers = section(read_settings(copy / _PROJECT_SETTINGS), "mcp_servers"), tomlkit.inline_table()
    servers.update({name: only(section(listed, name), ("command", "url")) | {"enabled": False} for name in listed})
    return ["--config", f"mcp_servers={servers.as_string()}"] if servers else []


def wrote(rows: Sequence[Row]) -> bool:
    return any(row.get("type") == "thread.started" for row in rows)


def read_ending(status: int | None, output: str, errors: str) -> Ending:
    stream, logs = stream_and_logs(output)
    items = [section(row, "item") for row in stream]
    answer = next((text_in(item, "text") for item in reversed(items) if item.get("type") == "agent_message"), "")
    totals_of_turns = [section(row, "usage") for row in stream if row.get("type") == "turn.completed"]
    replies = {text_in(one, "response_id"): section(one, "usage") for one in _payloads(logs, "token_usage_record")}
    usages = replies.values() or totals_of_turns
    # Cached and reasoning tokens are inside these two.
    amounts = totals(tokens=(one.get(key) for one in usages for key in ("input_tokens", "output_tokens")))
    model = next((text_in(turn, "model") for turn in _payloads(logs, "turn_context")), "")
    ending = Ending(answer, amounts, model or None, _commands(stream, logs))
    last = stream[-1] if stream else {}
    if status is None:
        return ending.stopped_by(text_in(last, "message"), True) if last.get("type") == "error" else ending
    if status or not totals_of_turns:
        return ending.stopped_by(last_line(" ".join(text_in(section(last, "error"), "message").split()), errors))
    return ending


def _payloads(rows: Sequence[Row], kind: str) -> list[Row]:
    """Of the session files' rows of this kind, the earliest first."""
    found = sorted((row for row in rows if row.get("type") == kind), key=lambda row: text_in(row, "timestamp"))
    return [section(row, "payload") for row in found]


def _commands(stream: Sequence[Row], logs: Sequence[Row]) -> list[str]:
    """The main agent's, from the stream, which a run that was stopped has too. Then the subagents'."""
    main = next((row.get("thread_id") for row in stream if row.get("type") == "thread.started"), None)
    items = (section(row, "item") for row in stream if section(row, "item").get("type") == "command_execution")
    commands = list({text_in(item, "id"): text_in(item, "command") for item in items}.values())
    for event in _payloads(logs, "event_msg"):
        if event.get("thread_id") != main and section(event, "item").get("type") == "CommandExecution":
            commands.append(shlex.join(as_texts(event["item"].get("command"))))
    return list(map(_unwrapped, commands))


def _unwrapped(command: str) -> str:
    """`ls` for `/bin/bash -lc ls`."""
    with suppress(ValueError):
        shell, flag, script = shlex.split(command)
        if PurePath(shell).name.endswith("sh") and flag in ("-lc", "-c"):
            return script
    return command
