"""A user who does everything that we say: every to-do, the prune list and the plan, each week for a year."""

from dataclasses import dataclass, field
from datetime import datetime, time
from itertools import product

import numpy as np
import polars as pl

from benchmarks.calibration.analysis import Analysis
from benchmarks.calibration.figures import Map, print_table, with_error
from benchmarks.calibration.frames import linked_tables
from lesson_pipeline.simulation.model import Simulation, simulate
from lesson_pipeline.simulation.scenario import Planted, Scenario, with_small_effects
from lesson_pipeline.stats.estimate import Flags, Floats
from lesson_pipeline.weekly.applying.choice import choose_actions
from lesson_pipeline.weekly.tables import advice, linked
from lesson_pipeline.weekly.weeks import WEEK

HELPFUL = 0.05
LIBRARIES = ("six help, two hurt", "overlapping", "many small effects")
FIGURES = {
    "first_gain": ("The first library's gain", "{:+.3f}"),
    "change": ("The last library's score, less the first's", "{:+.4f}"),
    "helpful_listed": ("Helpful lessons ever on the prune list", "{:.0%}"),
    "useless_listed": ("Useless ones on the prune list by the end", "{:.0%}"),
    "harmful_gone": ("Harmful ones gone", "{:.0%}"),
    "gone": ("All lessons gone", "{:.0%}"),
}
_ARCHIVED = 1.0
"""In the simulator an archived lesson is one that is always withheld. Its pairs are then left out of the logs."""
_PASS_SLOPE = 2.1
"""About how far the chance of passing moves with the latent score, when 70% pass."""


def library(name: str, seed: int, weekly: int, *, is_graded: bool, n_weeks: int = 52) -> Scenario:
    """Effects are of about the same size on a graded and on a pass-or-fail reward."""
    random, scale = np.random.default_rng([seed, 8]), 1 if is_graded else 1 / _PASS_SLOPE
    n, most_gain = 40 if name == "many small effects" else 20, np.inf
    rates, effects = random.uniform(0.05, 0.3, n), np.zeros(n)
    if name == "overlapping":  # Any three give the whole gain, and a session matches seven.
        rates, effects, most_gain = rates + 0.175, effects + 0.05, 0.15
    elif name == "many small effects":
        effects = random.uniform(0, 0.02, n)
    else:
        effects[:8] = random.uniform(0.055, 0.12, 8) * np.array([1] * 6 + [-1] * 2)
    lessons = tuple(
        Planted(f"lesson-{index:02}", rate, effect * scale, loading)
        for index, (rate, effect, loading) in enumerate(zip(rates, effects, random.normal(0, 0.45, n), strict=True))
    )
    lessons = lessons[:-6] + with_small_effects(lessons[-6:], 0.006 * scale, 0.012 * scale, seed)
    design = {"top_share": None if is_graded else 0.7, "most_gain": most_gain * scale}
    return Scenario(lessons, weekly * n_weeks, n_weeks, seed, **design)


@dataclass
class User:
    """What the user has done so far, and what they have been shown."""

    edits: list[dict[str, object]] = field(default_factory=list)
    archived: set[str] = field(default_factory=set)
    promoted: set[str] = field(default_factory=set)
    listed: set[str] = field(default_factory=set)
    listed_while_helpful: set[str] = field(default_factory=set)

    def act(self, so_far: Simulation, n_weeks: int) -> Floats:
        """Read the report of so many weeks, do what it says, and return each lesson's rate for the next."""
        analysis, names = self._analysis(so_far, n_weeks), [lesson.lesson for lesson in so_far.scenario.lessons]
        week = analysis.history.weeks[-1]
        verdicts, candidates = (
            rows.filter(week=week) for rows in (analysis.verdicts, analysis[advice.PRUNE_CANDIDATES])
        )
        # Besides `apply` and `apply --prune`, the user names each lesson under review whose card leads with archiving.
        rows, named = (
            (verdicts.to_dicts(), [], candidates.to_dicts()),
            verdicts.filter("is_to_do", "does_harm")["lesson"],
        )
        pruned = set(choose_actions(*rows, prune=True))
        actions = choose_actions(*rows) | dict.fromkeys([*named, *sorted(pruned)], "archive")
        if pruned - self.listed:
            effects = true_effects(so_far, self.is_active(names))
            self.listed_while_helpful |= pruned & {name for name, x in zip(names, effects, strict=True) if x >= HELPFUL}
        self.listed |= pruned
        at = datetime.combine(week + WEEK, time())
        for lesson, action in actions.items():
            if action == "archive":
                self._edit(self.archived, lesson, at, "archival", "active", "archived")
            else:
                self._edit(self.promoted, lesson, at, "promotion", None, "validated_core")
        rates = dict(analysis.plan.select("lesson", "rate").iter_rows())
        return np.array([_ARCHIVED if name in self.archived else rates[name] for name in names])

    def is_active(self, names: list[str]) -> Flags:
        """Which lessons are still in the library."""
        return ~np.isin(names, list(self.archived))

    def _edit(self, done: set[str], lesson: str, at: datetime, kind: str, before: str | None, after: str) -> None:
        if lesson not in done:
            done.add(lesson)
            self.edits.append({"lesson": lesson, "at": at, "kind": kind, "before": before, "after": after})

    def _analysis(self, so_far: Simulation, n_weeks: int) -> Analysis:
        tables, lesson = linked_tables(so_far, n_weeks), pl.col("lesson")
        tables[linked.ASSIGNMENTS] = tables[linked.ASSIGNMENTS].filter(pl.col("epsilon") < _ARCHIVED)
        tables[linked.START_MATCHES] = tables[linked.START_MATCHES].join(
            tables[linked.ASSIGNMENTS], on=("session_key", "lesson"), how="semi"
        )
        tables[linked.LESSONS] = tables[linked.LESSONS].with_columns(
            status=pl.when(lesson.is_in(list(self.archived))).then(pl.lit("archived")).otherwise(pl.lit("active")),
            policy=pl.when(lesson.is_in(list(self.promoted))).then(pl.lit("validated_core")),
        )
        tables[linked.LESSON_EDITS] = linked.LESSON_EDITS.from_dicts(self.edits)
        return Analysis(tables)


def true_score(simulation: Simulation, is_active: Flags) -> float:
    """The mean reward if these lessons were delivered wherever they match."""
    return simulation.response.expected(is_active[simulation.matches.lesson]).mean()


def true_effects(simulation: Simulation, is_active: Flags) -> Floats:
    """What each lesson adds where it matches, beside the others of that library."""
    lesson = simulation.matches.lesson
    return np.bincount(lesson, simulation.response.effects(is_active[lesson])) / np.bincount(lesson)


def measure(scenario: Scenario) -> dict[str, float]:
    """One year's figures."""
    user, names = User(), [lesson.lesson for lesson in scenario.lessons]
    simulation = simulate(scenario, user.act)
    user.act(simulation, scenario.n_weeks)
    everything, left = np.ones(len(names), dtype=bool), user.is_active(names)
    effects, is_listed = true_effects(simulation, everything), np.isin(names, list(user.listed))
    is_helpful = (effects >= HELPFUL) | np.isin(names, list(user.listed_while_helpful))

    def share(flags: Flags, among: Flags) -> float | None:
        return flags[among].mean() if among.any() else None

    return {
        "first_gain": true_score(simulation, everything) - true_score(simulation, ~everything),
        "change": true_score(simulation, left) - true_score(simulation, everything),
        "helpful_listed": share(is_listed, is_helpful),
        "useless_listed": share(is_listed, np.array([lesson.effect == 0 for lesson in scenario.lessons])),
        "harmful_gone": share(~left, effects <= -HELPFUL),
        "gone": 1 - left.mean(),
    }


def report(run: Map, seeds: range) -> None:
    """A row for each library, size of team and kind of reward."""
    rows = []
    for name, weekly, is_graded in product(LIBRARIES, (100, 600), (True, False)):
        years = list(run(measure, [library(name, seed, weekly, is_graded=is_graded) for seed in seeds]))
        figures = (with_error([year[figure] for year in years], form) for figure, (_, form) in FIGURES.items())
        rows.append([name, f"{weekly}, {'graded' if is_graded else 'pass or fail'}", *figures])
    print_table(["Lessons", "Sessions a week", *(label for label, _ in FIGURES.values())], rows)
