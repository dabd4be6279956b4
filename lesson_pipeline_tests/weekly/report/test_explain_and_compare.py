import json
import re
from datetime import date

import duckdb
import pytest

from lesson_pipeline.core.errors import UsageError
from lesson_pipeline.page.database import find_lesson
from lesson_pipeline.weekly.report.published import open_published
from lesson_pipeline.weekly.report.reanalysis import comparison
from lesson_pipeline_tests.weekly.analysis.stories import add


@pytest.mark.parametrize(
    "spelling", ["helps", "/a/lessons/tools/helps.md", "lessons\\tools\\helps.md", "TOOLS/Helps", "a helpful rule"]
)
def test_any_spelling_finds_the_lesson(published, spelling):
    with open_published(published.out, print) as (connection, _):
        assert find_lesson(connection, spelling) == "tools/helps"


def test_an_unknown_lesson_gets_near_names(published):
    result = published.command("explain", "tools/hleps")
    assert (result.returncode, "Did you mean tools/helps" in result.stderr) == (2, True)


def test_explain_shows_the_gates_both_estimates_the_history_and_the_keywords(published):
    text = " ".join(published.command("explain", "helps").stdout.split())
    for expected in (
        "tools/helps: promote",
        "Not met",
        "Effect",
        "Association",
        "do worse anyway",
        "2026-04-13",
        "“pytest” Fired 2 times",
    ):
        assert expected in text
    hostile = published.command("explain", "hurts").stdout
    assert ("[/bold]" in hostile, "\x1b" in hostile) == (True, False)


def test_explain_json_has_the_shape_of_results_json_even_while_a_notebook_writes(published):
    whole = json.loads((published.out / "results.json").read_text())
    with duckdb.connect(published.out / "lessons.duckdb"):
        explained = json.loads(published.process("explain", "hurts", "--json").stdout)
    assert len(explained.pop("history")) == 7
    assert explained == whole | {"lessons": whole["lessons"][:1]}


def compared(agent, lesson=None, at=date(2026, 3, 9)):
    agent.run(published=True)
    with open_published(agent.out, print) as (connection, results):
        return {row["quantity"]: row for row in comparison(connection, results, at, lesson)["comparison"]["quantities"]}


def test_compare_finds_what_a_narrower_trigger_changed_and_what_it_did_not(agent):
    for week, n, accuracy in ((0, 200, 0.2), (1, 40, 0.8)):
        add(agent, 4 * n, 0.55, kept=[{"path": "x", "trigger_acc": accuracy}], weeks=[week])
        add(agent, n, 0.5, withheld=["x"], weeks=[week])
        add(agent, 2000 - 5 * n, 0.5, weeks=[week])
    rows = compared(agent, "x")
    assert {name: (row["conclusion"], row["difference"]) for name, row in rows.items()} == {
        "match_rate": ("fell", pytest.approx(0.1 - 0.5)),
        "trigger_acc": ("rose", pytest.approx(0.6)),
        "delta": ("within_noise", pytest.approx(0, abs=0.002)),
    }
    printed = [agent.command("compare", "--at", "2026-03-09", *which).stdout for which in ([], ["--lesson", "x"])]
    assert "The average lesson's effect on the reward: within noise" in printed[0]
    assert re.search(r"in which it matches: it fell.*\n +before +50.0% .*2,000 sessions\n +after +10.0%", printed[1])
    assert re.findall(r"_|delta|n = ", "".join(printed)) == []


def test_compare_never_sets_an_association_against_an_effect(agent):
    add(agent, 50, 0.4, lessons=["x"])
    add(agent, 50, 0.5)
    add(agent, 120, 0.6, kept=["x"], weeks=[1])
    add(agent, 30, 0.5, withheld=["x"], weeks=[1])
    assert compared(agent)["lesson_delta"]["conclusion"] == "different_bases"
    assert compared(agent, "x")["delta"]["conclusion"] == "not_enough_data"
    with pytest.raises(UsageError, match="from 2026-03-02 to 2026-03-09"):
        compared(agent, at=date(2026, 5, 1))


def test_capped_means_are_called_so_and_stand_beside_the_real_ones(agent):
    """Without the lesson, 4 sessions in 100 run away: 0.96 × $1 + 0.04 × $36 = $2.40."""
    agent.settings("[metrics.cost_usd]\nkind = 'amount'\n[amounts]\ncap_quantile = 0.9\n[baseline]\nenabled = false")
    for n, cost, arm in ((200, 1.2, "kept"), (200, 1.4, "kept"), (96, 1, "withheld"), (4, 36, "withheld")):
        add(agent, n, 0.5, cost_usd=cost, **{arm: ["x"]})
    agent.run(published=True)
    text = " ".join(agent.command("explain", "x").stdout.split())
    assert "$1.30 with, $1.02 without, with extreme values capped" in text
    assert "counted in full: $1.30 with, $2.40 without" in text
