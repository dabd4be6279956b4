"""A second run reads only what changed, ends where a fresh run does, and loses nothing."""

import dataclasses
import gzip
import hashlib
import json
import os
import random
import shutil
from contextlib import closing
from datetime import timedelta

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from lesson_pipeline.errors import BlockedError, PipelineError, UsageError
from lesson_pipeline.ingest import reading, workers
from lesson_pipeline.ingest.logs import LOGS
from lesson_pipeline.simulation.model import simulate
from lesson_pipeline.simulation.scenario import Scenario, long_tail
from lesson_pipeline.simulation.workspace import write_workspace
from lesson_pipeline.store import migrations
from lesson_pipeline.store.database import Database
from lesson_pipeline.tables.stored import RAW_QUARANTINE, RAW_RECORD_GRADES, RAW_RECORD_LESSONS, RAW_RECORDS
from lesson_pipeline_tests.agent import OUTCOMES, RECORDS, START, Agent, iso, outcome

ARCHIVE = "state/sessions/session-records-archive-1.jsonl"


def simulated(agent, weeks=range(2), seed=0):
    scenario = Scenario(long_tail(6, 2, 0, 0), n_sessions=60, n_weeks=3, rematch=0.3, seed=seed)
    write_workspace(simulate(scenario), agent.path, weeks, lists_kept_from=1, pair_log=True)


def lines(agent, name=RECORDS):
    return (agent.path / name).read_text().splitlines(keepends=True)


def assert_same(first, second):
    assert first.keys() == second.keys()
    for name in first.keys() - {"check_results"}:
        assert_frame_equal(first[name], second[name], check_exact=True)


def stored(out, table):
    with closing(Database(out / "internal/store.duckdb", read_only=True)) as store:
        return store.read(table)


def rows(n, start=0):
    return [outcome(f"s{index}", iso(hours=index), reward=0.5, lessons=["x"]) for index in range(start, start + n)]


def append_a_week(agent):
    simulated(agent, range(2, 3))


def reorder(agent):
    agent.write(RECORDS, "".join(reversed(lines(agent))))


def regrade_keeping_size_and_time(agent):
    path = agent.path / RECORDS
    before = path.stat()
    agent.write(RECORDS, path.read_text().replace('"trajectory_grade": 0.5', '"trajectory_grade": 0.1'))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size


def rotate_some(agent):
    agent.write(ARCHIVE, "".join(lines(agent)[:10]).replace('"timer"', '"cron"'))
    agent.write(RECORDS, "".join(lines(agent)[10:]))


def rotate_all_and_go_on(agent):
    (agent.path / RECORDS).rename(agent.path / ARCHIVE)
    append_a_week(agent)


def compress(agent):
    for path in list(agent.path.glob("state/lesson-trajectories/*")):
        path.with_suffix(".jsonl.gz").write_bytes(gzip.compress(path.read_bytes()))
        path.unlink()


@pytest.mark.parametrize(
    "change", [append_a_week, reorder, regrade_keeping_size_and_time, rotate_some, rotate_all_and_go_on, compress]
)
def test_a_second_run_ends_where_a_fresh_one_does(agent, tmp_path, change):
    simulated(agent)
    agent.link()
    change(agent)
    assert_same(agent.link(), agent.link(out=tmp_path / "fresh"))


def test_only_new_lines_are_read(agent):
    agent.write(OUTCOMES, rows(50))
    assert agent.link().ingested.lines_read == 50
    assert agent.link().ingested.files_read == 0
    agent.append(OUTCOMES, rows(3, start=50))
    assert agent.link().ingested.lines_read == 3
    assert agent.link(rebuild=True).ingested.lines_read == 53


def test_a_half_written_last_line_is_read_once_it_is_complete(agent):
    last = json.dumps(rows(1, start=2)[0]) + "\n"
    agent.write(OUTCOMES, rows(2))
    agent.append(OUTCOMES, last[:30])
    assert agent.link().column("quarantine", "line") == [3]
    agent.append(OUTCOMES, last[30:])
    tables = agent.link()
    assert (tables["sessions"].height, tables["quarantine"].height, tables.funnel["lines_read"]) == (3, 0, 3)


def test_a_late_grade_reaches_its_session(agent):
    agent.record("aaaaaaaa", grade=None, lesson_events=[{"lesson_file": "x"}])
    key = agent.link().column("sessions", "session_key")
    agent.write(RECORDS, lines(agent)[0].replace("null", "0.75"))
    assert agent.link()["sessions"].select("session_key", "reward").rows() == [(*key, 0.75)]


def test_a_row_from_the_future_is_read_when_its_time_has_come(agent):
    agent.write(OUTCOMES, [outcome("a"), outcome("b", iso(days=5))])
    assert agent.link(now=START + timedelta(days=1)).funnel["quarantined"] == 1
    assert agent.link().funnel["quarantined"] == 0


def test_a_new_scale_rereads_unchanged_files(agent):
    agent.write(OUTCOMES, [outcome("a", reward=1), outcome("b", reward=80)])
    assert agent.link().funnel["quarantined"] == 1
    agent.settings("[inputs]\nreward_scale = [0, 100]")
    assert agent.link().column("sessions", "reward") == [0.01, 0.8]


def test_pruned_files_stay_through_a_rebuild_until_forgotten(agent):
    simulated(agent)
    whole = agent.link()
    shutil.rmtree(agent.path / "state/lesson-dropout")
    for flags in ({}, {"rebuild": True}):
        tables = agent.link(**flags)
        assert_frame_equal(tables["assignments"], whole["assignments"])
        assert "--forget-missing" in tables.column("notes", "note")[0]
    assert agent.link(forget_missing=True)["assignments"].is_empty()


@pytest.mark.parametrize(("left", "expected"), [(rows(4, start=3), 7), (rows(2, start=5), 7), ([], 5)])
def test_sessions_pruned_from_the_head_of_a_file_stay(agent, left, expected):
    agent.write(OUTCOMES, rows(5))
    agent.link()
    agent.write(OUTCOMES, left)
    assert agent.link()["sessions"].height == expected


def test_rows_removed_from_a_file_go_and_the_run_says_so(agent):
    agent.write(OUTCOMES, rows(5))
    agent.link()
    agent.write(OUTCOMES, rows(2) + rows(1, start=4))
    tables = agent.link()
    assert tables["sessions"].height == 3
    assert "2 sessions" in tables.column("notes", "note")[0]


def test_a_rewrite_that_was_cut_short_loses_nothing(agent, tmp_path):
    whole = agent.write(OUTCOMES, rows(9)).read_bytes()
    agent.link()
    agent.write(OUTCOMES, whole[:250])
    assert agent.link()["sessions"].height == 9
    agent.write(OUTCOMES, whole)
    assert_same(agent.link(), agent.link(out=tmp_path / "fresh"))


@pytest.mark.parametrize(("mode", "seen_first", "seen_next"), [("ab", 5, 8), ("wb", 3, 3)])
def test_a_log_that_changes_while_it_is_read_is_never_seen_mixed(agent, monkeypatch, mode, seen_first, seen_next):
    agent.write(OUTCOMES, rows(5))
    read = reading._read

    def read_while_written(*arguments):
        monkeypatch.setattr(reading, "_read", read)
        agent.write(OUTCOMES, rows(3, start=5), mode)
        return read(*arguments)

    monkeypatch.setattr(reading, "_read", read_while_written)
    assert [agent.link().funnel["lines_read"] for _ in range(2)] == [seen_first, seen_next]


def test_too_many_bad_new_lines_block_every_run_until_the_limit_is_raised(agent):
    agent.write(OUTCOMES, rows(1000))
    agent.link()
    agent.append(OUTCOMES, rows(20, start=1000))
    agent.append(OUTCOMES, "".join(f"junk {n}\n" for n in range(11)))
    for _ in range(2):
        with pytest.raises(BlockedError, match=r"(?s)11 of the 31 new lines.*line 1021.*checks.max_quarantine_rate"):
            agent.link()
    agent.settings("[checks]\nmax_quarantine_rate = 0.5")
    assert agent.link().funnel["quarantined"] == 11
    agent.settings("")
    assert agent.link(rebuild=True).funnel["quarantined"] == 11


@pytest.mark.parametrize(("good", "bad"), [(1, 10), (209, 11)])
def test_ten_bad_lines_or_five_percent_do_not_block(agent, good, bad):
    agent.write(OUTCOMES, rows(good))
    agent.append(OUTCOMES, "".join(f"junk {n}\n" for n in range(bad)))
    assert agent.link().funnel["quarantined"] == bad


def test_a_workspace_that_moved_goes_on(agent, tmp_path):
    simulated(agent)
    agent.link()
    agent.path = shutil.copytree(agent.path, tmp_path / "elsewhere")
    append_a_week(agent)
    assert_same(agent.link(), agent.link(out=tmp_path / "fresh"))


@pytest.mark.parametrize("in_the_same_place", [False, True])
def test_a_different_workspace_is_refused_with_the_way_out(agent, tmp_path, in_the_same_place):
    simulated(agent)
    before = agent.link()
    original = agent.path.rename(tmp_path / "original")
    other = agent if in_the_same_place else Agent(tmp_path / "other")
    simulated(other, seed=1)
    with pytest.raises(UsageError, match=r"own --out folder.*--moved"):
        agent.link(source=other.path)
    assert_same(agent.link(source=original), before)
    assert agent.link(source=other.path, moved=True)["sessions"].height > before["sessions"].height


def test_a_newer_format_is_refused_untouched(agent):
    agent.write(OUTCOMES, rows(2))
    agent.link()
    path = agent.out / "internal/store.duckdb"
    with closing(Database(path)) as store:
        migrations.set_meta(store, "format_version", "99")
    before = path.read_bytes()
    with pytest.raises(PipelineError, match=r"format version 99.*Upgrade"):
        agent.link()
    assert path.read_bytes() == before


def test_an_older_format_is_migrated_whole_or_not_at_all(agent, monkeypatch):
    agent.write(OUTCOMES, rows(2)).with_name("other.jsonl").touch()
    agent.link()
    (agent.path / OUTCOMES).unlink()

    def halve(store):
        store.execute("UPDATE raw_outcomes SET reward = reward / 2")

    current = migrations.FORMAT_VERSION
    monkeypatch.setattr(migrations, "FORMAT_VERSION", current + 2)
    monkeypatch.setattr(
        migrations, "MIGRATIONS", {current: halve, current + 1: lambda store: store.execute("nonsense")}
    )
    with pytest.raises(PipelineError):
        agent.link()
    migrations.MIGRATIONS[current + 1] = halve
    assert [agent.link().column("sessions", "reward") for _ in range(2)] == [[0.125] * 2] * 2


def test_the_source_is_never_written_to(agent):
    def fingerprint():
        return {
            p: (p.stat().st_mtime_ns, p.is_file() and hashlib.sha1(p.read_bytes()).digest())
            for p in agent.path.rglob("*")
        }

    simulated(agent)
    before = fingerprint()
    agent.run(published=True, rebuild=True, transcripts=True)
    assert fingerprint() == before


def test_workers_read_what_one_process_does(agent, tmp_path, monkeypatch):
    simulated(agent)
    alone = agent.link(out=tmp_path / "alone")
    monkeypatch.setattr(workers, "PARALLEL_FROM_BYTES", 0)
    monkeypatch.setattr(workers, "_BATCH_BYTES", 2000)
    assert_same(agent.link(), alone)


@pytest.mark.parametrize("seed", range(4))
def test_any_order_split_and_repetition_of_the_rows_gives_the_same_tables(agent, tmp_path, seed):
    simulated(agent, range(3), seed)
    clean, shuffled, chance, n_lines, n_repeats = agent.run(), Agent(tmp_path / "shuffled"), random.Random(seed), 0, 0
    shutil.copytree(agent.path, shuffled.path, ignore=shutil.ignore_patterns("*.jsonl"), dirs_exist_ok=True)
    targets = {"sessions": "session-records-archive-{}.jsonl", "lesson-thompson": "sessions.jsonl"}
    for folder in (agent.path / "state").iterdir():
        pool = [line for path in sorted(folder.iterdir()) for line in path.read_text().splitlines(keepends=True)]
        pool += chance.sample(pool, 5)
        n_lines, n_repeats = n_lines + len(pool), n_repeats + 5
        for line in chance.sample(pool, len(pool)):
            shuffled.append(
                f"state/{folder.name}/" + targets.get(folder.name, "{}.jsonl").format(chance.randrange(3)), line
            )
    tables = shuffled.run()
    assert (tables.funnel["loaded"], tables.funnel["duplicates"]) == (n_lines - n_repeats, n_repeats)
    for parent, total in tables["funnel"].drop_nulls("parent").group_by("parent").agg(pl.sum("count")).rows():
        assert tables.funnel[parent] == total
    del tables["funnel"], clean["funnel"]
    assert_same(tables, clean)


def test_pruning_keeps_a_session_whose_short_id_or_late_grade_is_still_in_the_file(agent):
    late = [outcome("4033", iso(weeks=3), lessons=["new"]), outcome("session-1", iso(days=9), reward=0.9)]
    agent.write(OUTCOMES, [outcome("4033", lessons=["old"]), outcome("session-1", lessons=["x"]), *late])
    before = agent.link()
    agent.write(OUTCOMES, late)
    assert (
        agent.link().pairs("exposures")
        == before.pairs("exposures")
        == [("4033", "new"), ("4033", "old"), ("session-1", "x")]
    )


def test_rows_lost_in_bulk_stay(agent):
    agent.write(OUTCOMES, rows(20))
    agent.link()
    agent.write(OUTCOMES, rows(1))
    assert agent.link()["sessions"].height == 20


def test_another_agents_file_in_the_same_place_is_refused_but_a_regrade_of_every_row_is_not(agent):
    agent.write(OUTCOMES, rows(6))
    agent.link()
    agent.write(OUTCOMES, [row | {"reward": 1} for row in rows(6)])
    assert agent.link().column("sessions", "reward") == [1] * 6
    agent.write(OUTCOMES, [row | {"session_id": f"other-{row['session_id']}"} for row in rows(6)])
    with pytest.raises(UsageError, match="another agent's"):
        agent.link()


def test_repeats_of_a_known_bad_line_are_new_lines(agent):
    agent.write(OUTCOMES, rows(3))
    agent.append(OUTCOMES, "oops\n")
    agent.link()
    agent.append(OUTCOMES, "oops\n" * 50)
    with pytest.raises(BlockedError):
        agent.link()


@pytest.fixture
def parsed_records(monkeypatch):
    """The id of each record that is parsed."""
    ids, log = [], LOGS["records"]

    def parse(record, *rest):
        ids.append(record.session_id)
        return log.parse(record, *rest)

    monkeypatch.setitem(LOGS, "records", dataclasses.replace(log, parse=parse))
    return ids


def test_a_rewrite_parses_only_changed_records_and_stores_what_parsing_all_of_them_does(
    agent, tmp_path, parsed_records
):
    for index in range(6):
        events = [{"lesson_file": lesson} for lesson in ("z", f"x{index}")]
        keys = {"execution_role": "controller", "child_session_ids": ["w"], "grades": {"harm": 1, "Harm": index / 8}}
        agent.record(f"s{index}", iso(hours=index), lesson_events=events, **keys)
    agent.link()
    shutil.copytree(agent.out, tmp_path / "parsed")
    first, second, third, *others = lines(agent)
    agent.write(ARCHIVE, first)
    agent.write(RECORDS, "".join([*reversed(others), third.replace("0.5", "0.75"), "torn\n", second, second]))

    parsed_records.clear()
    agent.link()
    assert parsed_records == ["s2"]
    agent.link(out=tmp_path / "parsed", rebuild=True)
    assert len(parsed_records) == 1 + 7
    for table in (RAW_RECORDS, RAW_RECORD_LESSONS, RAW_RECORD_GRADES, RAW_QUARANTINE):
        assert_frame_equal(stored(agent.out, table), stored(tmp_path / "parsed", table))
    assert stored(agent.out, RAW_RECORD_GRADES).height == 2 * 7


def test_a_record_that_was_stored_on_another_scale_is_judged_anew_when_its_file_returns(agent):
    agent.settings("[inputs]\nreward_scale = [0, 10]")
    agent.record("old", grade=7, file=ARCHIVE)
    agent.record("new", iso(days=1))
    agent.link()
    archived = "".join(lines(agent, ARCHIVE))
    (agent.path / ARCHIVE).unlink()
    agent.settings("")
    agent.link()
    agent.write(ARCHIVE, archived)
    assert "outside 0 to 1" in agent.link().column("quarantine", "reason")[0]
