"""Runs of a set of tasks: compared within each task, with every task weighing the same."""

from itertools import product

import numpy as np
import polars as pl
import pytest

from benchmarks.calibration import trials
from benchmarks.calibration.analysis import Analysis
from lesson_pipeline.catalog.ids import COMPARISON
from lesson_pipeline.stats import tasks
from lesson_pipeline.weekly.analysis.history import is_trial
from lesson_pipeline.weekly.tables.estimates import HOLDOUT_BY_SEGMENT, HOLDOUT_BY_TASK
from lesson_pipeline.weekly.tables.linked import SESSIONS


def runs_of(*of_tasks, lesson="x"):
    """Each task is the rewards with the lesson and those without it. The runs come in a random order."""
    rows = [(task, arm == 0, y) for task, arms in enumerate(of_tasks) for arm in (0, 1) for y in arms[arm]]
    task, kept, reward = np.random.default_rng(0).permutation(np.array(rows, dtype=float)).T
    return trials.analyse((lesson,), task.astype(int), kept[:, None] > 0, reward, len(task))


def test_a_task_that_was_run_more_often_counts_no_more():
    often, seldom = ([1] * 30 + [0] * 10, [1] * 10 + [0] * 30), ([1, 1], [1, 1])
    effect = runs_of(often, seldom).by_version.row(0, named=True)
    assert (effect["delta"], effect["mean_with"], effect["n_tasks"]) == pytest.approx((0.25, 0.875, 2))
    # The first task's 80 runs have a variance of 20 / 79, and the second's have none.
    assert effect["se"] == pytest.approx(np.sqrt(20 / 79 * (1 / 40 + 1 / 40)) / 2)
    assert effect["weeks_to_answer"] is None
    assert effect["runs_to_answer"] == np.ceil(84 * ((3.8416 * effect["se"] / 0.05) ** 2 - 1))


def test_repeats_make_a_claim_about_these_tasks_sure_but_not_one_about_tasks_like_them():
    wins, loses, ties = ([1] * 25, [0] * 25), ([0] * 25, [1] * 25), ([1] * 25, [1] * 25)
    analysis = runs_of(*[wins] * 4, *[loses] * 2, *[ties] * 6)
    effect = analysis.by_version.row(0, named=True)
    assert effect["ci_low"] > 0.1
    # Twelve differences with a mean of 1/6 and a deviation of 0.718, and t = 2.201.
    assert (effect["new_tasks_low"], effect["new_tasks_high"]) == pytest.approx((-0.289, 0.623), abs=0.001)
    named = analysis[HOLDOUT_BY_TASK].filter(standing="strong").sort("task")
    assert named["delta"].to_list() == [1, 1, 1, 1, -1, -1]


def test_two_tasks_that_agree_promise_little_for_other_tasks():
    effect = runs_of(*[([1] * 25, [0] * 25)] * 2).by_version
    assert effect["new_tasks_low"].item() == pytest.approx(0.158, abs=0.001)  # The exact binomial limit for 2 of 2.


def test_effects_that_cancel_matter_for_a_lesson_but_not_between_two_set_ups():
    wins, loses = ([1] * 20, [0] * 20), ([0] * 20, [1] * 20)
    found = [runs_of(wins, loses, lesson=name).by_version["is_decisive"].item() for name in ("x", COMPARISON)]
    assert found == [True, False]


def test_tasks_that_have_not_run_both_ways_give_no_estimate():
    effect = runs_of(*[([1], [])] * 12, *[([], [0])] * 12, ([1], [0])).by_version.row(0, named=True)
    assert (effect["delta"], effect["skip_reason"]) == (None, "too_few_repeats")


def test_a_lesson_that_loses_scores_is_set_to_the_worst_within_each_task():
    effect = runs_of(([1] * 10 + [np.nan] * 10, [1] * 10 + [0] * 10), ([0] * 20, [0] * 20)).by_version
    assert (effect["delta"].item(), effect["worst_delta"].item()) == pytest.approx((0.25, 0))


def test_the_mixture_has_a_mean_of_one_over_all_ways_the_coins_can_fall():
    task, y = np.array([0, 1, 0, 1, 0, 1, 0, 0]), np.array([1, 0.2, 0, 0.9, 1, 0.4, 1, 0])
    r, p, mean = tasks.surprises(y, task, is_relative=False), np.full(8, 0.7), 0.0
    for coins in map(np.array, product([True, False], repeat=8)):
        by_task = tasks.log_task_evidence(lambda values: np.bincount(task, values), r, coins, p)
        mean += np.where(coins, p, 1 - p).prod() * tasks.mixture_e_values(by_task)
    assert mean == pytest.approx(1)


def test_a_run_is_set_against_earlier_runs_of_its_task_only():
    task, y = np.array([0, 1, 0, 1, 0]), np.array([1.0, 5, 0, 5, 1])
    expected = [0, 0, -1, 0, 0.5 / np.sqrt((1 + 0.25) / 2)]
    assert tasks.surprises(y, task, is_relative=False) == pytest.approx(expected)
    assert tasks.surprises(y[:3], task[:3], is_relative=False) == pytest.approx(expected[:3])


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (list("abc"), True),
        ([str(run % 300) for run in range(600)], True),
        ([f"prompt {run}" for run in range(600)], False),
        (["a", None, None], False),
        ([], False),
    ],
)
def test_a_history_is_a_trial_if_most_sessions_repeat_a_set_of_tasks(names, expected):
    assert is_trial(pl.DataFrame({"task": names}, schema={"task": pl.String})) is expected


def test_real_lessons_are_found_among_idle_ones_without_being_overstated():
    found = [trials.measure(trials.suite(seed, 4), seed, n_rounds=50) for seed in range(3)]
    assert np.mean([each["found_1500"] for each in found]) >= 0.6
    assert np.mean([each["overstatement"] for each in found]) == pytest.approx(1, abs=0.25)
    assert not any(each["wrong_way"] for each in found)


def test_a_trial_too_small_for_any_segment_has_none():
    analysis = runs_of(([1, 0], [0, 1]))
    analysis.tables[SESSIONS] = analysis.tables[SESSIONS].with_columns(model=pl.lit("the only one"))
    assert Analysis(analysis.tables)[HOLDOUT_BY_SEGMENT].is_empty()


def test_a_range_stays_within_what_the_scale_allows():
    effect = runs_of(([0] * 12, [1] * 12), ([0] * 3, [1] * 3)).by_version.row(0, named=True)
    assert (effect["delta"], effect["seq_low"], effect["new_tasks_low"]) == (-1, -1, -1)
