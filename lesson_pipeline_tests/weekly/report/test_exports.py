import json
from datetime import date, timedelta

import duckdb
import pytest

from lesson_pipeline.settings.declarations import Export, Settings
from lesson_pipeline.weekly.report.exports import loo_results
from lesson_pipeline.weekly.tables.published import PUBLISHED_TABLES
from lesson_pipeline_tests.agent import START
from lesson_pipeline_tests.weekly.analysis.stories import add, experiment


def test_loo_results_serves_both_readers(published):
    document = json.loads((published.out / "loo-results.json").read_text())
    assert document.pop("meta")["basis"] == "causal"
    results = document.pop("results")
    assert document == {entry["path"]: entry["shrunk_delta"] for entry in results}
    assert {"tools/helps", "deploy/SKILL"} < document.keys()
    assert (results[0]["path"], results[0]["delta"]) == ("tools/helps", pytest.approx(0.1, abs=0.005))
    assert results[0]["observational_delta"] < 0


def test_on_the_observational_basis_flagged_lessons_are_left_out(published):
    document = loo_results(published.results, Settings(export=Export(loo_basis="observational")))
    assert "tools/hurts" not in document
    assert all(entry["delta"] == entry["controlled_delta"] for entry in document["results"])


def test_without_a_holdout_the_basis_is_observational_and_no_lesson_displaces_a_key(agent):
    add(agent, 10, 0.6, lessons=["meta", "x"])
    add(agent, 100, 0.5)
    document = loo_results(agent.run(published=True).results, Settings())
    assert (document["meta"]["basis"], document["x"], len(document["results"])) == (
        "observational",
        pytest.approx(0.1),
        2,
    )


def test_the_database_holds_exactly_the_declared_tables(published):
    with duckdb.connect(published.out / "lessons.duckdb", read_only=True) as database:
        found = set(
            database.sql("SELECT table_name, column_name, data_type FROM information_schema.columns").fetchall()
        )
    assert found == {(t.name, name, kind.sql) for t in PUBLISHED_TABLES for name, (kind, _) in t.columns.items()}


def test_the_plain_methods_counts_stand_beside_what_survives(published):
    counts = {row["claim"]: (row["count"], row["survive"]) for row in published.results["plain_method"]}
    assert counts["holdout"] == (3, 3)
    assert counts["sign_flip"][1] == 1


def test_the_report_week_is_the_last_finished_one_and_the_open_week_is_provisional(agent):
    add(agent, 40, 0.5, weeks=[0])
    now = START + timedelta(days=3)
    only_open = agent.run(published=True, now=now).results
    assert (only_open["week"], only_open["is_complete"]) == (date(2026, 3, 2), False)
    add(agent, 40, 0.5, weeks=[2])
    later = agent.run(published=True, now=now + timedelta(weeks=2)).results
    assert (later["week"], later["is_complete"]) == (date(2026, 3, 2), True)
    assert [week["is_complete"] for week in later["weekly_kpi"]] == [True, False]
    assert agent.run(published=True, week=date(2026, 3, 11)).results["week"] == date(2026, 3, 9)


def test_what_changed_compares_with_what_was_said_not_with_what_is_now_known(agent):
    add(agent, 5, 0.5, kept=["x"])
    assert agent.run(published=True).results["changes"] is None
    experiment(agent, kept=0.6, withheld=0.5, others=0.5, weeks=[0, 1])
    tables = agent.run(published=True)
    assert tables.column("lesson_verdicts", "verdict") == ["promote", "promote"]
    assert tables.results["changes"]["verdicts"] == [{"lesson": "x", "before": "wait", "after": "promote"}]
