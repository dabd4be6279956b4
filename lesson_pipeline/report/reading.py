"""Finding things in the results document. Its views import no table, so that `explain` need not load polars."""

from datetime import date
from typing import TypeVar

from lesson_pipeline.metrics import REWARD, Metric, metric_in
from lesson_pipeline.report.document import Lesson, Results
from lesson_pipeline.report.rows import Association, Bias, Causal, Kpi, When

OUT_OF_USE = ("retired", "graduated", "ghost")
VERDICT_LABELS = {"narrow_trigger": "Badly aimed", "ghost": "File gone"}
SKIP_REASONS = {
    "too_few_with": "too few graded sessions with it",
    "too_few_without": "too few graded sessions without it",
    "too_few_kept": "too few graded sessions had it",
    "too_few_withheld": "too few graded sessions had a lesson withheld",
    "too_few_sessions": "too few graded sessions",
    "too_few_scores": "too few scores",
    "no_graded_sessions": "no graded sessions",
    "no_holdout": "no coin flips",
    "no_data": "no data",
    "order_unknown": "the order of too many flips is unknown",
    "no_delivery_contrast": "delivered about as often when withheld as when kept",
    "no_variation": "nothing varies",
}
CHANGES = {"judge_changed": "new judge", "rates_changed": "new rates", "exempt_changed": "new exemptions"}

_T = TypeVar("_T")


def title(results: Results) -> str:
    """Which week, and whether the data is real."""
    week = f"week of {results['week']}" if results["week"] else "no sessions yet"
    marks = {
        "provisional": results["week"] and not results["is_complete"],
        "SIMULATED DATA": results["run"]["simulated"],
    }
    return week + "".join(f" ({mark})" for mark, applies in marks.items() if applies)


def day(moment: When) -> date:
    """The day of a date or a time, which is text in a document that was read back."""
    return date.fromisoformat(str(moment)[:10])


def verdict_label(verdict: str) -> str:
    """A verdict as people read it."""
    return VERDICT_LABELS.get(verdict, verdict.capitalize())


def metric_of(results: Results, name: str) -> Metric:
    """A metric as the run had it declared."""
    details = results["metric_details"].get(name, {})
    return metric_in({}, name)._replace(**{key: details[key] for key in Metric._fields if key in details})


def is_readable(results: Results, metric: str) -> bool:
    """Whether anything may be concluded on a metric: the experiment is healthy, and the metric not upside down."""
    return results["is_healthy"] and not results["metric_details"].get(metric, {}).get("is_inverted")


def shown_metric(lesson: Lesson, results: Results) -> str:
    """The metric that it is judged on; or, in a history with no rewards, the one that there is."""
    return results["main_metric"] if lesson["metric"] == REWARD else lesson["metric"]


def known(value: _T | None) -> _T:
    """A value that is never null where another has been seen to be there, such as the error of an estimate."""
    assert value is not None
    return value


def causal_of(lesson: Lesson, metric: str | None = None) -> Causal | None:
    """The estimate for the text that is being judged, by default on the metric that it is judged on."""
    rows = lesson["estimates"].get(metric or lesson["metric"])
    return rows["current_version"] if rows else None


def association_of(lesson: Lesson, metric: str | None = None) -> Association | None:
    """Its sessions against the others. None if it has never matched."""
    rows = lesson["estimates"].get(metric or lesson["metric"])
    return rows["observational"] if rows else None


def bias_of(lesson: Lesson, metric: str | None = None) -> Bias | None:
    """Its association against its effect. None if it has never matched."""
    rows = lesson["estimates"].get(metric or lesson["metric"])
    return rows["selection_bias"] if rows else None


def has_estimate(lesson: Lesson, metric: str | None = None) -> bool:
    """Whether its current text has an estimate from the holdout."""
    causal = causal_of(lesson, metric)
    return causal is not None and causal["delta"] is not None


def weeks_on(results: Results, metric: str = REWARD) -> list[Kpi]:
    """Each week's average lesson on one metric."""
    return [row for row in results["weekly_kpi"] if row["metric"] == metric]


def count_of(results: Results, *steps: str) -> int:
    """The sum of some steps of the funnel."""
    return sum(row["count"] for row in results["funnel"] if row["step"] in steps)


def with_finding(results: Results, finding: str) -> list[Lesson]:
    """The lessons with this finding, the largest shrunk effect first."""
    found = (lesson for lesson in results["lessons"] if lesson["finding"] == finding)
    return sorted(found, key=lambda lesson: -abs(known(causal_of(lesson))["shrunk_delta"] or 0))


def to_dos(results: Results) -> list[Lesson]:
    """The lessons that ask for a change, the most urgent first."""
    return [lesson for lesson in results["lessons"] if lesson["is_to_do"]]


def early_signs(results: Results) -> list[Lesson]:
    """Those that hold at this look only, unless something else makes the lesson a to-do."""
    return [lesson for lesson in with_finding(results, "early_sign") if not lesson["is_to_do"]]


def is_flipped(lesson: Lesson, metric: str | None = None) -> bool:
    """Whether its association decisively has the wrong sign. After a rewrite, both estimates mix two texts."""
    is_judged = lesson["finding"] in ("helps", "hurts") and not lesson["rewritten_at"]
    bias = bias_of(lesson, metric)
    return is_judged and bias is not None and bias["sign_flip_decisive"]


def flips(results: Results) -> list[Lesson]:
    """The lessons of which that is so on their own metric."""
    return [lesson for lesson in results["lessons"] if is_flipped(lesson)]


def leads(results: Results) -> list[Lesson]:
    """The observational leads, the largest first."""
    found = (lesson for lesson in results["lessons"] if lesson["is_lead"])
    return sorted(found, key=lambda lesson: -abs(known(known(association_of(lesson))["version_delta"])))


def why_none(skip_reason: str | None) -> str:
    """Why a row has no estimate."""
    return SKIP_REASONS[skip_reason or "no_data"]
