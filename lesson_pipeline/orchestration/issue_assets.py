"""The two assets that say something to the world: the weekly snapshot, and the published report."""

from collections.abc import Iterator
from datetime import date
from typing import Any

import dagster as dg
import polars as pl

from lesson_pipeline.errors import UsageError
from lesson_pipeline.orchestration.steps import REPORT_STEP, RUN, described, running, spec
from lesson_pipeline.running.folder import DATABASE, LOO_RESULTS, REPORT, RESULTS
from lesson_pipeline.running.issuing import issue
from lesson_pipeline.running.publishing import publish
from lesson_pipeline.tables.estimates import KPI_BY_SEGMENT, LESSON_VERDICTS, PLATEAU, SELECTION_BIAS, WEEKLY_KPI
from lesson_pipeline.tables.linked import FUNNEL, REWARD
from lesson_pipeline.tables.stored import WEEKLY_SNAPSHOT

_MONDAY = 1


def weekly_snapshot(first_week: date) -> dg.AssetsDefinition:
    """The one partitioned asset.

    A run with partitions issues them anew. A run without issues every week that is owed and reports each as a
    partition, since which weeks those are is only known once the logs have been read.
    """
    weeks = dg.WeeklyPartitionsDefinition(start_date=first_week.isoformat(), day_offset=_MONDAY)
    declared = spec(WEEKLY_SNAPSHOT, [WEEKLY_KPI, PLATEAU, LESSON_VERDICTS], "publishing")

    @dg.multi_asset(
        name=WEEKLY_SNAPSHOT.name,
        specs=[declared.replace_attributes(partitions_def=weeks)],
        required_resource_keys={RUN},
        backfill_policy=dg.BackfillPolicy.single_run(),
    )
    def snapshot(context: dg.AssetExecutionContext) -> Iterator[dg.MaterializeResult[Any] | dg.AssetMaterialization]:
        with running(context) as run:
            asked = _partitions(context)
            issued = issue(run, asked or run.request.backfill)
        if asked and issued.is_empty():
            context.log.warning("The history has no finished week in this range, so no snapshot was issued.")
        for row in issued.filter(metric=REWARD).iter_rows(named=True):
            values = {name: row[name] for name in ("lesson_delta", "ci_low", "ci_high", "n_sessions", "state", "issue")}
            known = {name: value for name, value in values.items() if value is not None}
            if asked:
                context.add_asset_metadata(known, partition_key=row["week"].isoformat())
            else:
                yield dg.AssetMaterialization(WEEKLY_SNAPSHOT.name, partition=row["week"].isoformat(), metadata=known)
        yield dg.MaterializeResult(metadata=described(issued))

    return snapshot


@dg.asset(
    name=REPORT_STEP,
    deps=[table.name for table in (WEEKLY_SNAPSHOT, SELECTION_BIAS, KPI_BY_SEGMENT, FUNNEL)],
    group_name="publishing",
    kinds={"duckdb", "html"},
    required_resource_keys={RUN},
    backfill_policy=dg.BackfillPolicy.single_run(),
)
def report(context: dg.AssetExecutionContext) -> dg.MaterializeResult[Any]:
    """The published files: the database, the weekly report and the two JSON exports, renamed into place together."""
    with running(context) as run:
        run.attempt.results = results = publish(run)
    counts = pl.DataFrame(list(results["verdict_counts"].items()), schema=["verdict", "lessons"], orient="row")
    files = {
        name: dg.MetadataValue.path(run.attempt.folder.path / name) for name in (REPORT, DATABASE, RESULTS, LOO_RESULTS)
    }
    return dg.MaterializeResult(
        metadata=described(counts.reverse(), len(results["lessons"])) | files | {"week": str(results["week"])}
    )


def _partitions(context: dg.AssetExecutionContext) -> tuple[date, date] | None:
    """Dagster itself lets a reversed range succeed."""
    if not (context.has_partition_key or context.has_partition_key_range):
        return None
    first, last = (date.fromisoformat(key) for key in context.partition_key_range)
    if first > last:
        raise UsageError(f"The range {first} to {last} is reversed. Give the earlier week first.")
    return first, last
