"""The published results as steps for `apply`, if they are fit to act on."""

from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from lesson_pipeline.core.errors import PipelineError
from lesson_pipeline.page.database import find_lesson
from lesson_pipeline.weekly.applying.choice import Action, choose_actions
from lesson_pipeline.weekly.report.document import Results
from lesson_pipeline.weekly.report.published import open_published

_LATER_WEEKS = "FROM weekly_kpi SEMI JOIN sessions USING (week) WHERE is_complete AND week > ?::DATE"


class LessonStep(NamedTuple):
    """One thing to do to one lesson."""

    action: Action
    lesson: str
    file: str | None
    checksum: str | None
    """Of the file's text, as the run read it."""
    keyword: str | None


class Advice(NamedTuple):
    """The steps, the ids of all lessons, and where the run's policy manifest and source were."""

    steps: list[LessonStep]
    lessons: list[str]
    manifest: str
    source: Path
    remarks: Sequence[str] = ()
    """What the user should know besides."""


def read_advice(out: Path, spellings: Sequence[str], say: Callable[[str], None], *, prune: bool = False) -> Advice:
    """The steps that `choose_actions` gives for the latest results."""
    with open_published(out, say) as (connection, results):
        named = dict.fromkeys(find_lesson(connection, spelling) for spelling in spellings)
        is_outdated = bool(connection.execute(_LATER_WEEKS, [results["week"]]).fetchall())
        rows = connection.execute("SELECT lesson, file, checksum FROM lessons ORDER BY lesson").fetchall()
    places = {lesson: place for lesson, *place in rows}
    if is_outdated:
        raise PipelineError(
            f"The results in {out} are of the week of {results['week']}, and later weeks may have changed the advice. "
            "Nothing was changed. Run `lesson-pipeline run SOURCE` without --week first."
        )
    if not results["is_healthy"]:
        raise PipelineError(
            "The experiment is unhealthy, so its advice cannot be trusted. Nothing was changed. "
            f"Fix what the failed checks in {out / 'report.html'} name, and run again."
        )
    verdicts = results["lessons"]
    actions = choose_actions(verdicts, results["lesson_changes"], results["prune_candidates"], named, prune=prune)
    keywords = {row["lesson"]: row["keyword_to_drop"] for row in verdicts}
    steps = []
    for lesson, action in actions.items() if named else sorted(actions.items()):
        file, checksum = places[lesson]
        steps.append(LessonStep(action, lesson, file, checksum, keywords.get(lesson)))
    manifest, source = results["settings"]["inputs"]["policy_manifest"], Path(results["run"]["source"])
    return Advice(
        steps, list(places), manifest, source, _remarks(results, actions, actions if named or prune else places)
    )


def _remarks(results: Results, actions: dict[str, Action], asked_about: Collection[str]) -> list[str]:
    helpful = [row["lesson"] for row in results["lessons"] if row["finding"] == "helps"]
    changes: Sequence[Mapping[str, Any]] = results["lesson_changes"]
    by_hand = [row for row in changes if row.get("is_to_do") and row["action"] != "unarchive"]
    return [
        *(f"Warning: {lesson} is shown to help." for lesson in helpful if actions.get(lesson) == "archive"),
        *(f"To do by hand, for {row['lesson']}: {row['next_step']}" for row in by_hand if row["lesson"] in asked_about),
    ]
