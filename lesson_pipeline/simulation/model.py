"""The generative model.

A hidden difficulty makes a session match other lessons, run longer (and so flip more coins), and score lower. Half of
the matches happen at a session's first event. Each delivered lesson adds its effect to the session's latent score.
"""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, replace
from datetime import UTC, datetime, time
from functools import cached_property

import numpy as np
from scipy.special import ndtr

from lesson_pipeline.simulation.scenario import Scenario
from lesson_pipeline.stats.estimate import Flags, Floats, Integers
from lesson_pipeline.weekly.weeks import DAY

CATEGORIES = {"code": 0.04, "infrastructure": -0.03, "monitoring": -0.09, "research": 0.0, "content": 0.08}
MODELS = {"simulated-large": 0.02, "simulated-small": -0.03}
EVENT_SECONDS = 75
_CATEGORY_SHARES = (0.4, 0.2, 0.15, 0.15, 0.1)
_BASE = 0.5
_DIFFICULTY_SD = 0.11
_NOISE_SD = 0.10
_CHUNK = 10_000
_MEDIAN_COST = 0.4
RUNAWAY_FACTOR = 30


@dataclass(frozen=True)
class Sessions:
    """One element per session, in time order."""

    week: Integers
    ended: Floats
    category: Integers
    model: Integers
    difficulty: Floats
    n_events: Integers
    is_late: Flags
    epsilon: Floats
    is_all_off: Flags


@dataclass(frozen=True)
class Matches:
    """One element per (session, lesson) pair, in the order of the sessions."""

    session: Integers
    lesson: Integers
    first_event: Integers


@dataclass(frozen=True)
class Flips:
    """One element per coin flip, by pair and then by event."""

    pair: Integers
    event: Integers
    kept: Flags


@dataclass(frozen=True)
class Response:
    """How the sessions' rewards answer to whichever lessons are delivered."""

    base: Floats
    """Each session's latent score with no lesson."""
    session: Integers
    push: Floats
    """What each pair adds to its session's, if it is delivered."""
    most_gain: float
    pass_mark: float | None

    def latent(self, delivered: Flags) -> Floats:
        """Of each session."""
        gain, loss = self._sums(delivered)
        return np.asarray(self.base + np.minimum(gain, self.most_gain) + loss)

    def expected(self, delivered: Flags) -> Floats:
        """Each session's mean reward over its noise."""
        return _expected(self.latent(delivered), self.pass_mark)

    def effects(self, delivered: Flags) -> Floats:
        """What delivering each pair does to that, given the other lessons of its session."""
        gain, loss = (sums[self.session] for sums in self._sums(delivered))

        def expected(change: Floats) -> Floats:
            own_gain = np.minimum(gain + change * self.push.clip(min=0), self.most_gain)
            return _expected(self.base[self.session] + own_gain + loss + change * self.push.clip(max=0), self.pass_mark)

        return np.asarray(expected(np.where(delivered, 0.0, 1.0)) - expected(np.where(delivered, -1.0, 0.0)))

    def _sums(self, delivered: Flags) -> list[Floats]:
        parts = self.push.clip(min=0), self.push.clip(max=0)
        return [np.bincount(self.session, part * delivered, len(self.base)).astype(np.float64) for part in parts]


@dataclass(frozen=True)
class Simulation:
    """A simulated history. From `epsilon` to `delivered`, there is one element per pair."""

    scenario: Scenario
    sessions: Sessions
    matches: Matches
    flips: Flips
    epsilon: Floats
    n_rewrites: Integers
    first_kept: Flags
    delivered: Flags
    response: Response
    reward: Floats
    harm: Floats
    cost: Floats
    has_failed: Flags

    @cached_property
    def effect(self) -> Floats:
        """What delivery does to each pair's expected reward, given the session's other lessons and the scale's ends."""
        return self.response.effects(self.delivered)


def simulate(scenario: Scenario, plan: Callable[[Simulation, int], Floats] | None = None) -> Simulation:
    """Draw a history. Given one that is final for so many weeks, `plan` sets each lesson's rate for the next."""
    random = np.random.default_rng([scenario.seed, 2])
    sessions = _sessions(scenario, random)
    matches = _matches(scenario, sessions, random)
    epsilon, week_of = sessions.epsilon[matches.session], sessions.week[matches.session]
    so_far = _play(scenario, sessions, matches, epsilon, deepcopy(random), pass_mark=None)
    if plan is None:
        return so_far
    for week in range(1, scenario.n_weeks):
        epsilon = np.where(week_of == week, plan(so_far, week)[matches.lesson], epsilon)
        so_far = _play(scenario, sessions, matches, epsilon, deepcopy(random), so_far.response.pass_mark)
    return so_far


def _play(
    scenario: Scenario,
    sessions: Sessions,
    matches: Matches,
    epsilon: Floats,
    random: np.random.Generator,
    pass_mark: float | None,
) -> Simulation:
    """The same random numbers are drawn whatever the rates, so changing one week's changes no other week."""
    flips = _flips(scenario, sessions, matches, epsilon, random)
    n, n_pairs = scenario.n_sessions, len(matches.session)
    delivered = np.bincount(flips.pair, flips.kept, n_pairs) > 0

    def per_session(values: Floats) -> Floats:
        return np.bincount(matches.session, values * delivered, n).astype(np.float64)

    def planted(name: str) -> Floats:
        return np.array([getattr(lesson, name) for lesson in scenario.lessons], dtype=np.float64)[matches.lesson]

    def happens(name: str, base: float = 0.0) -> Flags:
        return random.random(n) >= (1 - base) * np.exp(per_session(np.log1p(-planted(name))))

    n_rewrites, own_effect = _texts(scenario, sessions, matches, delivered)
    common = np.array(scenario.common_effect or [0.0] * scenario.n_weeks)[sessions.week]
    push = own_effect + common[matches.session] + planted("model_effect") * (1 - 2 * sessions.model[matches.session])
    base = (
        _BASE
        + np.array(list(CATEGORIES.values()))[sessions.category]
        + np.array(list(MODELS.values()))[sessions.model]
        + scenario.judge_shift * sessions.is_late
        - _DIFFICULTY_SD * sessions.difficulty
        - common * delivered.sum() / n  # Else a common effect would push whole weeks off the scale.
    )
    response = Response(base, matches.session, push, scenario.most_gain, pass_mark)
    noisy = response.latent(delivered) + random.normal(0, _NOISE_SD, n)
    if pass_mark is None and scenario.top_share is not None:
        pass_mark = float(np.quantile(noisy, 1 - scenario.top_share))
    grade = noisy.clip(0, 1).round(4) if pass_mark is None else noisy > pass_mark
    harm = 0.85 - 0.02 * sessions.difficulty + random.normal(0, 0.05, n)
    harm += per_session(planted("harm_effect"))
    ungraded = np.where(random.random(n) < scenario.ungraded_share, np.nan, 0.0)
    has_failed, ungraded = happens("fail_chance"), np.where(happens("crash_chance"), np.nan, ungraded)
    # Hard sessions cost more: the difficulty is 0.6 of the spread.
    log_cost = (scenario.cost_spread or np.nan) * (0.6 * sessions.difficulty + 0.8 * random.normal(size=n))
    log_cost += per_session(np.log(planted("cost_factor")))
    runs_away = happens("runaway_chance", scenario.runaway_share)
    return Simulation(
        scenario,
        sessions,
        matches,
        flips,
        epsilon,
        n_rewrites,
        first_kept=flips.kept[flips.event == matches.first_event[flips.pair]],
        delivered=delivered,
        response=replace(response, pass_mark=pass_mark),
        reward=np.where(has_failed, 0.0, grade) + ungraded,
        harm=harm.clip(0, 1).round(4) + ungraded,
        cost=(_MEDIAN_COST * np.exp(log_cost) * np.where(runs_away, RUNAWAY_FACTOR, 1)).round(6),
        has_failed=has_failed,
    )


def _texts(scenario: Scenario, sessions: Sessions, matches: Matches, delivered: Flags) -> tuple[Integers, Floats]:
    """For each pair, how often its lesson had been rewritten, and what delivering that text adds."""
    n_rewrites = np.zeros(len(matches.lesson), dtype=np.int64)
    effect = np.array([lesson.effect for lesson in scenario.lessons], dtype=np.float64)[matches.lesson]
    for position, lesson in enumerate(scenario.lessons):
        for week, new_effect in lesson.rewrites:
            is_new = (matches.lesson == position) & (sessions.week[matches.session] >= week)
            n_rewrites[is_new] += 1
            effect[is_new] = new_effect
    for twin, original in _twins(scenario):
        covered = matches.session[(matches.lesson == original) & delivered]
        effect[(matches.lesson == twin) & np.isin(matches.session, covered)] = 0
    return n_rewrites, effect


def _twins(scenario: Scenario) -> list[tuple[int, int]]:
    names = [lesson.lesson for lesson in scenario.lessons]
    return [(twin, names.index(lesson.twin_of)) for twin, lesson in enumerate(scenario.lessons) if lesson.twin_of]


def _sessions(scenario: Scenario, random: np.random.Generator) -> Sessions:
    n = scenario.n_sessions
    start = datetime.combine(scenario.first_week, time(), UTC).timestamp()
    elapsed = np.sort(random.uniform(0, scenario.n_weeks * 7 * DAY, n)).round(3)
    week = np.minimum(elapsed // (7 * DAY), scenario.n_weeks - 1).astype(np.int64)
    difficulty = random.normal(size=n)
    is_late = week >= (scenario.n_weeks if scenario.change_week is None else scenario.change_week)
    late_epsilon = scenario.epsilon if scenario.late_epsilon is None else scenario.late_epsilon
    return Sessions(
        week=week,
        ended=start + elapsed,
        category=random.choice(len(CATEGORIES), n, p=_CATEGORY_SHARES),
        model=random.integers(len(MODELS), size=n),
        difficulty=difficulty,
        n_events=2 + random.poisson(3 * np.exp(0.4 * difficulty)),
        is_late=is_late,
        epsilon=np.where(is_late, late_epsilon, scenario.epsilon),
        is_all_off=np.random.default_rng([scenario.seed, 4]).random(n) < scenario.all_off_rate,
    )


def _matches(scenario: Scenario, sessions: Sessions, random: np.random.Generator) -> Matches:
    rate, loading = np.array([(lesson.match_rate, lesson.loading) for lesson in scenario.lessons]).T
    deleted = np.array([lesson.deleted_in_week or scenario.n_weeks for lesson in scenario.lessons])
    found = []
    for start in range(0, scenario.n_sessions, _CHUNK):
        difficulty, week = (column[start : start + _CHUNK, None] for column in (sessions.difficulty, sessions.week))
        chance = rate * np.exp(loading * difficulty - loading**2 / 2) * (week < deleted)
        is_matched = random.random(chance.shape) < chance
        for twin, original in _twins(scenario):
            is_matched[:, twin] = is_matched[:, original]
        found.append(np.argwhere(is_matched) + np.array([start, 0]))
    session, lesson = np.concatenate(found).T
    later = random.integers(1, sessions.n_events[session])
    return Matches(session, lesson, np.where(random.random(len(session)) < 0.5, 0, later))


def _flips(
    scenario: Scenario, sessions: Sessions, matches: Matches, epsilon: Floats, random: np.random.Generator
) -> Flips:
    chances = sessions.n_events[matches.session] - matches.first_event
    pair = np.repeat(np.arange(len(chances)), chances)
    step = np.arange(len(pair)) - (chances.cumsum() - chances)[pair]
    happens = (step == 0) | (random.random(len(pair)) < scenario.rematch)
    pair, step = pair[happens], step[happens]
    kept = (random.random(len(pair)) >= epsilon[pair]) & ~sessions.is_all_off[matches.session[pair]]
    return Flips(pair, matches.first_event[pair] + step, kept)


def _expected(latent: Floats, pass_mark: float | None) -> Floats:
    """The mean reward over the noise: the chance of passing, or the mean of a normal clipped to 0 to 1."""
    if pass_mark is not None:
        return np.asarray(ndtr((latent - pass_mark) / _NOISE_SD))

    def above(limit: float) -> Floats:
        z = (latent - limit) / _NOISE_SD
        return np.asarray(_NOISE_SD * (z * ndtr(z) + np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)))

    return above(0) - above(1)
