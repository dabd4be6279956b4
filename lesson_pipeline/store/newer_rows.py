"""Which row that was just read is a newer version of a stored one, and what it inherits from that one.

A row is known by its session and its time, as far as both versions give the time. Rows are paired one to one, so that
each of a session's several rows counts once however often it is exported.
"""

import polars as pl

from lesson_pipeline.ingest.outcome_rows import LISTS
from lesson_pipeline.store.database import Database
from lesson_pipeline.tables.keys import SESSION_KEYS
from lesson_pipeline.weeks import DAY, HOUR

_ZONE_STEP, _FARTHEST_ZONES = HOUR / 4, 26 * HOUR
_VALUES = ("reward", "category", *SESSION_KEYS, "epsilon", "transcript_path")
_STATED_VALUES = ", ".join(f"if({key} IS NULL, '', '{key}')" for key in _VALUES)
_STATED = f"""SELECT row_id, digest, inherited,
        list_concat(string_split(lists, ' '), grades, [{_STATED_VALUES}]) AS has
    FROM raw_outcomes SEMI JOIN related USING (digest)
    LEFT JOIN (SELECT row_id, list('grades.' || metric) AS grades FROM raw_outcome_grades GROUP BY 1) USING (row_id)"""
"""The keys for which each of the `related` rows has a value."""


def precision_of_times() -> pl.Expr:
    """In seconds: whether most of some rows give their `ts` to the day, the minute, the second or more finely."""
    steps = (pl.when(pl.col("ts") % step == 0).then(float(step)) for step in (DAY, 60, 1))
    return pl.coalesce(*steps, 0.001).quantile(0.5, "lower")


def pair_rows(lost: pl.DataFrame, fresh: pl.DataFrame, latest: float) -> pl.DataFrame:
    """Rows that have left their file, each beside its newer version, whose columns end in `_new`.

    Both sides have the `precision` of their times, and a hash of their `grades`. `latest` is the last stored time.
    """
    coarsest = pl.concat(rows.select("id", "precision") for rows in (lost, fresh)).group_by("id").max()
    lost, fresh = (
        rows.drop("precision").join(coarsest, on="id").sort("ts", "line", "row_id") for rows in (lost, fresh)
    )
    ts, precision = pl.col("ts"), pl.col("precision")
    cut, rounded = ts // precision, (ts / precision.clip(upper_bound=60) + 0.5).floor()
    shift = (pl.col("ts_new") - ts).abs()
    is_in_another_zone = pl.all_horizontal(
        "describes_session",
        "describes_session_new",
        pl.col("size") == pl.col("n_in_session"),
        (shift - (shift / _ZONE_STEP).round() * _ZONE_STEP).abs() < precision.clip(upper_bound=60),
        (shift <= _FARTHEST_ZONES) & (precision < DAY) & (pl.col("ts_new") <= latest),
    )
    is_mended_in_place = pl.col("is_edited") & ~pl.col("id").is_in(("", "unknown"))
    grades, always = pl.col("grades"), pl.lit(True)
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


def inherit(store: Database, pairs: pl.DataFrame, first_row: int) -> list[str]:
    """Give the outcome rows from `first_row` on what their earlier versions had and they lack. Return those keys.

    A row that is read again gets back what it had inherited.
    """
    again = store.frame("SELECT DISTINCT digest, digest AS digest_new FROM raw_outcomes WHERE inherited IS NOT NULL")
    pairs = pl.concat([pairs.select(again.columns), again])
    if pairs.is_empty():
        return []
    related = pl.concat([pairs["digest"], pairs["digest_new"]]).to_frame()
    with store.viewing("pairs", pairs), store.viewing("related", related):
        heirs = store.frame(
            f"""WITH stated AS MATERIALIZED ({_STATED})
            SELECT DISTINCT ON (heir) new.row_id AS heir, old.row_id AS donor, old.digest = new.digest AS is_again,
                list_filter(if(is_again, old.inherited, old.has), lambda k: k <> '' AND k NOT IN new.has) AS keys
            FROM pairs JOIN stated AS old USING (digest) JOIN stated AS new ON new.digest = digest_new
            WHERE old.row_id < {first_row} AND new.row_id >= {first_row} AND len(keys) > 0 ORDER BY heir, is_again"""
        )
    values = {key: key for key in _VALUES} | {"reward_low": "reward", "reward_high": "reward"}
    taken = ", ".join(f"{name} = if('{key}' IN keys, old.{name}, new.{name})" for name, key in values.items())
    with store.viewing("heirs", heirs):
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
    return sorted({key for keys in heirs.remove("is_again")["keys"].unique() for key in keys})
