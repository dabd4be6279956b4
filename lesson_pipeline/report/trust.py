"""Can I trust this? What the checks add up to."""

from lesson_pipeline.metrics import REWARD
from lesson_pipeline.report.document import Results, Trust
from lesson_pipeline.report.reading import count_of, has_estimate
from lesson_pipeline.report.rows import Check

TRUST_LABELS = {
    "yes": "You can act on this week's advice.",
    "in_part": "Trust this week's advice in part.",
    "no": "Do not trust this week's numbers.",
    "not_yet": "There is nothing to rely on yet.",
}
UNHEALTHY = "The experiment is broken, so every effect here may be biased."

_SAID_BY_FIRST_STEPS = {
    "sessions": ("enough_sessions", "causal_coverage", "join_rate", "logs_fresh"),
    "grades": ("enough_sessions", "missing_rewards"),
    "holdout": ("causal_coverage",),
}


def warnings(results: Results) -> list[Check]:
    """The failed checks about which the user can do something, the gravest first."""
    failed = (check for check in results["checks"] if not (check["passed"] or check["is_note"]))
    return sorted(failed, key=lambda check: check["gravity"] == "remark")


def other_warnings(results: Results) -> list[Check]:
    """Those that do more than repeat which piece a young history lacks."""
    said = _SAID_BY_FIRST_STEPS.get(missing_piece(results) or "", ()) if results["is_healthy"] else ()
    return [check for check in warnings(results) if check["name"] not in said]


def doubts(results: Results) -> list[Check]:
    """Those of them that may make the advice wrong."""
    return [check for check in other_warnings(results) if check["gravity"] != "remark"]


def noted_checks(results: Results) -> list[Check]:
    """The failed checks with nothing to mend."""
    return [check for check in results["checks"] if check["is_note"]]


def missing_piece(results: Results) -> str | None:
    """The first of `sessions`, `grades`, `holdout` and `time` without which no lesson can be judged."""
    if results["week"] is None:
        return "sessions"
    if any(lesson["finding"] in ("helps", "hurts") for lesson in results["lessons"]):
        return None
    if results["main_metric"] != REWARD or not count_of(results, "graded"):
        return "grades"
    if not count_of(results, "randomized", "ungraded_pairs"):
        return "holdout"
    is_thin = any(check["name"] in ("enough_sessions", "causal_coverage") for check in noted_checks(results))
    return "time" if is_thin or not has_estimates(results) else None


def has_estimates(results: Results) -> bool:
    """Whether any lesson has a causal estimate, on any metric."""
    return any(has_estimate(lesson, metric) for lesson in results["lessons"] for metric in lesson["estimates"])


def judge_trust(results: Results) -> Trust:
    """The `trust` of `results.json`: a `level`, which is a key of `TRUST_LABELS`, and its `reason`."""
    level, reason = _level_and_reason(results)
    return {"level": level, "reason": reason}


def _level_and_reason(results: Results) -> tuple[str, str]:
    missing, found = missing_piece(results), doubts(results)
    if not results["is_healthy"]:
        grave = {check["name"] for check in found if check["holds_back"]}
        grave |= {"holdout_running"} if "withheld_share" in grave else set()  # It explains the other, and comes first.
        causes = [check for check in found if check["name"] in grave]
        cause = "".join(f"{check['title']}. " for check in causes[:1])
        return "no", f"{cause}Every effect may be biased, so nothing is archived or promoted until that is mended."
    if missing == "sessions":
        return "not_yet", "No session has a lesson log."
    if missing == "grades" and not has_estimates(results):
        return "not_yet", "No session has a reward, so nothing shows whether a lesson helps."
    titles = "".join(f" {check['title']}." for check in found)
    if missing == "grades":
        limit = "Without a reward, nothing shows whether the work got better, and giving up is cheap too."
        return "in_part", f"What lessons do to the other metrics can be judged. {limit}{titles}"
    if missing == "holdout":
        return "in_part", f"No lesson has been withheld at random, so every number is only an association.{titles}"
    if found:
        return "in_part", titles.strip()
    if not has_estimates(results):
        return "not_yet", "No check has found a fault, but no lesson has enough sessions for an estimate."
    return "yes", "The holdout behaves like a fair experiment, and no check puts the results in doubt."
