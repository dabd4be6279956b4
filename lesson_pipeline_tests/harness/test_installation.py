import io
import json
import shlex
import shutil
import stat
import subprocess
import tomllib

import pytest

from lesson_pipeline.harness.agents.claude_code import EVENTS, LOCAL_SETTINGS, TEAM_SETTINGS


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
    path = workspace.write(LOCAL_SETTINGS, json.dumps({"env": {"A": "é"}, "hooks": {"PreToolUse": [own]}}))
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
    path = workspace.write(LOCAL_SETTINGS, json.dumps({"hooks": {"PreToolUse": [group]}}))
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
    lines = {LOCAL_SETTINGS: "lesson-hook match --workspace /", ".claude/settings.json": "python match-lessons.py"}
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


def files_of(workspace):
    return {path: path.read_bytes() for path in workspace.path.rglob("*") if path.is_file()}


def run_team_hook(folder, event, search_path):
    [group] = json.loads((folder / TEAM_SETTINGS).read_bytes())["hooks"][event]
    return subprocess.run(
        ["/bin/sh", "-c", group["hooks"][0]["command"]],
        input=json.dumps({"hook_event_name": event, "session_id": "session-1", "prompt": "git", "source": "startup"}),
        env={"PATH": str(search_path), "CLAUDE_PROJECT_DIR": str(folder), "LESSON_DROPOUT_EPSILON": "0"},
        capture_output=True,
        text=True,
    )


def test_a_teams_settings_work_in_another_clone_and_never_block_a_prompt(workspace, command, program, tmp_path):
    workspace.add_lesson("git", "Pull first.", keywords=["git"])
    command("setup", "--team", "--write", "--plan", workspace.path / "state/plan.json")
    assert commands_in(workspace.path / TEAM_SETTINGS)[-1] == "lesson-hook match --plan state/plan.json || true"
    clone = shutil.copytree(workspace.path, tmp_path / "clone")
    assert "Pull first." in run_team_hook(clone, "UserPromptSubmit", program.parent).stdout
    assert (clone / "state/lesson-dropout/session-1.jsonl").exists()

    workspace.write("broken/lesson-hook", "#!/bin/sh\nexit 2\n").chmod(0o755)
    for search_path in (tmp_path / "nothing", workspace.path / "broken"):
        results = {event: run_team_hook(clone, event, search_path) for event in EVENTS}
        assert {result.returncode for result in results.values()} == {0}
        assert "pipx install" in json.loads(results["SessionStart"].stdout)["systemMessage"]


def test_a_teams_hook_takes_the_place_of_a_personal_one(workspace, command):
    command("setup", "--write", "--plan", "p")
    command("setup", "--team", "--write")
    before = files_of(workspace)
    assert "nothing changed" in command("setup", "--write")
    assert files_of(workspace) == before
    assert commands_in(workspace.path / LOCAL_SETTINGS) == commands_in(workspace.path / TEAM_SETTINGS)
    assert commands_in(workspace.path / TEAM_SETTINGS)[-1] == "lesson-hook match --plan p || true"


@pytest.mark.parametrize("team", [["--team"], ["--settings", "elsewhere.json"]], ids=["team", "for every project"])
def test_a_session_in_a_subfolder_uses_the_workspace_above_it(workspace, command, monkeypatch, set_epsilon, team):
    set_epsilon(0)
    workspace.add_lesson("git", "Pull first.", keywords=["git"])
    (workspace.path / ".git").mkdir()
    command("setup", *team, "--write")
    (below := workspace.path / "backend/api").mkdir(parents=True)
    monkeypatch.setenv("CLAUDE_PROJECT_DIR", str(below))
    event = {"hook_event_name": "UserPromptSubmit", "session_id": "session-1", "prompt": "git"}
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(json.dumps(event).encode())))
    assert "Pull first." in command("match")
    command("record", "last", "--reward", "1")
    assert (len(workspace.rows("outcomes")), list(below.iterdir())) == (1, [])


@pytest.mark.parametrize("which", [["--team"], ["--settings", TEAM_SETTINGS]])
def test_the_notice_for_subfolders_is_no_rule_and_goes_with_the_teams_hook(workspace, command, caplog, which):
    own = workspace.write(TEAM_SETTINGS, '{\n  "claudeMdExcludes": [\n    "x"\n  ]\n}\n').read_text()
    command("setup", "--team", "--write")
    command("import", ".claude/rules", status=2)
    assert "holds no rules" in caplog.text
    command("setup", "--remove", *which, "--write")
    assert [path.read_text() for path in (workspace.path / ".claude").iterdir()] == [own]


def register(workspace, line):
    return workspace.write(LOCAL_SETTINGS, json.dumps({"hooks": {"PreToolUse": [{"hooks": [{"command": line}]}]}}))


@pytest.mark.parametrize("ending", ["", " || true"])
def test_a_personal_entry_becomes_the_teams_without_this_machines_paths(workspace, command, program, ending):
    root = workspace.path
    words = [program, "match", "--workspace", root, "--plan", root / "p.json", "--thompson", root / "t.json"]
    register(workspace, f"A=1 {shlex.join(map(str, words))}{ending}")
    shared = "A=1 lesson-hook match --plan p.json --thompson t.json"
    assert f"Everyone now runs it with your options: {shared}\n" in command("setup", "--team", "--write")
    assert commands_in(root / TEAM_SETTINGS)[-1] == f"{shared} || true"


@pytest.mark.parametrize("line", ["lesson-hook match --plan /srv/p.json", "LOG=/srv/p.json lesson-hook match"])
def test_a_path_that_other_clones_lack_is_refused_for_a_team(workspace, command, caplog, line):
    register(workspace, line)
    before = files_of(workspace)
    command("setup", "--team", "--write", status=2)
    assert "/srv/p.json" in caplog.text
    assert files_of(workspace) == before


def test_a_rewritten_gptme_plugin_keeps_its_plan(workspace, command):
    command("setup", "--gptme", "--write", "--plan", workspace.path / "p.json")
    command("setup", "--gptme", "--team", "--write")
    source = (workspace.path / ".gptme/plugins/lesson_holdout/hooks/holdout.py").read_text()
    assert "COMMAND = ['lesson-hook', 'match', '--plan', 'p.json']" in source


@pytest.mark.parametrize("agent", ["--codex", "--gptme"])
def test_a_team_can_commit_the_files_of_the_other_agents_too(workspace, command, program, agent):
    subprocess.run(["git", "init", "-q"], check=True)
    command("setup", agent, "--write")
    command("setup", agent, "--team", "--write")
    command("setup", agent, "--write")
    listed = subprocess.run(["git", "ls-files", "-o", "--exclude-standard"], capture_output=True, text=True).stdout
    shared = "".join((workspace.path / name).read_text() for name in listed.split())
    assert ("lesson-hook match --agent codex ||" if agent == "--codex" else "['lesson-hook', 'match'") in shared
    assert str(workspace.path) not in shared
    assert str(program) not in shared


def test_a_teams_settings_that_git_ignores_get_a_warning(workspace, command):
    subprocess.run(["git", "init", "-q"], check=True)
    workspace.write(".gitignore", ".claude/\n")
    assert "git ignores .claude/settings.json, .claude/rules/" in command("setup", "--team", "--write")


@pytest.mark.parametrize("cache", [".cache/uv", "tagged"])
def test_a_program_in_a_cache_is_never_registered(workspace, command, program, tmp_path, monkeypatch, caplog, cache):
    workspace.write(tmp_path / "tagged/CACHEDIR.TAG", "")
    cached = workspace.write(tmp_path / cache / "archive-v0/abc/bin/lesson-hook", "")
    cached.chmod(0o755)
    group = {"hooks": [{"type": "command", "command": f"{cached} match"}]}
    path = workspace.write(LOCAL_SETTINGS, json.dumps({"hooks": {"PreToolUse": [group]}}))
    monkeypatch.setattr("sys.argv", [str(cached)])
    monkeypatch.setenv("PATH", str(cached.parent))
    command("setup", "--write", status=2)
    assert "is in a cache" in caplog.text

    monkeypatch.setenv("PATH", f"{cached.parent}:{program.parent}")
    command("setup", "--write")
    assert {shlex.split(line)[0] for line in commands_in(path)} == {str(program)}


OWN_SETTINGS = {
    "env": {"A": "é"},
    "hooks": {"note": 1, "PreToolUse": [{"hooks": [{"type": "command", "command": "guard"}]}]},
}
OWN_FILES = {
    ".gitignore": f"{LOCAL_SETTINGS}\r\ngptme.local.toml\r\n",
    LOCAL_SETTINGS: json.dumps(OWN_SETTINGS, indent=4, ensure_ascii=False),
    TEAM_SETTINGS: "\ufeff" + json.dumps({"model": "m"}, indent="\t").replace("\n", "\r\n") + "\r\n",
    "gptme.toml": "[agent]\nname = 'a'\n",
    "gptme.local.toml": '[plugins]\r\npaths = [\r\n  "a", # why a\r\n  # "b",\r\n]\r\n',
}


@pytest.mark.parametrize("files", [{}, OWN_FILES], ids=["no files", "own files"])
@pytest.mark.parametrize("team", [[], ["--team"]], ids=["alone", "team"])
def test_remove_leaves_every_file_as_it_was_before_setup(workspace, command, files, team):
    shutil.rmtree(workspace.path / "state")
    for name, text in files.items():
        workspace.write(name, text)
    before = files_of(workspace)
    for agent in ([], ["--codex"], ["--gptme"]):
        command("setup", *agent, *team, "--write")
    set_up = files_of(workspace)
    assert "Would remove .codex/hooks.json" in command("setup", "--remove")
    assert files_of(workspace) == set_up
    command("setup", "--remove", "--write")
    assert files_of(workspace) == before
    assert "nothing to remove" in command("setup", "--remove", "--write")


def test_remove_takes_out_only_the_agent_named_and_keeps_the_logs_out_of_git(workspace, command):
    workspace.add_lesson("manners", always=True)
    command("setup", "--write")
    command("setup", "--codex", "--write")
    workspace.send("hello")
    said = command("setup", "--remove", "--codex", "--write")
    assert "lesson-hook restore" in said
    assert "stays set up for Claude Code." in said
    assert [(workspace.path / name).exists() for name in (LOCAL_SETTINGS, ".codex")] == [True, False]
    command("setup", "--remove", "--write")
    assert len(workspace.rows("dropout")) == 1
    assert "/state/lesson-dropout\n" in (workspace.path / ".gitignore").read_text()


def test_gptmes_settings_keep_their_comments_or_are_refused(workspace, command, caplog):
    local = workspace.write("gptme.local.toml", OWN_FILES["gptme.local.toml"])
    command("setup", "--gptme", "--write")
    added = b'  ".gptme/plugins/lesson_holdout"\r\n'
    assert added in local.read_bytes()
    assert local.read_bytes().replace(added, b"") == OWN_FILES["gptme.local.toml"].encode()
    local.write_text('plugins = "x"')
    command("setup", "--gptme", "--write", status=2)
    assert "`plugins` must be a table" in caplog.text
