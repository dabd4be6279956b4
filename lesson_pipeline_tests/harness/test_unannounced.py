"""What happens in Claude Code without a hook event. The rows are invented, in the client's shape."""

import json
import time

import pytest

ADVICE = "Pull before you push, or you will lose work."
STATUS = {"tool_name": "Bash", "tool_input": {"command": "ls"}}


class Conversation:
    """As in the client, a prompt's row is written after its hook has run."""

    def __init__(self, workspace, hook):
        self.path, self._hook = workspace.path / "session-1.jsonl", hook
        self.leaf, self.prompt_id, self._n_rows = None, None, 0

    def add(self, kind, **fields):
        self._n_rows += 1
        row = {"parentUuid": self.leaf, "type": kind, **fields, "uuid": f"u{self._n_rows}"}
        with self.path.open("a") as file:
            file.write(json.dumps(row | {"timestamp": "2026-03-02T09:00:00Z"}, separators=(",", ":")) + "\n")
        self.leaf = row["uuid"]

    def send(self, event, **fields):
        return self._hook(event, transcript_path=str(self.path), prompt_id=self.prompt_id, **fields)["context"]

    def ask(self, prompt, is_answered=True, **fields):
        """Whether the lesson came with the prompt."""
        self.prompt_id = f"p{self._n_rows}"
        context = self.send("UserPromptSubmit", prompt=prompt)
        self.add("user", promptId=self.prompt_id, message={"content": prompt}, **fields)
        if is_answered:
            self.add("assistant", message={"id": self.leaf})
        return ADVICE in context


@pytest.fixture
def chat(workspace, hook, set_epsilon):
    set_epsilon(0)
    workspace.add_lesson("git", ADVICE, keywords=["git push"])
    return Conversation(workspace, hook)


def deliveries(workspace):
    return [entry["path"] for row in workspace.rows("trajectories") for entry in row["lessons"]]


def test_a_lesson_comes_again_after_esc_before_the_first_token(chat):
    assert chat.ask("git push", is_answered=False)
    chat.leaf = None
    assert [chat.ask("Please git push"), chat.ask("Again git push")] == [True, False]


@pytest.mark.parametrize("how", ["typed command", "same prompt", "another prompt first", "next tool call"])
def test_a_lesson_comes_again_after_a_rewind(chat, tmp_path, how):
    chat.ask("Hello")
    before = chat.leaf
    assert chat.ask("git push")
    chat.ask("And more")
    chat.leaf = before
    if how == "typed command":
        (tmp_path / "claude home").mkdir()
        (tmp_path / "claude home/history.jsonl").write_text('{"display": "/rewind", "sessionId": "session-1"}\n')
    elif how == "another prompt first":
        assert not chat.ask("Something else")
    came = chat.ask("git push" if how == "same prompt" else "Now git push")
    assert [came, ADVICE in chat.send("PreToolUse", **STATUS)] == [how != "next tool call", how == "next tool call"]
    assert not chat.send("PreToolUse", tool_input={"command": "git push"})


def test_a_rewind_to_after_the_lesson_changes_nothing_nor_does_a_scripts_repeated_prompt(chat):
    assert chat.ask("git push", entrypoint="sdk-cli")
    before = chat.leaf
    chat.ask("And more")
    chat.leaf = before
    assert [chat.ask("git push"), chat.ask("Again git push")] == [False, False]


def test_a_rewind_gives_a_withheld_lesson_its_turn_again_under_the_same_coin(workspace, chat, set_epsilon):
    set_epsilon(1)
    chat.ask("git push", is_answered=False)
    set_epsilon(0)
    assert not chat.ask("Please git push")
    assert workspace.rows("dropout")[-1]["again"] == ["git"]


@pytest.mark.parametrize("event", ["PreToolUse", "SessionEnd"])
@pytest.mark.parametrize("shown", ["@", "!", "nothing"])
def test_a_withheld_lesson_that_the_user_shows_is_logged_as_delivered(workspace, chat, set_epsilon, shown, event):
    set_epsilon(1)
    chat.ask("git push")
    if shown == "@":
        chat.add("attachment", attachment={"type": "file", "filename": str(workspace.path / "lessons/git.md")})
    else:
        output = f"<bash-stdout>{ADVICE if shown == '!' else 'git.md'}</bash-stdout><bash-stderr></bash-stderr>"
        chat.add("user", promptId="shell", message={"content": output})
    chat.send(event, **STATUS)
    assert deliveries(workspace) == ([] if shown == "nothing" else ["git"])


@pytest.mark.parametrize("then", ["quit", "prompt", "answer without a prompt event", "record"])
def test_an_open_client_is_a_session_once_it_is_used(workspace, chat, command, then):
    workspace.add_lesson("manners", match={"always": True})
    assert "Body of manners" in chat.send("SessionStart", source="startup")
    assert workspace.rows("dropout") == workspace.rows("trajectories") == []
    if then == "prompt":
        assert chat.send("UserPromptSubmit", prompt="Hello") == ""
    elif then == "record":
        command("record", "session-1", "--reward", "1")
    elif then != "quit":
        chat.add("assistant", message={"id": "m"})
    chat.send("SessionEnd")
    expected = [] if then == "quit" else ["manners"]
    assert [lesson for kept, _ in workspace.arms() for lesson in kept] == deliveries(workspace) == expected
    assert list(workspace.path.glob("state/lesson-hook/openings/*/*")) == []


def test_nothing_is_withheld_at_an_opening_that_could_never_be_logged(workspace, chat, set_epsilon):
    set_epsilon(1)
    workspace.add_lesson("manners", match={"always": True})
    workspace.write("state/lesson-dropout", "a file in the way")
    assert "Body of manners" in chat.send("SessionStart", source="startup")


def test_the_cost_that_is_written_after_clear_is_stored(workspace, chat):
    chat.ask("Hello")
    chat.send("SessionEnd", reason="clear")
    chat.add("cost-state", totalCostUSD=0.25)
    for _ in range(1500):
        if len(workspace.rows("outcomes")) == 2:
            break
        time.sleep(0.02)
    assert workspace.rows("outcomes")[-1]["grades"]["cost_usd"] == 0.25
