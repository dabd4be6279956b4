"""In every state of a trial, the tiles, the badges, the sentences and the JSON tell one story."""

import dataclasses
import re
from collections import Counter
from typing import get_args

import pytest
from msgspec.structs import replace

from lesson_pipeline.trial.analysis.result import Category, ComparisonAnswer, Ruling, SlimState
from lesson_pipeline.trial.ledger.entries import Loss
from lesson_pipeline.trial.report import lesson_words, parts
from lesson_pipeline.trial.report.summary import print_summary
from lesson_pipeline_tests.trial.report.conftest import files_of, words
from lesson_pipeline_tests.trial.report.samples import LESSONS, PROMPTS, STATES, sample

SCREENS, EDITS, SLIMS = ([state for state in STATES if state.startswith(kind)] for kind in ("screen", "edit", "slim"))


def test_the_samples_cover_every_answer_and_state(published):
    answers = [published(state).result.comparison.answer for state in EDITS]
    states = [published(state).result.slim.state for state in SLIMS]
    assert [*answers, *states] == [state.split("-")[1] for state in (*EDITS, *SLIMS)]
    assert (set(answers), set(states)) == (set(get_args(ComparisonAnswer)), set(get_args(SlimState)))


@pytest.mark.parametrize("state", STATES)
def test_every_form_leads_with_the_same_decision_and_command(published, state, capsys):
    files, report = published(state), sample(state).report()
    print_summary(report.result, report.subject, report.about)
    headline, command = words(files.document["headline"]), files.document["trial"]["next_command"]
    assert files.page.startswith(headline)
    for text in (files.page, files.markdown, words(capsys.readouterr().out)):
        assert headline in text[:300]
        assert command in text[:600] if command else "lesson-pipeline " not in text
        assert "These results are about these tasks" in text
        assert not re.search(r"\bNone\b|\bnan\b|n/a|not joined|tasks like these|[Ww]eek", text)
    assert ("cannot be trusted" in headline) == (not files.document["is_healthy"]) == ("Do not act" in files.page)


@pytest.mark.parametrize("state", STATES)
def test_tasks_show_their_prompts_in_the_files_order(published, state):
    tasks = published(state).page.partition("The tasks")[2]
    places = [tasks.index(words(text)) for pair in PROMPTS.items() for text in pair]
    assert places == sorted(places)
    assert published(state).document["trial"]["tasks"] == list(PROMPTS)


@pytest.mark.parametrize("state", SCREENS)
def test_a_screens_tiles_count_its_badges_and_add_up(published, state):
    files = published(state)
    assert list(files.badges) == [lesson.lesson for lesson in LESSONS]
    assert {label: int(figure) for label, (figure, _) in files.tiles.items()} == Counter(files.badges.values())
    for label, (figure, _) in files.tiles.items():
        assert f"## {label} ({figure})" in files.markdown
    for lesson in files.document["lessons"]:
        badge, reason = files.badges[lesson["lesson"]], lesson["reason"]
        assert words(reason) in files.page
        assert ("It helps" in reason) == (badge in ("Helps", "Helps and harms"))
        assert ("It harms" in reason) == (badge in ("Harms", "Helps and harms"))


@pytest.mark.parametrize("state", EDITS)
def test_a_comparison_gives_its_bound_its_saving_its_lessons_and_its_tasks(published, state):
    files = published(state)
    trial, bound = files.document["trial"], files.tiles["Costs at most"][0]
    assert files.tiles["Tokens saved"] == ("1,900", "2,500 before, 600 after")
    for text in (files.page, files.markdown):
        assert not re.search("with it|without", text, re.IGNORECASE)
        assert re.search("claude/migrations:? Removed, 21 tokens", text)
        assert re.search("claude/packages:? Reworded, from 30 to 10 tokens", text)
        if trial["loss_at_most"] is None:
            assert "Nothing is proved about what your edit costs" in text
        else:
            assert float(bound) == pytest.approx(trial["loss_at_most"] * (100 if files.result.is_pass_fail else 1))
            assert f"your edit costs at most {bound} " in text
        assert ("No harm shown" in text) <= (not files.result.harms)
        assert ("reward is shown to fall" in text) == (not trial["worse_on"] and files.result.is_healthy)
    assert re.findall(r"(\S+) Reward: [^“]{,70} Worse after your edit", files.page) == sorted(trial["worse_on"])


@pytest.mark.parametrize("state", SLIMS)
def test_a_slim_offers_only_a_proved_cut_and_gives_each_other_lesson_a_reason(published, state):
    files = published(state)
    slim, is_proved = files.document["trial"]["slim"], state == "slim-proved"
    cut = dict.fromkeys(slim["cut"], "Goes" if is_proved else "Not proved to go")
    assert files.badges == {held["lesson"]: "Stays" for held in slim["held"]} | cut
    assert len(files.badges) == len(LESSONS)
    assert slim["is_proved"] == is_proved == ("Tokens saved" in files.tiles)
    assert [each["lesson"] for each in files.document["lessons"] if each["action"]] == slim["cut"] * is_proved
    for text in (files.page, files.markdown):
        assert all((offer in text) == is_proved for offer in ("lesson-pipeline apply", "slim.patch", "can go."))
        assert all(f"It stays because {words(held['reason'])}." in text for held in slim["held"])


def test_a_lesson_that_cuts_both_ways_says_so(published):
    files = published("screen")
    assert files.badges["claude/keep-it-short"] == "Helps and harms"
    assert "It helps on 1 task: speed-up-export. It harms on 1 task: rename-a-field." in files.page
    assert files.page.startswith(
        "On these tasks, 1 lesson both helps and harms, 1 helps, 1 changes what the agent does"
    )


def test_behaviours_and_obedience_have_both_rates(published):
    lesson = published("screen").lesson("packages")
    uv, obedience = next(each for each in lesson["behaviours"] if each["name"] == "runs `uv`"), lesson["obedience"]
    rates = {"with_lesson": pytest.approx(0.95, abs=0.06), "without_lesson": pytest.approx(0.1, abs=0.08)}
    assert (uv, obedience) == ({"name": "runs `uv`", **rates}, {"answer": "needed", **rates})
    assert re.search(r"With it, the agent runs `uv` in 9\d% of runs, against [\d.]+% without\.", lesson["reason"])
    needed = r"The rule is needed: the agent avoids `pip install` in 9\d% of runs with it, and [\d.]+% without"
    assert re.search(needed, lesson["reason"])


def test_grades_that_never_vary_are_given_with_their_levels(tmp_path):
    scores = {"reward": 1.0, "changelog": 0.0}
    files = files_of(sample("screen").with_runs(lambda run: replace(run, scores=scores)), tmp_path)
    assert (
        files.lesson("tone")["reason"]
        == "Reward: 1.00 with it, and 1.00 without. Within each task, all runs score the same."
    )
    assert "Changelog: 0.00 with it, and 0.00 without." in files.page


def test_an_edit_that_breaks_only_a_convention_is_not_called_harmless(published):
    files = published("edit-worse-obedience")
    assert files.page.startswith("Your edit makes the agent obey claude/packages less often.")
    assert "avoids pip install in 0% of runs after your edit, and 100% before" in files.markdown


def test_a_proved_slim_gives_its_saving_its_bound_and_the_score_with_no_rules(published):
    files, idle = published("slim-proved"), [LESSONS[index] for index in (1, 3, 5, 6)]
    saved = sum(lesson.tokens for lesson in idle)
    assert files.document["trial"]["slim"]["cut"] == [lesson.lesson for lesson in idle]
    assert files.page.startswith(f"4 of 7 lessons can go. That saves {saved} tokens a session, and costs at most ")
    assert files.tiles["Tokens saved"][0] == str(saved)
    bare = files.tiles["Reward with no rules"][0]
    assert float(bare) == pytest.approx(5 / 8, abs=0.13)
    assert f"{bare} with no rules at all" in files.markdown
    struck = re.findall(r'goes"[^>]*>\s*<pre>([^<]*)</pre>', files.html)
    assert struck == [lesson.body for lesson in idle]


def test_a_failed_proof_says_what_was_proved_which_tasks_lost_and_what_to_run(published):
    files = published("slim-failed")
    for text in (files.page, files.markdown):
        assert f"the cut costs at most {100 * files.document['trial']['loss_at_most']:g} passes in 100" in text
        lost = text.partition("Tasks that lost")[2][:300]
        assert all(words(PROMPTS[task]) in lost for task in ("fix-rounding", "add-a-flag"))
        assert "lesson-pipeline trial . --slim --runs " in text


def test_lost_attempts_and_put_back_files_are_given_by_arm(published):
    files, ledger = published("screen-mishaps"), sample("screen-mishaps").ledger
    n_tone, n_secrets = (sum(run.draw.coins[f"claude/{name}"] for run in ledger.runs) for name in ("tone", "secrets"))
    n_lost, n_without = len(ledger.lost), 300 - n_secrets
    for text in (files.page, files.markdown):
        assert f"for {n_lost} of {n_tone + n_lost} attempts with it, and 0 of {300 - n_tone} without" in text
        assert f"in 0 of {n_secrets} runs with it, and {n_without} of {n_without} without" in text


def test_every_category_and_kind_of_loss_has_words():
    assert (set(lesson_words.KINDS), set(parts.LOSSES)) == (set(get_args(Category)), set(get_args(Loss)))


@pytest.mark.parametrize("ruling", get_args(Ruling))
def test_every_ruling_has_a_reason_and_no_to_do_is_told_to_stay_as_it_is(published, ruling):
    report, rulings = sample("screen-empty").report(), get_args(Ruling)
    idle = published("screen").result.lessons[1]
    lesson = replace(idle, ruling=ruling, lesson=replace(idle.lesson, stays_because="it imports another file"))
    is_to_do = rulings.index(ruling) < rulings.index("helps")
    assert lesson_words.reason(lesson, report).endswith(".")
    assert not (is_to_do and lesson_words.next_step(lesson).startswith("Leave it"))


def test_a_target_that_no_run_has_is_named(capsys):
    found = sample("screen")
    subject = replace(found.design.subject, lessons=(replace(LESSONS[0], target_grade="tidi"), *LESSONS[1:]))
    report = dataclasses.replace(found, design=dataclasses.replace(found.design, subject=subject)).report()
    print_summary(report.result, report.subject, report.about)
    assert "because no run has a score named tidi" in words(capsys.readouterr().out).replace("`", "")


def test_a_proved_cut_that_is_worse_on_a_task_not_yet_named_says_so(capsys):
    report = sample("slim-proved").report()
    bound = replace(report.result.slim.bound, lost_on=(("rename-a-field", 1.0),))
    result = replace(report.result, slim=replace(report.result.slim, bound=bound, is_worse_somewhere=True))
    print_summary(result, report.subject, report.about)
    said = words(capsys.readouterr().out)
    assert "But it is worse on at least one task" in said
    assert "rename-a-field" in said.partition("Tasks that lost")[2]
