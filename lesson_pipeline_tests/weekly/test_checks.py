"""Every check passes on a sound workspace, and each is shown failing."""

from datetime import timedelta

import polars as pl
import pytest

from lesson_pipeline.core.errors import BlockedError
from lesson_pipeline.settings.declarations import Settings
from lesson_pipeline.weekly.analysis.checks import floors
from lesson_pipeline.weekly.analysis.checks.check import Evidence
from lesson_pipeline.weekly.analysis.checks.registry import CHECKS
from lesson_pipeline.weekly.tables.published import DERIVED_TABLES
from lesson_pipeline_tests.agent import OUTCOMES, PAIR_LOG, RECORDS, START, Agent, at, iso, outcome
from lesson_pipeline_tests.weekly.analysis.stories import add, experiment

NOW = START + timedelta(weeks=1)


def ungraded(agent, n, **keys):
    agent.append(OUTCOMES, [outcome(f"ungraded-{index}", **keys) for index in range(n)])


def two_judges(agent):
    for week, judge in enumerate("ab"):
        agent.record(
            f"{week:08}", iso(weeks=week), llm_judge_meta={"judge_version": judge}, lesson_events=[{"lesson_file": "x"}]
        )


def two_rewards(agent):
    agent.record("aaaaaaaa", grade=0.9)
    agent.write(PAIR_LOG, [outcome("aaaaaaaa", reward=0.3)])


def holdout_stops(agent):
    for index in range(50):
        agent.dropout(f"later-{index:04}", at(days=1), matched=[])
        agent.injection(f"later-{index:04}", at(days=1), ["x"])


def one_harness_is_off(agent):
    add(agent, 40, 0.5, kept=["x"], harness="capless", epsilon=0.2)
    add(agent, 10, 0.5, withheld=["x"], harness="h")
    add(agent, 40, 0.5, kept=["x"], harness="capless", epsilon=0.2)


def one_coin_a_session(agent):
    add(agent, 80, 0.5, kept=["x", "y"])
    add(agent, 20, 0.5, withheld=["x", "y"])


def a_model_that_is_only_named_after_a_failure(agent):
    agent.write(OUTCOMES, [])
    add(agent, 600, 0.5, kept=["x"], model="m")
    add(agent, 200, 0.0, sd=0, kept=["x"], model="error")
    add(agent, 200, 0.45, withheld=["x"], model="m")


def one_batch_after_the_other(agent):
    add(agent, 30, 0.5, withheld=["y"], epsilon=0.5, weeks=[-1])
    add(agent, 30, 0.5, kept=["y"], epsilon=0.5)


def graded_without_a_hook_log(agent):
    agent.dropout("hooked", at(), matched=["x"])
    agent.append(OUTCOMES, [outcome(f"lost-{index}", iso(hours=2), reward=0.5) for index in range(300)])


def no_credentials(agent):
    names = [f"dead-{index:03}" for index in range(200)]
    agent.append(RECORDS, [outcome(name, failure_reason="auth", token_count=0) for name in names])
    agent.append(OUTCOMES, [outcome(name, lessons=[]) for name in names])


def a_grade_off_its_scale(agent):
    agent.append(OUTCOMES, [outcome(f"retried-{n}", lessons=[], grades={"retries": n}) for n in (1, 3)])


def too_few_sessions(agent):
    agent.write(OUTCOMES, [])
    add(agent, 104, 0.5)


FAULTS = {
    "several_rows": (
        lambda agent: agent.append(OUTCOMES, [outcome(name, grades={"tokens": n}) for name in "ab" for n in (1, 2)]),
        "2 of 2 sessions have several rows with different values of tokens",
    ),
    "arms_interleaved": (one_batch_after_the_other, "y was withheld 30 times in a row"),
    "all_off_fair": (
        lambda agent: add(agent, 9, 0.5, all_off=True, all_off_rate=0.1),
        "Log that rate and `all_off` for every session",
    ),
    "prediction_balanced": (a_model_that_is_only_named_after_a_failure, "between the arms of x"),
    "lesson_coins": (lambda agent: add(agent, 138, 0.5, kept=["y"]), "y (kept 138, withheld 0) is broken"),
    "dismissals": (
        lambda agent: agent.settings('[[verdicts.dismissed]]\nlesson = "z"\nreason = "why"'),
        "names z, but there is no such lesson",
    ),
    "independent_coins": (one_coin_a_session, "are withheld together"),
    "withheld_share": (one_harness_is_off, "in the harness capless, p < 0.001"),
    "missing_by_arm": (
        lambda agent: ungraded(agent, 20, withheld=["x"], epsilon=0.2),
        "0% of kept and 33% of withheld",
    ),
    "holdout_running": (holdout_stops, "50 lessons delivered and none withheld"),
    "both_arms_logged": (lambda agent: add(agent, 3, 0.5, kept=["x"], withheld=["x"]), "3 pairs of unknown order"),
    "harm_orientation": (lambda agent: add(agent, 9, 0.5, harm=0.1), "inverted"),
    "missing_rewards": (lambda agent: ungraded(agent, 500), "33% of sessions have no reward"),
    "join_rate": (lambda agent: agent.record("aaaaaaaa", iso(days=2)), "0 of 1,000 sessions"),
    "rewards_agree": (two_rewards, "100% differ"),
    "delivered_anyway": (
        lambda agent: add(agent, 40, 0.5, withheld=["x"], delivered_anyway=["x"]),
        "4.0 times the sessions",
    ),
    "causal_coverage": (lambda agent: add(agent, 1, 0.5, kept=list("abcd")), "1 of 5 matched lessons"),
    "judge_changed": (two_judges, "to b in the week of 2026-03-09"),
    "thin_weeks": (lambda agent: add(agent, 5, 0.5, weeks=[-1]), "2026-02-23 (too few sessions)"),
    "category_rate": (lambda agent: add(agent, 500, 0.5, category=None), "33% of sessions have no category"),
    "lesson_files": (lambda agent: agent.write("lessons/x.md", "No front matter."), "lessons/x.md (no front matter"),
    "lesson_history": (
        lambda agent: agent.settings('[lessons.same_versions]\nz = ["a", "b"]'),
        "names z, but there is no such lesson",
    ),
    "shared_ids": (
        lambda agent: agent.append(OUTCOMES, [outcome("same", iso(minutes=n), lessons=[]) for n in range(40)]),
        "The session id 'same' has 40",
    ),
    "hook_logs_found": (graded_without_a_hook_log, "Left out 300 sessions with a grade but no hook log"),
    "infrastructure_failures": (no_credentials, "200 sessions (17%) failed before the model answered"),
    "stray_times": (
        lambda agent: agent.append(OUTCOMES, [outcome("mistyped", "2020-03-02T09:00:00Z", reward=0.5, lessons=[])]),
        "session mistyped on 2020-03-02",
    ),
    "grades_on_scale": (a_grade_off_its_scale, "retries (1 of 2 values off its scale; they run from 1 to 3)"),
    "enough_sessions": (too_few_sessions, "Sessions with a reward: 104 of the 104 logged. An association takes 105."),
    "logs_fresh": (lambda agent: agent.settings("[checks]\nstale_days = 6"), "ended on 2026-03-02, 7 days before"),
}
NOTES = ("causal_coverage", "judge_changed", "thin_weeks", "enough_sessions")
BELOW_A_FLOOR = [
    (floors.observational_floor, "n_with", 4),
    (floors.observational_floor, "n_without", 99),
    (floors.causal_floor, "n_kept", 9),
    (floors.causal_floor, "n_delivered_anyway", 31),
    (floors.causal_floor, "n_order_unknown", 3),
    (floors.kpi_floor, "n_sessions", 29),
    (floors.kpi_floor, "n_withheld", 29),
]


def make_sound(agent):
    experiment(agent, kept=0.6, withheld=0.5, others=0.5)
    return agent


@pytest.fixture
def sound(agent):
    return make_sound(agent)


@pytest.fixture(scope="module")
def sound_tables(tmp_path_factory):
    return make_sound(Agent(tmp_path_factory.mktemp("sound"))).run(now=NOW)


def test_a_sound_workspace_passes_every_check(sound_tables):
    results = sound_tables["check_results"]
    assert set(results["name"]) == {check.name for check in CHECKS}
    assert results.remove("passed").is_empty()


@pytest.mark.parametrize("check", [check for check in CHECKS if not check.blocks], ids=lambda check: check.name)
def test_a_fault_fails_its_check(sound, check):
    cause, finding = FAULTS[check.name]
    cause(sound)
    result = sound.run(until=check.table.name, now=NOW).check(check.name)
    assert (result["passed"], result["severity"]) == (False, "warn")
    assert finding in result["detail"]
    assert result["is_note"] == (check.name in NOTES)


def test_many_unreadable_lines_block_the_run(sound):
    sound.append(OUTCOMES, "".join(f"junk {n}\n" for n in range(200)))
    with pytest.raises(BlockedError, match="The check quarantine_rate stopped the run"):
        sound.link()


@pytest.mark.parametrize(("check", "column", "value"), BELOW_A_FLOOR)
def test_an_estimate_below_a_floor_fails_a_blocking_check(sound_tables, check, column, value):
    tables = {table: sound_tables[table.name] for table in DERIVED_TABLES}
    tables[check.table] = tables[check.table].with_columns(pl.lit(value, pl.Int64).alias(column))
    result = check.result(check.evaluate(Evidence(tables.__getitem__, Settings(), NOW, None, "out")))
    assert (result["passed"], result["severity"]) == (False, "error")
    assert "2026-03-02 reward" in result["detail"]


def test_a_holdout_that_is_no_longer_logged_fails_its_check(sound):
    add(sound, 5, 0.5, lessons=["x"], weeks=[2])
    assert (
        "No session has logged a withholding rate since 2026-03-02" in sound.link().check("holdout_running")["detail"]
    )
