"""A trial that another program has logged, from its rows to the published results."""

import json
import random

import pytest

from lesson_pipeline import api
from lesson_pipeline_tests.agent import OUTCOMES, at, outcome


def log(agent, n=200, epsilon=0.3, effect=lambda number: 0.2, version=lambda number: None, arrives=lambda number: 0):
    """Four tasks of different difficulty, and one lesson."""
    coins, rows = random.Random(1), []
    for number in range(n):
        entry, is_kept = [{"path": "x", "version": version(number)}], coins.random() >= 0.3
        is_late = not is_kept and arrives(number)
        keys = {"lessons": entry if is_kept else [], "withheld": [] if is_kept else entry}
        keys |= {"delivered_anyway": ["x"] if is_late else [], "epsilon": epsilon, "task": f"t{number % 4}"}
        reward = 0.3 + 0.1 * (number % 4) + effect(number) * bool(is_kept or is_late)
        rows.append(outcome(f"session-{number}", at(minutes=number), reward=reward, **keys))
    agent.settings('[inputs]\ndesign = "trial"')
    agent.write(OUTCOMES, rows)


def test_a_planted_effect_is_found_at_the_logged_rate(agent):
    log(agent)
    [lesson] = api.run(agent.path, agent.out).results["lessons"]
    assert (lesson["verdict"], lesson["estimates"]["reward"]["causal"]["delta"]) == ("keep", pytest.approx(0.2))


def test_the_logs_last_name_for_a_text_stands_for_the_text_in_its_file(agent):
    agent.lesson("x")
    log(agent, effect=lambda number: 0.2 if number < 100 else -0.2, version=lambda number: f"v{1 + number // 100}")
    [lesson] = api.run(agent.path, agent.out).results["lessons"]
    assert lesson["estimates"]["reward"]["current_version"]["delta"] == pytest.approx(-0.2)


def test_a_withheld_lesson_that_arrives_anyway_is_noted_and_if_it_often_does_the_run_stops(agent):
    log(agent, arrives=lambda number: number < 5)
    assert "x arrived anyway in 2 runs" in api.run(agent.path, agent.out).results["notes"][-1]
    log(agent, arrives=lambda number: number % 2)
    with pytest.raises(api.PipelineError, match="would understate its effect"):
        api.run(agent.path, agent.out)
    with pytest.warns(UserWarning, match="The latest run is `failed`"):
        api.load(agent.out)


def test_runs_without_a_rate_are_refused_and_not_called_fine(agent):
    log(agent, n=20, epsilon=None)
    with pytest.raises(api.PipelineError, match=r"No run has a coin flip that counts.*`epsilon`"):
        api.run(agent.path, agent.out)
    assert json.loads((agent.out / "status.json").read_text())["outcome"] == "failed"


def test_a_folder_of_a_logged_trial_can_go_on_with_live_sessions(agent):
    log(agent, n=20)
    api.run(agent.path, agent.out)
    agent.settings('[inputs]\ndesign = "live"')
    assert agent.link()["sessions"].height == 20


def test_a_csv_from_excel_in_windows_1252_is_read_whole(agent):
    agent.settings('[inputs]\ndesign = "trial"')
    rows = "a;2026-03-02 09:00;Größe;0,75;x;;0,5\r\nb;2026-03-02 10:00;Größe;0,25;;x;0,5\r\n"
    source = agent.write(
        "runs.csv", f"session_id;timestamp;task;reward;lessons;withheld;epsilon\r\n{rows}".encode("cp1252")
    )
    assert api.run(source, agent.out).table("sessions")["task", "reward"].rows() == [("Größe", 0.75), ("Größe", 0.25)]
