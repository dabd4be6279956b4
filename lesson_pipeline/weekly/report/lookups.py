"""Finding things in the results document. Its views import no table, so that `explain` need not load polars."""

from datetime import date
from typing import TypeVar

from lesson_pipeline.core.metrics import REWARD, Metric
from lesson_pipeline.page.effect_words import stated_range
from lesson_pipeline.page.effects import Effect
from lesson_pipeline.weekly.report.document import Lesson, Results
from lesson_pipeline.weekly.report.rows import Arms, Association, Bias, Causal, Change, Estimate, Kpi, When
from lesson_pipeline.weekly.weeks import WEEK

UNREADABLE = ("is_inverted", "is_combined_unclearly")
"""The flags of `experiment_health` that rule out any statement about one metric."""
_OUT_OF_USE = ("retired", "graduated", "ghost")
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


def period(results: Results) -> str:
    """What the results cover."""
    return f"week of {results['week']}" if results["week"] else "no sessions yet"


def is_provisional(results: Results) -> bool:
    """Whether they are of a week that has not ended."""
    return bool(results["week"]) and not results["is_complete"]


def title(results: Results) -> str:
    """The period, and whether the data is real."""
    marks = {"provisional": is_provisional(results), "SIMULATED DATA": results["run"]["simulated"]}
    return period(results) + "".join(f" ({mark})" for mark, applies in marks.items() if applies)


def plain_notes(results: Results) -> list[str]:
    """The notes but for those that lead the report, with a setting to paste."""
    leading = {row["note"] for row in results["settings_to_add"]}
    return [note for note in results["notes"] if note not in leading]


def day(moment: When) -> date:
    """The day of a date or a time, which is text in a document that was read back."""
    return date.fromisoformat(str(moment)[:10])


def is_later(moment: When, results: Results) -> bool:
    """Whether it lies after the report week."""
    return results["week"] is not None and day(moment) >= day(results["week"]) + WEEK


def change_to_undo(lesson: Lesson, results: Results) -> Change | None:
    """Its latest change that is a to-do."""
    changes = (each for each in results["lesson_changes"] if each["is_to_do"])
    return next((each for each in changes if each["lesson"] == lesson["lesson"]), None)


def is_in_use(lesson: Lesson) -> bool:
    """Whether it can still be delivered and withheld."""
    return lesson["verdict"] not in _OUT_OF_USE


def metric_of(results: Results, name: str) -> Metric:
    """A metric as the run had it declared."""
    if (details := results["metric_details"].get(name)) is None:
        return Metric(name)
    return Metric(
        name, details["kind"], details["better"], tuple(details["scale"]), details["unit"], details["is_fault"]
    )


def is_readable(results: Results, metric: str) -> bool:
    """Whether anything may be concluded on a metric: the experiment is healthy, and the metric is logged soundly."""
    return results["is_healthy"] and not is_misread(results, metric)


def is_misread(results: Results, metric: str) -> bool:
    """Whether a metric seems to be logged otherwise than it is read."""
    return any(map(results["metric_details"].get(metric, {}).get, UNREADABLE))


def shown_metric(lesson: Lesson, results: Results) -> str:
    """The metric that it is judged on; or, in a history with no rewards, the one that there is."""
    return results["main_metric"] if lesson["metric"] == REWARD else lesson["metric"]


def not_none(value: _T | None) -> _T:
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


def to_dos(results: Results) -> list[Lesson]:
    """The lessons of `actions`."""
    named = set(results["actions"])
    return [lesson for lesson in results["lessons"] if lesson["lesson"] in named]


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
    return sorted(found, key=lambda lesson: -abs(not_none(not_none(association_of(lesson))["version_delta"])))


def why_none(skip_reason: str | None) -> str:
    """Why a row has no estimate."""
    return SKIP_REASONS[skip_reason or "no_data"]


def effect_in(row: Estimate, metric: Metric, n: int | None = None) -> Effect | None:
    """A row's estimate, if it has one."""
    delta, low, high, standing = row["delta"], row["seq_low"], row["seq_high"], row["standing"]
    if delta is None or low is None or high is None or standing is None:
        return None
    return Effect(metric, delta, *stated_range(standing, low, high), standing, n)


def effect_of_arms(row: Arms, metric: str, results: Results) -> Effect | None:
    """The same, with the number of sessions behind it."""
    return effect_in(row, metric_of(results, metric), row["n_kept"] + row["n_withheld"])


def lesson_effect(lesson: Lesson, results: Results, metric: str | None = None) -> Effect | None:
    """The effect of its current text, by default on the metric that it is shown on."""
    metric = metric or shown_metric(lesson, results)
    causal = causal_of(lesson, metric)
    if causal is None or (effect := effect_of_arms(causal, metric, results)) is None:
        return None
    is_capped = bool(causal["over_cap_kept"] or causal["over_cap_withheld"])
    return effect._replace(mean_with=causal["mean_with"], relative=causal["relative_delta"], is_capped=is_capped)


def side_effects(lesson: Lesson, results: Results) -> list[Effect]:
    """Its strong effects on the metrics on which it is not judged."""
    names = (name for name in lesson["estimates"] if name != lesson["metric"] and is_strong(lesson, name))
    return list(filter(None, (lesson_effect(lesson, results, name) for name in names)))


def main_effects(lesson: Lesson, results: Results) -> list[Effect]:
    """What a to-do shows: the effect on its own metric, whatever its standing, and two strong ones on others."""
    return [*filter(None, [lesson_effect(lesson, results, lesson["metric"])]), *side_effects(lesson, results)[:2]]


def flip_sentence(lesson: Lesson, results: Results) -> str:
    """For a lesson whose association and effect have opposite signs."""
    effect = not_none(lesson_effect(lesson, results, lesson["metric"]))
    looks, kind = ("harmful", "hard") if effect.tone == "helps" else ("helpful", "easy")
    return f"It looks {looks} in a plain comparison, because it fires in {kind} sessions. In fact it {effect.words}."


def is_strong(lesson: Lesson, metric: str | None = None) -> bool:
    """Whether its current text has a clear effect, by default on the metric that it is judged on."""
    causal = causal_of(lesson, metric)
    return causal is not None and causal["standing"] == "strong"
