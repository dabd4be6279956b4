"""Internal. Claude Code in a trial."""

import os
from collections.abc import Collection, Sequence
from pathlib import Path

from lesson_pipeline.catalog.documents import section
from lesson_pipeline.harness.agents import claude_code
from lesson_pipeline.harness.agents.claude_code.transcript import TOKEN_KEYS
from lesson_pipeline.harness.log_files import Row, text_in
from lesson_pipeline.trial.clients.headless import (
    Ending,
    Launch,
    hooks_for,
    last_line,
    link_logins,
    rows_in,
    totals,
    write_json,
)

PROGRAM = "claude"
TELLS_COST = True
USUAL_ARGS = ["--model", "sonnet", "--max-turns", "30", "--allowedTools", "Edit,Write,Bash(pytest *)"]

_UNATTENDED = ("-p", "--output-format", "stream-json", "--verbose", "--permission-prompts", "none")
_APART = ("--strict-mcp-config", "--no-session-persistence")
_LIMITS = {"error_max_turns": "reached its turn limit", "error_max_budget_usd": "reached its limit on cost"}
_RESULT_TOKEN_KEYS = ("inputTokens", "cacheCreationInputTokens", "cacheReadInputTokens", "outputTokens")


def personal_places() -> list[Path]:
    return [_folder(), Path.home() / ".claude", Path.home() / ".claude.json"]


def login_variables() -> Collection[str]:
    return ("ANTHROPIC_*", "CLAUDE_CODE_OAUTH_TOKEN")


def differences(workspace: Path, args: Sequence[str]) -> list[str]:
    return ["Your personal instructions, skills and memory are left out."]


def objection(args: Sequence[str], needs_hook: bool, workspace: Path) -> str | None:
    if "--bare" in args:
        return "with --bare, Claude Code loads neither CLAUDE.md nor hooks, so no run would get a lesson."
    return None


def launch(copy: Path, home: Path, prompt: str, args: Sequence[str], hook: str | None) -> Launch:
    if hook:
        write_json(home / ".claude/settings.json", hooks_for(claude_code, hook))
    logins = link_logins(_folder(), home / ".claude", [".credentials.json"])
    variables = {"CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1", "CLAUDE_CONFIG_DIR": str(home / ".claude")}
    return Launch([PROGRAM, *_UNATTENDED, *_APART, *args], prompt, variables, logins)


def _folder() -> Path:
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude").absolute()


def read_ending(status: int | None, output: str, errors: str) -> Ending:
    rows = rows_in(output)
    model = next((text_in(row, "model") for row in rows if row.get("subtype") == "init"), None)
    result = next((row for row in reversed(rows) if row.get("type") == "result"), {})
    ending = Ending(text_in(result, "result"), _amounts(rows, result), model, warning=_about_denials(result))
    if status is None:
        is_retrying = bool(rows) and rows[-1].get("subtype") == "api_retry"
        return ending._replace(outage="it was still waiting for the API when its time ran out" if is_retrying else None)
    if limit := _LIMITS.get(text_in(result, "subtype")):
        return ending._replace(failure=limit)
    if status or not result or result.get("is_error"):  # After an API error, the subtype is still `success`.
        return ending.stopped_by(last_line(ending.answer, errors, output))
    return ending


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
