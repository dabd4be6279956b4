import subprocess
import sys
import time
from datetime import date
from pathlib import Path

import dagster as dg
import duckdb
import polars as pl
import pytest

from lesson_pipeline.analysis import holdout
from lesson_pipeline.analysis.checks.registry import CHECKS
from lesson_pipeline.errors import UsageError
from lesson_pipeline.orchestration.job import JOB, definitions_for
from lesson_pipeline.running.attempt import Request
from lesson_pipeline.store.database import Database
from lesson_pipeline.tables.estimates import LESSON_VERDICTS
from lesson_pipeline_tests.analysis.stories import add, experiment

ROOT = Path(__file__).parents[2]


def execute(agent, first=None, last=None, **options):
    """As the UI and the daemon do."""
    tags = {"dagster/asset_partition_range_start": first, "dagster/asset_partition_range_end": last} if first else {}
    job = definitions_for(Request(agent.path, agent.out)).resolve_job_def(JOB)
    return job.execute_in_process(tags=tags, raise_on_error=False, **options)


def partitions(result):
    issued = result.asset_materializations_for_node("weekly_snapshot")
    return {each.partition: each.metadata["lesson_delta"].value for each in issued if each.partition}


@pytest.fixture
def history(agent):
    for week, kept in enumerate((0.5, 0.6, 0.7)):
        experiment(agent, kept=kept, withheld=0.5, others=0.5, weeks=[week])
    return agent


def test_a_bare_checkout_loads_the_whole_graph_on_the_sample():
    script = (
        "from lesson_pipeline.definitions import defs\n"
        "print(defs.resolve_job_def('lesson_pipeline').partitions_def.get_first_partition_key())"
    )
    assert subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True) == "2026-03-02\n"


def test_every_asset_is_described_counted_previewed_and_descends_from_the_logs(history):
    definitions = definitions_for(Request(history.path, history.out))
    specs = definitions.resolve_all_asset_specs()
    assert all(spec.description and spec.group_name != "default" for spec in specs)
    assert dg.AssetSelection.assets("report").upstream().resolve(definitions.resolve_asset_graph()) == {
        spec.key for spec in specs if spec.group_name != "source"
    }
    assert {spec.key.path[0] for spec in specs if not spec.deps} == {"source"}

    result = execute(history)
    whole = {event.asset_key: event.materialization for event in result.get_asset_materialization_events()}
    assert len(whole) == len([spec for spec in specs if spec.deps])
    assert all({"dagster/row_count", "preview"} <= each.metadata.keys() for each in whole.values())
    assert whole[dg.AssetKey("sessions")].metadata["dagster/row_count"].value == 3000
    assert {each.check_name for each in result.get_asset_check_evaluations()} == {check.name for check in CHECKS}


def test_a_run_issues_the_weeks_owed_and_a_range_issues_its_own_with_the_same_numbers(history):
    owed = partitions(execute(history))
    assert owed == pytest.approx({"2026-03-02": 0, "2026-03-09": 0.1, "2026-03-16": 0.2}, abs=0.002)
    assert partitions(execute(history, "2026-03-09", "2026-03-16")) == {week: owed[week] for week in list(owed)[1:]}
    assert partitions(execute(history)) == {}
    with duckdb.connect(history.out / "lessons.duckdb", read_only=True) as database:
        assert database.sql("SELECT max(issue) FROM weekly_snapshot GROUP BY week ORDER BY week").fetchall() == [
            (1,),
            (2,),
            (2,),
        ]


def test_a_reversed_range_is_refused(history):
    assert not execute(history, "2026-03-16", "2026-03-02").success
    assert "reversed" in history.status()["cause"]


def test_older_logs_extend_the_partitions_backwards(history):
    history.link()
    add(history, 1, 0.5, weeks=[-4])
    history.link()
    weeks = definitions_for(Request(history.path, history.out)).resolve_job_def(JOB).partitions_def
    assert date.fromisoformat(weeks.get_first_partition_key()) == date(2026, 2, 2)


def test_a_failed_floor_check_blocks_publishing_also_for_a_later_run_of_the_report_alone(history, monkeypatch):
    assert execute(history).success
    published = (history.out / "results.json").read_bytes()
    estimate = holdout.estimate_effects
    monkeypatch.setattr(holdout, "estimate_effects", lambda *given: estimate(*given).with_columns(n_kept=pl.lit(1)))
    assert not execute(history).success
    assert (history.status()["outcome"], "causal_floor" in history.status()["cause"]) == ("blocked", True)
    assert not execute(history, asset_selection=[dg.AssetKey("report")]).success
    assert (history.out / "results.json").read_bytes() == published


def test_part_of_the_graph_runs_on_the_last_runs_tables_and_publishes_nothing(history):
    history.run()
    selection = [dg.AssetKey(name) for name in ("holdout_causal", "plateau", "lesson_verdicts", "adjusted_grades")]
    assert execute(history, asset_selection=selection).success
    assert (history.status()["outcome"], (history.out / "results.json").exists()) == ("incomplete", False)


@pytest.mark.parametrize("selection", [None, [dg.AssetKey("lesson_verdicts")]])
def test_a_table_that_cannot_be_written_fails_the_whole_job_or_its_own_step_alone(history, monkeypatch, selection):
    history.run()
    append = Database.append

    def failing(database, table, frame):
        if table is LESSON_VERDICTS:
            time.sleep(1)  # The run has gone on by then.
            raise OSError(28, "No space left on device")
        append(database, table, frame)

    monkeypatch.setattr(Database, "append", failing)
    assert not execute(history, asset_selection=selection).success
    assert (history.status()["outcome"], "No space" in history.status()["cause"]) == ("failed", True)
    assert not (history.out / "results.json").exists()
    with duckdb.connect(history.out / "internal/store.duckdb", read_only=True) as store:
        assert not store.sql("FROM weekly_snapshot").fetchall()


def test_the_schedule_is_on_and_takes_its_time_from_the_settings(history):
    history.settings('[schedule]\ncron = "30 7 * * 2"\ntimezone = "Europe/Paris"')
    schedule = definitions_for(Request(history.path, history.out)).resolve_schedule_def("weekly")
    assert (schedule.cron_schedule, schedule.execution_timezone, schedule.default_status.value) == (
        "30 7 * * 2",
        "Europe/Paris",
        "RUNNING",
    )
    history.settings('[schedule]\ncron = "weekly-ish"')
    with pytest.raises(UsageError, match=r"schedule\.cron"):
        definitions_for(Request(history.path, history.out))
