"""Internal. The text that Claude Code shows the model, and how many lessons fit in it."""

from collections.abc import Iterable

from lesson_pipeline.harness.matching.index import Index
from lesson_pipeline.harness.matching.matcher import ALWAYS, Match

# Above this, Claude Code shows the model only a short preview.
MAX_CHARACTERS = 10_000
HEADER = "Lessons from this workspace that match the current task:"
ROOM = MAX_CHARACTERS - len(HEADER)


def fit(index: Index, matches: Iterable[Match], max_triggered: int) -> list[Match]:
    """The first matches that fit together, with their text. One that is passed over can be taken at a later event."""
    chosen, room = [], ROOM
    for match in matches:
        is_triggered = ALWAYS not in match.matched_by
        if (is_triggered and not max_triggered) or (body := index.body_of(match.lesson)) is None:
            continue
        if (length := min(room_for(_path_of(index, match), body), ROOM)) <= room:
            chosen.append(match._replace(body=body))
            room -= length
            max_triggered -= is_triggered
    return chosen


def render(index: Index, matches: Iterable[Match]) -> str:
    return HEADER + "".join(_shortened(_path_of(index, match), match.body or "") for match in matches)


def room_for(path: str, body: str) -> int:
    """How much of `ROOM` a lesson takes when it is whole."""
    return _length(_section(path, body))


def _path_of(index: Index, match: Match) -> str:
    return next(lesson.path for lesson in index.lessons if lesson.id == match.lesson)


def _section(path: str, body: str) -> str:
    return f"\n\nSource: {path}\n\n{body}"


def _shortened(path: str, body: str) -> str:
    section = _section(path, body)
    if _length(section) <= ROOM:
        return section
    note = f"\n\n[Shortened. The whole lesson is in {path}]"
    return section.encode("utf-16-le")[: 2 * (ROOM - _length(note))].decode("utf-16-le", errors="ignore") + note


def _length(text: str) -> int:
    """In UTF-16 code units, as JavaScript counts: an emoji is two."""
    return len(text.encode("utf-16-le")) // 2
