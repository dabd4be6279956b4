"""Ordinary situations in which a decisive answer would be wrong."""

import numpy as np
import pytest

from benchmarks.calibration.analysis import Analysis
from lesson_pipeline.simulation.model import simulate
from lesson_pipeline.simulation.scenario import Planted, Scenario
from lesson_pipeline_tests.agent import OUTCOMES, iso, outcome
from lesson_pipeline_tests.weekly.analysis.stories import add, experiment, spread


def verdict(tables, lesson="x"):
    return tables.last("lesson_verdicts", lesson)


def ungraded(agent, n, **keys):
    rows = [outcome(f"ungraded-{keys}-{index}", epsilon=0.2, **{"lessons": []} | keys) for index in range(n)]
    agent.append(OUTCOMES, rows)


def test_failures_that_a_lesson_causes_are_not_predicted_away_by_the_missing_judge_or_model(agent):
    groups = {
        "passed": (spread(664, 0.56, 0.1), "kept"),
        "failed": ([0.0] * 136, "kept"),
        "withheld": (spread(200, 0.5, 0.1), ""),
    }
    for name, (rewards, arm) in groups.items():
        setup = {} if name == "failed" else {"llm_judge_model": "judge", "model": "m"}
        for index, reward in enumerate(rewards):
            session = f"{name}-{index:04}"
            agent.record(session, grade=reward, **setup)
            lists = {"lessons": ["x"] if arm else [], "withheld": [] if arm else ["x"]}
            agent.append(OUTCOMES, [outcome(session, epsilon=0.2, **lists)])
    tables = agent.run()
    assert tables.last("holdout_causal", "x")["delta"] == pytest.approx(0.83 * 0.56 - 0.5, abs=0.001)
    assert tables.check("prediction_balanced")["passed"]
    assert verdict(tables)["verdict"] == "wait"
    assert tables["holdout_by_segment"].filter(dimension="model").is_empty()


def test_a_prediction_that_differs_between_the_arms_gives_no_verdict(agent):
    add(agent, 664, 0.56, kept=["x"], model="m")
    add(agent, 136, 0.0, sd=0, kept=["x"], model="error")
    add(agent, 200, 0.5, withheld=["x"], model="m")
    row = verdict(agent.run())
    assert (row["verdict"], row["finding"], "baseline adjustment" in row["reason"]) == ("wait", None, True)


@pytest.mark.parametrize(("scale", "expected"), [(1, "wait"), (5, "review")])
def test_a_lesson_whose_sessions_crash_is_not_promoted_and_is_reviewed_once_that_is_clear(agent, scale, expected):
    add(agent, 102 * scale, 0.56, kept=["x"])
    ungraded(agent, 18 * scale, lessons=["x"], withheld=[])
    add(agent, 30 * scale, 0.5, withheld=["x"])
    tables = agent.run()
    row = tables.last("holdout_causal", "x")
    assert (row["is_decisive"], row["missing_kept"], row["missing_withheld"]) == (True, 0.15, 0)
    assert row["worst_delta"] == pytest.approx((0.85 * 0.56 - 0.5) / 0.88, abs=0.001)
    assert (verdict(tables)["verdict"], verdict(tables)["finding"] == "helps") == (expected, False)


def test_rewards_that_are_mostly_missing_at_random_do_not_block_a_promotion(agent):
    experiment(agent, kept=0.56, withheld=0.5, others=0.5, n=1800)
    ungraded(agent, 2560, lessons=["x"], withheld=[])
    ungraded(agent, 640, withheld=["x"])
    tables = agent.run()
    assert tables.last("holdout_causal", "x")["worst_delta"] == pytest.approx(0.06, abs=0.001)
    assert verdict(tables)["verdict"] == "promote"


def test_what_holds_at_one_look_only_is_an_early_sign_and_no_to_do(agent):
    experiment(agent, kept=0.48, withheld=0.5, others=0.6)
    tables = agent.run()
    row = tables.last("holdout_causal", "x")
    assert row["seq_low"] < row["ci_low"] < row["ci_high"] < 0 < row["seq_high"]
    assert (verdict(tables)["verdict"], verdict(tables)["finding"], verdict(tables)["is_to_do"]) == (
        "wait",
        "early_sign",
        False,
    )
    assert verdict(tables)["reason"].startswith("An early sign")


def test_other_metrics_are_one_family_of_tests(agent):
    def is_decisive(n_idle):
        rows = []
        for arm, n, mean in (("lessons", 160, 0.53), ("withheld", 40, 0.5)):
            for index, (value, idle) in enumerate(zip(spread(n, mean, 0.05), spread(n, 0.5, 0.1), strict=True)):
                grades = {"moved": value} | {f"idle{each}": idle for each in range(n_idle)}
                rows.append(
                    outcome(f"{arm}-{index}", reward=idle, grades=grades, epsilon=0.2, **{"lessons": [], arm: ["x"]})
                )
        agent.write(OUTCOMES, rows)
        agent.settings("[metrics.moved]\n" + "".join(f"[metrics.idle{each}]\n" for each in range(n_idle)))
        row = agent.run(until="holdout_causal").last("holdout_causal", "x", "moved")
        assert 10 < row["e_value"] < 100
        return row["is_decisive"]

    assert (is_decisive(0), is_decisive(9)) == (True, False)


def test_opposite_effects_on_two_models_are_not_negligible_and_the_harmed_one_is_named(agent):
    experiment(agent, kept=0.58, withheld=0.5, others=0.5, n=1000, model="large")
    experiment(agent, kept=0.42, withheld=0.5, others=0.5, n=1000, model="small")
    tables = agent.run()
    rows = tables["holdout_by_segment"].filter(dimension="model").select("segment", "delta")
    assert dict(rows.rows()) == pytest.approx({"large": 0.08, "small": -0.08}, abs=0.001)
    assert verdict(tables)["verdict"] == "review"
    assert "lowers the reward by about 0.080 where the model is small" in verdict(tables)["reason"]


@pytest.mark.parametrize(("with_neither", "expected"), [(0.5, "keep"), (0.55, "negligible")])
def test_twins_are_kept_if_together_they_help(agent, with_neither, expected):
    add(agent, 1280, 0.55, kept=["x", "y"])
    add(agent, 320, 0.55, kept=["x"], withheld=["y"])
    add(agent, 320, 0.55, kept=["y"], withheld=["x"])
    add(agent, 80, with_neither, withheld=["x", "y"])
    tables = agent.run()
    together = tables["holdout_by_twins"].filter(lesson="x").row(0, named=True)
    assert (together["twins"], together["n_withheld"]) == (["y"], 80)
    assert together["delta"] == pytest.approx(0.55 - with_neither, abs=0.001)
    assert [verdict(tables, lesson)["verdict"] for lesson in "xy"] == [expected] * 2
    assert ("together with y" in verdict(tables)["reason"]) == (expected == "keep")


def test_an_inverted_harm_grade_gives_no_verdict_until_its_direction_is_declared(agent):
    agent.lesson("x", target_grade="harm")
    add(agent, 160, 0.5, kept=["x"], harm=0.1)
    add(agent, 40, 0.5, withheld=["x"], harm=0.25)
    add(agent, 400, 0.5, harm=0.25)
    row = verdict(agent.run())
    assert (row["verdict"], row["finding"], "looks inverted" in row["reason"]) == ("wait", None, True)
    agent.settings('[metrics.harm]\nbetter = "lower"')
    row = verdict(agent.run())
    assert (row["verdict"], row["reason"].startswith("There is 0.15 less harm with it")) == ("promote", True)


def test_a_lesson_that_is_still_delivered_is_judged_although_its_file_is_not_found(agent):
    agent.lesson("another")
    experiment(agent, kept=0.36, withheld=0.5, others=0.5)
    row = verdict(agent.run())
    assert (row["verdict"], "file was not found" in row["reason"]) == ("archive", True)
    add(agent, 200, 0.5, weeks=[1])
    assert verdict(agent.run())["verdict"] == "ghost"


def test_a_lesson_that_is_never_withheld_is_told_that_its_coin_is_broken(agent):
    experiment(agent, lesson="sound", kept=0.5, withheld=0.5, others=0.5, n=2000)
    add(agent, 138, 0.5, kept=["x"])
    tables = agent.run()
    assert verdict(tables)["reason"].startswith("Its coin is broken: it was kept 138 times and withheld 0")
    assert tables.last("holdout_causal", "x")["weeks_to_answer"] is None


@pytest.mark.parametrize(("share", "cause"), [(0, "holdout_running"), (0.08, "withheld_share")])
def test_a_wrong_rate_is_named_first_and_no_answer_is_promised(agent, share, cause):
    random = np.random.default_rng(0)
    rows = []
    for index, coins in enumerate(random.random((600, 4)) < share):
        lists = {
            key: [name for name, coin in zip("wxyz", coins, strict=True) if coin == arm]
            for key, arm in (("lessons", False), ("withheld", True))
        }
        rows.append(outcome(f"session-{index}", iso(minutes=index), reward=random.random(), epsilon=0.2, **lists))
    agent.write(OUTCOMES, rows)
    tables = agent.run()
    failed = tables["check_results"].remove("passed")["name"].to_list()
    assert (failed[0], {"independent_coins", "lesson_coins"} & set(failed)) == (cause, set())
    assert tables["holdout_causal"]["weeks_to_answer"].count() == 0
    assert not tables["lesson_verdicts"]["reason"].str.contains("more week").any()


def test_an_association_within_noise_is_no_lead_and_none_takes_a_lesson_off_the_exempt_list(agent):
    agent.write("state/lesson-policy/manifest.yaml", "exempt: [safety]")
    add(agent, 8, 0.47, sd=0.1, lessons=["x"])
    add(agent, 40, 0.3, sd=0.1, lessons=["safety"])
    add(agent, 300, 0.5, sd=0.1)
    tables = agent.run()
    assert (verdict(tables)["verdict"], verdict(tables)["is_lead"]) == ("wait", False)
    assert verdict(tables, "safety")["next_step"].endswith("leave it exempt.")


def simulated(*lessons, n_sessions=6000, n_weeks=8, **design):
    return Analysis(simulate(Scenario(lessons, n_sessions, n_weeks, **design)))


def at_the_end(analysis, column="verdict"):
    return dict(analysis.verdicts.filter(week=analysis.history.weeks[-1]).select("lesson", column).rows())


def test_a_few_failures_with_no_model_do_not_hide_the_segments_of_another_lesson():
    analysis = simulated(Planted("x", 0.5, model_effect=0.08), Planted("fails", 0.1, fail_chance=0.1))
    assert at_the_end(analysis)["x"] == "review"


def test_harm_in_a_segment_is_no_to_do_once_the_lesson_is_kept_out_of_it(agent):
    experiment(agent, kept=0.58, withheld=0.5, others=0.5, model="large", weeks=[0, 5])
    experiment(agent, kept=0.42, withheld=0.5, others=0.5, model="small")
    assert agent.run().column("lesson_verdicts", "verdict") == ["review"] * 4 + ["wait"] * 2


def test_a_crash_in_an_easy_session_is_charged_its_whole_score(agent):
    add(agent, 178, 0.95, sd=0.01, kept=["x"], category="easy")
    ungraded(agent, 22, lessons=["x"], withheld=[], category="easy")
    add(agent, 50, 0.85, sd=0.01, withheld=["x"], category="easy")
    add(agent, 1000, 0.4)
    row = agent.run(until="holdout_causal").last("holdout_causal", "x")
    assert row["worst_delta"] == pytest.approx((0.89 * 0.95 - 0.85) / (228 / 250), abs=0.002)


def test_a_lesson_that_only_travels_with_a_good_one_gets_no_credit():
    verdicts = at_the_end(simulated(Planted("good", 1, 0.1), Planted("useless", 1)))
    assert verdicts == {"good": "promote", "useless": "negligible"}


def test_twins_that_do_harm_together_are_reviewed_and_stay_twins_through_a_rewrite():
    analysis = simulated(Planted("x", 0.6, -0.1, rewrites=((3, -0.1),)), Planted("twin", 0.6, -0.1, twin_of="x"))
    assert at_the_end(analysis) == {"x": "review", "twin": "review"}
    assert "together with twin" in at_the_end(analysis, "reason")["x"]


def test_a_lesson_that_has_stopped_working_without_an_edit_is_no_longer_promoted(agent):
    experiment(agent, kept=0.7, withheld=0.5, others=0.5, n=400)
    experiment(agent, kept=0.5, withheld=0.5, others=0.5, n=200, weeks=range(1, 13))
    tables = agent.run()
    assert (tables.column("lesson_verdicts", "verdict")[0], verdict(tables)["verdict"]) == ("promote", "wait")
    assert (verdict(tables)["finding"], "not held lately" in verdict(tables)["reason"]) == (None, True)


def test_removing_the_lesson_that_made_sessions_crash_heals_the_experiment():
    analysis = simulated(Planted("crashes", 0.8, crash_chance=0.3, deleted_in_week=3), Planted("good", 0.3, 0.1))
    assert analysis.health["is_healthy"].to_list()[-3:] == [False, True, True]
    assert at_the_end(analysis) == {"crashes": "review", "good": "promote"}


def test_scores_that_barely_vary_do_not_rule_out_a_rare_disaster(agent):
    experiment(agent, kept=0.95, withheld=0.95, others=0.95, sd=0.01)
    tables = agent.run()
    assert tables.last("holdout_causal", "x")["seq_high"] == pytest.approx(3 / 40 * 0.95, abs=0.001)
    assert verdict(tables)["verdict"] == "wait"
