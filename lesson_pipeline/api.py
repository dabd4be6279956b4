"""The public Python API: embed the pipeline in a Dagster deployment, run it, or read what it published.

Failures are raised as `PipelineError`, with the message that the command line would print.
"""

import logging
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from lesson_pipeline.core.errors import PipelineError, UsageError
from lesson_pipeline.dispatch import read_trial, trial_settings
from lesson_pipeline.weekly.report.published import open_published

if TYPE_CHECKING:
    import dagster as dg

__all__ = ["PipelineError", "Published", "build_definitions", "load", "run"]


def build_definitions(
    source: str | Path,
    out: str | Path,
    *,
    config: str | Path | None = None,
    key_prefix: str | Sequence[str] | None = None,
) -> "dg.Definitions":
    """The assets, checks, job, schedule and resources of one agent. `key_prefix` sets all of their names apart."""
    from lesson_pipeline.weekly.orchestration.job import definitions_for
    from lesson_pipeline.weekly.orchestration.names import Names
    from lesson_pipeline.weekly.orchestration.project import Project

    prefix = (key_prefix,) if isinstance(key_prefix, str) else tuple(key_prefix or ())
    return definitions_for(Project.at(source, out, config), Names(prefix))


def run(source: str | Path, out: str | Path, *, config: str | Path | None = None) -> "Published":
    """Do what `lesson-pipeline run` does, and return what it published."""
    if settings := trial_settings(Path(source), Path(out), None if config is None else Path(config)):
        read_trial(Path(source), Path(out), settings, logging.getLogger("lesson_pipeline").warning)
    else:
        from lesson_pipeline.weekly.orchestration.launch import launch
        from lesson_pipeline.weekly.orchestration.project import Project

        launch(Project.at(source, out, config))
    return load(out)


def load(out: str | Path) -> "Published":
    """What the last successful run published in `out`. It warns if a later run did not succeed."""
    stale: list[str] = []
    with open_published(Path(out), stale.append) as (connection, results):
        names = [name for (name,) in connection.sql("SHOW TABLES").fetchall()]
    for message in stale:
        warnings.warn(message, stacklevel=2)
    return Published(Path(out).resolve(), dict(results), names)


@dataclass(frozen=True)
class Published:
    """One run's results. It keeps no file open, so it never stands in a later run's way."""

    out: Path
    results: dict[str, Any] = field(repr=False)
    """The document of `results.json`."""
    tables: list[str] = field(repr=False)
    """The names of the tables."""

    @property
    def week(self) -> date | None:
        """The Monday of the report week, or None if there are no sessions."""
        return date.fromisoformat(self.results["week"]) if self.results["week"] else None

    def table(self, name: str) -> pl.DataFrame:
        """A whole table."""
        if name not in self.tables:
            raise UsageError(f"There is no table {name!r}. Choose from: {', '.join(self.tables)}.")
        with open_published(self.out, lambda _: None) as (connection, results):
            if results["run"]["run_id"] != self.results["run"]["run_id"]:
                raise PipelineError(f"A later run has published in {self.out}. Call load() again to read its tables.")
            return pl.DataFrame(connection.table(name).pl())

    def latest(self, name: str) -> pl.DataFrame:
        """A table's rows for the report week; all of them if the table has no weeks."""
        rows = self.table(name)
        return rows.filter(pl.col("week") == pl.lit(self.week, pl.Date)) if "week" in rows.columns else rows
