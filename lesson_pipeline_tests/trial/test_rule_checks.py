def test_a_check_of_paths_that_git_ignores_is_never_obeyed_anyway(project):
    project.write(".gitignore", "dist/\n.env\n")
    patterns = ("dist", "dist/**", ".env", "src/", "*.lock")
    rules = [{"lesson": "claude/style", "never_changes": pattern} for pattern in patterns]
    project.describe(rules=rules, command="mkdir dist; touch dist/a .env; echo done")
    checks = project.trial(1).result.lessons[0].rules
    assert [each.check.pattern for each in checks if "git ignores" in each.reason] == ["dist", "dist/**", ".env"]


def test_a_check_that_is_added_later_reads_what_the_runs_printed(project):
    command = "echo ran: pip install ."
    project.describe(command=command)
    project.trial(1)
    project.describe(command=command, rules=[{"lesson": "claude/style", "never_runs": "pip install"}])
    check = project.trial(1).result.lessons[0].obedience
    assert {check.with_lesson, check.without_lesson} == {0, None}
