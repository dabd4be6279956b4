"""What became of an edit, and what to do about a bad one."""

import subprocess
from dataclasses import replace
from datetime import timedelta

import polars as pl
import pytest

from benchmarks.calibration.analysis import Analysis
from benchmarks.calibration.frames import linked_tables
from lesson_pipeline.settings.declarations import Dismissal, Settings, Verdicts
from lesson_pipeline.simulation.model import simulate
from lesson_pipeline.simulation.scenario import Planted, Scenario
from lesson_pipeline.weekly.tables.linked import (
    ASSIGNMENTS,
    EXPOSURES,
    LESSON_EDITS,
    LESSON_VERSIONS,
    LESSONS,
    SESSIONS,
)
from lesson_pipeline_tests.agent import START
from lesson_pipeline_tests.weekly.analysis.stories import experiment
from lesson_pipeline_tests.weekly.linking.editing import clock, commit, edit

X = Planted("x", 0.5)


def monday(week):
    return START.replace(tzinfo=None) + timedelta(weeks=week)


def lived(lesson, n_weeks=4, a_week=500, status="active", **design):
    scenario = Scenario((lesson,), n_weeks * a_week, n_weeks, first_week=START.date(), **design)
    tables = linked_tables(simulate(scenario))
    tables[LESSONS] = tables[LESSONS].with_columns(status=pl.lit(status))
    return tables


def edited(tables, week, kind, **columns):
    edit = LESSON_EDITS.from_dicts([{"lesson": "x", "at": monday(week), "kind": kind, **columns}])
    return tables | {LESSON_EDITS: pl.concat([tables[LESSON_EDITS], edit])}


def last(tables, kind, settings=Settings()):  # noqa: B008
    return Analysis(tables, settings=settings).changes.filter(kind=kind).row(-1, named=True)


def test_a_rewrite_that_changes_nothing_is_within_noise_only_once_a_change_could_have_been_seen():
    same = replace(X, rewrites=((4, 0.0),))
    graded = Analysis(lived(same, 10, 150)).changes
    assert graded["outcome"].gather([0, -1]).to_list() == ["too_early", "within_noise"]
    assert 1 <= graded["weeks_to_answer"][0] <= 8
    noisy = Analysis(lived(same, 30, 60, top_share=0.5)).changes
    assert ("within_noise" in noisy["outcome"], noisy["reason"][-1]) == (False, "too_noisy")


def test_after_a_bad_rewrite_the_to_do_is_to_restore_the_text_unless_that_did_harm_too():
    spoilt = lived(replace(X, effect=0.15, rewrites=((2, -0.1),)))
    spoilt[LESSON_EDITS] = spoilt[LESSON_EDITS].with_columns(commit=pl.lit("0123456789abcdef"))
    row = last(spoilt, "rewrite")
    assert (row["outcome"], row["action"], row["is_to_do"]) == ("made_it_worse", "restore_text", True)
    assert "from commit 0123456789ab." in row["next_step"]
    row = last(lived(replace(X, effect=-0.12, rewrites=((2, -0.3),))), "rewrite")
    assert (row["outcome"], row["is_to_do"]) == ("made_it_worse", False)


@pytest.mark.parametrize(("status", "actions"), [("archived", [None, None, "unarchive"]), ("active", [None] * 3)])
def test_a_restored_text_did_not_work_anew_and_is_a_to_do_while_it_is_archived(status, actions):
    tables = lived(replace(X, effect=0.15, rewrites=((2, -0.1),)), status=status)
    good, bad = tables[LESSON_VERSIONS]["version"]
    again = tables[LESSON_VERSIONS].head(1).with_columns(since=monday(4.5))
    tables[LESSON_VERSIONS] = pl.concat([tables[LESSON_VERSIONS], again])
    tables = edited(edited(tables, 4.1, "archival", after="archived"), 4.5, "rewrite", before=bad, after=good)
    rows = Analysis(tables).changes.tail(3)
    assert rows["outcome"].to_list() == ["made_it_worse", "done", "done"]
    assert rows["action"].to_list() == actions


@pytest.mark.parametrize("column", ["model", "judge"])
@pytest.mark.parametrize(
    ("before", "week", "is_confounded"),
    [(0.06, 1, False), (0.06, 6, True), (0.06, 11, False), (-0.1, 4.5, True), (-0.1, 6, False)],
)
def test_a_rewrite_cannot_be_judged_across_a_new_model_or_judge(column, before, week, is_confounded):
    tables = lived(replace(X, effect=before, rewrites=((4, 0.2),)), 12, 200)
    used = pl.when(pl.col("ended_at") < monday(week)).then(pl.lit("old")).otherwise(pl.lit("new"))
    row = last(tables | {SESSIONS: tables[SESSIONS].with_columns(used.alias(column))}, "rewrite")
    expected = ("cannot_tell", f"new_{column}", "not_enough_data") if is_confounded else ("worked", "better", "rose")
    assert (row["outcome"], row["reason"], row["conclusion"]) == expected


def test_a_rewrite_has_not_worked_while_neither_text_is_decisive():
    strict = Settings.model_validate({"holdout": {"e_level": 1e-12}})
    tables = lived(replace(X, effect=-0.09, rewrites=((2, 0.09),)), a_week=700)
    analysis = Analysis(tables, settings=strict)
    assert "strong" not in analysis.by_version["standing"]
    row = analysis.changes.row(-1, named=True)
    assert (row["seq_low"] > 0, row["outcome"]) == (True, "too_early")


def test_an_archival_gains_the_effect_in_the_sessions_that_had_the_lesson_even_if_it_is_noticed_late():
    tables = lived(Planted("x", 0.25, -0.15, deleted_in_week=3), 6, 1500, "archived")
    for week in (3, 6):
        row = last(edited(tables, week, "archival", after="archived"), "archival")
        assert (row["outcome"], row["gain_per_session"]) == ("done", pytest.approx(0.15 * 0.25 * 0.8, abs=0.004))


def test_a_promotion_gains_the_effect_in_the_sessions_that_no_longer_go_without():
    row = last(edited(lived(replace(X, effect=0.15)), 4, "promotion", after="validated_core"), "promotion")
    assert (row["outcome"], row["gain_per_session"]) == ("done", pytest.approx(0.15 * 0.5 * (0.2 - 0.05), abs=0.003))


def test_archiving_a_helpful_lesson_is_a_to_do_unless_it_is_dismissed_or_may_have_moved_or_was_costly():
    helpful = replace(X, effect=0.15)
    tables = edited(lived(helpful, status="archived"), 4, "archival", after="archived")
    row = last(tables, "archival")
    assert (row["outcome"], row["action"], row["is_to_do"]) == ("made_it_worse", "unarchive", True)
    assert Analysis(tables).diagnostics["still_matches"].to_list() == [True, True, True, False]

    dismissing = Settings(verdicts=Verdicts(dismissed=(Dismissal(lesson="x", reason="obsolete"),)))
    assert not last(tables, "archival", dismissing)["is_to_do"]
    row = last(edited(lived(helpful, status=None), 4, "archival", after="deleted"), "archival")
    assert (row["outcome"], row["action"], "`lessons.graduated`" in row["summary"]) == ("cannot_tell", None, True)
    costly = lived(replace(helpful, cost_factor=3), status="archived", cost_spread=0.5)
    assert last(edited(costly, 4, "archival", after="archived"), "archival")["action"] is None


def test_archiving_a_lesson_whose_effect_is_unknown_promises_nothing():
    row = last(edited(lived(Planted("x", 0.3, 0.03), 2, 150, "archived"), 2, "archival", after="archived"), "archival")
    assert (row["outcome"], "was between" in row["summary"], "expect" in row["summary"]) == ("done", True, False)


@pytest.mark.parametrize(
    ("effect", "outcome", "action"),
    [(-0.2, "worked", None), (0.0, "changed", None), (0.2, "made_it_worse", "restore_keywords")],
)
def test_narrower_keywords_are_judged_by_the_benefit_per_session(effect, outcome, action):
    tables = edited(lived(replace(X, effect=effect), a_week=1000), 2, "keywords", before="git\npush", after="push")
    is_before = pl.col("week") < monday(2).date()
    stays = is_before | (pl.col("session_key").to_physical() % 4 == 0)
    tables[ASSIGNMENTS] = tables[ASSIGNMENTS].filter(stays)
    tables[EXPOSURES] = tables[EXPOSURES].filter(stays).with_columns(trigger_acc=0.7 - 0.6 * is_before)
    row = last(tables, "keywords")
    rates = [tables[ASSIGNMENTS].filter(s).height / tables[SESSIONS].filter(s).height for s in (is_before, ~is_before)]
    assert [row["match_rate_before"], row["match_rate_after"]] == pytest.approx(rates)
    assert (row["trigger_acc_before"], row["trigger_acc_after"]) == pytest.approx((0.1, 0.7))
    assert (row["benefit_before"], row["benefit_after"]) == pytest.approx((effect / 2, effect / 8), abs=0.015)
    assert (row["conclusion"], row["outcome"], row["action"]) == ("rose", outcome, action)


def test_a_text_that_git_has_is_restored_by_its_commit_and_put_back_in_use_by_apply(agent):
    edit(agent, "x", "The good text.", -1)
    commit(agent.path, -1)
    good = subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=agent.path, text=True).strip()
    experiment(agent, kept=0.7, withheld=0.5, others=0.5)
    edit(agent, "x", "The bad text.", 5, keywords=["push"])
    commit(agent.path, 5)
    experiment(agent, kept=0.3, withheld=0.5, others=0.5, weeks=[1])
    (row,) = agent.run(now=clock(14))["lesson_changes"].filter("is_to_do").rows(named=True)
    assert (row["action"], row["commit"]) == ("restore_text", good)

    edit(agent, "x", "The good text.", 15, status="archived")
    commit(agent.path, 15)
    agent.run(now=clock(16), published=True)
    assert "-status: archived\n+status: active\n" in agent.command("apply", agent.path).stdout


def test_edits_are_followed_without_any_holdout():
    tables = edited(edited(lived(X, status="archived"), 2, "keywords"), 4, "archival", after="archived")
    rows = Analysis(tables | {ASSIGNMENTS: tables[ASSIGNMENTS].clear()}).changes.tail(2)
    assert rows.select("outcome", "gain_per_session", "benefit_after").rows() == [
        ("within_noise", None, None),
        ("done", None, None),
    ]
