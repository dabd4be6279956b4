"""Each preset in its real client. What the model was sent is set against the coins that the trial logged."""

import json
import os
import re
from pathlib import Path

import pytest

from agent_tests.conftest import SCRIPTS
from agent_tests.scripted_model import INPUT_TOKENS, NAME, OUTPUT_TOKENS, say, use

ARGS = {
    "claude-code": ["--model", NAME],
    "codex": ["--dangerously-bypass-hook-trust"],
    "gptme": ["-y", "--model", f"anthropic/{NAME}", "--tool-format", "markdown"],
}
SKILL_FOLDERS = {"claude-code": ".claude/skills", "codex": ".agents/skills", "gptme": "skills"}
USERS_OWN = (".claude/CLAUDE.md", ".claude/rules/own.md", ".codex/AGENTS.md", ".config/gptme/AGENTS.md")
ARMS = ("lessons", "withheld")
LESSONS = {"agents/style": "style", "rules/naming": "naming", "skills/deploy": "deploy", "pushing": "pushing"}
# The analysis is tested elsewhere, and would take most of the time.
RUNS_ALONE = """
import sys
from pathlib import Path
from lesson_pipeline.trial.command import Limits, conduct_trial
conduct_trial(Path(), None, None, Limits(int(sys.argv[1])), 2, print)
"""


def skill(name):
    return f"---\nname: {name}\ndescription: Here is advice about {name}.\n---\nHere is advice about {name}.\n"


def named_in(request):
    """Codex lists a skill by its path alone."""
    return {*re.findall(r"advice about (\w+)\.", request), *re.findall(r"(deploy|own)/SKILL\.md", request)}


def describe(project, agent, *args, check="grep -q Finished"):
    trial = f'[trial]\nagent = "{agent}"\nargs = {json.dumps([*ARGS[agent], *args])}\n'
    task = f'[[tasks]]\nid = "push"\nprompt = "git push and deploy, on my own"\ncheck = "{check}"\n'
    project.write("lesson-trial.toml", trial + task)


def trial(project, runs, **options):
    clients = Path(os.environ["CLIENTS"])
    path = f"{project.environment['PATH']}:{clients / 'claude/node_modules/.bin'}:{clients / 'gptme/bin'}"
    project.output = project.run(SCRIPTS / "python", "-c", RUNS_ALONE, str(runs), PATH=path, **options)
    rows = project.path / "lesson-trial/sessions/runs.jsonl"
    return list(map(json.loads, rows.read_text().splitlines())) if rows.exists() else []


@pytest.mark.parametrize("agent", ARGS)
def test_the_model_gets_the_kept_lessons_and_nothing_withheld_or_of_the_users_own(project, agent):
    project.write("AGENTS.md", "# Rules\n\nSee @.claude/rules/naming.md\n\n## Style\n\nHere is advice about style.\n")
    project.write(".claude/rules/naming.md", "Here is advice about naming.\n")
    project.write("gptme.toml", '[prompt]\nfiles = [".claude/rules/*.md"]\n')
    project.write(f"{SKILL_FOLDERS[agent]}/deploy/SKILL.md", skill("deploy"))
    project.add_lesson("pushing", keywords=["git push"])
    for name in USERS_OWN:
        project.write(project.home / name, "Here is advice about own.\n")
    for folder in (".claude", ".agents", ".codex"):
        project.write(project.home / folder / "skills/own/SKILL.md", skill("own"))
    describe(project, agent)

    rows = trial(project, 2)
    loaded = LESSONS.keys() - ({"rules/naming"} if agent == "codex" else set())  # Codex has no rule files.
    kept = [{entry["path"] for entry in row["lessons"]} for row in rows]
    assert kept[0] ^ kept[1] == LESSONS.keys()  # The seed gives each lesson both arms.
    copies = [re.search(r"/tmp\w+/work/project", request)[0] for request in project.model.requests]
    for row, lessons, copy in zip(rows, kept, dict.fromkeys(copies), strict=True):
        turns = [named_in(request) for request in project.model.requests if copy in request]
        assert turns == [{LESSONS[lesson] for lesson in lessons & loaded}] * len(turns)
        assert row["grades"]["tokens"] == len(turns) * (INPUT_TOKENS + OUTPUT_TOKENS)
        assert ("cost_usd" in row["grades"]) == (agent != "codex")
        assert row["reward"] == 1
    assert list(project.home.glob(".cache/home-*")) == []


def test_a_committed_hook_delivers_from_the_copy_once_and_logs_no_live_session(project):
    project.write("AGENTS.md", "## Style\n\nHere is advice about style.\n")
    for name in ("pushing", "deploying", "shipping"):
        project.add_lesson(name, keywords=["git push"])
    project.ours("lesson-hook", "setup", "--settings", ".claude/settings.json", "--workspace", ".", "--write")
    describe(project, "claude-code")
    (row,) = trial(project, 1, LESSON_DROPOUT_EPSILON="1")
    assert all({"pushing", "deploying", "shipping"} & {one["path"] for one in row[arm]} for arm in ARMS)
    assert project.model.shown == [sorted(entry["path"].removeprefix("agents/") for entry in row["lessons"])]
    assert project.rows("dropout") + project.rows("outcomes") + project.rows("trajectories") == []


@pytest.mark.parametrize("agent", ARGS)
def test_an_outage_is_no_score(project, agent):
    project.write("AGENTS.md", "Here is advice about style.\n")
    describe(project, agent)
    project.model.script.extend([401] * 100)
    assert trial(project, 1, status=1, CLAUDE_CODE_MAX_RETRIES="0") == []
    assert "got no score 3 times in a row" in project.output
    assert "A scripted failure" in project.output


def test_claude_code_is_allowed_no_tool_unasked_and_its_turn_limit_is_a_failure(project):
    project.write("CLAUDE.md", "Here is advice about style.\n")
    describe(project, "claude-code", "--max-turns", "1", check="true")
    project.model.script.append([use("Bash", command=f"touch {project.home}/made")])
    (row,) = trial(project, 1)
    assert (row["reward"], row["cause"]) == (0, "the agent reached its turn limit")
    assert "was denied Bash" in project.output
    assert not (project.home / "made").exists()


def test_codex_edits_the_copy_from_inside_its_own_sandbox(project):
    project.write("AGENTS.md", "Here is advice about style.\n")
    describe(project, "codex", "--sandbox", "workspace-write", check="test -e made")
    project.model.script.append([use("exec_command", cmd="touch made")])
    (row,) = trial(project, 1)
    assert row["reward"] == 1
    assert not (project.path / "made").exists()


def test_gptmes_limit_on_steps_is_a_failure(project):
    project.write("AGENTS.md", "Here is advice about style.\n")
    describe(project, "gptme", check="true")
    project.model.script.append([say("```shell\necho one\n```")])
    (row,) = trial(project, 1, GPTME_MAX_STEPS="1")
    assert (row["reward"], row["cause"]) == (0, "the agent reached its limit on steps")


def test_a_price_that_claude_code_has_guessed_is_no_cost(project):
    project.write("CLAUDE.md", "Here is advice about style.\n")
    describe(project, "claude-code", "--model", "a-model-of-our-own")
    (row,) = trial(project, 1)
    assert list(row["grades"]) == ["tokens"]
