"""From a proved cut to the user's files."""

import pytest

from lesson_pipeline.core.errors import PipelineError
from lesson_pipeline.settings.loading import load_settings
from lesson_pipeline.trial.applying import apply_cut
from lesson_pipeline_tests.trial.conftest import RULES, failed, passed

WITHOUT_STYLE = "# Rules\n\n## Tests\n\nRun the tests twice.\n"


def slim(project, stand_in, meanwhile=lambda: None):
    """The agent needs claude/tests, and has no use for claude/style."""
    stand_in(lambda _, rules: (meanwhile(), passed() if "twice" in rules else failed())[1])
    project.describe({}, {}, may_cut=["claude/style"])
    return project.trial(240, slim=True, margin=0.2)


def apply(project):
    apply_cut(project.path, project.out, load_settings(project.path, None), [], project.said.append, write=True)
    return (project.path / "CLAUDE.md").read_text()


def test_a_proved_cut_is_applied_once_and_only_to_the_code_that_it_was_proved_on(project, stand_in):
    assert slim(project, stand_in).result.slim.cut == ("claude/style",)
    project.write("new.py", "")
    with pytest.raises(PipelineError, match=r"no longer holds: the code has changed \(new.py\)"):
        apply(project)
    (project.path / "new.py").unlink()
    assert [apply(project), apply(project)] == [WITHOUT_STYLE] * 2
    assert "Nothing to change" in project.said[-1]
    [copy] = (project.out / "applied").iterdir()
    assert "-## Style\n" in copy.read_text()


def test_an_edit_made_while_the_trial_ran_is_undone_by_no_patch(project, stand_in):
    edited = RULES + "\n## Docs\n\nKeep them short.\n"
    reading = slim(project, stand_in, lambda: project.write("CLAUDE.md", edited))
    assert (reading.result.slim.is_proved, reading.about.patch) == (True, None)
    assert "has been edited since" in reading.about.notes[0]
    assert apply(project) == edited


def test_a_later_screen_does_not_change_the_margin_of_a_proof(project, stand_in):
    slim(project, stand_in)
    project.trial(1)
    assert apply(project) == WITHOUT_STYLE


def test_a_rule_whose_paths_were_mended_since_its_proof_is_not_deleted(project, stand_in):
    rule = project.write(".claude/rules/api.md", "---\npaths: [scr/**]\n---\nVersion each endpoint.\n")
    assert len(slim(project, stand_in).result.slim.cut) == 2
    rule.write_text(rule.read_text().replace("scr", "src"))
    assert (apply(project), rule.exists()) == (RULES, True)
