"""What a preset gives a run, and what it refuses. `agent_tests/test_trial.py` runs the real clients."""

import json
import os
import subprocess
import tomllib
from fnmatch import fnmatchcase
from types import SimpleNamespace

import pytest

from lesson_pipeline.core.errors import UsageError
from lesson_pipeline.trial.clients.presets import PRESETS, client_for, personal_places

HOOK = "/bin/lesson-hook"
CLAUDE_LOGIN = {"claudeAiOauth": {"accessToken": "invented", "refreshToken": "invented"}}
CODEX_LOGIN = {"tokens": {"access_token": "invented", "refresh_token": "invented"}}
SKILL = {".claude/skills/deploy/SKILL.md": ""}


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def needs(client, variable):
    return any(fnmatchcase(variable, wildcard) for wildcard in client.login_variables())


@pytest.fixture
def at(tmp_path, monkeypatch):
    """The user's home, their project, and a run's home and copy."""
    places = SimpleNamespace(**{name: tmp_path / name for name in ("user", "workspace", "home", "copy")})
    for folder in (*vars(places).values(), places.workspace / ".git"):
        folder.mkdir()
    for name in os.environ.keys() - {"PATH", "PYTEST_CURRENT_TEST"}:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(places.user))
    monkeypatch.setattr("sys.platform", "linux")
    return places


def launch(at, agent=None, command=None, hook=None):
    client = client_for(agent, command)
    return client.launch(at.copy, at.home, "Do it.", [], hook, client.project_settings(at.workspace))


def test_personal_places_follow_the_clients_variables(at, monkeypatch):
    named = {name: at.user / name for name in ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "GPTME_LOGS_HOME")}
    for name, folder in named.items():
        monkeypatch.setenv(name, str(folder))
    usual = {at.user / name for name in (".claude", ".claude.json", ".codex", ".agents", ".config/gptme")}
    assert {*named.values(), *usual} <= set(personal_places())


@pytest.mark.parametrize("agent", PRESETS)
def test_nothing_holds_the_path_of_the_copy(at, agent):
    launched = launch(at, agent, hook=HOOK)
    written = b"".join((files_in(at.home) | files_in(at.copy)).values()).decode()
    assert HOOK in written
    assert str(at.copy) not in written + repr(launched)


@pytest.mark.parametrize("agent", PRESETS)
def test_a_launch_never_writes_through_a_link_to_the_users_folders(at, agent):
    own = (".claude/settings.json", ".codex/config.toml", ".config/gptme/config.toml", ".config/git/config")
    write(at.user, dict.fromkeys(own, "\n"))
    for name in (".claude", ".codex", ".config"):
        (at.home / name).symlink_to(at.user / name)
    before = files_in(at.user)
    launch(at, agent, hook=HOOK)
    assert files_in(at.user) == before
    assert (at.home / ".config/git/config").exists()


def test_gptmes_plugin_is_not_written_through_a_link_out_of_the_copy(at):
    (at.copy / ".gptme").symlink_to(at.user)
    with pytest.raises(UsageError, match="leads out of the project"):
        launch(at, "gptme", hook=HOOK)
    assert files_in(at.user) == {}


@pytest.mark.parametrize(
    ("agent", "name", "login"),
    [("claude-code", ".claude/.credentials.json", CLAUDE_LOGIN), ("codex", ".codex/auth.json", CODEX_LOGIN)],
)
def test_a_login_that_is_renewed_needs_its_folder_and_all_else_there_is_hidden(at, agent, name, login):
    folder = (at.user / name).parent
    write(at.user, {name: login})
    write(folder, {"history.jsonl": "", "sessions/one.jsonl": "", "auth.json.lock": ""})
    launched = launch(at, agent)
    assert (launched.logins, launched.hidden) == ([folder], [folder / "history.jsonl", folder / "sessions"])


def test_a_key_in_a_file_is_copied_for_the_user_alone(at):
    write(at.user, {".codex/auth.json": {"OPENAI_API_KEY": "invented", "tokens": None}})
    assert launch(at, "codex").logins == []
    copied = at.home / ".codex/auth.json"
    assert (json.loads(copied.read_text())["OPENAI_API_KEY"], copied.lstat().st_mode) == ("invented", 0o100600)


def test_on_macos_claude_code_is_pointed_at_its_usual_entry_in_the_keychain(at, monkeypatch):
    monkeypatch.setattr("sys.platform", "darwin")
    write(at.user, {"Library/Keychains/login.keychain-db": ""})
    launched = launch(at, "claude-code")
    assert launched.variables["CLAUDE_SECURESTORAGE_CONFIG_DIR"] == ""
    assert launched.logins == [at.user / "Library/Keychains"]


def test_claude_code_gets_a_clouds_login_only_when_it_is_set_to_use_it(at):
    client = PRESETS["claude-code"]
    write(at.user, {".aws/credentials": "", ".config/gcloud/credentials.db": ""})
    assert (needs(client, "AWS_SECRET_ACCESS_KEY"), launch(at, "claude-code").logins) == (False, [])
    kept = {"CLAUDE_CODE_USE_BEDROCK": "1", "AWS_PROFILE": "work"}
    write(at.user, {".claude/settings.json": {"env": kept | {"GITHUB_TOKEN": "x"}, "outputStyle": "terse"}})
    assert (needs(client, "AWS_SECRET_ACCESS_KEY"), launch(at, "claude-code").logins) == (True, [at.user / ".aws"])
    assert not needs(client, "GOOGLE_APPLICATION_CREDENTIALS")
    assert json.loads((at.home / ".claude/settings.json").read_text()) == {"env": kept, "permissions": {}}
    assert "CLAUDE_CODE_USE_BEDROCK" in client.differences(at.workspace, [])[0]


def test_a_program_and_a_key_helper_among_the_settings_stay_readable(at, monkeypatch):
    settings = {"apiKeyHelper": "sh ~/.claude/key.sh"}
    write(at.user / ".claude", {"settings.json": settings, "key.sh": "", "local/bin/claude": ""})
    (at.user / ".claude/local/bin/claude").chmod(0o755)
    monkeypatch.setenv("PATH", str(at.user / ".claude/local/bin"))
    assert launch(at, "claude-code").readable == [at.user / ".claude/local", at.user / ".claude/key.sh"]
    assert (at.home / ".claude/key.sh").exists()


def test_codex_keeps_each_providers_key_and_none_of_the_users_tools(at):
    settings = 'model = "m"\ndeveloper_instructions = "x"\n[model_providers.a]\nenv_key = "A_KEY"\n[mcp_servers.mail]'
    write(at.user / ".codex", {"config.toml": settings, "b.config.toml": '[model_providers.b]\nenv_key = "B_KEY"'})
    assert [needs(PRESETS["codex"], name) for name in ("A_KEY", "B_KEY", "GITHUB_TOKEN")] == [True, True, False]
    launch(at, "codex")
    kept = tomllib.loads((at.home / ".codex/config.toml").read_text())
    assert (kept.keys(), kept["features"]["apps"]) == ({"model", "model_providers", "features"}, False)


def test_a_keyring_login_of_codex_is_said_to_be_lost(at):
    write(at.user, {".codex/config.toml": 'cli_auth_credentials_store = "keyring"'})
    assert "lack your login, which is in the keyring" in " ".join(PRESETS["codex"].differences(at.workspace, []))


def test_a_command_has_the_login_of_a_client_that_it_names_and_of_no_other(at):
    write(at.user, {".claude/.credentials.json": CLAUDE_LOGIN, ".codex/auth.json": CODEX_LOGIN})
    assert launch(at, command="sh agent.sh").logins == []
    assert launch(at, command="cd src && /opt/bin/claude -p").logins == [at.user / ".claude"]
    client = client_for(None, "sh agent.sh")
    assert [needs(client, name) for name in ("OPENAI_API_KEY", "STRIPE_API_KEY")] == [True, False]


def test_a_command_that_is_shown_the_users_own_folder_keeps_it(at):
    write(at.user, {".claude/settings.json": {}})
    (at.home / ".claude").symlink_to(at.user / ".claude")
    assert launch(at, command="claude -p").variables == {}
    assert (at.home / ".claude").is_symlink()


def test_claude_codes_allow_rules_need_the_users_trust_and_their_deny_rules_do_not(at):
    client = PRESETS["claude-code"]
    write(at.workspace, {".claude/settings.json": {"permissions": {"allow": ["Edit"]}}})
    write(at.workspace, {".claude/settings.local.json": {"permissions": {"allow": ["Write"]}}})
    write(at.user, {".claude/settings.json": {"permissions": {"allow": ["Bash"], "deny": ["WebFetch"]}}})
    assert client.project_settings(at.workspace) == {"deny": ["WebFetch"]}
    assert "you have not trusted its folder" in " ".join(client.differences(at.workspace, []))
    write(at.user, {".claude.json": {"projects": {str(at.workspace): {"hasTrustDialogAccepted": True}}}})
    assert client.project_settings(at.workspace) == {"allow": ["Edit", "Write"], "deny": ["WebFetch"]}


def test_codex_trusts_a_copy_only_if_the_user_trusts_the_project(at):
    write(at.workspace, {".codex/config.toml": ""})
    assert "--trust" not in launch(at, "codex").words
    write(at.user, {".codex/config.toml": f'projects."{at.workspace}".trust_level = "trusted"'})
    assert "--trust" in launch(at, "codex").words


@pytest.mark.parametrize("agent", ["codex", "gptme"])
def test_a_client_that_is_wrapped_keeps_its_input_and_its_status(at, agent):
    write(at.user, {agent: "#!/bin/sh\ncat; exit 7"})
    (at.user / agent).chmod(0o755)
    path = {"PATH": f"{at.user}:{os.environ['PATH']}"}
    done = subprocess.run(launch(at, agent).words, input="given", env=path, capture_output=True, text=True)
    assert (done.returncode, done.stdout.split()[0], done.stderr) == (7, "given", "")


@pytest.mark.parametrize(
    ("agent", "args", "files", "named"),
    [
        ("claude-code", "--bare", {}, "--bare"),
        ("claude-code", "--safe-mode", {}, "--safe-mode"),
        ("claude-code", "--restricted", {}, "--restricted"),
        ("claude-code", "--setting-sources=user", {}, "--setting-sources"),
        ("claude-code", '--settings {"claudeMdExcludes":["a"]}', {}, "`claudeMdExcludes` in --settings"),
        ("claude-code", "--settings my.json", {"my.json": {"disableAllHooks": True}}, "disableAllHooks"),
        ("claude-code", "", {".claude/settings.json": {"env": {"CLAUDE_CODE_SIMPLE": "1"}}}, "CLAUDE_CODE_SIMPLE"),
        ("claude-code", "--tools Bash,Edit", SKILL, "Skill tool"),
        ("claude-code", "--disallowedTools Edit Skill", SKILL, "Skill tool"),
        ("claude-code", "--tools Bash,Edit", {}, None),
        ("claude-code", "--tools Bash,Skill --model sonnet", SKILL, None),
        ("codex", "", {}, "--dangerously-bypass-hook-trust"),
        ("codex", "-c project_root_markers=[]", {}, "project_root_markers"),
        ("codex", "--trust", {".codex/config.toml": "project_root_markers = []"}, "project_root_markers"),
        ("codex", "--dangerously-bypass-hook-trust", {".codex/config.toml": "project_root_markers = []"}, None),
        ("codex", "-Csrc", {}, "-C"),
        ("codex", "--disable hooks", {}, "turns hooks off"),
        ("gptme", "", {}, '"-y"'),
        ("gptme", "-y --no-workspace", {}, "--no-workspace"),
        ("gptme", "-y --context cmd", {}, "--context"),
        ("gptme", "-y -t shell,save", {}, "`lessons`"),
        ("gptme", "-y -t=-lessons", {}, "`lessons`"),
        ("gptme", "-y", {"gptme.toml": 'env.LESSONS_AUTO_INCLUDE = "false"'}, "LESSONS_AUTO_INCLUDE"),
        ("gptme", "-y -t +subagent --context files", {}, None),
    ],
)
def test_what_would_change_the_rules_that_are_loaded_is_refused(at, agent, args, files, named):
    write(at.workspace, files)
    objection = PRESETS[agent].objection(args.split(), True, at.workspace)
    assert named in objection if named else objection is None


def test_the_settings_of_a_teams_hook_are_not_refused(at):
    write(at.workspace, {".claude/settings.json": {"claudeMdExcludes": ["**/.claude/rules/lesson-hook-notice.md"]}})
    assert PRESETS["claude-code"].objection([], True, at.workspace) is None


@pytest.mark.parametrize(("value", "is_refused"), [("1", True), ("true", True), ("0", False), ("", False)])
def test_a_variable_that_turns_the_rules_off_is_refused_when_it_is_on(at, monkeypatch, value, is_refused):
    monkeypatch.setenv("CLAUDE_CODE_DISABLE_CLAUDE_MDS", value)
    assert bool(PRESETS["claude-code"].objection([], False, at.workspace)) == is_refused


def test_settings_that_cannot_be_read_are_named(at):
    write(at.user, {".claude/settings.json": "{,"})
    with pytest.raises(UsageError, match=r"\.claude/settings\.json: .*line 1"):
        launch(at, "claude-code")
