import json
from dataclasses import replace

import pytest

from benchmarks.calibration.analysis import Analysis
from lesson_pipeline.settings.declarations import Settings
from lesson_pipeline.simulation.model import simulate
from lesson_pipeline.simulation.scenario import Planted, Scenario
from lesson_pipeline.weekly.analysis import selftest as module
from lesson_pipeline.weekly.analysis.estimates import estimator
from lesson_pipeline.weekly.report.reanalysis import selftest_summary as summary
from lesson_pipeline_tests.weekly.analysis.stories import add

SETTINGS = Settings()


@pytest.fixture
def run(monkeypatch):
    monkeypatch.setattr(module, "_MOST_DRAWS", 30)
    lessons = tuple(Planted(f"x{index}", 0.3, effect=0.1 * (index == 0)) for index in range(10))
    analysis = Analysis(simulate(Scenario(lessons, n_sessions=1500, n_weeks=5)))
    return lambda seed=0: module.selftest(analysis.history, analysis.adjusted, SETTINGS, seed)


def test_a_sound_history_passes_repeatably_and_is_told_what_it_can_find(run):
    result = run()
    assert (result["outcome"], result) == ("passed", run())
    assert result["no_effects"]["coverage"] == pytest.approx(0.95, abs=0.04)
    # 450 pairs with a deviation of 0.14 give an error of 0.017, and a decisive effect is about four of those.
    found = {row["size"]: row["found_share"] for row in result["planted"]}
    assert (found[0.02] < 0.5, found[0.1], found[0.4]) == (True, 1, 1)
    assert "can find an effect of 0.10 on the reward" in summary(result, SETTINGS)


def test_a_method_that_is_too_sure_of_itself_fails(run, monkeypatch):
    sound = estimator.wald_ratio

    def overconfident(*arms):
        wald = sound(*arms)
        return replace(wald, effect=replace(wald.effect, se=wald.effect.se / 2))

    monkeypatch.setattr(estimator, "wald_ratio", overconfident)
    assert "do not rely on its verdicts" in summary(run(), SETTINGS)


def test_the_command_says_when_there_is_too_little_to_test(agent):
    add(agent, 5, 0.5, kept=["x"])
    agent.run(published=True)
    done = agent.command("selftest", "--json")
    assert (done.returncode, json.loads(done.stdout)["selftest"]["outcome"]) == (0, "not_enough_data")


def test_planted_effects_do_not_drown_each_other(monkeypatch):
    monkeypatch.setattr(module, "_MOST_DRAWS", 10)
    lessons = tuple(Planted(f"x{index}", 0.5) for index in range(200))
    analysis = Analysis(simulate(Scenario(lessons, n_sessions=600, n_weeks=2)))
    planted = module.selftest(analysis.history, analysis.adjusted, SETTINGS, 0)["planted"]
    # Alone, 0.4 on 300 pairs is 20 errors. Nineteen more such effects would add a deviation of 0.85, and leave 3.
    assert planted[-1]["found_share"] == 1
