"""The layout of an output folder, and its lock."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

from lesson_pipeline.core.atomic import replace_file
from lesson_pipeline.core.errors import PipelineError, UsageError
from lesson_pipeline.core.output import (
    APPLIED,
    DATABASE,
    INTERNAL,
    MARKDOWN,
    REPORT,
    RESULTS,
    STATUS,
    WEEKLY_STORE,
    is_trial_folder,
    keep_out_of_git,
    locked,
)

LOO_RESULTS, PLAN = "loo-results.json", "holdout-plan.json"
DEMO_WORKSPACE = "simulated-workspace"
_PUBLISHED = (DATABASE, f"{DATABASE}.wal", REPORT, MARKDOWN, RESULTS, LOO_RESULTS, PLAN, "reports/????-??-??")
_WRITTEN = (*_PUBLISHED, STATUS, f".{STATUS}.*.tmp", INTERNAL, APPLIED, DEMO_WORKSPACE)
"""All that a run, `apply` or the demo writes in an output folder, as patterns for git."""


@dataclass(frozen=True)
class OutputFolder:
    """Published files at the top; everything private in `internal`."""

    path: Path

    @property
    def reports(self) -> Path:
        """A folder for each week's report as it was issued, named by the week's Monday."""
        return self.path / "reports"

    @property
    def internal(self) -> Path:
        """The private subfolder."""
        return self.path / INTERNAL

    @property
    def store(self) -> Path:
        """Raw rows and snapshots, which cannot be made again."""
        return self.path / WEEKLY_STORE

    @property
    def tables(self) -> Path:
        """The derived tables."""
        return self.internal / "tables"

    @property
    def dagster_home(self) -> Path:
        """Dagster's run history."""
        return self.internal / "dagster"

    def status(self) -> dict[str, Any]:
        """The entries of `status.json`, or none if it is absent or damaged."""
        try:
            entries = json.loads((self.path / STATUS).read_bytes())
        except (OSError, ValueError):
            return {}
        return entries if isinstance(entries, dict) else {}

    def first_week(self) -> date | None:
        """The first partition. It has its own file, as definitions load in processes that must not open DuckDB."""
        try:
            return date.fromisoformat((self.internal / "first-week").read_text().strip())
        except (OSError, ValueError):
            return None

    def set_first_week(self, week: date) -> None:
        """Move the first partition."""
        if week != self.first_week():
            replace_file(self.internal / "first-week", f"{week}\n".encode())

    @contextmanager
    def locked(self, wait_seconds: float, say: Callable[[str], None]) -> Iterator[None]:
        """Hold the folder's one lock, and have git ignore what will be written. A trial's folder is refused."""
        if is_trial_folder(self.path):
            raise UsageError(
                f"{self.path} is the folder of a trial, so the weekly job cannot use it. Choose another with --out."
            )
        with locked(self.path, wait_seconds, say):
            try:
                keep_out_of_git(self.path, _WRITTEN)
            except OSError as error:
                raise PipelineError(
                    f"Cannot write {self.path / '.gitignore'}, which keeps the results out of git: {error.strerror}. "
                    "Make it writable, or choose another folder with --out."
                ) from error
            yield
