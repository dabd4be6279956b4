"""The simulated agent follows each week's `holdout-plan.json`, against the same sessions at the flat rate."""

import numpy as np
import polars as pl

from benchmarks.calibration import estimates
from benchmarks.calibration.analysis import Analysis
from benchmarks.calibration.figures import Map, print_figures
from lesson_pipeline.simulation.model import Simulation, simulate
from lesson_pipeline.simulation.scenario import Scenario
from lesson_pipeline.stats.estimate import Floats

FIGURES = estimates.FIGURES | {
    "withheld": ("Matches withheld", "{:.1%}"),
    "kpi_error": ("Standard error of the weekly KPI", "{:.4f}"),
}


def follow_plan(so_far: Simulation, n_weeks: int) -> Floats:
    """The rates that the run after so many weeks publishes."""
    rates = dict(Analysis(so_far, n_weeks).plan.select("lesson", "rate").iter_rows())
    return np.array([rates[lesson.lesson] for lesson in so_far.scenario.lessons])


def measure(scenario: Scenario, *, planned: bool = True) -> dict[str, float]:
    """One history's figures, and its true decisive lessons at each look."""
    simulation = simulate(scenario, follow_plan if planned else None)
    analysis = Analysis(simulation)
    figures, looks = estimates.errors(simulation, analysis)
    is_true = pl.col("is_decisive") & (pl.col("delta") * pl.col("effect") > 0)
    return figures | {
        "withheld": 1 - simulation.first_kept.mean(),
        "kpi_error": analysis.kpi["se"].mean(),
        "by_week": looks.group_by("week").agg(n=is_true.sum()).sort("week")["n"].to_list(),
    }


def measure_flat(scenario: Scenario) -> dict[str, float]:
    """The same with no plan."""
    return measure(scenario, planned=False)


def report(run: Map, seeds: range) -> None:
    """The plan beside the flat rate, with effects and without."""
    columns = {
        f"{effects}, {name}": list(run(way, [estimates.scenario(seed, share) for seed in seeds]))
        for effects, share in estimates.EFFECT_SHARES.items()
        for name, way in (("flat rate", measure_flat), ("plan", measure))
    }
    print_figures("Closed loop", FIGURES, columns)
    flat, planned = (
        np.mean([each["by_week"] for each in columns[f"effects, {name}"]], axis=0) for name in ("flat rate", "plan")
    )
    reached = np.flatnonzero(planned >= flat[-1])
    when = f"after {reached[0] + 1} weeks" if len(reached) else "never"
    print(
        f"The flat rate has {flat[-1]:.1f} true decisive lessons after {len(flat)} weeks; the plan has as many "
        f"{when}.\n"
    )
