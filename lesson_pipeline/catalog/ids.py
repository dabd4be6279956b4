"""One id for each lesson, however a log spells its path."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

ARCHIVE_FOLDERS = frozenset({"archive", "archived"})
SKILL_PREFIX = "skills/"
COMPARISON = "(all lessons)"
"""The one coin of `trial --against`: kept is today's lessons, withheld is the other set-up. No file has this id."""


class LessonIds:
    """Resolves spellings against the ids of the lesson files that exist."""

    def __init__(self, known: Iterable[str], folders: Iterable[str] = ()) -> None:
        self._known = frozenset(known)
        self._roots = {"lessons"} | {parts[-1] for folder in folders if (parts := _parts(folder))}
        self._namesakes: dict[bool | None, dict[str, list[str]]] = {}

    def resolve(self, spelling: str) -> str:
        """The id of the file that `spelling` means, else the id that such a file would have."""
        lesson = self.read(spelling)
        namesakes = [] if lesson in self._known else self.namesakes(lesson)
        return namesakes[0] if len(namesakes) == 1 else lesson

    def read(self, spelling: str) -> str:
        """The id that `spelling` spells, without supposing that its file has moved."""
        if spelling in self._known:
            return spelling
        readings = list(self._readings(spelling))
        return next((reading for reading in readings if reading in self._known), readings[0])

    def resolve_all(self, spellings: Iterable[str]) -> dict[str, str]:
        """Resolve each spelling. With no file to go by, `x` and `archived/x` join the only other lesson named `x`."""
        ids = {spelling: self.resolve(spelling) for spelling in spellings}
        placed = _by_name({lesson for lesson in ids.values() if not _is_unplaced(lesson)})
        for spelling, lesson in ids.items():
            homes = placed.get(name_of(lesson), [])
            if _is_unplaced(lesson) and len(homes) == 1 and not self.namesakes(lesson):
                ids[spelling] = homes[0]
        return ids

    def namesakes(self, lesson: str) -> list[str]:
        """The files that share the last part of `lesson`. A skill is never taken for a moved lesson, or the reverse."""
        is_skill = lesson.startswith(SKILL_PREFIX) if "/" in lesson else None
        if is_skill not in self._namesakes:
            of_kind = (other for other in self._known if is_skill in (None, other.startswith(SKILL_PREFIX)))
            self._namesakes[is_skill] = _by_name(of_kind)
        return self._namesakes[is_skill].get(name_of(lesson), [])

    def _readings(self, spelling: str) -> Iterator[str]:
        """The ids that a spelling could stand for, the likeliest first."""
        spelling = spelling.strip()
        if spelling.startswith("SKILL:"):
            yield SKILL_PREFIX + spelling.removeprefix("SKILL:").strip()
            return
        parts = _parts(spelling[:-3] if spelling.lower().endswith(".md") else spelling) or [spelling]
        if len(parts) > 1 and parts[-1] == "SKILL":
            yield SKILL_PREFIX + parts[-2]
            return
        starts = [index + 1 for index, part in enumerate(parts[:-1]) if part in self._roots]
        is_absolute = spelling.startswith(("/", "\\", "~")) or parts[0].endswith(":")
        if not starts and is_absolute:
            starts = [max(len(parts) - 2, 0)]
        for start in [*reversed(starts), 0]:
            yield "/".join(parts[start:])


def name_of(lesson: str) -> str:
    """The last part of an id."""
    return lesson.rpartition("/")[2]


def is_archived(lesson: str) -> bool:
    """Whether an id lies in an archive folder."""
    return not ARCHIVE_FOLDERS.isdisjoint(lesson.split("/")[:-1])


def _parts(path: str) -> list[str]:
    return [part for part in path.replace("\\", "/").split("/") if part not in ("", ".")]


def _is_unplaced(lesson: str) -> bool:
    return all(folder in ARCHIVE_FOLDERS for folder in lesson.split("/")[:-1])


def _by_name(lessons: Iterable[str]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for lesson in sorted(lessons):
        groups[name_of(lesson)].append(lesson)
    return dict(groups)
