import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lesson_pipeline.catalog.sections import find_sections
from lesson_pipeline.harness.adoption.file_changes import make_changes
from lesson_pipeline.harness.adoption.restoring import plan_restore
from lesson_pipeline.harness.adoption.rule_import import lessons_of, plan_import
from lesson_pipeline.harness.matching.index_cache import load_index
from lesson_pipeline.harness.places import Workspace

A, B, C, D, NEW = (f"## {name}\n\nThe rule of {name}.\n\n" for name in ("A", "B", "C", "D", "New"))
ALWAYS = "---\nmatch:\n  always: true\n---\n"
PARTS = [
    "## Same\nRule {n}.\n\n",
    "## Same\n\n\nRule {n}.  \n \n",
    '## Part {n}: "a" --- 🍎 #\nRule {n}.\n',
    "# Top {n}\nText {n}.\n",
    "### Detail\nRule {n}.\n\n",
    "## Empty\n",
    "Underlined {n}\n---\nRule {n}.\n\n",
    "```\n## Code {n}\n```\n",
    "<!-- ## Note {n} -->\n",
    "<!-- BEGIN {n} -->\n## Managed\nRule {n}.\n<!-- END {n} -->\n",
]


@settings(max_examples=50, deadline=None, derandomize=True, database=None)
@given(
    parts=st.lists(st.sampled_from(PARTS), min_size=1, max_size=8),
    line_ends=st.sampled_from([["\n"], ["\r\n"], ["\n", "\r\n", "\r\n"]]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    is_ended=st.booleans(),
    rounds=st.lists(st.sets(st.integers(0, 7), min_size=1), min_size=1, max_size=3),
)
def test_any_imports_in_any_order_are_undone_to_the_byte(parts, line_ends, encoding, is_ended, rounds):
    lines = "".join(part.format(n=n) for n, part in enumerate(parts)).splitlines()
    text = "".join(line + line_ends[n % len(line_ends)] for n, line in enumerate(lines))
    original = (text if is_ended else text.rstrip()).encode(encoding)
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        source = root / "CLAUDE.md"
        source.write_bytes(original)
        for chosen in rounds:
            if names := [section.lesson for section in find_sections(root, lessons_of(Workspace(root)))]:
                before, only = source.read_bytes(), [names[n % len(names)] for n in chosen]
                make_changes(root, plan_import(load_index(root, may_write=False), source, only).changes)
                assert len(source.read_bytes()) < len(before)
        make_changes(root, plan_restore(Workspace(root)).changes)
        assert {path: path.read_bytes() for path in root.iterdir()} == {source: original}


@pytest.fixture
def source(workspace, command):
    """B and C have been imported."""
    path = workspace.write("CLAUDE.md", "# Title\n\n" + A + B + C + D)
    command("import", "CLAUDE.md", "--only", "b", "--only", "c", "--write")
    return path


def edit(path, old, new):
    path.write_text(path.read_text().replace(old, new))


def test_another_clone_restores_with_the_later_edits_and_its_own_line_ends(workspace, command, source, tmp_path):
    edit(workspace.path / "lessons/claude/b.md", "rule of B", "better rule of B")
    clone = shutil.copytree(workspace.path, tmp_path / "clone", ignore=shutil.ignore_patterns("state"))
    (clone / "CLAUDE.md").write_bytes(source.read_bytes().replace(b"\n", b"\r\n"))
    assert "claude/b -> CLAUDE.md" in command("restore", "--workspace", clone)
    assert (clone / "lessons/claude/b.md").exists()
    command("restore", "--workspace", clone, "--write")
    whole = "# Title\n\n" + A + B.replace("rule", "better rule") + C + D
    assert (clone / "CLAUDE.md").read_bytes() == whole.replace("\n", "\r\n").encode()
    assert "nothing to restore" in command("restore", "--workspace", clone, "--write")


@pytest.mark.parametrize(
    ("now", "restored"),
    [
        (NEW + A + D, NEW + A + B + C + D),
        (A + "### More\nOf A.\n" + D + NEW, A + "### More\nOf A.\n" + B + C + D + NEW),
        (NEW + D, NEW + B + C + D),
        (A + B + D, A + B + C + D),
        (A.rstrip(), A + B + C),
    ],
    ids=["new section", "new subsection", "neighbour renamed", "text is back", "no last line end"],
)
def test_rules_find_their_place_in_a_file_that_has_changed(command, source, now, restored):
    source.write_text("# Title\n\n" + now)
    command("restore", "--write")
    assert source.read_text() == "# Title\n\n" + restored


def test_an_archived_rule_is_named_and_stays_out_until_it_is_active_again(workspace, command, source):
    lesson = workspace.path / "lessons/claude/c.md"
    edit(lesson, "match:", "status: archived\nmatch:")
    assert "claude/c is archived, so it is not put back" in command("restore", "--write")
    assert source.read_text() == "# Title\n\n" + A + B + D
    edit(lesson, "archived", "active")
    command("restore", "--write")
    assert source.read_text() == "# Title\n\n" + A + B + C + D


def test_no_new_claude_md_hides_the_agents_md_that_has_replaced_it(workspace, command, source):
    renamed = source.rename(workspace.path / "AGENTS.md")
    assert "claude/b stays, because CLAUDE.md is gone" in command("restore", "--write")
    assert not source.exists()
    for lesson in workspace.path.glob("lessons/claude/*.md"):
        edit(lesson, "CLAUDE.md", "AGENTS.md")
    command("restore", "--write")
    assert renamed.read_text() == "# Title\n\n" + A + B + C + D


def test_restore_says_where_it_guesses_a_place_or_lifts_a_limit(workspace, command, source):
    assert "CLAUDE.md," not in command("restore")
    edit(source, "## A", "## Renamed")
    edit(workspace.path / "lessons/claude/c.md", "match:", "metadata: {harness: [codex]}\nmatch:")
    of_b, of_c, _ = command("restore").splitlines()
    assert of_b.endswith('at a guessed place, because "A" above it is gone')
    assert "where every session gets it" in of_c


def test_a_deleted_rule_does_not_move_the_others(workspace, command, source):
    (workspace.path / "lessons/claude/b.md").unlink()
    command("restore", "--write")
    assert source.read_text() == "# Title\n\n" + A + C + D


def test_a_rule_file_comes_back_as_it_was(workspace, command):
    rule = workspace.write(".claude/rules/py/tests.md", "\ufeff\r\nRun the tests.\r\n\r\n")
    rule.chmod(0o640)
    before = rule.read_bytes(), rule.stat().st_mode
    command("import", ".claude/rules", "--all", "--write")
    assert not rule.exists()
    assert ".claude/rules/py/tests.md is a new file" in command("restore", "--write")
    assert (rule.read_bytes(), rule.stat().st_mode) == before


def test_lessons_that_record_no_place_go_to_the_end_of_the_file_that_their_folder_names(workspace, command):
    source = workspace.write("CLAUDE.md", "# Title\n\n" + D)
    for name, text in {"claude/a": A, "claude/b": B, "mine/c": C}.items():
        workspace.write(f"lessons/{name}.md", f"{ALWAYS}{text.strip()}\n")
    said = command("restore", "--write")
    assert "claude/a -> CLAUDE.md, at the end, because its place was not recorded" in said
    assert "record no source, so they stay lessons: mine/c." in said
    assert source.read_text() == "# Title\n\n" + D + A + B.strip() + "\n"


def test_nothing_is_written_outside_the_workspace(workspace, command, tmp_path):
    workspace.add_lesson("a", imported={"file": "../CLAUDE.md"})
    assert "is outside the workspace" in command("restore", "--write")
    assert not (tmp_path / "CLAUDE.md").exists()
