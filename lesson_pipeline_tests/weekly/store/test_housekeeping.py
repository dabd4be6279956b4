"""Rotating, pruning, restoring and forgetting: no row is lost, kept or rescaled in silence."""

import gzip
import json
import random
import re
import shlex
import shutil
from datetime import date

import pytest
from typer.testing import CliRunner

from lesson_pipeline.cli import app
from lesson_pipeline.core.errors import PipelineError, UsageError
from lesson_pipeline.weekly.store.folder import OutputFolder
from lesson_pipeline.weekly.store.forgetting import Choice, forget_rows
from lesson_pipeline_tests.agent import OUTCOMES, RECORDS, UUID, at, iso, outcome
from lesson_pipeline_tests.weekly.store.stored import ids, ingest, rows


def forget(agent, write=True, **choice):
    return "\n".join(forget_rows(OutputFolder(agent.out), Choice(**choice), print, write=write))


def pasted(text, program):
    """The arguments of the command that a message advises."""
    return shlex.split(re.search(f"`{program} (.*?)`", text)[1])


def on_scale(agent, high):
    agent.settings(f"[inputs]\nreward_scale = [0, {high}]\ngrade_scale = [0, {high}]")


@pytest.mark.parametrize("old_rows_are", ["deleted", "rotated", "above the new ones"])
def test_rows_keep_their_scale_when_the_grader_changes(agent, old_rows_are):
    on_scale(agent, 10)
    log = agent.write(OUTCOMES, rows(1, reward=8, grades={"harm": 9}) + rows(1, 1, reward=1, grades={"harm": 1}))
    ingest(agent)
    if old_rows_are == "deleted":
        log.unlink()
    elif old_rows_are == "rotated":
        log.rename(f"{log}.1")
    on_scale(agent, 1)
    agent.append(OUTCOMES, rows(1, 2, reward=0.3, grades={"harm": 1}))
    stored = ingest(agent)
    assert re.search(r"Left 2 rows of \S+ \(2026-03-02\) on the scale .* 0 to 10 for `reward`", stored.said)
    for each in (stored, ingest(agent, rebuild=True)):
        assert each.rewards == [0.8, 0.1, 0.3]
        assert each.grades == [("harm", 0.1), ("harm", 0.9), ("harm", 1)]


def test_a_low_score_in_a_file_of_its_own_keeps_the_scale_of_its_week(agent):
    on_scale(agent, 10)
    for index, reward in enumerate((8, 1)):
        agent.write(f"state/lesson-outcomes/s{index}.jsonl", rows(1, index, reward=reward))
    ingest(agent)
    on_scale(agent, 1)
    assert ingest(agent).rewards == [0.8, 0.1]


def test_a_corrected_scale_rereads_the_file_and_says_so(agent):
    on_scale(agent, 100)
    agent.write(OUTCOMES, rows(2, reward=8))
    ingest(agent)
    on_scale(agent, 10)
    stored = ingest(agent)
    assert stored.rewards == [0.8, 0.8]
    assert stored.said.startswith(f"Read 2 rows of {OUTCOMES} (2026-03-02) again")


def test_the_advised_command_forgets_only_the_rows_of_its_note_and_can_be_undone(agent):
    agent.write(OUTCOMES, rows(20))
    ingest(agent)
    agent.write(OUTCOMES, rows(15, 20))
    ingest(agent)
    agent.write(OUTCOMES, rows(2, 20) + rows(2, 33))
    [note] = ingest(agent).notes
    assert note.startswith(f"Kept 11 rows of {OUTCOMES} (2026-03-03)")

    preview = CliRunner().invoke(app, pasted(note, "lesson-pipeline")).output
    assert "11 rows" in preview
    unchanged = ingest(agent)
    assert (len(unchanged.ids), unchanged.notes) == (35, [])
    done = CliRunner().invoke(app, [*pasted(note, "lesson-pipeline"), "--write"]).output
    assert ingest(agent).ids == ids(*range(22), 33, 34)
    shutil.copy(*pasted(done, "cp"))
    assert len(ingest(agent).ids) == 35


def test_forget_missing_backs_up_first(agent):
    agent.write(OUTCOMES, rows(3))
    ingest(agent)
    agent.write(OUTCOMES, rows(1, 2))
    stored = ingest(agent, forget_missing=True)
    assert stored.ids == ids(2)
    assert f"2 rows of {OUTCOMES}" in stored.said
    shutil.copy(*pasted(stored.said, "cp"))
    assert ingest(agent).ids == ids(0, 1, 2)


@pytest.mark.parametrize(
    ("choice", "left"),
    [
        ({"before": date(2026, 3, 3)}, "bc"),
        ({"after": date(2026, 3, 3)}, "ab"),
        ({"after": date(2026, 3, 2), "before": date(2026, 3, 4)}, "ac"),
        ({"files": ["*/other.jsonl"]}, "ab"),
        ({"files": ["state/lesson-outcomes/"], "sessions": ["a"]}, "bc"),
    ],
)
def test_a_forgotten_row_stays_forgotten_though_its_log_still_holds_it(agent, choice, left):
    agent.write(OUTCOMES, [outcome("a"), outcome("b", iso(days=1))])
    agent.write("state/lesson-outcomes/other.jsonl", [outcome("c", iso(days=2))])
    ingest(agent)
    forget(agent, **choice)
    assert ingest(agent, rebuild=True).ids == list(left)


def test_a_session_is_forgotten_under_each_of_its_ids(agent):
    for own, hook in (("a", UUID), ("b", "another-id")):
        agent.record(own, trajectory_path=f"/logs/{hook}.jsonl", session_label="nightly")
        agent.dropout(hook, at(), ["x"])
    ingest(agent)
    forget(agent, sessions=["a"])
    raw = ingest(agent).raw
    assert (list(raw.records["session_id"]), list(raw.dropout["session_id"])) == (["b"], ["another-id"])


def test_forget_without_a_choice_or_a_match_deletes_nothing(agent):
    agent.write(OUTCOMES, rows(3))
    ingest(agent)
    agent.write(OUTCOMES, rows(1, 2))
    ingest(agent)
    assert f"batch 1: 2 rows of {OUTCOMES}" in forget(agent, write=False)
    for choice, message in (({}, "Choose what"), ({"sessions": ["nobody"]}, "No stored row matches")):
        with pytest.raises(UsageError, match=message):
            forget(agent, **choice)
    assert len(ingest(agent).ids) == 3


def test_a_corrected_folder_names_the_rows_that_stay_and_how_to_remove_them(agent):
    agent.write(OUTCOMES, rows(1))
    agent.record("theirs", file="../other/session-records.jsonl")
    agent.record("ours")
    agent.settings('[inputs]\nrecords_dir = "../other"')
    ingest(agent)
    agent.settings("")
    said = ingest(agent).said
    assert "Kept 1 row of ../other/session-records.jsonl" in said
    CliRunner().invoke(app, [*pasted(said, "lesson-pipeline"), "--write"])
    assert ingest(agent).raw.records["session_id"].to_list() == ["ours"]


@pytest.mark.parametrize("graded", ["by a later row", "by a later record", "in place"])
def test_grades_stay_when_an_older_copy_of_the_log_comes_back(agent, graded):
    if graded == "by a later row":
        log, late = OUTCOMES, outcome("session-1", iso(days=1), reward=0.9)
        older = [outcome("session-1", lessons=["x"])]
    else:
        log, older = RECORDS, [outcome("session-1", lesson_events=[{"lesson_file": "x"}])]
        late = older[0] | {"trajectory_grade": 0.9}
    agent.write(log, [late] if graded == "in place" else [*older, late])
    ingest(agent)
    agent.write(log, older)
    tables = agent.link()
    assert tables.column("sessions", "reward") == [0.9]
    assert tables.column("notes", "note")[0].startswith(f"Kept 1 row of {log}")


@pytest.mark.parametrize("name", ["s.jsonl.1", "s.jsonl.1.gz", "s.jsonl-20260302.gz"])
@pytest.mark.parametrize("is_one_file", [True, False])
def test_rotated_siblings_are_read_and_counted_once(agent, name, is_one_file):
    log = agent.write("state/lesson-outcomes/s.jsonl", rows(2))
    ingest(agent, log if is_one_file else None)
    whole = agent.write(log, rows(4)).read_bytes()
    agent.write(log.with_name(name), gzip.compress(whole) if name.endswith(".gz") else whole)
    agent.write(log, rows(1, 4))
    stored = ingest(agent, log if is_one_file else None)
    assert (stored.raw.outcomes.height, stored.ids, stored.notes) == (5, ids(*range(5)), [])


def test_a_log_has_the_last_word_over_its_rotated_siblings(agent):
    for suffix, reward in ((".10", 0.1), (".2", 0.2), ("", 0.3)):
        agent.write(OUTCOMES + suffix, [outcome("a", lessons=[], reward=reward)])
        agent.record("session-b", iso(days=1), reward, RECORDS + suffix, lesson_events=[{"lesson_file": "x"}])
        if suffix != ".10":
            assert agent.link().column("sessions", "reward") == [reward, reward]


def test_only_copies_and_strangers_are_passed_over_and_each_is_named(agent):
    names = ["eval.bakeoff.jsonl", "a.bak.jsonl", "a.jsonl.tmp", "export.csv"]
    for index, name in enumerate(names):
        agent.write(f"state/lesson-outcomes/{name}", rows(1, index))
    stored = ingest(agent)
    assert stored.ids == ids(0)
    assert [name in stored.said for name in names] == [False, True, True, True]
    assert ingest(agent).notes == []


def test_files_named_after_a_one_file_source_are_named(agent):
    names = ["s.jsonl", "s.2026-03-20.jsonl", "old-s.jsonl.gz", "sums.jsonl", "s.toml"]
    source, *_ = (agent.write(name, rows(1, index)) for index, name in enumerate(names))
    stored = ingest(agent, source)
    assert stored.ids == ids(0)
    assert stored.said.endswith(": old-s.jsonl.gz, s.2026-03-20.jsonl.")


def test_a_stray_date_goes_once_it_is_mended(agent):
    agent.write(OUTCOMES, [*rows(3), rows(1, 3)[0] | {"timestamp": "2020-03-02"}])
    ingest(agent)
    agent.write(OUTCOMES, rows(4))
    stored = ingest(agent)
    assert stored.raw.outcomes["ts"].min() == at()
    assert f"Replaced 1 row of {OUTCOMES} (2020-03-02)" in stored.said


def test_a_note_waits_until_it_is_published_and_is_then_not_repeated(agent):
    agent.write(OUTCOMES, rows(3))
    ingest(agent)
    agent.write(OUTCOMES, rows(1, 2))
    runs = [agent.run(until="ingestion"), agent.run(published=True), agent.run(until="ingestion")]
    assert ["Kept 2 rows" in str(run.column("notes", "note")) for run in runs] == [True, True, False]


def test_a_missing_store_is_not_begun_anew_beside_results(agent):
    agent.write(OUTCOMES, rows(3))
    agent.out.mkdir()
    (agent.out / "lessons.duckdb").touch()
    with pytest.raises(PipelineError, match=r"store.duckdb is missing.*To restore.*To start afresh"):
        ingest(agent)
    assert not OutputFolder(agent.out).store.exists()


def with_flipped_bytes(content):
    headers = 3 * 4096
    return content[:headers] + bytes(byte ^ (not index % 5000) for index, byte in enumerate(content[headers:]))


@pytest.mark.parametrize("damage", [lambda whole: whole[: len(whole) // 2], lambda _: b"", with_flipped_bytes])
def test_a_damaged_store_is_named_with_its_latest_backup(agent, damage):
    agent.write(OUTCOMES, rows(3))
    ingest(agent)
    backup, store = pasted(forget(agent, sessions=["s0"]), "cp")
    agent.write(store, damage(OutputFolder(agent.out).store.read_bytes()))
    with pytest.raises(PipelineError, match=rf"(?s){re.escape(store)} is damaged.*{re.escape(backup)}"):
        ingest(agent)


@pytest.mark.parametrize(
    ("sessions", "message"),
    [([range(4)], "line 1: the session s0 lists 4 lessons.* limit is 3"), ([range(3), range(3, 6)], "6 different")],
)
def test_too_many_lessons_are_refused(agent, sessions, message):
    agent.settings("[checks]\nmax_lessons_per_session = 3\nmax_lessons = 5")
    agent.write(OUTCOMES, [rows(1, n, lessons=[f"x{i}" for i in listed])[0] for n, listed in enumerate(sessions)])
    with pytest.raises(PipelineError, match=message):
        ingest(agent)


class Housekeeper:
    """Does to a log what people and logrotate do."""

    def __init__(self, agent, seed):
        self.chance, self.log = random.Random(seed), agent.write(OUTCOMES, "")
        self.n_written, self.copies = 0, []

    def lines(self, path):
        content = path.read_bytes()
        return (gzip.decompress(content) if path.suffix == ".gz" else content).decode().splitlines(keepends=True)

    def siblings(self):
        return sorted(self.log.parent.glob("*.jsonl.*"))

    def on_disk(self):
        return {line for path in (self.log, *self.siblings()) for line in self.lines(path)}

    def append(self):
        n = self.chance.choice([1, 4, 15])
        self.log.write_text(self.log.read_text() + "".join(json.dumps(row) + "\n" for row in rows(n, self.n_written)))
        self.n_written += n

    def rotate(self):
        for path in sorted(self.siblings(), key=lambda path: -int(path.name.split(".")[2])):
            path.rename(path.with_name(re.sub(r"\d+", lambda found: str(int(found[0]) + 1), path.name)))
        self.log.rename(f"{self.log}.1")
        self.log.touch()

    def compress(self):
        for path in self.siblings():
            if path.suffix != ".gz":
                path.with_name(f"{path.name}.gz").write_bytes(gzip.compress(path.read_bytes()))
                path.unlink()

    def prune(self):
        for path in self.siblings()[1:]:
            path.unlink()
        self.log.write_text("".join(self.lines(self.log)[self.chance.randrange(12) :]))

    def rewrite(self):
        lines = self.lines(self.log)
        if lines:
            index = self.chance.randrange(len(lines))
            lines[index] = json.dumps(json.loads(lines[index]) | {"reward": self.chance.random()}) + "\n"
            del lines[self.chance.randrange(len(lines))]
        self.log.write_text("".join(lines))

    def restore(self):
        self.log.write_bytes(self.chance.choice(self.copies))


@pytest.mark.parametrize("seed", [0, 2, 5])
def test_every_row_ever_read_is_counted_once_or_was_named_when_it_stopped_counting(agent, seed):
    def session(line):
        row = json.loads(line)
        return row["session_id"], row["reward"]

    keeper, counted = Housekeeper(agent, seed), set()
    chores = [keeper.append, keeper.rotate, keeper.compress, keeper.prune, keeper.rewrite, keeper.restore]
    keeper.append()
    were_on_disk = set()
    for _ in range(12):
        keeper.copies.append(keeper.log.read_bytes())
        stored, on_disk = ingest(agent, moved=True), set(map(session, keeper.on_disk()))
        now = set(stored.raw.outcomes.select("session_id", "reward").rows())
        named = dict.fromkeys(("Kept", "Replaced"), 0)
        for note in stored.notes:
            named[note.split()[0]] += sum(map(int, re.findall(r"(\d+) rows? of", note)))

        assert on_disk <= now <= counted | on_disk
        assert stored.raw.outcomes["digest"].n_unique() == len(now)
        stopped, newly_kept = counted - now, (were_on_disk - on_disk) & now
        assert (named["Replaced"], named["Kept"]) == (len(stopped), len(newly_kept))
        assert {id for id, _ in stopped} <= {id for id, _ in now}
        counted, were_on_disk = now, on_disk
        for chore in keeper.chance.choices(chores, weights=[3, 1, 1, 1, 2, 1], k=3):
            chore()
