"""What to simulate."""

from dataclasses import dataclass, replace
from datetime import date

import numpy as np


@dataclass(frozen=True)
class Planted:
    """A lesson and the truth about it."""

    lesson: str
    match_rate: float
    effect: float = 0.0
    loading: float = 0.0
    """How much more it matches in hard sessions: their mean difficulty, in standard deviations."""
    harm_effect: float = 0.0
    keyword: str | None = None
    broad_keyword: str | None = None
    """A second keyword that causes most of its fires, nearly all of them off target."""
    deleted_in_week: int | None = None
    target_grade: str | None = None
    rewrites: tuple[tuple[int, float], ...] = ()
    """The week from which each new text is in use, and that text's effect."""
    model_effect: float = 0.0
    """Added to its effect on the first model, and taken from it on the second."""
    twin_of: str | None = None
    """It matches whenever that lesson does, and has its effect only where that one is not delivered."""
    fail_chance: float = 0.0
    """The chance that it makes a session fail, which then scores 0 and has no judge or model on record."""
    crash_chance: float = 0.0
    """The chance that it makes a session leave no grade."""
    cost_factor: float = 1.0
    runaway_chance: float = 0.0
    """The chance that it makes a session's cost run away."""

    def text(self, n_rewrites: int) -> str:
        """Its body after so many rewrites. Lessons differ in length."""
        title = self.lesson.rpartition("/")[2].replace("-", " ").capitalize()
        filler = "This sentence stands for its advice. " * (4 + sum(self.lesson.encode()) % 40)
        return f"# {title}\n\nA simulated lesson, in its text number {n_rewrites + 1}.\n\n{filler.strip()}"


@dataclass(frozen=True)
class Scenario:
    """Sizes, effects and the design of the holdout. The same scenario always gives the same history."""

    lessons: tuple[Planted, ...]
    n_sessions: int = 16_000
    n_weeks: int = 26
    seed: int = 0
    first_week: date = date(2025, 1, 6)
    epsilon: float = 0.2
    late_epsilon: float | None = None
    """The rate from `change_week` on."""
    rematch: float = 0.0
    """The chance that a matched lesson meets a fresh coin at each later event; 0 is one flip per pair."""
    change_week: int | None = None
    """When a new judge takes over."""
    judge_shift: float = 0.0
    common_effect: tuple[float, ...] = ()
    """An effect of every lesson, for each week, on top of its own."""
    top_share: float | None = None
    """Make the reward pass or fail, with this share of sessions scoring 1."""
    ungraded_share: float = 0.0
    cost_spread: float | None = None
    """Give each session a cost, whose logarithm has this deviation."""
    runaway_share: float = 0.0
    """The share of sessions whose cost runs away by itself."""
    most_gain: float = float("inf")
    """The helpful lessons overlap: together they add no more than this to a session."""
    all_off_rate: float = 0.0
    """The share of sessions that get no lesson at all."""


REPEATED_FLIPS = 0.35
"""The `rematch` at which about half of the withheld lessons arrive anyway, as with a hook whose coin does not stick."""


def long_tail(n_lessons: int, matches_per_session: float, effect_share: float, seed: int) -> tuple[Planted, ...]:
    """Lessons whose match rates follow a power law. `effect_share` of them have an effect of ±0.05 to ±0.25."""
    random = np.random.default_rng([seed, 1])
    rates = (np.arange(n_lessons) + 4.0) ** -0.9
    effects = random.uniform(0.05, 0.25, n_lessons) * random.choice([-1, 1], n_lessons)
    effects[random.permutation(n_lessons)[round(effect_share * n_lessons) :]] = 0
    loadings = random.normal(0, 0.45, n_lessons)
    folders = ("tools", "workflow", "patterns")
    return tuple(
        Planted(f"{folders[index % 3]}/simulated-{index:03}", float(rate), float(effect), float(loading))
        for index, (rate, effect, loading) in enumerate(
            zip(rates * matches_per_session / rates.sum(), effects, loadings, strict=True)
        )
    )


def with_small_effects(lessons: tuple[Planted, ...], mean: float, spread: float, seed: int) -> tuple[Planted, ...]:
    """Real lessons seldom do exactly nothing. Each that has no effect gets a small one, drawn from a normal."""
    effects = np.random.default_rng([seed, 7]).normal(mean, spread, len(lessons)).tolist()
    return tuple(replace(each, effect=each.effect or small) for each, small in zip(lessons, effects, strict=True))
