"""The layout of an output folder, and its lock."""

import json
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

from lesson_pipeline.core.atomic import replace_file
from lesson_pipeline.core.errors import UsageError
from lesson_pipeline.core.output import INTERNAL, STATUS, WEEKLY_STORE, is_trial_folder, locked

LOO_RESULTS, PLAN = "loo-results.json", "holdout-plan.json"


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

    def locked(self, wait_seconds: float, say: Callable[[str], None]) -> AbstractContextManager[None]:
        """Hold the folder's one lock. A trial's folder is refused."""
        if is_trial_folder(self.path):
            raise UsageError(
                f"{self.path} is the folder of a trial, so the weekly job cannot use it. Choose another with --out."
            )
        return locked(self.path, wait_seconds, say)
