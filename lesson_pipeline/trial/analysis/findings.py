"""The measured parts of a result. Scores are on 0 to 1, amounts keep their unit, and what is unknown is None.

"With" and "kept" mean with the lesson. For an edit or a cut they mean after it, and "without" means before.
"""

from typing import Literal

from msgspec import Struct

from lesson_pipeline.trial.subject import RuleCheck

Standing = Literal["strong", "graded_only", "capped", "early_sign", "unsure", "untrusted"]
SkipReason = Literal["no_holdout", "too_few_kept", "too_few_withheld", "no_variation"]


class TaskEffect(Struct, frozen=True):
    """A row of `holdout_by_task`."""

    task: str
    n_kept: int
    n_withheld: int
    mean_with: float | None
    mean_without: float | None
    delta: float | None
    e_value: float
    is_decisive: bool
    standing: Standing | None


class Effect(Struct, frozen=True, kw_only=True):
    """One coin on one metric. A field that `holdout_causal` has too means the same as there."""

    metric: str
    n_kept: int = 0
    n_withheld: int = 0
    n_tasks: int = 0
    mean_with: float | None = None
    mean_without: float | None = None
    """Both levels are given even where there is no estimate. Where there is one, it is their difference."""
    delta: float | None = None
    itt_delta: float | None = None
    se: float | None = None
    ci_low: float | None = None
    ci_high: float | None = None
    seq_low: float | None = None
    seq_high: float | None = None
    p_value: float | None = None
    q_value: float | None = None
    e_value: float | None = None
    is_decisive: bool = False
    standing: Standing | None = None
    """Of the average over the tasks. A lesson that decides a few tasks can be `unsure` here and still `helps`."""
    helps: bool = False
    """It is shown to make this metric better, on average or on some task."""
    harms: bool = False
    """The same for worse. Both can hold."""
    helps_on: tuple[str, ...] = ()
    harms_on: tuple[str, ...] = ()
    """The tasks on which that is shown, the largest effect first. It can be shown before any task can be named."""
    likely_helps_on: tuple[str, ...] = ()
    likely_harms_on: tuple[str, ...] = ()
    """Where `helps` or `harms` names no task: those that most of the evidence comes from. They are not proved."""
    shrunk_delta: float | None = None
    shrunk_sd: float | None = None
    detectable_delta: float | None = None
    runs_to_answer: float | None = None
    balance_p_value: float | None = None
    is_coin_broken: bool = False
    missing_kept: float | None = None
    missing_withheld: float | None = None
    missing_p_value: float | None = None
    is_missing_unevenly: bool = False
    worst_delta: float | None = None
    worst_low: float | None = None
    worst_high: float | None = None
    relative_delta: float | None = None
    relative_low: float | None = None
    relative_high: float | None = None
    over_cap_kept: float | None = None
    over_cap_withheld: float | None = None
    uncapped_delta: float | None = None
    uncapped_relative_delta: float | None = None
    is_over_cap_unevenly: bool = False
    skip_reason: SkipReason | None = None
    by_task: tuple[TaskEffect, ...] = ()
    """The tasks that it was tried on, in the order of `Result.tasks`."""


class Behaviour(Struct, frozen=True, kw_only=True):
    """Something that the agent does more or less often with a lesson."""

    name: str
    """To follow "the agent": runs `uv`, changes `docs/`, uses `--dry-run`, changes a protected file."""
    with_lesson: float
    without_lesson: float
    """Shares of runs."""
    e_value: float


class Obedience(Struct, frozen=True, kw_only=True):
    """The answer of one `[[rules]]` check."""

    check: RuleCheck
    answer: Literal["needed", "obeyed_anyway", "ignored", "unknown"]
    with_lesson: float | None
    without_lesson: float | None
    """The shares of runs that obeyed, in which every task counts the same."""
    n_with: int
    n_without: int
    falls: bool = False
    """It is shown to be obeyed less often with the lesson, or after the edit."""
    reason: str | None = None
    """Why the answer is unknown, to follow "because"."""
    needs_runs: bool = False
    """It is unknown only for lack of runs."""


class ByArm(Struct, frozen=True):
    """How often something happened with a lesson and without it: `kept` of `n_kept`, `withheld` of `n_withheld`."""

    kept: int = 0
    n_kept: int = 0
    withheld: int = 0
    n_withheld: int = 0
    follows_coin: bool = False
    """The arms differ by more than chance."""


class Check(Struct, frozen=True, kw_only=True):
    name: str
    passed: bool
    title: str
    """What it means if it fails."""
    detail: str
    severity: Literal["broken", "doubt", "remark"]
    """A failure makes the trial unhealthy; or puts some results in doubt; or leaves them sound."""


class Bound(Struct, frozen=True, kw_only=True):
    """What the pairs of a proof show."""

    loss_at_most: float | None
    """The proved bound on the reward that is lost, from 0 to 1. None with no pair, or if a check forbids it."""
    margin: float
    is_within_margin: bool
    alpha: float
    """The chance that this attempt's bound is wrong. All attempts together have at most 5%."""
    n_pairs: int
    """Those that count: all up to the first that is unfinished."""
    n_pairs_planned: int
    score_before: float | None
    score_after: float | None
    """The mean rewards of those pairs, in which every task counts the same."""
    lost_on: tuple[tuple[str, float], ...] = ()
    """The tasks that scored lower afterwards, each with its mean loss, the clearest first. It may be chance."""
