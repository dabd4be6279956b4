"""The mean effect of many lessons together: those that are unproven, and each folder's.

A flip counts for the unproven if its text was not decisive at the end of the week before, so that no coin can choose
its own group. Errors are clustered by session, because a session's pairs share its score.
"""

from functools import partial

import numpy as np
import polars as pl

from lesson_pipeline.analysis.history import Coins, History, Pairs, first_reason, last_week, recently, with_interval
from lesson_pipeline.analysis.scores import Scores, each_metric
from lesson_pipeline.analysis.verdicts import OUT_OF_USE
from lesson_pipeline.config import Settings
from lesson_pipeline.metrics import REWARD
from lesson_pipeline.stats.estimate import Flags, Floats, Integers, ratio
from lesson_pipeline.stats.sequences import within_errors
from lesson_pipeline.stats.wald import CoinSums
from lesson_pipeline.tables.advice import LESSON_GROUPS

UNPROVEN = "unproven"
_UNPROVEN_VERDICTS = ("wait", "negligible", "narrow_trigger", "investigate")
_FOLDER = pl.col("lesson").str.extract("^([^/]+)/").replace(UNPROVEN, f"{UNPROVEN}/").fill_null("(no folder)")


class _Clusters:
    """The coins of one group in one session, as sums."""

    def __init__(self, session: Integers, group: Integers, size: int, coins: Coins) -> None:
        codes, cluster = np.unique(session.astype(np.int64) * size + group, return_inverse=True)
        self.pairs = Pairs(*np.divmod(codes, size), size)
        variance = 1 / (coins.epsilon * (1 - coins.epsilon))
        u = coins.surprise() * variance
        self.n, self.n_withheld, self.u, self.ud, self.variance = (
            np.bincount(cluster, values).astype(np.float64)
            for values in (None, ~coins.kept, u, u * coins.delivered, variance)
        )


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
    folders = history.lessons.select(_FOLDER).to_series()
    names = pl.concat([pl.Series([UNPROVEN]), folders.unique().sort()])
    coins, folder_of = history.coins, folders.cast(pl.Enum(names)).to_physical().to_numpy().astype(np.int64)
    unproven = coins.where(~_was_decisive(history, by_version))
    clusters = [
        _Clusters(unproven.pairs.session, np.zeros(len(unproven.kept), dtype=np.int64), 1, unproven),
        _Clusters(coins.pairs.session, folder_of[coins.pairs.column], len(names), coins),
    ]
    metrics = list(each_metric(history, adjusted, settings))
    rows = pl.concat(_of_metric(scores, each, names, len(metrics), settings) for scores in metrics for each in clusters)
    is_sound = pl.col("is_healthy") & ~pl.col("is_inverted")
    finding = pl.when(is_sound).then(
        pl.when(pl.col("least_gain") > 0).then(pl.lit("helps")).when(pl.col("most_gain") < 0).then(pl.lit("hurts"))
    )
    return LESSON_GROUPS.conform(
        rows.fill_nan(None)
        .join(_members(history, diagnostics, verdicts, settings), on=("week", "group"), maintain_order="left")
        .join(
            health.select("week", "metric", "is_healthy", "is_inverted"), on=("week", "metric"), maintain_order="left"
        )
        .with_columns(
            finding=finding,
            removal_delta=-pl.col("delta") * pl.col("deliveries_per_session"),
            removal_low=-pl.col("seq_high") * pl.col("deliveries_per_session"),
            removal_high=-pl.col("seq_low") * pl.col("deliveries_per_session"),
        )
    )


def _was_decisive(history: History, by_version: pl.DataFrame) -> Flags:
    """For each coin: by the end of the week before, its text had a decisive effect on the reward or on its target."""
    versions = history.versions
    found = (
        by_version.filter("is_decisive")
        .join(history.lessons.select("lesson", "target_grade"), on="lesson")
        .filter((pl.col("metric") == REWARD) | (pl.col("metric") == pl.col("target_grade")))
        .join(versions.names.with_row_index("column"), on=("lesson", "version"))
    )
    grid = np.zeros(versions.is_latest.shape, dtype=bool)
    grid[pl.Series(history.weeks).search_sorted(found["week"]).to_numpy(), found["column"].to_numpy()] = True
    return np.asarray(last_week(grid).ravel()[history.totals(versions.coins.pairs).cell])


def _of_metric(
    scores: Scores, clusters: _Clusters, names: pl.Series, n_metrics: int, settings: Settings
) -> pl.DataFrame:
    known = scores.known[clusters.pairs.session]
    pairs, window = clusters.pairs.where(known), partial(recently, weeks=settings.pruning.group_weeks)
    running = scores.history.totals(pairs)

    def total(values: Floats | None) -> Floats:
        return window(running(values))

    sums = CoinSums.of(
        total, scores.adjusted[pairs.session], *(each[known] for each in (clusters.u, clusters.ud, clusters.variance))
    )
    n_sessions, n_pairs, n_withheld = total(None), total(clusters.n[known]), total(clusters.n_withheld[known])
    skip_reason = first_reason(
        too_few_sessions=n_sessions < settings.kpi.min_sessions,
        too_few_withheld=n_withheld < settings.kpi.min_withheld,
        no_delivery_contrast=~(ratio(sums.treatment, n_pairs) >= settings.holdout.min_delivery_contrast),
        no_variation=~(sums.effect.se > 0),
    )
    effect, names = sums.effect.where(skip_reason == ""), names.head(pairs.size)
    # The unproven on the reward are one test, and all the other rows of a week are one family.
    is_main = scores.metric.name == REWARD and pairs.size == 1
    n_tests = 1 if is_main else n_metrics * np.maximum((skip_reason == "").sum(axis=1, keepdims=True), 1)
    low, high = within_errors(effect, settings.plateau.bound_errors, n_tests)
    least, most = (low, high) if scores.metric.direction > 0 else (-high, -low)
    columns = with_interval(effect, "delta") | {
        "seq_low": low,
        "seq_high": high,
        "least_gain": least,
        "most_gain": most,
    }
    counts = {"group": names, "n_pairs": n_pairs, "n_withheld": n_withheld, "skip_reason": skip_reason}
    is_own = np.broadcast_to((names != UNPROVEN).to_numpy() | (pairs.size == 1), n_pairs.shape)
    return scores.rows(is_own, columns | counts)


def _members(history: History, diagnostics: pl.DataFrame, verdicts: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    """What each group holds at each week's end: the lessons in use that meet the coin."""
    n_sessions = recently(np.bincount(history.week_of).cumsum().astype(np.float64), settings.observational.recent_weeks)
    lessons = (
        diagnostics.filter(pl.col("n_flipped") > 0)
        .join(verdicts.select("week", "lesson", "verdict"), on=("week", "lesson"))
        .join(history.lessons.select("lesson", "policy"), on="lesson")
        .remove(pl.col("verdict").is_in(OUT_OF_USE) | pl.col("policy").eq_missing("exempt"))
    )
    unproven = lessons.filter(pl.col("verdict").is_in(_UNPROVEN_VERDICTS), pl.col("policy").is_null())
    tokens = pl.col("tokens_per_session")
    return (
        pl.concat([unproven.with_columns(group=pl.lit(UNPROVEN)), lessons.with_columns(group=_FOLDER)])
        .group_by("week", "group")
        .agg(
            pl.col("n_recent").sum(),
            n_lessons=pl.len(),
            n_unsized=tokens.null_count(),
            tokens_per_session=pl.when(tokens.max() > 0).then(tokens.sum()),
        )
        .join(pl.DataFrame({"week": history.weeks, "n_sessions": n_sessions}), on="week")
        .with_columns(deliveries_per_session=pl.col("n_recent") / pl.col("n_sessions"))
    )
