"""Where a slimming stands: its screen, its cut and its proof. The plan and the result both read it from here."""

from dataclasses import dataclass
from functools import cached_property
from math import isnan

import numpy as np
from msgspec.structs import replace

from lesson_pipeline.catalog.ids import COMPARISON
from lesson_pipeline.core.metrics import REWARD
from lesson_pipeline.stats.by_task import mean_over_tasks
from lesson_pipeline.stats.estimate import ratio
from lesson_pipeline.trial.analysis.checks import SAME_CONDITIONS
from lesson_pipeline.trial.analysis.findings import Check
from lesson_pipeline.trial.analysis.harms import falls
from lesson_pipeline.trial.analysis.holds import beliefs_about, cheapest, holds_of
from lesson_pipeline.trial.analysis.proofs import Pairs, alpha_of_attempt, is_after, pairs_of
from lesson_pipeline.trial.analysis.result import Held, SlimResult, SlimState
from lesson_pipeline.trial.analysis.run_table import RunTable
from lesson_pipeline.trial.analysis.selection import live_proofs, own_losses, own_runs, table_of
from lesson_pipeline.trial.analysis.verdicts import Judged, judge
from lesson_pipeline.trial.design import Slim
from lesson_pipeline.trial.ledger.entries import Draw, Ledger, Proof, ScoredRun
from lesson_pipeline.trial.subject import TriedLesson

REPAIR_RUNS = 100
"""After a failed proof, so many runs vary only the cut lessons, on the tasks that lost, to find what to put back."""


@dataclass(frozen=True)
class Slimming:
    ledger: Ledger
    design: Slim

    @cached_property
    def runs(self) -> list[ScoredRun]:
        return own_runs(self.ledger, self.design)

    @cached_property
    def proofs(self) -> list[Proof]:
        return live_proofs(self.ledger, self.design)

    @cached_property
    def table(self) -> RunTable:
        return table_of(self.runs, self.design)

    @cached_property
    def screen(self) -> Judged:
        lost = [each for each in own_losses(self.ledger, self.design) if each.draw.stage == "screen"]
        return judge(self.table, lost, self.ledger.changes)

    @cached_property
    def holds(self) -> dict[str, Held]:
        return holds_of(self.screen)

    @cached_property
    def pairs(self) -> Pairs | None:
        """Of the latest proof."""
        return pairs_of(self.ledger, self.design, self.proofs[-1]) if self.proofs else None

    @cached_property
    def paired(self) -> Judged | None:
        """The latest proof's runs as a comparison, whose one coin is true after the cut."""
        if not self.proofs:
            return None

        def is_own(draw: Draw) -> bool:
            return draw.stage == "pair" and draw.proof == self.proofs[-1].first_run

        def as_one_coin(draw: Draw) -> Draw:
            return replace(draw, coins={COMPARISON: is_after(draw)})

        runs = [replace(run, draw=as_one_coin(run.draw), versions={}) for run in self.runs if is_own(run.draw)]
        lost = [replace(each, draw=as_one_coin(each.draw)) for each in self.ledger.lost if is_own(each.draw)]
        return judge(RunTable(runs, [TriedLesson(lesson=COMPARISON)], self.design), lost, self.ledger.changes)

    @cached_property
    def repairs(self) -> list[ScoredRun]:
        """The runs that have looked into the latest proof's failure."""
        return [run for run in self.table.runs if self.proofs and run.draw.proof == self.proofs[-1].first_run]

    @cached_property
    def held_since(self) -> list[Held]:
        """Lessons of the latest cut that later runs, or a new check, hold back after all."""
        return [self.holds[name] for name in self.proofs[-1].cut if name in self.holds] if self.proofs else []

    @cached_property
    def checks(self) -> tuple[Check, ...]:
        """The screen's, each replaced by the proof's if only that one fails."""
        if not self.paired or not self.paired.table.runs:
            return self.screen.health.checks
        both = zip(self.screen.health.checks, self._proof_checks(self.paired), strict=True)
        return tuple(
            of_proof if of_screen.passed and not of_proof.passed else of_screen for of_screen, of_proof in both
        )

    @property
    def is_trusted(self) -> bool:
        return all(check.passed or check.severity != "broken" for check in self.checks)

    @cached_property
    def unexpected_falls(self) -> tuple[str, ...]:
        """A cut lesson that the user let go, or that does harm, may take a grade or a check with it. No other may."""
        if not self.paired:
            return ()
        cut, lessons = self.proofs[-1].cut, self.screen.by_id
        let_go = [lessons[name] for name in cut if name in self.design.subject.may_cut or lessons[name].effect.harms]
        grades = {name for each in let_go for name in (each.metric, *each.gains)}
        coin, names = self.paired.lessons[0], {each.lesson.lesson for each in let_go}
        rules = tuple(rule for rule in coin.rules if rule.check.lesson not in names)
        costs = tuple(name for name in coin.costs if name not in grades)
        return falls(replace(coin, rules=rules, costs=costs), self.design.settings)

    @cached_property
    def state(self) -> SlimState:
        if not self.is_trusted:
            return "untrusted"
        if self.pairs is None:
            is_young = not self.table.runs or any(held.kind == "too_few_runs" for held in self.holds.values())
            return "screening" if self.next_cut or is_young else "nothing_to_cut"
        if self.held_since or self.unexpected_falls:
            return "failed"
        if self.pairs.is_within_margin:
            return "proved"
        if self.repairs or self.pairs.is_hopeless:
            return "failed"
        return "proving" if len(self.pairs.task) < self.pairs.n_planned else "not_proved"

    @cached_property
    def next_cut(self) -> tuple[str, ...]:
        """What the next proof would cut. After a failed one, that is always less."""
        lessons, worth = self.design.subject.lessons, beliefs_about(self.table).worth
        is_open = np.array([lesson.lesson not in self.holds for lesson in lessons], dtype=bool)
        if self.proofs:
            is_open &= [lesson.lesson in self.proofs[-1].cut for lesson in lessons]
            if self.repairs:  # These had the rest of the file, so they show what the half files of the screen hid.
                table = table_of(self.repairs, self.design)
                found = beliefs_about(table)
                worth = found.active[0] * found.effect[0][:, np.unique(table.task)].sum(axis=1) / len(table.tasks)
            if not self.held_since:
                is_open[np.where(is_open, worth, -np.inf).argmax()] = False
        candidates = [lesson for lesson, is_candidate in zip(lessons, is_open, strict=True) if is_candidate]
        return cheapest(candidates, worth[is_open], self.design.margin)

    @property
    def next_alpha(self) -> float:
        """Every earlier proof counts as an attempt, even one that an edit has outdated, until its cut is applied."""
        today = {lesson.lesson for lesson in self.design.subject.lessons}
        return alpha_of_attempt(1 + sum(today.issuperset(proof.cut) for proof in self.ledger.proofs))

    def result(self) -> SlimResult:
        subject, coin = self.design.subject, self.paired.lessons[0] if self.paired else None
        cut = self.proofs[-1].cut if self.proofs else self.next_cut if self.is_trusted else ()
        before = subject.total_tokens or sum(lesson.tokens or 0 for lesson in subject.lessons) or None
        saved = sum(lesson.tokens or 0 for lesson in subject.lessons if lesson.lesson in cut)
        bare = RunTable(
            [run for run in self.runs if run.draw.stage == "bare" and REWARD in run.scores], (), self.design
        )
        score_bare = float(mean_over_tasks(ratio(np.bincount(bare.task, bare.values(REWARD)), np.bincount(bare.task))))
        return SlimResult(
            state=self.state,
            cut=cut,
            held=tuple(self._held(lesson.lesson) for lesson in subject.lessons if lesson.lesson not in cut),
            margin=self.design.margin,
            is_proved=self.state == "proved",
            tokens_before=before,
            tokens_after=before and max(before - saved, 0),
            bound=self.pairs.bound(self.is_trusted) if self.pairs else None,
            attempt=len(self.proofs),
            score_bare=None if isnan(score_bare) else score_bare,
            n_bare=len(bare.runs),
            worse_on=coin.effects[REWARD].harms_on if coin else (),
            is_worse_somewhere=bool(coin and coin.effects[REWARD].harms),
            behaviours=coin.behaviours if coin else (),
            falls=falls(coin, self.design.settings) if coin else (),
        )

    def _held(self, name: str) -> Held:
        if name in self.holds:
            return self.holds[name]
        if not self.is_trusted:
            return Held(lesson=name, kind="in_doubt", reason="a failed check puts all results in doubt")
        if any(name in proof.cut for proof in self.proofs):
            return Held(lesson=name, kind="put_back", reason="a cut that included it could not be proved")
        return Held(lesson=name, kind="may_help", reason="the runs so far leave too much room for it to help")

    @staticmethod
    def _proof_checks(paired: Judged) -> list[Check]:
        """A proof has one coin, so a doubt about it spoils all. A few pairs may all fail, and can prove nothing yet."""
        is_young = len(paired.table.runs) < 2 * paired.table.design.settings.holdout.min_kept
        checks = paired.health.as_one_coin().checks
        return [
            replace(check, passed=True) if is_young and check.name != SAME_CONDITIONS else check for check in checks
        ]
