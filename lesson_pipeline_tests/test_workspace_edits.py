import shlex
from functools import partial

from lesson_pipeline.catalog.sections import find_sections, without_sections
from lesson_pipeline.catalog.workspace_edits import WorkspaceEdits
from lesson_pipeline_tests.weekly.linking.editing import git


def test_removed_sections_and_files_come_back_with_the_command_that_is_printed(agent):
    style, tests, rest = "## Style\r\nUse tabs.\r\n", "## Tests\r\nRun none.\r\n", "## Git\r\nCommit often.\r\n"
    instructions, rule = agent.write("CLAUDE.md", style + tests + rest), agent.write("rule.md", "Be brief.\n")
    edits, said = WorkspaceEdits(agent.path), []
    edits.remove_text(instructions, partial(without_sections, sections=find_sections(agent.path, [])[:2]))
    edits.remove_text(rule, lambda _: None)
    agent.out.mkdir()
    edits.finish(agent.out, said.append, write=True)
    assert (instructions.read_bytes().decode(), rule.exists()) == (rest, False)

    git(agent.path, *shlex.split(said[-1].partition(": git ")[2]))
    assert (instructions.read_bytes().decode(), rule.read_text()) == (style + tests + rest, "Be brief.\n")
