"""Screens and comparisons on simulated suites, planned and analysed by the product's own functions."""

from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks.calibration import trials_slim
from benchmarks.calibration.figures import Figures, Map, print_figures
from benchmarks.calibration.trial_worlds import Habits, edit, finish, suite
from lesson_pipeline.settings.declarations import Settings
from lesson_pipeline.trial.analysis.analyse import analyse
from lesson_pipeline.trial.analysis.result import Result
from lesson_pipeline.trial.design import Compare, Design, Screen
from lesson_pipeline.trial.ledger.entries import Ledger

SCREEN_LOOKS = range(100, 801, 100)
COMPARISON_LOOKS = range(50, 401, 50)
SCREEN_FIGURES = {
    "any_verdict": ("Any verdict but `wait` on a lesson that does nothing, at any look", "{:.1%}"),
    **{f"found_{n}": (f"Real effects found after {n} runs", "{:.0%}") for n in (400, 600, 700, 800)},
    "wrong_way": ("A real effect given the wrong direction, at any look", "{:.1%}"),
    "wrong_task": ("Named tasks on which the lesson does nothing", "{:.1%}"),
    "coverage": ("Coverage of the 95% intervals, over all looks", "{:.1%}"),
    "real_coverage": ("The same for the real effects alone", "{:.1%}"),
    "sequence_misses": ("Confidence sequences that ever miss", "{:.1%}"),
    **{
        f"size_{n}": (f"Mean estimate of a real effect after {n} runs, against the truth", "{:.2f}") for n in (400, 800)
    },
    "unhealthy": ("A fair trial is called unhealthy, at any look", "{:.1%}"),
}
COMPARISON_FIGURES = {
    **{f"harm_{n}": (f"Harm is reported, at any look up to {n} runs", "{:.1%}") for n in (200, 400)},
    "named": ("A task is named", "{:.1%}"),
    "bound": ("Mean bound after 400 runs", "{:.3f}"),
    "above_bound": ("The true loss is above the bound, at any look", "{:.1%}"),
}
CONVENTION_FIGURES = {
    "found": ("A convention that moves a behaviour from 10% to 90% is found in 100 runs", "{:.0%}"),
    "false": ("A behaviour is put down to any of the other 19 lessons", "{:.1%}"),
}


def look(ledger: Ledger, design: Design, n_runs: int) -> Result:
    """As it was after so many runs, with the next one under way."""
    under_way = [run.draw for run in ledger.runs[n_runs : n_runs + 1]]
    return analyse(replace(ledger, runs=ledger.runs[:n_runs], unscored=under_way), design)


def screening(seed: int, n_real: int, is_graded: bool) -> Figures:
    """A real effect is found once its verdict is no longer `wait`."""
    world = suite(seed, n_real, is_graded=is_graded)
    design, truth = Screen(world.subject, Settings()), world.effects.mean(axis=1)
    ledger, is_real = finish(world, design, SCREEN_LOOKS[-1], seed), truth != 0
    results = [look(ledger, design, n) for n in SCREEN_LOOKS]

    def grid(field: str) -> np.ndarray:
        """Looks by lessons."""
        return np.array([[getattr(each.effect, field) for each in result.lessons] for result in results], dtype=float)

    is_found = np.array([[each.verdict != "wait" for each in result.lessons] for result in results])
    is_covered = (grid("ci_low") <= truth) & (truth <= grid("ci_high"))
    has_range = ~np.isnan(grid("ci_low"))
    named = [
        world.effects[lesson, int(task.removeprefix("task-"))] == 0
        for lesson, each in enumerate(results[-1].lessons)
        for task in (*each.effect.helps_on, *each.effect.harms_on)
    ]
    figures = {
        "any_verdict": is_found[:, ~is_real].any(),
        "coverage": is_covered[has_range].mean(),
        "sequence_misses": ((truth < grid("seq_low")) | (truth > grid("seq_high"))).any(axis=0).mean(),
        "unhealthy": not all(result.is_healthy for result in results),
    }
    if not n_real:
        return figures
    sizes = (grid("delta")[:, is_real] / truth[is_real]).mean(axis=1)
    return figures | {
        **{f"found_{n}": share for n, share in zip(SCREEN_LOOKS, is_found[:, is_real].mean(axis=1), strict=True)},
        **{f"size_{n}": size for n, size in zip(SCREEN_LOOKS, sizes, strict=True)},
        "wrong_way": np.where(truth > 0, grid("harms"), grid("helps"))[:, is_real].any(),
        "wrong_task": np.mean(named) if named else None,
        "real_coverage": is_covered[has_range & is_real].mean(),
    }


def comparing(seed: int, breaks: bool, is_graded: bool) -> Figures:
    world = edit(seed, breaks=breaks, is_graded=is_graded)
    design = Compare(world.subject, Settings())
    ledger = finish(world, design, COMPARISON_LOOKS[-1], seed)
    results = [look(ledger, design, n) for n in COMPARISON_LOOKS]
    return {
        **{f"harm_{n}": any(result.harms for result in results if result.n_runs <= n) for n in (200, 400)},
        "named": any(result.worse_on for result in results),
        "bound": results[-1].loss_at_most,
        "above_bound": any(
            result.loss_at_most is not None and result.loss_at_most < -world.effects.mean() for result in results
        ),
    }


def finding_a_convention(seed: int) -> Figures:
    world = replace(suite(seed, 4), conduct=Habits(seed, {19: (0.1, 0.9, 30)}))
    design = Screen(world.subject, Settings())
    *others, convention = analyse(finish(world, design, 100, seed), design).lessons
    return {
        "found": any(each.name == "runs `tool-19`" for each in convention.behaviours),
        "false": any(each.behaviours for each in others),
    }


def report(run: Map, seeds: range) -> None:
    """A screen costs the most, so those that give no headline figure get half of the seeds."""
    half, twice = seeds[: len(seeds) // 2], range(seeds.start, seeds.stop + len(seeds))
    screens = {
        "None real": list(run(partial(screening, n_real=0, is_graded=False), half)),
        "Four real": list(run(partial(screening, n_real=4, is_graded=False), seeds)),
        "Four real, graded": list(run(partial(screening, n_real=4, is_graded=True), half)),
    }
    print_figures("A screen of 20 lessons", SCREEN_FIGURES, screens)
    for name in ("Four real", "Four real, graded"):
        enough = (n for n in SCREEN_LOOKS if np.mean([each[f"found_{n}"] for each in screens[name]]) >= 0.8)
        print(f"{name}: the first look at which 80% are found is at {next(enough, 'none')} runs.\n")
    comparisons = {
        f"{kind}{', graded' * is_graded}": list(run(partial(comparing, breaks=breaks, is_graded=is_graded), twice))
        for is_graded in (False, True)
        for kind, breaks in (("Harmless", False), ("Breaks three tasks", True))
    }
    print_figures("`--against`", COMPARISON_FIGURES, comparisons)
    print_figures("Behaviours", CONVENTION_FIGURES, {"150 behaviours": list(run(finding_a_convention, seeds))})
    trials_slim.report(run, seeds)
