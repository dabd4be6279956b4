"""Embedding the definitions in someone else's, and reading results from a notebook."""

import subprocess
import sys
from datetime import date
from pathlib import Path

import dagster as dg
import polars as pl
import pytest

from lesson_pipeline import api
from lesson_pipeline.api import PipelineError, build_definitions, load, run
from lesson_pipeline.weekly.orchestration.launch import QUIET
from lesson_pipeline_tests.agent import Agent
from lesson_pipeline_tests.test_docs import examples
from lesson_pipeline_tests.weekly.analysis.stories import add


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    agent = Agent(tmp_path_factory.mktemp("api"))
    add(agent, 6, 0.5, weeks=[0, 0, 1], lessons=["x"])
    return agent, run(str(agent.path), agent.out)


def test_run_returns_the_tables_and_the_report_weeks_rows(ran):
    agent, published = ran
    assert (published.table("sessions").height, published.latest("sessions").height) == (6, 2)
    assert (published.week, published.latest("lessons")["lesson"].to_list()) == (date(2026, 3, 9), ["x"])
    assert load(agent.out) == published
    with pytest.raises(PipelineError, match=r"no table 'nope'.*holdout_causal"):
        published.table("nope")


def test_a_failure_is_a_pipeline_error_with_the_command_lines_message(tmp_path):
    with pytest.raises(PipelineError, match=r"There is no .*lessons\.duckdb"):
        load(tmp_path)


def test_a_bare_checkout_loads_the_whole_graph_on_the_sample():
    script = (
        "from lesson_pipeline.weekly.orchestration.standalone import defs\n"
        "print(defs.resolve_job_def('lesson_pipeline').partitions_def.get_first_partition_key())"
    )
    output = subprocess.check_output([sys.executable, "-c", script], cwd=Path(__file__).parents[1], text=True)
    assert output == "2026-03-02\n"


def test_our_job_holds_our_assets_only(agent):
    host = dg.Definitions(assets=[dg.asset(name="unrelated")(lambda: 1)], executor=dg.multiprocess_executor)
    merged = dg.Definitions.merge(build_definitions(agent.path, agent.out), host)
    keys = merged.resolve_job_def("lesson_pipeline").asset_layer.executable_asset_keys
    assert (dg.AssetKey("report") in keys, dg.AssetKey("unrelated") in keys) == (True, False)


def test_two_agents_load_beside_a_host_with_its_own_executor_partitions_and_sessions(agent, tmp_path):
    add(agent, 3, 0.5)
    daily = dg.asset(name="sessions", partitions_def=dg.DailyPartitionsDefinition("2026-01-01"))(lambda: 1)
    merged = dg.Definitions.merge(
        dg.Definitions(assets=[daily], executor=dg.multiprocess_executor),
        build_definitions(agent.path, agent.out, key_prefix="alice"),
        build_definitions(tmp_path / "not there yet", tmp_path / "other", key_prefix=["team", "bob"]),
    )
    dg.Definitions.validate_loadable(merged)
    assert {schedule.name for schedule in merged.schedules} == {"alice__weekly", "team__bob__weekly"}
    result = merged.resolve_job_def("alice__lesson_pipeline").execute_in_process(QUIET)
    assert {event.asset_key.path[0] for event in result.get_asset_materialization_events()} == {"alice"}
    assert agent.status()["outcome"] == "success"
    with pytest.raises(dg.Failure, match="not there yet does not exist"):
        merged.resolve_job_def("team__bob__lesson_pipeline").execute_in_process(QUIET)


def test_a_hosts_asset_gets_a_frame_and_leaves_the_status_alone(ran):
    agent, _ = ran
    status = agent.status()

    @dg.asset(ins={name: dg.AssetIn(key_prefix="lessons") for name in ("lesson_verdicts", "exposures")})
    def digest(lesson_verdicts: pl.DataFrame, exposures: pl.DataFrame):
        return lesson_verdicts.join(exposures, on=("week", "lesson")).height

    host = dg.Definitions(assets=[digest], jobs=[dg.define_asset_job("digests", [digest])])
    merged = dg.Definitions.merge(host, build_definitions(agent.path, agent.out, key_prefix="lessons"))
    assert merged.resolve_job_def("digests").execute_in_process(QUIET).output_for_node("digest") == 6
    assert merged.load_asset_value(["lessons", "sessions"]).height == 6
    assert agent.status() == status


def test_the_examples_in_the_docs_run(ran, monkeypatch, tmp_path):
    notebook, deployment = examples("operations.md", "python")
    monkeypatch.setattr(api, "run", lambda *_: ran[1])
    monkeypatch.chdir(tmp_path)
    (tmp_path / "lesson-output").symlink_to(ran[0].out)
    names = {}
    exec(notebook + deployment.replace("/srv", str(tmp_path)), names)
    dg.Definitions.validate_loadable(names["defs"])
    assert (names["verdicts"].height, names["lessons_to_archive"](names["verdicts"])) == (1, [])
