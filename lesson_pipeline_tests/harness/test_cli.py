import json
import subprocess
import sys

import pytest

from lesson_pipeline.harness.cli import main

PROMPT = json.dumps({"hook_event_name": "UserPromptSubmit", "session_id": "session-1", "prompt": "git push"})
TOOL_CALL = json.dumps({"hook_event_name": "PreToolUse", "session_id": "session-1", "tool_input": {"command": "git"}})


@pytest.fixture(autouse=True)
def _one_lesson_that_is_never_withheld(workspace, set_epsilon):
    workspace.add_lesson("git", "Pull first.", keywords=["git"])
    set_epsilon(0)


@pytest.mark.parametrize(("stdin", "event"), [(PROMPT, "UserPromptSubmit"), (TOOL_CALL, "PreToolUse")])
def test_match_adds_context_and_decides_no_permission(workspace, run_hook, stdin, event):
    result = run_hook("match", stdin=stdin)
    source = workspace.path / "lessons/git.md"
    context = f"Lessons from this workspace that match the current task:\n\nSource: {source}\n\nPull first."
    assert json.loads(result.stdout) == {"hookSpecificOutput": {"hookEventName": event, "additionalContext": context}}
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize(
    ("arguments", "stdin", "reason"),
    [
        (["match"], "junk", "standard input is not JSON"),
        (["match", "--no-such-option"], PROMPT, "unrecognized arguments"),
        (["match", "--bm25-threshold", "0"], PROMPT, "expected a number above 0"),
        (["--workspace", ".", "match"], PROMPT, "invalid choice"),
    ],
)
def test_match_exits_0_and_says_why_it_cannot_answer(run_hook, arguments, stdin, reason):
    result = run_hook(*arguments, stdin=stdin)
    assert (result.returncode, result.stdout) == (0, "")
    assert reason in result.stderr


def test_match_names_each_bad_file_and_still_injects(workspace, run_hook):
    workspace.write("gptme.toml", "[lessons")
    workspace.write("lessons/yaml.md", "---\nkeywords: [git\n---\n")
    workspace.add_lesson("regex", patterns=["(unclosed"])
    result = run_hook("match", "--thompson", stdin=PROMPT)
    assert (result.returncode, "Pull first." in result.stdout) == (0, True)
    for reason in ("gptme.toml: bad TOML", "yaml.md: bad YAML", "regex.md: bad pattern", "loo-results.json cannot be"):
        assert reason in result.stderr


def test_the_workspace_is_the_option_else_the_project_folder(workspace, run_hook, tmp_path, monkeypatch):
    monkeypatch.setenv("CLAUDE_PROJECT_DIR", str(tmp_path))
    assert f"no active lesson in {tmp_path}/lessons" in run_hook("match", stdin=PROMPT).stderr
    assert "Pull first." in run_hook("match", "--workspace", workspace.path, stdin=PROMPT).stdout


IMPORTS_OF_MATCH = """
import sys
before = set(sys.modules)
from lesson_pipeline.harness.cli import main
main(["match"])
print(sorted({name.partition(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names))
"""


def test_match_needs_only_the_standard_library_once_the_cache_is_warm(workspace, run_hook):
    run_hook("match", stdin=PROMPT)
    command = [sys.executable, "-c", IMPORTS_OF_MATCH]
    result = subprocess.run(command, input=PROMPT, cwd=workspace.path, capture_output=True, text=True)
    assert result.stdout == "['lesson_pipeline']\n"


def test_record_stores_the_reward_and_grades(workspace):
    options = "--reward 0.8 --grade harm=1 --grade alignment=0.5 --model m --timestamp 2026-03-05T16:30:00Z"
    assert main(["record", "0272", *options.split(), "--workspace", str(workspace.path)]) == 0
    assert workspace.rows("outcomes") == [
        {
            "session_id": "0272",
            "timestamp": "2026-03-05T16:30:00+00:00",
            "reward": 0.8,
            "grades": {"harm": 1, "alignment": 0.5},
            "model": "m",
        }
    ]


@pytest.mark.parametrize(
    ("options", "status", "reason"),
    [
        (["--reward", "7"], 2, "the reward must be from 0 to 1"),
        (["--grade", "harm"], 2, "such as harm=1"),
        (["--reward", "1", "--timestamp", "today"], 2, "expected a time such as"),
        (["--reward", "1"], 1, "state/lesson-outcomes"),
    ],
)
def test_record_fails_aloud(workspace, run_hook, options, status, reason):
    workspace.write("state/lesson-outcomes", "a file in the way")
    result = run_hook("record", "session-1", *options)
    assert (result.returncode, reason in result.stderr) == (status, True)


@pytest.mark.parametrize(("name", "status"), [("commands", 1), ("match_command", 0)])
def test_ctrl_c_gives_a_plain_message(monkeypatch, capsys, name, status):
    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(f"lesson_pipeline.harness.{name}.run", interrupt)
    assert main(["match" if name == "match_command" else "restore"]) == status
    assert capsys.readouterr().err.startswith("lesson-hook: interrupted.")


def test_on_a_full_disk_match_delivers_the_lessons_and_says_so(workspace, program, set_epsilon):
    set_epsilon(1)
    no_write_succeeds = ["sh", "-c", 'ulimit -f 0 && exec "$0" match', program]
    result = subprocess.run(no_write_succeeds, input=PROMPT, cwd=workspace.path, capture_output=True, text=True)
    answer = json.loads(result.stdout)
    assert (result.returncode, "Traceback" in result.stderr) == (0, False)
    assert "Pull first." in answer["hookSpecificOutput"]["additionalContext"]
    assert "cannot be written" in answer["systemMessage"]
