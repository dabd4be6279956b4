"""Reading what a run published. These readers take no lock, and import little so that they answer at once."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import date
from pathlib import Path

import duckdb

from lesson_pipeline.core.errors import UsageError
from lesson_pipeline.core.output import MARKDOWN, REPORT, RESULTS
from lesson_pipeline.core.wording import first_few
from lesson_pipeline.page.database import open_database
from lesson_pipeline.weekly.report.document import Results
from lesson_pipeline.weekly.store.folder import OutputFolder
from lesson_pipeline.weekly.weeks import monday_of

FORMATS = {"markdown": MARKDOWN, "html": REPORT, "json": RESULTS}


@contextmanager
def open_published(out: Path, warn: Callable[[str], None]) -> Iterator[tuple[duckdb.DuckDBPyConnection, Results]]:
    """`lessons.duckdb` and the results in it, with a warning if a later run did not succeed."""
    with open_database(out) as (connection, results):
        _warn_if_stale(OutputFolder(out), results, warn)
        yield connection, results


def issued_report(out: Path, week: date | None, form: str, warn: Callable[[str], None]) -> str:
    """The text of the latest report, or of a week's as it was first issued. `form` is a key of `FORMATS`."""
    folder = OutputFolder(out)
    place = out if week is None else folder.reports / str(monday_of(week))
    if week and not place.is_dir():
        kept = sorted((path.name for path in folder.reports.glob("????-??-??")), reverse=True)
        raise UsageError(
            f"No report was issued for the week of {monday_of(week)} in {out}. Kept: {first_few(kept, 6) or 'none'}. "
            f"`lesson-pipeline run SOURCE --week {week}` restates that week from today's data."
        )
    try:
        text = (place / FORMATS[form]).read_text(encoding="utf-8")
        if week is None:
            _warn_if_stale(folder, json.loads((out / RESULTS).read_bytes()), warn)
    except (OSError, ValueError) as error:
        raise UsageError(
            f"Cannot read the report in {place}: {error}. "
            "Run `lesson-pipeline run SOURCE` first, or name its folder with --out."
        ) from error
    return text


def _warn_if_stale(folder: OutputFolder, results: Results, warn: Callable[[str], None]) -> None:
    outcome = folder.status().get("outcome", "success")
    if outcome != "success":
        warn(f"The latest run is `{outcome}`. These results are of {results['run']['started_at']}.")
