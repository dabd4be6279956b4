"""`make calibrate`: the product's own analysis on simulated histories with planted truth.

Prints Markdown tables. Each figure is a mean over seeds, with its Monte Carlo standard error.
"""

import argparse
import multiprocessing
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from datetime import date

import numpy as np
import polars as pl
from scipy import stats

from lesson_pipeline.analysis.baseline import adjust_grades
from lesson_pipeline.analysis.context import weekly_context
from lesson_pipeline.analysis.history import History
from lesson_pipeline.analysis.holdout import estimate_effects
from lesson_pipeline.analysis.kpi import weekly_kpis
from lesson_pipeline.analysis.observational import leave_one_out
from lesson_pipeline.analysis.plateau import detect_plateau
from lesson_pipeline.config import Baseline, Settings
from lesson_pipeline.simulation.frames import linked_tables
from lesson_pipeline.simulation.model import Simulation, simulate
from lesson_pipeline.simulation.scenario import REPEATED_FLIPS, Scenario, long_tail
from lesson_pipeline.simulation.truth import planted_truth
from lesson_pipeline.tables.estimates import HOLDOUT_CAUSAL, WEEKLY_KPI
from lesson_pipeline.tables.linked import ASSIGNMENTS, EXPOSURES, GRADES, LESSONS, SESSIONS, START_MATCHES

SETTINGS = Settings()
FLIPS = {"one flip": {}, "repeats": {"rematch": REPEATED_FLIPS}}
HARD_CASES = {
    "skewed grade": {"rematch": REPEATED_FLIPS, "top_share": 0.95},
    "rate drops": {"rematch": REPEATED_FLIPS, "late_epsilon": 0.05, "change_week": 13, "judge_shift": 0.1},
}
EFFECT_SHARES = {"no effects": 0.0, "effects": 0.1}
PLAIN_TESTS = ("observational", "controlled", "plain_holdout")
SMALL_SKEWED = {"n_sessions": 10_400, "top_share": 0.97, "late_epsilon": 0.05, "change_week": 20}
RISE = (0.0,) * 14 + tuple(np.linspace(0, 0.04, 12))
FIGURES = {
    "false_ever_decisive": ("Lessons with no effect ever decisive, in 26 looks", "{:.2f}"),
    "coverage": ("Coverage of lessons' 95% intervals", "{:.1%}"),
    "kpi_coverage": ("Coverage of the weekly KPI's", "{:.1%}"),
    "mean_error": ("Mean error of `delta`", "{:+.4f}"),
    "false_share": ("False share among q ≤ 0.05", "{:.1%}"),
    "variance_cut": ("Variance removed by adjustment", "{:.0%}"),
    "observational_rmse": ("RMSE of the observational delta", "{:.3f}"),
    "rmse_ratio": ("RMSE of `shrunk_delta`, against that", "{:.2f}"),
    "scored": ("Lessons with an estimate", "{:.0f}"),
    "true_q": ("True discoveries, q ≤ 0.05", "{:.1f}"),
    "true_decisive": ("True discoveries, decisive", "{:.1f}"),
    "false_q": ("False discoveries, q ≤ 0.05", "{:.1f}"),
    "false_observational": ("Plain method, false: observational", "{:.0f}"),
    "false_controlled": ("Plain method, false: controlled", "{:.0f}"),
    "false_plain_holdout": ("Plain method, false: injected against withheld", "{:.0f}"),
    "true_observational": ("Plain method, true: observational", "{:.1f}"),
    "true_controlled": ("Plain method, true: controlled", "{:.1f}"),
    "true_plain_holdout": ("Plain method, true: injected against withheld", "{:.1f}"),
    "delivered_anyway": ("Withheld pairs delivered anyway", "{:.0%}"),
}


def scenario(seed: int, effect_share: float, n_lessons: int = 545, **design: object) -> Scenario:
    """16,000 sessions over 26 weeks, with about 11 matches each."""
    return replace(Scenario(long_tail(n_lessons, 11, effect_share, seed), seed=seed), **design)


class Analysis:
    """The product's analysis of one simulation."""

    def __init__(self, simulation: Simulation) -> None:
        self.tables = linked_tables(simulation)
        self.history = History(*(self.tables[table] for table in (SESSIONS, LESSONS, EXPOSURES, ASSIGNMENTS)))
        self.grades = self.tables[GRADES]
        self.adjusted = self.adjust(SETTINGS.baseline)
        self.kpi = weekly_kpis(self.history, self.adjusted, date.max, SETTINGS)[WEEKLY_KPI]

    def adjust(self, baseline: Baseline) -> pl.DataFrame:
        """The adjusted grades under other settings."""
        return adjust_grades(self.history, self.grades, self.tables[START_MATCHES], baseline)


def measure(scenario: Scenario) -> dict[str, float]:
    """One history's figures: at the last look, but for the first, the KPI's coverage and the false share."""
    simulation = simulate(scenario)
    truth, analysis = planted_truth(simulation), Analysis(simulation)
    history, key = analysis.history, ("week", "lesson")
    unadjusted = estimate_effects(history, analysis.adjust(Baseline(enabled=False)), SETTINGS)
    observational = leave_one_out(history, analysis.grades, SETTINGS.observational)
    looks = (
        estimate_effects(history, analysis.adjusted, SETTINGS)
        .join(truth.effects, on=key)
        .join(unadjusted.select(*key, unadjusted="delta"), on=key)
        .join(observational.select(*key, observational="delta"), on=key)
    )
    everyone = looks.filter(week=history.weeks[-1]).join(plain_method(simulation), on="lesson", how="left")
    last = everyone.drop_nulls(["delta", "observational"])
    effect, is_found = pl.col("effect"), pl.col("q_value") <= 0.05

    def is_right(delta: str) -> pl.Expr:
        return pl.col(delta) * effect > 0

    def rmse(delta: str) -> pl.Expr:
        return ((pl.col(delta) - effect) ** 2).mean().sqrt()

    def covers(value: str) -> pl.Expr:
        return pl.col(value).is_between("ci_low", "ci_high").mean()

    claims = {
        "q": (is_found, "delta"),
        "decisive": (pl.col("is_decisive"), "delta"),
        **{test: (pl.col(f"p_{test}") < 0.05, f"plain_{test}") for test in PLAIN_TESTS},
    }
    counts = everyone.select(
        (made & (is_right(delta) == (kind == "true"))).sum().alias(f"{kind}_{claim}")
        for claim, (made, delta) in claims.items()
        for kind in ("true", "false")
    )
    errors = last.select(
        scored=pl.len(),
        coverage=covers("effect"),
        mean_error=(pl.col("delta") - effect).mean(),
        variance_cut=1 - (pl.col("delta") - effect).var() / (pl.col("unadjusted") - effect).var(),
        observational_rmse=rmse("observational"),
        rmse_ratio=rmse("shrunk_delta") / rmse("observational"),
    )
    false_shares = looks.group_by("week").agg(share=(is_found & ~is_right("delta")).sum() / is_found.sum().clip(1))
    weeks = analysis.kpi.join(truth.kpi.rename({"lesson_delta": "truth"}), on="week")
    return (
        counts.row(0, named=True)
        | errors.row(0, named=True)
        | {
            "false_ever_decisive": looks.filter("is_decisive", effect == 0)["lesson"].n_unique(),
            "false_share": false_shares["share"].mean(),
            "kpi_coverage": weeks.select(covers("truth")).item(),
            "delivered_anyway": simulation.delivered[~simulation.first_kept].mean(),
        }
    )


def plain_method(simulation: Simulation) -> pl.DataFrame:
    """Welch's test per lesson: with against without, the same on category residuals, and injected against withheld."""
    rewards, category, matches = simulation.reward, simulation.sessions.category, simulation.matches
    residuals = rewards - (np.bincount(category, rewards) / np.bincount(category))[category]
    rows = []
    for index, planted in enumerate(simulation.scenario.lessons):
        own = matches.lesson == index
        got, never = matches.session[own & simulation.delivered], matches.session[own & ~simulation.delivered]
        groups = {
            "observational": (rewards[got], np.delete(rewards, got)),
            "controlled": (residuals[got], np.delete(residuals, got)),
            "plain_holdout": (rewards[got], rewards[never]),
        }
        for test, (first, second) in groups.items():
            if min(len(first), len(second)) >= 5 and first.var() + second.var() > 0:
                summaries = [figure for arm in (first, second) for figure in (arm.mean(), arm.std(ddof=1), len(arm))]
                p_value = stats.ttest_ind_from_stats(*summaries, equal_var=False).pvalue
                rows.append((planted.lesson, test, first.mean() - second.mean(), p_value))
    tests = pl.DataFrame(rows, schema=["lesson", "test", "plain", "p"], orient="row")
    return tests.pivot("test", index="lesson", values=["plain", "p"])


def trends(scenario: Scenario) -> dict[str, bool]:
    """What the plateau detector says at the last look, and whether it saw a trend at any."""
    analysis = Analysis(simulate(scenario))
    context = weekly_context(analysis.history, SETTINGS.plateau)
    plateau = detect_plateau(analysis.history, analysis.grades, analysis.kpi, context, HOLDOUT_CAUSAL.empty(), SETTINGS)
    has_trend = plateau["state"].is_in(["improving", "declining"])
    return {
        "trend": has_trend[-1],
        "ever": has_trend.any(),
        "improving": plateau["state"][-1] == "improving",
        "level": bool(plateau["level_differs"][-1]),
    }


def with_error(values: Sequence[float], form: str) -> str:
    """A mean and its Monte Carlo standard error."""
    error = np.std(values, ddof=1) / np.sqrt(len(values))
    return f"{form.format(np.mean(values))} ± {form.replace('+', '').format(error).rstrip('%')}"


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """As Markdown."""
    for cells in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(cells) + " |")
    print(flush=True)


def report_estimates(run: Callable, designs: dict[str, dict], seeds: range) -> None:
    """One column per design and share of effects."""
    columns = {
        f"{effects}, {name}": list(run(measure, [scenario(seed, share, **design) for seed in seeds]))
        for effects, share in EFFECT_SHARES.items()
        for name, design in designs.items()
    }
    rows = [
        [label, *(with_error([history[figure] for history in column], form) for column in columns.values())]
        for figure, (label, form) in FIGURES.items()
    ]
    print_table(["Figure", *columns], rows)
    if designs is FLIPS:
        for figure in ("true_q", "true_decisive"):
            one, repeats = (np.mean([history[figure] for history in columns[f"effects, {name}"]]) for name in FLIPS)
            print(f"{FIGURES[figure][0]}: one flip gives {one / repeats:.1f} times as many as repeats.\n")


def report_plateau(run: Callable, seeds: range) -> None:
    """How often the detector finds what is not there, and what is."""
    designs = {name: [scenario(seed, 0, **flips) for seed in seeds] for name, flips in FLIPS.items()}
    flat = designs | {"small and skewed": [Scenario(long_tail(10, 2, 0, s), seed=s, **SMALL_SKEWED) for s in seeds]}
    found = [list(run(trends, scenarios)) for scenarios in flat.values()]
    rising = [list(run(trends, [replace(each, common_effect=RISE) for each in group])) for group in designs.values()]
    figures = {
        "No effects: a trend at one look": (found, "trend"),
        "No effects: a level other than 0 at one look": (found, "level"),
        "No effects: a trend at any of the looks": (found, "ever"),
        "A rise of 0.04 over the window: `improving`": (rising, "improving"),
    }
    rows = [
        [label, *(with_error([history[key] for history in column], "{:.1%}") for column in columns), ""][
            : 1 + len(flat)
        ]
        for label, (columns, key) in figures.items()
    ]
    print_table(["Plateau detector", *flat], rows)


def main() -> None:
    """Run every scenario."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=40, help="histories per scenario")
    parser.add_argument("--plateau-seeds", type=int, default=200, help="histories per case of the plateau detector")
    parser.add_argument("--first-seed", type=int, default=1000)
    arguments = parser.parse_args()
    os.environ.update(POLARS_MAX_THREADS="1", OPENBLAS_NUM_THREADS="1")  # One history per core.
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        for designs in (FLIPS, HARD_CASES):
            report_estimates(pool.map, designs, range(arguments.first_seed, arguments.first_seed + arguments.seeds))
        if arguments.plateau_seeds:
            report_plateau(pool.map, range(arguments.first_seed, arguments.first_seed + arguments.plateau_seeds))


if __name__ == "__main__":
    main()
