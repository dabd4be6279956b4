"""Session records, as gptme-sessions writes them."""

from typing import Any

from msgspec import Struct, field

from lesson_pipeline.weekly.ingest.values import (
    DECLARED_KEY,
    Number,
    Parsed,
    ParseOptions,
    Score,
    label,
    number,
    row_type,
)
from lesson_pipeline.weekly.tables.stored import RAW_RECORD_GRADES, RAW_RECORD_LESSONS, RAW_RECORDS
from lesson_pipeline.weekly.weeks import DAY

_Row, _LessonRow, _GradeRow = map(row_type, (RAW_RECORDS, RAW_RECORD_LESSONS, RAW_RECORD_GRADES))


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
    trajectory_grade: Score = None
    grades: dict[str, Any] | None = None
    llm_judge_score: Score = None
    judge_status: str | None = None
    category: str | None = None
    recommended_category: str | None = None
    failure_reason: Any = None
    attempt_kind: Any = None
    token_count: Any = None
    trigger: str | None = None
    llm_judge_model: str | None = None
    llm_judge_meta: JudgeMeta | None = None
    lesson_events: list[LessonEvent] | None = None
    duplicate_of: str | None = None
    execution_role: str | None = None
    child_session_ids: list[str] | None = None
    declared: dict[str, Any] | None = field(default=None, name=DECLARED_KEY)


def parse_record(record: Record, row_id: int, parsing: ParseOptions) -> Parsed:
    """The row, its lessons and its grades."""
    ts = parsing.time(record.end_time, "end_time") if record.end_time else parsing.time(record.timestamp, "timestamp")
    journal = None if (record.journal_path or "").endswith(".md") else record.journal_path
    meta = record.llm_judge_meta or JudgeMeta()
    row = _Row(
        session_id=label(record.session_id),
        ts=ts,
        is_placeholder=ts % DAY == DAY / 2 and number(record.duration_seconds, "duration_seconds") == 0,
        cc_session_uuid=label(record.cc_session_uuid),
        session_label=label(record.session_label),
        trajectory_path=label(record.trajectory_path or journal),
        reward=parsing.reward(record.trajectory_grade, "trajectory_grade"),
        reward_low=parsing.reward_scale[0],
        reward_high=parsing.reward_scale[1],
        category=record.category,
        recommended_category=record.recommended_category,
        logged=record,
        trigger=record.trigger,
        judge=" ".join(filter(None, (record.llm_judge_model, meta.backend, meta.judge_version))) or None,
        duplicate_of=label(record.duplicate_of),
        workers=record.child_session_ids if record.execution_role == "controller" else None,
        failure_reason=record.failure_reason,
        attempt_kind=record.attempt_kind,
        token_count=record.token_count,
    )
    lessons = [
        _LessonRow(row_id=row_id, path=path, version=event.version, tokens=event.tokens)
        for event in record.lesson_events or ()
        if (path := label(event.lesson_file))
    ]
    logged = (record.declared or {}) | {key: value for key, value in (record.grades or {}).items() if value is not None}
    if record.judge_status == "no_score":
        logged.pop("alignment", None)
    grades = parsing.grades(logged, row_id, _GradeRow, strict=False)
    has_judge_score = record.llm_judge_score is not None and record.judge_status != "no_score"
    if has_judge_score and all(grade.metric != "alignment" for grade in grades):
        grades += parsing.grades({"alignment": record.llm_judge_score}, row_id, _GradeRow, strict=True)
    return Parsed(row, lessons, grades)
