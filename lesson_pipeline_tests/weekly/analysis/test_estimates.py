from dataclasses import replace
from datetime import timedelta
from itertools import product

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import stats

from benchmarks.calibration.analysis import Analysis
from lesson_pipeline.settings.declarations import Baseline, Settings
from lesson_pipeline.simulation.model import simulate
from lesson_pipeline.simulation.scenario import Planted, Scenario, long_tail
from lesson_pipeline.simulation.truth import planted_truth
from lesson_pipeline.simulation.workspace import write_outcomes, write_workspace
from lesson_pipeline.weekly.analysis.estimates.baseline import other_coins
from lesson_pipeline.weekly.analysis.estimates.estimator import Estimator
from lesson_pipeline.weekly.analysis.estimates.selection_bias import compare_estimates
from lesson_pipeline.weekly.analysis.scores import each_metric
from lesson_pipeline.weekly.tables.estimates import HOLDOUT_CAUSAL, OBSERVATIONAL_LOO
from lesson_pipeline_tests.agent import OUTCOMES, START, Agent, iso, outcome
from lesson_pipeline_tests.weekly.analysis.stories import add, experiment, spread

UNADJUSTED = "[baseline]\nenabled = false\n"
SMALL = Scenario(long_tail(12, 4, 0.3, 0), n_sessions=900, n_weeks=8, rematch=0.2, ungraded_share=0.05, change_week=5)


def test_the_observational_delta_is_welchs_and_leaves_out_ungraded_sessions(agent):
    add(agent, 8, 0.6, sd=0.2, lessons=["x"])
    add(agent, 120, 0.55)
    agent.append(OUTCOMES, [outcome("ungraded", lessons=["x"])])
    row = agent.run().last("observational_loo", "x")
    theirs = stats.ttest_ind(spread(8, 0.6, 0.2), spread(120, 0.55, 0.05), equal_var=False)
    assert (row["n_with"], row["n_without"]) == (8, 120)
    assert [row[key] for key in ("delta", "p_value", "ci_low", "ci_high")] == pytest.approx(
        [0.05, theirs.pvalue, *theirs.confidence_interval()]
    )


def test_controlling_for_category_undoes_simpsons_paradox(agent):
    add(agent, 30, 0.35, lessons=["x"], category="hard")
    add(agent, 10, 0.82, lessons=["x"], category="easy")
    add(agent, 9, 0.2, lessons=["x"], category="no control group")
    add(agent, 10, 0.30, category="hard")
    add(agent, 100, 0.80, category="easy")
    row = agent.run().last("observational_loo", "x")
    assert row["delta"] < -0.3
    assert row["controlled_delta"] == pytest.approx((30 * 0.05 + 10 * 0.02) / 40)


def test_the_recent_delta_sees_four_weeks_only(agent):
    for week, mean in ((0, 0.2), (4, 0.6)):
        add(agent, 10, mean, lessons=["x"], weeks=[week])
        add(agent, 100, 0.5, weeks=[week])
    tables = agent.run()
    assert tables.column("observational_loo", "recent_delta") == pytest.approx([-0.3] * 4 + [0.1])
    assert tables.last("observational_loo", "x")["controlled_delta"] == pytest.approx(-0.1)


@pytest.mark.parametrize(
    ("n_with", "n_without", "reason"), [(4, 100, "too_few_with"), (5, 99, "too_few_without"), (5, 100, None)]
)
def test_observational_floors(agent, n_with, n_without, reason):
    add(agent, n_with, 0.6, lessons=["x"])
    add(agent, n_without, 0.5)
    row = agent.run().last("observational_loo", "x")
    assert (row["n_with"], row["skip_reason"], row["delta"] is None) == (n_with, reason, bool(reason))


def test_the_wald_ratio_by_hand(agent):
    agent.settings(UNADJUSTED)
    add(agent, 80, 0.7, kept=["x"])
    add(agent, 20, 0.5, withheld=["x"])
    add(agent, 20, 0.7, withheld=["x"], delivered_anyway=["x"])
    tables = agent.run()
    row = tables.last("holdout_causal", "x")
    assert (row["n_kept"], row["n_withheld"], row["n_delivered_anyway"]) == (80, 40, 20)
    assert (row["itt_delta"], row["delta"]) == pytest.approx((0.1, 0.2))
    theirs = stats.ttest_ind(spread(80, 0.7, 0.05), spread(20, 0.5, 0.05) + spread(20, 0.7, 0.05), equal_var=False)
    assert row["p_value"] == pytest.approx(theirs.pvalue)
    assert (tables.last("weekly_kpi")["itt_delta"], tables.last("weekly_kpi")["lesson_delta"]) == pytest.approx(
        (0.1, 0.2)
    )


def test_a_change_of_rate_as_scores_jump_is_not_an_effect(agent):
    agent.settings(UNADJUSTED)
    for epsilon, mean, effect, n_withheld in ((0.2, 0.3, 0.1, 40), (0.05, 0.7, 0.0, 10)):
        add(agent, 200 - n_withheld, mean + effect, kept=["x"], epsilon=epsilon)
        add(agent, n_withheld, mean, withheld=["x"], epsilon=epsilon)
    tables = agent.run()
    row = tables.last("holdout_causal", "x")
    assert (row["itt_delta"], tables.last("weekly_kpi")["lesson_delta"]) == pytest.approx((0.05, 0.05))
    assert row["delta"] == pytest.approx(0.1 * 0.16 / (0.16 + 0.0475))


@pytest.mark.parametrize(
    ("kept", "withheld", "anyway", "unknown", "reason"),
    [
        (9, 10, 0, 0, "too_few_kept"),
        (10, 9, 5, 0, "too_few_withheld"),
        (10, 18, 0, 1, "order_unknown"),
        (10, 19, 0, 1, None),
        (30, 0, 0, 0, "too_few_withheld"),
    ],
)
def test_causal_floors(agent, kept, withheld, anyway, unknown, reason):
    add(agent, kept, 0.6, kept=["x"])
    add(agent, withheld, 0.5, withheld=["x"])
    add(agent, anyway, 0.5, withheld=["x"], delivered_anyway=["x"])
    add(agent, unknown, 0.5, kept=["x"], withheld=["x"])
    row = agent.run().last("holdout_causal", "x")
    assert (row["n_kept"], row["n_withheld"], row["skip_reason"]) == (kept, withheld + anyway, reason)
    assert {row[key] is None for key in ("itt_delta", "delta", "q_value", "e_value", "shrunk_delta")} == {bool(reason)}


def test_weeks_to_answer_follows_the_recent_rate_and_is_null_once_flips_stop(agent):
    agent.settings(UNADJUSTED)
    experiment(agent, kept=0.5, withheld=0.5, others=0.5, n=100, sd=0.15, weeks=range(4))
    add(agent, 1, 0.5, weeks=[7])
    rows = agent.run()["holdout_causal"].to_dicts()
    assert rows[3]["weeks_to_answer"] == np.ceil(4 * ((rows[3]["detectable_delta"] / 0.05) ** 2 - 1))
    assert rows[0]["delta"] is None
    assert rows[0]["weeks_to_answer"] == pytest.approx((2.8 * 0.15 / 0.05) ** 2 / (25 * 0.16) - 1, abs=3)
    assert rows[7]["weeks_to_answer"] is None


def test_the_pipelines_e_value_has_mean_one_over_all_assignments():
    """Six pairs over two weeks, through the real scaling and both adjustments, beside a lesson that has an effect."""
    simulation = simulate(Scenario((Planted("x", 1.0), Planted("y", 1.0, 0.2)), n_sessions=6, n_weeks=2, epsilon=0.3))
    analysis, settings = Analysis(simulation), Settings(baseline=Baseline(other_coins_errors=0))
    scores, mean = next(each_metric(analysis.history, analysis.adjusted, settings)), 0.0
    for own in map(np.array, product([False, True], repeat=6)):
        kept = analysis.history.coins.kept.copy()
        kept[analysis.history.coins.pairs.column == 0] = own
        coins = replace(analysis.history.coins, kept=kept, delivered=kept)
        noise = other_coins(scores, coins, settings.baseline)
        assert noise[coins.pairs.column == 0].any()
        estimator = Estimator(scores, coins, noise, settings.holdout)
        estimator.is_scored = np.True_
        mean += np.where(own, 0.7, 0.3).prod() * estimator.e_values()[-1, 0]
    assert mean == pytest.approx(1, abs=1e-12)


def test_another_lessons_coin_is_taken_out_once_earlier_weeks_have_shown_its_effect():
    simulation = simulate(Scenario((Planted("idle", 1.0), Planted("strong", 1.0, 0.4)), n_sessions=4000, n_weeks=10))
    never = Settings(baseline=Baseline(other_coins_errors=1e9))
    adjusted, plain = (
        Analysis(simulation, settings=each).causal.filter(lesson="idle")["se"] for each in (Settings(), never)
    )
    assert adjusted[0] == plain[0]
    assert adjusted[-1] < 0.8 * plain[-1]


def test_nothing_known_only_after_the_coin_reaches_the_adjustment(agent, tmp_path):
    def history(agent, seed):
        before, after = np.random.default_rng(0), np.random.default_rng(seed)
        for n in range(80):
            name, ended = f"{n:08}", iso(days=n // 5, minutes=10 * n)
            afterwards = {"category": str(after.choice(["a", "b"])), "duration_seconds": int(after.integers(999))}
            agent.record(
                name, ended, before.random(), recommended_category=str(before.choice(["a", "b"])), **afterwards
            )
            start = (START + timedelta(days=n // 5)).timestamp()
            for ts, lessons in (
                (start, before.choice(list("pqrs"), 2, replace=False)),
                (start + 9, after.choice(list("pqrst"), 2)),
            ):
                coins = after.random(2) < 0.5
                agent.dropout(name, ts, lessons[coins].tolist(), lessons[~coins].tolist(), epsilon=0.5)
        return agent.run(until="adjusted_grades")

    other = Agent(tmp_path / "other")
    first, second = history(agent, 1), history(other, 2)
    assert first["assignments"].rows() != second["assignments"].rows()
    assert_frame_equal(first["adjusted_grades"], second["adjusted_grades"])
    other.settings("[baseline]\nuse_inferred_category = true")
    assert other.run(until="adjusted_grades")["adjusted_grades"].rows() != second["adjusted_grades"].rows()


def test_planted_effects_are_recovered_where_the_observational_delta_has_the_wrong_sign(agent):
    lessons = (
        Planted("helps", 0.25, 0.08, loading=1.2),
        Planted("hurts", 0.25, -0.08, loading=-1.2),
        Planted("idle", 0.25, loading=1),
    )
    simulation = simulate(Scenario(lessons, n_sessions=6000, n_weeks=4, rematch=0.15))
    write_outcomes(simulation, agent.path)
    tables, truth = agent.run(), planted_truth(simulation).effects
    for lesson in ("helps", "hurts", "idle"):
        causal, effect = tables.last("holdout_causal", lesson), truth.filter(lesson=lesson)["effect"][-1]
        assert causal["ci_low"] < effect < causal["ci_high"]
        assert abs(tables.last("observational_loo", lesson)["delta"] - effect) > 0.05
        assert (
            causal["is_decisive"] == tables.last("selection_bias", lesson)["sign_flip_confirmed"] == (lesson != "idle")
        )


@pytest.mark.parametrize("lists_kept_from", [0, 99])
def test_hook_logs_give_the_estimates_that_calibration_measures(agent, lists_kept_from):
    simulation = simulate(SMALL)
    write_workspace(simulation, agent.path, lists_kept_from=lists_kept_from, pair_log=True)
    tables, direct = agent.run(), Analysis(simulation)
    assert_frame_equal(tables["holdout_causal"].filter(metric="reward"), direct.causal)
    assert_frame_equal(tables["weekly_kpi"].filter(metric="reward"), direct.kpi)


def test_later_sessions_change_no_earlier_week(agent):
    simulation = simulate(replace(SMALL, lessons=(*SMALL.lessons, Planted("gone", 0.2, deleted_in_week=2))))
    write_workspace(simulation, agent.path, range(6), pair_log=True)
    early = agent.run()
    write_workspace(simulation, agent.path, range(6, 8), pair_log=True)
    add(agent, 50, 0.4, kept=["brand-new"], category="new", model="new", weeks=[-50], harm=0.5)
    late, last = agent.run(), early["sessions"]["week"].max()
    assert early["holdout_causal"]["delta"].count() > 20
    for name, table in early.items():
        if "week" in table.columns:
            assert_frame_equal(late[name].filter(pl.col("week") <= last), table, rel_tol=1e-9, abs_tol=1e-12)


DEGENERATE = {
    "constant rewards": lambda agent: experiment(agent, kept=0.7, withheld=0.7, others=0.7, sd=0, weeks=range(7)),
    "constant within each arm": lambda agent: experiment(agent, kept=1, withheld=0, others=0, sd=0),
    "an empty arm": lambda agent: add(agent, 150, 0.5, withheld=["x"]),
    "in every session": lambda agent: add(agent, 150, 0.5, lessons=["x"]),
    "one session": lambda agent: add(agent, 1, 0.5, kept=["x"]),
    "no lessons": lambda agent: add(agent, 150, 0.5),
    "no rewards": lambda agent: agent.write(OUTCOMES, [outcome("a", lessons=["x"], epsilon=0.2)]),
    "no lesson logs": lambda agent: agent.record("aaaaaaaa"),
    "all delivered anyway": lambda agent: add(agent, 50, 0.5, kept=["y"], withheld=["x"], delivered_anyway=["x"]),
    "empty weeks": lambda agent: experiment(agent, kept=0.6, withheld=0.5, others=0.5, weeks=[0, 5]),
}


@pytest.mark.parametrize("case", DEGENERATE)
def test_degenerate_data_gives_a_reason_or_a_sound_number(agent, case):
    DEGENERATE[case](agent)
    tables = agent.run(published=True)
    for table in tables.values():
        assert all(column.is_finite().all() for column in table.select(pl.col(pl.Float64)))
    for name in ("observational_loo", "holdout_causal", "weekly_kpi"):
        assert (tables[name]["ci_low"].is_null() == tables[name]["skip_reason"].is_not_null()).all()
    if case == "constant rewards":
        assert tables.last("holdout_causal", "x")["skip_reason"] == "no_variation"


@pytest.mark.parametrize(
    ("observational", "causal", "q_value", "n_withheld", "gap", "flips"),
    [
        (-0.015, 0.197, 0.01, 30, 0.212, (True, True)),
        (0.116, -0.044, 0.2, 30, 0.160, (True, False)),
        (0.116, -0.044, 0.01, 29, 0.160, (False, False)),
        (0.02, 0.05, 0.01, 30, 0.03, (False, False)),
    ],
)
def test_the_gap_and_the_flip(observational, causal, q_value, n_withheld, gap, flips):
    key = {"week": START.date(), "metric": "reward", "lesson": "x"}
    seen = OBSERVATIONAL_LOO.from_dicts([key | {"delta": observational, "se": 0.03}])
    caused = HOLDOUT_CAUSAL.from_dicts(
        [key | {"delta": causal, "se": 0.04, "q_value": q_value, "n_kept": 99, "n_withheld": n_withheld}]
    )
    row = compare_estimates(seen, caused, Settings()).row(0, named=True)
    assert (row["selection_bias_gap"], row["gap_q_value"]) == pytest.approx((gap, 2 * stats.norm.sf(gap / 0.05)))
    assert row["high_gap"] == row["gap_confirmed"] == (gap > 0.1)
    assert (row["sign_flip"], row["sign_flip_confirmed"]) == flips
