"""Internal. The calendar: UTC, with weeks named by their Monday."""

from datetime import UTC, date, datetime, timedelta

from lesson_pipeline.errors import UsageError

WEEK = timedelta(weeks=1)
HOUR = 3600
DAY = 86_400


def monday_of(day: date) -> date:
    """The week that holds `day`."""
    return date.fromordinal(day.toordinal() - day.weekday())


def weeks_between(first: date, last: date) -> list[date]:
    """Every Monday from `first` to `last`, both included."""
    return [first + index * WEEK for index in range((last - first).days // 7 + 1)]


def last_finished_week(now: datetime) -> date:
    """The latest week that has ended by the clock."""
    return monday_of(now.astimezone(UTC).date()) - WEEK


def backfill_weeks(first: date, last: date | None) -> tuple[date, date]:
    """The first and last week of a backfill, which must hold a finished one."""
    finished = last_finished_week(datetime.now(UTC))
    if last and first > last:
        raise UsageError(f"The range is reversed: --from {first} is after --to {last}. Give the earlier date first.")
    if monday_of(first) > finished:
        raise UsageError(
            f"The range is empty: the last finished week is that of {finished}, and --from {first} is later."
        )
    return monday_of(first), min(monday_of(last or finished), finished)
