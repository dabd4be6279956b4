"""Internal. What Claude Code does without a hook event: it takes prompts back, and shows `@files` and `!commands`.

Each event reads the transcript from where the last one stopped. The client writes a prompt's row only after its hooks
have run, so a rewind shows one event late. Until then, a lesson that may have been lost is delivered again.
"""

import json
import mmap
import os
import re
from collections.abc import Iterator
from contextlib import suppress

from lesson_pipeline.catalog.documents import section
from lesson_pipeline.harness.events.hook_events import Event
from lesson_pipeline.harness.log_files import Row, parse_row, text_in, text_of
from lesson_pipeline.harness.places import claude_code_home
from lesson_pipeline.harness.session_log import History

_REWIND_COMMANDS = ("/rewind", "/checkpoint", "/undo")
_RECENT_INPUT_BYTES = 1 << 16


def catch_up(event: Event, history: History) -> Event:
    """The event with what the transcript adds to it. A transcript that cannot be read adds nothing."""
    with (
        suppress(OSError, ValueError),
        open(event.transcript or "", "rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
    ):
        event = _with_new_rows(event, data, history.read_to())
        if event.name == "UserPromptSubmit" and (earlier := history.prompts_with_lessons()):
            doubted = earlier if _follows_rewind(event.session_id) else _unanswered(data) | _repeated(data, event.text)
            event = event._replace(context=event.context._replace(doubted=doubted))
    return event


def _with_new_rows(event: Event, data: mmap.mmap, start: int) -> Event:
    end = data.rfind(b"\n") + 1
    shown, opened, undone, text = [], list(event.opened), set[str](), event.text
    for place, row in _inputs(data, start if start <= end else 0, end):
        if (attachment := section(row, "attachment")).get("type") == "file":
            opened.append(text_in(attachment, "filename"))
            shown.append(text_in(section(section(attachment, "content"), "file"), "content"))
        elif row.get("type") == "user" and not row.get("isSidechain"):
            said = text_of(section(row, "message").get("content"))
            if said.startswith("<bash-stdout>"):
                shown.append(re.sub("</?bash-std(?:out|err)>", "\n", said))
            skipped = _prompts_before(data, row, place)
            undone |= skipped
            if skipped and event.name == "PreToolUse" and row.get("promptId") == event.context.prompt_id:
                text += f"\n{said}"  # This prompt was matched before the rewind was known.
    context = event.context._replace(read_to=end, undone=sorted(undone))
    return event._replace(text=text, output="\n".join(shown), opened=opened, context=context)


def _inputs(data: mmap.mmap, start: int, end: int) -> Iterator[tuple[int, Row]]:
    """The rows that may come from the user, and where they start. The others are many, and are not parsed."""
    data.seek(start)
    while (place := data.tell()) < end:
        line = data.readline()
        is_possible = b'"filename"' in line or (b'"promptId"' in line and b'"tool_result"' not in line)
        if is_possible and (row := parse_row(line)):
            yield place, row


def _prompts_before(data: mmap.mmap, row: Row, place: int) -> set[str]:
    """The prompts between a row and its parent. They have left the conversation."""
    if (parent := row.get("parentUuid", "")) is None:
        start = 0
    elif parent and (found := _find_last(data, "uuid", parent, place)) >= 0:
        start = data.find(b"\n", found)
    else:
        return set()
    return _prompts_in(data, start, place) - {row.get("promptId")}


def _unanswered(data: mmap.mmap) -> set[str]:
    """Esc before the first token takes a prompt back."""
    last_reply = max(_find_last(data, "type", "assistant", len(data)), 0)
    latest = _prompts_in(data, last_reply, len(data))
    return {prompt for prompt in latest if _find_last(data, "promptId", prompt, last_reply) < 0}


def _repeated(data: mmap.mmap, prompt: str) -> set[str]:
    """A rewind puts its prompt back in the input box. These would be undone if this one is such a prompt."""
    if (found := _find_last(data, "content", prompt, len(data))) < 0:
        return set()
    start = data.rfind(b"\n", 0, found) + 1
    row = parse_row(data[start : data.find(b"\n", found)]) or {}
    is_attended = not text_in(row, "entrypoint").startswith("sdk")
    return _prompts_in(data, start, len(data)) if row.get("type") == "user" and is_attended else set()


def _follows_rewind(session_id: str) -> bool:
    """Whether the last thing typed in the session was `/rewind`. Only the client's input history shows that."""
    with suppress(OSError), (claude_code_home() / "history.jsonl").open("rb") as file:
        file.seek(max(0, os.fstat(file.fileno()).st_size - _RECENT_INPUT_BYTES))
        typed = (parse_row(line) or {} for line in reversed(file.readlines()) if session_id.encode() in line)
        return text_in(next(typed, {}), "display").strip() in _REWIND_COMMANDS
    return False


def _prompts_in(data: mmap.mmap, start: int, end: int) -> set[str]:
    return {found.decode() for found in re.compile(rb'"promptId": ?"([\w-]+)"').findall(data, start, end)}


def _find_last(data: mmap.mmap, key: str, value: object, end: int) -> int:
    """Where a key last has this value before `end`, as the client spells JSON, or -1."""
    return data.rfind(f'"{key}":{json.dumps(value, ensure_ascii=False)}'.encode(errors="replace"), 0, end)
