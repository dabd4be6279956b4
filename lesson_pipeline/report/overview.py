"""The first screen: the week in a sentence, its tiles, and with little data the way to the first answers."""

from typing import NamedTuple

from lesson_pipeline.effect_words import noun
from lesson_pipeline.metrics import REWARD
from lesson_pipeline.report import reading, trend
from lesson_pipeline.report.document import Lesson, Results
from lesson_pipeline.report.effects import on_metric, side_effects, tokens_text
from lesson_pipeline.report.trust import has_estimates, missing_piece
from lesson_pipeline.wording import counted, percent, some

_NO_VALUE = "–"
_OBSTACLES = {"grades": "needs grades", "holdout": "needs a holdout"}
_HEADLINES = {
    "sessions": "No sessions have been logged yet.",
    "grades": "Nothing can be judged without grades.",
    "holdout": "Without a holdout, nothing shows yet which lessons help.",
    "time": "It is too early to say which lessons help.",
}


class Tile(NamedTuple):
    """One figure of the first screen, and the place on the page that explains it."""

    label: str
    value: str
    remark: str
    target: str
    tone: str = ""


class Progress(NamedTuple):
    """How far something is. `share` is None where it is not on its way."""

    text: str
    share: float | None = None


class FirstSteps(NamedTuple):
    """The one thing that would help most, and how far the first answers are."""

    heading: str
    advice: str
    meters: dict[str, Progress]


def headline(results: Results) -> str:
    """The week in one sentence."""
    if not results["is_healthy"]:
        return "The experiment is broken, so mend it before you act on any number."
    missing, n_to_do = missing_piece(results), len(results["actions"])
    if missing == "grades" and (moved := [each for each in results["lessons"] if side_effects(each, results)]):
        names = sorted({noun(effect.metric) for each in moved for effect in side_effects(each, results)})
        clauses = [
            f"{_lessons(len(moved), 'clearly change')} {' or '.join(names)}",
            "quality cannot be judged without a reward",
        ]
        return f"{', but '.join(clauses)}."
    if missing == "grades" and has_estimates(results):
        return "No lesson clearly changes anything so far, and quality cannot be judged without a reward."
    if missing == "grades" and results["main_metric"] != REWARD:
        return "It is too early to say what lessons change, and quality cannot be judged without a reward."
    if missing and (missing != "time" or not n_to_do):
        return _HEADLINES[missing]
    helps, hurts = (len(reading.with_finding(results, finding)) for finding in ("helps", "hurts"))
    if helps and hurts:
        clauses = [f"{_lessons(helps, 'help')} and {hurts:,} hurt{'s' * (hurts == 1)}"]
    elif helps or hurts:
        clauses = [_lessons(helps or hurts, "help" if helps else "hurt")]
    else:
        clauses = ["No lesson is shown to help or hurt yet"]
    clauses += _latest_outcome(results)
    clauses.append(
        f"there {'are' if n_to_do > 1 else 'is'} {counted(n_to_do, 'thing') if n_to_do else 'nothing'} to do"
    )
    return f"{', '.join(clauses[:-1])}, and {clauses[-1]}."


def _lessons(n: int, verb: str) -> str:
    return f"{counted(n, 'lesson')} {verb}{'s' * (n == 1)}"


def _latest_outcome(results: Results) -> list[str]:
    outcomes = {"worked": "worked", "made_it_worse": "made a lesson worse"}
    rewrites = [change for change in results["lesson_changes"] if change["kind"] == "rewrite"]
    which = "latest " * (len(rewrites) > 1)
    return [f"your {which}rewrite {outcomes[each['outcome']]}" for each in rewrites[:1] if each["outcome"] in outcomes]


def tiles(results: Results) -> list[Tile]:
    """Helping, hurting, to do, the effect of a lesson, and tokens. What cannot be judged is not shown as 0."""
    in_use = counted(sum(each["verdict"] not in reading.OUT_OF_USE for each in results["lessons"]), "lesson")
    can_judge = results["trust"]["level"] in ("yes", "in_part") and missing_piece(results) in (None, "time")
    obstacle = _OBSTACLES.get(missing_piece(results) or "", "too early") if results["is_healthy"] else "on hold"
    found = []
    for label, finding in (("Helping", "helps"), ("Hurting", "hurts")):
        n, target = len(reading.with_finding(results, finding)), f"lessons?show={finding}"
        judged = Tile(label, f"{n:,}", f"of {in_use}", target, finding if n else "")
        found.append(judged if can_judge else Tile(label, _NO_VALUE, obstacle, "lessons"))
    n_new = sum(is_new(lesson, results) for lesson in reading.to_dos(results))
    remark = f"{n_new:,} new this week" if n_new else "for you to decide" if results["actions"] else "nothing yet"
    size, unsized = results["tokens"]["per_session"], results["tokens"]["n_unsized"]
    tokens = "estimated" + f", without {unsized:,} of unknown size" * bool(unsized)
    return [
        *found,
        Tile("To do", f"{len(results['actions']):,}", remark, "to-do"),
        _effect_tile(results),
        Tile(
            "Lesson tokens a session",
            _NO_VALUE if size is None else tokens_text(size),
            "no lesson's size is known" if size is None else tokens,
            "what-can-go" if results["prune_candidates"] else "lessons?sort=-tokens",
        ),
    ]


def _effect_tile(results: Results) -> Tile:
    row = trend.main_trend(results)
    level = trend.level_of(row, results) if row else None
    if not row or level is None or row["basis"] != "causal" or level.tone == "untrusted":
        is_on_hold = not reading.is_readable(results, results["main_metric"])
        remark = "on hold" if is_on_hold else _OBSTACLES["holdout"] if level else "no estimate yet"
        return Tile("Effect of a lesson", _NO_VALUE, remark, "trend")
    certainty = {"unsure": "may be chance", "strong": "strong evidence"}.get(level.tone, f"{level.tone} on average")
    remark = f"{certainty}; {trend.STATES[row['state']]}"
    return Tile(f"Effect of a lesson{on_metric(level.metric)}", level.size, remark, "trend", level.tone)


def is_new(lesson: Lesson, results: Results) -> bool:
    """Whether its verdict differs from that of the last snapshot."""
    changed = results["changes"]["verdicts"] if results["changes"] else ()
    return any(change["lesson"] == lesson["lesson"] for change in changed)


def first_steps(results: Results) -> FirstSteps | None:
    """None once there are answers, and for a broken experiment, where waiting does not help."""
    missing = missing_piece(results)
    if missing is None or not results["is_healthy"]:
        return None
    floors, weeks = results["settings"]["kpi"], reading.weeks_on(results)
    graded, ungraded = (reading.count_of(results, step) for step in ("graded", "no_reward"))
    matched = [each for each in results["lessons"] if each["match_rate"] and each["verdict"] not in reading.OUT_OF_USE]
    estimated = sum(map(reading.has_estimate, matched))
    meters = {
        "Graded sessions": _towards(graded, floors["min_sessions"]),
        "Lessons withheld in graded sessions": _towards(
            sum(row["n_withheld"] for row in weeks), floors["min_withheld"]
        ),
        "Lessons with a first estimate": Progress(
            f"{estimated:,} of {len(matched):,}", estimated / (len(matched) or 1)
        ),
    }
    grade = "Give each session a `reward`, from 0 to 1 or true and false: in its log, or with `lesson-hook record`."
    if missing == "sessions":
        return FirstSteps("Log some sessions", "`lesson-hook setup` adds the hook that logs them.", meters)
    if missing == "grades":
        return FirstSteps("Grade your sessions", f"{grade} {_meanwhile(results)}", meters)
    if missing == "holdout":
        advice = (
            "A holdout withholds a few lessons at random, which is what shows their effects. `lesson-hook setup` "
            "starts one; in a log of your own, record `withheld` and `epsilon`."
        )
        return FirstSteps("Start a holdout", advice, meters)
    if ungraded > graded:
        share = percent(ungraded / (graded + ungraded))
        return FirstSteps("Grade more of your sessions", f"{share} have no reward, and so add nothing. {grade}", meters)
    needed = results["settings"]["holdout"]
    advice = (
        f"Keep logging and grading. A lesson gets its first estimate after {needed['min_kept']} graded sessions "
        f"with it and {needed['min_withheld']} with it withheld. A firm answer takes many more."
    )
    return FirstSteps("Give it time", advice, meters)


def _meanwhile(results: Results) -> str:
    if others := [noun(reading.metric_of(results, name)) for name in results["metrics"] if name != REWARD]:
        return f"Meanwhile, with enough sessions, you will learn what lessons do to {some(others, 4)}."
    return "Those already logged count once they have one."


def _towards(n: int, needed: int) -> Progress:
    return Progress(f"{n:,}, which is enough to start" if n >= needed else f"{n:,} of {needed:,}", min(n / needed, 1))


def progress_of(lesson: Lesson, results: Results) -> Progress:
    """How near a lesson is to an answer: the share that it has of the data that finding the target effect takes."""
    causal, limits = reading.causal_of(lesson), results["settings"]["holdout"]
    obstacles = {
        "Not in use": lesson["verdict"] in reading.OUT_OF_USE,
        "Never matched": not lesson["match_rate"],
        "Exempt": lesson["policy"] == "exempt",
        "On hold": not reading.is_readable(results, lesson["metric"]) or (causal and causal["is_coin_broken"]),
        "Needs grades": lesson["metric"] == REWARD and not reading.count_of(results, "graded"),
        "Needs a holdout": not lesson["n_flipped"],
        "Needs better logs": causal and not (causal["skip_reason"] or "too_few").startswith("too_few"),
    }
    if lesson["finding"] in ("helps", "hurts") or lesson["verdict"] == "negligible":
        return Progress("Answered", 1)
    if obstacle := next((text for text, holds in obstacles.items() if holds), None):
        return Progress(obstacle)
    if causal is None or causal["detectable_delta"] is None or causal["delta"] is None:
        withheld = causal["n_withheld"] - causal["n_delivered_anyway"] if causal else 0
        is_short = withheld < limits["min_withheld"]
        return Progress(f"{withheld} of {limits['min_withheld']} withheld" if is_short else "Needs more sessions", 0)
    weeks, share = causal["weeks_to_answer"], min((limits["target_delta"] / causal["detectable_delta"]) ** 2, 1)
    if weeks is None or weeks > results["settings"]["pruning"]["too_rare_weeks"]:
        return Progress("Too rare to measure", share)
    if weeks == 0:
        return Progress("No clear effect", share)
    return Progress(f"{counted(weeks, 'week') if weeks < 104 else counted(weeks // 52, 'year')} or more", share)
