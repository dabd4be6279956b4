import pytest

from lesson_pipeline_tests.agent import Agent, at, iso
from lesson_pipeline_tests.analysis.stories import add, experiment

HOSTILE = "</script><img src=x onerror=alert(1)>[/bold]\x1b[2J'\"; DROP TABLE lessons; --"
HOSTILE_ID = "<img src=x onerror=alert(2)>[bold]\x1b[31m"


@pytest.fixture(scope="package")
def published(tmp_path_factory):
    """Seven weeks with one lesson that helps, one that hurts, a skill, and hostile text wherever users have a say."""
    agent, weeks = Agent(tmp_path_factory.mktemp("published")), range(7)
    agent.lesson("tools/helps", title="A Helpful Rule", match={"keywords": ["pytest"]})
    agent.lesson(
        "tools/hurts", title=HOSTILE, match={"keywords": [HOSTILE.replace("\x1b", "")]}, confound_note="<b>note</b>"
    )
    agent.lesson("tools/unused")
    experiment(agent, lesson="tools/helps", kept=0.45, withheld=0.35, others=0.55, n=700, weeks=weeks, category=HOSTILE)
    for lesson, kept in (("tools/hurts", 0.4), ("skills/deploy/SKILL.md", 0.5), (HOSTILE_ID, 0.52)):
        add(agent, 560, kept, kept=[lesson], weeks=weeks, model=HOSTILE)
        add(agent, 140, 0.5, withheld=[lesson], weeks=weeks, model=HOSTILE)
    agent.write("skills/deploy/SKILL.md", "---\nname: deploy\n---\n")
    agent.write(f"lessons/{HOSTILE_ID}.md", "---\n---\n")
    for week, judge in ((0, "first"), (3, HOSTILE)):
        agent.record(f"{week:08}", iso(weeks=week), llm_judge_model=judge)
        agent.injection(f"{week:08}", at(weeks=week), [{"path": "tools/helps", "matched_by": ["pytest"]}])
    agent.results = agent.run(published=True).results
    return agent
