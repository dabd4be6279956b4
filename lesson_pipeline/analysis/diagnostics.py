"""How each lesson fires, and the reasons to distrust its observational delta. None of them touches the holdout's."""

import re
from collections.abc import Iterable

import numpy as np
import polars as pl

from lesson_pipeline.analysis.history import History, Scores, recently
from lesson_pipeline.analysis.observational import with_and_without
from lesson_pipeline.config import Diagnostics, Settings
from lesson_pipeline.stats.estimate import Flags, Floats, ratio
from lesson_pipeline.tables.estimates import LESSON_DIAGNOSTICS

CONFOUNDS = {
    "high_match_rate": "it fires in a large share of all sessions",
    "ubiquitous": "it fires in most sessions, which leaves no comparable control group",
    "error_signal": "its keywords are the language of errors, so it fires when things already go wrong",
    "workflow_selector": "its keywords are the language of being stuck or choosing work",
    "operator_sessions": "it fires in monitoring or operator work, which scores differently",
    "ghost": "its file is gone, so its sessions all lie in the past",
    "era": "it was seen in one period only, and that period explains most of its delta",
    "noted": "its author noted a confound",
}


def diagnose_lessons(
    history: History, grades: pl.DataFrame, keywords: pl.DataFrame, settings: Settings
) -> pl.DataFrame:
    """The `lesson_diagnostics` table. A lesson with a file has a row even before it first matches."""
    if not history.weeks:
        return LESSON_DIAGNOSTICS.empty()
    limits, window = settings.diagnostics, settings.observational.recent_weeks
    n_sessions = history.totals(history.exposed)()
    match_rate = ratio(history.n_matched, np.bincount(history.week_of).cumsum()[:, None])
    is_operator = history.sessions["category"].is_in([name.lower() for name in limits.operator_categories]).to_numpy()
    operator_share = ratio(history.totals(history.exposed)(is_operator[history.exposed.session]), n_sessions)
    flags = {
        "high_match_rate": match_rate > limits.high_match_rate,
        "ubiquitous": match_rate >= limits.ubiquitous_rate,
        "error_signal": _mentions(history.lessons, limits.error_words),
        "workflow_selector": _mentions(history.lessons, limits.workflow_words),
        "operator_sessions": _mentions(history.lessons, limits.operator_words)
        | (operator_share > limits.operator_share),
        "ghost": history.lessons["is_ghost"].to_numpy(),
        "era": _is_of_an_era(history, next(history.scores(grades)), limits),
        "noted": history.lessons["confound_note"].is_not_null().to_numpy(),
    }
    columns = {
        "lesson": history.lessons["lesson"],
        "n_sessions": n_sessions,
        "n_recent": recently(n_sessions, window),
        "n_flipped": history.totals(history.coins.pairs)() + history.totals(history.unordered)(),
        "match_rate": match_rate,
        "trigger_acc": _trigger_accuracy(history, window, limits),
    }
    rows = history.rows(history.seen | history.lessons["file"].is_not_null().to_numpy(), columns | flags)
    confounds = pl.concat_list(pl.when(flag).then(pl.lit(flag)) for flag in CONFOUNDS).list.drop_nulls()
    worst = _worst_keywords(keywords, settings.verdicts.low_trigger_acc)
    return LESSON_DIAGNOSTICS.conform(
        rows.with_columns(confounds=confounds).join(worst, on=("week", "lesson"), how="left", maintain_order="left")
    )


def _mentions(lessons: pl.DataFrame, words: Iterable[str]) -> Flags:
    """Whole words, also as the last part of a name such as `ModuleNotFoundError`."""
    choices = "|".join(re.escape(word) for word in words if word.strip()) or "(?!)"
    pattern = re.compile(rf"(?:(?<![^\W_])|(?<=[a-z])(?=[A-Z]))(?i:{choices})(?![^\W_])")
    return np.array([any(map(pattern.search, keywords)) for keywords in lessons["keywords"].to_list()], dtype=bool)


def _trigger_accuracy(history: History, window: int, limits: Diagnostics) -> Floats:
    """The recent weeks alone where they hold enough scores, so that a mended trigger clears."""
    accuracy = history.exposures["trigger_acc"]
    total = history.totals(history.exposed.where(accuracy.is_not_null().to_numpy()))
    n, summed = total(), total(accuracy.drop_nulls().to_numpy())
    n_recent = recently(n, window)
    return np.where(n_recent >= limits.min_trigger_scores, ratio(recently(summed, window), n_recent), ratio(summed, n))


def _is_of_an_era(history: History, rewards: Scores, limits: Diagnostics) -> Flags:
    """Compare the delta against all other sessions with that against those of the weeks in which it was seen."""
    exposed, others = with_and_without(history, rewards)
    weeks, lessons = np.arange(len(history.weeks))[:, None], np.arange(history.lessons.height)
    is_seen = history.totals(history.exposed).weekly() > 0
    first, last = is_seen.argmax(axis=0), np.maximum.accumulate(np.where(is_seen, weeks, 0), axis=0)
    in_era = others.map(lambda sums: sums[last, lessons] - np.where(first > 0, sums[first - 1, lessons], 0))
    overall, within = exposed.mean - others.mean, exposed.mean - in_era.mean
    # With no session to compare in its own weeks, nothing separates the lesson from its period.
    is_explained = (within * np.sign(overall) < limits.era_ratio * np.abs(overall)) | (in_era.n == 0)
    return np.asarray((last - first + 1 < limits.era_span * (weeks + 1)) & (np.abs(overall) > 1e-9) & is_explained)


def _worst_keywords(keywords: pl.DataFrame, low_trigger_acc: float) -> pl.DataFrame:
    return (
        keywords.filter(pl.col("trigger_acc") < low_trigger_acc)
        .sort(pl.col("sole_share") * (1 - pl.col("trigger_acc")), "keyword")
        .unique(("week", "lesson"), keep="last")
        .select("week", "lesson", keyword_to_drop="keyword")
    )
