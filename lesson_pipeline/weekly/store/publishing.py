"""Publishing: finish every file in private, then rename them into place."""

import os
import shutil
from collections.abc import Mapping
from contextlib import closing, suppress
from datetime import date
from pathlib import Path

import polars as pl

from lesson_pipeline.core.connection import PUBLISHED_FORMAT
from lesson_pipeline.core.output import DATABASE, MARKDOWN, REPORT, RESULTS
from lesson_pipeline.core.paths import hide_home, signs_of_home
from lesson_pipeline.weekly.store.database import Database
from lesson_pipeline.weekly.store.folder import OutputFolder
from lesson_pipeline.weekly.tables.declaration import Table


def publish(
    folder: OutputFolder, tables: Mapping[Table, pl.DataFrame], texts: Mapping[str, str], keep_as: date | None
) -> None:
    """Replace the database and the named text files. The report is also kept for the week `keep_as`, unless one is."""
    staging = folder.internal / "staging"
    shutil.rmtree(staging, ignore_errors=True)
    try:
        staging.mkdir()
        _write_database(staging / DATABASE, tables)
        for name, text in texts.items():
            (staging / name).write_text(text, encoding="utf-8")
        is_first_issue = keep_as is not None and not (folder.reports / str(keep_as)).exists()
        if is_first_issue:
            folder.reports.mkdir(exist_ok=True)
            (staging / "kept").mkdir()
            for name in (REPORT, MARKDOWN, RESULTS):
                _flush(shutil.copyfile(staging / name, staging / "kept" / name))
        _swap_in(staging, folder.path, [DATABASE, *texts])
        if is_first_issue:
            (staging / "kept").rename(folder.reports / str(keep_as))
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _write_database(path: Path, tables: Mapping[Table, pl.DataFrame]) -> None:
    with closing(Database(path, storage_version=PUBLISHED_FORMAT)) as database:
        with database.transaction():
            for table, frame in tables.items():
                database.create(table)
                database.append(table, _without_homes(frame))
        database.execute("CHECKPOINT")


def _without_homes(frame: pl.DataFrame) -> pl.DataFrame:
    """The database is meant to be shared. Each distinct text that may hold a home folder is looked at once."""
    for name in frame.select(pl.col(pl.String), pl.col(pl.List(pl.String))).columns:
        is_list = frame.schema[name] != pl.String
        texts = frame[name].explode() if is_list else frame[name]
        paths = texts.filter(texts.str.contains_any(signs_of_home())).unique()
        if hidden := {text: without for text in paths if (without := hide_home(text)) != text}:
            column = pl.col(name)
            frame = frame.with_columns(
                column.list.eval(pl.element().replace(hidden)) if is_list else column.replace(hidden)
            )
    return frame


def _swap_in(staging: Path, out: Path, names: list[str]) -> None:
    """All of the files or, if a rename fails, none. A reader that has an old file open keeps reading that one."""
    for name in names:
        _flush(staging / name)
        if (out / name).is_file():
            try:
                os.link(out / name, staging / f"{name}.old")
            except OSError:  # Not every file system has hard links.
                shutil.copyfile(out / name, staging / f"{name}.old")
    # A notebook that wrote to the old database leaves a log, which DuckDB would replay into the new one.
    (out / f"{DATABASE}.wal").unlink(missing_ok=True)
    try:
        for name in names:
            os.replace(staging / name, out / name)
    except BaseException:
        for name in names:
            with suppress(OSError):
                if (staging / f"{name}.old").exists():
                    os.replace(staging / f"{name}.old", out / name)
                elif not (staging / name).exists():
                    (out / name).unlink()
        raise
    _flush(out)


def _flush(path: Path) -> None:
    """Have a file, or a folder's list of names, reach the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
