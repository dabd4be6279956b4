"""The `notes` table: what changed in the logs, and what is missing from them."""

import json
import posixpath
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from lesson_pipeline.core.metrics import REWARD
from lesson_pipeline.core.wording import first_few
from lesson_pipeline.settings.declarations import Settings
from lesson_pipeline.settings.lesson_catalog import Catalog
from lesson_pipeline.weekly.ingest.discovery import places
from lesson_pipeline.weekly.store.database import Database
from lesson_pipeline.weekly.store.migrations import get_meta
from lesson_pipeline.weekly.store.pending_notes import read_notes
from lesson_pipeline.weekly.store.scales import about_cut_short
from lesson_pipeline.weekly.tables.linked import NOTES


def write_notes(store: Database, source: Path, settings: Settings, catalog: Catalog) -> pl.DataFrame:
    """The notes after an ingestion."""
    logs = {log for (log,) in store.rows("SELECT DISTINCT log FROM raw_files")}
    grades = store.rows("SELECT metric FROM raw_outcome_grades UNION SELECT metric FROM raw_record_grades")
    logged = {REWARD, *(metric for (metric,) in grades)}
    absences = (*_about_empty_metrics(settings, logged), *_about_absences(source, settings, catalog, logs))
    remarks = (*read_notes(store), *about_cut_short(store, settings), *absences, *catalog.problems)
    unread = [
        (f"{file} has `{metric}`, which is not read until it is declared.", f'[metrics.{metric}]\nkind = "amount"')
        for metric, file in json.loads(get_meta(store, "unread_keys") or "{}").items()
        if metric not in logged
    ]
    return NOTES.from_tuples([*((note, None) for note in remarks), *unread])


def coin_logs(store: Database) -> list[str]:
    """The files that say which lessons were withheld; for several in one folder, that folder."""
    rows = store.rows("SELECT log, file FROM raw_files WHERE log IN ('dropout', 'outcomes') AND NOT is_missing")
    files = [file for log, file in rows if log == "dropout"] or [file for _, file in rows]
    return sorted({f"{posixpath.dirname(file) or '.'}/" for file in files}) if files[1:] else files


def _about_empty_metrics(settings: Settings, logged: set[str]) -> Iterator[str]:
    if empty := sorted(settings.metrics.keys() - logged):
        yield (
            f"Declared under [metrics], but no row has a value: {first_few(empty)}. A metric is read from the key or "
            "column of its name, or from the one that [inputs.columns] gives for it."
        )


def _about_absences(source: Path, settings: Settings, catalog: Catalog, logs: set[str]) -> Iterator[str]:
    if not source.is_dir():
        return
    inputs = settings.inputs
    looked = places(inputs)
    has_outcomes = not logs.isdisjoint({"outcomes", "pair_log"})
    if "records" not in logs and "outcomes" not in logs:
        cost = "rewards come from the pair log alone" if has_outcomes else "nothing has a reward"
        yield (
            f"No session records at {looked['records']}, so {cost}. gptme-sessions may keep them in "
            "$GPTME_SESSIONS_DIR or ~/.local/share/gptme-sessions/; the setting inputs.records_dir points there."
        )
    if "dropout" not in logs and not has_outcomes:
        yield f"No dropout log at {looked['dropout']}, so there are no causal estimates."
    if "dropout" in logs and "injections" not in logs:
        yield f"No injection log at {looked['injections']}, so nothing shows which keywords fire."
    if not logs.isdisjoint({"dropout", "injections"}) and not has_outcomes and not settings.linking.instrumented_since:
        yield (
            'A hook that logs nothing when nothing matches makes "without the lesson" mean "with some other lesson". '
            "The setting linking.instrumented_since counts the other records too."
        )
    if logs == {"records"} and not inputs.transcripts:
        yield "Only session records were found. --transcripts reads lessons from their gptme transcripts."
    if inputs.transcripts and "transcripts" not in logs:
        yield "No record's trajectory_path leads to a gptme conversation.jsonl."
    if catalog.absent_folders:
        yield f"No lesson folder at {', '.join(catalog.absent_folders)}, so no status or keywords from it."
