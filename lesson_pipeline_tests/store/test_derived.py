"""Derived tables are written in the background, which must hide no failure."""

import threading
from contextlib import closing

import pytest

from lesson_pipeline.store.database import Database
from lesson_pipeline.store.derived import Derived
from lesson_pipeline.tables.linked import FUNNEL, NOTES, QUARANTINE

ONE_NOTE = NOTES.from_tuples([("a note",)])


def test_a_table_can_be_read_before_it_is_written_and_closing_waits_for_the_write(tmp_path, monkeypatch):
    may_write, create = threading.Event(), Database.create
    monkeypatch.setattr(Database, "create", lambda *given: may_write.wait(60) and create(*given))
    with closing(Derived(tmp_path / "derived.duckdb")) as derived:
        derived.replace(NOTES, ONE_NOTE)
        assert derived.read(NOTES).equals(ONE_NOTE)
        may_write.set()
    with closing(Derived(tmp_path / "derived.duckdb")) as reopened:
        assert reopened.read(NOTES).equals(ONE_NOTE)


@pytest.mark.parametrize("wait", [Derived.flush, Derived.finish])
def test_a_failed_write_is_raised_by_whoever_waits_and_nothing_after_it_is_written(tmp_path, monkeypatch, wait):
    all_queued, append = threading.Event(), Database.append

    def failing(database, table, frame):
        all_queued.wait(60)
        if table is FUNNEL:
            raise OSError(28, "No space left on device")
        append(database, table, frame)

    monkeypatch.setattr(Database, "append", failing)
    with closing(Derived(tmp_path / "derived.duckdb")) as derived:
        for table in (NOTES, FUNNEL, QUARANTINE):
            derived.replace(table, table.empty())
        all_queued.set()
        with pytest.raises(OSError, match="No space"):
            wait(derived)
    with closing(Derived(tmp_path / "derived.duckdb")) as reopened:
        assert [reopened.has(table) for table in (NOTES, FUNNEL, QUARANTINE)] == [True, False, False]
