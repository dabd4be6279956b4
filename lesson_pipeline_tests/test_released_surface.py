"""A program written against the last release keeps working: a name goes only when the changelog says so."""

import json
import re
from pathlib import Path

import pytest

from lesson_pipeline_tests.agent import Agent
from lesson_pipeline_tests.surface import RELEASED, surface

ROOT = Path(__file__).parents[1]
NAMES = json.loads(RELEASED.read_text())


@pytest.fixture(scope="module")
def today(tmp_path_factory):
    agent = Agent(tmp_path_factory.mktemp("surface"))
    agent.run(source=ROOT / "data/sample", published=True)
    return surface(agent.out)


def is_announced(name):
    """Whether the newest release's list of names removed from the weekly results has it, or what it is a part of."""
    newest = (ROOT / "CHANGELOG.md").read_text().split("\n## ")[1]
    listed = re.findall("`([^`]+)`", newest.partition("### Removed names")[2].partition("Of a trial's folder")[0])
    return any(f".{removed}." in f".{name.split()[0]}." for removed in listed)


@pytest.mark.parametrize("kind", NAMES)
def test_every_released_name_is_still_there_or_in_the_changelog(today, kind):
    assert NAMES[kind]
    assert [name for name in sorted(set(NAMES[kind]) - today[kind]) if not is_announced(name)] == []
