"""The list of every lesson: its rows, and the filters that choose among them."""

from collections import Counter
from typing import NamedTuple

from lesson_pipeline.core.metrics import REWARD
from lesson_pipeline.core.wording import counted
from lesson_pipeline.page.effects import Effect
from lesson_pipeline.weekly.report import lookups
from lesson_pipeline.weekly.report.document import Lesson, Results
from lesson_pipeline.weekly.report.lookups import change_to_undo, is_in_use, lesson_effect, side_effects

_FILTERS = {"to-do": "To do", "helps": "Helping", "hurts": "Hurting", "early_sign": "Early signs"}


_VERDICT_LABELS = {"wait": "Unknown", "narrow_trigger": "Badly aimed", "ghost": "File gone"}
_TWO_YEARS = 104


class Badge(NamedTuple):
    """A lesson's state in a word or two. `kind` is its verdict, or `to_undo`, `can_go` or `on_hold`."""

    kind: str
    label: str


class Progress(NamedTuple):
    """How far something is. `share` is None where it is not on its way."""

    text: str
    share: float | None = None


class Entry(NamedTuple):
    """One lesson's row."""

    lesson: Lesson
    effect: Effect | None
    others: list[Effect]
    """Its strong effects on other metrics."""
    tokens: float | None
    progress: Progress
    filters: dict[str, str]
    """The filters that show it, with their labels."""


def entries(results: Results) -> list[Entry]:
    """In the document's order."""
    found, to_dos = [], set(results["actions"])
    for lesson in results["lessons"]:
        effect, badge = lesson_effect(lesson, results), badge_of(lesson, results)
        others = [each for each in side_effects(lesson, results)[:2] if each != effect]
        keys = filter(None, ("to-do" if lesson["lesson"] in to_dos else None, way_of(lesson) or lesson["finding"]))
        filters = {key: _FILTERS[key] for key in keys} | {
            "unknown" if badge.kind == "wait" else badge.kind: badge.label
        }
        tokens = lesson["tokens_per_session"]
        found.append(Entry(lesson, effect, others, tokens, progress_of(lesson, results), filters))
    return found


def filters(rows: list[Entry]) -> dict[str, str]:
    """Those that show anything, with their labels and counts. The tiles link to some even if they are empty."""
    labels = _FILTERS | {"unknown": "Unknown"} | {key: label for row in rows for key, label in row.filters.items()}
    counts = Counter(key for row in rows for key in row.filters)
    return {key: f"{label} ({counts[key]:,})" if counts[key] else label for key, label in labels.items()}


def badge_of(lesson: Lesson, results: Results) -> Badge:
    """Its verdict, unless that would say something else than its next step."""
    if change_to_undo(lesson, results):
        return Badge("to_undo", "To undo")
    if can_go(lesson):
        return Badge("can_go", "Can go")
    if not results["is_healthy"] and is_in_use(lesson) and not lesson["is_to_do"]:
        return Badge("on_hold", "On hold")
    return Badge(lesson["verdict"], verdict_label(lesson["verdict"]))


def verdict_label(verdict: str) -> str:
    """A verdict as people read it."""
    return _VERDICT_LABELS.get(verdict, verdict.capitalize())


def can_go(lesson: Lesson) -> bool:
    """Whether it is on the prune list."""
    return lesson["action"] == "archive" and lesson["verdict"] in ("wait", "negligible")


def unknown(results: Results) -> list[Lesson]:
    """The lessons of which nothing is shown either way."""
    waiting = (lesson for lesson in results["lessons"] if lesson["verdict"] == "wait")
    return [lesson for lesson in waiting if not (can_go(lesson) or change_to_undo(lesson, results))]


def way_of(lesson: Lesson) -> str | None:
    """`helps` or `hurts`, if that is shown: on balance, or else in a segment or on another score."""
    if lesson["finding"] in ("helps", "hurts"):
        return lesson["finding"]
    return "hurts" if lesson["does_harm"] else None


def shown_to(results: Results, way: str) -> list[Lesson]:
    """The lessons that are shown to help, or to hurt."""
    return [lesson for lesson in results["lessons"] if way_of(lesson) == way]


def early_signs(results: Results) -> list[Lesson]:
    """The unknown lessons whose effect holds at this look only."""
    return [lesson for lesson in unknown(results) if lesson["finding"] == "early_sign"]


def settled(results: Results) -> list[Lesson]:
    """The lessons in use that have a clear effect and ask for no change."""
    quiet = (each for each in results["lessons"] if is_in_use(each) and not each["dismissed"])
    clear = (each for each in quiet if each["verdict"] == "keep" or side_effects(each, results))
    return [each for each in clear if each["lesson"] not in results["actions"]]


def progress_of(lesson: Lesson, results: Results) -> Progress:
    """How near a lesson is to an answer: the share that it has of the data that finding the target effect takes."""
    causal, limits = lookups.causal_of(lesson), results["settings"]["holdout"]
    obstacles = {
        "Not in use": not lookups.is_in_use(lesson),
        "Never matched": not lesson["match_rate"],
        "Exempt": lesson["policy"] == "exempt",
        "On hold": not lookups.is_readable(results, lesson["metric"]) or (causal and causal["is_coin_broken"]),
        "Needs grades": lesson["metric"] == REWARD and not lookups.count_of(results, "graded"),
        "Needs a holdout": not lesson["n_flipped"],
        "Needs better logs": causal and not (causal["skip_reason"] or "too_few").startswith("too_few"),
    }
    if way_of(lesson) or lesson["verdict"] == "negligible":
        return Progress("Answered", 1)
    if obstacle := next((text for text, holds in obstacles.items() if holds), None):
        return Progress(obstacle)
    if can_go(lesson):
        return Progress("Answered", 1)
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
