"""What the terminal, the Markdown and the first screen say."""

import copy
import random
import re
import shlex
from datetime import date
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from lesson_pipeline.weekly.report import actions, changes, decisions, lookups, next_steps, overview, trust, unproven
from lesson_pipeline.weekly.report.html import render_report
from lesson_pipeline.weekly.report.lookups import side_effects
from lesson_pipeline.weekly.report.summary import print_summary, render_markdown
from lesson_pipeline.weekly.weeks import WEEK
from lesson_pipeline_tests.agent import OUTCOMES, START, iso, outcome
from lesson_pipeline_tests.weekly.analysis.stories import add, spread
from lesson_pipeline_tests.weekly.report.conftest import HOSTILE, TITLE
from lesson_pipeline_tests.weekly.report.views import lesson_views

TOGETHER = "Together, the 60 lessons that are not promoted or exempt"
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
    for lesson in lookups.to_dos(story.results):
        assert decisions.decision_of(lesson, story.results) == "can_go" or lesson["next_step"] in flowing
    for phrase in ("Your rewrite worked", "What can go", "--prune", "0.10 less harm"):
        assert phrase in flowing


def test_the_summary_leads_with_the_sentence_and_keeps_text_inert(published, capsys):
    text = summary(published.results | {"notes": [HOSTILE]}, capsys)
    assert text.splitlines()[1].strip() == published.results["headline"]
    assert ("\x1b" in text, "[/bold]\\x1b" in text) == (False, True)


def test_the_markdown_is_short_and_has_each_to_dos_range_and_sample_and_every_note(story):
    assert len(render_markdown(story.results)) < 4000
    assert re.search(
        r"`tools/rewritten`.*\n.*\+1.0 points .*\(range \+0.\d+ to \+1.\d points; 320 sessions\)",
        render_markdown(story.results),
    )
    assert render_markdown(story.results | {"notes": [NOTE] * 7}).count(NOTE) == 7


@pytest.mark.parametrize(
    "text", ["[a](https://b.example) ![c](d) <b>e</b> &amp;", "`*a*", "``a` **b** \\`c` _d_ ~~e~~", "a\n# b\n\n> c"]
)
def test_users_text_stays_text_in_markdown(story, text):
    lesson = named(story.results, "tools/rewritten") | {"lesson": text, "next_step": text}
    markdown = render_markdown(story.results | {"lessons": [lesson], "actions": [text], "notes": [text]})
    plain = render_markdown(
        story.results | {"lessons": [lesson | {"lesson": "a", "next_step": "a"}], "actions": ["a"], "notes": ["a"]}
    )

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


def test_an_early_sign_is_neither_counted_nor_a_to_do_and_its_range_reaches_0(story):
    lesson = copy.deepcopy(named(story.results, "tools/rewritten"))
    lesson |= {"finding": "early_sign", "verdict": "wait", "action": None, "is_to_do": False}
    lookups.causal_of(lesson)["standing"] = "early_sign"
    emptied = {
        key: [] for key in ("actions", "checks", "lesson_changes", "lesson_groups", "prune_candidates", "plateau")
    }
    results = story.results | emptied | {"lessons": [lesson]}
    assert overview.headline(results) == "No lesson is shown to help or hurt, and there is nothing to do."
    page = render_report(results)
    assert ("An early sign" in page, 'class="group' in page, 'class="effect helps' in page) == (True, False, False)
    assert re.search(r"\(0 to \+1.\d points\)", page)


def change(lesson, kind, outcome, **keys):
    row = {"lesson": lesson, "kind": kind, "outcome": outcome, "at": "2026-06-16 09:00:00", "metric": "reward"}
    row |= {"tokens_saved": None, "risk_per_session": None}
    return row | {"summary": f"About {lesson}.", "gain_per_session": None, "is_to_do": False, "action": None} | keys


def test_bad_news_about_a_change_comes_first_and_is_a_to_do_in_every_view(story, capsys):
    step = "Restore the earlier text from commit abc123."
    bad = change("tools/idle", "rewrite", "made_it_worse", is_to_do=True, action="restore_text", next_step=step)
    results = story.results | {
        "lesson_changes": [change("tools/rewritten", "rewrite", "worked"), bad],
        "actions": ["tools/idle", "tools/rewritten"],
    }
    assert "1 of your changes needs undoing" in overview.headline(results)
    assert decisions.decision_of(named(results, "tools/idle"), results) == "undo"
    assert [line.label for line in changes.lines(results)] == ["Made it worse", "Worked"]
    page = render_report(results)
    for view in (page, render_markdown(results), summary(results, capsys)):
        assert view.index(step) < view.index("validated_core")
    assert (step in lesson_views(page)["tools/idle"], "To archive it" in lesson_views(page)["tools/idle"]) == (
        True,
        False,
    )


def test_the_archivals_of_one_week_are_one_line_with_their_gains_added(story):
    rows = [change(name, "archival", "done", gain_per_session=gain) for name, gain in (("a", 0.01), ("b", 0.02))]
    rows += [change("c", "archival", "done"), change("d", "archival", "done", at="2026-06-01 09:00:00")]
    week, earlier = changes.lines(story.results | {"lesson_changes": rows})
    assert (week.lessons, earlier.lessons) == (["a", "b", "c"], ["d"])
    assert "+0.30 points" in week.summary


@pytest.mark.parametrize(("standing", "leads"), [("strong", True), ("unsure", False)])
def test_the_lessons_together_lead_the_report_once_they_have_an_answer(story, capsys, standing, leads):
    row = {"metric": "reward", "n_on": 800, "n_off": 200, "delta": 0.08, "seq_low": 0.01, "seq_high": 0.15}
    row |= {"standing": standing, "mean_on": 0.6, "relative_delta": None, "weeks_to_answer": 3}
    row |= {"uncapped_delta": None, "start": "2026-03-02", "window_start": None}
    results = story.results | {"all_off_effect": [row]}
    assert overview.headline(results).startswith(TOGETHER + " help.") == leads
    for view in (render_report(results), render_markdown(results), summary(results, capsys)):
        assert (view.index("6.00 with, 5.20 without") < view.index("validated_core")) == leads
        assert ("3 more weeks" in " ".join(view.split())) != leads


def test_what_can_go_adds_up_its_saving_and_its_risk_and_warns_of_agents_that_remember(story):
    row = {"reason": "worth_little", "detail": "Little.", "metric": "reward"}
    rows = [
        row | {"lesson": "a", "tokens_per_session": 30, "risk_per_session": 0.001},
        row | {"lesson": "b", "tokens_per_session": 12, "risk_per_session": 0.002},
    ]
    markdown = render_markdown(story.results | {"prune_candidates": rows})
    for phrase in ("2 lessons can go", "42 tokens a session", "could lose 0.030 points", "remembers", "--prune"):
        assert phrase in markdown


def test_all_off_sessions_are_recommended_with_the_setting_to_paste(first_week, capsys):
    advice = {"rate": 0.2, "n_lessons": 6, "weeks_to_answer": 15, "weeks_one_by_one": 84}
    results = first_week.results | {"all_off_advice": advice}
    for view in (render_report(results), render_markdown(results), summary(results, capsys)):
        assert re.search(r"15\s+weeks.*84\s+weeks.*\[hook\]\s+all_off_rate = 0.2", view, re.S)


def test_a_rewritten_lesson_shows_its_earlier_text_and_only_the_new_texts_association(story):
    lesson = copy.deepcopy(named(story.results, "tools/rewritten"))
    lesson["versions"][0]["body"] = "What it <b>used</b> to say."
    view = lesson_views(render_report(story.results | {"lessons": [lesson]}))["tools/rewritten"]
    assert view.index(TITLE) < view.index("What it &lt;b&gt;used") < view.index("What it does")
    assert re.search(r"Since the rewrite, its sessions score \+(1\.\d|0\.9\d) points", view)
    assert "within noise" not in view


def test_no_bar_of_a_card_or_a_lessons_view_runs_off_its_axis(story):
    page = render_report(story.results)
    drawn = " ".join([page[page.index('id="week"') : page.index('id="lessons"')], *lesson_views(page).values()])
    assert 'class="bar"' in drawn
    assert re.findall("open-(?:low|high)", drawn) == []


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
    row = lookups.causal_of(lesson, "cost_usd") | saving | changed
    effects = side_effects(lesson | {"estimates": {"cost_usd": {"current_version": row}}}, story.results)
    assert "".join(f"It {effect.words}." for effect in effects) == claim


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
    monkeypatch.setattr("lesson_pipeline.weekly.weeks.clock", lambda: START.replace(day=30))
    agent.lesson("x")
    add(agent, 160, 0.6, kept=["x"], weeks=range(4))
    add(agent, 40, 0.5, withheld=["x"], weeks=range(4))
    result = agent.command("run", agent.path, "--fail-on", "warning")
    assert result.returncode == 0, result.stderr
    assert "thin_weeks" in agent.status()["failed_checks"]
    assert "In the last 4 weeks, the average lesson raises the reward by about 0.10" in " ".join(result.stdout.split())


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
    steps = next_steps.first_steps(results)
    assert (results["trust"]["level"], steps.heading) == ("not_yet", "Give it time")
    assert [meter.text for meter in steps.meters.values()] == ["20 of 20", "0 of 1"]
    assert decisions.progress_of(results["lessons"][0], results).text == "4 of 10 withheld"


def test_the_page_stays_under_5_mb_at_1000_lessons_with_52_weeks_and_500_tokens_each(story):
    """Numbers and words are drawn at random, since copies of one lesson would compress to nothing."""
    draw, lesson = random.Random(0), named(story.results, "tools/rewritten")
    vocabulary = ["".join(draw.choices("etaoinshrdlu", k=draw.randint(2, 8))) for _ in range(1000)]
    weeks = [str(START.date() + week * WEEK) for week in range(52)]

    def another(index):
        by_week = {name: [draw.random() for _ in weeks] for name in ("delta", "seq_low", "seq_high")}
        by_week |= {
            "week": weeks,
            "standing": ["unsure"] * 52,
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


def test_the_set_of_unproven_lessons_leaves_out_the_promoted_the_exempt_and_the_retired(story):
    changed = [{"policy": "validated_core"}, {"policy": "exempt"}, {"verdict": "retired"}, {}, {}]
    lessons = [lesson | keys for lesson, keys in zip(story.results["lessons"], changed, strict=False)]
    assert unproven.name_of_set(story.results | {"lessons": lessons}) == "the 2 lessons that are not promoted or exempt"


def test_a_lesson_with_a_proven_saving_is_not_unknown_and_a_filter_finds_it(story):
    lesson = copy.deepcopy(named(story.results, "tools/costly"))
    lesson |= {"verdict": "wait", "action": None, "is_to_do": False}
    lookups.causal_of(lesson, "cost_usd").update(delta=-0.37, relative_delta=-0.37, seq_low=-0.5, seq_high=-0.2)
    results = story.results | {"lessons": [lesson], "actions": [], "prune_candidates": [], "lesson_changes": []}
    page = render_report(results)
    for phrase in ('<option value="side_benefit">Side benefit (1)', 'data-show="side_benefit"', "the cost by 37%"):
        assert phrase in page
    assert (decisions.settled(results), unproven.unknown_sentence(results)) == ([lesson], None)


@pytest.mark.parametrize("has_a_list", [True, False])
def test_it_says_when_the_budget_left_a_lesson_off_the_prune_list(story, capsys, has_a_list):
    keys = {"verdict": "wait", "action": None, "prune_status": "over_budget"}
    results = story.results | {"lessons": [named(story.results, "tools/idle") | keys], "actions": []}
    results |= {} if has_a_list else {"prune_candidates": []}
    for view in (render_report(results), render_markdown(results), summary(results, capsys)):
        assert re.search(r"1 (more )?lesson is worth little, but the budget", " ".join(view.split()))
        assert "is unknown" not in view


def test_all_off_sessions_give_the_recent_effect_first_and_each_period(agent):
    """The lessons cost 0.06 for 12 weeks, and then gained as much for 12."""
    agent.settings("[baseline]\nenabled = false")
    for weeks, with_them in ((range(12), 0.44), (range(12, 24), 0.56)):
        for n, mean, all_off in ((480, with_them, False), (120, 0.5, True)):
            add(agent, n, mean, weeks=weeks, all_off=all_off, all_off_rate=0.2)
    for lesson in "ab":
        agent.lesson(lesson)
    tables = agent.run(published=True)
    row = tables.last("all_off_effect")
    assert (row["delta"], row["window_delta"]) == pytest.approx((0, 0.06), abs=1e-6)
    assert (row["window_n_on"], row["window_n_off"], row["window_start"]) == (480, 120, date(2026, 5, 25))
    assert tables["all_off_effect"]["window_start"].is_null().to_list() == [True] * 12 + [False] * 12
    assert tables.results["headline"].startswith(
        "Together, the 2 lessons that are not promoted or exempt helped in the last 12 weeks."
    )
    for name in ("report.md", "report.html"):
        pattern = r"last 12 weeks, since 2026-05-25.*\+0.060.*Strong.*all weeks since 2026-03-02.*Not enough evidence"
        assert re.search(pattern, (agent.out / name).read_text(), re.S)


def test_pruned_lessons_show_the_tokens_saved_and_the_risk_taken_and_no_gain(story):
    rows = [change(name, "archival", "done", tokens_saved=20, risk_per_session=0.002) for name in "ab"]
    [line] = changes.lines(story.results | {"lesson_changes": rows})
    assert re.fullmatch(r".*saves about 40 tokens.*lose 0.040 points.*without them.", line.summary)
    assert "expect" not in line.summary


def test_a_harm_that_is_too_small_to_act_on_is_neither_unknown_nor_counted_as_hurting(story):
    keys = {"verdict": "wait", "action": None, "finding": None, "does_harm": False, "dismissed": None}
    lesson = named(story.results, "tools/tolerated") | keys
    assert (decisions.decision_of(lesson, story.results), decisions.way_of(lesson)) == ("slight_harm", None)
