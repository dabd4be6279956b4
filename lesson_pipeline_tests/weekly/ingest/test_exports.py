"""Tables, other names for our keys, and declared metrics."""

import gzip
import json
import time
import tomllib
from datetime import UTC, datetime

import polars as pl
import pytest

from lesson_pipeline.core.errors import BlockedError, PipelineError
from lesson_pipeline.settings.declarations import Settings
from lesson_pipeline.weekly.ingest.changed_files import FileToRead, Progress, read_batch
from lesson_pipeline.weekly.ingest.discovery import LogFile
from lesson_pipeline.weekly.store.ingestion import parse_options
from lesson_pipeline.weekly.tables.stored import RAW_QUARANTINE
from lesson_pipeline_tests.agent import OUTCOMES, iso, outcome
from lesson_pipeline_tests.test_docs import examples
from lesson_pipeline_tests.weekly.store.stored import ingest, rows

CLEAN = """\
session_id,timestamp,reward,lessons,withheld,epsilon,grades.tokens
a,2026-03-05T16:30:00Z,0.745,"[""x"", ""y""]",[],0.2,1234
b,2026-03-13T09:05:00Z,1,"[""y""]","[""x""]",0.2,56
c,2026-03-13T10:00:00Z,,[],[],0.2,
"""
TIMES = [datetime(2026, 3, *rest, tzinfo=UTC) for rest in ((5, 16, 30), (13, 9, 5), (13, 10))]
EXPECTED = (
    [
        (id, ts.timestamp(), reward, 0.2, "lessons withheld")
        for id, ts, reward in zip("abc", TIMES, (0.745, 1, None), strict=True)
    ],
    [(0, "lessons", "x"), (0, "lessons", "y"), (1, "lessons", "y"), (1, "withheld", "x")],
    [(0, "tokens", 1234), (1, "tokens", 56)],
)


@pytest.fixture
def read(tmp_path):
    def read(content, name="export.csv", **settings):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        task = FileToRead(1, LogFile("outcomes", name, str(path), 0, ""), Progress())
        return read_batch([task], parse_options(Settings(**settings), time.time())).frames

    return read


def contents(frames):
    assert frames.get("raw_quarantine", RAW_QUARANTINE.empty()).rows() == []
    return (
        frames["raw_outcomes"].select("session_id", "ts", "reward", "epsilon", "lists").rows(),
        sorted(frames["raw_outcome_lessons"].select("row_id", "list", "path").rows()),
        frames["raw_outcome_grades"].select("row_id", "metric", "value").rows(),
    )


def with_times(*times):
    text = CLEAN
    for old, new in zip(TIMES, times, strict=True):
        text = text.replace(f"{old:%FT%TZ}", new)
    return text


SPREADSHEET = """\
\ufeffSessions, March;;;;;;
;;;;;;
Session ID;TIMESTAMP;Reward;Lessons;Withheld;Epsilon;Grades.Tokens
a;2026-03-05 16:30;0,745;x, y;;20%;1.234

b;2026-03-13 9:05;TRUE;y;x;0,2;56
c;2026-03-13 10:00;#N/A;;;0,2;
;;;;;;
""".replace("\n", "\r\n")
VARIATIONS = {
    "clean": CLEAN,
    "spreadsheet": SPREADSHEET,
    "UTF-16 with tabs": SPREADSHEET.replace(";", "\t").encode("utf-16-le"),
    "gzip": gzip.compress(CLEAN.encode()),
    "bars": CLEAN.replace('"[""x"", ""y""]"', "x|y"),
    "Python's lists": CLEAN.replace('""', "'"),
    "thousands": CLEAN.replace("1234", '"1,234"'),
    "joined exports": CLEAN + CLEAN.splitlines()[0],
    "day first": with_times("05/03/2026 16:30", "13/03/2026 09:05", "13/03/2026 10:00"),
    "month first": with_times("3/5/26 4:30 PM", "3/13/26 9:05 AM", "3/13/26 10:00:00 am"),
    "dots": with_times("05.03.2026 16:30", "13.03.2026 09:05", "13 Mar 2026 11:00+01:00"),
    "serial days": with_times("46086.6875", "46094.378472222", "46094.416666667"),
}


@pytest.mark.parametrize("variation", VARIATIONS)
def test_a_csv_file_as_people_save_it_reads_like_the_clean_one(read, variation):
    assert contents(read(VARIATIONS[variation])) == EXPECTED


def test_parquet_with_its_own_types_reads_like_the_csv(read, tmp_path):
    columns = {"SESSION_ID": list("abc"), "timestamp": TIMES, "reward": [0.745, 1, None], "epsilon": [0.2] * 3}
    columns |= {"lessons": [["x", "y"], ["y"], None], "withheld": [[], [{"path": "x"}], []], "blob": [b"\xff"] * 3}
    columns["grades"] = [{"tokens": 1234}, {"tokens": 56}, None]
    pl.DataFrame(columns).write_parquet(tmp_path / "whole")
    assert contents(read((tmp_path / "whole").read_bytes(), "week[1]*.parquet")) == EXPECTED
    with pytest.raises(PipelineError, match=r"Cannot read the table \S*cut.parquet"):
        read((tmp_path / "whole").read_bytes()[:-20], "cut.parquet")


@pytest.mark.parametrize(
    ("row", "cause", "inputs", "expected"),
    [
        ("05/03/2026 16:30,1234", "the day, the month.*date_order", {"date_order": "day-first"}, 1234),
        ('2026-03-05 16:30,"1,234"', "thousands.*decimal_mark", {"decimal_mark": "."}, 1234),
        ('2026-03-05 16:30,"1,234"', "thousands.*decimal_mark", {"decimal_mark": ","}, 1.234),
    ],
)
def test_what_can_be_read_two_ways_is_refused_until_a_setting_decides(read, row, cause, inputs, expected):
    text = f"session_id,timestamp,grades.tokens\na,{row}\n"
    with pytest.raises(PipelineError, match=f"line 2.*ambiguous.*{cause}"):
        read(text)
    frames = read(text, inputs=inputs)
    assert (frames["raw_outcomes"]["ts"][0], frames["raw_outcome_grades"]["value"][0]) == (
        TIMES[0].timestamp(),
        expected,
    )


@pytest.mark.parametrize(
    ("cells", "inputs", "expected"),
    [
        (["26-03-25", "26-03-24"], {}, None),
        (["26/03/25"], {"date_order": "year-first"}, "2026-03-25"),
        (["26-03-25", "13-03-25"], {}, "2025-03-26"),
        (["03.05.2026"], {}, "2026-05-03"),
        (["03.05.2026"], {"date_order": "month-first"}, "2026-03-05"),
        (["03.05.2026", "03.25.2026"], {}, "2026-03-05"),
    ],
)
def test_a_date_follows_the_setting_else_its_column_else_it_stops_the_run(read, cells, inputs, expected):
    text = "session_id,timestamp\n" + "".join(f"a,{cell}\n" for cell in cells)
    if expected:
        assert f"{datetime.fromtimestamp(read(text, inputs=inputs)['raw_outcomes']['ts'][0], UTC):%F}" == expected
    else:
        with pytest.raises(PipelineError, match=r"line 2: `timestamp` '26-03-25' is ambiguous"):
            read(text)


def test_a_dot_in_a_file_with_semicolons_is_a_decimal_point_only_if_the_file_shows_it(read):
    text = "session_id;timestamp;grades.tokens\na;2026-03-05;12.345\n"
    with pytest.raises(PipelineError, match=r"line 2: `grades.tokens` '12.345' is ambiguous"):
        read(text)
    for other, expected in (("1.234.567", [12_345, 1_234_567]), ("0.5", [12.345, 0.5])):
        assert read(f"{text}b;2026-03-05;{other}")["raw_outcome_grades"]["value"].to_list() == expected


def test_a_typed_number_is_never_read_as_text_and_nan_is_missing(read, tmp_path):
    row = {"session_id": "a", "timestamp": TIMES[0], "grades.cost_usd": 1.234, "grades.tokens": "1.234"}
    row |= {"grades": {"harm": float("nan")}, "lessons": [{"path": "x", "epsilon": float("nan")}]}
    pl.DataFrame([row]).write_parquet(tmp_path / "whole")
    _, lessons, grades = contents(read((tmp_path / "whole").read_bytes(), "e.parquet", inputs={"decimal_mark": ","}))
    assert (lessons, grades) == ([(0, "lessons", "x")], [(0, "cost_usd", 1.234), (0, "tokens", 1234)])


@pytest.mark.parametrize("name", ["export.jsonl", "export.csv", "export.parquet"])
def test_a_dotted_path_leads_to_a_nested_key(agent, name):
    nested = {"checks": {"score": [0.25]}, "rules": ["x"], "usage.cost": 1.234}
    table = pl.DataFrame([outcome("a", result=json.dumps(nested) if name.endswith("csv") else nested)])
    source = agent.path / name
    getattr(table, f"write_{source.suffix[1:].replace('jsonl', 'ndjson')}")(source)
    agent.settings(
        '[inputs]\ndecimal_mark = ","\n[inputs.columns]\nreward = "result.checks.score"\nlessons = "Result.rules"\n'
        'cost_usd = "result.usage.cost"\nmodel = "result.modle"'
    )
    stored = ingest(agent, source)
    assert (stored.rewards, stored.grades) == ([0.25], [("cost_usd", 1.234)])
    assert stored.raw.outcome_lessons["path"].to_list() == ["x"]
    [note] = stored.notes
    assert f"not found in {name}: result.modle." in note


def test_a_score_may_be_a_list_of_one(read):
    frames = read('session_id,timestamp,reward\na,2026-03-05,[0.24]\nb,2026-03-05,[]\nc,2026-03-05,"[0,1]"\n')
    assert frames["raw_outcomes"]["reward"].to_list() == [0.24, None]
    assert "a list of several" in frames["raw_quarantine"]["reason"].item()


def test_what_a_formula_or_a_program_leaves_in_a_cell_is_no_lesson(read):
    odd = ["#REF!", "#NAME?", "0", "FALSE", "set()", "('a',)", 'c("a", "b")', "character(0)", "[object Object]"]
    names = ["(all lessons)", "use uv (python)", "7", "#style"]
    frames = read(pl.DataFrame([outcome("a", lessons=cell) for cell in odd + names]).write_csv())
    assert frames["raw_quarantine"]["reason"].str.contains("is not a list of lessons").to_list() == [True] * len(odd)
    assert sorted(frames["raw_outcome_lessons"]["path"]) == sorted(names)


@pytest.mark.parametrize("second", ["withheld,lessons", "lessons,epsilon,withheld", "lessons"])
def test_joined_exports_with_other_columns_are_refused(read, second):
    with pytest.raises(PipelineError, match="line 3 is another row of column names"):
        read(f"session_id,timestamp,lessons,withheld\na,2026-03-05,x,y\nsession_id,timestamp,{second}\n")


def test_two_stray_quotes_do_not_swallow_rows_and_a_cell_may_still_span_lines(read):
    text = 'session_id\ttimestamp\tprompt\na\t2026-03-05\t"fix the\n{}screen is 27"\nc\t2026-03-07\tok\n'
    with pytest.raises(PipelineError, match="a quote on line 2 is not closed"):
        read(text.format("b\t2026-03-06\t"), "export.tsv")
    assert read(text.format("two\ttabs\t"), "export.tsv")["raw_outcomes"]["session_id"].to_list() == ["a", "c"]


def test_a_stray_quote_is_noticed_beside_a_cell_that_holds_the_separator(read):
    with pytest.raises(PipelineError, match="a quote on line 2 is not closed"):
        read('session_id,timestamp,lessons,prompt\na,2026-03-05,"x,y","fix the\nb,2026-03-06,x,screen is 27"\n')


def test_bad_rows_are_quarantined_under_their_own_line_numbers(read):
    header, first, second, third = CLEAN.encode().splitlines()
    lines = [
        "Résumé".encode(),
        header,
        b"",
        first[:26],
        b"",
        b"",
        second + b",extra",
        third.replace(b"c", b"\xe9"),
        first,
    ]
    frames = read(b"\n".join([*lines, second.replace(b",1,", b",high,"), first[:36]]))
    assert frames["raw_outcomes"]["line"].to_list() == [9]
    causes = {4: "fewer cells", 7: "more cells", 8: "UTF-8", 10: "`reward` is not a number", 11: "quote is not closed"}
    found = dict(frames["raw_quarantine"].select("line", "reason").rows())
    assert found.keys() == causes.keys()
    assert all(causes[line] in reason for line, reason in found.items())


def test_a_table_that_excel_saved_in_windows_1252_is_read(read):
    text = "session_id;timestamp;category;lessons\r\ncafé;2026-03-05;révision;outils/à-lire\r\n"
    frames = read(text.encode("cp1252"))
    assert frames["raw_outcomes"].select("session_id", "category").rows() == [("café", "révision")]
    assert frames["raw_outcome_lessons"]["path"].to_list() == ["outils/à-lire"]


def test_an_open_quote_does_not_swallow_the_rows_after_it(read):
    with pytest.raises(PipelineError, match="a quote on line 2 is not closed"):
        read('session_id,timestamp,note\na,2026-03-05,"oops\nb,2026-03-05,\nc,2026-03-05,\n')


def test_a_row_that_only_adds_a_grade_does_not_empty_its_sessions_lists(read):
    frames = read(CLEAN + "a,2026-03-20,0.9,,,,\n")
    assert frames["raw_outcomes"]["lists"].to_list() == ["lessons withheld"] * 3 + [""]


def test_a_table_has_the_history_of_a_log(agent):
    header, first, second, third = CLEAN.splitlines(keepends=True)
    source = agent.write("export.csv", header + first + second)
    ingest(agent, source)
    agent.write("export.csv", header + second.replace(",1,", ",0.5,") + third)
    stored = ingest(agent, source)
    assert stored.rewards == [0.745, 0.5, None]
    assert [note.split(" of ")[0] for note in stored.notes] == ["Kept 1 row", "Replaced 1 row"]


@pytest.mark.parametrize("name", ["export.jsonl", "export.csv"])
@pytest.mark.parametrize("renamed", [("session_id", "timestamp", "reward", "lessons"), ("reward",), ("lessons",)])
def test_other_names_are_refused_with_the_mapping_that_makes_them_work(agent, name, renamed):
    theirs = {"session_id": "id", "timestamp": "created_at", "reward": "score", "lessons": "injected"}
    table = pl.DataFrame(rows(3, lessons="x, y", note="")).rename({ours: theirs[ours] for ours in renamed})
    source = agent.write(name, table.write_csv() if name.endswith("csv") else table.write_ndjson())
    with pytest.raises(PipelineError, match=f"Missing from {name}: {', '.join(renamed)}.*Not used: .*note") as refusal:
        ingest(agent, source)
    [mapping] = [part for part in str(refusal.value).split("\n\n") if part.startswith("[")]
    assert tomllib.loads(mapping) == {"inputs": {"columns": {ours: theirs[ours] for ours in renamed}}}
    agent.settings(mapping)
    stored = ingest(agent, source)
    assert (stored.rewards, stored.raw.outcome_lessons.height) == ([0.5] * 3, 6)


def test_the_documented_export_is_read(agent):
    agent.settings("\n".join(examples("inputs.md", "toml")))
    stored = ingest(agent, agent.write("export.csv", examples("inputs.md", "csv")[0]))
    assert (stored.rewards, stored.grades) == ([0.75, None], [("cost_usd", 0.42), ("cost_usd", 1.9)])


def test_a_refusal_advises_what_would_help(agent):
    agent.write(OUTCOMES, rows(20, reward=8))
    with pytest.raises(BlockedError, match=r"inputs\.reward_scale") as refusal:
        ingest(agent)
    assert "max_quarantine_rate" not in str(refusal.value)
    assert "`reward_scale = [LOWEST, HIGHEST]` under [inputs]" in str(refusal.value)
    agent.write(OUTCOMES, rows(1))
    ingest(agent)
    agent.append(OUTCOMES, [{"run_id": n, "timestamp": iso()} for n in range(20)])
    with pytest.raises(BlockedError, match=r'\[inputs.columns\]\nsession_id = "run_id"'):
        ingest(agent)


def test_a_column_that_a_later_export_renames_is_pointed_out(agent):
    source = agent.write("export.csv", CLEAN)
    assert ingest(agent, source).notes == []
    agent.write("export.csv", CLEAN.replace("reward", "Score"))
    assert 'add `reward = "Score"`' in ingest(agent, source).notes[0]


@pytest.mark.parametrize("name", ["export.csv", "export.jsonl"])
def test_a_mapped_reward_goes_before_base_reward(agent, name):
    table = pl.DataFrame(rows(1, lessons="x", base_reward=0.9, score=0.1))
    source = agent.write(name, table.write_csv() if name.endswith("csv") else table.write_ndjson())
    assert ingest(agent, source).rewards == [0.9]
    agent.settings('[inputs.columns]\nreward = "score"')
    assert ingest(agent, source).rewards == [0.1]


def test_names_in_the_settings_that_the_source_lacks_are_pointed_out(agent):
    agent.settings('[inputs.columns]\nreward = "ratng"\n[metrics]\ncost.kind = "amount"\ntokens.kind = "amount"')
    notes = "\n".join(agent.run(until="ingestion", source=agent.write("export.csv", CLEAN))["notes"]["note"])
    assert "not found in export.csv: ratng." in notes
    assert "no row has a value: cost." in notes


def test_an_amount_that_is_not_read_is_named_with_its_setting_until_it_is_declared(agent):
    agent.write(OUTCOMES, rows(1, cost_usd=0.4))
    ingest(agent)
    [setting] = agent.run(until="ingestion")["notes"]["setting"].drop_nulls()
    agent.settings(setting)
    assert agent.run(until="ingestion")["notes"]["setting"].count() == 0
    assert ingest(agent).grades == [("cost_usd", 0.4)]


def test_a_declared_metric_is_read_from_grades_or_the_top_level_of_any_log(agent):
    agent.settings(
        '[metrics]\nstars.scale = [1, 5]\ntoken_count.kind = "amount"\n[inputs.columns]\nlatency_ms = "Time Taken"'
    )
    agent.record("a", token_count=7000, grades={"stars": 4, "cost_usd": 2.5})
    agent.write(OUTCOMES, [outcome("b", Stars=2, tokens=5, **{"Time Taken": 900})])
    expected = [("cost_usd", 2.5), ("latency_ms", 900), ("stars", 0.25), ("stars", 0.75), ("token_count", 7000)]
    assert ingest(agent).grades == expected


def test_an_undeclared_grade_off_its_scale_is_left_out_whole_until_it_is_declared(agent):
    for index, value in enumerate((0.5, 1, 3)):
        events = [{"lesson_file": "x"}]
        agent.record(f"s{index}", iso(days=index), grades={"retries": value, "harm": 1}, lesson_events=events)
    tables = agent.link()
    assert set(tables["grades"]["metric"]) == {"reward", "harm"}
    assert not tables.check("grades_on_scale")["passed"]
    assert '`[metrics.retries]`, with `kind = "amount"`' in tables.check("grades_on_scale")["detail"]
    agent.write("state/sessions/session-records.jsonl", json.dumps(outcome("later", iso(days=5))))
    agent.settings("[metrics.retries]\nscale = [0, 4]")
    assert [value for metric, value in ingest(agent).grades if metric == "retries"] == [0.125, 0.25, 0.75]


@pytest.mark.parametrize("name", ["export.csv", "export.jsonl"])
@pytest.mark.parametrize(
    ("settings", "task"),
    [
        ({}, "1"),
        ({"inputs": {"columns": {"task": ""}}}, None),
        ({"inputs": {"columns": {"category": "Task"}}}, None),
        ({"metrics": {"task": {"kind": "score"}}}, None),
    ],
)
def test_a_task_column_that_means_something_else_is_no_task(read, name, settings, task):
    table = pl.DataFrame(rows(1, lessons="x", task="1"))
    frames = read(table.write_csv() if name.endswith("csv") else table.write_ndjson(), name, **settings)
    assert frames["raw_outcomes"]["task"].to_list() == [task]
    assert ("raw_outcome_grades" in frames) == ("metrics" in settings)
