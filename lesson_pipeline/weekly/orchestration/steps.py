"""How a plain function becomes Dagster assets, with their lineage, stamps and checks."""

import inspect
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields
from datetime import date
from hashlib import sha256
from typing import Any

import dagster as dg
import polars as pl
from msgspec.structs import replace

from lesson_pipeline.core.errors import BlockedError
from lesson_pipeline.core.paths import printable
from lesson_pipeline.weekly.analysis.checks.check import Check, Evidence, Finding, blocking_failure
from lesson_pipeline.weekly.analysis.checks.registry import CHECKS
from lesson_pipeline.weekly.analysis.history import History
from lesson_pipeline.weekly.ingest.logs import LOGS
from lesson_pipeline.weekly.orchestration.chain import Group
from lesson_pipeline.weekly.orchestration.io_manager import (
    PREVIEW_ROWS,
    STEP_TAG,
    TABLES,
    preview_metadata,
    table_output,
)
from lesson_pipeline.weekly.orchestration.names import Names
from lesson_pipeline.weekly.orchestration.project import ProjectRun
from lesson_pipeline.weekly.store.derived import MIXED, Label, Stamp, require_stamp
from lesson_pipeline.weekly.tables.declaration import Table
from lesson_pipeline.weekly.tables.linked import LESSONS, SESSIONS
from lesson_pipeline.weekly.tables.stored import LOG_TABLES
from lesson_pipeline.weekly.weeks import last_finished_week, report_week

PROGRESS = logging.getLogger("lesson_pipeline.progress")
"""Debug records whose arguments are what is being done, how much of it is done, and how much there is."""
ONE_RUN = dg.BackfillPolicy.single_run()
"""A range of weeks is one run only if every asset has this policy."""
LESSON_FILES = "lesson_files"

Frames = Mapping[Table, pl.DataFrame]
Compute = Callable[..., pl.DataFrame | Frames]
_HISTORY = [TABLES[field.name] for field in fields(History)]


def asset(*tables: Table, group: Group, reads: Sequence[Table] = ()) -> Callable[[Compute], "AssetStep"]:
    """Declare a function that returns one table's frame, or a frame for each of several tables.

    It gets its arguments by name:

    - the name of any table: that table's frame
    - `history`: a `History` of the linked tables
    - `settings`, and `now`: the time at which the logs were read
    - `store`: the database of the raw tables; `catalog`: today's lesson files; `run`: the paths and flags

    `reads` are further tables that its checks read.
    """
    return lambda compute: AssetStep(compute, tables, group, tuple(reads))


@dataclass(frozen=True)
class AssetStep:
    """A function that computes some tables together."""

    compute: Compute
    tables: tuple[Table, ...]
    group: Group
    reads: tuple[Table, ...]

    @property
    def name(self) -> str:
        """The name of its function."""
        return self.compute.__name__

    @property
    def parameters(self) -> list[str]:
        """The names of its function's parameters."""
        return list(inspect.signature(self.compute).parameters)

    @property
    def inputs(self) -> list[Table]:
        """The derived tables that it takes."""
        named = [TABLES[name] for name in self.parameters if name in TABLES]
        return list(dict.fromkeys([*(_HISTORY if "history" in self.parameters else ()), *named, *self.reads]))

    @property
    def checks(self) -> list[Check]:
        """The checks of its tables."""
        return [check for check in CHECKS if check.table in self.tables]

    def definition(self, names: Names, n_steps: int) -> dg.AssetsDefinition:
        """Any of its assets can be materialized alone: all are computed, and the chosen ones are stored."""
        upstream = {table.name: self._upstream(table, names) for table in self.tables}

        @dg.multi_asset(
            name=names.prefixed(self.name),
            description=inspect.getdoc(self.compute),
            # Not as `ins`, for each of which Dagster would store several events. The step reads its own tables.
            deps=sorted(set().union(*upstream.values())),
            outs={table.name: table_output(table, self.group, names) for table in self.tables},
            internal_asset_deps=upstream,
            check_specs=[
                dg.AssetCheckSpec(c.name, asset=names.key(c.table.name), description=c.description, blocking=c.blocks)
                for c in self.checks
            ],
            can_subset=True,
            required_resource_keys={names.project},
            backfill_policy=ONE_RUN,
            op_tags={STEP_TAG: self.name},
        )
        def assets(context: dg.AssetExecutionContext) -> Iterator[Any]:
            results: dict[Check, dict[str, Any]] = {}
            try:
                with running_step(context, names, n_steps) as run:
                    frames = self.perform(run, results)
                    outputs = [_output(run, table, frames) for table in self.tables]
            except dg.Failure:
                yield from _check_events(context, names, results)
                raise
            yield from (output for output in outputs if names.key(output.output_name) in context.selected_asset_keys)
            yield from _check_events(context, names, results)
            with run.working_on(self.name):
                if blocked := blocking_failure(list(results.values())):
                    raise blocked

        return assets

    def _upstream(self, table: Table, names: Names) -> set[dg.AssetKey]:
        if self._is_ingestion:
            return {
                names.key("source", name) for name, log in LOGS.items() if log.table is table or table.name in TABLES
            }
        tables = [*self.inputs, *(LOG_TABLES if "store" in self.parameters else ())]
        files = [names.key("source", LESSON_FILES)] if "catalog" in self.parameters else []
        return {*(names.key(each.name) for each in tables), *files}

    @property
    def _is_ingestion(self) -> bool:
        return not LOG_TABLES.keys().isdisjoint(self.tables)

    def perform(self, run: ProjectRun, results: dict[Check, dict[str, Any]]) -> Frames:
        """Compute the tables, add the results of their checks to `results`, and leave their labels with the run."""
        inputs = {table.name: run.tables.read(table) for table in self.inputs}
        stamp = self._stamp(run)
        try:
            computed = self.compute(**{name: _argument(name, run, stamp, inputs) for name in self.parameters})
        except BlockedError as error:  # Ingestion applies its check itself, so that it can store nothing.
            results |= {c: c.result(Finding(False, str(error))) for c in self.checks if c.name == error.check}
            raise
        by_table = {self.tables[0]: computed} if isinstance(computed, pl.DataFrame) else computed
        frames = {table: table.conform(frame) for table, frame in by_table.items()}
        if self._is_ingestion:
            stamp = run.tables.last_ingestion().stamp
        if LESSONS in frames:  # With the other tables of its step, since a lesson's history can change on its own.
            content = "".join(frames[table].write_json() for table in self.tables)
            stamp = replace(stamp, lessons=sha256(content.encode()).hexdigest()[:12])

        def read(table: Table) -> pl.DataFrame:
            return frames[table] if table in frames else run.tables.read(table)

        is_linked = SESSIONS in frames or any("week" in table.columns for table in self.inputs)
        week = week_to_report(run, read, stamp) if is_linked else None
        evidence = Evidence(read, run.settings, stamp.now, week, printable(run.project.out))
        results |= {check: check.result(check.evaluate(evidence)) for check in self.checks}
        for table in frames:
            run.labels[table] = Label(stamp, [row for check, row in results.items() if check.table is table])
        return frames

    def _stamp(self, run: ProjectRun) -> Stamp:
        """The stamp of the inputs, which must come from one reading of the logs and lesson files."""
        if self._is_ingestion:
            return Stamp(run.run_id, run.started_at, run.fingerprint)
        stamps = run.tables.stamps(self.inputs)
        known = [stamp for stamp in stamps.values() if stamp]
        if "store" in self.parameters:
            known.append(run.tables.last_ingestion().stamp)
        newest = max(reversed(known), key=lambda stamp: stamp.now)
        lessons = next(
            (stamp.lessons for stamp in known if stamp.lessons and stamp.ingestion == newest.ingestion), None
        )
        joint = replace(newest, settings=MIXED, lessons=lessons)
        require_stamp(stamps, joint)
        is_current = all(stamp.settings == run.fingerprint for stamp in known)
        return replace(joint, settings=run.fingerprint) if is_current else joint


@contextmanager
def running_step(context: dg.AssetExecutionContext, names: Names, n_steps: int) -> Iterator[ProjectRun]:
    """Give a step its run, under the lock, and report the progress through the job's `n_steps`."""
    run: ProjectRun = getattr(context.resources, names.project)
    step = context.op_def.tags[STEP_TAG]
    with run.working_on(step):
        PROGRESS.debug("%s: %d of %d", step, len(run.status.step_seconds.keys() - {step}), n_steps)
        yield run


def week_to_report(run: ProjectRun, read: Callable[[Table], pl.DataFrame], stamp: Stamp) -> date | None:
    """The report week, or None if there are no sessions."""
    return report_week(read(SESSIONS)["week"].unique().to_list(), last_finished_week(stamp.now), run.asked_week)


def _argument(name: str, run: ProjectRun, stamp: Stamp, inputs: dict[str, pl.DataFrame]) -> object:
    match name:
        case "history":
            run.history = run.history or History(*(inputs[table.name] for table in _HISTORY))
            return run.history
        case "settings" | "store" | "catalog":
            return getattr(run, name)
    return {"run": run, "now": stamp.now, **inputs}[name]


def _output(run: ProjectRun, table: Table, frames: Frames) -> dg.Output[Any]:
    if table not in LOG_TABLES:
        return dg.Output(frames[table], table.name)
    first_rows = run.store.read(table, clause=f"LIMIT {PREVIEW_ROWS}")
    return dg.Output(None, table.name, preview_metadata(first_rows, run.store.count(table)))


def _check_events(
    context: dg.AssetExecutionContext, names: Names, results: Mapping[Check, dict[str, Any]]
) -> Iterator[dg.AssetCheckResult]:
    for check, row in results.items():
        if dg.AssetCheckKey(names.key(check.table.name), check.name) in context.selected_asset_check_keys:
            yield dg.AssetCheckResult(
                check_name=check.name,
                asset_key=names.key(check.table.name),
                passed=row["passed"] or row["is_note"],  # Dagster has no notes, and there is nothing to mend.
                severity=dg.AssetCheckSeverity(row["severity"].upper()),
                metadata={"detail": dg.MetadataValue.text(row["detail"])},
            )
