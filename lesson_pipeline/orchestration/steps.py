"""How a plain function becomes assets: storing its tables, describing them, checking them and explaining failures."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import dagster as dg
import polars as pl

from lesson_pipeline.analysis.checks.check import Finding
from lesson_pipeline.analysis.checks.data import quarantine_rate
from lesson_pipeline.analysis.checks.registry import CHECKS
from lesson_pipeline.errors import BlockedError
from lesson_pipeline.running.run import Run
from lesson_pipeline.tables.declaration import Table
from lesson_pipeline.tables.stored import RAW_TABLES
from lesson_pipeline.wording import inert

RUN = "run"
"""The key of the one resource."""
REPORT_STEP = "report"
PREVIEW_ROWS = 5
_PREVIEW_CHARACTERS = 200

Upstream = Sequence[Table | dg.AssetSpec]
Compute = Callable[[Run], dict[Table, pl.DataFrame]]


def spec(table: Table, deps: Upstream, group: str) -> dg.AssetSpec:
    """A table's asset, with its columns."""
    columns = [dg.TableColumn(name, kind.sql, description) for name, (kind, description) in table.columns.items()]
    return dg.AssetSpec(
        table.name,
        deps=[dep.name if isinstance(dep, Table) else dep.key for dep in deps],
        description=table.description,
        group_name=group,
        kinds={"duckdb", "polars"},
        metadata={"dagster/column_schema": dg.TableSchema(columns), "dagster/table_name": table.name},
    )


def described(rows: pl.DataFrame, count: int | None = None) -> dict[str, Any]:
    """A row count and a preview. Dagster shows a table's cells as text, which it would not do with Markdown."""
    records = [
        dg.TableRecord({name: _cell(value) for name, value in row.items()})
        for row in rows.tail(PREVIEW_ROWS).to_dicts()
    ]
    schema = dg.TableSchema([dg.TableColumn(name) for name in rows.columns])
    return {
        "dagster/row_count": rows.height if count is None else count,
        "preview": dg.MetadataValue.table(records, schema),
    }


@contextmanager
def running(context: dg.AssetExecutionContext) -> Iterator[Run]:
    """The run, for the length of one step. A failure reaches `status.json`, and the UI in plain words."""
    run: Run = getattr(context.resources, RUN)
    try:
        if run.watcher:
            run.watcher.step(context.op_def.name, len(context.job_def.nodes))
        with run.attempt.timing(context.op_def.name):
            yield run
            if not context.job_def.has_node(REPORT_STEP):  # No later step would notice a write that failed.
                run.derived.flush()
    except GeneratorExit:
        raise
    except BaseException as error:
        failure = run.attempt.fail(error)
        if not isinstance(error, Exception):
            raise
        raise dg.Failure(str(failure), allow_retries=False) from error


@dataclass(frozen=True)
class Step:
    """A function that computes some tables together, and the upstream assets of each."""

    name: str
    group: str
    deps: Mapping[Table, Upstream]
    compute: Compute

    def perform(self, run: Run) -> list[dict[str, Any]]:
        """Compute and store the tables, and return the results of their checks."""
        run.store_all(self.compute(run))
        return run.check(self.deps)

    def assets(self) -> dg.AssetsDefinition:
        """The same as Dagster assets with asset checks."""

        @dg.multi_asset(
            name=self.name,
            specs=[spec(table, upstream, self.group) for table, upstream in self.deps.items()],
            check_specs=[
                dg.AssetCheckSpec(
                    check.name, asset=check.table.name, description=check.description, blocking=check.blocks
                )
                for check in CHECKS
                if check.table in self.deps
            ],
            required_resource_keys={RUN},
            backfill_policy=dg.BackfillPolicy.single_run(),
        )
        def assets(context: dg.AssetExecutionContext) -> Iterator[dg.MaterializeResult[Any] | dg.AssetCheckResult]:
            with running(context) as run:
                try:
                    results = self.perform(run)
                except BlockedError as error:  # Ingestion was rolled back, so there is a check but no asset to report.
                    yield _check_result(quarantine_rate.result(Finding(False, str(error))))
                    raise
                metadata = {table: _metadata(run, table) for table in self.deps}
            for table, entries in metadata.items():
                yield dg.MaterializeResult(asset_key=table.name, metadata=entries)
            yield from map(_check_result, results)

        return assets


def tables(group: str, deps: Mapping[Table, Upstream]) -> Callable[[Compute], Step]:
    """Declare a step that computes several tables."""
    return lambda compute: Step(compute.__name__, group, deps, compute)


def table_asset(table: Table, group: str, deps: Upstream) -> Callable[[Callable[[Run], pl.DataFrame]], Step]:
    """Declare a step that computes one table."""
    return lambda compute: Step(table.name, group, {table: deps}, lambda run: {table: compute(run)})


def _metadata(run: Run, table: Table) -> dict[str, Any]:
    if table in RAW_TABLES:
        return described(run.store.read(table, clause=f"LIMIT {PREVIEW_ROWS}"), run.store.count(table))
    return described(run.read(table))


def _check_result(row: dict[str, Any]) -> dg.AssetCheckResult:
    return dg.AssetCheckResult(
        check_name=row["name"],
        asset_key=next(check.table.name for check in CHECKS if check.name == row["name"]),
        passed=row["passed"],
        severity=dg.AssetCheckSeverity(row["severity"].upper()),
        metadata={"detail": dg.MetadataValue.text(row["detail"])},
    )


def _cell(value: object) -> str | int | float | None:
    return value if value is None or isinstance(value, int | float) else inert(str(value)[:_PREVIEW_CHARACTERS])
