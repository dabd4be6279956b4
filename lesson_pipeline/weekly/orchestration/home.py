"""Dagster's own storage inside the output folder, shared by the command line and the UI."""

import os
import shutil
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from importlib.resources import files
from pathlib import Path

import dagster as dg

from lesson_pipeline.weekly.store.folder import OutputFolder

_SHARED_DATABASES = ("history/runs.db", "history/runs/index.db", "schedules/schedules.db")


@contextmanager
def open_instance(folder: OutputFolder, say: Callable[[str], None], run_id: str) -> Iterator[dg.DagsterInstance]:
    """The instance in the folder, for one run. Needs the lock."""
    prepare_home(folder, say)
    with dg.DagsterInstance.local_temp(str(folder.dagster_home)) as instance, ExitStack() as idle:
        # Dagster connects anew for each event, and SQLite flushes its log whenever a file's last connection closes.
        for name in ("index", run_id):
            with suppress(sqlite3.OperationalError):  # `dagster.yaml` may keep the events elsewhere.
                events = idle.enter_context(closing(sqlite3.connect(folder.dagster_home / f"history/runs/{name}.db")))
                events.executescript("PRAGMA journal_mode = WAL; PRAGMA schema_version")
        yield instance


def prepare_home(folder: OutputFolder, say: Callable[[str], None]) -> None:
    """Make Dagster's files on first use, and anew if they are damaged. Needs the lock."""
    home = folder.dagster_home
    if damaged := next((name for name in _SHARED_DATABASES if _is_damaged(home / name)), None):
        aside = home.with_name("dagster-damaged")
        shutil.rmtree(aside, ignore_errors=True)
        os.replace(home, aside)
        say(
            f"Dagster's {damaged} is damaged, so its run history was set aside as {aside} and starts anew. "
            "No logs, snapshots or results were lost."
        )
    if not (home / "dagster.yaml").exists():
        _create(home)


def _create(home: Path) -> None:
    """Under another name, so that a crash leaves no half-made databases."""
    unfinished = home.with_suffix(".new")
    for remains in (home, unfinished):
        shutil.rmtree(remains, ignore_errors=True)
    unfinished.mkdir()
    (unfinished / "dagster.yaml").write_bytes(files(__package__).joinpath("dagster.yaml").read_bytes())
    with dg.DagsterInstance.local_temp(str(unfinished)) as instance:
        instance.get_asset_keys()  # A storage may make its tables only when it is first used.
        instance.get_run_records(limit=1)
    os.replace(unfinished, home)


def _is_damaged(path: Path) -> bool:
    if not path.exists():
        return False
    try:
        with closing(sqlite3.connect(path)) as database:
            return database.execute("PRAGMA quick_check(1)").fetchall() != [("ok",)]
    except sqlite3.DatabaseError as error:
        if isinstance(error, sqlite3.OperationalError):  # A full disk or a lock, which is no damage.
            raise
        return True
