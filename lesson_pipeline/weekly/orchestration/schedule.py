"""The weekly schedule. Weeks end at midnight UTC on Monday, whatever the schedule's time zone."""

from datetime import UTC, datetime, time, timedelta
from zoneinfo import ZoneInfo

import dagster as dg
from cronsim import CronSim, CronSimError

from lesson_pipeline.core.errors import UsageError
from lesson_pipeline.settings.declarations import Schedule
from lesson_pipeline.weekly import weeks
from lesson_pipeline.weekly.orchestration.names import JOB, Names
from lesson_pipeline.weekly.orchestration.project import NOTICES

_USUAL_HOUR = 6
_WEEKS_A_YEAR = 53
_TOO_LATE = timedelta(days=6)


def weekly_schedule(settings: Schedule, names: Names) -> dg.ScheduleDefinition:
    """A tick names no partition, so its run issues all that are missing: after downtime only one tick fires."""
    zone = ZoneInfo(settings.timezone)
    cron = settings.cron if "cron" in settings.model_fields_set else _default_cron(zone)
    description = "Reads the new logs, issues every finished week that lacks a snapshot, and publishes."
    if _fires_just_before_the_week_ends(cron, zone):
        warning = (
            f"schedule.cron = {cron!r} in {zone} fires shortly before the week ends, at midnight UTC on Monday, so "
            f"reports will be almost a week late. Use {_default_cron(zone)!r}, or leave the setting out."
        )
        NOTICES.warning(warning)
        description += f" Warning: {warning}"
    try:
        return dg.ScheduleDefinition(
            name=names.prefixed("weekly"),
            job_name=names.prefixed(JOB),
            cron_schedule=cron,
            execution_timezone=settings.timezone,
            default_status=dg.DefaultScheduleStatus.RUNNING if settings.enabled else dg.DefaultScheduleStatus.STOPPED,
            description=description,
        )
    except dg.DagsterInvalidDefinitionError as error:
        raise UsageError(f"schedule.cron = {cron!r} is not a cron expression such as '0 6 * * 1'.") from error


def _week_ends(zone: ZoneInfo) -> list[datetime]:
    """A year of them in local time, to cover daylight saving."""
    first = datetime.combine(weeks.monday_of(weeks.clock().date()), time(), UTC)
    return [(first + index * weeks.WEEK).astimezone(zone) for index in range(_WEEKS_A_YEAR)]


def _default_cron(zone: ZoneInfo) -> str:
    """Monday at 06:00 or, far enough east, in the first full hour after the week has ended."""
    hours = [end.hour + 1 for end in _week_ends(zone) if end.weekday() == 0]
    return f"0 {max([_USUAL_HOUR, *hours])} * * 1"


def _fires_just_before_the_week_ends(cron: str, zone: ZoneInfo) -> bool:
    try:
        waits = [next(CronSim(cron, end - timedelta(seconds=1))) - end for end in _week_ends(zone)]
    except (CronSimError, StopIteration):  # Dagster decides what is valid, and it also knows `@weekly`.
        return False
    return any(_TOO_LATE <= wait < weeks.WEEK for wait in waits)
