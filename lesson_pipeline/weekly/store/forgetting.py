"""Deleting stored rows on request: always after a backup."""

import ast
import fnmatch
import re
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from pathlib import Path

import polars as pl

from lesson_pipeline.core.errors import UsageError
from lesson_pipeline.core.wording import counted
from lesson_pipeline.settings.declarations import Schedule
from lesson_pipeline.weekly.ingest.gptme_transcripts import CONVERSATION
from lesson_pipeline.weekly.store.backups import back_up, how_to_undo
from lesson_pipeline.weekly.store.database import Database
from lesson_pipeline.weekly.store.derived import TableFiles
from lesson_pipeline.weekly.store.folder import OutputFolder
from lesson_pipeline.weekly.store.migrations import get_meta, open_store
from lesson_pipeline.weekly.store.retention import LOG_ROWS, delete_rows, drop_empty_files
from lesson_pipeline.weekly.store.spans import forget_command, spans
from lesson_pipeline.weekly.tables.stored import FORGOTTEN_ROWS, ROW_TABLES
from lesson_pipeline.weekly.weeks import DAY

_ROWS = f"{LOG_ROWS} UNION ALL SELECT row_id, file_id, digest, session_id, ts FROM raw_quarantine"


@dataclass(frozen=True)
class Choice:
    """Which rows to forget: those that meet every condition given. Neither date is itself included."""

    files: Sequence[str] = ()
    sessions: Sequence[str] = ()
    before: date | None = None
    after: date | None = None
    batch: int | None = None
    """Only the rows that one run kept. Its note gives the number."""
    missing: bool = False
    """Only the rows that are no longer in any log."""


def forget_rows(folder: OutputFolder, choice: Choice, say: Callable[[str], None], *, write: bool) -> list[str]:
    """Lines that show what goes from a folder's store. Only with `write` does it go."""
    if not folder.internal.is_dir():
        raise UsageError(f"{folder.path} holds no history. Give the output folder of your runs with --out.")
    with folder.locked(Schedule().lock_wait_seconds, say), closing(open_store(folder.store)) as store:
        if choice == Choice():
            if write:
                raise UsageError(
                    "Choose what to forget with --file, --before, --after, --session, --batch or --missing."
                )
            return _list_kept(store)
        rows = choose(store, choice)
        if rows.is_empty():
            raise UsageError(
                f"No stored row matches, so nothing was changed. {forget_command(store)} lists "
                "the rows that are no longer in any log; the table `sessions` has the ids and dates of all."
            )
        lines = ["Forgot:" if write else "This would forget:", *_described(store, rows)]
        if not write:
            return [*lines, "Nothing was changed. Add --write to forget them; the store is backed up first."]
        TableFiles(folder.tables).outdate()
        with store.transaction():
            undo = delete(store, rows)
        return [*lines, undo, "The results change at the next run. Reports that were issued stay as they are."]


def choose(store: Database, choice: Choice) -> pl.DataFrame:
    """The chosen rows, each with `is_missing`."""
    files = store.frame("SELECT file_id, file, is_missing, batch FROM raw_files")
    conditions = [pl.col("is_missing")] if choice.missing else []
    if choice.files:
        conditions.append(pl.col("file").is_in(_named_files(store, files["file"].unique().to_list(), choice.files)))
    if choice.sessions:
        conditions.append(pl.col("row_id").is_in(_rows_of_sessions(store, choice.sessions).implode()))
    if choice.before:
        conditions.append(pl.col("ts") < _midnight(choice.before))
    if choice.after:
        conditions.append(pl.col("ts") >= _midnight(choice.after) + DAY)
    if choice.batch is not None:
        conditions.append(pl.col("batch") == choice.batch)
    rows = store.frame(f"SELECT row_id, file_id, digest, ts FROM ({_ROWS})").join(files, on="file_id")
    return rows.filter(conditions)


def delete(store: Database, rows: pl.DataFrame) -> str:
    """Back the store up, delete the chosen rows, and return how to undo that."""
    backup = back_up(store.path, "forget")
    for table in ROW_TABLES:
        delete_rows(store, table, rows)
    drop_empty_files(store)
    # Logs are never written to, so a row that is still in one must be skipped whenever that is read again.
    with store.viewing("in_logs", rows.remove("is_missing")):
        store.execute(
            f"INSERT INTO {FORGOTTEN_ROWS.name} SELECT digest FROM in_logs EXCEPT SELECT digest FROM ({_ROWS})"
        )
    return how_to_undo(store.path, backup)


def _described(store: Database, rows: pl.DataFrame) -> list[str]:
    lines = []
    for is_missing, state in ((True, "no longer in the logs"), (False, "in the logs at the last run, to be skipped")):
        with store.viewing("chosen", rows.filter(is_missing=is_missing)):
            lines += [f"  {span}, {state}" for span in spans(store, "FROM chosen")]
    with store.viewing("chosen", rows):
        n_ids = store.value(f"SELECT count(DISTINCT session_id) FROM ({_ROWS}) SEMI JOIN chosen USING (row_id)")
    return [*lines, f"They have {counted(n_ids, 'session id')} between them."]


def _list_kept(store: Database) -> list[str]:
    lines = []
    for (batch,), rows in choose(store, Choice(missing=True)).sort("batch").group_by("batch", maintain_order=True):
        with store.viewing("chosen", rows):
            lines += [f"  batch {batch}: {span}" for span in spans(store, "FROM chosen")]
    found = (
        ["These rows are no longer in any log, and still count:", *lines]
        if lines
        else ["Every stored row is in a log."]
    )
    return [*found, "Choose what to forget with --file, --before, --after, --session, --batch or --missing."]


def _named_files(store: Database, known: list[str], wanted: Sequence[str]) -> list[str]:
    """A file may be given as notes name it or by its path, and so may its folder or a pattern."""
    source = Path(ast.literal_eval(get_meta(store, "source") or "'.'"))
    root = source.parent if source.is_file() or source.name in known else source
    names = {Path(name).as_posix() for name in wanted}
    paths = {Path(name).expanduser().resolve() for name in wanted}
    names |= {
        (path.relative_to(root) if path.is_relative_to(root) else path).as_posix()
        for path in paths
        if path != Path.cwd()
    }
    patterns = re.compile("|".join(f"{re.escape(name)}(/|$)|{fnmatch.translate(name)}" for name in names))
    return [file for file in known if "." in names or patterns.match(file)]


def _rows_of_sessions(store: Database, wanted: Sequence[str]) -> pl.Series:
    """A session's logs may each know it by another of its record's ids. One that other records share is not its own."""
    folder = pl.col("trajectory_path").str.replace(CONVERSATION, "")
    stem = folder.str.replace(r"\.jsonl?(\.gz)?$", "").str.replace(r"^.*[/\\]", "")
    records = store.frame("SELECT row_id, session_id, cc_session_uuid, session_label, trajectory_path FROM raw_records")
    aliases = records.select(
        "row_id", id=pl.concat_list("session_id", "cc_session_uuid", "session_label", folder, stem)
    )
    aliases = aliases.explode("id").drop_nulls().with_columns(is_its=pl.col("id").is_in(wanted).any().over("row_id"))
    own = aliases.filter(pl.col("is_its").all().over("id") & (pl.col("id") != "unknown"))["id"]
    with store.viewing("ids", pl.DataFrame({"id": [*wanted, *own]})):
        rows = store.frame(f"SELECT row_id FROM ({_ROWS}) WHERE session_id IN (FROM ids)")
    return pl.concat([rows["row_id"], aliases.filter("is_its")["row_id"]])


def _midnight(day: date) -> float:
    return datetime.combine(day, time(), UTC).timestamp()
