"""What happened to each (session, lesson) pair: whether it was delivered, and the arm of its first flip."""

import math

import polars as pl

from lesson_pipeline.settings.declarations import Linking
from lesson_pipeline.weekly.linking.joins import Joined
from lesson_pipeline.weekly.linking.mentions import PAIR, Mentions
from lesson_pipeline.weekly.tables.linked import UNKNOWN

LEFT_OUT = {
    "all_off": "in a session that was drawn to get no unproven lesson, which tests the lessons as a whole",
    "not_randomized": "no real coin: the withholding rate was 0, 1 or not logged",
    "already_delivered": "the lesson was already in the session at its first flip",
    "order_unknown": "the order of its flips is unknown",
    "holdout_off": "a rate was logged, but nothing was withheld that week",
    "before_holdout_since": "its session ended before linking.holdout_since",
    "kept_arm_unlogged": "no log shows what was kept in its session",
}


def find_exposures(joined: Joined, mentions: Mentions, flips: pl.DataFrame) -> pl.DataFrame:
    """Delivered pairs, with `injected_at`, `matched_by`, `tokens` and `trigger_acc` where a log has them."""
    is_doubtful = pl.col("by_time") & pl.col("session").is_in(joined.hook_visits["session"].implode())
    listed = mentions.listed.filter(pl.col("list").is_in(["lessons", "delivered_anyway"]))
    witnesses = (joined.injections, joined.transcripts, mentions.recorded, mentions.lists_lessons.remove(is_doubtful))
    witnessed = pl.concat(rows["session"] for rows in witnesses).unique()
    presumed = flips.filter("is_kept", ~pl.col("session").is_in(witnessed.implode()))
    others = [rows.select(*PAIR, "tokens") for rows in (listed.remove(is_doubtful), mentions.recorded, presumed)]
    accuracy = listed.drop_nulls("trigger_acc").group_by(PAIR).agg(pl.col("trigger_acc").mean())
    earliest_first = mentions.injected.sort("ts", "position", nulls_last=True)
    return (
        pl.concat([earliest_first, *others], how="diagonal")
        .lazy()
        .group_by(PAIR)
        .agg(pl.col("matched_by").first(), pl.col("tokens").max(), injected_at=pl.col("ts").min())
        .join(accuracy.lazy(), on=PAIR, how="left")
        .collect()
    )


def mark_damage(sessions: pl.DataFrame, joined: Joined, quarantine: pl.DataFrame) -> pl.DataFrame:
    """`sessions` with `is_damaged`: a line that may hold one of its flips is in quarantine."""

    def lost_in(log: str) -> pl.Expr:
        visits = joined.hook_visits.filter(pl.col("id").is_in(quarantine.filter(log=log)["session_id"].implode()))
        return pl.col("session").is_in(visits["session"].implode())

    is_damaged = lost_in("dropout") | (lost_in("injections") & pl.col("infers_kept"))
    return sessions.with_columns(is_damaged=is_damaged & (pl.col("coin_source") != "outcome"))


def assign_arms(
    flips: pl.DataFrame, exposures: pl.DataFrame, sessions: pl.DataFrame, settings: Linking
) -> pl.DataFrame:
    """Each pair's first flip (`flipped_at`, `arm`, `epsilon`, `version`), with `delivered` and `left_out`."""
    ts, epsilon, is_kept = pl.col("ts"), pl.col("epsilon"), pl.col("is_kept")
    version_code = pl.col("version").to_physical()
    firsts = (
        flips.lazy()
        .filter(ts == ts.min().over(PAIR))
        .group_by(PAIR)
        .agg(
            pl.col("version").first(ignore_nulls=True),
            epsilon.min(),
            is_kept.all(),
            is_unrated=epsilon.is_null().any(),  # Of flips at one time, one with no real coin counts.
            is_withheld=~is_kept.any(),
            flipped_at=ts.min(),
            has_two_versions=version_code.min() != version_code.max(),
        )
    )
    is_unknown = ~(is_kept | pl.col("is_withheld")) | pl.col("is_damaged")
    facts = sessions.select(
        "session",
        "all_off",
        "is_damaged",
        "infers_kept",
        one_arm=pl.col("coin_source") == "one_arm",
        is_too_early=pl.col("ended_at").dt.date() < pl.lit(settings.holdout_since, pl.Date),
    )
    left_out = (
        pl.when("all_off")
        .then(_label("all_off"))
        .when(pl.col("is_unrated") | ~epsilon.is_between(0, 1, closed="none"))
        .then(_label("not_randomized"))
        .when("is_too_early")
        .then(_label("before_holdout_since"))
        .when(is_unknown)
        .then(_label("order_unknown"))
        .when(pl.col("injected_at") < pl.col("flipped_at"))
        .then(_label("already_delivered"))
        .when("one_arm")
        .then(_label("kept_arm_unlogged"))
    )
    arm = pl.when(is_unknown).then(None).when(is_kept).then(_label("kept")).otherwise(_label("withheld"))
    pairs = (
        firsts.join(exposures.lazy().select(*PAIR, "injected_at", delivered=True), on=PAIR, how="left")
        .join(facts.lazy(), on="session")
        .select(
            *PAIR,
            pl.when(~pl.col("is_unrated")).then(epsilon),
            pl.when("has_two_versions").then(_label(UNKNOWN)).otherwise("version").alias("version"),
            "flipped_at",
            "infers_kept",
            pl.col("delivered").fill_null(False),
            arm=arm,
            left_out=left_out,
        )
        .collect()
    )
    is_off = pl.col("session").is_in(_with_holdout_off(pairs, sessions, settings).implode())
    return pairs.with_columns(pl.coalesce("left_out", pl.when(is_off).then(_label("holdout_off")))).drop("infers_kept")


def find_start_matches(flips: pl.DataFrame, mentions: Mentions, sessions: pl.DataFrame) -> pl.DataFrame:
    """The lessons of each session's first event, where both of its arms are known, or as the outcome states them."""
    whole = sessions.filter(~pl.col("is_damaged"), coin_source="dropout").select("session", ts="first_ts")
    logged = flips.lazy().join(whole.lazy(), on=("session", "ts"), how="semi")
    stated = mentions.listed.lazy().filter(list="matched_at_start")
    return pl.concat(rows.select(PAIR) for rows in (logged, stated)).unique().collect()


def _with_holdout_off(pairs: pl.DataFrame, sessions: pl.DataFrame, settings: Linking) -> pl.Series:
    """An inferred kept coin is only a coin if the holdout ran. It did not where far too many in a row were kept."""
    places = sessions.filter("infers_kept").select("session", "week", pl.col("harness").fill_null(""))
    silent = (
        pairs.filter("infers_kept", pl.col("left_out").is_null())
        .join(places, on="session")
        .group_by("week", "harness")
        .agg(all_kept=(pl.col("arm") == "kept").all(), log_chance=(1 - pl.col("epsilon")).log().sum())
        .filter("all_kept", pl.col("log_chance") < math.log(settings.silent_holdout_p))
    )
    return places.join(silent, on=("week", "harness"), how="semi")["session"]


def _label(text: str) -> pl.Expr:
    return pl.lit(text, pl.Categorical)
