"""Can I trust this? What the checks add up to, and what a young history still lacks."""

from lesson_pipeline.core.metrics import REWARD
from lesson_pipeline.core.wording import first_few
from lesson_pipeline.weekly.report import unproven
from lesson_pipeline.weekly.report.decisions import way_of
from lesson_pipeline.weekly.report.document import Lesson, Results, Trust
from lesson_pipeline.weekly.report.lookups import causal_of, count_of, has_estimate, to_dos
from lesson_pipeline.weekly.report.rows import Check

UNHEALTHY = "The experiment is broken, so every effect here may be biased."

_LABELS = {
    "yes": "These results can be trusted.",
    "in_part": "Trust these results in part.",
    "no": "Do not trust these numbers.",
    "not_yet": "There is nothing to rely on yet.",
}
_SAID_BY_FIRST_STEPS = {
    "sessions": ("enough_sessions", "causal_coverage", "join_rate", "logs_fresh"),
    "grades": ("enough_sessions", "missing_rewards", "causal_coverage", "thin_weeks"),
    "holdout": ("causal_coverage",),
}


def label(results: Results) -> str:
    """The level of trust as a sentence. It speaks of acting only if there is something to do."""
    level = results["trust"]["level"]
    return "You can act on this advice." if level == "yes" and to_dos(results) else _LABELS[level]


def warnings(results: Results) -> list[Check]:
    """The failed checks about which the user can do something, the gravest first.

    Those that only repeat which piece a young history lacks are left out.
    """
    said = _said_by_first_steps(results)
    failed = (
        check for check in results["checks"] if not (check["passed"] or check["is_note"] or check["name"] in said)
    )
    return sorted(failed, key=lambda check: (not is_cause(check, results), check["gravity"] == "remark"))


def doubts(results: Results) -> list[Check]:
    """Those of them that may make the advice wrong."""
    return [check for check in warnings(results) if check["gravity"] != "remark"]


def is_cause(check: Check, results: Results) -> bool:
    """Whether its failure is why the experiment is broken. A holdout that has stopped explains a wrong share."""
    return not results["is_healthy"] and bool(check["holds_back"] or check["name"] == "holdout_running")


def mending(check: Check, results: Results) -> str:
    """What it found and what to do. For the cause of a broken experiment, also in which file."""
    places = results["run"]["coin_logs"]
    return (
        f"{check['detail']} The logs are in {first_few(places)}."
        if places and is_cause(check, results)
        else check["detail"]
    )


def noted_checks(results: Results) -> list[Check]:
    """The failed checks with nothing to mend."""
    said = _said_by_first_steps(results)
    return [check for check in results["checks"] if check["is_note"] and check["name"] not in said]


def _said_by_first_steps(results: Results) -> tuple[str, ...]:
    return _SAID_BY_FIRST_STEPS.get(missing_piece(results) or "", ()) if results["is_healthy"] else ()


def missing_piece(results: Results) -> str | None:
    """The first of `sessions`, `grades`, `holdout` and `time` without which no lesson can be judged."""
    if results["week"] is None:
        return "sessions"
    if any(map(way_of, results["lessons"])):
        return None
    if results["main_metric"] != REWARD or not count_of(results, "graded"):
        return "grades"
    if not count_of(results, "randomized", "ungraded_pairs", "all_off"):
        return "holdout"
    return None if any(map(_has_had_its_chance, results["lessons"])) else "time"


def _has_had_its_chance(lesson: Lesson) -> bool:
    """Whether it has enough data that finding no effect means something."""
    causal = causal_of(lesson)
    return causal is not None and causal["weeks_to_answer"] == 0


def has_estimates(results: Results) -> bool:
    """Whether any lesson has a causal estimate, on any metric."""
    return any(has_estimate(lesson, metric) for lesson in results["lessons"] for metric in lesson["estimates"])


def judge_trust(results: Results) -> Trust:
    """The `trust` of `results.json`."""
    level, reason = _level_and_reason(results)
    return {"level": level, "reason": reason}


def _level_and_reason(results: Results) -> tuple[str, str]:
    missing = missing_piece(results)
    if not results["is_healthy"]:
        return "no", "Every effect may be biased, so nothing is archived or promoted until the cause is mended."
    if missing == "sessions":
        return "not_yet", "No session has a lesson log."
    if missing == "grades" and not has_estimates(results):
        return "not_yet", "No session has a reward, so nothing shows whether a lesson helps."
    titles = "".join(f" {check['title']}." for check in doubts(results))
    if missing == "grades":
        limit = "Without a reward, nothing shows whether the work got better, and giving up is cheap too."
        return "in_part", f"What lessons do to the other metrics can be judged. {limit}{titles}"
    if missing == "holdout":
        return "in_part", f"No lesson has been withheld at random, so every number is only an association.{titles}"
    if missing == "time" and not (to_dos(results) or results["prune_candidates"] or unproven.together(results)):
        return "not_yet", f"There are too few sessions so far for an answer.{titles}"
    if titles:
        return "in_part", titles.strip()
    return "yes", "The holdout behaves like a fair experiment, and no check puts the results in doubt."
