"""Which names are one lesson. A *name* is an id that a lesson has, or once had."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import polars as pl

from lesson_pipeline.catalog.ids import LessonIds, is_archived
from lesson_pipeline.settings.declarations import Lessons
from lesson_pipeline.settings.lesson_catalog import Catalog
from lesson_pipeline.weekly.ingest.file_history import DELETED, FileState

_HASH = re.compile(r"[0-9a-f]{7,}")  # Many lessons can have a version named `v1`.


@dataclass
class _Use:
    """From when to when a name was in use, its first and last text, and the first and last run that saw its file."""

    first: float
    last: float
    first_text: str | None = None
    last_text: str | None = None
    first_look: float = math.inf
    last_look: float = 0


class Names:
    """Leads from any spelling to the id that its lesson has today.

    A name without a file passes to the one that the settings give; else that git renamed it to; else that took over
    its text; else the only file with its last part, unless the two were there side by side.
    """

    def __init__(
        self,
        spellings: Iterable[str],
        days: pl.DataFrame,
        file_history: list[FileState],
        catalog: Catalog,
        declared: Lessons,
    ) -> None:
        present = {file.lesson for file in catalog.files.values()}
        of_files = sorted((row for row in file_history if row.folder), key=lambda row: row.since)
        self._appeared = {row.lesson: row.since for row in reversed(of_files)}
        folders = catalog.folders + catalog.absent_folders
        self.today, self._ever = LessonIds(present, folders), LessonIds(present | self._appeared.keys(), folders)
        self._overlap = declared.session_minutes * 60
        name = {spelling: self._ever.read(spelling) for spelling in spellings}
        self._uses = _uses(days.with_columns(pl.col("path").replace(name)), of_files)
        self._moved_at = {row.lesson: row.since for row in of_files if row.renamed_to}

        namesakes = self.today.resolve_all({*name.values(), *self._appeared})
        moves = {old: new for old, new in namesakes.items() if old not in self._appeared or self._follows(old, new)}
        moves |= dict(self._by_text(present))
        last_words = {row.lesson: row.renamed_to for row in of_files if row.source == "git"}
        moves |= {old: new for old, new in last_words.items() if new}
        moves |= {self._ever.read(old): self.today.resolve(new) for old, new in declared.renamed.items()}
        self._moves = {old: new for old, new in moves.items() if old != new and old not in present}
        self._ends: dict[str, str] = {}

    def resolve(self, spelling: str) -> str:
        """The id of today."""
        name, passed = self._ever.read(spelling), {}
        while name in self._moves and name not in self._ends and name not in passed:
            passed[name], name = True, self._moves[name]
        end = self._ends.get(name, name)
        self._ends |= dict.fromkeys(passed, end)
        return end

    def renames(self) -> Iterator[tuple[float, str, str]]:
        """When, from what and to what. Neither a move to the archive nor another way to spell a name is one."""
        for old, new in self._moves.items():
            is_spelling = "/" not in old and old not in self._appeared and self.today.namesakes(old) == [new]
            if is_archived(old) or is_archived(new) or is_spelling:
                continue
            if old in self._moved_at:
                yield self._moved_at[old], old, new
            elif self._follows(old, new):
                taken_up = min(self._appeared.get(new, self._uses[new].first), self._uses[new].first)
                yield max(taken_up, min(self._uses[old].last, self._uses[new].first)), old, new

    def _follows(self, old: str, new: str) -> bool:
        """Whether `new` came into use as `old` went out of it. A session that was under way may still log the old."""
        before, after = self._uses.get(old), self._uses.get(new)
        if not before or not after or before.last_look >= after.first_look:
            return False
        return before.first < after.first and before.last < min(after.last + 1, after.first + self._overlap)

    def _by_text(self, present: set[str]) -> Iterator[tuple[str, str]]:
        """Only where the names of one text follow each other: otherwise they are copies."""
        holders = defaultdict(list)
        for name, use in sorted(self._uses.items(), key=lambda item: (item[1].first, item[0])):
            for text in {use.first_text, use.last_text} - {None}:
                holders[text].append(name)
        for text, names in holders.items():
            steps = list(pairwise(names))
            if all(old not in present and self._follows(old, new) for old, new in steps):
                yield from (
                    (old, new) for old, new in steps if self._uses[old].last_text == text == self._uses[new].first_text
                )


def _uses(days: pl.DataFrame, file_history: list[FileState]) -> dict[str, _Use]:
    logged = days.group_by("path", "version").agg(pl.col("first").min(), pl.col("last").max())
    points = [(time, time, name, text or "", False) for name, text, *times in logged.rows() for time in times]
    for row in file_history:
        if row.status != DELETED:
            times = (row.since,) if row.commit else (row.first_seen, row.last_seen)
            points += [(time, row.known_until, row.lesson, row.version or "", not row.commit) for time in times]
    uses: dict[str, _Use] = {}
    for time, known_until, name, text, is_look in sorted(points):
        use = uses.setdefault(name, _Use(time, known_until))
        use.last = max(use.last, known_until)
        if is_look:
            use.first_look, use.last_look = min(use.first_look, time), time
        if _HASH.fullmatch(text):
            use.first_text, use.last_text = use.first_text or text, text
    return uses
