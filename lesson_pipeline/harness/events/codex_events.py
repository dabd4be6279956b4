"""Internal. Answering Codex, whose events have Claude Code's form."""

from contextlib import suppress
from pathlib import Path

from lesson_pipeline.catalog.documents import section
from lesson_pipeline.harness.agents.codex import (
    NAME,
    TEAM_SETTINGS,
    opening_of,
    parts_of,
    turns_in,
    without_file_contents,
)
from lesson_pipeline.harness.events import hook_events
from lesson_pipeline.harness.events.payload import MatchOptions
from lesson_pipeline.harness.holdout.rendering import UTF_8
from lesson_pipeline.harness.log_files import Row, parse_row, text_in, text_of
from lesson_pipeline.harness.session_log import History


def default_workspace() -> Path:
    """Codex runs a hook in the folder where it was started, and names no project."""
    here = Path.cwd()
    folders = (folder for folder in (here, *here.parents) if folder != Path.home())
    return next((one for one in folders if (one / TEAM_SETTINGS).exists() or (one / ".git").exists()), here)


def respond(payload: Row, root: Path, options: MatchOptions) -> Row | None:
    if not (event := hook_events.parse_event(payload)):
        return None
    path = Path(event.transcript or "")
    context = event.context._replace(parents=lambda _: [text_in(opening_of(path), "forked_from_id")])
    event = event._replace(
        text=without_file_contents(event.text) if event.name == "PreToolUse" else event.text,
        context=context if context.name else context._replace(prompt_id=text_in(payload, "turn_id")),
        harness=NAME,
        encoding=UTF_8,
    )
    has_gap = event.name in ("SessionStart", "UserPromptSubmit", "SessionEnd") and path.is_file()
    return hook_events.respond(event, root, options, catch_up=_catch_up if has_gap else None)


def _catch_up(event: hook_events.Event, history: History) -> hook_events.Event:
    """Codex sends no event for a `!command`, and does not say what a rewind has dropped."""
    path, context, shown = Path(event.transcript or ""), event.context, list[str]()
    with suppress(OSError), path.open("rb") as file:
        file.seek(0 if context.continues else history.read_to())
        rows = (parse_row(line) or {} for line in file if b"<user_shell_command>" in line)
        shown = [text_of(section(row, "payload").get("content")) for row in rows]
        context = context._replace(read_to=file.tell())
        if context.continues == "resume" and "_" in path.stem:
            prompts = {text_in(row, "prompt_id") for row in history.events} - {""}
            undone = prompts - turns_in(path, parts_of(path, event.session_id))
            # The always-on lessons are part of the first turn.
            context = context._replace(undone=sorted(undone), was_emptied=undone == prompts)
    return event._replace(output="\n".join(shown), context=context)
