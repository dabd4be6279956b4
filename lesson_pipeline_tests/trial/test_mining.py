"""`lesson-pipeline tasks`, on tiny repositories. A test here is a shell script, and the code a text file."""

import subprocess
import tomllib

import pytest
from typer.testing import CliRunner

from lesson_pipeline.cli import app
from lesson_pipeline.core.errors import InterruptedRunError, PipelineError, UsageError
from lesson_pipeline.trial import mining
from lesson_pipeline.trial.mining import MiningRequest, mine_tasks
from lesson_pipeline_tests.trial.conftest import RULES, needs_sandbox

TEST = 'for one in {files}; do sh "$one" || exit; done'
HEAD = '[trial]\ncommand = "sh"\nsandbox = false\n'


@pytest.fixture
def project(project):
    (project.path / "CLAUDE.md").unlink()
    project.write(".git/info/exclude", "lesson-trial.toml")
    project.write("lesson-trial.toml", HEAD)
    commit(project, "Start", {"code.txt": "", "tests/test_old.sh": "true"})
    return project


@pytest.fixture
def all_pass(monkeypatch):
    """For tests of what comes before and after the runs."""
    monkeypatch.setattr(mining, "prove", lambda candidates, *_: iter(candidates))


def commit(project, message, files):
    for name, text in files.items():
        (project.path / name).unlink() if text is None else project.write(name, text)
    project.git("add", "-A")
    project.git("commit", "-qm", message)
    return project.git("rev-parse", "HEAD").decode().strip()


def feature(project, word, message=None, folder=""):
    files = {f"{folder}{word}.txt": word, f"{folder}tests/test_{word}.sh": f"grep -q {word} {word}.txt"}
    return commit(project, message or f"Let the report say {word} to everyone", files)


def mine(project, test=TEST, source=None, **request):
    project.said.clear()
    mine_tasks(MiningRequest(source or project.path, test, **{"write": True} | request), project.said.append)


def saved(project, folder=""):
    return tomllib.loads((project.path / folder / "lesson-trial.toml").read_text())


def said(project):
    return "\n".join(project.said)


@needs_sandbox
def test_a_repository_with_no_lessons_gives_a_trial_file_that_passes_the_rehearsal(project):
    (project.path / "lesson-trial.toml").unlink()
    parent = project.git("rev-parse", "HEAD").decode().strip()
    test = "tests/test_[it's] $x.sh"
    fix = commit(project, "Say hello to each visitor (#12)", {"code.txt": "hello", test: "grep -qf wanted code.txt"})
    mine(project, prepare="echo hello > wanted")
    ((task,), options) = saved(project)["tasks"], saved(project)["trial"]
    assert (task["id"], task["prompt"]) == ("say-hello-to-each-visitor", "Say hello to each visitor")
    assert (task["base"], task["solution"], options["prepare"]) == (parent, fix, "echo hello > wanted")
    project.write("CLAUDE.md", RULES)
    project.trial(0)
    assert "Tried the setup and check of 1 task" in said(project)


def test_each_dropped_commit_has_its_reason(project, tmp_path):
    marks = tmp_path / "marks"
    reasons = {
        "it changes no test": {"code.txt": "1", ".github/workflows/test.yml": ""},
        "it changes tests, but no code": {"tests/test_a.sh": "false", "README.md": "", "CLAUDE.md": RULES},
        "it deletes tests, and adds or changes none": {"code.txt": "0", "tests/test_old.sh": None},
        "its tests pass without its change": {"code.txt": "2", "tests/test_a.sh": "true"},
        "its tests fail even with its change": {"code.txt": "3", "tests/test_a.sh": "false"},
        "its tests gave another result the second time": {
            "code.txt": "4",
            "tests/test_a.sh": f"grep -q 4 code.txt && mkdir {marks}",
        },
    }
    commits = {reason: commit(project, "Change", files) for reason, files in reasons.items()}
    with pytest.raises(PipelineError, match="No task was found in 7 commits"):
        mine(project, jobs=2)
    for reason, name in commits.items():
        assert f"1 because {reason}: {name:.7}" in said(project)
    assert "1 because there is no earlier code" in said(project)
    assert (project.path / "lesson-trial.toml").read_text() == HEAD


def test_a_command_that_runs_every_test_does_not_run_those_that_the_commit_deleted(project):
    commit(project, "Test it", {"tests/test_old.sh": "! grep -q . code.txt"})
    files = {"code.txt": "new", "tests/test_old.sh": None, "tests/test_new.sh": "grep -q new code.txt"}
    commit(project, "Change", files)
    mine(project, TEST.replace("{files}", "tests/*"))
    assert [task["hidden"] for task in saved(project)["tasks"]] == [["tests/test_new.sh"]]


def test_a_broken_commit_takes_its_repair_as_the_solution_and_is_marked(project):
    commit(project, "Say hello to each visitor", {"code.txt": "helo", "tests/test_a.sh": "grep -q hello code.txt"})
    repair = commit(project, "Oops", {"code.txt": "hello"})
    mine(project)
    assert [(task["prompt"], task["solution"]) for task in saved(project)["tasks"]] == [
        ("Say hello to each visitor", repair)
    ]
    assert "# REVIEW: Its tests pass only with the later commit" in (project.path / "lesson-trial.toml").read_text()


@needs_sandbox
def test_when_all_fail_alike_the_last_words_and_the_sandboxs_hint_are_shown(project):
    project.write("lesson-trial.toml", '[trial]\ncommand = "sh"\n')
    project.write("tool", "true")
    project.write(".git/info/exclude", "tool")
    feature(project, "one")
    with pytest.raises(PipelineError, match="No task"):
        mine(project, f"echo starting; sh {project.path}/tool")
    assert "  | starting" in project.said
    assert f"The sandbox hides {project.path}/tool" in said(project)


def test_a_failing_prepare_is_named_before_the_search_ends(project, monkeypatch):
    monkeypatch.setattr(mining, "_TRIES_TO_A_FIRST_SIGN", 1)
    for word in ("one", "two"):
        feature(project, word)
    with pytest.raises(PipelineError, match="No task"):
        mine(project, prepare="echo no such package >&2; false")
    assert "2 because `prepare` or `setup` fails" in said(project)
    assert said(project).index("  | no such package") < said(project).index("[2/2]")


def test_a_workspace_in_a_monorepo_has_its_own_commits_and_paths(project):
    commit(project, "Start the API", {"api/code.txt": "", "api/tests/test_old.sh": "true"})
    project.write("api/lesson-trial.toml", HEAD)
    fix = feature(project, "one", "Add a report", folder="api/")
    feature(project, "two")
    mine(project, source=project.path / "api", last=2)
    assert [(one["solution"], one["hidden"]) for one in saved(project, "api")["tasks"]] == [
        (fix, ["tests/test_one.sh"])
    ]
    assert "`one`" in saved(project, "api")["tasks"][0]["prompt"]
    assert "1 because there is no earlier code" in said(project)


def test_a_merged_commit_is_one_task_however_often_it_was_picked(project, all_pass):
    project.git("checkout", "-qb", "side")
    feature(project, "one")
    project.git("checkout", "-q", "-")
    commit(project, "Other work", {"code.txt": "1"})
    project.git("cherry-pick", "side")
    project.git("merge", "-q", "--no-edit", "side")
    for _ in range(2):
        mine(project)
        assert len(saved(project)["tasks"]) == 1
        assert "1 because it makes the same change" in said(project)


def test_a_shallow_clone_is_told_how_to_get_more(project, all_pass):
    for word in ("one", "two"):
        feature(project, word)
    project.git("clone", "-q", "--depth=2", f"file://{project.path}", "../shallow")
    project.write("../shallow/lesson-trial.toml", HEAD)
    mine(project, source=project.outside / "shallow")
    assert len(saved(project, "../shallow")["tasks"]) == 1
    assert "git fetch --unshallow" in said(project)


@pytest.mark.parametrize("edit", ["reword", "comment out", "delete"])
def test_a_task_is_never_added_twice(project, all_pass, edit):
    fix, path = feature(project, "one"), project.path / "lesson-trial.toml"
    mine(project)
    before, _, task = path.read_text().partition("[[tasks]]")
    edited = {
        "reword": f"{HEAD}[[tasks]]" + task.replace("report", "page").replace(fix, fix[:8]),
        "comment out": f"{HEAD}# [[tasks]]" + task.replace("\n", "\n# "),
        "delete": before,
    }[edit]
    path.write_text(edited)
    mine(project)
    assert (path.read_text(), project.said[-1]) == (edited, "No new task was found, and nothing was written.")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_writing_keeps_the_users_comments_order_and_encoding(project, all_pass, encoding):
    task = '[[tasks]]\nid = "{}"\nprompt = "Do it."\ncheck = "true"\n'
    rest = task.format("say") + '\n# Mine\n[[rules]]\nlesson = "a"\nruns = "b"\n\n' + task.format("b")
    text = f"# Café für die Tests\n{HEAD}prepare = 'old'  # Why\n\n{rest}# The end".replace("\n", "\r\n")
    path = project.path / "lesson-trial.toml"
    path.write_bytes(text.encode(encoding))
    feature(project, "a", "Say\n\n日本")
    mine(project, prepare="echo 'new'")
    now = path.read_bytes().decode(encoding)
    assert now.startswith(text.replace("'old'", "\"echo 'new'\""))
    assert now.count("\n") == now.count("\r\n")
    assert [tomllib.loads(now)["tasks"][-1][key] for key in ("id", "prompt")] == ["say-2", "Say\n\n日本"]
    assert "It was: old" in said(project)


def test_a_message_stays_text_and_only_toml_is_on_standard_output(project, all_pass):
    message = 'Quote \x1b[31m"""\\\n\n[[tasks]]\nid = \'\'\'x\\n""'
    feature(project, "a", message)
    result = CliRunner().invoke(app, ["tasks", str(project.path), "--test", TEST])
    assert [task["prompt"] for task in tomllib.loads(result.stdout)["tasks"]] == [message.replace("\x1b", "\\x1b")]
    assert ("\x1b" in result.output, "Found 1 task" in result.stderr) == (False, True)
    assert (project.path / "lesson-trial.toml").read_text() == HEAD


def test_ctrl_c_keeps_the_tasks_that_were_proved(project, monkeypatch):
    def one_and_stop(candidates, *_):
        yield candidates[0]
        raise KeyboardInterrupt

    monkeypatch.setattr(mining, "prove", one_and_stop)
    _, newest = (feature(project, word) for word in ("one", "two"))
    with pytest.raises(InterruptedRunError, match="Not every commit was tried"):
        mine(project)
    assert [task["solution"] for task in saved(project)["tasks"]] == [newest]


def test_tasks_are_printed_if_the_file_was_broken_during_the_search(project, monkeypatch, capsys):
    def while_the_user_edits(candidates, *_):
        project.write("lesson-trial.toml", "[trial")
        return iter(candidates)

    monkeypatch.setattr(mining, "prove", while_the_user_edits)
    fix = feature(project, "one")
    with pytest.raises(UsageError, match="bad TOML"):
        mine(project)
    assert tomllib.loads(capsys.readouterr().out)["tasks"][0]["solution"] == fix


def test_the_prompt_has_the_new_names_that_the_tests_need_and_no_colleague(project, all_pass):
    commit(project, "Start", {"lib.py": "def total(rows): ...\n"})
    code = "def total(rows): ...\ndef mean_of(rows, skip_blank):\n    helper = total(rows)  # banana\n"
    test = "from lib import mean_of\nassert mean_of(rows, skip_blank=True)  # banana\n"
    message = "Add mean_of for averaging rows, as Grace wants\n\nCo-authored-by: Grace Hopper <g@navy.mil>"
    commit(project, message, {"lib.py": code, "tests/test_lib.py": test})
    mine(project)
    first, _, names = saved(project)["tasks"][0]["prompt"].partition("\n\n")
    assert (first, names.split("`")[1::2]) == ("Add mean_of for averaging rows, as someone wants", ["skip_blank"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"test": "pytest '"}, "--test is invalid: sh cannot read it"),
        ({"prepare": " "}, "--prepare is invalid: it is empty"),
        ({"source": "nowhere"}, "is not a folder"),
        ({"source": "empty"}, "Cannot read a git history"),
        ({}, r"Write each task as a table under a line \[\[tasks"),
    ],
)
def test_bad_input_is_refused_before_anything_runs(project, change, message):
    project.write("lesson-trial.toml", f"tasks = []\n{HEAD}")
    subprocess.run(["git", "init", "-q", project.outside / "empty"], check=True)
    source = {"source": project.outside / change["source"]} if "source" in change else {}
    with pytest.raises(UsageError, match=message):
        mine(project, **change | source)
