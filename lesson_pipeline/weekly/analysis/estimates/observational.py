"""Observational leave-one-out: sessions with a lesson against instrumented sessions without it.

These are associations. Lessons fire in sessions that are already hard or easy, and comparing within categories removes
only the part of that which the category explains.
"""

from collections.abc import Callable
from datetime import date

import numpy as np
import polars as pl

from lesson_pipeline.settings.declarations import Observational, Settings
from lesson_pipeline.stats.estimate import Estimate, Floats, Integers
from lesson_pipeline.stats.means import Moments, stratified, welch
from lesson_pipeline.stats.multiplicity import q_values
from lesson_pipeline.weekly.analysis.edit_weeks import first_whole_week
from lesson_pipeline.weekly.analysis.history import (
    History,
    Pairs,
    Totals,
    each_week,
    first_reason,
    recently,
    since,
    with_interval,
)
from lesson_pipeline.weekly.analysis.scores import Scores, each_metric
from lesson_pipeline.weekly.tables.estimates import OBSERVATIONAL_LOO


def leave_one_out(
    history: History, grades: pl.DataFrame, edits: pl.DataFrame, last_finished: date, settings: Settings
) -> pl.DataFrame:
    """The `observational_loo` table."""
    if not history.weeks:
        return OBSERVATIONAL_LOO.empty()
    text_began = first_whole_week(history, edits.filter(kind="rewrite"), last_finished)
    return OBSERVATIONAL_LOO.stack(
        _of_metric(history, scores.ordinary, text_began, settings.observational)
        for scores in each_metric(history, grades, settings)
    )


def with_and_without(history: History, scores: Scores) -> tuple[Moments, Moments]:
    """Running moments of the graded sessions with each lesson, and of the others."""
    pairs = _graded_exposures(history, scores)
    exposed = Moments.of(history.totals(pairs), scores.centred[pairs.session])
    return exposed, Moments.of(history.session_totals(scores.known), scores.centred[scores.known]) - exposed


def _of_metric(history: History, scores: Scores, text_began: Integers, settings: Observational) -> pl.DataFrame:
    exposed, others = with_and_without(history, scores)
    too_few_with, too_few_without = exposed.n < settings.min_with, others.n < settings.min_without
    is_scored = ~too_few_with & ~too_few_without
    plain = welch(exposed, others).where(is_scored)
    windows = _within_categories(history, scores, text_began, settings)
    controlled, recent, of_text = (estimate.where(is_scored) for estimate in windows)
    columns = {
        "lesson": history.lessons["lesson"],
        "n_with": exposed.n,
        "n_without": others.n,
        **with_interval(plain, "delta"),
        "p_value": plain.p_value(),
        **{f"controlled_{name}": grid for name, grid in with_interval(controlled, "delta").items()},
        "controlled_p_value": controlled.p_value(),
        "controlled_q_value": each_week(q_values, controlled.p_value()),
        "recent_delta": recent.value,
        "version_delta": of_text.value,
        "version_p_value": of_text.p_value(),
        "version_q_value": each_week(q_values, of_text.p_value()),
        "skip_reason": first_reason(
            too_few_with=too_few_with, too_few_without=too_few_without, no_variation=~(plain.se > 0)
        ),
    }
    return scores.rows(history.seen, columns)


def _within_categories(
    history: History, scores: Scores, text_began: Integers, settings: Observational
) -> list[Estimate]:
    """The controlled difference so far, lately, and since a rewrite. A stratum is one lesson in one category."""
    n_weeks, n_lessons = history.shape
    category, categories = history.codes("category")
    pairs = _graded_exposures(history, scores)
    codes = pairs.column * len(categories) + category[pairs.session]
    occurs = np.bincount(codes) > 0
    strata, stratum = np.flatnonzero(occurs), (occurs.cumsum() - 1)[codes]
    lesson_of, category_of = np.divmod(strata, len(categories))

    by_stratum = Totals(history.week_of[pairs.session], stratum, (n_weeks, len(strata)))
    by_category = Totals(history.week_of[scores.known], category[scores.known], (n_weeks, len(categories)))
    exposed = Moments.of(by_stratum, scores.centred[pairs.session])
    others = Moments.of(by_category, scores.centred[scores.known]).map(lambda grid: grid[:, category_of]) - exposed
    comparison = (np.arange(n_weeks)[:, None] * n_lessons + lesson_of).ravel()

    def compare(window: Callable[[Floats], Floats]) -> Estimate:
        first, second = (group.map(lambda grid: window(grid).ravel()) for group in (exposed, others))
        estimate, n = stratified(
            first, second, second.n >= settings.min_category_without, comparison, n_weeks * n_lessons
        )
        return estimate.where(n >= settings.min_with).reshape(history.shape)

    whole, recent = compare(lambda running: running), compare(lambda running: recently(running, settings.recent_weeks))
    return [
        whole,
        recent,
        compare(lambda running: since(running, text_began[:, lesson_of])) if text_began.any() else whole,
    ]


def _graded_exposures(history: History, scores: Scores) -> Pairs:
    return history.exposed.where(scores.known[history.exposed.session])
