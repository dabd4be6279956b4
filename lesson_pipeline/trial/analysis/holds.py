"""Which lessons may be cut. A true proof can still delete a good rule, since it speaks only of these tasks' rewards."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from lesson_pipeline.core.metrics import REWARD
from lesson_pipeline.core.wording import counted, first_few, percent
from lesson_pipeline.stats.estimate import Floats
from lesson_pipeline.stats.steering import Beliefs, beliefs, passes_and_failures
from lesson_pipeline.trial.analysis.commands import runs_pattern
from lesson_pipeline.trial.analysis.findings import Behaviour
from lesson_pipeline.trial.analysis.obedience import is_within
from lesson_pipeline.trial.analysis.result import Held, HoldKind, LessonResult
from lesson_pipeline.trial.analysis.run_table import RunTable
from lesson_pipeline.trial.analysis.verdicts import Judged
from lesson_pipeline.trial.subject import TriedLesson

HOLDING_E = 100.0
"""Holding a lesson back costs little, so it takes less evidence than a finding does."""
RISK_SHARE = 0.06
"""A cut's expected loss may be this share of the margin. With few runs every lesson keeps some worth, so
the cut grows bolder with the budget."""


def holds_of(screen: Judged) -> dict[str, Held]:
    """The lessons that stay whatever they are worth, each with its first reason."""
    table, held = screen.table, {}
    watched, mentions = watched_runs(table), _Mentions(table)
    for place, result in enumerate(screen.lessons):
        name = result.lesson.lesson
        for kind, reason in _firm_reasons(result, watched[:, place], table):
            held[name] = Held(lesson=name, kind=kind, reason=reason)
            break
        if name not in held and name not in table.design.subject.may_cut:
            for kind, reason in _cautious_reasons(result, screen.conduct[place].clearest, mentions):
                held[name] = Held(lesson=name, kind=kind, reason=reason, may_be_lifted=True)
                break
    return held


def watched_runs(table: RunTable) -> Floats:
    """By arm and lesson: the runs of its text that have a reward and a record of what the agent did."""
    is_watched = np.array([run.footprint is not None and REWARD in run.scores for run in table.runs], dtype=bool)
    return np.asarray(table.flips.by_arm(is_watched[table.flips.run]).sum(axis=-1)[:, table.current])


def beliefs_about(table: RunTable) -> Beliefs:
    """For the table's lessons, on the reward. A task that lacks what a lesson names tells nothing of it."""
    y = table.values(REWARD)
    counts = passes_and_failures(table.flips.where(~np.isnan(y[table.flips.run])), y) * ~table.lacking
    return beliefs(counts[:, table.current])


def cheapest(lessons: Sequence[TriedLesson], worth: Floats, margin: float) -> tuple[str, ...]:
    """Those of least worth per token, as long as their worth together is a small part of the margin."""
    tokens = np.array([max(lesson.tokens or 1, 1) for lesson in lessons])
    chosen, room = set(), RISK_SHARE * margin
    for place in np.argsort(worth / tokens, kind="stable").tolist():
        if worth[place] <= room:
            chosen.add(place)
            room -= max(worth[place], 0)
    return tuple(lesson.lesson for place, lesson in enumerate(lessons) if place in chosen)


def _firm_reasons(result: LessonResult, watched: Floats, table: RunTable) -> Iterator[tuple[HoldKind, str]]:
    floors, reward = table.design.settings.holdout, result.effects[REWARD]
    if result.lesson.stays_because:
        yield "not_varied", result.lesson.stays_because
    if reward.helps:
        yield "helps", f"it helps on {first_few(reward.helps_on)}" if reward.helps_on else "it is shown to help"
    if result.lost.follows_coin or reward.is_coin_broken or reward.is_missing_unevenly:
        yield "in_doubt", "a failed check puts its results in doubt"
    if watched[0] < floors.min_kept or watched[1] < floors.min_withheld:
        yield "too_few_runs", f"only {counted(watched.sum(), 'run')} recorded what the agent does with and without it"


def _cautious_reasons(
    result: LessonResult, clearest: Behaviour | None, mentions: "_Mentions"
) -> Iterator[tuple[HoldKind, str]]:
    lesson, obedience, settings = result.lesson, result.obedience, mentions.table.design.settings
    answer = obedience.answer if obedience else None
    for name, effect in result.effects.items():
        is_gain = (effect.delta or 0) * settings.metric(name).direction > 0
        is_suspected = is_gain and (effect.e_value or 0) >= HOLDING_E and settings.metric(name).kind == "score"
        if name != REWARD and (effect.helps or is_suspected):
            yield "helps", f"it {'improves' if effect.helps else 'seems to improve'} {name}"
    if not result.effects[REWARD].harms:
        if obedience and answer == "needed":
            rates = f"{percent(obedience.with_lesson)} of runs with it, against {percent(obedience.without_lesson)}"
            yield "needed", f"the agent obeys it in {rates}"
        if clearest and clearest.e_value >= HOLDING_E:
            rates = f"{percent(clearest.with_lesson)} of runs with it, against {percent(clearest.without_lesson)}"
            yield "changes_behaviour", f"the agent {clearest.name} in {rates}"
        if lesson.target_grade != REWARD and not result.effect.harms:
            yield "other_target", f"its target is {lesson.target_grade}, and a proof speaks only of the reward"
        checks_the_ban = any(each.check.kind.startswith("never") for each in result.rules)
        if lesson.forbids and not (checks_the_ban and answer == "obeyed_anyway"):
            yield "forbids", "it forbids something, and these tasks may never tempt the agent"
        if obedience and answer == "unknown":
            yield "check_unknown", f"its check has no answer: {obedience.reason}"
    if (lesson.file or "").startswith("../"):
        yield "serves_others", "its file also serves other packages, whose tasks were not run"
    if 2 * len(result.lacking_tasks) >= len(mentions.table.tasks) > 0:
        yield "paths_lacking", f"it names paths that are missing in {counted(len(result.lacking_tasks), 'task')}"
    if (lesson.commands or lesson.paths) and not mentions.has_any(result):
        named = first_few([f"`{each}`" for each in (*lesson.commands, *lesson.paths)])
        yield "never_came_up", f"what it names ({named}) came up in no run, so these tasks may not need it"


class _Mentions:
    """What came up in the runs of each task."""

    def __init__(self, table: RunTable) -> None:
        self.table = table

    @cached_property
    def _by_task(self) -> dict[str, tuple[set[str], set[str], set[str]]]:
        found: dict[str, tuple[set[str], set[str], set[str]]] = {}
        for run in self.table.runs:
            if run.footprint:
                spans, commands, changed = found.setdefault(run.draw.task, (set(), set(), set()))
                spans.update(run.footprint.spans)
                commands.update(run.footprint.commands or ())
                changed.update(run.footprint.changed)
        return found

    def has_any(self, result: LessonResult) -> bool:
        """Whether a command or a path of the lesson came up, on a task that has what it names."""
        lesson = result.lesson
        return any(
            not spans.isdisjoint((*lesson.commands, *lesson.paths))
            or any(is_within(path, named) for named in lesson.paths for path in changed)
            or any(named in command for named in lesson.paths for command in commands)
            or any(runs_pattern(command, named) for named in lesson.commands for command in commands)
            for task, (spans, commands, changed) in self._by_task.items()
            if task not in result.lacking_tasks
        )
