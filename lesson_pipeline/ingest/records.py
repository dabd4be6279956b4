"""Session records, as gptme-sessions writes them."""

from contextlib import suppress
from typing import Any

from msgspec import Struct

from lesson_pipeline.ingest.values import BadRowError, Bounds, Number, Parsed, count, label, number, optional_name
from lesson_pipeline.weeks import DAY

KNOWN_GRADES = ("productivity", "alignment", "harm")


class JudgeMeta(Struct, gc=False):
    """What identifies a judge besides its model."""

    backend: str | None = None
    judge_version: str | None = None


class LessonEvent(Struct, gc=False):
    """A lesson that was injected."""

    lesson_file: str | None = None
    version: Any = None
    tokens: Any = None


class Record(Struct, gc=False):
    """One session as the recorder saw it."""

    session_id: str | None = None
    cc_session_uuid: str | None = None
    session_label: str | None = None
    trajectory_path: str | None = None
    journal_path: str | None = None
    end_time: Number = None
    timestamp: Number = None
    duration_seconds: Number = None
    trajectory_grade: Number = None
    grades: dict[str, Any] | None = None
    llm_judge_score: Number = None
    judge_status: str | None = None
    category: str | None = None
    recommended_category: str | None = None
    model: str | None = None
    harness: str | None = None
    agent: Any = None
    failure_reason: Any = None
    token_count: Any = None
    trigger: str | None = None
    llm_judge_model: str | None = None
    llm_judge_meta: JudgeMeta | None = None
    lesson_events: list[LessonEvent] | None = None
    duplicate_of: str | None = None
    execution_role: str | None = None
    child_session_ids: list[str] | None = None


def parse_record(row: Record, row_id: int, bounds: Bounds) -> Parsed:
    """The row, its lessons and its grades."""
    ts = bounds.time(row.end_time, "end_time") if row.end_time else bounds.time(row.timestamp, "timestamp")
    journal = None if (row.journal_path or "").endswith(".md") else row.journal_path
    meta = row.llm_judge_meta or JudgeMeta()
    own = (
        optional_name(row.session_id),
        ts,
        ts % DAY == DAY / 2 and number(row.duration_seconds, "duration_seconds") == 0,
        optional_name(row.cc_session_uuid),
        optional_name(row.session_label),
        optional_name(row.trajectory_path or journal),
        bounds.reward(row.trajectory_grade, "trajectory_grade"),
        *bounds.reward_scale,
        optional_name(row.category),
        optional_name(row.recommended_category),
        optional_name(row.model),
        optional_name(row.harness),
        label(row.agent),
        optional_name(row.trigger),
        " ".join(filter(None, (row.llm_judge_model, meta.backend, meta.judge_version))) or None,
        optional_name(row.duplicate_of),
        row.child_session_ids if row.execution_role == "controller" else None,
        label(row.failure_reason),
        count(row.token_count),
    )
    lessons = [
        (row_id, path, label(event.version), count(event.tokens))
        for event in row.lesson_events or ()
        if (path := optional_name(event.lesson_file))
    ]
    return own, lessons, [(row_id, metric, *grade) for metric, grade in _grades(row, bounds).items() if grade]


def _grades(row: Record, bounds: Bounds) -> dict[str, tuple[float, float | None, float | None] | None]:
    grades = {}
    for metric, value in (row.grades or {}).items():
        text = None if value is None else str(value)
        if metric in KNOWN_GRADES:
            grades[metric] = bounds.grade(text, metric, f"grades.{metric}")
        else:
            with suppress(BadRowError):  # Other keys are grades if they look like one, and else unknown keys.
                grades[metric] = bounds.grade(text, metric, metric)
    if row.judge_status == "no_score":
        grades["alignment"] = None
    elif grades.get("alignment") is None:
        grades["alignment"] = bounds.grade(row.llm_judge_score, "alignment", "llm_judge_score")
    return grades
