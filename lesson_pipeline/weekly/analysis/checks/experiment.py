"""Whether the holdout runs, and runs fairly."""

import math

import polars as pl

from lesson_pipeline.core.wording import counted, first_few, percent, probability
from lesson_pipeline.weekly.analysis.checks.check import Evidence, Finding, check, judged
from lesson_pipeline.weekly.tables.estimates import ALL_OFF_EFFECT, EXPERIMENT_HEALTH, HOLDOUT_BY_VERSION
from lesson_pipeline.weekly.tables.linked import ASSIGNMENTS, EXPOSURES, REWARD, SESSIONS
from lesson_pipeline.weekly.weeks import WEEK

_HELD_BACK = ("archive", "promote")
_NOT_RUNNING = "If the holdout is not running, check LESSON_DROPOUT_EPSILON and that the hook can read its manifest."
_ONCE_MENDED = "Once it is mended, linking.holdout_since leaves out the time before."
_NO_PAIRS = Finding(True, "There are no randomized pairs to test.")


@check(ASSIGNMENTS, "The holdout does not seem to be running", gravity="doubt")
def holdout_running(evidence: Evidence) -> Finding:
    """Where a withholding rate is logged, lessons are in fact withheld, with no pause too long to be chance, and the
    last week of sessions still logs a rate.
    """
    claiming = evidence.read(SESSIONS).filter(pl.col("logged_epsilon") > 0, pl.col("all_off").ne_missing(True))
    if claiming.is_empty():
        return Finding(True, "The logs claim no holdout.")
    last_claim = claiming["ended_at"][-1]
    if evidence.read(SESSIONS)["ended_at"][-1] - last_claim > WEEK:
        return Finding(False, f"No session has logged a withholding rate since {last_claim:%Y-%m-%d}. {_NOT_RUNNING}")
    assignments = evidence.read(ASSIGNMENTS).filter(pl.col("left_out").ne_missing("all_off"))
    # A pair of unknown order was withheld at some flip.
    withholding = assignments.filter(pl.col("arm").ne_missing("kept"))["session_key"].unique().cast(pl.String)
    if withholding.is_empty():
        found = f"A rate is logged for {counted(claiming.height, 'session')}, but nothing was ever withheld."
        return Finding(False, f"{found} {_NOT_RUNNING}")
    withholds = pl.col("session_key").is_in(withholding.implode())
    since = claiming.filter(~withholds.cum_max(reverse=True)).select("session_key", "logged_epsilon", "ended_at")

    def of_those(pairs: pl.DataFrame) -> pl.DataFrame:
        recent = pairs.filter(pl.col("week") >= since["ended_at"].dt.truncate("1w").dt.date().first())
        return recent.cast({"session_key": pl.String, "lesson": pl.String})

    if since.is_empty():
        return Finding(True, "The latest session with a rate had a lesson withheld.")
    delivered = (
        of_those(evidence.read(EXPOSURES))
        .join(since, on="session_key")
        .join(of_those(assignments), on=("session_key", "lesson"), how="left")
    )
    log_chance = delivered.select((1 - pl.coalesce("epsilon", "logged_epsilon")).log().sum()).item()
    return judged(
        log_chance >= math.log(evidence.settings.linking.silent_holdout_p),
        f"Since {since['ended_at'][0]:%Y-%m-%d}, {counted(delivered.height, 'lesson')} delivered and none withheld.",
        _NOT_RUNNING,
    )


@check(ASSIGNMENTS, "The logs do not show both arms", gravity="doubt")
def both_arms_logged(evidence: Evidence) -> Finding:
    """For all but `holdout.max_unknown_share` of withheld pairs, the logs show which flip came first and which lessons
    were kept.
    """
    assignments = evidence.read(ASSIGNMENTS)
    unknown, one_arm = (int((assignments["left_out"] == why).sum()) for why in ("order_unknown", "kept_arm_unlogged"))
    withheld = assignments.filter(pl.col("left_out").is_null(), arm="withheld").height
    return judged(
        unknown + one_arm <= evidence.settings.holdout.max_unknown_share * (withheld + unknown + one_arm),
        f"Left out: {counted(unknown, 'pair')} of unknown order, and {one_arm:,} with no log of the kept arm.",
        "Log `matched` in the dropout rows or keep the injection log (state/lesson-trajectories), and mend any "
        "quarantined dropout lines. In the one-file format, list late arrivals under `delivered_anyway`.",
    )


@check(
    EXPERIMENT_HEALTH,
    "Lessons are not withheld at the rate that the logs claim",
    gravity="doubt",
    holds_back=_HELD_BACK,
)
def withheld_share(evidence: Evidence) -> Finding:
    """The share withheld agrees with the logged rates, overall and in each harness."""
    for row in _health(evidence).filter(metric=REWARD).iter_rows(named=True):
        is_own = row["harness_p_value"] != row["balance_p_value"]
        worst = f"; in the harness {row['worst_harness']}, {probability('p', row['harness_p_value'])}" if is_own else ""
        return judged(
            row["is_balanced"],
            f"The logged `epsilon` says that {row['expected_share']:.1%} of matches are withheld, and of "
            f"{row['n_pairs']:,} matches {row['withheld_share']:.1%} were "
            f"({probability('p', row['balance_p_value'])}{worst}).",
            "If the true rate is another, log that as `epsilon`, in the dropout rows or else in the session rows. "
            f"Otherwise look for lost log files, or a cap that drops kept lessons after the coin. {_ONCE_MENDED}",
        )
    return _NO_PAIRS


@check(EXPERIMENT_HEALTH, "Grades are missing more often in one arm", gravity="doubt", holds_back=_HELD_BACK)
def missing_by_arm(evidence: Evidence) -> Finding:
    """Scores are missing equally often in both arms. An uneven amount only discounts its own estimates."""
    health = _health(evidence)
    health = health.filter(
        pl.col("metric").is_in([name for name in health["metric"] if evidence.settings.metric(name).kind == "score"])
    )
    uneven = health.remove("is_missing_evenly")
    found = [
        f"{row['metric']} is missing for {percent(row['missing_kept'])} of kept and "
        f"{percent(row['missing_withheld'])} of withheld pairs ({probability('p', row['missing_p_value'])})"
        for row in (uneven if uneven.height else health.filter(metric=REWARD)).iter_rows(named=True)
    ]
    advice = (
        "Lessons may change which sessions get graded. Grade every session, failed ones too, or archive the lesson "
        f"that is to blame. {_ONCE_MENDED}"
    )
    return judged(uneven.is_empty(), f"The {first_few(found)}.", advice) if found else _NO_PAIRS


@check(EXPERIMENT_HEALTH, "Lessons are not each withheld by their own coin", gravity="doubt", holds_back=_HELD_BACK)
def independent_coins(evidence: Evidence) -> Finding:
    """Each lesson in a session has a coin of its own."""
    for row in _health(evidence).filter(metric=REWARD).iter_rows(named=True):
        shared_p_value = row["independence_p_value"]
        shares_a_coin = shared_p_value < evidence.settings.checks.health_p
        if row["linked_lessons"] and not shares_a_coin:
            pattern = (
                "they are kept or withheld together"
                if row["linked_fall_alike"]
                else "one is kept and the other withheld"
            )
            return Finding(
                False,
                f"The coins of {' and '.join(row['linked_lessons'])} are tied: {pattern} far more often than by chance "
                f"({probability('p', row['linked_p_value'])}). So each one's estimate includes the other's effect, and "
                "a helpful lesson can look harmful. Flip a separate coin for each lesson. To compare two wordings, use "
                f"`lesson-pipeline trial --against`. {_ONCE_MENDED}",
            )
        often = "are withheld together more often" if shares_a_coin else "are not withheld together more often"
        return judged(
            not shares_a_coin,
            f"A session's lessons {often} than by chance ({probability('p', shared_p_value)}).",
            "Each lesson's estimate then includes its neighbours' effects. Flip a separate coin for each lesson.",
        )
    return _NO_PAIRS


@check(EXPERIMENT_HEALTH, "The arms ran one after the other", gravity="doubt", holds_back=_HELD_BACK)
def arms_interleaved(evidence: Evidence) -> Finding:
    """Sessions with and without each lesson are mixed in time, as a coin would mix them."""
    for row in _health(evidence).filter(~pl.col("is_interleaved"), metric=REWARD).iter_rows(named=True):
        return Finding(
            False,
            f"{row['batch_lesson']} was withheld {row['batch_length']:,} times in a row, which a coin would not do "
            f"({probability('p', row['batch_p_value'])}). Whatever else changed between the batches, such as an outage "
            f"or a usage limit, is counted as its effect. Flip a new coin for each session. {_ONCE_MENDED}",
        )
    return Finding(True, "No lesson was withheld more times in a row than chance allows.")


@check(ALL_OFF_EFFECT, "The all-off sessions are no fair comparison", gravity="remark")
def all_off_fair(evidence: Evidence) -> Finding:
    """All-off sessions come at their logged rate, and are set up and graded like the others."""
    rows = evidence.of_report_week(ALL_OFF_EFFECT)
    ungraded = first_few(rows.filter("is_missing_unevenly")["metric"].to_list())
    faults = {
        "is_coin_broken": "They do not come at random at the logged `all_off_rate`. Log that rate and `all_off` for "
        "every session, in both arms, even if no lesson matches in it.",
        "is_missing_unevenly": f"Values of {ungraded} are missing more often in one arm. Record them in both.",
        "is_prediction_uneven": "Their logged model, harness, category or `matched_at_start` differs from that of the "
        "other sessions. Log these in the same way in both arms.",
    }
    found = [words for fault, words in faults.items() if rows[fault].any()]
    return Finding(not found, " ".join(found) or "Nothing sets the all-off sessions apart, or there are none.")


@check(HOLDOUT_BY_VERSION, "A lesson is not withheld at its logged rate", gravity="doubt")
def lesson_coins(evidence: Evidence) -> Finding:
    """Each lesson is withheld at its own logged rate."""
    broken = evidence.of_report_week(HOLDOUT_BY_VERSION).filter("is_coin_broken", metric=REWARD).sort("lesson")
    if broken.is_empty():
        return Finding(True, "No lesson departs from its logged rate while the others keep to theirs.")
    named = [
        f"{lesson} (kept {kept:,}, withheld {withheld:,})"
        for lesson, kept, withheld in broken.select("lesson", "n_kept", "n_withheld").rows()
    ]
    return Finding(
        False,
        f"The coin of {first_few(named)} is broken: the logged rate cannot explain those counts, so it is neither "
        "archived nor promoted. Look for a rule that spares or drops it; if it is exempt on purpose, "
        "log a rate of 0 for it.",
    )


@check(HOLDOUT_BY_VERSION, "A session's setup seems to depend on how it went", gravity="doubt")
def prediction_balanced(evidence: Evidence) -> Finding:
    """The baseline prediction is the same in both arms, as it must be if it uses only what came before the coin."""
    uneven = evidence.of_report_week(HOLDOUT_BY_VERSION).filter("is_prediction_uneven")["lesson"].unique().sort()
    return judged(
        uneven.is_empty(),
        f"The baseline prediction differs between the arms of {first_few(uneven.to_list()) or 'no lesson'}.",
        "Such a lesson gets no verdict. The logged model, harness, category or `matched_at_start` seems to depend on "
        "how the session went. Log them before it starts, or set baseline.enabled = false.",
    )


@check(EXPERIMENT_HEALTH, "Withheld lessons often arrive anyway", gravity="remark")
def delivered_anyway(evidence: Evidence) -> Finding:
    """At most `checks.max_delivered_anyway` of withheld lessons are delivered later in the session."""
    rows = _health(evidence).filter(metric=REWARD).select("delivered_anyway_share", "efficiency").drop_nulls()
    for share, efficiency in rows.iter_rows():
        cost = f"An answer takes {1 / efficiency:.1f} times the sessions." if efficiency else "The coin shows nothing."
        return judged(
            share <= evidence.settings.checks.max_delivered_anyway,
            f"{percent(share)} of withheld lessons were delivered anyway.",
            f"{cost} Flip one coin per session and lesson, as `lesson-hook` does.",
        )
    return _NO_PAIRS


def _health(evidence: Evidence) -> pl.DataFrame:
    return evidence.of_report_week(EXPERIMENT_HEALTH).filter(pl.col("n_pairs") > 0)
