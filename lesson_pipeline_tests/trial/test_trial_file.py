import json

import pytest

from lesson_pipeline.core.errors import UsageError
from lesson_pipeline.trial.trial_file import read_trial_file

TASK = '[[tasks]]\nid = "a"\nprompt = "Do it."\ncheck = "true"\n'
HEAD = '[trial]\ncommand = "cat"\n'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[trial", "bad TOML"),
        (HEAD, "has no task"),
        (HEAD + TASK.replace('"Do it."', "“Do it.”"), "curly"),
        (HEAD + TASK.replace('check = "true"', ""), "either a `check` or a `grader` for a, or one under [trial]"),
        (HEAD + TASK + 'hidden = ["a.py"]', "`solution`, which is missing"),
        (HEAD + 'writable = ["build"]\n' + TASK, "'build' must be a path that starts with / or ~"),
        (HEAD + TASK + '[[rules]]\nlesson = "claude/style"', "rule 1: give exactly one of `runs`"),
        (HEAD + TASK.replace("check", "chek"), "`chek` in task 1 (a) is not a known key; you may mean `check`"),
        (HEAD + TASK.replace("[[tasks]]", "[tasks]"), "with two brackets"),
        (HEAD + TASK + TASK, "more than one has the id a"),
        (HEAD + TASK + 'grader = "echo 1"', "either a `check` or a `grader`"),
        (HEAD + TASK.replace("Do it.", " "), "`prompt` in task 1 (a): it is empty"),
        (HEAD + TASK.replace("true", "echo 'open"), "`check` in task 1 (a): sh cannot read it"),
        (HEAD + 'agent = "codex"\n' + TASK, "either an `agent` or a `command`"),
        (HEAD + "timeout_seconds = 0\n" + TASK, "`timeout_seconds` in [trial]"),
        (HEAD + 'lessons = ["claude/*", "tool/*"]\n' + TASK, "'tool/*', which matches no lesson"),
        ('[trial]\nagent = "claude"\n' + TASK, "not one of claude-code, codex, gptme"),
        ('[trial]\nagent = "gptme"\n' + TASK, "gptme runs every tool without asking"),
    ],
)
def test_a_mistake_is_named_before_anything_is_written(project, text, message):
    project.write("lesson-trial.toml", text)
    with pytest.raises(UsageError) as refusal:
        project.trial(10)
    assert message in str(refusal.value)
    assert not project.out.exists()


def test_the_starting_file_can_be_used_as_it_is_for_a_free_audit(project, capsys):
    project.write("lesson-trial.toml", "")  # As a shell leaves it before `trial . > lesson-trial.toml`.
    project.write("state/lesson-policy/manifest.yaml", "exempt: [claude/tests]")
    assert project.trial() is None
    project.write("lesson-trial.toml", capsys.readouterr().out)
    assert project.trial(as_json=True) is None
    plan = json.loads(capsys.readouterr().out)
    assert [(one["lesson"], one["path"], one["is_varied"], one["reason"]) for one in plan["lessons"]] == [
        ("claude/style", "CLAUDE.md", True, None),
        ("claude/tests", "CLAUDE.md", False, "it is exempt"),
    ]
    assert plan["total_tokens"] > sum(one["tokens"] for one in plan["lessons"])
    assert not project.out.exists()


def test_a_task_takes_from_the_trial_only_what_it_lacks(project):
    tasks = [{"check": None}, {"check": None, "grader": "echo 1", "setup": "own", "protect": []}]
    project.describe(*tasks, check="usual", setup="install", protect=["tests"])
    assert [(task.check, task.grader, task.setup, task.protect) for task in read_trial_file(project.path).tasks] == [
        ("usual", None, "install", ("tests",)),
        (None, "echo 1", "own", ()),
    ]


@pytest.mark.parametrize("package", ["", "packages/api"])
def test_the_plan_says_what_a_copy_lacks(project, capsys, package):
    project.path = project.path / package
    project.write("AGENTS.md", "## Names\n\nSpell them out.\n")
    project.write(".gitignore", ".env")
    project.write(".env", "")
    (project.path / "shared").symlink_to(project.outside / "home")
    project.describe()
    project.commit()
    project.git("tag", "v1")
    project.trial()
    plan = capsys.readouterr().out
    for words in ("git ignores, such as .env", "no tags", "lead out of the project: shared"):
        assert words in plan
    assert ("only this folder of the repository" in plan) == bool(package)
