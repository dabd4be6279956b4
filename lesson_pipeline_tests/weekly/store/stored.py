"""Ingestion by itself, for tests of what is stored. It takes a fraction of a run's time."""

import time
from contextlib import closing
from dataclasses import dataclass

import polars as pl

from lesson_pipeline.settings.loading import load_settings
from lesson_pipeline.weekly.store.folder import OutputFolder
from lesson_pipeline.weekly.store.ingestion import Ingested, Ingestion, IngestOptions
from lesson_pipeline.weekly.store.migrations import open_store
from lesson_pipeline.weekly.store.pending_notes import clear_notes, read_notes
from lesson_pipeline.weekly.store.raw_logs import RawLogs, read_quarantine, read_raw_logs
from lesson_pipeline_tests.agent import iso, outcome


@dataclass
class Stored:
    raw: RawLogs
    quarantine: pl.DataFrame
    notes: list[str]
    ingested: Ingested

    @property
    def ids(self):
        """The session id of each distinct outcome row."""
        return sorted(self.raw.outcomes.unique("digest")["session_id"])

    @property
    def rewards(self):
        """Those of the outcome rows, in time order."""
        return self.raw.outcomes.sort("ts", "row_id")["reward"].to_list()

    @property
    def grades(self):
        return sorted(pl.concat([self.raw.outcome_grades, self.raw.record_grades]).select("metric", "value").rows())

    @property
    def said(self):
        return "\n".join(self.notes)


def ingest(agent, source=None, now=None, **flags):
    folder, source = OutputFolder(agent.out), source or agent.path
    folder.internal.mkdir(parents=True, exist_ok=True)
    settings = load_settings(source, None)
    with closing(open_store(folder.store)) as store:
        ingested = Ingestion(store, source, settings, now or time.time(), IngestOptions(**flags)).finish()
        notes = read_notes(store)
        clear_notes(store)
        return Stored(read_raw_logs(store, settings), read_quarantine(store, transcripts=False), notes, ingested)


def rows(n, start=0, **keys):
    """Graded sessions `s0`, `s1` and so on, an hour apart."""
    keys = {"reward": 0.5, "lessons": ["x"]} | keys
    return [outcome(f"s{index}", iso(hours=index), **keys) for index in range(start, start + n)]


def ids(*numbers):
    return sorted(f"s{number}" for number in numbers)
