"""Reading what a run published. These readers take no lock, and import little so that they answer at once."""

import difflib
import json
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from datetime import date
from pathlib import Path

import duckdb

from lesson_pipeline.catalog.ids import LessonIds, name_of
from lesson_pipeline.core.connection import connect
from lesson_pipeline.core.errors import PipelineError, UsageError
from lesson_pipeline.core.output import DATABASE, MARKDOWN, REPORT, RESULTS
from lesson_pipeline.core.wording import first_few
from lesson_pipeline.weekly.report.document import SCHEMA_VERSION, Explained, Results
from lesson_pipeline.weekly.store.folder import OutputFolder
from lesson_pipeline.weekly.weeks import monday_of

FORMATS = {"markdown": MARKDOWN, "html": REPORT, "json": RESULTS}
_HISTORY = """
    SELECT week, v.metric, verdict, n_with, o.delta AS observational_delta, n_kept, n_withheld,
        c.delta AS causal_delta, c.ci_low, c.ci_high, c.q_value, c.e_value
    FROM lesson_verdicts AS v
    LEFT JOIN observational_loo AS o USING (week, metric, lesson)
    LEFT JOIN holdout_causal AS c USING (week, metric, lesson)
    WHERE lesson = ? ORDER BY week"""


@contextmanager
def open_published(
    out: Path, warn: Callable[[str], None], *, older_will_do: bool = False
) -> Iterator[tuple[duckdb.DuckDBPyConnection, Results]]:
    """`lessons.duckdb` and the results in it; from a copy if a notebook has it open for writing."""
    path = out / DATABASE
    if not path.is_file():
        raise UsageError(f"There is no {path}. Run `lesson-pipeline run SOURCE` first, or name its folder with --out.")
    with ExitStack() as stack:
        try:
            try:
                connection = connect(path, read_only=True)
            except duckdb.IOException:
                copy = shutil.copy(path, stack.enter_context(tempfile.TemporaryDirectory()))
                connection = connect(Path(copy), read_only=True)
            stack.enter_context(closing(connection))
            results = json.loads(connection.sql("SELECT document FROM results").fetchall()[0][0])
        except (duckdb.Error, OSError) as error:
            raise PipelineError(
                f"Cannot read {path}: {error}\nRun `lesson-pipeline run SOURCE` to publish it anew."
            ) from error
        if results["schema_version"] > SCHEMA_VERSION:
            raise PipelineError(f"{path} was published by a newer release. Upgrade lesson-pipeline to read it.")
        if is_from_earlier_release(results) and not older_will_do:
            raise PipelineError(
                f"{path} was published by an earlier release, and lacks tables that this one reads. "
                "Run `lesson-pipeline run SOURCE` once; the stored history is kept."
            )
        _warn_if_stale(OutputFolder(out), results, warn)
        yield connection, results


def is_from_earlier_release(results: Results) -> bool:
    """Its results lack keys that the views of today need."""
    return "trust" not in results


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


def find_lesson(connection: duckdb.DuckDBPyConnection, spelling: str) -> str:
    """The id of the lesson that `spelling` means: any path, its name or its title, in any letter case."""
    lessons = connection.sql("SELECT lesson, title, file, spellings FROM lessons ORDER BY lesson").fetchall()
    ids = [lesson for lesson, *_ in lessons]
    resolved = LessonIds(ids).resolve(spelling)
    if resolved in ids:
        return resolved
    names = {
        lesson: {name.casefold() for name in (lesson, name_of(lesson), title, file, *spellings) if name}
        for lesson, title, file, spellings in lessons
    }
    asked = {spelling.strip().casefold(), resolved.casefold()}
    meant = [lesson for lesson in ids if names[lesson] & asked]
    if len(meant) == 1:
        return str(meant[0])
    if meant:
        raise UsageError(f"{spelling} could be {' or '.join(meant)}. Give the whole id.")
    wanted = name_of(resolved).casefold()
    close = set(difflib.get_close_matches(wanted, [name_of(lesson).casefold() for lesson in ids]))
    near = [lesson for lesson in ids if name_of(lesson).casefold() in close or wanted in lesson.casefold()][:5]
    advice = f"Did you mean {' or '.join(near)}?" if near else "report.html lists every lesson."
    raise UsageError(f"There is no lesson {spelling}. {advice}")


def explanation(connection: duckdb.DuckDBPyConnection, results: Results, lesson: str) -> Explained:
    """The results narrowed to one lesson, with its `history`."""
    weekly = connection.sql(_HISTORY, params=[lesson])
    history = [dict(zip(weekly.columns, row, strict=True)) for row in weekly.fetchall()]
    return {
        **results,
        "lessons": [entry for entry in results["lessons"] if entry["lesson"] == lesson],
        "history": history,
    }
