from lesson_pipeline_tests.agent import OUTCOMES, outcome


def test_one_lesson_under_five_paths_counts_once_and_is_no_ghost(agent):
    agent.lesson("tools/x")
    paths = ["/home/a/agent/lessons/tools/x.md", "lessons/tools/x.md", "gptme-contrib/lessons/tools/x.md"]
    agent.write(OUTCOMES, [outcome("a", lessons=[*paths, "lessons/workflow/x.md", "lessons\\tools\\x.md", "x"])])
    tables = agent.link()
    assert tables["lessons"].select("lesson", "is_ghost").rows() == [("tools/x", False)]
    assert tables.pairs("exposures") == [("a", "tools/x")]


def test_two_skills_are_two_lessons(agent):
    agent.write("skills/a/SKILL.md", "---\nname: a\n---\n")
    agent.write(OUTCOMES, [outcome("s", lessons=["skills/a/SKILL.md", "SKILL:a", "skills/b/SKILL.md"])])
    assert agent.link()["lessons"].select("lesson", "is_ghost").rows() == [("skills/a", False), ("skills/b", True)]


def test_an_ambiguous_name_stays_apart_and_is_reported(agent):
    agent.lesson("tools/x")
    agent.lesson("workflow/x")
    agent.write(OUTCOMES, [outcome("a", lessons=["x"])])
    tables = agent.link()
    assert tables.pairs("exposures") == [("a", "x")]
    assert not any(tables.column("lessons", "is_ghost"))
    assert "tools/x or workflow/x" in tables.check("lesson_files")["detail"]


def test_flawed_lesson_files_are_read_or_reported(agent):
    agent.lesson("old", metadata={"status": "archived"})
    agent.lesson("bare", match={"keywords": None})
    agent.write("lessons/broken.md", "---\nmatch: [unclosed\n---\n")
    agent.write("lessons/node_modules/package/notes.md", "# Not a lesson")
    (agent.path / "lessons/dangling.md").symlink_to("nowhere.md")
    agent.write(OUTCOMES, [outcome("a", lessons=["broken"])])
    tables = agent.link()
    lessons = {row["lesson"]: row for row in tables["lessons"].to_dicts()}
    assert set(lessons) == {"old", "bare", "broken", "dangling"}
    assert (lessons["old"]["status"], lessons["bare"]["keywords"]) == ("archived", [])
    assert "bad YAML" in lessons["broken"]["problem"]
    assert not lessons["broken"]["is_ghost"]
    assert "does not exist" in lessons["dangling"]["problem"]
    assert not tables.check("lesson_files")["passed"]


def test_no_ghost_is_claimed_where_the_folder_is_absent(agent):
    agent.write(OUTCOMES, [outcome("a", lessons=["lessons/tools/x.md", "contrib/lessons/tools/y.md"])])
    assert agent.link().column("lessons", "is_ghost") == [False, False]
    agent.write("gptme.toml", '[lessons]\ndirs = ["lessons", "contrib/lessons"]')
    agent.lesson("tools/z")
    assert agent.link().column("lessons", "lesson", is_ghost=True) == ["tools/x"]


def test_a_ghost_has_graduated_if_an_always_loaded_file_names_it(agent):
    agent.lesson("tools/kept")
    agent.write("gptme.toml", '[prompt]\nfiles = ["ABOUT.md"]')
    agent.write("ABOUT.md", "## Look Before You Leap\n")
    agent.write("AGENTS.md", "See by-name. Use github.")
    lessons = ["tools/by-name", "tools/git", {"path": "tools/by-title", "title": "Look before you leap"}]
    agent.injection("session-1", 1772442000, lessons)
    assert agent.link().column("lessons", "graduated_to") == ["AGENTS.md", "ABOUT.md", None, None]


def test_a_skill_among_lessons_does_not_hide_them(agent):
    agent.lesson("tools/x")
    agent.lesson("tools/SKILL")
    agent.write(OUTCOMES, [outcome("a", lessons=["tools/x"])])
    assert agent.link().column("lessons", "lesson", is_ghost=False) == ["skills/tools", "tools/x"]


def test_a_lesson_in_one_of_gptmes_own_folders_is_no_ghost(agent):
    agent.lesson("tools/git")
    agent.write(".gptme/lessons/local/house-style.md", "---\n---\n# House style\n")
    agent.write(OUTCOMES, [outcome("a", lessons=["/home/sam/agent/.gptme/lessons/local/house-style.md"])])
    found = agent.link()["lessons"].select("lesson", "file", "is_ghost").row(0)
    assert found == ("local/house-style", ".gptme/lessons/local/house-style.md", False)


def test_a_name_that_many_lessons_share_gets_a_short_message(agent):
    agent.write(OUTCOMES, [outcome("a", lessons=["note", *(f"tmp/run-{n}/note" for n in range(50))])])
    [problem] = agent.link()["lessons"]["problem"].drop_nulls()
    assert "tmp/run-0/note, tmp/run-1/note, tmp/run-10/note and 47 more" in problem
