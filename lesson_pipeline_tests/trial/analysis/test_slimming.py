from dataclasses import replace

import pytest
from msgspec import structs

from lesson_pipeline.trial.analysis.analyse import analyse
from lesson_pipeline.trial.analysis.proofs import ALPHA, alpha_of_attempt
from lesson_pipeline.trial.design import Screen
from lesson_pipeline.trial.designs.planning import next_round, still_wanted
from lesson_pipeline.trial.ledger.entries import Footprint
from lesson_pipeline.trial.subject import RuleCheck, TriedTask
from lesson_pipeline_tests.trial.analysis.worlds import by_id, lesson, play, result_of, slim

SLIM = slim("good", "idle", "spare")


def agent(has, task):
    commands = ("make lint", "uv sync" if "uv" in has else "ls")
    return {"reward": task > 1 or "good" in has, "footprint": Footprint(commands=commands)}


def with_subject(design, **fields):
    return replace(design, subject=structs.replace(design.subject, **fields))


@pytest.fixture(scope="module")
def proved():
    return play(SLIM, agent, 240)


def test_a_cut_is_proved_on_fresh_runs_and_then_the_trial_stops(proved):
    result = analyse(proved, SLIM)
    found = result.slim
    assert (found.is_proved, found.cut, found.tokens_before, found.tokens_after) == (True, ("idle", "spare"), 300, 100)
    assert (found.score_bare, found.bound.score_before, found.bound.score_after) == (0.5, 1, 1)
    assert [each.action for each in result.lessons] == [None, "archive", "archive"]
    assert (result.next_step.kind, result.n_runs < 240) == ("apply", True)
    assert not next_round(proved, SLIM, 1000, 1).draws


def test_what_a_proof_cannot_speak_for_is_held_unless_the_user_lets_it_go():
    tasks = (*(TriedTask(id=f"t{index}", lacks={"old": ("new.py",)}) for index in range(3)), TriedTask(id="t3"))
    lessons = (
        *("good", "uv", "old", lesson("guard", forbids=True), lesson("deploy", commands=("make deploy",))),
        *(lesson("graded", target_grade="style"), lesson("import", stays_because="it imports another file")),
        *(lesson("lint", commands=("make lint",)), lesson("obeyed", forbids=True)),
    )
    design = slim(*lessons, tasks=tasks, rules=(RuleCheck("obeyed", "never_runs", "git push"),))
    ledger = play(design, agent, 300)
    found = analyse(ledger, design).slim
    assert (found.is_proved, found.cut) == (True, ("lint", "obeyed"))
    assert [held.kind for held in found.held] == [
        *("helps", "changes_behaviour", "paths_lacking", "forbids", "never_came_up", "other_target", "not_varied")
    ]
    bolder = with_subject(design, may_cut=("good", "uv", "guard", "deploy", "import"))
    found = analyse(play(bolder, agent, 400, ledger), bolder).slim
    assert (found.is_proved, found.cut) == (True, ("uv", "guard", "deploy", "lint", "obeyed"))
    assert found.bound.alpha < alpha_of_attempt(1)
    assert "runs `uv`" in [each.name for each in found.behaviours]


def test_a_lesson_of_a_monorepos_root_is_held():
    found = result_of(slim(lesson("root", file="../../CLAUDE.md")), lambda has, task: 1, 100).slim
    assert (found.state, found.held[0].kind) == ("nothing_to_cut", "serves_others")


def test_a_guard_that_is_shown_to_harm_may_go():
    found = result_of(slim(lesson("guard", forbids=True)), lambda has, task: task > 0 or not has, 200).slim
    assert (found.is_proved, found.cut) == (True, ("guard",))


def test_runs_that_recorded_no_conduct_cannot_let_a_lesson_go():
    old = play(Screen(SLIM.subject, SLIM.settings), lambda has, task: {"reward": 1, "footprint": None}, 150)
    assert analyse(old, SLIM).slim.cut == ()
    design = slim("good", "idle", "spare", "uv")
    assert "uv" not in analyse(play(design, agent, 400, old), design).slim.cut


def test_a_larger_number_of_runs_continues_the_same_proof():
    design = replace(SLIM, margin=0.03)
    ledger = play(design, agent, 200)
    first = analyse(ledger, design)
    assert (first.slim.state, by_id(first)["idle"].action) == ("not_proved", None)
    ledger = play(design, agent, first.next_step.n_runs, ledger)
    assert (analyse(ledger, design).slim.is_proved, len(ledger.proofs)) == (True, 1)
    assert analyse(ledger, replace(design, margin=0.01)).slim.is_proved is False


def test_a_failed_proof_names_what_lost_and_the_next_one_puts_it_back_at_a_smaller_alpha():
    names = "abcdefgh"
    design = slim(*names)

    def needs_all_but_two(has, task):
        """A screen hardly ever has these six together."""
        return task > 1 or has >= set(names[:6])

    ledger = play(design, needs_all_but_two, 160)
    first = analyse(ledger, design)
    assert (first.slim.state, first.slim.is_proved, first.next_step.kind) == ("failed", False, "slim")
    assert {task for task, _ in first.slim.bound.lost_on} == {"t0", "t1"}
    ledger = play(design, needs_all_but_two, 1500, ledger)
    last = analyse(ledger, design).slim
    assert last.is_proved
    assert set(last.cut) <= {"g", "h"}
    assert [proof.alpha for proof in ledger.proofs] == [alpha_of_attempt(n + 1) for n in range(len(ledger.proofs))]


def test_all_attempts_together_keep_to_alpha():
    assert sum(map(alpha_of_attempt, range(1, 10_000))) < ALPHA


def test_a_proof_ends_with_any_change(proved):
    edited = with_subject(SLIM, lessons=(lesson("good", version="2"), *SLIM.subject.lessons[1:]))
    assert not analyse(proved, edited).slim.is_proved
    changed = analyse(replace(proved, changes=["the code has changed"]), SLIM)
    assert (changed.slim.is_proved, changed.loss_at_most) == (False, None)


def test_a_check_that_is_added_later_can_hold_a_cut_lesson_back(proved):
    design = with_subject(SLIM, rules=(RuleCheck("idle", "changes", "nothing"),))
    assert analyse(proved, design).slim.is_proved
    unseen = [structs.replace(run, footprint=Footprint()) for run in proved.runs]
    design = with_subject(SLIM, rules=(RuleCheck("idle", "runs", "tox"),))
    ledger = replace(proved, runs=unseen)
    assert analyse(ledger, design).slim.state == "failed"
    assert next_round(ledger, design, 400, 1).proof.cut == ("spare",)


def test_a_cut_that_lowers_a_grade_is_not_offered():
    def tidy_with_any(has, task):
        return {"reward": 1, "tidy": bool(has)}

    found = result_of(slim(*"abcdefghij"), tidy_with_any, 240).slim
    assert (found.state, found.falls[0].startswith("the change worsens tidy")) == ("failed", True)


def test_nothing_is_proved_where_nothing_passes():
    ledger = play(SLIM, lambda has, task: 0, 240)
    assert (ledger.proofs, analyse(ledger, SLIM).slim.cut) == ([], ())


def test_a_check_of_what_a_guard_asks_for_says_nothing_of_what_it_forbids():
    design = slim(lesson("guard", forbids=True), rules=(RuleCheck("guard", "runs", "make lint"),))
    result = result_of(design, agent, 200)
    assert (result.lessons[0].obedience.answer, result.slim.held[0].kind) == ("obeyed_anyway", "forbids")


def test_pairs_that_wait_are_not_run_once_a_lesson_of_their_cut_is_no_longer_varied(proved):
    waiting = [run.draw for run in proved.runs if run.draw.pair is not None]
    ledger = replace(proved, runs=[run for run in proved.runs if run.draw.pair is None], unscored=waiting)
    narrower = with_subject(SLIM, lessons=(*SLIM.subject.lessons[:2], lesson("spare", stays_because="it is exempt")))
    assert (still_wanted(ledger, SLIM), still_wanted(ledger, narrower)) == (waiting, [])


def test_a_check_that_only_lacks_runs_asks_for_more():
    design = slim("log", rules=(RuleCheck("log", "changes", "log"),))

    def logs_on_one_task(has, task):
        return {"reward": 1, "footprint": Footprint(changed=("log",) * (task == 0))}

    first = result_of(design, logs_on_one_task, 100)
    assert (first.slim.state, first.next_step.kind) == ("nothing_to_cut", "slim")
    assert result_of(design, logs_on_one_task, 600).lessons[0].obedience.answer == "ignored"


def test_a_proved_cut_that_changes_what_the_agent_does_is_to_be_read_first():
    result = result_of(slim(*"abcdefg"), lambda has, task: agent({"good", *(["uv"] if has else [])}, task), 240)
    assert (result.slim.is_proved, result.next_step.why.startswith("Read what the cut changes")) == (True, True)
