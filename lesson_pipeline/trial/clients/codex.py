"""Internal. Codex in a trial."""

import os
from collections.abc import Collection, Sequence
from pathlib import Path

from lesson_pipeline.catalog.documents import section
from lesson_pipeline.harness.agents import codex
from lesson_pipeline.harness.log_files import text_in
from lesson_pipeline.trial.clients.headless import (
    Ending,
    Launch,
    copy_settings,
    hooks_for,
    last_line,
    link_logins,
    rows_in,
    totals,
    write_json,
)

PROGRAM = "codex"
TELLS_COST = False
USUAL_ARGS = ["--sandbox", "workspace-write"]

_TRUST_HOOKS = "--dangerously-bypass-hook-trust"
# Which model to call and how to reach it. The rest may hold instructions, tools and permissions.
_KEPT_SETTINGS = (
    *("model", "model_provider", "model_providers", "model_reasoning_effort"),
    *("openai_base_url", "chatgpt_base_url", "analytics"),
)


def personal_places() -> list[Path]:
    return [_folder(), Path.home() / ".codex", Path.home() / ".agents"]


def login_variables() -> Collection[str]:
    return ("OPENAI_*", "CODEX_API_KEY")


def differences(workspace: Path, args: Sequence[str]) -> list[str]:
    return ["Your personal instructions, skills and memory are left out."]


def objection(args: Sequence[str], needs_hook: bool, workspace: Path) -> str | None:
    if needs_hook and _TRUST_HOOKS not in args:
        return (
            "Codex gets lesson files from a hook, and it skips a hook in a new folder unless it is told to trust all "
            f'hooks there. If you trust those of this project, add "{_TRUST_HOOKS}" to `args`.'
        )
    return None


def launch(copy: Path, home: Path, prompt: str, args: Sequence[str], hook: str | None) -> Launch:
    original = _folder()
    copy_settings(original / "config.toml", home / ".codex/config.toml", _KEPT_SETTINGS)
    logins = link_logins(original, home / ".codex", ["auth.json"])
    if hook:
        write_json(home / ".codex/hooks.json", hooks_for(codex, hook))
    return Launch([PROGRAM, "exec", "--json", *args], prompt, {"CODEX_HOME": str(home / ".codex")}, logins)


def _folder() -> Path:
    return Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex").absolute()


def read_ending(status: int | None, output: str, errors: str) -> Ending:
    rows = rows_in(output)
    items = [section(row, "item") for row in rows if row.get("type") == "item.completed"]
    answer = next((text_in(item, "text") for item in reversed(items) if item.get("type") == "agent_message"), "")
    usages = [section(row, "usage") for row in rows if row.get("type") == "turn.completed"]
    # Cached and reasoning tokens are inside these two.
    ending = Ending(
        answer, totals(tokens=(one.get(key) for one in usages for key in ("input_tokens", "output_tokens")))
    )
    last = rows[-1] if rows else {}
    if status is None:
        return ending._replace(outage=text_in(last, "message") if last.get("type") == "error" else None)
    if status or not usages:
        return ending.stopped_by(last_line(text_in(section(last, "error"), "message"), errors, output))
    return ending
