"""What a trial runs next. All state is in the ledger, so a trial that was stopped goes on as if it had not been.

A round is written down before any of its runs starts, and a run's coins follow from the seed, its number and the
lesson. So a run that met an outage or was cut off comes back with the same coins. Drawing new ones would lose the slow
runs, which may be slow because of their lessons.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lesson_pipeline.catalog.ids import COMPARISON
from lesson_pipeline.core.metrics import REWARD
from lesson_pipeline.core.wording import counted
from lesson_pipeline.stats.loss_bound import bound_to_hope_for
from lesson_pipeline.trial.analysis.holds import watched_runs
from lesson_pipeline.trial.analysis.proofs import ALPHA, pair_variance, pairs_of, runs_to_prove
from lesson_pipeline.trial.analysis.selection import belongs, live_proofs, own_runs, table_of
from lesson_pipeline.trial.analysis.slimming import REPAIR_RUNS, Slimming
from lesson_pipeline.trial.design import Compare, Design, Slim
from lesson_pipeline.trial.designs.drawing import Drawer
from lesson_pipeline.trial.designs.steering import choose_tasks, in_proportion
from lesson_pipeline.trial.ledger.entries import Draw, Ledger, Proof

_LEAST_ROUND = 10
_ROUND_SHARE = 0.04
"""Of the runs so far. Larger rounds tell as much later on, and keep the planning of a long trial quick."""
_LEAST_PAIRS = 10
"""A proof uses up part of α, so none is begun with fewer."""
_PAIRS_A_ROUND = 25
"""Once the margin is proved, the rest of a round is no longer wanted."""
_MOST_BARE_RUNS = 40
_WATCHED_RUNS = 100
"""So many runs find a convention. A screen goes on for a lesson that has had fewer, as after an edit."""


@dataclass(frozen=True)
class Round:
    """With no draws: wait for the runs under way, and if there are none the trial is done."""

    draws: Sequence[Draw] = ()
    proof: Proof | None = None
    """One that begins with this round."""
    note: str | None = None
    """A sentence for the user."""


def next_round(ledger: Ledger, design: Design, n_runs: int, seed: int) -> Round:
    """`n_runs` is the total that is wanted."""
    under_way = still_wanted(ledger, design)
    left = n_runs - runs_used(ledger, design) - len(under_way)
    if left <= 0 or not design.subject.tasks:
        return Round()
    drawer = Drawer(seed, ledger.next_number)
    if isinstance(design, Compare):
        return _comparing(ledger, design, under_way, left, drawer)
    if not _varied(design):
        return Round(note="No lesson is varied, so there is nothing to run.")
    if isinstance(design, Slim):
        return _slimming(Slimming(ledger, design), under_way, n_runs, left, drawer)
    table = table_of(own_runs(ledger, design), design)
    tasks = choose_tasks(table, under_way, min(left, _round_size(len(table.runs))), drawer.chance)
    return Round(drawer.with_coins(tasks, _varied(design)))


def still_wanted(ledger: Ledger, design: Design) -> list[Draw]:
    """Those of `ledger.unscored` to start, or to start again, in order."""
    proofs, tasks = live_proofs(ledger, design)[-1:], {task.id for task in design.subject.tasks}
    if isinstance(design, Slim) and proofs and ledger.unscored:
        # A lesson that is no longer varied is in every run, so further pairs would try another cut.
        is_whole = set(proofs[0].cut) <= set(_varied(design))
        proofs = proofs if is_whole and not pairs_of(ledger, design, proofs[0]).is_within_margin else []
    live = {proof.first_run for proof in proofs}
    wanted = (draw for draw in ledger.unscored if draw.task in tasks and belongs(draw, design, live))
    return sorted(wanted, key=lambda draw: draw.number)


def runs_used(ledger: Ledger, design: Design) -> int:
    """The scored runs that count towards `--runs`. The pairs of a proof that an edit has outdated do not."""
    return len(own_runs(ledger, design))


def outlook(ledger: Ledger, design: Design, n_runs: int) -> list[str]:
    """What these runs can hope for, to be said before any is paid for."""
    runs, n_tasks = own_runs(ledger, design), len(design.subject.tasks)
    if n_runs <= len(runs):
        return []
    if not isinstance(design, Compare | Slim):
        if n_runs < 2 * n_tasks:
            return [f"With under two runs for each of {counted(n_tasks, 'task')}, only large effects can show."]
        return []
    proofs = live_proofs(ledger, design)
    if isinstance(design, Compare):
        n_pairs, alpha, runs_a_pair = _pairs_wanted(ledger, design, n_runs), ALPHA, 4
        plan = f"{counted(n_pairs, 'pair')} will bound what the edit costs. Other runs look for tasks that it breaks."
    else:
        slimming, runs_a_pair = Slimming(ledger, design), 2 if proofs or 2 * len(runs) >= n_runs else 4
        if slimming.state == "proved":
            return ["The cut is already proved, so nothing more will be run."]
        n_pairs, alpha, plan = _slimming_plan(slimming, n_runs)
    variance = pair_variance(table_of(runs, design))
    bound = bound_to_hope_for(n_pairs, variance, alpha)
    low, high = design.settings.metric(REWARD).scale
    sentences = [
        plan,
        f"If nothing is lost, expect to prove a cost of at most about {bound * (high - low):.2f} of reward, on a scale "
        f"of {low:g} to {high:g}. The margin is {design.margin * (high - low):g}.",
    ]
    if bound > design.margin:
        more = runs_a_pair * (runs_to_prove(design.margin, variance, alpha) / 2 - n_pairs)
        sentences.append(
            f"That margin would take about {round(n_runs + more + 50, -2):,.0f} runs in all, or fewer if each task "
            "always ends the same way. A larger --runs continues the trial."
        )
    return sentences


def _varied(design: Design) -> list[str]:
    return [lesson.lesson for lesson in design.subject.lessons if not lesson.stays_because]


def _round_size(n_so_far: int) -> int:
    return max(_LEAST_ROUND, round(_ROUND_SHARE * n_so_far))


def _pairs_wanted(ledger: Ledger, design: Compare, n_runs: int) -> int:
    """Half of the runs, where those that are already made leave room for that."""
    n_single = sum(run.draw.stage != "pair" for run in own_runs(ledger, design))
    return max(min((n_runs + 2) // 4, (n_runs - n_single) // 2), 0)


def _comparing(ledger: Ledger, design: Compare, under_way: list[Draw], left: int, drawer: Drawer) -> Round:
    """Pairs and steered runs take turns, so that a trial which is cut short has both answers."""
    runs, proofs = own_runs(ledger, design), live_proofs(ledger, design)
    n_drawn, used = pairs_of(ledger, design, proofs[-1]).n_drawn if proofs else 0, len(runs) + len(under_way)
    horizon, size = min(_pairs_wanted(ledger, design, used + left), n_drawn + left // 2), _round_size(used)
    if n_drawn < horizon and (4 * n_drawn <= used or left <= 2 * (horizon - n_drawn)):
        version = design.subject.version
        new = Proof(first_run=ledger.next_number, subject=version, n_pairs=horizon, alpha=ALPHA, margin=design.margin)
        places = range(n_drawn, min(n_drawn + size // 2, horizon))
        draws = drawer.pairs(proofs[-1] if proofs else new, design.subject.tasks, places, horizon)
        return Round(draws, None if proofs else new)
    n = min(size, left - 2 * max(horizon - n_drawn, 0))
    return Round(
        drawer.with_coins(choose_tasks(table_of(runs, design), under_way, n, drawer.chance), [COMPARISON], "steered")
    )


def _screen_runs_wanted(slimming: Slimming, n_under_way: int, n_runs: int, left: int) -> int:
    """With the bare runs, half of all. A lesson that has had few gets more, while a quarter is left for the proof."""
    table = slimming.table
    watched = watched_runs(table).sum(axis=0)[[not lesson.stays_because for lesson in table.lessons]]
    short = min(_WATCHED_RUNS - int(watched.min(initial=_WATCHED_RUNS)) - n_under_way, left - n_runs // 4)
    is_behind = watched.min(initial=len(table.runs)) < len(table.runs) / 2
    to_half = n_runs // 2 - len(slimming.runs) - n_under_way - _bare_runs_wanted(slimming, n_runs)
    return max(min(to_half, left), short if is_behind else 0, 0)


def _bare_runs_wanted(slimming: Slimming, n_runs: int) -> int:
    if any(run.draw.stage == "bare" for run in slimming.runs):
        return 0
    n_tasks, most = len(slimming.design.subject.tasks), min(n_runs // 20, _MOST_BARE_RUNS)
    return min(n_tasks * -(-_LEAST_ROUND // n_tasks), most)


def _slimming_plan(slimming: Slimming, n_runs: int) -> tuple[int, float, str]:
    """The pairs that the runs allow, their α, and the plan in words."""
    left = n_runs - len(slimming.runs)
    if slimming.pairs and slimming.state != "failed":
        n_pairs = len(slimming.pairs.task) + left // 2
        return n_pairs, slimming.pairs.proof.alpha, f"The proof of the cut goes on, up to {counted(n_pairs, 'pair')}."
    if slimming.pairs:
        first = 0 if slimming.held_since else min(max(REPAIR_RUNS - len(slimming.repairs), 0), left)
        plan = f"{counted(first, 'run')} will look for what to put back"
    else:
        screen = _screen_runs_wanted(slimming, 0, n_runs, left)
        first = min(screen + _bare_runs_wanted(slimming, n_runs), left)
        plan = f"{counted(screen, 'more run')} will screen the lessons, {first - screen:,} will have no rules at all"
    n_pairs = (left - first) // 2
    return n_pairs, slimming.next_alpha, f"{plan}, and up to {counted(n_pairs, 'pair')} will prove a cut."


def _slimming(slimming: Slimming, under_way: list[Draw], n_runs: int, left: int, drawer: Drawer) -> Round:
    design, pairs = slimming.design, slimming.pairs
    if pairs is None:
        n_screening = sum(draw.stage == "screen" for draw in under_way)
        if n := min(_screen_runs_wanted(slimming, n_screening, n_runs, left), _round_size(len(slimming.runs))):
            return Round(drawer.with_coins(choose_tasks(slimming.table, under_way, n, drawer.chance), _varied(design)))
        if (n := min(_bare_runs_wanted(slimming, n_runs), left)) and n_screening == len(under_way):
            return Round(drawer.bare(design.subject.tasks, n, _varied(design)))
        return Round() if under_way else _new_proof(slimming, left, drawer)
    if slimming.state in ("proving", "not_proved") and not any(draw.stage == "screen" for draw in under_way):
        horizon = pairs.n_drawn + left // 2
        places = range(pairs.n_drawn, min(pairs.n_drawn + _PAIRS_A_ROUND, horizon))
        return Round(drawer.pairs(pairs.proof, design.subject.tasks, places, horizon))
    if slimming.state != "failed" or under_way or not slimming.next_cut:
        return Round()
    if slimming.held_since or len(slimming.repairs) >= REPAIR_RUNS:
        return _new_proof(slimming, left, drawer)
    n = REPAIR_RUNS - len(slimming.repairs)
    if left < n + REPAIR_RUNS:
        return Round(note="The cut cannot be proved, and too few runs are left to try a smaller one.")
    lost = np.maximum(pairs.total_by_task(pairs.loss), 0) ** 2
    tasks = in_proportion([task.id for task in design.subject.tasks], lost, n, drawer.chance)
    draws = drawer.with_coins(tasks, pairs.proof.cut, proof=pairs.proof.first_run)
    return Round(draws, note="The cut cannot be proved. Varying only its lessons, to find what to put back.")


def _new_proof(slimming: Slimming, left: int, drawer: Drawer) -> Round:
    design, cut = slimming.design, slimming.next_cut
    if not slimming.is_trusted:
        return Round(note="A check of the trial has failed, so no cut is put to the proof.")
    if not cut:
        return Round(note="No lesson can be cut on this evidence, so there is nothing to prove.")
    if left < 2 * _LEAST_PAIRS:
        return Round(note="Too few runs are left for a proof. A larger --runs continues the trial.")
    proof = Proof(
        first_run=drawer.first_number,
        subject=design.subject.version,
        n_pairs=left // 2,
        alpha=slimming.next_alpha,
        margin=design.margin,
        cut=cut,
        may_cut=design.subject.may_cut,
    )
    note = f"Proving a cut of {counted(len(cut), 'lesson')}, on up to {counted(proof.n_pairs, 'fresh pair')} of runs."
    return Round(
        drawer.pairs(proof, design.subject.tasks, range(min(_PAIRS_A_ROUND, proof.n_pairs)), proof.n_pairs), proof, note
    )
