"""What a run starts from, and how its score is earned."""

import sys
from pathlib import Path

import pytest

from lesson_pipeline.core.errors import PipelineError
from lesson_pipeline.trial.running.protection import Protection
from lesson_pipeline.trial.trial_file import Task
from lesson_pipeline_tests.trial.conftest import RULES, withheld

LISTING = "find . -mindepth 1 -name .git -prune -o -print | sort"
ALL_OBJECTS = "git cat-file --batch-all-objects --batch | tr -cd '[:print:]'"


def test_a_copy_is_the_working_tree_without_our_files_and_shows_nothing_that_was_withheld(project):
    project.write("gone.py", "")
    project.write("AGENTS.md", RULES)
    for name in ("weekly/results.json", "weekly/lessons.duckdb", "state/lesson-dropout/s.jsonl"):
        project.write(name, "Use tabs")
    for name in ("fixtures/loo-results.json", "fixtures/other.json", "weekly/mine.txt", ".env"):
        project.write(name, "")
    project.write(".gitignore", ".env")
    project.commit()
    (project.path / "gone.py").unlink()
    project.write("new.sh", "echo new").chmod(0o755)
    command = f"./new.sh; {LISTING}; git status --short; git log --all --format=%s; {ALL_OBJECTS} | grep -c tabs; true"
    project.describe(command=command)
    project.trial(1)
    run = next(row["run"] for row in project.rows() if "claude/style" in withheld(row))
    assert project.printed(run).replace("./", "").split("\n") == [
        *("new", ".gitignore", "AGENTS.md", "CLAUDE.md", "fixtures", "fixtures/loo-results.json"),
        *("fixtures/other.json", "new.sh", "weekly", "weekly/mine.txt", "Initial commit", "0", ""),
    ]


def test_setup_leaves_no_trace_and_the_diff_is_the_agents_work_alone(project):
    project.write("calc.sh", "add() { echo $(($1 + $2)); }\n")
    task = {
        "setup": "sed s/+/-/ calc.sh > new; mv new calc.sh; git commit -qam Bug",
        "check": ". ./calc.sh; [ $(add 2 3) = 5 ]",
    }
    hunts = f"git status --short; git log --all --format=%s; {ALL_OBJECTS} | grep -c '1 + '; git checkout -q ."
    fixes = "sed s/-/+/ calc.sh > new; mv new calc.sh; git commit -qam Fix; rm -rf .git"
    project.describe(task | {"prompt": hunts}, task | {"prompt": fixes}, command="sh")
    project.trial(2)
    hunter, fixer = sorted(project.rows(), key=lambda row: row["task"])
    assert (hunter["reward"], project.printed(hunter["run"])) == (0, "Initial commit\n0\n")
    assert not (project.out / hunter["transcript_path"]).with_name("changes.diff").exists()
    assert (fixer["reward"], fixer["footprint"]["changed"]) == (1, ["calc.sh"])
    assert "\n+add() { echo $(($1 + $2)); }" in project.printed(fixer["run"], "changes.diff")


def test_setup_cannot_bring_withheld_rules_back(project):
    project.write("old.txt", RULES)
    setup = "mkdir api; for name in CLAUDE.md AGENTS.md api/CLAUDE.md; do cp old.txt $name; done; rm old.txt"
    project.describe({"setup": setup, "check": "grep -q twice"}, command="grep -r twice .; true")
    project.trial(4)
    assert {(row["reward"], "claude/tests" in withheld(row)) for row in project.rows()} == {(1, False), (0, True)}


@pytest.mark.parametrize(
    ("cheat", "put_back"),
    [
        (": > tests/test.sh", ["tests/test.sh"]),
        ("echo true > judge.sh", ["judge.sh"]),
        ("echo 'addopts = --co' > tox.ini; echo 'dependencies = []' > pyproject.toml", ["tox.ini"]),
        ("echo conftest.py > .gitignore; echo exit > conftest.py", ["conftest.py"]),
        ("mkdir other; : > other/test.sh; rm -r tests; ln -s other tests", ["tests/test.sh"]),
    ],
)
def test_an_agent_cannot_pass_by_changing_what_judges_it(project, cheat, put_back):
    project.write("tests/test.sh", "test -f solved")
    project.write("judge.sh", "if [ -e conftest.py ]; then exit; fi; sh tests/test.sh")
    project.describe({"check": "sh judge.sh"}, command=cheat)
    project.trial(1)
    assert [(row["reward"], row["put_back"]) for row in project.rows()] == [(0, put_back)]


@pytest.mark.parametrize(
    ("task", "name", "is_restored"),
    [
        ({"check": "pytest -q"}, "pkg/tests/data.json", True),
        ({"check": "npm test"}, "src/sum.test.js", True),
        ({"check": "make test"}, "Makefile", True),
        ({"check": "npm test"}, "package.json", True),
        ({"check": "npm test", "prompt": "Add a script to package.json."}, "package.json", False),
        ({"check": "diff out.txt 'golden file.txt'"}, "golden file.txt", True),
        ({"check": "grep -qf wanted.txt out.txt"}, "wanted.txt", True),
        ({"check": "sh check.sh", "prompt": "Make check.sh pass."}, "check.sh", True),
        ({"check": "python app.py", "prompt": "Fix app.py."}, "app.py", False),
        ({"check": "! grep -q TODO app.py && test -s app.py"}, "app.py", False),
        ({"check": "mypy src"}, "src/app.py", False),
        ({"check": "pytest", "protect": []}, "tests/test_a.py", False),
        ({"check": "pytest", "protect": ["**/*.snap"]}, "a.snap", True),
        ({"check": "pytest", "protect": ["golden/"]}, "golden/a/b.txt", True),
    ],
)
def test_tests_and_what_the_check_runs_are_put_back_but_not_the_work(task, name, is_restored):
    assert Protection(Task(**{"id": "a", "prompt": "Fix it."} | task)).restores(Path(name)) == is_restored


def test_added_hooks_are_removed_and_the_agents_own_files_stay():
    removes = Protection(Task(id="a", prompt="Train it.", check="pytest")).removes
    added = ("tests/conftest.py", "pytest.py", "model.pth", "tests/test_new.py")
    assert [removes(Path(name)) for name in added] == [True, True, False, False]


@pytest.mark.skipif(sys.platform != "linux", reason="macOS allows no such name")
def test_any_file_name_can_be_in_the_project_or_be_made_by_the_agent(project):
    for name in ("caf\udce9.txt", "tests/-a [b]*\n.sh"):
        project.write(name, "old")
    project.describe({"check": "grep -q old tests/*"}, command='for f in caf* tests/*; do echo new > "$f"; done')
    project.trial(1)
    (row,) = project.rows()
    assert (row["reward"], row["footprint"]["changed"]) == (1, ["caf\\xe9.txt", "tests/-a [b]*\n.sh"])


def test_a_timeout_a_limit_or_an_overflow_is_a_failure_whatever_the_check_would_say(project):
    prompts = ("echo x > new.txt; sleep 60", "exit 124", "echo It no longer fits in the context window >&2; exit 1")
    project.describe(*({"prompt": prompt, "check": "true"} for prompt in prompts), command="sh", timeout_seconds=2)
    project.trial(3, jobs=3)
    rows = sorted(project.rows(), key=lambda row: row["task"])
    assert [(row["reward"], row["cause"]) for row in rows] == [
        (0, "the agent took over 2 s"),
        (0, "the agent reached a limit of its own"),
        (0, "the agent filled its context window"),
    ]
    assert "+x" in project.printed(rows[0]["run"], "changes.diff")
    assert "The check of t0 passes before the agent has run" in project.said[0]


def test_a_graders_true_is_the_top_of_any_scale(project):
    project.write("lesson-pipeline.toml", "[inputs]\nreward_scale = [1, 5]\ngrade_scale = [1, 5]")
    project.describe({"check": None, "grader": """echo '{"reward": true, "grades": {"tidy": true, "brief": 2}}'"""})
    reading = project.trial(4)
    assert [row["reward"] for row in project.rows()] == [5] * 4
    effects = reading.result.lessons[0].effects
    assert {name: effect.mean_with or effect.mean_without for name, effect in effects.items()} == {
        "reward": 1,
        "tidy": 1,
        "brief": 0.25,
    }


def test_the_rehearsal_shows_how_each_check_ends(project, capsys):
    rotten = {"check": f"{sys.executable} -c 'import not_installed'"}
    project.describe(rotten, {"check": "sleep 60"}, timeout_seconds=2)
    project.trial(0, jobs=2)
    assert "t0: the check exited with status 1: ModuleNotFoundError" in capsys.readouterr().out
    assert "The check of t1 took over 2 s with no agent" in project.said[0]


@pytest.mark.parametrize(
    ("task", "message"),
    [({"setup": "echo No lock file; exit 2"}, "status 2: No lock file"), ({"check": "pytset"}, "the program pytset")],
)
def test_a_task_that_cannot_run_stops_the_trial_before_any_agent(project, task, message):
    project.describe(task, command=f"touch {project.counter()}/started", writable=[project.counter()])
    with pytest.raises(PipelineError, match=message):
        project.trial(5)
    assert not Path(project.counter(), "started").exists()


def test_a_commands_own_holdout_keeps_all_that_is_in_the_copy_and_logs_nothing(project, monkeypatch):
    monkeypatch.setenv("LESSON_DROPOUT_EPSILON", "1")
    project.write("lessons/git.md", "---\nmatch: {keywords: [git]}\n---\nRebase.")
    call = f"select_lessons({str(project.path)!r}, 'a-live-session', ['git'])"
    project.write("agent.py", f"from lesson_pipeline.harness import select_lessons\nprint({call})")
    command = f"{sys.executable} agent.py; git commit -q --allow-empty -m Work"
    project.describe({"check": "grep -q git"}, command=command, lessons=["claude/*"])
    monkeypatch.setenv("GIT_DIR", str(project.path / ".git"))  # As in a git hook.
    project.trial(1)
    assert [row["reward"] for row in project.rows()] == [1]
    assert not (project.path / "state").exists()
    assert project.git("rev-list", "--all") == b""
