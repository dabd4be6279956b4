"""What each keyword has fired, so that an over-broad one can be named."""

import polars as pl

from lesson_pipeline.stats.estimate import ratio
from lesson_pipeline.weekly.analysis.history import History, Totals
from lesson_pipeline.weekly.tables.estimates import KEYWORD_DIAGNOSTICS


def diagnose_keywords(history: History) -> pl.DataFrame:
    """The `keyword_diagnostics` table."""
    keywords = (
        history.lessons.with_row_index("position")
        .select("position", "lesson", keyword="keywords")
        .explode("keyword")
        .with_columns(cause=pl.col("keyword").str.to_lowercase())
        .unique(("position", "cause"), keep="first", maintain_order=True)
        .with_row_index("column")
    )
    fires = _fires(history).join(keywords, on=("position", "cause")).sort("column", "week", "matched_by")
    total = Totals(fires["week"].to_numpy(), fires["column"].to_numpy(), (len(history.weeks), keywords.height))
    n, is_sole, n_scored, accuracy = (fires[name].to_numpy() for name in ("n", "is_sole", "n_scored", "accuracy"))
    explained = history.totals(history.exposed)(history.exposures["matched_by"].is_not_null().to_numpy())
    columns = {
        "lesson": keywords["lesson"],
        "keyword": keywords["keyword"],
        "fires": total(n),
        "sole_share": ratio(total(n * is_sole), explained[:, keywords["position"].to_numpy()]),
        "trigger_acc": ratio(total(accuracy * is_sole), total(n_scored * is_sole)),
    }
    return KEYWORD_DIAGNOSTICS.conform(history.rows(total(n) > 0, columns))


def _fires(history: History) -> pl.DataFrame:
    """Per week, lesson and set of causes, a row for each `cause` in the set."""
    causes = pl.col("matched_by").str.to_lowercase().str.split("\n").list.eval(pl.element().str.strip_chars())
    return (
        history.exposures.select(
            "matched_by",
            "trigger_acc",
            week=pl.Series(history.week_of[history.exposed.session]),
            position=pl.Series(history.exposed.column, dtype=pl.UInt32),
        )
        .drop_nulls("matched_by")
        .group_by("week", "position", "matched_by")
        .agg(n=pl.len(), n_scored=pl.col("trigger_acc").count(), accuracy=pl.col("trigger_acc").sum())
        .cast({"matched_by": pl.String})
        .with_columns(cause=causes.list.unique())
        .with_columns(is_sole=pl.col("cause").list.len() == 1)
        .explode("cause")
    )
