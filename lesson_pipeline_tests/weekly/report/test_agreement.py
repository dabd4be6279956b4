"""In thin and odd histories, no statement contradicts another or the tables, in any view."""

import io
import re
from contextlib import redirect_stdout
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import polars as pl
import pytest
from markdown_it import MarkdownIt

from lesson_pipeline.api import load
from lesson_pipeline.weekly.report.summary import print_summary
from lesson_pipeline_tests.weekly.report.decisions import assert_one_decision_for_each_lesson
from lesson_pipeline_tests.weekly.report.views import lesson_views, text_of

HISTORIES = ["first_week", "broken", "costs_only", "story"]
NUMBER = r"([+-]?\$?[\d,]+(?:\.\d+)?)(?: (?:points|tokens))?"


@cache
def views_of(agent):
    page = (agent.out / "report.html").read_text()
    with redirect_stdout(io.StringIO()) as terminal:
        print_summary(agent.results, Path("out"))
    first = page[page.index('id="week"') : page.index('id="lessons"')]
    views = SimpleNamespace(
        markup=page,
        first=text_of(first),
        page=text_of(page),
        terminal=" ".join(terminal.getvalue().replace("`", "").split()),
        markdown=text_of(MarkdownIt().render((agent.out / "report.md").read_text())),
        lessons={name: text_of(markup) for name, markup in lesson_views(page).items()},
        tiles=dict(re.findall(r"<a [^>]*><span>([^<]+)</span> <b>([^<]+)</b>", first)),
        tables=load(agent.out),
    )
    views.reports = [views.first, views.terminal, views.markdown]
    views.everything = " ".join([views.page, views.terminal, views.markdown, *views.lessons.values()])
    return views


@pytest.fixture(params=HISTORIES)
def history(request):
    return request.getfixturevalue(request.param)


def test_the_three_reports_open_with_the_same_statements(history):
    views = views_of(history)
    measured, trust = (
        text_of(re.search(pattern, views.markup, re.S)[1])
        for pattern in (r'id="measured"[^>]*>(.*?)</p>', r'class="trust \w+"><span>(.*?)<a ')
    )
    for statement in (history.results["headline"], measured, trust):
        assert [statement in report for report in views.reports] == [True] * 3, statement
    assert re.search(r"\d", measured)


def test_every_tile_badge_filter_and_list_gives_a_lesson_the_same_decision(history):
    assert_one_decision_for_each_lesson(history.out)


def test_the_counts_are_those_of_the_tables(history):
    views = views_of(history)
    verdicts, causal = views.tables.latest("lesson_verdicts"), views.tables.latest("holdout_by_version")
    judged = views.tables.latest("lesson_diagnostics").select("lesson", version="judged_version")
    strong = (
        causal.join(judged, on=("lesson", "version")).join(verdicts, on=("lesson", "metric")).filter(standing="strong")
    )
    pruned = views.tables.latest("prune_candidates")["lesson"]
    with_an_effect = causal.filter(standing="strong")["lesson"]
    expected = {
        "Helping": (strong["delta"] > 0).sum(),
        "Hurting": (strong["delta"] < 0).sum(),
        "Unknown": verdicts.filter(~pl.col("lesson").is_in([*pruned, *with_an_effect]), verdict="wait").height,
        "To do": verdicts["is_to_do"].sum(),
    }
    for label in views.tiles.keys() & expected.keys():
        if views.tiles[label] != "–":
            assert int(views.tiles[label]) == expected[label], label
        elif label != "Unknown":
            assert expected[label] == 0, label
    for pattern, label in ((r"(\d+) things? to do", "To do"), (r"(\d+) lessons? (?:is|are) unknown", "Unknown")):
        assert set(re.findall(pattern, views.everything)) <= {str(expected[label])}
    assert ("You can act" in views.everything) <= (expected["To do"] > 0)
    assert bool(re.search("is nothing to do|calls for no change", views.everything)) <= (expected["To do"] == 0)


def test_every_view_of_a_lesson_gives_its_one_next_step(history):
    views = views_of(history)
    for row in views.tables.latest("lesson_verdicts").unique(["verdict", "next_step"], maintain_order=True).to_dicts():
        step, shown = row["next_step"].replace("`", ""), views.lessons[row["lesson"]]
        explained = " ".join(history.command("explain", row["lesson"]).stdout.replace("`", "").split())
        assert (step in shown, step in explained) == (True, True), row["lesson"]
        assert ("To archive it" in shown) == (row["action"] == "archive")
        if row["is_to_do"] and row["verdict"] != "negligible":
            assert [step in report for report in views.reports] == [True] * 3, row["lesson"]


def test_an_effect_has_one_range_which_holds_0_unless_the_evidence_is_strong(history):
    views = views_of(history)
    for name, shown in views.lessons.items():
        shown = shown.split("Its versions")[0].split("Segments")[0]
        stated = re.search(rf"effect (?:on the reward )?is between {NUMBER} and {NUMBER}", shown)
        drawn = re.search(rf"Reward [^(]*\({NUMBER} to {NUMBER}\)", shown)
        assert not stated or stated.groups() == drawn.groups(), name
        for *ends, evidence in re.findall(
            rf"\({NUMBER} to {NUMBER}\)[^()]*?(Strong|Not enough|An early|Shown to be)", shown
        ):
            low, high = (float(re.sub("[$,]", "", end)) for end in ends)
            assert (low * high > 0) == (evidence == "Strong"), name


def test_it_has_no_slips_of_grammar_or_leftovers(history):
    slips = r"\b1 (?:tokens|lessons|sessions|runs|weeks)|last 1 |\bNone\b|\bnan\b|n/a|\$0\.000\d|too_few|\.\.(?!\.)| ,"
    assert re.findall(slips, views_of(history).everything) == []


def test_a_first_week_claims_nothing(first_week):
    views = views_of(first_week)
    assert first_week.results["trust"]["level"] == "not_yet"
    assert [views.tiles[label] for label in ("Helping", "Hurting", "Unknown", "To do")] == ["–"] * 4
    assert views.tiles["Getting better?"] == "Too early"
    passed = views.tables.table("sessions")["reward"].sum()
    assert f"a score from 0 to 1, its reward; the average is {passed / 60:.2f}" in views.first
    assert re.findall("can go|prune|remov|can act|Associations against|no category", " ".join(views.reports)) == []
    assert "data-chart=" not in views.markup


def test_a_broken_experiment_leads_with_its_cause_and_reassures_nowhere(broken):
    views = views_of(broken)
    for report in views.reports:
        assert report.index("not withheld at the rate") < report.index("epsilon") < report.index("Do not trust")
        assert "sessions.jsonl" in report
    assert (
        re.findall(
            "Keep|needs a change|calls for no change|nothing to do|can be trusted\\. The|can act|Strong evidence",
            views.everything,
        )
        == []
    )
    assert re.findall(r'class="[^"]*\b(?:helps|hurts|keep|command)\b', views.markup) == []


def test_a_history_of_costs_counts_its_estimates_and_leads_with_the_cost_that_is_not_read(costs_only):
    views = views_of(costs_only)
    assert views.tables.latest("holdout_causal").filter(metric="tokens")["delta"].count() == 6
    assert ("6 of 6" in views.first, "0 of 6" in views.everything) == (True, False)
    for report in views.reports:
        assert report.index("[metrics.cost_usd]") < report.index("This report measures tokens")
        assert "about doubles tokens" in report
