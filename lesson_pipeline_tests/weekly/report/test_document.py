"""The types of the results document agree with the tables, and with what runs publish."""

import inspect
import json
import re
import subprocess
import sys
from datetime import date
from types import NoneType, UnionType
from typing import Any, get_args, get_origin, get_type_hints, is_typeddict

import pytest

from lesson_pipeline.api import PipelineError, load
from lesson_pipeline.weekly.report import rows
from lesson_pipeline.weekly.report.document import Results
from lesson_pipeline.weekly.tables.declaration import DATE, FLAG, INTEGER, LABEL, NUMBER, TEXT, TEXTS, TIME
from lesson_pipeline.weekly.tables.published import PUBLISHED_TABLES

TYPES = {TEXT: str, LABEL: str, TEXTS: list[str], INTEGER: int, NUMBER: float, FLAG: bool}
ROWS = [row for _, row in inspect.getmembers(rows, is_typeddict) if row.__doc__.startswith("Of `")]


def options(hint):
    return set(get_args(hint)) if isinstance(hint, UnionType) else {hint}


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row.__name__)
def test_each_key_of_a_rows_type_is_a_column_of_that_kind_in_the_table_that_it_names(row):
    tables = {table.name: table for table in PUBLISHED_TABLES}
    for name in re.findall(r"`(\w+)`", row.__doc__):
        declared = {
            column: {date, str} if kind in (DATE, TIME) else {TYPES[kind]}
            for column, (kind, _) in tables[name].columns.items()
        }
        typed = {key: options(hint) - {NoneType} for key, hint in get_type_hints(row).items()}
        assert typed == {key: declared.get(key) for key in typed}


def misfits(value, hint, place="results"):
    """The places at which a value is not of its type."""
    if isinstance(hint, UnionType):
        return min(
            (misfits(value, option, place) for option in get_args(hint)), key=lambda found: (place in found, found)
        )
    kind = dict if is_typeddict(hint) else get_origin(hint) or hint
    if hint is not Any and not isinstance(value, int | float if kind is float else kind):
        return {place}
    if is_typeddict(hint):
        parts = [(value.get(key, ...), each, f"{place}.{key}") for key, each in get_type_hints(hint).items()]
    elif kind in (list, dict):
        parts = [(item, get_args(hint)[-1], place + "[]") for item in (value.values() if kind is dict else value)]
    else:
        parts = []
    return set().union(*(misfits(*part) for part in parts))


@pytest.mark.parametrize("history", ["story", "published", "ungraded", "broken", "first_week", "costs_only"])
def test_what_a_run_publishes_has_the_declared_keys_and_types(history, request):
    results = json.loads((request.getfixturevalue(history).out / "results.json").read_text())
    assert misfits(results, Results) == set()
    assert set(results) == set(get_type_hints(Results))
    assert misfits(results | {"week": 3, "tokens": {"per_session": None}}, Results) == {
        "results.week",
        "results.tokens.n_unsized",
    }


def test_explain_loads_no_polars():
    script = "import sys, lesson_pipeline.weekly.report.explain; sys.exit('polars' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


@pytest.mark.parametrize("command", [("explain", "x"), ("compare", "--at", "2026-03-04"), ("selftest",)])
def test_files_that_another_release_published_ask_for_one_run(broken, monkeypatch, command):
    monkeypatch.setattr("lesson_pipeline.page.database.__version__", "99.0")
    result = broken.command(*command)
    assert (result.returncode, result.stdout, "Run once to refresh" in result.stderr) == (1, "", True)
    with pytest.raises(PipelineError, match="Run once to refresh"):
        load(broken.out)
