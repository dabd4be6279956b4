from itertools import product

import numpy as np
import pytest
from scipy import stats

from lesson_pipeline.stats import by_task, steering
from lesson_pipeline.stats.by_task import ALONE, Flips
from lesson_pipeline.stats.loss_bound import loss_bound


def one_coin(kept, task, chance=0.5):
    n = len(kept)
    return Flips(np.arange(n), np.zeros(n, int), np.array(task), np.array(kept, bool), np.full(n, chance), (1, 2))


def test_the_contrast_is_the_mean_of_the_tasks_own():
    y = np.array([1, 1, 0, 0, 0, 0.2, 0.6])
    found = by_task.stratified_contrast(one_coin([1, 1, 1, 0, 0, 1, 0], [0] * 5 + [1] * 2), y, np.ones(7)).estimate
    variance = np.var(y[:5], ddof=1) * (1 / 3 + 1 / 2) + np.var(y[5:], ddof=1) * 2
    assert (found.value[0], found.se[0]) == pytest.approx(((2 / 3 - 0.4) / 2, np.sqrt(variance) / 2))


@pytest.mark.parametrize(
    ("chance", "partner"), [(0.5, [ALONE] * 6), (0.8, [ALONE] * 6), (0.5, [ALONE, 2, 2, ALONE, 5, 5])]
)
def test_evidence_has_a_mean_of_one_over_all_ways_the_coins_could_fall(chance, partner):
    y, task, partner = np.array([1, 0, 0.7, 1, 1, 0]), np.array([0, 0, 0, 1, 0, 0]), np.array(partner)
    is_second, total = partner == np.arange(6), 0.0
    r = by_task.surprises(y, task, partner, is_relative=False)
    for coins in product([True, False], repeat=6 - is_second.sum()):
        flips = one_coin(np.array(coins)[np.cumsum(~is_second) - 1] ^ is_second, task, chance)
        logs = [steering.log_winnings(flips, y, partner), by_task.log_products(flips, r, [1.5])[:, 0]]
        total += np.prod(np.where(coins, chance, 1 - chance)) * np.exp(np.sum(logs, axis=-1))
    assert total == pytest.approx(np.ones((2, 2, 1)))


def test_beliefs_agree_with_bayes_rule_written_out():
    def likelihood(kept, withheld):
        return stats.binom.pmf(5, 6, kept) * stats.binom.pmf(1, 5, withheld)

    unsplit = steering.LEVEL_PRIOR @ likelihood(steering.LEVELS, steering.LEVELS)
    splits = [(high, low) for high, low in product(steering.LEVELS, repeat=2) if high - low > 0.25]
    helps, hurts = (np.mean([likelihood(*split[::way]) for split in splits]) / unsplit for way in (1, -1))
    size = np.average([high - low for high, low in splits], weights=[likelihood(*split) for split in splits])
    odds = np.array([0.15 * (0.9 + 0.1 * helps), 0.05 * (0.9 + 0.1 * hurts)]) / 0.8
    found = steering.beliefs(np.array([5.0, 1, 1, 4]).reshape(4, 1, 1))
    assert found.effect[0, 0, 0] == pytest.approx(size * 0.1 * helps / (0.9 + 0.1 * helps))
    assert found.active[:, 0] == pytest.approx(odds / (1 + odds.sum()))


def test_a_lesson_that_decides_thousands_of_runs_overflows_nothing():
    kept = np.arange(6000) % 2
    with np.errstate(over="raise", invalid="raise", divide="raise"):
        helps, hurts = steering.log_winnings(one_coin(kept, [0] * 6000), kept * 1.0, np.full(6000, ALONE))[:, 0, 0]
    assert helps > 3000 > 0 > hurts


def test_the_bound_is_wrong_at_most_alpha_of_the_time_even_if_the_proof_is_extended():
    """Summed exactly over every way in which 7 pairs can fall, where one task of two loses 60% of its pairs."""
    horizon = np.array([4] * 4 + [7] * 3)
    ways = [(0, 0.0, 0.5), (1, 0.0, 0.2), (1, 1.0, 0.3)]

    def explore(pairs):
        task, loss, chances = map(np.array, zip(*pairs, strict=True))
        if loss_bound(task, loss, horizon[: len(pairs)], 2, 0.3, 0.3) <= 0.3:
            return chances.prod()
        return sum(explore([*pairs, way]) for way in ways) if len(pairs) < 7 else 0.0

    wrong = sum(explore([way]) for way in ways)
    assert 0.15 < wrong <= 0.3
