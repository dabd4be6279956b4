"""What to do about each lesson: the first rule that fits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from msgspec.structs import replace

from lesson_pipeline.catalog.ids import LessonIds
from lesson_pipeline.core.metrics import REWARD
from lesson_pipeline.settings.declarations import Settings
from lesson_pipeline.trial.analysis.behaviours import Conduct, conduct_of
from lesson_pipeline.trial.analysis.checks import SAME_CONDITIONS, SOME_RUN_PASSES, Health, examine
from lesson_pipeline.trial.analysis.effects import effects_of
from lesson_pipeline.trial.analysis.findings import Effect
from lesson_pipeline.trial.analysis.obedience import obedience_of
from lesson_pipeline.trial.analysis.result import Category, LessonResult, Ruling, Verdict
from lesson_pipeline.trial.analysis.run_table import RunTable
from lesson_pipeline.trial.ledger.entries import LostAttempt

_TO_KEEP = ("helps", "helps_on_tasks", "helps_elsewhere", "needed")
_HARMFUL = ("hurts", "hurts_on_tasks", "worsens_a_score")
_TO_REVIEW = (*_HARMFUL, "mixed", "hurts_if_graded", "costs", "missing_unevenly", "lost_unevenly")


@dataclass(frozen=True)
class Judged:
    """Some runs, and all that their coins show."""

    table: RunTable
    health: Health
    lessons: Sequence[LessonResult]
    conduct: Sequence[Conduct]

    @cached_property
    def by_id(self) -> dict[str, LessonResult]:
        return {each.lesson.lesson: each for each in self.lessons}


def judge(table: RunTable, lost: Sequence[LostAttempt], changes: Sequence[str]) -> Judged:
    settings, health = table.design.settings, examine(table, lost, changes)
    effects, conduct = effects_of(table, health), conduct_of(table)
    rules, all_texts = obedience_of(table, health.is_healthy), _over_all_texts(table, health, effects)
    n_flips, texts = table.flips.by_coin(), dict[str, dict[str, int]]()
    for coin, (name, version) in enumerate(table.texts):
        texts.setdefault(name, {})[version] = coin
    lessons = []
    for place, (lesson, coin) in enumerate(zip(table.lessons, table.current, strict=True)):
        own, target = effects[coin], lesson.target_grade
        metric = target if target in own and settings.metric(target).kind == "score" else REWARD
        others = [effect for name, effect in own.items() if name != metric]
        facts = LessonResult(
            lesson=lesson,
            verdict="wait",
            ruling="unsure",
            category="unknown",
            metric=metric,
            effects=own,
            all_texts=all_texts[place],
            earlier_texts={version: effects[each] for version, each in texts[lesson.lesson].items() if each != coin},
            n_flipped=int(sum(n_flips[each] for each in texts[lesson.lesson].values())),
            finding=_finding(own[metric], settings),
            gains=tuple(effect.metric for effect in others if effect.helps),
            costs=tuple(effect.metric for effect in others if _is_cost(effect, settings)),
            behaviours=conduct[place].shown if health.is_healthy else (),
            rules=rules[place],
            lost=health.lost[place],
            put_back=health.put_back[place],
            lacking_tasks=tuple(table.tasks[task] for task in table.lacking[coin].nonzero()[0]),
        )
        lessons.append(_decided(facts, health, settings))
    return Judged(table, health, lessons, conduct)


def with_verdict(lesson: LessonResult, verdict: Verdict, ruling: Ruling, settings: Settings) -> LessonResult:
    """The settings may take a verdict off the to-do list. A dismissal that names no verdict covers all."""
    asks_for_change, name = verdict in ("archive", "review"), lesson.lesson.lesson
    reasons = (
        each.reason
        for each in settings.verdicts.dismissed
        if asks_for_change and each.verdict in (None, verdict) and LessonIds([name]).read(each.lesson) == name
    )
    dismissed = next(reasons, None)
    action = "archive" if verdict == "archive" else None
    is_to_do = asks_for_change and dismissed is None
    return replace(lesson, verdict=verdict, ruling=ruling, action=action, dismissed=dismissed, is_to_do=is_to_do)


def _over_all_texts(
    table: RunTable, health: Health, effects: Sequence[Mapping[str, Effect]]
) -> list[Mapping[str, Effect]]:
    if len({lesson for lesson, _ in table.texts}) < len(table.texts):
        table = RunTable([replace(run, versions={}) for run in table.runs], table.lessons, table.design)
        effects = effects_of(table, health)
    return [effects[coin] for coin in table.current]


def _gain(effect: Effect, settings: Settings) -> float:
    """Positive if good, and 0 if unknown."""
    return (effect.delta or 0.0) * settings.metric(effect.metric).direction


def _finding(effect: Effect, settings: Settings) -> Literal["helps", "hurts", "early_sign"] | None:
    if effect.standing == "strong":
        return "helps" if _gain(effect, settings) > 0 else "hurts"
    if effect.helps != effect.harms:
        return "helps" if effect.helps else "hurts"
    return "early_sign" if effect.standing == "early_sign" else None


def _is_cost(effect: Effect, settings: Settings) -> bool:
    """Any harm to a score counts. An amount must be clearly worse, perhaps only in runs that the cap hides."""
    metric, most = settings.metric(effect.metric), settings.amounts.max_worsening
    if metric.kind == "score":
        return effect.harms

    def is_too_much(delta: float | None, share: float | None) -> bool:
        return metric.direction * (delta or 0.0) < 0 and (share is None or abs(share) > most)

    more_extremes = (effect.over_cap_kept or 0.0) - (effect.over_cap_withheld or 0.0)
    runs_away = effect.is_over_cap_unevenly and more_extremes * (effect.uncapped_delta or 0.0) > 0
    if runs_away and effect.standing != "untrusted":
        return is_too_much(effect.uncapped_delta, effect.uncapped_relative_delta)
    return effect.standing == "strong" and is_too_much(effect.delta, effect.relative_delta)


def _decided(facts: LessonResult, health: Health, settings: Settings) -> LessonResult:
    effect, obedience = facts.effect, facts.obedience
    gains_a_score, costs_a_score = (
        any(settings.metric(name).kind == "score" for name in names) for names in (facts.gains, facts.costs)
    )
    is_strong, is_loss = effect.standing == "strong", _gain(effect, settings) < 0
    rulings: dict[Ruling, object] = {
        "not_varied": facts.lesson.stays_because and not effect.n_kept + effect.n_withheld,
        "outdated": health.fails(SAME_CONDITIONS),
        "lost_unevenly": facts.lost.follows_coin,
        "nothing_passed": health.fails(SOME_RUN_PASSES),
        "missing_unevenly": effect.is_missing_unevenly,
        "hurts_if_graded": effect.standing == "graded_only" and is_loss,
        "mixed": effect.helps and effect.harms,
        "hurts": effect.harms and is_strong,
        "hurts_on_tasks": effect.harms,
        "worsens_a_score": costs_a_score,
        "costs": facts.costs,
        "helps": effect.helps and is_strong,
        "helps_on_tasks": effect.helps,
        "helps_elsewhere": gains_a_score,
        "needed": obedience and obedience.answer == "needed",
        "inverted": facts.metric in health.inverted,
        "broken_coin": effect.is_coin_broken,
        "unhealthy": not health.is_healthy,
        "no_grades": 1 in (effect.missing_kept, effect.missing_withheld) and not effect.n_kept + effect.n_withheld,
        "new_text": facts.earlier_texts and not effect.n_kept + effect.n_withheld,
        "no_variation": effect.skip_reason == "no_variation",
        "too_few": effect.skip_reason,
        "only_if_graded": effect.standing == "graded_only",
        "early_sign": effect.standing == "early_sign",
        "unsure": True,
    }
    ruling = next(name for name, holds in rulings.items() if holds)
    helps, harms = effect.helps or gains_a_score or rulings["needed"], effect.harms or costs_a_score
    categories: dict[Category, object] = {
        "not_varied": ruling == "not_varied",
        "mixed": helps and harms,
        "harms": harms,
        "costs": facts.costs,
        "helps": effect.helps or gains_a_score,
        "changes_behaviour": facts.behaviours or rulings["needed"],
        "obeyed_anyway": obedience and obedience.answer == "obeyed_anyway",
        "ignored": obedience and obedience.answer == "ignored",
        "unknown": True,
    }
    category = next(name for name, holds in categories.items() if holds)
    does_harm = ruling in _HARMFUL or (ruling == "mixed" and ((is_strong and is_loss) or costs_a_score))
    verdict: Verdict = "review" if ruling in _TO_REVIEW else "keep" if ruling in _TO_KEEP else "wait"
    return with_verdict(replace(facts, category=category, does_harm=does_harm), verdict, ruling, settings)
