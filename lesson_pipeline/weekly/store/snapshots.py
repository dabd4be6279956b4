"""The record of what was said about each week."""

from collections.abc import Collection
from datetime import date, datetime

import polars as pl

from lesson_pipeline.core.errors import BlockedError
from lesson_pipeline.weekly.store.database import Database
from lesson_pipeline.weekly.tables.stored import SNAPSHOT_VERDICTS, WEEKLY_SNAPSHOT
from lesson_pipeline.weekly.weeks import WEEK, last_finished_week


def last_issues(store: Database) -> dict[date, int]:
    """The number of the latest issue of each week that has one."""
    return dict(store.rows("SELECT week, max(issue) FROM weekly_snapshot GROUP BY week"))


def require_clock_not_behind(store: Database, now: datetime) -> None:
    """A week is issued only once it has ended, so a clock for which it has not would publish an older week over it."""
    latest = max(last_issues(store), default=date.min)
    if latest > last_finished_week(now):
        raise BlockedError(
            f"This machine's clock says {now:%Y-%m-%d %H:%M} UTC, but the week of {latest} has already ended and been "
            f"issued. Nothing was changed. Set the clock right; if it is right now, run again from {latest + WEEK} on."
        )


def issue_snapshots(
    store: Database,
    weeks: Collection[date],
    kpi: pl.DataFrame,
    plateau: pl.DataFrame,
    verdicts: pl.DataFrame,
    *,
    run_id: str,
    now: datetime,
) -> pl.DataFrame:
    """Add one issue of each of `weeks`, in one transaction, and return its `weekly_snapshot` rows."""
    last = last_issues(store)
    issues = pl.DataFrame(
        [(week, last.get(week, 0) + 1) for week in weeks], schema={"week": pl.Date, "issue": pl.Int64}, orient="row"
    )
    snapshot = WEEKLY_SNAPSHOT.conform(
        kpi.join(issues, on="week")
        .join(plateau.select("week", "metric", "state"), on=("week", "metric"))
        .with_columns(issued_at=pl.lit(now.replace(tzinfo=None)), run_id=pl.lit(run_id))
        .sort("week", "metric")
    )
    with store.transaction():
        store.append(WEEKLY_SNAPSHOT, snapshot)
        store.append(
            SNAPSHOT_VERDICTS, SNAPSHOT_VERDICTS.conform(verdicts.join(issues, on="week", maintain_order="left"))
        )
    return snapshot
