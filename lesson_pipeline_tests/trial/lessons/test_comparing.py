"""The two sides of `--against`."""

from pathlib import Path

import pytest

from lesson_pipeline.catalog.ids import COMPARISON
from lesson_pipeline.core.errors import UsageError
from lesson_pipeline_tests.trial.lessons.conftest import RULES, names, text

GIT = "## Git\n\n- Squash commits.\n- Never force-push to main.\n- Sign them.\n"


def test_the_sides_differ_only_in_the_lessons_that_are_varied(repository):
    repository.write("CLAUDE.md", RULES)
    repository.write("lessons/old.md", "---\n---\nAn old lesson.")
    repository.write(".gitignore", "mine.md")
    repository.commit()
    (repository.path / "lessons/old.md").unlink()
    repository.write("lessons/mine.md", "---\n---\nAn ignored lesson.")
    repository.write("api/AGENTS.md", "Name the cause.")
    keys = "\n## Keys\n\nSort them.\n"
    repository.write("CLAUDE.md", RULES.replace("tabs", "spaces").replace("twice", "once") + keys)
    repository.write("state/lesson-policy/manifest.yaml", "exempt: [claude/keys, claude/tests]")

    setups = repository.setups(against="HEAD")
    edit = setups.subject.edit
    assert names(setups.differences) == ["CLAUDE.md", "api/AGENTS.md", "lessons/old.md"]
    assert text(setups, COMPARISON) == RULES.replace("twice", "once") + keys
    assert (edit.added, edit.removed, edit.reworded) == (("api/agents",), ("old",), ("claude/style",))
    assert edit.earlier[0].body == "An old lesson."
    assert (edit.tokens_before, edit.tokens_after) == (27 + 4 + 5, 28 + 4 + 5)  # 107 and 109 characters of CLAUDE.md
    assert text(repository.setups(against="none"), COMPARISON) == f"# Rules\n\n## Tests\n\nRun the tests once.\n{keys}"


def test_the_version_follows_both_sides_and_not_the_name_of_the_commit(repository):
    def version(against):
        return repository.setups(against=against).subject.edit.version

    repository.write("CLAUDE.md", RULES)
    repository.write("api/AGENTS.md", "Name the cause.")
    repository.commit()
    repository.git("tag", "first")
    assert not repository.setups(against="HEAD").has_differences
    repository.write("CLAUDE.md", RULES + "More.\n")
    assert version("HEAD") == version("first") == "0bdc6e846252"  # As release 0.3.0 gave it.
    assert version("none") != "0bdc6e846252"
    repository.write("CLAUDE.md", RULES + "Still more.\n")
    assert version("HEAD") != "0bdc6e846252"
    with pytest.raises(UsageError, match="no such commit"):
        version("second")


@pytest.mark.parametrize(
    "edited",
    [
        GIT.replace("to main", "anywhere"),
        GIT.replace("- Never force-push to main.\n", ""),
        GIT.replace("force-push", "fast-forward"),
        GIT + "\n## Security\n\nHide the keys.\n",
    ],
)
def test_an_edit_of_a_safety_rule_alone_is_not_compared_and_says_why(repository, edited):
    repository.write("CLAUDE.md", GIT)
    repository.commit()
    repository.write("CLAUDE.md", edited)
    setups = repository.setups(against="HEAD")
    assert not setups.has_differences
    assert "may be a safety rule" in setups.unmeasured[0]
    assert "To compare it, give its exact id" in repository.audit(against="HEAD")


def test_a_safety_rule_is_the_same_on_both_sides_of_a_wider_edit_unless_it_is_named(repository):
    repository.write("CLAUDE.md", GIT)
    repository.commit()
    release = "\n## Release\n\n- Tag it.\n- Never publish from a laptop.\n"
    repository.write("CLAUDE.md", GIT.replace("Squash", "Keep").replace("main", "any branch") + release)
    other = text(repository.setups(against="HEAD"), COMPARISON)
    assert other == GIT.replace("main", "any branch") + release.replace("- Tag it.\n", "")
    named = repository.setups(patterns=["*", "claude/git/never-force-push"], against="HEAD")
    assert "to main" in text(named, COMPARISON)


def test_an_edit_of_a_file_that_the_client_does_not_load_is_no_difference(repository):
    repository.write("CLAUDE.md", RULES)
    repository.write("AGENTS.md", "## Errors\n\nName the cause.\n")
    repository.commit()
    repository.write("AGENTS.md", "## Errors\n\nName the place.\n")
    setups = repository.setups("claude-code", against="HEAD")
    assert not setups.has_differences
    assert setups.unmeasured == (
        "The edit to agents/errors is not compared, because Claude Code does not load AGENTS.md.",
    )
    repository.write("CLAUDE.md", "@AGENTS.md\n\n" + RULES)
    assert repository.setups("claude-code", against="HEAD").differences == (Path("AGENTS.md"), Path("CLAUDE.md"))


def test_one_item_cut_from_a_long_list_is_the_only_lesson_that_differs(repository):
    items = [f"- Item {n} asks for a thing.\n" for n in range(200)]
    repository.write("CLAUDE.md", "## List\n\n" + "".join(items))
    repository.commit()
    repository.write("CLAUDE.md", "## List\n\n" + "".join(items[:77] + items[78:]))
    edit = repository.setups(against="HEAD").subject.edit
    assert (edit.added, edit.removed, edit.reworded) == ((), ("claude/list/item-77-asks",), ())


@pytest.mark.parametrize(("old", "new"), [("CLAUDE.md", "AGENTS.md"), ("AGENTS.md", "CLAUDE.md")])
def test_both_sides_load_every_safety_rule_after_the_rules_move_to_another_file(repository, old, new):
    path = repository.write(old, GIT)
    repository.commit()
    path.unlink()
    security = "\n## Security\n\nHide the keys.\n"
    repository.write(new, GIT.replace("Squash", "Keep") + security)
    setups = repository.setups("claude-code", against="HEAD")
    assert names(setups.files([COMPARISON])) == [old]
    assert text(setups, COMPARISON, name=old) == GIT + security


def test_a_deleted_rule_file_that_is_held_is_no_difference(repository):
    repository.write("CLAUDE.md", RULES)
    path = repository.write(".claude/rules/security.md", "Use the vault.")
    repository.commit()
    path.unlink()
    setups = repository.setups(against="HEAD")
    assert not setups.has_differences
    assert "rules/security is not compared" in setups.unmeasured[0]
