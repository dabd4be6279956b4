"""The I/O manager, and what the UI shows of a table."""

from datetime import datetime
from typing import Any

import dagster as dg
import polars as pl

from lesson_pipeline.core.wording import escape_controls
from lesson_pipeline.weekly.orchestration.names import Names
from lesson_pipeline.weekly.orchestration.project import Run
from lesson_pipeline.weekly.store.derived import TableFiles
from lesson_pipeline.weekly.tables.declaration import Table, with_plain_text
from lesson_pipeline.weekly.tables.linked import REWARD
from lesson_pipeline.weekly.tables.published import PUBLISHED_TABLES
from lesson_pipeline.weekly.weeks import last_finished_week, report_week

TABLES = {table.name: table for table in PUBLISHED_TABLES}
STEP_TAG = "lesson-pipeline/step"
"""On each of our ops, with its name before any prefix."""
PREVIEW_ROWS = 5
FIRST_ROWS = "The first rows."
_PREVIEW_CHARACTERS = 200
_PREVIEW_DIGITS = 4


class TableManager(dg.IOManager):
    """Has stored each table with its stamp when it returns."""

    def __init__(self, run: Run) -> None:
        self._run = run

    def handle_output(self, context: dg.OutputContext, obj: pl.DataFrame) -> None:
        """Write the table's Parquet file."""
        run, table = self._run, TABLES[context.asset_key.path[-1]]
        with run.working_on(context.op_def.tags[STEP_TAG]):
            stamp = run.labels[table].stamp
            run.tables.write(table, obj, run.labels[table])
            shown, caption = _preview(obj, stamp.now)
        metadata = described(shown, obj.height, caption)
        metadata.update(path=run.tables.path(table), ingestion=stamp.ingestion, settings=stamp.settings)
        context.add_output_metadata(metadata)

    def load_input(self, context: dg.InputContext) -> pl.DataFrame:
        """For someone else's asset: the latest file, without waiting for a run or touching its status."""
        return with_plain_text(TableFiles(self._run.folder.tables).read(TABLES[context.asset_key.path[-1]]))


def table_manager(names: Names) -> dg.IOManagerDefinition:
    """The I/O manager of the project that has these names."""

    @dg.io_manager(required_resource_keys={names.project}, description="A Parquet file for each table.")
    def tables(context: dg.InitResourceContext) -> TableManager:
        return TableManager(getattr(context.resources, names.project))

    return tables


def table_output(
    table: Table, group: str, names: Names, weeks: dg.WeeklyPartitionsDefinition | None = None
) -> dg.AssetOut:
    """A table's asset, with its columns. It is optional, so that a step can be asked for some of its tables."""
    columns = [dg.TableColumn(name, kind.sql, description) for name, (kind, description) in table.columns.items()]
    is_raw = table.name not in TABLES  # Ingestion stores those itself, all in one transaction.
    spec = dg.AssetSpec(
        key=names.key(table.name),
        description=table.description,
        group_name=names.of(group),
        kinds={"duckdb"} if is_raw else {"polars", "parquet"},
        metadata={"dagster/column_schema": dg.TableSchema(columns), "dagster/table_name": table.name},
        partitions_def=weeks,
    )
    kind = dg.Nothing if is_raw else pl.DataFrame
    return dg.AssetOut.from_spec(spec, dagster_type=kind, is_required=False, io_manager_key=names.tables)


def described(shown: pl.DataFrame, count: int, caption: str) -> dict[str, Any]:
    """A row count and a preview. Dagster shows a table's cells as text, which it would not do with Markdown."""
    rows = shown.head(PREVIEW_ROWS).to_dicts()
    records = [dg.TableRecord({name: _cell(value) for name, value in row.items()}) for row in rows]
    schema = dg.TableSchema([dg.TableColumn(name) for name in shown.columns])
    return {"dagster/row_count": count, "preview_shows": caption, "preview": dg.MetadataValue.table(records, schema)}


def _preview(rows: pl.DataFrame, now: datetime) -> tuple[pl.DataFrame, str]:
    """The rows that a reader would look for first, and a caption that says how they were chosen."""
    wanted: dict[str, object] = {}
    if "week" in rows.columns and rows.height:
        wanted["week"] = report_week(rows["week"].unique().to_list(), last_finished_week(now))
    if "metric" in rows.columns and rows.height:
        wanted["metric"] = REWARD if (rows["metric"] == REWARD).any() else rows["metric"][0]
    if not wanted:
        return rows, FIRST_ROWS
    conditions = " and ".join(f"{column} = {value}" for column, value in wanted.items())
    first = rows.select(pl.arg_where(pl.all_horizontal(pl.col(name) == value for name, value in wanted.items())))
    return rows[first.to_series().head(PREVIEW_ROWS)], escape_controls(f"The first rows with {conditions}.")


def _cell(value: object) -> str | int | float | None:
    if isinstance(value, float):
        return round(value, _PREVIEW_DIGITS) if abs(value) >= 1 else float(f"{value:.{_PREVIEW_DIGITS}g}")
    return value if value is None or isinstance(value, int) else escape_controls(str(value)[:_PREVIEW_CHARACTERS])
