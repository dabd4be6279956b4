import json
import shlex
import stat
import subprocess
import tomllib

import pytest

from lesson_pipeline.harness.adoption.installation import DEFAULT_SETTINGS
from lesson_pipeline.harness.agents.claude_code import EVENTS


def commands_in(path):
    hooks = json.loads(path.read_bytes())["hooks"]
    return [entry["command"] for event in EVENTS for group in hooks[event] for entry in group["hooks"]]


def test_setup_prints_a_command_that_works_from_any_folder_and_writes_nothing(workspace, command, tmp_path):
    workspace.add_lesson("git", "Pull first.", keywords=["git"])
    before = sorted(workspace.path.rglob("*"))
    hooks = json.loads(command("setup"))["hooks"]
    assert sorted(workspace.path.rglob("*")) == before
    line = "LESSON_DROPOUT_EPSILON=0 CLAUDE_PROJECT_DIR=. " + hooks["PreToolUse"][0]["hooks"][0]["command"]
    event = json.dumps({"hook_event_name": "UserPromptSubmit", "session_id": "session-1", "prompt": "git"})
    result = subprocess.run(line, shell=True, input=event, cwd=tmp_path, capture_output=True, text=True)
    assert "Pull first." in result.stdout


def test_setup_merges_once_and_keeps_what_was_there(workspace, command):
    own = {"matcher": "Bash", "hooks": [{"type": "command", "command": "guard"}]}
    path = workspace.write(DEFAULT_SETTINGS, json.dumps({"env": {"A": "é"}, "hooks": {"PreToolUse": [own]}}))
    path.chmod(0o600)
    ours = json.loads(command("setup"))["hooks"]

    assert "Added the hook" in command("setup", "--write")
    assert "nothing changed" in command("setup", "--write")
    merged = {"env": {"A": "é"}, "hooks": ours | {"PreToolUse": [own, *ours["PreToolUse"]]}}
    assert json.loads(path.read_bytes()) == merged
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


@pytest.mark.parametrize(
    ("earlier", "options", "mended"),
    [
        ("A=1 {program} match --thompson", [], "A=1 {program} match --workspace {root} --thompson"),
        ("'/moved away/lesson-hook' match --workspace=/gone", [], "{program} match --workspace {root}"),
        ('lesson-hook match --workspace "$CLAUDE_PROJECT_DIR"', [], "lesson-hook match --workspace {root}"),
        ("lesson-hook match --workspace /", [], "lesson-hook match --workspace /"),
        ("lesson-hook match --workspace /", ["--workspace", "."], "lesson-hook match --workspace {root}"),
        ("lesson-hook match --plan --workspace /", ["--plan", "p"], "lesson-hook match --plan p --workspace /"),
    ],
)
def test_setup_mends_an_earlier_entry_and_keeps_its_options(workspace, command, program, earlier, options, mended):
    words = {"program": shlex.quote(str(program)), "root": shlex.quote(str(workspace.path))}
    group = {"hooks": [{"type": "command", "command": earlier.format(**words)}]}
    path = workspace.write(DEFAULT_SETTINGS, json.dumps({"hooks": {"PreToolUse": [group]}}))
    command("setup", "--write", *options)
    assert commands_in(path) == [mended.format(**words)] * len(EVENTS)


def test_settings_for_every_project_are_not_pinned_to_one(command, tmp_path):
    command("setup", "--write", "--settings", tmp_path / "claude home/settings.json")
    assert all(line.endswith("lesson-hook match") for line in commands_in(tmp_path / "claude home/settings.json"))


@pytest.mark.parametrize("content", ["{", "[]", '{"hooks": []}', '{"hooks": {"PreToolUse": {}}}'])
def test_setup_leaves_settings_that_it_cannot_understand(workspace, command, caplog, content):
    path = workspace.write("settings.json", content)
    command("setup", "--write", "--settings", path, status=2)
    assert path.read_text() == content
    assert str(path) in caplog.text


def test_setup_keeps_its_state_out_of_git_but_not_the_manifest_or_logs_that_are_in_it(workspace, command):
    def git(*words):
        return subprocess.run(["git", *words], capture_output=True, text=True, check=True).stdout.split()

    workspace.write(".gitignore", "*.pyc")
    workspace.write("state/lesson-outcomes/old.jsonl", "")
    git("init", "-q")
    git("add", "state/lesson-outcomes")
    command("setup", "--write")
    assert ".gitignore" not in command("setup", "--write")
    for name in ("a.pyc", "state/lesson-outcomes/new.jsonl", "state/lesson-policy/manifest.yaml"):
        workspace.write(name, "")
    workspace.send("hello")
    untracked = git("ls-files", "--others", "--exclude-standard")
    assert untracked == [".gitignore", "state/lesson-outcomes/new.jsonl", "state/lesson-policy/manifest.yaml"]


def test_setup_says_what_it_found(workspace, command):
    workspace.add_lesson("fine", keywords=["git"])
    workspace.add_lesson("bare")
    workspace.add_lesson("gated", keywords=["git"], session_categories=["code"])
    workspace.add_lesson("pr-template", keywords=["git"])
    lines = command("setup", "--write").splitlines()
    assert "Active lessons: 3 (0 always on, 0 exempt)." in lines
    silent = [line.rpartition(": ")[2] for line in lines if line.startswith("Can never fire")]
    assert silent == ["bare.", "gated.", "pr-template."]
    assert lines[-1].startswith("No grader")


def test_setup_names_a_hook_that_would_deliver_withheld_lessons_or_that_serves_another_folder(workspace, command):
    lines = {DEFAULT_SETTINGS: "lesson-hook match --workspace /", ".claude/settings.json": "python match-lessons.py"}
    for name, line in lines.items():
        workspace.write(name, json.dumps({"hooks": {"PreToolUse": [{"hooks": [{"command": line}]}]}}))
    *_, elsewhere, rival = command("setup", "--write").splitlines()
    assert "settings.json also runs match-lessons.py. Remove it" in rival
    assert "uses the lessons and logs of /. " in elsewhere
    assert "uses the lessons" not in command(*shlex.split(elsewhere.partition("run: lesson-hook")[2]))


def test_the_gptme_plugin_is_added_beside_the_others(workspace, command, program):
    workspace.write("gptme.toml", '[plugins]\npaths = ["mine"]\nenabled = ["mine"]')
    local = workspace.write("gptme.local.toml", "# Mine.\n[env]\nA = 'b'\n")
    for _ in range(2):
        command("setup", "--gptme", "--write")
    assert local.read_text().startswith("# Mine.\n[env]\nA = 'b'\n")
    plugins = {"paths": ["mine", ".gptme/plugins/lesson_holdout"], "enabled": ["mine", "lesson_holdout"]}
    assert tomllib.loads(local.read_text())["plugins"] == plugins
    source = (workspace.path / ".gptme/plugins/lesson_holdout/hooks/holdout.py").read_text()
    assert f"COMMAND = {[str(program), 'match', '--workspace', str(workspace.path)]}" in source
