"""All that is known of the lessons' past: what git and the runs have seen of their files, and what the logs say."""

from dataclasses import dataclass
from datetime import datetime

import polars as pl

from lesson_pipeline.settings.declarations import Lessons
from lesson_pipeline.settings.lesson_catalog import Catalog
from lesson_pipeline.weekly.ingest.file_history import FileState, last_look_of, look_at_files, texts_of
from lesson_pipeline.weekly.ingest.git_history import Repositories
from lesson_pipeline.weekly.store.database import Database
from lesson_pipeline.weekly.tables.stored import FILE_HISTORY, LESSON_TEXTS, LOG_TABLES, RAW_TRANSCRIPTS
from lesson_pipeline.weekly.weeks import DAY


@dataclass(frozen=True)
class SeenLessons:
    """The lessons' files, as of the look at `now`."""

    file_history: list[FileState]
    texts: dict[str, str]
    """By version."""
    now: float
    problems: list[str]


@dataclass(frozen=True)
class LoggedLessons:
    """The lessons in the logs. Times are in epoch seconds."""

    spellings: pl.DataFrame
    """Each `path` that any log uses for a lesson, with a `title` if one was logged."""
    days: pl.DataFrame
    """For each `path`, `version` and day: when it was `first` and `last` logged, and its `tokens`."""
    session_times: pl.Series
    """A time for each session id and day."""


def look_at_lessons(store: Database, catalog: Catalog, declared: Lessons, clock: datetime) -> SeenLessons:
    """Add today's files and any new commits to `file_history`.

    Commits are stored too, so that the history outlives a squash, a shallow clone or a machine without git. Each
    branch has its own rows, so that a run made on another one leaves no mark on this one's history.
    """
    stored = store.read(FILE_HISTORY, FileState._fields, "ORDER BY position")
    earlier = list(map(FileState._make, stored.iter_rows()))
    now = max(clock.timestamp(), last_look_of(earlier))
    repositories, texts = Repositories(catalog), dict(store.read(LESSON_TEXTS).iter_rows())
    branch = repositories.branch() or next((row.branch for row in reversed(earlier)), None)
    own = [row for row in earlier if row.branch in (None, branch)]
    others = [row for row in earlier if row.branch not in (None, branch)]
    in_git = repositories.look(own, now, wants_all_texts=not texts)
    logged_until = max(store.value(f"SELECT coalesce(max(ts), 0) FROM {table.name}") for table in LOG_TABLES)
    file_history = look_at_files(own + in_git.states, catalog, declared.graduated, now, logged_until)
    file_history[len(own) :] = [row._replace(branch=branch) for row in file_history[len(own) :]]
    found = in_git.texts | texts_of(catalog.files.values())
    if file_history != own or not found.keys() <= texts.keys():
        rows = [(position, *row) for position, row in enumerate(others + file_history)]
        with store.transaction():
            store.execute("DELETE FROM file_history")
            store.append(FILE_HISTORY, FILE_HISTORY.from_tuples(rows))
            store.append(
                LESSON_TEXTS, LESSON_TEXTS.from_tuples([each for each in found.items() if each[0] not in texts])
            )
    # What was never committed belongs to no branch.
    committed = {(row.lesson, row.state) for row in others + file_history if row.commit}
    loose = [row for row in others if row.version and not row.commit and (row.lesson, row.state) not in committed]
    return SeenLessons(loose + file_history, texts | found, now, in_git.problems)


def read_logged_lessons(store: Database, *, transcripts: bool) -> LoggedLessons:
    """Stored transcripts count only while they are switched on."""
    spellings, days, sessions = [], [], []
    for rows, (entries, *_) in LOG_TABLES.items():
        if transcripts or rows != RAW_TRANSCRIPTS:
            title, version, tokens = (
                name if name in entries.columns else f"NULL::{kind}"
                for name, kind in (("title", "VARCHAR"), ("version", "VARCHAR"), ("tokens", "BIGINT"))
            )
            spellings.append(f"SELECT DISTINCT path, {title} AS title FROM {entries.name}")
            days.append(
                f"""SELECT path, {version} AS version, min(ts) AS first, max(ts) AS last, max({tokens}) AS tokens
                FROM {entries.name} JOIN {rows.name} USING (row_id)
                WHERE ts IS NOT NULL GROUP BY 1, 2, floor(ts / {DAY})"""
            )
            sessions.append(f"SELECT session_id, ts FROM {rows.name} SEMI JOIN {entries.name} USING (row_id)")
    union = " UNION ALL ".join
    return LoggedLessons(
        store.frame(f"SELECT path, max(title) AS title FROM ({union(spellings)}) GROUP BY path ORDER BY path"),
        store.frame(union(days)),
        store.frame(f"SELECT min(ts) FROM ({union(sessions)}) GROUP BY session_id, floor(ts / {DAY})").to_series(),
    )
