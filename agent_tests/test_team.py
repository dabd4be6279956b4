"""Two clones follow the guide's commands in the real Claude Code. Their only `lesson-hook` is the light install."""

import copy
import json
import re
from pathlib import Path

import duckdb
import pytest

from agent_tests.conftest import SCRIPTS

REPOSITORY = Path(__file__).parents[1]
LIGHT = REPOSITORY / "data/light-hook"
GUIDE = re.findall(r"^```sh\n(.*?)^```", (REPOSITORY / "docs/holdout.md").read_text(), re.MULTILINE | re.DOTALL)
NAMES = ["commits", "style", "tests"]
RULES = "# Project\n" + "".join(f"\n## {name.title()}\n\nHere is advice about {name}.\n" for name in NAMES)
AUTHOR = {"NAME": "Test", "EMAIL": "test@example.invalid"}


def follow(project, words, **variables):
    [commands] = [block for block in GUIDE if words in block]
    return project.run("sh", "-ec", commands, **variables)


@pytest.fixture
def team(project, tmp_path):
    """The first has imported two of the three rules, and the second has cloned the result."""
    project.environment |= {f"GIT_{role}_{key}": AUTHOR[key] for role in ("AUTHOR", "COMMITTER") for key in AUTHOR}
    project.environment |= {"PATH": f"{LIGHT / 'bin'}:/usr/bin:/bin", "POOL": str(tmp_path / "pool")}
    origin = tmp_path / "origin.git"
    project.write("CLAUDE.md", RULES)
    project.run("git", "init", "--bare", origin)
    project.run("git", "remote", "add", "origin", origin)
    project.run("sh", "-ec", "git add . && git commit -m Begin && git push -u origin HEAD")
    follow(project, "import CLAUDE.md --only")
    second = copy.copy(project)
    second.path, second.home = tmp_path / "second clone", tmp_path / "second home"
    second.home.mkdir()
    second.environment = project.environment | {"HOME": str(second.home)}
    project.run("git", "clone", origin, second.path)
    return project, second


def test_the_light_install_is_under_ten_megabytes():
    assert 0 < sum(path.lstat().st_blocks * 512 for path in LIGHT.rglob("*")) < 10_000_000


def test_a_teammate_without_the_program_is_told_and_can_work(team):
    _, second = team
    assert second.claude("Hello", PATH="/usr/bin:/bin") == [["commits"]]
    assert "lesson-hook is not on your PATH" in second.output


def test_a_session_in_a_subfolder_gets_the_rules_or_the_model_is_asked_to_say_so(team):
    first, second = team
    notice = "This session is missing some of the project's rules"
    for clone in team:
        clone.write("backend/main.py", "")
    assert second.claude("Hello", below="backend") == [["commits"]]
    assert notice in second.model.requests[-1]
    assert second.claude("Hello") == [NAMES]
    assert notice not in second.model.requests[-1]

    second.run("lesson-hook", "setup", "--write")
    for clone, place in ((first, ["--worktree", "w"]), (second, [])):
        for flags, below in (([], "backend"), (place, ".")):
            assert clone.claude("Hello", *flags, below=below) == [NAMES]
            assert notice not in clone.model.requests[-1]
        assert [path.name for path in (clone.path / "backend").iterdir()] == ["main.py"]
    assert second.claude("Hello", below="backend", rate=1) == [["commits"]]
    assert len(second.rows("dropout")) == 4 * 2  # A start and a prompt in each session: the hook runs once.
    assert second.run("git", "status", "--short") == "?? backend/\n"


def test_a_team_goes_from_shared_rules_to_one_report_and_back(team, tmp_path):
    first, second = team
    assert first.claude("Hello") == second.claude("Hello") == [NAMES]
    assert second.claude("Hello", rate=1) == [["commits"]]
    assert first.run("git", "status", "--short") == second.run("git", "status", "--short") == ""

    follow(first, "git clone")
    for clone in (first, second, first):
        follow(clone, "cp -R")
    follow(first, "lesson-pipeline run", PATH=f"{SCRIPTS}:/usr/bin:/bin")
    with duckdb.connect(tmp_path / "pool/lesson-output/lessons.duckdb", read_only=True) as database:
        assert database.sql("SELECT count(*) FROM sessions").fetchall() == [(3,)]
        assert database.sql("SELECT count(*) FROM exposures").fetchall() == [(4,)]

    second.run("git", "pull")
    planned = json.loads((second.path / "state/holdout-plan.json").read_text())["rates"]
    second.claude("Hello", rate=0.01)
    assert {lesson: rate for lesson, _, rate in second.flips()[-2:]} == planned

    follow(second, "lesson-hook restore")
    first.run("git", "pull")
    assert first.run("git", "ls-files").split() == [".gitignore", "CLAUDE.md", "state/holdout-plan.json"]
    assert (first.path / "CLAUDE.md").read_text() == RULES
    assert first.claude("Hello", rate=1) == [NAMES]
    assert len(first.flips()) == 2


@pytest.mark.parametrize("agent", ["codex", "gptme"])
def test_a_teams_set_up_works_in_the_other_agents_with_or_without_the_program(project, agent):
    project.add_lesson("manners", always=True)
    project.ours("lesson-hook", "setup", f"--{agent}", "--team", "--write")
    converse = getattr(project, agent)
    assert converse("Hello", PATH=f"{LIGHT / 'bin'}:/usr/bin:/bin")[0] == ["manners"]
    assert converse("Hello")[0] == []
    assert project.deliveries() == ["manners"]
