from datetime import date

import pytest

from lesson_pipeline.weekly.applying.choice import choose_actions
from lesson_pipeline_tests.weekly.analysis.stories import add, experiment


def test_apply_goes_by_the_latest_sound_advice_and_by_the_lessons_named(agent):
    for lesson in ("x", "idle"):
        agent.lesson(lesson)
    add(agent, 3, 0.5, kept=["idle"], weeks=(1, 13))
    agent.lesson("poetry", match={"session_categories": ["poetry"]})
    experiment(agent, kept=0.3, withheld=0.5, others=0.5, weeks=range(14))
    agent.settings('[[verdicts.dismissed]]\nlesson = "x"\nreason = "We need it"')
    agent.run(published=True)
    saved = (agent.path / "lessons/x.md").read_bytes()

    unnamed = agent.command("apply", agent.path)
    assert (unnamed.returncode, unnamed.stdout) == (0, "")
    named = agent.command("apply", agent.path, "lessons/x.md")
    assert named.stdout.startswith("--- a/lessons/x.md\n+++ b/lessons/x.md\n")
    assert '+{"status": "archived"}' in agent.command("apply", agent.path, "idle").stdout
    pruned = agent.command("apply", agent.path, "--prune").stdout
    assert [line for line in pruned.splitlines() if line.startswith("+++")] == ["+++ b/lessons/poetry.md"]

    agent.run(published=True, week=date(2026, 3, 2))
    restated = agent.command("apply", agent.path, "x", "--write")
    assert (restated.returncode, "without --week" in restated.stderr) == (1, True)

    add(agent, 300, 0.5, withheld=["x"], weeks=(13,))
    agent.run(published=True)
    unhealthy = agent.command("apply", agent.path, "x", "--write")
    assert (unhealthy.returncode, "unhealthy" in unhealthy.stderr) == (1, True)
    assert (agent.path / "lessons/x.md").read_bytes() == saved


@pytest.mark.parametrize(
    ("named", "prune", "expected"),
    [
        ((), False, {"bad": "archive", "good": "promote", "missed": "unarchive"}),
        ((), True, {"idle": "archive"}),
        (("good", "doubtful", "dismissed"), False, {"good": "promote", "doubtful": "archive", "dismissed": "promote"}),
        (("good",), True, {"good": "archive"}),
    ],
)
def test_the_choice_of_steps(named, prune, expected):
    given = {"bad": "archive", "good": "promote", "doubtful": "review", "idle": "negligible", "dismissed": "promote"}
    verdicts = [{"lesson": name, "verdict": each, "is_to_do": name != "dismissed"} for name, each in given.items()]
    changes = [
        {"lesson": "missed", "action": "unarchive", "is_to_do": True},
        {"lesson": "spoilt", "action": "restore_text", "is_to_do": True},
    ]
    assert choose_actions(verdicts, changes, [{"lesson": "idle"}], named, prune=prune) == expected
