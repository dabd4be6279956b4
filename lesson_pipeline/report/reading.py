"""What the results say, in the sentences that the terminal and the HTML report share."""

from lesson_pipeline.report.json_text import Document
from lesson_pipeline.wording import counted, interval, percent, probability, signed, some

REWARD = "reward"  # Not imported from `tables`, which would make `explain` load polars.
OUT_OF_USE = ("retired", "graduated", "ghost")
SKIP_REASONS = {
    "too_few_with": "too few graded sessions with it",
    "too_few_without": "too few graded sessions without it",
    "too_few_kept": "too few kept pairs",
    "too_few_withheld": "too few withheld pairs",
    "too_few_sessions": "too few graded sessions",
    "too_few_scores": "too few scores",
    "no_graded_sessions": "no graded sessions",
    "no_holdout": "no coin flips",
    "no_data": "no data",
    "order_unknown": "the order of too many flips is unknown",
    "no_delivery_contrast": "delivered about as often when withheld as when kept",
    "no_variation": "nothing varies",
}
GATES = {
    "gate_observational": "its sessions score clearly worse within categories",
    "gate_recent": "they have scored worse lately",
    "gate_causal": "the holdout decisively shows harm",
}
CHANGES = {"judge_changed": "new judge", "rates_changed": "new rates", "exempt_changed": "new exemptions"}
UNHEALTHY = "The experiment is unhealthy, so the KPI and every effect may be biased."
_STATES = {
    "improving": "Improving",
    "declining": "Declining",
    "plateau": "On a plateau",
    "inconclusive": "No clear trend, and too noisy to call flat",
}


def estimates_of(lesson: Document, metric: str | None = None) -> tuple[Document, Document, Document]:
    """Its observational, causal and selection-bias rows, by default on the metric it is judged on; empty if absent.

    The causal row is that of the text that is being judged.
    """
    rows = lesson["estimates"].get(metric or lesson["metric"], {})
    return (
        rows.get("observational", {}),
        rows.get("current_version", rows.get("causal")) or {},
        rows.get("selection_bias", {}),
    )


def shown_effects(results: Document, sign: int) -> list[Document]:
    """The lessons in use that the holdout shows to help (+1) or hurt (−1), the largest shrunk effect first."""
    found = (lesson for lesson in results["lessons"] if lesson["finding"] == ("helps" if sign > 0 else "hurts"))
    return sorted(found, key=lambda lesson: -abs(estimates_of(lesson)[1]["shrunk_delta"]))


def confirmed_flips(results: Document) -> list[Document]:
    """The lessons in use whose observational delta has the wrong sign."""
    in_use = (lesson for lesson in results["lessons"] if lesson["verdict"] not in OUT_OF_USE)
    return [
        lesson for lesson in in_use if estimates_of(lesson)[2].get("sign_flip_decisive") and not lesson["rewritten_at"]
    ]


def leads(results: Document) -> list[Document]:
    """The observational leads, the most negative first."""
    found = (lesson for lesson in results["lessons"] if lesson["is_lead"])
    return sorted(found, key=lambda lesson: estimates_of(lesson)[0]["version_delta"])


def effect_text(row: Document, name: str = "delta") -> str:
    """An estimate with its interval, or why there is none."""
    if row.get(name) is None:
        return f"no estimate: {SKIP_REASONS[row.get('skip_reason') or 'no_data']}"
    return interval(row[name], row["ci_low"], row["ci_high"])


def of_reward(results: Document, key: str) -> list[Document]:
    """The rows of one of the document's lists that are about the reward."""
    return [row for row in results[key] if row["metric"] == REWARD]


def kpi_sentence(row: Document) -> str:
    """One week's KPI."""
    if row["lesson_delta"] is None:
        counts = f"{counted(row['n_sessions'], 'session')}, {row['n_withheld']:,} withheld"
        return f"{effect_text(row, 'lesson_delta')} ({counts})"
    basis = "per lesson delivered" if row["basis"] == "causal" else "per lesson, an association (no holdout)"
    return f"{effect_text(row, 'lesson_delta')} {basis}"


def trend_sentence(trend: Document, results: Document) -> str:
    """The plateau state."""
    if trend["state"] == "insufficient_data":
        needed = results["settings"]["plateau"]["min_weeks"]
        return f"insufficient_data: {counted(trend['n_weeks'], 'complete week')} with a KPI, and a trend needs {needed}"
    meaning = _STATES[trend["state"]]
    if trend["state"] == "inconclusive" and trend["ci_low"] * trend["ci_high"] > 0:
        meaning = f"An early sign of a {'rise' if trend['slope'] > 0 else 'fall'}, which may be chance or a new judge"
    basis = "" if trend["basis"] == "causal" else " (associations only)"
    return f"{trend['state']} for {counted(trend['weeks_in_state'], 'week')}. {meaning}{basis}"


def worth_sentence(trend: Document) -> str | None:
    """Whether lessons as a whole earn their tokens, from the window's level."""
    if trend["level"] is None:
        return None
    mean = interval(trend["level"], trend["level_ci_low"], trend["level_ci_high"])
    level = f"Over {counted(trend['level_weeks'], 'week')}: {mean}"
    if trend["basis"] != "causal":
        return f"{level}, an association."
    if not trend["level_is_decisive"]:
        return f"{level}; on average no gain or harm is shown."
    return f"{level}; on average a lesson {'helps' if trend['level'] > 0 else 'hurts'}."


def side_signals(trend: Document, results: Document) -> list[str]:
    """The signals beside the plateau state that are on."""
    starved: list[str] = next(
        (week["starved_categories"] for week in results["weekly_context"] if week["week"] == results["week"]), []
    )
    signals = {
        "No lesson has been shown to help.": trend["no_lesson_helps"],
        "The mean reward under the current judge is not shown to rise.": trend["reward_stalled"],
        "The judge or the exempt lessons changed within the window; that is not progress.": trend["spans_change"],
        f"These categories have become rare: {some(starved, 5)}.": starved,
    }
    return [signal for signal, is_on in signals.items() if is_on]


def why_they_differ(lesson: Document) -> str:
    """The relation between a lesson's two estimates."""
    observational, causal, bias = estimates_of(lesson)
    gap = bias.get("selection_bias_gap")
    if causal.get("delta") is None:
        text = "Without a causal estimate, nothing separates its effect from the kind of session in which it fires."
    elif gap is None:
        text = "There is no observational delta to compare."
    elif bias["gap_confirmed"]:
        kind = "worse" if observational["delta"] < causal["delta"] else "better"
        text = (
            f"They are {gap:.3f} apart, beyond noise ({probability('q', bias['gap_q_value'])}): it fires in sessions "
            f"that would score {kind} anyway."
        )
    else:
        text = f"They are {gap:.3f} apart, which is within noise."
    if bias.get("sign_flip"):
        text += (
            " The sign flip is confirmed."
            if bias.get("sign_flip_decisive")
            else " The signs differ, but may by chance."
        )
    if lesson["confounds"]:
        note = f" Its note: {lesson['confound_note']}" if lesson["confound_note"] else ""
        text += f" The association is LIKELY CONFOUNDED: {'; '.join(lesson['confound_reasons'])}.{note}"
    return text


def evidence_lines(lesson: Document, metric: str) -> dict[str, str]:
    """One metric's two estimates, with their counts and tests."""
    observational, causal, _ = estimates_of(lesson, metric)
    if not causal:
        return {}
    effect = (
        f"{effect_text(causal)}; {causal['n_kept']:,} kept, {causal['n_withheld']:,} withheld, of which "
        f"{causal['n_delivered_anyway']:,} delivered anyway"
    )
    if causal["delta"] is not None:
        effect += (
            f"; {probability('p', causal['p_value'])}, {probability('q', causal['q_value'])}, "
            f"{'decisive' if causal['is_decisive'] else 'not decisive'}; shrunk {signed(causal['shrunk_delta'])}; "
            f"detectable {causal['detectable_delta']:.3f}"
        )
    association = (
        f"{effect_text(observational)}; {observational['n_with']:,} with, {observational['n_without']:,} without"
    )
    if observational["delta"] is not None:
        association += (
            f"; {probability('p', observational['p_value'])}; "
            f"within categories {signed(observational['controlled_delta'])} "
            f"({probability('p', observational['controlled_p_value'])}), lately {signed(observational['recent_delta'])}"
        )
    return {"Effect": effect, "Association": association}


def firing_sentence(lesson: Document) -> str:
    """How often and how well it fires."""
    accuracy = "not recorded" if lesson["trigger_acc"] is None else f"{lesson['trigger_acc']:.2f}"
    sessions = f"{lesson['n_sessions']:,}"
    return (
        f"Matched in {percent(lesson['match_rate'])} of sessions, delivered in {sessions}; trigger accuracy {accuracy}."
    )


def keyword_lines(lesson: Document) -> dict[str, str]:
    """What each keyword in its file has fired."""
    lines = {}
    for row in lesson["keyword_fires"]:
        accuracy = "" if row["trigger_acc"] is None else f", at trigger accuracy {row['trigger_acc']:.2f}"
        lines[row["keyword"]] = f"{counted(row['fires'], 'fire')}; alone caused {percent(row['sole_share'])}{accuracy}"
    return lines | {keyword: "no logged fires" for keyword in lesson["keywords"] if keyword not in lines}
