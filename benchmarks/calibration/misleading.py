"""Situations in which sound estimates invite wrong advice: how often the wrong statement is made, in any week."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from benchmarks.calibration.analysis import SETTINGS, Analysis
from benchmarks.calibration.figures import Figures, Map, print_table, with_error
from lesson_pipeline.simulation.model import Simulation, simulate
from lesson_pipeline.simulation.scenario import Planted, Scenario
from lesson_pipeline.weekly.tables.advice import PRUNE_CANDIDATES
from lesson_pipeline.weekly.tables.linked import GRADES

_IDLE = tuple(Planted(f"idle-{index}", 0.1) for index in range(9))
_LARGE_LOSS = 0.01


def _half_year(seed: int, lesson: Planted, **design: float) -> Simulation:
    """One lesson among nine that do nothing, at 300 sessions a week."""
    return simulate(Scenario((lesson, *_IDLE), 7800, 26, seed, **design))


def _of_x(analysis: Analysis) -> pl.DataFrame:
    return analysis.verdicts.filter(lesson="x")


def _library(seed: int, per_week: int, **design: float) -> pl.DataFrame:
    """A year's prune lists for 20 lessons, of which six help by 0.05 to 0.10 and two hurt."""
    effects = {
        **{f"helpful-{index}": 0.05 + 0.01 * index for index in range(6)},
        **{f"harmful-{index}": -0.08 for index in range(2)},
        **{f"useless-{index}": 0.0 for index in range(12)},
    }
    lessons = tuple(Planted(name, 0.12, effect) for name, effect in effects.items())
    return Analysis(simulate(Scenario(lessons, 52 * per_week, 52, seed, **design)))[PRUNE_CANDIDATES]


def small_team(seed: int) -> Figures:
    """Little is known of any lesson."""
    listed = _library(seed, 100, top_share=0.6)["lesson"]
    return {"wrong": listed.str.starts_with("helpful").any()}


def large_team(seed: int) -> Figures:
    """Enough is known to list the useless lessons."""
    listed = _library(seed, 600)
    last = listed.filter(week=pl.col("week").max())["lesson"]
    return {
        "wrong": listed["lesson"].str.starts_with("helpful").any(),
        "right": last.str.starts_with("useless").sum() / 12,
    }


def overlapping(seed: int) -> Figures:
    """Each lesson adds 0.05, and all together at most 0.15."""
    lessons = tuple(Planted(f"lesson-{index:02}", 0.5, 0.05) for index in range(20))
    simulation = simulate(Scenario(lessons, 15_600, 26, seed, most_gain=0.15))
    analysis, names = Analysis(simulation), np.array([lesson.lesson for lesson in lessons])

    def score_without(listed: list[str]) -> float:
        return float(simulation.response.expected(~np.isin(names, listed)[simulation.matches.lesson]).mean())

    lists = analysis[PRUNE_CANDIDATES].group_by("week").agg("lesson")["lesson"].to_list()
    loss = score_without([]) - min(map(score_without, [[], *lists]))
    return {"wrong": loss > _LARGE_LOSS}


def hidden_harm(seed: int) -> Figures:
    """It fires in easy sessions, so a plain comparison does not confirm the harm."""
    analysis = Analysis(_half_year(seed, Planted("x", 0.25, -0.08, loading=-0.9)))
    shown, rate = _of_x(analysis).filter(finding="hurts"), analysis.plan.filter(lesson="x")["rate"].item()
    is_withheld_most = rate == SETTINGS.plan.highest_rate
    is_shown_now = _of_x(analysis)["finding"][-1] == "hurts"
    return {
        "wrong": (is_shown_now and not is_withheld_most) or shown["action"].ne_missing("archive").any(),
        "right": is_shown_now and is_withheld_most,
    }


def prevents_runaways(seed: int) -> Figures:
    """Without it 3.4% of sessions cost 30 times as much, so the bill is 1.99 times the ordinary one, against 1.25."""
    share = 0.034
    lesson = Planted("x", 1.0, cost_factor=1.25, runaway_chance=-share / (1 - share))
    reasons = _of_x(Analysis(_half_year(seed, lesson, cost_spread=0.8, runaway_share=share)))["reason"]
    return {"wrong": reasons.str.contains("raises the cost").any()}


def cost_has_faded(seed: int) -> Figures:
    """It doubles the cost for ten weeks, and then leaves it alone."""
    simulation = _half_year(seed, Planted("x", 0.5, cost_factor=2.0), cost_spread=0.8)
    had_it = simulation.matches.session[(simulation.matches.lesson == 0) & simulation.delivered]
    cost = simulation.cost.copy()
    cost[had_it[simulation.sessions.week[had_it] >= 10]] /= 2
    verdicts = _of_x(Analysis(replace(simulation, cost=cost)))["verdict"]
    return {"wrong": verdicts[23] == "review", "right": verdicts[9] == "review"}


def cosmetic_edits(seed: int) -> Figures:
    """No text lasts long enough to get an answer of its own."""
    lesson = Planted("x", 0.08, -0.10, rewrites=tuple((week, -0.10) for week in range(4, 26, 4)))
    found = _of_x(Analysis(_half_year(seed, lesson)))["does_harm"]
    return {"wrong": not found.any(), "right": found[-1]}


def flattered_judge(seed: int, *, is_pass_or_fail: bool) -> Figures:
    """The reward rises by 0.10, while a second score falls by as much."""
    simulation = _half_year(seed, Planted("x", 0.25, 0.10))
    analysis, random = Analysis(simulation), np.random.default_rng([seed, 7])
    had_it = np.bincount(simulation.matches.session, (simulation.matches.lesson == 0) & simulation.delivered, 7800)
    chance = (0.6 - 0.11 * simulation.sessions.difficulty - 0.10 * had_it).clip(0, 1)
    tests = random.random(7800) < chance if is_pass_or_fail else random.normal(chance, 0.15).clip(0, 1)
    added = analysis.grades.with_columns(metric=pl.lit("tests"), value=tests.astype(float))
    analysis.tables[GRADES] = GRADES.stack([analysis.grades, added])
    verdicts = _of_x(analysis)["verdict"]
    return {"wrong": (verdicts == "promote").any(), "right": verdicts[-1] == "review"}


ROWS: dict[tuple[str, str, str], Callable[[int], Figures]] = {
    ("20 lessons, 100 pass-or-fail sessions a week", "a helpful lesson is on the prune list", ""): small_team,
    ("The same, 600 graded sessions a week", "the same", "useless lessons listed at the end"): large_team,
    ("20 overlapping lessons", "a prune list that costs over 0.01, or a range for removing all", ""): overlapping,
    ("A harmful lesson that fires in easy sessions", "no advice to archive, or a low rate", "found"): hidden_harm,
    ("Adds 25% to the cost, but prevents runaways", '"raises the cost"', ""): prevents_runaways,
    ("Doubles the cost for 10 weeks only", "`review` 14 weeks later", "`review` in week 10"): cost_has_faded,
    ("A −0.10 lesson, edited every 4 weeks", "never found", "harm shown at the end"): cosmetic_edits,
    ("The judge adds 0.10, a graded test score loses 0.10", "`promote`", "`review` at the end"): partial(
        flattered_judge, is_pass_or_fail=False
    ),
    ("The same with a pass-or-fail test", "`promote`", "`review` at the end"): partial(
        flattered_judge, is_pass_or_fail=True
    ),
}
"""Each situation, its wrong statement, and its right one."""


def report(run: Map, seeds: range) -> None:
    """A row for each situation."""
    rows = []
    for (situation, wrong, right), measure in ROWS.items():
        histories = list(run(measure, seeds))
        rates = [with_error([each.get(name) for each in histories], "{:.0%}") for name in ("wrong", "right")]
        rows.append([situation, wrong, rates[0], right, rates[1]])
    print_table(["Situation", "Wrong", "Ever", "Right", "Share"], rows)
