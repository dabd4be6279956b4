"""The rates in the settings file, and all-off sessions."""

import json
import time
from datetime import UTC, datetime

import pytest

from lesson_pipeline.catalog.policy import MANIFEST
from lesson_pipeline.harness import select_lessons
from lesson_pipeline.harness.holdout.coin import Coin

LESSONS = ["exempt", "new", "promoted"]


@pytest.fixture(autouse=True)
def _three_classes(workspace):
    workspace.write(MANIFEST, "exempt: [exempt]\nvalidated_core: [promoted]")
    for lesson in LESSONS:
        workspace.add_lesson(lesson, match={"always": True})


def set_rates(workspace, **rates):
    workspace.write("lesson-pipeline.toml", "[hook]\n" + "".join(f"{key} = {rates[key]}\n" for key in rates))


def logged_rates(workspace):
    row = workspace.rows("dropout")[0]
    return {entry["path"]: entry["effective_epsilon"] for entry in row["matched"] + row["withheld"]}


@pytest.mark.parametrize(("variable", "rate"), [("", 0.4), ("0.7", 0.7)])
def test_the_variable_wins_over_the_rate_in_the_settings(workspace, set_epsilon, variable, rate):
    set_rates(workspace, rate=0.4)
    set_epsilon(variable)
    select_lessons(workspace.path, "session-1", LESSONS)
    assert logged_rates(workspace) == {"exempt": 0, "new": rate, "promoted": 0.05}
    assert "all_off" not in workspace.rows("dropout")[0]


@pytest.mark.parametrize("key", ["rate", "all_off_rate"])
@pytest.mark.parametrize("value", ["20", "-0.1", '"20%"', "true", "nan", "[0.2]"])
def test_a_bad_rate_is_named_and_costs_no_lesson(workspace, hook, key, value):
    workspace.write("lesson-pipeline.toml", f'[inputs]\nlesson_dirs = ["advice"]\n[hook]\n{key} = {value}')
    (workspace.path / "lessons").rename(workspace.path / "advice")
    answer = hook("SessionStart", source="startup")
    assert f"lesson-pipeline.toml: hook.{key} must be a number from 0 to 1" in answer["systemMessage"]
    assert answer["context"].count("Body of") == 3


@pytest.mark.parametrize("agent", ["claude-code", "codex", "gptme", "your own"])
def test_an_all_off_session_gets_only_the_exempt_and_the_promoted_lessons(workspace, hook, agent):
    set_rates(workspace, rate=0, all_off_rate=1)
    if agent == "your own":
        text = "".join(f"Body of {lesson}" for lesson in select_lessons(workspace.path, "session-1", LESSONS))
    elif agent == "gptme":
        text = hook("GptmeStep", messages=[], transcript_path="/logs/a/conversation.jsonl")["message"]
    else:
        text = hook("UserPromptSubmit", "--agent", agent, prompt="Hello")["context"]
    assert [lesson for lesson in LESSONS if f"Body of {lesson}" in text] == ["exempt", "promoted"]
    [row] = workspace.rows("dropout")
    assert (row["all_off"], row["all_off_rate"], workspace.arms()) == (True, 1, [(["exempt", "promoted"], ["new"])])


def test_the_two_arms_differ_only_in_the_unproven_lessons(workspace):
    set_rates(workspace, all_off_rate=1)
    select_lessons(workspace.path, "session-1", LESSONS)
    assert logged_rates(workspace) == {"exempt": 0, "new": 1, "promoted": 0.05}


def test_the_share_of_all_off_sessions_is_the_rate_and_leaves_the_other_coins_fair():
    coin = Coin(0.2, "test", all_off_rate=0.1)
    on = [session for session in map(str, range(20_000)) if not coin.is_all_off(session, 0)]
    assert len(on) / 20_000 == pytest.approx(0.9, abs=0.0064)  # Three standard errors, as below.
    assert sum(coin.draw(session, 0, "new") < 0.2 for session in on) / len(on) == pytest.approx(0.2, abs=0.009)


@pytest.mark.parametrize(("first", "later", "arm"), [(1, 1e-9, True), (1, 0, True), (1e-9, 1, False), (0, 1, None)])
def test_a_session_keeps_its_first_arm_even_if_nothing_matched_then(workspace, first, later, arm):
    set_rates(workspace, rate=1e-9, all_off_rate=first)
    select_lessons(workspace.path, "session-1", [])
    set_rates(workspace, rate=1e-9, all_off_rate=later)
    assert select_lessons(workspace.path, "session-1", ["new"]) == ([] if arm else ["new"])
    assert [(row.get("all_off"), row.get("all_off_rate", 0)) for row in workspace.rows("dropout")] == [(arm, first)] * 2


def test_with_the_variable_at_0_nothing_is_withheld(workspace, set_epsilon):
    set_rates(workspace, all_off_rate=1)
    set_epsilon(0)
    assert select_lessons(workspace.path, "session-1", LESSONS) == LESSONS


def test_an_all_off_session_never_loses_an_exempt_lesson_to_a_broken_manifest(workspace):
    set_rates(workspace, all_off_rate=1)
    select_lessons(workspace.path, "session-1", [])
    workspace.write(MANIFEST, "exempt: [")
    assert select_lessons(workspace.path, "session-1", ["exempt"]) == ["exempt"]


@pytest.mark.parametrize("is_off", [False, True])
@pytest.mark.parametrize("sign", ["copied rows", "idle time", "codex", "gptme"])
def test_a_fork_inherits_the_arm_with_a_chance_that_keeps_it_out_of_the_estimate(workspace, hook, sign, is_off):
    set_rates(workspace, all_off_rate=1 if is_off else 1e-9)
    select_lessons(workspace.path, "a-parent", [])
    set_rates(workspace, all_off_rate=1e-9 if is_off else 1)

    def save(name, row):
        return str(workspace.write(f"chats/{name}.jsonl", json.dumps(row, separators=(",", ":")) + "\n"))

    said = {"uuid": "u", "timestamp": datetime.fromtimestamp(time.time() - 600, UTC).isoformat()}
    fork = {"session_id": "the-fork", "source": "fork"}
    if sign == "gptme":
        paths = [save(f"{name}/conversation", {"role": "user", **said}) for name in ("a-parent", "the-fork")]
        hook("GptmeStep", **fork, messages=[{"role": "assistant", "content": ""}], transcript_path=paths[1])
    elif sign == "codex":
        path = save("rollout-1", {"type": "session_meta", "payload": {"forked_from_id": "a-parent"}})
        hook("SessionStart", "--agent", "codex", **fork, transcript_path=path)
    else:
        path = save("a-parent", {"type": "assistant", **said}).replace("a-parent", "the-fork")
        if sign == "copied rows":
            save("the-fork", {"type": "assistant", **said})
        hook("SessionStart", **fork, transcript_path=path, seconds_since_last_response=600)

    assert select_lessons(workspace.path, "the-fork", ["other"]) == ([] if is_off else ["other"])
    rows = [row for row in workspace.rows("dropout") if row["session_id"] == "the-fork"]
    assert [(row["all_off"], row["all_off_rate"]) for row in rows] == [(is_off, is_off)] * 2


def test_only_a_missing_plan_with_an_unusual_name_is_mentioned_and_only_once(workspace, caplog):
    for plan in (True, True, "state/holdout-plan.json", "typo.json", "typo.json"):
        select_lessons(workspace.path, "session-1", LESSONS, plan=plan)
    assert ["typo.json" in message for message in caplog.messages] == [True]
