"""Internal. Recording how a session went."""

import os
from collections.abc import Mapping
from datetime import UTC, datetime
from numbers import Real
from pathlib import Path
from typing import NamedTuple

from lesson_pipeline.harness.problems import warn
from lesson_pipeline.harness.sessions import Session, is_real_id, is_reused, read_events
from lesson_pipeline.harness.storage import Row, open_log, read_rows
from lesson_pipeline.harness.workspace import existing_workspace, outcome_log


class _Outcome(NamedTuple):
    ended: datetime
    grades: Row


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
    """Store a session's reward, its grades, or both. Each is a number from 0 to 1, and higher is better.

    Call it again to add or correct a value; the others stay. `timestamp` is the session's end, in UTC if it has no
    zone. It defaults to the last time logged for the session, so that a late grade stays in the session's week.

    Raises `ValueError` or `TypeError` for a bad argument, and `OSError` if the outcome could not be stored.
    """
    row = Session(session_id, category, model, harness).as_row()
    if not is_real_id(session_id):
        raise ValueError(f"{session_id!r} is not a session id; give the id that the session's lessons were logged with")
    if reward is None and not grades:
        raise ValueError("nothing to record; give a reward or at least one grade")
    if timestamp is not None and not isinstance(timestamp, datetime):
        raise TypeError(f"timestamp must be a datetime, not {timestamp!r}")
    if reward is not None:
        row["reward"] = _score("the reward", reward)
    scores = {name: _score(f"the grade {name!r}", grade) for name, grade in (grades or {}).items()}

    folder = existing_workspace(workspace)
    path = outcome_log(folder, session_id)
    with open_log(path) as log:
        earlier = _last_outcome(path, session_id)
        ended = _as_utc(timestamp) if timestamp else _last_seen(folder, session_id, earlier)
        if earlier and not is_reused(session_id, earlier.ended.timestamp(), ended.timestamp()):
            scores = earlier.grades | scores  # Readers take a session's last `grades` whole.
        log.append({**row, "timestamp": ended.isoformat(), **({"grades": scores} if scores else {})})


def _score(name: str, value: float) -> float:
    if not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not 0 <= float(value) <= 1:
        raise ValueError(f"{name} must be from 0 to 1, not {value}; rescale it, or leave it out if it is unknown")
    return float(value)


def _last_outcome(path: Path, session_id: str) -> _Outcome | None:
    for row in reversed(read_rows(path)):
        try:
            if row["session_id"] == session_id:
                return _Outcome(_as_utc(datetime.fromisoformat(row["timestamp"])), dict(row.get("grades", {})))
        except (KeyError, TypeError, ValueError):
            continue
    return None


def _last_seen(workspace: Path, session_id: str, earlier: _Outcome | None) -> datetime:
    times = [datetime.fromtimestamp(event["ts"], UTC) for event in read_events(workspace, session_id)[-1:]]
    if earlier:
        times.append(earlier.ended)
    if not times:
        warn(f"no event is logged for session {session_id!r} in {workspace}; check the id and the workspace")
    return max(times, default=datetime.now(UTC))


def _as_utc(moment: datetime) -> datetime:
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
