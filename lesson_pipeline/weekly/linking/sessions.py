"""One row per session: its time, category, setup, reward and grades, from whichever logs have them."""

import polars as pl

from lesson_pipeline.settings.declarations import Settings
from lesson_pipeline.weekly.linking.joins import HAS_LESSONS, Joined
from lesson_pipeline.weekly.linking.records import Records
from lesson_pipeline.weekly.store.newer_rows import newest_grades
from lesson_pipeline.weekly.store.raw_logs import RawLogs
from lesson_pipeline.weekly.tables.keys import DESIGN, SESSION_KEYS, SETUP
from lesson_pipeline.weekly.tables.linked import REWARD, UNKNOWN
from lesson_pipeline.weekly.weeks import DAY

_SETUP = ("category", *SESSION_KEYS)
_PLANNED_CATEGORIES = {
    "record_plan": "recommended_category",
    "outcome": "outcome_category",
    "dropout": "dropout_category",
}
_CATEGORIES = {"record": "category", **_PLANNED_CATEGORIES}
"""The column of each `category_source`, in order of preference."""


def describe_sessions(raw: RawLogs, records: Records, joined: Joined, settings: Settings) -> pl.DataFrame:
    """Every session in time order, by `session`: the columns of `sessions`, and what screening needs."""
    has_record, has_outcome = pl.col("ts").is_not_null(), pl.col("outcome_ts").is_not_null()
    # A record's grade is about these lessons only if they reached it by id, or are its own.
    by_id = has_record & pl.any_horizontal(
        pl.col("has_own_lessons"), ~pl.col("by_time"), pl.col("hook_ts").is_not_null() & ~pl.col("hook_via_outcome")
    ).fill_null(False)
    has_lesson_log = pl.any_horizontal(
        "has_own_lessons", "outcome_has_lessons", pl.col("hook_ts").is_not_null(), _is_declared(settings)
    ).fill_null(False)
    # With no hook, a row without `lessons` says that there were none. With one, it only carries a grade.
    lacks_hook_log = has_outcome & ~has_lesson_log & pl.lit(not joined.hook_visits.is_empty())
    planned = pl.coalesce(map(_category, _PLANNED_CATEGORIES.values()))
    has_parts = any(declared.rows == "sum" for declared in settings.metrics.values())  # Many rows are then no fault.
    ended = pl.coalesce(pl.when(~pl.col("is_placeholder")).then("ts"), "outcome_ts", "hook_ts", "ts")
    return (
        _side_by_side(raw, records, joined)
        .with_columns(
            *(_with_plain_spaces(pl.coalesce(key, f"outcome_{key}", f"dropout_{key}")) for key in SETUP),
            *(pl.coalesce(f"dropout_{key}", f"outcome_{key}").alias(key) for key in DESIGN),
            pl.coalesce("file", "outcome_file"),
            pl.max_horizontal("n_ends", pl.when(not has_parts).then("outcome_n_ends")),
            pl.coalesce("session_id", "outcome_id", "hook_id"),
            named_at=_time(pl.coalesce("ts", "outcome_first_ts", "hook_first_ts")),
            ended_at=_time(ended),
            first_ts=pl.min_horizontal("outcome_first_ts", "hook_first_ts"),
            transcript=pl.coalesce("dropout_transcript_path", "outcome_transcript_path", "trajectory_path"),
            planned_category=planned,
            category=pl.coalesce(_category("category"), planned, pl.lit(UNKNOWN)),
            category_source=pl.coalesce(
                pl.when(_category(column).is_not_null()).then(pl.lit(source)) for source, column in _CATEGORIES.items()
            ),
            logged_epsilon=pl.max_horizontal("outcome_epsilon", "dropout_epsilon"),
            match_method=pl.when(by_id | (has_record & ~has_outcome))
            .then(pl.lit("id"))
            .when(has_record)
            .then(pl.lit("time"))
            .otherwise(pl.lit("none")),
        )
        .with_columns(
            *_reward_columns(settings),
            week=pl.col("ended_at").dt.truncate("1w").dt.date(),
            session_key=pl.format("{}@{}", pl.col("session_id").fill_null(""), pl.col("named_at").dt.strftime("%FT%T")),
            is_instrumented=has_lesson_log | (has_outcome & ~lacks_hook_log),
            lacks_hook_log=lacks_hook_log,
        )
        .sort("ended_at", "session_key", "session")
        .collect()
        .pipe(_with_unique_keys)
    )


def collect_grades(
    raw: RawLogs, records: Records, joined: Joined, sessions: pl.DataFrame, settings: Settings
) -> pl.DataFrame:
    """`session`, `metric` and `value`. Each grade follows the same rule of preference as the reward."""
    by_id = sessions.filter(match_method="id").select("session")
    of_records = records.rows.rename({"record": "session"}).join(by_id, on="session", maintain_order="left")
    sources = [
        of_records.join(raw.record_grades, on="row_id", maintain_order="left_right").select(
            "session", "metric", "value", is_one_of_several=False
        ),
        _combine_rows(raw, joined.outcomes, settings),
    ]
    grades = pl.concat(sources if settings.linking.prefer_reward == "record" else sources[::-1]).unique(
        ("session", "metric"), keep="first"
    )
    rewards = sessions.select("session", metric=pl.lit(REWARD), value="reward", is_one_of_several=False)
    return pl.concat([rewards.drop_nulls(), grades])


def _combine_rows(raw: RawLogs, outcomes: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    """One value of each metric for each session, from its outcome rows: their sum if so declared, else the last."""
    # `lesson-hook` gives each session a file, and each row in it has the totals so far.
    is_own_file = pl.col("session").n_unique().over("file_id") == 1
    may_be_part = ~is_own_file & pl.col("is_outdated").is_null()
    rows = outcomes.select("row_id", "session", may_be_part=may_be_part)
    rows = rows.join(raw.outcome_grades, on="row_id", maintain_order="left_right")
    ways = {name: declared.rows for name, declared in settings.metrics.items()}
    undeclared = [
        name for name in rows["metric"].unique() if settings.metric(name).kind == "amount" and not ways.get(name)
    ]
    is_summed = pl.col("metric").is_in([name for name, way in ways.items() if way == "sum"])
    part = pl.col("part")
    last = (
        rows.remove(is_summed)
        .with_columns(part=pl.when("may_be_part", pl.col("metric").is_in(undeclared)).then("value"))
        .group_by("session", "metric")
        .agg(pl.col("value").last(), is_one_of_several=(part.min() < part.max()).fill_null(False))
    )
    parts = raw.outcome_grades.filter(is_summed)
    if parts.is_empty():
        return last
    as_logged = raw.outcomes.select("row_id", "file_id", "file_order", "ts")
    parts = newest_grades(as_logged.join(outcomes.select("row_id", "session"), on="row_id", how="left"), parts)
    sums = parts.group_by("session", "metric").agg(pl.col("value").sort().sum(), is_one_of_several=False)
    return pl.concat([last, sums])


def _side_by_side(raw: RawLogs, records: Records, joined: Joined) -> pl.LazyFrame:
    """What each kind of log says, under its own prefix; the record's columns have none."""
    outcomes = joined.outcomes.group_by("session").agg(
        pl.col("reward", "epsilon", "file", "transcript_path", *_SETUP).last(ignore_nulls=True).name.prefix("outcome_"),
        # A row that only adds a grade tells when it was graded, not when the session ended.
        outcome_ts=pl.coalesce(pl.when(HAS_LESSONS).then("ts").max(), pl.col("ts").max()),
        outcome_first_ts=pl.col("ts").first(),
        outcome_id=pl.col("session_id").first(),
        outcome_has_lessons=((pl.col("lists") != "") | pl.col("epsilon").is_not_null()).any(),
        outcome_n_ends=pl.len(),
        by_time=pl.col("by_time").all(),
    )
    hooks = joined.hook_visits.group_by("session").agg(
        hook_ts=pl.col("ts").max(),
        hook_first_ts=pl.col("first_ts").min(),
        hook_id=pl.col("id").min(),
        hook_via_outcome=pl.col("record").is_null().all(),
    )
    # Only the first row's setup is known to precede every coin.
    first_rows = (
        joined.dropout.lazy()
        .filter(pl.col("ts") == pl.col("ts").min().over("session"))
        .sort("row_id")
        .unique("session", keep="first")
        .select("session", pl.col(*_SETUP, "transcript_path").name.prefix("dropout_"))
        .cast({pl.Categorical: pl.String})
    )
    dropout = (
        joined.dropout.lazy()
        .group_by("session")
        .agg(dropout_epsilon=pl.col("epsilon").max(), n_days=(pl.col("ts") // DAY).n_unique())
    )
    with_events = records.rows.join(raw.record_lessons, on="row_id", how="semi").select(session="record")
    own = pl.concat([with_events, joined.transcripts.select("session")]).unique().with_columns(has_own_lessons=True)
    sessions = records.merged.lazy().rename({"record": "session"})
    for part in (outcomes, hooks, first_rows, dropout, own):
        sessions = sessions.join(part.lazy(), on="session", how="full", coalesce=True)
    return sessions


def _category(column: str) -> pl.Expr:
    name = _with_plain_spaces(pl.col(column)).str.to_lowercase()
    return pl.when(~name.str.starts_with("noop-") & (name != UNKNOWN)).then(name)


def _with_plain_spaces(label: pl.Expr) -> pl.Expr:
    """As `core.text.with_plain_spaces`. A label that was pasted may have no-break spaces."""
    return label.str.replace_all(r"\s+", " ").str.strip_chars()


def _time(seconds: pl.Expr) -> pl.Expr:
    return (seconds * 1e6).round().cast(pl.Int64).cast(pl.Datetime("us"))


def _reward_columns(settings: Settings) -> list[pl.Expr]:
    rewards = {
        "record": pl.when(pl.col("match_method") == "id").then("reward"),
        "pair_log": pl.col("outcome_reward"),
    }
    preferred = settings.linking.prefer_reward
    first = rewards.pop(preferred)
    other, second = rewards.popitem()
    source = pl.when(first.is_not_null()).then(pl.lit(preferred)).when(second.is_not_null()).then(pl.lit(other))
    return [
        pl.coalesce(first, second).alias("reward"),
        source.alias("reward_source"),
        pl.when(first.is_not_null()).then(second).alias("other_reward"),
    ]


def _is_declared(settings: Settings) -> pl.Expr:
    since = settings.linking.instrumented_since.items()
    declared = [(pl.col("harness") == harness) & (pl.col("ended_at").dt.date() >= day) for harness, day in since]
    return pl.any_horizontal(False, *declared).fill_null(False)


def _with_unique_keys(sessions: pl.DataFrame) -> pl.DataFrame:
    key = pl.col("session_key")
    if not sessions["session_key"].is_duplicated().any():
        return sessions
    repeat = key.cum_count().over(key)
    return sessions.with_columns(
        pl.when(repeat == 1).then(key).otherwise(pl.format("{}#{}", key, repeat)).alias("session_key")
    )
