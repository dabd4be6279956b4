"""A pair's arm is its first flip."""

from lesson_pipeline_tests.agent import OTHER_UUID, OUTCOMES, PAIR_LOG, UUID, at, iso, outcome


def arms(tables, *columns):
    return [row[1:] for row in tables.pairs("assignments", *(columns or ("arm", "delivered", "left_out")))]


def test_injected_and_later_logged_as_withheld_is_kept(agent):
    agent.dropout(UUID, at())
    agent.injection(UUID, at(seconds=0.004), ["x"])
    agent.dropout(UUID, at(minutes=2), ["x"])
    assert arms(agent.link()) == [("x", "kept", True, None)]


def test_withheld_and_injected_a_minute_later_is_withheld_and_delivered_anyway(agent):
    agent.dropout(UUID, at(), ["x", "y"])
    agent.dropout(UUID, at(minutes=1))
    agent.injection(UUID, at(minutes=1), ["x"])
    assert arms(agent.link()) == [("x", "withheld", True, None), ("y", "withheld", False, None)]


def test_an_injection_long_after_any_dropout_row_is_no_coin_and_spoils_later_flips(agent):
    agent.dropout(UUID, at())
    agent.injection(UUID, at(seconds=61), ["x", "y"])
    agent.dropout(UUID, at(minutes=5), ["x"])
    assert arms(agent.link()) == [("x", "withheld", True, "already_delivered")]


def test_kept_means_delivered_only_where_no_log_says_otherwise(agent):
    agent.dropout(UUID, at(), matched=["capped", "shown"])
    agent.injection(UUID, at(), ["shown"])
    agent.dropout(OTHER_UUID, at(), matched=["presumed"])
    assert arms(agent.link(), "delivered") == [("capped", False), ("shown", True), ("presumed", True)]


def test_an_empty_matched_list_beside_injections_is_no_coin(agent):
    agent.dropout(UUID, at(), matched=[])
    agent.injection(UUID, at(), ["x"])
    tables = agent.link()
    assert (arms(tables), tables.column("exposures", "lesson")) == ([], ["x"])


def test_an_entrys_own_rate_overrides_the_rows(agent):
    kept = [{"path": "core", "effective_epsilon": 0.05}, {"path": "exempt", "effective_epsilon": 0}]
    agent.dropout(UUID, at(), matched=kept)
    assert arms(agent.link(), "epsilon", "left_out") == [("core", 0.05, None), ("exempt", 0, "not_randomized")]


def test_with_rates_by_class_but_no_kept_list_kept_lessons_get_the_right_rate(agent):
    agent.write("state/lesson-policy/manifest.yaml", "exempt: [safe]\nvalidated_core: [listed]")
    agent.dropout(OTHER_UUID, at(), [{"path": "seen", "effective_epsilon": 0.05}])
    agent.dropout(UUID, at(hours=1))
    agent.injection(UUID, at(hours=1), ["listed", "plain", "safe", "seen"])
    assert arms(agent.link(), "epsilon")[:4] == [("listed", 0.05), ("plain", 0.2), ("safe", 0), ("seen", 0.05)]


def test_in_logs_without_rates_by_class_the_rows_rate_applied_whatever_the_class(agent):
    agent.write("state/lesson-policy/manifest.yaml", "validated_core: [listed]")
    agent.dropout(UUID, at(), ["other"])
    agent.injection(UUID, at(), ["listed"])
    assert arms(agent.link(), "epsilon") == [("listed", 0.2), ("other", 0.2)]


def test_with_only_a_pair_log_a_lesson_in_both_has_an_unknown_order(agent):
    agent.dropout(UUID, at(), ["both", "out"])
    agent.write(PAIR_LOG, [outcome(UUID, lessons=["both", "in"])])
    tables = agent.link()
    assert arms(tables) == [
        ("both", None, True, "order_unknown"),
        ("in", "kept", True, None),
        ("out", "withheld", False, None),
    ]
    assert tables["start_matches"].is_empty()


def test_withheld_pairs_do_not_count_while_nothing_logs_the_kept_arm(agent):
    agent.dropout(UUID, at(), ["x"])
    agent.dropout(OTHER_UUID, at(weeks=3))
    agent.injection(OTHER_UUID, at(weeks=3), ["x"])
    assert arms(agent.link(), "left_out") == [("x", "kept_arm_unlogged"), ("x", None)]


def test_a_quarantined_dropout_line_makes_its_sessions_order_unknown(agent):
    agent.append(f"state/lesson-dropout/{UUID}.jsonl", '{"ts": 17724\n')
    agent.dropout(UUID, at(), ["x"], ["y"])
    agent.dropout(OTHER_UUID, at(), ["x"], [])
    assert arms(agent.link(), "left_out") == [("x", "order_unknown"), ("y", "order_unknown"), ("x", None)]


def test_the_one_file_format_states_first_flips(agent):
    lessons = ["kept", "both", {"path": "own", "epsilon": 0.05}]
    rows = [outcome("a", epsilon=0.2, lessons=lessons, withheld=["both", "late", "out"], delivered_anyway=["late"])]
    agent.write(OUTCOMES, [*rows, outcome("b", lessons=["kept"])])
    assert arms(agent.link(), "arm", "epsilon", "delivered") == [
        ("both", None, 0.2, True),
        ("kept", "kept", 0.2, True),
        ("late", "withheld", 0.2, True),
        ("out", "withheld", 0.2, False),
        ("own", "kept", 0.05, True),
    ]


def test_start_matches_are_both_arms_of_the_first_event_only(agent):
    agent.dropout(UUID, at(minutes=1), ["late"], ["later"])
    agent.dropout(UUID, at(), ["out"], ["in"])
    assert agent.link().column("start_matches", "lesson") == ["in", "out"]


def test_a_rate_in_every_row_with_nothing_ever_withheld_gives_no_estimate_and_a_warning(agent):
    for n in range(60):
        agent.record(f"{n:08}", iso(hours=n), n / 60)
        agent.dropout(f"{n:08}", at(hours=n))
        agent.injection(f"{n:08}", at(hours=n), ["x"])
    tables = agent.run()
    assert tables.funnel["holdout_off"] == 60
    assert tables.last("holdout_causal", "x")["skip_reason"] == "no_holdout"
    assert not tables.check("holdout_running")["passed"]
    assert "not running" in tables.check("holdout_running")["detail"]


def test_of_rows_with_one_time_the_first_gives_the_setup_and_keyword_and_the_lowest_rate_counts(agent):
    dropout, injections = [], []
    for index in range(2000):
        head = {"ts": at(minutes=index), "session_id": f"long-session-{index}"}
        for word, rate in (("one", 0.3), ("another", 0.1), ("yet another", 0.2)):
            dropout.append(head | {"epsilon": rate, "withheld": ["x"], "matched": [], "model": word})
            injections.append(head | {"lessons": [{"path": "y", "matched_by": cause} for cause in (word, "again")]})
    agent.write("state/lesson-dropout/log.jsonl", dropout)
    agent.write("state/lesson-trajectories/log.jsonl", injections)
    tables = agent.link()
    assert set(tables.column("sessions", "model")) == set(tables.column("exposures", "matched_by")) == {"one"}
    assert set(tables.column("assignments", "epsilon")) == {0.1}


def test_an_all_off_sessions_lessons_are_in_no_arm_and_the_funnel_says_why(agent):
    agent.dropout(UUID, at(), ["x"], ["proven"], all_off=True, all_off_rate=0.1, task="fix")
    agent.dropout(OTHER_UUID, at(hours=1), ["x"], [], all_off=False, all_off_rate=0.1)
    stated = outcome("stated", iso(hours=2), lessons=[], withheld=["y"], all_off="TRUE", all_off_rate="20%", task=7)
    agent.write(OUTCOMES, [stated, outcome("plain", iso(hours=3), lessons=[], task={"prompt": "their own key"})])
    tables = agent.link()
    assert tables["sessions"].select("task", "all_off", "all_off_rate").rows() == [
        ("fix", True, 0.1),
        (None, False, 0.1),
        ("7", True, 0.2),
        (None, None, None),
    ]
    assert arms(tables, "arm", "left_out") == [
        ("proven", "kept", "all_off"),
        ("x", "withheld", "all_off"),
        ("x", "withheld", None),
        ("y", "withheld", "all_off"),
    ]
    assert [tables.funnel[step] for step in ("pairs", "all_off", "not_randomized")] == [4, 3, 0]
