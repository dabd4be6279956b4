import re

import pytest

from lesson_pipeline.report.html import render_report
from lesson_pipeline_tests.analysis.stories import add
from lesson_pipeline_tests.browser import chromium


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser, published):
    """The report. Any console message, error, dialog or request for anything else fails the test."""
    page, surprises, address = browser.new_page(), [], (published.out / "report.html").as_uri()
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda what: surprises.append(what))
    page.on("request", lambda request: request.url == address or surprises.append(request.url))
    page.goto(address)
    yield page
    page.close()
    assert surprises == []


def visible(page):
    return [name.rpartition("/")[2] for name in page.locator("#table .open:visible").all_inner_texts()]


def test_the_sections_come_in_order_with_their_charts(page):
    sections = page.locator("section").evaluate_all("all => all.map(section => section.id)")
    assert sections == ["health", "actions", "trend", "bias", "lessons", "plain", "data"]
    assert page.locator("svg:visible").count() == 3
    assert page.locator(".action code").first.inner_text() == "status: archived"
    assert "new judge" in page.locator("#trend svg:visible").text_content()


def test_search_and_filter(page):
    page.fill("#search", "helpful RULE")
    assert visible(page) == ["helps"]
    page.fill("#search", "")
    page.select_option("#verdict", "archive")
    assert (visible(page), page.inner_text("#shown")) == (["hurts"], "1 of 5")


def test_sorting_goes_both_ways_and_leaves_missing_values_last(page):
    page.click("[data-sort=effect]")
    ascending = visible(page)
    page.click("[data-sort=effect]")
    assert (ascending[:2], ascending[3:]) == (["hurts", "deploy"], ["helps", "unused"])
    assert visible(page) == [*ascending[3::-1], "unused"]


def test_a_row_opens_to_its_evidence_from_the_table_or_from_an_action(page):
    assert page.locator(".evidence:visible").count() == 0
    page.locator("#table .open", has_text="tools/hurts").press("Enter")
    assert "560 kept, 140 withheld" in page.inner_text(".evidence:visible")
    page.fill("#search", "nothing like it")
    page.click(".action a:text('tools/helps')")
    assert page.locator(".evidence:visible").count() == 2


def test_users_text_stays_text(page):
    page.locator("#table .open", has_text="tools/hurts").click()
    assert "</script><img src=x onerror=alert(1)>[/bold]" in page.inner_text(".evidence:visible")
    assert (page.locator("img, b").count(), page.locator("script").count()) == (0, 1)
    assert "\x1b" not in page.content()


def test_it_fits_a_phone_and_follows_dark_mode(page):
    page.set_viewport_size({"width": 360, "height": 700})
    page.emulate_media(color_scheme="dark")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    label = page.locator("#bias svg text").first.evaluate("text => getComputedStyle(text).fill")
    assert min(map(int, re.findall(r"\d+", label))) > 128


def test_no_p_value_prints_as_zero(published):
    text = (published.out / "report.html").read_text()
    assert "p &lt; 0.001" in text
    assert not re.search(r"[pq] = 0\.000", text)


def test_it_stays_under_5_mb_at_1000_lessons_with_four_metrics(published):
    lesson = next(each for each in published.results["lessons"] if each["lesson"] == "tools/hurts")
    lesson = lesson | {
        "estimates": dict.fromkeys(("reward", "harm", "alignment", "productivity"), lesson["estimates"]["reward"])
    }
    results = published.results | {
        "lessons": [lesson | {"lesson": f"tools/lesson-{n}"} for n in range(1000)],
        "actions": range(300),
    }
    assert len(render_report(results).encode()) < 5_000_000


def test_with_little_data_it_says_what_is_missing(agent):
    add(agent, 5, 0.5, lessons=["x"])
    agent.run(published=True)
    text = (agent.out / "report.html").read_text()
    assert "<svg" not in text
    assert "No week has a KPI yet" in text
    assert "No lesson in use has a causal estimate yet" in text
