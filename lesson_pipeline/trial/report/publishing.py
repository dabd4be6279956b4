"""Writing a trial's published files."""

import os
from contextlib import ExitStack
from datetime import UTC, datetime

import duckdb

from lesson_pipeline.core.atomic import replacing
from lesson_pipeline.core.errors import PipelineError
from lesson_pipeline.core.output import DATABASE, MARKDOWN, REPORT, RESULTS, STATUS
from lesson_pipeline.page.json_text import SCHEMA_VERSION, to_json
from lesson_pipeline.page.markdown import to_markdown
from lesson_pipeline.settings.declarations import Settings
from lesson_pipeline.trial.analysis.result import Result
from lesson_pipeline.trial.ledger.entries import Ledger
from lesson_pipeline.trial.report.about import About, Report
from lesson_pipeline.trial.report.database import write_database
from lesson_pipeline.trial.report.document import Document, document_of
from lesson_pipeline.trial.report.html import page_of
from lesson_pipeline.trial.report.summary import summary_of
from lesson_pipeline.trial.subject import Subject

__all__ = ["About", "publish"]

_STALE = ("loo-results.json", "holdout-plan.json", f"{DATABASE}.wal")
"""Advice that only the weekly job renews, and a notebook's log, which DuckDB would replay into the new database."""


def publish(result: Result, subject: Subject, ledger: Ledger, settings: Settings, about: About) -> Document:
    """Write the files into `about.out`, and return the results document. None is replaced until all are written."""
    report = Report(result, subject, about)
    document = document_of(report, ledger, settings)
    texts = {
        STATUS: to_json(_status(document)),
        RESULTS: to_json(document),
        MARKDOWN: to_markdown(summary_of(report, is_simulated=settings.inputs.simulated)),
        REPORT: page_of(report, document["run"], shows_text=settings.report.lesson_text),
    }
    try:
        with ExitStack() as drafts:  # They are swapped in from the last to the first, so the status comes last.
            for name, text in texts.items():
                drafts.enter_context(replacing(about.out / name)).write_bytes(text.encode())
            database = drafts.enter_context(replacing(about.out / DATABASE))
            write_database(database, report, ledger, document, texts[RESULTS])
            for name in _STALE:
                (about.out / name).unlink(missing_ok=True)
    except (OSError, duckdb.Error) as error:
        raise PipelineError(
            f"Cannot publish the results in {about.out}: {error}. The runs are kept. Mend that, and run again."
        ) from error
    return document


def _status(document: Document) -> Document:
    run, now = document["run"], datetime.now(UTC).isoformat(timespec="seconds")
    return {
        "outcome": "success",
        "cause": None,
        "schema_version": SCHEMA_VERSION,
        "run_id": run["run_id"],
        "pid": os.getpid(),
        "started_at": run["started_at"],
        "last_success": {"run_id": run["run_id"], "finished_at": now},
        "finished_at": now,
        "step_seconds": {},
        "week": document["week"],
        "failed_checks": [check["name"] for check in document["checks"] if not check["passed"]],
    }
