"""Whether the logs were read as they were meant."""

import json
import re

import numpy as np
import polars as pl

from lesson_pipeline.catalog.ids import LessonIds
from lesson_pipeline.core.wording import counted, first_few, percent
from lesson_pipeline.weekly.analysis.checks.check import Evidence, Finding, check, judged
from lesson_pipeline.weekly.analysis.estimates.health import looks_inverted
from lesson_pipeline.weekly.tables.estimates import EXPERIMENT_HEALTH, WEEKLY_CONTEXT
from lesson_pipeline.weekly.tables.linked import (
    CATEGORY_MATCH,
    FUNNEL,
    GRADES,
    LEFT_OUT_GRADES,
    LESSONS,
    QUARANTINE,
    SESSIONS,
    UNKNOWN,
)
from lesson_pipeline.weekly.weeks import DAY


@check(QUARANTINE, "Too many new lines cannot be read", gravity="block")
def quarantine_rate(evidence: Evidence) -> Finding:
    """The unreadable new lines of each kind of log are within `checks.max_quarantine_rate`, or within
    `checks.max_quarantined_lines`. Ingestion applies this itself, so that on failure it stores nothing.
    """
    limits = evidence.settings.checks
    return Finding(
        True,
        f"No kind of log had over {percent(limits.max_quarantine_rate)} of its new lines, and more than "
        f"{limits.max_quarantined_lines}, quarantined. In all, {counted(evidence.read(QUARANTINE).height, 'line')}.",
    )


@check(LEFT_OUT_GRADES, "A grade does not fit its scale", gravity="doubt")
def grades_on_scale(evidence: Evidence) -> Finding:
    """No grade has values off its scale, for which it would be left out whole."""
    left_out = evidence.read(LEFT_OUT_GRADES)
    if left_out.is_empty():
        return Finding(True, "Every grade is on its scale.")
    found = [
        f"{metric} ({n_off:,} of {counted(n, 'value')} off its scale; they run from {lowest:g} to {highest:g})"
        for metric, n, n_off, lowest, highest in left_out.rows()
    ]
    name = left_out["metric"][0]
    advice = (
        "An amount is 0 or more; log null where it is unknown."
        if evidence.settings.metric(name).kind == "amount"
        else f'Declare it in the settings under `{_heading(name)}`, with `kind = "amount"` or '
        '`scale = [LOWEST, HIGHEST]`, and `better = "higher"` or `"lower"`.'
    )
    return Finding(False, f"Left out whole, since its other values alone would mislead: {first_few(found)}. {advice}")


@check(EXPERIMENT_HEALTH, "It is unclear whether to add up a session's rows", gravity="doubt")
def several_rows(evidence: Evidence) -> Finding:
    """At most `checks.max_several_rows` of sessions have rows that differ in an amount whose `rows` is not set."""
    unclear = evidence.read(EXPERIMENT_HEALTH).filter(
        "is_combined_unclearly", pl.col("week") >= pl.lit(evidence.week, pl.Date)
    )
    if unclear.is_empty():
        return Finding(True, "Few or no sessions have rows that differ in an amount with no `rows` setting.")
    names = sorted(set(unclear["metric"]))
    differs = evidence.read(GRADES).filter(metric=names[0])["is_one_of_several"]
    return Finding(
        False,
        f"{differs.sum():,} of {counted(len(differs), 'session')} have several rows with different values of "
        f"{names[0]}. Only the last value counts, so nothing is claimed about {first_few(names)}. Under "
        f'`{_heading(names[0])}` in the settings, add `rows = "sum"` if each row is a part of its session, such as '
        'one trace, or `rows = "last"` if the last row has the total.',
    )


@check(LESSONS, "Some lesson files have a problem", gravity="remark")
def lesson_files(evidence: Evidence) -> Finding:
    """Every lesson file can be read, and every logged name means one lesson."""
    flawed = evidence.read(LESSONS).drop_nulls("problem")
    problems = [f"{file or lesson} ({why})" for file, lesson, why in flawed.select("file", "lesson", "problem").rows()]
    found = f"{counted(len(problems), 'lesson')} with a problem{': ' * bool(problems)}{first_few(problems)}."
    return judged(not problems, found, "Correct them; the column lessons.problem lists all.")


@check(CATEGORY_MATCH, "Many logs match no session record", gravity="doubt")
def join_rate(evidence: Evidence) -> Finding:
    """If there are session records, at least `checks.min_join_rate` of sessions join one."""
    sessions = evidence.read(CATEGORY_MATCH)
    joined = sessions.filter(pl.col("match_method") != "none").height
    if not joined and not evidence.read(FUNNEL).filter(step="record_only")["count"].sum():
        return Finding(True, "There are no session records to join.")
    share = joined / max(sessions.height, 1)
    return judged(
        share >= evidence.settings.checks.min_join_rate,
        f"{joined:,} of {counted(sessions.height, 'session')} ({percent(share)}) joined a record.",
        "Have records carry the hook's id, as `cc_session_uuid` or as the stem of `trajectory_path`.",
    )


@check(CATEGORY_MATCH, "Many sessions have no category", gravity="remark")
def category_rate(evidence: Evidence) -> Finding:
    """At least `checks.min_category_rate` of sessions have a category, if any has."""
    share = _share(evidence.read(CATEGORY_MATCH), pl.col("category") == UNKNOWN)
    if share == 1:
        return Finding(True, "The logs have no categories.")
    return judged(
        1 - share >= evidence.settings.checks.min_category_rate,
        f"{percent(share)} of sessions have no category.",
        "Associations cannot allow for the kind of work in those. Log a `category`.",
    )


@check(SESSIONS, "Many sessions have no reward", gravity="doubt")
def missing_rewards(evidence: Evidence) -> Finding:
    """At most `checks.max_missing_rewards` of sessions have no reward."""
    share = _share(evidence.read(SESSIONS), pl.col("reward").is_null())
    return judged(
        share <= evidence.settings.checks.max_missing_rewards,
        f"{percent(share)} of sessions have no reward and are left out.",
        "Check that the grader runs, and that its ids match the logs.",
    )


@check(SESSIONS, "The logs are out of date", gravity="doubt")
def logs_fresh(evidence: Evidence) -> Finding:
    """The last session is at most `checks.stale_days` days old."""
    ended = evidence.read(SESSIONS)["ended_at"]
    if ended.is_empty():
        return Finding(False, "No session has a lesson log. Check that the hook runs.")
    days = max((evidence.now.replace(tzinfo=None) - ended[-1]).total_seconds() / DAY, 0)
    return judged(
        days <= evidence.settings.checks.stale_days,
        f"The last session ended on {ended[-1]:%Y-%m-%d}, {counted(round(days), 'day')} before this run.",
        "Check that the agent and its hook still write to this source.",
    )


@check(SESSIONS, "Two logs disagree about rewards", gravity="doubt")
def rewards_agree(evidence: Evidence) -> Finding:
    """The pair log's reward and the record's differ by over `checks.reward_tolerance` in at most
    `checks.max_disagreeing_rewards` of the sessions that have both.
    """
    limits, both = evidence.settings.checks, evidence.read(SESSIONS).drop_nulls("other_reward")
    share = _share(both, (pl.col("reward") - pl.col("other_reward")).abs() > limits.reward_tolerance)
    return judged(
        share <= limits.max_disagreeing_rewards,
        f"Of {counted(both.height, 'session')} with a reward in both the pair log and a record, {percent(share)} "
        f"differ by over {limits.reward_tolerance:g}.",
        f"The {evidence.settings.linking.prefer_reward.replace('_', ' ')}'s is used; linking.prefer_reward chooses.",
    )


@check(GRADES, "The harm grade looks upside down", gravity="doubt")
def harm_orientation(evidence: Evidence) -> Finding:
    """The mean `harm` grade, where 1 is clean, is at least `checks.min_harm_mean`. Otherwise it looks inverted."""
    mean = evidence.read(GRADES).filter(metric="harm").select(pl.col("value").mean()).item()
    if mean is None:
        return Finding(True, "There is no `harm` grade.")
    harm = evidence.settings.metric("harm")
    return judged(
        not looks_inverted(harm, np.asarray(mean), evidence.settings.checks),
        f"The mean `harm` grade is {mean:.2f}, where {int(harm.direction > 0)} is clean.",
        "It looks inverted, so no verdict rests on it. Log 1 minus the grade, or declare which way is `better` under "
        "[metrics.harm].",
    )


@check(LESSONS, "A dismissed to-do names no lesson", gravity="remark")
def dismissals(evidence: Evidence) -> Finding:
    """Each to-do that the settings dismiss names a lesson."""
    known = set(evidence.read(LESSONS)["lesson"])
    ids, dismissed = LessonIds(known), evidence.settings.verdicts.dismissed
    unknown = [each.lesson for each in dismissed if ids.resolve(each.lesson) not in known]
    if not unknown:
        return Finding(True, f"The settings dismiss {counted(len(dismissed), 'to-do')}.")
    return Finding(
        False, f"verdicts.dismissed names {first_few(unknown)}, but there is no such lesson. Mend or remove it."
    )


@check(WEEKLY_CONTEXT, "Grading has changed", gravity="remark")
def judge_changed(evidence: Evidence) -> Finding:
    """One judge has graded the whole history. A failure is only a note."""
    changes = evidence.read(WEEKLY_CONTEXT).filter("judge_changed").select("judge", "week").reverse()
    if changes.is_empty():
        return Finding(True, "The logs show no change of judge.")
    listed = first_few([f"to {judge} in the week of {week}" for judge, week in changes.rows()], 2)
    return Finding(
        False,
        f"The judge changed {listed}. That shifts all scores: distrust associations and mean rewards across "
        "it. The holdout still compares like with like.",
        is_note=True,
    )


def _heading(metric: str) -> str:
    key = metric if re.fullmatch(r"[\w-]+", metric, re.ASCII) else json.dumps(metric, ensure_ascii=False)
    return f"[metrics.{key}]"


def _share(rows: pl.DataFrame, condition: pl.Expr) -> float:
    return rows.filter(condition).height / max(rows.height, 1)
