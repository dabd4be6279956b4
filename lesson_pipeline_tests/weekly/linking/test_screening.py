import polars as pl
import pytest

from lesson_pipeline.settings.declarations import Linking
from lesson_pipeline.weekly.linking.screening import start_of_history
from lesson_pipeline.weekly.weeks import DAY
from lesson_pipeline_tests.agent import OUTCOMES, RECORDS, UUID, at, iso, outcome

DROPOUT = "state/lesson-dropout/all.jsonl"


def flip(session_id, ts, **keys):
    return {"session_id": session_id, "ts": ts, "epsilon": 0.2, "matched": [{"path": "x"}], "withheld": [], **keys}


def test_an_attempt_that_the_recorder_calls_a_retry_is_left_out_whatever_it_used(agent):
    for kind in ("infra_retry", "first"):
        agent.record(f"{kind}-attempt", attempt_kind=kind, token_count=900, lesson_events=[{"lesson_file": "x"}])
    tables = agent.link()
    assert (tables.column("sessions", "session_id"), tables.funnel["never_answered"]) == (["first-attempt"], 1)


def test_only_failures_that_no_lesson_can_cause_are_left_out(agent):
    fates = {
        "succeeded": (None, None),
        "no-credentials": ("auth", 0),
        "prompt-too-long": ("invalid_request", 0),
        "used-up-its-quota": ("rate_limit", 90_000),
        "tokens-not-logged": ("rate_limit", None),
    }
    for hours, (name, (reason, tokens)) in enumerate(fates.items()):
        agent.record(name, iso(hours=hours), failure_reason=reason, token_count=tokens)
    agent.write(DROPOUT, [flip(name, at(hours=hours)) for hours, name in enumerate(fates)])
    tables = agent.link()
    assert [name for name, _ in tables.pairs("assignments")] == sorted(fates.keys() - {"no-credentials"})
    assert [tables.funnel[step] for step in ("instrumented", "never_answered", "graded", "pairs")] == [5, 1, 4, 4]
    check = tables.check("infrastructure_failures")
    assert not check["passed"]
    assert "2 sessions (40%)" in check["detail"]
    assert "caused it: 1 auth." in check["detail"]
    assert "the reason: 1 invalid_request." in check["detail"]
    agent.settings("[linking]\ninfrastructure_failures = []")
    assert agent.link()["sessions"].height == 5


def test_beside_hook_logs_a_row_that_only_carries_a_grade_is_not_instrumented(agent):
    rows = [
        outcome("before-the-hook", iso(days=-3), reward=0.5),
        outcome("hooked-and-graded", iso(), reward=0.5),
        outcome("hooked-with-costs", iso(hours=1), grades={"tokens": 900}),
        outcome("its-log-was-lost", iso(hours=2), reward=0.5),
        outcome("says-it-had-none", iso(hours=3), reward=0.5, lessons=[]),
    ]
    agent.write(OUTCOMES, rows)
    assert agent.link()["sessions"].height == 5
    agent.write(DROPOUT, [flip("hooked-and-graded", at()), flip("hooked-with-costs", at(hours=1))])
    tables = agent.link()
    assert tables.column("sessions", "session_id") == ["hooked-and-graded", "hooked-with-costs", "says-it-had-none"]
    assert (tables.funnel["not_instrumented"], tables.funnel["no_hook_log"]) == (2, 2)
    check = tables.check("hook_logs_found")
    assert not check["passed"]
    assert f"2 sessions with a grade but no hook log ({OUTCOMES}; 2026-02-27 to 2026-03-02)" in check["detail"]
    assert "25% of the sessions since" in check["detail"]
    assert tables.check("join_rate")["passed"]


def test_a_row_from_2020_is_named_and_adds_no_weeks(agent):
    rows = [outcome(f"session-{n}", iso(hours=n), reward=0.5, lessons=["x"]) for n in range(5)]
    agent.write(OUTCOMES, [*rows, outcome("mistyped", "2020-03-02T09:00:00Z", reward=0.5, lessons=["x"])])
    agent.write(DROPOUT, [flip("session-1", at(days=-1000))])
    tables = agent.link()
    assert tables["sessions"]["week"].n_unique() == 1
    assert (tables["sessions"].height, tables.funnel["stray_time"]) == (5, 1)
    detail = tables.check("stray_times")["detail"]
    assert f"mistyped on 2020-03-02 in {OUTCOMES}, session-1 on 2023-06-06" in detail
    assert f"forget --session mistyped --out {agent.out}`" in detail


@pytest.mark.parametrize(
    ("days", "start"),
    [
        ([0, *range(2000, 2020)], 2000),
        ([0, 700, 701, *range(2000, 2020)], 2000),
        ([*range(11), *range(2000, 2500)], 0),
        ([0, *range(1000, 1011), *range(2000, 2500)], 1000),
        ([0, *range(170, 200)], 0),
        ([0, 1, 2, 2000], 0),
        ([], 0),
    ],
)
def test_a_few_sessions_before_a_long_pause_are_strays_and_a_real_history_is_not(days, start):
    assert start_of_history(pl.Series(days[::-1], dtype=pl.Float64) * DAY, Linking()) == start * DAY


@pytest.mark.parametrize("log", [OUTCOMES, RECORDS, DROPOUT])
def test_a_check_names_an_id_that_is_on_every_row(agent, log):
    rows = [flip(UUID, at(days=n)) if log == DROPOUT else outcome(UUID, iso(days=n), lessons=[]) for n in range(40)]
    agent.write(log, rows[:10])
    assert agent.link().check("shared_ids")["passed"]
    agent.write(log, rows)
    check = agent.link().check("shared_ids")
    assert not check["passed"]
    assert UUID in check["detail"]
    assert " 40 " in check["detail"]


def test_a_session_has_its_agent_and_transcript_from_whichever_log_gives_them(agent):
    agent.write(DROPOUT, [flip("by-the-hook", at(), agent="ann", transcript_path="/t/a.jsonl")])
    agent.write(OUTCOMES, [outcome("by-an-outcome", iso(hours=1), agent="bob", lessons=[])])
    events = [{"lesson_file": "x"}]
    agent.record("by-a-record", iso(hours=2), agent="cy", trajectory_path="/t/c.jsonl", lesson_events=events)
    found = agent.link()["sessions"].select("agent", "transcript").rows()
    assert found == [("ann", "/t/a.jsonl"), ("bob", None), ("cy", "/t/c.jsonl")]
