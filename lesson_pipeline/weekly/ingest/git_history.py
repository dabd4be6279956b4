"""What the lessons' files and the policy manifest were like at each commit."""

import os
import shutil
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from lesson_pipeline.catalog.documents import DocumentError, as_document, as_texts
from lesson_pipeline.catalog.files import SKIPPED_FOLDERS, LessonFile, is_lesson_file, lesson_id, parse_lesson
from lesson_pipeline.catalog.ids import is_archived
from lesson_pipeline.catalog.yaml_text import load_mapping
from lesson_pipeline.core.git import GitError
from lesson_pipeline.settings.lesson_catalog import Catalog
from lesson_pipeline.weekly.ingest.commits import (
    CHECKED_OUT,
    COMMITTED,
    Change,
    branch_of,
    find_repository,
    is_shallow,
    read_blobs,
    read_changes,
)
from lesson_pipeline.weekly.ingest.file_history import DELETED, FileState, last_look_of, texts_of


class GitLook(NamedTuple):
    """What git adds to the earlier states of the files."""

    states: list[FileState]
    texts: dict[str, str]
    """By version."""
    problems: list[str]
    """What kept it from showing more."""


class _Place(NamedTuple):
    """Where a file stands among the lessons. Of two files with one id, that of the lower rank is the lesson."""

    rank: int
    folder: str
    lesson: str


class _Event(NamedTuple):
    """A commit after which a lesson is another blob, or none."""

    change: Change
    place: _Place
    blob: str | None
    renamed_to: str | None


class _Places:
    """The lesson folders as git sees them, which is without links."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._roots = {folder: Path(os.path.realpath(path)) for folder, path in catalog.places.items()}
        self.today: dict[Path, _Place] = {}
        ranks, real_parent = list(self._roots), cache(os.path.realpath)
        for file in catalog.files.values():
            path, folder = file.path, catalog.folder_of(file.path)
            real = Path(os.path.realpath(path)) if path.is_symlink() else Path(real_parent(path.parent), path.name)
            self.today[real] = _Place(ranks.index(folder), folder, file.lesson)

    def by_repository(self) -> dict[Path, set[Path]]:
        """The folders to ask each repository about. Links and submodules can lead into several."""
        folders: dict[Path, set[Path]] = defaultdict(set)
        for folder in sorted({*self._roots.values(), *(path.parent for path in self.today)}):
            if (top := find_repository(folder)) and folders[top].isdisjoint(folder.parents):
                folders[top].add(folder)
        return folders

    def of(self, path: Path) -> _Place | None:
        """The lesson that a file at `path` would be."""
        if path in self.today:
            return self.today[path]
        if not is_lesson_file(path.name):
            return None
        for rank, (folder, root) in enumerate(self._roots.items()):
            counts = path.name == "SKILL.md" or folder not in self._catalog.skill_folders
            if counts and path.is_relative_to(root) and SKIPPED_FOLDERS.isdisjoint(path.relative_to(root).parts):
                return _Place(rank, folder, lesson_id(path, root))
        return None


class Repositories:
    """The git repositories that hold the lessons or the manifest, if git is installed."""

    def __init__(self, catalog: Catalog) -> None:
        self._watched: dict[Path, set[Path]] = {}
        if catalog.places and shutil.which("git"):
            self._places, self._manifest = _Places(catalog), Path(os.path.realpath(catalog.manifest))
            self._watched = self._places.by_repository()
            if top := find_repository(self._manifest.parent):
                self._watched[top].add(self._manifest)

    def branch(self) -> str | None:
        """What is checked out in them. If git fails, `look` says why."""
        with suppress(GitError):
            return " ".join(sorted(set(map(branch_of, self._watched)))) or None
        return None

    def look(self, earlier: list[FileState], now: float, *, wants_all_texts: bool) -> GitLook:
        """What is not among the `earlier` states."""
        if not self._watched:
            return GitLook([], {}, [])
        known = {_key(row.source, row.commit, row.lesson, row.since) for row in earlier}
        last_look = last_look_of(earlier)
        commits = {row.commit for row in earlier if row.commit and row.source == COMMITTED}
        listed = {row.lesson: row.since for row in earlier if row.promoted_to and row.commit}
        last_listing = max(listed.values(), default=0.0)

        def is_new(event: _Event) -> bool:
            return _key(event.change.source, event.change.commit, event.place.lesson, event.change.time) not in known

        changes: dict[Path, list[Change]] = {}
        problems = []
        try:
            for top, paths in self._watched.items():
                changes[top] = read_changes(top, paths, commits, last_look, now)
                if not last_look and changes[top] and is_shallow(top):
                    problems.append(
                        f"{top} is a shallow clone, so earlier edits are unknown, and earlier sessions that log no "
                        "`version` count for no text. Run once after `git fetch --unshallow`."
                    )
            in_order = sorted(chain.from_iterable(changes.values()), key=lambda change: change.time)
            committed = [change for change in in_order if change.source == COMMITTED]
            events = [*_events(committed, self._places), *_events_aside(in_order, self._places)]
            events = [event for event in events if wants_all_texts or is_new(event)]
            listings = [change for change in committed if change.path == self._manifest and change.time >= last_listing]
            wanted = {event.blob for event in events} | {change.blob for change in listings}
            blobs: dict[str | None, bytes] = {}
            for top, found in changes.items():
                blobs.update(
                    read_blobs(top, {change.blob for change in found if change.blob and change.blob in wanted})
                )
        except GitError as error:
            problem = (
                f"Git could not read the history in {top}: {error.cause.rstrip('.')}. Until it can, edits are only "
                "known from the logs and from what runs see of the files."
            )
            return GitLook([], {}, [problem])
        distinct = {(event.place.lesson, event.blob): event for event in events}
        files = {key: _file(event, blobs) for key, event in distinct.items()}
        states = [_state(event, files[event.place.lesson, event.blob], now) for event in filter(is_new, events)]
        return GitLook(
            [*states, *_promotions(listings, blobs, set(listed), now)],
            texts_of(filter(None, files.values())),
            problems,
        )


def _key(source: str, commit: str | None, lesson: str, time: float) -> tuple[object, ...]:
    """A commit reaches the branch once, but may be checked out many times."""
    return source, commit, lesson, time if source == CHECKED_OUT else None


def _events(changes: list[Change], places: _Places) -> Iterator[_Event]:
    files: dict[str, dict[_Place, str]] = defaultdict(dict)
    for change in changes:
        new, old = places.of(change.path), places.of(change.old_path) if change.old_path else None
        touched = [(place, blob) for place, blob in ((new, change.blob), (old, None)) if place]
        before = {place.lesson: min(files[place.lesson].items(), default=None) for place, _ in touched}
        for place, blob in touched:
            if blob:
                files[place.lesson][place] = blob
            else:
                files[place.lesson].pop(place, None)
        for lesson, was in before.items():
            if (winner := min(files[lesson].items(), default=None)) and winner != was:
                yield _Event(change, *winner, None)
            elif was and not winner:
                yield _Event(change, was[0], None, new.lesson if new and new.lesson != lesson else None)


def _events_aside(changes: list[Change], places: _Places) -> Iterable[_Event]:
    """Other texts that today's files had or may have had: of those in one second, the last."""
    found = {
        (change.source, place, change.time): _Event(change, place, change.blob, None)
        for change in changes
        if change.source != COMMITTED and change.blob and (place := places.today.get(change.path))
    }
    return found.values()


def _file(event: _Event, blobs: dict[str | None, bytes]) -> LessonFile | None:
    with suppress(KeyError, DocumentError):
        file = parse_lesson(event.place.lesson, event.change.path, as_document(blobs[event.blob]))
        return replace(file, status="archived") if is_archived(event.place.lesson) else file
    return None


def _state(event: _Event, file: LessonFile | None, now: float) -> FileState:
    change, place = event.change, event.place
    seen = FileState.at(place.lesson, change.source, change.time, now)._replace(
        commit=change.commit, folder=place.folder, arrived_by=change.arrived_by
    )
    if event.blob is None:
        return seen._replace(status=DELETED, renamed_to=event.renamed_to)
    seen = seen.of(file, place.folder) if file else seen
    return seen if change.source == COMMITTED else seen._replace(folder=None)  # It shows no file's coming or going.


def _promotions(
    listings: list[Change], blobs: dict[str | None, bytes], listed: set[str], now: float
) -> Iterator[FileState]:
    for change in listings:
        with suppress(KeyError, DocumentError):
            for lesson in as_texts(load_mapping(as_document(blobs[change.blob])).get("validated_core")):
                if lesson not in listed:
                    listed.add(lesson)
                    seen = FileState.at(lesson, COMMITTED, change.time, now)
                    yield seen._replace(commit=change.commit, promoted_to="validated_core")
