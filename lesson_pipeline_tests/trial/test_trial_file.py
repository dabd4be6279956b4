import tomllib

import pytest

from lesson_pipeline.core.errors import UsageError

TASK = '[[tasks]]\nid = "a"\nprompt = "Do it."\ncheck = "true"\n'
HEAD = '[trial]\ncommand = "cat"\n'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[trial", "bad TOML"),
        (HEAD, "`tasks` in the top level: it is missing"),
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


def test_the_starting_file_lists_what_was_found_and_can_be_used_as_it_is(project, capsys):
    project.write("lesson-trial.toml", "")  # As a shell leaves it before `trial . > lesson-trial.toml`.
    project.write(".claude/rules/sql.md", "Quote names.")
    project.write(".claude/skills/ship/SKILL.md", "---\nname: ship\n---\nTag it.")
    project.write("lessons/tools/git.md", "---\nmatch: {keywords: [git]}\n---\nRebase.")
    project.write("state/lesson-policy/manifest.yaml", "exempt: [claude/tests]")
    assert project.trial() is None
    text = capsys.readouterr().out
    assert sorted(tomllib.loads(text)["trial"]["lessons"]) == ["claude/style", "rules/sql", "skills/ship", "tools/git"]

    project.write("lesson-trial.toml", text.replace('agent = "', 'command = "'))
    assert project.trial() is None
    plan = capsys.readouterr().out
    assert "4 lessons to vary" in plan
    assert "Always there: claude/tests (it is exempt)" in plan
    assert "no sandbox" in plan
    assert not project.out.exists()
