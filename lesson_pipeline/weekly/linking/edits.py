"""What was done to one lesson, and when."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from lesson_pipeline.weekly.ingest.commits import COMMITTED
from lesson_pipeline.weekly.ingest.file_history import FileState
from lesson_pipeline.weekly.linking.timeline import Calendar, Stretch, changes_in, find_stretches


class Edit(NamedTuple):
    """A row of `lesson_edits`, without its lesson."""

    at: float
    kind: str
    before: str | None
    after: str
    commit: str | None = None


def find_edits(
    texts: list[Stretch],
    file_history: Sequence[FileState],
    promotions: Sequence[FileState],
    calendar: Calendar,
    *,
    graduated: bool,
) -> Iterator[Edit]:
    """All but renames. Taking a lesson out of use is a promotion if it has `graduated` to an always-loaded file."""
    keywords = find_stretches(file_history, lambda row: row.keywords, calendar)
    for kind, stretches, commits in (
        ("rewrite", texts, {row.version: row.commit for row in file_history if row.source == COMMITTED}),
        ("keywords", keywords, {row.keywords: row.commit for row in file_history if row.source == COMMITTED}),
    ):
        for old, new in changes_in(stretches):
            yield Edit(new.since, kind, old.value, new.value, commits.get(old.value))

    # What already held at the first look at a lesson was not seen to change.
    first_look = min(map(_moment, file_history), default=calendar.now)
    promoted = {row.promoted_to: row for row in sorted(promotions, key=_moment, reverse=True)}
    edits = {
        to: Edit(row.since, "promotion", None, to) for to, row in promoted.items() if to and _moment(row) > first_look
    }
    statuses = find_stretches(file_history, lambda row: row.status, calendar)
    archivals = [
        Edit(new.since, "archival", old.value, new.value) for old, new in changes_in(statuses) if old.value == "active"
    ]
    if graduated and archivals and statuses[-1].value != "active":
        edits["graduated"] = Edit(archivals.pop().at, "promotion", None, "graduated")
    yield from (*archivals, *edits.values())


def _moment(row: FileState) -> float:
    return row.since if row.commit else row.first_seen
