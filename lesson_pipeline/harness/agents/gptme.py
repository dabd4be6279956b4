"""Internal. gptme, which runs the hook through a plugin.

gptme matches lessons as it always does. The plugin sends the message that it would have added, and adds the one that
comes back: without the withheld lessons, and with those that are always on or were lost in a compaction.
"""

import os
import re
import time
from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from lesson_pipeline.catalog.documents import section, without_comments
from lesson_pipeline.catalog.ids import name_of
from lesson_pipeline.harness.agents.events import (
    Options,
    alert_if_grader_fails,
    matching_time_limit,
    session_category,
)
from lesson_pipeline.harness.holdout.delivery import Clock, Context, decide, log_seen
from lesson_pipeline.harness.holdout.rendering import in_file_order
from lesson_pipeline.harness.holdout.session_log import Session, read_events, read_history
from lesson_pipeline.harness.holdout.unfinished import forget_running, note_running
from lesson_pipeline.harness.log_files import Row, amount_of, rows_of, text_in, time_of
from lesson_pipeline.harness.matching.index import GPTME, Index
from lesson_pipeline.harness.matching.index_cache import load_index
from lesson_pipeline.harness.matching.matcher import Match, always_on, match_lessons
from lesson_pipeline.harness.notices import alert
from lesson_pipeline.harness.places import Workspace, read_workspace, workspace_root
from lesson_pipeline.harness.transcripts.reader import Reader, Step, Transcript

if TYPE_CHECKING:
    from lesson_pipeline.harness.matching.self_loaded import Loaded, Search

NAME, TITLE = GPTME, "gptme"
EVENTS: Mapping[str, int] = {}
MATCH_OPTIONS: Sequence[str] = ()
LOCAL_SETTINGS, TEAM_SETTINGS = "gptme.local.toml", "gptme.toml"
AFTER_SETUP = ""
TRANSCRIPTS = "~/.local/share/gptme/logs"

HEADER = "# Relevant Lessons\n"
_SECTION_START = re.compile(r"\n## .*\n\n\*Path: (.+)\*\n")
_RECENT_MESSAGES = 10
_INSTRUCTION_FILES = ("AGENTS.md", "CLAUDE.md", "GEMINI.md", ".github/copilot-instructions.md", ".cursorrules")
_CONVERSATION = "conversation.jsonl"
TOKEN_KEYS = ("input_tokens", "cache_creation_tokens", "cache_read_tokens", "output_tokens")


def default_workspace() -> Path:
    return workspace_root(None)


def respond(payload: Row, root: Path, options: Options, clock: Clock = time.time) -> Row | None:
    """Flip and log. The answer's `message` is what gptme should add, and may be empty."""
    session_id, transcript = text_in(payload, "session_id"), text_in(payload, "transcript_path")
    if payload["hook_event_name"] == "GptmeEnd":
        _end(root, session_id, transcript)
        return None
    messages: list[Row] = payload["messages"]
    session = Session(session_id, session_category(), text_in(payload, "model") or None, GPTME, transcript)
    said = [message["content"] for message in messages[-_RECENT_MESSAGES:] if message["role"] != "system"]
    with matching_time_limit(root):
        index = load_index(root)
        found = match_lessons(index, "\n".join(said), session.category, float("inf"), GPTME)
    alert_if_grader_fails(index.workspace)
    context = _context(index, session, messages, clock)
    if not context.name:  # gptme sends no end after an API error or SIGTERM.
        note_running(root, session, payload.get("pid") or os.getppid())
    if not context.continues:
        log_seen(index, session, _tool_output(messages), (), clock)

    sections = [(index.lesson_at(path), text) for path, text in _sections(text_in(payload, "proposed"))]
    usable = {lesson.id for lesson in index.lessons if not lesson.harnesses or GPTME in lesson.harnesses}
    proposed = {lesson: text for lesson, text in sections if lesson in usable and lesson}
    triggers = {match.lesson: match.matched_by for match in found}
    # gptme proposes a lesson once a conversation, so after a compaction it is found here.
    flipped = read_history(index.workspace, session_id, clock()).first_arms(index.ids.resolve)
    left_out = {index.ids.resolve(name) for name in text_in(payload, "left_out").split(",") if name.strip()}
    matches = {match.lesson: match for match in found if match.lesson in flipped}
    matches |= {lesson: Match(lesson, triggers.get(lesson, [])) for lesson in proposed}
    matches |= {match.lesson: match for match in always_on(index, session.category, GPTME)}

    def choose(offered: Container[str]) -> list[Match]:
        fresh = (key for key in matches if key not in offered and left_out.isdisjoint((key, name_of(key))))
        return [matches[lesson]._replace(body=index.body_of(lesson)) for lesson in fresh]

    lessons = decide(index, session, context, choose, options.plan, clock).to_deliver
    # Lessons from elsewhere, such as the home folder, and those that only gptme can read are no part of the experiment.
    known = index.inactive.keys() | {lesson.id for lesson in index.lessons}
    texts = [text for lesson, text in sections if lesson not in known]
    texts += [_shown(proposed.get(match.lesson) or _section(index, match)) for match in in_file_order(index, lessons)]
    return {"message": HEADER + "".join(texts) if texts else ""}


def _end(root: Path, session_id: str, transcript: str) -> None:
    from lesson_pipeline.harness.transcripts.ending import end_session  # Other events need none of that.

    if end_session(root, NAME, session_id, transcript) and not read_events(read_workspace(root), session_id):
        # Version 0.2's plugin sends no step while gptme's own matching is off.
        alert("this session got no lessons; update the plugin with `lesson-hook setup --gptme --write`")
    forget_running(root, session_id, transcript)


def loads_by_itself(search: "Search") -> "Loaded":
    files = [folder / name for folder in search.folders() for name in _INSTRUCTION_FILES]
    for name in search.prompt_files:
        files.append(search.workspace.locate(name))
        with suppress(NotImplementedError, ValueError):  # Only a relative name can be a wildcard.
            files += search.workspace.root.glob(name)
    return search.read(files), []


def find_sessions(files: Sequence[Path], workspace: Workspace) -> list[Transcript]:
    conversations = [file for file in files if file.name == _CONVERSATION]
    logged_ids = _logged_ids(workspace) if conversations else {}
    return [Transcript(logged_ids.get(str(file), file.parent.name), file, NAME) for file in conversations]


def read(transcript: Transcript, workspace: Workspace) -> Reader:
    return _GptmeReader(transcript, workspace)


class _GptmeReader(Reader):
    """gptme marks neither a tool's failure nor a refusal."""

    scores_by_bm25 = False
    _cost = 0.0

    def rows(self) -> Iterator[Row]:
        path = _whole(self.transcript.path)
        if forked := self.logged_fork_time():  # The plugin first runs after the fork's first prompt.
            prompts = (time_of(row) or 0 for row in rows_of(path) if row.get("role") == "user")
            forked = max((time for time in prompts if time <= forked), default=forked)
        return (row for row in self.rows_in(path) if not forked or (time_of(row) or forked) >= forked)

    def count(self, row: Row) -> bool:
        if row.get("role") == "assistant":
            metadata = section(row, "metadata")
            usage = section(metadata, "usage") or metadata
            tokens = sum(amount_of(usage.get(key)) or 0 for key in TOKEN_KEYS)
            self.tokens_by_call[str(len(self.tokens_by_call))] = tokens
            self.first_model = self.first_model or text_in(metadata, "model") or None
            self._cost += amount_of(metadata.get("cost")) or 0
        return "role" in row

    def further_amounts(self) -> dict[str, float | None]:
        return {"cost_usd": self._cost or None}  # It logs 0 for a model whose price it does not know.

    def for_grader(self, row: Row) -> Row | None:
        return None if _is_lesson_message(row) else row

    def steps(self, row: Row) -> Iterator[Step]:
        if row.get("role") in ("user", "assistant"):
            yield Step("UserPromptSubmit", text_in(row, "content"))


def _whole(conversation: Path) -> Path:
    """Compacting a conversation by hand rewrites its file, and keeps every message in another."""
    lossless = conversation.with_name("lossless.jsonl")
    return lossless if lossless.is_file() else conversation


def _logged_ids(workspace: Workspace) -> dict[str, str]:
    """A session may have been logged under `GPTME_SESSION_ID`, which its conversation does not hold."""
    firsts = map(_first_row, workspace.locate(workspace.dropout_dir).glob("*.jsonl"))
    return {text_in(first, "transcript_path"): text_in(first, "session_id") for first in firsts}


def _forked_from(path: Path, workspace: Workspace) -> list[str]:
    """A fork is a copy, so its first prompt has the same time as its parent's."""
    if not (began := _first_row(_whole(path), role="user").get("timestamp")):
        return []
    others = (other for other in path.parent.parent.glob(f"*/{_CONVERSATION}") if other != path)
    parents = [other for other in others if _first_row(_whole(other), role="user").get("timestamp") == began]
    return [parent.session_id for parent in find_sessions(parents, workspace)]


def _first_row(path: Path, **wanted: str) -> Row:
    with suppress(OSError):
        return next((row for row in rows_of(path) if wanted.items() <= row.items()), {})
    return {}


def _is_lesson_message(message: Row) -> bool:
    return message.get("role") == "system" and text_in(message, "content").startswith(HEADER)


def _context(index: Index, session: Session, messages: list[Row], clock: Clock) -> Context:
    """gptme announces neither a compaction nor a fork, but both show in the conversation."""
    paths = (path for message in filter(_is_lesson_message, messages) for path, _ in _sections(message["content"]))
    holds = set(filter(None, map(index.lesson_at, paths)))
    history = read_history(index.workspace, session.session_id, clock())
    # Subagents that inherit `GPTME_SESSION_ID` are further conversations of one session.
    is_main = history.transcript() in (None, session.transcript_path)
    name = "" if is_main else Path(session.transcript_path or "").parent.name
    arms = history.first_arms(index.ids.resolve)
    delivered = {lesson for lesson in history.offered_in(name) if arms.get(lesson) and lesson in index.files}
    has_past = bool(holds) or any(message["role"] == "assistant" for message in messages)
    return Context(
        name=name,
        was_emptied=not delivered <= holds,
        continues="fork" if has_past and not history.events else None,
        holds=holds,
        parents=lambda workspace: _forked_from(Path(session.transcript_path or _CONVERSATION), workspace),
    )


def _tool_output(messages: list[Row]) -> str:
    """What has been added since the model last spoke."""
    start = max((place for place, message in enumerate(messages) if message["role"] == "assistant"), default=-1) + 1
    return "\n".join(message["content"] for message in messages[start:] if not _is_lesson_message(message))


def _sections(message: str) -> list[tuple[str, str]]:
    """The path and the whole text of each lesson in one of gptme's messages."""
    starts = list(_SECTION_START.finditer(message))
    if message and not starts:
        raise ValueError("this version of gptme writes its lessons in a form that is not known")
    ends = [start.start() for start in starts[1:]] + [len(message)]
    return [(start[1], message[start.start() : end]) for start, end in zip(starts, ends, strict=False)]


def _shown(text: str) -> str:
    return f"\n{without_comments(text)}\n" if "<!--" in text else text


def _section(index: Index, match: Match) -> str:
    return f"\n## {match.lesson}\n\n*Path: {index.files[match.lesson]}*\n\n{match.body or ''}\n"
