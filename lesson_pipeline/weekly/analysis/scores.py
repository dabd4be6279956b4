"""Each metric's values as the estimates see them: one for each session, and capped if they are amounts."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from lesson_pipeline.core.metrics import REWARD, Metric
from lesson_pipeline.settings.declarations import Settings
from lesson_pipeline.stats.estimate import Flags, Floats, ratio
from lesson_pipeline.weekly.analysis.history import History


@dataclass(frozen=True)
class Scores:
    """One metric's value for each session, NaN where it is missing."""

    history: History
    metric: Metric
    values: Floats
    uncapped: Floats
    adjusted: Floats
    """All NaN unless these came from `adjusted_grades`."""

    @cached_property
    def known(self) -> Flags:
        """Which sessions have one."""
        return ~np.isnan(self.values)

    @property
    def ordinary(self) -> "Scores":
        """Without the all-off sessions, which lack every unproven lesson and so are no comparison for any one."""
        is_all_off = self.history.is_all_off
        return replace(self, values=np.where(is_all_off, np.nan, self.values)) if is_all_off.any() else self

    @cached_property
    def centred(self) -> Floats:
        """Less the first value, which keeps sums of squares small and makes those of a constant exactly zero."""
        return self.values - (self.values[self.known.argmax()] if self.known.any() else 0.0)

    @cached_property
    def mean(self) -> Floats:
        """By week, as one column: the mean so far."""
        total = self.history.session_totals(self.known)
        return ratio(total(self.values[self.known]), total())

    @cached_property
    def size(self) -> Floats:
        """By week, as one column: what an effect is large or small beside. A score's whole scale, or a mean amount."""
        return np.where(self.mean > 0, self.mean, 1.0) if self.is_amount else np.ones_like(self.mean)

    @property
    def is_amount(self) -> bool:
        """Whether the metric has no upper end, such as a cost."""
        return self.metric.kind == "amount"

    def rows(self, keep: Flags, columns: dict[str, Any]) -> pl.DataFrame:
        """As `History.rows`, with the `metric`, from the week of its first value. The reward has every week."""
        first = 0 if self.metric.name == REWARD else self.history.week_of[self.known.argmax()]
        has_begun = (np.arange(len(self.history.weeks)) >= first)[:, None]
        return self.history.rows(keep & has_begun, columns).with_columns(metric=pl.lit(self.metric.name))


def each_metric(history: History, grades: pl.DataFrame, settings: Settings) -> Iterator[Scores]:
    """The reward, then each other metric in `grades` or `adjusted_grades`."""
    positions = history.session_positions(grades)
    for name in [REWARD, *sorted(set(grades["metric"].unique()) - {REWARD})] if history.weeks else []:
        metric, is_of_metric = settings.metric(name), (grades["metric"] == name).to_numpy()
        values, adjusted = np.full((2, history.sessions.height), np.nan)
        values[positions[is_of_metric]] = grades["value"].to_numpy()[is_of_metric]
        if "adjusted" in grades.columns:
            adjusted[positions[is_of_metric]] = grades["adjusted"].to_numpy()[is_of_metric]
        capped = _capped(history, values, settings.amounts.cap_quantile) if metric.kind == "amount" else values
        yield Scores(history, metric, capped, values, adjusted)


def _capped(history: History, values: Floats, quantile: float) -> Floats:
    """The cap comes from all sessions up to the end of each one's week, so it is the same for both arms of any coin.

    Zeros are left out of it, or an amount that is mostly 0 would be capped away.
    """
    is_positive = values > 0
    positive, ends = values[is_positive], history.session_totals(is_positive)().ravel().astype(int)
    caps = np.array([np.quantile(positive[:end], quantile) if end else np.inf for end in ends])
    return np.asarray(np.minimum(values, caps[history.week_of]))
