"""What users stored with a released format opens, whole, in this release.

Each file in `stores/` was written by the release of its format, from the rows of a function here. Never rewrite one.
"""

import gzip
from pathlib import Path

import duckdb
import pytest

from lesson_pipeline.weekly.store.migrations import FORMAT_VERSION
from lesson_pipeline.weekly.tables.stored import STORED_TABLES
from lesson_pipeline_tests.agent import OUTCOMES, RECORDS, UUID, at, iso, outcome
from lesson_pipeline_tests.weekly.store.stored import ingest, rows

STORES = Path(__file__).with_name("stores")


def put_in_place(agent, name):
    stored = gzip.decompress((STORES / f"{name}.duckdb.gz").read_bytes())
    agent.write(agent.out / "internal/store.duckdb", stored)
    return stored


def write_history(agent):
    agent.record("5e74", grade=0.8, cc_session_uuid=UUID, grades={"harm": 1}, lesson_events=[{"lesson_file": "event"}])
    agent.dropout(UUID, at(minutes=-5), ["out"], ["in"])
    agent.injection(UUID, at(minutes=-5), [{"path": "in", "matched_by": ["keyword"]}])
    agent.write(OUTCOMES, [outcome("a1", iso(hours=1), reward=0.3, grades={"speed": 0.5}, lessons=["in"], epsilon=0.1)])
    agent.append(OUTCOMES, "torn\n")


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_store_opens_whole_after_its_logs_are_gone(agent, version):
    put_in_place(agent, f"format-{version}")
    tables = agent.run(published=True, moved=True)
    assert tables.column("grades", "value") == [1, 0.8, 0.3, 0.5]
    assert tables.pairs("exposures", "matched_by") == [
        ("5e74", "event", None),
        ("5e74", "in", "keyword"),
        ("a1", "in", None),
    ]
    assert tables.pairs("assignments", "arm", "epsilon") == [
        ("5e74", "in", "kept", 0.2),
        ("5e74", "out", "withheld", 0.2),
        ("a1", "in", "kept", 0.1),
    ]
    assert tables.column("quarantine", "line") == [2]
    with duckdb.connect(agent.out / "lessons.duckdb", read_only=True) as database:
        assert database.sql("SELECT DISTINCT issue, year(issued_at) FROM weekly_snapshot").fetchall() == [(1, 2026)]
        assert database.sql("SELECT count(*) FROM snapshot_verdicts").fetchall() == [(3,)]


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION))
def test_a_migration_reads_unchanged_logs_again_for_the_keys_that_are_new(agent, version):
    write_history(agent)
    put_in_place(agent, f"format-{version}")
    stored = ingest(agent, moved=True)
    assert (stored.ingested.lines_read, stored.rewards, stored.raw.dropout.height) == (5, [0.3], 1)
    assert [note for note in stored.notes if note.startswith(("Kept", "Replaced"))] == []


def test_the_stored_tables_change_only_with_the_format_version(agent):
    put_in_place(agent, f"format-{FORMAT_VERSION}")
    with duckdb.connect(agent.out / "internal/store.duckdb", read_only=True) as store:
        found = store.sql(
            "SELECT table_name, column_name, data_type FROM duckdb_columns() WHERE NOT internal"
        ).fetchall()
    declared = {(table.name, name, kind.sql) for table in STORED_TABLES for name, (kind, _) in table.columns.items()}
    assert {column for column in found if column[0] != "meta"} == declared


def prune_history(agent, run):
    """`format-1-pruned` was written by `run` as released. The logs are left as they were at its last run."""
    agent.settings("[inputs]\nreward_scale = [0, 100]")
    agent.write(OUTCOMES, rows(1, reward=80))
    run()
    agent.settings("[inputs]\nreward_scale = [0, 10]")
    agent.write(OUTCOMES, rows(2, 1, reward=6))
    for index, cost in enumerate((0.5, 2.5, 3.5)):
        agent.record(f"r{index}", iso(days=index), 7, grades={"cost_usd": cost, "Harm": 1}, agent="ada")
    run()
    agent.write(OUTCOMES, rows(1, 2, reward=6))
    agent.write(RECORDS, (agent.path / RECORDS).read_text().splitlines(keepends=True)[-1])
    run()


def test_a_store_with_pruned_logs_migrates_whole_after_a_backup(agent):
    prune_history(agent, lambda: None)
    before = put_in_place(agent, "format-1-pruned")
    stored = ingest(agent)
    [backup] = (agent.out / "internal/backups").iterdir()
    assert backup.read_bytes() == before
    # The scale of 0 to 100 was never recorded, and only the record that is still there can be read for `agent`.
    assert stored.rewards == [None, 0.6, 0.6]
    assert f"1 row of {OUTCOMES} (2026-03-02) as ungraded" in stored.said
    assert stored.raw.records.sort("ts").select("reward", "agent").rows() == [(0.7, None), (0.7, None), (0.7, "ada")]
    # That release dropped the cost of 2.5, so the 0.5 beside it would pull the mean down.
    assert stored.grades == [("cost_usd", 3.5), *[("harm", 1)] * 3]
    assert "`cost_usd` is not used in 1 row" in agent.run(until="ingestion").column("notes", "note")[0]
