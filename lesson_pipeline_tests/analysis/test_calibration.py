"""A small seeded version of `make calibrate`, with margins for its few histories."""

import numpy as np
import pytest

from benchmarks.calibration import FLIPS, HARD_CASES, RISE, SMALL_SKEWED, measure, scenario, trends
from lesson_pipeline.simulation.scenario import Scenario, long_tail


def figures(effect_share, design):
    histories = [measure(scenario(seed, effect_share, n_lessons=100, n_sessions=6000, **design)) for seed in range(6)]
    return {name: np.mean([history[name] for history in histories]) for name in histories[0]}


@pytest.mark.parametrize("design", FLIPS | HARD_CASES)
def test_with_no_effects_we_are_silent_and_the_plain_method_is_not(design):
    found = figures(0, (FLIPS | HARD_CASES)[design])
    assert found["false_ever_decisive"] <= 0.5
    assert 0.93 <= found["coverage"] <= 0.99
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


def test_the_detector_finds_a_rise_and_seldom_a_trend_in_a_flat_history():
    def count(finding, **path):
        return sum(trends(scenario(seed, 0, n_lessons=40, n_sessions=8000, **path))[finding] for seed in range(10))

    assert count("improving", common_effect=RISE) >= 8
    assert count("trend") <= 2


def test_rare_failures_and_a_falling_rate_do_not_make_idle_lessons_look_harmful():
    found = [trends(Scenario(long_tail(10, 2, 0, seed), seed=seed, **SMALL_SKEWED)) for seed in range(20)]
    assert sum(history["level"] for history in found) <= 3
    assert sum(history["trend"] for history in found) <= 3
