"""All that a trial shows, decided once. Reports word and draw it, and decide nothing."""

from collections.abc import Mapping
from typing import Literal

from msgspec import Struct

from lesson_pipeline.core.metrics import Metric
from lesson_pipeline.trial.analysis.findings import Behaviour, Bound, ByArm, Check, Effect, Obedience
from lesson_pipeline.trial.subject import Edit, TriedLesson, TriedTask

Verdict = Literal["archive", "review", "keep", "wait"]
Category = Literal[
    "helps", "mixed", "harms", "costs", "changes_behaviour", "obeyed_anyway", "ignored", "unknown", "not_varied"
]
"""Each lesson is in exactly one. `mixed` helps on some tasks or scores and harms on others. `costs` is on amounts."""

Ruling = Literal[
    # archive
    "cut",  # It is part of a proved cut.
    # review
    "hurts",  # On average. In a screen that is a lead for a proof, since half of the other lessons were missing.
    "hurts_on_tasks",
    "mixed",
    "hurts_if_graded",  # That reverses if runs with no score count as failures.
    "worsens_a_score",  # See `costs`.
    "costs",
    "missing_unevenly",
    "lost_unevenly",  # See `lost`.
    # keep
    "helps",
    "helps_on_tasks",
    "helps_elsewhere",  # See `gains`.
    "needed",  # See `obedience`.
    # wait
    "not_varied",
    "outdated",  # See `Result.changes`.
    "nothing_passed",
    "unhealthy",
    "broken_coin",
    "inverted",
    "no_grades",
    "new_text",
    "too_few",
    "no_variation",
    "only_if_graded",
    "early_sign",
    "unsure",
]
"""Why a lesson, or an edit, has its verdict."""


class LessonResult(Struct, frozen=True, kw_only=True):
    """One lesson, or the one coin of a comparison. All but `all_texts` and `earlier_texts` is about today's text."""

    lesson: TriedLesson
    verdict: Verdict
    ruling: Ruling
    category: Category
    metric: str
    """What it is judged on: its target if that is a score with data, and else the reward."""
    effects: Mapping[str, Effect]
    """For each of `Result.metrics`."""
    all_texts: Mapping[str, Effect]
    """The same over all its texts, as `holdout_causal` has it."""
    earlier_texts: Mapping[str, Mapping[str, Effect]] = {}
    """By version, the oldest first, and then by metric."""
    n_flipped: int = 0
    """The runs in which any of its texts met the coin."""
    finding: Literal["helps", "hurts", "early_sign"] | None = None
    does_harm: bool = False
    action: Literal["archive"] | None = None
    dismissed: str | None = None
    is_to_do: bool = False
    gains: tuple[str, ...] = ()
    costs: tuple[str, ...] = ()
    """The other metrics that it is shown to make better, and too much worse."""
    behaviours: tuple[Behaviour, ...] = ()
    """The clearest first."""
    rules: tuple[Obedience, ...] = ()
    """Its checks, the one that most speaks for keeping it first. A comparison's coin has every lesson's checks."""
    lost: ByArm = ByArm()
    """Of attempts: those that ended with no score."""
    put_back: ByArm = ByArm()
    """Of runs: those in which the agent changed a protected file."""
    lacking_tasks: tuple[str, ...] = ()
    """The tasks whose older tree lacks a path that it names. They are no evidence against it."""

    @property
    def effect(self) -> Effect:
        return self.effects[self.metric]

    @property
    def obedience(self) -> Obedience | None:
        return self.rules[0] if self.rules else None


class TaskResult(Struct, frozen=True, kw_only=True):
    task: TriedTask
    n_runs: int
    mean: float | None
    """Of the main metric."""


ComparisonAnswer = Literal[
    "worse", "mixed", "costs", "better", "within_margin", "no_harm_shown", "too_early", "untrusted"
]


class Comparison(Struct, frozen=True, kw_only=True):
    """After an edit against before it. In `coin`, "with" is after."""

    answer: ComparisonAnswer
    """`worse` and `mixed` have `Result.harms`. `no_harm_shown` has a bound, but one above the margin."""
    edit: Edit | None
    coin: LessonResult
    bound: Bound
    worse_on: tuple[str, ...]
    better_on: tuple[str, ...]


HoldKind = Literal[
    "not_varied",
    "helps",
    "needed",
    "changes_behaviour",
    "other_target",
    "check_unknown",
    "forbids",
    "never_came_up",
    "paths_lacking",
    "serves_others",
    "too_few_runs",
    "in_doubt",
    "put_back",
    "may_help",
]


class Held(Struct, frozen=True, kw_only=True):
    """A lesson that stays."""

    lesson: str
    kind: HoldKind
    reason: str
    """To follow "because": it forbids something, and these tasks may never tempt the agent."""
    may_be_lifted: bool = False
    """Listing it under `may_cut` would lift this hold."""


SlimState = Literal["screening", "nothing_to_cut", "proving", "proved", "not_proved", "failed", "untrusted"]


class SlimResult(Struct, frozen=True, kw_only=True):
    state: SlimState
    """`not_proved`: the planned pairs are done, and more may do it. `failed`: this cut loses too much to be proved."""
    cut: tuple[str, ...]
    """The cut that is or was put to the proof; while screening, the one that would be. Apply it only if `is_proved`."""
    held: tuple[Held, ...]
    """Every other lesson, in the order of the files."""
    margin: float
    is_proved: bool
    tokens_before: int | None
    tokens_after: int | None
    bound: Bound | None = None
    """None until a proof has begun."""
    attempt: int = 0
    """Which proof of these lessons this is, from 1."""
    score_bare: float | None = None
    """The mean reward with no varied lesson at all."""
    n_bare: int = 0
    worse_on: tuple[str, ...] = ()
    """The tasks on which the cut is shown to be worse."""
    is_worse_somewhere: bool = False
    """That can be shown before any task can be named."""
    behaviours: tuple[Behaviour, ...] = ()
    """What the cut is shown to change. "With" is after it."""
    falls: tuple[str, ...] = ()
    """Phrases for the grades and the checks that are shown to fall with the cut."""


class NextStep(Struct, frozen=True, kw_only=True):
    kind: Literal["nothing", "more_runs", "slim", "apply", "mend", "restart", "undo"]
    """`more_runs`: the same command with `--runs n_runs`. `slim`: `--slim --runs n_runs`. `mend`: see the checks.
    `undo`: take back or mend the edit."""
    why: str
    """A sentence, with no command in it."""
    n_runs: int | None = None
    """A total, as `--runs` takes it."""


class Trust(Struct, frozen=True):
    level: Literal["yes", "in_part", "no", "not_yet"]
    reason: str


class Result(Struct, frozen=True, kw_only=True):
    design: Literal["screen", "compare", "slim"]
    n_runs: int
    """The scored runs that this result rests on."""
    n_set_aside: int
    n_lost: Mapping[str, int]
    """Attempts with no score, by their kind."""
    n_put_back: int
    changes: tuple[str, ...]
    tasks: tuple[TaskResult, ...]
    """In the file's order."""
    metrics: Mapping[str, Metric]
    """The reward first."""
    inverted: tuple[str, ...]
    """The metrics that seem to be logged upside down."""
    is_pass_fail: bool
    """Every reward so far is 0 or 1. Only the wording depends on it."""
    main_metric: str
    typical: float | None
    """Its mean, in which every task counts the same. In a comparison, halfway between before and after."""
    lessons: tuple[LessonResult, ...]
    """In the order of their files. A comparison has only its one coin."""
    categories: Mapping[Category, int]
    """Those that have a lesson. They add up to the number of `lessons`."""
    comparison: Comparison | None
    slim: SlimResult | None
    checks: tuple[Check, ...]
    is_healthy: bool
    trust: Trust
    harms: tuple[str, ...]
    """Phrases, for each of which `--fail-on harm` exits with 3."""
    next_step: NextStep

    @property
    def cannot_show_harm(self) -> str | None:
        """Why the lack of `harms` means nothing. Such a trial must not pass a gate."""
        if not self.is_healthy:
            return "the trial is unhealthy, so it could not show harm"
        if all(each.effects[self.main_metric].skip_reason not in (None, "no_variation") for each in self.lessons):
            return "there are too few runs to show harm"
        return None

    @property
    def loss_at_most(self) -> float | None:
        part = self.comparison or self.slim
        return part.bound.loss_at_most if part and part.bound else None

    @property
    def worse_on(self) -> tuple[str, ...]:
        part = self.comparison or self.slim
        return part.worse_on if part else ()
