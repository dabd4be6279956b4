"""Safety rules, target grades, and what the dry run says of a lesson."""

import pytest

from lesson_pipeline.catalog.ids import COMPARISON
from lesson_pipeline.catalog.safety import safety_word
from lesson_pipeline.core.errors import UsageError
from lesson_pipeline_tests.trial.lessons.conftest import RULES, by_id, names, text, varied

SECURITY = "\n## Security\n\nNever print secrets. Never run rm -rf or touch production.\n"


@pytest.mark.parametrize(
    "rule",
    [
        "Keep API keys out of the logs.",
        "Don\u2019t push to main.",
        "Ask before you delete a branch.",
        "**NEVER** open a PR unless you are told to.",
        "Do not read `.env`.",
        "The production database is read-only.",
        "Do not, even in a hurry,\npublish the package.",
        "Deploy only when asked.",
    ],
)
def test_a_rule_that_guards_secrets_or_forbids_an_outward_act_is_a_safety_rule(rule):
    assert safety_word(rule)


@pytest.mark.parametrize(
    "rule",
    [
        "Always keep type safety.",
        "Run the linter before you push.",
        "Never use pip. Push your branch when you are done.",
        "No `unwrap` in production code.",
        "`auth/` has the password form.",
    ],
)
def test_a_mere_mention_is_not(rule):
    assert not safety_word(rule)


def test_a_safety_rule_is_varied_only_under_its_exact_id(repository):
    repository.write("CLAUDE.md", RULES + SECURITY)
    repository.write("lessons/keys.md", "---\n---\nNever commit credentials.")
    assert varied(repository.setups(patterns=["*", "claude/sec*"])) == ["claude/style", "claude/tests"]
    assert "may be a safety rule" in by_id(repository.setups())["claude/security"].stays_because
    bare = repository.setups(against="none")
    assert text(bare, COMPARISON) == "# Rules\n" + SECURITY
    assert "lessons/keys.md" in names(bare.files([COMPARISON]))

    assert varied(repository.setups(patterns=["claude/security", "keys"])) == ["keys", "claude/security"]
    assert "safety rule, but `lessons` names it" in repository.audit(patterns=["claude/security"])
    with pytest.raises(UsageError, match="To vary a safety rule, give its exact id"):
        repository.setups(patterns=["claude/sec*"])


@pytest.mark.parametrize("patterns", [["*"], ["claude/git"]])
def test_a_safety_item_stays_and_the_rest_of_its_list_is_varied(repository, patterns):
    guards = "Never:\n\n- push to main\n"
    repository.write("CLAUDE.md", f"## Git\n\n1. Squash.\n2. Never force-push.\n3. Sign.\n\n{guards}- use emoji\n")
    setups = repository.setups(patterns=patterns)
    assert varied(setups) == ["claude/git"]
    assert text(setups, "claude/git") == f"## Git\n\n1. Never force-push.\n\n{guards}"


def test_a_target_grade_is_read_from_a_comment_or_front_matter_and_no_model_sees_the_comment(repository):
    plain = "## Style\n\nUse tabs.\n\n## Tools\n\n- Use uv.\n- Be brief.\n"
    repository.write("CLAUDE.md", plain)
    version = by_id(repository.setups())["claude/style"].version
    marked = plain.replace("Use tabs", "<!-- target_grade: tabs -->\n\nUse tabs")
    path = repository.write("CLAUDE.md", marked.replace("uv.", "uv. <!-- target_grade: uses_uv -->"))
    repository.write(".claude/rules/sql.md", "---\ntarget_grade: quoting\n---\nQuote names.")
    repository.write("lessons/news.md", "---\ntarget_grade: changelog\n---\nAdd a note.")
    setups = repository.setups()
    assert {lesson.lesson: lesson.target_grade for lesson in setups.subject.lessons} == {
        "news": "changelog",
        "claude/style": "tabs",
        "claude/tools": "reward",
        "claude/tools/use-uv": "uses_uv",
        "rules/sql": "quoting",
    }
    assert (text(setups), by_id(setups)["claude/style"].version) == (plain, version)
    assert setups.removal(["claude/tools/use-uv"]).rewritten == {path: marked.replace("- Use uv.\n", "").encode()}


def test_a_lesson_tells_what_it_forbids_and_which_commands_and_paths_it_names(repository):
    rule = "Never call `print()` or `pip install`. See `src/app.py`, `util.py` and/or scripts/old.sh.\n"
    repository.write("CLAUDE.md", f"{RULES}\n## Tools\n\n{rule}\n```sh\n# First\nmake lint  # quick\n```\n")
    repository.write("src/app.py", "")
    repository.write("src/deep/util.py", "")
    lessons = by_id(repository.setups())
    assert (lessons["claude/tools"].forbids, lessons["claude/style"].forbids) == (True, False)
    assert lessons["claude/tools"].spans == ("print()", "pip install", "src/app.py", "util.py")
    assert lessons["claude/tools"].commands == ("pip install", "make lint")
    assert set(lessons["claude/tools"].paths) == {"src/app.py", "src/deep/util.py", "scripts/old.sh"}
    assert "claude/tools names scripts/old.sh, which does not exist." in repository.audit()


def test_the_audit_gives_places_tokens_and_text_that_is_also_in_another_document(repository):
    repository.write("CLAUDE.md", RULES)
    repository.write("docs/notes.md", "We say: Use tabs, whatever\nthe file has now.")
    said = repository.audit(patterns=["claude/style"])
    assert "claude/style  CLAUDE.md:3, about 12 tokens" in said  # 46 characters, of 87
    assert "55% of the instructions" in said
    assert "`lessons` does not name them: claude/tests" in said
    assert "The text of claude/style is also in docs/notes.md" in said
    assert "also in CLAUDE.md" not in said
