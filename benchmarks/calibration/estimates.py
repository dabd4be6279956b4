"""Estimates, error rates and power in a large history, beside the plain method."""

from dataclasses import replace

import numpy as np
import polars as pl
from scipy import stats

from benchmarks.calibration.analysis import Analysis
from benchmarks.calibration.figures import Map, print_figures
from lesson_pipeline.settings.declarations import Baseline, Settings
from lesson_pipeline.simulation.model import Simulation, simulate
from lesson_pipeline.simulation.scenario import REPEATED_FLIPS, Scenario, long_tail
from lesson_pipeline.simulation.truth import planted_truth

FLIPS = {"one flip": {}, "repeats": {"rematch": REPEATED_FLIPS}}
HARD_CASES = {
    "skewed grade": {"rematch": REPEATED_FLIPS, "top_share": 0.95},
    "rate drops": {"rematch": REPEATED_FLIPS, "late_epsilon": 0.05, "change_week": 13, "judge_shift": 0.1},
}
EFFECT_SHARES = {"no effects": 0.0, "effects": 0.1}
PLAIN_TESTS = ("observational", "controlled", "plain_holdout")
_UNADJUSTED = Settings(baseline=Baseline(enabled=False))
FIGURES = {
    "false_ever_decisive": ("Lessons with no effect ever decisive, in 26 looks", "{:.2f}"),
    "coverage": ("Coverage of lessons' 95% intervals", "{:.1%}"),
    "sequence_misses": ("Lessons whose confidence sequence ever misses", "{:.1%}"),
    "kpi_coverage": ("Coverage of the weekly KPI's", "{:.1%}"),
    "mean_error": ("Mean error of `delta`", "{:+.4f}"),
    "false_share": ("False share among q ≤ 0.05", "{:.1%}"),
    "variance_cut": ("Variance removed by adjustment", "{:.0%}"),
    "observational_rmse": ("RMSE of the observational delta", "{:.3f}"),
    "rmse_ratio": ("RMSE of `shrunk_delta`, against the observational delta's", "{:.2f}"),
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


def errors(simulation: Simulation, analysis: Analysis) -> tuple[dict[str, float], pl.DataFrame]:
    """The error rates of one history, and its estimates at every look beside their true `effect`."""
    truth, effect = planted_truth(simulation), pl.col("effect")
    looks = analysis.causal.join(truth.effects, on=("week", "lesson"))
    last, is_right = looks.filter(week=analysis.history.weeks[-1]).drop_nulls("delta"), pl.col("delta") * effect > 0
    is_found = pl.col("q_value") <= 0.05
    false_shares = looks.group_by("week").agg(share=(is_found & ~is_right).sum() / is_found.sum().clip(1))
    missed = looks.drop_nulls("delta").group_by("lesson").agg(ever=~effect.is_between("seq_low", "seq_high").all())
    weeks = analysis.kpi.join(truth.kpi.rename({"lesson_delta": "effect"}), on="week")
    figures = {
        "false_ever_decisive": looks.filter("is_decisive", effect == 0)["lesson"].n_unique(),
        "coverage": last.select(effect.is_between("ci_low", "ci_high").mean()).item(),
        "sequence_misses": missed["ever"].mean(),
        "kpi_coverage": weeks.select(effect.is_between("ci_low", "ci_high").mean()).item(),
        "mean_error": (last["delta"] - last["effect"]).mean(),
        "false_share": false_shares["share"].mean(),
        "true_decisive": last.filter("is_decisive", is_right).height,
    }
    return figures, looks


def measure(scenario: Scenario) -> dict[str, float]:
    """One history's figures."""
    simulation, key = simulate(scenario), ("week", "lesson")
    analysis, unadjusted = Analysis(simulation), Analysis(simulation, settings=_UNADJUSTED).causal
    figures, looks = errors(simulation, analysis)
    everyone = (
        looks.filter(week=analysis.history.weeks[-1])
        .join(unadjusted.select(*key, unadjusted="delta"), on=key)
        .join(analysis.observational.select(*key, observational="delta"), on=key)
        .join(plain_method(simulation), on="lesson", how="left")
    )
    effect = pl.col("effect")

    def rmse(delta: str) -> pl.Expr:
        return ((pl.col(delta) - effect) ** 2).mean().sqrt()

    claims = {"q": (pl.col("q_value") <= 0.05, "delta")}
    claims |= {test: (pl.col(f"p_{test}") < 0.05, f"plain_{test}") for test in PLAIN_TESTS}
    counts = everyone.select(
        (made & ((pl.col(delta) * effect > 0) == (kind == "true"))).sum().alias(f"{kind}_{claim}")
        for claim, (made, delta) in claims.items()
        for kind in ("true", "false")
    )
    precision = everyone.drop_nulls(["delta", "observational"]).select(
        scored=pl.len(),
        variance_cut=1 - (pl.col("delta") - effect).var() / (pl.col("unadjusted") - effect).var(),
        observational_rmse=rmse("observational"),
        rmse_ratio=rmse("shrunk_delta") / rmse("observational"),
    )
    anyway = simulation.delivered[~simulation.first_kept].mean()
    return figures | counts.row(0, named=True) | precision.row(0, named=True) | {"delivered_anyway": anyway}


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
    return tests.pivot("test", index="lesson", values=["plain", "p"], aggregate_function="first")


def report(run: Map, seeds: range) -> None:
    """One column per design and share of effects."""
    for designs in (FLIPS, HARD_CASES):
        columns = {
            f"{effects}, {name}": list(run(measure, [scenario(seed, share, **design) for seed in seeds]))
            for effects, share in EFFECT_SHARES.items()
            for name, design in designs.items()
        }
        print_figures("Figure", FIGURES, columns)
