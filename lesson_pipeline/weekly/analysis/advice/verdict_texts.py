"""What each code of `verdict_rules` means: its verdict, its reason and its next step.

A name in braces is a phrase of `verdict_phrases.PHRASES`.
"""

from typing import Literal, NamedTuple

from lesson_pipeline.page.effect_words import MEMORY_CAVEAT

OUT_OF_USE = ("retired", "graduated", "ghost")


class Text(NamedTuple):
    """The meaning of one code."""

    verdict: str
    reason: str
    next_step: str
    action: Literal["archive", "promote", "drop_keyword"] | None = None
    """The edit with which the next step begins."""
    does_harm: bool = False


_NOTHING = "Nothing to do."
_LEAVE = "Leave it as it is."
_MEND = "Fix what the failed checks name before acting on this estimate."
_PRUNE = "Archive it with the rest of the prune list"
_PRUNE_IDLE = f"{_PRUNE}, unless it guards against something rare or ungraded. {MEMORY_CAVEAT}"
_GRADE_ALL = "Grade every session, failed ones too."
_WEIGH = "Decide whether it is worth that; if not, rewrite or archive it."
_MIXED = "It {harms_in_parts}. Strong evidence."
_FOR_PARTS = "Rewrite it so that it does not apply there, or keep it out of those sessions."
_SUSPECT = "In a plain comparison, its sessions score {plain_gap} than similar ones. That is only an association."
_TWINS = (
    "It mostly matches together with {twins}. Having any of them {joint_effect}. Strong evidence, but not of which."
)
_ALL_TEXTS = "{effect_of_all_texts} The new text has too little evidence of its own to show that it is any better."
_OFF_TARGET = "It is seldom relevant where it fires, and its sessions score worse than the rest (an association)."
_IDLE = "Its effect on {metric} is {range}, which is too small to matter."
_WORTH_LITTLE = "It is worth little: in {sample}, its effect on {metric} is {range}."
_UNTIL_LISTED = f"Leave it until it is on the prune list. {MEMORY_CAVEAT}"
_OVER_BUDGET = (
    "It is not on the prune list, whose budget went to lessons that save more tokens for the risk: small effects add "
    "up, and lessons can stand in for each other."
)
_DATE_THE_TEXT = (
    "Have the logs give each lesson's `version`, as `lesson-hook` does; or run in the agent's own checkout, with its "
    "whole git history and a new --out. Otherwise keep this output folder, and new sessions will settle it."
)
_CARRY_ON = "Leave it in the holdout."

_GONE = {
    "graduated": Text(
        "graduated",
        "It has moved to {case.graduated_to}, so every session has it now.",
        "Nothing to do. It can no longer be measured.",
    ),
    "lost": Text(
        "ghost",
        "Its file is gone, although it helped. {effect}",
        "If its text moved to an always-loaded file, declare it under `lessons.graduated`. If it was lost by mistake, "
        "restore it.",
    ),
    "ghost": Text(
        "ghost", "Its file is gone. It was delivered in {deliveries}.", "Nothing to do, unless it was lost by mistake."
    ),
    "retired_but_delivered": Text(
        "retired",
        "Its status is {case.status}, but it was still injected in {recent_deliveries}.",
        "If it was retired before then, look for a stale copy or cache in the matcher.",
    ),
    "retired": Text("retired", "Its status is {case.status}.", _NOTHING),
}
_HARMFUL = {
    "hurts": Text("archive", "{effect}", "Archive it.", "archive", does_harm=True),
    "hurts_unconfirmed": Text(
        "review", "It does harm. {effect}", "Archive it, or rewrite it.", "archive", does_harm=True
    ),
    "hurts_and_helps": Text(
        "review",
        "It does harm. {effect}",
        "Archive it, unless its gain matters more to you; or rewrite it to keep only the gain.",
        "archive",
        does_harm=True,
    ),
    "hurts_but_exempt": Text(
        "review",
        "It does harm, but it is exempt. {effect}",
        "Take it off the `exempt` list and archive it, or rewrite it.",
        does_harm=True,
    ),
    "hurts_if_graded": Text(
        "review",
        "Among graded sessions it {does}, but that reverses if those without a score count as failures.",
        f"{_GRADE_ALL} Until then, do not archive it on this evidence.",
    ),
    "hurts_over_all_texts": Text(
        "review",
        _ALL_TEXTS,
        "Archive it, unless your last edit changed its advice. If it did, wait for the new text's own answer.",
        "archive",
        does_harm=True,
    ),
    "maybe_mended": Text(
        "review",
        _ALL_TEXTS,
        "If your last edit changed its advice, wait for the new text's own answer. If it did not, archive it.",
    ),
    "some_text_hurts": Text("review", "{effect_of_all_texts} That may be an earlier text's harm.", _DATE_THE_TEXT),
    "hurts_together": Text(
        "review", _TWINS, "Read it and {twins}; then archive or rewrite them together.", does_harm=True
    ),
    "hurts_in_segments": Text("review", _MIXED, _FOR_PARTS, does_harm=True),
    "mixed": Text("review", _MIXED, _FOR_PARTS),
    "mixed_harmful": Text("review", _MIXED, _FOR_PARTS, does_harm=True),
    "worsens_a_score": Text("review", "It {costs}. Strong evidence.", _WEIGH, does_harm=True),
    "costs": Text("review", "It {costs}. Strong evidence.", _WEIGH),
    "missing_unevenly": Text(
        "review",
        "A score is missing for {missing_kept} of the sessions that had it, and for {missing_withheld} of those "
        "without it. So it changes which sessions finish or get graded, and its estimate cannot be trusted.",
        f"Read some of its sessions that have no score. {_GRADE_ALL}",
    ),
}
_HELPFUL = {
    "promote": Text(
        "promote",
        "{effect}{less_luck}",
        "List it under `validated_core` in {settings.inputs.policy_manifest}. Or move it to an always-loaded file and "
        "declare it under `lessons.graduated`, which ends its measurement.",
        "promote",
    ),
    "helps_and_listed": Text("keep", "{effect} It is already listed under `{case.policy}`.", _NOTHING),
    "helps_held_back": Text("keep", "{effect} It is not promoted.", _LEAVE),
    "helps_together": Text("keep", _TWINS, "Keep them, or merge them into one lesson."),
    "helps_elsewhere": Text("keep", "It {gains}. Strong evidence. Its effect on {metric} is {range}.", _LEAVE),
}
_OF_LITTLE_USE = {
    "broad_trigger": Text("narrow_trigger", _OFF_TARGET, "Make its keywords and patterns more specific."),
    "broad_keyword": Text(
        "narrow_trigger",
        _OFF_TARGET + ' {sole_share} of its matches come from the keyword "{case.keyword_to_drop}" alone.',
        'Drop or narrow the keyword "{case.keyword_to_drop}".',
        "drop_keyword",
    ),
    "suspect": Text("investigate", _SUSPECT, "Read it, and {way_to_a_coin}."),
    "suspect_but_exempt": Text(
        "investigate", _SUSPECT, "Read it. It may just fire in hard sessions, so leave it exempt."
    ),
    "negligible": Text("negligible", _IDLE, _PRUNE_IDLE, "archive"),
    "negligible_for_later": Text("negligible", _IDLE + " It is not on the prune list.", _UNTIL_LISTED),
    "negligible_but_listed": Text(
        "negligible",
        _IDLE + " It is listed under `{case.policy}`, which keeps it off the prune list.",
        f"Take it out of the manifest if you would let it go. {MEMORY_CAVEAT}",
    ),
    "worth_little": Text("wait", _WORTH_LITTLE, _PRUNE_IDLE, "archive"),
    "negligible_over_budget": Text("negligible", f"{_IDLE} {_OVER_BUDGET}", _UNTIL_LISTED),
    "worth_little_over_budget": Text("wait", f"{_WORTH_LITTLE} {_OVER_BUDGET}", _UNTIL_LISTED),
    "never_matched": Text(
        "wait", "It has never matched.", f"{_PRUNE}, or mend its keywords if you expected it to match.", "archive"
    ),
    "category_never_seen": Text(
        "wait",
        "It only matches in categories that no session has had.",
        f"{_PRUNE}, unless you expect such sessions.",
        "archive",
    ),
}
_WAITING = {
    "unmatched": Text("wait", "It has never matched.", "Check its keywords, if you expected it to match."),
    "exempt": Text("wait", "It is exempt, so it is never withheld and its effect is not measured.", _NOTHING),
    "no_coin": Text(
        "wait",
        "It was delivered in {deliveries} but has never had a coin flip, so waiting alone will never give an answer.",
        "If it matters, {way_to_a_coin}.",
    ),
    "no_grades": Text("wait", "No session has a reward, so nothing shows whether it helps.", "Grade the sessions."),
    "inverted": Text(
        "wait",
        "It is judged on the grade {case.metric.name}, which looks inverted, so any verdict could be backwards.",
        "Log 1 for a clean session, or declare `better` under [metrics.{case.metric.name}].",
    ),
    "broken_coin": Text(
        "wait",
        "Its coin is broken: it was kept {times_kept} and withheld {case.n_withheld:,}, which its logged rate cannot "
        "explain. Waiting will not give an answer.",
        "Find why it is not withheld at that rate. If it is exempt on purpose, log a rate of 0 for it.",
    ),
    "unhealthy": Text(
        "wait", "The experiment is unhealthy, so no estimate can be trusted, and waiting will not help.", _MEND
    ),
    "uneven_prediction": Text(
        "wait",
        "The baseline adjustment differs between the sessions with it and without it, so its estimate may be biased.",
        "Log each session's setup before it starts, or set `baseline.enabled = false`.",
    ),
    "order_unknown": Text(
        "wait",
        "For too many of its sessions the logs do not show which flip came first, so it gets no estimate.",
        "Log `matched` in the dropout rows, or keep the injection log; mend quarantined lines.",
    ),
    "no_delivery_contrast": Text(
        "wait",
        "It was delivered about as often when withheld as when kept, so the coin shows nothing.",
        "Flip one coin per session and lesson, and apply any cap before the coin.",
    ),
    "no_variation": Text("wait", "All its sessions have the same score.", "Use a grade that tells sessions apart."),
    "faded": Text(
        "wait",
        "Over its whole history it {does}, but that has not held lately.{lately}",
        "See what changed: `lesson-pipeline compare` splits its history at a date.",
    ),
    "only_if_graded": Text(
        "wait",
        "Among graded sessions it {does}, but that is not clear if those without a score count as failures.",
        f"{_GRADE_ALL} If scores are missing at random, more sessions will settle it.",
    ),
    "hurts_slightly": Text(
        "wait", "It {does}, which is too little to remove it for. From {sample}, its effect is {range}.", _CARRY_ON
    ),
    "mostly_undated": Text("wait", "Only {sample} can be counted for today's text.", _DATE_THE_TEXT),
    "unsure_with_gain": Text(
        "wait",
        "It {gains}, on strong evidence. Its effect on {metric} is still open: from {sample}, {range}.",
        _CARRY_ON,
    ),
    "new_text": Text("wait", "No graded session has tried that text yet.", _CARRY_ON),
    "too_few": Text(
        "wait",
        "Too few graded sessions: {case.n_kept:,} had it and {n_without:,} did not, where an estimate needs "
        "{settings.holdout.min_kept} and {settings.holdout.min_withheld}.",
        _CARRY_ON,
    ),
    "early_sign": Text(
        "wait",
        "An early sign, which may still be chance: it {does}. From {sample}, its effect is {range}.",
        _CARRY_ON,
    ),
    "unsure": Text("wait", "Not enough evidence. From {sample}, its effect on {metric} is {range}.", _CARRY_ON),
}
TEXTS = _GONE | _HARMFUL | _HELPFUL | _OF_LITTLE_USE | _WAITING

FACTS = {
    "gains": "It {gains}, on strong evidence.",
    "helps_in_parts": "It {gains_in_parts}.",
    "hurts_in_parts": "It {harms_in_parts}.",
    "helps_in_return": "In return it {does}.",
    "no_gain": "No gain is shown: its effect on {metric} is {range}.",
    "no_estimate": "What it does to {metric} is not known.",
    "looks_bad": "Its sessions also score worse than similar ones, overall and lately.",
    "looks_harmless": "It looks harmless in a plain comparison, as happens when a lesson fires in easy sessions.",
    "looks_mild": "In a plain comparison with similar sessions, the gap is too small to confirm that.",
    "looks_fine_lately": "In a plain comparison, its recent sessions score no worse than similar ones.",
    "no_association": "There are too few sessions without it to confirm that in a plain comparison.",
    "other_target": "It cannot be judged on its target.",
    "moves_inverted": "It also changes a grade that looks inverted.",
    "leaning": "Another score leans the wrong way, which may be chance: it {leaning}.",
    "uncapped_saving": "With extreme sessions counted in full it {uncapped_saving}, but that rests on a few of them.",
    "small_gain": "Allowing for luck, the gain is only about {expected}.",
    "small_at_worst": "The gain is small if sessions without a score count as failures.",
    "well_aimed": "It is usually relevant where it fires, so suspect the content and not the trigger.",
    "undated": "This clone cannot show which text was in use in {undated}, and the logs do not say.",
    "differs": "That is an average: its effect seems to differ by {dimension}.",
    "may_be_covered": "It mostly matches together with {twins}, which may stand in for it.",
    "never": "At its recent rate of graded sessions, an answer will never come.",
    "small_so_far": "So far any effect among graded sessions looks smaller than {target}.",
    "soon": "The coming weeks may settle it.",
    "years": "At its recent rate, detecting an effect of {target} would take {years}.",
    "more_weeks": "At its recent rate, detecting an effect of {target} takes at least {more_weeks}.",
}
"""Sentences that follow the reason."""
STEPS_OF_FACTS = dict.fromkeys(("never", "years"), "Judge it by reading it.")
"""Where waiting will not help, these replace the next step."""
