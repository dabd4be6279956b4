"""Writing an attempt's outcome into the ledger."""

from pathlib import Path
from typing import Any

from lesson_pipeline.trial.ledger.entries import Draw
from lesson_pipeline.trial.ledger.record import Note, Record
from lesson_pipeline.trial.ledger.rows import RunRow, keys_of_draw
from lesson_pipeline.trial.running.attempt import AGENT_OUTPUT
from lesson_pipeline.trial.running.orders import Outcome, Project


def record_loss(record: Record, draw: Draw, outcome: Outcome) -> None:
    assert outcome.loss
    known = _known(record, draw, outcome)
    record.add_loss(Note(run=draw.number, kind=outcome.loss, started=outcome.started, **known))


def record_score(record: Record, draw: Draw, project: Project, outcome: Outcome, output: Path) -> RunRow:
    """`output` is the folder with what the run printed."""
    assert outcome.reward is not None
    row = RunRow(
        **keys_of_draw(draw, record.coins),
        **_known(record, draw, outcome),
        timestamp=outcome.started,
        reward=outcome.reward,
        reward_scale=project.scale,
        seconds=round(outcome.seconds, 3),
        harness=project.options.agent,
        transcript_path=str((output / AGENT_OUTPUT).relative_to(record.folder.path)),
        footprint=outcome.footprint,
        put_back=outcome.put_back,
    )
    record.add_run(row)
    return row


def _known(record: Record, draw: Draw, outcome: Outcome) -> dict[str, Any]:
    """What is kept of an attempt, with a score or without."""
    version = next(task.version for task in record.subject.tasks if task.id == draw.task)
    return {"task_version": version} | {key: getattr(outcome, key) for key in ("cause", "grades", "model", "host")}
