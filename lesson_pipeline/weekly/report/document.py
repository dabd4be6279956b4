"""The type of the results document. It imports no table, so that `explain` need not load polars."""

from typing import Any, TypedDict

from lesson_pipeline.weekly.report import rows
from lesson_pipeline.weekly.report.rows import When


class About(TypedDict):
    """The run that published the results."""

    run_id: str
    started_at: str
    version: str
    source: str
    out: str
    simulated: bool
    ingested: dict[str, int] | None
    coin_logs: list[str]
    """Where the coins are logged: a file, or a folder of several."""


class Estimates(TypedDict):
    """A lesson's rows on one metric."""

    observational: rows.Association
    causal: rows.Causal
    selection_bias: rows.Bias
    current_version: rows.Causal | None


class ByWeek(TypedDict):
    """A lesson's estimate as of each week, as a list for each column."""

    week: list[str]
    version: list[str]
    n_sessions: list[int]
    delta: list[float]
    seq_low: list[float]
    seq_high: list[float]
    standing: list[str]


class RecentSession(TypedDict):
    """A session in which a lesson met the coin."""

    arm: str
    delivered: bool
    session_id: str
    ended_at: When
    reward: float | None
    transcript: str | None


class Lesson(rows.Identity, rows.Verdict, rows.Diagnostics):
    """Everything about one lesson."""

    estimates: dict[str, Estimates]
    versions: list[rows.Version]
    earlier_versions: list[rows.EarlierEffect]
    segments: list[rows.SegmentEffect]
    twins: list[rows.TwinsEffect]
    by_week: ByWeek | None
    recent_sessions: list[RecentSession]
    keyword_fires: list[rows.Keyword]
    confound_reasons: list[str]


class NewVerdict(TypedDict):
    """A verdict that differs from that of the last snapshot."""

    lesson: str
    before: str | None
    after: str


class SinceSnapshot(TypedDict):
    """What has changed since the last snapshot."""

    since: When
    lesson_delta_before: float | None
    state_before: str | None
    verdicts: list[NewVerdict]


class Tokens(TypedDict):
    """What lessons add to the average recent session."""

    per_session: float | None
    n_unsized: int


class Plan(TypedDict):
    """As in `holdout-plan.json`."""

    rates: dict[str, float]
    versions: dict[str, str]
    undecided_rate: float


class Claim(TypedDict):
    """How many lessons a simpler test would call significant, and how many of those hold up."""

    claim: str
    count: int
    survive: int


class AllOffAdvice(TypedDict):
    """A value for `hook.all_off_rate`, and how much sooner it would bring an answer."""

    rate: float
    n_lessons: int
    weeks_to_answer: int
    weeks_one_by_one: int


class Trust(TypedDict):
    """Whether to rely on the results, and why."""

    level: str
    reason: str


class Results(TypedDict):
    """`results.json`."""

    schema_version: int
    run: About
    week: When | None
    is_complete: bool
    metrics: list[str]
    main_metric: str
    typical: float | None
    """The mean of the main metric."""
    trial: None
    """Only the results of a trial have a value here."""
    metric_details: dict[str, dict[str, Any]]
    """By name: the fields of `Metric`, and the flags of `lookups.UNREADABLE`."""
    checks: list[rows.Check]
    is_healthy: bool
    notes: list[str]
    settings_to_add: list[rows.Note]
    verdict_counts: dict[str, int]
    actions: list[str]
    changes: SinceSnapshot | None
    lesson_changes: list[rows.Change]
    lesson_groups: list[rows.Group]
    prune_candidates: list[rows.Candidate]
    all_off_effect: list[rows.AllOff]
    all_off_advice: AllOffAdvice | None
    tokens: Tokens
    plan: Plan
    weekly_kpi: list[rows.Kpi]
    plateau: list[rows.Plateau]
    weekly_context: list[rows.Context]
    segments: list[rows.SegmentKpi]
    plain_method: list[Claim]
    funnel: list[rows.FunnelStep]
    lessons: list[Lesson]
    settings: dict[str, Any]
    """As `Settings` dumps them, but for `hook.grader`."""
    headline: str
    trust: Trust


class Explained(Results):
    """`explain --json`: the results narrowed to one lesson, with its verdict and estimates in each week."""

    history: list[dict[str, Any]]
