import pytest

from lesson_pipeline.core.metrics import REWARD, USUAL_AMOUNTS, Metric
from lesson_pipeline.page.effect_words import in_unit, range_words, tokens_text
from lesson_pipeline.page.effects import Effect


@pytest.mark.parametrize(
    ("metric", "numbers", "text"),
    [
        ("cost_usd", (0.00027, -0.05, 0.05), "$0.000 (-$0.050 to +$0.050)"),
        ("cost_usd", (0.00027, 0.0002, 0.0003), "+$0.00027 (+$0.00020 to +$0.00030)"),
        ("cost_usd", (1.04, 0.5, 1.5), "+$1.04 (+$0.50 to +$1.50)"),
        ("tokens", (622, -1350, 2590), "+622 tokens (-1,350 to +2,590 tokens)"),
    ],
)
def test_an_amount_has_the_digits_that_its_range_deserves(metric, numbers, text):
    assert str(Effect(USUAL_AMOUNTS[metric], *numbers, "unsure")) == text


def test_the_range_of_a_score_stays_on_its_scale():
    assert str(Effect(Metric("stars", scale=(1, 5)), -1, -1.7, -0.34, "strong")) == "-4.0 (-4.0 to -1.4)"


@pytest.mark.parametrize(
    ("metric", "delta", "text"),
    [
        (Metric(REWARD), -0.1852, "-0.19"),
        (Metric(REWARD), 0.13496, "+0.13"),
        (USUAL_AMOUNTS["tokens"], 12.54, "+13 tokens"),
        (USUAL_AMOUNTS["tokens"], 21_349.6, "+21,300 tokens"),
    ],
)
def test_a_number_is_rounded_once(metric, delta, text):
    assert in_unit(metric, delta, signed=True) == text


def test_tokens_are_rounded_once():
    assert [tokens_text(size) for size in (12.54, 13.46, 1164.9)] == ["13", "13", "1,160"]


@pytest.mark.parametrize(("low", "is_said"), [(-0.001, False), (0, False), (0.001, True)])
def test_strong_evidence_is_said_only_beside_a_range_that_excludes_0(low, is_said):
    assert ("Strong" in Effect(Metric(REWARD), 0.014, low, 0.03, "strong", 900).strength) == is_said


def test_a_range_that_excludes_0_does_so_as_printed():
    assert Effect(Metric(REWARD), -0.014, -0.028, -0.0002, "strong").range == "-0.028 to -0.0002"
    assert range_words(Metric(REWARD), -0.028, -0.0002) == "between -0.028 and -0.0002"
