import shutil

import pytest

from lesson_pipeline_tests.agent import Agent
from lesson_pipeline_tests.weekly.analysis.stories import experiment
from lesson_pipeline_tests.weekly.orchestration.running import execute


@pytest.fixture(scope="package")
def first_run(tmp_path_factory):
    agent = Agent(tmp_path_factory.mktemp("first_run"))
    for week, kept in enumerate((0.5, 0.6, 0.7)):
        experiment(agent, kept=kept, withheld=0.5, others=0.5, weeks=[week], harm=0.9)
    return agent, execute(agent)


@pytest.fixture
def history(first_run, agent):
    """Three weeks, already published."""
    shutil.copytree(first_run[0].path, agent.path, dirs_exist_ok=True)
    shutil.copytree(first_run[0].out, agent.out)
    return agent
