"""The page in a real browser, and the Markdown in a real parser."""

from dataclasses import replace

import numpy as np
import pytest
from markdown_it import MarkdownIt
from msgspec import structs

from benchmarks.calibration.trial_worlds import World, rules
from lesson_pipeline.trial.design import Screen
from lesson_pipeline.trial.ledger.entries import Draw, Ledger
from lesson_pipeline.trial.report.html import page_of
from lesson_pipeline.trial.report.summary import print_summary
from lesson_pipeline.trial.subject import Passage
from lesson_pipeline_tests.browser import chromium
from lesson_pipeline_tests.trial.report.samples import SETTINGS, Sample, sample

PHONE = 360
MARKUP = '</pre></code>"><img src=x> <b>bold</b> [link](page.html) ``` | # \x1b[31m @someone ' + "long" * 40


@pytest.fixture(scope="module")
def visit():
    """Opens a report at a phone's width. Any console message, error or request for another file fails the test."""
    with chromium() as browser:
        page, surprises = browser.new_page(viewport={"width": PHONE, "height": 740}), []
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda what: surprises.append(what))
        page.on("request", lambda request: request.url.endswith("/report.html") or surprises.append(request.url))

        def visit(out):
            page.goto((out / "report.html").as_uri())
            assert surprises == []
            assert page.evaluate("document.documentElement.scrollWidth") == PHONE
            return page

        yield visit


@pytest.mark.parametrize("state", ["screen", "edit-worse", "slim-proved", "slim-failed"])
def test_the_decision_and_the_next_step_fit_a_phones_first_screen_and_links_lead_somewhere(visit, published, state):
    page = visit(published(state).out)
    box = page.locator(".tiles").bounding_box()
    assert box["y"] + box["height"] < 740
    broken = "links => links.map(a => a.hash).filter(hash => !document.getElementById(hash.slice(1)))"
    assert page.eval_on_selector_all("a", broken) == []


def test_a_cell_of_the_grid_gives_its_task_and_both_sides(visit, published):
    page = visit(published("screen").out)
    page.locator(".grid td.hurts").hover()
    task, text = page.locator("#tip").inner_text().split("\n")
    assert task == "rename-a-field"
    assert "runs with it" in text
    assert text.endswith("runs without. Strong evidence.")


def _with_markup(found):
    """In the prompts, the lessons, their file, the edit's title, and the ids of the tasks."""
    subject = found.design.subject

    def marked(lessons):
        return tuple(structs.replace(one, body=MARKUP, title=MARKUP, file=MARKUP) for one in lessons)

    subject = structs.replace(
        subject,
        tasks=tuple(structs.replace(task, id=task.id + MARKUP, prompt=MARKUP) for task in subject.tasks),
        lessons=marked(subject.lessons),
        documents={MARKUP: (Passage(MARKUP),)},
        edit=subject.edit and structs.replace(subject.edit, title=MARKUP, earlier=marked(subject.edit.earlier)),
    )
    found = found.with_runs(
        lambda run: structs.replace(run, draw=structs.replace(run.draw, task=run.draw.task + MARKUP))
    )
    proofs = [structs.replace(proof, subject=subject.version) for proof in found.ledger.proofs]
    return Sample(replace(found.design, subject=subject), replace(found.ledger, proofs=proofs))


@pytest.mark.parametrize("state", ["screen", "edit-worse", "slim-failed"])
def test_users_text_stays_text(visit, tmp_path, state, capsys):
    found = _with_markup(sample(state))
    found.publish(tmp_path)
    page = visit(tmp_path)
    assert page.locator("img, b:text-is('bold')").count() == 0
    assert page.locator(".prompt").first.text_content() == MARKUP.replace("\x1b", "\\x1b")
    parsed = MarkdownIt().enable("table").parse((tmp_path / "report.md").read_text(encoding="utf-8"))
    inline = [token for block in parsed for token in block.children or ()]
    assert {token.type for token in inline} == {"text", "code_inline", "strong_open", "strong_close"}
    assert any("<img src=x>" in token.content for token in inline)
    assert not any("@someone" in token.content for token in inline if token.type == "text")
    report = found.report()
    print_summary(report.result, report.subject, report.about)
    assert "\x1b" not in capsys.readouterr().out


def test_a_trial_of_2000_tasks_and_60_lessons_stays_small(visit, tmp_path):
    random, effects = np.random.default_rng(1), np.zeros((60, 2000))
    effects[7] = 0.8
    world = World(np.full(2000, 0.1), effects, rules(60))
    names, tasks = [lesson.lesson for lesson in world.lessons], world.subject.tasks
    draws = [
        Draw(
            number=index + 1,
            task=tasks[index % 200 if index < 400 else -1].id,
            coins=dict(zip(names, coins, strict=True)),
        )
        for index, coins in enumerate((random.random((600, 60)) < 0.5).tolist())
    ]
    report = Sample(Screen(world.subject, SETTINGS), Ledger(world.score(draws, random))).report()
    run = {"simulated": True, "source": ".", "started_at": "2025-01-06T00:00", "version": "1"}
    (tmp_path / "report.html").write_text(page_of(report, run, shows_text=True), encoding="utf-8")
    page = visit(tmp_path)
    assert page.locator("h1").text_content() == "On these tasks, 1 lesson helps, and 59 are unknown."
    assert (page.locator(".tasks li").count(), page.locator("#tasks > ul li").count()) == (2000, 40)
    columns = page.locator(".grid [scope=col]").all_text_contents()
    assert (len(columns), columns[-1]) == (32, "task-1999")
    assert (tmp_path / "report.html").stat().st_size < 1_000_000
