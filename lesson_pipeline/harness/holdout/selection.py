"""Internal. The holdout for an agent that matches lessons by itself."""

import os
from collections.abc import Container, Iterable, Mapping

from lesson_pipeline.harness.holdout.delivery import Context, decide
from lesson_pipeline.harness.matching.index_cache import load_index
from lesson_pipeline.harness.matching.matcher import Match
from lesson_pipeline.harness.places import DEFAULT_PLAN, existing_folder, trial_copy
from lesson_pipeline.harness.session_log import Session


def select_lessons(
    workspace: str | os.PathLike[str],
    session_id: str,
    lessons: Iterable[str] | Mapping[str, Iterable[str]],
    *,
    category: str | None = None,
    model: str | None = None,
    harness: str | None = None,
    plan: str | os.PathLike[str] | bool | None = None,
) -> list[str]:
    """Return those of the matched `lessons` to inject, in the order given, and log the experiment.

    `lessons` holds ids or paths, or maps each to the keywords that matched it. Apply any cap before this call, do not
    replace what is withheld, and call it even when nothing matched. Within a session a lesson always gets the same
    answer. `category`, `model` and `harness` must have been fixed before the session began. `plan` is the path of a
    `holdout-plan.json` from the workspace, or `True` for the one in `lesson-output`.

    If the experiment cannot be logged, nothing more is withheld and a warning says why. Raises `TypeError` for an
    argument of the wrong type, and `NotADirectoryError` if `workspace` does not exist.
    """
    triggers = _triggers_by_spelling(lessons)
    root = existing_folder(trial_copy() or workspace)
    plan_path = root / (DEFAULT_PLAN if plan is True else plan) if plan else None
    index = load_index(root)
    ids = {spelling: index.ids.resolve(spelling) for spelling in triggers}
    matched_by = {lesson: triggers[spelling] for spelling, lesson in ids.items()}

    def choose(offered: Container[str]) -> list[Match]:
        fresh = (lesson for lesson in matched_by if lesson not in offered)
        return [Match(lesson, matched_by[lesson], index.body_of(lesson)) for lesson in fresh]

    decision = decide(index, Session(session_id, category, model, harness), Context(), choose, plan_path)
    kept = decision.kept_before | {match.lesson for match in decision.to_deliver}
    return [spelling for spelling, lesson in ids.items() if lesson in kept]


def _triggers_by_spelling(lessons: Iterable[str] | Mapping[str, Iterable[str]]) -> dict[str, list[str]]:
    if isinstance(lessons, Mapping):
        return {lesson: _texts(lessons[lesson], f"lessons[{lesson!r}]") for lesson in _texts(lessons, "lessons")}
    return {lesson: [] for lesson in _texts(lessons, "lessons")}


def _texts(values: Iterable[str], name: str) -> list[str]:
    if isinstance(values, str):
        raise TypeError(f"{name} must be a list of strings, not one string")
    texts = list(values)
    for text in texts:
        if not isinstance(text, str) or not text.strip():
            raise TypeError(f"{name} must hold strings that are not empty, but holds {text!r}")
    return texts
