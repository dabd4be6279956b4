"""Each story has a session at 21:00 of every day. Edits, commits and runs are at 09:00, or at a fraction of a day."""

import shutil

import pytest

from lesson_pipeline.catalog.versions import version_of
from lesson_pipeline_tests.agent import OUTCOMES, at, iso, outcome
from lesson_pipeline_tests.weekly.linking.editing import clock, commit, edit, git, save

LETTERS = {version_of(letter): letter for letter in "ABC"} | {"unknown": "?"}
A, B, C = map(version_of, "ABC")
MANIFEST = "state/lesson-policy/manifest.yaml"


def sessions(agent, days, lesson="tools/x", **entry):
    kept = [{"path": f"lessons/{lesson}.md", **entry}]
    rows = [outcome(f"{lesson}-on-{day}", iso(days=day + 0.5), lessons=kept, withheld=[], epsilon=0.2) for day in days]
    agent.append(OUTCOMES, rows)


def run(agent, day):
    return agent.link(now=clock(day))


def met(tables):
    """The version of each pair, in time order."""
    return "".join(LETTERS.get(version, version) for version in tables.column("assignments", "version"))


def day_of(time):
    return round((time - clock(0).replace(tzinfo=None)).total_seconds() / 86_400, 2)


def edits(tables):
    rows = tables["lesson_edits"].select("at", "kind", "before", "after").rows()
    return [(day_of(time), kind, LETTERS.get(old, old), LETTERS.get(new, new)) for time, kind, old, new in rows]


def test_logged_versions_count_and_a_straggler_is_no_revert(agent):
    for days, version in (([0, 1], A), ([2], B), ([3], A), ([4, 5], B), ([5.01, 21], A), ([21.01], C), ([21.02], A)):
        sessions(agent, days, version=version, tokens=7 if version == A else 9)
    tables = run(agent, 30)
    assert met(tables) == "AABABBAACA"
    assert tables.column("exposures", "tokens") == [7, 7, 9, 7, 9, 9, 7, 7, 9, 7]
    assert edits(tables) == [(2.5, "rewrite", "A", "B"), (5.51, "rewrite", "B", "A"), (21.51, "rewrite", "A", "C")]
    assert tables["lessons"].select("version", "tokens").row(0) == (C, 9)


def test_the_first_flip_decides_the_version_in_hook_logs(agent):
    agent.dropout("a-session", at(), [{"path": "x", "version": A}], [])
    agent.dropout("a-session", at(hours=1), [], [{"path": "x", "version": B, "tokens": 5}])
    tables = run(agent, 1)
    assert (met(tables), tables.column("exposures", "tokens")) == ("A", [5])


def test_without_git_sessions_between_the_last_look_and_the_edit_have_no_version(agent):
    edit(agent, "tools/x", "A", 0)
    sessions(agent, range(3))
    assert met(run(agent, 3)) == "AAA"
    edit(agent, "tools/x", "B", 5)
    sessions(agent, range(3, 7))
    assert met(run(agent, 7)) == "AAA??BB"
    edit(agent, "tools/x", " A \n", 1)  # Restored from a backup, with its old time.
    sessions(agent, range(7, 9))
    run(agent, 9)
    sessions(agent, [9])
    tables = run(agent, 10)
    assert met(tables) == "AAA??BB??A"
    assert edits(tables) == [(5, "rewrite", "A", "B"), (9, "rewrite", "B", "A")]


def test_a_session_that_may_have_begun_before_the_edit_does_not_count_for_the_new_text(agent):
    edit(agent, "tools/x", "A", 0)
    commit(agent.path, 0)
    edit(agent, "tools/x", "B", 1.49)
    commit(agent.path, 1.49)
    sessions(agent, range(3))
    assert met(run(agent, 3)) == "A?B"


def test_git_gives_the_versions_of_a_first_run_and_they_outlive_it(agent):
    for day, text in ((-9, "C"), (-5, "A"), (2, "B"), (4, "A")):
        edit(agent, "tools/x", text, day)
        commit(agent.path, day)
    edit(agent, "tools/x", "C", 6)
    sessions(agent, range(8))
    tables = run(agent, 8)
    assert met(tables) == "AABBAACC"
    assert tables.column("lesson_versions", "source") == ["git", "git", "git", "run"]
    assert day_of(tables.column("lessons", "first_seen")[0]) == -9
    shutil.rmtree(agent.path / ".git")
    assert met(run(agent, 9)) == "AABBAACC"


def test_an_edit_counts_from_when_it_was_seen_though_its_commit_came_later(agent):
    edit(agent, "tools/x", "A", 0)
    commit(agent.path, 0)
    edit(agent, "tools/x", "B", 2)
    commit(agent.path, 4)
    sessions(agent, range(5))
    tables = run(agent, 5)
    assert (met(tables), edits(tables)) == ("AABBB", [(2, "rewrite", "A", "B")])


@pytest.mark.parametrize("how", ["--no-ff", "--ff-only"])
def test_an_edit_on_a_branch_counts_from_its_merge(agent, how):
    edit(agent, "tools/x", "A", 0)
    commit(agent.path, 0)
    git(agent.path, "worktree", "add", "../draft")
    (agent.path / "../draft/lessons/tools/x.md").write_text("---\n---\nB")
    commit(agent.path / "../draft", 1)
    git(agent.path, "merge", how, "draft", day=3)
    sessions(agent, range(5))
    assert met(run(agent, 5)) == "AAABB"


def edit_on_a_branch(agent, day):
    edit(agent, "tools/x", "A", 0)
    commit(agent.path, 0)
    git(agent.path, "checkout", "-b", "draft", day=day)
    edit(agent, "tools/x", "B", day)
    commit(agent.path, day)


@pytest.mark.parametrize(
    ("how", "has_reflog", "expected"),
    [("--ff-only", True, "AAABB"), ("--no-ff", True, "AAABB"), ("--no-ff", False, "A??BB")],
)
def test_a_branch_that_was_left_until_its_merge_was_not_in_use(agent, how, has_reflog, expected):
    edit_on_a_branch(agent, 1)
    git(agent.path, "checkout", "main", day=1)
    git(agent.path, "merge", how, "draft", day=3)
    if not has_reflog:
        shutil.rmtree(agent.path / ".git/logs")
    sessions(agent, range(5))
    tables = run(agent, 5)
    assert (met(tables), edits(tables)) == (expected, [(3, "rewrite", "A", "B")])
    assert tables.column("lesson_versions", "body") == ["A", None]


@pytest.mark.parametrize(("has_reflog", "expected"), [(True, "ABBBB"), (False, "A????")])
def test_a_rebased_edit_counts_from_when_it_was_made_if_git_can_tell(agent, has_reflog, expected):
    edit_on_a_branch(agent, 1)
    git(agent.path, "checkout", "main", day=3)
    git(agent.path, "commit", "--allow-empty", "--message", "Other work", day=3)
    git(agent.path, "rebase", "main", "draft", day=3)
    if not has_reflog:
        shutil.rmtree(agent.path / ".git/logs")
    sessions(agent, range(5))
    assert met(run(agent, 5)) == expected


def test_a_run_on_another_branch_leaves_no_mark(agent):
    edit(agent, "tools/x", "A", 0)
    commit(agent.path, 0)
    sessions(agent, range(2))
    run(agent, 0.9)
    git(agent.path, "checkout", "-b", "draft", day=1)
    edit(agent, "tools/x", "B", 1, keywords=["other"])
    save(agent, MANIFEST, "validated_core: [tools/x]", 1)
    git(agent.path, "add", "lessons", MANIFEST)
    git(agent.path, "commit", "--message", "Try", day=1)
    assert met(run(agent, 2)) == "AB"
    git(agent.path, "checkout", "main", day=2)
    edit(agent, "tools/x", "A", 2)  # Git dates the file by the real clock.
    sessions(agent, range(2, 4))
    tables = run(agent, 4)
    assert (met(tables), edits(tables)) == ("A?AA", [])


def test_first_flips_at_one_time_with_two_versions_have_none(agent):
    agent.dropout("a-session", at(), [], [{"path": "x", "version": version} for version in (A, B)])
    tables = run(agent, 1)
    assert (met(tables), sorted(tables.column("lesson_versions", "version"))) == ("?", sorted([A, B]))


def test_a_text_that_another_checkout_uses_at_the_same_time_is_listed_too(agent):
    edit(agent, "tools/x", "A", 0)
    sessions(agent, [1, 3], version=B)
    sessions(agent, [0, 2, 4])
    tables = run(agent, 5)
    assert (met(tables), edits(tables)) == ("ABABA", [])
    assert tables["lesson_versions"].select("version", "is_alongside").rows() == [(B, True), (A, False)]


def test_a_commit_that_an_earlier_run_did_not_find_was_not_in_use_then(agent):
    edit(agent, "tools/x", "A", 0)
    commit(agent.path, 0)
    sessions(agent, range(3))
    run(agent, 3)
    edit(agent, "tools/x", "B", 1)
    commit(agent.path, 1)
    shutil.rmtree(agent.path / ".git/logs")  # A fresh clone does not know when its commits arrived.
    sessions(agent, range(3, 5))
    assert met(run(agent, 5)) == "AAAAA"


@pytest.mark.parametrize("shown_by", ["commits", "hashes", "own names"])
def test_replaying_past_weeks_in_one_sitting_gives_each_edit_once(agent, shown_by):
    for step, text in enumerate("ABC"):
        edit(agent, "tools/x", text, 100 + step)
        if shown_by == "commits":
            commit(agent.path, 2 * step + 0.4)
        logged = {"commits": None, "hashes": version_of(text), "own names": text}[shown_by]
        sessions(agent, [2 * step, 2 * step + 1], version=logged)
        tables = run(agent, 100.5 + step)
    assert met(tables) == "AABBCC"
    assert [(int(day), *rest) for day, *rest in edits(tables)] == [(2, "rewrite", "A", "B"), (4, "rewrite", "B", "C")]
    edit(agent, "tools/x", "A", 103)
    assert run(agent, 104).column("lesson_versions", "version")[-1] == A


def test_a_rename_is_found_in_a_replay_too(agent):
    for step, lesson in enumerate(("tools/x", "habits/y")):
        shutil.rmtree(agent.path / "lessons", ignore_errors=True)
        edit(agent, lesson, "A", 100 + step)
        sessions(agent, [2 * step, 2 * step + 1], lesson)
        tables = run(agent, 100.5 + step)
    assert (met(tables), edits(tables)) == ("AAAA", [(2.5, "rename", "tools/x", "habits/y")])


def test_commits_with_no_session_between_them_are_one_edit_or_none(agent):
    for day, text in ((0, "A"), (1, "B"), (1.01, "A"), (2, "B"), (2.01, "C")):
        edit(agent, "tools/x", text, day)
        commit(agent.path, day)
    sessions(agent, range(3))
    tables = run(agent, 3)
    assert (met(tables), edits(tables)) == ("AAC", [(2.01, "rewrite", "A", "C")])


def test_a_linked_lesson_has_the_history_of_the_repository_that_it_lies_in(agent):
    for day, text in ((0, "A"), (2, "B")):
        edit(agent, "x", text, 8 + day, folder="../shared/rules")
        commit(agent.path / "../shared", day)
    (agent.path / "lessons/tools").mkdir(parents=True)
    (agent.path / "lessons/tools/x.md").symlink_to(agent.path / "../shared/rules/x.md")
    sessions(agent, range(4))
    assert met(run(agent, 4)) == "AABB"


def test_a_local_lesson_takes_over_from_the_shared_one_with_its_id(agent):
    agent.write("gptme.toml", '[lessons]\ndirs = ["lessons", "contrib/lessons"]')
    for day, folder, text in ((0, "contrib/lessons", "A"), (2, "lessons", "B"), (3, "contrib/lessons", "C")):
        edit(agent, "tools/x", text, 8 + day, folder=folder)
        commit(agent.path, day)
    sessions(agent, range(5))
    assert met(run(agent, 5)) == "AABBB"


def test_a_repository_that_git_cannot_read_is_named_and_an_empty_one_is_not(agent):
    edit(agent, "tools/x", "A", 0)
    sessions(agent, [0])
    git(agent.path, "init")
    assert run(agent, 1).check("lesson_history")["passed"]
    agent.write(".git/config", "[broken")
    tables = run(agent, 2)
    assert met(tables) == "A"
    assert "Git could not read the history" in tables.check("lesson_history")["detail"]


def clone_of_a_rewrite(agent, *options, day=4, rewritten=2):
    for when, text in ((rewritten - 2, "A"), (rewritten, "B")):
        edit(agent, "tools/x", text, when, folder="../origin/lessons")
        edit(agent, "tools/never-edited", "C", when, folder="../origin/lessons")
        commit(agent.path / "../origin", when)
    git(agent.path, "clone", *options, (agent.path.parent / "origin").as_uri(), ".", day=day)


def test_a_shallow_clone_is_named_and_a_later_fetch_shows_what_was_never_edited(agent):
    clone_of_a_rewrite(agent, "--depth", "1")
    sessions(agent, range(5), "tools/never-edited")
    tables = run(agent, 5)
    assert (met(tables), "shallow clone" in tables.check("lesson_history")["detail"]) == ("????C", True)
    git(agent.path, "fetch", "--unshallow")
    assert met(run(agent, 6)) == "CCCCC"


@pytest.mark.parametrize(
    ("rewritten", "logged_on", "expected"), [(2, [], "AA??B"), (2, [2], "AABBB"), (-99, [], "????B")]
)
def test_in_a_fresh_clone_a_rewrite_may_have_waited_on_a_branch(agent, rewritten, logged_on, expected):
    clone_of_a_rewrite(agent, rewritten=rewritten)
    for day in range(5):
        sessions(agent, [day], version=B if day in logged_on else None)
    assert met(run(agent, 5)) == expected


def test_the_logs_own_names_for_versions_stand_until_the_file_changes_again(agent):
    edit(agent, "tools/x", "A", 3)
    sessions(agent, [0], version="v1")
    sessions(agent, [1, 2], version="v2")
    assert run(agent, 4).column("lesson_versions", "version") == ["v1", "v2"]
    edit(agent, "tools/x", "B", 5)
    assert run(agent, 6).column("lesson_versions", "version") == ["v1", "v2", B]


def test_versions_declared_the_same_are_one_under_the_later_name(agent):
    edit(agent, "tools/x", "C", 3)
    for day, version in enumerate((A, B)):
        sessions(agent, [day], version=version)
    agent.settings(f'[lessons.same_versions]\n"x" = ["{C}", "{B}"]')
    tables = run(agent, 4)
    assert (met(tables), edits(tables)) == ("AC", [(1.5, "rewrite", "A", "C")])
    assert tables.check("lesson_history")["passed"]
    agent.settings(f'[lessons.same_versions]\nx = [["{A}", "{B}"], ["{B}", "{C}", "typo"]]\ny = []')
    tables = run(agent, 4)
    assert (met(tables), edits(tables)) == ("CC", [])
    assert "names y, but there is no such lesson" in tables.check("lesson_history")["detail"]
    assert "the version typo, which it never had" in tables.check("lesson_history")["detail"]


@pytest.mark.parametrize("known_from", ["git", "an earlier run", "the logs", "the settings"])
def test_a_renamed_lesson_is_one_lesson_with_all_its_evidence(agent, known_from):
    logged = {"version": A} if known_from == "the logs" else {}
    edit(agent, "tools/x", "A", 0)
    edit(agent, "tools/other", "B", 0)
    sessions(agent, range(3), **logged)
    if known_from == "git":
        commit(agent.path, 0)
    if known_from == "an earlier run":
        run(agent, 2)
    (agent.path / "lessons/tools/x.md").unlink()
    edit(agent, "habits/y", "A", 3)
    if known_from == "git":
        commit(agent.path, 3)
    if known_from == "the settings":
        agent.settings('[lessons.renamed]\n"tools/x" = "habits/y"')
    agent.write(MANIFEST, "exempt: [tools/x]")
    sessions(agent, range(3, 5), "habits/y", **logged)
    tables = run(agent, 5)
    assert tables["lessons"].select("lesson", "policy").rows() == [("habits/y", "exempt"), ("tools/other", None)]
    assert (met(tables), set(tables.column("assignments", "lesson"))) == ("AAAAA", {"habits/y"})
    assert edits(tables) == [(3, "rename", "tools/x", "habits/y")]
    assert "lists tools/x, which is now habits/y" in tables.check("lesson_history")["detail"]


def test_a_deleted_copy_or_namesake_keeps_its_evidence_to_itself(agent):
    for lesson, text in (("tools/x", "A"), ("tools/copy", "A"), ("habits/x", "B")):
        edit(agent, lesson, text, 0)
        sessions(agent, range(3), lesson)
    run(agent, 3)
    for lesson in ("tools/copy", "habits/x"):
        (agent.path / f"lessons/{lesson}.md").unlink()
    tables = run(agent, 4)
    assert tables.column("lessons", "lesson", is_ghost=True) == ["habits/x", "tools/copy"]
    assert edits(tables) == [(4, "archival", "active", "deleted")] * 2


@pytest.mark.parametrize("with_git", [True, False])
def test_keyword_changes_archivals_and_promotions_are_found(agent, with_git):
    names = ["core", "graduate", "moved", "narrowed", "proven", "retired"]
    for name in names:
        edit(agent, name, f"The text of {name}.\n" * 9, -1, keywords=["git", "the"])
        sessions(agent, [0], name)
    save(agent, MANIFEST, "validated_core: [core]", -1)
    commit(agent.path, -1) if with_git else run(agent, 1)
    edit(agent, "narrowed", "The text of narrowed.\n" * 9, 2)
    edit(agent, "retired", "The text of retired.\n" * 9, 2, keywords=["the", "git"], status="archived")
    edit(agent, "archived/moved", "The text of moved.\n" * 9, 2, keywords=["git", "the"])
    for name in ("graduate", "moved"):
        (agent.path / f"lessons/{name}.md").unlink()
    save(agent, MANIFEST, "validated_core: [core, proven]", 2)
    agent.settings('[lessons.graduated]\ngraduate = "CLAUDE.md"')
    if with_git:
        commit(agent.path, 2)
    tables = run(agent, 3)
    assert dict(zip(tables.column("lesson_edits", "lesson"), edits(tables), strict=True)) == {
        "archived/moved": (2, "archival", "active", "archived"),
        "graduate": (2 if with_git else 3, "promotion", None, "graduated"),
        "narrowed": (2, "keywords", "git\nthe", "git"),
        "proven": (2, "promotion", None, "validated_core"),
        "retired": (2, "archival", "active", "archived"),
    }
    assert tables["lesson_edits"].height == 5
    assert tables.column("lessons", "graduated_to", lesson="graduate") == ["CLAUDE.md"]


def test_a_folder_that_is_absent_for_a_run_archives_nothing(agent):
    edit(agent, "tools/x", "A", 0)
    sessions(agent, [0])
    run(agent, 1)
    (agent.path / "lessons").rename(agent.path / "unmounted")
    tables = run(agent, 2)
    assert (met(tables), edits(tables)) == ("A", [])


def test_files_that_were_copied_together_are_as_old_as_the_history_and_a_later_one_is_not(agent):
    for lesson, day in (("copied", 5), ("copied-too", 5.01), ("new", 6)):
        edit(agent, lesson, lesson, day)
    sessions(agent, [0], "copied")
    assert list(map(day_of, run(agent, 7).column("lessons", "first_seen"))) == [0.5, 0.5, 6]
