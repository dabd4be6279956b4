import pytest

from lesson_pipeline.catalog.documents import read_text, split_front_matter
from lesson_pipeline.catalog.policy import MANIFEST, read_policy

STYLE = "## Style\nWrite plainly.\n\n```sh\n## not a heading\n```\n### Names\nShort nouns.\n\n"
SECRETS = "## Keys\nNever commit secrets.\n\n"
IMPORTING = "## More\n@docs/more.md\n\n"
LONG = f"## Long\n{'x' * 9900}\n\n"
PREAMBLE = "# Project\nIt parses dates.\n\n"


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_sections_become_always_on_lessons_and_no_text_is_lost(workspace, command, hook, set_epsilon, line_end):
    workspace.write("docs/more.md", "More.")
    workspace.add_lesson("tools/style", keywords=["style"])
    text = PREAMBLE + STYLE + IMPORTING + SECRETS + LONG + "## PR template\nFill it in."
    source = workspace.write("CLAUDE.md", text.replace("\n", line_end))
    before = {path: path.read_bytes() for path in workspace.path.rglob("*") if path.is_file()}

    preview = command("import", "CLAUDE.md")
    assert {path: path.read_bytes() for path in workspace.path.rglob("*") if path.is_file()} == before
    for words in ("Style -> lessons/claude/style-2.md", "Long stays, because it does not fit", "Exempt every safety"):
        assert words in preview

    command("import", "CLAUDE.md", "--write")
    assert source.read_bytes() == (PREAMBLE + IMPORTING + LONG).replace("\n", line_end).encode()
    set_epsilon(0)
    context = hook("SessionStart", source="startup")["context"]
    assert all(section.strip() in context for section in (STYLE, SECRETS, "Fill it in."))
    set_epsilon(1)
    assert hook("SessionStart", session_id="session-2")["context"].endswith(f"keys.md\n\n{SECRETS.strip()}")
    assert "nothing to import" in command("import", "CLAUDE.md", "--write")


@pytest.mark.parametrize(
    ("text", "left", "lessons"),
    [
        ("# Title\nIntro.\n## A\none\n## A\ntwo", "# Title\nIntro.\n", {"a": "## A\none", "a-2": "## A\ntwo"}),
        ("Intro.\n# 日本語\none\n# C#\ntwo", "Intro.\n", {"日本語": "# 日本語\none", "c": "# C#\ntwo"}),
        ("## A\none\n<!--\n## Old\ntwo\n-->", "", {"a": "## A\none\n<!--\n## Old\ntwo\n-->"}),
        ("A\n===\none\n\nB\n===\ntwo", "", {"a": "A\n===\none", "b": "B\n===\ntwo"}),
        ("## A\none\n---\n## B\ntwo", "", {"a": "## A\none\n---", "b": "## B\ntwo"}),
        ("# Rules\n- one", "", {"claude": "# Rules\n- one"}),
        ("- one", "", {"claude": "- one"}),
    ],
)
def test_a_file_is_split_at_its_real_headings_and_a_second_import_changes_nothing(
    workspace, command, text, left, lessons
):
    source = workspace.write("CLAUDE.md", text)
    for _ in range(2):
        command("import", "CLAUDE.md", "--write")
        assert source.read_text(encoding="utf-8") == left
        files = workspace.path.glob("lessons/claude/*.md")
        assert {path.stem: split_front_matter(read_text(path))[1] for path in files} == lessons


def test_a_subfolders_rules_stay_and_private_ones_get_a_caution(workspace, command):
    for name in ("src/CLAUDE.md", "CLAUDE.local.md"):
        workspace.write(name, STYLE)
    assert "stays, because it applies only to work in its own folder" in command("import", "src/CLAUDE.md")
    assert "CLAUDE.local.md is private" in command("import", "CLAUDE.local.md")


def test_a_rules_folder_moves_whole_but_for_conditional_rules(workspace, command):
    plain = workspace.write(".claude/rules/tests.md", "Run the tests.\n")
    scoped = workspace.write(".claude/rules/python.md", "---\npaths: ['*.py']\n---\nUse types.")
    command("import", ".claude/rules", "--write")
    assert (plain.exists(), scoped.exists()) == (False, True)
    moved = (workspace.path / "lessons/rules/tests.md").read_text()
    assert moved == "---\nmatch:\n  always: true\n---\nRun the tests.\n"


@pytest.mark.parametrize(
    "exempt", ["exempt: [a]", "exempt: a", "exempt:\n  - a  # why", "exempt:\n- a", "exempt:", "exempt: []", "x: 1"]
)
def test_a_safety_rule_joins_the_manifest_however_that_is_written(workspace, command, exempt):
    manifest = workspace.write(MANIFEST, f"# Mine.\n{exempt}\nvalidated_core: [b]\n")
    before = read_policy(manifest)
    workspace.write("AGENTS.md", SECRETS)
    command("import", "AGENTS.md", "--write")
    assert read_policy(manifest) == ((*before.exempt, "agents/keys"), ("b",))
    assert manifest.read_text().count("#") == 1 + exempt.count("#")


def test_neither_the_whole_workspace_nor_a_file_outside_it_is_imported(workspace, command, tmp_path):
    readme = workspace.write("README.md", STYLE)
    shared = workspace.write(tmp_path / "CLAUDE.md", STYLE)
    command("import", ".", "--write", status=2)
    assert "outside the workspace" in command("import", shared, "--write")
    assert readme.read_text() == shared.read_text() == STYLE


def test_a_missing_file_is_named(command, caplog):
    command("import", "CLAUDE.md", status=2)
    assert "CLAUDE.md: No such file" in caplog.text
