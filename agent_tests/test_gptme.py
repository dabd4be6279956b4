"""Each test compares the logs with what the real gptme sent to the model."""

import pytest

from agent_tests.scripted_model import INPUT_TOKENS, NAME, OUTPUT_TOKENS, say


def shell(command):
    return say(f"```shell\n{command}\n```")


@pytest.fixture
def ready(project):
    project.add_lesson("pushing", ".gptme/lessons", keywords=["git push"])
    project.ours("lesson-hook", "setup", "--gptme", "--write")
    return project


@pytest.mark.parametrize("rate", [0, 1])
def test_a_session_is_randomized_logged_measured_and_graded(ready, rate):
    ready.add_lesson("manners", always=True)
    ready.add_lesson("home", ready.home / ".config/gptme/lessons", keywords=["git push"])
    ready.write("lesson-pipeline.toml", "[hook]\ngrader = \"if grep -q 'advice about'; then echo 0; else echo 1; fi\"")
    shown = ready.gptme("git push", script=[[shell("echo git push")]], rate=rate)
    assert len(shown) >= 2
    assert shown == [["home"] if rate else ["home", "manners", "pushing"]] * len(shown)
    arm = "withheld" if rate else "matched"
    assert sorted(ready.flips()) == [("manners", arm, rate), ("pushing", arm, rate)]
    assert (ready.rows("dropout")[0]["model"], ready.rows("dropout")[0]["harness"]) == (NAME, "gptme")
    assert ready.wait_for_reward() == 1
    assert ready.rows("outcomes")[0]["grades"]["tokens"] == len(shown) * (INPUT_TOKENS + OUTPUT_TOKENS)


def test_a_withheld_lesson_stays_withheld_on_resuming_until_the_agent_reads_it(ready):
    assert not any(ready.gptme("--name", "one", "git push", rate=1))
    shown = ready.gptme("--name", "one", "git push", script=[[shell("cat .gptme/lessons/*")]], rate=0)
    assert shown[:2] == [[], ["pushing"]]
    assert (ready.flips(), ready.deliveries()) == ([("pushing", "withheld", 1)], ["pushing"])


def test_a_kept_lesson_returns_after_compaction(ready):
    ready.write("gptme.toml", "[context]\nkeep_recent_tokens = 0")
    before = ready.gptme("--name", "one", "git push")
    ready.gptme("--name", "one", "/compact")
    after = ready.gptme("--name", "one", "git push", rate=1)
    assert after[0] == ["pushing"]
    assert ready.rows("outcomes")[-1]["grades"]["model_calls"] == len(before + after)
    assert (ready.flips(), ready.deliveries()) == ([("pushing", "matched", 0)], ["pushing"] * 2)


def test_a_fork_is_not_randomized(ready):
    ready.gptme("--name", "one", "git push")
    ready.add_lesson("pulling", keywords=["git pull"])
    assert ready.gptme("--name", "one", "/fork two", "-", "git pull", rate=1)[0] == ["pulling", "pushing"]
    assert ready.flips()[-1] == ("pulling", "matched", 0)


def test_the_user_is_told_once_that_nothing_is_randomized(ready):
    ready.write("state/lesson-policy/manifest.yaml", "exempt: [")
    assert ready.gptme("git push", script=[[shell("true")]], rate=1)[0] == ["pushing"]
    assert ready.output.count("randomizing") == 1


def test_a_session_that_an_api_error_ends_has_an_outcome_by_the_next_start(ready):
    ready.gptme("--name", "one", "Begin", script=[[shell("true")], 400], status=1)
    ready.gptme("--name", "two", "Begin")
    assert {row["session_id"]: row["grades"]["model_calls"] for row in ready.rows("outcomes")}["one"] == 1


def test_always_on_lessons_arrive_under_a_tool_list_without_lessons(ready):
    ready.add_lesson("manners", always=True)
    assert ready.gptme("--tools", "shell", "git push")[0] == ["manners"]


def test_a_fork_of_an_all_off_session_is_all_off(ready):
    ready.write("lesson-pipeline.toml", "[hook]\nall_off_rate = 1")
    assert not any(ready.gptme("--name", "one", "git push", rate=0.01))
    ready.write("lesson-pipeline.toml", "[hook]\nall_off_rate = 1e-9")
    assert not any(ready.gptme("--name", "one", "/fork two", "-", "git push", rate=0.01))
    assert {row["session_id"]: row["all_off"] for row in ready.rows("dropout")} == {"one": True, "two": True}
