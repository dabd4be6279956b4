"""The method, tried on a history's own sessions and scores with coins that are drawn anew.

New coins cannot have changed any score, so whatever is then found is false. Adding a known amount to the sessions in
which a new coin delivered a lesson plants a true effect. The baseline prediction uses no coin, and is kept as it is.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from lesson_pipeline.settings.declarations import Settings
from lesson_pipeline.stats.counts import binomial_p_value, wilson_interval
from lesson_pipeline.stats.estimate import Floats, ratio
from lesson_pipeline.weekly.analysis.estimates.baseline import other_coins
from lesson_pipeline.weekly.analysis.estimates.estimator import Estimator
from lesson_pipeline.weekly.analysis.estimates.holdout import decisive
from lesson_pipeline.weekly.analysis.history import Coins, History
from lesson_pipeline.weekly.analysis.scores import Scores, each_metric
from lesson_pipeline.weekly.analysis.standing import is_shown

SCORE_SIZES = (0.02, 0.05, 0.1, 0.2, 0.4)
"""The effects planted on a score's scale of 0 to 1."""
AMOUNT_SIZES = (0.1, 0.2, 0.5, 1.0, 2.0)
"""The rises planted in an amount, as shares of each session's own."""
_PLANTED_SHARE = 0.1
_WORK = 15_000_000
"""Pairs times metrics times draws with no effect. It sets the number of draws, so that a result can be repeated."""
_FEWEST_DRAWS, _MOST_DRAWS = 10, 200
_LEAST_COVERAGE = 0.92
_MOST_SEQUENCE_MISSES = 0.05
_BEYOND_CHANCE = 0.05


@dataclass(frozen=True)
class _Redrawer:
    history: History
    metrics: list[Scores]
    settings: Settings
    random: np.random.Generator

    @cached_property
    def _late_share(self) -> Floats:
        """For each coin, the share of its lesson's withheld pairs that were delivered anyway."""
        coins = self.history.coins
        total = self.history.totals(coins.pairs)
        shares: Floats = ratio(total(coins.delivered & ~coins.kept), total(~coins.kept))[-1]
        return np.nan_to_num(shares)[coins.pairs.column]

    def draw(self, is_planted: Floats, size: int) -> pl.DataFrame:
        """The estimates of every week under new coins, with the `size`-th effect planted in the lessons marked 1."""
        coins = self.history.coins
        kept = self.random.random(len(coins.kept)) >= coins.epsilon
        coins = replace(coins, kept=kept, delivered=kept | (self.random.random(len(kept)) < self._late_share))
        dose = is_planted[coins.pairs.column] * coins.delivered
        rows = pl.concat(self._estimate(scores, coins, dose, size) for scores in self.metrics)
        return rows.with_columns(is_decisive=decisive(rows, self.history.lessons, self.settings.holdout)).with_columns(
            is_shown=is_shown()
        )

    def _estimate(self, scores: Scores, coins: Coins, dose: Floats, size: int) -> pl.DataFrame:
        """Each lesson is tried as if it alone had an effect: the others planted in its sessions are taken out again."""
        session, step = coins.pairs.session, _step(scores, size)
        doses = np.bincount(session, dose, len(step))
        noise = other_coins(scores, coins, self.settings.baseline) + step[session] * (doses[session] - dose)
        scores = replace(scores, values=scores.values + step * doses, adjusted=scores.adjusted + step * doses)
        estimator = Estimator(scores, coins, noise, self.settings.holdout)
        columns = {"lesson": self.history.lessons["lesson"], "position": np.arange(coins.pairs.size)}
        return scores.rows(estimator.is_scored, estimator.columns() | columns | {"e_value": estimator.e_values()})


def selftest(history: History, adjusted: pl.DataFrame, settings: Settings, seed: int) -> dict[str, Any]:
    """How often the method errs on this history, and which effects it finds."""
    metrics = [scores for scores in each_metric(history, adjusted, settings) if scores.known.any()]
    n_pairs = len(history.coins.kept)
    found: dict[str, Any] = {"seed": seed, "n_sessions": history.sessions.height, "n_pairs": n_pairs}
    if not metrics or not n_pairs:
        return found | {"outcome": "not_enough_data", "no_effects": None, "planted": []}
    redrawer = _Redrawer(history, metrics, settings, np.random.default_rng(seed))
    n_draws = int(np.clip(_WORK // (n_pairs * len(metrics)), _FEWEST_DRAWS, _MOST_DRAWS))
    errors = _with_no_effects(redrawer, n_draws)
    if errors is None:
        return found | {"outcome": "not_enough_data", "no_effects": None, "planted": []}
    outcome = "passed" if _is_acceptable(errors, settings) else "failed"
    return found | {"outcome": outcome, "no_effects": errors, "planted": _with_planted(redrawer, max(n_draws // 10, 2))}


def _step(scores: Scores, size: int) -> Floats:
    """One effect, by session. A score falls by a fixed step. An amount rises by a share, and its cap with it."""
    return scores.values * AMOUNT_SIZES[size] if scores.is_amount else np.full(len(scores.values), -SCORE_SIZES[size])


def _with_no_effects(redrawer: _Redrawer, n_draws: int) -> dict[str, Any] | None:
    history, draws = redrawer.history, []
    for _ in range(n_draws):
        rows = redrawer.draw(np.zeros(history.lessons.height), 0)
        last = rows.filter(week=history.weeks[-1])
        ever_missed = rows.group_by("metric", "lesson").agg(missed=(pl.col("seq_low") * pl.col("seq_high") > 0).any())
        covered = (last["ci_low"] * last["ci_high"] <= 0).sum()
        draws.append((rows["is_shown"].any(), last.height, covered, ever_missed.height, ever_missed["missed"].sum()))
    alarms, n_intervals, n_covered, n_sequences, n_missed = map(int, np.array(draws).sum(axis=0))
    if not n_intervals:
        return None
    low, high = wilson_interval(alarms, n_draws)
    return {
        "n_draws": n_draws,
        "n_false_alarms": alarms,
        "false_alarm_share": alarms / n_draws,
        "false_alarm_low": low,
        "false_alarm_high": high,
        "n_intervals": n_intervals,
        "coverage": n_covered / n_intervals,
        "n_sequences": n_sequences,
        "sequence_miss_share": n_missed / n_sequences,
    }


def _is_acceptable(errors: dict[str, Any], settings: Settings) -> bool:
    """No kind of error is more frequent than promised, beyond the chance of so few draws."""
    kinds = [
        (errors["false_alarm_share"], errors["n_draws"], settings.holdout.e_level),
        (1 - errors["coverage"], errors["n_intervals"], 1 - _LEAST_COVERAGE),
        (errors["sequence_miss_share"], errors["n_sequences"], _MOST_SEQUENCE_MISSES),
    ]
    share, n, limit = np.array(kinds).T
    return not ((share > limit) & (binomial_p_value(share * n, n, limit * n) < _BEYOND_CHANCE)).any()


def _with_planted(redrawer: _Redrawer, n_draws: int) -> list[dict[str, Any]]:
    """Each draw plants the effect in a tenth of the lessons that have met a coin, and in one of the most frequent."""
    history, step = redrawer.history, round(1 / _PLANTED_SHARE)
    n_flips = np.bincount(history.coins.pairs.column, minlength=history.lessons.height)
    ranked = np.argsort(-n_flips, kind="stable")[: np.count_nonzero(n_flips)]
    frequent, results = ranked[: max(len(ranked) // step, 1)], []
    for size in range(len(SCORE_SIZES)):
        tries, hits = (
            np.zeros(history.lessons.height),
            {scores.metric.name: np.zeros(len(n_flips)) for scores in redrawer.metrics},
        )
        for draw in range(n_draws):
            is_planted = np.zeros(history.lessons.height)
            is_planted[ranked[draw % min(step, len(ranked)) :: step]] = 1
            is_planted[frequent[draw % len(frequent)]] = 1
            tries += is_planted
            shown = redrawer.draw(is_planted, size).filter("is_shown", week=history.weeks[-1])
            for name, position in shown.select("metric", "position").iter_rows():
                hits[name][position] += is_planted[position]
        results += [
            {
                "metric": scores.metric.name,
                "size": (AMOUNT_SIZES if scores.is_amount else SCORE_SIZES)[size],
                "n_planted": int(tries.sum()),
                "found_share": float(np.nanmean(ratio(hits[scores.metric.name], tries))),
                "n_planted_frequent": int(tries[frequent].sum()),
                "found_share_frequent": float(hits[scores.metric.name][frequent].sum() / tries[frequent].sum()),
            }
            for scores in redrawer.metrics
        ]
    return results
