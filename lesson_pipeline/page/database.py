"""Reading a published `lessons.duckdb`. This takes no lock, and imports little so that it answers at once."""

import difflib
import json
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

import duckdb

from lesson_pipeline import __version__
from lesson_pipeline.catalog.ids import LessonIds, name_of
from lesson_pipeline.core.connection import connect
from lesson_pipeline.core.errors import PipelineError, UsageError
from lesson_pipeline.core.output import DATABASE


@contextmanager
def open_database(out: Path) -> Iterator[tuple[duckdb.DuckDBPyConnection, Any]]:
    """The database, and the document in its table `results`; from a copy if a notebook has it open for writing.

    Published files are derived, so those of another release are never read: a run makes them anew.
    """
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
            document = json.loads(connection.sql("SELECT document FROM results").fetchall()[0][0])
        except (duckdb.Error, OSError) as error:
            raise PipelineError(
                f"Cannot read {path}: {error}\nRun `lesson-pipeline run SOURCE` to publish it anew."
            ) from error
        if (release := document["run"]["version"]) != __version__:
            raise PipelineError(
                f"{path} was published by release {release}, and this is {__version__}. Run once to refresh it, with "
                "`lesson-pipeline run SOURCE` and the same --out. The stored history is kept."
            )
        yield connection, document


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
