from datetime import date

from lesson_pipeline_tests.analysis.stories import add, experiment


def test_apply_goes_by_the_latest_sound_advice_and_by_the_lessons_named(agent):
    for lesson in ("x", "idle"):
        agent.lesson(lesson)
    experiment(agent, kept=0.3, withheld=0.5, others=0.5, weeks=(0, 1))
    agent.settings('[[verdicts.dismissed]]\nlesson = "x"\nreason = "We need it"')
    agent.run(published=True)
    saved = (agent.path / "lessons/x.md").read_bytes()

    unnamed = agent.command("apply", agent.path)
    assert (unnamed.returncode, unnamed.stdout) == (0, "")
    named = agent.command("apply", agent.path, "lessons/x.md")
    assert named.stdout.startswith("--- a/lessons/x.md\n+++ b/lessons/x.md\n")
    undecided = agent.command("apply", agent.path, "x", "idle", "--write")
    assert (undecided.returncode, "nothing to apply to idle" in undecided.stderr) == (2, True)

    agent.run(published=True, week=date(2026, 3, 2))
    restated = agent.command("apply", agent.path, "x", "--write")
    assert (restated.returncode, "without --week" in restated.stderr) == (1, True)

    add(agent, 300, 0.5, withheld=["x"], weeks=(1,))
    agent.run(published=True)
    unhealthy = agent.command("apply", agent.path, "x", "--write")
    assert (unhealthy.returncode, "unhealthy" in unhealthy.stderr) == (1, True)
    assert (agent.path / "lessons/x.md").read_bytes() == saved
