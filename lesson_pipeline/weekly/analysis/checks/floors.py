"""Sample floors. The analysis applies them to the data; these checks verify that, over all weeks."""

import polars as pl

from lesson_pipeline.core.wording import counted, first_few, percent
from lesson_pipeline.weekly.analysis.checks.check import Evidence, Finding, check, judged
from lesson_pipeline.weekly.tables.declaration import Table
from lesson_pipeline.weekly.tables.estimates import HOLDOUT_BY_VERSION, HOLDOUT_CAUSAL, OBSERVATIONAL_LOO, WEEKLY_KPI
from lesson_pipeline.weekly.tables.linked import ASSIGNMENTS, REWARD, SESSION_PROBLEMS, SESSIONS


@check(OBSERVATIONAL_LOO, "An association rests on too few sessions", gravity="block")
def observational_floor(evidence: Evidence) -> Finding:
    """No association rests on fewer sessions than its minimum, or floor. A failure would be a bug."""
    floors = evidence.settings.observational
    is_below = (pl.col("n_with") < floors.min_with) | (pl.col("n_without") < floors.min_without)
    estimates = ("delta", "p_value", "controlled_delta", "recent_delta")
    needs = f"{counted(floors.min_with, 'session')} with the lesson and {floors.min_without:,} without it"
    return _none_below(evidence, [OBSERVATIONAL_LOO], is_below, estimates, needs)


@check(HOLDOUT_CAUSAL, "A causal estimate rests on too few sessions", gravity="block")
def causal_floor(evidence: Evidence) -> Finding:
    """No causal estimate rests on fewer sessions than its minimum, or floor. A failure would be a bug."""
    floors = evidence.settings.holdout
    never_delivered = pl.col("n_withheld") - pl.col("n_delivered_anyway")
    is_below = (pl.col("n_kept") < floors.min_kept) | (never_delivered < floors.min_withheld) | _unordered(evidence)
    estimates = ("itt_delta", "delta", "p_value", "seq_low", "q_value", "e_value", "shrunk_delta")
    needs = f"{counted(floors.min_kept, 'kept session')} and {floors.min_withheld:,} withheld, {_in_order(evidence)}"
    return _none_below(evidence, [HOLDOUT_CAUSAL, HOLDOUT_BY_VERSION], is_below, estimates, needs)


@check(WEEKLY_KPI, "A weekly estimate rests on too few sessions", gravity="block")
def kpi_floor(evidence: Evidence) -> Finding:
    """No weekly KPI rests on fewer sessions than its minimum, or floor. A failure would be a bug."""
    floors = evidence.settings.kpi
    few_withheld = (pl.col("basis") == "causal") & (pl.col("n_withheld") < floors.min_withheld)
    is_below = (pl.col("n_sessions") < floors.min_sessions) | few_withheld | _unordered(evidence)
    needs = (
        f"{counted(floors.min_sessions, 'session')} in the week and, if it is causal, "
        f"{counted(floors.min_withheld, 'withheld pair')}, {_in_order(evidence)}"
    )
    return _none_below(evidence, [WEEKLY_KPI], is_below, ("lesson_delta", "itt_delta"), needs)


@check(SESSIONS, "There are few graded sessions", gravity="remark")
def enough_sessions(evidence: Evidence) -> Finding:
    """At least `observational.min_with` plus `observational.min_without` sessions are graded. A failure is only a note,
    unless none is.
    """
    floors, sessions = evidence.settings.observational, evidence.read(SESSIONS)
    graded, needed = sessions["reward"].count(), floors.min_with + floors.min_without
    found = f"Sessions with a reward: {graded:,} of the {sessions.height:,} logged. An association takes {needed:,}."
    if sessions.is_empty():
        return Finding(False, f"{found} Session records alone do not show lessons: log them with `lesson-hook setup`.")
    if not graded:
        looked = (
            "Looked for `reward`, `base_reward` or a numeric `outcome` in the log, and `trajectory_grade` in records."
        )
        return Finding(False, f"{found} {looked} Grade the sessions, then run again.")
    has_shared_ids = not evidence.read(SESSION_PROBLEMS).filter(problem="shared_id").is_empty()
    advice = "Sessions that share an id count as one." if has_shared_ids else "Keep collecting."
    return judged(graded >= needed, found, advice, is_note=True)


@check(WEEKLY_KPI, "Some weeks have too little data of their own", gravity="remark")
def thin_weeks(evidence: Evidence) -> Finding:
    """Each of the last `plateau.window_weeks` complete weeks has enough data for a KPI: on the reward, or without one,
    on any metric. A failure is only a note.
    """
    weeks = evidence.read(WEEKLY_KPI).filter("is_complete")
    if evidence.read(SESSIONS)["reward"].count():
        weeks = weeks.filter(metric=REWARD)
    weeks = weeks.sort("week", "skip_reason").unique("week", keep="first", maintain_order=True)
    weeks = weeks.tail(evidence.settings.plateau.window_weeks)
    thin = [
        f"{week} ({reason.replace('_', ' ')})"
        for week, reason in weeks.select("week", "skip_reason").reverse().iter_rows()
        if reason
    ]
    floors = evidence.settings.kpi
    return judged(
        not thin,
        f"Recent weeks with no estimate of their own: {first_few(thin) or 'none'}.",
        f"A week needs {floors.min_sessions} graded sessions, and {floors.min_withheld} lessons withheld in them. "
        "Thin weeks still count together, in the average effect of a lesson.",
        is_note=True,
    )


@check(HOLDOUT_CAUSAL, "Most lessons need more sessions", gravity="remark")
def causal_coverage(evidence: Evidence) -> Finding:
    """At least `checks.min_causal_share` of the lessons that have matched have a causal estimate: on the reward, or
    without one, on any metric. A failure is only a note, unless there is no holdout.
    """
    if evidence.read(ASSIGNMENTS)["left_out"].null_count() == 0:
        return Finding(
            False,
            "No lesson has had a usable coin flip, so every number is an association. To start a holdout, run "
            "`lesson-hook setup`, or log `withheld` and `epsilon` in the one-file format.",
        )
    rows = evidence.of_report_week(HOLDOUT_CAUSAL)
    if evidence.read(SESSIONS)["reward"].count():
        rows = rows.filter(metric=REWARD)
    deltas = rows.group_by("lesson").agg(pl.col("delta").max())["delta"]
    share = deltas.count() / max(len(deltas), 1)
    if not (rows["n_kept"] + rows["n_withheld"]).sum():
        need = "They need graded sessions."
    elif rows["weeks_to_answer"].count():
        need = "Most of the others need more withheld sessions."
    else:
        need = "Waiting alone will not help: see the other checks on the holdout."
    return judged(
        share >= evidence.settings.checks.min_causal_share,
        f"{deltas.count():,} of {counted(len(deltas), 'matched lesson')} ({percent(share)}) have a causal estimate.",
        need,
        is_note=True,  # Whatever there is to mend, another check names it.
    )


def _unordered(evidence: Evidence) -> pl.Expr:
    unknown = pl.col("n_order_unknown")
    return unknown > evidence.settings.holdout.max_unknown_share * (unknown + pl.col("n_withheld"))


def _in_order(evidence: Evidence) -> str:
    return f"with at most {percent(evidence.settings.holdout.max_unknown_share)} of the withheld in unknown order"


def _none_below(
    evidence: Evidence, tables: list[Table], is_below: pl.Expr, estimates: tuple[str, ...], needs: str
) -> Finding:
    is_wrong = is_below & (pl.any_horizontal(pl.col(estimates).is_not_null()) | pl.col("skip_reason").is_null())
    counts = []
    for table in tables:
        rows = evidence.read(table)
        if (wrong := rows.filter(is_wrong)).height:
            places = [" ".join(map(str, key)) for key in wrong.select("^(week|metric|lesson)$").iter_rows()]
            return Finding(
                False,
                f"{counted(wrong.height, 'row')} of {table.name} below a floor would be published as estimates: "
                f"{first_few(places)}. That is a defect in lesson-pipeline; please report it.",
            )
        counts.append(f"{rows.select(is_below.sum()).item():,} of {counted(rows.height, 'row')} in {table.name}")
    return Finding(True, f"An estimate needs {needs}. Below that, and so left without one: {' and '.join(counts)}.")
