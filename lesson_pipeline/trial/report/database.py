"""A trial's `lessons.duckdb`."""

from collections.abc import Iterable, Mapping
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from lesson_pipeline.core.connection import PUBLISHED_FORMAT, connect
from lesson_pipeline.core.metrics import REWARD
from lesson_pipeline.core.paths import hide_home
from lesson_pipeline.page.json_text import without_homes
from lesson_pipeline.trial.ledger.entries import RATE, Ledger
from lesson_pipeline.trial.report.about import Report
from lesson_pipeline.trial.report.columns import TABLES
from lesson_pipeline.trial.report.document import Document, ended_at, session_id, transcript, week_of

Rows = Iterable[Mapping[str, object]]


def write_database(path: Path, report: Report, ledger: Ledger, document: Document, text: str) -> None:
    """`text` is the document as JSON. The tables go through files, since binding rows one by one is far slower."""
    rows, encoder = _result_rows(report, document) | _run_rows(report, ledger), msgspec.json.Encoder()
    with TemporaryDirectory() as scratch, closing(connect(path, storage_version=PUBLISHED_FORMAT)) as connection:
        connection.begin()
        for name, columns in TABLES.items():
            (lines := Path(scratch, name)).write_bytes(encoder.encode_lines(rows[name]))
            connection.read_json(str(lines), columns=columns, format="newline_delimited").create(name)
        connection.execute("CREATE TABLE results AS SELECT ?::VARCHAR AS document", [text])
        connection.commit()
        connection.execute("CHECKPOINT")  # Closing does that too, but would keep quiet about a full disk.


def _result_rows(report: Report, document: Document) -> dict[str, Rows]:
    week, lessons = document["week"], document["lessons"]
    texts = [{**msgspec.structs.asdict(each.lesson), "spellings": []} for each in report.result.lessons]
    tasks = [
        {"task": each.task.id, "prompt": each.task.prompt, "n_runs": each.n_runs, "mean": each.mean}
        for each in report.result.tasks
    ]
    return {
        "holdout_causal": (
            {"week": week, "metric": metric, "lesson": lesson["lesson"], **estimates["causal"]}
            for lesson in lessons
            for metric, estimates in lesson["estimates"].items()
        ),
        "holdout_by_task": (
            {"week": week, "lesson": lesson["lesson"], **row} for lesson in lessons for row in lesson["by_task"]
        ),
        "lesson_verdicts": (
            {column: lesson.get(column, week) for column in TABLES["lesson_verdicts"]} for lesson in lessons
        ),
        "lessons": without_homes([{column: text[column] for column in TABLES["lessons"]} for text in texts]),
        "tasks": without_homes(tasks),
    }


def _run_rows(report: Report, ledger: Ledger) -> dict[str, Rows]:
    runs = [(run, session_id(run), week_of(run)) for run in ledger.runs]
    return {
        "sessions": (
            {
                "session_key": key,
                "session_id": key,
                "week": week,
                "ended_at": ended_at(run),
                "model": run.model and hide_home(run.model),
                "task": hide_home(run.draw.task),
                "reward": run.scores.get(REWARD),
                "transcript": hide_home(transcript(run, report.about) or "") or None,
                "run": run.draw.number,
                "stage": run.draw.stage,
            }
            for run, key, week in runs
        ),
        "assignments": (
            {
                "session_key": key,
                "week": week,
                "lesson": lesson,
                "arm": "kept" if is_kept else "withheld",
                "epsilon": run.rates.get(lesson, RATE) if run.rates else RATE,
                "delivered": is_kept,
                # The runs of a slim's proof have whole set-ups, and not a coin for each lesson.
                "left_out": None if run.draw.stage == "screen" or report.result.comparison else "not_randomized",
                "version": run.versions.get(lesson),
            }
            for run, key, week in runs
            for lesson, is_kept in run.draw.coins.items()
        ),
        "grades": (
            {"session_key": key, "metric": metric, "value": value}
            for run, key, _ in runs
            for metric, value in run.scores.items()
        ),
    }
