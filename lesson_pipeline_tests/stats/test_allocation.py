import numpy as np
import pytest

from lesson_pipeline.stats.allocation import share_runs


def mean_runs(*rewards):
    """The runs of each task in the next round, averaged over the offset."""
    runs, sums, squares = np.array([(len(task), sum(task), sum(y * y for y in task)) for task in rewards], float).T
    rounds = np.array([share_runs(runs, sums, squares, (step + 0.5) / 1000) for step in range(1000)])
    assert rounds.min() >= 0
    assert len(set(rounds.sum(axis=1))) == 1
    return list(rounds.mean(axis=0))


def test_the_first_four_rounds_are_even():
    assert mean_runs([], []) == [1, 1]
    assert mean_runs([1, 1, 1], [0, 1, 0]) == [1, 1]


def test_a_new_task_catches_up_first():
    assert mean_runs([1, 0] * 10, [1]) == [0, 1]


def test_later_rounds_favour_the_tasks_that_vary():
    # m is 0.9, 0.5 and 0.1, so m(1 - m) is 0.09, 0.25 and 0.09.
    expected = [3 * (0.1 / 3 + 0.9 * variance / 0.43) for variance in (0.09, 0.25, 0.09)]
    assert mean_runs([1, 1, 1, 1], [1, 0, 1, 0], [0, 0, 0, 0]) == pytest.approx(expected, abs=0.002)


def test_a_graded_task_counts_by_its_variance():
    # With half a pass and half a fail added, four rewards of 0.5 have a variance of 0.05.
    expected = [2 * (0.05 + 0.9 * variance / 0.30) for variance in (0.05, 0.25)]
    assert mean_runs([0.5] * 4, [1, 0, 1, 0]) == pytest.approx(expected, abs=0.002)
