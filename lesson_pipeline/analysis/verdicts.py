"""What to do about each lesson: the first rule that fits, with its reason and a next step.

Only the holdout can show that a lesson helps or hurts. Observational numbers can hold a verdict back or point to a
lesson worth reading, and are always worded as associations.
"""

from typing import NamedTuple

import polars as pl

from lesson_pipeline.analysis.verdict_inputs import Case
from lesson_pipeline.config import Settings
from lesson_pipeline.tables.estimates import LESSON_VERDICTS
from lesson_pipeline.wording import counted, evidence, interval, metric_name, percent, probability, signed

ACTIONS = ("archive", "review", "narrow_trigger", "investigate", "promote", "negligible")
"""The verdicts that ask for a change, the most urgent first."""
VERDICTS = (*ACTIONS, "keep", "wait", "retired", "graduated", "ghost")

_START_A_HOLDOUT = "start a holdout (`lesson-hook setup` prints the settings) to learn its effect"
_MANY_WEEKS = 260


class Ruling(NamedTuple):
    """A verdict in words."""

    verdict: str
    reason: str
    next_step: str


def decide(cases: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    """The `lesson_verdicts` table."""
    rulings = [rule(Case._make(values), settings) for values in cases.select(Case._fields).iter_rows()]
    decided = cases.hstack(pl.DataFrame(rulings, schema=dict.fromkeys(Ruling._fields, pl.String), orient="row"))
    is_candidate = (
        (pl.col("verdict") == "wait")
        & (pl.col("controlled_delta") < 0)
        & (pl.col("confounds").list.len() == 0)
        & (pl.col("ci_low") <= pl.col("controlled_delta")).fill_null(True)
    )
    rank = pl.when(is_candidate).then("controlled_delta").rank("ordinal").over("week")
    return LESSON_VERDICTS.conform(decided.with_columns(is_lead=(rank <= settings.verdicts.leads).fill_null(False)))


def rule(case: Case, settings: Settings) -> Ruling:
    """One lesson's verdict."""
    if ruling := _out_of_use(case, settings):
        return ruling
    ruling = _harmful(case, settings) or _helpful(case, settings) or _unproven(case, settings) or _wait(case, settings)
    if case.metric == case.target_grade:
        return ruling
    return ruling._replace(
        reason=f"Its target, {case.target_grade}, has no data, so this is on the reward. {ruling.reason}"
    )


def _out_of_use(case: Case, settings: Settings) -> Ruling | None:
    recent = f"{counted(case.n_recent, 'session')} of the last {counted(settings.observational.recent_weeks, 'week')}"
    if case.graduated_to:
        reason = f"Its file is gone, and {case.graduated_to} names it: every session has it now."
        return Ruling("graduated", reason, "Nothing to do. It can no longer be measured.")
    if case.is_ghost:
        reason = f"Its file is gone. It was delivered in {counted(case.n_sessions, 'session')}, and in {recent}."
        return Ruling("ghost", reason, "Nothing to do, unless its file was lost by mistake.")
    if case.status in (None, "active"):
        return None
    if case.n_recent:
        reason = f"Its status is {case.status}, but it was still injected in {recent}."
        return Ruling(
            "retired", reason, "If it was retired before then, look for a stale copy or cache in the matcher."
        )
    return Ruling("retired", f"Its status is {case.status}.", "Nothing to do.")


def _harmful(case: Case, settings: Settings) -> Ruling | None:
    if _is_shown(case, sign=-1):
        obstacles = [*_unmet_gates(case, settings), *_held_back(case, settings)]
        if case.policy == "exempt":
            obstacles.append("it is exempt")
        if case.helped_metric:
            obstacles.append(_other_benefit(case))
        if obstacles:
            reason = f"{_effect(case)} Not archived, because {'; '.join(obstacles)}."
            step = "Read it and a few sessions that had it; rewrite it, or archive it by hand."
            return Ruling("review", reason, _unless_in_doubt(step, case))
        reason = (
            f"{_effect(case)} Its sessions also score {signed(case.controlled_delta)} within categories "
            f"({probability('p', case.controlled_p_value)}), and {signed(case.recent_delta)} lately: all three gates."
        )
        return Ruling("archive", reason, "Set `status: archived` in its file.")
    if case.harmed_metric:
        own = f" {_effect(case)}" if case.delta is not None else ""
        reason = f"It decisively worsens {metric_name(case.harmed_metric)}, by {signed(case.harmed_delta)}.{own}"
        return Ruling("review", reason, "Decide whether it is worth that cost, and rewrite or archive it if not.")
    return None


def _helpful(case: Case, settings: Settings) -> Ruling | None:
    if not _is_shown(case, sign=1):
        return None
    obstacles, least = _held_back(case, settings), settings.verdicts.promote_delta
    if not case.is_decisive:
        obstacles.append("the evidence is not yet decisive over weekly looks")
    elif case.shrunk_delta is None or case.shrunk_delta < least:
        obstacles.append(f"its shrunk effect, {signed(case.shrunk_delta)}, is below {least:g}")
    if obstacles:
        return Ruling(
            "keep",
            f"{_effect(case)} Not promoted, because {'; '.join(obstacles)}.",
            _unless_in_doubt("Leave it as it is.", case),
        )
    always = "ove it to the always-loaded file, which ends its measurement."
    step = f"M{always}" if case.policy else f"List it under `validated_core` in the policy manifest, or m{always}"
    return Ruling("promote", f"{_effect(case)} Allowing for luck, expect {signed(case.shrunk_delta)}.", step)


def _unproven(case: Case, settings: Settings) -> Ruling | None:
    limits, accuracy = settings.verdicts, case.trigger_acc
    if accuracy is not None and accuracy < limits.low_trigger_acc and _is_below(case.observational_delta, 0):
        reason = (
            f"Its trigger accuracy is {accuracy:.2f}, and its {counted(case.n_sessions, 'session')} score "
            f"{signed(case.observational_delta)} against the rest (an association)."
        )
        if case.keyword_to_drop is None:
            return Ruling("narrow_trigger", reason, "Make its keywords and patterns more specific.")
        reason += f' The keyword "{case.keyword_to_drop}" alone caused {percent(case.sole_share)} of its fires.'
        return Ruling("narrow_trigger", reason, f'Drop or narrow the keyword "{case.keyword_to_drop}".')
    never_delivered = (case.n_withheld or 0) - (case.n_delivered_anyway or 0)
    if _is_within(case, limits.negligible_delta) and never_delivered >= limits.negligible_withheld:
        reason = f"Its effect on {metric_name(case.metric)} is {_size(case)}, within ±{limits.negligible_delta:g}"
        if case.helped_metric:
            return Ruling("keep", f"{reason}, but {_other_benefit(case)}.", "Leave it, and set its `target_grade`.")
        step = "Shorten or remove it, unless it guards against something rare or ungraded."
        return Ruling("negligible", f"{reason}: it only costs tokens.", _unless_in_doubt(step, case))
    looks_bad = _is_below(case.controlled_delta, 0) and _is_significant(case.controlled_q_value, settings)
    if looks_bad and not case.n_flipped and not case.confounds:
        reason = (
            f"Its sessions score {signed(case.controlled_delta)} on {metric_name(case.metric)} within categories "
            f"({probability('q', case.controlled_q_value)}). That is an association: it has never had a coin flip."
        )
        if accuracy is not None and accuracy > limits.high_trigger_acc:
            reason += f" Its trigger accuracy is {accuracy:.2f}, so suspect the content and not the trigger."
        return Ruling("investigate", reason, f"Read it, and {_way_to_a_coin(case)}.")
    return None


def _wait(case: Case, settings: Settings) -> Ruling:
    floors = settings.holdout
    if case.n_kept is None or case.n_withheld is None or case.n_delivered_anyway is None:
        return Ruling("wait", "It has never matched.", "Check its keywords, if you expected it to.")
    if not case.n_flipped:
        reason = f"It was delivered in {counted(case.n_sessions, 'session')} but has never had a coin flip"
        return Ruling(
            "wait", f"{reason}, so waiting alone will never give an answer.", f"If it matters, {_way_to_a_coin(case)}."
        )
    if case.skip_reason == "order_unknown":
        reason = "For too many of its pairs the logs do not show which flip came first, so it gets no estimate."
        return Ruling(
            "wait", reason, "Log `matched` in the dropout rows, or keep the injection log; mend quarantined lines."
        )
    if case.skip_reason == "no_delivery_contrast":
        reason = "It was delivered about as often when withheld as when kept, so the coin shows nothing."
        return Ruling("wait", reason, "Flip one coin per session and lesson, and apply any cap before the coin.")
    if case.skip_reason == "no_variation":
        return Ruling(
            "wait", f"All its sessions have the same {case.metric}.", "Use a grade that tells sessions apart."
        )
    if case.delta is None:
        reason = (
            f"Too few graded pairs: {case.n_kept:,} kept and {case.n_withheld - case.n_delivered_anyway:,} withheld "
            f"and never delivered, where an estimate needs {floors.min_kept} and {floors.min_withheld}."
        )
    else:
        reason = (
            f"Not enough evidence: {_size(case)} on {metric_name(case.metric)} from "
            f"{case.n_kept:,} kept and {case.n_withheld:,} withheld ({probability('q', case.q_value)})."
        )
    outlook, step = _outlook(case, floors.target_delta)
    also = f" Meanwhile {_other_benefit(case)}." if case.helped_metric else ""
    return Ruling("wait", f"{reason} {outlook}{also}", step)


def _outlook(case: Case, target: float) -> tuple[str, str]:
    weeks, stay = case.weeks_to_answer, "Leave it in the holdout."
    if weeks is None:
        return "At its recent rate of graded flips an answer will never come.", "Judge it by reading it."
    if _is_within(case, target):
        return f"So far any effect looks smaller than {target:g}.", stay
    if weeks == 0:
        return f"The sample could already detect {target:g}, so the coming weeks may settle it.", stay
    if weeks > _MANY_WEEKS:
        return f"At its recent rate, detecting {target:g} would take over five years.", "Judge it by reading it."
    return f"At its recent rate, detecting {target:g} takes at least {counted(weeks, 'more week')}.", stay


def _size(case: Case) -> str:
    return interval(case.delta, case.ci_low, case.ci_high)


def _effect(case: Case) -> str:
    strength = f"{probability('q', case.q_value)}, {evidence(case.e_value)}{', decisive' if case.is_decisive else ''}"
    return f"Delivering it changes {metric_name(case.metric)} by {_size(case)} ({strength})."


def _unmet_gates(case: Case, settings: Settings) -> list[str]:
    limits = settings.verdicts
    gates = {
        f"the observational gate is not met (controlled delta {signed(case.controlled_delta)}, "
        f"{probability('p', case.controlled_p_value)}; it needs to be below {limits.archive_delta:g} at "
        f"p < {limits.archive_p:g})": case.gate_observational,
        f"the recent gate is not met (recent delta {signed(case.recent_delta)})": case.gate_recent,
        "the causal gate is not met (not yet decisive over weekly looks)": case.gate_causal,
    }
    return [gate for gate, is_met in gates.items() if not is_met]


def _held_back(case: Case, settings: Settings) -> list[str]:
    """What rules out both `archive` and `promote`."""
    lately = interval(case.recent_effect, case.recent_ci_low, case.recent_ci_high)
    level = settings.checks.health_p
    causes = {
        "the experiment is unhealthy": not case.is_healthy,
        "it is not withheld at its logged rate": case.is_healthy and _is_below(case.balance_p_value, level),
        "its grades are missing more in one arm": case.is_healthy and _is_below(case.missing_p_value, level),
        f"lately its effect has the other sign, {lately}": _has_reversed(case),
        "its target has no data": case.metric != case.target_grade,
    }
    return [cause for cause, holds in causes.items() if holds]


def _has_reversed(case: Case) -> bool:
    ends = (case.recent_ci_low, case.recent_ci_high)
    return all(end is not None and case.delta is not None and end * case.delta < 0 for end in ends)


def _unless_in_doubt(step: str, case: Case) -> str:
    if not case.is_healthy:
        return "Mend what the failed checks name before acting on this estimate."
    return "See what changed: `lesson-pipeline compare` splits its history at a date." if _has_reversed(case) else step


def _other_benefit(case: Case) -> str:
    return f"it decisively improves {metric_name(case.helped_metric or '')}, by {signed(case.helped_delta)}"


def _way_to_a_coin(case: Case) -> str:
    if case.policy == "exempt":
        return "take it off the `exempt` list to learn its effect"
    return "let it match where the holdout runs, to learn its effect" if case.has_holdout else _START_A_HOLDOUT


def _is_shown(case: Case, sign: int) -> bool:
    return case.is_effect_shown and case.delta is not None and case.delta * sign > 0


def _is_significant(q_value: float | None, settings: Settings) -> bool:
    return q_value is not None and q_value <= settings.holdout.q_level


def _is_within(case: Case, limit: float) -> bool:
    return case.ci_low is not None and case.ci_high is not None and max(-case.ci_low, case.ci_high) <= limit


def _is_below(value: float | None, limit: float) -> bool:
    return value is not None and value < limit
