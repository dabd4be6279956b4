"""Each test compares the logs with what the real Claude Code sent to the model."""

import json

import pytest

from agent_tests.scripted_model import INPUT_TOKENS, NAME, OUTPUT_TOKENS, say, use

SESSION = "11111111-2222-4333-8444-555555555555"
FIRST, AGAIN = ("--session-id", SESSION), ("--resume", SESSION)


def shell(command):
    return use("Bash", command=command)


def delegate(**options):
    return use("Agent", description="Help", prompt="Look around", subagent_type="general-purpose", **options)


@pytest.fixture
def ready(project):
    project.add_lesson("pushing", keywords=["git push"])
    project.ours("lesson-hook", "setup", "--write")
    return project


def test_a_subfolder_and_a_worktree_use_the_workspaces_lessons_and_logs(ready):
    ready.write("src/main.py", "")
    ready.run("git", "add", "src")
    ready.run("git", "-c", "user.name=Test", "-c", "user.email=test@example.invalid", "commit", "-qm", "Begin")
    assert ready.claude("git push", below="src") == ready.claude("git push", "--worktree", "other") == [["pushing"]]
    assert ready.deliveries() == ["pushing"] * 2
    assert ready.claude("git push", "--bare") == [[]]


@pytest.mark.parametrize("rate", [0, 1])
def test_a_subagent_gets_the_sessions_lessons_under_the_same_coins(ready, rate):
    ready.add_lesson("manners", always=True)
    script = [[delegate(run_in_background=False)], [shell("echo git push")], [say("Seen.")]]
    shown = ready.claude("git push", script=script, rate=rate)
    both = ["manners", "pushing"]
    assert shown == ([[]] * 4 if rate else [both, ["manners"], both, both])
    arm = "withheld" if rate else "matched"
    assert ready.flips() == [("manners", arm, rate), ("pushing", arm, rate)]
    assert ready.rows("outcomes")[0]["grades"]["model_calls"] == 4


def test_a_kept_lesson_returns_after_compaction_but_not_after_resuming(ready):
    ready.add_lesson("manners", always=True)
    both = [["manners", "pushing"]]
    assert ready.claude("git push", *FIRST) == ready.claude("git push", *AGAIN) == both
    ready.claude("/compact", *AGAIN)
    assert ready.claude("Carry on", *AGAIN) == [["manners"]]
    assert ready.claude("git push", *AGAIN, rate=1) == both
    assert len(ready.flips()) == 2


def test_a_fork_is_not_randomized_and_is_not_charged_for_its_parent(ready):
    ready.claude("git push", *FIRST, script=[[shell("true")]])
    assert "pushing" in ready.claude("git push", *AGAIN, "--fork-session", rate=1)[0]
    assert ready.flips() == [("pushing", "matched", 0)] * 2
    calls = {row["session_id"] == SESSION: row["grades"]["model_calls"] for row in ready.rows("outcomes")}
    assert calls == {True: 2, False: 1}


@pytest.mark.parametrize(
    ("step", "denied", "is_seen"),
    [
        (use("Read", file_path="lessons/pushing.md"), [], True),
        (use("Read", file_path="lessons/pushing.md"), ["Read(./lessons/**)"], False),
        (use("Grep", pattern="advice", path="lessons", output_mode="content"), [], True),
        (shell("grep -rn advice lessons; false"), [], True),
        (shell("grep -ra . state"), [], False),
    ],
)
def test_a_withheld_lesson_is_logged_as_delivered_just_when_the_agent_gets_to_read_it(ready, step, denied, is_seen):
    rules = json.dumps({"permissions": {"deny": denied}})
    assert ready.claude("git push", "--settings", rules, script=[[step]], rate=1) == [[], ["pushing"] * is_seen]
    assert (ready.flips(), ready.deliveries()) == ([("pushing", "withheld", 1)], ["pushing"] * is_seen)


def test_a_file_that_the_client_loads_is_no_control_arm(ready):
    ready.write("lesson-pipeline.toml", '[inputs]\nlesson_dirs = [".claude/rules"]')
    ready.add_lesson("rule", ".claude/rules", keywords=["git push"])
    assert "rule" in ready.claude("git push", rate=1)[0]
    assert ready.flips() == [("rule", "matched", 0)]
    assert "rule is never randomized" in ready.output


def test_a_background_subagents_report_triggers_nothing(ready):
    ready.model.slow_prompt = "Look around"  # A report that comes before the parent's turn ends is no prompt.
    waiting = [[say("Next, git push.")]] * 3
    shown = ready.claude("Begin", script=[[delegate(run_in_background=True)], *waiting])
    assert "<task-notification>" in next(ready.home.glob(".claude/projects/*/*.jsonl")).read_text()
    assert (any(shown), ready.flips()) == (False, [])


def test_the_user_is_told_once_that_nothing_is_randomized(ready):
    ready.write("state/lesson-policy/manifest.yaml", "exempt: [")
    assert ready.claude("git push", script=[[shell("true")]], rate=1) == [["pushing"]] * 2
    told = [row for row in map(json.loads, ready.output.splitlines()) if row.get("subtype") == "informational"]
    assert ["not randomizing" in row["content"] for row in told] == [True]


def test_ten_parallel_calls_after_an_edit_of_one_of_5000_lessons_all_answer(ready):
    for number in range(5000):
        ready.add_lesson(f"n{number}", f"lessons/{number % 50}", keywords=[f"topic-{number}-"])
    searches = [use("Grep", pattern=f"topic-{number}-", path=".gitignore") for number in range(10)]
    shown = ready.claude("Begin", script=[[shell("echo >> lessons/pushing.md && rm state/*/index.cache")], searches])
    assert shown[-1] == [f"n{number}" for number in range(10)]


def test_from_a_claude_md_to_a_graded_session_and_a_report(project):
    project.write("CLAUDE.md", "# Project\n\n## Style\nHere is advice about style.\n")
    project.write("lesson-pipeline.toml", '[hook]\ngrader = "if grep -q advice; then echo 0; else echo 0.75; fi"')
    project.ours("lesson-hook", "import", "CLAUDE.md", "--all", "--write")
    project.ours("lesson-hook", "setup", "--write")
    script = [[say("Trying."), shell("true"), shell("exit 3")]]
    assert project.claude("Begin", script=script) == [["style"]] * 2
    assert project.wait_for_reward() == 0.75

    measured = project.rows("outcomes")[0]
    [result] = [row for row in map(json.loads, project.output.splitlines()) if row["type"] == "result"]
    expected = {"tokens": 2 * (INPUT_TOKENS + OUTPUT_TOKENS), "model_calls": 2, "tool_error_rate": 0.5}
    assert measured["grades"].items() >= (expected | {"cost_usd": result["total_cost_usd"]}).items()
    assert measured["model"] == NAME
    assert "0 stored, 1 unchanged" in project.ours("lesson-hook", "measure", project.home / ".claude/projects")
    assert "claude/style" in project.ours("lesson-hook", "replay", project.home / ".claude/projects")

    project.ours("lesson-pipeline", "run", ".")
    assert "claude/style" in (project.path / "lesson-output/report.html").read_text()


def test_a_fork_of_an_all_off_session_is_all_off(ready):
    ready.write("lesson-pipeline.toml", "[hook]\nall_off_rate = 1")
    assert ready.claude("git push", *FIRST, rate=0.01) == [[]]
    ready.write("lesson-pipeline.toml", "[hook]\nall_off_rate = 1e-9")
    assert ready.claude("git push", *AGAIN, "--fork-session", rate=0.01) == [[]]


def test_imported_rules_arrive_in_order_without_comments_and_not_in_an_explore_subagent(project):
    rules = "## Zeal\nHere is advice about zeal.\n\n<!-- Here is advice about nothing. -->\n\n"
    project.write("CLAUDE.md", f"# Project\n\n{rules}## Art\nHere is advice about art.\n")
    exploring = use("Agent", description="Help", prompt="Look around", subagent_type="Explore", run_in_background=False)
    script = [[exploring], [shell("true")], [say("Seen.")]]
    before = project.claude("Begin", script=script)
    project.ours("lesson-hook", "import", "CLAUDE.md", "--all", "--write")
    project.ours("lesson-hook", "setup", "--write")
    assert before == project.claude("Begin", script=script) == [["art", "zeal"], [], [], ["art", "zeal"]]
    assert project.deliveries() == ["claude/zeal", "claude/art"]
    assert project.model.requests[-1].index("about zeal") < project.model.requests[-1].index("about art")
