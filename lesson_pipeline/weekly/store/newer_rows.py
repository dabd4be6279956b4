"""Which row that was just read is a newer version of a stored one, and what it inherits from that one.

A row is known by its session and its time, as far as both versions give the time. Rows are paired one to one, so that
each of a session's several rows counts once however often it is exported.
"""

import polars as pl

from lesson_pipeline.weekly.ingest.discovery import rotation_order
from lesson_pipeline.weekly.ingest.outcome_rows import LISTS
from lesson_pipeline.weekly.store.database import Database
from lesson_pipeline.weekly.tables.keys import SESSION_KEYS
from lesson_pipeline.weekly.weeks import DAY, HOUR

_ZONE_STEP, _FARTHEST_ZONES = HOUR / 4, 26 * HOUR
_VALUES = ("reward", "category", *SESSION_KEYS, "epsilon", "transcript_path")
_OF_LESSONS = {f"lessons[].{name}": name for name in ("epsilon", "trigger_acc", "version", "tokens")}
_STATED_VALUES = ", ".join(f"if({key} IS NULL, '', '{key}')" for key in _VALUES)
_STATED_OF_LESSONS = ", ".join(f"if(count({name}) = 0, '', '{key}')" for key, name in _OF_LESSONS.items())
_STATED = f"""SELECT row_id, digest, inherited,
        list_concat(string_split(lists, ' '), grades, of_lessons, [{_STATED_VALUES}]) AS has
    FROM raw_outcomes SEMI JOIN related USING (digest)
    LEFT JOIN (SELECT row_id, list('grades.' || metric) AS grades FROM raw_outcome_grades GROUP BY 1) USING (row_id)
    LEFT JOIN (SELECT row_id, [{_STATED_OF_LESSONS}] AS of_lessons FROM raw_outcome_lessons
        WHERE {" OR ".join(f"{name} IS NOT NULL" for name in _OF_LESSONS.values())} GROUP BY 1) USING (row_id)"""
"""The keys for which each of the `related` rows has a value."""
_READ_OTHERWISE = f"""SELECT digest FROM (
        SELECT digest, hash(lists, n_grades, {", ".join(f"{key} IS NULL" for key in _VALUES)}) AS keys FROM raw_outcomes
        LEFT JOIN (SELECT row_id, count(*) AS n_grades FROM raw_outcome_grades GROUP BY 1) USING (row_id))
    GROUP BY digest HAVING min(keys) < max(keys)"""
"""The rows of a table whose text is the same as before, but which gave other keys, since a column was renamed."""


def order_of_files(files: pl.Series) -> pl.Series:
    """A number for each name that puts a log after its rotated siblings."""
    order = {file: place for place, file in enumerate(sorted(files.unique(), key=rotation_order))}
    return files.replace_strict(order, return_dtype=pl.UInt32)


def precision_of_times() -> pl.Expr:
    """In seconds: whether most of some rows give their `ts` to the day, the minute, the second or more finely."""
    steps = (pl.when(pl.col("ts") % step == 0).then(float(step)) for step in (DAY, 60, 1))
    return pl.coalesce(*steps, 0.001).quantile(0.5, "lower")


def moment_of(precision: pl.Expr, *, rounded: bool = False) -> pl.Expr:
    """`ts` as an export of that precision gives it, in whole microseconds, so that no floating-point error moves it."""
    ts, step = ((seconds * 1e6).round().cast(pl.Int64) for seconds in (pl.col("ts"), precision))
    return (ts + step // 2 if rounded else ts) // step * step


def newest_grades(rows: pl.DataFrame, grades: pl.DataFrame) -> pl.DataFrame:
    """The `grades` that no later export gives again, whether the exports lie side by side or are joined in one file.

    `rows` are outcome rows with their `file_order`, and a `session` if they count.
    """
    ts, precision, file, run = map(pl.col, ("ts", "precision", "file_order", "run"))
    rows = rows.sort("row_id").with_columns(precision=precision_of_times().over(file), run=ts.rle_id().over("file_id"))
    parts = rows.drop_nulls("session").join(grades, on="row_id")
    # Traces that share an exact time stand together. A file that comes back to such a time gives them again.
    times_each_trace = (ts.min() < ts.max()).over("file_id", "session", "metric")
    is_repeated = (precision < 1) & pl.col("times_traces") & (run < run.max().over("file_id", "session", "metric", ts))
    return (
        parts.with_columns(times_traces=times_each_trace, moment=moment_of(precision.max().over("session")))
        .with_columns(pl.col("times_traces").any().over("file_id"))
        .remove(is_repeated)
        .filter(file == file.max().over("session", "metric", "moment"))
    )


def first_double(store: Database, summed: list[str]) -> tuple[str, str, list[int]] | None:
    """The file, metric and lines of two rows that would be added up, although one may just correct the other.

    They share a session, a time and the cells that tell traces apart, if they have any.
    """
    rows = store.frame(
        """SELECT row_id, file_id, file, line, digest, ts, session_id, other_cells
        FROM raw_outcomes JOIN raw_files USING (file_id) WHERE NOT is_missing ORDER BY row_id"""
    ).with_columns(session=pl.when(pl.col("digest").is_first_distinct()).then("session_id"))
    grades = store.frame("SELECT row_id, metric FROM raw_outcome_grades").filter(pl.col("metric").is_in(summed))
    doubles = (
        newest_grades(rows.with_columns(file_order=order_of_files(rows["file"])), grades)
        .group_by("file", "metric", "session", "ts", "other_cells")
        .agg(pl.col("line").sort().head(2))
        .filter(pl.col("line").list.len() > 1)
    )
    return min(doubles.select("file", "metric", "line").rows(), default=None)


def drop_repeated_grades(store: Database, lost: pl.DataFrame, first_row: int) -> None:
    """Delete the grades of `lost` rows that a later export gave again. Kept, they would count as further traces."""
    rows = store.frame(
        f"""SELECT row_id, file_id, file, digest, ts, session_id FROM raw_outcomes JOIN raw_files USING (file_id)
        WHERE row_id < {first_row}"""
    )
    rows = rows.with_columns(
        file_order=order_of_files(rows["file"]),
        session=pl.when(pl.col("session_id").is_in(lost["id"].implode())).then("session_id"),
    )
    grades = store.frame(f"SELECT row_id, metric FROM raw_outcome_grades WHERE row_id < {first_row}")
    repeated = grades.join(lost.select("row_id", "digest"), on="row_id").join(
        newest_grades(rows, grades), on=("digest", "metric"), how="anti"
    )
    with store.viewing("repeated", repeated):
        store.execute(
            "DELETE FROM raw_outcome_grades WHERE (row_id, metric) IN (SELECT (row_id, metric) FROM repeated)"
        )


def pair_rows(lost: pl.DataFrame, fresh: pl.DataFrame, latest: float) -> pl.DataFrame:
    """Rows that have left their file, each beside its newer version, whose columns end in `_new`.

    Both sides have the `precision` of their times, and a hash of their `grades`. `latest` is the last stored time.
    """
    coarsest = pl.concat(rows.select("id", "precision") for rows in (lost, fresh)).group_by("id").max()
    ts, precision, grades, always = pl.col("ts"), pl.col("precision"), pl.col("grades"), pl.lit(True)
    lost, fresh = (
        rows.drop("precision").join(coarsest, on="id").sort(grades == 0, ts, "line", "row_id") for rows in (lost, fresh)
    )
    cut, rounded = moment_of(precision), moment_of(precision.clip(upper_bound=60), rounded=True)
    shift = (pl.col("ts_new") - ts).abs()
    is_in_another_zone = pl.all_horizontal(
        "describes_session",
        "describes_session_new",
        pl.col("size") == pl.col("n_in_session"),
        (shift - (shift / _ZONE_STEP).round() * _ZONE_STEP).abs() < precision.clip(upper_bound=60),
        (shift <= _FARTHEST_ZONES) & (precision < DAY) & (pl.col("ts_new") <= latest),
    )
    is_mended_in_place = pl.col("is_edited") & ~pl.col("id").is_in(("", "unknown"))
    surest_first: list[tuple[dict[str, pl.Expr], pl.Expr]] = [
        ({"time": cut, "grades": grades}, always),
        ({"time": rounded, "grades": grades}, always),
        ({"time": cut}, always),
        ({"time": rounded}, always),
        ({"size": pl.len().over("id"), "grades": grades}, is_in_another_zone),
        ({"file_id": pl.col("file_id"), "line": pl.col("line")}, is_mended_in_place),
    ]
    found = []
    for shared, condition in surest_first:
        nth = pl.int_range(pl.len()).over("id", *shared)
        earlier, later = (rows.with_columns(**shared).with_columns(nth=nth) for rows in (lost, fresh))
        pairs = earlier.join(later, on=["id", *shared, "nth"], suffix="_new").filter(condition)
        found.append(pairs.select("digest", "digest_new", "is_graded", "is_graded_new"))
        lost = lost.join(pairs, on="digest", how="anti", maintain_order="left")
        fresh = fresh.join(pairs, left_on="digest", right_on="digest_new", how="anti", maintain_order="left")
    return pl.concat(found)


def inherit(store: Database, pairs: pl.DataFrame, first_row: int, *, rereads_table: bool) -> list[str]:
    """Give the outcome rows from `first_row` on what their earlier versions had and they lack. Return those keys.

    A row that is read again gets back what it had inherited. If a table is read again under the same settings, a row
    also keeps what a column gave that now has another name.
    """
    same_texts = "SELECT digest FROM raw_outcomes WHERE inherited IS NOT NULL"
    same_texts += f" UNION ALL {_READ_OTHERWISE}" if rereads_table else ""
    again = store.frame(f"SELECT DISTINCT digest, digest AS digest_new FROM ({same_texts})")
    pairs = pl.concat([pairs.select(again.columns), again])
    if pairs.is_empty():
        return []
    related = pl.concat([pairs["digest"], pairs["digest_new"]]).to_frame()
    with store.viewing("pairs", pairs), store.viewing("related", related):
        heirs = store.frame(
            f"""WITH stated AS MATERIALIZED ({_STATED})
            SELECT DISTINCT ON (heir) new.row_id AS heir, old.row_id AS donor, old.digest = new.digest AS is_again,
                list_filter(if(is_again AND NOT {rereads_table}, old.inherited, old.has),
                    lambda k: k <> '' AND k NOT IN new.has) AS keys,
                list_filter(keys, lambda k: NOT is_again OR k NOT IN coalesce(old.inherited, [])) AS news
            FROM pairs JOIN stated AS old USING (digest) JOIN stated AS new ON new.digest = digest_new
            WHERE old.row_id < {first_row} AND new.row_id >= {first_row} AND len(keys) > 0 ORDER BY heir, is_again"""
        )
    values = {key: key for key in _VALUES} | {"reward_low": "reward", "reward_high": "reward"}
    taken = ", ".join(f"{name} = if('{key}' IN keys, old.{name}, new.{name})" for name, key in values.items())
    described = ", ".join(f"{name} = if('{key}' IN keys, old.{name}, new.{name})" for key, name in _OF_LESSONS.items())
    with store.viewing("heirs", heirs):
        store.execute(
            f"""UPDATE raw_outcome_lessons AS new SET {described}
            FROM heirs JOIN raw_outcome_lessons AS old ON old.row_id = donor
            WHERE list_has_any(keys, ?) AND new.row_id = heir AND new.list = old.list AND new.path = old.path""",
            list(_OF_LESSONS),
        )
        for table, key in (("raw_outcome_lessons", "list"), ("raw_outcome_grades", "'grades.' || metric")):
            store.execute(
                f"""INSERT INTO {table} SELECT {table}.* REPLACE (heir AS row_id)
                FROM {table} JOIN heirs ON row_id = donor WHERE list_contains(keys, {key})"""
            )
        store.execute(
            f"""UPDATE raw_outcomes AS new SET {taken}, inherited = keys,
                lists = array_to_string(list_filter(?, lambda name: name IN keys OR contains(new.lists, name)), ' ')
            FROM heirs JOIN raw_outcomes AS old ON old.row_id = donor WHERE new.row_id = heir""",
            list(LISTS),
        )
    return sorted({key for keys in heirs["news"].unique() for key in keys})
