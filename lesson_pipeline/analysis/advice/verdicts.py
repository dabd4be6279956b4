"""The `lesson_verdicts` table: each lesson's ruling, and whether it is still something to do."""

import polars as pl

from lesson_pipeline.analysis.advice.verdict_inputs import Case
from lesson_pipeline.analysis.advice.verdict_rules import Rules, Ruling
from lesson_pipeline.catalog.ids import LessonIds
from lesson_pipeline.config import Settings
from lesson_pipeline.tables.estimates import LESSON_VERDICTS

ACTIONS = ("archive", "review", "narrow_trigger", "investigate", "promote", "negligible")
"""The verdicts that ask for a change, the most urgent first."""
OUT_OF_USE = ("retired", "graduated", "ghost")
VERDICTS = (*ACTIONS, "keep", "wait", *OUT_OF_USE)


def decide(cases: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    """Apply the rules to each case."""
    rules = Rules(settings)
    rulings = [
        rules.rule(Case(rules.metric(name), *values)) for name, *values in cases.select(Case._fields).iter_rows()
    ]
    decided = cases.hstack(pl.DataFrame(rulings, schema=dict.fromkeys(Ruling._fields, pl.String), orient="row"))
    looks, sign = pl.col("direction") * pl.col("version_delta"), pl.col("direction")
    is_candidate = (
        (pl.col("verdict") == "wait")
        & (looks < 0)
        & (pl.col("version_q_value") <= settings.holdout.q_level)
        & (pl.col("confounds").list.len() == 0)
        & ~pl.col("is_inverted")
        & (pl.min_horizontal(sign * pl.col("ci_low"), sign * pl.col("ci_high")) <= looks).fill_null(True)
    )
    rank = pl.when(is_candidate).then(looks).rank("ordinal").over("week")
    dismissed = _dismissals(cases["lesson"], settings)
    return LESSON_VERDICTS.conform(
        decided.with_columns(
            is_lead=(rank <= settings.verdicts.leads).fill_null(False),
            dismissed=dismissed,
            is_to_do=pl.col("verdict").is_in(ACTIONS) & dismissed.is_null(),
        )
    )


def _dismissals(lessons: pl.Series, settings: Settings) -> pl.Expr:
    """The user's reason, where a to-do is dismissed. One that names no verdict covers all."""
    ids = LessonIds(lessons.unique() if settings.verdicts.dismissed else ())
    reasons = [
        pl.when(
            pl.col("verdict").is_in([each.verdict] if each.verdict else ACTIONS), lesson=ids.resolve(each.lesson)
        ).then(pl.lit(each.reason))
        for each in settings.verdicts.dismissed
    ]
    return pl.coalesce(*reasons, pl.lit(None, pl.String))
