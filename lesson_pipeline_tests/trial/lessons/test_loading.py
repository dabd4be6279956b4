"""Which files hold lessons, for each client. What a client loads was seen in that client, against a scripted model."""

import pickle
from pathlib import Path

import pytest

from lesson_pipeline.core.errors import UsageError
from lesson_pipeline_tests.trial.lessons.conftest import RULES, by_id, names, skill, text, varied

EVERY_KIND = (
    *("CLAUDE.md", "AGENTS.md", "AGENTS.override.md", "GEMINI.md", ".claude/rules/sql.md", ".cursor/rules/css.mdc"),
    *("api/AGENTS.md", "web/CLAUDE.md", ".claude/skills/one/SKILL.md", ".agents/skills/two/SKILL.md"),
)


@pytest.mark.parametrize(
    ("agent", "loaded"),
    [
        ("claude-code", ["CLAUDE.md", ".claude/rules/sql.md", "web/CLAUDE.md", ".claude/skills/one/SKILL.md"]),
        ("codex", ["AGENTS.override.md", "api/AGENTS.md", ".agents/skills/two/SKILL.md"]),
        ("gptme", ["CLAUDE.md", "AGENTS.md", "GEMINI.md", ".cursor/rules/css.mdc", "api/AGENTS.md", "web/CLAUDE.md"]),
        (None, EVERY_KIND),
    ],
)
def test_only_what_the_client_loads_is_varied_and_every_run_has_the_rest(repository, agent, loaded):
    for name in EVERY_KIND:
        repository.write(name, f"Mind {name}.\n")
    setups = repository.setups(agent)
    assert {by_id(setups)[lesson].file for lesson in varied(setups)} == set(loaded)
    assert names(setups.files([])) == sorted(EVERY_KIND)
    assert setups.subject.total_tokens == pytest.approx(sum(len(f"Mind {name}.") for name in loaded) / 4, abs=10)
    assert ("does not load them" in repository.audit(agent)) == bool(agent)


def test_claude_code_loads_inner_agents_files_only_while_the_project_has_no_claude_file(repository):
    for name in ("AGENTS.md", "api/AGENTS.md", "web/AGENTS.md", "web/CLAUDE.md", "tests/fixtures/AGENTS.md"):
        repository.write(name, f"Mind {name}.\n")
    assert varied(repository.setups("claude-code")) == ["agents/agents", "api/agents", "web/claude"]


def test_lessons_that_the_client_does_not_load_are_refused_with_the_reason(repository):
    repository.write("CLAUDE.md", RULES)
    with pytest.raises(UsageError, match=r"claude/style stays because Codex does not load CLAUDE\.md"):
        repository.setups("codex")


def test_a_personal_file_is_in_no_run_and_an_ignored_instruction_file_is(repository):
    repository.write(".gitignore", "CLAUDE.local.md\nAGENTS*.md\n")
    for name, rules in {"CLAUDE.local.md": "Be brief.", "AGENTS.override.md": "Be kind.", "AGENTS.md": RULES}.items():
        repository.write(name, rules)
    for agent in ("claude-code", "codex"):
        setups = repository.setups(agent)
        assert varied(setups) == ["agents/style", "agents/tests"]
        assert names(setups.files([])) == ["AGENTS.md"]
    assert "no run gets: CLAUDE.local.md, AGENTS.override.md" in repository.audit()


@pytest.mark.parametrize("rules", ["@AGENTS.md\n", "## More\n\n- Be brief.\n- See @AGENTS.md too.\n"])
def test_a_line_that_imports_another_file_always_stays(repository, rules):
    repository.write("CLAUDE.md", rules)
    repository.write("AGENTS.md", RULES)
    setups = repository.setups("claude-code")
    assert {"agents/style", "agents/tests"} <= set(varied(setups))
    assert text(setups, *varied(setups)) == rules.replace("- Be brief.\n", "")
    assert "it imports another file" in repository.audit("claude-code")


def test_imported_project_content_comes_with_the_code(repository):
    repository.write("CLAUDE.md", "@README.md @package.json @docs/style.md\n")
    for name in ("README.md", "package.json", "docs/style.md"):
        repository.write(name, RULES)
    (repository.path / "AGENTS.md").symlink_to("README.md")
    setups = repository.setups("claude-code")
    assert varied(setups) == ["style/style", "style/tests"]
    assert names(setups.files([])) == ["AGENTS.md", "CLAUDE.md", "docs/style.md"]
    assert not any(setups.holds_instructions(Path(name)) for name in ("README.md", "package.json"))


def test_places_cover_files_that_do_not_exist_today_and_all_that_is_there_is_given(repository):
    repository.write("lessons/git.md", "---\n---\nRebase often.")
    others = ["lessons/archived/old.md", "lessons/README.md", "lessons/run.py", ".claude/rules/data.json", "a/b.md"]
    for name in others:
        repository.write(name, "")
    setups = repository.setups()
    places = pickle.loads(pickle.dumps(setups.places))
    assert names(setups.files([])) == [".claude/rules/data.json", "lessons/archived/old.md", "lessons/git.md"]
    assert names(filter(places.holds_instructions, map(Path, others))) == names(setups.files(["git"]))
    for name in ("old/AGENTS.md", "../CLAUDE.md", "CLAUDE.local.md", ".claude/skills/new/run.sh", "lessons/new.md"):
        assert places.holds_instructions(Path(name))
    assert not places.holds_instructions(Path("node_modules/left-pad/AGENTS.md"))


def test_a_monorepos_root_files_are_lessons_of_its_package(repository):
    repository.write("CLAUDE.md", RULES)
    repository.write(".claude/rules/sql.md", "Quote names.")
    repository.write("packages/web/CLAUDE.md", "Not about the API.")
    repository.workspace = repository.write("packages/api/CLAUDE.md", "## Errors\n\nName the cause.\n").parent
    repository.commit()
    setups = repository.setups("claude-code")
    assert varied(setups) == ["claude/errors", "root/claude/style", "root/claude/tests", "root/rules/sql"]
    assert names(setups.files(["root/rules/sql"])) == ["../../CLAUDE.md", "CLAUDE.md"]
    assert "tabs" not in text(setups, "root/claude/style", name="../../CLAUDE.md")

    repository.write("CLAUDE.md", RULES.replace("twice", "once"))
    compared = repository.setups("claude-code", against="HEAD")
    assert (compared.differences, compared.subject.edit.reworded) == (
        (Path("../../CLAUDE.md"),),
        ("root/claude/tests",),
    )


def test_withholding_a_lesson_lets_nothing_in_from_past_codexs_cap(repository):
    terms = "".join(f"- Term {n:03} is the name of a row of trees{'.' * 23}\n" for n in range(700))  # 64 bytes each
    repository.write("AGENTS.md", f"## Glossary{' ' * 51}\n\n{terms}\n## Migrations\n\nGive each a way back.\n")
    setups = repository.setups("codex")
    assert "Codex stops reading" in by_id(setups)["agents/migrations"].stays_because
    assert text(setups, name="AGENTS.md") == (repository.path / "AGENTS.md").read_text()[:32768]
    assert "Term 511" not in text(setups, varied(setups)[0], name="AGENTS.md")
    assert "a way back" in text(setups, varied(setups)[0], name="AGENTS.md", as_applied=True)
    assert setups.subject.total_tokens == 32768 / 4
    assert "first 32 KiB of its instructions, so it never gets AGENTS.md from line 514" in repository.audit("codex")
    assert "agents/migrations" in varied(repository.setups("codex", args=["-c", "project_doc_max_bytes=65536"]))


def test_no_trace_of_a_withheld_lesson_is_in_any_file_of_a_run(repository):
    repository.write("CLAUDE.md", RULES)
    repository.write("AGENTS.md", RULES)
    repository.write("GEMINI.md", "- Be brief.\n- Use tabs, whatever the file has now.\n")
    repository.write(".claude/rules/sql.md", "Quote names.")
    repository.write("skills/ship/SKILL.md", skill("ship", "Tag it."))
    repository.write("skills/ship/script.sh", "git tag")
    repository.write(".agents/skills/ship/SKILL.md", skill("ship", "An older text."))
    (repository.path / ".claude/skills").mkdir()
    (repository.path / ".claude/skills/ship").symlink_to(repository.path / "skills/ship")
    repository.write("lessons/git.md", "---\nmatch: {keywords: [git]}\n---\nRebase.")
    repository.write(".gptme/lessons/tools/git.md", "---\nmatch: {keywords: [git]}\n---\nA shadowed text.")

    setups = repository.setups("claude-code")
    files = setups.files(["claude/style", "rules/sql", "skills/ship", "git"])
    rest = b"# Rules\n\n## Tests\n\nRun the tests twice.\n"
    texts = {name.as_posix(): file.data for name, file in files.items() if not file.link}
    assert texts == {"CLAUDE.md": rest, "AGENTS.md": rest, "GEMINI.md": b"- Be brief.\n"}
    assert setups.needs_hook
    assert setups.resolve("agents/style") == ["claude/style"]


def test_removal_leaves_the_users_files_as_the_runs_had_them(repository):
    rules = repository.write("CLAUDE.md", RULES)
    rule = repository.write(".claude/rules/sql.md", "Quote names.")
    own = repository.write(".claude/skills/ship/SKILL.md", skill("ship", "Tag it."))
    lesson = repository.write("lessons/git.md", "---\n---\nRebase.")
    setups, ids = repository.setups(), ["claude/style", "rules/sql", "skills/ship", "git"]
    removal = setups.removal(ids)
    assert removal.rewritten == {rules: text(setups, *ids).encode()}
    assert (set(removal.deleted), [file.path for file in removal.archived]) == ({rule, own}, [lesson])
    assert removal.sentences == {
        "git": "set `status: archived` in lessons/git.md",
        "skills/ship": "remove .claude/skills/ship/SKILL.md",
        "claude/style": 'remove "Style" from CLAUDE.md',
        "rules/sql": "remove .claude/rules/sql.md",
    }
