"""Internal. Every setting, its default and its meaning."""

from datetime import date
from functools import lru_cache
from typing import Annotated, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from lesson_pipeline.catalog.policy import MANIFEST
from lesson_pipeline.core.metrics import REWARD, Metric, metric_in

Share = Annotated[float, Field(ge=0, le=1)]
Level = Annotated[float, Field(gt=0, lt=1)]
Size = Annotated[float, Field(ge=0)]
Positive = Annotated[float, Field(gt=0)]
Count = Annotated[int, Field(ge=1)]
Floor = Annotated[int, Field(ge=2)]


class Section(BaseModel):
    """A table of the settings file. The text under each setting is its documentation."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)


class Inputs(Section):
    """Where the logs are and how to read them. Relative paths start at the source folder."""

    pair_log: str = "state/lesson-thompson/sessions.jsonl"
    """The pair log."""
    outcomes_dir: str = "state/lesson-outcomes"
    """Folder of files in the one-file format."""
    records_dir: str = "state/sessions"
    """Folder of `session-records.jsonl` and its archives."""
    dropout_dir: str = "state/lesson-dropout"
    """Folder of dropout logs. If not set: `$LESSON_DROPOUT_LOG_DIR`, else the default."""
    injections_dir: str = "state/lesson-trajectories"
    """Folder of injection logs."""
    gptme_config: str = "gptme.toml"
    """The file that names the lesson folders and the always-loaded files."""
    lesson_dirs: tuple[str, ...] = ()
    """Lesson folders. If empty: `lessons`, `.gptme/lessons` and those that gptme is told of; none for one file."""
    skill_dirs: tuple[str, ...] = ("skills",)
    """Further folders in which to look for `SKILL.md`, beside `.gptme/skills`."""
    policy_manifest: str = MANIFEST
    """The lists of `exempt` and `validated_core` lessons. If not set: `$LESSON_POLICY_MANIFEST_PATH`, else this."""
    transcripts: bool = False
    """Read the gptme transcripts that records point to, as `--transcripts` does."""
    simulated: bool = False
    """Label every result as coming from simulated data."""
    design: Literal["live", "trial"] | None = None
    """Needed where a `task` repeats: `live` if it is only a label, or `trial` for repeated runs of a set of tasks."""
    reward_scale: tuple[float, float] = (0.0, 1.0)
    """Lowest and highest reward. Results are always reported on 0 to 1."""
    grade_scale: tuple[float, float] = (0.0, 1.0)
    """Lowest and highest value of the other grades, unless `[metrics.NAME]` gives a scale."""
    columns: dict[str, str] = {}
    """The pipeline's name for a key or column of outcome rows, and yours, which may be a dotted path."""
    date_order: Literal["day-first", "month-first", "year-first"] | None = None
    """How to read `05/03/2026` in a table: `day-first`, `month-first` or `year-first`. If unset, the file must show."""
    decimal_mark: Literal[".", ","] | None = None
    """How to read `1,234` in a table: `","` if that is just over 1, else `"."`. If unset, the file must show which."""

    @field_validator("reward_scale", "grade_scale")
    @classmethod
    def _ascends(cls, scale: tuple[float, float]) -> tuple[float, float]:
        if scale[0] >= scale[1]:
            raise ValueError("give the lowest value first, then the highest")
        return scale


class Declaration(Section):
    """One table for each metric that is not a higher-is-better score on `inputs.grade_scale`."""

    kind: Literal["score", "amount"] | None = None
    """A `score` lies on a scale, like a rating. An `amount` is 0 or more with no upper end, like a cost."""
    better: Literal["higher", "lower"] | None = None
    """Which way is better. If unset: `higher` for a score, and `lower` for an amount."""
    scale: tuple[float, float] | None = None
    """A score's lowest and highest value."""
    unit: str | None = None
    """What results call its unit, such as `$` or `stars`."""
    rows: Literal["last", "sum"] | None = None
    """How a session's several rows combine: the `last` value counts, as by default, or the `sum` of an amount's."""


_UNDECLARED = Declaration()


@lru_cache
def _metric(name: str, declared: Declaration, reward_scale: object, grade_scale: object) -> Metric:
    inputs = {"reward_scale": reward_scale, "grade_scale": grade_scale}
    return metric_in({"inputs": inputs, "metrics": {name: declared.model_dump()}}, name)


class Linking(Section):
    """Joining logs into sessions."""

    prefer_reward: Literal["record", "pair_log"] = "record"
    """Whose reward counts when both have one: `record` or `pair_log`."""
    instrumented_since: dict[str, date] = {}
    """Harnesses whose records count from a date on even with no lesson log: `{ claude-code = 2026-03-02 }`."""
    holdout_since: date | None = None
    """Leave the coin flips of earlier sessions out, as after mending a broken experiment."""
    time_match_seconds: Size = 300
    """How far a pair-log row may be from the record that it joins by time."""
    short_id_length: Count = 7
    """Session ids of up to this many characters may be reused by different sessions."""
    id_hours_before: Size = 48
    """How many hours before a log's time the record of a short or repeated id may be."""
    id_hours_after: Size = 3
    """How many hours after a log's time that record may be."""
    kept_coin_seconds: Size = 60
    """How soon after a dropout row an injection must follow to count as its kept coin."""
    validated_core_epsilon: Share = 0.05
    """The withholding rate of `validated_core` lessons, for the hook and where logs do not give it."""
    silent_holdout_p: Level = 1e-4
    """A harness's holdout counts as off in a week when withholding nothing had a smaller chance than this."""
    infrastructure_failures: tuple[str, ...] = (
        "auth",
        "rate_limit",
        "quota",
        "upstream_overloaded",
        "pre_response_api_failure",
    )
    """A session whose record has one of these as `failure_reason`, and a `token_count` of 0, is left out."""
    stray_days: Positive = 180
    """A few sessions that are dated over this many days before all the others are left out, as wrongly dated."""
    max_stray_sessions: Annotated[int, Field(ge=0)] = 10
    """The most sessions that `stray_days` leaves out. If more lie before the gap, they are real history and stay."""


class Lessons(Section):
    """What the files and the logs cannot tell about a lesson. The keys are lesson ids."""

    same_versions: dict[str, tuple[tuple[str, ...], ...]] = {}
    """A list of versions that share their evidence, as after mending a typo; or several such lists in a list."""
    renamed: dict[str, str] = {}
    """Old ids and their new ones, for a rename that was not found: `{ "tools/git" = "git/basics" }`."""
    graduated: dict[str, str] = {}
    """Lessons whose advice now stands in an always-loaded file, and that file: `{ "tools/git" = "CLAUDE.md" }`."""
    session_minutes: Size = 60
    """How long a session is taken to last where only its end is logged. One that may span an edit has no version."""

    @field_validator("same_versions", mode="before")
    @classmethod
    def _as_groups(cls, declared: object) -> object:
        if not isinstance(declared, dict):
            return declared
        return {
            lesson: [listed] if isinstance(listed, list) and listed and isinstance(listed[0], str) else listed
            for lesson, listed in declared.items()
        }


class Observational(Section):
    """Observational leave-one-out."""

    min_with: Floor = 5
    """The fewest sessions with the lesson that an estimate needs."""
    min_without: Floor = 100
    """The fewest sessions without the lesson that an estimate needs."""
    min_category_without: Floor = 2
    """Sessions without the lesson that a category needs to enter `controlled_delta`."""
    recent_weeks: Count = 4
    """The window of `recent_delta`, of `trigger_acc`, of the recent match rate and of the checks on recent data."""


class Holdout(Section):
    """The causal estimate."""

    min_kept: Floor = 10
    """The fewest sessions in which the lesson was kept that an estimate needs."""
    min_withheld: Floor = 10
    """The fewest sessions in which it was withheld, and not delivered later, that an estimate needs."""
    max_unknown_share: Share = 0.05
    """The largest share of a lesson's or a week's withheld pairs whose first flip may be unknown."""
    min_delivery_contrast: Level = 0.05
    """Least difference between the arms in the share delivered."""
    q_level: Level = 0.05
    """The false discovery rate of one week's `q_value` tests."""
    e_level: Level = 0.10
    """The false discovery rate of `is_decisive`."""
    power: Annotated[float, Field(ge=0.5, lt=1)] = 0.8
    """The power behind `detectable_delta`."""
    target_delta: Positive = 0.05
    """The effect that `weeks_to_answer` waits to be able to detect."""
    worst_case_level: Level = 0.8
    """The level of the interval with missing scores set to the worst."""
    segment_p: Level = 0.001
    """Below this p-value, a lesson's effect differs between segments."""
    twin_share: Annotated[float, Field(gt=0.5, le=1)] = 0.7
    """Two lessons are twins when each has this share of its matches together with the other."""


class Amounts(Section):
    """Costs, tokens, times and other metrics with no upper end."""

    cap_quantile: Annotated[float, Field(ge=0.5, le=1)] = 0.99
    """Values are capped at this quantile of the values above 0 so far."""
    max_worsening: Positive = 0.10
    """A lesson that decisively makes an amount worse by more than this share gets `review`."""
    target_share: Positive = 0.20
    """The change, as a share of the mean, that `weeks_to_answer` waits to be able to detect."""


class Baseline(Section):
    """Baseline adjustment."""

    enabled: bool = True
    """Subtract a prediction made from what was fixed before the coin."""
    use_inferred_category: bool = False
    """Also predict from the category inferred afterwards. Biased if lessons change that category."""
    ridge_penalty: Positive = 25
    """The ridge penalty, in sessions."""
    max_features: Count = 1000
    """The most predictors in a week's fit; the most frequent ones are used."""
    other_coins_errors: Size = 3
    """Another lesson's coin is adjusted for once earlier weeks put its effect this many standard errors from 0."""


class Bias(Section):
    """The selection-bias gap and sign flips."""

    high_gap: Size = 0.05
    """Gaps above this are `high_gap`."""
    min_flip_pairs: Count = 30
    """Pairs in each arm that a `sign_flip` needs."""


class Kpi(Section):
    """The weekly `lesson_delta`."""

    min_sessions: Floor = 30
    """The fewest graded sessions that a week's estimate needs."""
    min_withheld: Floor = 30
    """The fewest pairs withheld at their first flip that a week's causal estimate needs."""


class Plateau(Section):
    """The plateau detector."""

    window_weeks: Annotated[int, Field(ge=3)] = 12
    """Complete weeks in the window."""
    min_weeks: Annotated[int, Field(ge=3)] = 6
    """Weeks with an estimate that it needs."""
    bound_errors: Positive = 3.17
    """Standard errors that a trend, a level or a group's effect must be from 0, since it is looked at every week."""
    flat_change: Positive = 0.02
    """A plateau's change over the window is bounded within plus or minus this."""
    starved_share: Share = 0.05
    """A category that falls below this share of a week's sessions is named."""


class Diagnostics(Section):
    """Reasons to distrust an observational delta."""

    high_match_rate: Share = 0.30
    """A lesson that matches in over this share of sessions is flagged `high_match_rate`."""
    ubiquitous_rate: Share = 0.60
    """One that matches in at least this share is also flagged `ubiquitous`."""
    operator_share: Share = 0.5
    """One with over this share of its sessions in `operator_categories` is flagged `operator_sessions`."""
    era_span: Share = 0.75
    """`era` needs the lesson seen over less than this share of the history."""
    era_ratio: Share = 0.5
    """`era` also needs its delta within those weeks to be under this share of the overall one."""
    min_trigger_scores: Count = 5
    """Scores that the recent weeks must hold for `trigger_acc` to use them alone."""
    error_words: tuple[str, ...] = (
        *("error", "errors", "exception", "traceback", "fail", "fails", "failed", "failing", "failure", "failures"),
        *("broken", "crash", "crashed", "denied", "timeout", "timed out", "not found", "conflict", "conflicts"),
    )
    """Words in keywords that raise `error_signal`."""
    workflow_words: tuple[str, ...] = (
        *("stuck", "blocked", "nothing to do", "no tasks", "what to work on", "next task", "task selection"),
        *("select work", "pick a task", "backlog", "waiting for"),
    )
    """Words in keywords that raise `workflow_selector`."""
    operator_words: tuple[str, ...] = ("monitoring", "operator", "health check", "watchdog", "on-call")
    """Words in keywords that raise `operator_sessions`."""
    operator_categories: tuple[str, ...] = ("monitoring", "operator")
    """Categories that are operator work."""


class Dismissal(Section):
    """A to-do that the user has decided against."""

    lesson: str
    verdict: Literal["archive", "review", "narrow_trigger", "investigate", "promote", "negligible"] | None = None
    reason: Annotated[str, Field(min_length=1)]


class Verdicts(Section):
    """The verdict rules."""

    archive_delta: Annotated[float, Field(le=0)] = -0.05
    """`archive` needs the association, `version_delta`, to be worse than this."""
    archive_p: Level = 0.05
    """`archive` also needs that association's p-value to be below this."""
    promote_delta: Size = 0.05
    """The least `shrunk_delta` for `promote`."""
    promote_worst_delta: Size = 0.025
    """The least effect for `promote` with missing scores set to the worst."""
    negligible_delta: Size = 0.02
    """`negligible` needs the confidence sequence within plus or minus this."""
    negligible_withheld: Count = 30
    """It also needs this many pairs never delivered, since a few cannot show a rare failure."""
    low_trigger_acc: Share = 0.2
    """`narrow_trigger` needs `trigger_acc` below this."""
    high_trigger_acc: Share = 0.5
    """Above this, `investigate` suspects the content and not the trigger."""
    leads: Annotated[int, Field(ge=0)] = 5
    """The most observational leads to list."""
    dismissed: tuple[Dismissal, ...] = ()
    """To-dos to leave off the list: `[{ lesson = "tools/x", verdict = "review", reason = "why" }]`."""


class Pruning(Section):
    """Groups of lessons, and the list of those that could go."""

    group_weeks: Count = 12
    """The weeks over which a group's effect is estimated."""
    no_benefit_days: Count = 90
    """A text must be measured for this long before it is listed as worth little, unless it is `negligible`."""
    max_risk: Size = 0.005
    """The most that the list and the last year's removals may cost the average session, by a cautious estimate."""
    too_rare_weeks: Count = 260
    """A lesson whose answer would take longer than this is too rare to measure."""


class Plan(Section):
    """`holdout-plan.json`."""

    budget: Level = 0.2
    """The largest share of all matches to withhold."""
    lowest_rate: Level = 0.05
    """The rate of a lesson that is proven, or whose effect is known to be small."""
    highest_rate: Annotated[float, Field(gt=0, le=0.5)] = 0.5
    """The rate of a harmful lesson, and the highest of an undecided one."""

    @model_validator(mode="after")
    def _has_room(self) -> Self:
        if self.lowest_rate > min(self.budget, self.highest_rate):
            raise ValueError("lowest_rate cannot be above budget or highest_rate")
        return self


class Checks(Section):
    """The asset checks."""

    max_quarantine_rate: Share = 0.05
    """A run is blocked when more than this share of one kind of log's new lines is quarantined."""
    max_quarantined_lines: Annotated[int, Field(ge=0)] = 10
    """Up to this many new quarantined lines never block a run."""
    max_lessons_per_session: Count = 5000
    """A run is refused when one session lists more lessons than this."""
    max_lessons: Count = 30_000
    """It is also refused when the logs name more lessons than this in all."""
    min_join_rate: Share = 0.8
    """Least share of sessions whose logs joined a record, where there are records."""
    min_category_rate: Share = 0.8
    """Least share of sessions with a category."""
    max_missing_rewards: Share = 0.2
    """The largest share of sessions that may lack a reward."""
    min_causal_share: Share = 0.25
    """Least share of matched lessons with a causal estimate."""
    health_p: Level = 0.001
    """Below this p-value the arms are out of balance, or rewards are missing more in one."""
    max_delivered_anyway: Share = 0.10
    """The largest share of withheld pairs that may be delivered anyway."""
    stale_days: Positive = 8
    """Logs are stale when the last session is older than this."""
    min_harm_mean: Share = 0.5
    """`harm` looks inverted when its mean is below this."""
    reward_tolerance: Size = 0.05
    """Two rewards of one session disagree when they differ by more than this."""
    max_disagreeing_rewards: Share = 0.10
    """Of the sessions with two rewards, the largest share in which they may disagree."""
    max_lost_hook_logs: Share = 0.05
    """Of the sessions since the first hook log, the largest share that may have a grade but no hook log."""
    max_infrastructure_failures: Share = 0.05
    """The largest share of sessions that may fail before the model answers."""
    max_several_rows: Share = 0.05
    """The largest share of sessions whose rows may differ in an amount that does not declare `rows`."""
    max_ends_per_session: Count = 30
    """With more outcome rows or versions of its record than this, a session's id looks shared with others."""
    max_days_per_session: Count = 20
    """An id also looks shared if it has coin flips on more days than this."""


class Report(Section):
    """What the report and `results.json` show of each lesson."""

    lesson_text: bool = True
    """Include its text. Turn this off to share a report without the lessons; `lessons.duckdb` still has them."""
    recent_sessions: Annotated[int, Field(ge=0, le=20)] = 3
    """How many of its latest sessions to list from each arm, with their transcripts' paths."""


class Export(Section):
    """`loo-results.json`."""

    loo_basis: Literal["auto", "causal", "observational"] = "auto"
    """What `delta` is there: `causal`, `observational`, or `auto` for causal once any lesson has an estimate."""
    to_gptme: bool = False
    """Also write it to `state/lesson-thompson/` in the source folder, where gptme's tools look for it."""


class Schedule(Section):
    """The weekly schedule, and runs that overlap."""

    enabled: bool = True
    """Whether the schedule starts switched on."""
    cron: str = "0 6 * * 1"
    """When it fires, as a cron expression. If left out, it moves later in zones where the week ends after 05:59."""
    timezone: str = "UTC"
    """The time zone of `cron`. Weeks themselves are always UTC."""
    lock_wait_seconds: Size = 900
    """How long a run waits for another run in the same output folder."""

    @field_validator("timezone")
    @classmethod
    def _is_a_zone(cls, name: str) -> str:
        try:
            ZoneInfo(name)
        except (KeyError, ValueError, OSError) as error:
            raise ValueError("not a time zone; use a name such as Europe/Paris") from error
        return name


class Hook(Section):
    """How often `lesson-hook` withholds lessons, and what it does when a session ends."""

    rate: Share = 0.2
    """The chance that a matched lesson is withheld from a session. `LESSON_DROPOUT_EPSILON` overrides it."""
    all_off_rate: Share = 0.0
    """The share of sessions that get only the exempt and the promoted lessons, to measure all the others together."""
    grader: str = ""
    """A shell command that reads a session's transcript on standard input, and prints a reward or grades."""
    grader_seconds: Positive = 600
    """How long the grader may take."""


class Settings(Section):
    """The whole settings file."""

    inputs: Inputs = Inputs()
    metrics: dict[str, Declaration] = {}
    linking: Linking = Linking()
    lessons: Lessons = Lessons()
    observational: Observational = Observational()
    holdout: Holdout = Holdout()
    amounts: Amounts = Amounts()
    baseline: Baseline = Baseline()
    bias: Bias = Bias()
    kpi: Kpi = Kpi()
    plateau: Plateau = Plateau()
    diagnostics: Diagnostics = Diagnostics()
    verdicts: Verdicts = Verdicts()
    pruning: Pruning = Pruning()
    plan: Plan = Plan()
    checks: Checks = Checks()
    report: Report = Report()
    export: Export = Export()
    schedule: Schedule = Schedule()
    hook: Hook = Hook()

    def metric(self, name: str) -> Metric:
        """What a metric is: as declared, else a usual amount, else a higher-is-better score."""
        declared = self.metrics.get(name.strip().lower(), _UNDECLARED)
        return _metric(name, declared, self.inputs.reward_scale, self.inputs.grade_scale)

    @field_validator("metrics")
    @classmethod
    def _in_lower_case(cls, metrics: dict[str, Declaration]) -> dict[str, Declaration]:
        named = {name.strip().lower(): declaration for name, declaration in metrics.items()}
        if len(named) < len(metrics):
            raise ValueError("two names differ only in letter case, so they are one metric; keep one")
        return named

    @model_validator(mode="after")
    def _declares_sound_metrics(self) -> Self:
        for name in (REWARD, *self.metrics):
            self.metric(name)
        return self
