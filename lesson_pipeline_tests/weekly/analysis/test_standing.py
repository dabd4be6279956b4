"""Whether to believe an effect, from one row of estimates."""

import polars as pl
import pytest

from lesson_pipeline.page.effect_words import stated_range
from lesson_pipeline.settings.declarations import Settings
from lesson_pipeline.weekly.analysis.standing import with_standing

KEY = {"week": 0, "metric": "reward", "lesson": "x", "version": "a"}
GAIN = {"delta": 0.1, "ci_low": 0.05, "ci_high": 0.15, "is_decisive": True}
HARM = {"delta": -0.1, "ci_low": -0.15, "ci_high": -0.05, "is_decisive": True}


def standing(row, by_version=None, **health):
    row = KEY | row
    health = {
        "week": 0,
        "metric": row["metric"],
        "is_healthy": True,
        "is_inverted": False,
        "is_combined_unclearly": False,
    } | health
    return with_standing(pl.DataFrame([row]), pl.DataFrame([health]), Settings(), by_version)["standing"].item()


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        (GAIN, "strong"),
        (GAIN | {"delta": float("nan")}, None),
        (GAIN | {"is_decisive": False, "q_value": 0.2}, "unsure"),
        (GAIN | {"is_decisive": False, "q_value": 0.01}, "early_sign"),
        (GAIN | {"ci_low": -0.01}, "unsure"),
        (GAIN | {"has_faded": True}, "faded"),
        (GAIN | {"is_coin_broken": True}, "untrusted"),
        (GAIN | {"worst_delta": 0.03, "worst_low": -0.01, "worst_high": 0.07}, "graded_only"),
        (HARM | {"worst_delta": -0.03, "worst_low": -0.07, "worst_high": 0.01}, "strong"),
        (HARM | {"worst_delta": 0.01, "worst_low": -0.03, "worst_high": 0.05}, "graded_only"),
        (GAIN | {"metric": "cost_usd", "uncapped_delta": 0.02}, "strong"),
        (GAIN | {"metric": "cost_usd", "uncapped_delta": -0.02}, "capped"),
        (HARM | {"metric": "cost_usd", "uncapped_delta": 0.02}, "capped"),
    ],
)
def test_standing(row, expected):
    assert standing(row) == expected


def test_nothing_is_believed_of_an_unhealthy_experiment_an_inverted_grade_or_a_part_of_a_faulty_text():
    faults = pl.DataFrame([KEY | {"is_coin_broken": True, "is_missing_unevenly": False, "is_prediction_uneven": False}])
    assert {standing(GAIN, is_healthy=False), standing(GAIN, is_inverted=True), standing(GAIN, faults)} == {"untrusted"}
    assert standing(GAIN, is_combined_unclearly=True) == "untrusted"


def test_a_range_reaches_zero_while_the_effect_may_be_chance():
    assert [stated_range(each, 0.01, 0.2) for each in ("early_sign", "strong")] == [(0, 0.2), (0.01, 0.2)]
