"""Which of the published verdicts `apply` acts on."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

from lesson_pipeline.errors import PipelineError, UsageError
from lesson_pipeline.report.published import find_lesson, open_published

Action = Literal["archive", "promote", "drop_keyword"]
_LATER_WEEKS = "FROM weekly_kpi SEMI JOIN sessions USING (week) WHERE is_complete AND week > ?::DATE"
_ROWS = """
    SELECT lesson, file, checksum, verdict, is_to_do, keyword_to_drop
    FROM lessons
    LEFT JOIN (FROM lesson_verdicts WHERE week = $1::DATE) USING (lesson)
    LEFT JOIN (FROM lesson_diagnostics WHERE week = $1::DATE) USING (lesson)
    ORDER BY lesson"""


class Step(NamedTuple):
    """One thing to do to one lesson."""

    action: Action
    lesson: str
    file: str | None
    checksum: str | None
    """Of the file's text, as the run read it."""
    keyword: str | None


class Advice(NamedTuple):
    """The steps, the ids of all lessons, and where the run's policy manifest and source were."""

    steps: list[Step]
    lessons: list[str]
    manifest: str
    source: Path


def read_advice(out: Path, spellings: Sequence[str], say: Callable[[str], None]) -> Advice:
    """The steps for the lessons named; if none is, for every to-do of the week that needs no judgement."""
    with open_published(out, say) as (connection, results):
        if "prune_candidates" not in results:
            raise PipelineError(f"{out} was published by an earlier release. Run `lesson-pipeline run SOURCE` first.")
        named = dict.fromkeys(find_lesson(connection, spelling) for spelling in spellings)
        is_outdated = bool(connection.execute(_LATER_WEEKS, [results["week"]]).fetchall())
        pruned = connection.execute("SELECT lesson FROM prune_candidates WHERE week = ?::DATE", [results["week"]])
        candidates = {lesson for (lesson,) in pruned.fetchall()}
        found = connection.execute(_ROWS, [results["week"]])
        names = [column[0] for column in found.description]
        rows = {row[0]: dict(zip(names, row, strict=True)) for row in found.fetchall()}
    if is_outdated:
        raise PipelineError(
            f"The results in {out} are of the week of {results['week']}, and later weeks may have changed the advice. "
            "Nothing was changed. Run `lesson-pipeline run SOURCE` without --week first."
        )
    if not results["is_healthy"]:
        raise PipelineError(
            "The experiment is unhealthy, so its advice cannot be trusted. Nothing was changed. "
            f"Mend what the failed checks in {out / 'report.html'} name, and run again."
        )
    if named:
        actions = {lesson: _asked_for(rows[lesson], is_candidate=lesson in candidates) for lesson in named}
    else:
        actions = {lesson: action for lesson, row in rows.items() if row["is_to_do"] and (action := _advised(row))}
    steps = [
        Step(action, lesson, *(rows[lesson][name] for name in ("file", "checksum", "keyword_to_drop")))
        for lesson, action in actions.items()
    ]
    return Advice(steps, list(rows), results["settings"]["inputs"]["policy_manifest"], Path(results["run"]["source"]))


def _advised(row: dict[str, Any]) -> Action | None:
    if row["verdict"] == "narrow_trigger" and row["keyword_to_drop"]:
        return "drop_keyword"
    actions: dict[str, Action] = {"archive": "archive", "promote": "promote"}
    return actions.get(row["verdict"])


def _asked_for(row: dict[str, Any], *, is_candidate: bool) -> Action:
    if action := _advised(row):
        return action
    if is_candidate or row["verdict"] in ("review", "negligible"):
        return "archive"
    raise UsageError(
        f"There is nothing to apply to {row['lesson']}: its verdict is `{row['verdict'] or 'wait'}`, and it is not on "
        "the prune list. Nothing was changed. `lesson-pipeline explain` gives its next step."
    )
