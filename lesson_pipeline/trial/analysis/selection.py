"""Which of a ledger's runs and proofs belong to a design. A screen and a slimming share one ledger."""

from collections.abc import Sequence

from lesson_pipeline.catalog.ids import COMPARISON
from lesson_pipeline.trial.analysis.run_table import RunTable
from lesson_pipeline.trial.design import Compare, Design, Screen
from lesson_pipeline.trial.ledger.entries import Draw, Ledger, LostAttempt, Proof, ScoredRun
from lesson_pipeline.trial.subject import TriedLesson


def live_proofs(ledger: Ledger, design: Design) -> list[Proof]:
    """Those that are about today's tasks and lessons, the oldest first."""
    if isinstance(design, Screen) or not ledger.proofs:
        return []
    version, may_cut = design.subject.version, set(design.subject.may_cut)
    proofs = [proof for proof in ledger.proofs if proof.subject == version]
    return [proof for proof in proofs if isinstance(design, Compare) or set(proof.may_cut) == may_cut]


def own_runs(ledger: Ledger, design: Design) -> list[ScoredRun]:
    """The scored runs that count for the design."""
    live = {proof.first_run for proof in live_proofs(ledger, design)}
    runs = [run for run in ledger.runs if belongs(run.draw, design, live)]
    if isinstance(design, Compare) and (version := _edit_version(design, runs)):
        return [run for run in runs if run.versions.get(COMPARISON, version) == version]
    return runs


def own_losses(ledger: Ledger, design: Design) -> list[LostAttempt]:
    live = {proof.first_run for proof in live_proofs(ledger, design)}
    others = {run.draw.number for run in ledger.runs} - {run.draw.number for run in own_runs(ledger, design)}
    return [each for each in ledger.lost if belongs(each.draw, design, live) and each.draw.number not in others]


def belongs(draw: Draw, design: Design, live: set[int]) -> bool:
    """`live` has the `first_run` of each proof that counts."""
    if draw.stage == "pair":
        return draw.proof in live
    if isinstance(design, Compare):
        return COMPARISON in draw.coins
    return draw.stage == "screen" or (draw.stage == "bare" and not isinstance(design, Screen))


def table_of(runs: Sequence[ScoredRun], design: Design) -> RunTable:
    """Of a design's own runs, those that flipped its coins."""
    if isinstance(design, Compare):
        edit = design.subject.edit
        coin = TriedLesson(lesson=COMPARISON, title=edit.title if edit else None, version=_edit_version(design, runs))
        return RunTable(runs, [coin], design)
    return RunTable([run for run in runs if run.draw.stage == "screen"], design.subject.lessons, design)


def _edit_version(design: Compare, runs: Sequence[ScoredRun]) -> str:
    if design.subject.edit and design.subject.edit.version:
        return design.subject.edit.version
    return runs[-1].versions.get(COMPARISON, "") if runs else ""
