"""A small seeded version of `make calibrate`, with margins for its few histories."""

import numpy as np
import pytest

from benchmarks.calibration import closed_loop, costs, looks
from benchmarks.calibration.estimates import FLIPS, HARD_CASES, measure, scenario


def mean_of(histories):
    return {
        name: np.mean([history[name] for history in histories], axis=0)
        for name, value in histories[0].items()
        if value is not None
    }


def figures(effect_share, design):
    return mean_of(
        [measure(scenario(seed, effect_share, n_lessons=100, n_sessions=6000, **design)) for seed in range(4)]
    )


@pytest.mark.parametrize("design", FLIPS | HARD_CASES)
def test_with_no_effects_we_are_silent_and_the_plain_method_is_not(design):
    found = figures(0, (FLIPS | HARD_CASES)[design])
    assert found["false_ever_decisive"] <= 0.5
    assert 0.93 <= found["coverage"] <= 0.995
    assert found["sequence_misses"] <= 0.05
    assert found["kpi_coverage"] >= 0.9
    assert abs(found["mean_error"]) < 0.005
    assert found["false_observational"] > 25


@pytest.mark.parametrize(("design", "least_found"), [("one flip", 7), ("repeats", 3)])
def test_planted_effects_are_found_and_adjustment_and_shrinkage_pay(design, least_found):
    found = figures(0.1, FLIPS[design])
    assert found["true_q"] >= least_found
    assert found["false_share"] < 0.1
    assert found["variance_cut"] > 0.2
    assert found["rmse_ratio"] < 0.7


def test_the_detector_finds_a_rise():
    rising = (scenario(seed, 0, n_lessons=40, common_effect=looks.RISE) for seed in range(3))
    assert all(looks.finds_rise(each)["improving"] for each in rising)


def test_a_year_of_weekly_looks_at_idle_lessons_seldom_claims_anything():
    years = [looks.year(seed, **design) for seed, design in enumerate(looks.TEAMS.values())]
    found = [looks.false_claims(each) for each in (*years, looks.often_rewritten(looks.year(9)))]
    assert (
        sum(bool(history[claim]) for history in found for claim in ("verdict", "trend", "level", "group", "change"))
        <= 2
    )


@pytest.mark.parametrize("trap", looks.TRAPS)
def test_a_trap_never_gets_its_wrong_verdict(trap):
    assert not looks.trap(trap, seed=0)["wrong"]


def test_a_rewritten_lesson_is_judged_by_its_new_text():
    assert looks.rewrites(seed=0) == [{"wrong": False, "told": True}] * len(looks.REWRITES)


def test_a_saving_is_claimed_unless_runaways_eat_it():
    saves, _, runs_away = (costs.LESSONS[name] for name in costs.LESSONS)
    assert [costs.measure(each, seed=0)["claims_saving"] for each in (saves, runs_away)] == [True, False]


def test_following_the_plan_stays_within_the_budget_and_keeps_the_intervals_honest():
    found = closed_loop.measure(scenario(0, 0.1, n_lessons=100, n_sessions=5000, n_weeks=8))
    assert found["withheld"] < 0.21
    assert found["coverage"] >= 0.9
    assert found["true_decisive"] >= 6
