"""A program written against the last release keeps working: names may be added, but none may go."""

import json
from pathlib import Path

import pytest

from lesson_pipeline_tests.agent import Agent
from lesson_pipeline_tests.surface import RELEASED, surface

NAMES = json.loads(RELEASED.read_text())


@pytest.fixture(scope="module")
def today(tmp_path_factory):
    agent = Agent(tmp_path_factory.mktemp("surface"))
    agent.run(source=Path(__file__).parents[1] / "data/sample", published=True)
    return surface(agent.out)


@pytest.mark.parametrize("kind", NAMES)
def test_every_released_name_is_still_there(today, kind):
    assert NAMES[kind]
    assert sorted(set(NAMES[kind]) - today[kind]) == []
