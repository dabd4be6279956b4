"""The lessons as a whole: all-off sessions, and the coins of all lessons together."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy import sparse

from benchmarks.calibration.analysis import SETTINGS, Analysis
from lesson_pipeline.simulation.model import simulate
from lesson_pipeline.simulation.scenario import Planted, Scenario
from lesson_pipeline.stats.coins import PairSums, streak_totals
from lesson_pipeline.weekly.analysis.advice.all_off_advice import recommend_all_off
from lesson_pipeline.weekly.tables.estimates import ALL_OFF_EFFECT
from lesson_pipeline.weekly.tables.linked import GRADES, SESSIONS
from lesson_pipeline_tests.weekly.analysis.stories import add

OVERLAPPING = tuple(Planted(f"lesson-{index}", 0.5, 0.15) for index in range(12))


def test_all_off_sessions_find_what_lessons_that_cover_for_each_other_do_together():
    analysis = Analysis(simulate(Scenario(OVERLAPPING, 1200, 3, most_gain=0.15, all_off_rate=0.2)))
    row = analysis[ALL_OFF_EFFECT].row(-1, named=True)
    assert (row["delta"], row["standing"]) == (pytest.approx(0.15, abs=0.025), "strong")
    assert (row["n_on"], row["n_off"]) == tuple(np.bincount(analysis[SESSIONS]["all_off"]))
    assert row["seq_low"] < row["ci_low"] < row["ci_high"] < row["seq_high"]
    assert analysis.health["is_healthy"].all()
    # One lesson adds nothing to the others. Counting all-off sessions as "without it" would credit each with 0.04.
    assert analysis.observational["delta"].tail(12).mean() == pytest.approx(0, abs=0.015)
    assert analysis.plateau["level"][-1] == pytest.approx(0, abs=0.01)


def test_a_rate_that_changes_with_the_times_is_no_effect_and_sessions_without_a_coin_do_not_count(agent):
    for week, mean, n_off in ((0, 0.3, 100), (1, 0.7, 20)):
        for all_off, n in ((True, n_off), (False, 200 - n_off)):
            add(agent, n, mean, all_off=all_off, all_off_rate=n_off / 200, weeks=[week])
    add(agent, 50, 0.1, all_off=True, all_off_rate=1, weeks=[1])
    add(agent, 50, 0.9, weeks=[1])
    row = agent.run(until="holdout_causal").last("all_off_effect")
    assert (row["n_on"], row["n_off"], row["delta"], row["standing"]) == (
        280,
        120,
        pytest.approx(0, abs=0.002),
        "unsure",
    )


def test_an_all_off_effect_is_untrusted_if_one_arm_loses_its_worst_scores():
    analysis = Analysis(simulate(Scenario((Planted("x", 0.5),), 1500, 1, all_off_rate=0.2)))
    lost = analysis[SESSIONS].filter(pl.col("reward") < 0.45, ~pl.col("all_off"))["session_key"].implode()
    analysis.grades = analysis[GRADES].remove(pl.col("session_key").cast(pl.String).is_in(lost))
    row = analysis[ALL_OFF_EFFECT].row(-1, named=True)
    assert (row["is_decisive"], row["is_missing_unevenly"], row["standing"]) == (True, True, "untrusted")


def test_all_off_sessions_are_recommended_to_a_small_team_until_it_has_them():
    def advice(scenario):
        analysis = Analysis(simulate(scenario))
        return recommend_all_off(analysis[SESSIONS], analysis.causal, analysis.history.weeks[-1], SETTINGS)

    small = Scenario(tuple(Planted(f"lesson-{index}", 0.1) for index in range(8)), 400, 4, top_share=0.5)
    # (2.8 × 0.5 / 0.05)² / (0.2 × 0.8) is about 4,900 sessions, at 100 a week.
    assert (advice(small)["n_lessons"], advice(small)["weeks_to_answer"]) == (8, pytest.approx(49.5, abs=0.5))
    assert advice(replace(small, all_off_rate=0.2)) is None
    assert advice(replace(small, n_sessions=8000, top_share=None)) is None


def test_exactly_one_of_two_lessons_in_each_session_is_no_experiment(agent):
    add(agent, 25, 0.6, kept=["a"], withheld=["b"], epsilon=0.5)
    add(agent, 25, 0.75, kept=["b"], withheld=["a"], epsilon=0.5)
    tables = agent.run(until="holdout_causal")
    assert "a and b are tied: one is kept and the other withheld" in tables.check("independent_coins")["detail"]
    assert tables.column("holdout_causal", "standing") == ["untrusted"] * 2


def test_the_evidence_that_two_coins_are_tied_by_hand():
    sums = PairSums(3)
    sums.add(sparse.csr_array(np.tile([[1.0, 1, -1], [-1, 1, 1]], (15, 1))))
    # Σx = −30 and V = 30 × 5/6 = 25, so log e = (0.25 × 900 / 13.5 − ln 13.5) / 2.
    assert sums.closest(np.ones(3, dtype=bool), 0) == (pytest.approx(7.032, abs=0.001), 0, 2, False)


def test_a_streak_ends_at_a_miss_and_with_its_series():
    hits, is_first = np.array([[1, 1, 0, 1, 1, 1], [1, 0, 0, 0, 1, 0]], dtype=bool)
    assert streak_totals(np.arange(1.0, 7), hits, is_first).tolist() == [1, 3, 0, 4, 5, 11]
