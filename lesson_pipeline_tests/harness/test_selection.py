import hashlib
import json
import resource
import subprocess
import sys

import pytest

from lesson_pipeline import harness
from lesson_pipeline.catalog.policy import MANIFEST
from lesson_pipeline.harness import log_files, select_lessons
from lesson_pipeline.harness.holdout.coin import Coin
from lesson_pipeline.harness.places import SALT, Workspace
from lesson_pipeline.settings.declarations import Settings

MANY = [f"tools/lesson-{number}" for number in range(60)]
DAY = 24 * 3600


def test_the_public_api_is_two_functions():
    assert harness.__all__ == ["record_outcome", "select_lessons"]


def test_both_arms_are_logged_with_their_rates_and_triggers(workspace, set_epsilon):
    set_epsilon(1)
    workspace.add_lesson("tools/safe", "# Stay safe")
    workspace.write(MANIFEST, "exempt: [tools/safe]")
    matched = {"lessons/tools/safe.md": ["rm -rf"], "tools/git": ["git push"]}

    kept = select_lessons(workspace.path, "session-1", matched, category="code", model="m", harness="h")

    assert kept == ["lessons/tools/safe.md"]
    [dropout], [injection] = workspace.rows("dropout"), workspace.rows("trajectories")
    safe = {"path": "tools/safe", "title": "tools/safe", "matched_by": ["rm -rf"]}
    safe |= {"version": hashlib.sha256(b"#Staysafe").hexdigest()[:12], "tokens": 3}
    assert injection == {"ts": dropout.pop("ts"), "session_id": "session-1", "lessons": [safe]}
    assert dropout.pop("clone")
    assert dropout == {
        "session_id": "session-1",
        "category": "code",
        "model": "m",
        "harness": "h",
        "epsilon": 1,
        "withheld": [{"path": "tools/git", "title": "tools/git", "matched_by": ["git push"], "effective_epsilon": 1}],
        "matched": [{**safe, "effective_epsilon": 0}],
    }


def test_a_row_is_logged_when_nothing_matched(workspace):
    assert select_lessons(workspace.path, "session-1", []) == []
    assert workspace.arms() == [([], [])]
    assert workspace.rows("trajectories") == []


@pytest.mark.parametrize(("epsilon", "rates"), [("", [0.2, 0.05, 0]), (0.5, [0.5, 0.05, 0]), (0.01, [0.01, 0.01, 0])])
def test_each_policy_class_has_its_rate(workspace, set_epsilon, epsilon, rates):
    set_epsilon(epsilon)
    workspace.write(MANIFEST, "validated_core: [lessons/a/core.md, a/safe]\nexempt: [safe]")
    select_lessons(workspace.path, "session-1", ["a/plain", "a/core", "a/safe"])
    [row] = workspace.rows("dropout")
    logged = {entry["path"]: entry["effective_epsilon"] for entry in row["matched"] + row["withheld"]}
    assert [logged["a/plain"], logged["a/core"], logged["a/safe"]] == rates


def logged_rates(workspace):
    row = workspace.rows("dropout")[-1]
    return {entry["path"]: entry["effective_epsilon"] for entry in row["matched"] + row["withheld"]}


def test_a_plan_sets_each_rate_but_an_exempt_lessons_until_the_text_changes(workspace, set_epsilon):
    lessons = ["same", "edited", "unplanned", "safe", "core", "unplanned-core"]
    for lesson in lessons:
        workspace.add_lesson(lesson, "Text.")
    workspace.write(MANIFEST, "exempt: [safe]\nvalidated_core: [core, edited, unplanned-core]")
    plan = {
        "rates": {"same": 0.1, "edited": 0.05, "safe": 0.5, "core": 0.5},
        "versions": {"same": hashlib.sha256(b"Text.").hexdigest()[:12], "edited": "an earlier one"},
        "undecided_rate": 0.4,
    }
    workspace.write("lesson-output/holdout-plan.json", json.dumps(plan))
    select_lessons(workspace.path, "session-1", lessons, plan=True)
    assert logged_rates(workspace) == dict(zip(lessons, [0.1, 0.4, 0.2, 0, 0.5, 0.05], strict=True))
    assert workspace.rows("dropout")[0]["epsilon"] == 0.2
    set_epsilon(0)
    select_lessons(workspace.path, "session-2", lessons, plan="lesson-output/holdout-plan.json")
    assert set(logged_rates(workspace).values()) == {0}


@pytest.mark.parametrize("plan", [None, "{", "[]", '{"rates": {"a": 0.5, "b": 50}}', '{"rates": {"a": NaN}}'])
def test_a_missing_or_broken_plan_means_the_flat_rate(workspace, caplog, plan):
    path = workspace.write("plan.json", plan) if plan else workspace.path / "plan.json"
    select_lessons(workspace.path, "session-1", ["a"], plan=path)
    assert logged_rates(workspace) == {"a": 0.2}
    assert "using the flat rate" in caplog.text


def test_gptmes_variables_move_the_log_and_the_manifest_and_set_the_core_rate(workspace, monkeypatch):
    monkeypatch.setenv("LESSON_DROPOUT_LOG_DIR", "state/lesson-moved")
    monkeypatch.setenv("LESSON_POLICY_MANIFEST_PATH", str(workspace.write("policy.yaml", "validated_core: [a]")))
    monkeypatch.setenv("LESSON_DROPOUT_EPSILON_VALIDATED_CORE", "0")
    select_lessons(workspace.path, "session-1", ["a"])
    assert workspace.rows("moved")[0]["matched"][0]["effective_epsilon"] == 0


def test_the_harness_has_the_pipelines_defaults():
    settings = Settings()
    declared = settings.inputs.model_dump() | settings.linking.model_dump() | settings.hook.model_dump()
    assert Workspace._field_defaults.items() <= declared.items()


def test_coins_fall_at_their_rate_and_independently():
    def withheld(salt, lesson):
        return {number for number in range(10_000) if Coin(0.2, salt).draw(f"session-{number}", 0, lesson) < 0.2}

    first = withheld("salt", "a")
    # Four binomial standard errors: 4 √(10,000 × 0.2 × 0.8) = 160, and 4 √(10,000 × 0.04 × 0.96) = 78.
    assert len(first) == pytest.approx(2000, abs=160)
    assert len(first & withheld("salt", "b")) == pytest.approx(400, abs=78)
    assert len(first & withheld("other salt", "a")) == pytest.approx(400, abs=78)


def test_the_coin_does_not_depend_on_the_log_the_order_or_the_spelling(workspace):
    first = select_lessons(workspace.path, "session-1", MANY)
    Workspace(workspace.path).dropout_log("session-1").unlink()
    again = select_lessons(workspace.path, "session-1", [f"/agent/lessons/{lesson}.md" for lesson in reversed(MANY)])
    assert again == [f"/agent/lessons/{lesson}.md" for lesson in reversed(first)]


@pytest.mark.parametrize("epsilon", [0, 1])
def test_a_pair_keeps_its_first_arm_when_the_rate_and_the_salt_change(workspace, set_epsilon, epsilon):
    first = select_lessons(workspace.path, "session-1", MANY)
    set_epsilon(epsilon)
    workspace.write(SALT, "damaged")
    assert select_lessons(workspace.path, "session-1", MANY) == first
    assert 0 < len(first) < len(MANY)
    assert workspace.arms()[1] == ([], [])


def test_times_rise_strictly_even_when_the_clock_goes_back(workspace):
    for now in (1.8e9, 1.8e9, 1.8e9 - 60):
        workspace.send("hello", clock=lambda now=now: now)
    assert [row["ts"] - 1.8e9 for row in workspace.rows("dropout")] == pytest.approx([0, 0.001, 0.002], abs=1e-6)


@pytest.mark.parametrize(("session_id", "days", "injections"), [("a1b2", 1.9, 1), ("a1b2", 2.1, 2), ("a1b2c3d4", 9, 1)])
def test_a_short_id_starts_a_new_session_after_two_idle_days(workspace, set_epsilon, session_id, days, injections):
    set_epsilon(0)
    workspace.add_lesson("git", keywords=["git"])
    for now in (1.8e9, 1.8e9 + days * DAY, 1.8e9 + days * DAY + 60):
        workspace.send("git", session_id, clock=lambda now=now: now)
    assert len(workspace.rows("trajectories")) == injections


def test_sessions_that_share_a_short_id_have_their_own_coins(workspace):
    workspace.add_lesson("git", keywords=["git"])
    kept = {bool(workspace.send("git", "a1b2", clock=lambda n=n: 1.8e9 + n * 3 * DAY)) for n in range(30)}
    assert kept == {True, False}


@pytest.mark.parametrize("session_id", ["", " ", "unknown", "line\nbreak", "\ud800", None])
def test_nothing_is_randomized_without_a_real_session_id(workspace, set_epsilon, caplog, session_id):
    set_epsilon(1)
    assert select_lessons(workspace.path, session_id, ["a"]) == ["a"]
    assert workspace.rows("dropout") == []
    assert "is not a session id" in caplog.text


def test_any_session_id_gets_its_own_file_inside_the_log_folder(workspace):
    session_ids = ["../../escape", "a/b", "a_b", "a:b", "会话", "x" * 500, "x" * 501]
    for session_id in session_ids:
        select_lessons(workspace.path, session_id, [])
    assert sorted(row["session_id"] for row in workspace.rows("dropout")) == sorted(session_ids)
    assert len(list(workspace.path.glob("state/lesson-dropout/*"))) == len(session_ids)


@pytest.mark.parametrize("epsilon", ["20%", "1.5", "-0.1", "nan"])
def test_a_bad_rate_turns_the_holdout_off(workspace, set_epsilon, caplog, epsilon):
    set_epsilon(epsilon)
    assert select_lessons(workspace.path, "session-1", MANY) == MANY
    assert f"LESSON_DROPOUT_EPSILON must be a number from 0 to 1, not '{epsilon}'" in caplog.text


@pytest.mark.parametrize(
    "obstacle", [MANIFEST, "lesson-pipeline.toml", "state/lesson-trajectories", f"{SALT}/in-the-way"]
)
def test_without_the_policy_the_injection_log_or_the_salt_the_logged_rate_is_zero(workspace, caplog, obstacle):
    (workspace.path / SALT).unlink()
    workspace.write(obstacle, "exempt: [")
    assert select_lessons(workspace.path, "session-1", MANY) == MANY
    [row] = workspace.rows("dropout")
    assert {row["epsilon"]} | {entry["effective_epsilon"] for entry in row["matched"]} == {0}
    assert f"{workspace.path}/{obstacle.removesuffix('/in-the-way')}" in caplog.text


def test_without_a_dropout_log_every_lesson_is_injected(workspace, caplog):
    workspace.write("state/lesson-dropout", "a file in the way")
    assert select_lessons(workspace.path, "session-1", MANY) == MANY
    assert len(workspace.rows("trajectories")[0]["lessons"]) == len(MANY)
    assert "the dropout log cannot be written" in caplog.text


def test_a_log_that_stays_locked_still_gives_its_earlier_arms(workspace, set_epsilon, monkeypatch, caplog):
    set_epsilon(1)
    select_lessons(workspace.path, "session-1", ["early"])
    monkeypatch.setattr(log_files, "LOCK_WAIT_SECONDS", 0.05)
    with log_files.open_log(Workspace(workspace.path).dropout_log("session-1")):
        assert select_lessons(workspace.path, "session-1", ["early", "late"]) == ["late"]
    assert "Locked by another process" in caplog.text


def test_a_row_that_only_partly_fits_on_the_disk_is_taken_back(workspace, set_epsilon):
    set_epsilon(1)
    select_lessons(workspace.path, "session-1", ["early"])
    script = "from lesson_pipeline.harness import *; print(select_lessons('.', 'session-1', ['late' * 200]))"
    result = subprocess.run(
        [sys.executable, "-B", "-c", script],
        cwd=workspace.path,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500)),
        capture_output=True,
        text=True,
    )
    assert result.stdout.strip() == str(["late" * 200])
    assert workspace.arms() == [([], ["early"])]


def test_damaged_lines_neither_stop_a_call_nor_swallow_its_row(workspace):
    junk = ["[1]", '{"session_id": "session-1", "ts": "noon"}', '{"session_id": "session-1", "ts": 1, "matched": [3]}']
    path = workspace.write("state/lesson-dropout/session-1.jsonl", "\n".join([*junk, '{"ts": 17']))
    select_lessons(workspace.path, "session-1", [])
    *_, torn, last = path.read_text().splitlines()
    assert (torn, json.loads(last)["session_id"]) == ('{"ts": 17', "session-1")


WORKER = """
import sys
from lesson_pipeline.harness import select_lessons
sys.stdin.read()
print([select_lessons(".", f"session-{n % 5}", [f"lesson-{n}-{'x' * 500}-{k}" for k in range(10)]) for n in range(25)])
"""


def test_parallel_processes_agree_and_lose_no_line(workspace):
    (workspace.path / SALT).unlink()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    workers = [subprocess.Popen([sys.executable, "-c", WORKER], cwd=workspace.path, **pipes) for _ in range(6)]
    for worker in workers:
        worker.stdin.close()
    answers = set()
    for worker in workers:
        with worker:
            answers.add(worker.stdout.read())

    assert len(answers) == len(workspace.rows("hook")) == 1
    assert len({(row["session_id"], row["ts"]) for row in workspace.rows("dropout")}) == 6 * 25
    assigned = [lesson for kept, withheld in workspace.arms() for lesson in kept + withheld]
    assert len(assigned) == len(set(assigned)) == 25 * 10
    injected = [entry["path"] for row in workspace.rows("trajectories") for entry in row["lessons"]]
    assert sorted(injected) == sorted(lesson for kept, _ in workspace.arms() for lesson in kept)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"lessons": "tools/git"}, "lessons must be a list of strings"),
        ({"lessons": [None]}, "lessons must hold strings"),
        ({"lessons": {"a": "git"}}, r"lessons\['a'\] must be a list"),
        ({"lessons": [], "category": 3}, "category must be a string"),
    ],
)
def test_an_argument_of_the_wrong_type_is_named(workspace, arguments, message):
    with pytest.raises(TypeError, match=message):
        select_lessons(workspace.path, "session-1", **arguments)


def test_a_mistyped_workspace_is_not_created(tmp_path):
    with pytest.raises(NotADirectoryError, match="typo is not a folder"):
        select_lessons(tmp_path / "typo", "session-1", [])
    assert list(tmp_path.iterdir()) == []
