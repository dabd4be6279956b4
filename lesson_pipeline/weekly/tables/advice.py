"""Tables about acting on the results: what became of changes, what could go, and what to withhold next."""

from lesson_pipeline.weekly.tables.declaration import DATE, FLAG, INTEGER, NUMBER, TEXT, TIME, table
from lesson_pipeline.weekly.tables.estimates import STANDING

_WEEK = {"week": (DATE, "The week's Monday.")}
_LESSON = {"lesson": (TEXT, "The lesson's id.")}

PRUNE_REASONS = {
    "category_never_seen": "It only matches in categories that no session has had.",
    "never_matched": "It has never matched.",
    "worth_little": "The evidence shows that it is worth little.",
}

LESSON_CHANGES = table(
    "lesson_changes",
    "What became of each edit of a lesson: a row for each edit, in each week from its own on.",
    **_WEEK,
    **_LESSON,
    at=(TIME, "From when the edit is known to have been in effect, in UTC."),
    kind=(TEXT, "`rewrite`, `keywords`, `rename`, `archival` or `promotion`."),
    before=(TEXT, "What it was, as in `lesson_edits`."),
    after=(TEXT, "What it became."),
    metric=(TEXT, "The metric that the lesson is judged on."),
    quantity=(TEXT, "What is compared: `delta`, `trigger_acc` or `match_rate`."),
    value_before=(NUMBER, "That quantity before; for an archival or a promotion, the lesson's effect as known then."),
    value_after=(NUMBER, "The same after."),
    difference=(NUMBER, "After minus before; for a promotion the effect, and for an archival its opposite."),
    ci_low=(NUMBER, "Lower end of its 95% interval."),
    ci_high=(NUMBER, "Upper end."),
    seq_low=(NUMBER, "Lower end of its 95% confidence sequence, which holds at all weekly looks together."),
    seq_high=(NUMBER, "Upper end."),
    **STANDING,
    conclusion=(
        TEXT,
        "For a rewrite or new keywords: `rose` or `fell` on decisive evidence, `within_noise` or `not_enough_data`.",
    ),
    outcome=(TEXT, "`worked`, `made_it_worse`, `changed`, `within_noise`, `too_early`, `cannot_tell` or `done`."),
    reason=(TEXT, "The rule that gave the outcome, such as `new_model`."),
    weeks_to_answer=(NUMBER, "If it is too early, about how many more weeks it needs; null until there is a rate."),
    match_rate_before=(NUMBER, "For new keywords: the share of sessions in which it matched before."),
    match_rate_after=(NUMBER, "The same after."),
    trigger_acc_before=(NUMBER, "Its mean trigger accuracy before."),
    trigger_acc_after=(NUMBER, "The same after."),
    benefit_before=(NUMBER, "What it gave the average session before: its effect then, times its match rate."),
    benefit_after=(NUMBER, "The same after."),
    gain_per_session=(NUMBER, "If an archived or promoted lesson's effect is shown: the average session's gain."),
    tokens_saved=(NUMBER, "For an archival: the lesson's tokens in the average session, in the weeks before it."),
    risk_per_session=(NUMBER, "For an archival: its `risk_per_session` of that time, as in `lesson_verdicts`."),
    summary=(TEXT, "The same in words."),
    commit=(TEXT, "A commit that has the earlier text or keywords."),
    action=(TEXT, "What to do about it: `restore_text`, `restore_keywords` or `unarchive`; null if nothing."),
    next_step=(TEXT, "The same in words."),
    is_to_do=(FLAG, "It has an action, and the lesson is not dismissed."),
)
LESSON_GROUPS = table(
    "lesson_groups",
    "The mean effect of the unproven lessons together, and of each folder's, over the last `pruning.group_weeks`.",
    **_WEEK,
    metric=(TEXT, "`reward`, a grade or an amount."),
    group=(TEXT, "`unproven`, or the name of a top folder."),
    n_lessons=(INTEGER, "Its lessons at the week's end that are in use and meet the coin."),
    tokens_per_session=(NUMBER, "Their estimated tokens in the average recent session; null if no size is known."),
    n_unsized=(INTEGER, "Those left out of that sum because their size is unknown."),
    deliveries_per_session=(NUMBER, "How many of them the average recent session had."),
    n_pairs=(INTEGER, "Graded pairs in the window."),
    n_withheld=(INTEGER, "Of those, withheld at the first flip."),
    delta=(NUMBER, "The mean effect of delivering one of its lessons."),
    se=(NUMBER, "Its standard error."),
    ci_low=(NUMBER, "Lower end of its 95% interval."),
    ci_high=(NUMBER, "Upper end."),
    members_delta=(NUMBER, "The same from the flips of today's members alone, whose choice may flatter it."),
    seq_low=(NUMBER, "Lower end of an interval around both that allows for weekly looks and the number of groups."),
    seq_high=(NUMBER, "Upper end."),
    **STANDING,
    finding=(TEXT, "`helps` or `hurts` if that interval excludes 0 and the experiment is healthy; else null."),
    skip_reason=(TEXT, "Why there is no estimate."),
)
PRUNE_CANDIDATES = table(
    "prune_candidates",
    "The lessons that can go together, by the tokens that would save: those that never fire or are worth little.",
    **_WEEK,
    **_LESSON,
    reason=(TEXT, f"One of {', '.join(f'`{name}`' for name in PRUNE_REASONS)}."),
    detail=(TEXT, "The same in words."),
    tokens=(INTEGER, "An estimate of its size."),
    tokens_per_session=(NUMBER, "Its estimated tokens over all sessions of the recent weeks."),
    metric=(TEXT, "The metric that it is judged on."),
    largest_benefit=(NUMBER, "The largest gain that its confidence sequence allows; null if nothing bounds it."),
    risk_per_session=(NUMBER, "A cautious estimate of what the average session would lose without it."),
)
HOLDOUT_PLAN = table(
    "holdout_plan",
    "The chance with which to withhold each lesson from now on, as in `holdout-plan.json`.",
    **_LESSON,
    version=(TEXT, "The text that the rate is for."),
    rate=(NUMBER, "Its chance of being withheld."),
    reason=(TEXT, "`exempt`, `harmful`, `proven`, `small` if its effect is known to be small, or `undecided`."),
)
