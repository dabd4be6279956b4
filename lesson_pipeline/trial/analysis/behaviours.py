"""What each lesson changes in the agent's conduct, found from the coins with nothing to write."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np

from lesson_pipeline.stats.by_task import ALONE, earlier_sums, log_mean
from lesson_pipeline.stats.estimate import Flags, Floats, ratio
from lesson_pipeline.stats.evalues import as_e_value
from lesson_pipeline.stats.multiplicity import e_bh
from lesson_pipeline.trial.analysis.commands import programs
from lesson_pipeline.trial.analysis.findings import Behaviour
from lesson_pipeline.trial.analysis.run_table import RunTable
from lesson_pipeline.trial.ledger.entries import ScoredRun

MOST_BEHAVIOURS = 1000
"""Each of the first so many to appear gets an equal share of a lesson's test, so the test can be read at any time."""
_MOST_FILES = 50
"""A run that changes more is known by its top folders alone, or one build would take every share."""
_THETAS = (1.0, 2.0, 4.0)
_PUT_BACK = ("changes a protected file", "")

Act = tuple[str, str]
"""A verb and its object."""


@dataclass(frozen=True)
class Shifts:
    """How the table's lessons move some yes-or-no facts of a run. Grids are lessons by facts."""

    e_values: Floats
    """For a rise, and for a fall."""
    counts: Floats
    shares: Floats
    """With the lesson, and without it."""


def shifts(table: RunTable, facts: Floats) -> Shifts:
    """`facts` is runs by facts: 1, 0, or NaN where it is not known."""
    flips = table.flips.where(table.flips.chance == 0.5)
    side = np.zeros((len(table.texts), len(table.runs)))
    side[flips.coin, flips.run] = flips.kept - 0.5
    side = side[table.current]
    x, known = np.nan_to_num(facts), 1.0 * ~np.isnan(facts)
    # What is usual for the task so far. One run's worth of the other tasks gives its first run a yardstick too.
    usual = np.nan_to_num(ratio(x.cumsum(axis=0) - x, known.cumsum(axis=0) - known))
    usual = (earlier_sums(x, table.task) + usual) / (earlier_sums(known, table.task) + 1)
    r = np.nan_to_num(facts - np.where((table.partner == ALONE)[:, None], usual, facts[table.partner]))
    tilt, was_flipped = side @ r, 2 * np.abs(side)
    costs = [was_flipped @ np.log(np.cosh(theta * r / 2)) for theta in _THETAS]
    logs = [[sign * theta * tilt - cost for theta, cost in zip(_THETAS, costs, strict=True)] for sign in (1, -1)]
    arms = 1.0 * np.array([side > 0, side < 0])
    return Shifts(as_e_value(log_mean(np.array(logs), axis=1)), arms @ known, ratio(arms @ x, arms @ known))


@dataclass(frozen=True)
class Conduct:
    """Of one lesson."""

    shown: tuple[Behaviour, ...] = ()
    clearest: Behaviour | None = None
    """The behaviour with the most evidence, shown or not."""


def conduct_of(table: RunTable) -> list[Conduct]:
    """For each of the table's lessons."""
    acts, facts = _facts(table)
    if not acts:
        return [Conduct()] * len(table.lessons)
    found = shifts(table, facts)
    e, level = found.e_values.mean(axis=0), table.design.settings.holdout.e_level
    was_varied = (found.counts > 0).any(axis=(0, 2))
    is_selected = e_bh(np.where(was_varied, e.sum(axis=1) / MOST_BEHAVIOURS, np.nan), level)

    def behaviour(lesson: int, act: int) -> Behaviour:
        (verb, what), (kept, withheld) = acts[act], found.shares[:, lesson, act].tolist()
        name = f"{verb} `{what}`" if what else verb
        return Behaviour(name=name, with_lesson=kept, without_lesson=withheld, e_value=float(e[lesson, act]))

    conduct = []
    for lesson, has_both in enumerate(found.counts.min(axis=0) > 0):
        ranked = [act for act in np.argsort(-e[lesson], kind="stable").tolist() if has_both[act]]
        clear = ranked[:1] + [act for act in ranked[1:] if e[lesson, act] >= MOST_BEHAVIOURS / level]
        shown = _without_repeats(clear, acts, facts > 0) if is_selected[lesson] else []
        clearest = behaviour(lesson, ranked[0]) if ranked else None
        conduct.append(Conduct(tuple(behaviour(lesson, act) for act in shown), clearest))
    return conduct


def _facts(table: RunTable) -> tuple[list[Act], Floats]:
    places: dict[Act, int] = {}
    cells = [(row, places.setdefault(act, len(places))) for row, run in enumerate(table.runs) for act in _acts(run)]
    acts = list(places)[:MOST_BEHAVIOURS]
    facts = np.zeros((len(table.runs), len(acts)))
    rows, columns = np.array(cells, dtype=int).reshape(-1, 2).T
    facts[rows[columns < len(acts)], columns[columns < len(acts)]] = 1
    is_program = np.array([verb == "runs" for verb, _ in acts], dtype=bool)
    for row, run in enumerate(table.runs):
        if run.footprint is None:
            facts[row, [act != _PUT_BACK for act in acts]] = np.nan
        elif run.footprint.commands is None:
            facts[row, is_program] = np.nan
    return acts, facts


def _acts(run: ScoredRun) -> Iterator[Act]:
    if run.put_back:
        yield _PUT_BACK
    if footprint := run.footprint:
        names = dict.fromkeys(chain.from_iterable(map(programs, footprint.commands or ())))
        yield from (("runs", name) for name in names)
        yield from (("changes", path) for path in footprint.changed if len(footprint.changed) <= _MOST_FILES)
        yield from (("changes", path.partition("/")[0] + "/") for path in footprint.changed if "/" in path)
        yield from (("uses", span) for span in footprint.spans)


def _without_repeats(clear: list[int], acts: list[Act], happened: Flags) -> list[int]:
    """`uv` and `uv run`, or a folder and its one file, say the same if they came in the very same runs."""

    def repeats(act: int, earlier: int) -> bool:
        one, other = acts[act][1], acts[earlier][1]
        is_akin = bool(one and other) and (one.startswith(other) or other.startswith(one))
        return is_akin and np.array_equal(happened[:, act], happened[:, earlier])

    return [act for place, act in enumerate(clear) if not any(repeats(act, earlier) for earlier in clear[:place])]
