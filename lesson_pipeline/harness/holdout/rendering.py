"""Internal. The text that a hook's client shows the model, and how many lessons fit in it."""

from collections.abc import Iterable

from lesson_pipeline.catalog.documents import without_comments
from lesson_pipeline.harness.agents.hook_format import HEADER
from lesson_pipeline.harness.matching.index import Index
from lesson_pipeline.harness.matching.matcher import ALWAYS, Match

# Above this, Claude Code shows the model only a short preview, and Codex leaves out the middle.
MAX_CHARACTERS = 10_000
UTF_16, UTF_8 = "utf-16-le", "utf-8"
"""Claude Code counts as JavaScript does, so that an emoji is two characters. Codex counts bytes."""
ROOM = MAX_CHARACTERS - len(HEADER)


def fit(index: Index, matches: Iterable[Match], max_triggered: int, encoding: str = UTF_16) -> list[Match]:
    """The first matches that fit together, with their text. One that is passed over can be taken at a later event."""
    chosen, room = [], ROOM
    for match in matches:
        is_triggered = ALWAYS not in match.matched_by
        if (is_triggered and not max_triggered) or (body := index.body_of(match.lesson)) is None:
            continue
        if (length := min(room_for(_path_of(index, match), body, encoding), ROOM)) <= room:
            chosen.append(match._replace(body=body))
            room -= length
            max_triggered -= is_triggered
    return chosen


def render(index: Index, matches: Iterable[Match], encoding: str) -> str:
    texts = (_shortened(_path_of(index, match), match.body or "", encoding) for match in in_file_order(index, matches))
    return HEADER + "".join(texts)


def in_file_order(index: Index, matches: Iterable[Match]) -> list[Match]:
    """Imported sections come last, in the order that they had, since they may refer to each other."""
    return sorted(matches, key=lambda match: tuple(index.origins.get(match.lesson, ())))


def room_for(path: str, body: str, encoding: str = UTF_16) -> int:
    """How much of `ROOM` a lesson takes when it is whole."""
    return _length(_section(path, body), encoding)


def _path_of(index: Index, match: Match) -> str:
    return next(lesson.path for lesson in index.lessons if lesson.id == match.lesson)


def _section(path: str, body: str) -> str:
    return f"\n\nSource: {path}\n\n{without_comments(body)}"


def _shortened(path: str, body: str, encoding: str) -> str:
    section = _section(path, body)
    if _length(section, encoding) <= ROOM:
        return section
    note = f"\n\n[Shortened. The whole lesson is in {path}]"
    n_bytes = (ROOM - _length(note, encoding)) * len(" ".encode(encoding))
    return section.encode(encoding)[:n_bytes].decode(encoding, errors="ignore") + note


def _length(text: str, encoding: str) -> int:
    """In the encoding's code units."""
    return len(text.encode(encoding)) // len(" ".encode(encoding))
