"""What follows from acting on the advice: versions, changes, groups, the prune list and the plan."""

import json
from datetime import timedelta

import polars as pl
import pytest

from benchmarks.calibration.analysis import Analysis
from lesson_pipeline.settings.declarations import Holdout
from lesson_pipeline.simulation.model import simulate
from lesson_pipeline.simulation.scenario import Planted, Scenario
from lesson_pipeline.weekly.analysis.estimates.holdout import decisive
from lesson_pipeline_tests.agent import OUTCOMES, START, iso, outcome
from lesson_pipeline_tests.weekly.analysis.stories import add, experiment, spread

MANIFEST = "state/lesson-policy/manifest.yaml"


def test_a_rewrite_is_judged_on_its_own_sessions_and_earlier_weeks_keep_their_text():
    mended = Planted("x", 0.5, -0.13, rewrites=((6, 0.1),))
    analysis = Analysis(simulate(Scenario((mended,), n_sessions=2400, n_weeks=16)))
    verdicts, changes = analysis.verdicts["verdict"].to_list(), analysis.changes
    assert (verdicts[5], verdicts[6], verdicts[-1]) == ("archive", "review", "promote")
    assert analysis.verdicts.select("action", "does_harm").row(6) == (None, False)  # It may well be mended.
    assert f"rewritten on {analysis.history.weeks[6]}" in analysis.verdicts["reason"][6]
    assert analysis.by_version.tail(2)["delta"].to_list() == pytest.approx([-0.13, 0.1], abs=0.04)
    assert analysis.causal["delta"][-1] == pytest.approx((6 * -0.13 + 10 * 0.1) / 16, abs=0.03)
    assert changes["week"].to_list() == analysis.history.weeks[6:]
    assert changes.select("conclusion", "outcome").row(-1) == ("rose", "worked")
    assert changes["summary"][-1].startswith("Your rewrite worked.")


def test_each_further_text_needs_more_evidence():
    lessons = pl.DataFrame({"lesson": ["x"], "target_grade": ["reward"]})

    def third_is_decisive(e_value):
        rows = pl.DataFrame({"e_value": [1.0, None, 1.0, e_value]}).with_columns(
            week=0, metric=pl.lit("reward"), lesson=pl.lit("x")
        )
        return decisive(rows, lessons, Holdout())[-1]

    assert (third_is_decisive(89.0), third_is_decisive(91.0)) == (False, True)  # 3 tests / 0.1, times 3.


def test_a_to_do_leaves_the_list_when_it_is_done_or_dismissed(agent):
    for lesson, kept in (("done", 0.6), ("dismissed", 0.4), ("changed", 0.4)):
        experiment(agent, lesson=lesson, kept=kept, withheld=0.5, others=0.5)
    agent.write(MANIFEST, "validated_core: [done]")
    agent.settings(
        '[verdicts]\ndismissed = [{lesson = "lessons/dismissed.md", verdict = "archive", reason = "required by law"},'
        ' {lesson = "changed", verdict = "negligible", reason = "it is short"}]'
    )
    results = agent.run(published=True).results
    assert results["actions"] == ["changed"]
    assert [(each["lesson"], each["verdict"], each["dismissed"]) for each in results["lessons"]] == [
        ("changed", "archive", None),
        ("dismissed", "archive", "required by law"),
        ("done", "keep", None),
    ]


def test_the_unproven_are_estimated_together_without_the_lesson_that_was_proven_before(agent):
    agent.settings("[pruning]\ngroup_weeks = 1")
    agent.lesson("good/x")
    experiment(agent, lesson="good/x", kept=0.7, withheld=0.5, others=0.5, n=400, weeks=[0, 1])
    for index in range(40):
        agent.lesson(f"small/{index}", "Twelve letters")
        add(agent, 32, 0.48, kept=[f"small/{index}"], weeks=[1])
        add(agent, 8, 0.5, withheld=[f"small/{index}"], weeks=[1])
    groups = (
        agent.run()["lesson_groups"].filter(week=pl.col("week").max()).rows_by_key("group", named=True, unique=True)
    )
    unproven = groups["unproven"]
    assert (unproven["n_lessons"], unproven["n_pairs"], unproven["finding"]) == (40, 1600, "hurts")
    assert (unproven["delta"], groups["small"]["delta"]) == pytest.approx((-0.02, -0.02), abs=0.001)
    assert groups["good"]["delta"] == pytest.approx(0.2, abs=0.02)
    assert unproven["tokens_per_session"] == pytest.approx(
        4 * 1280 / 3600
    )  # 16 characters, in 1,280 of 3,600 sessions.
    assert unproven["standing"] == "strong"


def test_the_prune_list_is_by_tokens_saved_and_spares_the_exempt_the_helpful_and_the_unknown(agent):
    for lesson in ("never", "exempt", "rare", "helpful"):
        agent.lesson(lesson)
    agent.lesson("idle", "A much longer text " * 20)
    agent.lesson("gated", match={"session_categories": ["poetry"]})
    agent.write("lessons/invalid.md", "---\nmatch: [\n---\nIts keywords cannot be read.")
    agent.write(MANIFEST, "exempt: [exempt]")
    weeks = range(14)
    experiment(agent, lesson="idle", kept=0.5, withheld=0.5, others=0.5, sd=0.05, weeks=weeks)
    experiment(agent, lesson="helpful", kept=0.65, withheld=0.5, others=0.5, sd=0.1, weeks=weeks)
    add(agent, 1, 0.5, kept=["rare"], weeks=[13])
    tables = agent.run()
    listed = tables["prune_candidates"].filter(week=pl.col("week").max())
    assert listed.select("lesson", "reason").rows() == [
        ("idle", "worth_little"),
        ("gated", "category_never_seen"),
        ("never", "never_matched"),
    ]
    assert listed["largest_benefit"].to_list() == [tables.last("holdout_causal", "idle")["seq_high"], None, None]
    assert listed["risk_per_session"].to_list() == pytest.approx([0.1 * 2 * 0.05 / 32**0.5, 0, 0], rel=0.15)
    assert tables["prune_candidates"].filter(week=START.date()).is_empty()


def test_the_plan_spares_the_settled_and_is_not_rewound_by_an_earlier_report(agent):
    agent.lesson("exempt")
    agent.write(MANIFEST, "exempt: [exempt]")
    for lesson in ("proven", "small", "rare"):
        agent.lesson(lesson)
    add(agent, 10, 0.5)
    experiment(agent, lesson="proven", kept=0.6, withheld=0.5, others=0.5, weeks=[1])
    experiment(agent, lesson="small", kept=0.5, withheld=0.5, others=0.5, weeks=[1])
    add(agent, 4, 0.5, kept=["rare"], weeks=[1])
    results = agent.run(published=True, week=START.date()).results
    plan = json.loads((agent.out / "holdout-plan.json").read_text())
    assert plan["rates"] == {"exempt": 0, "proven": 0.05, "small": 0.05, "rare": 0.5}
    assert (plan["schema_version"], plan["run_id"], results["week"]) == (1, results["run"]["run_id"], START.date())


def test_rates_that_follow_a_plan_trip_no_check_and_mark_no_chart(agent):
    for week, rates in enumerate([(0.2, 0.2), (0.05, 0.5), (0.5, 0.05)]):
        for lesson, rate in zip("xy", rates, strict=True):
            for arm, n in (("lessons", round(200 * (1 - rate))), ("withheld", round(200 * rate))):
                lists = {"lessons": [], arm: [{"path": lesson, "epsilon": rate}]}
                rows = [
                    outcome(f"{week}-{lesson}-{arm}-{index}", iso(weeks=week), reward=reward, category="code", **lists)
                    for index, reward in enumerate(spread(n, 0.5, 0.1))
                ]
                agent.append(OUTCOMES, rows)
    tables = agent.run(now=START + timedelta(weeks=3))
    assert tables["check_results"].remove("passed").is_empty()
    assert not tables["weekly_context"]["rates_changed"].any()


def test_nothing_is_said_of_a_group_on_the_strength_of_a_lesson_that_has_left_it():
    lessons = (Planted("strong", 0.6, 0.3), *(Planted(f"idle-{index}", 0.1) for index in range(5)))
    unproven = Analysis(simulate(Scenario(lessons, n_sessions=3000, n_weeks=2))).groups.filter(group="unproven")
    assert unproven["ci_low"][-1] > 0.03
    assert (unproven["finding"].count(), unproven["seq_low"][-1] < 0 < unproven["seq_high"][-1]) == (0, True)


def test_old_logs_and_missing_grades_put_no_lesson_on_the_prune_list(agent):
    add(agent, 140, 0.5, lessons=["x"], weeks=range(14))
    experiment(agent, kept=0.5, withheld=0.5, others=0.5, sd=0.1, weeks=[14])
    agent.append(
        OUTCOMES, [outcome(f"ungraded-{week}", iso(weeks=week), lessons=["x"], epsilon=0.2) for week in range(15, 21)]
    )
    assert agent.run()["prune_candidates"].filter(pl.col("week") >= START.date() + timedelta(weeks=18)).is_empty()
