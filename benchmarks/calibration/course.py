"""The course of a library over time: departures, faulty coins, the outcomes of changes, and all-off sessions."""

from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from functools import partial

import numpy as np
import polars as pl

from benchmarks.calibration.analysis import Analysis
from benchmarks.calibration.figures import Figures, Map, print_figures, print_table, with_error
from benchmarks.calibration.frames import linked_tables, with_all_columns
from benchmarks.calibration.looks import CLAIMS, year
from lesson_pipeline.simulation.model import simulate
from lesson_pipeline.simulation.scenario import Planted, Scenario
from lesson_pipeline.stats.estimate import Flags, Floats
from lesson_pipeline.weekly.tables import linked
from lesson_pipeline.weekly.tables.estimates import ALL_OFF_EFFECT
from lesson_pipeline.weekly.tables.linked import ASSIGNMENTS, EXPOSURES, LESSON_EDITS, SESSIONS
from lesson_pipeline.weekly.weeks import WEEK

HALF_YEAR, CHANGE_WEEK = {"n_weeks": 26, "n_sessions": 7800}, 13
_BEST = Planted("x", 0.5, 0.2)
_RUNS, _RUNS_A_LOOK = 400, 50


def departure(seed: int) -> Figures:
    """The same lesson leaves in one history, and stays but stops working in another."""
    fates = ({"deleted_in_week": CHANGE_WEEK}, {"rewrites": ((CHANGE_WEEK, 0.0),)})
    left, spoilt = (Analysis(simulate(year(seed, replace(_BEST, **fate), **HALF_YEAR))).plateau for fate in fates)
    return {"wrong": "declining" in left["state"], "right": "declining" in spoilt["state"]}


def early_level(seed: int) -> Figures:
    """Three weeks of 1,500 sessions."""
    level = Analysis(simulate(year(seed, _BEST, n_weeks=3, n_sessions=4500))).plateau
    return {"wrong": level["level"].has_nulls(), "right": level["level_is_decisive"][-1]}


def one_of_two(seed: int) -> Figures:
    """Both lessons help, and one by more."""
    random = np.random.default_rng(seed)
    has_first = random.random(_RUNS) < 0.5
    return _faulty_coins(
        np.column_stack([has_first, ~has_first]), random.random(_RUNS) < np.where(has_first, 0.5, 0.65)
    )


def batches(seed: int) -> Figures:
    """The lesson does nothing, and the last 70 runs fail for another reason."""
    run = np.arange(_RUNS)
    passed = (np.random.default_rng(seed).random(_RUNS) < 0.7) & (run < _RUNS - 70)
    return _faulty_coins((run >= _RUNS / 2)[:, None], passed)


def _faulty_coins(kept: Flags, reward: Floats) -> Figures:
    """`kept` is sessions by lessons. Each look is a week."""
    run, start = pl.int_range(_RUNS), datetime.fromisoformat("2026-01-05")
    ended_at = pl.lit(start) + pl.duration(weeks=run // _RUNS_A_LOOK, seconds=run)
    sessions = pl.DataFrame({"reward": reward}).with_columns(
        session_key=run.cast(pl.String), ended_at=ended_at, week=ended_at.dt.date(), category=pl.lit(linked.UNKNOWN)
    )
    texts = pl.DataFrame({"lesson": [f"x-{index}" for index in range(kept.shape[1])]}).with_columns(
        version=pl.lit("1"), tokens=100, since=start
    )
    pairs = (
        sessions.select("session_key", "week")
        .join(texts, how="cross", maintain_order="left_right")
        .with_columns(delivered=kept.ravel(), arm=np.where(kept.ravel(), "kept", "withheld"), epsilon=0.5)
    )
    frames = {
        SESSIONS: sessions,
        linked.LESSONS: texts.with_columns(file="lesson", keywords=[], is_ghost=False, target_grade=pl.lit("reward")),
        linked.GRADES: sessions.unpivot("reward", index="session_key", variable_name="metric"),
        EXPOSURES: pairs.filter("delivered"),
        ASSIGNMENTS: pairs,
        linked.LESSON_VERSIONS: texts,
    }
    analysis = Analysis(with_all_columns(frames))
    return {"wrong": analysis.verdicts["verdict"].is_in(CLAIMS).any(), "right": not analysis.health["is_healthy"][-1]}


def fair_coins(seed: int) -> Figures:
    """A year with twins, all-off sessions and a rate that changes."""
    twins = (_BEST, replace(_BEST, lesson="twin", twin_of="x"))
    return _alarms(Analysis(simulate(year(seed, *twins, all_off_rate=0.1, change_week=30, late_epsilon=0.4))))


def _alarms(analysis: Analysis) -> Figures:
    return {"wrong": not analysis.health.select(pl.col("is_independent") & pl.col("is_interleaved")).to_series().all()}


def unseen_change(seed: int) -> Figures:
    """A rewrite takes away an effect of about 0.1, at 100 pass-or-fail sessions a week."""
    lesson = replace(_BEST, effect=0.04, rewrites=((20, 0.0),))
    outcomes = Analysis(simulate(year(seed, lesson, n_sessions=5200, top_share=0.5))).changes["outcome"]
    return {"wrong": "within_noise" in outcomes}


def no_change(seed: int) -> Figures:
    """A rewrite leaves the effect as it was."""
    lesson = replace(_BEST, effect=0.1, rewrites=((CHANGE_WEEK, 0.1),))
    outcomes = Analysis(simulate(year(seed, lesson, **HALF_YEAR))).changes["outcome"]
    return {"wrong": outcomes.is_in(["worked", "made_it_worse"]).any(), "right": outcomes[-1] == "within_noise"}


def new_model(seed: int) -> Figures:
    """A lesson works only on a new model, which arrives at some time in the week of its rewrite."""
    scenario = year(seed, replace(_BEST, effect=0.0, rewrites=((CHANGE_WEEK, 0.15),)), **HALF_YEAR)
    tables = linked_tables(simulate(scenario))
    switch = tables[LESSON_EDITS]["at"][0] + np.random.default_rng(seed).random() * WEEK
    model = pl.when(pl.col("ended_at") < switch).then("model").otherwise(pl.lit("new"))
    outcomes = Analysis(tables | {SESSIONS: tables[SESSIONS].with_columns(model=model)}).changes["outcome"]
    return {"wrong": "worked" in outcomes, "right": outcomes[-1] == "cannot_tell"}


def narrowed(seed: int) -> Figures:
    """A helpful lesson keeps a quarter of its matches, and those are judged more relevant."""
    scenario = year(seed, replace(_BEST, effect=0.1), **HALF_YEAR)
    tables, week = linked_tables(simulate(scenario)), scenario.first_week + CHANGE_WEEK * WEEK
    is_after = pl.col("week") >= week
    is_lost = is_after & (pl.col("lesson") == "x") & (pl.col("session_key").to_physical() % 4 > 0)
    tables[ASSIGNMENTS] = tables[ASSIGNMENTS].remove(is_lost)
    tables[EXPOSURES] = tables[EXPOSURES].remove(is_lost).with_columns(trigger_acc=0.3 + 0.4 * is_after)
    at = tables[SESSIONS].filter(is_after)["ended_at"][0]
    tables[LESSON_EDITS] = LESSON_EDITS.from_dicts([{"lesson": "x", "at": at, "kind": "keywords"}])
    changes = Analysis(tables).changes
    return {"wrong": "worked" in changes["outcome"], "right": changes["action"][-1] == "restore_keywords"}


SITUATIONS: dict[str, tuple[Callable[[int], Figures], str, str]] = {
    "The best lesson graduates or vanishes": (departure, "`declining`", "`declining` if it stops working instead"),
    "Three weeks of 1,500 sessions": (early_level, "no level", "a decisive level"),
    "Each run gets exactly one of two lessons": (one_of_two, "a verdict", "unhealthy"),
    "The arms run one after the other": (batches, "a verdict", "unhealthy"),
    "Fair coins for a year, with twins": (fair_coins, "tied coins or batches", ""),
    "A small team's rewrite loses about 0.1": (unseen_change, "`within_noise`", ""),
    "A rewrite changes nothing": (no_change, "`worked` or `made_it_worse`", "`within_noise`"),
    "A rewrite in the week of a new model": (new_model, "`worked`", "`cannot_tell`"),
    "Narrower keywords for a helpful lesson": (narrowed, "`worked`", "restore them"),
}
"""What to simulate, the wrong statement, and the right one."""
ALL_OFF = {
    "truth": ("Their true effect on the average session", "{:.3f}"),
    "misses": ("The confidence sequence ever misses", "{:.1%}"),
    "claimed": ("Ever said to help or hurt", "{:.0%}"),
    "weeks": ("Weeks until then, if it is", "{:.1f}"),
    "alone": ("Any one lesson ever said to help or hurt", "{:.0%}"),
}
TEAMS = {
    "100 a week, pass or fail": {"top_share": 0.6, "most_gain": 0.06},
    "100 a week, graded": {"most_gain": 0.06},
    "100 a week, no effect": {"top_share": 0.6, "most_gain": 0.0},
}


def all_off(design: dict[str, float], seed: int) -> Figures:
    """A year with 20 lessons, any two of which give the whole gain. A fifth of the sessions are all-off."""
    lessons = tuple(Planted(f"x-{index:02}", 0.25, 0.03) for index in range(20))
    simulation = simulate(Scenario(lessons, n_sessions=5200, n_weeks=52, seed=seed, all_off_rate=0.2, **design))
    expected, delivered = simulation.response.expected, simulation.delivered
    truth = (expected(delivered) - expected(np.zeros_like(delivered)))[~simulation.sessions.is_all_off].mean()
    analysis = Analysis(simulation)
    effect = analysis[ALL_OFF_EFFECT]
    answered = effect["standing"].eq_missing("strong").arg_true()
    return {
        "truth": truth,
        "misses": ((effect["seq_low"] > truth) | (effect["seq_high"] < truth)).any(),
        "claimed": len(answered) > 0,
        "weeks": answered[0] + 1 if len(answered) else None,
        "alone": "strong" in analysis.by_version["standing"],
    }


def report(run: Map, seeds: range) -> None:
    """The table of situations."""
    rows = []
    for name, (situation, wrong, right) in SITUATIONS.items():
        histories = list(run(situation, seeds))
        ever, at_end = (with_error([each.get(key) for each in histories], "{:.0%}") for key in ("wrong", "right"))
        rows.append([name, wrong, ever, right, at_end])
    print_table(["Situation", "Wrong statement", "Ever made", "Right statement", "Made"], rows)


def report_all_off(run: Map, seeds: range) -> None:
    """The table of all-off sessions."""
    teams = {name: list(run(partial(all_off, design), seeds)) for name, design in TEAMS.items()}
    print_figures("All-off sessions", ALL_OFF, teams)
