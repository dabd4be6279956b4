"""The way to the first answers: what would help most, and how far each lesson is."""

from typing import NamedTuple

from lesson_pipeline.core.metrics import REWARD
from lesson_pipeline.core.wording import counted, first_few, percent
from lesson_pipeline.page.effect_words import noun
from lesson_pipeline.weekly.report import library, reading
from lesson_pipeline.weekly.report.document import Lesson, Results
from lesson_pipeline.weekly.report.trust import missing_piece

_GRADE = "Give each session a `reward`, from 0 to 1 or true and false: in its log, or with `lesson-hook record`."
_START = (
    "A holdout withholds a few lessons at random, which is what shows their effects. `lesson-hook setup` "
    "starts one; in a log of your own, record `withheld` and `epsilon`."
)
_TWO_YEARS = 104


class Progress(NamedTuple):
    """How far something is. `share` is None where it is not on its way."""

    text: str
    share: float | None = None


class FirstSteps(NamedTuple):
    """The one thing that would help most, and how far the first answers are."""

    heading: str
    advice: str
    meters: dict[str, Progress]
    setting: str = ""


def first_steps(results: Results) -> FirstSteps | None:
    """None once there are answers, and for a broken experiment, where waiting does not help."""
    missing = missing_piece(results)
    if missing is None or not results["is_healthy"] or (missing == "time" and results["trial"]):
        return None
    graded, ungraded = (reading.count_of(results, step) for step in ("graded", "no_reward"))
    meters = _meters(results)
    if missing == "sessions":
        return FirstSteps("Log some sessions", "`lesson-hook setup` adds the hook that logs them.", {})
    if missing == "grades":
        return FirstSteps("Grade your sessions", f"{_GRADE} {_meanwhile(results)}", meters)
    if missing == "holdout":
        return FirstSteps("Start a holdout", _START, meters)
    if ungraded > graded:
        share = percent(ungraded / (graded + ungraded))
        return FirstSteps(
            "Grade more of your sessions", f"{share} have no reward, and so add nothing. {_GRADE}", meters
        )
    if suggestion := library.all_off_suggestion(results):
        return FirstSteps("Measure the lessons as a whole", suggestion.text, meters, suggestion.setting)
    needed = results["settings"]["holdout"]
    advice = (
        f"Keep logging and grading. A lesson gets its first estimate after {needed['min_kept']} graded sessions "
        f"with it and {needed['min_withheld']} with it withheld, and a firm answer takes many more. For an answer "
        "sooner, `lesson-pipeline trial` reruns your own tasks."
    )
    return FirstSteps("Give it time", advice, meters)


def _meters(results: Results) -> dict[str, Progress]:
    graded, n_sessions = reading.count_of(results, "graded"), reading.count_of(results, "graded", "no_reward")
    matched = [each for each in results["lessons"] if each["match_rate"] and reading.is_in_use(each)]
    estimated = sum(reading.has_estimate(each, reading.shown_metric(each, results)) for each in matched)
    main = reading.metric_of(results, results["main_metric"])
    estimate = "a first estimate" if main.name == REWARD else f"an estimate on {noun(main)}"
    counts = {"Sessions with a reward": (graded, n_sessions), f"Lessons with {estimate}": (estimated, len(matched))}
    return {label: Progress(f"{n:,} of {total:,}", n / total) for label, (n, total) in counts.items() if total}


def _meanwhile(results: Results) -> str:
    if others := [noun(reading.metric_of(results, name)) for name in results["metrics"] if name != REWARD]:
        return f"Until then, this report can only show what lessons do to {first_few(others, 4)}."
    return "Those already logged count once they have one."


def progress_of(lesson: Lesson, results: Results) -> Progress:
    """How near a lesson is to an answer: the share that it has of the data that finding the target effect takes."""
    causal, limits = reading.causal_of(lesson), results["settings"]["holdout"]
    obstacles = {
        "Not in use": not reading.is_in_use(lesson),
        "Never matched": not lesson["match_rate"],
        "Exempt": lesson["policy"] == "exempt",
        "On hold": not reading.is_readable(results, lesson["metric"]) or (causal and causal["is_coin_broken"]),
        "Needs grades": lesson["metric"] == REWARD and not reading.count_of(results, "graded"),
        "Needs a holdout": not lesson["n_flipped"],
        "Needs better logs": causal and not (causal["skip_reason"] or "too_few").startswith("too_few"),
    }
    if reading.way_of(lesson) or lesson["verdict"] == "negligible":
        return Progress("Answered", 1)
    if obstacle := next((text for text, holds in obstacles.items() if holds), None):
        return Progress(obstacle)
    if reading.can_go(lesson):
        return Progress("Answered", 1)
    if causal is None or causal["detectable_delta"] is None or causal["delta"] is None:
        withheld = causal["n_withheld"] - causal["n_delivered_anyway"] if causal else 0
        if withheld < limits["min_withheld"]:
            return Progress(f"{withheld} of {limits['min_withheld']} withheld", 0)
        return Progress(f"Needs more {reading.unit(results)}s", 0)
    if 0 in (causal["weeks_to_answer"], causal["runs_to_answer"]):
        return Progress("No clear effect", 1)
    if runs := causal["runs_to_answer"]:
        n = causal["n_kept"] + causal["n_withheld"]
        return Progress(f"About {counted(roughly(runs), 'more run')}", n / (n + runs))
    weeks, share = causal["weeks_to_answer"], min((limits["target_delta"] / causal["detectable_delta"]) ** 2, 1)
    if weeks is None:
        return Progress("Too rare to measure", share)
    return Progress(f"{counted(weeks, 'week') if weeks < _TWO_YEARS else counted(weeks // 52, 'year')} or more", share)


def roughly(runs: float) -> float:
    """A forecast deserves two digits at most."""
    return float(f"{runs:.2g}")
