import random
from datetime import timedelta

import pytest

from lesson_pipeline.catalog.versions import version_of
from lesson_pipeline.weekly.weeks import WEEK
from lesson_pipeline_tests.agent import OUTCOMES, START, Agent, at, iso, outcome
from lesson_pipeline_tests.weekly.analysis.stories import add, experiment

HOSTILE = "</script><img src=x onerror=alert(1)>[/bold]\x1b[2J'\"; DROP TABLE lessons; --"
HOSTILE_ID = "<img src=x onerror=alert(2)>[bold]\x1b[31m"
TITLE = "Check the exit status"
SIX = ["commits", "docs", "naming", "plan", "style", "tests"]
LONG_NAMES = [
    f"workflow/check_the_deployment_before_{word}_anything_in_production" for word in ("changing", "deleting")
]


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
    return _run(agent)


def _run(agent):
    agent.results = agent.run(published=True).results
    return agent


@pytest.fixture(scope="package")
def story(tmp_path_factory):
    """Sixteen weeks of a team that acts on its reports, with 60 lessons. Rewards are logged as 0 to 10 points."""
    agent, weeks = Agent(tmp_path_factory.mktemp("story")), range(16)
    agent.settings(
        '[metrics.reward]\nscale = [0, 10]\nunit = "points"\n[metrics.cost_usd]\nkind = "amount"\n'
        "[kpi]\nmin_withheld = 10\n"
        '[verdicts]\ndismissed = [{ lesson = "tools/tolerated", reason = "The auditors want it." }]\n'
    )

    def measure(lesson, kept, withheld, *, n=320, weeks=weeks, version=None, harms=(None, None), costs=(1, 1)):
        entry = {"path": lesson, "version": version or version_of(f"# {TITLE}"), "tokens": 400}
        for arm, size, mean, harm, cost in zip(
            ("kept", "withheld"), (n * 4 // 5, n // 5), (kept, withheld), harms, costs, strict=True
        ):
            keys = {arm: [entry], "transcript_path": f"/transcripts/{arm}.jsonl"}
            for share in (0.9, 1.1):
                add(agent, size // 2, mean, sd=0.5, weeks=weeks, harm=harm, cost_usd=cost * share, **keys)

    for lesson in ("tools/rewritten", "tools/costly", "tools/tolerated", "tools/idle", *LONG_NAMES):
        agent.lesson(lesson, title=TITLE)
    for index in range(53):
        agent.lesson(f"unused/lesson-{index:02}")
    agent.lesson("safety/ask-first", title=TITLE, target_grade="harm")
    measure("tools/rewritten", 4, 5, weeks=range(8), version="first")
    measure("tools/rewritten", 6, 5, weeks=range(8, 16))
    measure("tools/costly", 5, 5, costs=(2, 1))
    measure("tools/tolerated", 4, 5)
    measure("tools/idle", 5, 5, n=80)
    measure("safety/ask-first", 5, 5, harms=(0.9, 0.8))
    for lesson in LONG_NAMES:
        measure(lesson, 5, 5, n=80)
    return _run(agent)


@pytest.fixture(scope="package")
def ungraded(tmp_path_factory):
    """400 sessions with a holdout and no reward, reported without the lessons' text."""
    agent = Agent(tmp_path_factory.mktemp("ungraded"))
    agent.settings("[report]\nlesson_text = false\nrecent_sessions = 0")
    agent.write("lessons/x.md", "---\n---\n# A title\n\nA secret recipe.\n")
    arms = [{"lessons": ["x"], "withheld": []}] * 4 + [{"lessons": [], "withheld": ["x"]}]
    agent.append(OUTCOMES, [outcome(f"session-{n}", iso(minutes=n), epsilon=0.2, **arms[n % 5]) for n in range(400)])
    return _run(agent)


@pytest.fixture(scope="package")
def broken(tmp_path_factory):
    """38% are withheld where the logs claim 20%, and the lesson seems to help."""
    agent = Agent(tmp_path_factory.mktemp("broken"))
    agent.lesson("x")
    add(agent, 310, 0.6, kept=["x"])
    add(agent, 190, 0.5, withheld=["x"])
    return _run(agent)


def _play(agent, n, row_of):
    """`n` rows of the one-file format in the first week. `row_of` gets a random generator and the row's number."""
    draw = random.Random(1)
    rows = [outcome(f"s-{index}", iso(hours=100 * index / n), **row_of(draw, index)) for index in range(n)]
    agent.append(OUTCOMES, rows)
    agent.results = agent.run(published=True, now=START + WEEK + timedelta(hours=9)).results
    return agent


def _flips(draw, lessons, epsilon):
    kept = [lesson for lesson in lessons if draw.random() >= epsilon]
    return {"lessons": kept, "withheld": [lesson for lesson in lessons if lesson not in kept], "epsilon": epsilon}


def _with_lessons(folder):
    agent = Agent(folder)
    for lesson in SIX:
        agent.lesson(lesson)
    return agent


@pytest.fixture(scope="package")
def first_week(tmp_path_factory):
    """60 pass-or-fail sessions, in all of which six lessons match. They do nothing."""
    agent = _with_lessons(tmp_path_factory.mktemp("first-week"))
    return _play(agent, 60, lambda draw, _: _flips(draw, SIX, 0.2) | {"reward": draw.random() < 0.6})


@pytest.fixture(scope="package")
def costs_only(tmp_path_factory):
    """No rewards. One lesson doubles the tokens, and the cost is logged where it is not read."""

    def row(draw, _):
        flips = _flips(draw, SIX, 0.2)
        tokens = draw.lognormvariate(10, 0.2) * (2 if "plan" in flips["lessons"] else 1)
        return flips | {"grades": {"tokens": tokens}, "cost_usd": tokens / 50_000}

    return _play(_with_lessons(tmp_path_factory.mktemp("costs-only")), 300, row)
