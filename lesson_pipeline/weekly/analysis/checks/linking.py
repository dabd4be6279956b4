"""Whether sessions and lessons are who the logs say they are."""

import shlex

import polars as pl

from lesson_pipeline.core.wording import counted, first_few, percent
from lesson_pipeline.weekly.analysis.checks.check import Evidence, Finding, check, judged
from lesson_pipeline.weekly.tables.linked import FUNNEL, HISTORY_PROBLEMS, SESSION_PROBLEMS, SESSIONS

_MOST_SHOWN = 3


@check(SESSION_PROBLEMS, "Several sessions share one id", gravity="doubt")
def shared_ids(evidence: Evidence) -> Finding:
    """No session id has over `checks.max_ends_per_session` outcome rows or records, or coin flips on over
    `checks.max_days_per_session` days.
    """
    shared = _having(evidence, "shared_id")
    if shared.is_empty():
        return Finding(True, "No session id is on more rows than one session would write.")
    listed = first_few([f"{name!r} has {detail}" for name, detail in shared.select("session_id", "detail").rows()])
    return Finding(
        False,
        f"The session id {listed}{_places(shared)}. Rows with one id count as one session, so the others are lost "
        "however long you collect. Give each session its own id, such as a UUID.",
    )


@check(SESSION_PROBLEMS, "Many sessions have no hook log", gravity="doubt")
def hook_logs_found(evidence: Evidence) -> Finding:
    """At most `checks.max_lost_hook_logs` of the sessions since the hook began have a grade but no hook log."""
    lost, ended = _having(evidence, "no_hook_log"), evidence.read(SESSIONS)["ended_at"]
    if lost.is_empty():
        return Finding(True, "No session has a grade and nothing else.")
    n_since = lost.filter(pl.col("ended_at") >= pl.lit(ended.min(), pl.Datetime)).height
    share = n_since / max(n_since + len(ended), 1)
    earlier = f" {lost.height - n_since:,} of them are older than the first hook log." * (n_since < lost.height)
    return judged(
        share <= evidence.settings.checks.max_lost_hook_logs,
        f"Left out {counted(lost.height, 'session')} with a grade but no hook log{_places(lost)}, because nothing "
        f"shows which lessons they had.{earlier}",
        f"That is {percent(share)} of the sessions since the hook began. It may be logging elsewhere, as in a "
        "worktree that is later removed: `lesson-hook setup --write` pins its workspace. Or the ids differ.",
    )


@check(SESSION_PROBLEMS, "Many sessions failed before the model answered", gravity="remark")
def infrastructure_failures(evidence: Evidence) -> Finding:
    """At most `checks.max_infrastructure_failures` of sessions fail before the model answers."""
    dead = _having(evidence, "never_answered")
    if dead.is_empty():
        return Finding(True, "No record shows a session that failed before the model answered.")
    share = dead.height / evidence.read(FUNNEL).filter(step="instrumented")["count"].item()
    found = f"{counted(dead.height, 'session')} ({percent(share)}) failed before the model answered."
    for is_left_out, fate in (
        (True, "Left out, because no lesson can have caused it"),
        (False, "Still counted, because linking.infrastructure_failures does not list the reason"),
    ):
        reasons = dead.filter(is_left_out=is_left_out).group_by("detail").len().sort("detail").rows()
        found += f" {fate}: {first_few([f'{n:,} {reason}' for reason, n in reasons], 5)}." if reasons else ""
    return judged(
        share <= evidence.settings.checks.max_infrastructure_failures,
        found,
        "Look at the agent's credentials, rate limits and provider.",
    )


@check(SESSION_PROBLEMS, "A few sessions seem wrongly dated", gravity="remark")
def stray_times(evidence: Evidence) -> Finding:
    """No stray row is dated over `linking.stray_days` days before the rest of the history."""
    strays = _having(evidence, "stray_time")
    if strays.is_empty():
        return Finding(True, "No row is dated long before the rest.")
    listed = first_few(
        [
            f"{name} on {day}{f' in {file}' if file else ''}"
            for name, day, file in strays.select("session_id", "detail", "file").rows()
        ]
    )
    left_out = strays.filter("is_left_out")["session_id"].fill_null("")
    chosen = [word for name in left_out.head(_MOST_SHOWN) for word in ("--session", name)]
    advice = (
        f"Left out {counted(len(left_out), 'session')} that ended then. Mend the date, or drop the rows with "
        f"`lesson-pipeline forget {shlex.join([*chosen, '--out', evidence.out])}`. If the date is right, set "
        "linking.max_stray_sessions to 0."
        if len(left_out)
        else "The other rows of those sessions put them in the right week. Mend the date."
    )
    days = evidence.settings.linking.stray_days
    return Finding(False, f"Dated over {counted(days, 'day')} before all other sessions: session {listed}. {advice}")


@check(HISTORY_PROBLEMS, "Some edits of lessons cannot be followed", gravity="doubt")
def lesson_history(evidence: Evidence) -> Finding:
    """Git can read the lessons' repository, if there is one, and every lesson or version that a declaration names
    exists.
    """
    problems = evidence.read(HISTORY_PROBLEMS)["problem"].to_list()
    if not problems:
        return Finding(True, "Nothing keeps the lessons' edits from being followed.")
    more = f" The table history_problems has {len(problems) - _MOST_SHOWN:,} more." * (len(problems) > _MOST_SHOWN)
    return Finding(False, " ".join(problems[:_MOST_SHOWN]) + more)


def _having(evidence: Evidence, problem: str) -> pl.DataFrame:
    return evidence.read(SESSION_PROBLEMS).filter(problem=problem)


def _places(problems: pl.DataFrame) -> str:
    files = problems["file"].drop_nulls().unique().sort().to_list()
    first, last = (f"{ended:%Y-%m-%d}" for ended in problems["ended_at"].gather([0, -1]))
    dates = f"ending {first}" if first == last else f"{first} to {last}"
    return f" ({first_few(files, 2)}; {dates})" if files else f" ({dates})"
