"""What is decided about each lesson. Every tile, badge, filter, heading and sentence reads it from here."""

from collections import Counter
from typing import NamedTuple

from lesson_pipeline.core.metrics import REWARD
from lesson_pipeline.core.wording import counted
from lesson_pipeline.page.effects import Effect
from lesson_pipeline.weekly.report import lookups
from lesson_pipeline.weekly.report.document import Lesson, Results

LABELS = {
    "undo": "To undo",
    "archive": "Archive",
    "decide": "Decide",
    "drop_keyword": "Drop a keyword",
    "promote": "Promote",
    "can_go": "Can go",
    "keep": "Keep",
    "side_benefit": "Side benefit",
    "side_cost": "Side cost",
    "slight_harm": "Slight harm",
    "worth_little": "Worth little",
    "unknown": "Unknown",
    "dismissed": "Dismissed",
    "on_hold": "On hold",
    "retired": "Retired",
    "graduated": "Graduated",
    "ghost": "File gone",
}
"""Each lesson has exactly one of these decisions."""
_OF_VERDICTS = {
    **dict.fromkeys(("review", "narrow_trigger", "investigate"), "decide"),
    "negligible": "worth_little",
    "wait": "unknown",
}
_FILTERS = {"to-do": "To do", "helps": "Helping", "hurts": "Hurting", "early_sign": "Early signs"}
"""Those that cut across the decisions."""
_TWO_YEARS = 104


class Progress(NamedTuple):
    """How far something is. `share` is None where it is not on its way."""

    text: str
    share: float | None = None


class Entry(NamedTuple):
    """One lesson's row in the list of all lessons."""

    lesson: Lesson
    effect: Effect | None
    others: list[Effect]
    """Its strong effects on other metrics."""
    progress: Progress
    filters: list[str]
    """Those that show it. The first is its decision."""


def decision_of(lesson: Lesson, results: Results) -> str:
    """A key of `LABELS`. It follows the lesson's next step, and where there is none, what is known about it."""
    decision = decision_in(lesson["verdict"], lesson["action"])
    if lookups.change_to_undo(lesson, results):
        return "undo"
    if lesson["dismissed"]:
        return "dismissed"
    if not results["is_healthy"] and lookups.is_in_use(lesson) and not lesson["is_to_do"]:
        return "on_hold"
    if decision != "unknown":
        return decision
    if lookups.is_strong(lesson):
        return "keep" if way_of(lesson) == "helps" else "slight_harm"
    if tones := {effect.tone for effect in lookups.side_effects(lesson, results)}:
        return "side_benefit" if tones == {"helps"} else "side_cost"
    return "worth_little" if is_over_budget(lesson) else "unknown"


def decision_in(verdict: str, action: str | None = None) -> str:
    """As far as a row of `lesson_verdicts` tells it."""
    if action == "archive" and verdict in ("wait", "negligible"):
        return "can_go"
    return action or _OF_VERDICTS.get(verdict, verdict)


def decided(results: Results, *decisions: str) -> list[Lesson]:
    """The lessons with one of these decisions."""
    return [lesson for lesson in results["lessons"] if decision_of(lesson, results) in decisions]


def is_over_budget(lesson: Lesson) -> bool:
    """Whether it is worth little, and only the prune list's limits keep it off that list."""
    return lesson["prune_status"] == "over_budget"


def way_of(lesson: Lesson) -> str | None:
    """`helps` or `hurts`, if that is shown: on balance, or else in a segment or on another score."""
    if lesson["finding"] in ("helps", "hurts"):
        return lesson["finding"]
    return "hurts" if lesson["does_harm"] else None


def shown_to(results: Results, way: str) -> list[Lesson]:
    """The lessons that are shown to help, or to hurt."""
    return [lesson for lesson in results["lessons"] if way_of(lesson) == way]


def is_early_sign(lesson: Lesson, results: Results) -> bool:
    """Whether it is unknown, with an effect that holds at this look only."""
    return lesson["finding"] == "early_sign" and decision_of(lesson, results) == "unknown"


def early_signs(results: Results) -> list[Lesson]:
    """The lessons of which that is so."""
    return [lesson for lesson in results["lessons"] if is_early_sign(lesson, results)]


def settled(results: Results) -> list[Lesson]:
    """The lessons that have a clear effect and ask for no change."""
    return decided(results, "keep", "side_benefit", "side_cost", "slight_harm")


def is_worth_little(lesson: Lesson, results: Results) -> bool:
    """Whether the evidence bounds its gain, which is an answer although its range holds 0."""
    return bool(lesson["match_rate"]) and decision_of(lesson, results) in ("can_go", "worth_little")


def progress_of(lesson: Lesson, results: Results) -> Progress:
    """How near a lesson is to an answer: the share that it has of the data that finding the target effect takes."""
    causal, limits = lookups.causal_of(lesson), results["settings"]["holdout"]
    if lookups.is_in_use(lesson) and (lookups.is_strong(lesson) or is_worth_little(lesson, results)):
        return Progress("Answered", 1)
    obstacles = {
        "Not in use": not lookups.is_in_use(lesson),
        "Never matched": not lesson["match_rate"],
        "Exempt": lesson["policy"] == "exempt",
        "On hold": not lookups.is_readable(results, lesson["metric"]) or (causal and causal["is_coin_broken"]),
        "Needs grades": lesson["metric"] == REWARD and not lookups.count_of(results, "graded"),
        "Needs a holdout": not lesson["n_flipped"],
        "Needs better logs": causal and not (causal["skip_reason"] or "too_few").startswith("too_few"),
    }
    if obstacle := next((text for text, holds in obstacles.items() if holds), None):
        return Progress(obstacle)
    if causal is None or causal["detectable_delta"] is None or causal["delta"] is None:
        withheld = causal["n_withheld"] - causal["n_delivered_anyway"] if causal else 0
        if withheld < limits["min_withheld"]:
            return Progress(f"{withheld} of {limits['min_withheld']} withheld", 0)
        return Progress("Needs more sessions", 0)
    if causal["weeks_to_answer"] == 0:
        return Progress("No clear effect", 1)
    weeks, share = causal["weeks_to_answer"], min((limits["target_delta"] / causal["detectable_delta"]) ** 2, 1)
    if weeks is None:
        return Progress("Too rare to measure", share)
    return Progress(f"{counted(weeks, 'week') if weeks < _TWO_YEARS else counted(weeks // 52, 'year')} or more", share)


def entries(results: Results) -> list[Entry]:
    """In the order of `LABELS`, and within each decision in the document's."""
    found, to_dos = [], set(results["actions"])
    for lesson in results["lessons"]:
        effect = lookups.lesson_effect(lesson, results)
        others = [each for each in lookups.side_effects(lesson, results)[:2] if each != effect]
        keys = (
            decision_of(lesson, results),
            way_of(lesson),
            "to-do" if lesson["lesson"] in to_dos else None,
            "early_sign" if is_early_sign(lesson, results) else None,
        )
        found.append(Entry(lesson, effect, others, progress_of(lesson, results), list(filter(None, keys))))
    return sorted(found, key=lambda entry: list(LABELS).index(entry.filters[0]))


def filters(rows: list[Entry]) -> dict[str, str]:
    """Those that show anything, with their labels and counts. The tiles link to some even if they are empty."""
    counts = Counter(key for row in rows for key in row.filters)
    return {
        key: f"{label} ({counts[key]:,})" if counts[key] else label
        for key, label in (_FILTERS | LABELS).items()
        if counts[key] or key in (*_FILTERS, "unknown")
    }
