"""Finding things in the results document. Its views import no table, so that `explain` need not load polars."""

from datetime import date

from lesson_pipeline.metrics import REWARD, Metric, metric_in
from lesson_pipeline.report.json_text import Document
from lesson_pipeline.wording import interval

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


def title(results: Document) -> str:
    """Which week, and whether the data is real."""
    week = f"week of {results['week']}" if results["week"] else "no sessions yet"
    marks = {
        "provisional": results["week"] and not results["is_complete"],
        "SIMULATED DATA": results["run"]["simulated"],
    }
    return week + "".join(f" ({mark})" for mark, applies in marks.items() if applies)


def day(moment: object) -> date:
    """The day of a date or a time, which is text in a document that was read back."""
    return date.fromisoformat(str(moment)[:10])


def verdict_label(verdict: str) -> str:
    """A verdict as people read it."""
    return VERDICT_LABELS.get(verdict, verdict.capitalize())


def metric_of(results: Document, name: str) -> Metric:
    """A metric as the run had it declared."""
    details = results["metric_details"].get(name, {})
    return metric_in({}, name)._replace(**{key: details[key] for key in Metric._fields if key in details})


def is_readable(results: Document, metric: str) -> bool:
    """Whether anything may be concluded on a metric: the experiment is healthy, and the metric not upside down."""
    return results["is_healthy"] and not results["metric_details"].get(metric, {}).get("is_inverted")


def shown_metric(lesson: Document, results: Document) -> str:
    """The metric that it is judged on; or, in a history with no rewards, the one that there is."""
    return str(results["main_metric"] if lesson["metric"] == REWARD else lesson["metric"])


def estimates_of(lesson: Document, metric: str | None = None) -> tuple[Document, Document, Document]:
    """Its observational, causal and selection-bias rows, by default on the metric it is judged on; empty if absent.

    The causal row is that of the text that is being judged.
    """
    rows = lesson["estimates"].get(metric or lesson["metric"], {})
    return (
        rows.get("observational", {}),
        rows.get("current_version") or {},
        rows.get("selection_bias", {}),
    )


def rows_on(results: Document, key: str, metric: str = REWARD) -> list[Document]:
    """The rows of one of the document's lists that are about one metric."""
    return [row for row in results[key] if row["metric"] == metric]


def count_of(results: Document, *steps: str) -> int:
    """The sum of some steps of the funnel."""
    return sum(row["count"] for row in results["funnel"] if row["step"] in steps)


def with_finding(results: Document, finding: str) -> list[Document]:
    """The lessons with this finding, the largest shrunk effect first."""
    found = (lesson for lesson in results["lessons"] if lesson["finding"] == finding)
    return sorted(found, key=lambda lesson: -abs(estimates_of(lesson)[1]["shrunk_delta"] or 0))


def to_dos(results: Document) -> list[Document]:
    """The lessons that ask for a change, the most urgent first."""
    return [lesson for lesson in results["lessons"] if lesson["is_to_do"]]


def early_signs(results: Document) -> list[Document]:
    """Those that hold at this look only, unless something else makes the lesson a to-do."""
    return [lesson for lesson in with_finding(results, "early_sign") if not lesson["is_to_do"]]


def is_flipped(lesson: Document, metric: str | None = None) -> bool:
    """Whether its association decisively has the wrong sign. After a rewrite, both estimates mix two texts."""
    is_judged = lesson["finding"] in ("helps", "hurts") and not lesson["rewritten_at"]
    return is_judged and bool(estimates_of(lesson, metric)[2].get("sign_flip_decisive"))


def flips(results: Document) -> list[Document]:
    """The lessons of which that is so on their own metric."""
    return [lesson for lesson in results["lessons"] if is_flipped(lesson)]


def leads(results: Document) -> list[Document]:
    """The observational leads, the largest first."""
    found = (lesson for lesson in results["lessons"] if lesson["is_lead"])
    return sorted(found, key=lambda lesson: -abs(estimates_of(lesson)[0]["version_delta"]))


def why_none(row: Document) -> str:
    """Why a row has no estimate."""
    return SKIP_REASONS[row.get("skip_reason") or "no_data"]


def effect_text(row: Document, name: str = "delta") -> str:
    """An estimate with its interval as the tables hold them, or why there is none."""
    if row.get(name) is None:
        return f"no estimate: {why_none(row)}"
    return interval(row[name], row["ci_low"], row["ci_high"])
