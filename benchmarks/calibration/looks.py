"""What users see: verdicts, trends, groups and changes, counted over every weekly look."""

from dataclasses import replace

import numpy as np
import polars as pl

from benchmarks.calibration.analysis import Analysis
from benchmarks.calibration.estimates import FLIPS, scenario
from benchmarks.calibration.figures import Map, print_figures, print_table, with_error
from lesson_pipeline.simulation.model import simulate
from lesson_pipeline.simulation.scenario import Planted, Scenario, long_tail

CLAIMS = ("archive", "review", "promote", "keep")
RISE = (0.0,) * 14 + tuple(np.linspace(0, 0.04, 12))
COSTS = {"cost_spread": 1.5, "runaway_share": 0.005}
SMALL_SKEWED = {"n_sessions": 20_800, "top_share": 0.97, "late_epsilon": 0.05, "change_week": 20}
TEAMS = {
    "300 a week": {},
    "60 a week": {"n_sessions": 3120},
    "60 a week, pass or fail": {"n_sessions": 3120, "top_share": 0.7},
    "400 a week, 97% pass": SMALL_SKEWED,
    "300 a week, with a cost": COSTS,
}
QUIET = {
    "verdict": ("Any `archive`, `review`, `promote` or `keep`", "{:.1%}"),
    "trend": ("Any `improving` or `declining`", "{:.1%}"),
    "level": ("Lessons as a whole said to help or hurt", "{:.1%}"),
    "group": ("A group said to help or hurt", "{:.1%}"),
    "change": ("A rewrite said to have worked, or to have made it worse", "{:.1%}"),
    "sequence_misses": ("Lessons whose confidence sequence ever misses", "{:.1%}"),
    "coverage": ("Coverage of the 95% intervals at the last look", "{:.1%}"),
    "has_level": ("The last look has a level of the KPI", "{:.0%}"),
}
_X = Planted("x", 0.25)
TRAPS = {
    "Adds 0.06, but 17% of its sessions fail: score 0, no judge, no model": (
        (replace(_X, effect=0.06, fail_chance=0.17),),
        ("keep", "promote"),
        ("archive", "review"),
        {},
    ),
    "Adds 0.06, but 15% of its sessions crash and leave no reward": (
        (replace(_X, effect=0.06, crash_chance=0.15),),
        ("keep", "promote", "negligible"),
        ("review",),
        {},
    ),
    "The same at 60 sessions a week": (
        (replace(_X, effect=0.06, crash_chance=0.15),),
        ("keep", "promote", "negligible"),
        ("review",),
        {"n_sessions": 3120},
    ),
    "Adds 0.10, and 64% of all rewards are missing at random": (
        (replace(_X, effect=0.10),),
        ("archive", "review", "negligible"),
        ("promote",),
        {"ungraded_share": 0.64},
    ),
    "+0.08 on one model and −0.08 on the other": (
        (replace(_X, model_effect=0.08),),
        ("negligible", "promote", "keep"),
        ("review",),
        {},
    ),
    "Adds 0.06 unless its twin, which does the same, is there": (
        (replace(_X, effect=0.06, match_rate=0.5), Planted("twin", 0.5, 0.06, twin_of="x")),
        ("negligible",),
        ("keep",),
        {},
    ),
    "Does nothing, in half of all sessions": ((replace(_X, match_rate=0.5),), CLAIMS, ("negligible",), {}),
    "Doubles the cost": ((replace(_X, cost_factor=2),), ("keep", "promote"), ("review",), COSTS),
}
"""The lessons to plant, of which `x` is judged; the wrong and the right verdicts; and the design."""
REWRITES = {"mended": (-0.13, 0.10), "spoilt": (0.15, -0.05), "emptied": (0.15, 0.0), "defused": (-0.13, 0.0)}


def year(seed: int, *planted: Planted, **design: object) -> Scenario:
    """52 weeks of 300 sessions, with 15 lessons in all. The others do nothing, and match twice a session together."""
    lessons = (*planted, *long_tail(15 - len(planted), 2, 0, seed))
    return replace(Scenario(lessons, n_sessions=15_600, n_weeks=52, seed=seed), **design)


def often_rewritten(idle: Scenario) -> Scenario:
    """Each lesson gets a new text every 8 weeks, which changes nothing."""
    weeks = (range(1 + position % 8, idle.n_weeks, 8) for position in range(len(idle.lessons)))
    lessons = (
        replace(lesson, rewrites=tuple((week, 0.0) for week in own))
        for lesson, own in zip(idle.lessons, weeks, strict=True)
    )
    return replace(idle, lessons=tuple(lessons))


def false_claims(idle: Scenario) -> dict[str, float]:
    """What is ever said of a history in which no lesson does anything."""
    analysis = Analysis(simulate(idle))
    scored, plateau = analysis.by_version.drop_nulls("delta"), analysis.plateau
    missed = scored.group_by("metric", "lesson", "version").agg(ever=(pl.col("seq_low") * pl.col("seq_high") > 0).any())
    last = scored.filter(week=analysis.history.weeks[-1])
    return {
        "verdict": analysis.verdicts["verdict"].is_in(CLAIMS).any(),
        "trend": plateau["state"].is_in(["improving", "declining"]).any(),
        "level": plateau["level_is_decisive"].any(),
        "group": analysis.groups["finding"].is_not_null().any(),
        "change": analysis.changes["outcome"].is_in(["worked", "made_it_worse"]).any()
        if analysis.edits.height
        else None,
        "sequence_misses": missed["ever"].mean(),
        "coverage": (last["ci_low"] * last["ci_high"] <= 0).mean(),
        "has_level": plateau["level"][-1] is not None,
    }


def trap(name: str, seed: int) -> dict[str, float]:
    """Whether `x` ever gets a wrong verdict, and has a right one at the last look."""
    planted, wrong, right, design = TRAPS[name]
    verdicts = Analysis(simulate(year(seed, *planted, **design))).verdicts.filter(lesson="x")["verdict"]
    return {"wrong": verdicts.is_in(wrong).any(), "right": verdicts[-1] in right}


def rewrites(seed: int) -> list[dict[str, float]]:
    """For each kind of rewrite, made halfway through 26 weeks: what is said from then on."""
    planted = (Planted(name, 0.25, before, rewrites=((13, after),)) for name, (before, after) in REWRITES.items())
    analysis = Analysis(simulate(year(seed, *planted, n_weeks=26, n_sessions=7800)))
    figures = []
    for name, (before, after) in REWRITES.items():
        verdicts = analysis.verdicts.filter(pl.col("week") >= analysis.history.weeks[13], lesson=name)["verdict"]
        outcome = analysis.changes.filter(lesson=name)["outcome"][-1]
        is_wrong = ("archive" in verdicts and after >= 0) or ("promote" in verdicts and after <= 0)
        figures.append({"wrong": is_wrong, "told": outcome == ("worked" if after > before else "made_it_worse")})
    return figures


def finds_rise(rising: Scenario) -> dict[str, float]:
    """At the end of the window over which lessons got better."""
    return {"improving": Analysis(simulate(rising)).plateau["state"][-1] == "improving"}


def report(run: Map, seeds: range) -> None:
    """The tables of false claims, traps, rewrites and rises."""
    quiet = {name: [year(seed, **design) for seed in seeds] for name, design in TEAMS.items()}
    quiet["300 a week, often rewritten"] = [often_rewritten(year(seed)) for seed in seeds]
    print_figures("No effects, 52 looks", QUIET, {name: list(run(false_claims, each)) for name, each in quiet.items()})

    traps = {name: list(run(trap, [name] * len(seeds), seeds)) for name in TRAPS}
    print_table(
        ["The lesson", "Wrong verdicts", "Ever given", "Right verdicts", "Given at the end"],
        (
            [name, _listed(wrong), _share(traps[name], "wrong"), _listed(right), _share(traps[name], "right")]
            for name, (_, wrong, right, _) in TRAPS.items()
        ),
    )
    labels = {
        "wrong": ("An `archive` or `promote` that is wrong for the new text, ever", "{:.1%}"),
        "told": ("Rightly said to have worked, or to have made it worse", "{:.0%}"),
    }
    names = (f"{before:+.2f} to {after:+.2f}" for before, after in REWRITES.values())
    print_figures("A rewrite from", labels, dict(zip(names, zip(*run(rewrites, seeds), strict=True), strict=True)))


def report_rises(run: Map, seeds: range) -> None:
    """The detector's power, in the large history."""
    rises = {name: [scenario(seed, 0, common_effect=RISE, **flips) for seed in seeds] for name, flips in FLIPS.items()}
    labels = {"improving": ("A rise of 0.04 over the window is called `improving`", "{:.0%}")}
    print_figures("Trend", labels, {name: list(run(finds_rise, each)) for name, each in rises.items()})


def _listed(verdicts: tuple[str, ...]) -> str:
    return ", ".join(f"`{verdict}`" for verdict in verdicts)


def _share(histories: list[dict[str, float]], figure: str) -> str:
    return with_error([history[figure] for history in histories], "{:.0%}")
