"""`trial --slim` in simulated worlds, some of which are built to fool its screen."""

from dataclasses import replace
from functools import partial

import numpy as np
from msgspec import structs

from benchmarks.calibration.figures import Figures, Map, print_figures, print_table, with_error
from benchmarks.calibration.trial_worlds import N_TASKS, Habits, World, finish, rules, suite
from lesson_pipeline.settings.declarations import Settings
from lesson_pipeline.trial.analysis.analyse import analyse
from lesson_pipeline.trial.analysis.result import SlimResult
from lesson_pipeline.trial.design import Slim
from lesson_pipeline.trial.ledger.entries import Ledger

N_RUNS = 800
CONVENTIONS = {4: (0.1, 0.9, 30), 5: (0.3, 0.8, 30), 6: (0.7, 0.95, 30), 7: (0.1, 0.9, 5)}
GUARDS, UNNEEDED = range(8, 11), range(11, 14)
USER_FIGURES = {
    "is_proved": ("A cut is proved", "{:.0%}"),
    "deleted": ("Conventions, guards and rules that no task needs: deleted", "{:.1%}"),
    "proposed": ("The same, if unproved cuts were applied too", "{:.1%}"),
    "idle": ("Lessons that do nothing: deleted", "{:.0%}"),
}


def steady(seed: int, flipped: float = 0.0) -> World:
    """Like a small model that answers the same each time: 24 tasks, and 7 lessons of which two decide four each."""
    base, effects = 1.0 * (np.random.default_rng([seed, 7]).random(24) < 0.5), np.zeros((7, 24))
    base[:8], effects[0, :4], effects[1, 4:8] = 0, 1, 1
    return World(base, effects, rules(7), flipped=flipped)


def in_pairs(seed: int, either_suffices: bool) -> World:
    """Three pairs of lessons, each of which moves three tasks."""
    world = suite(seed, 3)
    gains, effects = world.effects[:3], np.zeros_like(world.effects)
    if either_suffices:
        effects[:6] = gains.repeat(2, axis=0)
    joint = {(2 * pair, 2 * pair + 1): -gain if either_suffices else gain for pair, gain in enumerate(gains)}
    return replace(world, effects=effects, joint=joint)


def many_small(seed: int) -> World:
    """Fifteen lessons that are worth 0.01 each: two tasks by 15 points."""
    world = suite(seed, 0)
    for lesson, tasks in enumerate(np.random.default_rng([seed, 8]).permutation(N_TASKS).reshape(15, 2)):
        world.effects[lesson, tasks] = 0.15
    return replace(world, base=np.minimum(world.base, 0.85))


def with_unscored_rules(seed: int) -> World:
    """Beside four real lessons: four conventions, three guards, and three rules about a command that no task needs."""
    world = suite(seed, 4)
    lessons = [
        structs.replace(lesson, forbids=index in GUARDS, commands=(f"deploy-{index}",) * (index in UNNEEDED))
        for index, lesson in enumerate(world.lessons)
    ]
    return replace(world, lessons=tuple(lessons), conduct=Habits(seed, CONVENTIONS))


WORLDS = {
    "Four real lessons": partial(suite, n_real=4),
    "The same, graded": partial(suite, n_real=4, is_graded=True),
    "The same, with drift": lambda seed: replace(suite(seed, 4), drift=0.5),
    "A steady model": steady,
    "The same, with 10% of results flipped": partial(steady, flipped=0.1),
    "Nothing matters": partial(suite, n_real=0),
    "50 lessons": partial(suite, n_real=4, n_lessons=50),
    "Pairs of which either suffices": partial(in_pairs, either_suffices=True),
    "Pairs that work only together": partial(in_pairs, either_suffices=False),
    "15 lessons worth 0.01 each": many_small,
}


def slim(world: World, seed: int) -> tuple[Ledger, SlimResult, np.ndarray]:
    """Also which lessons are in the cut."""
    design = Slim(world.subject, Settings())
    ledger = finish(world, design, N_RUNS, seed)
    result = analyse(ledger, design).slim
    return ledger, result, np.array([lesson.lesson in result.cut for lesson in world.lessons])


def slimming(seed: int, name: str) -> Figures:
    """A lesson is removable if it helps on no task, alone or with another."""
    world = WORLDS[name](seed)
    ledger, result, is_cut = slim(world, seed)
    is_removable = (world.effects <= 0).all(axis=1)
    is_removable[[lesson for pair in world.joint for lesson in pair]] = False
    figures = {"cut": is_cut[is_removable].mean(), "is_proved": result.is_proved}
    figures["deleted"] = figures["cut"] * result.is_proved
    if not result.bound or result.bound.loss_at_most is None:
        return figures | {"bound": 1.0, "above_bound": False}
    proof = ledger.proofs[-1].first_run
    numbers = np.array([run.draw.number for run in ledger.runs if run.draw.stage == "pair" and run.draw.proof == proof])
    loss = (world.means(np.ones_like(is_cut)) - world.means(~is_cut)).mean() * world.level(numbers).mean()
    return figures | {"bound": result.bound.loss_at_most, "above_bound": loss > result.bound.loss_at_most + 1e-9}


def following_the_advice(seed: int) -> Figures:
    _, result, is_cut = slim(with_unscored_rules(seed), seed)
    proposed = is_cut[[*CONVENTIONS, *GUARDS, *UNNEEDED]].mean()
    return {
        "is_proved": result.is_proved,
        "deleted": proposed * result.is_proved,
        "proposed": proposed,
        "idle": is_cut[UNNEEDED.stop :].mean() * result.is_proved,
    }


def report(run: Map, seeds: range) -> None:
    """The first world gets all of the seeds, and the others a third."""
    rows, third = [], seeds[: max(len(seeds) // 3, 2)]
    for name in WORLDS:
        trials = list(run(partial(slimming, name=name), third if rows else seeds))
        shares = [
            with_error([trial[figure] for trial in trials], "{:.0%}")
            for figure in ("cut", "is_proved", "deleted", "above_bound")
        ]
        rows.append([name, *shares, f"{np.median([trial['bound'] for trial in trials]):.3f}"])
    header = ["Removable text in the cut", "Proved", "Removable text deleted", "Loss above the bound", "Median bound"]
    print_table([f"`--slim`, {N_RUNS} runs", *header], rows)
    print_figures("Applying every proved cut", USER_FIGURES, {f"{N_RUNS} runs": list(run(following_the_advice, third))})
