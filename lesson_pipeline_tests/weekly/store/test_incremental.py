"""A second run reads only what changed, ends where a fresh run does, and loses nothing."""

import gzip
import hashlib
import json
import os
import random
import shutil
from contextlib import closing

import duckdb
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from lesson_pipeline.core.errors import BlockedError, PipelineError, UsageError
from lesson_pipeline.simulation.model import simulate
from lesson_pipeline.simulation.scenario import Scenario, long_tail
from lesson_pipeline.simulation.workspace import write_workspace
from lesson_pipeline.weekly.ingest import changed_files, workers
from lesson_pipeline.weekly.store import migrations
from lesson_pipeline.weekly.store.database import Database
from lesson_pipeline_tests.agent import OUTCOMES, RECORDS, Agent, at, iso, outcome
from lesson_pipeline_tests.weekly.store.stored import ids, ingest, rows

ARCHIVE = "state/sessions/session-records-archive-1.jsonl"


def simulated(agent, weeks=range(2), seed=0):
    scenario = Scenario(long_tail(6, 2, 0, 0), n_sessions=60, n_weeks=3, rematch=0.3, seed=seed)
    write_workspace(simulate(scenario), agent.path, weeks, lists_kept_from=1, pair_log=True)


def lines(agent, name=RECORDS):
    return (agent.path / name).read_text().splitlines(keepends=True)


def assert_same(first, second):
    assert first.keys() == second.keys()
    for name in first.keys() - {"check_results", "notes"}:
        assert_frame_equal(first[name], second[name], check_exact=True)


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
    ingest(agent)
    change(agent)
    assert_same(agent.link(), agent.link(out=tmp_path / "fresh"))


def test_only_new_lines_are_read(agent):
    agent.write(OUTCOMES, rows(50))
    assert ingest(agent).ingested.lines_read == 50
    assert ingest(agent).ingested.files_read == 0
    agent.append(OUTCOMES, rows(3, start=50))
    assert ingest(agent).ingested.lines_read == 3
    assert ingest(agent, rebuild=True).ingested.lines_read == 53


def test_a_half_written_last_line_is_read_once_it_is_complete(agent):
    last = json.dumps(rows(1, start=2)[0]) + "\n"
    agent.write(OUTCOMES, rows(2))
    agent.append(OUTCOMES, last[:30])
    assert ingest(agent).quarantine["line"].to_list() == [3]
    agent.append(OUTCOMES, last[30:])
    stored = ingest(agent)
    assert (stored.raw.outcomes.height, stored.quarantine.height) == (3, 0)


def test_a_late_grade_reaches_its_session(agent):
    agent.record("aaaaaaaa", grade=None, lesson_events=[{"lesson_file": "x"}])
    key = agent.link().column("sessions", "session_key")
    agent.write(RECORDS, lines(agent)[0].replace("null", "0.75"))
    assert agent.link()["sessions"].select("session_key", "reward").rows() == [(*key, 0.75)]


def test_a_row_from_the_future_is_read_when_its_time_has_come(agent):
    agent.write(OUTCOMES, [outcome("a"), outcome("b", iso(days=5))])
    assert ingest(agent, now=at(days=1)).quarantine.height == 1
    assert ingest(agent).quarantine.height == 0


def test_a_new_scale_rereads_unchanged_files(agent):
    agent.write(OUTCOMES, [outcome("a", reward=1), outcome("b", reward=80)])
    assert ingest(agent).quarantine.height == 1
    agent.settings("[inputs]\nreward_scale = [0, 100]")
    assert ingest(agent).rewards == [0.01, 0.8]


def test_pruned_files_stay_through_a_rebuild_until_forgotten(agent):
    simulated(agent)
    whole = ingest(agent).raw.dropout_lessons
    shutil.rmtree(agent.path / "state/lesson-dropout")
    [note] = ingest(agent).notes
    assert "files in state/lesson-dropout (2025-01-06 to 2025-01-19)" in note
    assert_frame_equal(ingest(agent, rebuild=True).raw.dropout_lessons, whole)
    assert ingest(agent, forget_missing=True).raw.dropout_lessons.is_empty()


@pytest.mark.parametrize(("left", "expected"), [(rows(4, start=3), 7), (rows(2, start=5), 7), ([], 5)])
def test_sessions_pruned_from_the_head_of_a_file_stay(agent, left, expected):
    agent.write(OUTCOMES, rows(5))
    ingest(agent)
    agent.write(OUTCOMES, left)
    assert len(ingest(agent).ids) == expected


def test_rows_removed_from_a_file_stay_and_the_run_says_so(agent):
    agent.write(OUTCOMES, rows(5))
    ingest(agent)
    agent.write(OUTCOMES, rows(2) + rows(1, start=4))
    stored = ingest(agent)
    assert stored.ids == ids(*range(5))
    assert f"Kept 2 rows of {OUTCOMES} (2026-03-02)" in stored.said


def test_the_unchanged_lines_of_a_reordered_records_file_are_not_parsed_again(agent):
    for index, grade in enumerate((0.1, 0.2, 0.3)):
        agent.record(f"session-{index}", iso(days=index), grade)
    ingest(agent)
    first, second, third = lines(agent)
    agent.write(RECORDS, third + second.replace("0.2", "0.9") + first)
    stored = ingest(agent)
    assert stored.ingested.lines_read == 1
    assert stored.raw.records.sort("ts").select("line", "reward").rows() == [(3, 0.1), (2, 0.9), (1, 0.3)]
    assert ingest(agent, rebuild=True).ingested.lines_read == 3


def test_a_rewrite_that_was_cut_short_loses_nothing(agent, tmp_path):
    whole = agent.write(OUTCOMES, rows(9)).read_bytes()
    ingest(agent)
    agent.write(OUTCOMES, whole[:250])
    assert len(ingest(agent).ids) == 9
    agent.write(OUTCOMES, whole)
    assert_same(agent.link(), agent.link(out=tmp_path / "fresh"))


@pytest.mark.parametrize(("mode", "seen_first", "seen_next"), [("ab", 5, 8), ("wb", 3, 3)])
def test_a_log_that_changes_while_it_is_read_is_never_seen_mixed(agent, monkeypatch, mode, seen_first, seen_next):
    agent.write(OUTCOMES, rows(5))
    read = changed_files._read

    def read_while_written(*arguments):
        monkeypatch.setattr(changed_files, "_read", read)
        agent.write(OUTCOMES, rows(3, start=5), mode)
        return read(*arguments)

    monkeypatch.setattr(changed_files, "_read", read_while_written)
    assert [len(ingest(agent).ids) for _ in range(2)] == [seen_first, seen_next]


def test_too_many_bad_new_lines_block_every_run_until_the_limit_is_raised(agent):
    agent.write(OUTCOMES, rows(1000))
    ingest(agent)
    agent.append(OUTCOMES, rows(20, start=1000))
    agent.append(OUTCOMES, "".join(f"junk {n}\n" for n in range(11)))
    for _ in range(2):
        with pytest.raises(BlockedError, match=r"(?s)11 new lines.*35%.*line 1021.*checks.max_quarantine_rate"):
            ingest(agent)
    agent.settings("[checks]\nmax_quarantine_rate = 0.5")
    assert ingest(agent).quarantine.height == 11
    agent.settings("")
    assert ingest(agent, rebuild=True).quarantine.height == 11


@pytest.mark.parametrize(("good", "bad"), [(1, 10), (209, 11)])
def test_ten_bad_lines_or_five_percent_do_not_block(agent, good, bad):
    agent.write(OUTCOMES, rows(good))
    agent.append(OUTCOMES, "".join(f"junk {n}\n" for n in range(bad)))
    assert ingest(agent).quarantine.height == bad


def test_a_workspace_that_moved_goes_on(agent, tmp_path):
    simulated(agent)
    ingest(agent)
    agent.path = shutil.copytree(agent.path, tmp_path / "elsewhere")
    append_a_week(agent)
    assert_same(agent.link(), agent.link(out=tmp_path / "fresh"))


@pytest.mark.parametrize("has_moved", [False, True])
def test_a_log_that_keeps_only_its_last_lines_is_still_the_same_agents(agent, tmp_path, has_moved):
    agent.write(OUTCOMES, rows(20))
    ingest(agent)
    agent.write(OUTCOMES, rows(20, start=17))
    if has_moved:
        agent.path = agent.path.rename(tmp_path / "elsewhere")
    assert ingest(agent).ids == ids(*range(37))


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
    ingest(agent)
    path = agent.out / "internal/store.duckdb"
    with closing(Database(path)) as store:
        migrations.set_meta(store, "format_version", "99")
    before = path.read_bytes()
    with pytest.raises(PipelineError, match=r"format version 99.*Upgrade"):
        ingest(agent)
    assert path.read_bytes() == before


def test_an_older_format_is_migrated_whole_or_not_at_all(agent, monkeypatch):
    agent.write(OUTCOMES, rows(2)).with_name("other.jsonl").touch()
    ingest(agent)
    (agent.path / OUTCOMES).unlink()

    def halve(store):
        store.execute("UPDATE raw_outcomes SET reward = reward / 2")

    current = migrations.FORMAT_VERSION
    monkeypatch.setattr(migrations, "FORMAT_VERSION", current + 2)
    monkeypatch.setattr(
        migrations, "MIGRATIONS", {current: halve, current + 1: lambda store: store.execute("nonsense")}
    )
    with pytest.raises(duckdb.ParserException):
        ingest(agent)
    migrations.MIGRATIONS[current + 1] = halve
    assert [ingest(agent).rewards for _ in range(2)] == [[0.125] * 2] * 2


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


@pytest.mark.parametrize("seed", range(2))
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


def test_another_agents_file_in_the_same_place_is_refused_but_a_regrade_of_every_row_is_not(agent):
    agent.write(OUTCOMES, rows(6))
    ingest(agent)
    agent.write(OUTCOMES, [row | {"reward": 1} for row in rows(6)])
    assert ingest(agent).rewards == [1] * 6
    agent.write(OUTCOMES, [row | {"session_id": f"other-{row['session_id']}"} for row in rows(6)])
    with pytest.raises(UsageError, match="another agent's"):
        ingest(agent)


def test_repeats_of_a_known_bad_line_are_new_lines(agent):
    agent.write(OUTCOMES, rows(3))
    agent.append(OUTCOMES, "oops\n")
    ingest(agent)
    agent.append(OUTCOMES, "oops\n" * 50)
    with pytest.raises(BlockedError):
        ingest(agent)


def test_a_file_that_grows_in_gzip_or_past_wide_characters_is_read_from_where_it_ended(agent):
    for start, size in ((0, 2), (2, 1), (3, 2)):
        text = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows(size, start, category="é" * 600_000))
        agent.append(f"{OUTCOMES}.gz", gzip.compress(text.encode()))
        stored = ingest(agent)
        assert stored.ingested.lines_read == size
    assert (stored.raw.outcomes["line"].sort().to_list(), stored.quarantine.height) == ([1, 2, 3, 4, 5], 0)


def test_a_block_counts_the_sound_lines_that_were_read_before(agent):
    path = agent.write(OUTCOMES, rows(36))
    ingest(agent)
    lines = path.read_text().splitlines()
    agent.write(OUTCOMES, "".join(f"{line if index % 3 else line[:-5]}\n" for index, line in enumerate(lines)))
    with pytest.raises(BlockedError, match="12 new lines of the outcome rows cannot be read, and 24 lines can"):
        ingest(agent)
