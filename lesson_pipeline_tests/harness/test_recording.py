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


def test_values_are_on_the_scales_that_the_pipeline_reads(workspace):
    workspace.write("lesson-pipeline.toml", "[inputs]\nreward_scale = [0, 10]\n[metrics.stars]\nscale = [1, 5]")
    record_outcome(workspace.path, "session-1", reward=8, grades={"stars": 4, "cost_usd": 12.5})
    [row] = workspace.rows("outcomes")
    assert (row["reward"], row["grades"]) == (8, {"stars": 4, "cost_usd": 12.5})
    with pytest.raises(ValueError, match=r"'stars' must be from 1 to 5, not 0\.8"):
        record_outcome(workspace.path, "session-1", grades={"stars": 0.8})


def test_an_impossible_time_in_an_old_row_does_not_date_a_correction(workspace):
    workspace.send("hello", clock=MARCH_5.timestamp)
    workspace.write("state/lesson-outcomes/session-1.jsonl", '{"session_id": "session-1", "timestamp": "2206-03-05"}')
    record_outcome(workspace.path, "session-1", reward=1)
    assert workspace.rows("outcomes")[1]["timestamp"] == "2026-03-05T16:30:00+00:00"


def test_last_is_the_session_with_the_latest_event(workspace, command):
    command("record", "last", "--reward", 1, status=2)
    for session_id, seconds in (("session-a", 0), ("session-b", 9), ("session-c", 5)):
        workspace.send("hello", session_id, clock=lambda seconds=seconds: MARCH_5.timestamp() + seconds)
    assert command("record", "last", "--reward", 1) == "Recorded for session session-b.\n"
    assert [row["session_id"] for row in workspace.rows("outcomes")] == ["session-b"]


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
        ({"reward": 1, "timestamp": MARCH_5.replace(year=2206)}, ValueError, "ahead of the clock"),
        ({"reward": 1, "timestamp": MARCH_5.replace(year=1)}, ValueError, "before 2020"),
        ({"grades": {"tokens": -1}}, ValueError, "'tokens' is an amount and must be 0 or more"),
        ({"reward": 1, "session_id": "unknown"}, ValueError, "'unknown' is not a session id"),
    ],
)
def test_a_bad_outcome_is_refused_and_not_stored(workspace, arguments, error, message):
    with pytest.raises(error, match=message):
        record_outcome(workspace.path, **{"session_id": "session-1", **arguments})
    assert workspace.rows("outcomes") == []
