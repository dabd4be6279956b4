"""Internal. Claude Code in a trial."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from lesson_pipeline.catalog.documents import as_texts, section
from lesson_pipeline.catalog.instructions import SUBFOLDER_NOTICE
from lesson_pipeline.core.wording import counted, first_few
from lesson_pipeline.harness.agents import claude_code
from lesson_pipeline.harness.agents.claude_code.transcript import TOKEN_KEYS
from lesson_pipeline.harness.log_files import Row, blocks_of, parse_row, text_in
from lesson_pipeline.trial.clients import claude_code_login as login
from lesson_pipeline.trial.clients.headless import (
    FULL_CONTEXT,
    TURN_LIMIT,
    Ending,
    Launch,
    flag_objection,
    hooks_for,
    is_on,
    last_line,
    rows_in,
    totals,
    values_of,
)
from lesson_pipeline.trial.clients.user_settings import read_settings, write_settings

PROGRAM = login.PROGRAM
TELLS_COST = True
USUAL_ARGS = ["--model", "sonnet", "--max-turns", "30", "--allowedTools", "Edit,Write,Bash(pytest *)"]
personal_places, login_variables, log_in = login.personal_places, login.login_variables, login.log_in

_SHARED, _LOCAL = ".claude/settings.json", ".claude/settings.local.json"
_UNATTENDED = ("-p", "--output-format", "stream-json", "--verbose", "--permission-prompts", "none")
# The `user` settings are those that we write in the run's home.
_APART = ("--setting-sources", "user,project", "--strict-mcp-config", "--no-session-persistence")
_NO_RULES = "Claude Code does not load the project's rules, so the runs would not differ"
_OTHER_RULES = "Claude Code would load other rules than those that the trial varies"
_REASON_BY_FLAG = {
    **dict.fromkeys(("--bare", "--safe-mode", "--restricted"), _NO_RULES),
    "--setting-sources": _OTHER_RULES,
    **dict.fromkeys(("--worktree", "-w", "--cloud", "--bg", "--background"), "the work is not done in the run's copy"),
}
_REASON_BY_VARIABLE = {
    **dict.fromkeys(("CLAUDE_CODE_SIMPLE", "CLAUDE_CODE_SAFE_MODE", "CLAUDE_CODE_DISABLE_CLAUDE_MDS"), _NO_RULES),
    "CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD": _OTHER_RULES,
}
_FAILURE_BY_REASON = {
    "error_max_turns": TURN_LIMIT,
    "error_max_budget_usd": "reached its limit on cost",
    "error_max_structured_output_retries": "did not answer in the form that was asked for",
    "prompt_too_long": FULL_CONTEXT,
    "blocking_limit": FULL_CONTEXT,
    "rapid_refill_breaker": "filled its context window again after each compaction",
    "malformed_tool_use_exhausted": "kept making invalid tool calls",
}
_SHELL_TOOLS = ("Bash", "PowerShell", "Monitor")
_TOO_MANY_REQUESTS = 429
_RESULT_TOKEN_KEYS = ("inputTokens", "cacheCreationInputTokens", "cacheReadInputTokens", "outputTokens")


def objection(args: Sequence[str], needs_hook: bool, workspace: Path) -> str | None:
    return flag_objection(args, _REASON_BY_FLAG) or next(_objections(args, needs_hook, workspace), None)


def _objections(args: Sequence[str], needs_hook: bool, workspace: Path) -> Iterator[str]:
    sources = {"the environment": {"env": dict(os.environ)}, _SHARED: read_settings(workspace / _SHARED)}
    for given in values_of(args, "--settings"):
        sources["--settings"] = (parse_row(given.encode()) or {}) if "{" in given else read_settings(workspace / given)
    has_skills = any(workspace.glob(".claude/skills/*/SKILL.md"))
    keys = [*["skillOverrides"] * has_skills, *["disableAllHooks"] * needs_hook]
    for place, settings in sources.items():
        for name, reason in _REASON_BY_VARIABLE.items():
            if is_on(section(settings, "env").get(name)):
                yield f"with {name} set in {place}, {reason}. Unset it."
        # `lesson-hook setup --team` excludes a notice of its own, which is no rule.
        excludes_rules = any(not one.endswith(SUBFOLDER_NOTICE) for one in as_texts(settings.get("claudeMdExcludes")))
        for key in (*["claudeMdExcludes"] * excludes_rules, *filter(settings.get, keys)):
            yield f"with `{key}` in {place}, {_OTHER_RULES}. Take it out for the trial."
    tools, denied = values_of(args, "--tools"), values_of(args, "--disallowedTools", "--disallowed-tools")
    lacks_tool = (tools and not _names("Skill|default", tools)) or _names("Skill", denied)
    if has_skills and (lacks_tool or "--disable-slash-commands" in args):
        yield "these `args` take away the Skill tool, so no run would get the project's skills. Allow that tool."


def _names(pattern: str, tool_lists: Sequence[str]) -> bool:
    return any(re.fullmatch(pattern, tool) for tools in tool_lists for tool in re.split(r"[,\s]+", tools))


def project_settings(workspace: Path) -> Row:
    """Claude Code allows what a project's settings allow only in a folder that the user has trusted."""
    shared, local = (section(read_settings(workspace / name), "permissions") for name in (_SHARED, _LOCAL))
    personal = section(login.personal_settings(), "permissions")
    sources = {"allow": (shared, local) if _is_trusted(workspace) else ()}
    sources |= dict.fromkeys(("ask", "deny"), (local, personal))
    rules = {key: sorted({rule for one in found for rule in as_texts(one.get(key))}) for key, found in sources.items()}
    return {key: listed for key, listed in rules.items() if listed}


def _is_trusted(workspace: Path) -> bool:
    """Trust reaches down from a folder, but not into a git repository below it."""
    projects = section(login.personal_state(), "projects")
    for folder in (workspace.resolve(), *workspace.resolve().parents):
        if section(projects, str(folder)).get("hasTrustDialogAccepted"):
            return True
        if (folder / ".git").exists():
            break
    return False


def differences(workspace: Path, args: Sequence[str]) -> list[str]:
    shared, local = (read_settings(workspace / name) for name in (_SHARED, _LOCAL))
    personal, rules = login.personal_settings(), project_settings(workspace)
    kept = login.login_settings(personal)
    names = [*(key for key in kept if key != "env"), *section(kept, "env")]
    said = [
        f"The runs use your Claude Code login{f', with {first_few(names, 6)} from your settings' if names else ''}. "
        "They lack your personal instructions, skills, plugins, hooks and memory."
    ]
    if "allow" in rules:
        said.append(f"You trust this folder, so they have its {counted(len(rules['allow']), 'allow rule')}.")
    elif any(section(one, "permissions").get("allow") for one in (shared, local)):
        said.append("They lack this project's allow rules, because you have not trusted its folder in Claude Code.")
    if section(personal, "permissions").keys() & {"allow", "defaultMode"}:
        said.append("They lack your personal allow rules and permission mode. Put what the tasks need in `args`.")
    if lost := sorted(local.keys() - {"permissions", "$schema"}):
        said.append(f"They lack {first_few(lost, 6)} from {_LOCAL}.")
    if not values_of(args, "--mcp-config"):
        said.append("They have no connectors or MCP servers. --mcp-config in `args` adds servers.")
    return said


def launch(
    copy: Path, home: Path, prompt: str, args: Sequence[str], hook: str | None, project: Row | None = None
) -> Launch:
    logged_in, settings = log_in(home), home / ".claude/settings.json"
    hooks = hooks_for(claude_code, hook) if hook else {}
    write_settings(settings, read_settings(settings) | hooks | {"permissions": project or {}})
    variables = logged_in.variables | {"CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1", "DISABLE_AUTOUPDATER": "1"}
    return logged_in._replace(words=[PROGRAM, *_UNATTENDED, *_APART, *args], given=prompt, variables=variables)


def wrote(rows: Sequence[Row]) -> bool:
    return any(row.get("subtype") == "init" and "claude_code_version" in row for row in rows)


def read_ending(status: int | None, output: str, errors: str) -> Ending:
    rows = rows_in(output)
    model = next((text_in(row, "model") for row in rows if row.get("subtype") == "init"), None)
    result = next((row for row in reversed(rows) if row.get("type") == "result"), {})
    answer = text_in(result, "result")
    ending = Ending(answer, _amounts(rows, result), model or None, _commands(rows), warning=_about_denials(result))
    if status is None:
        if not rows or rows[-1].get("subtype") != "api_retry":
            return ending
        said = f"it was still waiting for the API when its time ran out ({text_in(rows[-1], 'error')})"
        is_limit = rows[-1].get("error_status") == _TOO_MANY_REQUESTS
        return ending._replace(usage_limit=said) if is_limit else ending._replace(outage=said)
    for key in ("subtype", "terminal_reason"):
        if failure := _FAILURE_BY_REASON.get(text_in(result, key)):
            return ending._replace(failure=failure)
    if result.get("api_error_status") == _TOO_MANY_REQUESTS:
        return ending._replace(usage_limit=last_line(answer))
    if status or not result or result.get("is_error"):  # After an API error, the subtype is still `success`.
        said = last_line(" ".join(answer.split()), " ".join(as_texts(result.get("errors"))), errors)
        return ending.stopped_by(said, is_from_service=result.get("terminal_reason") == "api_error")
    return ending


def _commands(rows: Sequence[Row]) -> list[str]:
    """Subagents' replies are in the same stream."""
    replies = (section(row, "message") for row in rows if row.get("type") == "assistant")
    calls = (block for reply in replies for block in blocks_of(reply.get("content")))
    commands = (text_in(section(call, "input"), "command") for call in calls if call.get("name") in _SHELL_TOOLS)
    return list(filter(None, commands))


def _amounts(rows: Sequence[Row], result: Row) -> dict[str, float]:
    """The result's `usage` leaves subagents out. A run that was stopped has no result, only its replies so far."""
    if by_model := section(result, "modelUsage"):
        tokens = (section(by_model, model).get(key) for model in by_model for key in _RESULT_TOKEN_KEYS)
    else:
        replies = (section(row, "message") for row in rows if row.get("type") == "assistant")
        usages = {text_in(reply, "id"): section(reply, "usage") for reply in replies}
        tokens = (usage.get(key) for usage in usages.values() for key in TOKEN_KEYS)
    is_guess = any(section(by_model, model).get("costBasis") == "unknown" for model in by_model)
    return totals(tokens=tokens, cost_usd=[] if is_guess else [result.get("total_cost_usd")])


def _about_denials(result: Row) -> str | None:
    tools = sorted({text_in(denial, "tool_name") for denial in result.get("permission_denials") or ()})
    if not tools:
        return None
    return f"Claude Code was denied {', '.join(tools)}. If the tasks need that, add --allowedTools to `args`"
