"""The job as the UI and the daemon run it: whole, in part, and again after a failure."""

import logging
import os
import subprocess
from contextlib import closing
from datetime import UTC, datetime
from uuid import uuid4
from zoneinfo import ZoneInfo

import dagster as dg
import duckdb
import polars as pl
import pytest
from cronsim import CronSim

from lesson_pipeline import api
from lesson_pipeline.core.errors import UsageError
from lesson_pipeline.weekly.analysis.estimates import holdout
from lesson_pipeline.weekly.orchestration.home import open_instance
from lesson_pipeline.weekly.orchestration.io_manager import TableManager
from lesson_pipeline.weekly.orchestration.launch import QUIET
from lesson_pipeline.weekly.store.derived import TableFiles
from lesson_pipeline.weekly.store.folder import OutputFolder
from lesson_pipeline.weekly.tables.estimates import HOLDOUT_CAUSAL
from lesson_pipeline_tests.agent import OUTCOMES
from lesson_pipeline_tests.weekly.analysis.stories import add
from lesson_pipeline_tests.weekly.orchestration.running import (
    JOB,
    WEEKS,
    ended,
    execute,
    job_of,
    materialized,
    partitions,
)


def test_a_run_issues_the_weeks_owed_and_a_range_issues_its_own_with_the_same_numbers(first_run, history):
    owed = partitions(first_run[1])
    assert owed == pytest.approx(dict(zip(WEEKS, (0, 0.1, 0.2), strict=True)), abs=0.002)
    again = execute(history, "weekly_snapshot", "report", weeks=WEEKS[1:])
    assert partitions(again) == {week: owed[week] for week in WEEKS[1:]}
    assert api.load(history.out).table("weekly_snapshot").filter(metric="reward")["issue"].to_list() == [1, 1, 1, 2, 2]
    (nothing_owed,) = materialized(execute(history, "weekly_snapshot"))
    assert (nothing_owed.partition, nothing_owed.metadata["dagster/row_count"].value) == (None, 10)


def test_a_run_that_is_interrupted_between_our_steps_says_so(history, monkeypatch):
    def interrupted(*_):
        raise dg.DagsterExecutionInterruptedError

    monkeypatch.setattr(TableManager, "handle_output", interrupted)
    assert not execute(history).success
    assert history.status()["outcome"] == "interrupted"


def run_in_host(history, host, selection, **options):
    ours = api.build_definitions(history.path, history.out, **options)
    job = dg.Definitions(jobs=[dg.define_asset_job("theirs", dg.AssetSelection.assets(*selection))])
    merged = dg.Definitions.merge(ours, host, job)
    return merged.resolve_job_def("theirs").execute_in_process(QUIET, raise_on_error=False)


def test_a_run_that_a_hosts_check_stops_after_one_step_does_not_stay_running(history):
    @dg.asset_check(asset="weekly_context", blocking=True)
    def refusing():
        return dg.AssetCheckResult(passed=False)

    assert not run_in_host(history, dg.Definitions(asset_checks=[refusing]), ["weekly_context", "report"]).success
    assert history.status()["outcome"] == "interrupted"


def test_a_hosts_asset_named_report_is_not_taken_for_ours(history):
    @dg.asset
    def report():
        return 1

    selection = [["ours", "weekly_context"], "report"]
    assert run_in_host(history, dg.Definitions(assets=[report]), selection, key_prefix="ours").success
    assert history.status()["partial_run"]["outcome"] == "incomplete"


def test_the_command_line_runs_with_dagsters_storage_in_another_place(tmp_path):
    folder, run_id = OutputFolder(tmp_path), str(uuid4())
    folder.dagster_home.mkdir(parents=True)
    (folder.dagster_home / "dagster.yaml").write_text(f"storage: {{sqlite: {{base_dir: '{tmp_path / 'elsewhere'}'}}}}")
    with open_instance(folder, print, run_id) as instance:
        assert dg.GraphDefinition("empty").to_job().execute_in_process(QUIET, instance, run_id=run_id).success
    assert (tmp_path / "elsewhere/history/runs" / f"{run_id}.db").exists()


def test_a_reversed_range_is_refused(history):
    assert not execute(history, "weekly_snapshot", weeks=(WEEKS[-1], WEEKS[0])).success
    assert ended(history, "failed", "reversed")


def test_the_partitions_begin_with_the_history_also_once_a_stray_row_is_mended(agent):
    add(agent, 2, 0.5)
    clean = (agent.path / OUTCOMES).read_text()
    add(agent, 1, 0.5, weeks=[-4])
    stray = (agent.path / OUTCOMES).read_text().removeprefix(clean)
    agent.run(published=True)
    assert job_of(agent.path, agent.out).partitions_def.get_first_partition_key() == "2026-02-02"
    agent.write(OUTCOMES, clean + stray.replace("2026-02-02", "2026-03-02"))
    agent.run(published=True)
    assert job_of(agent.path, agent.out).partitions_def.get_first_partition_key() == WEEKS[0]


@pytest.mark.parametrize("name", ["sessions", "weekly_kpi"])
def test_an_asset_can_be_materialized_alone_and_then_the_report(history, name):
    assert [each.asset_key.path for each in materialized(execute(history, name))] == [[name]]
    assert execute(history, "report").success


def test_each_asset_can_be_launched_from_its_own_page_which_uses_dagsters_job_and_not_ours(history):
    job = api.build_definitions(history.path, history.out).resolve_implicit_global_asset_job_def()
    for key in job.asset_layer.executable_asset_keys:
        assert dg.validate_run_config(job.get_subset(asset_selection={key}))
    result = job.execute_in_process(QUIET, asset_selection=[dg.AssetKey("report")])
    assert (history.status()["outcome"], history.status()["run_id"]) == ("success", result.run_id)


def test_an_asset_whose_inputs_were_never_computed_says_what_to_materialize(agent):
    add(agent, 3, 0.5)
    assert not execute(agent, "selection_bias").success
    assert ended(agent, "blocked", "has not been computed", "Materialize")


def test_the_report_refuses_tables_of_other_settings(history):
    published = (history.out / "results.json").read_bytes()
    history.settings("[holdout]\nmin_kept = 5000")
    assert execute(history, "holdout_causal").success
    for name in ("weekly_snapshot", "report"):
        assert not execute(history, name).success
        assert ended(history, "blocked", "other settings", "Materialize")
    assert (history.out / "results.json").read_bytes() == published


def test_the_report_refuses_the_tables_from_before_a_blocked_ingestion(history):
    history.append(OUTCOMES, "".join(f"junk {n}\n" for n in range(11)))
    (check,) = execute(history).get_asset_check_evaluations()
    assert (check.check_name, check.passed) == ("quarantine_rate", False)
    assert not execute(history, "report").success
    assert ended(history, "blocked", "was blocked")
    assert TableFiles(OutputFolder(history.out).tables).read(HOLDOUT_CAUSAL).height == 6


@pytest.mark.parametrize("again", ["raw_outcomes", "lessons"])
def test_tables_of_two_readings_never_meet(history, again):
    add(history, 1, 0.5, lessons=["new"])
    history.lesson("unused")
    assert execute(history, again).success
    for name in ("report", "sessions" if again == "raw_outcomes" else "holdout_causal"):
        assert not execute(history, name).success
        assert ended(history, "blocked", "earlier reading")


def test_the_report_refuses_tables_from_before_a_change_to_only_a_lessons_history(agent):
    def git(*arguments, day="2026-03-01"):
        dates = dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), f"{day}T12:00:00Z")
        identity = ["-c", "user.name=A", "-c", "user.email=a@example.com"]
        subprocess.run(["git", *identity, *arguments], cwd=agent.path, env=os.environ | dates, check=True)

    agent.lesson("x", "The old text")
    git("init", "-q")
    git("add", "lessons")
    git("commit", "-qm", "Old")
    agent.lesson("x", "The new text")
    add(agent, 3, 0.5, lessons=["x"], weeks=[0, 2])
    before = agent.run()
    agent.run(until="lessons")  # As far as a killed run came.
    assert execute(agent, "report").success
    git("commit", "-qam", "New", day="2026-03-10")
    after = agent.run(until="lessons")
    assert after["lessons"].equals(before["lessons"])
    assert not execute(agent, "report").success
    assert ended(agent, "blocked", "earlier reading")


def test_a_failed_floor_check_blocks_publishing_also_for_a_later_run_of_the_report_alone(history, monkeypatch):
    published = (history.out / "results.json").read_bytes()
    estimate = holdout.estimate_effects
    monkeypatch.setattr(
        holdout, "estimate_effects", lambda *given: [rows.with_columns(n_kept=pl.lit(1)) for rows in estimate(*given)]
    )
    for name in ("holdout_causal", "weekly_snapshot", "report"):
        assert not execute(history, name).success
        assert ended(history, "blocked", "causal_floor")
    assert (history.out / "results.json").read_bytes() == published


def reconstructed(agent):
    return dg.build_reconstructable_job(job_of.__module__, "job_of", (str(agent.path), str(agent.out)))


def test_a_failed_write_fails_its_own_step_and_re_execution_completes_the_run(history, monkeypatch, tmp_path):
    write = pl.DataFrame.write_parquet

    def failing(frame, path, **options):
        if "holdout_causal" in str(path):
            raise OSError(28, "No space left on device")
        write(frame, path, **options)

    add(history, 40, 0.5, weeks=[3])
    (tmp_path / "home").mkdir()
    with dg.instance_for_test(temp_dir=str(tmp_path / "home")) as instance:
        with monkeypatch.context() as patch:
            patch.setattr(pl.DataFrame, "write_parquet", failing)
            failed = dg.execute_job(reconstructed(history), instance, run_config=QUIET)
        assert failed.get_failed_step_keys() == {"holdout_causal"}
        assert ended(history, "failed", "No space")
        options = dg.ReexecutionOptions.from_failure(failed.run_id, instance)
        again = dg.execute_job(reconstructed(history), instance, reexecution_options=options)
    assert (again.success, materialized(again, "sessions")) == (True, [])
    assert (history.status()["outcome"], history.status()["week"]) == ("success", "2026-03-23")


def in_processes(source, out):
    """Two steps, since each process costs seconds."""
    definitions = api.build_definitions(source, out)
    selection = dg.AssetSelection.assets("selection_bias", "report")
    job = dg.define_asset_job("in_processes", selection, executor_def=dg.multiprocess_executor)
    return dg.Definitions.merge(definitions, dg.Definitions(jobs=[job])).resolve_job_def("in_processes")


def test_a_process_for_each_step_gives_the_same_results_and_one_clock(history, tmp_path):
    before = api.load(history.out).results
    job = dg.build_reconstructable_job(__name__, "in_processes", (str(history.path), str(history.out)))
    (tmp_path / "home").mkdir()
    with dg.instance_for_test(temp_dir=str(tmp_path / "home")) as instance:
        result = dg.execute_job(job, instance, run_config=QUIET)
        first_step = min(stats.end_time for stats in instance.get_run_step_stats(result.run_id))
    after, status = api.load(history.out).results, history.status()
    assert after | {"run": None} == before | {"run": None}
    assert (status["outcome"], len(status["step_seconds"])) == ("success", 2)
    assert after["run"]["started_at"] == status["started_at"]
    assert datetime.fromisoformat(status["started_at"]).timestamp() <= first_step


def test_a_run_that_is_overtaken_between_two_steps_stops_and_leaves_the_status_alone(history):
    with dg.DagsterInstance.ephemeral() as instance:
        first = execute(history, "holdout_causal", instance=instance)
        second = execute(history, "weekly_kpi", instance=instance)
        job = job_of(history.path, history.out)
        with (
            dg.build_resources({"run": job.resource_defs[JOB]}, instance, dagster_run=first.dagster_run) as resources,
            pytest.raises(dg.Failure, match="has taken over"),
        ):
            resources.run.working_on("report").__enter__()
    assert history.status()["partial_run"]["run_id"] == second.run_id


def test_the_published_database_is_in_the_format_of_duckdb_1_0(first_run):
    with closing(duckdb.connect(first_run[0].out / "lessons.duckdb", read_only=True)) as database:
        [(tags,)] = database.sql("SELECT tags FROM duckdb_databases() WHERE database_name = 'lessons'").fetchall()
    assert tags["storage_version"] == "v1.0.0+"


def schedule_for(agent, text):
    agent.settings(f"[schedule]\n{text}")
    return api.build_definitions(agent.path, agent.out).resolve_schedule_def("weekly")


def test_the_schedule_is_on_and_takes_its_time_from_the_settings(agent, caplog):
    schedule = schedule_for(agent, 'cron = "30 7 * * 2"\ntimezone = "Europe/Paris"')
    assert (schedule.cron_schedule, schedule.execution_timezone) == ("30 7 * * 2", "Europe/Paris")
    assert (schedule.default_status.value, caplog.text) == ("RUNNING", "")
    with pytest.raises(UsageError, match=r"schedule\.cron"):
        schedule_for(agent, 'cron = "weekly-ish"')


@pytest.mark.parametrize(
    "zone", ["UTC", "Asia/Tokyo", "Asia/Kathmandu", "Pacific/Auckland", "Pacific/Kiritimati", "Pacific/Pago_Pago"]
)
def test_the_default_tick_comes_on_the_monday_after_the_weeks_end_in_every_zone(agent, zone, caplog):
    ticks = CronSim(schedule_for(agent, f'timezone = "{zone}"').cron_schedule, datetime.now(ZoneInfo(zone)))
    assert {next(ticks).astimezone(UTC).strftime("%A") for _ in range(53)} == {"Monday"}
    assert caplog.text == ""


def test_a_cron_that_fires_before_the_week_ends_gets_a_warning(agent, caplog):
    with caplog.at_level(logging.WARNING):
        schedule = schedule_for(agent, 'cron = "0 6 * * 1"\ntimezone = "Asia/Tokyo"')
    assert "almost a week late. Use '0 10 * * 1'" in caplog.text
    assert "almost a week late" in schedule.description
