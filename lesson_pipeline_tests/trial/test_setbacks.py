"""Outages, crashes, usage limits, and failures that say nothing about the lessons."""

import time
from concurrent.futures import wait
from threading import Barrier

import pytest

from lesson_pipeline.core.errors import PipelineError, UsageError
from lesson_pipeline.trial.command import InterruptedTrialError
from lesson_pipeline.trial.running import alarms, loop
from lesson_pipeline.trial.running.alarms import Seen, sudden_empty_failures
from lesson_pipeline.trial.running.orders import Outcome
from lesson_pipeline.trial.running.setbacks import Losses
from lesson_pipeline_tests.trial.conftest import failed, passed, withheld


def lost(kind):
    return Outcome(loss=kind, cause="Oops", outputs={"agent.err": b"Oops"})


def wait_for_rows(project, n):
    while len(project.rows()) < n:
        time.sleep(0.01)


def test_an_outage_is_no_score_and_the_runs_come_back_with_their_coins(project, stand_in):
    given = stand_in(lambda n, _: lost("outage") if n <= 10 else passed())
    with pytest.raises(PipelineError, match=r"no score.*Oops"):
        project.trial(1, seed=None)
    assert project.rows() == []
    project.trial(1, seed=None)
    assert ([row["reward"] for row in project.rows()], len(set(given))) == ([1], 1)
    assert (project.out / "runs/00001-attempt-3/agent.err").read_text() == "Oops"


@pytest.mark.parametrize("kind", ["outage", "worker"])
def test_one_break_that_ends_many_runs_at_once_does_not_stop_the_trial(project, stand_in, kind):
    together = Barrier(12)
    stand_in(lambda n, _: passed() if n > 12 else (together.wait(60), lost(kind))[1])
    result = project.trial(12, jobs=12).result
    assert (result.n_runs, result.n_lost) == (12, {kind: 12})


@pytest.mark.parametrize(("kind", "attempts"), [("crash", 3), ("outage", 10)])
def test_a_run_that_is_always_lost_while_others_work_is_a_failure_and_blocks_nothing(project, stand_in, kind, attempts):
    given = stand_in(lambda _, rules: lost(kind) if "twice" in rules and "tabs" in rules else passed())
    project.trial(24)
    assert len(project.rows()) == 24
    assert {(row["reward"], bool(withheld(row))) for row in project.rows()} == {(1, True), (0, False)}
    n_failed = sum(not row["reward"] for row in project.rows())
    assert sum("twice" in rules and "tabs" in rules for rules in given) == attempts * n_failed


def test_crashes_are_no_failure_while_the_agent_does_not_work_at_all(project, stand_in):
    stand_in(lambda n, _: passed() if n == 1 else lost("crash"))
    with pytest.raises(PipelineError, match="keep getting no score"):
        project.trial(2)
    assert [row["reward"] for row in project.rows()] == [1]


@pytest.mark.parametrize(("delay", "response"), [(0, "test"), (10, "fail")])
def test_only_a_run_that_started_after_a_crash_shows_that_the_agent_still_works(delay, response):
    losses, responses = Losses(set(), has_scores=True), []
    for turn in range(3):
        losses.scored(started=turn * delay, now=10 * turn + 1)
        responses.append(losses.lost(1, "crash", started=10 * turn + 2, now=10 * turn + 3))
    assert responses == ["repeat", "repeat", response]


def test_a_limit_that_is_met_while_the_agent_is_tested_is_waited_out(project, stand_in):
    outcomes = [passed(), *(lost("crash") for _ in range(3)), lost("limit"), passed()]
    stand_in(lambda n, _: outcomes[n - 1])
    assert project.trial(2).result.typical == 1


def test_lost_attempts_that_follow_a_coin_put_its_result_in_doubt(project, stand_in):
    given = stand_in(
        lambda _, rules: lost("crash") if "twice" in rules and "".join(given).count("twice") % 2 else passed()
    )
    result = project.trial(40).result
    style, tests = result.lessons
    assert (tests.lost.withheld, tests.lost.follows_coin, style.lost.follows_coin) == (0, True, False)
    assert result.trust.level != "yes"


@pytest.mark.parametrize("status", [0, 1])
def test_a_usage_limit_pauses_the_trial_and_scores_nothing(project, status):
    limited = (
        f"mkdir {project.counter()}/met 2>&- && {{ echo Usage limit reached. Try again tomorrow.; exit {status}; }}"
    )
    project.describe({"check": "test -f solved"}, command=f"{limited}; touch solved", writable=[project.counter()])
    project.trial(1)
    assert [row["reward"] for row in project.rows()] == [1]
    assert any("All jobs pause" in line for line in project.said)


def test_after_a_limit_one_run_at_a_time_looks_whether_it_has_lifted(project, stand_in):
    together = Barrier(4)
    stand_in(lambda n, _: passed() if n > 6 else (n <= 4 and together.wait(60), lost("limit"))[1])
    result = project.trial(8, jobs=4).result
    assert (result.n_runs, result.typical, result.n_lost) == (8, 1, {"limit": 6})
    assert sum("All jobs pause" in line for line in project.said) >= 3


def test_a_limit_is_waited_out_for_hours_with_few_attempts():
    losses, now, responses = Losses(set(), has_scores=True), 0.0, []
    while "stop" not in responses:
        responses.append(losses.lost(1, "limit", now, now))
        now = losses.resume_at
    assert now > 24 * 3600
    assert len(responses) == 8 + 143  # Eight in the first 635 s, as the pause doubles, and then one every ten minutes.


@pytest.mark.parametrize("cause", [None, "the agent took over 600 s"])
def test_a_sudden_row_of_empty_failures_stops_the_trial_and_does_not_count(project, stand_in, cause):
    stand_in(lambda n, _: failed(answer=f"Come back at {n}", cause=cause) if 12 < n < 18 else passed())
    with pytest.raises(PipelineError, match="last 5 runs all failed, changed no file and answered 'Come back at 17'"):
        project.trial(18)
    result = project.trial(18).result
    assert (result.n_runs, result.typical, result.n_set_aside, len(project.rows())) == (18, 1, 5, 23)


def test_a_slow_pass_does_not_hide_a_row_of_empty_failures_that_began_after_it(project, stand_in):
    stand_in(lambda n, _: failed() if n > 13 else (n == 13 and wait_for_rows(project, 15), passed())[1])
    with pytest.raises(PipelineError, match="all failed, changed no file"):
        project.trial(30, jobs=2)
    result = project.trial(13).result
    assert (result.n_runs, result.typical) == (13, 1)


def test_failures_that_only_finish_before_the_passes_are_no_alarm_and_count(project, stand_in, monkeypatch):
    monkeypatch.setattr(alarms, "_FEWEST_TO_GIVE_UP", 4)
    stand_in(lambda n, _: failed() if n > 1 else (wait_for_rows(project, 4), passed())[1])
    result = project.trial(6, jobs=2).result
    assert (result.n_runs, result.n_set_aside) == (6, 0)


def test_a_row_of_failures_that_is_to_be_expected_is_no_alarm():
    runs = [Seen(number, "easy" if number % 2 else "hard", not number % 2, True, "") for number in range(40)]
    assert not sudden_empty_failures([*runs, *[Seen(0, "hard", True, True, "")] * 30])
    assert not sudden_empty_failures([*runs, *[Seen(0, "easy", True, True, "", is_bare=True)] * 30])
    assert sudden_empty_failures([*runs, *[Seen(0, "easy", True, True, "")] * 30])


def test_a_trial_in_which_nothing_passes_stops_early_with_the_checks_last_words(project, monkeypatch):
    monkeypatch.setattr(alarms, "_FEWEST_TO_GIVE_UP", 2)
    project.write(".gitignore", ".env")
    project.write(".env", "")
    project.describe({"check": "cat .env"})
    with pytest.raises(PipelineError, match=r"None of 2 runs has passed.*\.env: No such file"):
        project.trial(200)
    assert len(project.rows()) == 2


def test_an_error_in_one_job_does_not_lose_the_run_of_another(project, stand_in):
    together = Barrier(2)

    def agent(n, _):
        together.wait(60)
        if n == 1:
            raise PipelineError("Cannot copy the workspace")
        time.sleep(0.2)
        return passed()

    stand_in(agent)
    with pytest.raises(PipelineError, match="Cannot copy"):
        project.trial(2, jobs=2)
    assert len(project.rows()) == 1


def test_ctrl_c_keeps_the_runs_that_have_just_finished(project, stand_in, monkeypatch):
    def interrupted(futures, **_):
        wait(futures)
        raise KeyboardInterrupt

    stand_in(lambda *_: passed())
    monkeypatch.setattr(loop, "first_finished", interrupted)
    with pytest.raises(InterruptedTrialError):
        project.trial(5, jobs=2)
    assert len(project.rows()) == 2


def test_the_budget_stops_before_a_run_that_would_pass_it(project, stand_in):
    stand_in(lambda n, _: passed(grades={"cost_usd": 0.4} if n > 3 else {}))
    with pytest.raises(UsageError, match="the runs tell no cost"):
        project.trial(10, budget=1.5)
    assert project.trial(10, budget=1.5, jobs=4, restart=True).result.n_runs == 3
    assert "Stopped at 3 runs and $1.20" in project.said[-1]
