"""The weekly KPI without the lessons that have left.

The KPI is an average over the lessons in the holdout. When a helpful one graduates or vanishes, that average falls
although no lesson got worse.
"""

from functools import cached_property

import numpy as np
import polars as pl

from lesson_pipeline.settings.declarations import Settings
from lesson_pipeline.stats.estimate import Flags, Integers, ratio
from lesson_pipeline.weekly.analysis.history import History, Pairs
from lesson_pipeline.weekly.analysis.scores import Scores
from lesson_pipeline.weekly.analysis.trend.kpi import Pooling


class Departures:
    """Of one history. Nothing is computed until it is asked for."""

    def __init__(self, history: History, settings: Settings) -> None:
        self._history, self._settings = history, settings
        self._without: dict[bytes, Pooling] = {}

    def lessons(self, first_week: int, last_week: int, basis: str) -> Flags:
        """Those that were in use in these weeks, and then graduated, or fell silent for longer than chance allows."""
        history = self._history
        pairs: Pairs = history.coins.pairs if basis == "causal" else history.exposed
        start, end = np.searchsorted(history.week_of, [first_week, last_week + 1])
        pairs = pairs.where((start <= pairs.session) & (pairs.session < end))
        n, last = np.bincount(pairs.column, minlength=pairs.size), np.full(pairs.size, start)
        np.maximum.at(last, pairs.column, pairs.session)
        expected_since = (end - 1 - last) * ratio(n, last - start + 1)
        is_silent = expected_since > -np.log(self._settings.checks.health_p)
        return np.asarray((n > 0) & (is_silent | self._has_graduated))

    def kpi_without(self, departed: Flags, scores: Scores, positions: Integers) -> pl.DataFrame:
        """The KPI's columns for the weeks at these positions."""
        history, key = self._history, departed.tobytes()
        if key not in self._without:
            self._without = {key: Pooling.of(history, ~departed)}
        kpi = self._without[key].kpi(scores, history.week_of, len(history.weeks), self._settings)
        return pl.DataFrame({name: values[positions] for name, values in kpi.items()}).fill_nan(None)

    @cached_property
    def _has_graduated(self) -> Flags:
        return self._history.lessons["graduated_to"].is_not_null().to_numpy()
