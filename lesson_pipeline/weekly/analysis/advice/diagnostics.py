"""How each lesson fires, and the reasons to distrust its observational delta. None of them touches the holdout's."""

import re
from collections.abc import Iterable
from datetime import date

import numpy as np
import polars as pl

from lesson_pipeline.core.text import with_plain_spaces
from lesson_pipeline.settings.declarations import Diagnostics, Settings
from lesson_pipeline.stats.estimate import Flags, Floats, Integers, ratio
from lesson_pipeline.weekly.analysis.edit_weeks import first_whole_week, latest
from lesson_pipeline.weekly.analysis.estimates.observational import with_and_without
from lesson_pipeline.weekly.analysis.history import History, recently, since
from lesson_pipeline.weekly.analysis.scores import Scores, each_metric
from lesson_pipeline.weekly.tables.estimates import LESSON_DIAGNOSTICS
from lesson_pipeline.weekly.tables.linked import UNKNOWN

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
    history: History,
    grades: pl.DataFrame,
    keywords: pl.DataFrame,
    versions: pl.DataFrame,
    edits: pl.DataFrame,
    last_finished: date,
    settings: Settings,
) -> pl.DataFrame:
    """The `lesson_diagnostics` table. A lesson with a file has a row even before it first matches."""
    if not history.weeks:
        return LESSON_DIAGNOSTICS.empty()
    limits, window = settings.diagnostics, settings.observational.recent_weeks
    n_sessions = history.totals(history.exposed)()
    n_all, texts = np.bincount(history.week_of).cumsum().astype(np.float64)[:, None], _in_time_order(versions)
    match_rate = ratio(history.n_matched, n_all)
    is_operator = (
        history.sessions["category"]
        .is_in([with_plain_spaces(name).lower() for name in limits.operator_categories])
        .to_numpy()
    )
    operator_share = ratio(history.totals(history.exposed)(is_operator[history.exposed.session]), n_sessions)
    still_matches = _still_matches(history, edits, last_finished, settings)
    is_gone = history.lessons["is_ghost"] & history.lessons["graduated_to"].is_null()
    keywords_began = first_whole_week(history, edits.filter(kind="keywords"), last_finished)
    flags = {
        "high_match_rate": match_rate > limits.high_match_rate,
        "ubiquitous": match_rate >= limits.ubiquitous_rate,
        "error_signal": _mentions(history.lessons, limits.error_words),
        "workflow_selector": _mentions(history.lessons, limits.workflow_words),
        "operator_sessions": _mentions(history.lessons, limits.operator_words)
        | (operator_share > limits.operator_share),
        "ghost": is_gone.to_numpy() & ~still_matches,
        "era": _is_of_an_era(history, next(each_metric(history, grades, settings)), limits)
        & history.lessons["graduated_to"].is_null().to_numpy(),
        "noted": history.lessons["confound_note"].is_not_null().to_numpy(),
    }
    columns = {
        "lesson": history.lessons["lesson"],
        "n_sessions": n_sessions,
        "n_recent": recently(n_sessions, window),
        "n_flipped": history.totals(history.coins.pairs)() + history.totals(history.unordered)(),
        "match_rate": match_rate,
        "trigger_acc": _trigger_accuracy(history, keywords_began, window, limits),
        "still_matches": still_matches,
        "recent_match_rate": ratio(recently(history.n_matched, window), recently(n_all, window)),
        "tokens_per_session": ratio(_recent_tokens(history, window), recently(n_all, window)),
        "text": latest(history, texts.rename({"since": "at"}), last_finished),
    }
    rows = history.rows(history.seen | history.lessons["file"].is_not_null().to_numpy(), columns | flags)
    confounds = pl.concat_list(pl.when(flag).then(pl.lit(flag)) for flag in CONFOUNDS).list.drop_nulls()
    worst = _worst_keywords(keywords, settings.verdicts.low_trigger_acc)
    judged = texts.with_row_index("text").select(
        pl.col("text").cast(pl.Int64), "rewritten_at", "certain_from", judged_version="version"
    )
    return LESSON_DIAGNOSTICS.conform(
        rows.with_columns(confounds=confounds)
        .join(worst, on=("week", "lesson"), how="left", maintain_order="left")
        .join(judged, on="text", how="left", maintain_order="left")
        .with_columns(pl.col("judged_version").fill_null(UNKNOWN))
    )


def _in_time_order(versions: pl.DataFrame) -> pl.DataFrame:
    """A lesson's first text also stands for the time before it was first seen."""
    is_first = pl.col("lesson").is_first_distinct()
    return versions.with_columns(
        since=pl.when(is_first).then(pl.datetime(1970, 1, 1)).otherwise("since"),
        rewritten_at=pl.when(~is_first).then("since"),
    ).sort("since", maintain_order=True)


def _recent_tokens(history: History, window: int) -> Floats:
    """Each delivery at its logged size, else at that of today's file. Undefined if any has neither."""
    total, of_file = history.totals(history.exposed), history.lessons["tokens"].gather(history.exposed.column)
    tokens = history.exposures["tokens"].fill_null(of_file)
    has_unknown = recently(total(tokens.is_null().to_numpy()), window) > 0
    return np.where(has_unknown, np.nan, recently(total(tokens.fill_null(0).to_numpy()), window))


def _still_matches(history: History, edits: pl.DataFrame, last_finished: date, settings: Settings) -> Flags:
    """It has matched lately and since it was last put away, and its silence since is no longer than chance allows."""
    first, last = np.full(history.lessons.height, history.sessions.height), np.full(history.shape, -1)
    for pairs in (history.exposed, history.assigned):
        np.minimum.at(first, pairs.column, pairs.session)
        np.maximum.at(last.ravel(), history.totals(pairs).cell, pairs.session)
    last = np.maximum.accumulate(last, axis=0)
    silence = np.bincount(history.week_of).cumsum()[:, None] - 1 - last
    is_chance = silence * ratio(history.n_matched, last - first + 1) < -np.log(settings.checks.health_p)

    removals = edits.filter((pl.col("kind") == "archival") | (pl.col("after") == "graduated")).sort("at")
    removed_at = np.append(history.sessions["ended_at"].search_sorted(removals["at"]).to_numpy().astype(np.int64), -1)
    is_recent = recently(history.n_matched, settings.observational.recent_weeks) > 0
    return np.asarray(is_recent & is_chance & (last >= removed_at[latest(history, removals, last_finished)]))


def _mentions(lessons: pl.DataFrame, words: Iterable[str]) -> Flags:
    """Whole words, also as the last part of a name such as `ModuleNotFoundError`."""
    choices = "|".join(re.escape(word) for word in words if word.strip()) or "(?!)"
    pattern = re.compile(rf"(?:(?<![^\W_])|(?<=[a-z])(?=[A-Z]))(?i:{choices})(?![^\W_])")
    return np.array([any(map(pattern.search, keywords)) for keywords in lessons["keywords"].to_list()], dtype=bool)


def _trigger_accuracy(history: History, keywords_began: Integers, window: int, limits: Diagnostics) -> Floats:
    """Since its keywords last changed, and in the recent weeks alone where they hold enough scores."""
    accuracy = history.exposures["trigger_acc"]
    total = history.totals(history.exposed.where(accuracy.is_not_null().to_numpy()))
    n, summed = total(), total(accuracy.drop_nulls().to_numpy())
    lately = np.maximum(keywords_began, np.arange(len(history.weeks))[:, None] + 1 - window)
    start = np.where(since(n, lately) >= limits.min_trigger_scores, lately, keywords_began)
    return ratio(since(summed, start), since(n, start))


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
