"""A session's setup: what was fixed before any coin, as long as the logs have it for every session.

A recorder often writes the model or the category at the end, and not at all for a session that failed. Whether such a
value is there then tells how the session went, and using it would hide the failures that a lesson causes.
"""

import numpy as np
import polars as pl

from lesson_pipeline.stats.estimate import Flags, Integers
from lesson_pipeline.weekly.analysis.history import History
from lesson_pipeline.weekly.tables.keys import SETUP
from lesson_pipeline.weekly.tables.linked import UNKNOWN

DIMENSIONS = ("planned_category", *SETUP)
_NO_VALUE = (UNKNOWN, "", "none", "null", "n/a", "<synthetic>")


def setup_codes(history: History, column: str) -> tuple[Integers, pl.Series, Flags]:
    """A number for each session's value of a column; the values; and which of them stand for a missing one."""
    codes, values = history.codes(column)
    return codes, values, values.cast(pl.String).str.to_lowercase().is_in(_NO_VALUE).fill_null(True).to_numpy()


def has_gaps(history: History, is_missing: Flags, among: Flags) -> Flags:
    """By week: in that week or an earlier one, some of those sessions had the value and some did not."""
    total = history.session_totals(among)
    missing, n = total.weekly(is_missing[among]).ravel(), total.weekly().ravel()
    return np.logical_or.accumulate((missing > 0) & (missing < n))
