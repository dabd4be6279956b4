import random
from collections import Counter
from dataclasses import replace

import pytest

from lesson_pipeline.trial.analysis.analyse import analyse
from lesson_pipeline.trial.design import Slim
from lesson_pipeline.trial.designs.planning import next_round, outlook, runs_used, still_wanted
from lesson_pipeline.trial.ledger.entries import Ledger
from lesson_pipeline_tests.trial.analysis.worlds import compare, lesson, play, scored, screen, slim


def noisy(seed=0):
    chance = random.Random(seed)
    return lambda has, task: chance.random() < 0.5


def test_coins_follow_from_the_seed_the_number_and_the_lesson():
    draws = next_round(Ledger(next_number=8), screen("a", lesson("b", stays_because="it is exempt")), 4, 5).draws
    assert [(draw.number, draw.coins) for draw in draws] == [
        (number, {"a": random.Random(f"5 {number} a").random() >= 0.5}) for number in range(8, 12)
    ]


def test_every_task_is_run_twice_and_then_mostly_where_a_lesson_may_matter():
    chance = random.Random(1)
    design = screen("a", n_tasks=10)
    runs = play(design, lambda has, task: task > 0 or chance.random() < 0.4 + 0.2 * len(has), 120).runs
    assert set(Counter(run.draw.task for run in runs[:20]).values()) == {2}
    assert Counter(run.draw.task for run in runs)["t0"] > 2 * 120 / 10
    assert min(run.draw.share for run in runs[20:]) >= 0.01


@pytest.mark.parametrize("n_runs", [1, 2, 5, 41, 102])
@pytest.mark.parametrize("design", [screen("a"), compare()])
def test_a_trial_makes_exactly_its_runs(design, n_runs):
    assert runs_used(play(design, noisy(), n_runs), design) == n_runs


@pytest.mark.parametrize("design", [screen("a", "b"), compare(), slim("a", "b", margin=0.05, n_tasks=5)])
def test_many_jobs_that_finish_out_of_order_keep_to_the_total(design):
    ledger, chance, agent = Ledger(), random.Random(3), noisy()
    while True:
        while len(still_wanted(ledger, design)) < 16 and (coming := next_round(ledger, design, 300, 1)).draws:
            proofs = [*ledger.proofs, *filter(None, [coming.proof])]
            unscored = [*ledger.unscored, *coming.draws]
            ledger = replace(ledger, unscored=unscored, proofs=proofs, next_number=unscored[-1].number + 1)
        if not (wanted := still_wanted(ledger, design)):
            break
        done = chance.sample(wanted, min(len(wanted), 9))
        runs = sorted([*ledger.runs, *(scored(draw, design, agent) for draw in done)], key=lambda run: run.draw.number)
        ledger = replace(ledger, runs=runs, unscored=[draw for draw in ledger.unscored if draw not in done])
    assert [run.draw.number for run in ledger.runs] in (list(range(1, 301)), list(range(1, 300)))  # A pair takes two.
    assert len(ledger.proofs) == hasattr(design, "margin")


def test_a_pair_has_both_sides_on_one_task_drawn_with_replacement():
    pairs = [run.draw for run in play(compare(), noisy(), 400).runs if run.draw.stage == "pair"]
    firsts, seconds = pairs[::2], pairs[1::2]
    assert [draw.pair for draw in firsts] == [draw.pair for draw in seconds] == list(range(100))
    assert all(a.task == b.task and a.coins != b.coins for a, b in zip(firsts, seconds, strict=True))
    assert 30 < sum(all(draw.coins.values()) for draw in firsts) < 70
    assert len(set(Counter(draw.task for draw in firsts).values())) > 1


def test_slimming_reuses_a_screen_and_proves_with_the_other_half():
    first = screen("a", "b")
    design, ledger = Slim(first.subject, first.settings, 0.02), play(first, lambda has, task: 1, 120)
    assert outlook(ledger, design, 240)[0].startswith("0 more runs will screen the lessons, 12 will have no rules")
    ledger = play(design, lambda has, task: 1, 240, ledger)
    assert Counter(run.draw.stage for run in ledger.runs) == {"screen": 120, "bare": 12, "pair": 108}
    assert (runs_used(ledger, first), runs_used(ledger, design)) == (120, 240)
    assert analyse(ledger, first).n_runs == 120


def test_the_pairs_of_an_outdated_proof_or_another_design_are_not_wanted():
    design = slim("a", "b", margin=0.02)
    ledger = play(design, lambda has, task: 1, 120)
    cut_off = replace(ledger, runs=ledger.runs[:-3], unscored=[run.draw for run in ledger.runs[-3:]])
    assert len(still_wanted(cut_off, design)) == 3
    assert still_wanted(cut_off, screen("a", "b")) == []
    assert still_wanted(cut_off, slim("a", lesson("b", version="2"))) == []
    assert still_wanted(cut_off, replace(design, margin=0.5)) == []


def test_the_outlook_is_near_the_bound_that_comes():
    design = compare(n_tasks=6)
    ledger = play(design, noisy(), 200)
    hoped = float(outlook(ledger, design, 1000)[1].split("about ")[1].split()[0])
    # No test of 250 pairs with a variance of 0.5 can do better than 1.645 * sqrt(0.5 / 250) = 0.074.
    assert 0.074 < hoped < 0.11
