"""examples/local-model, with a stand-in for the neural network."""

import importlib
import json
import sys
from pathlib import Path

import pytest

from lesson_pipeline_tests.agent import PROGRAM
from lesson_pipeline_tests.trial.conftest import needs_sandbox

EXAMPLE = Path(__file__).parents[2] / "examples/local-model"
USUAL_ANSWER = "tuesday 8 35 30 25 head oil light pump"


@pytest.fixture
def example(monkeypatch):
    """Its run.py. Shop passes `owner`, and Reasoning spoils `sum-bells`. No rule changes another task."""

    def answer(rules, question):
        if question == "Who owns the shop?" and "Mina" in rules:
            return "Mina"
        return "12" if "3 bells" in question and "step by step" not in rules else USUAL_ANSWER

    monkeypatch.syspath_prepend(EXAMPLE)
    run = importlib.import_module("run")
    monkeypatch.setattr(run.Model, "_generate", lambda _, rules, questions: [answer(rules, one) for one in questions])
    yield run
    for name in ("run", "direct", "model"):
        del sys.modules[name]


@needs_sandbox
def test_the_trial_asks_only_what_the_direct_comparison_has_asked(example, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(example, "RUNS", 12)
    example.main(PROGRAM, tmp_path)

    assert len((tmp_path / "answers.jsonl").read_text().splitlines()) == 2**5 * 20
    assert len((tmp_path / "slim/sessions/runs.jsonl").read_text().splitlines()) >= 6
    printed = capsys.readouterr().out
    assert "True score with no rules: 55%" in printed
    assert "Without it alone: the true loss is +0.050. It loses owner and gains none." in printed
    assert "Without it alone: the true loss is -0.050. It loses none and gains sum-bells." in printed


def test_the_true_loss_of_a_cut_is_not_the_sum_of_its_rules(example):
    """Either of a and b is enough for the first task."""
    passes = {frozenset(cut): {"first": cut != "ab", "second": True} for cut in ("", "a", "b", "ab")}
    slim = {"cut": ["a", "b"], "held": [], "margin": 0.05, "is_proved": False}

    lines = list(example.beside_the_truth(passes, {"trial": {"slim": slim, "loss_at_most": 0.6}}))

    assert lines.count("  Without it alone: the true loss is +0.000. It loses none and gains none.") == 2
    assert "The trial's bound on the cut's loss is +0.600, so the margin of 0.05 is not proved." in lines
    assert "  With the cut: the true loss is +0.500. It loses first and gains none." in lines
    assert "True score with no rules: 50%" in lines


def test_a_kept_answer_is_not_computed_again(example, tmp_path):
    memory = tmp_path / "answers.jsonl"
    memory.write_text(json.dumps(["Be brief.", "Who?", "Kept"]) + "\n")

    assert example.Model(memory).answers("Be brief.\n", ["Why?", "Who?"]) == [USUAL_ANSWER, "Kept"]
    assert len(memory.read_text().splitlines()) == 2
