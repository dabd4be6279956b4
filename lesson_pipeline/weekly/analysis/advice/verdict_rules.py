"""What to do about one lesson: the code of the first rule that fits. `verdict_texts` has each code's verdict and words.

Only an effect whose standing is `strong` shows that a lesson helps or hurts. Associations can hold a verdict back, or
point to a lesson worth reading.
"""

from typing import NamedTuple

from lesson_pipeline.settings.declarations import Settings
from lesson_pipeline.weekly.analysis.advice.verdict_inputs import Case, Row


class Ruling(NamedTuple):
    """A rule's code, and the codes of further facts that bear on it, such as what held a stronger verdict back."""

    code: str
    facts: tuple[str, ...] = ()


def rule(case: Case, settings: Settings) -> Ruling:
    """One lesson's ruling in one week."""
    code, facts = (
        _out_of_use(case)
        or _harmful(case)
        or _harmful_elsewhere(case, settings)
        or _helpful(case, settings)
        or _together(case, settings)
        or _badly_aimed(case, settings)
        or _idle(case, settings)
        or _suspect(case, settings)
        or _no_experiment(case)
        or _faulty_experiment(case)
        or _too_little_evidence(case, settings)
    )
    return Ruling(code, facts + _those(uncapped_saving=case.uncapped_saving))


def gain(case: Case, delta: float | None) -> float:
    """Positive if good. What is missing is not a number, so that it passes no test."""
    return float("nan") if delta is None else delta * case.metric.direction


def parts(case: Case, sign: int) -> list[Row]:
    """The segments in which it helps (1) or hurts (−1)."""
    return [row for row in case.parts or () if sign * gain(case, row["delta"]) > 0]


def _helps(case: Case) -> bool:
    return case.standing == "strong" and gain(case, case.delta) > 0


def _is_within(low: float | None, high: float | None, limit: float) -> bool:
    return low is not None and high is not None and max(-low, high) <= limit


def _those(**facts: object) -> tuple[str, ...]:
    return tuple(name for name, holds in facts.items() if holds)


def _out_of_use(case: Case) -> Ruling | None:
    if case.graduated_to and not (case.still_matches and case.gate_causal):
        return Ruling("graduated")
    if case.is_ghost and not case.still_matches:
        return Ruling("lost" if _helps(case) else "ghost")
    if case.status in (None, "active"):
        return None
    return Ruling("retired_but_delivered" if case.still_matches else "retired")


def _harmful(case: Case) -> Ruling | None:
    if case.standing == "graded_only" and gain(case, case.delta) < 0:
        return Ruling("hurts_if_graded")
    if not case.gate_causal:
        return None
    if case.policy == "exempt":
        return Ruling("hurts_but_exempt")
    if benefits := _those(gains=any(row["is_score"] for row in case.gains or ()), helps_in_parts=parts(case, 1)):
        return Ruling("hurts_and_helps", benefits)
    doubts = _those(other_target=case.metric.name != case.target_grade, moves_inverted=case.moves_inverted)
    if doubts := doubts or _association_doubts(case):
        return Ruling("hurts_unconfirmed", doubts)
    return Ruling("hurts", (*_those(hurts_in_parts=parts(case, -1)), "looks_bad"))


def _association_doubts(case: Case) -> tuple[str, ...]:
    if case.gate_observational and case.gate_recent:
        return ()
    if case.version_delta is None:
        return ("no_association",)
    if case.gate_observational:
        return ("looks_fine_lately",)
    return ("looks_harmless",) if gain(case, case.version_delta) >= 0 else ("looks_mild",)


def _harmful_elsewhere(case: Case, settings: Settings) -> Ruling | None:
    """In which sessions get a score, in some segments, under its earlier texts, or on another metric."""
    if case.is_missing_unevenly:
        return Ruling("missing_unevenly")
    if parts(case, -1):
        if parts(case, 1) or _helps(case):
            return Ruling("mixed_harmful" if case.gate_causal else "mixed", _those(helps_in_parts=parts(case, 1)))
        return Ruling("hurts_in_segments")
    is_harm_open = case.all_texts and not _has_own_answer(case, case.all_texts["delta"], settings)
    if is_harm_open and case.n_undated:
        return Ruling("some_text_hurts", ("undated",))
    if is_harm_open and case.all_texts and case.rewritten_at:
        # An edit that follows a finding of harm is probably the mend that we asked for.
        n_earlier = case.all_texts["n"] - case.n_kept - case.n_withheld
        return Ruling("maybe_mended" if 2 * (case.n_known_harmful or 0) > n_earlier else "hurts_over_all_texts")
    if case.costs:
        code = "worsens_a_score" if any(row["is_score"] for row in case.costs) else "costs"
        return Ruling(code, (_in_return(case),))
    return None


def _in_return(case: Case) -> str:
    """What its own metric gains, to set against a cost."""
    if _helps(case):
        return "helps_in_return"
    if parts(case, 1):
        return "helps_in_parts"
    return "no_gain" if case.standing in ("unsure", "early_sign") else "no_estimate"


def _has_own_answer(case: Case, earlier_harm: float, settings: Settings) -> bool:
    """The new text is shown to help, or to do less harm than all texts together, or to do little."""
    at_worst = min(gain(case, case.seq_low), gain(case, case.seq_high))
    return _helps(case) or at_worst > min(gain(case, earlier_harm), -settings.holdout.target_delta)


def _helpful(case: Case, settings: Settings) -> Ruling | None:
    if not _helps(case):
        return None
    if case.policy:
        return Ruling("helps_and_listed")
    is_small = gain(case, case.shrunk_delta) < settings.verdicts.promote_delta
    obstacles = _those(
        leaning=case.leaning,
        other_target=case.metric.name != case.target_grade,
        moves_inverted=case.moves_inverted,
        small_gain=is_small,
        small_at_worst=not is_small and gain(case, case.worst_delta) < settings.verdicts.promote_worst_delta,
    )
    if obstacles:
        return _together(case, settings) or Ruling("helps_held_back", obstacles)
    return Ruling("promote", _those(gains=case.gains))


def _together(case: Case, settings: Settings) -> Ruling | None:
    """Its set of twins has an effect that withholding one at a time does not show."""
    if not case.together or case.together["standing"] != "strong":
        return None
    joint_gain = gain(case, case.together["delta"])
    if joint_gain > 0:
        return Ruling("helps_together")
    return Ruling("hurts_together") if -joint_gain >= settings.verdicts.negligible_delta else None


def _badly_aimed(case: Case, settings: Settings) -> Ruling | None:
    is_off_target = case.trigger_acc is not None and case.trigger_acc < settings.verdicts.low_trigger_acc
    if not (is_off_target and gain(case, case.observational_delta) < 0) or case.is_inverted:
        return None
    return Ruling("broad_keyword" if case.keyword_to_drop else "broad_trigger")


def _idle(case: Case, settings: Settings) -> Ruling | None:
    """It does little to its own metric. That makes it negligible, unless its worth may lie elsewhere."""
    limit = settings.verdicts.negligible_delta
    if case.standing == "untrusted" or case.differs_by or not _is_within(case.ci_low, case.ci_high, limit):
        return None
    if case.gains:
        return Ruling("helps_elsewhere")
    is_negligible = (
        _is_within(case.seq_low, case.seq_high, limit)
        and _is_within(case.worst_low, case.worst_high, limit)
        and case.n_withheld - case.n_delivered_anyway >= settings.verdicts.negligible_withheld
        and case.metric.name == case.target_grade
        and not case.may_help_elsewhere
    )
    if not is_negligible:
        return None
    return Ruling("negligible_but_listed" if case.policy else "negligible_for_later")


def _suspect(case: Case, settings: Settings) -> Ruling | None:
    """A bad association, where no coin can say more."""
    if case.n_flipped or case.confounds or case.is_inverted or case.version_q_value is None:
        return None
    if not gain(case, case.version_delta) < 0 or case.version_q_value > settings.holdout.q_level:
        return None
    is_well_aimed = case.trigger_acc is not None and case.trigger_acc > settings.verdicts.high_trigger_acc
    return Ruling("suspect_but_exempt" if case.policy == "exempt" else "suspect", _those(well_aimed=is_well_aimed))


def _no_experiment(case: Case) -> Ruling | None:
    causes = _those(
        unmatched=not case.match_rate,
        exempt=case.policy == "exempt" and not (case.n_kept and case.n_withheld),
        no_coin=not case.n_flipped,
        no_grades=not case.has_grades,
    )
    return Ruling(causes[0], _those(gains=case.gains)) if causes else None


def _faulty_experiment(case: Case) -> Ruling | None:
    causes = _those(
        inverted=case.is_inverted,
        broken_coin=case.is_coin_broken,
        unhealthy=not case.is_healthy or case.is_missing_unevenly,
        uneven_prediction=case.is_prediction_uneven,
    )
    if causes:
        return Ruling(causes[0])
    if case.skip_reason in ("order_unknown", "no_delivery_contrast", "no_variation"):
        return Ruling(case.skip_reason, _those(gains=case.gains))
    return None


def _too_little_evidence(case: Case, settings: Settings) -> Ruling:
    gains = _those(gains=case.gains)
    if case.standing == "faded":
        return Ruling("faded", gains)
    if case.standing == "graded_only":
        return Ruling("only_if_graded", gains)
    if case.standing == "strong":
        return Ruling("hurts_slightly", gains)
    if (case.n_undated or 0) > case.n_kept + case.n_withheld:
        return Ruling("mostly_undated", (*gains, "undated"))
    if case.rewritten_at and not case.n_kept + case.n_withheld:
        return Ruling("new_text")
    code = "too_few" if case.delta is None else "early_sign" if case.standing == "early_sign" else "unsure"
    if code == "unsure" and gains:
        return Ruling("unsure_with_gain", (_weeks_outlook(case, settings),))
    return Ruling(code, (*gains, _weeks_outlook(case, settings)))


def _weeks_outlook(case: Case, settings: Settings) -> str:
    weeks, is_small = case.weeks_to_answer, _is_within(case.seq_low, case.seq_high, settings.holdout.target_delta)
    return _those(
        differs=case.differs_by,
        may_be_covered=is_small and case.together and case.together["is_open"],
        never=weeks is None,
        small_so_far=is_small,
        soon=weeks == 0,
        years=weeks is not None and weeks > settings.pruning.too_rare_weeks,
        more_weeks=True,
    )[0]
