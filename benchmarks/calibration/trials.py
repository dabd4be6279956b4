"""Offline trials on a simulated suite of pass-or-fail tasks, with the runner's allocation and a look each round."""

from dataclasses import dataclass
from datetime import datetime

import numpy as np
import polars as pl

from benchmarks.calibration.analysis import Analysis
from benchmarks.calibration.figures import Map, print_figures
from benchmarks.calibration.frames import with_all_columns
from lesson_pipeline.catalog.ids import COMPARISON
from lesson_pipeline.core.metrics import REWARD
from lesson_pipeline.stats.allocation import share_runs
from lesson_pipeline.stats.estimate import Flags, Floats, Integers
from lesson_pipeline.weekly.tables import linked
from lesson_pipeline.weekly.tables.estimates import HOLDOUT_BY_TASK

N_TASKS, N_LESSONS, N_ROUNDS = 30, 20, 60
LOOKS = (300, 600, 1200, 1800)
FIGURES = {
    "any_verdict": ("Any verdict but `wait` on a lesson that does nothing, at any look", "{:.1%}"),
    **{f"found_{n}": (f"Real effects found after {n:,} runs", "{:.0%}") for n in LOOKS},
    "wrong_way": ("A real effect given the wrong direction, at any look", "{:.1%}"),
    "wrong_task": ("A task named on which the lesson does nothing, at any look", "{:.1%}"),
    **{f"coverage_{n}": (f"Coverage of the 95% intervals after {n:,} runs", "{:.1%}") for n in (300, 1800)},
    "real_coverage": ("The same for the real effects alone, over all looks", "{:.1%}"),
    "sequence_misses": ("Confidence sequences that ever miss", "{:.1%}"),
    "overstatement": ("Mean estimate of a real effect, against the truth", "{:.2f}"),
}
_FIRST_MONDAY = datetime.fromisoformat("2025-01-06")


@dataclass(frozen=True)
class Suite:
    """Each task's chance of passing with no lesson, and what each lesson adds to it."""

    base: Floats
    effects: Floats
    """Lessons by tasks."""
    lessons: tuple[str, ...]


def suite(seed: int, n_real: int, lessons: tuple[str, ...] | None = None) -> Suite:
    """A third of the tasks nearly always fail, and a third nearly always pass.

    Each real lesson moves three tasks of its own by 30 to 60 points. The fourth hurts, and the others help.
    """
    random = np.random.default_rng([seed, 5])
    lessons = lessons or tuple(f"rule-{index:02}" for index in range(N_LESSONS))
    base = np.choose(np.arange(N_TASKS) % 3, [0.03, 0.97, random.uniform(0.2, 0.8, N_TASKS)])
    effects = np.zeros((len(lessons), N_TASKS))
    for lesson, tasks in enumerate(random.permutation(N_TASKS)[: 3 * n_real].reshape(n_real, 3)):
        size = random.uniform(0.3, 0.6, 3)
        low = random.uniform(0, 1 - size)
        base[tasks], effects[lesson, tasks] = (low + size, -size) if lesson == 3 else (low, size)
    return Suite(base, effects, lessons)


def play(tasks: Suite, seed: int, n_rounds: int = N_ROUNDS) -> tuple[Integers, Flags, Floats]:
    """Each run's task, its coins, and its reward."""
    random, n = np.random.default_rng([seed, 6]), len(tasks.base)
    task, kept, reward = np.zeros(0, dtype=int), random.random((n_rounds * n, len(tasks.lessons))) < 0.5, np.zeros(0)
    for start in range(0, n_rounds * n, n):
        passes = np.bincount(task, reward, n)
        new = random.permutation(
            np.repeat(range(n), share_runs(np.bincount(task, None, n), passes, passes, random.random()))
        )
        chance = tasks.base[new] + (tasks.effects.T[new] * kept[start : start + n]).sum(axis=1)
        task, reward = np.append(task, new), np.append(reward, random.random(n) < chance)
    return task, kept, reward


def analyse(lessons: tuple[str, ...], task: Integers, kept: Flags, reward: Floats, runs_a_look: int) -> Analysis:
    """Each look is given a week of its own, so that one analysis has them all."""
    run = pl.int_range(len(task))
    ended_at = pl.lit(_FIRST_MONDAY) + pl.duration(weeks=run // runs_a_look, seconds=run)
    sessions = pl.DataFrame({"task": [f"task-{each:02}" for each in task], REWARD: reward}).with_columns(
        session_key=run.cast(pl.String),
        ended_at=ended_at,
        week=ended_at.dt.date(),
        category=pl.lit(linked.UNKNOWN),
        reward=pl.col(REWARD).fill_nan(None),
    )
    texts = pl.DataFrame({"lesson": lessons}).with_columns(version=pl.lit("1"), tokens=100, since=_FIRST_MONDAY)
    pairs = (
        sessions.select("session_key", "week")
        .join(texts, how="cross", maintain_order="left_right")
        .with_columns(delivered=kept.ravel(), epsilon=0.5)
        .with_columns(arm=pl.when("delivered").then(pl.lit("kept")).otherwise(pl.lit("withheld")))
    )
    frames = {
        linked.SESSIONS: sessions,
        linked.LESSONS: texts.with_columns(file="lesson", keywords=[], is_ghost=False, target_grade=pl.lit(REWARD)),
        linked.GRADES: sessions.unpivot(REWARD, index="session_key", variable_name="metric").drop_nulls(),
        linked.EXPOSURES: pairs.filter("delivered"),
        linked.ASSIGNMENTS: pairs,
        linked.LESSON_VERSIONS: texts,
    }
    return Analysis(with_all_columns(frames))


def measure(tasks: Suite, seed: int, n_rounds: int = N_ROUNDS) -> dict[str, float]:
    """One trial's figures. A real effect is found once its verdict is no longer `wait`."""
    analysis, effect = analyse(tasks.lessons, *play(tasks, seed, n_rounds), N_TASKS), pl.col("effect")
    truth = pl.DataFrame({"lesson": tasks.lessons, "effect": tasks.effects.mean(axis=1)})
    looks = (
        analysis.by_version.join(analysis.verdicts.select("week", "lesson", "verdict"), on=("week", "lesson"))
        .join(truth, on="lesson")
        .with_columns(runs=pl.col("week").rank("dense") * N_TASKS, is_found=pl.col("verdict") != "wait")
        .with_columns(is_covered=effect.is_between("ci_low", "ci_high"))
    )
    real, named = looks.filter(effect != 0), analysis[HOLDOUT_BY_TASK].filter("is_decisive")
    is_wrong_way = pl.when(effect > 0).then(pl.col("verdict").is_in(["archive", "review"]))
    is_wrong_way = is_wrong_way.otherwise(pl.col("verdict").is_in(["keep", "promote"]))
    missed = looks.drop_nulls("delta").group_by("lesson").agg(ever=~effect.is_between("seq_low", "seq_high").all())
    found = real.group_by("runs").agg(pl.col("is_found").mean()).sort("runs")
    idle = looks.filter(effect == 0)
    return {
        "any_verdict": idle["is_found"].any() if idle.height else None,
        **{f"found_{runs}": share for runs, share in found.iter_rows()},
        "wrong_way": real.select(is_wrong_way.any()).item() if real.height else None,
        "wrong_task": any(
            tasks.effects[tasks.lessons.index(lesson), int(task[-2:])] == 0
            for lesson, task in named.select("lesson", "task").unique().iter_rows()
        ),
        **{f"coverage_{n}": looks.filter(runs=n)["is_covered"].mean() for n in LOOKS},
        "real_coverage": real["is_covered"].mean(),
        "sequence_misses": missed["ever"].mean(),
        "overstatement": real.filter(runs=n_rounds * N_TASKS).select((pl.col("delta") / effect).mean()).item(),
    }


def report(run: Map, seeds: range) -> None:
    """A screening of 20 lessons and a comparison of two set-ups, each with effects and without."""
    designs = {
        "20 lessons, none real": (0, None),
        "20 lessons, four real": (4, None),
        "`--against`, no difference": (0, (COMPARISON,)),
        "`--against`, three tasks differ": (1, (COMPARISON,)),
    }
    columns = {
        name: list(run(measure, [suite(seed, *each) for seed in seeds], seeds)) for name, each in designs.items()
    }
    print_figures("Trials", FIGURES, columns)
    looks = range(N_TASKS, N_ROUNDS * N_TASKS + 1, N_TASKS)
    enough = (n for n in looks if np.mean([each[f"found_{n}"] for each in columns["20 lessons, four real"]]) >= 0.8)
    print(f"Runs to find 80% of the real lessons: {next(enough, f'more than {looks[-1]}')}.\n")
