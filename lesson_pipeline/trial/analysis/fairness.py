"""Whether the runs behave like a fair experiment. The tests rest on the coins alone, and not on any score."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from scipy import sparse

from lesson_pipeline.settings.declarations import Checks
from lesson_pipeline.stats.by_task import Flips
from lesson_pipeline.stats.coins import PairSums, streak_totals
from lesson_pipeline.stats.counts import binomial_p_value, shared_coin_p_value, split_p_value
from lesson_pipeline.stats.estimate import Flags, Floats, ratio
from lesson_pipeline.stats.multiplicity import q_values
from lesson_pipeline.trial.analysis.findings import ByArm
from lesson_pipeline.trial.analysis.run_table import RunTable
from lesson_pipeline.trial.ledger.entries import RATE, LostAttempt

_IN_BURSTS = ("limit", "other_model", "set_aside")
"""These losses strike whatever is running, so they could drown out the few that a lesson causes."""
_NEVER = 1e-9


def stands_out(p_value: Floats, settings: Checks) -> Flags:
    """Which lessons fail a test, allowing for how many were tested."""
    return q_values(p_value) < settings.health_p


def withholding(flips: Flips) -> Floats:
    """For each coin: the flips that withheld, all flips, and the number that the rates would withhold."""
    return np.array([flips.by_coin(~flips.kept), flips.by_coin(), flips.by_coin(1 - flips.chance)])


def split_counts(flips: Flips, is_marked: Flags) -> Floats:
    """The same with a last axis: of the unmarked flips, and of the marked."""
    marked = withholding(flips.where(is_marked))
    return np.stack([withholding(flips) - marked, marked], axis=-1)


def split_p_values(flips: Flips, is_marked: Flags) -> Floats:
    """For each coin, whether the marked flips fall more into one of its arms."""
    return split_p_value(*split_counts(flips, is_marked))


def broken_coins(flips: Flips, settings: Checks) -> tuple[Floats, Flags]:
    """Each coin's test against its rate, and the coins that fail it while the others show that the trial works."""
    counts = withholding(flips)
    p_value = binomial_p_value(*counts)
    is_broken = stands_out(p_value, settings)
    others = counts[:, ~is_broken].sum(axis=1)
    is_general = (
        binomial_p_value(*others) < settings.health_p
        or others[0] == 0
        or (is_broken.sum() > 1 and others[1] < counts[1].sum() / 2)
    )
    return p_value, is_broken & (not is_general)


def shared_coin(flips: Flips) -> float:
    """The p-value of "each lesson of a run has its own coin".

    Too few withheld also looks like lessons being kept together, so the test must fail at the actual rate too.
    """
    n, withheld, rate = np.bincount(flips.run), np.bincount(flips.run, ~flips.kept), 1 - flips.chance
    if not (several := n > 1).any():
        return 1.0

    def p_value(rate: Floats) -> float:
        log_likelihood = np.bincount(flips.run, np.log(np.where(flips.kept, 1 - rate, rate)))
        runs = (n, withheld, ratio(np.bincount(flips.run, rate), n), log_likelihood)
        return float(shared_coin_p_value(np.sum, *(each[several].astype(np.float64) for each in runs)))

    return max(p_value(rate), p_value(np.clip(rate * withheld.sum() / rate.sum(), _NEVER, 1 - _NEVER)))


def tied_coins(flips: Flips, is_tested: Flags) -> tuple[float, int, int] | None:
    """The two coins that are most clearly tied, after a p-value that allows for all pairs and looks."""
    if (n := is_tested.sum()) < 2:
        return None
    standardised = (flips.kept - flips.chance) / np.sqrt(flips.chance * (1 - flips.chance))
    sums, log_pairs = PairSums(flips.shape[0]), np.log(n * (n - 1) / 2)
    sums.add(sparse.csr_array((standardised, (flips.run, flips.coin)), shape=(flips.run[-1] + 1, flips.shape[0])))
    closest = sums.closest(is_tested, log_pairs)
    return (float(np.exp(log_pairs - closest[0])), closest[1], closest[2]) if closest else None


def longest_batch(table: RunTable, is_tested: Flags) -> tuple[float, int, int] | None:
    """The least likely streak of withheld flips: its p-value, its coin and its length.

    Runs that started at the same time are in no order, so a kept flip among them breaks the streak for all.
    """
    flips = table.flips.where(is_tested[table.flips.coin])
    if not len(flips.run):
        return None
    order = np.argsort(flips.coin, kind="stable")
    moments = np.cumsum([0, *(one.started != other.started for one, other in pairwise(table.runs))])
    is_first = np.diff(flips.coin[order], prepend=-1) != 0
    moment = (is_first | (np.diff(moments[flips.run[order]], prepend=0) != 0)).cumsum()
    hits = np.bincount(moment, flips.kept[order])[moment] == 0
    surprise = streak_totals(-np.log(1 - flips.chance[order]), hits, is_first)
    end = surprise.argmax()
    length = streak_totals(np.ones(len(hits)), hits, is_first)[end]
    return float(len(table.flips.run) * np.exp(-surprise[end])), int(flips.coin[order][end]), round(length)


def marked_by_arm(table: RunTable, is_marked: Flags) -> list[ByArm]:
    """For each of the table's lessons, how the marked runs fall into its arms."""
    flips = table.flips
    marked, runs = (flips.by_arm(values).sum(axis=-1).astype(int).tolist() for values in (is_marked[flips.run], None))
    follows = stands_out(split_p_values(flips, is_marked[flips.run]), table.design.settings.checks).tolist()
    return [ByArm(marked[0][i], runs[0][i], marked[1][i], runs[1][i], follows[i]) for i in table.current]


def lost_by_arm(table: RunTable, lost: Sequence[LostAttempt]) -> list[ByArm]:
    """For each of the table's lessons, the attempts that were lost among all attempts.

    A run is repeated with the same coins, so the test counts each run once, however often it was lost.
    """
    flips, places = table.flips, {run.draw.number: place for place, run in enumerate(table.runs)}
    scored, rows = flips.by_arm().sum(axis=-1).astype(int).tolist(), []
    p_values = np.full((2, len(table.lessons)), np.nan)
    for index, (lesson, coin) in enumerate(zip(table.lessons, table.current, strict=True)):
        of_text = set(flips.run[flips.coin == coin].tolist()) if lost else set()
        own = [
            (each, each.draw.coins[lesson.lesson])
            for each in lost
            if lesson.lesson in each.draw.coins
            and (each.draw.number not in places or places[each.draw.number] in of_text)
        ]
        counts = Counter(is_kept for _, is_kept in own)
        rows.append((counts[True], counts[True] + scored[0][coin], counts[False], counts[False] + scored[1][coin]))
        for test, left_out in enumerate((_IN_BURSTS, ()) if own else ()):
            runs = {each.draw.number: is_kept for each, is_kept in own if each.kind not in left_out}
            p_values[test, index] = binomial_p_value(*np.array([sum(runs.values()), len(runs), (1 - RATE) * len(runs)]))
    follows = stands_out(p_values.ravel(), table.design.settings.checks).reshape(2, -1).any(axis=0)
    return [ByArm(*row, flag) for row, flag in zip(rows, np.asarray(follows).tolist(), strict=True)]
