"""The types of the tables' rows in the results document.

A row in the document has every column of its table. Its type names those that a view reads, so a new column needs a
line here only when a view is to show it. `test_document.py` holds each type against its table's declaration.
"""

from datetime import date
from typing import TypedDict

When = date | str
"""A date or a time. It is ISO text in a document that was read back."""


class Interval(TypedDict):
    """The 95% interval for a single look."""

    ci_low: float | None
    ci_high: float | None


class Estimate(Interval):
    """What every table of effects has."""

    delta: float | None
    seq_low: float | None
    seq_high: float | None
    standing: str | None


class Arms(Estimate):
    """An estimate from the sessions in which a lesson was kept and withheld."""

    n_kept: int
    n_withheld: int


class Causal(Arms):
    """Of `holdout_causal` or `holdout_by_version`."""

    n_delivered_anyway: int
    is_decisive: bool
    p_value: float | None
    q_value: float | None
    e_value: float | None
    shrunk_delta: float | None
    shrunk_sd: float | None
    detectable_delta: float | None
    weeks_to_answer: float | None
    mean_with: float | None
    is_coin_broken: bool | None
    relative_delta: float | None
    over_cap_kept: float | None
    over_cap_withheld: float | None
    uncapped_delta: float | None
    uncapped_relative_delta: float | None
    is_over_cap_unevenly: bool | None
    skip_reason: str | None


class EarlierEffect(Arms):
    """Of `holdout_by_version`, for a text that has been replaced."""

    metric: str
    version: str


class SegmentEffect(Arms):
    """Of `holdout_by_segment`."""

    metric: str
    dimension: str
    segment: str
    differs: bool


class TwinsEffect(Arms):
    """Of `holdout_by_twins`."""

    metric: str
    twins: list[str]


class Association(TypedDict):
    """Of `observational_loo`."""

    n_with: int
    n_without: int
    delta: float | None
    p_value: float | None
    controlled_delta: float | None
    recent_delta: float | None
    version_delta: float | None
    skip_reason: str | None


class Bias(TypedDict):
    """Of `selection_bias`."""

    observational_delta: float | None
    causal_delta: float | None
    selection_bias_gap: float | None
    gap_confirmed: bool
    sign_flip_decisive: bool


class Identity(TypedDict):
    """Of `lessons`."""

    lesson: str
    title: str | None
    file: str | None
    policy: str | None
    keywords: list[str]
    confound_note: str | None
    problem: str | None
    tokens: int | None
    body: str | None


class Verdict(TypedDict):
    """Of `lesson_verdicts`."""

    verdict: str
    reason: str
    next_step: str
    action: str | None
    does_harm: bool
    metric: str
    gate_observational: bool
    gate_recent: bool
    gate_causal: bool
    is_lead: bool
    finding: str | None
    dismissed: str | None
    is_to_do: bool
    prune_status: str | None


class Diagnostics(TypedDict):
    """Of `lesson_diagnostics`."""

    n_sessions: int
    n_recent: int
    n_flipped: int
    match_rate: float
    tokens_per_session: float | None
    judged_version: str | None
    rewritten_at: When | None
    trigger_acc: float | None
    keyword_to_drop: str | None
    confounds: list[str]


class Version(TypedDict):
    """Of `lesson_versions`."""

    version: str
    since: When | None
    body: str | None


class Keyword(TypedDict):
    """Of `keyword_diagnostics`."""

    keyword: str
    fires: int
    sole_share: float | None
    trigger_acc: float | None


class Change(TypedDict):
    """Of `lesson_changes`."""

    lesson: str
    at: When
    kind: str
    metric: str
    outcome: str
    gain_per_session: float | None
    tokens_saved: float | None
    risk_per_session: float | None
    summary: str
    action: str | None
    next_step: str | None
    is_to_do: bool


class Group(Estimate):
    """Of `lesson_groups`."""

    metric: str
    group: str
    n_lessons: int


class AllOff(Estimate):
    """Of `all_off_effect`."""

    metric: str
    n_on: int
    n_off: int
    mean_on: float | None
    relative_delta: float | None
    uncapped_delta: float | None
    weeks_to_answer: float | None
    start: When
    window_start: When | None
    window_n_on: int | None
    window_n_off: int | None


class Candidate(TypedDict):
    """Of `prune_candidates`."""

    lesson: str
    reason: str
    detail: str
    tokens_per_session: float | None
    metric: str
    risk_per_session: float | None


class Kpi(Interval):
    """Of `weekly_kpi`."""

    week: When
    metric: str
    lesson_delta: float | None
    se: float | None
    basis: str
    n_sessions: int
    is_complete: bool


class SegmentKpi(Interval):
    """Of `kpi_by_segment`, pooled over the trend's window."""

    metric: str
    dimension: str
    segment: str
    lesson_delta: float | None
    n_sessions: int


class Context(TypedDict):
    """Of `weekly_context`."""

    week: When
    judge_changed: bool
    rates_changed: bool
    exempt_changed: bool
    starved_categories: list[str]


class Plateau(TypedDict):
    """Of `plateau`."""

    metric: str
    state: str
    basis: str | None
    level: float | None
    level_ci_low: float | None
    level_ci_high: float | None
    level_seq_low: float | None
    level_seq_high: float | None
    level_weeks: int | None
    level_is_decisive: bool | None
    departed_lessons: list[str] | None
    spans_change: bool | None


class Check(TypedDict):
    """Of `check_results`."""

    name: str
    passed: bool
    detail: str
    holds_back: list[str]
    is_note: bool
    title: str
    gravity: str


class Note(TypedDict):
    """Of `notes`."""

    note: str
    setting: str | None


class FunnelStep(TypedDict):
    """Of `funnel`."""

    step: str
    parent: str | None
    count: int
    description: str
