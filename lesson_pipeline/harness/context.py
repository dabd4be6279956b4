"""Internal. The text that the model is shown, and how many lessons fit in it."""

from collections.abc import Iterable

from lesson_pipeline.harness.index import Lesson

# Above this, Claude Code shows the model only a short preview.
MAX_CHARACTERS = 10_000
_HEADER = "Lessons from this workspace that match the current task:"


def fit(lessons: Iterable[Lesson], max_lessons: int) -> list[Lesson]:
    """The first lessons that fit together. One that is passed over can still be taken at a later event."""
    chosen: list[Lesson] = []
    room = MAX_CHARACTERS - _length(_HEADER)
    for lesson in lessons:
        if len(chosen) < max_lessons and (length := _length(_section(lesson))) <= room:
            chosen.append(lesson)
            room -= length
    return chosen


def render(lessons: Iterable[Lesson]) -> str:
    return _HEADER + "".join(map(_section, lessons))


def _section(lesson: Lesson) -> str:
    section = f"\n\nSource: {lesson.path}\n\n{lesson.body}"
    room = MAX_CHARACTERS - _length(_HEADER)
    if _length(section) <= room:
        return section
    note = f"\n\n[Shortened. The whole lesson is in {lesson.path}]"
    return section.encode("utf-16-le")[: 2 * (room - _length(note))].decode("utf-16-le", errors="ignore") + note


def _length(text: str) -> int:
    """In UTF-16 code units, as JavaScript counts: an emoji is two."""
    return len(text.encode("utf-16-le")) // 2
