"""What a lesson's file was like at some time, and what a run learns of that by looking at today's files."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from lesson_pipeline.catalog.files import LessonFile
from lesson_pipeline.catalog.versions import estimate_tokens, version_of
from lesson_pipeline.settings.lesson_catalog import Catalog

DELETED = "deleted"
"""The status of a lesson whose file was there and has gone."""


class FileState(NamedTuple):
    """A row of `file_history`, which describes the fields."""

    lesson: str
    source: str
    since: float
    unchanged_since: float
    first_seen: float
    last_seen: float
    commit: str | None = None
    folder: str | None = None
    version: str | None = None
    tokens: int | None = None
    title: str | None = None
    keywords: str | None = None
    status: str | None = None
    renamed_to: str | None = None
    promoted_to: str | None = None
    logged_until: float | None = None
    branch: str | None = None
    arrived_by: float | None = None

    @classmethod
    def at(cls, lesson: str, source: str, since: float, now: float) -> "FileState":
        """One that was made `now`, and says nothing yet."""
        return cls(lesson, source, since, since, now, now)

    def of(self, file: LessonFile, folder: str) -> "FileState":
        """With what could be read of a file."""
        seen = self._replace(folder=folder, title=file.title)
        if file.body or not file.problem:
            seen = seen._replace(version=version_of(file.body), tokens=estimate_tokens(file.body))
        if file.problem:
            return seen
        # These two follow from other files' names, and not from anything done to this one.
        status = "active" if file.status in ("template", "shadowed") else file.status
        return seen._replace(keywords="\n".join(sorted(file.keywords + file.patterns)), status=status)

    @property
    def known_until(self) -> float:
        """The last time of which this speaks: a run knows nothing of the sessions that it had not read."""
        return self.since if self.commit else min(self.last_seen, self.logged_until or self.last_seen)

    @property
    def state(self) -> tuple[str | None, ...]:
        """What an edit changes."""
        return self.version, self.keywords, self.status


def look_at_files(
    earlier: list[FileState], catalog: Catalog, graduated: Iterable[str], now: float, logged_until: float
) -> list[FileState]:
    """`earlier`, with those that still hold brought up to `now`, followed by what has changed."""
    rows, last_look = list(earlier), last_look_of(earlier)
    latest = {row.lesson: index for index, row in enumerate(rows) if row.source == "run" and not row.promoted_to}
    for file in catalog.files.values():
        since = _last_change(file.path, last_look, now)
        seen = FileState.at(file.lesson, "run", since or now, now).of(file, catalog.folder_of(file.path))
        index = latest.get(file.lesson)
        if index is not None and rows[index].state == seen.state:
            rows[index] = rows[index]._replace(
                folder=seen.folder,
                unchanged_since=since or rows[index].unchanged_since,
                last_seen=now,
                logged_until=logged_until,
            )
        else:
            rows.append(seen._replace(logged_until=logged_until))
    return [*rows, *_deletions(earlier, catalog, now), *_promotions(earlier, catalog, graduated, now)]


def texts_of(files: Iterable[LessonFile]) -> dict[str, str]:
    """By version."""
    return {version_of(file.body): file.body for file in files if file.body}


def last_look_of(file_history: Iterable[FileState]) -> float:
    """When a run last looked at the files, or 0."""
    return max((row.last_seen for row in file_history if row.source == "run"), default=0.0)


def _last_change(path: Path, last_look: float, now: float) -> float | None:
    """When the file last changed, if that was since the last look. Its text is at least that old.

    A copy or a move can keep an earlier modification time, but never the time of the inode's change.
    """
    times = []
    with suppress(OSError):
        for status in (os.stat(path), os.lstat(path)):
            times += [status.st_mtime, status.st_ctime]
    return max((time for time in times if last_look < time <= now), default=None)


def _deletions(earlier: list[FileState], catalog: Catalog, now: float) -> Iterator[FileState]:
    """A file is not deleted just because its whole folder is absent."""
    present = {file.lesson for file in catalog.files.values()}
    of_files = sorted((row for row in earlier if row.folder), key=lambda row: row.since)
    for lesson, row in {row.lesson: row for row in of_files}.items():
        if lesson not in present and row.status != DELETED and row.folder in catalog.places:
            yield FileState.at(lesson, "run", now, now)._replace(folder=row.folder, status=DELETED)


def _promotions(
    earlier: list[FileState], catalog: Catalog, graduated: Iterable[str], now: float
) -> Iterator[FileState]:
    known = {(row.lesson, row.promoted_to) for row in earlier}
    listed_at = _last_change(catalog.manifest, last_look_of(earlier), now) or now
    for to, lessons, since in (
        ("validated_core", catalog.policy.validated_core, listed_at),
        ("graduated", graduated, now),
    ):
        for lesson in lessons:
            if (lesson, to) not in known:
                yield FileState.at(lesson, "run", since, now)._replace(promoted_to=to)
