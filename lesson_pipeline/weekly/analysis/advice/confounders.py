"""Whether the model or the judge changed along with a lesson, which would pass for an effect of the edit."""

import numpy as np
import polars as pl

from lesson_pipeline.stats.estimate import Flags, Floats, ratio
from lesson_pipeline.weekly.analysis.history import History, Totals
from lesson_pipeline.weekly.analysis.setup import setup_codes

_SUDDEN_RISE = 1 / 3
"""A switch in the middle of a week raises the new value's share by a half in each of two weeks."""
_RISE_BETWEEN_SIDES = 1 / 2
_ERRORS = 3.0


def with_confounders(rows: pl.DataFrame, history: History) -> pl.DataFrame:
    """Add, to the rows for each edit and week, `new_model` and `new_judge` if that changed in the edit's week or the
    next; and `other_model` and `other_judge` if the edit's two sides mostly had different ones.

    A side reaches as far as the lesson's neighbouring edit of the same kind.
    """
    edits = (
        rows.unique("edit")
        .sort("edit")
        .select(
            "edit",
            previous=pl.col("first_week").shift(1).over("lesson", "kind").fill_null(history.weeks[0]),
            following=pl.col("first_week").shift(-1).over("lesson", "kind").fill_null(history.weeks[-1]),
        )
    )
    weeks = rows.join(edits, on="edit", maintain_order="left").select(
        "previous", "first_week", pl.min_horizontal("week", "following")
    )
    start, first, last = weeks.select((pl.all() - history.weeks[0]).dt.total_days() // 7).to_numpy().T
    for column in ("model", "judge"):
        codes, names, is_missing = setup_codes(history, column)
        weekly = Totals(history.week_of, codes, (len(history.weeks), len(names))).weekly()[:, ~is_missing]
        used, is_sudden = np.flatnonzero(weekly.any(axis=1)), np.zeros(len(history.weeks) + 1, dtype=bool)
        is_sudden[used[1:]] = _has_risen(weekly[used[:-1]], weekly[used[1:]], _SUDDEN_RISE)
        earlier = np.vstack([np.zeros_like(weekly[:1]), weekly.cumsum(axis=0)])
        differs = _has_risen(earlier[first] - earlier[start], earlier[last + 1] - earlier[first], _RISE_BETWEEN_SIDES)
        has_next_week = (rows["week"] > rows["first_week"]).to_numpy()
        changed = is_sudden[first] | (is_sudden[first + 1] & has_next_week)
        rows = rows.with_columns(pl.Series(f"new_{column}", changed), pl.Series(f"other_{column}", differs))
    return rows


def _has_risen(before: Floats, after: Floats, least: float) -> Flags:
    """For each row of counts by value: some value's share of the sessions rose by `least`, and beyond chance."""
    n_before, n_after = before.sum(axis=1, keepdims=True), after.sum(axis=1, keepdims=True)
    rise, pooled = ratio(after, n_after) - ratio(before, n_before), ratio(before + after, n_before + n_after)
    error = np.sqrt(pooled * (1 - pooled) * (ratio(1, n_before) + ratio(1, n_after)))
    return np.asarray(((rise >= least) & (rise > _ERRORS * error)).any(axis=1))
