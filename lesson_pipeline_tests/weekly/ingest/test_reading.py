"""Bytes to rows or quarantine."""

import gzip
import json
import subprocess
import sys
import time

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lesson_pipeline.weekly.ingest.changed_files import FileToRead, Progress, read_batch
from lesson_pipeline.weekly.ingest.discovery import LogFile
from lesson_pipeline.weekly.ingest.logs import LOGS
from lesson_pipeline.weekly.ingest.values import ParseOptions
from lesson_pipeline.weekly.tables.stored import RAW_QUARANTINE
from lesson_pipeline_tests.agent import at, outcome

ROWS = [outcome(f"é{index}", reward=index / 4, lessons=[{"path": "tools/x"}, "tools/y"]) for index in range(3)]
LINES = [json.dumps(row, ensure_ascii=False) for row in ROWS]
CLEAN = "\n".join(LINES) + "\n"


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("reading") / "log.jsonl"

    def read(content, log="outcomes"):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        task = FileToRead(1, LogFile(log, path.name, str(path), 0, ""), Progress())
        frames = read_batch([task], ParseOptions(time.time())).frames
        return frames.get(LOGS[log].table.name, LOGS[log].table.empty()), frames.get(
            "raw_quarantine", RAW_QUARANTINE.empty()
        )

    return read


LAYOUTS = {
    "byte-order mark": "\ufeff" + CLEAN,
    "files joined, each with its mark": "".join(f"\ufeff{line}\n" for line in LINES),
    "UTF-16": CLEAN.encode("utf-16"),
    "UTF-16, big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "UTF-32": CLEAN.encode("utf-32"),
    "UTF-16 in gzip": gzip.compress(CLEAN.encode("utf-16")),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "blank lines": "\n \n" + CLEAN.replace("\n", "\n\t\n"),
    "no final line end": CLEAN.strip(),
    "one line": "".join(LINES),
    "array": json.dumps(ROWS),
    "array, a row a line": "[\n" + ",\n".join(LINES) + "\n]\n",
    "pretty array": json.dumps(ROWS, indent=2),
    "pretty objects": "\n".join(json.dumps(row, indent="\t") for row in ROWS),
    "pretty without indentation": "\n".join(json.dumps(row, indent=0) for row in ROWS),
    "gzip": gzip.compress(CLEAN.encode()),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_ordinary_layout_reads_like_the_clean_file(read, layout):
    rows, quarantine = read(LAYOUTS[layout])
    assert rows.select("session_id", "reward").rows() == [("é0", 0), ("é1", 0.25), ("é2", 0.5)]
    assert quarantine.is_empty()


@pytest.mark.parametrize(
    "timestamp",
    [
        *("2026-03-02T09:00:00Z", "2026-03-02 09:00:00", "2026-03-02T04:00:00-05:00", "2026-03-02t09:00:00z"),
        "2026-03-02 01:00:00.000 -0800",
        *("2026-03-02 09:00:00 UTC", "2026-03-02T10:00:00.000000000+0100", at(), int(at() * 1000), f" {at()}"),
    ],
)
def test_a_time_may_be_spelt_many_ways(read, timestamp):
    assert read(json.dumps(outcome("a", timestamp)))[0]["ts"].to_list() == [1772442000]


def test_hour_24_is_hour_23_of_the_same_date(read):
    rows, _ = read(json.dumps(outcome("a", "2026-04-02T24:30:45")) + json.dumps(outcome("b", "2026-04-02T23:30:45")))
    assert rows["ts"].n_unique() == 1


@pytest.mark.parametrize("spelling", ["5e74", "4033", "1.50"])
def test_an_id_written_as_a_number_keeps_its_spelling(read, spelling):
    assert read(f'{{"session_id": {spelling}, "timestamp": {at()}}}\n')[0]["session_id"].to_list() == [spelling]


@pytest.mark.parametrize(
    ("keys", "reward"),
    [
        ('"reward": "0.25"', 0.25),
        ('"reward": 0', 0),
        ('"reward": NaN', None),
        ('"reward": null', None),
        ('"reward": "n/a"', None),
        ('"reward": ""', None),
        ('"reward": true', 1),
        ('"reward": false', 0),
        ('"base_reward": 0.3, "reward": 0.9', 0.3),
        ('"outcome": 0.7', 0.7),
        ('"outcome": "productive"', None),
        ('"outcome": true', None),
        ('"lessons": [{"path": "x", "reward": 0.9}]', None),
    ],
)
def test_the_reward_is_read_or_missing_but_never_guessed(read, keys, reward):
    assert read(f'{{"session_id": "a", "timestamp": {at()}, {keys}}}\n')[0]["reward"].to_list() == [reward]


def bad(**keys):
    return json.dumps(outcome("a") | keys).encode()


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        (b'{"session_id": "a", "time', "cut off"),
        (b'{"session_id": "a", "lessons": [', "cut off"),
        (b'{"session_id": "a",}', "not valid JSON at column"),
        (bad(unknown_key="?").replace(b"?", b"\xff"), "not valid UTF-8"),
        (b"[1, 2]", "not a JSON object"),
        (b"Traceback (most recent call last):", "not a JSON object"),
        (bad(lessons={"tools/x": 1}), "lessons"),
        (bad(lessons='["tools/x", "to'), "neither a JSON array"),
        (bad(reward=[1, 0]), "reward"),
        (bad(reward="high"), "not a number"),
        (bad(reward=82), "inputs.reward_scale"),
        (bad(reward=float("inf")), "outside"),
        (bad(grades={"harm": -1}), "inputs.grade_scale"),
        (bad(epsilon=20), "`epsilon` 20 is outside"),
        (bad(timestamp="1970-01-01"), "before 2020"),
        (bad(timestamp="2999-01-01"), "ahead"),
        (bad(timestamp="01/02/2026"), "not a time"),
        (bad(session_id=" "), "empty"),
        (b'{"reward": 1}', "session_id"),
        (bad(extra="?").replace(b'"?"', b"[" * 100 + b"]" * 100), "deeper than the limit of 100"),
    ],
)
def test_a_bad_line_is_quarantined_and_its_neighbours_load(read, line, reason):
    rows, quarantine = read(b"\n".join([LINES[0].encode(), line, LINES[1].encode(), b""]))
    assert rows["line"].to_list() == [1, 3]
    [(number, why, raw)] = quarantine.select("line", "reason", "raw").rows()
    assert (number, raw) == (2, line.decode(errors="backslashreplace"))
    assert reason in why


@pytest.mark.parametrize("key", ["reward", "timestamp", "epsilon", "all_off", "lessons", "grades"])
@pytest.mark.parametrize("value", ["Error(made-up-key)", ["made-up-key", {}]])
def test_a_reason_names_the_key_and_quotes_no_text(read, key, value):
    [reason] = read(bad(**{key: value}))[1]["reason"]
    assert key in reason
    assert "made-up" not in reason


def test_a_broken_element_of_a_pretty_array_costs_only_itself(read):
    rows, quarantine = read(json.dumps(ROWS, indent=2).replace('"reward": 0.25', '"reward": {0.25'))
    assert rows["reward"].to_list() == [0, 0.5]
    assert quarantine["line"].to_list() == [13]


def test_a_cut_off_gzip_file_gives_what_it_has_and_says_so(read):
    rows, quarantine = read(gzip.compress(CLEAN.encode())[:-6])
    assert rows.height == 3
    assert "damaged" in quarantine["reason"][0]


def test_records_that_straddle_the_buffer_are_whole(read):
    row = json.dumps(outcome("a", padding="x" * 100_000)) + "\n"
    rows, quarantine = read(row * 250)
    assert (rows["line"].to_list(), quarantine.height) == (list(range(1, 251)), 0)


_CAPPED = """
import resource, sys
from lesson_pipeline.weekly.ingest.discovery import LogFile
from lesson_pipeline.weekly.ingest.changed_files import Progress, FileToRead, read_batch
from lesson_pipeline.weekly.ingest.values import ParseOptions
import polars, psutil
polars.DataFrame({"warm": ["up"]}).sort("warm")
cap = psutil.Process().memory_info().vms + (400 << 20)
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
frames = read_batch([FileToRead(1, LogFile("outcomes", "f", sys.argv[1], 0, ""), Progress())], ParseOptions(2e9)).frames
print(frames["raw_outcomes"].height, *frames["raw_quarantine"]["reason"])
"""


@pytest.mark.parametrize(
    ("opening", "filler", "limit"),
    [
        (b'{"a": "', b"x", "16 MiB"),
        (b'{"a": ', b"[", "16 MiB"),
        (b'{"a": ' + b"[" * 5000 + b"\n", b" ", "limit of 100"),
    ],
)
def test_a_huge_record_is_refused_within_a_cap_on_memory_and_time(tmp_path, opening, filler, limit):
    path = tmp_path / "bomb.jsonl.gz"
    path.write_bytes(
        gzip.compress(opening) + gzip.compress(filler * (8 << 20)) * 75 + gzip.compress(b"\n" + CLEAN.encode())
    )
    result = subprocess.run([sys.executable, "-c", _CAPPED, path], capture_output=True, text=True, timeout=100)
    assert result.stdout.startswith("3 "), result.stderr
    assert limit in result.stdout


_PIECES = [b"{", b"}", b"[", b"]", b'"', b"\n", b",", b":", b"\\", b"\xff\xfe", b"\x1f\x8b", b"1e999", b'"\\ud800"']
_KEYS = [
    "session_id",
    "timestamp",
    "ts",
    "lessons",
    "withheld",
    "matched",
    "path",
    "grades",
    "reward",
    "role",
    "content",
]
_JSON = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(st.characters(), max_size=5) | st.just(at()),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(_KEYS), inner, max_size=4),
    max_leaves=8,
)


@settings(max_examples=300)
@given(st.sampled_from(list(LOGS)), st.lists(st.binary(max_size=6) | st.sampled_from([*_PIECES, CLEAN.encode()])))
def test_no_bytes_crash_a_reader(read, log, pieces):
    rows, quarantine = read(b"".join(pieces), log)
    assert pl.concat([rows["line"], quarantine["line"]]).ge(1).all()


@settings(max_examples=300)
@given(st.sampled_from(list(LOGS)), st.dictionaries(st.sampled_from(_KEYS), _JSON))
def test_any_json_object_is_one_row_or_one_quarantined_line(read, log, keys):
    rows, quarantine = read(json.dumps(outcome("a", ts=at(), lessons=[], role="user") | keys) + "\n", log)
    assert rows.height + quarantine.height == 1


@settings(max_examples=200)
@given(st.lists(st.integers(0, len(LINES[0])) | st.just(len(LINES[0]))))
def test_every_line_cut_anywhere_is_loaded_or_quarantined(read, lengths):
    rows, quarantine = read("".join(LINES[0][:length] + "\n" for length in lengths))
    assert rows["line"].to_list() == [line for line, length in enumerate(lengths, 1) if length == len(LINES[0])]
    assert quarantine["line"].to_list() == [
        line for line, length in enumerate(lengths, 1) if 0 < length < len(LINES[0])
    ]


@pytest.mark.parametrize(
    "content",
    [
        json.dumps([ROWS[0], None, *ROWS[1:]]),
        CLEAN.replace("\n", "\n\0\0\0", 1),
        "\0" + CLEAN,
        "[" + ", ".join([LINES[0], LINES[0].replace("0.0", "zero"), *LINES[1:]]) + "]",
        (LINES[0].replace("é", "\ud800") + "\n" + CLEAN).encode("utf-16", "surrogatepass"),
    ],
)
def test_a_stray_value_before_a_record_on_its_line_costs_only_itself(read, content):
    rows, quarantine = read(content)
    assert (rows.height, quarantine.height) == (3, 1)


def test_optional_keys_are_tidied_and_never_cost_a_row(read):
    agents = [" cafe\u0301 ", "café", 7, "", {"name": "another program's key"}]
    rows, _ = read("".join(json.dumps(outcome("a", agent=agent)) + "\n" for agent in agents))
    assert rows["agent"].to_list() == ["café", "café", "7", None, None]
