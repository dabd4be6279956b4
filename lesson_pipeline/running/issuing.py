"""Which weeks a run issues a snapshot for."""

from datetime import date

import polars as pl

from lesson_pipeline.errors import UsageError
from lesson_pipeline.running.run import Run
from lesson_pipeline.store.snapshots import issue_snapshots, last_issues
from lesson_pipeline.tables.estimates import LESSON_VERDICTS, PLATEAU, WEEKLY_KPI


def issue(run: Run, anew: tuple[date, date] | None) -> pl.DataFrame:
    """Issue the weeks from the first to the last of `anew`, or else every finished week that has no snapshot yet.

    A week after the last session is left unissued, so that it is still owed when its logs arrive.
    """
    kpi = run.read(WEEKLY_KPI)
    finished = kpi.filter("is_complete")["week"].unique().sort().to_list()
    if anew is None:
        weeks = sorted(set(finished) - last_issues(run.store).keys())
    else:
        weeks = [week for week in finished if anew[0] <= week <= anew[1]]
        if not weeks and run.request.backfill:
            history = f"finished weeks are {finished[0]} to {finished[-1]}" if finished else "weeks have not ended yet"
            raise UsageError(f"There is nothing to backfill from {anew[0]} to {anew[1]}: the history's {history}.")
    run.derived.flush()  # A snapshot is for good, so a run that is about to fail on a write issues none.
    tables = (kpi, run.read(PLATEAU), run.read(LESSON_VERDICTS))
    return issue_snapshots(run.store, weeks, *tables, run_id=run.attempt.run_id, now=run.attempt.now)
