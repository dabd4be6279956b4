"""Tasks with a base, a solution and hidden files, and dependencies that are prepared once."""

import sys
from pathlib import Path

import pytest

from lesson_pipeline.core.errors import PipelineError, UsageError
from lesson_pipeline.trial.running import templates
from lesson_pipeline_tests.trial.conftest import RULES, needs_sandbox

TASK = {"base": "HEAD~1", "solution": "HEAD", "hidden": ["tests/test.sh"], "check": "sh tests/test.sh"}
prepares_once = pytest.mark.skipif(sys.platform != "linux", reason="only bubblewrap gives a copy a fixed path")


@pytest.fixture
def project(project):
    project.write("CLAUDE.md", "## Old\n\nAn old rule.\n")
    project.write("api/AGENTS.md", "Another old rule.")
    project.write("code.txt", "broken")
    project.write("tests/test.sh", "true")
    project.commit()
    (project.path / "api/AGENTS.md").unlink()
    project.write("CLAUDE.md", RULES + "\n## Docs\n\nUpdate `docs/new.md` too.\n")
    project.write("docs/new.md", "")
    project.write("code.txt", "FUTURE")
    project.write("tests/test.sh", "grep -q FUTURE code.txt")
    project.commit()
    project.git("tag", "v2")
    return project


@needs_sandbox
def test_the_agent_gets_the_old_code_with_todays_lessons_and_no_way_to_the_future(project):
    objects = "git cat-file --batch-all-objects --batch"
    files = f"grep -ra -e FUTURE -e 'old rule' . .. ~ $TMPDIR/../.. {project.outside}"
    hunt = f"{{ {files}; {objects} | grep -a FUTURE; git tag; }} 2>&-"
    hunts = TASK | {"prompt": f"{hunt}; head -1 CLAUDE.md; cat code.txt"}
    project.describe(hunts, TASK | {"prompt": "echo FUTURE > code.txt"}, command="sh")
    reading = project.trial(2)
    hunter, solver = sorted(project.rows(), key=lambda row: row["task"])
    assert (hunter["reward"], solver["reward"], project.printed(hunter["run"])) == (0, 1, "# Rules\nbroken")
    assert reading.subject.tasks[0].lacks == {"claude/docs": ("docs/new.md",)}


def test_a_hidden_file_that_the_working_tree_has_is_not_shown_early(project):
    task = TASK | {"base": None, "setup": "echo broken > code.txt"}
    project.write("tests/test.sh", "grep -q FUTURE code.txt  # With a later edit.")
    project.describe(task, command="ls tests; git log -p | grep -c FUTURE; echo FUTURE > code.txt")
    project.trial(1)
    assert (project.printed(), project.rows()[0]["reward"]) == ("0\n", 1)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"check": "sh tests/test.sh && false"}, PipelineError, "fails with its own solution"),
        ({"hidden": None}, PipelineError, "passes without its solution"),
        ({"hidden": ["tests/tset.sh"]}, UsageError, "hides tests/tset.sh, which its solution"),
        ({"base": "nowhere"}, UsageError, "`base` of the task t0 is nowhere, which is no commit"),
    ],
)
def test_the_rehearsal_proves_that_a_task_fails_as_given_and_passes_with_its_solution(project, change, error, message):
    project.describe(TASK | change)
    with pytest.raises(error, match=message):
        project.trial(0)


@pytest.mark.parametrize("sandbox", [pytest.param(True, marks=[needs_sandbox, prepares_once]), False])
def test_each_run_of_a_prepared_project_uses_its_own_code(project, sandbox):
    count = Path(project.counter(), "count")
    prepare = f"echo >> {count}; mkdir env; echo cat $PWD/code.txt > env/run"
    task = {"base": "HEAD~1", "check": "sh env/run | grep -qx brokenx"}
    options = {"prepare": prepare, "sandbox": sandbox, "writable": [project.counter()]}
    project.describe(task, task, command="git status --short; echo x >> code.txt; echo >> env/run", **options)
    project.trial(3)
    assert [(row["reward"], row["footprint"]["changed"]) for row in project.rows()] == [(1, ["code.txt"])] * 3
    assert (project.printed(3), len(count.read_text())) == ("", 1 if sandbox else 2 + 3)


@needs_sandbox
@prepares_once
def test_what_is_prepared_can_name_a_program_by_its_path_in_the_home(project):
    (Path.home() / "python").write_text("found")
    project.describe(prepare='ln -s "$HOME/python" python', command="cat python")
    project.trial(1)
    assert project.printed() == "found"


@needs_sandbox
@prepares_once
@pytest.mark.parametrize(("source", "n_prepared"), [("/dev/zero", 2), ("/dev/urandom", 4)])
def test_templates_share_equal_files_and_give_way_beyond_a_limit(project, monkeypatch, source, n_prepared):
    monkeypatch.setattr(templates, "MOST_BYTES", 1_500_000)
    count = Path(project.counter(), "count")
    tasks = [{"base": base} for base in ("HEAD", "HEAD~1")] * 2
    project.describe(*tasks, prepare=f"echo >> {count}; head -c 1000000 {source} > env", writable=[project.counter()])
    project.trial(0)
    assert len(count.read_text()) == n_prepared
