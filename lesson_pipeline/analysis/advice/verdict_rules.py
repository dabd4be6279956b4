"""What to do about one lesson: the first rule that fits, with its reason and a next step.

Only decisive evidence from the holdout shows that a lesson helps or hurts. Associations can hold a verdict back or
point to a lesson worth reading, and are always worded as associations.
"""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from lesson_pipeline.analysis.advice import waiting
from lesson_pipeline.analysis.advice.verdict_inputs import Case, Row
from lesson_pipeline.config import Settings
from lesson_pipeline.effect_words import effect_words, in_unit, noun, range_words
from lesson_pipeline.wording import counted, percent, some

_READ_IT = "Read it and a few sessions that had it; then rewrite it or archive it."


class Ruling(NamedTuple):
    """A verdict in words, and what the holdout has found about its own metric."""

    verdict: str
    reason: str
    next_step: str
    finding: str | None = None


class Rules:
    """The rules under one set of settings."""

    def __init__(self, settings: Settings) -> None:
        self.metric = cache(settings.metric)
        self._settings, self._limits = settings, settings.verdicts

    def rule(self, case: Case) -> Ruling:
        """One lesson's verdict."""
        if ruling := self._out_of_use(case):
            return ruling
        ruling = (
            self._harmful(case)
            or self._harmful_elsewhere(case)
            or self._helpful(case)
            or self._together(case)
            or self._badly_aimed(case)
            or self._idle(case)
            or self._suspect(case)
            or Ruling("wait", *waiting.why_wait(case, self._settings, self._benefits(case)))
        )
        reason = " ".join([*_remarks(case), ruling.reason])
        return Ruling(ruling.verdict, reason, ruling.next_step, self._finding(case))

    def _finding(self, case: Case) -> str | None:
        if case.delta is None or case.is_inverted or case.has_faded or _faults(case):
            return None
        if _is_shown(case, -1):
            return "hurts"
        if _is_shown(case, 1) and _holds_at_worst(case):
            return "helps"
        is_early = case.is_shown or (case.q_value is not None and case.q_value <= self._settings.holdout.q_level)
        return "early_sign" if is_early else None

    def _out_of_use(self, case: Case) -> Ruling | None:
        weeks = counted(self._settings.observational.recent_weeks, "week")
        recent = f"{counted(case.n_recent, 'session')} of the last {weeks}"
        if case.graduated_to and not (case.still_matches and _is_shown(case, -1)):
            reason = f"It has moved to {case.graduated_to}, so every session has it now."
            return Ruling("graduated", reason, "Nothing to do. It can no longer be measured.")
        if case.is_ghost and not case.still_matches:
            reason = f"Its file is gone. It was delivered in {counted(case.n_sessions, 'session')}, and in {recent}."
            if _is_shown(case, 1):
                step = "If its text moved to an always-loaded file, declare it under `lessons.graduated`."
                return Ruling("ghost", f"{reason} {_effect(case)}", f"{step} If it was lost by mistake, restore it.")
            return Ruling("ghost", reason, "Nothing to do, unless its file was lost by mistake.")
        if case.status in (None, "active"):
            return None
        if case.still_matches:
            reason = f"Its status is {case.status}, but it was still injected in {recent}."
            return Ruling(
                "retired", reason, "If it was retired before then, look for a stale copy or cache in the matcher."
            )
        return Ruling("retired", f"Its status is {case.status}.", "Nothing to do.")

    def _harmful(self, case: Case) -> Ruling | None:
        if not _is_shown(case, -1):
            return None
        obstacles = self._held_back(case)
        obstacles += [f"it also {benefit}" for benefit in self._benefits(case, amounts=False)]
        obstacles += [f"it {words}" for words in _in_segments(case, 1)]
        if case.policy == "exempt":
            obstacles.append("it is exempt")
        if _gain(case, case.worst_delta) > 0:
            obstacles.append("that reverses if sessions without a score count as failures")
        if obstacles:
            return Ruling(
                "review",
                f"{_effect(case)} Not archived, because {'; '.join(obstacles)}.",
                _unless_in_doubt(_READ_IT, case),
            )
        if case.gate_observational and case.gate_recent:
            reason = f"{_effect(case)} Its sessions also score worse than similar ones, overall and lately."
            step = "Find its file, and set" if case.is_ghost else "Set"
            return Ruling("archive", reason, f"{step} `status: archived` in its front matter.")
        if case.version_delta is None:
            few = "whole weeks since the rewrite" if case.rewritten_at else "sessions without it"
            hidden = f"There are too few {few} for the association to confirm that."
        elif case.gate_observational:
            hidden = "The association has hidden this lately: its recent sessions score no worse than similar ones."
        else:
            hidden = (
                "The association hides this: its sessions score "
                f"{in_unit(case.metric, case.version_delta, signed=True)} on {noun(case.metric)} against similar ones, "
                "which alone would not stand out."
            )
        return Ruling("review", f"It does harm. {_effect(case)} {hidden}", "Archive it or rewrite it.")

    def _harmful_elsewhere(self, case: Case) -> Ruling | None:
        """In which sessions get a score, in one segment, or on another metric."""
        if case.is_missing_unevenly:
            reason = (
                f"{noun(case.metric).capitalize()} is missing for {percent(case.missing_kept)} of the sessions that "
                f"had it, and for {percent(case.missing_withheld)} of those from which it was withheld. So it changes "
                "which sessions finish or get graded, and its estimate cannot be trusted."
            )
            return Ruling(
                "review", reason, "Read some of its sessions that have no score, and grade failed sessions too."
            )
        if harms := _in_segments(case, -1):
            reason = f"It {some(harms)}, although it does not elsewhere. Strong evidence."
            step = "Keep it out of those sessions, or rewrite it for them."
            return Ruling(
                "review",
                " ".join([reason, *(f"It {each}." for each in _in_segments(case, 1)[:1])]),
                _unless_in_doubt(step, case),
            )
        if costs := list(filter(None, map(self._cost, case.others or ()))):
            also = "".join(f" It also {cost}." for cost in costs[1:3])
            reason = f"It {costs[0]}. Strong evidence.{also} {_in_return(case)}"
            return Ruling(
                "review",
                reason,
                _unless_in_doubt("Decide whether it is worth that; if not, rewrite or archive it.", case),
            )
        return None

    def _helpful(self, case: Case) -> Ruling | None:
        if not (_is_shown(case, 1) and _holds_at_worst(case)):
            return None
        if case.policy:
            return Ruling(
                "keep",
                f"{_effect(case)} It is already listed under `{case.policy}`.",
                _unless_in_doubt("Nothing to do.", case),
            )
        obstacles, expected = self._held_back(case), in_unit(case.metric, case.shrunk_delta or 0)
        if _gain(case, case.shrunk_delta) < self._limits.promote_delta:
            obstacles.append(f"allowing for luck, the gain is only about {expected}")
        elif _gain(case, case.worst_delta) < self._limits.promote_worst_delta:
            obstacles.append("the gain is small if sessions without a score count as failures")
        if obstacles:
            reason = f"{_effect(case)} Not promoted, because {'; '.join(obstacles)}."
            return self._together(case) or Ruling("keep", reason, _unless_in_doubt("Leave it as it is.", case))
        step = (
            f"List it under `validated_core` in {self._settings.inputs.policy_manifest}. Or move it to an "
            "always-loaded file and declare it under `lessons.graduated`, which ends its measurement."
        )
        also = "".join(f" It also {benefit}." for benefit in self._benefits(case)[:1])
        return Ruling("promote", f"{_effect(case)} Allowing for luck, expect about {expected}.{also}", step)

    def _together(self, case: Case) -> Ruling | None:
        """Its set of twins has an effect that withholding one at a time does not show."""
        joint = case.together
        if not (joint and joint["is_shown"]) or case.is_inverted or _faults(case):
            return None
        twins, effect = some(joint["twins"]), effect_words(case.metric, joint["delta"])
        reason = (
            f"It mostly matches together with {twins}. Having any of them {effect}. Strong evidence, but not of which."
        )
        if _gain(case, joint["delta"]) < 0:
            return Ruling("review", reason, f"Read it and {twins}; then rewrite or archive them together.")
        if _gain(case, joint["worst_low"]) > 0 and _gain(case, joint["worst_high"]) > 0:
            return Ruling("keep", reason, "Keep them, or merge them into one lesson.")
        return None

    def _badly_aimed(self, case: Case) -> Ruling | None:
        accuracy, looks = case.trigger_acc, case.observational_delta
        if accuracy is None or accuracy >= self._limits.low_trigger_acc or looks is None:
            return None
        if case.is_inverted or _gain(case, looks) >= 0:
            return None
        reason = (
            f"It mostly fires where it does not apply: its trigger accuracy is {accuracy:.2f}. Its "
            f"{counted(case.n_sessions, 'session')} score {in_unit(case.metric, looks, signed=True)} on "
            f"{noun(case.metric)} against the rest (an association)."
        )
        if case.keyword_to_drop is None:
            return Ruling("narrow_trigger", reason, "Make its keywords and patterns more specific.")
        reason += f' The keyword "{case.keyword_to_drop}" alone caused {percent(case.sole_share)} of its fires.'
        return Ruling("narrow_trigger", reason, f'Drop or narrow the keyword "{case.keyword_to_drop}".')

    def _idle(self, case: Case) -> Ruling | None:
        """It does little to its own metric. That makes it negligible, unless its worth may lie elsewhere."""
        limit = self._limits.negligible_delta
        if case.seq_low is None or case.seq_high is None or case.is_inverted or case.differs_by or _faults(case):
            return None
        benefits = self._benefits(case) if waiting.is_within(case.ci_low, case.ci_high, limit) else []
        is_negligible = (
            waiting.is_within(case.seq_low, case.seq_high, limit)
            and waiting.is_within(case.worst_low, case.worst_high, limit)
            and case.n_withheld - case.n_delivered_anyway >= self._limits.negligible_withheld
            and case.metric.name == case.target_grade
            and not (waiting.may_be_covered(case, self._settings) or _moves_an_inverted_metric(case))
        )
        if not (benefits or is_negligible):
            return None
        reason = f"Its effect on {noun(case.metric)} is {range_words(case.metric, case.seq_low, case.seq_high)}"
        if benefits:
            return Ruling("keep", f"{reason}, but it {benefits[0]}, on strong evidence.", "Leave it as it is.")
        step = "Shorten or remove it, unless it guards against something rare or ungraded."
        return Ruling("negligible", f"{reason}: it only costs tokens.", step)

    def _suspect(self, case: Case) -> Ruling | None:
        """A bad association, where no coin can say more."""
        looks, q_value, accuracy = case.version_delta, case.version_q_value, case.trigger_acc
        if case.n_flipped or case.confounds or case.is_inverted or looks is None or q_value is None:
            return None
        if _gain(case, looks) >= 0 or q_value > self._settings.holdout.q_level:
            return None
        reason = (
            f"Its sessions score {in_unit(case.metric, looks, signed=True)} on {noun(case.metric)} against similar "
            "ones. That is an association: it has never had a coin flip."
        )
        if accuracy is not None and accuracy > self._limits.high_trigger_acc:
            reason += f" Its trigger accuracy is {accuracy:.2f}, so suspect the content and not the trigger."
        if case.policy == "exempt":
            return Ruling("investigate", reason, "Read it. It may just fire in hard sessions, so leave it exempt.")
        return Ruling("investigate", reason, f"Read it, and {waiting.way_to_a_coin(case)}.")

    def _held_back(self, case: Case) -> list[str]:
        """What rules out both `archive` and `promote`."""
        lately = f": now it seems that it {effect_words(case.metric, case.recent_effect)}" if case.recent_effect else ""
        causes = {
            f"its effect has lately faded or reversed{lately}": case.has_faded,
            "its target has no scores": case.metric.name != case.target_grade,
            "it also changes a grade that looks inverted": _moves_an_inverted_metric(case),
        }
        return _faults(case) + [cause for cause, holds in causes.items() if holds]

    def _cost(self, other: Row) -> str | None:
        """What it does to another metric, if that is too much. The cap may hide it, when it makes sessions run away."""
        metric, limit = self.metric(other["metric"]), self._settings.amounts.max_worsening

        def is_too_much(delta: float, share: float | None) -> bool:
            return delta * metric.direction < 0 and (share is None or abs(share) > limit)

        if other["is_shown"] and not other["is_inverted"] and is_too_much(other["delta"], other["relative_delta"]):
            return self._words(other)
        whole = other["uncapped_delta"], other["uncapped_relative_delta"]
        if other["is_over_cap_unevenly"] and is_too_much(*whole):
            shares = (
                f"{percent(other['over_cap_kept'])} of sessions with it are extreme, and "
                f"{percent(other['over_cap_withheld'])} without"
            )
            return f"{effect_words(metric, *whole)}, mostly through a few: {shares}"
        return None

    def _benefits(self, case: Case, *, amounts: bool = True) -> list[str]:
        """Its gains on other metrics. A saving must hold without the cap, and a score in the worst case."""
        words = []
        for other in case.others or ():
            metric = self.metric(other["metric"])
            checks = ("delta", "uncapped_delta") if metric.kind == "amount" else ("delta", "worst_low", "worst_high")
            is_gain = all(other[name] is not None and other[name] * metric.direction > 0 for name in checks)
            if is_gain and other["is_shown"] and not other["is_inverted"] and (amounts or metric.kind == "score"):
                words.append(self._words(other))
        return words

    def _words(self, other: Row) -> str:
        return effect_words(self.metric(other["metric"]), other["delta"], other["relative_delta"])


def _gain(case: Case, delta: float | None) -> float:
    """Positive if good. What is missing is not a number, so that it passes no test."""
    return float("nan") if delta is None else delta * case.metric.direction


def _is_shown(case: Case, sign: int) -> bool:
    return case.is_shown and not case.is_prediction_uneven and sign * _gain(case, case.delta) > 0


def _holds_at_worst(case: Case) -> bool:
    return _gain(case, case.worst_low) > 0 and _gain(case, case.worst_high) > 0


def _effect(case: Case) -> str:
    sessions = counted(case.n_kept + case.n_withheld, "session")
    effect = effect_words(case.metric, case.delta or 0)
    return (
        f"In {sessions} it seems that it {effect}."
        if _faults(case)
        else f"It {effect}. Strong evidence, from {sessions}."
    )


def _in_return(case: Case) -> str:
    if case.seq_low is None or case.seq_high is None or case.is_inverted:
        return f"What it does to {noun(case.metric)} is not known."
    if _is_shown(case, 1):
        return f"In return it {effect_words(case.metric, case.delta or 0)}."
    return (
        f"No gain is shown: its effect on {noun(case.metric)} is "
        f"{range_words(case.metric, case.seq_low, case.seq_high)}."
    )


def _in_segments(case: Case, sign: int) -> list[str]:
    return [
        f"{effect_words(case.metric, row['delta'])} where the {row['dimension'].replace('_', ' ')} is {row['segment']}"
        for row in case.segments or ()
        if sign * _gain(case, row["delta"]) > 0 and not case.is_inverted
    ]


def _faults(case: Case) -> list[str]:
    """Why its estimate may be biased."""
    causes = {
        "the experiment is unhealthy": not case.is_healthy,
        "its coin is broken: it is not withheld at its logged rate": case.is_coin_broken,
        "its scores are missing more in one arm": case.is_missing_unevenly,
        "the baseline adjustment differs between its arms": case.is_prediction_uneven,
    }
    return [cause for cause, holds in causes.items() if holds]


def _moves_an_inverted_metric(case: Case) -> bool:
    return any(other["is_inverted"] for other in case.others or ())


def _unless_in_doubt(step: str, case: Case) -> str:
    if _faults(case):
        return waiting.MEND_FIRST
    return "See what changed: `lesson-pipeline compare` splits its history at a date." if case.has_faded else step


def _remarks(case: Case) -> Iterator[str]:
    if case.is_ghost:
        yield "Its file was not found, but it is still being delivered."
    if case.rewritten_at:
        yield f"It was rewritten on {case.rewritten_at.date()}, and only the new text counts."
    if case.metric.name != case.target_grade:
        yield f"Its target, {case.target_grade}, has no scores, so this is on the reward."
