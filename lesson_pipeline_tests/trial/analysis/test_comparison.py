from dataclasses import replace

import pytest
from msgspec import structs

from lesson_pipeline.trial.analysis.analyse import analyse
from lesson_pipeline.trial.ledger.entries import Footprint, LostAttempt
from lesson_pipeline.trial.subject import RuleCheck
from lesson_pipeline_tests.trial.analysis.worlds import compare, logged, play, result_of

EDIT = compare(n_tasks=8)


def same(after, task):
    return task % 2


def test_a_harmless_edit_gets_a_bound_that_more_runs_tighten():
    ledger = play(EDIT, same, 100)
    first, second = analyse(ledger, EDIT), analyse(play(EDIT, same, 400, ledger), EDIT)
    assert (first.comparison.answer, first.harms, first.next_step.kind) == ("no_harm_shown", (), "more_runs")
    # After 25 equal pairs, no valid test can rule out a loss in 1 - 0.05 ** (1 / 25) = 11.3% of pairs.
    assert 0.113 < first.loss_at_most < 0.15
    assert (second.comparison.answer, second.n_runs) == ("within_margin", 400)


def test_an_edit_that_breaks_one_task_and_mends_another_does_harm():
    result = result_of(EDIT, lambda after, task: [not after, bool(after)][task] if task < 2 else 1, 200)
    assert (result.comparison.answer, result.worse_on, result.comparison.better_on) == ("mixed", ("t0",), ("t1",))
    assert result.harms == ("the edit lowers the reward on t0",)


def test_the_bound_is_above_the_loss_and_the_average_between_both_sides():
    result = result_of(EDIT, lambda after, task: task > 1 or not after, 200)
    effect = result.comparison.coin.effect
    assert (effect.mean_without, result.typical, effect.mean_with) == pytest.approx((1, 0.875, 0.75))
    assert result.loss_at_most > 0.25


def test_a_fall_in_a_grade_or_in_obedience_is_a_harm_although_every_run_passes():
    def agent(after, task):
        return {"reward": 1, "uses_uv": not after, "footprint": Footprint(commands=("pip install ." * len(after),))}

    grade, rule = result_of(compare(rules=(RuleCheck("uv", "never_runs", "pip install"),)), agent, 60).harms
    assert grade.startswith("the change worsens uses_uv")
    assert rule == "uv is obeyed in 0% of runs after the change, and 100% before"


def test_runs_of_an_earlier_edit_do_not_count():
    ledger, mended = play(EDIT, lambda after, task: not after, 60), compare("2", n_tasks=8)
    result = analyse(ledger, mended)
    assert (result.n_runs, result.n_set_aside, result.harms, result.loss_at_most) == (0, 60, (), None)
    assert analyse(play(mended, same, 60, ledger), mended).comparison.bound.n_pairs == 15


def test_a_comparison_with_no_pairs_is_read_and_continued():
    ledger = logged(EDIT, lambda after, task: bool(after), 60)
    result = analyse(ledger, EDIT)
    assert (result.comparison.answer, result.loss_at_most) == ("better", None)
    assert analyse(play(EDIT, lambda after, task: bool(after), 100, ledger), EDIT).loss_at_most == 0


def test_pairs_after_an_unfinished_one_wait_for_it():
    ledger = play(EDIT, same, 200)
    slow = next(run for run in ledger.runs if run.draw.pair == 10)
    waiting = replace(ledger, runs=[run for run in ledger.runs if run is not slow], unscored=[slow.draw])
    assert analyse(waiting, EDIT).comparison.bound.n_pairs == 10


@pytest.mark.parametrize("has_vanished", [False, True])
def test_a_pair_with_no_reward_counts_against_the_edit(has_vanished):
    ledger = play(EDIT, same, 200)
    runs = [structs.replace(run, scores={}) if run.draw.pair == 10 else run for run in ledger.runs]
    result = analyse(replace(ledger, runs=[run for run in runs if run.scores or not has_vanished]), EDIT)
    assert result.comparison.bound.n_pairs == 50
    assert result.loss_at_most > analyse(ledger, EDIT).loss_at_most + 0.02


def test_no_bound_is_given_if_the_edit_makes_attempts_crash():
    ledger = play(EDIT, same, 100)
    lost = [LostAttempt(run.draw, "crash", "it exited with 1") for run in ledger.runs if all(run.draw.coins.values())]
    result = analyse(replace(ledger, lost=lost), EDIT)
    assert (result.loss_at_most, result.is_healthy, len(result.harms)) == (None, False, 1)


def test_a_comparison_that_was_cut_short_cannot_pass_a_gate():
    result = result_of(EDIT, lambda after, task: not after, 12)
    assert (result.harms, result.cannot_show_harm) == ((), "there are too few runs to show harm")
    assert result_of(EDIT, same, 60).cannot_show_harm is None


def test_an_edit_that_does_harm_in_every_run_is_not_taken_for_a_grade_that_is_upside_down():
    result = result_of(EDIT, lambda after, task: {"reward": 1, "harm": task > 1 and not after}, 100)
    assert (result.inverted, result.harms[0].startswith("the change worsens harm")) == ((), True)
