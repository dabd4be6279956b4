"""A ruling in words: the case's numbers as phrases, filled into the sentences of `verdict_texts`."""

from collections.abc import Callable
from dataclasses import dataclass

from lesson_pipeline.core.wording import counted, first_few, percent
from lesson_pipeline.page.effect_words import against_words, effect_words, in_unit, noun, range_words, stated_range
from lesson_pipeline.settings.declarations import Settings
from lesson_pipeline.weekly.analysis.advice.verdict_inputs import Case, Row
from lesson_pipeline.weekly.analysis.advice.verdict_rules import Ruling, gain, parts
from lesson_pipeline.weekly.analysis.advice.verdict_texts import FACTS, OUT_OF_USE, STEPS_OF_FACTS, TEXTS

_SAME_SIZE = 0.9
"""A gain that is still this share of itself after allowing for luck is not given twice."""


def in_words(ruling: Ruling, case: Case, settings: Settings) -> tuple[str, str]:
    """The reason and the next step."""
    text, phrases = TEXTS[ruling.code], _Phrases(case, settings)
    remarks = [] if text.verdict in OUT_OF_USE else _remarks(case, ruling, settings)
    sentences = " ".join([*remarks, text.reason, *(FACTS[fact] for fact in ruling.facts)])
    step = next((STEPS_OF_FACTS[fact] for fact in ruling.facts if fact in STEPS_OF_FACTS), text.next_step)
    return sentences.format_map(phrases), step.format_map(phrases)


def _remarks(case: Case, ruling: Ruling, settings: Settings) -> list[str]:
    remarks = []
    if case.is_ghost:
        remarks.append("Its file was not found, but it is still being delivered.")
    if case.rewritten_at:
        counts = (
            ""
            if ruling.code in ("hurts_over_all_texts", "maybe_mended", "some_text_hurts")
            else ", and only the new text counts"
        )
        remarks.append(f"It was rewritten on {case.rewritten_at.date()}{counts}.")
    if settings.metric(case.target_grade).kind == "amount":
        remarks.append(
            "Its target, {case.target_grade}, is an amount. Only a score can be a target, because giving up is cheap "
            "too, so this is on the reward."
        )
    elif case.metric.name != case.target_grade:
        remarks.append("Its target, {case.target_grade}, has no scores, so this is on the reward.")
    return remarks


@dataclass(frozen=True)
class _Phrases:
    """Works out only the phrases that a sentence asks for."""

    case: Case
    settings: Settings

    def __getitem__(self, name: str) -> object:
        return PHRASES[name](self.case, self.settings)


def _sample(case: Case) -> str:
    return counted(case.n_kept + case.n_withheld, "session")


def _effect(case: Case) -> str:
    return f"{against_words(case.metric, case.mean_with or 0, case.delta or 0)} Strong evidence, from {_sample(case)}."


def _effect_of_all_texts(case: Case) -> str:
    row = case.all_texts or {}
    against = against_words(case.metric, row["mean_with"], row["delta"])
    return f"Over all its texts, it does harm. {against} Strong evidence, from {counted(row['n'], 'session')}."


def _range(case: Case) -> str:
    return range_words(case.metric, *stated_range(case.standing, case.seq_low or 0, case.seq_high or 0))


def _less_luck(case: Case) -> str:
    if gain(case, case.shrunk_delta) >= _SAME_SIZE * gain(case, case.delta):
        return ""
    return f" Allowing for luck, expect about {in_unit(case.metric, case.shrunk_delta or 0)}."


def _in_parts(case: Case, sign: int) -> str:
    return first_few([_in_segment(case, row) for row in parts(case, sign)])


def _in_segment(case: Case, row: Row) -> str:
    dimension = row["dimension"].replace("_", " ")
    return f"{effect_words(case.metric, row['delta'])} where the {dimension} is {row['segment']}"


def _on_another(row: Row, settings: Settings) -> str:
    return effect_words(settings.metric(row["metric"]), row["delta"], row["relative_delta"])


def _uncapped(row: Row, settings: Settings) -> str:
    return effect_words(settings.metric(row["metric"]), row["uncapped_delta"], row["uncapped_relative_delta"])


def _costs(case: Case, settings: Settings) -> str:
    def cost(row: Row) -> str:
        if row["is_cost"]:
            return _on_another(row, settings)
        whole = _uncapped(row, settings)
        return (
            f"{whole}, mostly through a few: {percent(row['over_cap_kept'])} of sessions with it are extreme, "
            f"and {percent(row['over_cap_withheld'])} without"
        )

    return ". It also ".join(map(cost, (case.costs or [])[:3]))


def _way_to_a_coin(case: Case) -> str:
    if case.has_holdout:
        return "let it match where the holdout runs, to learn its effect"
    return "start a holdout (`lesson-hook setup` prints the settings) to learn its effect"


PHRASES: dict[str, Callable[[Case, Settings], object]] = {
    "case": lambda case, _: case,
    "settings": lambda _, settings: settings,
    "sample": lambda case, _: _sample(case),
    "metric": lambda case, _: noun(case.metric),
    "effect": lambda case, _: _effect(case),
    "effect_of_all_texts": lambda case, _: _effect_of_all_texts(case),
    "does": lambda case, _: effect_words(case.metric, case.delta or 0),
    "range": lambda case, _: _range(case),
    "expected": lambda case, _: in_unit(case.metric, case.shrunk_delta or 0),
    "less_luck": lambda case, _: _less_luck(case),
    "lately": lambda case, _: (
        f" In the recent weeks it seems that it {effect_words(case.metric, case.recent_effect)}."
        if case.recent_effect
        else ""
    ),
    "gains_in_parts": lambda case, _: _in_parts(case, 1),
    "harms_in_parts": lambda case, _: _in_parts(case, -1),
    "gains": lambda case, settings: " and ".join(_on_another(row, settings) for row in (case.gains or [])[:2]),
    "costs": _costs,
    "uncapped_saving": lambda case, settings: _uncapped(case.uncapped_saving or {}, settings),
    "leaning": lambda case, settings: _on_another(case.leaning or {}, settings),
    "twins": lambda case, _: first_few((case.together or {})["twins"]),
    "joint_effect": lambda case, _: effect_words(case.metric, (case.together or {})["delta"]),
    "dimension": lambda case, _: (case.differs_by or "").replace("_", " "),
    "plain_gap": lambda case, _: f"{in_unit(case.metric, case.version_delta or 0)} worse on {noun(case.metric)}",
    "sole_share": lambda case, _: percent(case.sole_share),
    "missing_kept": lambda case, _: percent(case.missing_kept),
    "missing_withheld": lambda case, _: percent(case.missing_withheld),
    "times_kept": lambda case, _: counted(case.n_kept, "time"),
    "n_without": lambda case, _: case.n_withheld - case.n_delivered_anyway,
    "undated": lambda case, _: counted(case.n_undated or 0, "session"),
    "deliveries": lambda case, _: counted(case.n_sessions, "session"),
    "recent_deliveries": lambda case, _: counted(case.n_recent, "recent session"),
    "target": lambda case, settings: in_unit(case.metric, settings.holdout.target_delta),
    "more_weeks": lambda case, _: counted(case.weeks_to_answer or 0, "more week"),
    "years": lambda case, _: counted((case.weeks_to_answer or 0) // 52 or 1, "year"),
    "way_to_a_coin": lambda case, _: _way_to_a_coin(case),
}
"""What a sentence may have in braces."""
