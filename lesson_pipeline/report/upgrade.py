"""Results that the last release published, with the keys that have been added since, so that `explain` shows them."""

import copy
from typing import Any, cast

from lesson_pipeline.report.document import Results

_FAULTS = ("is_coin_broken", "is_missing_unevenly", "is_prediction_uneven")


def upgraded(results: Results) -> Results:
    """What those results did not know is null. Today's results come back as they are."""
    if all("title" in check for check in results["checks"]):
        return results
    old: Any = copy.deepcopy(results)
    for check in old["checks"]:
        check |= {"title": check["name"].replace("_", " ").capitalize(), "gravity": "doubt"}
    for lesson in old["lessons"]:
        rows = [estimates[name] for estimates in lesson["estimates"].values() for name in ("causal", "current_version")]
        for row in filter(None, rows + lesson["earlier_versions"] + lesson["segments"] + lesson["twins"]):
            row["standing"] = _standing(row, is_healthy=old["is_healthy"])
    return cast(Results, old)


def _standing(row: dict[str, Any], *, is_healthy: bool) -> str | None:
    """As that release judged it."""
    if row["delta"] is None:
        return None
    if not is_healthy or any(map(row.get, _FAULTS)):
        return "untrusted"
    if not row["is_decisive"] or row["ci_low"] * row["ci_high"] <= 0:
        return "unsure"
    return "faded" if row.get("has_faded") else "strong"
