"""What became of each edit of a lesson, from week to week, and what to do about a bad one.

A rewrite and new keywords are judged by what came after them against what came before. That split is not randomized,
so whatever else changed then is in the difference too. An archival, a promotion and a rename bring no new evidence, and
are only listed. Each rule gives an `outcome` and a `reason`, which `change_words` puts into sentences.
"""

from datetime import date
from functools import partial

import numpy as np
import polars as pl

from lesson_pipeline.catalog.ids import LessonIds
from lesson_pipeline.core.metrics import REWARD
from lesson_pipeline.settings.declarations import Settings
from lesson_pipeline.stats.estimate import Estimate, Floats, ratio
from lesson_pipeline.stats.means import welch_df
from lesson_pipeline.stats.multiplicity import e_bh
from lesson_pipeline.stats.sequences import confidence_sequence, mixture_e_value
from lesson_pipeline.weekly.analysis.advice import change_sides
from lesson_pipeline.weekly.analysis.advice.change_words import describe
from lesson_pipeline.weekly.analysis.advice.confounders import with_confounders
from lesson_pipeline.weekly.analysis.edit_weeks import first_week_shown
from lesson_pipeline.weekly.analysis.history import History, each_family
from lesson_pipeline.weekly.tables.advice import LESSON_CHANGES
from lesson_pipeline.weekly.weeks import WEEK

_TYPICAL_DIFFERENCE = 0.1
"""The size of difference, on 0 to 1, that the test is quickest to find."""
_SMALL_SHARE = 0.25
"""A match rate that moves by less than this share of itself has hardly changed."""
_ERRORS_TO_FAR_END = 2.6
"""With no true difference, the far end of its interval is within this many errors of 0 half of the time."""

Rule = tuple[pl.Expr, str, str]
"""A condition, and the outcome and the reason if it is the first that holds."""


def follow_changes(
    history: History,
    adjusted: pl.DataFrame,
    edits: pl.DataFrame,
    evidence: pl.DataFrame,
    by_version: pl.DataFrame,
    verdicts: pl.DataFrame,
    last_finished: date,
    settings: Settings,
) -> pl.DataFrame:
    """The `lesson_changes` table. `evidence` is `own_evidence`."""
    if edits.is_empty() or not history.weeks:
        return LESSON_CHANGES.empty()
    rows = with_confounders(_each_week(history, edits, evidence, last_finished), history)
    texts, kind = change_sides.last_measured(by_version, settings), pl.col("kind")
    compared = _stacked(
        change_sides.of_rewrites(rows.filter(kind="rewrite"), texts),
        change_sides.of_keywords(rows.filter(kind="keywords"), history, adjusted, settings),
    )
    removals = change_sides.of_removals(rows.filter(kind.is_in(["archival", "promotion"])), texts, history, settings)
    followed = _stacked(
        _judged(_with_difference(compared, settings), settings),
        change_sides.with_price(_listed(removals), evidence, verdicts),
        rows.filter(kind="rename").with_columns(outcome=pl.lit("done"), reason=pl.lit("renamed")),
    ).sort("week", "edit")
    followed = _with_actions(change_sides.with_text(followed, texts, "version", "now"), settings)
    return LESSON_CHANGES.conform(followed.hstack(describe(followed, settings)))


def _stacked(*frames: pl.DataFrame) -> pl.DataFrame:
    return pl.concat(frames, how="diagonal_relaxed")


def _each_week(history: History, edits: pl.DataFrame, evidence: pl.DataFrame, last_finished: date) -> pl.DataFrame:
    """A row for each edit in each week from its own on, with the state of its lesson in that week."""
    edits = edits.sort("at", "lesson", "kind").with_row_index("edit")
    weeks, first = pl.Series(history.weeks), first_week_shown(history, edits["at"], last_finished)
    is_rewrite = pl.col("kind") == "rewrite"
    earlier = (
        edits.group_by("lesson", "kind", "before").agg(first_left=pl.col("edit").min()).rename({"before": "after"})
    )
    edits = (
        edits.with_columns(first_week=weeks.gather(first))
        .join(earlier, on=("lesson", "kind", "after"), how="left", maintain_order="left")
        .with_columns(
            is_undoing=(pl.col("first_left") < pl.col("edit")).fill_null(False),
            text_then=pl.when(is_rewrite).then("before").backward_fill().over("lesson"),
        )
    )
    state = evidence.select(
        *("week", "lesson", "metric", "direction", "version", "status"),
        is_sound=pl.col("is_healthy") & ~pl.col("is_inverted"),
        is_in_use=(pl.col("status").fill_null("active") == "active") & ~pl.col("is_ghost"),
    )
    return (
        edits.join(weeks.to_frame("week"), how="cross")
        .filter(pl.col("week") >= pl.col("first_week"))
        .join(state, on=("week", "lesson"), how="left")
        .with_columns(
            pl.col("metric").fill_null(REWARD),
            pl.col("direction").fill_null(1),
            pl.col("is_sound", "is_in_use").fill_null(False),
            pl.coalesce("text_then", "version"),
            is_archived=pl.col("status").eq_missing("archived"),
            is_latest=pl.col("edit") == pl.col("edit").max().over("week", "lesson", "kind"),
            archived_at=pl.col("at").filter(pl.col("kind") == "archival").max().over("week", "lesson"),
        )
    )


def _with_difference(rows: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    """A week's differences are one family of tests, and the changes in benefit per session another."""

    def numbers(name: str) -> Floats:
        return np.asarray(rows[name].cast(pl.Float64).to_numpy())

    def is_selected(estimate: Estimate) -> pl.Series:
        e_values = pl.lit(pl.Series(mixture_e_value(estimate, _TYPICAL_DIFFERENCE)))
        return each_family(partial(e_bh, level=settings.holdout.e_level), rows, e_values, "week")

    se_before, se_after = numbers("se_before"), numbers("se_after")
    difference = Estimate(
        numbers("value_after") - numbers("value_before"),
        np.hypot(se_before, se_after),
        welch_df(se_before**2, se_after**2, numbers("n_before"), numbers("n_after")),
    )
    ci_low, ci_high = difference.interval()
    seq_low, seq_high = confidence_sequence(difference, ratio(_TYPICAL_DIFFERENCE, difference.se) ** 2)
    benefit = Estimate(numbers("benefit_change"), numbers("benefit_se"), np.asarray(np.inf))
    return rows.with_columns(
        difference=difference.value,
        ci_low=ci_low,
        ci_high=ci_high,
        seq_low=seq_low,
        seq_high=seq_high,
        is_decisive=is_selected(difference) & rows["holds"].fill_null(False) & pl.Series(seq_low * seq_high > 0),
        benefit_moved=is_selected(benefit),
    ).fill_nan(None)


def _judged(rows: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    """The outcomes of rewrites and of new keywords."""
    is_rewrite, is_decisive = pl.col("kind") == "rewrite", pl.col("is_decisive")
    is_better = pl.when(is_rewrite).then("direction").otherwise(1) * pl.col("difference") > 0
    is_gain = pl.when("benefit_moved").then(pl.col("benefit_change") > 0).otherwise(is_decisive & is_better)
    is_narrower = pl.col("match_rate_after") < pl.col("match_rate_before")
    one_is_decisive = pl.any_horizontal(pl.col("standing_before", "standing_after").eq_missing("strong"))

    small_rate = _SMALL_SHARE * pl.col("value_before")
    small = pl.when(quantity="match_rate").then(small_rate).otherwise(settings.holdout.target_delta)
    largest, could_be_none = pl.max_horizontal(-pl.col("ci_low"), "ci_high"), pl.col("ci_low") * pl.col("ci_high") <= 0
    is_noise = ~is_decisive & ((largest <= small) | (could_be_none & (largest <= 2 * small)))

    # The side before is closed, so there is little to gain once the side after is twice as precise.
    se_before, se_after = pl.col("se_before"), pl.col("se_after")
    could_narrow = pl.col("value_after").is_null() | (se_after > se_before / 2)
    goal = pl.max_horizontal(((2 * small / _ERRORS_TO_FAR_END) ** 2 - se_before**2).clip(0).sqrt(), se_before / 2)
    elapsed = ((pl.col("week") + WEEK).cast(pl.Datetime("us")) - pl.col("at")) / WEEK
    more = pl.when(pl.col("value_after").is_null()).then("wait_after").otherwise(elapsed * ((se_after / goal) ** 2 - 1))
    is_in_use = pl.col("is_in_use")
    is_gathering = is_in_use & pl.when(is_rewrite).then(pl.col("after") == pl.col("version")).otherwise("is_latest")

    # A change of model or judge weeks away from a rewrite may stretch an effect, but will hardly reverse it.
    keeps_sign = is_rewrite & (pl.col("value_before") * pl.col("value_after") > 0)

    rules: list[Rule] = [
        (pl.col("is_undoing") & (is_gain | (~is_rewrite & ~pl.col("benefit_moved"))), "done", "restored"),
        (pl.col("new_model") | (pl.col("other_model") & keeps_sign), "cannot_tell", "new_model"),
        (pl.col("new_judge") | (pl.col("other_judge") & keeps_sign), "cannot_tell", "new_judge"),
        (pl.col("value_before").is_null(), "cannot_tell", "nothing_before"),
        (pl.col("standing_before") == "faded", "cannot_tell", "had_faded"),
        (pl.col("benefit_moved") & ~is_gain, "made_it_worse", "less_benefit"),
        (is_gain & (pl.col("quantity") != "match_rate") & ~is_in_use, "done", "not_in_use"),
        (pl.col("benefit_moved"), "worked", "more_benefit"),
        (is_decisive & (pl.col("quantity") == "match_rate"), "changed", "other_rate"),
        (is_decisive & ~is_better, "made_it_worse", "worse"),
        (is_decisive & is_narrower, "changed", "better_aimed"),
        (is_decisive & (~is_rewrite | one_is_decisive), "worked", "better"),
        (is_noise, "within_noise", "no_large_change"),
        (~is_gathering, "cannot_tell", "cut_short"),
        (could_narrow | is_decisive, "too_early", "too_early"),
        (pl.lit(True), "cannot_tell", "too_noisy"),
    ]
    outcome = pl.col("outcome")
    is_concluded = is_decisive & ~outcome.is_in(["cannot_tell", "too_early"])
    return _ruled(rows, rules).with_columns(
        conclusion=pl.when(is_concluded & (pl.col("difference") > 0))
        .then(pl.lit("rose"))
        .when(is_concluded)
        .then(pl.lit("fell"))
        .when(outcome="within_noise")
        .then(outcome)
        .otherwise(pl.lit("not_enough_data")),
        standing=pl.when(is_concluded)
        .then(pl.lit("strong"))
        .when(pl.col("difference").is_not_null())
        .then(pl.lit("unsure")),
        weeks_to_answer=pl.when(more > 0, outcome="too_early").then(more.ceil()),
    )


def _listed(rows: pl.DataFrame) -> pl.DataFrame:
    """Archivals and promotions are done, unless what was archived is shown to help."""
    is_archival, is_back = pl.col("kind") == "archival", pl.col("status").eq_missing("active") | ~pl.col("is_latest")
    was_a_loss = is_archival & pl.col("helps_then")
    rules: list[Rule] = [
        (is_archival & is_back, "done", "undone"),
        (was_a_loss & (pl.col("after") == "deleted"), "cannot_tell", "may_have_moved"),
        (was_a_loss, "made_it_worse", "helpful_archived"),
        (is_archival, "done", "archived"),
        (pl.lit(True), "done", "promoted"),
    ]
    has_a_gain = ~pl.col("reason").is_in(["undone", "may_have_moved"])
    return _ruled(rows, rules).with_columns(pl.when(has_a_gain).then("gain_per_session"))


def _ruled(rows: pl.DataFrame, rules: list[Rule]) -> pl.DataFrame:
    return rows.with_columns(
        outcome=pl.coalesce(pl.when(holds).then(pl.lit(outcome)) for holds, outcome, _ in rules),
        reason=pl.coalesce(pl.when(holds).then(pl.lit(reason)) for holds, _, reason in rules),
    )


def _with_actions(rows: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    """What to do about each lesson's latest edits. A dismissal that names no verdict covers these too."""
    is_archived, is_rewrite = pl.col("is_archived"), pl.col("kind") == "rewrite"
    is_worth_restoring = (pl.col("is_in_use") & ~pl.col("hurts_before")) | (is_archived & pl.col("helps_before"))
    is_restored = is_rewrite & pl.col("is_undoing") & (pl.col("at") >= pl.col("archived_at")) & ~pl.col("hurts_now")
    first_that_holds = {
        "unarchive": is_archived & (is_restored | ((pl.col("reason") == "helpful_archived") & pl.col("helps_now"))),
        "restore_text": is_rewrite & (pl.col("outcome") == "made_it_worse") & is_worth_restoring,
        "restore_keywords": pl.col("is_in_use") & (pl.col("reason") == "less_benefit"),
    }
    action = pl.coalesce(pl.when(holds).then(pl.lit(name)) for name, holds in first_that_holds.items())
    ids = LessonIds(rows["lesson"].unique() if settings.verdicts.dismissed else ())
    dismissed = [ids.resolve(each.lesson) for each in settings.verdicts.dismissed if each.verdict is None]
    has_action = pl.col("action").is_not_null()
    is_last = pl.col("edit") == pl.col("edit").filter(has_action).max().over("week", "lesson")
    return (
        rows.with_columns(action=pl.when("is_latest", "is_sound").then(action))
        .with_columns(pl.when(is_last).then("action"))
        .with_columns(is_to_do=has_action & ~pl.col("lesson").is_in(dismissed))
    )
