"""Every coin flip, from whichever log shows both arms of a session.

Each session has one `coin_source`:

- `dropout`: its dropout rows, with the injection log for the kept arm of rows that do not list it.
- `outcome`: a row of the one-file format that states its first flips.
- `pair_log`: its dropout rows for the withheld arm and the pair log for the kept one, in unknown order.
- `one_arm`: its dropout rows alone, while no log of the kept arm was running.
"""

import polars as pl

from lesson_pipeline.settings.declarations import Linking
from lesson_pipeline.weekly.linking.joins import Joined
from lesson_pipeline.weekly.linking.mentions import PAIR, Mentions
from lesson_pipeline.weekly.weeks import DAY

_FLIP = (*PAIR, "ts", "is_kept", "epsilon", "version", "tokens")
# One session can have everything withheld. This many in a day with no injection, or a week of it, means no log.
_SILENT_SESSIONS = 5
_SILENT_DAYS = 7


def find_coin_sources(sessions: pl.DataFrame, joined: Joined, mentions: Mentions) -> pl.DataFrame:
    """`sessions` with `coin_source`, `first_ts`, and `infers_kept` for those whose kept arm no row lists."""
    events = joined.dropout.group_by("session").agg(
        first_ts=pl.col("ts").min(), infers_kept=(~pl.col("lists_kept") & (pl.col("epsilon") > 0)).any()
    )
    arms = mentions.listed.filter(pl.col("list").is_in(["lessons", "withheld"]))
    rated = arms.group_by("session").agg(all_rated=pl.col("epsilon").is_not_null().all())
    sessions = (
        sessions.drop("first_ts")
        .join(events, on="session", how="left")
        .join(rated, on="session", how="left")
        .with_columns(
            pl.col("infers_kept").fill_null(False),
            is_rated=(pl.col("outcome_epsilon").is_not_null() | pl.col("all_rated")).fill_null(False),
            injects=_among(joined.injections),
        )
    )
    has_events, infers_kept = pl.col("first_ts").is_not_null(), pl.col("infers_kept")
    is_unlogged = infers_kept & (_among(mentions.recorded) | _among(_without_injection_log(sessions)))
    # A session in which every coin lost is read like the others, or the coin would decide what is known of it.
    lost_every_coin = _among(mentions.flipped) & ~is_unlogged & ~_among(arms.filter(list="lessons"))
    source = (
        pl.when(_among(mentions.flipped.filter("is_kept")) | (infers_kept & pl.col("injects")) | lost_every_coin)
        .then(pl.lit("dropout"))
        .when(pl.col("is_rated") | (~has_events & _among(arms.filter(list="withheld"))))
        .then(pl.lit("outcome"))
        .when(infers_kept & _among(mentions.lists_lessons))
        .then(pl.lit("pair_log"))
        .when(is_unlogged)
        .then(pl.lit("one_arm"))
        .when(has_events)
        .then(pl.lit("dropout"))
    )
    return sessions.with_columns(coin_source=source)


def collect_flips(
    sessions: pl.DataFrame, joined: Joined, mentions: Mentions, lessons: pl.DataFrame, settings: Linking
) -> pl.DataFrame:
    """`session`, `lesson`, `ts`, `is_kept`, `epsilon`, `version` and `tokens` of every flip.

    Flips of unknown order share one time. Those that an outcome row states have the time 0.
    """
    logging = sessions.filter(pl.col("coin_source") != "outcome").select("session", "coin_source", "first_ts")
    events = (
        joined.dropout.join(logging, on="session")
        .with_columns(ts=pl.when(pl.col("coin_source") == "pair_log").then("first_ts").otherwise("ts"))
        .select("row_id", "session", "ts", "lists_kept", row_epsilon="epsilon")
    )
    listed = mentions.flipped.lazy().join(events.lazy().select("row_id", "ts", "row_epsilon"), on="row_id").collect()
    inferred = pl.concat(
        [_kept_by_injection(events, mentions, settings), _kept_by_pair_log(events, sessions, mentions)]
    )
    unrated = pl.concat([listed.filter(pl.col("epsilon").is_null()), inferred], how="diagonal")
    return pl.concat(
        part.select(_FLIP)
        for part in (
            listed.drop_nulls("epsilon"),
            _with_rates(unrated, listed, events, lessons, settings),
            _stated_flips(sessions, mentions),
        )
    )


def _among(rows: pl.DataFrame) -> pl.Expr:
    return pl.col("session").is_in(rows.lazy().select("session").unique().collect().to_series().implode())


def _without_injection_log(sessions: pl.DataFrame) -> pl.DataFrame:
    """The sessions of days on which their harness evidently wrote no injection log."""
    sessions = sessions.filter("infers_kept").select(
        "session", "injects", pl.col("harness").fill_null(""), day=pl.col("first_ts") // DAY
    )
    days = sessions.group_by("harness", "day").agg(pl.col("injects").any(), n=pl.len()).sort("day")
    logged = pl.when("injects").then("day")
    distance = pl.min_horizontal(pl.col("day") - logged.forward_fill(), logged.backward_fill() - pl.col("day"))
    is_far = (distance.over("harness") > _SILENT_DAYS).fill_null(True)
    silent = days.filter(~pl.col("injects") & (is_far | (pl.col("n") >= _SILENT_SESSIONS)))
    return sessions.join(silent, on=("harness", "day"), how="semi")


def _kept_by_injection(events: pl.DataFrame, mentions: Mentions, settings: Linking) -> pl.DataFrame:
    """An injection is a kept coin of the dropout row just before it, if that row does not list its kept arm."""
    events = events.filter(_among(events.remove("lists_kept"))).sort("ts", "row_epsilon")
    return (
        mentions.injected.filter(_among(events))
        .select(*PAIR, "version", "tokens", injected_at="ts")
        .sort("injected_at")
        .join_asof(events, left_on="injected_at", right_on="ts", by="session", check_sortedness=False)
        .filter(~pl.col("lists_kept"), pl.col("injected_at") - pl.col("ts") <= settings.kept_coin_seconds)
        .select(*PAIR, "row_id", "ts", "row_epsilon", "version", "tokens", is_kept=True)
    )


def _kept_by_pair_log(events: pl.DataFrame, sessions: pl.DataFrame, mentions: Mentions) -> pl.DataFrame:
    events = events.filter(_among(sessions.filter(coin_source="pair_log"))).sort("row_epsilon")
    return (
        mentions.listed.filter(list="lessons")
        .join(events.unique("session", keep="last"), on="session")
        .select(*PAIR, "row_id", "ts", "row_epsilon", "version", "tokens", is_kept=True)
    )


def _stated_flips(sessions: pl.DataFrame, mentions: Mentions) -> pl.DataFrame:
    """A lesson that was `delivered_anyway` was withheld first, even if `lessons` lists it too."""
    stating = sessions.filter(coin_source="outcome").select("session", "is_rated", "outcome_epsilon")
    listed = mentions.listed.join(stating, on="session")
    withheld = listed.filter(list="withheld")
    late = listed.filter(list="delivered_anyway").join(withheld, on=PAIR, how="semi")
    return pl.concat([listed.filter(list="lessons").join(late, on=PAIR, how="anti"), withheld]).with_columns(
        ts=pl.lit(0.0),
        is_kept=pl.col("list") == "lessons",
        epsilon=pl.when("is_rated").then(pl.coalesce("epsilon", "outcome_epsilon")),
    )


def _with_rates(
    unrated: pl.DataFrame, listed: pl.DataFrame, events: pl.DataFrame, lessons: pl.DataFrame, settings: Linking
) -> pl.DataFrame:
    """The row's rate, unless the hook that wrote the row had rates by class.

    Then it is the rate of the lesson's nearest withheld entry under the same overall rate, else that of its class. A
    lesson that is exempt today has been so since it was last withheld, for all that the logs can tell.
    """
    rated = listed.filter(~pl.col("is_kept"), pl.col("epsilon").is_not_null())
    if unrated.is_empty() or rated.is_empty():
        return unrated.with_columns(epsilon="row_epsilon")
    policy = lessons.select(pl.col("lesson").cast(unrated.schema["lesson"]), "policy")
    nearest = rated.select("lesson", "ts", "row_epsilon", nearest="epsilon").sort("ts", "nearest")
    is_exempt = pl.col("policy") == "exempt"
    by_class = (
        pl.when(is_exempt & (pl.col("ts") > pl.col("last_withheld")).fill_null(True))
        .then(0.0)
        .when(pl.col("nearest").is_not_null())
        .then("nearest")
        .when(pl.col("policy") == "validated_core")
        .then(pl.col("row_epsilon").clip(upper_bound=settings.validated_core_epsilon))
        .otherwise("row_epsilon")
    )
    return (
        unrated.join(_hook_versions(listed, events), on="row_id")
        .join(policy, on="lesson")
        .join(rated.group_by("lesson").agg(last_withheld=pl.col("ts").max()), on="lesson", how="left")
        .sort("ts")
        .join_asof(nearest, on="ts", by=("lesson", "row_epsilon"), strategy="nearest", check_sortedness=False)
        .with_columns(
            epsilon=pl.when(pl.col("has_classes") & pl.col("is_kept")).then(by_class).otherwise("row_epsilon")
        )
    )


def _hook_versions(listed: pl.DataFrame, events: pl.DataFrame) -> pl.DataFrame:
    """Whether each row's hook `has_classes`. A row with no entries goes by its session's rows, else the nearest."""
    shown = listed.group_by("row_id").agg(has_classes=pl.col("epsilon").is_not_null().any())
    events = events.join(shown, on="row_id", how="left").sort("ts", "has_classes")
    nearest = events.drop_nulls("has_classes").select("ts", nearest="has_classes")
    return events.join_asof(nearest, on="ts", strategy="nearest").select(
        "row_id", has_classes=pl.coalesce("has_classes", pl.col("has_classes").max().over("session"), "nearest")
    )
