"""How often and how well a lesson fired before and after an edit."""

import numpy as np
import polars as pl

from lesson_pipeline.settings.declarations import Settings
from lesson_pipeline.stats.estimate import Integers, ratio
from lesson_pipeline.stats.wald import CoinSums
from lesson_pipeline.weekly.analysis.history import History, Pairs
from lesson_pipeline.weekly.analysis.scores import each_metric
from lesson_pipeline.weekly.weeks import WEEK


def firing_around(history: History, adjusted: pl.DataFrame, edits: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    """By edit and week, running sums on each side, as far as the lesson's next such edit or its first match."""
    ended = history.sessions["ended_at"]
    cuts = edits.select(
        "edit", column=history.lesson_positions(edits), cut=ended.search_sorted(edits["at"]).cast(pl.Int64)
    )
    matches = _terms(history, adjusted, edits, settings)
    sums = [name for name in matches.columns if name not in ("column", "session")]
    cut = pl.col("cut")
    spans = (
        cuts.join(matches.group_by("column").agg(first=pl.col("session").min()), on="column")
        .sort("edit")
        .with_columns(
            start=pl.max_horizontal(
                pl.when(cut != cut.shift()).then(cut.shift()).forward_fill().over("column"), "first"
            ),
            end=pl.when(cut != cut.shift(-1)).then(cut.shift(-1)).backward_fill().over("column").fill_null(len(ended)),
        )
    )
    weeks = pl.DataFrame({"week": history.weeks, "week_end": np.bincount(history.week_of).cumsum()})
    rows = spans.join(weeks, how="cross").with_columns(pl.col("start", "cut", "end").clip(upper_bound="week_end"))
    running = matches.sort("session").with_columns(pl.col(sums).cum_sum().over("column"))

    def before(limit: str) -> pl.DataFrame:
        """The sums over each row's lesson in the sessions before its `limit`."""
        found = (
            rows.with_row_index()
            .sort(limit)
            .join_asof(
                running,
                left_on=limit,
                right_on="session",
                by="column",
                allow_exact_matches=False,
                check_sortedness=False,
            )
        )
        return found.sort("index").select(*sums, sessions=pl.col(limit).cast(pl.Float64)).fill_null(0)

    start, middle, end = map(before, ("start", "cut", "end"))
    sides = (
        (middle - start).select(pl.all().name.suffix("_before")),
        (end - middle).select(pl.all().name.suffix("_after")),
    )
    return pl.concat([rows.select("edit", "week"), *sides], how="horizontal")


def _terms(history: History, adjusted: pl.DataFrame, edits: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    """What each match and each coin of the edited lessons adds to the sums. Coins count on their lesson's metric."""
    is_edited, coins = np.zeros(history.lessons.height, dtype=bool), history.coins
    is_edited[history.lesson_positions(edits)] = True
    coins = coins.where(is_edited[coins.pairs.column])
    y = np.full(len(coins.kept), np.nan)
    for scores in each_metric(history, adjusted, settings) if len(y) else ():
        is_judged = np.isin(coins.pairs.column, history.lesson_positions(edits.filter(metric=scores.metric.name)))
        y[is_judged] = scores.adjusted[coins.pairs.session[is_judged]]
    coins, y = coins.where(~np.isnan(y)), y[~np.isnan(y)]
    of_coins = CoinSums.of(lambda terms: terms, y, coins.kept, 1 - coins.epsilon, coins.delivered)
    is_delivery = is_edited[history.exposed.column]
    accuracy = history.exposures["trigger_acc"].filter(is_delivery)
    missed = _missed(history)
    parts = (
        _frame(history.exposed.where(is_delivery)).with_columns(
            matches=1, scores=accuracy.is_not_null().cast(pl.Float64), total=accuracy, squares=accuracy**2
        ),
        _frame(missed.where(is_edited[missed.column])).with_columns(matches=1),
        _frame(coins.pairs).with_columns(**{f"coins_{name}": terms for name, terms in vars(of_coins).items()}),
    )
    return pl.concat(parts, how="diagonal").with_columns(pl.exclude("column", "session").cast(pl.Float64).fill_null(0))


def _frame(pairs: Pairs) -> pl.DataFrame:
    return pl.DataFrame({"column": pairs.column.astype(np.int64), "session": pairs.session.astype(np.int64)})


def _missed(history: History) -> Pairs:
    """The matches that were not delivered."""
    return history.assigned.where(~history.assignments["delivered"].to_numpy())


def rates_before(rows: pl.DataFrame, history: History, settings: Settings) -> pl.DataFrame:
    """For each edit, the shares of sessions in which the lesson matched and was delivered, in its last weeks of use.

    Those weeks end at its last match before the edit, since an edit may only be noticed long after it was made.
    """
    edits, ended = rows.select("edit", "lesson", "at").unique(), history.sessions["ended_at"]
    lessons = history.lesson_positions(edits)

    def keys(pairs: Pairs) -> Integers:
        pairs = pairs.where(np.isin(pairs.column, lessons, kind="table"))
        return np.sort(pairs.column.astype(np.int64) * len(ended) + pairs.session)

    # With a key before and after all others, every search below lands on one.
    deliveries, offset = keys(history.exposed), lessons * len(ended)
    matches = np.sort(np.concatenate([[-1, history.lessons.height * len(ended)], deliveries, keys(_missed(history))]))
    cut = offset + ended.search_sorted(edits["at"]).to_numpy()
    first, last = matches[np.searchsorted(matches, offset)], matches[np.searchsorted(matches, cut) - 1]
    since = ended.gather(np.maximum(last - offset, 0)) - settings.observational.recent_weeks * WEEK
    start, end = np.maximum(offset + ended.search_sorted(since).to_numpy(), first), last + 1
    shares = {
        name: pl.Series(ratio(np.searchsorted(among, end) - np.searchsorted(among, start), end - start))
        for name, among in (("match_rate", matches), ("delivery_rate", deliveries))
    }
    return edits.select("edit", **shares).fill_nan(None)
