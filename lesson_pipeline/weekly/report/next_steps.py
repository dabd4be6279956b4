"""The way to the first answers: what would help most, and how far each lesson is."""

from typing import NamedTuple

from lesson_pipeline.core.metrics import REWARD
from lesson_pipeline.core.wording import first_few, percent
from lesson_pipeline.page.effect_words import noun
from lesson_pipeline.weekly.report import lookups, unproven
from lesson_pipeline.weekly.report.decisions import Progress
from lesson_pipeline.weekly.report.document import Results
from lesson_pipeline.weekly.report.trust import missing_piece

_GRADE = "Give each session a `reward`, from 0 to 1 or true and false: in its log, or with `lesson-hook record`."
_START = (
    "A holdout withholds a few lessons at random, which is what shows their effects. `lesson-hook setup` "
    "starts one; in a log of your own, record `withheld` and `epsilon`."
)


class FirstSteps(NamedTuple):
    """The one thing that would help most, and how far the first answers are."""

    heading: str
    advice: str
    meters: dict[str, Progress]
    setting: str = ""


def first_steps(results: Results) -> FirstSteps | None:
    """None once there are answers, and for a broken experiment, where waiting does not help."""
    missing = missing_piece(results)
    if missing is None or not results["is_healthy"]:
        return None
    graded, ungraded = (lookups.count_of(results, step) for step in ("graded", "no_reward"))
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
    if suggestion := unproven.all_off_suggestion(results):
        return FirstSteps("Measure the lessons as a whole", suggestion.text, meters, suggestion.setting)
    needed = results["settings"]["holdout"]
    advice = (
        f"Keep logging and grading. A lesson gets its first estimate after {needed['min_kept']} graded sessions "
        f"with it and {needed['min_withheld']} with it withheld, and a firm answer takes many more. For an answer "
        "sooner, `lesson-pipeline trial` reruns your own tasks."
    )
    return FirstSteps("Give it time", advice, meters)


def _meters(results: Results) -> dict[str, Progress]:
    graded, n_sessions = lookups.count_of(results, "graded"), lookups.count_of(results, "graded", "no_reward")
    matched = [each for each in results["lessons"] if each["match_rate"] and lookups.is_in_use(each)]
    estimated = sum(lookups.has_estimate(each, lookups.shown_metric(each, results)) for each in matched)
    main = lookups.metric_of(results, results["main_metric"])
    estimate = "a first estimate" if main.name == REWARD else f"an estimate on {noun(main)}"
    counts = {"Sessions with a reward": (graded, n_sessions), f"Lessons with {estimate}": (estimated, len(matched))}
    return {label: Progress(f"{n:,} of {total:,}", n / total) for label, (n, total) in counts.items() if total}


def _meanwhile(results: Results) -> str:
    if others := [noun(lookups.metric_of(results, name)) for name in results["metrics"] if name != REWARD]:
        return f"Until then, this report can only show what lessons do to {first_few(others, 4)}."
    return "Those already logged count once they have one."
