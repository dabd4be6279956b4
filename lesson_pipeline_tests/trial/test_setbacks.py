"""Outages, crashes, usage limits, and failures that say nothing about the lessons."""

from pathlib import Path

import pytest

from lesson_pipeline.core.errors import PipelineError, UsageError
from lesson_pipeline.trial.running import setbacks
from lesson_pipeline.trial.running.setbacks import Losses, Seen, sudden_empty_failures
from lesson_pipeline_tests.trial.conftest import withheld


def counting(project, script, *tasks):
    """An agent that knows, as `$n`, which attempt this is."""
    count = f"{project.counter()}/count"
    command = f"cksum CLAUDE.md >> {count}; n=$(wc -l < {count}); {script}"
    project.describe(*(tasks or [{"check": "test -f solved"}]), command=command, writable=[project.counter()])
    return Path(count)


def test_an_outage_is_no_score_and_the_runs_come_back_with_their_coins(project):
    seen = counting(project, "[ $n -gt 10 ] || { echo Connection refused >&2; exit 1; }; touch solved")
    with pytest.raises(PipelineError, match=r"no score.*Connection refused"):
        project.trial(1, seed=None)
    assert project.rows() == []
    project.trial(1, seed=None)
    assert [row["reward"] for row in project.rows()] == [1]
    assert len(set(seen.read_text().splitlines())) == 1
    assert (project.out / "runs/00001-attempt-3/agent.err").read_text() == "Connection refused\n"


def test_a_run_that_always_crashes_while_others_work_is_a_failure_and_blocks_nothing(project):
    counting(project, "if grep -q twice CLAUDE.md; then echo Oops >&2; exit 1; fi; touch solved")
    project.trial(8)
    assert len(project.rows()) == 8
    assert {(row["reward"], "claude/tests" in withheld(row)) for row in project.rows()} == {(1, True), (0, False)}


def test_lost_attempts_that_follow_a_coin_put_its_result_in_doubt(project):
    again = f"{project.counter()}/again"
    counting(project, f"if grep -q twice CLAUDE.md && ! rmdir {again}; then mkdir {again}; exit 1; fi; touch solved")
    result = project.trial(40).result
    style, tests = result.lessons
    assert (tests.lost.withheld, tests.lost.follows_coin, style.lost.follows_coin) == (0, True, False)
    assert result.trust.level != "yes"


@pytest.mark.parametrize("status", [0, 1])
def test_a_usage_limit_pauses_the_trial_and_scores_nothing(project, status):
    limited = f"echo Usage limit reached. Try again tomorrow.; exit {status}"
    counting(project, f"if [ $n -gt 2 ] && [ $n -lt 7 ]; then {limited}; fi; touch solved")
    project.trial(6, jobs=2)
    assert [row["reward"] for row in project.rows()] == [1] * 6
    assert any("All jobs pause" in line for line in project.said)


def test_a_limit_is_waited_out_for_hours_with_few_attempts():
    losses, now, responses = Losses(set(), has_scores=True), 0.0, []
    while "stop" not in responses:
        responses.append(losses.lost(1, "limit", now))
        now = losses.resume_at
    assert now > 24 * 3600
    assert len(responses) == 8 + 143  # Eight in the first 635 s, as the pause doubles, and then one every ten minutes.


def test_a_sudden_row_of_empty_failures_stops_the_trial_and_does_not_count(project):
    counting(project, "if [ $n -gt 12 ] && [ $n -lt 18 ]; then echo Come back at $n; else touch solved; fi")
    with pytest.raises(PipelineError, match="last 5 runs all failed, changed no file and answered 'Come back at 17'"):
        project.trial(18)
    result = project.trial(18).result
    assert (result.n_runs, result.typical, result.n_set_aside, len(project.rows())) == (18, 1, 5, 23)


def test_a_row_of_failures_on_tasks_that_often_fail_so_is_no_alarm():
    runs = [Seen(number, "easy" if number % 2 else "hard", not number % 2, True, "") for number in range(40)]
    assert not sudden_empty_failures([*runs, *[Seen(0, "hard", True, True, "")] * 30])
    assert sudden_empty_failures([*runs, *[Seen(0, "easy", True, True, "")] * 30])


def test_a_trial_in_which_nothing_passes_stops_early_with_the_checks_last_words(project, monkeypatch):
    monkeypatch.setattr(setbacks, "_FEWEST_TO_GIVE_UP", 4)
    project.write(".gitignore", ".env")
    project.write(".env", "")
    project.describe({"check": "cat .env"})
    with pytest.raises(PipelineError, match=r"None of 4 runs has passed.*\.env: No such file"):
        project.trial(200)
    assert len(project.rows()) == 4


def test_the_budget_stops_before_a_run_that_would_pass_it(project):
    project.describe()
    with pytest.raises(UsageError, match="the runs tell no cost"):
        project.trial(10, budget=1.5)
    project.describe({"check": None, "grader": """echo '{"reward": 0.5, "grades": {"cost_usd": 0.4}}'"""})
    assert project.trial(10, budget=1.5, jobs=4, restart=True).result.n_runs == 3
    assert "Stopped at 3 runs and $1.20" in project.said[-1]
