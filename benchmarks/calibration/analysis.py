"""The product's analysis of one simulation: the assets' own functions, each called when a table of its is asked for."""

from collections.abc import Mapping
from datetime import UTC, datetime

import polars as pl

from benchmarks.calibration.frames import linked_tables
from lesson_pipeline.settings.declarations import Settings
from lesson_pipeline.simulation.model import Simulation
from lesson_pipeline.weekly.analysis.history import History
from lesson_pipeline.weekly.orchestration.io_manager import TABLES
from lesson_pipeline.weekly.orchestration.job import STEPS
from lesson_pipeline.weekly.tables import advice, estimates, linked
from lesson_pipeline.weekly.tables.declaration import Table

SETTINGS = Settings()
_AFTER_EVERY_WEEK = datetime(9000, 1, 1, tzinfo=UTC)


def _table(table: Table) -> property:
    return property(lambda analysis: analysis[table], lambda analysis, frame: analysis.tables.update({table: frame}))


class Analysis:
    """Of the whole simulation, or of its first `n_weeks`; or of linked tables. `analysis[TABLE]` gives any table."""

    def __init__(
        self,
        source: Simulation | Mapping[Table, pl.DataFrame],
        n_weeks: int | None = None,
        settings: Settings = SETTINGS,
    ) -> None:
        self.tables = linked_tables(source, n_weeks) if isinstance(source, Simulation) else dict(source)
        parts = (linked.SESSIONS, linked.LESSONS, linked.EXPOSURES, linked.ASSIGNMENTS)
        self.history, self.settings = History(*(self.tables[table] for table in parts)), settings

    def __getitem__(self, table: Table) -> pl.DataFrame:
        if table not in self.tables:
            step = next(step for step in STEPS if table in step.tables)
            if "store" in step.parameters or "run" in step.parameters:  # A simulation has no files to read.
                return table.empty()
            given = {"history": self.history, "settings": self.settings, "now": _AFTER_EVERY_WEEK, "read": self.read}
            computed = step.compute(*(given.get(name) or self[TABLES[name]] for name in step.parameters))
            frames = {table: computed} if isinstance(computed, pl.DataFrame) else computed
            self.tables |= {each: each.conform(frame) for each, frame in frames.items()}
        return self.tables[table]

    read = __getitem__
    grades = _table(linked.GRADES)
    edits = _table(linked.LESSON_EDITS)
    adjusted = _table(estimates.ADJUSTED_GRADES)
    causal = _table(estimates.HOLDOUT_CAUSAL)
    by_version = _table(estimates.HOLDOUT_BY_VERSION)
    observational = _table(estimates.OBSERVATIONAL_LOO)
    kpi = _table(estimates.WEEKLY_KPI)
    plateau = _table(estimates.PLATEAU)
    health = _table(estimates.EXPERIMENT_HEALTH)
    diagnostics = _table(estimates.LESSON_DIAGNOSTICS)
    verdicts = _table(estimates.LESSON_VERDICTS)
    changes = _table(advice.LESSON_CHANGES)
    groups = _table(advice.LESSON_GROUPS)
    plan = _table(advice.HOLDOUT_PLAN)
