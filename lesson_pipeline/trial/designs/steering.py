"""Which tasks to run next. The coins stay fair, so this choice can cost power but never validity."""

import random
from collections import Counter
from collections.abc import Sequence

import numpy as np

from lesson_pipeline.core.metrics import REWARD
from lesson_pipeline.stats.estimate import Floats
from lesson_pipeline.stats.evalues import as_e_value
from lesson_pipeline.stats.multiplicity import e_bh
from lesson_pipeline.stats.steering import log_winnings
from lesson_pipeline.trial.analysis.evidence import MODEL_SHARE
from lesson_pipeline.trial.analysis.holds import beliefs_about
from lesson_pipeline.trial.analysis.run_table import RunTable
from lesson_pipeline.trial.design import Compare, Slim
from lesson_pipeline.trial.ledger.entries import Draw

EVEN_RUNS = 2
"""Every task is run so often before any is preferred."""
EVEN_SHARE = 0.1
"""The share of later runs that is spread evenly, so that no task is ever given up."""

Choice = tuple[str, float | None]
"""A task, and the chance with which it was chosen."""


def choose_tasks(table: RunTable, under_way: Sequence[Draw], n: int, chance: random.Random) -> list[Choice]:
    """At most `n`, in random order."""
    names = [task.id for task in table.design.subject.tasks]
    counts = Counter(draw.task for draw in (*under_way, *(run.draw for run in table.runs)))
    if (fewest := min(counts[name] for name in names)) < EVEN_RUNS:
        behind = [name for name in names if counts[name] == fewest]
        return [(name, None) for name in chance.sample(behind, min(n, len(behind)))]
    return in_proportion(names, _scores(table)[: len(names)], n, chance)


def in_proportion(names: Sequence[str], scores: Floats, n: int, chance: random.Random) -> list[Choice]:
    """A systematic sample, in which each task gets its share of the `n` runs to within one."""
    even = np.full(len(names), 1 / len(names))
    shares = EVEN_SHARE * even + (1 - EVEN_SHARE) * (scores / scores.sum() if scores.sum() > 0 else even)
    places = np.searchsorted(shares[:-1].cumsum(), (np.arange(n) + chance.random()) / n, side="right").tolist()
    chance.shuffle(places)
    return [(names[place], float(f"{shares[place]:.4g}")) for place in places]


def _scores(table: RunTable) -> Floats:
    """What one more run of each task can still tell."""
    found, design = beliefs_about(table), table.design
    is_varied = np.array([not lesson.stays_because for lesson in table.lessons])
    if isinstance(design, Slim):  # What matters is whether a lesson helps at all, and not to be sure where.
        return np.asarray((is_varied * found.active[0] * (1 - found.active[0])) @ found.effect[0] ** 2)
    y, level = table.values(REWARD), design.settings.holdout.e_level
    winnings = log_winnings(table.flips.where(~np.isnan(y[table.flips.run])), y, table.partner)[:, table.current]
    if isinstance(design, Compare):
        is_open = winnings < np.log(1000)
        return np.asarray((np.array([0.25, 1])[:, None, None] * is_open * found.effect**2).sum(axis=(0, 1)) ** 2)
    e = np.where(is_varied, MODEL_SHARE * as_e_value(winnings.sum(axis=-1)), np.nan)
    is_open = is_varied & ~e_bh(e.ravel(), level).reshape(e.shape)
    return np.asarray(((is_open * found.active)[..., None] * found.effect**2).sum(axis=(0, 1)) ** 2)
