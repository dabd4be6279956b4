from datetime import timedelta

import numpy as np
import pytest

from benchmarks.calibration.analysis import Analysis
from lesson_pipeline.settings.declarations import Plateau
from lesson_pipeline.simulation.model import simulate
from lesson_pipeline.simulation.scenario import Planted, Scenario
from lesson_pipeline.weekly.analysis.trend.plateau import read_trend
from lesson_pipeline_tests.agent import START, at, iso
from lesson_pipeline_tests.weekly.analysis.stories import add

X = np.arange(12.0)


def week(agent, index, effect, n_withheld=30, **keys):
    add(agent, 4 * n_withheld, 0.5 + effect, kept=["x"], weeks=[index], **keys)
    add(agent, n_withheld, 0.5, withheld=["x"], weeks=[index], **keys)


# With errors of s, the slope's is s / √143; a plateau needs 12 × 1.645 of that within 0.02, so s ≤ 0.0121.
# A trend needs 3.17 of them: 0.0053 a week at s = 0.02.
@pytest.mark.parametrize(
    ("y", "se", "state"),
    [
        (0.0054 * X, 0.02, "improving"),
        (-0.0054 * X, 0.02, "declining"),
        (0.0052 * X, 0.02, "inconclusive"),
        (0 * X, 0.012, "plateau"),
        (0 * X, 0.0123, "inconclusive"),
    ],
)
def test_the_states_by_hand(y, se, state):
    assert read_trend(X, y, np.full(12, se), np.ones(12), np.zeros(12, dtype=int), Plateau())["state"] == state


def test_a_step_at_a_change_of_judge_is_not_progress_but_a_rise_through_it_is():
    era, se = (X >= 6).astype(int), np.full(12, 0.005)
    assert read_trend(X, 0.05 * era, se, np.ones(12), era, Plateau())["state"] == "inconclusive"
    assert read_trend(X, 0.005 * X, se, np.ones(12), era, Plateau())["state"] == "improving"


def test_the_detector_needs_six_complete_weeks_and_counts_how_long_a_state_has_held(agent):
    for index in range(8):
        week(agent, index, 0.02 * index)
    tables = agent.run(now=START + timedelta(weeks=7, days=2))
    assert tables.column("weekly_kpi", "lesson_delta") == pytest.approx(0.02 * np.arange(8), abs=0.002)
    assert tables.column("weekly_kpi", "is_complete") == [True] * 7 + [False]
    assert tables.column("plateau", "state") == ["insufficient_data"] * 5 + ["improving"] * 3
    last = tables.last("plateau")
    assert (last["n_weeks"], last["weeks_in_state"], last["slope"]) == (7, 2, pytest.approx(0.02, abs=0.001))
    assert (last["level_differs"], last["no_lesson_helps"], last["reward_stalled"]) == (True, False, False)


def test_weeks_without_a_holdout_are_associations_and_are_never_mixed_with_causal_ones(agent):
    for index in range(6):
        add(agent, 20, 0.5, weeks=[index])
        add(agent, 20, 0.4, lessons=["x", "y"], weeks=[index])
    for index in range(6, 12):
        week(agent, index, 0.0)
    tables = agent.run()
    assert tables["weekly_kpi"].select("basis", "lesson_delta").row(0) == ("observational", pytest.approx(-0.05))
    assert tables["plateau"].select("basis", "n_weeks").rows()[-2:] == [("observational", 6), ("causal", 6)]
    last = tables.last("plateau")
    assert (last["level_differs"], last["no_lesson_helps"], last["reward_stalled"]) == (False, True, False)


def test_a_thin_week_keeps_its_counts_and_an_empty_week_has_a_row(agent):
    week(agent, 0, 0.1, n_withheld=29)
    add(agent, 29, 0.5, lessons=["x"], weeks=[2])
    assert agent.run()["weekly_kpi"].select("n_sessions", "lesson_delta", "skip_reason").rows() == [
        (145, None, "too_few_withheld"),
        (0, None, "no_graded_sessions"),
        (29, None, "too_few_sessions"),
    ]


def test_weeks_that_are_too_thin_alone_give_a_level_together(agent):
    for index in range(4):
        week(agent, index, 0.1, n_withheld=12)
    tables = agent.run()
    assert tables.column("weekly_kpi", "lesson_delta") == [None] * 4
    assert tables.column("plateau", "level") == [None, None, *[pytest.approx(0.1, abs=0.003)] * 2]
    last = tables.last("plateau")
    assert (last["state"], last["level_weeks"], last["level_is_decisive"]) == ("insufficient_data", 4, True)


def test_a_falling_cost_is_an_improvement_and_other_metrics_share_one_bound():
    def state(**options):
        return read_trend(
            X, -0.0056 * X, np.full(12, 0.02), np.ones(12), np.zeros(12, dtype=int), Plateau(), **options
        )["state"]

    assert (state(direction=-1), state(direction=-1, n_tests=4)) == ("improving", "inconclusive")


def test_the_kpi_by_segment(agent):
    week(agent, 0, 0.1, model="small")
    week(agent, 0, -0.1, model="large")
    rows = agent.run()["kpi_by_segment"].filter(dimension="model").select("segment", "lesson_delta")
    assert dict(rows.rows()) == pytest.approx({"small": 0.1, "large": -0.1}, abs=0.002)


def test_changes_of_judge_rate_exemption_and_mix_are_marked(agent):
    for index, (judge, epsilon, own, category) in enumerate(
        [("a", 0.2, 0.2, "ops"), ("b", 0.2, 0, "code"), ("b", 0.1, 0, "code")]
    ):
        agent.record(f"{index:08}", iso(weeks=index), llm_judge_model=judge, category=category)
        agent.dropout(
            f"{index:08}", at(weeks=index), matched=["x", {"path": "y", "effective_epsilon": own}], epsilon=epsilon
        )
    context = agent.run()["weekly_context"]
    assert context.select("judge_changed", "exempt_changed", "rates_changed", "starved_categories").rows() == [
        (False, False, False, []),
        (True, True, False, ["ops"]),
        (False, False, True, ["ops"]),
    ]


def test_a_helpful_lesson_that_leaves_makes_no_decline_but_one_that_stops_working_does():
    def last_row(**fate):
        lessons = (Planted("best", 0.5, 0.2, **fate), Planted("idle", 0.5))
        return Analysis(simulate(Scenario(lessons, n_sessions=6000, n_weeks=10))).plateau.row(-1, named=True)

    left, spoilt = last_row(deleted_in_week=6), last_row(rewrites=((6, 0.0),))
    assert (left["state"], left["departed_lessons"]) == ("inconclusive", ["best"])
    assert left["ci_low"] < 0 < left["ci_high"]
    assert (spoilt["state"], spoilt["departed_lessons"]) == ("declining", [])


def test_one_week_gives_a_level_even_before_it_has_ended(agent):
    week(agent, 0, 0.1)
    last = agent.run(until="plateau", now=START + timedelta(days=2)).last("plateau")
    assert (last["state"], last["level"], last["level_weeks"]) == (
        "insufficient_data",
        pytest.approx(0.1, abs=0.003),
        1,
    )
