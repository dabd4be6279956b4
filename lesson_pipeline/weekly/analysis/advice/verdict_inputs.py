"""Everything that is known about one lesson in one week, gathered for the verdict rules."""

from datetime import date, datetime
from typing import Any, NamedTuple

import polars as pl

from lesson_pipeline.core.metrics import REWARD, Metric
from lesson_pipeline.settings.declarations import Settings
from lesson_pipeline.weekly.analysis.edit_weeks import first_week_shown
from lesson_pipeline.weekly.analysis.history import History
from lesson_pipeline.weekly.analysis.standing import OWN_FAULTS, direction
from lesson_pipeline.weekly.tables.linked import UNKNOWN

_KEY = ("week", "metric", "lesson")
_TEXT = ("week", "lesson", "version")
_OF_LESSONS = ("lesson", "file", "status", "policy", "is_ghost", "graduated_to", "target_grade")
_ACCOUNTED_FOR = 0.6
"""If twins cover for each other, withholding one shows only a small part of their joint effect."""
_IS_STRONG = pl.col("standing").eq_missing("strong")
_GAIN = pl.col("direction") * pl.col("delta")

Row = dict[str, Any]


class Case(NamedTuple):
    """Names are those of the tables. Estimates are of that week's text, on `metric`, and None below their floors."""

    metric: Metric
    lesson: str
    target_grade: str
    status: str | None
    policy: str | None
    is_ghost: bool
    graduated_to: str | None
    rewritten_at: datetime | None
    still_matches: bool
    match_rate: float | None
    n_sessions: int
    n_recent: int
    n_flipped: int
    trigger_acc: float | None
    keyword_to_drop: str | None
    sole_share: float | None
    confounds: list[str]
    observational_delta: float | None
    version_delta: float | None
    version_q_value: float | None
    n_kept: int
    n_withheld: int
    n_delivered_anyway: int
    standing: str | None
    delta: float | None
    mean_with: float | None
    ci_low: float | None
    ci_high: float | None
    seq_low: float | None
    seq_high: float | None
    shrunk_delta: float | None
    weeks_to_answer: float | None
    skip_reason: str | None
    recent_effect: float | None
    worst_delta: float | None
    worst_low: float | None
    worst_high: float | None
    missing_kept: float | None
    missing_withheld: float | None
    is_missing_unevenly: bool
    is_coin_broken: bool
    is_prediction_uneven: bool
    is_inverted: bool
    is_healthy: bool
    has_holdout: bool
    has_grades: bool
    costs: list[Row] | None
    """The other metrics that it makes too much worse, the largest first."""
    gains: list[Row] | None
    """The other metrics that it improves."""
    uncapped_saving: Row | None
    """An amount that it raises when capped, but lowers with extreme values counted in full."""
    leaning: Row | None
    """If it helps: another score that looks worse with it, although that may be chance."""
    moves_inverted: bool
    """It changes a grade that looks inverted."""
    may_help_elsewhere: bool
    """Its worth may lie in another metric, in a segment, or in covering for its twins."""
    differs_by: str | None
    """A dimension whose segments differ."""
    parts: list[Row] | None
    """Its strong effects within segments, the largest first."""
    together: Row | None
    """Its row of `holdout_by_twins`, unless its twins' own effects account for that."""
    all_texts: Row | None
    """Its effect over all its texts, if that is a strong harm."""
    n_known_harmful: int | None
    """The sessions of those texts that were each shown to do harm."""
    n_undated: int | None
    """The sessions that count for no text, if a clone cannot show when this one came into use."""
    gate_observational: bool
    gate_recent: bool
    gate_causal: bool


def own_evidence(
    lessons: pl.DataFrame, diagnostics: pl.DataFrame, by_version: pl.DataFrame, health: pl.DataFrame, settings: Settings
) -> pl.DataFrame:
    """A row per week and lesson, with the estimate of that week's text on the metric that it is judged on.

    That is its target, if the target is a score and has data, and else the reward.
    """
    available = health.filter(_is_score(health, settings)).select("week", "metric", target_grade="metric")
    facts = health.select(
        "week",
        "metric",
        "is_healthy",
        "is_inverted",
        has_holdout=pl.col("n_pairs") > 0,
        has_grades=(pl.min_horizontal("missing_kept", "missing_withheld") < 1).fill_null(True),
    )
    return (
        diagnostics.rename({"judged_version": "version"})
        .join(lessons.select(_OF_LESSONS), on="lesson")
        .join(available, on=("week", "target_grade"), how="left")
        .with_columns(pl.col("metric").fill_null(REWARD))
        .join(facts, on=("week", "metric"))
        .join(by_version, on=(*_KEY, "version"), how="left")
        .with_columns(
            pl.col("n_kept", "n_withheld", "n_delivered_anyway").fill_null(0),
            pl.col(OWN_FAULTS).fill_null(False),
            direction=direction(health["metric"], settings),
        )
        .sort("week", "lesson")
    )


def as_it_was(own: pl.DataFrame, history: History, edits: pl.DataFrame, last_finished: date) -> pl.DataFrame:
    """Undo each lesson's archival or promotion in the weeks before it, so that those keep the verdicts they had."""
    edits = edits.filter(pl.col("kind").is_in(["archival", "promotion"]))
    if edits.is_empty() or not history.weeks:
        return own
    is_listing = pl.col("after").eq_missing("validated_core")
    dates = (
        edits.with_columns(week=pl.Series(history.weeks).gather(first_week_shown(history, edits["at"], last_finished)))
        .group_by("lesson")
        .agg(listed=pl.col("week").filter(is_listing).max(), left=pl.col("week").filter(~is_listing).max())
    )
    was_in_use, was_unlisted = ((pl.col("week") < pl.col(name)).fill_null(False) for name in ("left", "listed"))
    return own.join(dates, on="lesson", how="left", maintain_order="left").with_columns(
        status=pl.when(was_in_use).then(pl.lit("active")).otherwise("status"),
        is_ghost=pl.col("is_ghost") & ~was_in_use,
        graduated_to=pl.when(~was_in_use).then("graduated_to"),
        policy=pl.when(~(was_unlisted & pl.col("policy").eq_missing("validated_core"))).then("policy"),
    )


class Effects(NamedTuple):
    """The tables of effects."""

    causal: pl.DataFrame
    by_version: pl.DataFrame
    by_segment: pl.DataFrame
    by_twins: pl.DataFrame


def gather_cases(
    own: pl.DataFrame,
    keywords: pl.DataFrame,
    observational: pl.DataFrame,
    effects: Effects,
    health: pl.DataFrame,
    settings: Settings,
) -> pl.DataFrame:
    """`own_evidence` with the other columns of `Case`."""
    limits, sign = settings.verdicts, pl.col("direction")
    blamed = keywords.select("week", "lesson", "sole_share", keyword_to_drop="keyword")
    associations = observational.select(*_KEY, "recent_delta", "^version_.*$", observational_delta="delta")
    hurts = _IS_STRONG & (direction(health["metric"], settings) * pl.col("delta") <= -limits.negligible_delta)
    n_sessions = pl.col("n_kept") + pl.col("n_withheld")
    all_texts = effects.causal.filter(hurts).select(*_KEY, all_texts=pl.struct("delta", "mean_with", n=n_sessions))
    harmful_texts = effects.by_version.filter(hurts).group_by(_KEY).agg(n_known_harmful=n_sessions.sum())
    undated = effects.by_version.filter(n_sessions > 0, version=UNKNOWN).select(*_KEY, n_undated=n_sessions)
    looks_bad = (sign * pl.col("version_delta") < limits.archive_delta) & (pl.col("version_p_value") < limits.archive_p)
    may_be_covered = pl.col("together").struct.field("is_open")
    return (
        own.join(blamed, on=("week", "lesson", "keyword_to_drop"), how="left")
        .join(associations, on=_KEY, how="left")
        .join(all_texts, on=_KEY, how="left")
        .join(harmful_texts, on=_KEY, how="left")
        .join(undated, on=_KEY, how="left")
        .join(_other_metrics(effects.by_version, own, health, settings), on=_TEXT, how="left")
        .join(_parts(effects.by_segment), on=(*_KEY, "version"), how="left")
        .join(_together(effects.by_twins, own, settings), on=(*_KEY, "version"), how="left")
        .with_columns(
            pl.col("moves_inverted").fill_null(False),
            may_help_elsewhere=pl.any_horizontal(
                "may_help_others", "moves_inverted", pl.col("differs_by").is_not_null(), may_be_covered
            ).fill_null(False),
            gate_observational=looks_bad.fill_null(False),
            gate_recent=(sign * pl.col("recent_delta") < 0).fill_null(False),
            gate_causal=hurts,
            n_undated=pl.when(pl.col("certain_from").is_not_null()).then("n_undated"),
        )
        .sort("week", "lesson")
    )


def _is_score(health: pl.DataFrame, settings: Settings) -> pl.Expr:
    scores = [name for name in health["metric"].unique() if settings.metric(name).kind == "score"]
    return pl.col("metric").is_in(scores)


def _other_metrics(
    by_version: pl.DataFrame, own: pl.DataFrame, health: pl.DataFrame, settings: Settings
) -> pl.DataFrame:
    """What each text does to the metrics on which it is not judged. The cap can hide a change in extreme sessions."""

    def is_too_much(delta: str, share: str) -> pl.Expr:
        is_large = (pl.col(share).abs() > settings.amounts.max_worsening).fill_null(True)
        return (pl.col("direction") * pl.col(delta) < 0) & is_large

    is_trusted = pl.col("standing") != "untrusted"
    more_extremes = pl.col("over_cap_kept") - pl.col("over_cap_withheld")
    moves_extremes = pl.col("is_over_cap_unevenly") & is_trusted & (pl.col("standing") != "faded")
    runs_away = moves_extremes & (more_extremes * pl.col("uncapped_delta") > 0)
    # Leaning only delays a promotion, so it takes little: a loss of one error, or a smaller one on a score so noisy
    # that it may be losing as much as the lesson gains.
    loss, largest_loss = -_GAIN, -pl.min_horizontal(pl.col("direction") * pl.col(end) for end in ("ci_low", "ci_high"))
    leans = (loss > pl.max_horizontal("se", settings.verdicts.negligible_delta)) | (
        (loss > 0) & (largest_loss > pl.col("own_gain"))
    )
    own_gains = own.filter(_IS_STRONG, _GAIN > 0).select("week", "lesson", own_gain=_GAIN)
    tests = {
        "is_cost": _IS_STRONG & is_too_much("delta", "relative_delta"),
        "is_runaway": runs_away & is_too_much("uncapped_delta", "uncapped_relative_delta"),
        "is_gain": _IS_STRONG & (_GAIN > 0),
        "is_leaning": pl.col("is_score") & is_trusted & pl.col("own_gain").is_not_null() & leans,
        "moves_inverted": pl.col("is_inverted") & pl.col("is_decisive"),
        "may_help": (pl.col("is_decisive") & ((_GAIN > 0) | (pl.col("standing") == "capped")))
        | (moves_extremes & (pl.col("direction") * more_extremes > 0)),
    }
    effect = pl.struct(
        *("metric", "is_score", "delta", "relative_delta", "is_cost"),
        *("uncapped_delta", "uncapped_relative_delta", "over_cap_kept", "over_cap_withheld"),
    )
    return (
        by_version.join(own.select(_KEY), on=_KEY, how="anti")
        .join(own_gains, on=("week", "lesson"), how="left")
        .join(health.select("week", "metric", "is_inverted"), on=("week", "metric"))
        .with_columns(direction=direction(health["metric"], settings), is_score=_is_score(health, settings))
        .with_columns(test.fill_null(False).alias(name) for name, test in tests.items())
        .filter(pl.any_horizontal(*tests))
        .sort(-pl.coalesce("relative_delta", "delta").abs(), "metric")
        .group_by(_TEXT)
        .agg(
            pl.col("moves_inverted").any(),
            costs=effect.filter(pl.col("is_cost") | pl.col("is_runaway")),
            gains=effect.filter("is_gain"),
            uncapped_saving=effect.filter(pl.col("standing") == "capped", _GAIN < 0).first(),
            leaning=effect.filter("is_leaning").first(),
            may_help_others=pl.col("may_help").any(),
        )
    )


def _parts(by_segment: pl.DataFrame) -> pl.DataFrame:
    """A segment counts only while the lesson still matches there."""
    return (
        by_segment.filter("differs")
        .with_columns(counts=_IS_STRONG & (pl.col("n_recent") > 0))
        .sort(-pl.col("delta").abs(), "dimension", "segment")
        .group_by(*_KEY, "version")
        .agg(differs_by=pl.col("dimension").first(), parts=pl.struct("dimension", "segment", "delta").filter("counts"))
    )


def _together(by_twins: pl.DataFrame, own: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    """A lesson that merely travels with one that has an effect is judged like any other."""
    theirs = (
        by_twins.select(*_KEY, twin="twins")
        .explode("twin")
        .join(own.select("week", "metric", "delta", twin="lesson"), on=("week", "metric", "twin"))
        .group_by(_KEY)
        .agg(theirs=pl.col("delta").sum())
    )
    is_accounted_for = _IS_STRONG & (pl.col("theirs") / pl.col("delta") >= _ACCOUNTED_FOR).fill_null(False)
    is_open = (pl.max_horizontal(-pl.col("seq_low"), "seq_high") > settings.holdout.target_delta).fill_null(True)
    together = pl.struct("twins", "delta", "standing", is_open=is_open)
    return (
        by_twins.join(theirs, on=_KEY, how="left").remove(is_accounted_for).select(*_KEY, "version", together=together)
    )
