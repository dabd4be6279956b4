"""What the terminal, the Markdown and the first screen say."""

import random
import re
import shlex
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from lesson_pipeline.report import actions, overview, reading, trust
from lesson_pipeline.report.effects import clear_effects
from lesson_pipeline.report.html import render_report
from lesson_pipeline.report.markdown import render_markdown
from lesson_pipeline.report.summary import print_summary
from lesson_pipeline.weeks import WEEK
from lesson_pipeline_tests.agent import OUTCOMES, START, iso, outcome
from lesson_pipeline_tests.analysis.stories import add, spread
from lesson_pipeline_tests.report.conftest import HOSTILE

NOTE = "Kept 12 rows of a file that has gone. " * 4 + "`lesson-pipeline forget --batch 3 --write` drops them."


def summary(results, capsys):
    print_summary(results, Path("out"))
    return capsys.readouterr().out


def named(results, name):
    return next(lesson for lesson in results["lessons"] if lesson["lesson"] == name)


def test_the_summary_cuts_off_no_instruction_and_no_note(story, capsys):
    notes = [f"{index}. {NOTE}" for index in range(7)]
    text = summary(story.results | {"notes": notes}, capsys)
    assert "…" not in text
    assert [note for note in notes if note not in text] == []
    flowing = " ".join(text.split())
    for lesson in reading.to_dos(story.results):
        assert lesson["next_step"] in flowing
    for phrase in ("Your rewrite worked", "What can go", "candidates, not verdicts", "lowers harm by about 0.10"):
        assert phrase in flowing


def test_the_summary_leads_with_the_sentence_and_keeps_text_inert(published, capsys):
    text = summary(published.results | {"notes": [HOSTILE]}, capsys)
    assert text.splitlines()[1].strip() == published.results["headline"]
    assert ("\x1b" in text, "[/bold]\\x1b" in text) == (False, True)


def test_the_markdown_is_short_and_has_every_note(story):
    assert len(render_markdown(story.results)) < 2500
    assert render_markdown(story.results | {"notes": [NOTE] * 7}).count(NOTE) == 7


@pytest.mark.parametrize(
    "text", ["[a](https://b.example) ![c](d) <b>e</b> &amp;", "`*a*", "``a` **b** \\`c` _d_ ~~e~~", "a\n# b\n\n> c"]
)
def test_users_text_stays_text_in_markdown(story, text):
    lesson = named(story.results, "tools/rewritten") | {"lesson": text, "next_step": text}
    markdown = render_markdown(story.results | {"lessons": [lesson], "notes": [text]})
    plain = render_markdown(story.results | {"lessons": [lesson | {"lesson": "a", "next_step": "a"}], "notes": ["a"]})

    def tags(source):
        return [
            tag for tag in re.findall(r"<(\w+)", MarkdownIt().enable("strikethrough").render(source)) if tag != "code"
        ]

    assert tags(markdown) == tags(plain)


def test_a_cards_command_is_one_that_apply_takes(story):
    for name, expected in (("tools/rewritten", "validated_core"), ("unused/lesson-07", "archived")):
        _, *arguments, flag, out, lesson = shlex.split(
            actions.command_for(named(story.results, name), story.results).line
        )
        assert (flag, out) == ("--out", str(story.out))
        assert expected in story.command(*arguments, lesson).stdout


def test_an_early_sign_is_neither_counted_nor_a_to_do(story):
    lesson = named(story.results, "tools/rewritten") | {"finding": "early_sign", "verdict": "wait", "is_to_do": False}
    results = story.results | {
        "lessons": [lesson],
        "actions": [],
        "lesson_changes": [],
        "lesson_groups": [],
        "plateau": [],
    }
    assert overview.headline(results) == "No lesson is shown to help or hurt yet, and there is nothing to do."
    page = render_report(results)
    assert ('id="early-signs"' in page, 'class="card' in page, 'class="effect helps' in page) == (True, False, False)


@pytest.mark.parametrize(
    ("changed", "claim"),
    [
        ({}, "It lowers the cost by 20%, about $0.20 a session."),
        ({"standing": "capped"}, ""),
        ({"standing": "faded"}, ""),
    ],
)
def test_a_saving_is_claimed_only_if_its_standing_is_strong(story, changed, claim):
    lesson = named(story.results, "tools/costly")
    saving = {"delta": -0.2, "relative_delta": -0.2, "uncapped_delta": -0.2, "ci_low": -0.3, "ci_high": -0.1}
    row = reading.causal_of(lesson, "cost_usd") | saving | changed
    assert clear_effects(lesson | {"estimates": {"cost_usd": {"current_version": row}}}, story.results) == claim


def test_a_warning_that_bears_on_the_advice_lowers_the_trust_and_a_note_does_not(story):
    def level(**failed):
        checks = [
            check | {"passed": check["name"] not in failed, "is_note": failed.get(check["name"], False)}
            for check in story.results["checks"]
        ]
        return trust.judge_trust(story.results | {"checks": checks})["level"]

    assert (level(), level(judge_changed=True), level(category_rate=False)) == ("yes", "yes", "yes")
    assert level(shared_ids=False) == "in_part"


def test_a_thin_team_gets_the_pooled_level_and_notes_that_fail_no_run(agent, monkeypatch):
    monkeypatch.setattr("lesson_pipeline.weeks.clock", lambda: START.replace(day=30))
    agent.lesson("x")
    add(agent, 160, 0.6, kept=["x"], weeks=range(4))
    add(agent, 40, 0.5, withheld=["x"], weeks=range(4))
    result = agent.command("run", agent.path, "--fail-on", "warning")
    assert result.returncode == 0, result.stderr
    assert "thin_weeks" in agent.status()["failed_checks"]
    assert "Over the last 4 weeks, the average lesson raises the reward by about 0.10" in result.stdout


def test_with_amounts_and_no_reward_it_says_what_it_can_and_cannot_judge(agent, capsys):
    arms = [({"lessons": ["x"], "withheld": []}, 320, 2), ({"lessons": [], "withheld": ["x"]}, 80, 1)]
    for arm, n, mean in arms:
        costs = enumerate(spread(n, mean, 0.2))
        agent.append(
            OUTCOMES,
            [outcome(f"session-{n}-{i}", iso(minutes=i), epsilon=0.2, grades={"cost_usd": c}, **arm) for i, c in costs],
        )
    results = agent.run(published=True).results
    assert results["headline"] == "1 lesson clearly changes the cost, but quality cannot be judged without a reward."
    assert (results["main_metric"], results["trust"]["level"]) == ("cost_usd", "in_part")
    text = summary(results, capsys)
    assert ("about doubles the cost" in text, "grade your sessions" in text) == (True, True)
    assert "missing_rewards" not in text


def test_a_first_week_shows_how_far_the_first_answers_are(agent):
    add(agent, 16, 0.5, kept=["x"])
    add(agent, 4, 0.5, withheld=["x"])
    results = agent.run(published=True, now=START.replace(day=9)).results
    steps = overview.first_steps(results)
    assert (results["trust"]["level"], steps.heading) == ("not_yet", "Give it time")
    assert [meter.text for meter in steps.meters.values()] == ["20 of 30", "4 of 30", "0 of 1"]
    assert overview.progress_of(results["lessons"][0], results).text == "4 of 10 withheld"


def test_the_page_stays_under_5_mb_at_1000_lessons_with_52_weeks_and_500_tokens_each(story):
    """Numbers and words are drawn at random, since copies of one lesson would compress to nothing."""
    draw, lesson = random.Random(0), named(story.results, "tools/rewritten")
    vocabulary = ["".join(draw.choices("etaoinshrdlu", k=draw.randint(2, 8))) for _ in range(1000)]
    weeks = [str(START.date() + week * WEEK) for week in range(52)]

    def another(index):
        by_week = {name: [draw.random() for _ in weeks] for name in ("delta", "seq_low", "seq_high")}
        by_week |= {
            "week": weeks,
            "version": [lesson["judged_version"]] * 52,
            "n_sessions": draw.choices(range(999), k=52),
        }
        body = " ".join(draw.choices(vocabulary, k=330))
        return lesson | {
            "lesson": f"tools/{'-'.join(draw.choices(vocabulary, k=3))}-{index}",
            "body": body,
            "by_week": by_week,
        }

    assert len(render_report(story.results | {"lessons": [another(n) for n in range(1000)]}).encode()) < 5_000_000
