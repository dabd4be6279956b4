"""Notes on what happened to stored rows. Each is said once, so it waits in the store until a report has shown it."""

from collections.abc import Iterable

from lesson_pipeline.weekly.store.database import Database
from lesson_pipeline.weekly.tables.stored import PENDING_NOTES


def add_notes(store: Database, notes: Iterable[str]) -> None:
    """Add those that are not waiting already."""
    waiting = read_notes(store)
    store.append(PENDING_NOTES, PENDING_NOTES.from_tuples([(note,) for note in notes if note not in waiting]))


def read_notes(store: Database) -> list[str]:
    """The waiting notes, the oldest first."""
    return store.read(PENDING_NOTES, clause="ORDER BY rowid")["note"].to_list()


def clear_notes(store: Database) -> None:
    """They have been published."""
    store.execute(f"DELETE FROM {PENDING_NOTES.name}")
