"""Advice that a user could follow to their cost: the guards on it, and the prune list."""

from datetime import datetime, time
from string import Formatter

import polars as pl
import pytest

from benchmarks.calibration import misleading
from benchmarks.calibration.analysis import Analysis
from lesson_pipeline.core.metrics import Metric
from lesson_pipeline.page.effect_words import MEMORY_CAVEAT, against_words
from lesson_pipeline.settings.declarations import Settings
from lesson_pipeline.simulation.model import simulate
from lesson_pipeline.simulation.scenario import Planted, Scenario
from lesson_pipeline.weekly.analysis.advice.verdict_phrases import PHRASES
from lesson_pipeline.weekly.analysis.advice.verdict_texts import FACTS, TEXTS
from lesson_pipeline.weekly.tables import linked
from lesson_pipeline.weekly.tables.advice import PRUNE_CANDIDATES
from lesson_pipeline_tests.agent import OUTCOMES, iso, outcome
from lesson_pipeline_tests.weekly.analysis.stories import add, experiment


def test_missing_scores_and_a_faded_effect_hold_back_an_archival_and_the_plan(agent):
    for lesson in ("harmful", "reverses"):
        experiment(agent, lesson=lesson, kept=0.88, withheld=0.95, others=0.95, sd=0.02, weeks=[5])
    for lesson in ("helpful", "crashes"):
        add(agent, 102, 0.96, sd=0.02, kept=[lesson], weeks=[5])
        add(agent, 30, 0.9, sd=0.02, withheld=[lesson], weeks=[5])
    # With these as failures, withheld is 0.95 × 40 / 44 = 0.86 against 0.88, and kept 0.96 × 102 / 112 = 0.87.
    ungraded = [{"lessons": [], "withheld": ["reverses"]}] * 4 + [{"lessons": ["crashes"], "withheld": []}] * 10
    agent.append(
        OUTCOMES, [outcome(f"ungraded-{n}", iso(weeks=5), epsilon=0.2, **row) for n, row in enumerate(ungraded)]
    )
    experiment(agent, lesson="faded", kept=0.95, withheld=0.8, others=0.95, sd=0.02, n=300)
    experiment(agent, lesson="faded", kept=0.9, withheld=0.95, others=0.95, sd=0.02, n=60, weeks=[5])
    tables = agent.run()
    last = tables["lesson_verdicts"].filter(week=pl.col("week").max()).join(tables["holdout_plan"], on="lesson")
    assert tables["holdout_causal"].filter(week=pl.col("week").max())["is_decisive"].all()
    assert last.select("lesson", "verdict", "action", "reason_right").sort("lesson").rows() == [
        ("crashes", "wait", None, "undecided"),
        ("faded", "wait", None, "undecided"),
        ("harmful", "archive", "archive", "harmful"),
        ("helpful", "promote", "promote", "proven"),
        ("reverses", "review", None, "undecided"),
    ]


def test_a_harmful_lesson_is_withheld_most_without_taking_from_the_budget():
    lessons = (Planted("harmful", 0.5, -0.2), Planted("open", 0.05))
    plan = Analysis(simulate(Scenario(lessons, n_sessions=600, n_weeks=2))).plan
    assert dict(plan.select("lesson", "rate").rows()) == {"harmful": 0.5, "open": 0.2}


@pytest.mark.parametrize(
    ("situation", "expected"),
    [
        (misleading.small_team, {"wrong": False}),
        (misleading.prevents_runaways, {"wrong": False}),
        (misleading.cost_has_faded, {"wrong": False, "right": True}),
        (misleading.cosmetic_edits, {"wrong": False, "right": True}),
    ],
)
def test_the_wrong_statement_is_not_made(situation, expected):
    assert situation(0) == expected


def test_another_score_that_leans_the_wrong_way_holds_a_promotion_back_and_is_named(agent):
    for lesson, harm in (("x", 0.77), ("y", 0.8)):
        for arm, n, reward, mean in (("lessons", 160, 0.6, harm), ("withheld", 40, 0.5, 0.8)):
            rows = [
                outcome(
                    f"{lesson}-{arm}-{index}",
                    reward=reward + 0.05 * (-1) ** (index // 2),
                    grades={"tests": mean + 0.12 * (-1) ** index},  # An error of 0.021.
                    epsilon=0.2,
                    **{"lessons": [], arm: [lesson]},
                )
                for index in range(n)
            ]
            agent.append(OUTCOMES, rows)
    agent.settings("[metrics.tests]")
    tables = agent.run()
    assert tables.column("lesson_verdicts", "verdict") == ["keep", "promote"]
    assert "may be chance: it lowers tests by about 0.030" in tables.last("lesson_verdicts", "x")["reason"]
    assert tables.column("holdout_plan", "reason") == ["undecided", "proven"]


def overlapping(deleted=()):
    """Twenty lessons, any three of which give the whole gain. Alone, each is worth next to nothing."""
    names = [f"lesson-{index:02}" for index in range(20)]
    lessons = tuple(Planted(name, 0.6, 0.05, deleted_in_week=15 if name in deleted else None) for name in names)
    return simulate(Scenario(lessons, n_sessions=20_000, n_weeks=20, most_gain=0.15))


def test_overlapping_lessons_are_never_all_listed_even_for_a_user_who_removes_what_is():
    analysis = Analysis(overlapping(), n_weeks=15)
    week = analysis.history.weeks[-1]
    first, verdicts = analysis[PRUNE_CANDIDATES].filter(week=week), analysis.verdicts.filter(week=week)
    assert verdicts.filter(verdict="negligible").height > 10
    assert 1 <= first.height <= 6
    assert first["risk_per_session"].sum() <= 0.005
    assert set(verdicts.filter(action="archive")["lesson"]) == set(first["lesson"])
    assert set(verdicts.filter("is_to_do")["lesson"]) <= set(first["lesson"])
    for row in verdicts.filter(verdict="negligible").iter_rows(named=True):
        assert row["next_step"].startswith("Archive it" if row["lesson"] in first["lesson"] else "Leave it")
        assert MEMORY_CAVEAT in row["next_step"]

    later = Analysis(overlapping(deleted=set(first["lesson"])))[PRUNE_CANDIDATES].filter(week=pl.col("week").max())
    assert len({*first["lesson"], *later["lesson"]}) <= 6


def test_a_useless_lesson_is_listed_unless_dismissed_and_an_unknown_one_is_not():
    lessons = (Planted("useless", 0.1), Planted("spared", 0.1), Planted("unknown", 0.005), Planted("helps", 0.1, 0.06))
    dismissed = Settings.model_validate({"verdicts": {"dismissed": [{"lesson": "spared", "reason": "policy"}]}})
    analysis = Analysis(simulate(Scenario(lessons, n_sessions=12_000, n_weeks=16)), settings=dismissed)
    listed = analysis[PRUNE_CANDIDATES]
    assert set(listed.select("lesson", "reason").rows()) == {("useless", "worth_little")}
    assert listed["week"].min() >= analysis.history.weeks[12]  # 90 days.
    assert analysis.verdicts.filter(lesson="useless")["next_step"][-1].startswith("Archive it")


def test_past_weeks_keep_their_verdicts_after_an_archival_or_a_promotion():
    lessons = (Planted("bad", 0.5, -0.2), Planted("good", 0.5, 0.2), Planted("moved", 0.5, 0.2))
    analysis = Analysis(simulate(Scenario(lessons, n_sessions=1600, n_weeks=4)))
    at = datetime.combine(analysis.history.weeks[3], time())
    edits = {
        "bad": ("archival", "archived"),
        "good": ("promotion", "validated_core"),
        "moved": ("promotion", "graduated"),
    }
    rows = [{"lesson": lesson, "at": at, "kind": kind, "after": after} for lesson, (kind, after) in edits.items()]
    today = analysis.history.lessons.with_columns(
        status=pl.Series(["archived", "active", "archived"]),
        policy=pl.Series([None, "validated_core", None]),
        graduated_to=pl.Series([None, None, "CLAUDE.md"]),
    )
    edited = Analysis(
        analysis.tables | {linked.LESSONS: today, linked.LESSON_EDITS: linked.LESSON_EDITS.from_dicts(rows)}
    )
    assert edited.verdicts["verdict"].to_list()[-6:] == [
        "archive",
        "promote",
        "promote",
        "retired",
        "keep",
        "graduated",
    ]


def test_every_phrase_in_a_sentence_exists_and_every_phrase_is_used():
    sentences = [*FACTS.values(), *(text.reason + text.next_step for text in TEXTS.values())]
    assert {name.split(".")[0] for each in sentences for _, name, _, _ in Formatter().parse(each) if name} == set(
        PHRASES
    )


@pytest.mark.parametrize(
    ("metric", "mean_with", "delta", "words"),
    [
        (
            Metric("reward"),
            0.464,
            -0.146,
            "Sessions score 0.15 lower with it: 0.46 against 0.61, on a scale of 0 to 1.",
        ),
        (Metric("reward"), 0.9, -0.12, "Sessions score 0.12 lower with it: 0.88 against 1.00, on a scale of 0 to 1."),
        (
            Metric("rating", scale=(1, 5), unit="stars"),
            0.75,
            0.1,
            "Sessions score 0.40 stars higher on rating with it: 4.00 against 3.60, on a scale of 1 to 5.",
        ),
    ],
)
def test_a_score_is_given_with_against_without_on_its_own_scale(metric, mean_with, delta, words):
    assert against_words(metric, mean_with, delta) == words
