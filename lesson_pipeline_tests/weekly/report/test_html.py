"""The page, in a real browser."""

import re
import shlex
from datetime import date

import pytest
from playwright.sync_api import expect

from lesson_pipeline_tests.browser import chromium
from lesson_pipeline_tests.weekly.report.conftest import HOSTILE_ID, LONG_NAMES, TITLE

LAPTOP = (1280, 720)


@pytest.fixture(scope="module")
def tab(story, published, ungraded, broken):
    """The runs come first, since Dagster cannot run inside Playwright's event loop."""
    with chromium() as browser:
        page, surprises = browser.new_page(permissions=["clipboard-read", "clipboard-write"]), []
        page.set_default_timeout(15_000)
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda what: surprises.append(what))
        page.on("request", lambda request: request.url.startswith("file:") or surprises.append(request.url))
        yield page, surprises


@pytest.fixture
def visit(tab):
    """Opens an agent's report afresh. Any console message, error, dialog or request to the network fails the test."""
    page, surprises = tab
    surprises.clear()

    def visit(agent, address="", size=LAPTOP, scheme="light"):
        page.goto("about:blank")
        page.set_viewport_size({"width": size[0], "height": size[1]})
        page.emulate_media(media="screen", color_scheme=scheme)
        page.goto((agent.out / "report.html").as_uri() + address)
        expect(page.locator("h1:visible")).to_have_count(1)
        return page

    yield visit
    assert surprises == []


def listed(page):
    return page.locator("#rows > :not([hidden]) a").all_text_contents()


def heading(page):
    return expect(page.locator("h1:visible"))


def words(page, selector):
    """With what is folded away or in another view."""
    return " ".join(" ".join(page.locator(selector).all_text_contents()).split())


def is_uncovered(locator):
    """It is on the screen, and nothing lies over its first line."""
    return locator.evaluate(
        "it => { const { x, y } = it.getClientRects()[0]; return it.contains(document.elementFromPoint(x + 3, y + 3)) }"
    )


@pytest.mark.parametrize("size", [LAPTOP, (390, 664)])
def test_the_first_screen_has_the_sentence_the_scale_the_trust_and_the_tiles(visit, story, size):
    page = visit(story, size=size)
    heading(page).to_contain_text("1 lesson hurts and 2 help, your rewrite worked")
    assert page.locator(".tiles b").all_inner_texts()[:2] == ["2", "1"]
    for part in ("#measured", "#week .trust", ".tiles"):
        expect(page.locator(part)).to_be_in_viewport(ratio=1)


def test_a_card_has_the_effect_in_its_own_unit_and_the_statistics_are_on_the_lessons_page(visit, story):
    page = visit(story)
    card = page.locator("#to-do .card", has_text="tools/rewritten")
    assert card.locator(".effect b").first.inner_text() == "+1.0 points"
    assert re.search(r"\+\$(1\.0|0\.9)\d? on the cost", page.inner_text(".card:has-text('tools/costly')"))
    assert "tools/tolerated" not in words(page, ".card")
    assert "tools/tolerated The auditors want it." in words(page, "#dismissed")
    card.locator("a").click()
    page.click("#lesson .statistics summary")
    assert "256 kept and 64 withheld" in page.inner_text("#lesson")


def test_cards_of_one_kind_share_a_command_that_can_be_copied_on_a_phone_and_run(visit, story):
    page = visit(story, size=(390, 664))
    group = page.locator(".group.promote")
    assert (group.locator(".card").count(), group.locator(".step").count()) == (2, 1)
    assert "Add --write" in group.inner_text()
    button = group.locator(".copy")
    assert min(button.bounding_box()[side] for side in ("width", "height")) >= 44
    button.click()
    expect(button).to_have_text("Copied")
    _, *arguments = shlex.split(page.evaluate("navigator.clipboard.readText()"))
    patch = story.command(*arguments).stdout
    assert ("tools/rewritten" in patch, "safety/ask-first" in patch) == (True, True)
    expect(button).to_have_text("Copy")


def test_all_lessons_leads_back_to_the_list_as_it_was(visit, story):
    page = visit(story, "#lessons")
    page.fill("#search", "lesson-0")
    page.select_option("#show", "can_go")
    before = listed(page)
    page.locator("#rows > :not([hidden]) a").first.click()
    page.click(".back a")
    assert (page.input_value("#search"), listed(page)) == ("lesson-0", before)
    assert before == [f"unused/lesson-{index:02}" for index in range(10)]


def test_changes_and_what_can_go_say_what_they_show_save_and_risk(visit, story):
    page = visit(story)
    assert "Your rewrite worked" in words(page, "#changes")
    for phrase in ("lessons can go", "It has never matched", "saves no tokens", "no risk", "--prune"):
        assert phrase in words(page, "#what-can-go")


def test_without_rewards_it_says_that_nothing_can_be_judged(visit, ungraded):
    page = visit(ungraded)
    heading(page).to_have_text("Nothing can be judged without grades.")
    assert page.locator(".tiles b").all_inner_texts()[:2] == ["–", "–"]
    assert "Grade your sessions" in words(page, "#first-steps")
    assert "Needs grades" in words(page, "#rows")
    assert not re.search("more withheld|can act on|more sessions|Too early", words(page, "main"))


def test_a_broken_experiment_is_plainly_not_to_be_trusted(visit, broken):
    page = visit(broken)
    expect(page.locator("#week .trust.no")).to_be_in_viewport()
    assert "Do not trust" in page.inner_text("#week .trust")
    assert re.search(r"epsilon.*20.0%.*38.0%.*sessions.jsonl", page.inner_text(".cause"))
    expect(page.locator(".cause")).to_be_in_viewport(ratio=1)
    assert page.locator(".helps, .hurts, .command").count() == 0
    assert "may be biased" in visit(broken, "#lesson/x").inner_text("#lesson")


def test_a_lesson_has_an_address_and_back_returns_to_its_row(visit, story):
    page = visit(story, "#lessons")
    link = page.locator("#rows a", has_text="unused/lesson-40")
    link.click()
    heading(page).to_have_text("unused/lesson-40")
    assert page.url.endswith("#lesson/unused/lesson-40")
    page.reload()
    heading(page).to_have_text("unused/lesson-40")
    page.go_back()
    expect(link).to_be_focused()
    expect(link).to_be_in_viewport()
    page.go_forward()
    heading(page).to_have_text("unused/lesson-40")


@pytest.mark.parametrize(
    ("address", "title"),
    [("#lesson/%E0%A4", "no such lesson"), ("#lessons?show=x&sort=y", "Every lesson"), ("#x", "1 lesson hurts")],
)
def test_a_wrong_address_still_shows_something(visit, story, address, title):
    heading(visit(story, address)).to_contain_text(title)


def test_the_controls_and_the_rows_agree_after_leaving_and_coming_back(visit, story):
    page = visit(story, "#lessons")
    page.fill("#search", "TOOLS exit")
    page.select_option("#show", "promote")
    page.goto("about:blank")
    page.go_back()
    expect(page.locator("#shown")).to_have_text("1 of 60")
    assert (page.input_value("#search"), page.input_value("#show")) == ("TOOLS exit", "promote")
    assert listed(page) == ["tools/rewritten"]


def test_a_tile_leads_to_the_lessons_that_it_counts(visit, story):
    page = visit(story)
    page.click(".tiles a:has-text('Hurting')")
    assert listed(page) == ["tools/tolerated"]


def test_a_files_path_is_found(visit, story):
    page = visit(story, "#lessons")
    for path in ("lessons/tools/idle.md", str(story.path / "lessons/tools/idle.md"), "lessons\\tools\\idle.md"):
        page.fill("#search", path)
        assert listed(page) == ["tools/idle"]


def test_on_a_phone_a_tap_lands_at_the_lessons_heading(visit, story):
    page = visit(story, "#lessons", (390, 664))
    page.locator("#rows a", has_text="tools/tolerated").click()
    expect(page.locator("#lesson h1")).to_be_focused()
    assert is_uncovered(page.locator("#lesson h1"))


@pytest.mark.parametrize("address", ["", "#lessons", "#health", f"#lesson/{LONG_NAMES[0]}"])
def test_at_320_px_nothing_overflows_and_names_break_between_words(visit, story, address):
    page = visit(story, address, (320, 640))
    page.locator("details").evaluate_all("all => all.forEach(fold => fold.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") == 320
    broken_words = page.locator(".name:visible, h1:visible").evaluate_all(
        """names => names.flatMap(name => [...name.childNodes].filter(node => node.data).flatMap(node =>
            [...node.data.matchAll(/[a-z]+/g)].filter(word => {
                const range = new Range();
                range.setStart(node, word.index);
                range.setEnd(node, word.index + word[0].length);
                return range.getClientRects().length > 1;
            }).map(String)))"""
    )
    assert broken_words == []


def test_sorting_shows_the_top_and_leaves_missing_values_last(visit, story):
    page = visit(story, "#lessons")
    page.locator("#rows a").last.scroll_into_view_if_needed()
    page.click("[data-sort=effect]")
    assert is_uncovered(page.locator("#rows a").first)
    ascending = listed(page)
    page.click("[data-sort=effect]")
    assert ascending[0] == "tools/tolerated"
    assert set(listed(page)[:2]) == {"tools/rewritten", "safety/ask-first"}
    assert listed(page)[7:] == ascending[7:] == [f"unused/lesson-{index:02}" for index in range(53)]


def test_focus_never_hides_under_the_header(visit, story):
    page = visit(story, "#lessons", (1280, 400))
    page.locator("#rows a").nth(40).focus()
    for _ in range(20):
        page.keyboard.press("Shift+Tab")
        assert is_uncovered(page.locator(":focus"))


def test_the_trend_has_mondays_marks_and_values_for_pointer_and_keyboard(visit, story):
    page = visit(story, "#trend")
    ticks = page.locator("#trend time").evaluate_all("all => all.map(tick => [tick.dateTime, tick.textContent])")
    assert {date.fromisoformat(day).strftime("%A") for day, _ in ticks} == {"Monday"}
    assert ticks[0] == ["2026-03-02", "2 Mar"]
    assert "tools/rewritten, rewritten" in words(page, "#trend .marks")
    page.locator("#trend .column").first.hover()
    assert re.match(r"Week of 2026-03-02\n[+-][\d.]+ points \(", page.inner_text("#tip"))
    page.locator("#trend .chart").press("End")
    assert page.inner_text("#tip").startswith("Week of 2026-06-15")


def test_a_point_tells_its_whole_name_and_leads_to_its_lesson(visit, story):
    page = visit(story, "#associations")
    names = page.locator("a.dot").evaluate_all("all => all.map(dot => dot.dataset.tip.split('\\n')[0])")
    assert set(LONG_NAMES) < set(names)
    point = page.get_by_label("tools/tolerated")
    point.hover()
    assert re.fullmatch(r"tools/tolerated\nAssociation: .*\nEffect: -1 points", page.inner_text("#tip"))
    point.click()
    heading(page).to_have_text("tools/tolerated")


def test_a_lessons_view_has_its_versions_metrics_sessions_and_text_and_explain_says_the_same(visit, story):
    page = visit(story, "#lesson/tools/rewritten")
    for phrase in (
        "Current text worse 0 better +1.0 points",
        "Earlier text -1.0 points",
        "6.0 with, 5.0 without",
        TITLE,
    ):
        assert phrase.replace(" ", "") in words(page, "#lesson").replace(" ", "")
    assert page.locator("#lesson .plot .flag").count() == 1
    explained = "".join(story.command("explain", "rewritten").stdout.split())
    assert "/transcripts/withheld.jsonl" in explained
    shown = page.locator("#lesson :is(h2, dd:last-child, pre, .effect b, .effect small)").all_text_contents()
    assert len(shown) > 20
    assert [text for text in shown if "".join(text.split()) not in explained.replace("`", "")] == []


def test_it_speaks_plain_words_and_gives_real_paths(visit, story):
    page = visit(story, "#lesson/safety/ask-first")
    assert "0.10 less harm" in words(page, "#lesson")
    assert "state/lesson-policy/manifest.yaml" in words(page, "#lesson")
    riddles = (
        r"skip_reason|insufficient_data|too_few|lesson_delta|\be [=>] |\d on harm|current judge|[pq] = 0\.000|None\b"
    )
    assert re.findall(riddles, words(page, "main")) == []


def test_users_text_stays_text(visit, published):
    page = visit(published, "#lessons")
    page.locator("#rows a", has_text=HOSTILE_ID[:20]).click()
    heading(page).to_contain_text("<img src=x onerror=alert(2)>[bold]\\x1b[31m")
    page = visit(published, "#lesson/tools/hurts")
    assert "</script><img src=x onerror=alert(1)>[/bold]" in page.inner_text("#lesson pre")
    assert "<b>note</b>" in words(page, "#lesson")
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 1)
    assert "\x1b" not in page.content()


def test_the_setting_leaves_the_text_and_the_sessions_out(visit, ungraded):
    assert not re.search("secret|session-3", words(visit(ungraded, "#lesson/x"), "body"))
    for name in ("results.json", "report.md"):
        assert not re.search("secret|session-3", (ungraded.out / name).read_text())


def test_it_follows_dark_mode_and_prints_every_view_in_black_on_white(visit, story):
    def brightness(selector, style):
        colour = page.locator(selector).first.evaluate(f"it => getComputedStyle(it).{style}")
        return sum(map(int, re.findall(r"\d+", colour)[:3])) / 3

    page = visit(story, scheme="dark")
    assert brightness(".panel", "backgroundColor") < 64 < 128 < brightness("#trend time", "color")
    page.emulate_media(media="print")
    assert brightness("h1", "color") < 64 < 192 < brightness(".panel", "backgroundColor")
    assert page.locator("h1:visible").all_inner_texts()[1:] == ["Every lesson", "Health"]
    assert page.locator("nav:visible, .controls:visible").count() == 0


@pytest.mark.parametrize("width", [320, 390])
def test_on_a_phone_the_bars_have_their_labels_and_the_sort_buttons_can_be_tapped(visit, story, width):
    page = visit(story, "#lessons", (width, 664))
    buttons = [button.bounding_box() for button in page.locator("[data-sort]").all()]
    assert min(box[side] for box in buttons for side in ("width", "height")) >= 44
    labels, bar = (page.locator(part).first.bounding_box() for part in (".head .ends", "#rows .bar"))
    assert (labels["x"], labels["width"]) == pytest.approx((bar["x"], bar["width"]), abs=2)


def test_what_can_go_is_near_the_top_and_its_tile_opens_it(visit, story):
    page = visit(story)
    expect(page.locator("#what-can-go")).to_be_in_viewport()
    page.click(".tiles a:has-text('Can go')")
    expect(page.locator("#what-can-go .command")).to_be_in_viewport()
