"""Internal. Answering gptme's plugin.

gptme matches lessons as it always does. The plugin sends the message that it would have added, and adds the one that
comes back: without the withheld lessons, and with those that are always on or were lost in a compaction.
"""

import os
import re
import time
from collections.abc import Container
from pathlib import Path

from lesson_pipeline.catalog.documents import without_comments
from lesson_pipeline.catalog.ids import name_of
from lesson_pipeline.harness.agents import GPTME
from lesson_pipeline.harness.agents.gptme import CONVERSATION, HEADER, NAME, forked_from, is_lesson_message
from lesson_pipeline.harness.events.payload import (
    MatchOptions,
    alert_of_faults,
    matching_time_limit,
)
from lesson_pipeline.harness.holdout.delivery import Clock, Context, decide, log_seen
from lesson_pipeline.harness.holdout.rendering import in_file_order
from lesson_pipeline.harness.log_files import Row, text_in
from lesson_pipeline.harness.matching.index import Index
from lesson_pipeline.harness.matching.index_cache import load_index
from lesson_pipeline.harness.matching.matcher import Match, always_on, match_lessons
from lesson_pipeline.harness.places import workspace_root
from lesson_pipeline.harness.session_log import Session, read_history, session_category
from lesson_pipeline.harness.transcripts.unfinished import forget_running, note_running

_SECTION_START = re.compile(r"\n## .*\n\n\*Path: (.+)\*\n")
_RECENT_MESSAGES = 10


def default_workspace() -> Path:
    return workspace_root(None)


def respond(payload: Row, root: Path, options: MatchOptions, clock: Clock = time.time) -> Row | None:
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
    alert_of_faults(index)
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

    end_session(root, NAME, session_id, transcript)
    forget_running(root, session_id, transcript)


def _context(index: Index, session: Session, messages: list[Row], clock: Clock) -> Context:
    """gptme announces neither a compaction nor a fork, but both show in the conversation."""
    paths = (path for message in filter(is_lesson_message, messages) for path, _ in _sections(message["content"]))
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
        parents=lambda workspace: forked_from(Path(session.transcript_path or CONVERSATION), workspace),
    )


def _tool_output(messages: list[Row]) -> str:
    """What has been added since the model last spoke."""
    start = max((place for place, message in enumerate(messages) if message["role"] == "assistant"), default=-1) + 1
    return "\n".join(message["content"] for message in messages[start:] if not is_lesson_message(message))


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
