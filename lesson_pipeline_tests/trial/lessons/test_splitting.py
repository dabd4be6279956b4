"""Which text is one lesson, and what a file looks like without some."""

from pathlib import Path

import pytest

from lesson_pipeline.catalog.sections import find_sections
from lesson_pipeline.catalog.versions import version_of
from lesson_pipeline_tests.trial.lessons.conftest import FILLER, RULES, by_id, text, varied

STEPS = f"1. Format the code.{FILLER}\n2. Lint it.{FILLER}\n3. Run the tests.\n"
LONG = f"# Rules\n\n## Work\n\n### Finishing\n\nBefore you stop:\n\n{STEPS}\nThen say so.\n\n### Naming\n\nBe plain.\n"
FORMAT, LINT, RUN = (
    f"claude/work/finishing/before-you-stop/{name}" for name in ("format-the-code-it", "lint-it-it", "run-the-tests")
)


def long_list(n_items, name="Item"):
    return "".join(f"- {name} {n} asks for a thing of its own.\n" for n in range(n_items))


def test_short_sections_have_the_ids_and_versions_that_import_gives(repository):
    repository.write("CLAUDE.md", RULES + "\n## Git\n\n- One.\n- Two.\n- Three.\n- Four.\n\n### More\n\nFive.\n")
    repository.write(".claude/rules/sql.md", "---\npaths: ['*.sql']\n---\n- One.\n- Two.\n- Three.\n- Four.\n")
    repository.write("AGENTS.md", "# Orchard\n\nBe brief.\n")
    sections = {one.lesson: version_of(one.body) for one in find_sections(repository.path)}
    assert len(sections) == 5
    assert {one.lesson: one.version for one in repository.setups().subject.lessons} == sections


def test_a_file_that_is_one_list_has_a_lesson_for_each_item(repository):
    repository.write("CLAUDE.md", "- Run one test file.\n- Keep lines short.\n- Add a note to NEWS.\n- Use `uv`.\n")
    expected = ["run-one-test-file", "keep-lines-short", "add-a-note", "use-uv"]
    assert varied(repository.setups()) == [f"claude/claude/{name}" for name in expected]


def test_top_headings_above_the_sections_are_lessons_and_a_short_opening_is_not(repository):
    repository.write(
        "CLAUDE.md", "Hi.\n\n# Role\n\nHelp.\n\n# Musts\n\nTest.\n\n## Git\n\nLint.\n\n## Code\n\nIn src.\n"
    )
    setups = repository.setups()
    assert varied(setups) == ["claude/role", "claude/musts", "claude/git", "claude/code"]
    assert text(setups, "claude/musts", "claude/git") == "Hi.\n\n# Role\n\nHelp.\n\n# Musts\n\n## Code\n\nIn src.\n"
    assert text(setups, *varied(setups)) == "Hi.\n\n"


def test_a_long_section_is_divided_at_subheadings_and_then_items(repository):
    repository.write("CLAUDE.md", LONG)
    setups = repository.setups()
    assert varied(setups) == [FORMAT, LINT, RUN, "claude/work/finishing/then-say-so", "claude/work/naming"]
    assert setups.resolve("claude/work/finishing") == varied(setups)[:4]
    passages = setups.subject.documents["CLAUDE.md"]
    assert "".join(passage.text for passage in passages) == LONG
    assert [one.text for one in passages if one.lesson == "claude/work/naming"] == ["### Naming\n\nBe plain.\n"]


def test_withheld_items_leave_no_gap_in_numbers_and_no_orphaned_heading(repository):
    repository.write("CLAUDE.md", LONG)
    setups = repository.setups()
    assert text(setups, FORMAT, LINT) == LONG.replace(STEPS, "1. Run the tests.\n")
    assert text(setups, RUN) == LONG.replace("3. Run the tests.\n", "")
    assert text(setups, FORMAT, LINT, RUN) == LONG.replace(f"Before you stop:\n\n{STEPS}\n", "")
    assert text(setups, *varied(setups)[:4]) == "# Rules\n\n## Work\n\n### Naming\n\nBe plain.\n"
    assert text(setups, *varied(setups)) == "# Rules\n\n"


def test_code_stays_with_its_sentence_and_tags_stay_in_pairs(repository):
    example = "Build it so:\n\n```sh\n# Not a heading\n- make\n```\n\n"
    repository.write("CLAUDE.md", f"## Work\n\n<rules>\n{example}- One.{FILLER}\n- Two.{FILLER}\n</rules>\n")
    setups = repository.setups()
    build, _, two = varied(setups)
    assert text(setups, build, two) == f"## Work\n\n<rules>\n- One.{FILLER}\n</rules>\n"


def test_the_largest_are_divided_first_up_to_forty_lessons(repository):
    repository.write("CLAUDE.md", f"## Small\n\n{long_list(13, 'Rule')}\n## Large\n\n{long_list(800)}")
    setups = repository.setups()
    assert len(varied(setups)) == 40
    assert "claude/small" in varied(setups)
    assert max(lesson.tokens for lesson in setups.subject.lessons) < setups.subject.total_tokens / 15
    assert text(setups, *varied(setups)) == ""


def test_ids_and_versions_outlast_a_cut_elsewhere(repository):
    repository.write("CLAUDE.md", LONG.replace("the tests.", f"the tests.{FILLER}"))
    before = repository.setups()
    repository.write("CLAUDE.md", text(before, FORMAT, "claude/work/naming") + "\n## New\n\nA rule.\n")
    after = by_id(repository.setups())
    assert all(after[lesson].version == by_id(before)[lesson].version for lesson in varied(before)[1:4])


def test_known_ids_stay_lessons_when_the_file_would_now_be_divided_otherwise(repository):
    repository.write("CLAUDE.md", f"## One\n\n{long_list(60)}")
    known = varied(repository.setups())
    repository.write("CLAUDE.md", f"## One\n\n{long_list(60)}{long_list(9, 'New')}\n## Two\n\n{long_list(150, 'Rule')}")
    assert not set(known) <= set(varied(repository.setups()))
    assert set(known) <= set(varied(repository.setups(known=known)))


def test_an_exact_id_decides_how_far_a_section_is_divided(repository):
    repository.write("CLAUDE.md", LONG + "\n## Git\n\n- Squash.\n- Sign.\n")
    assert varied(repository.setups(patterns=["claude/work"])) == ["claude/work"]
    assert varied(repository.setups(patterns=["claude/git/*"])) == ["claude/git/squash", "claude/git/sign"]
    repository.write("state/lesson-policy/manifest.yaml", "exempt: [claude/work, claude/git/sign]")
    assert varied(repository.setups()) == ["claude/git/squash"]


def test_items_that_begin_alike_have_different_ids(repository):
    repository.write("CLAUDE.md", "".join(f"- Always run the tests {how}.\n" for how in ("now", "twice", "now", "all")))
    setups = repository.setups()
    assert len(set(varied(setups))) == 4
    assert "twice" not in text(setups, varied(setups)[1])


def test_a_block_that_another_tool_manages_stays(repository):
    block = "<!-- BEGIN tool -->\n- Ask the tool.\n- Trust it.\n<!-- END tool -->\n"
    repository.write("CLAUDE.md", f"## Tools\n\nBe brief.\n\n{block}")
    setups = repository.setups()
    assert text(setups, *varied(setups)) == f"## Tools\n\n{block}"


@pytest.mark.parametrize(("encoding", "line_end"), [("utf-8-sig", "\r\n"), ("utf-16", "\n"), ("cp1252", "\r\n")])
def test_a_file_keeps_its_encoding_and_line_ends(repository, encoding, line_end):
    def saved(rules):
        return rules.replace("plain", "plain, not naïve").replace("\n", line_end).encode(encoding)

    repository.write("CLAUDE.md", saved(LONG.replace("### Naming\n", "### Naming\n<!-- target_grade: names -->\n")))
    files = repository.setups().files([FORMAT, LINT])
    assert files[Path("CLAUDE.md")].data == saved(LONG.replace(STEPS, "1. Run the tests.\n"))
