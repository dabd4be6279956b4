"""A cost with the spread of real sessions, and rare runaways."""

from dataclasses import replace

import numpy as np
import polars as pl

from benchmarks.calibration.analysis import SETTINGS, Analysis
from benchmarks.calibration.figures import Map, print_figures
from benchmarks.calibration.looks import COSTS, year
from lesson_pipeline.simulation.model import Simulation, simulate
from lesson_pipeline.simulation.scenario import Planted

_SAVES = Planted("x", 0.9, cost_factor=0.8)
LESSONS = {
    "saves 20%": _SAVES,
    "doubles it": replace(_SAVES, cost_factor=2.0),
    "saves 20% in most, but 2% run away": replace(_SAVES, runaway_chance=0.02),
}
_COUNTS = (1000, 4000, 8000, 14_000)
FIGURES = {
    "covers": ("`relative_low` to `relative_high` holds the true change in the capped mean", "{:.0%}"),
    "relative_delta": ("Mean `relative_delta`", "{:+.0%}"),
    "claims_saving": ("Ever said to lower the cost", "{:.0%}"),
    **{f"by_{n}": (f"Decisive after {n:,} sessions in which it matched", "{:.0%}") for n in _COUNTS},
}


def measure(planted: Planted, seed: int) -> dict[str, float]:
    """What is said of one lesson that matches in nearly every session, among 14 that do nothing."""
    simulation = simulate(year(seed, planted, **COSTS))
    analysis = Analysis(simulation)
    rows = analysis.causal.filter(metric="cost_usd", lesson="x")
    last, n = rows.row(-1, named=True), pl.col("n_kept") + pl.col("n_withheld")
    covers = last["relative_low"] <= _capped_change(simulation) <= last["relative_high"]
    return {
        "covers": None if planted.runaway_chance else covers,
        "relative_delta": last["relative_delta"],
        "claims_saving": analysis.verdicts.filter(lesson="x")["reason"].str.contains("lowers the cost").any(),
        **{f"by_{count}": rows.filter(n <= count)["is_decisive"][-1] for count in _COUNTS},
    }


def _capped_change(simulation: Simulation) -> float:
    """From what each of the first lesson's sessions would have cost with it and without it."""
    own, factor = simulation.matches.lesson == 0, simulation.scenario.lessons[0].cost_factor
    without = simulation.cost[simulation.matches.session[own]] / factor ** simulation.delivered[own]
    cap = np.quantile(simulation.cost, SETTINGS.amounts.cap_quantile)
    return np.minimum(without * factor, cap).mean() / np.minimum(without, cap).mean() - 1


def report(run: Map, seeds: range) -> None:
    """One column for each lesson."""
    columns = {name: list(run(measure, [planted] * len(seeds), seeds)) for name, planted in LESSONS.items()}
    print_figures("A lesson that", FIGURES, columns)
