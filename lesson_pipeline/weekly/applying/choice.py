"""What `apply` does to which lesson. It depends on one week's results alone, and touches no file."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any, Literal

Action = Literal["archive", "unarchive", "promote", "drop_keyword"]
Rows = Iterable[Mapping[str, Any]]


def choose_actions(
    verdicts: Rows, changes: Rows, candidates: Rows, named: Collection[str] = (), *, prune: bool = False
) -> dict[str, Action]:
    """From rows of `lesson_verdicts` (with `keyword_to_drop`), `lesson_changes` and `prune_candidates`.

    With `prune`, the prune list is archived, or else the lessons named, whatever their verdicts. Otherwise a named
    lesson gets the edit that is advised for it, or is archived if there is none. With no names, it is every to-do
    that needs no judgement.
    """
    if prune:
        return dict.fromkeys(named or [row["lesson"] for row in candidates], "archive")
    advised: list[tuple[Mapping[str, Any], Action]] = [(row, action) for row in verdicts if (action := _advised(row))]
    advised += [(row, "unarchive") for row in changes if row.get("action") == "unarchive"]
    if not named:
        return {row["lesson"]: action for row, action in advised if row["is_to_do"]}
    actions = {row["lesson"]: action for row, action in advised}
    return {lesson: actions.get(lesson, "archive") for lesson in named}


def _advised(row: Mapping[str, Any]) -> Action | None:
    if row["verdict"] == "narrow_trigger" and row.get("keyword_to_drop"):
        return "drop_keyword"
    actions: dict[str, Action] = {"archive": "archive", "promote": "promote"}
    return actions.get(row["verdict"])
