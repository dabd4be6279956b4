"""When the removal of a lesson may be advised, and what is said of its price."""

from datetime import date

import polars as pl
import pytest

from lesson_pipeline.settings.declarations import Settings
from lesson_pipeline.weekly.analysis.standing import with_standing
from lesson_pipeline_tests.weekly.analysis.stories import add, experiment
from lesson_pipeline_tests.weekly.linking.editing import clock, commit, edit, git


@pytest.mark.parametrize(
    ("depth", "second_text", "verdict"), [(1, "Old", "review"), (9, "New", "review"), (9, "Old", "archive")]
)
def test_a_clone_archives_no_text_on_sessions_that_may_have_had_another(agent, depth, second_text, verdict):
    origin = agent.path.parent / "origin"
    for day, text in ((-9, "Old"), (-2, second_text)):
        edit(agent, "x", text, day, folder="../origin/lessons")
        agent.write("../origin/README.md", str(day))
        commit(origin, day)
    git(agent.path, "clone", "--depth", depth, origin.as_uri(), ".", day=8)
    experiment(agent, kept=0.3, withheld=0.5, others=0.5)
    row = agent.run(until="lesson_verdicts", now=clock(8)).last("lesson_verdicts", "x")
    assert row["verdict"] == verdict
    if verdict == "review":
        assert (row["action"], row["does_harm"]) == (None, False)
        assert "cannot show which text was in use in 200 sessions" in row["reason"]
        assert "`version`" in row["next_step"]


@pytest.mark.parametrize(("seq_high", "standing"), [(-0.001, "strong"), (0.001, "unsure")])
def test_evidence_is_strong_only_with_a_range_that_excludes_0(seq_high, standing):
    key = {"week": date(2026, 3, 2), "metric": "reward"}
    health = pl.DataFrame([key | {"is_healthy": True, "is_inverted": False, "is_combined_unclearly": False}])
    ranges = {"ci_low": -0.07, "ci_high": -0.03, "seq_low": -0.1, "seq_high": seq_high}
    effects = pl.DataFrame([key | ranges | {"delta": -0.05, "is_decisive": True}])
    assert with_standing(effects, health, Settings())["standing"].to_list() == [standing]


@pytest.mark.parametrize(("harm", "action"), [(0.018, None), (0.03, "archive")])
def test_a_harm_that_is_too_small_to_matter_is_no_reason_for_removal(agent, harm, action):
    add(agent, 1600, 0.5 - harm, kept=["x"])
    add(agent, 400, 0.5, withheld=["x"])
    agent.settings("[baseline]\nenabled = false")
    tables = agent.run(until="lesson_verdicts")
    row = tables.last("lesson_verdicts", "x")
    assert tables.last("holdout_causal", "x")["standing"] == "strong"
    assert (row["action"], row["does_harm"], row["finding"]) == (action, bool(action), action and "hurts")


def test_a_target_that_is_an_amount_is_refused_in_true_words(agent):
    agent.lesson("x", target_grade="cost_usd")
    experiment(agent, kept=0.5, withheld=0.5, others=0.5)
    row = agent.run(until="lesson_verdicts").last("lesson_verdicts", "x")
    assert row["reason"].startswith("Its target, cost_usd, is an amount. Only a score can be a target")
    assert (row["metric"], row["action"]) == ("reward", None)


def test_the_budget_goes_to_the_most_tokens_for_the_risk_and_an_archival_states_both(agent):
    """The budget holds `long`, which matches in half of the sessions, or both others, which match in a quarter each."""
    texts = {"long": "word " * 400, "medium": "word " * 40, "short": "word"}
    for lesson, text in texts.items():
        edit(agent, lesson, text, -1)
    for lesson, n in (("long", 1200), ("medium", 600), ("short", 600)):
        add(agent, n * 4 // 5, 0.5, sd=0.06, kept=[lesson], weeks=range(14))
        add(agent, n // 5, 0.5, sd=0.06, withheld=[lesson], weeks=range(14))
    agent.settings("[pruning]\nmax_risk = 0.0038")
    commit(agent.path, -1)
    tables = agent.run(until="lesson_verdicts", now=clock(99))
    rows = {lesson: tables.last("lesson_verdicts", lesson) for lesson in texts}
    assert [row["prune_status"] for row in rows.values()] == ["listed", "over_budget", "over_budget"]
    assert "budget" in rows["short"]["reason"]
    listed = tables.last("prune_candidates", "long")

    edit(agent, "long", texts["long"], 100, status="archived")
    commit(agent.path, 100)
    change = agent.run(until="lesson_changes", now=clock(101)).last("lesson_changes", "long")
    assert change["gain_per_session"] is None
    assert change["tokens_saved"] == listed["tokens_per_session"] == pytest.approx(500 * 0.5 * 0.8, rel=0.05)
    assert change["risk_per_session"] == pytest.approx(listed["risk_per_session"], rel=0.01)
    assert "tokens in the average session, at a risk of 0.003" in change["summary"]
