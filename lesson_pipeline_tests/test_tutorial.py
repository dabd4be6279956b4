"""The tutorial's commands, run in order, give what its text says."""

import json
import re
import shlex
import subprocess
import sys
from datetime import date

import pytest

from lesson_pipeline.weekly.weeks import WEEK
from lesson_pipeline_tests.reference import DOCS
from lesson_pipeline_tests.test_docs import examples
from lesson_pipeline_tests.weekly.report.views import lesson_views


def test_the_three_mondays(agent, monkeypatch):
    monkeypatch.chdir(agent.path)
    agent.out, mondays = agent.path / "data/tutorial-output", []
    for block in examples("tutorial.md", "sh")[:-1]:
        if block.startswith("cat "):
            subprocess.run(block, shell=True, check=True)
            continue
        for program, *arguments in map(shlex.split, block.splitlines()):
            if program == "python":
                subprocess.run([sys.executable, DOCS.parent / arguments[0], *arguments[1:]], check=True)
                continue
            done = agent.command(*arguments)
            assert done.returncode == 0, done.stderr
            if arguments[0] == "run":
                mondays.append(json.loads((agent.out / "results.json").read_text()))

    first, second, third = ({each["lesson"]: each["verdict"] for each in results["lessons"]} for results in mondays)
    assert first == {"retry": "archive", "plan-first": "archive", "read-the-traceback": "promote", "be-polite": "wait"}
    assert (second["plan-first"], second["read-the-traceback"], third["be-polite"]) == ("retired", "keep", "wait")
    assert sorted((each["kind"], each["outcome"]) for each in mondays[1]["lesson_changes"]) == [
        ("archival", "done"),
        ("promotion", "done"),
        ("rewrite", "worked"),
    ]
    gains = [
        each["gain_per_session"] for m in mondays[1:] for each in m["lesson_changes"] if each["kind"] == "archival"
    ]
    assert gains == pytest.approx([0.10 * 0.3 * 0.8] * 2, abs=0.004)
    assert third["retry"] == "promote"
    assert [[row["lesson"] for row in each["prune_candidates"]] for each in mondays] == [[], [], ["be-polite"]]
    assert "status: archived" in (agent.path / "data/tutorial/lessons/be-polite.md").read_text()
    assert [each["trust"]["level"] for each in mondays] == ["yes"] * 3
    for results in mondays:
        page = (agent.out / "reports" / results["week"] / "report.html").read_text()
        shown = page[page.index("<main>") : page.index('id="health"')] + " ".join(lesson_views(page).values())
        assert max(re.findall(r"\d{4}-\d\d-\d\d", shown)) < str(date.fromisoformat(results["week"]) + WEEK)
    assert len(list((agent.out / "reports").iterdir())) == 3
