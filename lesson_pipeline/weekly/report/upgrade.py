"""Results that the last release published, with the keys that have been added since, so that `explain` shows them."""

import copy
from typing import Any, cast

from lesson_pipeline.core.metrics import metric_in
from lesson_pipeline.weekly.report.document import Explained

_FAULTS = ("is_coin_broken", "is_missing_unevenly", "is_prediction_uneven")
_OF_EFFECTS = ("mean_with", "runs_to_answer", "new_tasks_low", "new_tasks_high")


def upgraded(results: Explained) -> Explained:
    """For one lesson's view: what those results did not know is null. Today's results come back as they are."""
    if "trial" in results:
        return results
    old: Any = copy.deepcopy(results)
    old["trial"] = None
    for name, details in old["metric_details"].items():
        details["is_fault"] = metric_in({}, name).is_fault
    for change in old["lesson_changes"]:
        change["is_to_do"] = False
    for lesson in old["lessons"]:
        lesson |= {"action": _action(lesson), "does_harm": lesson["finding"] == "hurts", "by_task": []}
        rows = [estimates["current_version"] for estimates in lesson["estimates"].values()]
        for row in filter(None, rows + lesson["earlier_versions"] + lesson["segments"] + lesson["twins"]):
            row |= dict.fromkeys(_OF_EFFECTS) | {"standing": _standing(row, is_healthy=old["is_healthy"])}
        for version in lesson["versions"]:
            version["body"] = None
        if lesson["by_week"]:
            lesson["by_week"]["standing"] = [None] * len(lesson["by_week"]["week"])
    return cast(Explained, old)


def _action(lesson: dict[str, Any]) -> str | None:
    if lesson["verdict"] == "narrow_trigger" and lesson["keyword_to_drop"]:
        return "drop_keyword"
    return lesson["verdict"] if lesson["verdict"] in ("archive", "promote") else None


def _standing(row: dict[str, Any], *, is_healthy: bool) -> str | None:
    """As that release judged it."""
    if row["delta"] is None:
        return None
    if not is_healthy or any(map(row.get, _FAULTS)):
        return "untrusted"
    if not row["is_decisive"] or row["ci_low"] * row["ci_high"] <= 0:
        return "unsure"
    return "faded" if row.get("has_faded") else "strong"
