"""The mean effect of many lessons together: those that are unproven, and each folder's.

A flip counts for the unproven if its text had no strong effect as of the week before, so that no coin can choose
its own group. That estimate cannot be flattered, but it includes lessons that have left the group since. So whatever
is said of a group must also hold for the flips of today's members alone.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import polars as pl
from numpy.typing import NDArray

from lesson_pipeline.core.metrics import REWARD
from lesson_pipeline.settings.declarations import Settings
from lesson_pipeline.stats.estimate import Estimate, Flags, Floats, Integers, ratio
from lesson_pipeline.stats.sequences import within_errors
from lesson_pipeline.stats.wald import CoinSums
from lesson_pipeline.weekly.analysis.advice.verdict_texts import OUT_OF_USE
from lesson_pipeline.weekly.analysis.estimates.holdout import is_primary
from lesson_pipeline.weekly.analysis.history import History, first_reason, last_week, recently, with_interval
from lesson_pipeline.weekly.analysis.scores import Scores, each_metric
from lesson_pipeline.weekly.analysis.standing import with_standing
from lesson_pipeline.weekly.tables.advice import LESSON_GROUPS

UNPROVEN = "unproven"
_UNPROVEN_VERDICTS = ("wait", "negligible", "narrow_trigger", "investigate")
_FOLDER = pl.col("lesson").str.extract("^([^/]+)/").replace(UNPROVEN, f"{UNPROVEN}/").fill_null("(no folder)")


def estimate_groups(
    history: History,
    adjusted: pl.DataFrame,
    by_version: pl.DataFrame,
    diagnostics: pl.DataFrame,
    verdicts: pl.DataFrame,
    health: pl.DataFrame,
    settings: Settings,
) -> pl.DataFrame:
    """The `lesson_groups` table."""
    if not history.weeks:
        return LESSON_GROUPS.empty()
    members, folders = _members(history, diagnostics, verdicts), history.versions.names.select(_FOLDER).to_series()
    names = pl.concat([pl.Series([UNPROVEN]), folders.unique().sort()])
    folder_of = folders.cast(pl.Enum(names)).to_physical().to_numpy().astype(np.int64)
    in_use, is_unproven = _grid(history, members), _grid(history, members.filter(group=UNPROVEN))
    was_unproven = ~last_week(_grid(history, by_version.filter(is_primary(history.lessons), standing="strong")))
    lately = partial(recently, weeks=settings.pruning.group_weeks)

    def as_fixed_before(weekly: Floats) -> Floats:
        return lately(_by_group(weekly * was_unproven, weekly, folder_of, len(names)).cumsum(axis=0))

    def of_members(weekly: Floats) -> Floats:
        sums = lately(weekly.cumsum(axis=0))
        return _by_group(sums * is_unproven, sums * in_use, folder_of, len(names))

    metrics = list(each_metric(history, adjusted, settings))
    rows = pl.concat(
        _of_metric(scores, as_fixed_before, of_members, names, len(metrics), settings) for scores in metrics
    )
    helps, hurts = pl.col("least_gain") > 0, pl.col("most_gain") < 0
    rows = with_standing(rows.fill_nan(None).with_columns(is_decisive=helps | hurts), health, settings)
    way = pl.when(helps).then(pl.lit("helps")).otherwise(pl.lit("hurts"))
    return LESSON_GROUPS.conform(
        rows.join(_sizes(history, members, settings), on=("week", "group"), maintain_order="left").with_columns(
            finding=pl.when(standing="strong").then(way)
        )
    )


def _of_metric(
    scores: Scores,
    as_fixed_before: Callable[[Floats], Floats],
    of_members: Callable[[Floats], Floats],
    names: pl.Series,
    n_metrics: int,
    settings: Settings,
) -> pl.DataFrame:
    history = scores.history
    coins = history.versions.coins.where(scores.known[history.coins.pairs.session])
    weekly, y = history.totals(coins.pairs).weekly, scores.adjusted[coins.pairs.session]
    sums = CoinSums.of(weekly, y, coins.kept, 1 - coins.epsilon, coins.delivered)
    n_sessions = recently(history.session_totals(scores.known)(), settings.pruning.group_weeks)

    def estimate(grouped: CoinSums) -> tuple[Estimate, NDArray[np.str_]]:
        skip_reason = first_reason(
            too_few_sessions=np.minimum(n_sessions, grouped.n) < settings.kpi.min_sessions,
            too_few_withheld=grouped.n_control < settings.kpi.min_withheld,
            no_delivery_contrast=~(ratio(grouped.treatment, grouped.n) >= settings.holdout.min_delivery_contrast),
            no_variation=~(grouped.effect.se > 0),
        )
        return grouped.effect.where(skip_reason == ""), skip_reason

    fixed = sums.map(as_fixed_before)
    (effect, skip_reason), (of_today, _) = estimate(fixed), estimate(sums.map(of_members))
    # The unproven on the reward get half of the chance of an error, and a week's other rows share the rest.
    is_main = (names == UNPROVEN).to_numpy() & (scores.metric.name == REWARD)
    n_tests = 2 * np.where(is_main, 1, n_metrics * np.maximum((skip_reason == "").sum(axis=1, keepdims=True), 1))
    lows, highs = zip(
        *(within_errors(each, settings.plateau.bound_errors, n_tests) for each in (effect, of_today)), strict=True
    )
    low, high = np.minimum(*lows), np.maximum(*highs)
    least, most = (low, high) if scores.metric.direction > 0 else (-high, -low)
    columns = with_interval(effect, "delta") | {
        "seq_low": low,
        "seq_high": high,
        "least_gain": least,
        "most_gain": most,
    }
    columns |= {
        "members_delta": np.where(np.isnan(low), np.nan, of_today.value),
        "n_pairs": fixed.n,
        "n_withheld": fixed.n_control,
    }
    return scores.rows(np.ones(low.shape, dtype=bool), columns | {"group": names, "skip_reason": skip_reason})


def _by_group(unproven: Floats, in_folders: Floats, folder_of: Integers, size: int) -> Floats:
    """From two grids by text, one by group. The unproven come first."""
    sums = np.zeros((len(unproven), size))
    np.add.at(sums.T, folder_of, in_folders.T)
    sums[:, 0] = unproven.sum(axis=1)
    return sums


def _grid(history: History, rows: pl.DataFrame) -> Flags:
    """By week and text: whether it is among `rows`."""
    found = rows.join(history.versions.names.with_row_index("column"), on=("lesson", "version"))
    grid = np.zeros(history.versions.is_latest.shape, dtype=bool)
    grid[pl.Series(history.weeks).search_sorted(found["week"]).to_numpy(), found["column"].to_numpy()] = True
    return grid


def _members(history: History, diagnostics: pl.DataFrame, verdicts: pl.DataFrame) -> pl.DataFrame:
    """A row for each `group` of each lesson that is in use and meets the coin, at each week's end."""
    lessons = (
        diagnostics.filter(pl.col("n_flipped") > 0)
        .select("week", "lesson", "n_recent", "tokens_per_session", version="judged_version")
        .join(verdicts.select("week", "lesson", "verdict"), on=("week", "lesson"))
        .join(history.lessons.select("lesson", "policy"), on="lesson")
        .remove(pl.col("verdict").is_in(OUT_OF_USE) | pl.col("policy").eq_missing("exempt"))
    )
    unproven = lessons.filter(pl.col("verdict").is_in(_UNPROVEN_VERDICTS), pl.col("policy").is_null())
    return pl.concat([unproven.with_columns(group=pl.lit(UNPROVEN)), lessons.with_columns(group=_FOLDER)])


def _sizes(history: History, members: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    n_sessions = recently(np.bincount(history.week_of).cumsum().astype(np.float64), settings.observational.recent_weeks)
    tokens = pl.col("tokens_per_session")
    return (
        members.group_by("week", "group")
        .agg(
            pl.col("n_recent").sum(),
            n_lessons=pl.len(),
            n_unsized=tokens.null_count(),
            tokens_per_session=pl.when(tokens.max() > 0).then(tokens.sum()),
        )
        .join(pl.DataFrame({"week": history.weeks, "n_sessions": n_sessions}), on="week")
        .with_columns(deliveries_per_session=pl.col("n_recent") / pl.col("n_sessions"))
    )
