"""Costs and other amounts: capped, read in their own unit, and only ever a guardrail."""

from itertools import count

import numpy as np
import pytest

from lesson_pipeline.core.metrics import USUAL_AMOUNTS, Metric
from lesson_pipeline.page.effect_words import effect_words, range_words
from lesson_pipeline_tests.agent import OUTCOMES, outcome
from lesson_pipeline_tests.weekly.analysis.stories import spread

_IDS = count()


def sessions(agent, arm, costs, reward=0.5):
    rewards = spread(len(costs), reward, 0.05)[::-1] if reward else [None] * len(costs)
    lists = {"lessons": [], arm: ["x"], "epsilon": 0.2}
    agent.append(
        OUTCOMES,
        [
            outcome(f"session-{next(_IDS)}", reward=score, grades={"cost_usd": cost}, **lists)
            for cost, score in zip(costs, rewards, strict=True)
        ],
    )


def costs(agent, factor, reward=0.5, without=0.5):
    sessions(agent, "lessons", spread(400, 0.2 * factor, 0.02), reward)
    sessions(agent, "withheld", spread(100, 0.2, 0.02), without)


@pytest.mark.parametrize(
    ("factor", "reward", "verdict", "words"),
    [
        (
            2,
            0.6,
            "review",
            "about doubles the cost: 100% more, or $0.20 a session. Strong evidence. In return it raises the reward by "
            "about 0.10.",
        ),
        (1.07, 0.6, "promote", "Sessions score 0.10 higher"),
        (0.7, 0.5, "keep", "lowers the cost by 30%, about $0.060 a session"),
        (0.7, 0.4, "archive", "Sessions score 0.10 lower"),
    ],
)
def test_a_cost_can_stop_a_promotion_but_never_earn_one(agent, factor, reward, verdict, words):
    costs(agent, factor, reward)
    tables = agent.run()
    assert tables.last("holdout_causal", "x", "cost_usd")["relative_delta"] == pytest.approx(factor - 1, abs=0.005)
    row = tables.last("lesson_verdicts", "x")
    assert (row["verdict"], words in row["reason"]) == (verdict, True), row["reason"]


@pytest.mark.parametrize(
    ("factor", "verdict", "words"), [(2, "review", "is not known"), (0.7, "wait", "No session has a reward")]
)
def test_with_no_reward_amounts_are_still_reported(agent, factor, verdict, words):
    costs(agent, factor, reward=None, without=None)
    row = agent.run().last("lesson_verdicts", "x")
    assert (row["verdict"], words in row["reason"], "the cost" in row["reason"]) == (verdict, True, True)


def test_runaways_are_capped_and_counted_and_a_saving_that_they_outweigh_is_not_claimed(agent):
    agent.settings("[baseline]\nenabled = false")
    kept, withheld = [*spread(396, 0.14, 0.02), 50, 50, 50, 50], spread(100, 0.2, 0.02)
    sessions(agent, "lessons", kept)
    sessions(agent, "withheld", withheld)
    tables, cap = agent.run(), np.quantile(kept + withheld, 0.99)
    row = tables.last("holdout_causal", "x", "cost_usd")
    assert row["relative_delta"] == pytest.approx(np.minimum(kept, cap).mean() / np.minimum(withheld, cap).mean() - 1)
    assert row["uncapped_delta"] == pytest.approx(np.mean(kept) - np.mean(withheld))
    assert (row["over_cap_kept"], row["over_cap_withheld"], row["is_decisive"]) == (0.01, 0.01, True)
    assert "lowers the cost" not in tables.last("lesson_verdicts", "x")["reason"]


@pytest.mark.parametrize("reward", [0.5, 0.4])
def test_a_lower_bill_that_the_cap_hides_is_told_whatever_the_verdict(agent, reward):
    """With the lesson a session costs $1.30, and without it 0.99 × $1 + 0.01 × $161 = $2.60."""
    agent.settings("[baseline]\nenabled = false")
    sessions(agent, "lessons", spread(400, 1.3, 0.02), reward)
    sessions(agent, "withheld", [*spread(99, 1, 0.02), 161])
    reason = agent.run(until="lesson_verdicts").last("lesson_verdicts", "x")["reason"]
    assert "counted in full it lowers the cost by 50%, about $1.30 a session, but that rests on" in reason


@pytest.mark.parametrize(
    ("metric", "delta", "relative", "words"),
    [
        (Metric("rating", scale=(1, 5), unit="stars"), 0.1, None, "raises rating by about 0.40 stars"),
        (USUAL_AMOUNTS["cost_usd"], 0.21, 70.8, "raises the cost by about $0.21 a session"),
        (Metric("harm", is_fault=True), 0.066, None, "lowers harm by about 0.066"),
        (USUAL_AMOUNTS["tokens"], -21_345, -0.18, "takes 18% fewer tokens, about 21,300 tokens a session"),
        (USUAL_AMOUNTS["cost_usd"], 0.21, 0.3, "raises the cost by 30%, about $0.21 a session"),
    ],
)
def test_effects_are_worded_in_their_own_unit(metric, delta, relative, words):
    assert effect_words(metric, delta, relative) == words


def test_a_range_of_harm_reads_as_harm_and_not_as_its_grade():
    assert range_words(Metric("harm", is_fault=True), 0.03, 0.09) == "between -0.090 and -0.030"


def test_a_lesson_that_makes_sessions_run_away_is_reviewed_although_the_cap_hides_it(agent):
    agent.settings("[amounts]\ncap_quantile = 0.9")
    sessions(agent, "lessons", [*spread(704, 0.19, 0.02), *[5.0] * 96], reward=0.6)
    sessions(agent, "withheld", spread(200, 0.2, 0.02))
    row = agent.run().last("lesson_verdicts", "x")
    assert (row["verdict"], "12% of sessions with it are extreme" in row["reason"]) == ("review", True)


def test_a_saving_is_not_claimed_if_dear_sessions_go_unlogged_and_nothing_else_is_held_back(agent):
    sessions(agent, "lessons", [*spread(300, 0.15, 0.02), *[None] * 100], reward=0.6)
    sessions(agent, "withheld", spread(100, 0.2, 0.02))
    row = agent.run().last("lesson_verdicts", "x")
    assert (row["verdict"], "cost" in row["reason"]) == ("promote", False)
