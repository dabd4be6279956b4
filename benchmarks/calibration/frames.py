"""A simulation as linked tables, without the detour through files. A test shows that both ways agree."""

import numpy as np
import polars as pl

from lesson_pipeline.catalog.versions import estimate_tokens, version_of
from lesson_pipeline.core.metrics import REWARD
from lesson_pipeline.simulation.model import CATEGORIES, MODELS, Simulation
from lesson_pipeline.simulation.scenario import Scenario
from lesson_pipeline.simulation.workspace import HARNESS, JUDGES
from lesson_pipeline.weekly.tables import linked
from lesson_pipeline.weekly.tables.declaration import Table
from lesson_pipeline.weekly.weeks import WEEK


def linked_tables(simulation: Simulation, n_weeks: int | None = None) -> dict[Table, pl.DataFrame]:
    """What ingestion and linking would make of its logs, or of their first weeks, as far as the estimates need it."""
    drawn, matches, scenario = simulation.sessions, simulation.matches, simulation.scenario
    n_weeks = n_weeks or scenario.n_weeks
    category, has_failed = pl.Series(list(CATEGORIES)).gather(drawn.category), np.flatnonzero(simulation.has_failed)
    sessions = pl.DataFrame(
        {
            "session_key": pl.Series(np.arange(len(drawn.week))).cast(pl.String),
            "ended_at": pl.Series(drawn.ended * 1e6).round().cast(pl.Int64).cast(pl.Datetime("us")),
            "category": category,
            "planned_category": category,
            "model": pl.Series(list(MODELS)).gather(drawn.model).scatter(has_failed, None),
            "judge": pl.Series(JUDGES).gather(drawn.is_late.astype(np.int64)).scatter(has_failed, None),
            REWARD: pl.Series(simulation.reward).fill_nan(None),
            "cost_usd": pl.Series(simulation.cost).fill_nan(None),
            **({"all_off": drawn.is_all_off, "all_off_rate": scenario.all_off_rate} if scenario.all_off_rate else {}),
        }
    ).with_columns(harness=pl.lit(HARNESS), week=pl.col("ended_at").dt.truncate("1w").dt.date())
    sessions, texts = sessions.filter(drawn.week < n_weeks), _texts(scenario)
    keys, names = sessions["session_key"], texts["lesson"].unique(maintain_order=True)
    n = int(np.searchsorted(matches.session, sessions.height))
    text = np.flatnonzero(texts["before"].is_null())[matches.lesson[:n]] + simulation.n_rewrites[:n]
    pairs = pl.DataFrame(
        {
            "session_key": keys.cast(pl.Enum(keys)).gather(matches.session[:n]),
            "week": sessions["week"].gather(matches.session[:n]),
            "lesson": names.cast(pl.Enum(names.sort())).gather(matches.lesson[:n]),
            "version": texts["version"].cast(pl.Categorical).gather(text),
            "arm": pl.Series(["withheld", "kept"], dtype=pl.Categorical).gather(simulation.first_kept[:n].astype(int)),
            "epsilon": simulation.epsilon[:n],
            "delivered": simulation.delivered[:n],
            "left_out": pl.Series([None, "all_off"]).gather(drawn.is_all_off[matches.session[:n]].astype(int)),
        }
    )
    texts = texts.filter(pl.col("since") < scenario.first_week + n_weeks * WEEK)
    lessons = texts.unique("lesson", keep="last").sort("lesson")
    frames = {
        linked.SESSIONS: sessions,
        linked.LESSONS: lessons.with_columns(file="lesson", keywords=[], is_ghost=False, target_grade=pl.lit(REWARD)),
        linked.GRADES: sessions.unpivot([REWARD, "cost_usd"], index="session_key", variable_name="metric").drop_nulls(),
        linked.EXPOSURES: pairs.filter("delivered"),
        linked.ASSIGNMENTS: pairs,
        linked.START_MATCHES: pairs.filter(matches.first_event[:n] == 0),
        linked.LESSON_VERSIONS: texts,
        linked.LESSON_EDITS: texts.drop_nulls("before").with_columns(
            at="since", after="version", kind=pl.lit("rewrite")
        ),
    }
    return with_all_columns(frames)


def with_all_columns(frames: dict[Table, pl.DataFrame]) -> dict[Table, pl.DataFrame]:
    """The columns that are left out are null."""
    return {
        table: table.conform(pl.concat([frame, table.empty().drop(frame.columns, strict=False)], how="diagonal"))
        for table, frame in frames.items()
    }


def _texts(scenario: Scenario) -> pl.DataFrame:
    """Each text of each lesson, in the scenario's order, with the version `before` it."""
    rows = [
        (lesson.lesson, version_of(lesson.text(n)), estimate_tokens(lesson.text(n)), scenario.first_week + week * WEEK)
        for lesson in scenario.lessons
        for n, week in enumerate([0, *(week for week, _ in lesson.rewrites)])
    ]
    texts = pl.DataFrame(rows, schema=["lesson", "version", "tokens", "since"], orient="row")
    return texts.with_columns(before=pl.col("version").shift().over("lesson"))
