"""What each of the UI's buttons does, and what its pages show."""

import json
from datetime import timedelta
from pathlib import Path

import dagster as dg
import pytest

from lesson_pipeline import api
from lesson_pipeline.weekly import weeks
from lesson_pipeline.weekly.analysis.checks.registry import CHECKS
from lesson_pipeline.weekly.orchestration.chain import CHAIN
from lesson_pipeline.weekly.orchestration.job import STEPS
from lesson_pipeline.weekly.orchestration.launch import QUIET
from lesson_pipeline_tests.agent import PAIR_LOG, outcome
from lesson_pipeline_tests.weekly.analysis.stories import add
from lesson_pipeline_tests.weekly.orchestration.running import WEEKS, ended, execute, job_of, materialized, partitions

EMPTY_WEEKS = ["2026-03-23", "2026-03-30"]


def issues(agent):
    rows = api.load(agent.out).table("weekly_snapshot").filter(metric="reward").sort("week", "issue")
    return [(str(week), issue) for week, issue in rows.select("week", "issue").rows()]


def test_a_week_with_no_sessions_is_materialized_with_no_rows_and_is_issued_when_its_logs_arrive(history):
    result = execute(history, "weekly_snapshot", weeks=(WEEKS[-1], EMPTY_WEEKS[-1]))
    shown = {each.partition: each.metadata for each in materialized(result)}
    assert {week: each["dagster/partition_row_count"].value for week, each in shown.items()} == {
        WEEKS[-1]: 2,
        **dict.fromkeys(EMPTY_WEEKS, 0),
    }
    assert "this week has no sessions" in shown[EMPTY_WEEKS[0]]["preview_shows"].value
    assert not shown[EMPTY_WEEKS[0]]["preview"].records
    add(history, 40, 0.5, weeks=[3])
    history.run(published=True)
    assert issues(history)[2:] == [(WEEKS[-1], 1), (WEEKS[-1], 2), (EMPTY_WEEKS[0], 1)]


def test_a_first_run_over_recent_empty_weeks_also_issues_the_weeks_that_are_owed(first_run, agent):
    agent.path = first_run[0].path
    result = execute(agent, weeks=EMPTY_WEEKS)
    assert result.success
    assert partitions(result) == partitions(first_run[1]) | dict.fromkeys(EMPTY_WEEKS)
    assert issues(agent) == [(week, 1) for week in WEEKS]


def test_the_report_alone_issues_the_weeks_that_are_owed(history):
    add(history, 40, 0.5, weeks=[3])
    history.run()
    assert list(partitions(execute(history, "report"))) == [EMPTY_WEEKS[0]]
    assert issues(history)[-1] == (EMPTY_WEEKS[0], 1)


def execute_check(agent, asset, name):
    job = api.build_definitions(agent.path, agent.out).resolve_implicit_global_asset_job_def()
    chosen = job.get_subset(asset_selection=set(), asset_check_selection={dg.AssetCheckKey(dg.AssetKey(asset), name)})
    result = chosen.execute_in_process(QUIET)
    assert ([each.check_name for each in result.get_asset_check_evaluations()], materialized(result)) == ([name], [])


def test_a_reading_that_finds_nothing_new_outdates_nothing_until_a_week_ends(history, monkeypatch):
    execute_check(history, "quarantine", "quarantine_rate")
    assert execute(history, "report").success
    next_week = weeks.clock() + timedelta(weeks=1)
    monkeypatch.setattr(weeks, "clock", lambda: next_week)
    assert execute(history, "quarantine").success
    assert not execute(history, "report").success
    assert ended(history, "blocked", "earlier reading")


def test_a_reading_that_finds_a_log_gone_has_a_note_to_publish_and_so_outdates_the_tables(history):
    pair_log = history.write(PAIR_LOG, [outcome("one more", reward=0.5)])
    history.run(published=True)
    pair_log.unlink()
    assert execute(history, "raw_outcomes").success
    assert not execute(history, "report").success


def test_materializing_one_asset_leaves_the_last_publications_status(history):
    published = history.status()
    for _ in range(2):
        result = execute(history, "holdout_causal")
        status = history.status()
        assert status.pop("partial_run")["run_id"] == result.run_id
        assert (status, status["outcome"]) == (published, "success")


def test_materializing_one_asset_does_not_turn_a_failure_into_a_success(history):
    (history.out / "status.json").write_text(json.dumps(history.status() | {"outcome": "failed"}))
    assert execute(history, "weekly_context").success
    assert ended(history, "incomplete", "published nothing", "materialize the asset `report`")


def evaluation(result, name):
    return next(each for each in result.get_asset_check_evaluations() if each.check_name == name)


def test_a_floor_check_gives_the_floors_and_each_tables_own_count(history):
    history.settings("[holdout]\nmin_kept = 200")  # Each week adds 160 kept sessions, on two metrics.
    detail = evaluation(execute(history, "holdout_causal"), "causal_floor").metadata["detail"].value
    assert "needs 200 kept sessions and 10 withheld" in detail
    assert "2 of 6 rows in holdout_causal and 2 of 6 rows in holdout_by_version" in detail


def test_a_note_is_shown_as_passed_with_its_message_and_a_warning_is_not(agent):
    add(agent, 3, 0.5)
    agent.link()
    result = execute(agent, "sessions")
    note, warning = evaluation(result, "enough_sessions"), evaluation(result, "logs_fresh")
    assert (note.passed, warning.passed, warning.severity) == (True, False, dg.AssetCheckSeverity.WARN)
    assert "Keep collecting" in note.metadata["detail"].value


def specs_of(source, out):
    return {spec.key.path[-1]: spec for spec in api.build_definitions(source, out).resolve_all_asset_specs()}


def test_each_source_shows_its_path(agent):
    agent.settings('[inputs]\ndropout_dir = "/var/log/coins"\nlesson_dirs = ["rules"]')
    specs = specs_of(agent.path, agent.out)
    assert all("path" in spec.metadata for spec in specs.values() if spec.group_name == "source")
    assert [specs[name].metadata["path"].value for name in ("dropout", "pair_log", "lesson_files")] == [
        "/var/log/coins/*.jsonl",
        f"{agent.path}/state/lesson-thompson/sessions.jsonl",
        f"{agent.path}/rules",
    ]
    export = agent.write("export.csv", "session_id\n")
    assert specs_of(export, agent.out)["outcomes"].metadata["path"].value == str(export)


def test_the_descriptions_and_the_lineage_say_where_verdicts_come_from(agent):
    specs = specs_of(agent.path, agent.out)
    assert dg.AssetKey("holdout_by_version") in {dep.asset_key for dep in specs["lesson_verdicts"].deps}
    for name in ("holdout_causal", "lesson_verdicts"):
        assert "Verdicts rest on `holdout_by_version`" in specs[name].description


def test_every_asset_is_described_counted_previewed_and_descends_from_the_logs(first_run):
    agent, result = first_run
    definitions = api.build_definitions(agent.path, agent.out)
    specs = definitions.resolve_all_asset_specs()
    assert all(spec.description and spec.group_name != "default" for spec in specs)
    computed = {spec.key for spec in specs if spec.group_name != "source"}
    assert dg.AssetSelection.assets("report").upstream().resolve(definitions.resolve_asset_graph()) == computed
    assert {spec.key.path[0] for spec in specs if not spec.deps} == {"source"}

    latest = {each.asset_key: each.metadata for each in materialized(result)}
    assert latest.keys() == computed
    assert all({"dagster/row_count", "preview", "preview_shows"} <= metadata.keys() for metadata in latest.values())
    assert latest[dg.AssetKey("sessions")]["dagster/row_count"].value == 3000
    assert {each.check_name for each in result.get_asset_check_evaluations()} == {check.name for check in CHECKS}


def test_a_preview_has_the_report_weeks_reward_rows_rounded_and_says_so(first_run):
    (causal,) = materialized(first_run[1], "holdout_causal")
    (row,) = (record.data for record in causal.metadata["preview"].records)
    assert (row["week"], row["metric"], causal.metadata["dagster/row_count"].value) == (WEEKS[-1], "reward", 6)
    caption = f"1 of 1 row with week = {WEEKS[-1]} and metric = reward. The whole table has 6 rows."
    assert causal.metadata["preview_shows"].value == caption
    assert row["delta"] == pytest.approx(0.1, abs=0.01)
    assert len(str(row["ci_low"])) <= len("0.01234")


def test_a_preview_of_five_rows_says_of_how_many(first_run):
    def caption(name):
        return materialized(first_run[1], name)[0].metadata["preview_shows"].value

    assert caption("raw_outcomes") == caption("category_match") == "5 of 3,000 rows."
    assert caption("sessions") == f"5 of 1,000 rows with week = {WEEKS[-1]}. The whole table has 3,000 rows."


@pytest.mark.parametrize(
    ("words", "asset"),
    [
        ("jsonl", "raw_outcomes"),
        ("category", "category_match"),
        ("leave one out", "observational_loo"),
        ("sign flip", "selection_bias"),
        ("lesson_delta", "weekly_kpi"),
    ],
)
def test_a_search_of_the_names_of_assets_and_groups_finds_each_step(first_run, words, asset):
    specs = specs_of(first_run[0].path, first_run[0].out)
    found = [name for name, spec in specs.items() if all(word in f"{name} {spec.group_name}" for word in words.split())]
    assert asset in found
    assert {specs[name].group_name for name in found} == {specs[asset].group_name}


def test_the_job_and_the_manual_list_the_steps_with_assets_of_the_right_groups(agent):
    specs, manual = specs_of(agent.path, agent.out), (Path(__file__).parents[3] / "docs/operations.md").read_text()
    description = job_of(agent.path, agent.out).description
    for group in CHAIN:
        assets = ", ".join(f"`{name}`" for name in group.main_assets)
        assert {specs[name].group_name for name in group.main_assets} == {group.name}
        assert f"{group.purpose}: {assets}" in description
        assert f"| {group.purpose} | {assets} | `{group.name}` |" in manual


def last_message(instance, result):
    """The last that our code logged."""
    return [entry.user_message for entry in instance.all_logs(result.run_id) if not entry.dagster_event][-1]


def test_a_run_that_publishes_nothing_ends_its_log_with_what_to_materialize(history):
    """After a failure, Dagster re-executes only the first of the three runs of "Materialize all"."""
    first_of_three = [table.name for step in STEPS for table in step.tables]
    add(history, 1, 0.5)
    with dg.DagsterInstance.ephemeral() as instance:
        assert "materialize all assets" in last_message(instance, execute(history, "quarantine", instance=instance))
        again = execute(history, *first_of_three, instance=instance)
        assert again.success
        assert "materialize the asset `report`" in last_message(instance, again)
    assert execute(history, "report").success
    assert api.load(history.out).table("sessions").height == 3001
