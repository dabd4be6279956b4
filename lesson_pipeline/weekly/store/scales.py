"""Each stored score has the scale that it was read under. This is what happens when the settings name another."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from lesson_pipeline.core.metrics import REWARD, USUAL_AMOUNTS, Metric
from lesson_pipeline.settings.declarations import Settings
from lesson_pipeline.weekly.ingest.values import KNOWN_GRADES, MAX_AMOUNT, ParseOptions
from lesson_pipeline.weekly.store.database import Database
from lesson_pipeline.weekly.store.spans import spans

_SCORES = " UNION ALL ".join(
    f"""SELECT file_id, digest, session_id, ts, '{REWARD}' AS metric, reward AS value,
        reward_low AS low, reward_high AS high
    FROM raw_{log}s WHERE reward IS NOT NULL
    UNION ALL SELECT file_id, digest, session_id, ts, metric, value, low, high
    FROM raw_{log}_grades JOIN raw_{log}s USING (row_id)"""
    for log in ("outcome", "record")
)
_SCALE = ("metric", "low", "high")


def rows_on_earlier_scales(
    store: Database, settings: Settings, parsing: ParseOptions
) -> dict[int, ParseOptions | None]:
    """By their digests, how to read the rows that fit the scale that they were read under and not today's.

    A new scale is taken to correct a wrong one, unless many of a file's scores are off it. Then the grader changed.
    """
    scores = _scores_on_other_scales(store, settings)
    # A file of one session shows too little by itself.
    is_of_one_session = pl.col("session_id").n_unique().over("file_id") == 1
    week = pl.from_epoch(pl.col("ts").cast(pl.Int64)).dt.truncate("1w")
    scores = scores.with_columns(
        file_id=pl.when(~is_of_one_session).then("file_id"), week=pl.when(is_of_one_session).then(week)
    )
    misfits = (~pl.col("value").is_between("low_now", "high_now")).mean().over("file_id", "week", *_SCALE)
    scales: dict[int, list[tuple[str, float, float]]] = defaultdict(list)
    staying = scores.filter(misfits > settings.checks.max_quarantine_rate).sort("metric")
    for digest, metric, low, high in staying.select("digest", *_SCALE).iter_rows():
        scales[digest].append((metric, low, high))
    variants = {}
    for variant in set(map(tuple, scales.values())):
        declared = {metric: Metric(metric, scale=(low, high)) for metric, low, high in variant}
        reward_scale = declared.pop(REWARD).scale if REWARD in declared else parsing.reward_scale
        variants[variant] = replace(parsing, reward_scale=reward_scale, declared=parsing.declared | declared)
    return {digest: variants[tuple(variant)] for digest, variant in scales.items()}


def about_earlier_scales(store: Database, settings: Settings) -> Iterator[str]:
    """A sentence for the rows of each file that are on another scale than today's."""
    scores = _scores_on_other_scales(store, settings)
    for (metric, low, high), rows in scores.sort(_SCALE).group_by(_SCALE, maintain_order=True):
        with store.viewing("earlier", rows):
            found = spans(store, "FROM earlier")
        for span in found:
            yield f"Left {span} on the scale that they were read under, {low:g} to {high:g} for `{metric}`."


def about_rereading(store: Database, first_row: int) -> Iterator[str]:
    """A sentence for the stored rows of each file that were read again, from `first_row` on, with another result."""
    readings = """SELECT row_id, file_id, digest, ts,
        hash(session_id, ts, reward, reward_low, reward_high, category, model,
            grades) AS reading
        FROM raw_{0}s LEFT JOIN (
            SELECT row_id, sum(hash(metric, value, low, high)) AS grades FROM raw_{0}_grades GROUP BY row_id
        ) USING (row_id)"""
    both = " UNION ALL ".join(map(readings.format, ("outcome", "record")))
    changed = f"""FROM ({both}) AS new SEMI JOIN ({both}) AS old
        ON new.digest = old.digest AND new.reading <> old.reading AND old.row_id < {first_row}
        WHERE new.row_id >= {first_row}"""
    for span in spans(store, changed):
        yield f"Read {span} again under the new scales, metrics or columns in the settings, which changed their values."


def read_grades(store: Database, settings: Settings) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The grades of outcome rows and records, with scores on 0 to 1; and a row for each metric that is left out.

    A metric with a value off its scale is left out whole, because its other values alone would mislead.
    """
    grades = store.frame(
        "SELECT row_id, metric, value, low, high, false AS is_of_record FROM raw_outcome_grades "
        "UNION ALL SELECT row_id, metric, value, low, high, true FROM raw_record_grades"
    )
    grades = grades.join(_cut_short(store, settings), on=("row_id", "metric"), how="anti", maintain_order="left")
    value = pl.col("value")
    was_sound = value.is_between("low", "high").all(ignore_nulls=True).over(_SCALE) & pl.col("low").is_not_null()
    keeps_scale = was_sound & pl.col("low_now").is_not_null()
    grades = grades.join(_scales_now(grades["metric"], settings), on="metric", maintain_order="left").with_columns(
        pl.when(keeps_scale).then(end).otherwise(f"{end}_now").alias(end) for end in ("low", "high")
    )
    is_off = ~value.is_between(pl.col("low").fill_null(0), pl.col("high").fill_null(MAX_AMOUNT))
    left_out = (
        grades.group_by("metric")
        .agg(n_values=pl.len(), n_off_scale=is_off.sum(), lowest=value.min(), highest=value.max())
        .filter(pl.col("n_off_scale") > 0)
        .sort("metric")
    )
    usable = grades.remove(pl.col("metric").is_in(left_out["metric"].implode()))
    return usable.select(
        "row_id", "is_of_record", "metric", value=pl.coalesce(on_0_to_1("value", "low", "high"), value)
    ), left_out


def about_cut_short(store: Database, settings: Settings) -> Iterator[str]:
    """A sentence for the rows of each file that `read_grades` leaves a grade out of."""
    for (metric,), rows in _cut_short(store, settings).sort("metric").group_by("metric", maintain_order=True):
        with store.viewing("cut_short", rows):
            found = spans(store, "FROM raw_records SEMI JOIN cut_short USING (row_id)")
        for span in found:
            yield f"`{metric}` is not used in {span}, because an earlier release stored only its lower values."


def on_0_to_1(value: str, low: str, high: str) -> pl.Expr:
    """A column of scores, by the columns that hold the ends of their scales."""
    return (pl.col(value) - pl.col(low)) / (pl.col(high) - pl.col(low))


def _cut_short(store: Database, settings: Settings) -> pl.DataFrame:
    """Format 1 dropped a record's undeclared grade if it was off the scale. What it kept of such a metric is biased."""
    kept = store.frame(
        """SELECT row_id, metric FROM raw_record_grades JOIN raw_records USING (row_id) JOIN raw_files USING (file_id)
        JOIN (SELECT metric, max(value) AS highest FROM raw_record_grades GROUP BY metric) USING (metric)
        WHERE batch = 0 AND highest > high"""
    )
    return kept.filter(pl.col("metric").is_in(list({*settings.metrics, *USUAL_AMOUNTS} - set(KNOWN_GRADES))))


def _scales_now(metrics: pl.Series, settings: Settings) -> pl.DataFrame:
    declared = map(settings.metric, metrics.unique())
    rows = [(metric.name, *(metric.scale if metric.kind == "score" else (None, None))) for metric in declared]
    return pl.DataFrame(rows, {"metric": pl.String, "low_now": pl.Float64, "high_now": pl.Float64}, orient="row")


def _scores_on_other_scales(store: Database, settings: Settings) -> pl.DataFrame:
    """But for those of a grade that never fitted its scale, which was then no scale of its own."""
    scales = store.frame(
        f"SELECT metric, low, high FROM ({_SCORES}) GROUP BY ALL HAVING bool_and(value BETWEEN low AND high)"
    )
    scales = scales.join(_scales_now(scales["metric"], settings), on="metric")
    with store.viewing(
        "other", scales.filter((pl.col("low") != pl.col("low_now")) | (pl.col("high") != pl.col("high_now")))
    ):
        return store.frame(f"FROM ({_SCORES}) JOIN other USING (metric, low, high)")
