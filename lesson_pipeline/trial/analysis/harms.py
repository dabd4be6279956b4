"""The phrases for which `--fail-on harm` fails."""

from collections.abc import Iterator, Sequence

from lesson_pipeline.core.metrics import REWARD
from lesson_pipeline.core.wording import first_few, percent
from lesson_pipeline.settings.declarations import Settings
from lesson_pipeline.trial.analysis.checks import SAME_CONDITIONS, SOME_RUN_PASSES, by_arm_words
from lesson_pipeline.trial.analysis.findings import Check, Effect
from lesson_pipeline.trial.analysis.result import LessonResult


def of_checks(checks: Sequence[Check]) -> Iterator[str]:
    """A trial that could not have shown harm must not pass a gate."""
    for check in checks:
        if check.name in (SAME_CONDITIONS, SOME_RUN_PASSES) and not check.passed:
            yield check.title[0].lower() + check.title[1:]


def of_lesson(result: LessonResult, settings: Settings) -> Iterator[str]:
    if result.does_harm and not result.dismissed:
        name = next(name for name in (result.metric, *result.costs) if _is_harmed(result.effects[name], settings))
        yield f"{result.lesson.lesson} {_worsens(result.effects[name])}"
    yield from _lost(result)


def of_edit(coin: LessonResult, settings: Settings) -> Iterator[str]:
    """An edit does harm even if it makes up for that on other tasks."""
    if coin.effects[REWARD].harms:
        yield f"the edit {_worsens(coin.effects[REWARD])}"
    yield from falls(coin, settings)
    yield from _lost(coin)


def falls(coin: LessonResult, settings: Settings) -> tuple[str, ...]:
    """The grades and the checks that a change is shown to make worse."""
    effects = [coin.effects[name] for name in coin.costs]
    grades = [f"the change {_worsens(effect)}" for effect in effects if _is_harmed(effect, settings)]
    rules = [
        f"{rule.check.lesson} is obeyed in {percent(rule.with_lesson)} of runs after the change, and "
        f"{percent(rule.without_lesson)} before"
        for rule in coin.rules
        if rule.falls
    ]
    return (*grades, *rules)


def _is_harmed(effect: Effect, settings: Settings) -> bool:
    return effect.harms and settings.metric(effect.metric).kind == "score"


def _worsens(effect: Effect) -> str:
    words = "lowers the reward" if effect.metric == REWARD else f"worsens {effect.metric}"
    if effect.harms_on:
        return f"{words} on {first_few(effect.harms_on)}"
    if effect.standing == "strong" and not effect.helps:
        return words
    return f"{words} on some task" + (f", probably {first_few(effect.likely_harms_on)}" * bool(effect.likely_harms_on))


def _lost(result: LessonResult) -> Iterator[str]:
    lost = result.lost
    if lost.follows_coin and lost.kept > lost.withheld:
        yield f"attempts fail with no score: {by_arm_words(result.lesson.lesson, lost)}"
