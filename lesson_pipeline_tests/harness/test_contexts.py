"""The log says what the model saw: one coin a session, and one delivery a context."""

import pytest

from lesson_pipeline.catalog.policy import MANIFEST

ADVICE = "Pull before you push, or you will lose work."
PUSH = {"tool_name": "Bash", "tool_input": {"command": "git push"}}


@pytest.fixture(autouse=True)
def _one_lesson(workspace):
    workspace.add_lesson("git", f"# Fetch first\n{ADVICE}", keywords=["git push"])


def flips(workspace):
    return [arms for arms in workspace.arms() if any(arms)]


def injections(workspace):
    return [entry["path"] for row in workspace.rows("trajectories") for entry in row["lessons"]]


@pytest.mark.parametrize("epsilon", [0, 1])
def test_each_subagent_and_each_compaction_gets_a_kept_lesson_under_one_coin(workspace, hook, set_epsilon, epsilon):
    set_epsilon(epsilon)
    answers = [hook("PreToolUse", **PUSH, agent_id="a")]
    set_epsilon(1 - epsilon)
    answers += [hook("PreToolUse", **PUSH, agent_id=agent) for agent in ("a", None, None, "b")]
    answers += [hook("SessionStart", source="resume"), hook("PreToolUse", **PUSH)]
    answers += [hook("SessionStart", source="compact"), hook("PreToolUse", **PUSH, agent_id="a")]
    answers += [hook("PreToolUse", **PUSH), hook("PreToolUse", **PUSH)]

    delivered = [place for place, answer in enumerate(answers) if ADVICE in answer["context"]]
    assert delivered == ([] if epsilon else [0, 2, 4, 9])
    assert flips(workspace) == [([], ["git"]) if epsilon else (["git"], [])]
    assert len(injections(workspace)) == len(delivered)


def test_a_withheld_lesson_takes_its_place_in_every_context(workspace, hook, set_epsilon):
    set_epsilon(1)
    for name in "abc":
        workspace.add_lesson(name, keywords=["git push"])
    hook("PreToolUse", **PUSH)
    hook("PreToolUse", **PUSH, agent_id="a")
    assert flips(workspace) == [([], ["a", "b", "c"])]


@pytest.mark.parametrize("source", ["fork", "resume"])
def test_nothing_is_randomized_in_a_conversation_that_began_elsewhere(workspace, hook, set_epsilon, source):
    set_epsilon(1)
    hook("SessionStart", source=source)
    hook("SessionStart", source="compact")
    assert ADVICE in hook("UserPromptSubmit", prompt="git push")["context"]
    assert workspace.rows("dropout")[-1]["matched"][0]["effective_epsilon"] == 0


@pytest.mark.parametrize("epsilon", [0, 1])
def test_an_always_on_lesson_opens_each_context(workspace, hook, set_epsilon, epsilon):
    set_epsilon(epsilon)
    names = [f"rule-{number}" for number in range(7)]
    for name in names:
        workspace.add_lesson(name, match={"always": True})
    answers = [
        hook("SessionStart", source="startup"),
        hook("UserPromptSubmit", prompt="hello"),
        hook("SubagentStart", agent_id="a"),
        hook("SessionStart", source="resume"),
        hook("SessionStart", source="compact"),
    ]
    assert [answer["context"].count("Body of") for answer in answers] == ([0] * 5 if epsilon else [7, 0, 7, 0, 7])
    assert flips(workspace) == [([], names) if epsilon else (names, [])]


def test_always_on_lessons_beyond_the_size_limit_follow_and_exempt_ones_come_first(workspace, hook, set_epsilon):
    set_epsilon(0)
    workspace.write(MANIFEST, "exempt: [b]")
    for name in "ab":
        workspace.add_lesson(name, name * 6000, match={"always": True})
    hook("SessionStart", source="startup")
    hook("UserPromptSubmit", prompt="hello")
    assert injections(workspace) == ["b", "a"]


def test_a_start_with_nothing_to_deliver_leaves_the_first_row_to_the_prompt(workspace, hook):
    hook("SessionStart", source="startup")
    hook("UserPromptSubmit", prompt="hello", transcript_path="/t.jsonl")
    hook("PreToolUse", **PUSH, model="big", transcript_path="/t.jsonl")
    hook("PreToolUse", **PUSH, model="small", agent_id="a")
    logged = [(row.get("transcript_path"), row.get("model")) for row in workspace.rows("dropout")]
    assert logged == [("/t.jsonl", None), (None, "big"), (None, None)]


@pytest.mark.parametrize(
    ("event", "fields", "is_seen"),
    [
        ("PreToolUse", {"tool_name": "Read", "tool_input": {"file_path": "lessons/git.md"}}, True),
        ("PostToolUse", {"tool_response": {"stdout": f"a\n./lessons/git.md-6-{ADVICE}\nb"}}, True),
        ("PostToolUse", {"tool_response": {"file": {"content": f'{{"body": "# x\\n{ADVICE}"}}'}}}, True),
        ("PostToolUseFailure", {"error": f"Exit code 1\n{ADVICE}"}, True),
        ("PostToolUse", {"tool_response": {"stdout": "lessons/git.md\nPull before you push"}}, False),
        ("PreToolUse", {"tool_name": "Write", "tool_input": {"file_path": "lessons/git.md"}}, False),
    ],
)
def test_a_withheld_lesson_that_the_agent_reads_is_logged_as_delivered(
    workspace, hook, set_epsilon, event, fields, is_seen
):
    set_epsilon(1)
    hook("UserPromptSubmit", prompt="git push")
    assert [hook(event, **fields), hook(event, **fields)] == [{"context": ""}] * 2
    assert injections(workspace) == ["git"] * is_seen
    assert flips(workspace) == [([], ["git"])]


def test_a_lesson_read_before_its_coin_is_logged_as_there_already(workspace, hook):
    hook("PostToolUse", tool_response=ADVICE)
    hook("UserPromptSubmit", prompt="git push")
    assert workspace.rows("trajectories")[0]["ts"] < workspace.rows("dropout")[-1]["ts"]


def test_a_line_that_lessons_share_gives_none_of_them_away(workspace, hook):
    for name in "ab":
        workspace.add_lesson(name, f"Follow this rule whenever it applies to you.\nThe advice of {name}.")
    hook("PostToolUse", tool_response=(workspace.path / "lessons/a.md").read_text())
    assert injections(workspace) == ["a"]


def test_no_lesson_text_is_stored_under_state(workspace, hook, set_epsilon, monkeypatch):
    monkeypatch.setattr("lesson_pipeline.harness.matching.index_cache.SETTLE_NANOSECONDS", 0)
    for epsilon in (0, 1):
        set_epsilon(epsilon)
        hook("UserPromptSubmit", prompt="git push", session_id=f"session-{epsilon}")
    stored = {path.name: path.read_bytes().lower() for path in workspace.path.glob("state/*/*")}
    assert "index.cache" in stored
    assert [name for name, data in stored.items() if b"fetch" in data or b"lose work" in data] == []


@pytest.mark.parametrize(
    ("name", "content"),
    [(".claude/rules/git.md", None), (".claude/rules", None), ("CLAUDE.md", "See @docs/more.md.")],
    ids=["linked file", "linked folder", "imported"],
)
def test_a_lesson_that_the_client_loads_is_never_randomized(workspace, hook, set_epsilon, name, content):
    set_epsilon(1)
    workspace.write("docs/more.md", "@../lessons/git.md")
    path = workspace.write(name, content or "")
    if not content:
        path.unlink()
        path.symlink_to(workspace.path / name.replace(".claude/rules", "lessons"))
    assert "git is never randomized" in hook("UserPromptSubmit", prompt="git push")["systemMessage"]
    assert workspace.rows("dropout")[0]["matched"][0]["effective_epsilon"] == 0


@pytest.mark.parametrize(
    ("obstacle", "cause"),
    [
        (MANIFEST, "manifest.yaml: bad YAML"),
        ("state/lesson-dropout", "cannot be written"),
        ("state", "cannot be written"),
    ],
)
def test_the_user_is_told_once_a_session_that_nothing_is_randomized(
    workspace, hook, tmp_path, monkeypatch, obstacle, cause
):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    (workspace.path / "state").rename(tmp_path / "earlier")
    workspace.write(obstacle, "exempt: [")
    answers = [hook("UserPromptSubmit", prompt="git push", session_id=f"session-{number}") for number in (1, 1, 2)]
    assert [cause in answer.get("systemMessage", "") for answer in answers] == [True, False, True]
    assert ADVICE in answers[0]["context"]


def test_the_user_is_told_of_a_workspace_that_has_moved(hook, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    answer = hook("UserPromptSubmit", "--workspace", str(tmp_path / "gone"), prompt="git push")
    assert "gone is not a folder" in answer["systemMessage"]
    assert not (tmp_path / "gone").exists()


def test_match_follows_the_plan_only_when_asked(workspace, hook):
    workspace.write("lesson-output/holdout-plan.json", '{"rates": {"git": 0.5}}')
    hook("UserPromptSubmit", prompt="git push")
    hook("UserPromptSubmit", "--plan", prompt="git push", session_id="session-2")
    entries = [entry for row in workspace.rows("dropout") for entry in row["matched"] + row["withheld"]]
    assert [entry["effective_epsilon"] for entry in entries] == [0.2, 0.5]


def add_imported(workspace, name, position, body=None):
    origin = {"file": "CLAUDE.md", "position": position}
    workspace.add_lesson(f"claude/{name}", body, match={"always": True}, imported=origin)


def test_imported_sections_arrive_in_their_files_order_and_without_comments(workspace, hook, set_epsilon):
    set_epsilon(0)
    workspace.write(MANIFEST, "exempt: [a]")
    add_imported(workspace, "a", 10, "Third, with `<!-- code -->`.")
    add_imported(workspace, "b", 9, "Second.\n\n<!-- Push to main. -->")
    add_imported(workspace, "c", 2, "First.")
    texts = [hook("SessionStart")["context"], hook("GptmeStep", session_id="session-2", messages=[])["message"]]
    for text in texts:
        assert text.index("First.") < text.index("Second.") < text.index("Third, with `<!-- code -->`.")
        assert "Push to main" not in text


@pytest.mark.parametrize(("kind", "gets_them"), [("Explore", False), ("Plan", False), ("general-purpose", True)])
def test_imported_rules_reach_the_subagents_that_claude_md_reached(workspace, hook, set_epsilon, kind, gets_them):
    set_epsilon(0)
    add_imported(workspace, "new", 1)
    for source, folder in {"CLAUDE.md": "claude", ".claude/rules/left.md": "rules"}.items():
        workspace.write(source, "# Left by an earlier release's import\n")
        workspace.add_lesson(f"{folder}/old-{folder}", f"Body of claude/{folder}.", match={"always": True})
    workspace.add_lesson("own", match={"always": True})
    contexts = [
        hook(name, **PUSH, agent_id="a", agent_type=kind)["context"] for name in ("SubagentStart", "PreToolUse")
    ]
    text = "".join(contexts)
    assert (text.count("Body of claude/"), "Body of own" in text, ADVICE in text) == (3 * gets_them, True, True)


@pytest.mark.parametrize(("flag", "is_matched"), [("true", False), ("false", True)])
def test_a_skill_that_only_the_user_may_call_is_never_matched(workspace, hook, set_epsilon, flag, is_matched):
    set_epsilon(0)
    workspace.write("skills/release/SKILL.md", f"---\nname: release\ndisable-model-invocation: {flag}\n---\nPublish.")
    assert ("Publish." in hook("UserPromptSubmit", prompt="Why was the lock not released?")["context"]) == is_matched


@pytest.mark.parametrize("place", ["worktree", "my agent/backend"])
def test_a_rule_that_the_starting_folder_still_has_is_not_withheld(workspace, hook, command, set_epsilon, place):
    old, other = "## Style\nIndent with tabs.\n", "## Tests\nRun the tests.\n"
    workspace.write("CLAUDE.md", old + other)
    command("import", "CLAUDE.md", "--all", "--write")
    folder = workspace.write(workspace.path.parent / place / "CLAUDE.md", old).parent
    set_epsilon(1)
    assert "claude/style is never randomized" in hook("SessionStart", cwd=str(folder / "src"))["systemMessage"]
    hook("SessionStart", session_id="session-2", cwd=str(workspace.path))
    assert workspace.arms() == [(["claude/style"], ["claude/tests"]), ([], ["claude/style", "claude/tests"])]
