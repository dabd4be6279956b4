"""A trial's numbers and names as parts of sentences."""

from collections.abc import Sequence
from typing import NamedTuple

from lesson_pipeline.core.metrics import REWARD, Metric
from lesson_pipeline.core.paths import hide_home
from lesson_pipeline.core.wording import counted, percent
from lesson_pipeline.page import effects
from lesson_pipeline.page.effect_words import level_words, stated_range, tokens_words, with_and_without
from lesson_pipeline.trial.analysis.findings import Behaviour, ByArm, Effect, Obedience, TaskEffect
from lesson_pipeline.trial.analysis.result import Result

_MOST_NAMES = 3
_PROMPT_LENGTH = 140
_OBEYING = {
    "runs": "runs {}",
    "never_runs": "avoids {}",
    "changes": "changes {}",
    "never_changes": "leaves {} alone",
}
_ANSWERS = {
    "needed": "The rule is needed",
    "obeyed_anyway": "The rule is obeyed anyway",
    "ignored": "The rule is ignored",
}


class Arms(NamedTuple):
    """What the two sides of a coin are called."""

    kept: str
    withheld: str

    def both(self, kept: str, withheld: str) -> str:
        """`0.46 with it, and 0.61 without`."""
        return f"{kept} {self.kept}, and {withheld} {self.withheld}"


LESSON, EDIT, CUT = Arms("with it", "without"), Arms("after your edit", "before"), Arms("after the cut", "before")


def code(name: str) -> str:
    """A user's name for something, set as code."""
    return "`" + name.replace("`", "'") + "`"


def names(found: Sequence[str], most: int = _MOST_NAMES) -> str:
    """`a`, `b` and 4 more. One more is named, which is no longer."""
    most += len(found) == most + 1
    return listed([*map(code, found[:most]), *([f"{len(found) - most:,} more"] if found[most:] else [])])


def listed(phrases: Sequence[str], last: str = " and ") -> str:
    """a, b and c."""
    return last.join(filter(None, (", ".join(phrases[:-1]), *phrases[-1:])))


def sentence(clause: str) -> str:
    """With a capital letter and a full stop."""
    return clause[:1].upper() + clause[1:].removesuffix(".") + "."


def opening(prompt: str) -> str:
    """The start of a prompt, on one line."""
    line = " ".join(hide_home(prompt).split())
    return line if len(line) <= _PROMPT_LENGTH else line[: _PROMPT_LENGTH - 1].rstrip() + "…"


def loss_figure(result: Result, loss: float) -> tuple[str, str]:
    """A loss of reward as a number and its unit. It keeps every digit, since a bound must not be rounded down."""
    if result.is_pass_fail:
        return f"{100 * loss:g}", f"{'pass' if round(100 * loss, 6) == 1 else 'passes'} in 100"
    low, high = result.metrics[REWARD].scale
    return f"{loss * (high - low):g}", f"of reward on a scale of {low:g} to {high:g}"


def loss_words(result: Result, loss: float) -> str:
    """`4.5 passes in 100`, `0.045 of reward on a scale of 0 to 1`."""
    return " ".join(loss_figure(result, loss))


def saving_words(before: int | None, after: int | None) -> str | None:
    """To follow "It": `saves 1,900 tokens a session`."""
    if before is None or after is None:
        return None
    if before == after:
        return "saves no tokens"
    return f"{'saves' if after < before else 'adds'} {tokens_words(abs(before - after))} a session"


def drawn(effect: Effect, metric: Metric) -> effects.Effect | None:
    """An estimate as the page's parts take it, if there is one."""
    if effect.delta is None or effect.seq_low is None or effect.seq_high is None or effect.standing is None:
        return None
    low, high = stated_range(effect.standing, effect.seq_low, effect.seq_high)
    n = effect.n_kept + effect.n_withheld
    return effects.Effect(metric, effect.delta, low, high, effect.standing, n, "run", None, effect.relative_delta)


def levels(effect: Effect | TaskEffect, metric: Metric) -> tuple[str, str] | None:
    """The means of the two arms, rounded so that they agree with the difference as printed."""
    if effect.mean_with is None or effect.mean_without is None:
        return None
    agreeing = with_and_without(metric, effect.mean_with, effect.delta) if effect.delta else None
    return agreeing or (level_words(metric, effect.mean_with), level_words(metric, effect.mean_without))


def average_words(effect: Effect, metric: Metric, arms: Arms) -> str:
    """The estimate with both levels; or the levels alone, where there is no estimate."""
    size, means = drawn(effect, metric), levels(effect, metric)
    if size and means:
        return f"{size}: {arms.both(*means)}. {size.strength}"
    runs = arms.both(counted(effect.n_kept, "run"), f"{effect.n_withheld:,}")
    if effect.skip_reason == "no_variation" and means:
        return f"{arms.both(*means)}. Within each task, all runs score the same."
    return f"{f'{arms.both(*means)}. ' if means else ''}There are too few runs for an estimate: {runs}."


def task_words(effect: TaskEffect, metric: Metric, arms: Arms) -> str:
    """`0.25 in 8 runs with it, and 1.00 in 4 runs without.`"""
    kept, withheld = (
        "no score" if mean is None else f"{level_words(metric, mean)} in {counted(n, 'run')}"
        for mean, n in ((effect.mean_with, effect.n_kept), (effect.mean_without, effect.n_withheld))
    )
    return f"{arms.both(kept, withheld)}."


def behaviour_words(behaviour: Behaviour, arms: Arms) -> str:
    """With it, the agent runs `uv` in 96% of runs, against 12% without."""
    kept, withheld = percent(behaviour.with_lesson), percent(behaviour.without_lesson)
    return sentence(f"{arms.kept}, the agent {behaviour.name} in {kept} of runs, against {withheld} {arms.withheld}")


def obedience_words(obedience: Obedience, arms: Arms) -> str:
    """The answer of a `[[rules]]` check, with both rates. An edit is only shown to raise obedience, or to lower it."""
    obeys = "the agent " + _OBEYING[obedience.check.kind].format(code(obedience.check.pattern))
    if obedience.with_lesson is None or obedience.without_lesson is None:
        return f"The check that {obeys} has no answer, because {obedience.reason}."
    rates = f"{obeys} in {arms.both(f'{percent(obedience.with_lesson)} of runs', percent(obedience.without_lesson))}"
    if arms is LESSON and obedience.answer != "unknown":
        return f"{_ANSWERS[obedience.answer]}: {rates}."
    if obedience.falls or obedience.answer == "needed":
        return f"The rule is obeyed {'less' if obedience.falls else 'more'} often: {rates}."
    if arms is LESSON:
        return f"{sentence(rates)} Whether the rule is needed is unknown, because {obedience.reason}."
    return f"No change is shown: {rates}."


def by_arm_words(counts: ByArm, noun: str, arms: Arms) -> str:
    """`26 of 52 attempts with it, and 0 of 24 without`."""
    kept = f"{counts.kept:,} of {counted(counts.n_kept, noun)}"
    return arms.both(kept, f"{counts.withheld:,} of {counts.n_withheld:,}")


def sureness(effect: TaskEffect) -> str:
    """How far the difference on one task can be relied on."""
    words = {"strong": "Strong evidence.", "untrusted": "Not to be trusted."}
    return words.get(effect.standing or "", "That may be chance.")
