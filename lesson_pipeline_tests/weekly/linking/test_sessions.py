import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lesson_pipeline.weekly.linking.matching import match_by_time
from lesson_pipeline_tests.agent import OTHER_UUID, OUTCOMES, PAIR_LOG, RECORDS, UUID, at, iso, outcome

EVENTS = {"lesson_events": [{"lesson_file": "tools/x"}]}


def sessions(tables, *columns):
    return tables["sessions"].select(columns).rows()


def test_a_repeated_short_id_is_two_sessions_each_with_its_own_lessons_and_grade(agent):
    agent.record("4033", iso(), 0.2)
    agent.record("4033", iso(weeks=3), 0.9)
    agent.write(
        PAIR_LOG, [outcome("4033", iso(minutes=20), lessons=["a"]), outcome("4033", iso(weeks=3), lessons=["b"])]
    )
    tables = agent.link()
    joined = tables["exposures"].join(tables["sessions"], on="session_key").sort("lesson")
    assert joined.select("lesson", "reward", "match_method").rows() == [("a", 0.2, "id"), ("b", 0.9, "id")]


def test_a_short_id_does_not_join_a_record_from_weeks_ago(agent):
    agent.record("4033", iso(), 0.2, category="code")
    agent.write(PAIR_LOG, [outcome("4033", iso(weeks=1), reward=0.7), outcome("4033", iso(weeks=2), reward=0.8)])
    assert sessions(agent.link(), "reward", "match_method", "category") == [(r, "none", "unknown") for r in (0.7, 0.8)]


def test_hook_logs_under_a_reused_short_id_are_two_sessions(agent):
    for weeks, grade, lesson in ((0, 0.2, "a"), (3, 0.9, "b")):
        agent.record("4033", iso(weeks=weeks, hours=1), grade)
        agent.injection("4033", at(weeks=weeks), [lesson])
    tables = agent.link()
    assert tables["exposures"].join(tables["sessions"], on="session_key").sort("lesson")["reward"].to_list() == [
        0.2,
        0.9,
    ]


@pytest.mark.parametrize(
    "keys",
    [
        {"cc_session_uuid": UUID, "trajectory_path": "/tmp/tmpa1b2.jsonl"},
        {"session_label": UUID},
        {"trajectory_path": f"C:\\logs\\{UUID}.jsonl"},
        {"trajectory_path": f"/logs/{UUID}/conversation.jsonl"},
        {"journal_path": f"/logs/{UUID}.jsonl"},
    ],
)
def test_a_record_joins_by_any_of_its_ids_and_its_own_stays_text(agent, keys):
    agent.record("5e74", **keys)
    agent.injection(UUID, at(minutes=-9), ["x"])
    assert sessions(agent.link(), "session_id", "match_method", "reward") == [("5e74", "id", 0.5)]


def test_hook_logs_a_record_and_a_pair_row_two_minutes_off_are_one_session(agent):
    agent.record("1151677b", grade=0.6, cc_session_uuid=UUID)
    agent.injection(UUID, at(minutes=-9), ["x"])
    agent.write(PAIR_LOG, [outcome("ab12", iso(minutes=2), reward=0.1, lessons=["x", "doubtful"])])
    tables = agent.link()
    assert sessions(tables, "match_method", "reward", "reward_source") == [("id", 0.6, "record")]
    assert tables.column("exposures", "lesson") == ["x"]


def test_a_time_match_lends_covariates_but_never_a_grade(agent):
    agent.record("1151677b", grade=0.6, category="code", model="m", grades={"harm": 1})
    agent.write(PAIR_LOG, [outcome("ab12", iso(minutes=4), lessons=["x"])])
    tables = agent.link()
    assert sessions(tables, "match_method", "category", "model", "reward") == [("time", "code", "m", None)]
    assert tables["grades"].is_empty()


def test_a_placeholder_time_never_matches(agent):
    agent.record("1151677b", iso(hours=3), duration_seconds=0)
    agent.write(PAIR_LOG, [outcome("ab12", iso(hours=3))])
    assert sessions(agent.link(), "match_method") == [("none",)]


@pytest.mark.parametrize(
    ("logs", "records", "expected"),
    [([0], [301], [-1]), ([0], [-60, 60], [-1]), ([-60, 60], [0], [-1, -1]), ([0, 50], [60, -70], [1, 0])],
)
def test_time_matches_are_near_one_to_one_and_never_ties(logs, records, expected):
    assert match_by_time(np.array(logs, dtype=float), np.array(records, dtype=float), 300).tolist() == expected


@given(st.integers(0, 10_000))
def test_time_matching_equals_taking_the_nearest_pair_again_and_again(seed):
    logs, records = np.random.default_rng(seed).uniform(0, 3000, (2, 15))
    expected = [-1] * 15
    for gap, log, record in sorted((abs(a - b), i, j) for i, a in enumerate(logs) for j, b in enumerate(records)):
        if gap <= 300 and expected[log] < 0 and record not in expected:
            expected[log] = record
    assert match_by_time(logs, records, 300).tolist() == expected


def test_hook_logs_join_a_pair_row_by_id_without_a_record(agent):
    agent.injection(UUID, at(), ["x"])
    agent.write(PAIR_LOG, [outcome(UUID, iso(hours=1), reward=0.3)])
    tables = agent.link()
    assert sessions(tables, "reward", "reward_source") == [(0.3, "pair_log")]
    assert tables.pairs("exposures") == [(UUID, "x")]


def test_a_transcript_path_shared_by_mistake_gives_its_lessons_to_one_record(agent):
    agent.record("aaaaaaaa", iso(), trajectory_path=f"/p/{UUID}.jsonl")
    agent.record("bbbbbbbb", iso(hours=2), trajectory_path=f"/p/{UUID}.jsonl")
    agent.injection(UUID, at(minutes=-5), ["x"])
    assert agent.link().pairs("exposures") == [("aaaaaaaa", "x")]


def test_a_controller_and_its_worker_are_one_session_and_the_worker_wins(agent):
    agent.record(
        "aaaaaaaa",
        grade=0.1,
        execution_role="controller",
        child_session_ids=["bbbbbbbb"],
        model="m",
        cc_session_uuid=UUID,
    )
    agent.record("bbbbbbbb", iso(minutes=-1), grade=0.8)
    agent.injection(UUID, at(minutes=-9), ["x"])
    assert sessions(agent.link(), "session_id", "reward", "model") == [("bbbbbbbb", 0.8, "m")]


def test_a_row_with_duplicate_of_is_one_session_with_its_original(agent):
    agent.record("aaaaaaaa", iso(hours=1), grade=0.1, duplicate_of="bbbbbbbb", **EVENTS)
    agent.record("bbbbbbbb", grade=0.8, **EVENTS)
    tables = agent.link()
    assert sessions(tables, "session_id", "reward") == [("bbbbbbbb", 0.8)]
    assert tables.funnel["duplicates"] == 1


def test_the_live_record_wins_over_the_archive_and_copies_are_not_read(agent):
    agent.record("aaaaaaaa", grade=0.9, **EVENTS)
    agent.record("aaaaaaaa", grade=0.1, file="state/sessions/session-records-archive-2026-03.jsonl", **EVENTS)
    for copy in (f"{RECORDS}.bak", f"{RECORDS}.tmp1", "state/sessions/session-records-archive-1.bak.jsonl"):
        agent.record("cccccccc", file=copy, **EVENTS)
    tables = agent.link()
    assert sessions(tables, "reward") == [(0.9,)]
    assert (tables.funnel["lines_read"], tables.funnel["duplicates"]) == (2, 1)


def test_missing_grades_are_missing_and_counted(agent):
    agent.record(
        "aaaaaaaa", grade=None, judge_status="no_score", grades={"alignment": 0.5}, llm_judge_score=0.5, **EVENTS
    )
    agent.record("bbbbbbbb", iso(hours=1), grade=0.0, llm_judge_score=0.7, **EVENTS)
    tables = agent.link()
    assert tables["grades"].select("metric", "value").rows() == [("alignment", 0.7), ("reward", 0.0)]
    assert (tables.funnel["no_reward"], tables.funnel["graded"]) == (1, 1)


def test_a_bare_record_is_no_evidence_unless_its_harness_is_declared_instrumented(agent):
    rows = [outcome(f"{n:08}", iso(hours=n), harness="h", trajectory_grade=0.5, lesson_events=[]) for n in range(3000)]
    agent.write(RECORDS, [row | EVENTS if n < 500 else row for n, row in enumerate(rows)])
    tables = agent.link()
    assert (tables["sessions"].height, tables.funnel["not_instrumented"]) == (500, 2500)
    agent.settings("[linking]\ninstrumented_since = { h = 2026-07-05 }")  # Hour 2,991 and on.
    assert agent.link()["sessions"].height == 509


@pytest.mark.parametrize(
    ("inferred", "planned", "expected"),
    [
        (" Code ", "research", "code"),
        ("noop-soft", "Research", "research"),
        ("noop-hard", None, "unknown"),
    ],
)
def test_the_category_is_the_inferred_one_else_the_planned_one(agent, inferred, planned, expected):
    agent.record("aaaaaaaa", category=inferred, recommended_category=planned, **EVENTS)
    assert sessions(agent.link(), "category") == [(expected,)]


def test_category_match_says_where_each_category_came_from_and_how_the_record_was_joined(agent):
    agent.record("aaaaaaaa", iso(days=0), category="code", recommended_category="docs", **EVENTS)
    agent.record("bbbbbbbb", iso(days=1), category="unknown", recommended_category="docs", **EVENTS)
    agent.record("cccccccc", iso(days=2), category="triage")
    rows = [outcome("other id", iso(days=2)), outcome("d", iso(days=3), category="chat"), outcome("e", iso(days=4))]
    agent.dropout(UUID, at(days=5), matched=["x"], category="review")
    agent.write(OUTCOMES, [row | {"lessons": ["x"]} for row in rows])
    assert agent.link()["category_match"].drop("session_key").rows() == [
        ("code", "record", "id"),
        ("docs", "record_plan", "id"),
        ("triage", "record", "time"),
        ("chat", "outcome", "none"),
        ("unknown", None, "none"),
        ("review", "dropout", "none"),
    ]


def test_a_setting_prefers_the_pair_logs_reward(agent):
    agent.record("aaaaaaaa", grade=0.9)
    agent.write(PAIR_LOG, [outcome("aaaaaaaa", reward=0.2)])
    assert sessions(agent.link(), "reward", "reward_source") == [(0.9, "record")]
    agent.settings('[linking]\nprefer_reward = "pair_log"')
    assert sessions(agent.link(), "reward", "reward_source") == [(0.2, "pair_log")]


def test_of_several_rows_for_a_session_the_last_value_of_each_key_wins(agent):
    first = outcome("a1", reward=0.1, category="code", lessons=["x"], grades={"harm": 1, "speed": 0.2})
    agent.write(
        OUTCOMES, [first, outcome("a1", lessons=["y"]), outcome("a1", iso(days=4), reward=0.7, grades={"speed": 0.4})]
    )
    tables = agent.link()
    assert sessions(tables, "reward", "category") == [(0.7, "code")]
    assert tables.column("exposures", "lesson") == ["y"]
    assert tables.column("grades", "value") == [1, 0.7, 0.4]


def test_a_session_belongs_to_the_utc_week_in_which_it_ended(agent):
    agent.record("aaaaaaaa", "2026-03-08T20:00:00Z", end_time="2026-03-08T19:30:00-05:00", **EVENTS)
    assert str(agent.link().column("sessions", "week")[0]) == "2026-03-09"


def test_rewards_on_another_scale_are_reported_on_zero_to_one(agent):
    agent.settings("[inputs]\nreward_scale = [1, 5]")
    agent.write(OUTCOMES, [outcome("a", reward=4, grades={"harm": 1})])
    assert agent.link().column("grades", "value") == [1, 0.75]


def test_rows_with_the_id_unknown_are_set_aside(agent):
    agent.dropout("unknown", at(), ["x"], [])
    agent.dropout(OTHER_UUID, at(), ["x"], [])
    tables = agent.link()
    assert (sessions(tables, "session_id"), tables.funnel["set_aside"]) == ([(OTHER_UUID,)], 1)


def test_transcripts_show_exposure_when_asked_for_and_quotes_are_no_injection(agent):
    injection = "# Relevant Lessons\n\n## X\n*Path: /a/lessons/tools/{}.md*\nSee *Path: inline* too."
    messages = [
        ("system", injection.format("x")),
        ("system", "Ran cat:\n" + injection.format("y")),
        ("user", injection.format("z")),
    ]
    agent.write("logs/one/conversation.jsonl", [{"role": role, "content": text} for role, text in messages])
    agent.write("logs/two/conversation.jsonl", [{"role": "user", "content": "hello"}])
    agent.record("aaaaaaaa", trajectory_path=str(agent.path / "logs/one/conversation.jsonl"))
    agent.record("bbbbbbbb", iso(hours=1), trajectory_path="logs/two")
    agent.record("cccccccc", iso(hours=2), trajectory_path="logs/pruned")
    tables = agent.link(transcripts=True)
    assert sessions(tables, "session_id") == [("aaaaaaaa",), ("bbbbbbbb",)]
    assert tables.pairs("exposures") == [("aaaaaaaa", "tools/x")]
    assert tables["assignments"].is_empty()
    assert agent.link()["sessions"].is_empty()


def test_two_pair_log_rows_with_one_short_id_on_one_day_are_two_sessions(agent):
    agent.write(PAIR_LOG, [outcome("4033", reward=0.1, lessons=["a"]), outcome("4033", iso(hours=5), reward=0.9)])
    assert sessions(agent.link(), "reward") == [(0.1,), (0.9,)]


def test_a_late_grade_does_not_move_a_session_to_another_week(agent):
    agent.write(OUTCOMES, [outcome("a1", lessons=["x"]), outcome("a1", iso(weeks=2), reward=0.9)])
    [(week, reward)] = sessions(agent.link(), "week", "reward")
    assert (str(week), reward) == ("2026-03-02", 0.9)


@pytest.mark.parametrize(
    ("first", "second", "rewards"),
    [
        ({"session_id": UUID}, {"session_id": UUID, "end_time": iso(minutes=30)}, [0.9]),
        (
            {"session_id": "4033", "cc_session_uuid": UUID},
            {"session_id": "4033", "cc_session_uuid": OTHER_UUID},
            [0.1, 0.9],
        ),
        ({"session_id": None}, {"session_id": None}, [0.1, 0.9]),
    ],
)
def test_versions_of_a_record_are_told_from_other_sessions(agent, first, second, rewards):
    agent.record(grade=0.1, **first, **EVENTS)
    agent.record(grade=0.9, **second, **EVENTS)
    assert sorted(agent.link().column("sessions", "reward")) == rewards


@pytest.mark.parametrize("session_id", [UUID, "s1"])
def test_in_a_sessions_own_file_the_last_recorded_outcome_wins_whatever_its_date(agent, session_id):
    rows = [outcome(session_id, iso(days=18), reward=0.1), outcome(session_id, iso(days=8), reward=0.9)]
    agent.write(f"state/lesson-outcomes/{session_id}.jsonl", rows)
    [(week, reward)] = sessions(agent.link(), "week", "reward")
    assert (str(week), reward) == ("2026-03-09", 0.9)


def test_a_no_break_space_makes_no_other_category_or_model(agent):
    names = ["code review", "Code\xa0review", "code \u202freview\xa0"]
    agent.write(
        OUTCOMES, [outcome(f"s{n}", lessons=[], category=name, model=name.lower()) for n, name in enumerate(names)]
    )
    assert agent.link()["sessions"].select("category", "model").unique().rows() == [("code review", "code review")]
