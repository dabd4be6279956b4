from datetime import UTC, datetime

import pytest

from lesson_pipeline.harness import record_outcome

MARCH_5 = datetime(2026, 3, 5, 16, 30, tzinfo=UTC)


def test_an_outcome_is_dated_at_the_last_event_and_holds_only_what_was_given(workspace):
    workspace.send("first", clock=lambda: MARCH_5.timestamp() - 600)
    workspace.send("last", clock=MARCH_5.timestamp)
    record_outcome(workspace.path, "session-1", reward=0)
    assert workspace.rows("outcomes") == [
        {"session_id": "session-1", "timestamp": "2026-03-05T16:30:00+00:00", "reward": 0}
    ]


def test_a_late_grade_keeps_the_end_time_and_the_other_grades(workspace):
    record_outcome(workspace.path, "session-1", reward=0.8, grades={"harm": 1, "alignment": 0.1}, timestamp=MARCH_5)
    record_outcome(workspace.path, "session-1", grades={"alignment": 0.5})
    assert workspace.rows("outcomes")[1] == {
        "session_id": "session-1",
        "timestamp": "2026-03-05T16:30:00+00:00",
        "grades": {"harm": 1, "alignment": 0.5},
    }


def test_a_reused_short_id_inherits_no_grades(workspace):
    record_outcome(workspace.path, "a1b2", grades={"harm": 1}, timestamp=MARCH_5)
    workspace.send("a new session", "a1b2", clock=MARCH_5.replace(day=9).timestamp)
    record_outcome(workspace.path, "a1b2", reward=1)
    assert workspace.rows("outcomes")[1] == {
        "session_id": "a1b2",
        "timestamp": "2026-03-09T16:30:00+00:00",
        "reward": 1,
    }


def test_a_session_with_no_event_ends_now_with_a_warning(workspace, caplog):
    before = datetime.now(UTC)
    record_outcome(workspace.path, "mistyped", reward=1)
    assert before <= datetime.fromisoformat(workspace.rows("outcomes")[0]["timestamp"]) <= datetime.now(UTC)
    assert "no event is logged for session 'mistyped'" in caplog.text


@pytest.mark.parametrize("text", ["2026-03-05T16:30:00", "2026-03-05T18:30:00+02:00"])
def test_times_are_stored_in_utc(workspace, text):
    record_outcome(workspace.path, "session-1", reward=1, timestamp=datetime.fromisoformat(text))
    assert workspace.rows("outcomes")[0]["timestamp"] == "2026-03-05T16:30:00+00:00"


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({}, ValueError, "nothing to record"),
        ({"reward": 7}, ValueError, "the reward must be from 0 to 1, not 7"),
        ({"reward": float("nan")}, ValueError, "the reward must be from 0 to 1, not nan"),
        ({"reward": "0.5"}, TypeError, "the reward must be a number"),
        ({"grades": {"harm": None}}, TypeError, "the grade 'harm' must be a number"),
        ({"reward": 1, "timestamp": "today"}, TypeError, "timestamp must be a datetime"),
        ({"reward": 1, "session_id": "unknown"}, ValueError, "'unknown' is not a session id"),
    ],
)
def test_a_bad_outcome_is_refused_and_not_stored(workspace, arguments, error, message):
    with pytest.raises(error, match=message):
        record_outcome(workspace.path, **{"session_id": "session-1", **arguments})
    assert workspace.rows("outcomes") == []
