"""What users stored with a released format opens, whole, in this release.

Each file in `stores/` was written by the release of its format, from the rows in `write_history`. Never rewrite one.
"""

import gzip
from pathlib import Path

import duckdb
import pytest

from lesson_pipeline.store.migrations import FORMAT_VERSION
from lesson_pipeline_tests.agent import OUTCOMES, UUID, at, iso, outcome

STORES = Path(__file__).with_name("stores")


def write_history(agent):
    agent.record("5e74", grade=0.8, cc_session_uuid=UUID, grades={"harm": 1}, lesson_events=[{"lesson_file": "event"}])
    agent.dropout(UUID, at(minutes=-5), ["out"], ["in"])
    agent.injection(UUID, at(minutes=-5), [{"path": "in", "matched_by": ["keyword"]}])
    agent.write(OUTCOMES, [outcome("a1", iso(hours=1), reward=0.3, grades={"speed": 0.5}, lessons=["in"], epsilon=0.1)])
    agent.append(OUTCOMES, "torn\n")


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION))
def test_a_store_opens_whole_after_its_logs_are_gone(agent, version):
    (agent.out / "internal").mkdir(parents=True)
    stored = gzip.decompress((STORES / f"format-{version}.duckdb.gz").read_bytes())
    (agent.out / "internal/store.duckdb").write_bytes(stored)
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
    assert tables.column("quarantine", "raw") == ["torn"]
    with duckdb.connect(agent.out / "lessons.duckdb", read_only=True) as database:
        assert database.sql("SELECT DISTINCT issue, year(issued_at) FROM weekly_snapshot").fetchall() == [(1, 2026)]
        assert database.sql("SELECT count(*) FROM snapshot_verdicts").fetchall() == [(3,)]
