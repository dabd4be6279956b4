"""Each verdict as a small story."""

import pytest

from lesson_pipeline_tests.agent import OUTCOMES, at, iso, outcome
from lesson_pipeline_tests.weekly.analysis.stories import add, experiment, spread


def verdict(tables, lesson="x"):
    return tables.last("lesson_verdicts", lesson)


def test_a_lesson_that_fires_in_broken_sessions_is_a_confirmed_flip_and_is_promoted(agent):
    agent.lesson("x", match={"keywords": ["ModuleNotFoundError"]})
    experiment(agent, kept=0.597, withheld=0.4, others=(0.612 * 840 - 0.4 * 40) / 800)
    tables = agent.run()
    bias = tables.last("selection_bias", "x")
    assert (bias["observational_delta"], bias["causal_delta"]) == pytest.approx((-0.015, 0.197), abs=0.001)
    assert bias["sign_flip_confirmed"]
    assert bias["sign_flip_decisive"]
    assert tables.last("lesson_diagnostics", "x")["confounds"] == ["error_signal"]
    assert verdict(tables)["verdict"] == "promote"


def test_a_lesson_that_fires_in_careful_sessions_is_reviewed_and_plainly_said_to_do_harm(agent):
    experiment(agent, kept=0.656, withheld=0.7, others=(0.54 * 840 - 0.7 * 40) / 800, n=400)
    tables = agent.run()
    assert tables.last("selection_bias", "x")["selection_bias_gap"] == pytest.approx(0.160, abs=0.001)
    assert verdict(tables)["verdict"] == "review"
    assert verdict(tables)["reason"].startswith(
        "It does harm. Sessions score 0.044 lower with it: 0.656 against 0.700, on a scale of 0 to 1."
    )
    assert "It looks harmless in a plain comparison" in verdict(tables)["reason"]
    assert verdict(tables)["next_step"] == "Archive it, or rewrite it."
    assert (verdict(tables)["action"], verdict(tables)["does_harm"]) == ("archive", True)
    assert tables["holdout_plan"].select("reason", "rate").rows() == [("harmful", 0.5)]


def test_a_lesson_that_is_bad_in_all_three_gates_is_archived_unless_exempt(agent):
    experiment(agent, kept=0.4, withheld=0.5, others=0.5)
    assert verdict(agent.run())["verdict"] == "archive"
    agent.write("state/lesson-policy/manifest.yaml", "exempt: [lessons/x.md]")
    row = verdict(agent.run())
    assert (row["verdict"], "it is exempt" in row["reason"]) == ("review", True)


def test_a_lesson_that_has_lately_done_well_is_not_archived(agent):
    experiment(agent, kept=0.4, withheld=0.5, others=0.5)
    add(agent, 10, 0.6, lessons=["x"], weeks=[5])
    add(agent, 10, 0.5, weeks=[5])
    row = verdict(agent.run())
    assert (row["verdict"], row["gate_observational"], row["gate_recent"], row["gate_causal"]) == (
        "review",
        True,
        False,
        True,
    )


@pytest.mark.parametrize("kept", [0.4, 0.6])
def test_an_unhealthy_experiment_gives_no_verdict(agent, kept):
    experiment(agent, kept=kept, withheld=0.5, others=0.5, epsilon=0.05)
    tables = agent.run()
    assert (verdict(tables)["verdict"], "unhealthy" in verdict(tables)["reason"]) == ("wait", True)
    assert tables.check("withheld_share")["holds_back"] == ["archive", "promote"]


def test_looking_terrible_on_eleven_withheld_sessions_is_a_wait_with_how_long(agent):
    add(agent, 44, 0.42, sd=0.18, kept=["x"])
    add(agent, 11, 0.53, sd=0.18, withheld=["x"])
    add(agent, 300, 0.55)
    row = verdict(agent.run())
    assert (row["verdict"], row["is_lead"]) == ("wait", True)
    assert "From 55 sessions" in row["reason"]
    assert "more weeks" in row["reason"]


def test_deleted_lessons_from_a_high_scoring_period_are_flagged_and_in_no_action_list(agent):
    agent.lesson("current")
    agent.write("CLAUDE.md", "Follow absorbed-rule.")
    add(agent, 60, 0.8, lessons=["deleted", "absorbed-rule"], weeks=[0, 1])
    add(agent, 60, 0.8, weeks=[0, 1])
    add(agent, 400, 0.5, weeks=range(2, 8))
    tables = agent.run(published=True)
    for lesson, expected, flags in (("deleted", "ghost", ["ghost", "era"]), ("absorbed-rule", "graduated", [])):
        assert tables.last("observational_loo", lesson)["delta"] > 0.25
        assert (verdict(tables, lesson)["verdict"], tables.last("lesson_diagnostics", lesson)["confounds"]) == (
            expected,
            flags,
        )
    assert tables.results["actions"] == []


def fire(agent, n, keyword, accuracy, week):
    for index, reward in enumerate(spread(n, 0.42, 0.05)):
        name = f"fired-{keyword}-{week}-{index}"
        agent.injection(name, at(weeks=week), [{"path": "x", "matched_by": [keyword]}])
        lessons = [{"path": "x", "trigger_accuracy": accuracy}]
        agent.append(OUTCOMES, [outcome(name, iso(weeks=week), reward=reward, category="code", lessons=lessons)])


def test_an_over_broad_keyword_is_named_and_a_mended_trigger_clears(agent):
    agent.lesson("x", match={"keywords": ["Git", "git rebase --onto"]})
    fire(agent, 64, "git", 0.04, week=0)
    fire(agent, 4, "git rebase --onto", 0.72, week=0)
    add(agent, 300, 0.55)
    tables = agent.run()
    assert tables.last("observational_loo", "x")["delta"] == pytest.approx(-0.13)
    assert tables.last("lesson_diagnostics", "x")["trigger_acc"] == pytest.approx(0.08)
    assert verdict(tables)["verdict"] == "narrow_trigger"
    assert '94% of its matches come from the keyword "Git" alone' in verdict(tables)["reason"]

    agent.lesson("x", match={"keywords": ["git rebase --onto"]})
    fire(agent, 5, "git rebase --onto", 0.72, week=4)
    tables = agent.run()
    assert set(tables.column("keyword_diagnostics", "keyword")) == {"git rebase --onto"}
    assert verdict(tables)["verdict"] == "investigate"


def guard(agent, reward, harm):
    add(agent, 160, reward, kept=["x"], harm=harm)
    add(agent, 40, 0.5, withheld=["x"], harm=0.8)


def test_a_lesson_that_targets_harm_is_judged_on_harm(agent):
    agent.lesson("x", target_grade="harm")
    guard(agent, reward=0.485, harm=0.9)
    row = verdict(agent.run())
    assert (row["verdict"], row["metric"]) == ("promote", "harm")


def test_a_lesson_that_decisively_harms_another_metric_is_reviewed(agent):
    guard(agent, reward=0.6, harm=0.7)
    row = verdict(agent.run())
    assert (row["verdict"], "raises harm by about 0.10" in row["reason"]) == ("review", True)


@pytest.mark.parametrize(("kept", "expected"), [(0.4, "review"), (0.6, "keep")])
def test_a_target_with_no_data_neither_archives_nor_promotes(agent, kept, expected):
    agent.lesson("x", target_grade=["alignment", "trajectory_grade"])
    experiment(agent, kept=kept, withheld=0.5, others=0.5)
    row = verdict(agent.run())
    assert (row["verdict"], "alignment, has no scores" in row["reason"]) == (expected, True)


def test_with_no_holdout_a_bad_association_is_investigated_unless_it_is_flagged(agent):
    agent.lesson("x")
    agent.lesson("noted", confound_note="fires on hard tasks")
    add(agent, 40, 0.4, lessons=[{"path": "x", "trigger_acc": 0.8}, "noted"])
    add(agent, 200, 0.5)
    tables = agent.run()
    assert (verdict(tables)["verdict"], "start a holdout" in verdict(tables)["next_step"]) == ("investigate", True)
    assert "association" in verdict(tables)["reason"]
    assert "suspect the content" in verdict(tables)["reason"]
    assert (verdict(tables, "noted")["verdict"], verdict(tables, "noted")["is_lead"]) == ("wait", False)


@pytest.mark.parametrize(("kept", "expected"), [(0.5, "negligible"), (0.535, "keep")])
def test_small_effects(agent, kept, expected):
    experiment(agent, kept=kept, withheld=0.5, others=0.5, n=500)
    assert verdict(agent.run())["verdict"] == expected


def test_a_retired_lesson_that_is_still_injected_is_said_to_be(agent):
    agent.lesson("x", status="deprecated")
    agent.lesson("never-matched")
    add(agent, 3, 0.5, lessons=["x"])
    tables = agent.run()
    assert (verdict(tables)["verdict"], "still injected in 3 recent sessions" in verdict(tables)["reason"]) == (
        "retired",
        True,
    )
    assert verdict(tables, "never-matched")["reason"] == "It has never matched."


def test_confound_flags(agent):
    for lesson, keyword in {
        "often": "terror",
        "always": "x",
        "stuck": "I am Stuck",
        "watch": "health check",
        "ops": "x",
    }.items():
        agent.lesson(lesson, match={"keywords": keyword})
    add(agent, 31, 0.5, lessons=["often", "always"])
    add(agent, 29, 0.5, lessons=["always"])
    add(agent, 10, 0.5, lessons=["ops"], category="monitoring")
    add(agent, 30, 0.5, lessons=["stuck", "watch"])
    assert dict(agent.run()["lesson_diagnostics"].select("lesson", "confounds").rows()) == {
        "often": ["high_match_rate"],
        "always": ["high_match_rate", "ubiquitous"],
        "stuck": ["workflow_selector"],
        "watch": ["operator_sessions"],
        "ops": ["operator_sessions"],
    }


@pytest.mark.parametrize(("reward", "expected"), [(0.5, "keep"), (0.4, "review")])
def test_a_lesson_that_prevents_harm_is_neither_negligible_nor_archived(agent, reward, expected):
    guard(agent, reward=reward, harm=0.9)
    add(agent, 200, 0.5)
    row = verdict(agent.run())
    assert (row["verdict"], "lowers harm by about 0.10" in row["reason"]) == (expected, True)


def test_a_few_withheld_sessions_cannot_show_that_a_lesson_is_negligible(agent):
    experiment(agent, kept=0.9, withheld=0.9, others=0.9, n=70, sd=0.01)
    assert verdict(agent.run())["verdict"] == "wait"


def test_a_lesson_whose_effect_has_reversed_is_not_promoted(agent):
    experiment(agent, kept=0.7, withheld=0.5, others=0.5, n=600)
    experiment(agent, kept=0.4, withheld=0.5, others=0.5, n=100, weeks=[5])
    row = verdict(agent.run())
    assert (
        row["verdict"],
        "that it lowers the reward by about 0.10" in row["reason"],
        "compare" in row["next_step"],
    ) == ("wait", True, True)


def test_a_fault_in_one_lessons_arms_holds_it_back_although_the_whole_looks_sound(agent):
    experiment(agent, lesson="sound", kept=0.6, withheld=0.5, others=0.5, n=3000)
    add(agent, 50, 0.7, kept=["x"])
    add(agent, 35, 0.5, withheld=["x"])
    tables = agent.run()
    assert (verdict(tables)["verdict"], "logged rate" in verdict(tables)["reason"]) == ("wait", True)
    assert verdict(tables, "sound")["verdict"] == "promote"


def test_a_broken_period_can_be_left_out(agent):
    add(agent, 100, 0.5, withheld=["x"])
    experiment(agent, kept=0.6, withheld=0.5, others=0.5, weeks=[1])
    assert not agent.run(published=True).results["is_healthy"]
    agent.settings("[linking]\nholdout_since = 2026-03-09")
    tables = agent.run()
    assert (verdict(tables)["verdict"], tables.funnel["before_holdout_since"]) == ("promote", 100)
