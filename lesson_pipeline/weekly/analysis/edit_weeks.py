"""Which of a lesson's edits had been made as of each week.

The last finished week is the one that people act on, so from it on every edit counts, even one made since it ended.
Otherwise a run on Tuesday would advise archiving the text that was rewritten on Monday.
"""

from datetime import date

import numpy as np
import polars as pl

from lesson_pipeline.stats.estimate import Floats, Integers
from lesson_pipeline.weekly.analysis.history import History


def first_week_shown(history: History, times: pl.Series, last_finished: date) -> Integers:
    """For each time, the position of the first week that knows of an edit made then."""
    finished = history.week_of[(history.sessions["week"] <= last_finished).to_numpy()]
    return np.clip(np.floor(_weeks_in(history, times)).astype(np.int64), 0, finished.max(initial=0))


def latest(history: History, edits: pl.DataFrame, last_finished: date) -> Integers:
    """By week and lesson, the row of its latest among `edits`, or −1. They have `lesson` and `at`, in time order."""
    row = np.full(history.shape, -1, dtype=np.int64)
    place = first_week_shown(history, edits["at"], last_finished), history.lesson_positions(edits)
    np.maximum.at(row, place, np.arange(edits.height))
    return np.maximum.accumulate(row, axis=0)


def first_whole_week(history: History, edits: pl.DataFrame, last_finished: date) -> Integers:
    """By week and lesson, the position of the first week wholly after its latest among `edits`; 0 if there is none."""
    edits = edits.sort("at")
    starts = np.append(np.ceil(_weeks_in(history, edits["at"])).clip(0), 0).astype(np.int64)
    return np.asarray(starts[latest(history, edits, last_finished)])


def _weeks_in(history: History, times: pl.Series) -> Floats:
    return np.asarray((times.to_numpy() - np.datetime64(history.weeks[0])) / np.timedelta64(1, "W"))
