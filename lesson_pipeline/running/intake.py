"""A run's first step: take in the logs, and say what is missing from them."""

from collections.abc import Iterator

import polars as pl

from lesson_pipeline.ingest.discovery import places
from lesson_pipeline.running.run import Run
from lesson_pipeline.store.ingestion import Ingested
from lesson_pipeline.store.raw_logs import count_files, read_quarantine
from lesson_pipeline.tables.declaration import Table
from lesson_pipeline.tables.linked import NOTES, QUARANTINE
from lesson_pipeline.wording import counted


def take_in(run: Run) -> dict[Table, pl.DataFrame]:
    """Update the raw tables, drop every derived one, and return `quarantine` and `notes`."""
    ingested = run.ingest()
    files = count_files(run.store)
    notes = [*_about_changes(files, ingested), *_about_absences(run, set(files["log"])), *run.catalog.problems]
    return {
        QUARANTINE: read_quarantine(run.store, transcripts=run.settings.inputs.transcripts),
        NOTES: NOTES.from_tuples([(note,) for note in notes]),
    }


def _about_changes(files: pl.DataFrame, ingested: Ingested) -> Iterator[str]:
    if missing := int(files["missing"].sum()):
        yield (
            f"{counted(missing, 'log file')} gone or pruned since being read, such as "
            f"{files['example'].drop_nulls()[0]}. The stored rows still count; --forget-missing drops them."
        )
    if ingested.files_forgotten:
        yield f"Dropped the rows of {counted(ingested.files_forgotten, 'log file')} that had gone, as asked."
    if ingested.sessions_removed:
        yield f"A rewrite took the rows of {counted(ingested.sessions_removed, 'session')} out; those no longer count."


def _about_absences(run: Run, logs: set[str]) -> Iterator[str]:
    if not run.request.source.is_dir():
        return
    inputs = run.settings.inputs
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
    if (
        not logs.isdisjoint({"dropout", "injections"})
        and not has_outcomes
        and not run.settings.linking.instrumented_since
    ):
        yield (
            'A hook that logs nothing when nothing matches makes "without the lesson" mean "with some other lesson". '
            "The setting linking.instrumented_since counts the other records too."
        )
    if logs == {"records"} and not inputs.transcripts:
        yield "Only session records were found. --transcripts reads lessons from their gptme transcripts."
    if inputs.transcripts and "transcripts" not in logs:
        yield "No record's trajectory_path leads to a gptme conversation.jsonl."
    if run.catalog.absent_folders:
        yield f"No lesson folder at {', '.join(run.catalog.absent_folders)}, so no status or keywords from it."
