"""What a run's copy holds on each side of a coin."""

import subprocess
from pathlib import Path

import pytest

from lesson_pipeline.core.errors import UsageError
from lesson_pipeline.settings.declarations import Inputs
from lesson_pipeline.trial.lessons.finding import find_lessons
from lesson_pipeline.trial.lessons.setups import comparison, screening
from lesson_pipeline.trial.running.copies import commit, make_template, shared_files
from lesson_pipeline_tests.trial.conftest import RULES


def copy_without(project, *lessons):
    arms = screening(project.path, find_lessons(project.path, Inputs()), ["*"])
    names = shared_files(project.path, Inputs(), project.path / "mine", arms.today)
    copy = project.outside / "copy"
    make_template(project.path, names, project.outside / "template").copy_to(copy, arms.files(lessons))
    commit(copy)
    return copy


def shell(copy, command):
    return subprocess.run(command, shell=True, cwd=copy, check=True, capture_output=True).stdout.decode("latin-1")


def contents(copy):
    return sorted(shell(copy, "find . -mindepth 1 -name .git -prune -o -print").replace("./", "").split())


def compared(project, against="HEAD", patterns=("*",)):
    return comparison(project.path, find_lessons(project.path, Inputs()), patterns, against, Inputs())


def test_nothing_in_a_copy_or_its_repository_shows_what_was_withheld(project):
    project.write("AGENTS.md", RULES)
    project.write(".claude/rules/sql.md", "Quote SECRET names.")
    project.write("skills/ship/SKILL.md", "---\nname: ship\n---\nTag it SECRET.")
    project.write("skills/ship/script.sh", "echo SECRET")
    project.write(".agents/skills/ship/SKILL.md", "---\nname: ship\n---\nAn older SECRET.")
    (project.path / ".claude/skills").mkdir()
    (project.path / ".claude/skills/ship").symlink_to(project.path / "skills/ship")
    project.write("lessons/git.md", "---\nmatch: {keywords: [git]}\n---\nRebase SECRET.")
    project.write(".gptme/lessons/tools/git.md", "---\nmatch: {keywords: [git]}\n---\nA shadowed SECRET.")
    for name in ("mine/a", "weekly/loo-results.json", "old/lesson-trial.json", "state/lesson-dropout/s.jsonl"):
        project.write(name, "SECRET")
    project.commit()

    copy = copy_without(project, "claude/style", "rules/sql", "skills/ship", "git")
    assert contents(copy) == ["AGENTS.md", "CLAUDE.md"]
    assert shell(copy, "cat AGENTS.md CLAUDE.md") == "# Rules\n\n## Tests\n\nRun the tests twice.\n" * 2
    assert shell(copy, "git status --short; git log --all --format=%s") == "Initial commit\n"
    objects = shell(copy, "git cat-file --batch-all-objects --batch; cat .git/index")
    assert [word for word in ("SECRET", "tabs", "ship", "sql", "lesson-trial") if word in objects] == []


@pytest.mark.parametrize("is_repository", [True, False])
def test_a_copy_is_the_working_tree_with_its_ignored_lessons_and_no_link_back(project, is_repository):
    project.write("gone.py", "")
    project.commit()
    (project.path / "gone.py").unlink()
    if not is_repository:
        (project.path / ".git").rename(project.outside / "elsewhere")
    project.write(".gitignore", ".env\nCLAUDE.local.md\n")
    project.write(".env", "")
    project.write("CLAUDE.local.md", "Be brief.")
    project.write("new.sh", "echo new").chmod(0o755)
    (project.path / "AGENTS.md").symlink_to(project.path / "CLAUDE.md")

    copy = copy_without(project, "claude/style", "claude/tests")
    assert contents(copy) == [".gitignore", "AGENTS.md", "CLAUDE.local.md", "CLAUDE.md", "new.sh"]
    assert shell(copy, "./new.sh; cat AGENTS.md") == "new\n# Rules\n\n"


def test_a_comparison_differs_only_in_the_lessons_that_are_varied(project):
    project.write("code.py", "old")
    project.write("lessons/old.md", "---\n---\nAn old lesson.")
    project.write(".gitignore", "CLAUDE.local.md")
    project.commit()
    (project.path / "lessons/old.md").unlink()
    project.write("code.py", "new")
    project.write("CLAUDE.local.md", "Be brief.")
    project.write("CLAUDE.md", RULES.replace("tabs", "spaces").replace("twice", "once") + "\n## Keys\n\nHide them.\n")
    project.write("state/lesson-policy/manifest.yaml", "exempt: [claude/keys, claude/tests]")

    arms = compared(project)
    assert arms.differences == [Path("CLAUDE.md"), Path("lessons/old.md")]
    other = arms.other[Path("CLAUDE.md")].data.decode()
    assert other.split() == (RULES.replace("twice", "once") + "## Keys Hide them.").split()
    assert b"Style" not in compared(project, "none").other[Path("CLAUDE.md")].data
    assert b"Hide them." in compared(project, "none").other[Path("CLAUDE.md")].data


def test_a_comparisons_version_follows_both_sides_and_not_the_name_of_the_commit(project):
    project.commit()
    project.git("tag", "first")
    assert project.trial(10, against="HEAD") is None
    assert "Nothing to compare" in project.said[-1]
    project.write("CLAUDE.md", RULES + "More.\n")
    first = compared(project).coins
    assert compared(project, "first").coins == first != compared(project, "none").coins
    project.write("CLAUDE.md", RULES + "Still more.\n")
    assert compared(project).coins != first
    with pytest.raises(UsageError, match="no such commit"):
        compared(project, "second")


def test_a_lessons_text_in_another_document_is_warned_of(project):
    project.write("docs/notes.md", "We say: Use tabs, whatever\nthe file has now.")
    project.trial()
    assert "The text of claude/style is also in docs/notes.md" in project.said[0]
