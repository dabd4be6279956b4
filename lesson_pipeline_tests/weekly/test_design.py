"""Whether logs are live sessions or a trial's runs is stated, and never guessed."""

import pytest

from lesson_pipeline.core.errors import UsageError
from lesson_pipeline.settings.loading import load_settings
from lesson_pipeline.weekly.logged_runs import read_logged_runs
from lesson_pipeline_tests.agent import OUTCOMES, outcome
from lesson_pipeline_tests.weekly.analysis.stories import add


def test_a_task_that_repeats_stops_the_run_and_names_both_choices(agent):
    agent.write(OUTCOMES, [outcome(name, lessons=[], task=f"Fix bug {name}") for name in "ab"])
    assert agent.link()["sessions"].height == 2
    agent.append(OUTCOMES, [outcome("c", lessons=[], task="Fix bug a")])
    with pytest.raises(UsageError, match=r'(?s)3 sessions, 2 tasks.*design = "live".*design = "trial"'):
        agent.link()


def test_in_live_logs_every_session_counts_alike_whatever_its_task(agent):
    agent.settings('[inputs]\ndesign = "live"\n[baseline]\nenabled = false')
    for task, n, effect in (("common", 45, 0.1), ("rare", 5, -0.3)):
        add(agent, n, 0.5 + effect, kept=["x"], task=task, epsilon=0.5)
        add(agent, n, 0.5, withheld=["x"], task=task, epsilon=0.5)
    delta = agent.run(until="holdout_causal").last("holdout_causal", "x")["delta"]
    assert delta == pytest.approx(0.9 * 0.1 - 0.1 * 0.3)


def test_the_weekly_job_refuses_a_trials_runs_and_a_trials_folder(agent):
    agent.write(OUTCOMES, [outcome("a", lessons=[])])
    agent.settings('[inputs]\ndesign = "trial"')
    with pytest.raises(UsageError, match="`lesson-pipeline run "):
        agent.link()
    agent.settings("")
    folder = agent.write("../trial/lesson-trial.json", "{}").parent
    with pytest.raises(UsageError, match="is the folder of a trial"):
        agent.link(out=folder)
    assert [path.name for path in folder.iterdir()] == ["lesson-trial.json"]


def test_a_trials_runs_are_read_with_the_usual_mapping_and_notes(agent):
    agent.settings('[inputs]\ndesign = "trial"\n[inputs.columns]\ntask = "case"\nreward = "passed"')
    source = agent.write(
        "runs.csv",
        "session_id,timestamp,case,passed,lessons,withheld,epsilon\n"
        "a,2026-03-02T09:00:00Z,one,1,x,,0.5\nb,2026-03-02T10:00:00Z,one,0,,x,0.5\nc,never,one,0,,x,0.5\n",
    )
    runs = read_logged_runs(source, load_settings(source, None))
    flips = runs.sessions.join(runs.assignments, on="session_key").join(runs.grades, on="session_key")
    assert sorted(flips.select("task", "lesson", "arm", "epsilon", "value").rows()) == [
        ("one", "x", "kept", 0.5, 1.0),
        ("one", "x", "withheld", 0.5, 0.0),
    ]
    assert runs.quarantine["line"].to_list() == [4]
    assert any("unreadable" in note for note in runs.notes)
