"""Each test compares the logs with what the real Codex sent to the model."""

import json

import pytest

from agent_tests.scripted_model import INPUT_TOKENS, NAME, OUTPUT_TOKENS, say, use


def shell(command):
    return use("exec_command", cmd=command)


def session_of(project):
    return json.loads(project.output.splitlines()[0])["thread_id"]


@pytest.fixture
def ready(project):
    project.add_lesson("pushing", keywords=["git push"])
    project.add_lesson("manners", always=True)
    project.ours("lesson-hook", "setup", "--codex", "--write")
    return project


@pytest.mark.parametrize("rate", [0, 1])
def test_a_session_is_randomized_logged_measured_and_graded(ready, rate):
    ready.write("lesson-pipeline.toml", "[hook]\ngrader = \"if grep -q 'advice about'; then echo 0; else echo 1; fi\"")
    ready.write("src/main.py", "")
    shown = ready.codex("Begin", script=[[shell("echo git push")], [shell("exit 3")]], rate=rate, below="src")
    both = ["manners", "pushing"]
    assert shown == ([[]] * 3 if rate else [["manners"], both, both])
    assert ready.flips() == [(lesson, "withheld" if rate else "matched", rate) for lesson in both]
    assert {(row["harness"], row["model"]) for row in ready.rows("dropout")} == {("codex", NAME)}
    assert ready.wait_for_reward() == 1
    expected = {"tokens": 3 * (INPUT_TOKENS + OUTPUT_TOKENS), "model_calls": 3, "tool_error_rate": 0.5}
    assert ready.rows("outcomes")[0]["grades"].items() >= expected.items()
    assert "0 stored, 1 unchanged" in ready.ours("lesson-hook", "measure", ready.home / ".codex/sessions")
    assert "pushing         1" in ready.ours("lesson-hook", "replay", ready.home / ".codex/sessions")


def test_a_subagent_is_a_context_of_the_session_and_is_charged_to_it(ready):
    script = [[use("multi_agent_v1.spawn_agent", message="Look around"), shell("sleep 5")]]
    shown = ready.codex("git push", script=script)
    assert sorted(shown)[0] == ["manners"]
    assert (len(ready.flips()), ready.deliveries()) == (2, ["manners", "pushing", "manners"])
    assert [row["grades"]["model_calls"] for row in ready.rows("outcomes")] == [len(shown)]


def test_a_kept_lesson_returns_after_compaction_but_not_after_resuming(ready):
    both = ["manners", "pushing"]
    assert ready.codex("git push") == ready.codex("resume", session_of(ready), "git push") == [both]
    compacting = ["-c", "model_auto_compact_token_limit=10"]
    assert ready.codex(*compacting, "resume", session_of(ready), "git push", rate=1) == [both]
    assert (len(ready.flips()), ready.deliveries()) == (2, both * 2)


def test_a_fork_of_an_all_off_session_is_all_off_and_is_not_charged_for_its_parent(ready):
    ready.write("lesson-pipeline.toml", "[hook]\nall_off_rate = 1")
    assert ready.codex("git push", script=[[shell("true")]], rate=0.01) == [[], []]
    ready.write("lesson-pipeline.toml", "[hook]\nall_off_rate = 1e-9")
    assert ready.codex("fork", session_of(ready), "git push", rate=0.01) == [[]]
    assert sorted(row["grades"]["model_calls"] for row in ready.rows("outcomes")) == [1, 2]


def test_a_long_lesson_is_shortened_by_the_hook_and_not_by_codex(ready):
    ready.write("lessons/long.md", "---\nkeywords: [lengthy]\n---\n" + "é" * 6000)
    ready.codex("Something lengthy")
    texts = (part["text"] for item in json.loads(ready.model.requests[0])["input"] for part in item["content"])
    [text] = [text for text in texts if "é" in text]
    assert (len(text.encode()) in (9999, 10_000), "truncated" in text) == (True, False)


def test_a_session_that_an_outage_ends_has_its_amounts(ready):
    ready.codex("Begin", script=[[say("Trying."), shell("true")], 400], status=1)
    assert ready.rows("outcomes")[0]["grades"]["model_calls"] == 1


@pytest.mark.parametrize("override", ["Be brief.", ""])
@pytest.mark.parametrize("in_home", [False, True])
def test_a_lesson_is_randomized_exactly_if_an_override_hides_its_copy(ready, override, in_home):
    folder = ready.home / ".codex" if in_home else ready.path
    ready.write(folder / "AGENTS.md", "Here is advice about manners.\n")
    ready.write(folder / "AGENTS.override.md", override)
    [shown] = ready.codex("Hello", rate=1)
    assert ready.flips() == [("manners", "matched", 0) if shown else ("manners", "withheld", 1)]
    assert bool(shown) == (in_home and not override)
