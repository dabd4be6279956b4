"""The `lesson_verdicts` table, and the prune list, which gives some lessons their next step."""

import polars as pl

from lesson_pipeline.catalog.ids import LessonIds
from lesson_pipeline.settings.declarations import Settings
from lesson_pipeline.weekly.analysis.advice.pruning import plan_pruning
from lesson_pipeline.weekly.analysis.advice.verdict_inputs import Case
from lesson_pipeline.weekly.analysis.advice.verdict_phrases import in_words
from lesson_pipeline.weekly.analysis.advice.verdict_rules import Ruling, rule
from lesson_pipeline.weekly.analysis.advice.verdict_texts import OUT_OF_USE, TEXTS
from lesson_pipeline.weekly.analysis.history import History
from lesson_pipeline.weekly.tables.advice import PRUNE_CANDIDATES
from lesson_pipeline.weekly.tables.estimates import LESSON_VERDICTS

ACTIONS = ("archive", "review", "narrow_trigger", "investigate", "promote", "negligible")
"""The verdicts that ask for a change, the most urgent first. `negligible` does only for a lesson on the prune list."""
VERDICTS = (*ACTIONS, "keep", "wait", *OUT_OF_USE)
_MEANINGS = pl.DataFrame(
    [(code, text.verdict, text.action, text.does_harm) for code, text in TEXTS.items()],
    schema={"code": pl.String, "verdict": pl.String, "action": pl.String, "does_harm": pl.Boolean},
    orient="row",
)


def decide(
    history: History, cases: pl.DataFrame, edits: pl.DataFrame, settings: Settings
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """`lesson_verdicts` and `prune_candidates`."""
    each_case = [Case(settings.metric(name), *values) for name, *values in cases.select(Case._fields).iter_rows()]
    rulings = [rule(case, settings) for case in each_case]
    ids = LessonIds(cases["lesson"].unique() if settings.verdicts.dismissed else ())

    ruled = _with_meanings(cases, rulings).with_columns(dismissed=_dismissal(pl.lit("negligible"), ids, settings))
    pruning = plan_pruning(history, ruled, edits, settings)
    # A candidate takes its reason and next step from the list, so that no view advises both removing and keeping it.
    code = pl.when(verdict="negligible").then("verdict").otherwise("reason")
    listed = ruled.join(pruning, on=("week", "lesson"), how="left", maintain_order="left").select(
        pl.when(prune_status="listed").then(code).when(prune_status="over_budget").then(code + "_over_budget"),
        "prune_status",
        pl.col("risk_per_session").fill_null(pl.when(match_rate=0).then(0.0)),
    )
    rulings = [Ruling(code) if code else ruling for code, ruling in zip(listed.to_series(), rulings, strict=True)]

    words = [in_words(ruling, case, settings) for ruling, case in zip(rulings, each_case, strict=True)]
    decided = _with_meanings(cases, rulings).hstack(
        pl.DataFrame(words, schema={"reason": pl.String, "next_step": pl.String}, orient="row")
    )
    verdict, dismissed = pl.col("verdict"), _dismissal(pl.col("verdict"), ids, settings)
    asks_for_change = verdict.is_in(ACTIONS) & ((verdict != "negligible") | pl.col("action").is_not_null())
    return LESSON_VERDICTS.conform(
        decided.with_columns(
            listed["prune_status"],
            listed["risk_per_session"],
            finding=_finding(),
            is_lead=_is_lead(settings),
            dismissed=dismissed,
            is_to_do=asks_for_change & dismissed.is_null(),
        )
    ), PRUNE_CANDIDATES.conform(pruning.filter(prune_status="listed"))


def _with_meanings(cases: pl.DataFrame, rulings: list[Ruling]) -> pl.DataFrame:
    codes = pl.Series([ruling.code for ruling in rulings], dtype=pl.String)
    return cases.with_columns(code=codes).join(_MEANINGS, on="code", how="left", maintain_order="left")


def _finding() -> pl.Expr:
    return (
        pl.when(pl.col("verdict").is_in(OUT_OF_USE))
        .then(None)
        .when("gate_causal")
        .then(pl.lit("hurts"))
        .when(pl.col("direction") * pl.col("delta") > 0, standing="strong")
        .then(pl.lit("helps"))
        .when(standing="early_sign")
        .then("standing")
    )


def _is_lead(settings: Settings) -> pl.Expr:
    """The waiting lessons with the worst associations that nothing explains or rules out."""
    looks, sign = pl.col("direction") * pl.col("version_delta"), pl.col("direction")
    is_candidate = (
        (pl.col("verdict") == "wait")
        & (looks < 0)
        & (pl.col("version_q_value") <= settings.holdout.q_level)
        & (pl.col("confounds").list.len() == 0)
        & ~pl.col("is_inverted")
        & (pl.min_horizontal(sign * pl.col("ci_low"), sign * pl.col("ci_high")) <= looks).fill_null(True)
    )
    return (pl.when(is_candidate).then(looks).rank("ordinal").over("week") <= settings.verdicts.leads).fill_null(False)


def _dismissal(verdict: pl.Expr, ids: LessonIds, settings: Settings) -> pl.Expr:
    """The user's reason, where that verdict's to-do is dismissed. A dismissal that names no verdict covers all."""
    reasons = [
        pl.when(verdict.is_in([each.verdict] if each.verdict else ACTIONS), lesson=ids.resolve(each.lesson)).then(
            pl.lit(each.reason)
        )
        for each in settings.verdicts.dismissed
    ]
    return pl.coalesce(*reasons, pl.lit(None, pl.String))
