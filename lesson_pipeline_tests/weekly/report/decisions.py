"""A check, for any published page, that all its parts give each lesson the same decision."""

import html
import json
import re
from collections import Counter

from lesson_pipeline_tests.weekly.report.views import lesson_views, text_of

BADGE = r'<span class="badge (\w+)">([^<]+)</span>'
HEADINGS = {"To undo": "Undo a change to", "Decide": "Decide about", "Drop a keyword": "Drop a keyword from"}


def names_in(markup):
    return [html.unescape(name.replace("<wbr>", "")) for name in re.findall(r'<a class="name"[^>]*>(.*?)</a>', markup)]


def section(page, name):
    found = re.search(rf'<section id="{name}">.*?</section>', page, re.S)
    return found[0] if found else ""


def assert_one_decision_for_each_lesson(out):
    page, results = (out / "report.html").read_text(), json.loads((out / "results.json").read_text())
    views, badges, in_filter = lesson_views(page), {}, Counter()
    for shows, row in re.findall(r'<div role="row" data-show="([^"]*)"(.*?)</div>', page, re.S):
        [name], (kind, label) = names_in(row), re.search(BADGE, row).groups()
        badges[name], view = label, text_of(views[name])
        in_filter.update(shows.split())
        assert (kind in shows.split(), re.search(BADGE, views[name])[2]) == (True, label), name
        own_effect = re.search(r"What it does.*?(Strong|Not enough|Shown to be|An early|No estimate|$)", view + " ")
        if "Answered" in row:
            assert own_effect[1] in ("Strong", "Shown to be"), name
        if label == "Unknown":
            assert not re.search(r"Answered|class=\"also|effect (helps|hurts)", row), name
            assert not re.search("worth little|Archive it", view), name
    assert badges.keys() == views.keys() == {lesson["lesson"] for lesson in results["lessons"]}

    def having(*labels):
        return sorted(name for name, label in badges.items() if label in labels)

    for key, label, n in re.findall(r'<option value="([\w-]+)">([^<(]+?)(?: \((\d+)\))?</option>', page):
        assert int(n or 0) == in_filter[key], label
        assert key in ("to-do", "helps", "hurts", "early_sign") or int(n or 0) == len(having(label)), label
    tiles = dict(re.findall(r"<a [^>]*><span>([^<]+)</span> <b>(\d+)</b>", page))
    keys = {"Helping": "helps", "Hurting": "hurts", "Unknown": "unknown", "To do": "to-do", "Can go": "can_go"}
    for label in tiles.keys() & keys.keys():
        assert int(tiles[label]) == in_filter[keys[label]], label

    cards = section(page, "to-do").split("To drop a to-do")[0].split('<div class="group panel')[1:]
    groups = {re.search(r"<h3>(.*?) \d+ lessons?</h3>", group)[1]: group for group in cards}
    for label in ("To undo", "Archive", "Decide", "Drop a keyword", "Promote"):
        assert sorted(names_in(groups.get(HEADINGS.get(label, label), ""))) == having(label), label
    assert sorted(names_in(section(page, "what-can-go"))) == having("Can go")
    assert sorted(names_in(section(page, "settled"))) == having("Keep", "Side benefit", "Side cost", "Slight harm")
    assert set(names_in(section(page, "unknown"))) <= set(having("Unknown"))
    for text in (text_of(page), (out / "report.md").read_text()):
        for pattern, label in ((r"(\d+) lessons? can go", "Can go"), (r"(\d+) lessons? (?:is|are) unknown", "Unknown")):
            assert set(re.findall(pattern, text)) <= {str(len(having(label)))}, label
