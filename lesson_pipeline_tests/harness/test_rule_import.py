import os
import re
import stat

import pytest

from lesson_pipeline.catalog.documents import read_text, split_front_matter
from lesson_pipeline.catalog.files import read_lessons
from lesson_pipeline.catalog.policy import MANIFEST
from lesson_pipeline.catalog.sections import find_sections, without_sections
from lesson_pipeline.harness.matching.index_cache import load_index

STYLE = "## Style\nWrite plainly.\n\n```sh\n## not a heading\n```\n### Names\nShort nouns.\n\n"
TESTS = "## Tests\nRun the tests before you finish.\n\n"
SECRETS = "## Keys\nNever commit secrets.\n\n"
IMPORTING = "## More\n@docs/more.md\n\n"
LONG = f"## Long\n{'x' * 9900}\n\n"
PREAMBLE = "# Project\nIt parses dates.\n\n"


def bodies(workspace):
    return {path.stem: split_front_matter(read_text(path))[1] for path in workspace.path.glob("lessons/*/*.md")}


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_sections_become_always_on_lessons_and_no_text_is_lost(workspace, command, hook, set_epsilon, line_end):
    workspace.write("docs/more.md", "More.")
    workspace.add_lesson("tools/style", keywords=["style"])
    text = "\ufeff" + PREAMBLE + STYLE + IMPORTING + SECRETS + LONG + "## PR template\nFill it in."
    source = workspace.write("CLAUDE.md", text.replace("\n", line_end))
    before = {path: path.read_bytes() for path in workspace.path.rglob("*") if path.is_file()}

    preview = command("import", "CLAUDE.md")
    assert {path: path.read_bytes() for path in workspace.path.rglob("*") if path.is_file()} == before
    for words in ("Style -> lessons/claude/style-2.md", "Long stays, because it does not fit", "No word list"):
        assert words in preview

    command("import", "CLAUDE.md", "--only", "style-2", "more", "long", "pr template", "--write")
    assert source.read_bytes() == ("\ufeff" + PREAMBLE + IMPORTING + SECRETS + LONG).replace("\n", line_end).encode()
    set_epsilon(0)
    context = hook("SessionStart", source="startup")["context"]
    assert all(section.strip() in context for section in (STYLE, "Fill it in."))
    assert "nothing to import" in command("import", "CLAUDE.md", "--only", "style-2", "--write")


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
        ("# T\nHi.\n# U\n## A\n1\n## B\n2", "# T\nHi.\n# U\n", {"a": "## A\n1", "b": "## B\n2"}),
        ("# T\n## A\n1\n# U\n## B\n2", "# T\n# U\n", {"a": "## A\n1", "b": "## B\n2"}),
        ("# T\n## A\n1\n## B\n2\n# Last\n3", "# T\n", {"a": "## A\n1", "b": "## B\n2", "last": "# Last\n3"}),
        ("## A\n<!-- Only a note. -->\n## B\n2", "## A\n<!-- Only a note. -->\n", {"b": "## B\n2"}),
        ("## A\nSee `@CLAUDE.md`.\n", "", {"a": "## A\nSee `@CLAUDE.md`."}),
    ],
)
def test_a_file_is_split_at_its_real_headings_and_a_second_import_changes_nothing(
    workspace, command, text, left, lessons
):
    source = workspace.write("CLAUDE.md", text)
    for _ in range(2):
        command("import", "CLAUDE.md", "--all", "--write")
        assert (source.read_text(encoding="utf-8"), bodies(workspace)) == (left, lessons)


@pytest.mark.parametrize(
    "managed",
    [
        "<!-- BEGIN:kit -->\n## Kit\nRead.\n## Kit too\nAgain.\n<!-- END:kit -->\n",
        "<!-- kit-start -->\n# Kit\n<!-- Start with this. -->\n## Use\nRead.\n<!-- kit-end -->\n",
        "<!-- kit -->\nWritten by Kit.\n## Kit\nRead.\n<!-- /kit -->\n",
        "## Commands\nRun these:\n<!-- LIST:START -->\n- make\n<!-- LIST:END -->\n",
    ],
)
def test_a_block_that_another_tool_manages_stays_whole(workspace, command, managed):
    source = workspace.write("AGENTS.md", PREAMBLE + STYLE + managed + TESTS)
    command("import", "AGENTS.md", "--all", "--write")
    assert source.read_text() == PREAMBLE + managed
    assert bodies(workspace) == {"style": STYLE.strip(), "tests": TESTS.strip()}


def test_only_chooses_and_a_safety_rule_is_pointed_out(workspace, command, caplog):
    commits = "## Commits\nNever push unless I ask.\n\n"
    source = workspace.write("CLAUDE.md", commits + SECRETS + STYLE + TESTS)
    preview = command("import", "CLAUDE.md")
    assert re.search("look like safety rules.*claude/keys", preview)
    assert "[commits] Commits -> " in preview

    command("import", "CLAUDE.md", "--only", "style", "--only", "tsets", "--write", status=2)
    assert "no section named 'tsets'. Its sections are: commits, keys, style, tests" in caplog.text
    said = command("import", "CLAUDE.md", "--only", "claude/style", "--only", "keys", "--write")
    assert "are withheld like any other if moved: claude/keys." in said
    assert source.read_text() == commits + TESTS
    assert not (workspace.path / MANIFEST).exists()


def test_what_is_left_of_a_file_keeps_its_sections(workspace, command):
    source = workspace.write("CLAUDE.md", "# A\n1\n## Detail\nx\n# B\n2\n")
    for name in "ba":
        command("import", "CLAUDE.md", "--only", name, "--write")
    assert (source.read_text(), bodies(workspace)) == ("", {"a": "# A\n1\n## Detail\nx", "b": "# B\n2"})


def test_a_link_is_followed_named_and_never_emptied(workspace, command):
    agents = workspace.write("AGENTS.md", PREAMBLE + TESTS)
    (workspace.path / "CLAUDE.md").symlink_to("AGENTS.md")
    said = command("import", "CLAUDE.md", "--all", "--write")
    assert "CLAUDE.md is a link to AGENTS.md" in said
    assert "Codex, Cursor and other agents read AGENTS.md, and lose these rules, exempt ones too" in said
    assert "gain" not in said
    assert "nothing to import" in command("import", "AGENTS.md", "--all", "--write")
    assert (agents.read_text(), (workspace.path / "CLAUDE.md").is_symlink()) == (PREAMBLE, True)


@pytest.mark.parametrize(
    ("claude", "gains"), [("Own.", True), ("`@AGENTS.md`", True), ("@AGENTS.md", False), ("", False)]
)
def test_the_preview_says_whether_claude_code_would_gain_rules(workspace, command, claude, gains):
    workspace.write("AGENTS.md", TESTS)
    if claude:
        workspace.write("CLAUDE.md", claude)
    assert ("Claude Code does not load AGENTS.md" in command("import", "AGENTS.md")) == gains


def test_text_that_is_back_in_the_file_makes_no_second_lesson(workspace, command):
    source = workspace.write("CLAUDE.md", PREAMBLE + STYLE + TESTS)
    command("import", "CLAUDE.md", "--all", "--write")
    edited = TESTS.replace("finish", "stop")
    source.write_text(PREAMBLE + STYLE + edited)
    said = command("import", "CLAUDE.md", "--all", "--write")
    assert "Style is already lessons/claude/style.md" in said
    assert "imported as claude/tests, whose text now differs" in said
    assert (source.read_text(), set(bodies(workspace))) == (PREAMBLE + edited, {"style", "tests"})


RULE = "## Tests\n- Run the whole suite before you finish.\n- Never skip a test that fails,\n  however slow it is.\n"


@pytest.mark.parametrize(
    ("name", "text", "clients"),
    [
        ("CLAUDE.md", PREAMBLE + RULE, {"claude-code", "gptme"}),
        ("CLAUDE.md", RULE.replace("slow", "odd"), {"claude-code", "gptme"}),
        ("CLAUDE.local.md", RULE.replace(",\n ", ",").replace("finish.\n", "finish. "), {"claude-code"}),
        ("../CLAUDE.md", RULE, {"claude-code", "gptme"}),
        ("../.claude/rules/tests.md", RULE, {"claude-code"}),
        ("../CLAUDE.md", "@link/lessons/claude/tests.md", {"claude-code"}),
        ("AGENTS.md", RULE, {"codex", "gptme"}),
        ("CLAUDE.md", "## Tests\n- Run the whole suite before you finish.\n", set()),
        ("CLAUDE.md", f"<!--\n{RULE}-->", set()),
        ("CLAUDE.md", "`@lessons/claude/tests.md`\n```\n@lessons/claude/tests.md\n```", set()),
    ],
)
def test_a_rule_is_not_randomized_in_a_client_that_loads_its_text(
    workspace, command, hook, set_epsilon, tmp_path, monkeypatch, name, text, clients
):
    monkeypatch.setattr("lesson_pipeline.harness.matching.index_cache.SETTLE_NANOSECONDS", -1)
    set_epsilon(1)
    (tmp_path / "link").symlink_to(workspace.path)
    workspace.write("CLAUDE.md", RULE)
    command("import", "CLAUDE.md", "--all", "--write")
    hook("SessionStart", source="startup")
    workspace.write(name, text)
    hook("SessionStart", source="startup", session_id="session-2")
    after = (["claude/tests"], []) if "claude-code" in clients else ([], ["claude/tests"])
    assert workspace.arms() == [([], ["claude/tests"]), after]
    assert {client for client, lessons in load_index(workspace.path).self_loaded.items() if lessons} == clients


def test_a_subfolders_rules_stay(workspace, command):
    workspace.write("src/CLAUDE.md", STYLE)
    assert "stays, because it applies only to work in its own folder" in command("import", "src/CLAUDE.md")


def test_the_lessons_of_a_private_file_are_private(workspace, command):
    source = workspace.write("CLAUDE.local.md", PREAMBLE + STYLE)
    source.chmod(0o600)
    owner = 4321 if os.getuid() == 0 else os.getuid()
    os.chown(source, owner, -1)
    assert "CLAUDE.local.md is private" in command("import", "CLAUDE.local.md", "--all", "--write")
    for path in (source, workspace.path / "lessons/claude-local/style.md"):
        assert (stat.S_IMODE(path.stat().st_mode), path.stat().st_uid) == (0o600, owner)
    assert (workspace.path / "lessons/claude-local/.gitignore").read_text().endswith("\n*\n")
    command("restore", "--write")
    assert not (workspace.path / "lessons").exists()


def test_a_read_only_file_is_refused_before_anything_is_written(workspace, command, caplog):
    workspace.write("CLAUDE.md", STYLE).chmod(0o444)
    command("import", "CLAUDE.md", "--all", "--write", status=1)
    assert "read-only" in caplog.text
    assert bodies(workspace) == {}


def test_a_rules_folder_moves_whole_but_for_conditional_rules(workspace, command):
    plain = workspace.write(".claude/rules/tests.md", "Run the tests.\n")
    scoped = workspace.write(".claude/rules/python.md", "---\npaths: ['*.py']\n---\nUse types.")
    command("import", ".claude/rules", "--all", "--write")
    assert (plain.exists(), scoped.exists()) == (False, True)
    assert bodies(workspace) == {"tests": "Run the tests."}


def test_cursors_rules_are_listed_and_stay(workspace, command):
    workspace.write(".cursor/rules/style.mdc", "---\nglobs: **/*\nalwaysApply: true\n---\nUse tabs.\n")
    assert "style stays, because Cursor, which reads .mdc files" in command(
        "import", ".cursor/rules", "--all", "--write"
    )


def test_the_sections_of_a_workspace_have_the_ids_that_import_gives(workspace, command):
    source = workspace.write("CLAUDE.md", (PREAMBLE + STYLE + IMPORTING + TESTS).replace("\n", "\r\n"))
    (workspace.path / "AGENTS.md").symlink_to("CLAUDE.md")
    workspace.write("docs/more.md", SECRETS)
    workspace.write(".claude/rules/git.md", "Pull first.")
    workspace.write(".cursor/rules/git.mdc", "---\nalwaysApply: true\n---\nRebase.")
    workspace.add_lesson("tools/style")
    sections = find_sections(workspace.path, read_lessons([workspace.path / "lessons"]))
    ids = ["claude/style-2", "claude/more", "claude/tests", "rules/git", "rules/git-2", "more/keys"]
    assert [section.lesson for section in sections] == ids
    shorter = without_sections(source.read_bytes(), sections[:1])
    command("import", "CLAUDE.md", "--only", "style-2", "--write")
    assert shorter == source.read_bytes() == (PREAMBLE + IMPORTING + TESTS).replace("\n", "\r\n").encode()


def test_neither_the_whole_workspace_nor_a_file_outside_it_is_imported(workspace, command, tmp_path):
    readme = workspace.write("README.md", STYLE)
    shared = workspace.write(tmp_path / "CLAUDE.md", STYLE)
    command("import", ".", "--all", "--write", status=2)
    assert "outside the workspace" in command("import", shared, "--all", "--write")
    assert readme.read_text() == shared.read_text() == STYLE


def test_a_missing_file_is_named(command, caplog):
    command("import", "CLAUDE.md", status=2)
    assert "CLAUDE.md: No such file" in caplog.text


def test_only_may_name_a_section_that_was_imported_before(workspace, command):
    source = workspace.write("CLAUDE.md", SECRETS + STYLE + TESTS)
    command("import", "CLAUDE.md", "--only", "style", "--write")
    assert "nothing to import" in command("import", "CLAUDE.md", "--only", "style", "--write")
    command("import", "CLAUDE.md", "--only", "style", "--only", "tests", "--write")
    assert source.read_text() == SECRETS


def test_sections_that_only_the_heading_above_tells_apart_keep_it(workspace, command):
    backend = "# Backend\n## Style\nUse four spaces.\n"
    workspace.write("CLAUDE.md", "# Frontend\n## Style\nUse two spaces.\n" + backend)
    command("import", "CLAUDE.md", "--all", "--write")
    assert (workspace.path / "lessons/claude/backend.md").read_text().endswith(backend)


@pytest.mark.parametrize(("first", "is_warned"), [("# Frontend\n## Colours\nUse blue.\n", True), ("# Title\n", False)])
def test_a_section_that_leaves_its_part_of_the_file_gets_a_warning(workspace, command, first, is_warned):
    workspace.write("CLAUDE.md", first + "# Backend\n" + STYLE + TESTS)
    said = command("import", "CLAUDE.md", "--only", "style")
    assert ('claude/style loses the heading "Backend"' in said) == is_warned


def test_nothing_moves_until_the_user_has_chosen(workspace, command, caplog):
    text = PREAMBLE + STYLE + "## Database\nNEVER drop a table.\n\n" + SECRETS
    source = workspace.write("CLAUDE.md", text)
    assert "[database]" in command("import", "CLAUDE.md", "--write", status=2)
    assert "--write needs a choice" in caplog.text
    assert (source.read_text(), bodies(workspace)) == (text, {})
    command("import", "CLAUDE.md", "--all", "--write")
    assert (source.read_text(), set(bodies(workspace))) == (PREAMBLE, {"style", "database", "keys"})


def test_rules_in_windows_1252_are_delivered_and_come_back_to_the_byte(workspace, command, hook, set_epsilon):
    set_epsilon(0)
    source, rest = workspace.path / "CLAUDE.md", b"# Caf\xe9\r\n\r\n"
    source.write_bytes(original := rest + b"## Style\r\nIt costs 5 \x80.\r\n")
    command("import", "CLAUDE.md", "--all", "--write")
    assert source.read_bytes() == rest
    assert "It costs 5 €." in hook("SessionStart", source="startup")["context"]
    command("restore", "--write")
    assert source.read_bytes() == original


def test_a_file_stays_in_windows_1252_though_what_is_left_of_it_has_no_accent(workspace, command):
    source = workspace.path / "CLAUDE.md"
    source.write_bytes(original := b"# Rules\n\n## Style\nIt costs 5 \x80.\n")
    command("import", "CLAUDE.md", "--all", "--write")
    command("restore", "--write")
    assert source.read_bytes() == original


def test_codex_loads_an_override_in_place_of_the_agents_file(workspace, command):
    workspace.write("CLAUDE.md", RULE)
    command("import", "CLAUDE.md", "--all", "--write")
    workspace.write("AGENTS.md", RULE)
    for override, loaded in (("Be brief.", []), (RULE, ["claude/tests"])):
        workspace.write("AGENTS.override.md", override)
        assert load_index(workspace.path).self_loaded["codex"] == loaded
