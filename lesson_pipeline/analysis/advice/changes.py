"""Did it work? Each edit of a lesson, followed from week to week.

A rewrite is judged by the effect of the new text against the old one's; new keywords and a new name by how the lesson
fires before and after; an archival or a promotion by the effect that it removed or kept. The split in time is not
randomized, so whatever else changed then is in a difference too. A week's differences are one family of tests, and
their evidence holds over weekly looks.
"""

from datetime import date
from functools import partial

import numpy as np
import polars as pl

from lesson_pipeline.analysis.advice.change_words import summarise
from lesson_pipeline.analysis.advice.firing import delivery_rates_before, firing_around
from lesson_pipeline.analysis.edits import first_week_shown
from lesson_pipeline.analysis.history import History, each_family
from lesson_pipeline.analysis.standing import OWN_FAULTS
from lesson_pipeline.config import Settings
from lesson_pipeline.metrics import REWARD
from lesson_pipeline.stats.estimate import Estimate, ratio
from lesson_pipeline.stats.means import welch_df
from lesson_pipeline.stats.multiplicity import e_bh
from lesson_pipeline.stats.sequences import mixture_e_value
from lesson_pipeline.tables.advice import LESSON_CHANGES
from lesson_pipeline.weeks import WEEK

_SIDES = ("before", "after")
_OF_TRIGGERS = ("keywords", "rename")
_TYPICAL_DIFFERENCE = 0.1
"""The size of difference, on 0 to 1, that the test is quickest to find."""
_LEAST_VARIANCE = 1e-4
"""Of a trigger accuracy: scores that happen to be all alike are not known exactly."""


def follow_changes(
    history: History,
    edits: pl.DataFrame,
    evidence: pl.DataFrame,
    by_version: pl.DataFrame,
    last_finished: date,
    settings: Settings,
) -> pl.DataFrame:
    """The `lesson_changes` table. `evidence` is `own_evidence`."""
    if edits.is_empty() or not history.weeks:
        return LESSON_CHANGES.empty()
    edits = edits.sort("at", "lesson", "kind").with_row_index("edit")
    weeks = pl.DataFrame({"week": history.weeks}).with_row_index("position")
    rows = (
        edits.with_columns(first=first_week_shown(history, edits["at"], last_finished))
        .join(weeks, how="cross")
        .filter(pl.col("position") >= pl.col("first"))
        .join(evidence, on=("week", "lesson"), how="left")
        .with_columns(pl.col("metric").fill_null(REWARD), pl.col("direction").fill_null(1))
    )
    kind = pl.col("kind")
    compared = pl.concat(
        [
            _of_texts(rows.filter(kind="rewrite"), by_version),
            _of_triggers(
                rows.filter(kind.is_in(_OF_TRIGGERS)), history, edits.filter(kind.is_in(_OF_TRIGGERS)), settings
            ),
        ],
        how="diagonal_relaxed",
    )
    settled = _of_removals(rows.filter(kind.is_in(["archival", "promotion"])), history, settings)
    followed = pl.concat([_concluded(compared, settings), settled], how="diagonal_relaxed").sort("week", "edit")
    metrics = {name: settings.metric(name) for name in followed["metric"].unique()}
    words = [
        summarise(row, metrics[row["metric"]])
        for row in followed.select(pl.selectors.by_name(LESSON_CHANGES.columns, require_all=False)).iter_rows(
            named=True
        )
    ]
    return LESSON_CHANGES.conform(followed.with_columns(summary=pl.Series(words, dtype=pl.String)))


def _of_texts(rows: pl.DataFrame, by_version: pl.DataFrame) -> pl.DataFrame:
    """Each side's `value`, `se` and size `n`. An estimate that a fault may have biased is no value."""
    is_faulty = pl.any_horizontal(OWN_FAULTS)
    for side in _SIDES:
        columns: dict[str, pl.Expr | str] = {
            "value": pl.when(~is_faulty).then("delta"),
            "se": "se",
            "n": "n_withheld",
            "wait": "weeks_to_answer",
            "worst": "worst_delta",
        }
        of_side = by_version.select(
            "week",
            "metric",
            "lesson",
            **{side: "version"},
            **{f"{name}_{side}": column for name, column in columns.items()},
        )
        rows = rows.join(of_side, on=("week", "metric", "lesson", side), how="left")
    is_sound = pl.col("is_healthy") & ~pl.col("is_inverted")
    holds = (pl.col("worst_after") - pl.col("worst_before")) * (pl.col("value_after") - pl.col("value_before")) > 0
    return rows.with_columns(
        pl.when(is_sound).then(pl.col("value_before", "value_after")), quantity=pl.lit("delta"), holds=holds
    )


def _of_triggers(rows: pl.DataFrame, history: History, edits: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    """The trigger accuracy where the logs record one, and else the match rate."""
    rows = rows.join(firing_around(history, edits), on=("edit", "week"), how="left")
    floor = max(settings.diagnostics.min_trigger_scores, 2)
    has_accuracy = ((pl.col("scores_before") >= floor) & (pl.col("kind") == "keywords")).fill_null(False)
    share = (pl.col("matches_before") + pl.col("matches_after")) / (
        pl.col("sessions_before") + pl.col("sessions_after")
    )
    scatter = sum(pl.col(f"squares_{s}") - pl.col(f"total_{s}") ** 2 / pl.col(f"scores_{s}") for s in _SIDES)
    pooled = scatter / (pl.col("scores_before") + pl.col("scores_after") - 2)
    for side in _SIDES:
        n, matches, scores, total = (pl.col(f"{name}_{side}") for name in ("sessions", "matches", "scores", "total"))
        rate, accuracy = pl.when(n > 0).then(matches / n), pl.when(scores >= floor).then(total / scores)
        expects_enough = n * pl.col("matches_before") / pl.col("sessions_before") >= floor
        rows = rows.with_columns(
            rate.alias(f"match_rate_{side}"),
            accuracy.alias(f"trigger_acc_{side}"),
            pl.when(has_accuracy).then(accuracy).when(expects_enough).then(rate).alias(f"value_{side}"),
            pl.when(has_accuracy)
            .then(pooled.clip(_LEAST_VARIANCE) / scores)
            .otherwise(share * (1 - share) / n)
            .sqrt()
            .alias(f"se_{side}"),
            pl.when(has_accuracy).then(scores).otherwise(n).alias(f"n_{side}"),
        )
    quantity = pl.when(has_accuracy).then(pl.lit("trigger_acc")).otherwise(pl.lit("match_rate"))
    return rows.with_columns(quantity=quantity, direction=1, holds=True).fill_nan(None)


def _concluded(rows: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    """It is too early while the side after is less precise than both the side before and the target effect need."""
    before, after = (
        [rows[f"{name}_{side}"].cast(pl.Float64).to_numpy() for name in ("value", "se", "n")] for side in _SIDES
    )
    df = welch_df(before[1] ** 2, after[1] ** 2, before[2], after[2])
    difference = Estimate(after[0] - before[0], np.hypot(before[1], after[1]), df)
    low, high = difference.interval()
    rows = rows.with_columns(
        difference=difference.value, ci_low=low, ci_high=high, e_value=mixture_e_value(difference, _TYPICAL_DIFFERENCE)
    )
    is_decisive = each_family(partial(e_bh, level=settings.holdout.e_level), rows, pl.col("e_value"), "week") & rows[
        "holds"
    ].fill_null(False)

    target = Estimate(*np.array([0.0, 1.0, np.inf])).detectable(settings.holdout.power)
    goal = np.fmax(np.sqrt(2) * before[1], settings.holdout.target_delta / target)
    elapsed = ((pl.col("week") + WEEK).cast(pl.Datetime("us")) - pl.col("at")) / WEEK
    more = (elapsed * (pl.Series(ratio(after[1], goal) ** 2).fill_nan(None) - 1)).ceil()
    has_before, has_after = (pl.col(f"value_{side}").is_not_null() for side in _SIDES)
    is_current = (pl.col("kind") != "rewrite") | (pl.col("after") == pl.col("version"))
    is_early = ~is_decisive & (~has_after | (more > 0)).fill_null(True)
    undecided = (
        pl.when(~has_before | (is_early & ~is_current))
        .then(pl.lit("cannot_tell"))
        .when(is_early)
        .then(pl.lit("too_early"))
    )
    weeks = pl.coalesce(pl.when(has_after).then(more), "wait_after")
    return _with_outcome(rows, pl.lit(is_decisive), undecided).with_columns(
        weeks_to_answer=pl.when(outcome="too_early").then(weeks.clip(1))
    )


def _with_outcome(rows: pl.DataFrame, is_decisive: pl.Expr, undecided: pl.Expr) -> pl.DataFrame:
    """Adds `outcome` and `conclusion`. A difference that is not decisive is noise, unless `undecided` says more."""
    difference = pl.col("difference")
    decided = (
        pl.when(quantity="match_rate")
        .then(pl.lit("changed"))
        .when(pl.col("direction") * difference > 0)
        .then(pl.lit("worked"))
        .otherwise(pl.lit("made_it_worse"))
    )
    return rows.with_columns(
        outcome=pl.when(is_decisive).then(decided).otherwise(undecided.fill_null("within_noise")),
        conclusion=pl.when(is_decisive)
        .then(pl.when(difference > 0).then(pl.lit("rose")).otherwise(pl.lit("fell")))
        .when(undecided.is_null())
        .then(pl.lit("within_noise"))
        .otherwise(pl.lit("not_enough_data")),
    )


def _of_removals(rows: pl.DataFrame, history: History, settings: Settings) -> pl.DataFrame:
    """An archival gains the opposite of the lesson's effect in each session that would have had it."""
    sign = pl.when(kind="archival").then(-1).otherwise(1)
    rows = rows.with_columns(is_shown=pl.col("standing") == "strong", is_sound=pl.col("standing") != "untrusted")
    # A helpful lesson whose file is gone may well have moved into an always-loaded file, and then nothing was lost.
    may_have_moved = (
        pl.col("after").eq_missing("deleted") & pl.col("is_shown") & (pl.col("direction") * pl.col("delta") > 0)
    )
    is_sound = pl.col("is_sound") & ~may_have_moved
    difference, is_decisive = pl.when(is_sound).then(sign * pl.col("delta")), is_sound & pl.col("is_shown")
    is_small = pl.max_horizontal(-pl.col("seq_low"), "seq_high") <= settings.holdout.target_delta
    is_open = difference.is_null() | ~(is_decisive | is_small)
    rows = rows.join(delivery_rates_before(rows, history, settings), on="edit", how="left").with_columns(
        quantity=pl.lit("delta"),
        value_before=pl.when("is_sound").then("delta"),
        difference=difference,
        ci_low=pl.when(is_sound).then(pl.min_horizontal(sign * pl.col("ci_low"), sign * pl.col("ci_high"))),
        ci_high=pl.when(is_sound).then(pl.max_horizontal(sign * pl.col("ci_low"), sign * pl.col("ci_high"))),
        weeks_to_answer=None,
        gain_per_session=pl.when(is_sound, kind="archival").then(
            -pl.col("direction") * pl.col("shrunk_delta") * pl.col("delivery_rate")
        ),
    )
    return _with_outcome(rows, is_decisive & difference.is_not_null(), pl.when(is_open).then(pl.lit("cannot_tell")))
