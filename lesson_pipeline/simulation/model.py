"""The generative model.

A hidden difficulty makes a session match other lessons, run longer (and so flip more coins), and score lower. Half of
the matches happen at a session's first event. Each delivered lesson adds its effect to the session's latent score.
"""

from dataclasses import dataclass
from datetime import UTC, datetime, time

import numpy as np
from scipy.special import ndtr

from lesson_pipeline.simulation.scenario import Scenario
from lesson_pipeline.stats.estimate import Flags, Floats, Integers
from lesson_pipeline.weeks import DAY

CATEGORIES = {"code": 0.04, "infrastructure": -0.03, "monitoring": -0.09, "research": 0.0, "content": 0.08}
MODELS = {"simulated-large": 0.02, "simulated-small": -0.03}
EVENT_SECONDS = 75
_CATEGORY_SHARES = (0.4, 0.2, 0.15, 0.15, 0.1)
_BASE = 0.5
_DIFFICULTY_SD = 0.11
_NOISE_SD = 0.10
_CHUNK = 10_000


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
class Simulation:
    """A simulated history. `first_kept`, `delivered` and `effect` have one element per pair."""

    scenario: Scenario
    sessions: Sessions
    matches: Matches
    flips: Flips
    first_kept: Flags
    delivered: Flags
    effect: Floats
    """What delivery does to the pair's expected reward, given the session's other lessons and the scale's ends."""
    reward: Floats
    harm: Floats


def simulate(scenario: Scenario) -> Simulation:
    """Draw a history."""
    random = np.random.default_rng([scenario.seed, 2])
    sessions = _sessions(scenario, random)
    matches = _matches(scenario, sessions, random)
    flips = _flips(scenario, sessions, matches, random)
    n, n_pairs = scenario.n_sessions, len(matches.session)
    delivered = np.bincount(flips.pair, flips.kept, n_pairs) > 0

    def per_session(values: Floats) -> Floats:
        return np.bincount(matches.session, values * delivered, n).astype(np.float64)

    common = np.array(scenario.common_effect or [0.0] * scenario.n_weeks)[sessions.week]
    push = np.array([lesson.effect for lesson in scenario.lessons])[matches.lesson] + common[matches.session]
    latent = (
        _BASE
        + np.array(list(CATEGORIES.values()))[sessions.category]
        + np.array(list(MODELS.values()))[sessions.model]
        + scenario.judge_shift * sessions.is_late
        - _DIFFICULTY_SD * sessions.difficulty
        + per_session(push)
        - common * delivered.sum() / n  # Else a common effect would push whole weeks off the scale.
    )
    noisy = latent + random.normal(0, _NOISE_SD, n)
    pass_mark = None if scenario.top_share is None else float(np.quantile(noisy, 1 - scenario.top_share))
    without = latent[matches.session] - push * delivered
    harm = 0.85 - 0.02 * sessions.difficulty + random.normal(0, 0.05, n)
    harm += per_session(np.array([lesson.harm_effect for lesson in scenario.lessons])[matches.lesson])
    ungraded = np.where(random.random(n) < scenario.ungraded_share, np.nan, 0.0)
    return Simulation(
        scenario,
        sessions,
        matches,
        flips,
        first_kept=flips.kept[flips.event == matches.first_event[flips.pair]],
        delivered=delivered,
        effect=_expected(without + push, pass_mark) - _expected(without, pass_mark),
        reward=(noisy.clip(0, 1).round(4) if pass_mark is None else noisy > pass_mark) + ungraded,
        harm=harm.clip(0, 1).round(4) + ungraded,
    )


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
    )


def _matches(scenario: Scenario, sessions: Sessions, random: np.random.Generator) -> Matches:
    rate, loading = np.array([(lesson.match_rate, lesson.loading) for lesson in scenario.lessons]).T
    deleted = np.array([lesson.deleted_in_week or scenario.n_weeks for lesson in scenario.lessons])
    found = []
    for start in range(0, scenario.n_sessions, _CHUNK):
        difficulty, week = (column[start : start + _CHUNK, None] for column in (sessions.difficulty, sessions.week))
        chance = rate * np.exp(loading * difficulty - loading**2 / 2) * (week < deleted)
        found.append(np.argwhere(random.random(chance.shape) < chance) + np.array([start, 0]))
    session, lesson = np.concatenate(found).T
    later = random.integers(1, sessions.n_events[session])
    return Matches(session, lesson, np.where(random.random(len(session)) < 0.5, 0, later))


def _flips(scenario: Scenario, sessions: Sessions, matches: Matches, random: np.random.Generator) -> Flips:
    chances = sessions.n_events[matches.session] - matches.first_event
    pair = np.repeat(np.arange(len(chances)), chances)
    step = np.arange(len(pair)) - (chances.cumsum() - chances)[pair]
    happens = (step == 0) | (random.random(len(pair)) < scenario.rematch)
    pair, step = pair[happens], step[happens]
    kept = random.random(len(pair)) >= sessions.epsilon[matches.session[pair]]
    return Flips(pair, matches.first_event[pair] + step, kept)


def _expected(latent: Floats, pass_mark: float | None) -> Floats:
    """The mean reward over the noise: the chance of passing, or the mean of a normal clipped to 0 to 1."""
    if pass_mark is not None:
        return np.asarray(ndtr((latent - pass_mark) / _NOISE_SD))

    def above(limit: float) -> Floats:
        z = (latent - limit) / _NOISE_SD
        return np.asarray(_NOISE_SD * (z * ndtr(z) + np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)))

    return above(0) - above(1)
