"""The same sessions exported again: the newer export wins, nothing is erased, and each row counts once."""

import random
from datetime import UTC, datetime

import polars as pl
import pytest

from lesson_pipeline.core.errors import PipelineError
from lesson_pipeline.settings.loading import load_settings
from lesson_pipeline.weekly.linking.link import link
from lesson_pipeline.weekly.tables.linked import LESSON_VERSIONS, LESSONS
from lesson_pipeline_tests.agent import START, Tables, at, iso, outcome
from lesson_pipeline_tests.weekly.store.stored import ingest

SUMMED = '[metrics.cost_usd]\nrows = "sum"'


def linked(agent, table, name="export.csv", **flags):
    """Export the rows and link them, which without Dagster is quick enough to do many times."""
    source = agent.write(name, pl.DataFrame(table).write_csv())
    stored = ingest(agent, agent.path / "export.csv", **flags)
    lessons = LESSONS.from_dicts({"lesson": name, "spellings": [name]} for name in "xy")
    versions = LESSON_VERSIONS.from_dicts({"lesson": name, "since": START, "is_alongside": False} for name in "xy")
    found = link(stored.raw, lessons, versions, load_settings(source, None))
    tables = Tables({table.name: rows.cast({pl.Categorical: pl.String}) for table, rows in found.items()})
    for name in ("grades", "assignments"):
        tables[name] = tables[name].cast({"session_key": pl.String})
    tables.said = stored.said
    return tables


def costs(tables):
    named = tables["grades"].filter(metric="cost_usd").join(tables["sessions"], on="session_key")
    return dict(named.select("session_id", pl.col("value").round(6)).rows())


def test_a_column_that_is_absent_erases_nothing(agent):
    row = outcome("a", reward=0.5, lessons="x", withheld="y", epsilon=0.2, model="m", **{"grades.cost_usd": 2})
    linked(agent, [row])
    less = [outcome("a", reward=0.9, lessons="x")]
    first = linked(agent, less)
    assert "lack epsilon, grades.cost_usd, model, withheld, so the stored values stay" in first.said
    for tables in (first, linked(agent, less, rebuild=True), linked(agent, [outcome("a", lessons="x")])):
        assert tables.pairs("assignments", "arm", "epsilon") == [("a", "x", "kept", 0.2), ("a", "y", "withheld", 0.2)]
        assert (tables["sessions"].select("reward", "model").rows(), costs(tables)) == ([(0.9, "m")], {"a": 2})


@pytest.mark.parametrize("time", ["2026-03-02 09:00", "2026-03-02", "2026-03-02 08:17"])
def test_the_newer_export_wins_for_a_session_that_is_in_both(agent, time):
    late_grade = outcome("session-1", iso(days=3), reward=0.2, lessons=None)
    linked(agent, [outcome("session-1", iso(seconds=42), reward=0.1, lessons="x"), late_grade])
    tables = linked(agent, [outcome("session-1", time, reward=0.9, lessons="x")])
    assert tables.column("sessions", "reward") == [0.9]


def test_rows_are_added_once_across_time_zones_and_overlapping_files(agent):
    def traces(*minutes, hours=0):
        return [outcome("session-1", iso(hours=hours, minutes=n), lessons="x", cost_usd=1) for n in minutes]

    agent.settings(SUMMED)
    assert costs(linked(agent, traces(1))) == {"session-1": 1}
    assert costs(linked(agent, traces(16))) == {"session-1": 2}
    assert costs(linked(agent, traces(1, 16, hours=-5))) == {"session-1": 2}
    older = [row | {"note": "another column"} for row in traces(0, 1, hours=-5)]
    assert costs(linked(agent, older, "export.csv.1")) == {"session-1": 3}


@pytest.mark.parametrize(
    ("rows", "file", "value", "is_doubted"),
    [("", "all", 2, True), ("last", "all", 2, False), ("sum", "all", 3, False), ("", "{}", 2, False)],
)
def test_differing_amounts_are_doubted_unless_declared_or_in_a_sessions_own_file(agent, rows, file, value, is_doubted):
    agent.settings(f'[metrics.tokens]\nrows = "{rows}"' if rows else "")
    for name in "ab":
        turns = [outcome(name, iso(minutes=n), lessons=[], grades={"tokens": n}) for n in (1, 2)]
        agent.append(f"state/lesson-outcomes/{file.format(name)}.jsonl", turns)
    assert agent.link()["grades"].select("value", "is_one_of_several").rows() == [(value, is_doubted)] * 2


class Exporter:
    """Exports a window of a growing table of traces, each time in another way."""

    def __init__(self, seed):
        self.chance, self.traces, self.first, self.now = random.Random(seed), [], 0, at()

    def work(self):
        for _ in range(self.chance.randrange(3, 9)):
            if not self.traces or self.chance.random() < 0.4:
                kept, withheld = self.chance.sample("xy", 2)
                session = {"session_id": f"s{len(self.traces)}", "lessons": kept, "withheld": withheld, "epsilon": 0.2}
            else:
                session = self.traces[-1]
            self.now += self.chance.choice([7.25, 20.5, 95.75, 4000])
            cost = len(self.traces) + 0.125
            self.traces.append(session | {"timestamp": self.now, "cost_usd": cost, "reward": 0.5, "id": cost})
        self.now += 120  # A window ends between two minutes, or a time without seconds could not tell its rows apart.

    def regrade(self, rows):
        chosen = self.chance.choice(rows)
        chosen["cost_usd"] += 100
        reward = round(self.chance.random(), 2)
        for row in rows:
            if row["session_id"] == chosen["session_id"]:
                row["reward"] = reward

    def export(self):
        self.first = self.chance.randrange(self.first, len(self.traces) + 1)
        self.work()
        rows = self.traces[self.first :]
        if self.first < len(self.traces) - 1:
            self.regrade(rows)
        absent = self.chance.sample(["withheld", "epsilon", "cost_usd", "reward"], self.chance.randrange(3))
        columns = self.chance.sample([key for key in rows[0] if key not in absent], len(rows[0]) - len(absent))
        form = self.chance.choice(["%FT%T.%fZ", "%F %T", "%d %b %Y %H:%M"])
        return [
            {key: row[key] for key in columns}
            | {"timestamp": format(datetime.fromtimestamp(row["timestamp"], UTC), form)}
            for row in rows
        ], rows


@pytest.mark.parametrize("seed", range(2))
def test_after_any_exports_each_value_is_the_last_one_exported_and_each_trace_counts_once(agent, seed):
    agent.settings(SUMMED)
    exporter, known = Exporter(seed), {}
    for _ in range(6):
        exported, traces = exporter.export()
        for trace, row in zip(traces, exported, strict=True):
            known.setdefault(trace["timestamp"], {}).update(row)
        exporter.chance.shuffle(exported)
        tables = linked(agent, exported, moved=True)

        spent, rewards, withheld = {}, {}, set()
        for _, row in sorted(known.items()):
            session = row["session_id"]
            rewards[session] = row.get("reward", rewards.get(session))
            spent |= {session: spent.get(session, 0) + row["cost_usd"]} if "cost_usd" in row else {}
            withheld |= {(session, row["withheld"])} if "withheld" in row else set()
        assert costs(tables) == spent
        assert dict(tables["sessions"].select("session_id", "reward").rows()) == rewards
        assert {pair[:2] for pair in tables.pairs("assignments", "arm") if pair[2] == "withheld"} == withheld


def trace(seconds, cost, session="session-1", **keys):
    return outcome(session, iso(seconds=seconds), lessons="x", cost_usd=cost, **keys)


def test_a_late_grade_that_is_left_alone_in_the_window_erases_no_flip(agent):
    late_grade = outcome("session-1", iso(days=9), reward=0.9)
    linked(agent, [outcome("session-1", lessons="x", withheld="y", epsilon=0.2, reward=0.1), late_grade])
    tables = linked(agent, [late_grade | dict.fromkeys(("lessons", "withheld", "epsilon"))])
    assert tables.pairs("assignments", "arm") == [("session-1", "x", "kept"), ("session-1", "y", "withheld")]
    assert tables["sessions"].select("reward", "week").rows() == [(0.9, START.date())]


def test_a_column_that_is_renamed_erases_nothing(agent):
    row = outcome("a", lessons="x", epsilon=0.2)
    linked(agent, [row | {"withheld": "y"}])
    tables = linked(agent, [row | {"not shown": "y"}])
    assert tables.pairs("assignments", "arm") == [("a", "x", "kept"), ("a", "y", "withheld")]
    assert "lack withheld, so the stored values stay" in tables.said


def test_lessons_that_are_exported_as_bare_paths_keep_their_rates(agent):
    linked(agent, [outcome("a", lessons='[{"path": "x", "epsilon": 0.3}]', withheld='[{"path": "y", "epsilon": 0.1}]')])
    for rebuild in (False, True):
        tables = linked(agent, [outcome("a", lessons="x", withheld="y")], rebuild=rebuild)
        assert tables.pairs("assignments", "arm", "epsilon") == [("a", "x", "kept", 0.3), ("a", "y", "withheld", 0.1)]


def test_times_cut_to_milliseconds_name_the_same_traces(agent):
    agent.settings(SUMMED)
    traces = [trace(7.013 * n + 0.0008, 1) for n in range(200)]
    linked(agent, traces)
    assert costs(linked(agent, [row | {"timestamp": row["timestamp"][:23]} for row in traces])) == {"session-1": 200}


def test_the_newer_of_two_exports_side_by_side_wins_even_without_seconds(agent):
    agent.write("export.csv.1", pl.DataFrame([trace(42, 1, reward=0.1)]).write_csv())
    assert linked(agent, [trace(0, 1, reward=0.9)]).column("sessions", "reward") == [0.9]


def test_a_corrected_trace_counts_once_while_exports_rotate(agent):
    agent.settings(SUMMED)
    linked(agent, [trace(1, 1), trace(5, 10)])
    (agent.path / "export.csv").rename(agent.path / "export.csv.1")
    assert costs(linked(agent, [trace(0, 2), trace(1, 1), trace(5, 20)])) == {"session-1": 23}
    (agent.path / "export.csv.1").unlink()
    assert costs(linked(agent, [trace(0, 2), trace(1, 1), trace(5, 30)])) == {"session-1": 33}


def test_a_trace_that_a_joined_export_corrects_counts_once_also_after_the_next_export(agent):
    agent.settings(SUMMED)
    first, second = [trace(1.25, 1), trace(2.25, 2)], [trace(1.25, 10), trace(2.25, 2), trace(3.25, 4)]
    for rows in (first + second, second, second[1:]):
        assert costs(linked(agent, rows)) == {"session-1": 16}


@pytest.mark.parametrize("times", [(1.25, 1.25, 1.25, 1.25), (1.25, 1.25, 2.25, 2.25), (1, 2, 1, 2)])
def test_different_traces_with_one_time_and_one_amount_all_count(agent, times):
    agent.settings(SUMMED)
    traces = [trace(seconds, 1, id=n) for n, seconds in enumerate(times)]
    for rows in (traces, traces[1:]):
        assert costs(linked(agent, rows)) == {"session-1": 4}


def test_equal_amounts_in_a_sessions_own_file_all_count(agent):
    agent.settings(SUMMED)
    agent.write(
        "state/lesson-outcomes/a.jsonl", [outcome("session-1", at(seconds=n + 0.25), cost_usd=1) for n in (1, 2)]
    )
    assert costs(agent.link()) == {"session-1": 2}


@pytest.mark.parametrize("name", ["export.csv", "export.jsonl"])
@pytest.mark.parametrize(("seconds", "id_key"), [(0, "trace_id"), (7, "trace_id"), (7, "spanId"), (7, None), (0, None)])
def test_a_corrected_row_that_is_appended_stops_a_sum_until_the_old_one_is_deleted(agent, name, seconds, id_key):
    def read(*costs_by_trace):
        rows = [
            trace(60 * n + seconds, cost, **({id_key: f"t{n}", "note": f"costs {cost}"} if id_key else {}))
            for n, cost in costs_by_trace
        ]
        source = agent.write(name, pl.DataFrame(rows).write_csv() if name.endswith("csv") else rows)
        return sorted(value for _, value in ingest(agent, source).grades)

    agent.settings(SUMMED)
    assert read((0, 1.0), (1, 2.0)) == [1, 2]
    with pytest.raises(PipelineError, match=r"lines (2 and 4|1 and 3): these rows have the same session and time"):
        read((0, 1.0), (1, 2.0), (0, 1.5))
    assert read((1, 2.0), (0, 1.5)) == [1.5, 2]
