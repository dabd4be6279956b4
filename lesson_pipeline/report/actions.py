"""What should I do? To-dos with their commands, the user's own changes, and what could go."""

import shlex
from typing import NamedTuple

from lesson_pipeline.effect_words import noun
from lesson_pipeline.metrics import REWARD
from lesson_pipeline.report import reading
from lesson_pipeline.report.document import Lesson, Results
from lesson_pipeline.report.effects import Effect, Row, effect_of, size_of, tokens_text, tone_of
from lesson_pipeline.report.rows import Candidate, Change, Group
from lesson_pipeline.wording import counted, percent

CHANGE_KINDS = {
    "rewrite": "rewritten",
    "keywords": "new keywords",
    "rename": "renamed",
    "archival": "archived",
    "promotion": "promoted",
}
OUTCOMES = {
    "worked": "Worked",
    "made_it_worse": "Made it worse",
    "changed": "Changed",
    "within_noise": "Within noise",
    "too_early": "Too early",
    "cannot_tell": "Cannot tell",
}
CANDIDATES = "The list holds candidates, not verdicts: a lesson on it may still help."
_UNPROVEN = "unproven"


class Command(NamedTuple):
    """A line to type, and what it is for."""

    purpose: str
    line: str


def apply_line(results: Results, *lessons: str) -> str:
    """The `apply` command for this run's folders."""
    names = ["--", *lessons] if any(name.startswith("-") for name in lessons) else lessons
    return shlex.join(["lesson-pipeline", "apply", results["run"]["source"], "--out", results["run"]["out"], *names])


def candidacy(lesson: Lesson, results: Results) -> Candidate | None:
    """Its row of the prune list, if it is on it."""
    name = lesson["lesson"]
    return next((row for row in results["prune_candidates"] if row["lesson"] == name), None)


def command_for(lesson: Lesson, results: Results) -> Command | None:
    """Only where `apply` would accept the lesson."""
    verdict = lesson["verdict"]
    purposes = {
        "To archive it": verdict == "archive",
        "To promote it": verdict == "promote",
        "To drop the keyword": verdict == "narrow_trigger" and lesson["keyword_to_drop"],
        "If you archive it": verdict in ("review", "negligible") or candidacy(lesson, results),
    }
    purpose = next((purpose for purpose, applies in purposes.items() if applies), None)
    if purpose is None or not results["is_healthy"] or not lesson["file"]:
        return None
    return Command(purpose, apply_line(results, lesson["lesson"]))


def change_effect(change: Change, results: Results) -> Effect | None:
    """What a change did to the lesson's effect, where that is what it is judged by."""
    if change["quantity"] != "delta":
        return None
    tone = {"worked": "helps", "made_it_worse": "hurts"}.get(change["outcome"], "unsure")
    return effect_of(
        reading.metric_of(results, change["metric"]), change["difference"], change["ci_low"], change["ci_high"], tone
    )


def prune_sentence(results: Results) -> str | None:
    """The prune list in all."""
    candidates = results["prune_candidates"]
    if not candidates:
        return None
    sizes = [row["tokens_per_session"] for row in candidates if row["tokens_per_session"] is not None]
    saving = f", which would save an estimated {tokens_text(sum(sizes))} tokens a session" if sum(sizes) >= 1 else ""
    return f"{counted(len(candidates), 'lesson')} could go{saving}. {CANDIDATES}"


def largest_benefit(candidate: Candidate, results: Results) -> str:
    """The most that the data still allow a candidate to be worth."""
    benefit, metric = candidate["largest_benefit"], reading.metric_of(results, candidate["metric"])
    if benefit is None:
        return "Nothing shows how much it could help."
    if benefit <= 0:
        return "The data leave no room for a benefit."
    return f"It could still be worth up to {size_of(metric, benefit * metric.direction)}."


def unproven_rows(results: Results) -> list[Row]:
    """What removing all the unproven lessons would save, risk and assume; nothing without an estimate on the reward."""
    groups = [row for row in results["lesson_groups"] if row["group"] == _UNPROVEN and row["removal_delta"] is not None]
    main = next((row for row in groups if row["metric"] == REWARD), None)
    if main is None or not reading.is_readable(results, main["metric"]):
        return []
    saves = f"Their sizes are not known, but the average session has {main['deliveries_per_session']:.1f} of them."
    if main["tokens_per_session"] is not None:
        share = percent(main["tokens_per_session"] / reading.known(results["tokens"]["per_session"]))
        saves = (
            f"An estimated {tokens_text(main['tokens_per_session'])} tokens a session, {share} of all lesson tokens."
        )
    risks = [_removal(row, results) for row in groups if row is main or row["finding"]]
    n_weeks = sum(str(row["week"]) <= str(results["week"]) for row in results["weekly_context"])
    weeks = counted(min(n_weeks, results["settings"]["pruning"]["group_weeks"]), "week")
    assumes = (
        f"That their effects add up, and are today what they were on average over the last {weeks}. A mean can hide "
        "one valuable lesson, or one that guards against something rare, so read them first."
    )
    return [
        Row("It would remove", f"{counted(main['n_lessons'], 'lesson')} with no proven effect."),
        Row("It would save", saves),
        Row("It would risk", " ".join(risks)),
        Row("This assumes", assumes),
    ]


def _removal(group: Group, results: Results) -> str:
    metric = reading.metric_of(results, group["metric"])
    effect = reading.known(
        effect_of(metric, group["removal_delta"], group["removal_low"], group["removal_high"], "unsure")
    )
    change = f"In the average session, {noun(metric)} could change by anything from {effect.range}"
    way = {"helps": "better", "hurts": "worse"}.get(group["finding"] or "")
    finding = f" There is strong evidence that the average unproven lesson makes it {way}." if way else ""
    return f"{change}; the best estimate is {effect.size}.{finding}"


def folder_rows(results: Results) -> list[Row]:
    """The mean effect of a lesson in each folder."""
    name = results["main_metric"]
    return [
        Row(
            row["group"],
            f"{counted(row['n_lessons'], 'lesson')}; tokens a session: {tokens_text(row['tokens_per_session'])}",
            effect_of(
                reading.metric_of(results, name),
                row["delta"],
                row["seq_low"],
                row["seq_high"],
                row["finding"] or tone_of(name, results),
            ),
        )
        for row in results["lesson_groups"]
        if row["metric"] == name and row["group"] != _UNPROVEN and row["delta"] is not None
    ]
