"""What a check is."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any, Literal, NamedTuple

import polars as pl

from lesson_pipeline.core.errors import BlockedError
from lesson_pipeline.settings.declarations import Settings
from lesson_pipeline.weekly.tables.declaration import Table

Gravity = Literal["block", "doubt", "remark"]
"""A failure blocks the run; or casts doubt on the advice; or leaves the advice sound, and earns only a remark."""


@dataclass(frozen=True)
class Evidence:
    """What checks look at."""

    read: Callable[[Table], pl.DataFrame]
    settings: Settings
    now: datetime
    week: date | None
    """The report week; None before sessions are linked, or if there are none."""
    out: str
    """The output folder, for commands to paste."""

    def of_report_week(self, table: Table) -> pl.DataFrame:
        """A weekly table's rows for the report week."""
        return self.read(table).filter(pl.col("week") == pl.lit(self.week, pl.Date))


class Finding(NamedTuple):
    """The result of a check."""

    passed: bool
    detail: str
    is_note: bool = False
    """If it did not pass, there is nothing for the user to mend."""


@dataclass(frozen=True)
class Check:
    """A check of one table."""

    name: str
    description: str
    table: Table
    evaluate: Callable[[Evidence], Finding]
    title: str
    """What it means if it fails."""
    gravity: Gravity
    holds_back: tuple[str, ...] = ()

    @property
    def blocks(self) -> bool:
        """Whether nothing is published if it fails."""
        return self.gravity == "block"

    def result(self, finding: Finding) -> dict[str, Any]:
        """Its row in `check_results`."""
        return {
            "name": self.name,
            "passed": finding.passed,
            "severity": "error" if self.blocks else "warn",
            "detail": finding.detail,
            "holds_back": [] if finding.passed else list(self.holds_back),
            "is_note": finding.is_note and not finding.passed,
            "title": self.title,
            "gravity": self.gravity,
        }


def check(
    table: Table, title: str, *, gravity: Gravity, holds_back: tuple[str, ...] = ()
) -> Callable[[Callable[[Evidence], Finding]], Check]:
    """Declare a check, named by its function, whose docstring says when it passes, for the UI and the docs."""

    def declare(evaluate: Callable[[Evidence], Finding]) -> Check:
        description = " ".join((evaluate.__doc__ or "").split())
        return Check(evaluate.__name__, description, table, evaluate, title, gravity, holds_back)

    return declare


def blocking_failure(results: Iterable[dict[str, Any]]) -> BlockedError | None:
    """The error for the first blocking check that failed, if one did."""
    failed = (row for row in results if row["severity"] == "error" and not row["passed"])
    return next((BlockedError(row["detail"], row["name"]) for row in failed), None)


def judged(passed: bool, found: str, advice: str, *, is_note: bool = False) -> Finding:
    """What was found, followed by what to do if it is not good enough."""
    return Finding(passed, found if passed else f"{found} {advice}", is_note)
