"""The product's analysis of one simulation: each table when it is first asked for."""

from datetime import date
from functools import cached_property

import polars as pl

from benchmarks.calibration.frames import linked_tables
from lesson_pipeline.analysis.advice import verdict_inputs
from lesson_pipeline.analysis.advice.changes import follow_changes
from lesson_pipeline.analysis.advice.diagnostics import diagnose_lessons
from lesson_pipeline.analysis.advice.groups import estimate_groups
from lesson_pipeline.analysis.advice.plan import plan_rates
from lesson_pipeline.analysis.advice.verdicts import decide
from lesson_pipeline.analysis.estimates import baseline, holdout
from lesson_pipeline.analysis.estimates.health import experiment_health
from lesson_pipeline.analysis.estimates.observational import leave_one_out
from lesson_pipeline.analysis.estimates.segments import estimate_segments
from lesson_pipeline.analysis.estimates.twins import estimate_twins
from lesson_pipeline.analysis.history import History
from lesson_pipeline.analysis.trend.context import weekly_context
from lesson_pipeline.analysis.trend.kpi import weekly_kpis
from lesson_pipeline.analysis.trend.plateau import detect_plateau
from lesson_pipeline.config import Settings
from lesson_pipeline.simulation.model import Simulation
from lesson_pipeline.tables import linked
from lesson_pipeline.tables.estimates import KEYWORD_DIAGNOSTICS, WEEKLY_KPI

SETTINGS = Settings()
_NO_KEYWORDS = KEYWORD_DIAGNOSTICS.empty()
_ALL_FINISHED = date.max


class Analysis:
    """Of the whole simulation, or of its first `n_weeks`."""

    def __init__(self, simulation: Simulation, n_weeks: int | None = None, settings: Settings = SETTINGS) -> None:
        self.tables, self.settings = linked_tables(simulation, n_weeks), settings
        parts = (linked.SESSIONS, linked.LESSONS, linked.EXPOSURES, linked.ASSIGNMENTS)
        self.history = History(*(self.tables[table] for table in parts))
        self.grades, self.edits = self.tables[linked.GRADES], self.tables[linked.LESSON_EDITS]

    @cached_property
    def adjusted(self) -> pl.DataFrame:
        return baseline.adjust_grades(self.history, self.grades, self.tables[linked.START_MATCHES], self.settings)

    @cached_property
    def _effects(self) -> tuple[pl.DataFrame, pl.DataFrame]:
        return holdout.estimate_effects(self.history, self.adjusted, self.settings)

    @property
    def causal(self) -> pl.DataFrame:
        return self._effects[0]

    @property
    def by_version(self) -> pl.DataFrame:
        return self._effects[1]

    @cached_property
    def observational(self) -> pl.DataFrame:
        return leave_one_out(self.history, self.grades, self.edits, _ALL_FINISHED, self.settings)

    @cached_property
    def kpi(self) -> pl.DataFrame:
        return weekly_kpis(self.history, self.adjusted, _ALL_FINISHED, self.settings)[WEEKLY_KPI]

    @cached_property
    def plateau(self) -> pl.DataFrame:
        context = weekly_context(self.history, self.settings.plateau)
        return detect_plateau(self.history, self.adjusted, self.kpi, context, self.by_version, self.settings)

    @cached_property
    def health(self) -> pl.DataFrame:
        return experiment_health(self.history, self.grades, self.settings)

    @cached_property
    def diagnostics(self) -> pl.DataFrame:
        versions = self.tables[linked.LESSON_VERSIONS]
        return diagnose_lessons(
            self.history, self.grades, _NO_KEYWORDS, versions, self.edits, _ALL_FINISHED, self.settings
        )

    @cached_property
    def evidence(self) -> pl.DataFrame:
        return verdict_inputs.own_evidence(
            self.history.lessons, self.diagnostics, self.by_version, self.health, self.settings
        )

    @cached_property
    def verdicts(self) -> pl.DataFrame:
        segments, twins = (
            each(self.history, self.adjusted, self.settings) for each in (estimate_segments, estimate_twins)
        )
        tables = (self.evidence, _NO_KEYWORDS, self.observational, self.by_version, segments, twins, self.health)
        return decide(verdict_inputs.gather_cases(*tables, self.settings), self.settings)

    @cached_property
    def changes(self) -> pl.DataFrame:
        return follow_changes(self.history, self.edits, self.evidence, self.by_version, _ALL_FINISHED, self.settings)

    @cached_property
    def groups(self) -> pl.DataFrame:
        tables = (self.by_version, self.diagnostics, self.verdicts, self.health)
        return estimate_groups(self.history, self.adjusted, *tables, self.settings)

    @cached_property
    def plan(self) -> pl.DataFrame:
        return plan_rates(self.evidence, self.history.lessons, self.settings)
