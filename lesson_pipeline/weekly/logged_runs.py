"""Logs with `inputs.design = "trial"`, read and joined as the weekly job does, for the trial's analysis."""

from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import polars as pl

from lesson_pipeline.core.output import WEEKLY_STORE
from lesson_pipeline.settings.declarations import Settings
from lesson_pipeline.settings.lesson_catalog import read_catalog
from lesson_pipeline.weekly import weeks
from lesson_pipeline.weekly.analysis.checks import data
from lesson_pipeline.weekly.analysis.checks.check import Evidence
from lesson_pipeline.weekly.ingest.discovery import require_source
from lesson_pipeline.weekly.linking.lessons import identify_lessons
from lesson_pipeline.weekly.linking.link import link
from lesson_pipeline.weekly.store.ingestion import Ingestion, IngestOptions
from lesson_pipeline.weekly.store.lesson_history import look_at_lessons, read_logged_lessons
from lesson_pipeline.weekly.store.migrations import open_store
from lesson_pipeline.weekly.store.notes import write_notes
from lesson_pipeline.weekly.store.raw_logs import read_quarantine, read_raw_logs
from lesson_pipeline.weekly.store.scales import read_grades
from lesson_pipeline.weekly.tables import linked
from lesson_pipeline.weekly.tables.declaration import with_plain_text


class LoggedRuns(NamedTuple):
    """The weekly tables of these names, with labels as plain text; and what a reader should know about the logs."""

    sessions: pl.DataFrame
    grades: pl.DataFrame
    assignments: pl.DataFrame
    """The coin flips. Only those whose `left_out` is null count."""
    lessons: pl.DataFrame
    quarantine: pl.DataFrame
    notes: list[str]


def read_logged_runs(source: Path, settings: Settings) -> LoggedRuns:
    """Read a workspace or one file from its start, and store nothing. Refuses what the weekly job refuses."""
    require_source(source)
    now, catalog, transcripts = weeks.clock(), read_catalog(source, settings.inputs), settings.inputs.transcripts
    with TemporaryDirectory() as folder:
        path = Path(folder, WEEKLY_STORE)
        path.parent.mkdir()
        with closing(open_store(path)) as store:
            Ingestion(store, source, settings, now.timestamp(), IngestOptions()).finish()
            seen = look_at_lessons(store, catalog, settings.lessons, now)
            tables = identify_lessons(read_logged_lessons(store, transcripts=transcripts), seen, catalog, settings)
            tables |= link(
                read_raw_logs(store, settings), tables[linked.LESSONS], tables[linked.LESSON_VERSIONS], settings
            )
            tables[linked.LEFT_OUT_GRADES] = read_grades(store, settings)[1]
            quarantine = read_quarantine(store, transcripts=transcripts)
            notes = write_notes(store, source, settings, catalog)["note"].to_list()
    evidence = Evidence(tables.__getitem__, settings, now, week=None, out="")
    findings = (check.evaluate(evidence) for check in (data.grades_on_scale, data.harm_orientation, data.lesson_files))
    notes += [finding.detail for finding in findings if not finding.passed]
    notes += [
        f"Sessions left out as `{problem}`: {n:,}."
        for problem, n in tables[linked.SESSION_PROBLEMS]
        .filter("is_left_out")
        .group_by("problem")
        .len()
        .sort("problem")
        .rows()
    ]
    sessions, grades, assignments, lessons = (
        with_plain_text(tables[table]) for table in (linked.SESSIONS, linked.GRADES, linked.ASSIGNMENTS, linked.LESSONS)
    )
    # Logs may have their own name for today's text, such as `v2`. The last of a lesson's versions is today's.
    todays = with_plain_text(tables[linked.LESSON_VERSIONS]).group_by("lesson").agg(todays=pl.last("version"))
    lessons = lessons.join(todays, on="lesson", maintain_order="left").with_columns(pl.coalesce("version", "todays"))
    assignments = assignments.join(
        lessons.select("lesson", "todays", own="version"), on="lesson", maintain_order="left"
    )
    version = pl.when(pl.col("version") == pl.col("todays")).then("own").otherwise("version")
    return LoggedRuns(sessions, grades, assignments.with_columns(version=version), lessons, quarantine, notes)
