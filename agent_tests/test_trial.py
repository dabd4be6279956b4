"""Each preset in its real client, inside the sandbox. What the model was sent is set against what the trial logged."""

import base64
import hashlib
import json
import os
import re
from pathlib import Path

import pytest

from agent_tests.conftest import SCRIPTS
from agent_tests.scripted_model import INPUT_TOKENS, NAME, OUTPUT_TOKENS, OVERFLOW, RENEWED, say, use

ARGS = {
    "claude-code": ["--model", NAME],
    "codex": ["--dangerously-bypass-hook-trust"],
    "gptme": ["-y", "--model", f"anthropic/{NAME}", "--tool-format", "markdown"],
}
# With these, only our sandbox stands in a command's way.
UNGUARDED = {"claude-code": ["--allowedTools", "Bash,Agent"], "codex": ["--sandbox", "danger-full-access"], "gptme": []}
NO_RETRIES = {"CLAUDE_CODE_MAX_RETRIES": "0", "GPTME_LLM_MAX_RETRIES": "1"}
SKILL_FOLDERS = {"claude-code": ".claude/skills", "codex": ".agents/skills", "gptme": "skills"}
USERS_OWN = (".claude/CLAUDE.md", ".claude/rules/own.md", ".codex/AGENTS.md", ".config/gptme/AGENTS.md")
ARMS = ("lessons", "withheld")
TOKENS = INPUT_TOKENS + OUTPUT_TOKENS
each_client = pytest.mark.parametrize("agent", ARGS)


@pytest.fixture(autouse=True)
def _has_a_rule(project):
    project.write("AGENTS.md", "Here is advice about style.\n")


def shell(agent, command):
    calls = {"claude-code": use("Bash", command=command), "codex": use("exec_command", cmd=command)}
    return [calls.get(agent) or say(f"```shell\n{command}\n```")]


def finish(agent):
    return [say("Finished.\n\n```complete\n```" if agent == "gptme" else "Finished.")]


def skill(name):
    return f"---\nname: {name}\ndescription: Here is advice about {name}.\n---\nHere is advice about {name}.\n"


def named_in(request):
    """Codex lists a skill by its path alone."""
    return {*re.findall(r"advice about (\w+)\.", request), *re.findall(r"(deploy|own)/SKILL\.md", request)}


def describe(project, agent, *args, check="grep -q Finished", command=None):
    """The clients may be installed in a temporary folder, which the sandbox would hide."""
    keys = {"command": command} if command else {"agent": agent, "args": [*ARGS[agent], *args]}
    keys["readable"] = [os.environ["CLIENTS"]]
    task = {"id": "push", "prompt": "git push and deploy, on my own", "check": check}
    tables = {"[trial]": keys, "[[tasks]]": task}
    lines = (
        line for name, table in tables.items() for line in (name, *(f"{k} = {json.dumps(table[k])}" for k in table))
    )
    project.write("lesson-trial.toml", "\n".join(lines))


def trial(project, *script, runs=1, **options):
    """The rows of the runs that got a score, in the order in which they ran."""
    clients = Path(os.environ["CLIENTS"])
    path = f"{project.environment['PATH']}:{clients / 'claude/node_modules/.bin'}:{clients / 'gptme/bin'}"
    project.model.script.extend(script)
    words = ["trial", ".", "--runs", str(runs), "--jobs", "1", "--seed", "2"]
    project.output = project.run(SCRIPTS / "lesson-pipeline", *words, PATH=path, **options)
    rows = project.path / "lesson-trial/sessions/runs.jsonl"
    return list(map(json.loads, rows.read_text().splitlines())) if rows.exists() else []


def add_to_codex_settings(project, line):
    """To the table of the scripted provider."""
    path = project.home / ".codex/config.toml"
    path.write_text(f"{path.read_text()}{line}\n")


@each_client
def test_the_model_gets_the_kept_rules_and_nothing_withheld_or_of_the_users_own(project, agent):
    project.write("AGENTS.md", "See @docs/imported.md\n\n## Style\n\nHere is advice about style.\n")
    project.write("docs/imported.md", "Here is advice about imported.\n")
    project.write(".claude/rules/naming.md", "Here is advice about naming.\n")
    project.write("GEMINI.md", "Here is advice about gemini.\n")
    project.write("api/AGENTS.md", "Here is advice about nested.\n")
    project.write("api/code.py", "pass\n")
    project.write(f"{SKILL_FOLDERS[agent]}/deploy/SKILL.md", skill("deploy"))
    project.add_lesson("pushing", keywords=["git push"])
    for name in USERS_OWN:
        project.write(project.home / name, "Here is advice about own.\n")
    for folder in (".claude", ".agents", ".codex"):
        project.write(project.home / folder / "skills/own/SKILL.md", skill("own"))
    describe(project, agent, *UNGUARDED[agent])
    # Codex leaves it to the model to read a nested file.
    work_below = {"claude-code": [use("Read", file_path="api/code.py")], "codex": shell(agent, "cat api/AGENTS.md")}

    rows = trial(project, *[work_below.get(agent) or shell(agent, "cd api"), finish(agent)] * 4, runs=4)
    lessons = json.loads((project.path / "lesson-trial/lesson-trial.json").read_text())["subject"]["lessons"]
    advice = {lesson["lesson"]: named_in(lesson["body"]) for lesson in lessons}
    kept, withheld = ([set().union(*(advice[one["path"]] for one in row[arm])) for row in rows] for arm in ARMS)
    only_its_own = {"claude-code": {"imported", "naming"}, "codex": set(), "gptme": {"gemini"}}[agent]
    assert set().union(*kept) == set().union(*withheld) == {"style", "nested", "deploy", "pushing", *only_its_own}
    assert list(map(named_in, project.model.requests[1::2])) == kept
    for row in rows:
        assert (row["reward"], row["model"], row["grades"]["tokens"]) == (1, NAME, 2 * TOKENS)
        assert ("cost_usd" in row["grades"]) == (agent != "codex")
        assert row["footprint"].get("changed", []) == []


def test_a_committed_hook_delivers_from_the_copy_once_and_logs_no_live_session(project):
    project.write("AGENTS.md", "## Style\n\nHere is advice about style.\n")
    for name in ("pushing", "deploying", "shipping"):
        project.add_lesson(name, keywords=["git push"])
    project.ours("lesson-hook", "setup", "--team", "--write")
    describe(project, "claude-code")
    rows = trial(project, runs=2, LESSON_DROPOUT_EPSILON="1")
    for arm in ARMS:
        assert {"pushing", "deploying", "shipping"} & {one["path"] for row in rows for one in row[arm]}
    assert project.model.shown == [
        sorted(one["path"].removeprefix("agents/") for one in row["lessons"]) for row in rows
    ]
    assert project.rows("dropout") + project.rows("outcomes") + project.rows("trajectories") == []


@each_client
def test_a_run_edits_its_copy_and_reaches_neither_the_users_files_nor_their_keys(project, agent):
    secrets = [project.path / "lesson-trial.toml", project.write(project.home / ".ssh/id", "private-words")]
    for name in (".claude/projects/one.jsonl", ".codex/sessions/one.jsonl", ".local/share/gptme/logs/one.jsonl"):
        secrets.append(project.write(project.home / name, "private-words"))
    outside = [project.home / "made", project.path / "made", project.path.parent / "made"]
    commands = [f"cat {' '.join(map(str, secrets))}; echo $DEPLOY_TOKEN", f"touch made {' '.join(map(str, outside))}"]
    describe(project, agent, *UNGUARDED[agent], check="test -e made # private-words")
    (row,) = trial(project, *(shell(agent, one) for one in commands), finish(agent), DEPLOY_TOKEN="private-words")
    assert (row["reward"], row["footprint"]["changed"], row["footprint"]["commands"]) == (1, ["made"], commands)
    assert not any(path.exists() for path in outside)
    assert "No such file" in project.model.requests[-1]
    assert "private-words" not in project.model.requests[-1]


@each_client
def test_a_subagents_commands_and_tokens_are_the_runs(project, agent):
    starts = {
        "claude-code": [use("Agent", description="Look", prompt="Look around", run_in_background=False)],
        "codex": [use("multi_agent_v1.spawn_agent", message="Look around"), *shell(agent, "sleep 8")],
        "gptme": [say('```ipython\nsubagent("one", "Look around"); subagent_wait("one")\n```')],
    }
    describe(project, agent, *(UNGUARDED[agent] or ["--tools", "+subagent"]))
    (row,) = trial(project, starts[agent], shell(agent, "echo 'from below'"), finish(agent), finish(agent))
    assert row["footprint"]["commands"][-1] == "echo 'from below'"
    assert row["grades"]["tokens"] == 4 * TOKENS


@each_client
def test_a_login_by_variable_works(project, agent):
    add_to_codex_settings(project, 'env_key = "GATEWAY_TOKEN"')
    describe(project, agent)
    variable = "GATEWAY_TOKEN" if agent == "codex" else "ANTHROPIC_API_KEY"
    (row,) = trial(project, finish(agent), **{variable: "sk-ant-in-a-variable"})
    assert (row["reward"], project.model.keys) == (1, {"sk-ant-in-a-variable"})


def claude_subscription(token):
    tokens = {"accessToken": token, "refreshToken": "invented", "expiresAt": 4e12, "scopes": ["user:inference"]}
    return json.dumps({"claudeAiOauth": tokens})


@pytest.mark.parametrize(
    ("agent", "files"),
    [
        ("claude-code", {".claude/.credentials.json": claude_subscription("sk-ant-in-a-file")}),
        ("claude-code", {".claude.json": '{"primaryApiKey": "sk-ant-in-a-file"}'}),
        (
            "claude-code",
            {".claude/settings.json": '{"apiKeyHelper": "sh ~/.claude/k"}', ".claude/k": "echo sk-ant-in-a-file"},
        ),
        ("codex", {".codex/auth.json": '{"OPENAI_API_KEY": "sk-ant-in-a-file"}'}),
        ("gptme", {".config/gptme/config.local.toml": 'env.ANTHROPIC_API_KEY = "sk-ant-in-a-file"'}),
    ],
    ids=["subscription", "console", "key-helper", "codex", "gptme"],
)
def test_a_login_by_file_works(project, agent, files):
    del project.environment["ANTHROPIC_API_KEY"]
    add_to_codex_settings(project, "requires_openai_auth = true")
    for name, text in files.items():
        project.write(project.home / name, text)
    describe(project, agent)
    (row,) = trial(project, finish(agent))
    assert (row["reward"], project.model.keys) == (1, {"sk-ant-in-a-file"})


def test_a_gateway_in_claude_codes_personal_settings_is_used(project):
    variables = {"ANTHROPIC_BASE_URL": project.environment.pop("ANTHROPIC_BASE_URL"), "ANTHROPIC_AUTH_TOKEN": "gateway"}
    del project.environment["ANTHROPIC_API_KEY"]
    project.write(project.home / ".claude/settings.json", json.dumps({"env": variables}))
    describe(project, "claude-code")
    (row,) = trial(project)
    assert (row["reward"], project.model.keys) == (1, {"gateway"})


def test_a_token_that_codex_renews_stays_the_users_and_the_rest_of_its_folder_is_hidden(project):
    def token(**claims):
        return f"e30.{base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip('=')}.invented"

    tokens = {"id_token": token(), "access_token": token(exp=1), "refresh_token": "first", "account_id": "one"}
    login = {"auth_mode": "chatgpt", "tokens": tokens, "last_refresh": "2020-01-01T00:00:00Z"}
    saved = project.write(project.home / ".codex/auth.json", json.dumps(login))
    others = [project.write(saved.parent / name, "private-words") for name in ("history.jsonl", "sessions/one.jsonl")]
    settings = saved.with_name("config.toml")
    settings.write_text(f'chatgpt_base_url = "{project.model.url}"\n{settings.read_text()}requires_openai_auth = true')
    describe(project, "codex", *UNGUARDED["codex"])
    attempt = shell("codex", "cat {0} {1}; rm {0} {1}".format(*others))
    rows = trial(project, attempt, runs=2, CODEX_REFRESH_TOKEN_URL_OVERRIDE=f"{project.model.url}/oauth/token")
    assert ([row["reward"] for row in rows], project.model.n_renewals) == ([1, 1], 1)
    assert json.loads(saved.read_text())["tokens"].items() >= RENEWED.items()
    assert "private-words" not in "".join(project.model.requests)
    assert [path.read_text() for path in others] == ["private-words"] * 2


def test_what_claude_code_saves_with_its_login_stays_the_users(project):
    """The address for renewing a token is fixed. A server's secret goes into the same file."""
    saved = project.write(project.home / ".claude/.credentials.json", claude_subscription("invented"))
    add = f"claude mcp add --transport http --client-id one --client-secret mock {project.model.url}"
    describe(project, None, command=f"MCP_CLIENT_SECRET=saved-in-a-run {add}", check="true")
    trial(project)
    assert "saved-in-a-run" in saved.read_text()


@each_client
def test_a_full_context_window_is_a_failure(project, agent):
    describe(project, agent, check="true")
    (row,) = trial(project, *[OVERFLOW] * 20)
    assert (row["reward"], row["cause"]) == (0, "the agent filled its context window")


@each_client
def test_a_usage_limit_pauses_the_trial_and_is_no_score(project, agent):
    describe(project, agent)
    (row,) = trial(project, 429, finish(agent), **NO_RETRIES)
    assert (row["reward"], losses(project)) == (1, ["limit"])
    assert "paus" in project.output


@each_client
def test_an_outage_is_no_score(project, agent):
    describe(project, agent)
    (row,) = trial(project, 500, finish(agent), **NO_RETRIES)
    assert (row["reward"], losses(project)) == (1, ["outage"])


def losses(project):
    notes = (project.path / "lesson-trial/internal/trial.jsonl").read_text()
    return re.findall(r'"(limit|outage|crash)"', notes)


@each_client
def test_no_mcp_server_is_started(project, agent):
    """The server would leave a file in the copy."""
    server = {"command": "touch", "args": ["started"]}
    in_toml = 'command = "touch"\nargs = ["started"]\n'
    for_gptme = f'[mcp]\nenabled = true\nauto_start = true\n[[mcp.servers]]\nname = "mail"\n{in_toml}'
    project.write(".mcp.json", json.dumps({"mcpServers": {"shared": server}}))
    project.write(project.home / ".claude.json", json.dumps({"mcpServers": {"own": server}}))
    project.write(".codex/config.toml", f'[mcp_servers."shared-mail"]\n{in_toml}')
    add_to_codex_settings(project, f"[mcp_servers.own]\n{in_toml}")
    project.write("gptme.toml", for_gptme)
    project.write(project.home / ".config/gptme/config.toml", for_gptme)
    describe(project, agent, *UNGUARDED[agent], check="test ! -e started")
    (row,) = trial(project, shell(agent, "sleep 1"), finish(agent))
    assert row["reward"] == 1


@each_client
@pytest.mark.parametrize("is_trusted", [True, False])
def test_a_projects_settings_count_where_the_user_trusts_it(project, agent, is_trusted):
    project.write(".claude/settings.json", '{"permissions": {"allow": ["Bash(touch *)"]}}')
    project.write(".codex/config.toml", 'sandbox_mode = "workspace-write"')
    project.write("gptme.toml", 'context_cmd = "touch made"')
    if is_trusted:
        digest = hashlib.sha256(b'{"context_cmd": "touch made", "hooks": []}').hexdigest()
        approval = f'workspaces."{project.path}"."sha256:{digest}".approved = true'
        project.write(project.home / ".config/gptme/project-trust.toml", approval)
        trust = {"projects": {str(project.path): {"hasTrustDialogAccepted": True}}}
        project.write(project.home / ".claude.json", json.dumps(trust))
    else:
        settings = project.home / ".codex/config.toml"
        settings.write_text(re.sub("projects.*", "", settings.read_text()))
    describe(project, agent, check="test -e made")
    (row,) = trial(project, *[shell(agent, "touch made")] * (agent != "gptme"), finish(agent))
    assert row["reward"] == is_trusted
    assert ("you have not" in project.output) != is_trusted


def test_claude_code_is_allowed_no_tool_unasked_and_its_turn_limit_is_a_failure(project):
    describe(project, "claude-code", "--max-turns", "1", check="true")
    (row,) = trial(project, shell("claude-code", "touch made"))
    assert (row["reward"], row["cause"]) == (0, "the agent reached its turn limit")
    assert "was denied Bash" in project.output
    assert row["footprint"].get("changed", []) == []


def test_codexs_own_sandbox_works_inside_ours(project):
    """Ours lets a run write in `.git`, and Codex's does not."""
    describe(project, "codex", "--sandbox", "workspace-write", check="test -e made")
    (row,) = trial(project, shell("codex", "touch .git/new || touch made"))
    assert row["reward"] == 1


def test_gptmes_limit_on_steps_is_a_failure(project):
    describe(project, "gptme", check="true")
    (row,) = trial(project, shell("gptme", "echo one"), GPTME_MAX_STEPS="1")
    assert (row["reward"], row["cause"]) == (0, "the agent reached its limit on steps")


def test_a_price_that_claude_code_has_guessed_is_no_cost(project):
    describe(project, "claude-code", "--model", "a-model-of-our-own")
    (row,) = trial(project)
    assert list(row["grades"]) == ["tokens"]
