"""The first screen: the results in a sentence, what is measured, and the tiles."""

from typing import NamedTuple

from lesson_pipeline.core.metrics import REWARD
from lesson_pipeline.core.wording import counted
from lesson_pipeline.page.effect_words import level_words, noun, tokens_text
from lesson_pipeline.weekly.report import changes, decisions, lookups, trend, trust, unproven
from lesson_pipeline.weekly.report.document import Lesson, Results
from lesson_pipeline.weekly.report.lookups import side_effects

ADD_SETTING = "Add this to lesson-pipeline.toml, and run again:"

_NO_VALUE = "–"
_OBSTACLES = {"grades": "needs grades", "holdout": "needs a holdout"}
_HEADLINES = {
    "sessions": "No sessions have been logged yet",
    "grades": "Nothing can be judged without grades",
    "holdout": "Without a holdout, nothing shows yet which lessons help",
    "time": "It is too early to say which lessons help",
}


class Tile(NamedTuple):
    """One figure of the first screen, and the place on the page that explains it."""

    label: str
    value: str
    remark: str
    target: str
    tone: str = ""


def headline(results: Results) -> str:
    """The results in a sentence; in two, if the unproven lessons together have an answer."""
    if not results["is_healthy"]:
        causes = [check["title"] for check in trust.warnings(results) if trust.is_cause(check, results)]
        return f"The experiment is broken. {causes[0]}." if causes else "The experiment is broken."
    return " ".join(filter(None, (unproven.together_sentence(results), _one_by_one(results))))


def _one_by_one(results: Results) -> str:
    missing, n_to_do = trust.missing_piece(results), len(lookups.to_dos(results))
    to_do = f"there {'are' if n_to_do > 1 else 'is'} {counted(n_to_do, 'thing')} to do"
    if missing == "grades" and results["main_metric"] != REWARD:
        return _without_rewards(results)
    if missing == "grades" and results["settings_to_add"]:
        return "Your logs have figures that are not being read."
    if missing:
        return f"{_HEADLINES[missing]}, but {to_do}." if n_to_do else f"{_HEADLINES[missing]}."
    helps, hurts = (len(decisions.shown_to(results, finding)) for finding in ("helps", "hurts"))
    if helps and hurts:
        found = f"{_lessons(hurts, 'hurt')} and {helps:,} {'helps' if helps == 1 else 'help'}"
    elif helps or hurts:
        found = _lessons(helps or hurts, "help" if helps else "hurt")
    else:
        found = f"No {'single ' if unproven.together(results) else ''}lesson is shown to help or hurt"
        found += " overall" if n_to_do else ""
    if not n_to_do:
        to_do = _short_of_a_to_do(results)
    clauses = [*filter(None, (found, changes.headline_clause(results)))]
    if not n_to_do or not all(lookups.change_to_undo(each, results) for each in lookups.to_dos(results)):
        clauses.append(to_do)
    return f"{', '.join(clauses[:-1])}, and {clauses[-1]}."


def _short_of_a_to_do(results: Results) -> str:
    if n := len(results["prune_candidates"]):
        return f"{counted(n, 'lesson')} can go"
    return (
        "there is something to mend"
        if trust.doubts(results) or results["settings_to_add"]
        else "there is nothing to do"
    )


def _without_rewards(results: Results) -> str:
    limit = "quality cannot be judged without a reward"
    moved = list(filter(None, (side_effects(lesson, results) for lesson in results["lessons"])))
    if moved:
        names = sorted({noun(effect.metric) for effects in moved for effect in effects})
        return f"{_lessons(len(moved), 'clearly change')} {' or '.join(names)}, but {limit}."
    if trust.has_estimates(results):
        return f"No lesson clearly changes anything so far, and {limit}."
    return f"It is too early to say what lessons change, and {limit}."


def _lessons(n: int, verb: str) -> str:
    return f"{counted(n, 'lesson')} {verb}s" if n == 1 else f"{counted(n, 'lesson')} {verb}"


def what_is_measured(results: Results) -> str | None:
    """The metric, its scale and its typical value, and how an effect comes about."""
    if results["typical"] is None:
        return None
    metric = lookups.metric_of(results, results["main_metric"])
    typical = level_words(metric, results["typical"])
    if metric.kind == "amount":
        scale = f"This report measures {noun(metric)}; the average is {typical} a session."
    else:
        low, high = metric.scale
        name = noun(metric).removeprefix("the ")
        scale = f"Each session gets a score from {low:g} to {high:g}, its {name}; the average is {typical}."
    if trust.missing_piece(results) == "holdout":
        return scale
    return f"{scale} Each lesson is withheld at random from some sessions (the holdout), to compare with and without."


def tiles(results: Results) -> list[Tile]:
    """What cannot be judged yet is a dash, never 0."""
    missing = trust.missing_piece(results)
    obstacle = _OBSTACLES.get(missing or "", "not yet") if results["is_healthy"] else "on hold"
    can_judge = results["is_healthy"] and missing is None
    counts = (
        ("Helping", "helps", decisions.shown_to(results, "helps"), "strong evidence"),
        ("Hurting", "hurts", decisions.shown_to(results, "hurts"), "strong evidence"),
        ("Unknown", "unknown", decisions.decided(results, "unknown"), "too little evidence"),
    )
    found = [
        Tile(label, f"{len(lessons):,}", remark, f"lessons?show={kind}", kind if lessons else "")
        if can_judge
        else Tile(label, _NO_VALUE, obstacle, "lessons")
        for label, kind, lessons, remark in counts
    ]
    to_dos = lookups.to_dos(results)
    n_new = sum(is_new(lesson, results) for lesson in to_dos)
    remark = f"{n_new:,} new this week" if n_new else "for you to decide" if to_dos else "nothing for now"
    if to_dos or can_judge:
        found.append(Tile("To do", f"{len(to_dos):,}", remark, "to-do"))
    else:
        found.append(Tile("To do", _NO_VALUE, obstacle, "to-do"))
    if n_can_go := len(decisions.decided(results, "can_go")):
        found.append(Tile("Can go", f"{n_can_go:,}", "unused or worth little", "what-can-go"))
    answer = trend.answer(results)
    return [*found, Tile("Getting better?", answer.word, answer.remark, "trend", answer.tone), _tokens_tile(results)]


def _tokens_tile(results: Results) -> Tile:
    size, unsized = results["tokens"]["per_session"], results["tokens"]["n_unsized"]
    if size is None:
        return Tile("Lesson tokens", _NO_VALUE, "no lesson's size is known", "lessons")
    remark = f"a session, without {unsized:,} of unknown size" if unsized else "a session (est.)"
    return Tile("Lesson tokens", tokens_text(size), remark, "lessons?sort=-tokens")


def changed_decisions(results: Results) -> list[tuple[Lesson, str]]:
    """The lessons whose verdict has changed since the last snapshot, each with the label of the earlier one."""
    before = {each["lesson"]: each["before"] for each in results["changes"]["verdicts"]} if results["changes"] else {}
    found = ((lesson, before[lesson["lesson"]]) for lesson in results["lessons"] if lesson["lesson"] in before)
    earlier = ((lesson, decisions.decision_in(verdict or "wait")) for lesson, verdict in found)
    return [(lesson, decisions.LABELS[was]) for lesson, was in earlier if was != decisions.decision_of(lesson, results)]


def is_new(lesson: Lesson, results: Results) -> bool:
    """Whether its verdict differs from that of the last snapshot."""
    changed = results["changes"]["verdicts"] if results["changes"] else ()
    return any(change["lesson"] == lesson["lesson"] for change in changed)
