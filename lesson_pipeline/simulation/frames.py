"""A simulation as linked tables, without the detour through files. A test shows that both ways agree."""

import numpy as np
import polars as pl

from lesson_pipeline.simulation.model import CATEGORIES, MODELS, Simulation
from lesson_pipeline.simulation.workspace import HARNESS, JUDGES
from lesson_pipeline.tables.declaration import Table
from lesson_pipeline.tables.linked import (
    ASSIGNMENTS,
    EXPOSURES,
    GRADES,
    LESSON_EDITS,
    LESSON_VERSIONS,
    LESSONS,
    REWARD,
    SESSIONS,
    START_MATCHES,
    UNKNOWN,
)


def linked_tables(simulation: Simulation) -> dict[Table, pl.DataFrame]:
    """What ingestion and linking would make of its logs, as far as the estimates need it."""
    drawn, matches = simulation.sessions, simulation.matches
    keys = pl.Series(np.arange(len(drawn.week))).cast(pl.String)
    names = pl.Series([lesson.lesson for lesson in simulation.scenario.lessons])
    category = pl.Series(list(CATEGORIES)).gather(drawn.category)
    sessions = pl.DataFrame(
        {
            "session_key": keys,
            "ended_at": pl.Series(drawn.ended * 1e6).round().cast(pl.Int64).cast(pl.Datetime("us")),
            "category": category,
            "planned_category": category,
            "model": pl.Series(list(MODELS)).gather(drawn.model),
            "judge": pl.Series(JUDGES).gather(drawn.is_late.astype(np.int64)),
            REWARD: pl.Series(simulation.reward).fill_nan(None),
        }
    ).with_columns(harness=pl.lit(HARNESS), week=pl.col("ended_at").dt.truncate("1w").dt.date())
    pairs = pl.DataFrame(
        {
            "session_key": keys.cast(pl.Enum(keys)).gather(matches.session),
            "week": sessions["week"].gather(matches.session),
            "lesson": names.cast(pl.Enum(names.sort())).gather(matches.lesson),
            "arm": np.where(simulation.first_kept, "kept", "withheld"),
            "epsilon": drawn.epsilon[matches.session],
            "delivered": simulation.delivered,
        }
    )
    frames = {
        SESSIONS: sessions,
        LESSONS: names.sort().to_frame("lesson").with_columns(keywords=[], is_ghost=False, target_grade=pl.lit(REWARD)),
        GRADES: sessions.select("session_key", metric=pl.lit(REWARD), value=REWARD).drop_nulls(),
        EXPOSURES: pairs.filter("delivered"),
        ASSIGNMENTS: pairs.with_columns(version=pl.lit(UNKNOWN)),
        LESSON_VERSIONS: names.sort()
        .to_frame("lesson")
        .with_columns(version=pl.lit(UNKNOWN), since=sessions["ended_at"].min()),
        LESSON_EDITS: LESSON_EDITS.empty(),
        START_MATCHES: pairs.filter(matches.first_event == 0),
    }
    return {
        table: table.conform(pl.concat([frame, table.empty().drop(frame.columns, strict=False)], how="diagonal"))
        for table, frame in frames.items()
    }
