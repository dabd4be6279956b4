"""Why a lesson has no answer yet, and whether time will bring one."""

from lesson_pipeline.analysis.advice.verdict_inputs import Case
from lesson_pipeline.config import Settings
from lesson_pipeline.effect_words import effect_words, in_unit, noun, range_words
from lesson_pipeline.wording import counted, some

MEND_FIRST = "Mend what the failed checks name before acting on this estimate."
_STAY = "Leave it in the holdout."
_READ = "Judge it by reading it."
_OBSTACLES = {
    "order_unknown": (
        "For too many of its sessions the logs do not show which flip came first, so it gets no estimate.",
        "Log `matched` in the dropout rows, or keep the injection log; mend quarantined lines.",
    ),
    "no_delivery_contrast": (
        "It was delivered about as often when withheld as when kept, so the coin shows nothing.",
        "Flip one coin per session and lesson, and apply any cap before the coin.",
    ),
    "no_variation": ("All its sessions have the same score.", "Use a grade that tells sessions apart."),
}

Advice = tuple[str, str]
"""A reason and a next step."""


def why_wait(case: Case, settings: Settings, benefits: list[str]) -> Advice:
    """The first thing that stands between the lesson and a verdict."""
    reason, step = _no_experiment(case) or _faulty_experiment(case) or _too_little_evidence(case, settings)
    return reason + "".join(f" Meanwhile it {benefit}, on strong evidence." for benefit in benefits[:1]), step


def way_to_a_coin(case: Case) -> str:
    """For a lesson that is not exempt."""
    if case.has_holdout:
        return "let it match where the holdout runs, to learn its effect"
    return "start a holdout (`lesson-hook setup` prints the settings) to learn its effect"


def is_within(low: float | None, high: float | None, limit: float) -> bool:
    """Whether an interval lies within plus or minus `limit`."""
    return low is not None and high is not None and max(-low, high) <= limit


def may_be_covered(case: Case, settings: Settings) -> bool:
    """It has twins, and an effect of them together is not ruled out."""
    joint = case.together
    return joint is not None and not is_within(joint["seq_low"], joint["seq_high"], settings.holdout.target_delta)


def _no_experiment(case: Case) -> Advice | None:
    if not case.match_rate:
        return "It has never matched.", "Check its keywords, if you expected it to."
    if case.policy == "exempt" and not (case.n_kept and case.n_withheld):
        return "It is exempt, so it is never withheld and its effect is not measured.", "Nothing to do."
    if not case.n_flipped:
        reason = f"It was delivered in {counted(case.n_sessions, 'session')} but has never had a coin flip"
        return f"{reason}, so waiting alone will never give an answer.", f"If it matters, {way_to_a_coin(case)}."
    if not case.has_grades:
        return "No session has a reward, so nothing shows whether it helps.", "Grade the sessions."
    return None


def _faulty_experiment(case: Case) -> Advice | None:
    if case.is_inverted:
        return (
            f"It is judged on the grade {case.metric.name}, which looks inverted, so any verdict could be backwards.",
            f"Log 1 for a clean session, or declare `better` under [metrics.{case.metric.name}].",
        )
    if case.is_coin_broken:
        return (
            f"Its coin is broken: it was kept {counted(case.n_kept, 'time')} and withheld {case.n_withheld:,}, which "
            "its logged rate cannot explain. Waiting will not give an answer.",
            "Find why it is not withheld at that rate. If it is exempt on purpose, log a rate of 0 for it.",
        )
    if not case.is_healthy and (case.weeks_to_answer is None or case.delta is not None):
        return "The experiment is unhealthy, so no estimate can be trusted, and waiting will not help.", MEND_FIRST
    if case.is_prediction_uneven:
        return (
            "The baseline adjustment differs between its arms, so its estimate may be biased.",
            "Log each session's setup before it starts, or set `baseline.enabled = false`.",
        )
    return _OBSTACLES.get(case.skip_reason or "")


def _too_little_evidence(case: Case, settings: Settings) -> Advice:
    floors, metric = settings.holdout, case.metric
    if case.rewritten_at and not case.n_kept + case.n_withheld:
        return "No graded session has met its coin since.", _STAY
    if case.delta is None or case.seq_low is None or case.seq_high is None:
        reason = (
            f"Too few graded sessions: {case.n_kept:,} had it and {case.n_withheld - case.n_delivered_anyway:,} had it "
            f"withheld, where an estimate needs {floors.min_kept} and {floors.min_withheld}."
        )
    elif case.is_shown:
        return (
            f"Among graded sessions it {effect_words(metric, case.delta)}, but that does not hold so far if the "
            "sessions without a score count as failures.",
            "Grade every session, failed ones too. If scores are missing at random, more weeks will settle it.",
        )
    else:
        is_early = case.q_value is not None and case.q_value <= floors.q_level
        early = f"An early sign, which may still be chance: it {effect_words(metric, case.delta)}." if is_early else ""
        reason = (
            f"{early or 'Not enough evidence.'} From {counted(case.n_kept + case.n_withheld, 'session')}, its effect "
            f"on {noun(metric)} is {range_words(metric, case.seq_low, case.seq_high)}."
        )
    outlook, step = _outlook(case, settings)
    return f"{reason} {outlook}", step


def _outlook(case: Case, settings: Settings) -> Advice:
    weeks, limit = case.weeks_to_answer, settings.holdout.target_delta
    target, is_small = in_unit(case.metric, limit), is_within(case.seq_low, case.seq_high, limit)
    if case.differs_by:
        return f"That is an average: its effect seems to differ by {case.differs_by.replace('_', ' ')}.", _STAY
    if is_small and case.together and may_be_covered(case, settings):
        twins = some(case.together["twins"])
        return (
            f"It mostly matches together with {twins}, which may cover for it.",
            "Remove only one of them at a time.",
        )
    if weeks is None:
        return "At its recent rate of graded flips an answer will never come.", _READ
    if is_small:
        return f"So far any effect among graded sessions looks smaller than {target}.", _STAY
    if weeks == 0:
        return "The coming weeks may settle it.", _STAY
    if weeks > settings.pruning.too_rare_weeks:
        return f"At its recent rate, detecting {target} would take {counted(weeks // 52 or 1, 'year')}.", _READ
    return f"At its recent rate, detecting {target} takes at least {counted(weeks, 'more week')}.", _STAY
