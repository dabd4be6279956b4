"""Internal. The calendar: UTC, with weeks named by their Monday."""

from collections.abc import Collection
from datetime import UTC, date, datetime, timedelta

from lesson_pipeline.core.errors import UsageError

WEEK = timedelta(weeks=1)
HOUR = 3600
DAY = 86_400


def clock() -> datetime:
    """The time now."""
    return datetime.now(UTC)


def monday_of(day: date) -> date:
    """The week that holds `day`."""
    return date.fromordinal(day.toordinal() - day.weekday())


def weeks_between(first: date, last: date) -> list[date]:
    """Every Monday from `first` to `last`, both included."""
    return [first + index * WEEK for index in range((last - first).days // 7 + 1)]


def last_finished_week(now: datetime) -> date:
    """The latest week that has ended by the clock."""
    return monday_of(now.astimezone(UTC).date()) - WEEK


def report_week(weeks: Collection[date], last_finished: date, asked: date | None = None) -> date | None:
    """Of the weeks that have sessions: the one asked for; else the last that has finished; else the open one."""
    if asked is None or not weeks:
        return max((week for week in weeks if week <= last_finished), default=min(weeks, default=None))
    if not min(weeks) <= monday_of(asked) <= max(weeks):
        raise UsageError(f"--week {asked} is outside the history: its weeks are {min(weeks)} to {max(weeks)}.")
    return monday_of(asked)


def backfill_weeks(first: date, last: date | None) -> tuple[date, date]:
    """The first and last week of a backfill, which must hold a finished one."""
    finished = last_finished_week(clock())
    if last and first > last:
        raise UsageError(f"The range is reversed: --from {first} is after --to {last}. Give the earlier date first.")
    if monday_of(first) > finished:
        raise UsageError(
            f"The range is empty: the last finished week is that of {finished}, and --from {first} is later."
        )
    return monday_of(first), min(monday_of(last or finished), finished)
