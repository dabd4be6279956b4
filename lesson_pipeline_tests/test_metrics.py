"""Declaring metrics."""

import tomllib

import pytest

from lesson_pipeline.core.errors import UsageError
from lesson_pipeline.core.metrics import Metric, metric_in
from lesson_pipeline.settings.loading import load_settings


def loaded(folder, text):
    (folder / "lesson-pipeline.toml").write_text(text)
    return load_settings(folder, None)


@pytest.mark.parametrize(
    ("text", "metric"),
    [
        ("", Metric("harm", "score", "higher", (0, 1), is_fault=True)),
        ("", Metric("cost_usd", "amount", "lower", unit="$")),
        ("inputs.grade_scale = [0, 5]", Metric("harm", scale=(0, 5), is_fault=True)),
        ("inputs.grade_scale = [0, 5]", Metric("reward", scale=(0, 1))),
        ("inputs.reward_scale = [0, 10]", Metric("reward", scale=(0, 10))),
        ("metrics.reward = {scale = [1, 5], unit = 'stars'}", Metric("reward", scale=(1, 5), unit="stars")),
        ("metrics.Bugs = {scale = [0, 3], better = 'lower'}", Metric("bugs", "score", "lower", (0, 3))),
        ("metrics.lines = {kind = 'amount'}", Metric("lines", "amount", "lower")),
        ("metrics.tokens = {better = 'higher'}", Metric("tokens", "amount", "higher", unit="tokens")),
    ],
)
def test_the_hook_and_the_pipeline_read_one_declaration(tmp_path, text, metric):
    assert loaded(tmp_path, text).metric(metric.name) == metric_in(tomllib.loads(text), metric.name) == metric


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("metrics.x = {kind = 'amount', scale = [0, 1]}", "an amount has no scale"),
        ("metrics.x = {scale = [5, 1]}", "lowest value and then its highest"),
        ("metrics.x = {units = 's'}", "Choose from: kind, better, scale, unit"),
        ("metrics.reward = {better = 'lower'}", "higher is better"),
        ("metrics.reward.scale = [1, 5]\ninputs.reward_scale = [0, 10]", "keep one of them"),
        ("metrics.x = {}\nmetrics.X = {}", "letter case"),
    ],
)
def test_a_bad_declaration_is_refused_with_its_cause(tmp_path, text, cause):
    with pytest.raises(UsageError, match=cause):
        loaded(tmp_path, text)
