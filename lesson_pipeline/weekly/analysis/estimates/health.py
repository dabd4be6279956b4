"""Whether the holdout so far behaves like a fair experiment.

The tests rest on the logged coins alone. One of them is that a session's coins are independent, so that the others need
no clustering.
"""

from dataclasses import replace

import numpy as np
import polars as pl

from lesson_pipeline.core.metrics import Metric
from lesson_pipeline.settings.declarations import Checks, Settings
from lesson_pipeline.stats.counts import binomial_p_value, shared_coin_p_value, split_p_value
from lesson_pipeline.stats.estimate import Flags, Floats, Integers, ratio
from lesson_pipeline.stats.multiplicity import q_values
from lesson_pipeline.weekly.analysis.estimates.coin_patterns import batch_columns, linked_lessons
from lesson_pipeline.weekly.analysis.history import Coins, History, Totals, each_week, recently
from lesson_pipeline.weekly.analysis.scores import Scores, each_metric
from lesson_pipeline.weekly.tables.estimates import EXPERIMENT_HEALTH
from lesson_pipeline.weekly.tables.linked import UNKNOWN

_NEVER = 1e-9


def experiment_health(history: History, grades: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    """The `experiment_health` table."""
    if not history.weeks:
        return EXPERIMENT_HEALTH.empty()
    harness, harnesses = history.codes("harness")
    level = settings.checks.health_p
    by_harness = _withholding(history, harness, len(harnesses))
    harness_p = binomial_p_value(*by_harness)
    worst = np.nan_to_num(harness_p, nan=np.inf).argmin(axis=1, keepdims=True)
    harness_p = np.take_along_axis(harness_p, worst, axis=1)
    withheld, n, expected = (sums.sum(axis=1, keepdims=True) for sums in by_harness)
    balance_p = binomial_p_value(withheld, n, expected)
    coins, independence_p = history.coins, _independence(history, harness)
    anyway = ratio(history.session_totals(coins.pairs.session)(coins.delivered & ~coins.kept), withheld)
    per_lesson = history.totals(coins.pairs)
    own_p = binomial_p_value(per_lesson(~coins.kept), per_lesson(), per_lesson(coins.epsilon))
    keeps_rate = ~stands_out(own_p, settings.checks)
    linked = linked_lessons(history, keeps_rate, settings.holdout.min_kept + settings.holdout.min_withheld)
    balance = {
        **batch_columns(history, keeps_rate),
        "n_pairs": n,
        "withheld_share": ratio(withheld, n),
        "expected_share": ratio(expected, n),
        "balance_p_value": balance_p,
        "worst_harness": harnesses.fill_null(UNKNOWN).to_numpy().astype(str)[worst],
        "harness_p_value": harness_p,
        "is_balanced": ~(np.fmin(balance_p, harness_p) < level),
        "independence_p_value": independence_p,
        "delivered_anyway_share": anyway,
        "efficiency": (1 - anyway) ** 2,
    }
    several = grades.filter("is_one_of_several")
    rows = pl.concat(
        scores.rows(
            np.ones(n.shape, dtype=bool),
            balance
            | _missingness(scores, settings)
            | {"is_inverted": looks_inverted(scores.metric, scores.mean, settings.checks)}
            | {"is_combined_unclearly": _is_combined_unclearly(scores, several, settings.checks)},
        )
        for scores in each_metric(history, grades, settings)
    )
    tests = rows.join(linked, on="week", how="left", maintain_order="left").with_columns(
        is_missing_evenly=pl.col("missing_p_value").fill_nan(1) >= level,
        is_independent=pl.min_horizontal(pl.col("independence_p_value").fill_nan(1), "linked_p_value") >= level,
        is_interleaved=pl.col("batch_p_value") >= level,
    )
    is_graded_evenly = (pl.col("is_missing_evenly") | pl.col("is_amount")).all().over("week")
    return EXPERIMENT_HEALTH.conform(
        tests.with_columns(
            pl.when(pl.col("linked_p_value") < level).then(pl.col("linked_lessons", "linked_fall_alike")),
            pl.when(~pl.col("is_interleaved")).then(pl.col("batch_lesson", "batch_length")),
            pl.col("linked_p_value").fill_null(1),
            is_healthy=pl.all_horizontal("is_balanced", "is_independent", "is_interleaved", is_graded_evenly),
            worst_harness=pl.when(pl.col("n_pairs") > 0).then("worst_harness"),
        )
    )


def _is_combined_unclearly(scores: Scores, several: pl.DataFrame, settings: Checks) -> Flags:
    """By week: so many sessions have differing values that these look like parts of a total, and not corrections."""
    history = scores.history
    has_several = np.zeros_like(scores.known)
    has_several[history.session_positions(several.filter(metric=scores.metric.name))] = True
    total = history.session_totals(scores.known)
    return total(has_several[scores.known]) > np.maximum(settings.max_several_rows * total(), 1)


def looks_inverted(metric: Metric, mean: Floats, settings: Checks) -> Flags:
    """Most sessions are free of a fault, so one whose mean is at the bad end is probably logged upside down."""
    cleanness = mean if metric.direction > 0 else 1 - mean
    return (cleanness < settings.min_harm_mean) & (metric.is_fault and metric.kind == "score")


def lesson_health(scores: Scores, coins: Coins, settings: Checks) -> tuple[dict[str, Floats | Flags], Flags]:
    """The tests of balance and of missing scores on each column's own pairs, where one fault is not diluted.

    Also returns where the logged rates can be believed, so that more weeks would bring an answer nearer.
    """
    withheld, n, expected = _split_counts(scores.history, coins, ~scores.known)
    own = [sums.sum(axis=-1) for sums in (withheld, n, expected)]
    balance_p, missing_p = binomial_p_value(*own), split_p_value(withheld, n, expected)
    is_broken = stands_out(balance_p, settings)
    # A fault is a lesson's own only if the others show that the holdout works.
    others = [np.where(is_broken, 0, sums).sum(axis=1, keepdims=True) for sums in own]
    n_broken, n_pairs = (sums.sum(axis=1, keepdims=True) for sums in (is_broken, own[1]))
    is_general = (
        (binomial_p_value(*others) < settings.health_p)
        | ((n_broken > 0) & (others[0] == 0))
        | ((n_broken > 1) & (others[1] < n_pairs / 2))
    )
    columns: dict[str, Floats | Flags] = {
        "balance_p_value": balance_p,
        "is_coin_broken": is_broken & ~is_general,
        "missing_kept": ratio((n - withheld)[..., 1], own[1] - own[0]),
        "missing_withheld": ratio(withheld[..., 1], own[0]),
        "missing_p_value": missing_p,
        "is_missing_unevenly": stands_out(missing_p, settings),
    }
    return columns, ~is_broken & ~is_general


def uneven_p_value(history: History, coins: Coins, is_marked: Flags) -> Floats:
    """For each column, whether the marked sessions fall more into one of its arms."""
    return split_p_value(*_split_counts(history, coins, is_marked))


def _split_counts(history: History, coins: Coins, is_marked: Flags) -> list[Floats]:
    """Pairs withheld, pairs, and pairs that the rates would withhold: by week, column, and unmarked or marked."""
    total = history.totals(
        coins.regroup(2 * coins.pairs.column + is_marked[coins.pairs.session], 2 * coins.pairs.size).pairs
    )
    return [
        total(values).reshape(len(history.weeks), coins.pairs.size, 2) for values in (~coins.kept, None, coins.epsilon)
    ]


def stands_out(p_value: Floats, settings: Checks) -> Flags:
    """Which of a week's lessons fail a test, allowing for how many were tested."""
    return each_week(q_values, p_value) < settings.health_p


def _independence(history: History, harness: Integers) -> Floats:
    """Too few withheld also looks like lessons being kept together, so the test must fail at the actual rates too."""
    coins = history.coins
    place = (history.week_of * (harness.max() + 1) + harness)[coins.pairs.session]
    actual = coins.epsilon * ratio(np.bincount(place, ~coins.kept), np.bincount(place, coins.epsilon))[place]
    return np.maximum(
        *(
            _shared_coin(history, replace(coins, epsilon=rate))
            for rate in (coins.epsilon, actual.clip(_NEVER, 1 - _NEVER))
        )
    )


def _shared_coin(history: History, coins: Coins) -> Floats:
    n, withheld, chances, log_likelihood = (
        np.bincount(coins.pairs.session, values, history.sessions.height).astype(np.float64)
        for values in (None, ~coins.kept, coins.epsilon, -np.log(coins.inverse_chance()))
    )
    several = n > 1
    sessions = (n, withheld, ratio(chances, n), log_likelihood)
    return shared_coin_p_value(history.session_totals(several), *(values[several] for values in sessions))


def _withholding(history: History, group: Integers, size: int) -> tuple[Floats, Floats, Floats]:
    """Running counts per group of sessions: pairs withheld, pairs, and pairs that the rates would withhold."""
    coins, sessions = history.coins, history.coins.pairs.session
    total = Totals(history.week_of[sessions], group[sessions], (len(history.weeks), size))
    return total(~coins.kept), total(), total(coins.epsilon)


def _missingness(scores: Scores, settings: Settings) -> dict[str, Floats | Flags]:
    """The test is against the rate at which pairs were in fact withheld, so an imbalance is not reported twice.

    A lesson that had the fault by itself and no longer meets the coin is left out, so that removing it is the cure.
    """
    counts = _split_counts(scores.history, scores.history.coins, ~scores.known)
    has_stopped = recently(counts[1].sum(axis=-1), settings.observational.recent_weeks) == 0
    is_cured = has_stopped & stands_out(split_p_value(*counts), settings.checks)
    withheld, n, expected = (np.where(is_cured[..., None], 0, sums).sum(axis=1) for sums in counts)
    kept = n - withheld
    return {
        "missing_kept": ratio(kept[:, 1:], kept.sum(axis=1, keepdims=True)),
        "missing_withheld": ratio(withheld[:, 1:], withheld.sum(axis=1, keepdims=True)),
        "missing_p_value": split_p_value(withheld, n, expected)[:, None],
        "is_amount": np.asarray(scores.is_amount),
    }
