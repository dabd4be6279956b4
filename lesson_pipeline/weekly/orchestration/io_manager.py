"""The I/O manager, and what the UI shows of a table."""

from datetime import datetime
from typing import Any

import dagster as dg
import polars as pl

from lesson_pipeline.core.wording import counted, escape_controls
from lesson_pipeline.weekly.orchestration.chain import Group
from lesson_pipeline.weekly.orchestration.names import Names
from lesson_pipeline.weekly.orchestration.project import ProjectRun
from lesson_pipeline.weekly.store.derived import TableFiles
from lesson_pipeline.weekly.tables.declaration import Table, with_plain_text
from lesson_pipeline.weekly.tables.linked import REWARD
from lesson_pipeline.weekly.tables.published import PUBLISHED_TABLES
from lesson_pipeline.weekly.weeks import last_finished_week, report_week

TABLES = {table.name: table for table in PUBLISHED_TABLES}
STEP_TAG = "lesson-pipeline/step"
"""On each of our ops, with its name before any prefix."""
PREVIEW_ROWS = 5
_PREVIEW_CHARACTERS = 200
_PREVIEW_DIGITS = 4


class TableManager(dg.IOManager):
    """Has stored each table with its stamp when it returns."""

    def __init__(self, run: ProjectRun) -> None:
        self._run = run

    def handle_output(self, context: dg.OutputContext, obj: pl.DataFrame) -> None:
        """Write the table's Parquet file."""
        run, table = self._run, TABLES[context.asset_key.path[-1]]
        with run.working_on(context.op_def.tags[STEP_TAG]):
            stamp = run.labels[table].stamp
            run.tables.write(table, obj, run.labels[table])
            metadata = _preview_of_table(obj, stamp.now)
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
    table: Table, group: Group, names: Names, weeks: dg.WeeklyPartitionsDefinition | None = None
) -> dg.AssetOut:
    """A table's asset, with its columns. It is optional, so that a step can be asked for some of its tables."""
    columns = [dg.TableColumn(name, kind.sql, description) for name, (kind, description) in table.columns.items()]
    is_raw = table.name not in TABLES  # Ingestion stores those itself, all in one transaction.
    spec = dg.AssetSpec(
        key=names.key(table.name),
        description=table.description,
        group_name=names.prefixed(group.name),
        kinds={"duckdb"} if is_raw else {"polars", "parquet"},
        metadata={"dagster/column_schema": dg.TableSchema(columns), "dagster/table_name": table.name},
        partitions_def=weeks,
    )
    kind = dg.Nothing if is_raw else pl.DataFrame
    return dg.AssetOut.from_spec(spec, dagster_type=kind, is_required=False, io_manager_key=names.tables)


def preview_metadata(first_rows: pl.DataFrame, n_rows: int, caption: str | None = None) -> dict[str, Any]:
    """A row count and a preview. Dagster shows a table's cells as text, which it would not do with Markdown."""
    rows = first_rows.head(PREVIEW_ROWS).to_dicts()
    records = [dg.TableRecord({name: _cell(value) for name, value in row.items()}) for row in rows]
    schema = dg.TableSchema([dg.TableColumn(name) for name in first_rows.columns])
    return {
        "dagster/row_count": n_rows,
        "preview_shows": caption or f"{share_shown(n_rows)}.",
        "preview": dg.MetadataValue.table(records, schema),
    }


def share_shown(n_rows: int, noun: str = "row") -> str:
    """How many of these rows a preview has: "5 of 1,200 rows"."""
    return f"{min(n_rows, PREVIEW_ROWS)} of {counted(n_rows, noun)}"


def _preview_of_table(rows: pl.DataFrame, now: datetime) -> dict[str, Any]:
    """The rows that a reader would look for first, with a caption that says how they were chosen."""
    wanted: dict[str, object] = {}
    if "week" in rows.columns and rows.height:
        wanted["week"] = report_week(rows["week"].unique().to_list(), last_finished_week(now))
    if "metric" in rows.columns and rows.height:
        wanted["metric"] = REWARD if (rows["metric"] == REWARD).any() else rows["metric"][0]
    if not wanted:
        return preview_metadata(rows, rows.height)
    is_wanted = pl.all_horizontal(pl.col(name) == value for name, value in wanted.items())
    positions = rows.select(pl.arg_where(is_wanted)).to_series()
    conditions = " and ".join(f"{column} = {value}" for column, value in wanted.items())
    caption = f"{share_shown(len(positions))} with {conditions}. The whole table has {counted(rows.height, 'row')}."
    return preview_metadata(rows[positions.head(PREVIEW_ROWS)], rows.height, escape_controls(caption))


def _cell(value: object) -> str | int | float | None:
    if isinstance(value, float):
        return round(value, _PREVIEW_DIGITS) if abs(value) >= 1 else float(f"{value:.{_PREVIEW_DIGITS}g}")
    return value if value is None or isinstance(value, int) else escape_controls(str(value)[:_PREVIEW_CHARACTERS])
