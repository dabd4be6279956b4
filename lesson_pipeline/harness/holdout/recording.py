"""Internal. Recording how a session went."""

import math
import os
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from numbers import Real
from typing import NamedTuple

from lesson_pipeline.catalog.settings_file import CONFIG_NAME
from lesson_pipeline.core.metrics import REWARD, USUAL_AMOUNTS, Metric, metric_in
from lesson_pipeline.harness.log_files import Row, open_log, read_rows
from lesson_pipeline.harness.notices import warn
from lesson_pipeline.harness.places import Workspace, existing_folder, read_settings, read_workspace, trial_copy
from lesson_pipeline.harness.session_log import (
    Session,
    is_real_id,
    is_reused,
    open_dropout_log,
    ran_here,
    read_events,
)


class Outcome(NamedTuple):
    """What a session's outcome rows say together."""

    ended: datetime
    grades: Row
    is_graded: bool
    """Whether it has a reward, or a grade that no transcript gives."""


def record_outcome(
    workspace: str | os.PathLike[str],
    session_id: str,
    *,
    reward: float | None = None,
    grades: Mapping[str, float] | None = None,
    category: str | None = None,
    model: str | None = None,
    harness: str | None = None,
    timestamp: datetime | None = None,
) -> None:
    """Store a session's reward, its grades, or both, each on the scale that the workspace's settings declare.

    Call it again to add or correct a value; the last call wins, and the other values stay. `timestamp` is the
    session's end, in UTC if it has no zone. It defaults to the last time logged for the session, so that a late grade
    stays in the session's week.

    Raises `ValueError` or `TypeError` for a bad argument, and `OSError` if the outcome could not be stored.
    """
    session = Session(session_id, category, model, harness)
    session.as_row()
    if not is_real_id(session_id):
        raise ValueError(f"{session_id!r} is not a session id; give the id that the session's lessons were logged with")
    if reward is None and not grades:
        raise ValueError("nothing to record; give a reward or at least one grade")
    if timestamp is not None and not isinstance(timestamp, datetime):
        raise TypeError(f"timestamp must be a datetime, not {timestamp!r}")
    if trial_copy():
        return  # A trial scores its runs by itself.
    root = existing_folder(workspace)
    settings = read_settings(root)
    values: Row = {} if reward is None else {"reward": _checked("the reward", reward, metric_in(settings, REWARD))}
    scores = {
        name: _checked(f"the grade {name!r}", grade, metric_in(settings, name))
        for name, grade in (grades or {}).items()
    }
    append_outcome(read_workspace(root), session, values, scores, timestamp and _possible(timestamp))


def append_outcome(workspace: Workspace, session: Session, values: Row, grades: Row, ended: datetime | None) -> None:
    """Add a row of checked values to the session's outcome log.

    Two clones never write a file of one name, so that copying their logs together loses nothing.
    """
    if workspace.for_openings().dropout_log(session.session_id).exists():
        with open_dropout_log(workspace, session.session_id):
            pass  # With an outcome it is a session, even without a prompt.
    events = read_events(workspace, session.session_id)
    at_home, elsewhere = workspace.outcome_logs(session.session_id)
    is_ours = ran_here(workspace, events) if events else bool(session.transcript_path) or at_home.exists()
    path = at_home if is_ours and not elsewhere.exists() else elsewhere
    with open_log(path) as log:
        ended = ended or _last_seen(workspace, session.session_id, events)
        earlier = _outcome_in(read_rows(path), session.session_id)
        if earlier and not is_reused(session.session_id, earlier.ended.timestamp(), ended.timestamp()):
            grades = earlier.grades | grades  # Some readers take a session's last `grades` whole.
        row = {**session.as_row(), **values, "timestamp": ended.isoformat()}
        log.append(row | {"grades": grades} if grades else row)


def read_outcome(workspace: Workspace, session_id: str) -> Outcome | None:
    return _outcome_in([row for path in workspace.outcome_logs(session_id) for row in read_rows(path)], session_id)


def _outcome_in(rows: list[Row], session_id: str) -> Outcome | None:
    outcome = None
    for row in rows:
        try:
            if row["session_id"] == session_id:
                ended = _possible(datetime.fromisoformat(row["timestamp"]))
                if outcome and is_reused(session_id, outcome.ended.timestamp(), ended.timestamp()):
                    outcome = None
                grades = (outcome.grades if outcome else {}) | row.get("grades", {})
                is_graded = "reward" in row or bool(grades.keys() - USUAL_AMOUNTS)
                outcome = Outcome(ended, grades, is_graded or bool(outcome and outcome.is_graded))
        except (KeyError, TypeError, ValueError):
            continue
    return outcome


def _checked(name: str, value: float, metric: Metric) -> float:
    if not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    low, high = metric.scale
    if metric.kind == "amount" and not 0 <= float(value) < math.inf:
        raise ValueError(f"{name} is an amount and must be 0 or more, not {value}; leave it out if it is unknown")
    if metric.kind == "score" and not low <= float(value) <= high:
        raise ValueError(
            f"{name} must be from {low:g} to {high:g}, not {value}; leave it out if it is unknown, "
            f"or declare its scale under [metrics.{metric.name}] in {CONFIG_NAME}"
        )
    return float(value)


def possible_times() -> tuple[datetime, datetime]:
    """The pipeline quarantines a row outside these bounds."""
    return datetime(2020, 1, 1, tzinfo=UTC), datetime.now(UTC) + timedelta(days=1)


def _possible(moment: datetime) -> datetime:
    moment = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    earliest, latest = possible_times()
    if moment < earliest:
        raise ValueError(f"the time {moment.isoformat()} is before {earliest.year}; check the year")
    if moment > latest:
        raise ValueError(f"the time {moment.isoformat()} is more than a day ahead of the clock; check the date")
    return moment.astimezone(UTC)


def _last_seen(workspace: Workspace, session_id: str, events: list[Row]) -> datetime:
    times = [datetime.fromtimestamp(event["ts"], UTC) for event in events[-1:]]
    if earlier := read_outcome(workspace, session_id):
        times.append(earlier.ended)
    if not times:
        warn(f"no event is logged for session {session_id!r} in {workspace.root}; check the id and the workspace")
    return max(times, default=datetime.now(UTC))
