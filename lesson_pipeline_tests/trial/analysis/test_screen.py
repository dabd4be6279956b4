import random
from dataclasses import replace

import msgspec
import pytest
from msgspec import structs

from lesson_pipeline.settings.declarations import Settings
from lesson_pipeline.trial.analysis.analyse import analyse
from lesson_pipeline.trial.analysis.findings import ByArm
from lesson_pipeline.trial.ledger.entries import Ledger, LostAttempt
from lesson_pipeline.trial.subject import TriedTask
from lesson_pipeline_tests.trial.analysis.worlds import (
    by_id,
    compare,
    failed,
    lesson,
    logged,
    play,
    result_of,
    screen,
    slim,
)

TWO = screen("good", "idle")


def good_decides(has, task):
    return "good" in has


def test_each_lesson_has_one_category_and_harm_is_only_a_lead():
    def agent(has, task):
        return ["good" in has, "bad" not in has, "both" in has, "both" not in has][task]

    result = result_of(screen("good", "bad", "both", "idle", lesson("fixed", stays_because="it is exempt")), agent, 200)
    assert [(each.verdict, each.category) for each in result.lessons] == [
        ("keep", "helps"),
        ("review", "harms"),
        ("review", "mixed"),
        ("wait", "unknown"),
        ("wait", "not_varied"),
    ]
    assert sum(result.categories.values()) == 5
    both = by_id(result)["both"].effect
    assert (both.helps_on, both.harms_on) == (("t2",), ("t3",))
    assert "bad lowers the reward on t1" in result.harms
    assert not any(each.action for each in result.lessons)


def test_every_task_counts_the_same_however_often_it_was_run():
    design = screen("good", n_tasks=2)
    ledger = logged(design, lambda has, task: task > 0 or "good" in has, 200)
    rare = [run for run in ledger.runs if run.draw.task == "t0" or run.draw.number < 30]
    effect = analyse(replace(ledger, runs=rare), design).lessons[0].effect
    assert (effect.mean_with, effect.mean_without, effect.delta) == (1, 0.5, 0.5)


@pytest.mark.parametrize(("n_tasks", "n_runs"), [(120, 160), (2000, 400)])
def test_tasks_need_not_repeat(n_tasks, n_runs):
    good, idle = result_of(screen("good", "idle", n_tasks=n_tasks), good_decides, n_runs).lessons
    assert (good.verdict, good.effect.delta, idle.verdict) == ("keep", pytest.approx(1), "wait")


@pytest.mark.parametrize("design", [TWO, compare(), slim("good")])
@pytest.mark.parametrize("n_runs", [0, 1, 7])
def test_a_young_trial_has_no_verdict_and_no_undefined_number(design, n_runs):
    result = result_of(design, lambda has, task: {"reward": 1, "cost_usd": 0}, n_runs)
    assert {each.verdict for each in result.lessons} == {"wait"}
    assert "nan" not in repr(result).replace("unan", "")
    assert result.next_step.n_runs > n_runs
    assert msgspec.json.encode(result)


def test_an_edited_lesson_starts_again_unless_the_settings_call_it_the_same():
    ledger, edited = play(TWO, good_decides, 60), screen(lesson("good", version="2"), "idle")
    good = analyse(ledger, edited).lessons[0]
    assert (good.verdict, good.ruling, good.effect.n_kept) == ("wait", "new_text", 0)
    assert good.earlier_texts["1"]["reward"].delta == good.all_texts["reward"].delta == pytest.approx(1)
    same = Settings.model_validate({"lessons": {"same_versions": {"good": ["1", "2"]}}})
    assert analyse(ledger, replace(edited, settings=same)).lessons[0].verdict == "keep"


def test_a_lesson_is_judged_on_its_target_and_a_constant_grade_has_both_levels():
    design = screen(lesson("uv", target_grade="uses_uv"), lesson("log", target_grade="log"))
    uv, log = result_of(design, lambda has, task: {"reward": 1, "uses_uv": "uv" in has, "log": 0}, 60).lessons
    assert (uv.metric, uv.ruling) == ("uses_uv", "helps")
    assert (log.ruling, log.effect.mean_with, log.effect.mean_without) == ("no_variation", 0, 0)


def test_a_lesson_that_doubles_the_cost_is_reviewed_but_is_no_harm():
    result = result_of(TWO, lambda has, task: {"reward": 1, "cost_usd": (1 + task) * (1 + ("idle" in has))}, 80)
    idle = by_id(result)["idle"]
    assert (idle.ruling, idle.costs, result.harms) == ("costs", ("cost_usd",), ())
    assert idle.effects["cost_usd"].relative_delta == pytest.approx(1, abs=0.02)


def test_a_small_graded_effect_is_found():
    noise = random.Random(2)
    good, idle = result_of(TWO, lambda has, task: 0.6 + 0.03 * ("good" in has) + noise.gauss(0, 0.02), 150).lessons
    assert (good.verdict, idle.verdict) == ("keep", "wait")
    assert good.effect.ci_low < 0.03 < good.effect.ci_high


def test_a_score_for_which_lower_is_better_is_not_turned_round():
    design = replace(TWO, settings=Settings.model_validate({"metrics": {"mess": {"better": "lower"}}}))
    result = result_of(design, lambda has, task: {"reward": 1, "mess": "idle" in has}, 60)
    assert result.harms[0].startswith("idle worsens mess")
    assert by_id(result)["idle"].effects["mess"].delta == pytest.approx(1)


def test_another_programs_trial_may_have_any_rate_and_few_coins():
    def coins(number, chance):
        return {name: chance.random() > 0.2 for name in ("good", "idle") if chance.random() < 0.7}

    ledger = logged(TWO, lambda has, task: None if task == 3 else task == 0 or "good" in has, 400, coins)
    runs = [structs.replace(run, rates=dict.fromkeys(run.draw.coins, 0.2)) for run in ledger.runs]
    result = analyse(replace(ledger, runs=runs), TWO)
    good, idle = result.lessons
    assert (good.verdict, good.effect.delta, idle.verdict) == ("keep", pytest.approx(2 / 3), "wait")
    assert failed(result) == ["missing_rewards"]
    assert "withheld_share" in failed(analyse(ledger, TWO))


@pytest.mark.parametrize(
    ("check", "coins"),
    [
        ("independent_coins", lambda n, chance: dict.fromkeys(("good", "idle"), chance.random() < 0.5)),
        ("independent_coins", lambda n, chance: {"good": (coin := chance.random() < 0.5), "idle": not coin}),
        ("arms_interleaved", lambda n, chance: {"good": n > 100, "idle": chance.random() < 0.5}),
    ],
)
def test_unfair_coins_give_no_verdict(check, coins):
    result = analyse(logged(TWO, good_decides, 200, coins), TWO)
    assert (failed(result), result.trust.level, result.next_step.kind) == ([check], "no", "mend")
    assert {each.verdict for each in result.lessons} == {"wait"}


def test_rewards_that_go_missing_with_a_lesson_give_it_a_review():
    result = analyse(logged(TWO, lambda has, task: None if "good" in has and task else 1, 200), TWO)
    assert by_id(result)["good"].ruling == "missing_unevenly"
    assert not result.is_healthy


def test_attempts_that_are_lost_with_one_lesson_put_it_in_doubt():
    ledger = play(TWO, lambda has, task: 1, 60)
    crashed = [run.draw for run in ledger.runs if run.draw.coins["good"]]
    paused = [LostAttempt(run.draw, "limit", "a usage limit") for run in ledger.runs if not run.draw.coins["good"]]
    lost, n = [LostAttempt(draw, "crash", "it exited with 1") for draw in crashed], len(crashed)
    result = analyse(replace(ledger, lost=lost), TWO)
    good, idle = result.lessons
    assert (good.ruling, good.lost) == ("lost_unevenly", ByArm(n, 2 * n, 0, 60 - n, follows_coin=True))
    assert (idle.lost.follows_coin, result.trust.level, len(result.harms)) == (False, "in_part", 1)
    assert analyse(replace(ledger, lost=lost + paused), TWO).lessons[0].lost.follows_coin


def test_one_run_that_is_lost_many_times_counts_once():
    ledger = play(TWO, good_decides, 60)
    result = analyse(replace(ledger, lost=[LostAttempt(ledger.runs[0].draw, "outage", "503")] * 40), TWO)
    assert (failed(result), result.n_lost) == ([], {"outage": 40})


def test_files_that_are_put_back_are_counted_by_arm():
    result = result_of(TWO, lambda has, task: {"reward": 1, "put_back": () if "good" in has else ("test_a.py",)}, 80)
    good = result.lessons[0]
    assert (good.put_back.kept, good.put_back.withheld) == (0, good.effect.n_withheld)
    assert [each.name for each in good.behaviours] == ["changes a protected file"]


def test_a_trial_in_which_nothing_passes_fails_the_gate():
    result = result_of(TWO, lambda has, task: 0, 30)
    assert (result.harms, result.is_healthy) == (("no run has passed",), False)


def test_runs_from_before_a_change_give_no_verdict():
    result = analyse(replace(play(TWO, good_decides, 60), changes=["the model has changed"]), TWO)
    assert {each.ruling for each in result.lessons} == {"outdated"}
    assert (result.next_step.kind, len(result.harms)) == ("restart", 1)


def test_harm_on_a_task_that_lacks_the_lessons_paths_is_no_evidence():
    def agent(has, task):
        return task > 0 or "paths" not in has

    tasks = (TriedTask(id="t0", lacks={"paths": ("src/new.py",)}), TriedTask(id="t1"))
    assert result_of(screen("paths", n_tasks=2), agent, 80).harms
    assert not result_of(screen("paths", tasks=tasks), agent, 80).harms


def test_a_dismissed_review_is_no_to_do():
    settings = Settings.model_validate({"verdicts": {"dismissed": [{"lesson": "idle", "reason": "we want it"}]}})
    idle = result_of(replace(TWO, settings=settings), lambda has, task: "idle" not in has, 60).lessons[1]
    assert (idle.verdict, idle.dismissed, idle.is_to_do) == ("review", "we want it", False)


def test_no_runs_is_not_yet():
    assert analyse(Ledger(), TWO).trust.level == "not_yet"
