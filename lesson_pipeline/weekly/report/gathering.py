"""Building the results document from the tables of the report week. Its keys are their column names."""

from collections import Counter, defaultdict
from collections.abc import Callable
from datetime import date
from typing import Any, cast

import polars as pl

from lesson_pipeline.page.json_text import SCHEMA_VERSION, without_homes
from lesson_pipeline.settings.declarations import Settings
from lesson_pipeline.weekly.analysis.advice.all_off_advice import recommend_all_off
from lesson_pipeline.weekly.analysis.advice.diagnostics import CONFOUNDS
from lesson_pipeline.weekly.analysis.advice.holdout_rates import plan_entries
from lesson_pipeline.weekly.analysis.advice.verdicts import VERDICTS
from lesson_pipeline.weekly.analysis.trend.kpi import pool_segments
from lesson_pipeline.weekly.report.document import About, Claim, Lesson, Results, SinceSnapshot, Tokens
from lesson_pipeline.weekly.report.lookups import UNREADABLE, shown_metric
from lesson_pipeline.weekly.report.overview import headline
from lesson_pipeline.weekly.report.trust import judge_trust
from lesson_pipeline.weekly.tables import advice, estimates, linked, stored
from lesson_pipeline.weekly.tables.declaration import Table

Read = Callable[[Table], pl.DataFrame]
_PLAIN_LEVEL = 0.05
_OF_EARLIER_VERSIONS = (
    "lesson",
    "metric",
    "version",
    "n_kept",
    "n_withheld",
    "delta",
    "ci_low",
    "ci_high",
    "seq_low",
    "seq_high",
    "is_decisive",
    "standing",
)
_ESTIMATES = {
    "observational": estimates.OBSERVATIONAL_LOO,
    "causal": estimates.HOLDOUT_CAUSAL,
    "selection_bias": estimates.SELECTION_BIAS,
}
_OF_WEEKS = ("week", "version", "n_sessions", "delta", "seq_low", "seq_high", "standing")
_DIGITS = 7
"""Enough that rounding again for display does not move a digit that is shown."""


def gather_results(read: Read, week: date | None, run: About, settings: Settings) -> Results:
    """The document for `week`, which is None if there are no sessions. It is meant to be passed on."""

    def this_week(table: Table) -> pl.DataFrame:
        return read(table).filter(pl.col("week") == pl.lit(week, pl.Date)).drop("week")

    kpi = read(estimates.WEEKLY_KPI)
    open_weeks = kpi.remove("is_complete")["week"]
    is_listed = (pl.col("week") <= pl.lit(week, pl.Date)) | pl.col("week").is_in(open_weeks.implode())
    lessons = _lessons(this_week, read(linked.LESSONS))
    counts = Counter(lesson["verdict"] for lesson in lessons)
    plateau = this_week(estimates.PLATEAU)
    segments = read(estimates.KPI_BY_SEGMENT).filter(pl.col("week") <= pl.lit(week, pl.Date))
    sessions = read(linked.SESSIONS).filter(pl.col("week") <= pl.lit(week, pl.Date))
    main_metric, typical = _main_metric(sessions, read(linked.GRADES))
    edits = this_week(advice.LESSON_CHANGES).sort("at", descending=True, maintain_order=True)
    to_dos = [*edits.filter("is_to_do")["lesson"], *(lesson["lesson"] for lesson in lessons if lesson["is_to_do"])]
    gathered = {
        "schema_version": SCHEMA_VERSION,
        "run": run,
        "week": week,
        "is_complete": week is not None and week not in open_weeks,
        "metrics": plateau["metric"].to_list(),
        "main_metric": main_metric,
        "typical": typical,
        "trial": None,
        "metric_details": {
            row["metric"]: settings.metric(row["metric"])._asdict() | {flag: row[flag] for flag in UNREADABLE}
            for row in this_week(estimates.EXPERIMENT_HEALTH).iter_rows(named=True)
        },
        "checks": read(linked.CHECK_RESULTS).to_dicts(),
        "is_healthy": this_week(estimates.EXPERIMENT_HEALTH)["is_healthy"].all(),
        "notes": read(linked.NOTES)["note"].to_list(),
        "settings_to_add": read(linked.NOTES).drop_nulls("setting").to_dicts(),
        "verdict_counts": {verdict: counts[verdict] for verdict in VERDICTS if counts[verdict]},
        "actions": list(dict.fromkeys(to_dos)),
        "changes": _changes(read, week, lessons),
        "lesson_changes": edits.to_dicts(),
        "lesson_groups": this_week(advice.LESSON_GROUPS).to_dicts(),
        "prune_candidates": this_week(advice.PRUNE_CANDIDATES).to_dicts(),
        "all_off_effect": this_week(estimates.ALL_OFF_EFFECT).to_dicts(),
        "all_off_advice": recommend_all_off(sessions, read(estimates.HOLDOUT_CAUSAL), week, settings),
        "tokens": _tokens(lessons),
        "plan": plan_entries(read(advice.HOLDOUT_PLAN), settings),
        "weekly_kpi": kpi.filter(is_listed).to_dicts(),
        "plateau": plateau.to_dicts(),
        "weekly_context": read(estimates.WEEKLY_CONTEXT).filter(is_listed).to_dicts(),
        "segments": pool_segments(segments, settings.plateau.window_weeks).to_dicts(),
        "plain_method": _plain_method(this_week),
        "funnel": read(linked.FUNNEL).to_dicts(),
        "lessons": lessons,
        "settings": _shareable(settings),
    }
    results = cast(Results, gathered)
    _add_details(results, read, week, settings)
    results = cast(Results, without_homes(results, skip=("estimates", "by_week")))
    results["trust"] = judge_trust(results)
    results["headline"] = headline(results)
    return results


def _shareable(settings: Settings) -> dict[str, Any]:
    """A command may hold a key, so the document only tells whether there is one."""
    dumped = settings.model_dump(mode="json")
    dumped["hook"]["grader"] = "(hidden)" if settings.hook.grader else ""
    return dumped


def _main_metric(sessions: pl.DataFrame, grades: pl.DataFrame) -> tuple[str, float | None]:
    """The reward, or while no session has one, the metric that most sessions have; and its mean."""
    if sessions["reward"].count():
        return linked.REWARD, sessions.select(pl.mean("reward")).item()
    grades = grades.filter(pl.col("session_key").cast(pl.String).is_in(sessions["session_key"].implode()))
    name = str(min(grades["metric"].cast(pl.String).mode(), default=linked.REWARD))
    return name, grades.filter(metric=name).select(pl.mean("value")).item()


def _add_details(results: Results, read: Read, week: date | None, settings: Settings) -> None:
    """Give each lesson its past, and take its text away if the settings say so."""
    lessons = results["lessons"]
    by_version = read(estimates.HOLDOUT_BY_VERSION).filter(pl.col("week") <= pl.lit(week, pl.Date))
    shown = pl.DataFrame(
        [(lesson["lesson"], shown_metric(lesson, results)) for lesson in lessons],
        schema={"lesson": pl.String, "metric": pl.String},
        orient="row",
    ).cast({name: by_version.schema[name] for name in ("lesson", "metric")})
    by_week = _effects_by_week(by_version, read(estimates.LESSON_DIAGNOSTICS), shown)
    latest: dict[str, Any] = _recent_sessions(
        read(linked.ASSIGNMENTS), read(linked.SESSIONS), week, settings.report.recent_sessions
    ).rows_by_key("lesson", named=True)
    texts = read(linked.LESSON_VERSIONS).with_columns(pl.when(settings.report.lesson_text).then("body"))
    versions: dict[str, Any] = texts.rows_by_key("lesson", named=True)
    for lesson in lessons:
        name = lesson["lesson"]
        lesson |= {
            "body": lesson["body"] if settings.report.lesson_text else None,
            "versions": versions.get(name, []),
            "by_week": by_week.get(name),
            "recent_sessions": latest.get(name, []),
        }


def _lessons(this_week: Read, lessons: pl.DataFrame) -> list[Any]:
    """The to-dos first, the most urgent verdicts first, and within each the largest shrunk effects."""
    by_metric: dict[str, dict[str, dict[str, Any]]] = defaultdict(lambda: defaultdict(dict))
    for name, table in _ESTIMATES.items():
        for row in this_week(table).to_dicts():
            by_metric[row.pop("lesson")][row.pop("metric")][name] = row
    diagnostics, versions = this_week(estimates.LESSON_DIAGNOSTICS), this_week(estimates.HOLDOUT_BY_VERSION)
    judged = diagnostics.select("lesson", version="judged_version")
    current = versions.join(judged, on=("lesson", "version"), how="semi")
    for metrics in by_metric.values():
        for rows_of_metric in metrics.values():
            rows_of_metric["current_version"] = None
    for row in current.to_dicts():
        by_metric[row.pop("lesson")][row.pop("metric")]["current_version"] = row
    lists = {
        "keyword_fires": this_week(estimates.KEYWORD_DIAGNOSTICS).sort("fires", descending=True, maintain_order=True),
        "earlier_versions": versions.join(judged, on=("lesson", "version"), how="anti").select(_OF_EARLIER_VERSIONS),
        "segments": this_week(estimates.HOLDOUT_BY_SEGMENT).join(judged, on=("lesson", "version"), how="semi"),
        "twins": this_week(estimates.HOLDOUT_BY_TWINS).join(judged, on=("lesson", "version"), how="semi"),
    }
    by_lesson = {name: rows.rows_by_key("lesson", named=True) for name, rows in lists.items()}
    rows = (
        this_week(estimates.LESSON_VERDICTS)
        .join(lessons.drop("spellings"), on="lesson")
        .join(diagnostics, on="lesson")
        .join(current.select("lesson", "metric", "shrunk_delta"), on=("lesson", "metric"), how="left")
        .sort(
            ~pl.col("is_to_do"),
            pl.col("verdict").cast(pl.Enum(VERDICTS)),
            -pl.col("shrunk_delta").abs(),
            "lesson",
            nulls_last=True,
        )
        .drop("shrunk_delta")
    )
    return [
        row
        | {
            "confound_reasons": [CONFOUNDS[flag] for flag in row["confounds"]],
            **{name: listed.get(row["lesson"], []) for name, listed in by_lesson.items()},
            "estimates": dict(by_metric[row["lesson"]]),
        }
        for row in rows.to_dicts()
    ]


def _tokens(lessons: list[Lesson]) -> Tokens:
    """What lessons add to the average recent session. Those of unknown size are counted apart, never as 0."""
    sizes = [lesson["tokens_per_session"] for lesson in lessons if lesson["n_recent"]]
    known = [size for size in sizes if size is not None]
    return {"per_session": sum(known) if known else None, "n_unsized": len(sizes) - len(known)}


def _changes(read: Read, week: date | None, lessons: list[Lesson]) -> SinceSnapshot | None:
    """Against the latest issue of the last snapshot before `week`."""
    earlier = read(stored.WEEKLY_SNAPSHOT).filter(pl.col("week") < pl.lit(week, pl.Date), metric=linked.REWARD)
    if earlier.is_empty():
        return None
    last = earlier.sort("week", "issue").row(-1, named=True)
    issued = read(stored.SNAPSHOT_VERDICTS).filter(week=last["week"], issue=last["issue"])
    before = dict(issued.select("lesson", "verdict").iter_rows())
    return {
        "since": last["week"],
        "lesson_delta_before": last["lesson_delta"],
        "state_before": last["state"],
        "verdicts": [
            {"lesson": lesson["lesson"], "before": before.get(lesson["lesson"]), "after": lesson["verdict"]}
            for lesson in lessons
            if before.get(lesson["lesson"], "wait") != lesson["verdict"]
        ],
    }


def _plain_method(this_week: Read) -> list[Claim]:
    """What testing each lesson's reward at p < 0.05 would claim, and how much of that survives."""
    observational, causal, bias = (this_week(table).filter(metric=linked.REWARD) for table in _ESTIMATES.values())
    rows = bias.join(
        observational.select("lesson", "controlled_delta", "controlled_p_value", plain_p="p_value"), on="lesson"
    )
    rows = rows.join(
        causal.select("lesson", "plain_p_value", is_shown=pl.col("standing").eq_missing("strong")), on="lesson"
    )

    def agrees(delta: str) -> pl.Expr:
        return pl.col("is_shown") & (pl.col(delta) * pl.col("causal_delta") > 0)

    claims = {
        "observational": (pl.col("plain_p") < _PLAIN_LEVEL, agrees("observational_delta")),
        "controlled": (pl.col("controlled_p_value") < _PLAIN_LEVEL, agrees("controlled_delta")),
        "holdout": (pl.col("plain_p_value") < _PLAIN_LEVEL, pl.col("is_shown")),
        "high_gap": (pl.col("high_gap"), pl.col("gap_confirmed")),
        "sign_flip": (pl.col("sign_flip"), pl.col("sign_flip_decisive")),
    }
    return [
        {"claim": claim, "count": rows.filter(made).height, "survive": rows.filter(made, survives).height}
        for claim, (made, survives) in claims.items()
    ]


def _effects_by_week(by_version: pl.DataFrame, diagnostics: pl.DataFrame, shown: pl.DataFrame) -> dict[str, Any]:
    """Each week's estimate for that week's text, as a list for each column. `shown` has each lesson's `metric`."""
    judged = diagnostics.select("week", "lesson", version="judged_version")
    weeks = (
        by_version.select("lesson", "metric", "n_kept", "n_withheld", *set(_OF_WEEKS) - {"n_sessions"})
        .drop_nulls(["delta", "seq_low", "seq_high"])
        .join(shown, on=("lesson", "metric"), how="semi")
        .join(judged, on=("week", "lesson", "version"), how="semi")
        .sort("week")
        .with_columns(
            pl.col("week").cast(pl.String),
            pl.col("delta", "seq_low", "seq_high").round_sig_figs(_DIGITS),
            n_sessions=pl.col("n_kept") + pl.col("n_withheld"),
        )
        .group_by("lesson", "metric")
        .agg(*_OF_WEEKS)
    )
    return {row.pop("lesson"): row for row in weeks.to_dicts()}


def _recent_sessions(assignments: pl.DataFrame, sessions: pl.DataFrame, week: date | None, most: int) -> pl.DataFrame:
    """Each lesson's latest sessions in each arm up to `week`, the newest first. `sessions` is in time order."""
    numbered = sessions.with_row_index("position")
    keys = numbered.select(pl.col("session_key").cast(assignments.schema["session_key"]), "position")
    return (
        assignments.lazy()
        .filter(pl.col("week") <= pl.lit(week, pl.Date), pl.col("left_out").is_null())
        .join(keys.lazy(), on="session_key")
        .group_by("lesson", "arm")
        .agg(pl.col("position", "delivered").top_k_by("position", most))
        .explode("position", "delivered")
        .join(numbered.lazy().select("position", "session_id", "ended_at", "reward", "transcript"), on="position")
        .sort(pl.col("arm").cast(pl.String), -pl.col("position").cast(pl.Int64))
        .drop("position")
        .collect()
    )
