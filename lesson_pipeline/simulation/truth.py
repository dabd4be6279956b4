"""The planted truth, as the quantities that the pipeline sets out to estimate."""

from dataclasses import dataclass

import polars as pl

from lesson_pipeline.simulation.model import Simulation
from lesson_pipeline.weekly.weeks import WEEK


@dataclass(frozen=True)
class Truth:
    """True values on the reward."""

    effects: pl.DataFrame
    """`week`, `lesson` and its mean `effect` over its pairs so far, for each week in which it has any."""
    kpi: pl.DataFrame
    """`week` and `lesson_delta`."""


def planted_truth(simulation: Simulation) -> Truth:
    """Each pair counts by the chance that withholding it would have kept it out: the coin can show nothing else."""
    scenario, sessions, matches = simulation.scenario, simulation.sessions, simulation.matches
    epsilon = simulation.epsilon
    later_events = sessions.n_events[matches.session] - matches.first_event - 1
    complies = (1 - scenario.rematch * (1 - epsilon)) ** later_events
    weeks = pl.Series([scenario.first_week + index * WEEK for index in range(scenario.n_weeks)])
    pairs = pl.DataFrame(
        {
            "week": weeks.gather(sessions.week[matches.session]),
            "lesson": pl.Series([lesson.lesson for lesson in scenario.lessons]).gather(matches.lesson),
            "effect": simulation.effect,
            "complies": complies,
            "weight": complies * epsilon * (1 - epsilon),
        }
    )
    weekly = pairs.group_by("week", "lesson").agg(pl.col("weight").sum(), total=pl.col("effect").dot("weight"))
    effects = (
        weeks.to_frame("week")
        .join(weekly.select("lesson").unique(), how="cross")
        .join(weekly, on=("week", "lesson"), how="left")
        .fill_null(0)
        .sort("week", "lesson")
        .select("week", "lesson", effect=(pl.col("total").cum_sum() / pl.col("weight").cum_sum()).over("lesson"))
        .drop_nans()
    )
    kpi = pairs.group_by("week").agg(lesson_delta=pl.col("effect").dot("complies") / pl.col("complies").sum())
    return Truth(effects, kpi.sort("week"))
